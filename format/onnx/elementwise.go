package onnx

import (
	"math"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
)

func unary(since int, f func(x *compose.Value) *compose.Value) operator {
	return operator{since, func(n *node) *compose.Value { return f(n.in(0)) }}
}

func dyadic(since int, f func(x *compose.Value, y any) *compose.Value) operator {
	return operator{since, func(n *node) *compose.Value { return f(n.in(0), n.in(1)) }}
}

func mode(since int, m ops.PointwiseMode) operator {
	return unary(since, func(x *compose.Value) *compose.Value { return x.Do(m) })
}

func comparison(since int, m ops.PointwiseMode) operator {
	return dyadic(since, func(x *compose.Value, y any) *compose.Value { return x.Test(m, y) })
}

func variadic(f func(x *compose.Value, y any) *compose.Value) operator {
	return operator{8, func(n *node) *compose.Value {
		total := n.in(0)
		for _, x := range n.all()[1:] {
			total = f(total, x)
		}
		return total
	}}
}

var arithmetic = map[string]operator{
	"Add": dyadic(7, (*compose.Value).Add), "Sub": dyadic(7, (*compose.Value).Sub),
	"Mul": dyadic(7, (*compose.Value).Mul),
	"Div": {7, func(n *node) *compose.Value { return compose.Divide(n.in(0), n.in(1)) }},
	"Neg": mode(6, ops.ModeNeg), "Reciprocal": mode(6, ops.ModeReciprocal),
	"Ceil": mode(6, ops.ModeCeil), "Floor": mode(6, ops.ModeFloor), "Round": unary(11, (*compose.Value).Round),
	"Max": variadic((*compose.Value).AtLeast), "Min": variadic((*compose.Value).AtMost),
	"Sum":  variadic((*compose.Value).Add),
	"Mean": {8, func(n *node) *compose.Value { return variadic((*compose.Value).Add).apply(n).Div(len(n.inputs)) }},
	"Abs": unary(6, func(x *compose.Value) *compose.Value {
		if x.Kind == compose.Uint64 {
			return x
		}
		return x.Abs()
	}),
	"Sign": unary(9, func(x *compose.Value) *compose.Value {
		if x.Kind == compose.Uint64 {
			return x.Unless(x.Differs(0), 1)
		}
		return x.Unless(x.More(0), 1).Unless(x.Less(0), -1)
	}),
	"Pow":  {7, func(n *node) *compose.Value { return compose.Power(n.in(0), n.in(1)) }},
	"Mod":  {10, remainder},
	"Clip": {11, clip},

	"Equal": comparison(7, ops.ModeCmpEq), "Less": comparison(7, ops.ModeCmpLt),
	"Greater":     comparison(7, ops.ModeCmpGt),
	"LessOrEqual": comparison(12, ops.ModeCmpLe), "GreaterOrEqual": comparison(12, ops.ModeCmpGe),
	"And": comparison(7, ops.ModeLogicalAnd), "Or": comparison(7, ops.ModeLogicalOr),
	"Xor": comparison(7, ops.ModeCmpNeq),
	"Not": unary(1, (*compose.Value).Not), "IsNaN": unary(9, (*compose.Value).IsNaN),
	"IsInf": {10, func(n *node) *compose.Value {
		sought := func(name string, x float64) float64 {
			if n.integer(name, 1) == 0 {
				return math.NaN() // which equals nothing
			}
			return x
		}
		return n.in(0).Equal(sought("detect_positive", compose.Infinity)).
			Or(n.in(0).Equal(sought("detect_negative", -compose.Infinity)))
	}},
	"Where": {9, func(n *node) *compose.Value { return n.in(1).Where(n.in(0), n.in(2)).Result(n.in(1).Kind) }},

	"BitwiseAnd": bitwise(ops.FuncBitAnd), "BitwiseOr": bitwise(ops.FuncBitOr), "BitwiseXor": bitwise(ops.FuncBitXor),
	"BitwiseNot": unary(18, func(x *compose.Value) *compose.Value { return x.From(-1) }),
	"BitShift":   {11, bitShift},
}

