package onnx

import (
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
)

func unary(since int, f func(x *value) *value) operator {
	return operator{since, func(n *node) *value { return f(n.in(0)) }}
}

func dyadic(since int, f func(x *value, y any) *value) operator {
	return operator{since, func(n *node) *value { return f(n.in(0), n.in(1)) }}
}

func mode(since int, m ops.PointwiseMode) operator {
	return unary(since, func(x *value) *value { return x.do(m) })
}

func comparison(since int, m ops.PointwiseMode) operator {
	return dyadic(since, func(x *value, y any) *value { return x.test(m, y) })
}

func variadic(f func(x *value, y any) *value) operator {
	return operator{8, func(n *node) *value {
		total := n.in(0)
		for _, x := range n.all()[1:] {
			total = f(total, x)
		}
		return total
	}}
}

var arithmetic = map[string]operator{
	"Add": dyadic(7, (*value).add), "Sub": dyadic(7, (*value).sub), "Mul": dyadic(7, (*value).mul),
	"Div": {7, func(n *node) *value { return divide(n.in(0), n.in(1)) }},
	"Neg": mode(6, ops.ModeNeg), "Reciprocal": mode(6, ops.ModeReciprocal),
	"Ceil": mode(6, ops.ModeCeil), "Floor": mode(6, ops.ModeFloor), "Round": unary(11, (*value).round),
	"Max": variadic((*value).atLeast), "Min": variadic((*value).atMost), "Sum": variadic((*value).add),
	"Mean": {8, func(n *node) *value { return variadic((*value).add).apply(n).div(len(n.inputs)) }},
	"Abs": unary(6, func(x *value) *value {
		if x.kind == kindUint64 {
			return x
		}
		return x.abs()
	}),
	"Sign": unary(9, func(x *value) *value {
		if x.kind == kindUint64 {
			return x.unless(x.differs(0), 1)
		}
		return x.unless(x.more(0), 1).unless(x.less(0), -1)
	}),
	"Pow":  {7, func(n *node) *value { return power(n.in(0), n.in(1)) }},
	"Mod":  {10, remainder},
	"Clip": {11, clip},

	"Equal": comparison(7, ops.ModeCmpEq), "Less": comparison(7, ops.ModeCmpLt),
	"Greater":     comparison(7, ops.ModeCmpGt),
	"LessOrEqual": comparison(12, ops.ModeCmpLe), "GreaterOrEqual": comparison(12, ops.ModeCmpGe),
	"And": comparison(7, ops.ModeLogicalAnd), "Or": comparison(7, ops.ModeLogicalOr),
	"Xor": comparison(7, ops.ModeCmpNeq),
	"Not": unary(1, (*value).not), "IsNaN": unary(9, (*value).isNaN),
	"IsInf": {10, func(n *node) *value {
		sought := func(name string, x float64) float64 {
			if n.integer(name, 1) == 0 {
				return math.NaN() // which equals nothing
			}
			return x
		}
		return n.in(0).equal(sought("detect_positive", infinity)).
			or(n.in(0).equal(sought("detect_negative", -infinity)))
	}},
	"Where": {9, func(n *node) *value { return n.in(1).where(n.in(0), n.in(2)).result(n.in(1).kind) }},

	"BitwiseAnd": bitwise(ops.FuncBitAnd), "BitwiseOr": bitwise(ops.FuncBitOr), "BitwiseXor": bitwise(ops.FuncBitXor),
	"BitwiseNot": unary(18, func(x *value) *value { return x.from(-1) }),
	"BitShift":   {11, bitShift},
}

var functions = map[string]operator{
	"Sqrt": mode(6, ops.ModeSqrt), "Exp": mode(6, ops.ModeExp), "Log": mode(6, ops.ModeLog),
	"Erf": mode(9, ops.ModeErf),
	"Sin": mode(7, ops.ModeSin), "Tan": mode(7, ops.ModeTan), "Tanh": mode(6, ops.ModeTanh),
	"Cos":  unary(7, func(x *value) *value { return x.math(ops.FuncCos) }),
	"Atan": unary(7, arctangent),
	"Asin": unary(7, func(x *value) *value { return arctangent(x.div(x.from(1).mul(x.add(1)).sqrt())) }),
	"Acos": unary(7, func(x *value) *value { return arctangent(x.from(1).div(x.add(1)).sqrt()).mul(2) }),
	"Sinh": unary(9, func(x *value) *value { // 2 sinh(h) cosh(h), so that it overflows no earlier than it must
		up, down := x.mul(0.5).math(ops.FuncExpm1), x.mul(-0.5).math(ops.FuncExpm1)
		return up.sub(down).mul(up.add(down).mul(0.5).add(1))
	}),
	"Cosh": unary(9, func(x *value) *value {
		root := x.abs().mul(0.5).exp()
		return root.mul(0.5).mul(root).add(x.abs().neg().exp().mul(0.5))
	}),
	"Asinh": unary(9, func(x *value) *value {
		a := x.abs()
		return farOut(a, a.add(a.square().div(a.square().add(1).sqrt().add(1)))).signedAs(x)
	}),
	"Acosh": unary(9, func(x *value) *value { return farOut(x, x.sub(1).add(x.sub(1).sqrt().mul(x.add(1).sqrt()))) }),
	"Atanh": unary(9, func(x *value) *value { return x.math(ops.FuncLog1p).sub(x.neg().math(ops.FuncLog1p)).mul(0.5) }),
}

// farOut returns log(1 + near), or for an x whose square might overflow, log(2x).
func farOut(x, near *value) *value {
	return near.math(ops.FuncLog1p).unless(x.more(1e9), x.log().add(math.Ln2))
}

// arctangent improves a rational guess by Newton's method, each step of which doubles its digits.
func arctangent(x *value) *value {
	large := x.abs().more(1)
	t := x.abs().unless(large, x.abs().do(ops.ModeReciprocal))
	y := t.div(t.square().mul(0.28).add(1))
	for range 2 + x.held().Size()/8 {
		tangent := y.do(ops.ModeTan)
		y = y.sub(tangent.sub(t).div(tangent.square().add(1)))
	}
	return y.unless(large, y.from(math.Pi/2)).signedAs(x)
}

func (v *value) elu(alpha float64) *value {
	return v.pointwise(ops.PointwiseOp{Mode: ops.ModeELU, ELUAlpha: new(float32(alpha))})
}

func (v *value) hardSigmoid(alpha, beta float64) *value {
	return v.mul(alpha).add(beta).atLeast(0).atMost(1)
}

func (v *value) leaky(slope any) *value { return v.unless(v.less(0), v.mul(slope)) }

var geluModes = map[string]ops.PointwiseMode{"none": ops.ModeGELU, "tanh": ops.ModeGELUTanh}

var activations = map[string]operator{
	"Relu": unary(6, func(x *value) *value {
		if !x.held().IsFloat() {
			return x.atLeast(0)
		}
		return x.do(ops.ModeReLU)
	}),
	"Sigmoid": mode(6, ops.ModeSigmoid), "Softplus": mode(1, ops.ModeSoftplus),
	"Softsign":    unary(1, func(x *value) *value { return x.div(x.abs().add(1)) }),
	"Mish":        unary(18, func(x *value) *value { return x.mul(x.do(ops.ModeSoftplus).do(ops.ModeTanh)) }),
	"HardSwish":   unary(14, func(x *value) *value { return x.mul(x.hardSigmoid(1.0/6, 0.5)) }),
	"HardSigmoid": {6, func(n *node) *value { return n.in(0).hardSigmoid(n.real("alpha", 0.2), n.real("beta", 0.5)) }},
	"LeakyRelu":   {6, func(n *node) *value { return n.in(0).leaky(n.real("alpha", 0.01)) }},
	"PRelu":       dyadic(7, (*value).leaky),
	"Elu":         {6, func(n *node) *value { return n.in(0).elu(n.real("alpha", 1)) }},
	"Selu": {6, func(n *node) *value {
		return n.in(0).elu(n.real("alpha", 1.6732632423543772)).mul(n.real("gamma", 1.0507009873554805))
	}},
	"Celu": {12, func(n *node) *value {
		x, alpha := n.in(0), n.real("alpha", 1)
		return x.atLeast(0).add(x.div(alpha).math(ops.FuncExpm1).mul(alpha).atMost(0))
	}},
	"ThresholdedRelu": {10, func(n *node) *value { return n.in(0).where(n.in(0).more(n.real("alpha", 1)), 0) }},
	"Shrink": {9, func(n *node) *value {
		x := n.in(0).float()
		return x.sub(x.operand(n.real("bias", 0)).signedAs(x)).where(x.abs().more(n.real("lambd", 0.5)), 0)
	}},
	"Swish": {24, func(n *node) *value {
		return n.in(0).pointwise(ops.PointwiseOp{Mode: ops.ModeSwish, SwishBeta: new(float32(n.real("alpha", 1)))})
	}},
	"Gelu": {20, func(n *node) *value {
		return n.in(0).do(geluModes[n.choice("approximate", "none", "tanh")])
	}},
}

func clip(n *node) *value {
	x := n.in(0)
	if lo := n.optional(1); lo != nil {
		x = x.atLeast(lo.reshape())
	}
	if hi := n.optional(2); hi != nil {
		x = x.atMost(hi.reshape())
	}
	return x
}

func power(x, y *value) *value {
	if y.size() == 1 && y.rank() <= x.rank() && y.fixed() {
		switch k := y.number(); {
		case k == 0.5:
			return x.float().sqrt()
		case k == -0.5:
			return x.float().do(ops.ModeRsqrt)
		case k >= 1 && k <= 8 && k == math.Floor(k):
			product := x
			for range int(k) - 1 {
				product = product.mul(x)
			}
			return product
		}
	}
	if !x.held().IsFloat() && !y.held().IsFloat() {
		return integerPower(x, y)
	}
	// In double, a result that a float can hold exactly rounds to just that.
	base, exponent := x.float().cast(tensor.F64), y.float().cast(tensor.F64)
	whole := exponent.equal(exponent.floor())
	size := base.abs().log().mul(exponent).exp().unless(exponent.equal(0).or(base.abs().equal(1)), 1)
	if x.held() == tensor.F64 {
		const bits = 10
		product := wholePower(base.abs(), exponent.abs().cast(tensor.I64), bits)
		product = product.unless(exponent.less(0), product.do(ops.ModeReciprocal))
		size = size.unless(whole.and(exponent.abs().less(1<<bits)), product)
	} else if !x.held().IsFloat() { // a whole result must not fall just short
		size = size.mul(1 + 0x1p-46)
	}
	odd := whole.and(exponent.mul(0.5).differs(exponent.mul(0.5).floor()))
	return size.unless(base.less(0).and(odd),
		size.neg()).unless(base.less(0).and(base.more(-infinity)).and(whole.not()), math.NaN())
}

func remainder(n *node) *value {
	x, y := n.in(0), n.in(1)
	if !x.held().IsFloat() {
		return integerRemainder(x, y, !n.flag("fmod"))
	}
	if !n.flag("fmod") {
		return x.modulo(y)
	}
	return x.float().abs().modulo(y.float().abs()).signedAs(x).unless(x.float().abs().less(y.float().abs()), x)
}

func bitwise(f ops.Function) operator {
	return dyadic(18, func(x *value, y any) *value { return x.math(f, y) })
}