var functions = map[string]operator{
	"Sqrt": mode(6, ops.ModeSqrt), "Exp": mode(6, ops.ModeExp), "Log": mode(6, ops.ModeLog),
	"Erf": mode(9, ops.ModeErf),
	"Sin": mode(7, ops.ModeSin), "Tan": mode(7, ops.ModeTan), "Tanh": mode(6, ops.ModeTanh),
	"Cos":  unary(7, func(x *compose.Value) *compose.Value { return x.Math(ops.FuncCos) }),
	"Atan": unary(7, (*compose.Value).Atan), "Asin": unary(7, (*compose.Value).Asin),
	"Acos": unary(7, (*compose.Value).Acos),
	"Sinh": unary(9, (*compose.Value).Sinh), "Cosh": unary(9, (*compose.Value).Cosh),
	"Asinh": unary(9, (*compose.Value).Asinh), "Acosh": unary(9, (*compose.Value).Acosh),
	"Atanh": unary(9, (*compose.Value).Atanh),
}

var geluModes = map[string]ops.PointwiseMode{"none": ops.ModeGELU, "tanh": ops.ModeGELUTanh}

var activations = map[string]operator{
	"Relu": unary(6, func(x *compose.Value) *compose.Value {
		if !x.Held().IsFloat() {
			return x.AtLeast(0)
		}
		return x.Do(ops.ModeReLU)
	}),
	"Sigmoid": mode(6, ops.ModeSigmoid), "Softplus": mode(1, ops.ModeSoftplus),
	"Softsign": unary(1, func(x *compose.Value) *compose.Value { return x.Div(x.Abs().Add(1)) }),
	"Mish": unary(18, func(x *compose.Value) *compose.Value {
		return x.Mul(x.Do(ops.ModeSoftplus).Do(ops.ModeTanh))
	}),
	"HardSwish": unary(14, func(x *compose.Value) *compose.Value { return x.Mul(x.HardSigmoid(1.0/6, 0.5)) }),
	"HardSigmoid": {6, func(n *node) *compose.Value {
		return n.in(0).HardSigmoid(n.real("alpha", 0.2), n.real("beta", 0.5))
	}},
	"LeakyRelu": {6, func(n *node) *compose.Value { return n.in(0).Leaky(n.real("alpha", 0.01)) }},
	"PRelu":     dyadic(7, (*compose.Value).Leaky),
	"Elu":       {6, func(n *node) *compose.Value { return n.in(0).ELU(n.real("alpha", 1)) }},
	"Selu": {6, func(n *node) *compose.Value {
		return n.in(0).ELU(n.real("alpha", 1.6732632423543772)).Mul(n.real("gamma", 1.0507009873554805))
	}},
	"Celu": {12, func(n *node) *compose.Value {
		x, alpha := n.in(0), n.real("alpha", 1)
		return x.AtLeast(0).Add(x.Div(alpha).Math(ops.FuncExpm1).Mul(alpha).AtMost(0))
	}},
	"ThresholdedRelu": {10, func(n *node) *compose.Value { return n.in(0).Where(n.in(0).More(n.real("alpha", 1)), 0) }},
	"Shrink": {9, func(n *node) *compose.Value {
		x := n.in(0).Float()
		return x.Sub(x.Operand(n.real("bias", 0)).SignedAs(x)).Where(x.Abs().More(n.real("lambd", 0.5)), 0)
	}},
	"Swish": {24, func(n *node) *compose.Value {
		return n.in(0).Pointwise(ops.PointwiseOp{Mode: ops.ModeSwish, SwishBeta: new(float32(n.real("alpha", 1)))})
	}},
	"Gelu": {20, func(n *node) *compose.Value {
		return n.in(0).Do(geluModes[n.choice("approximate", "none", "tanh")])
	}},
}

func clip(n *node) *compose.Value {
	x := n.in(0)
	if lo := n.optional(1); lo != nil {
		x = x.AtLeast(lo.Reshape())
	}
	if hi := n.optional(2); hi != nil {
		x = x.AtMost(hi.Reshape())
	}
	return x
}

func remainder(n *node) *compose.Value {
	x, y := n.in(0), n.in(1)
	if !x.Held().IsFloat() {
		return compose.IntegerRemainder(x, y, !n.flag("fmod"))
	}
	if !n.flag("fmod") {
		return x.Modulo(y)
	}
	return x.Float().Abs().Modulo(y.Float().Abs()).SignedAs(x).Unless(x.Float().Abs().Less(y.Float().Abs()), x)
}

func bitwise(f ops.Function) operator {
	return dyadic(18, func(x *compose.Value, y any) *compose.Value { return x.Math(f, y) })
}
