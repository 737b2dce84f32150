package aten

import (
	"math"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
)

func unary(f func(x *compose.Value) *compose.Value) operator {
	return single(func(n *node) *compose.Value { return f(n.self()) })
}

func binary(f func(x *compose.Value, y any) *compose.Value) operator {
	return single(func(n *node) *compose.Value { return f(n.self(), n.other()) })
}

func mode(m ops.PointwiseMode) operator {
	return unary(func(x *compose.Value) *compose.Value { return x.Do(m) })
}

func function(f ops.Function) operator {
	return unary(func(x *compose.Value) *compose.Value { return x.Math(f) })
}

// rounding leaves integers as they are.
func rounding(f func(x *compose.Value) *compose.Value) operator {
	return unary(func(x *compose.Value) *compose.Value {
		if !x.Held().IsFloat() {
			return x
		}
		return f(x)
	})
}

// inDouble serves a function that must be exact where its result is whole. It is, once that is rounded to a float.
func inDouble(f func(x *compose.Value) *compose.Value) operator {
	return unary(func(x *compose.Value) *compose.Value {
		if x.Held() == tensor.F64 {
			compose.Refuse(ops.ErrUnsupported, "this operator in float64")
		}
		return f(x.Cast(tensor.F64))
	})
}

func bitwise(f ops.Function) operator {
	return binary(func(x *compose.Value, y any) *compose.Value { return x.Math(f, y) })
}

var arithmetic = map[string]operator{
	"aten.add": single(func(n *node) *compose.Value { return n.self().Add(n.scaled(n.other(), "alpha")) }),
	"aten.sub": single(func(n *node) *compose.Value { return n.self().Sub(n.scaled(n.other(), "alpha")) }),
	"aten.mul": binary((*compose.Value).Mul), "aten.div": single(divide),
	"aten.remainder": remainder(true), "aten.fmod": remainder(false), "aten.pow": single(power),
	"aten.maximum": binary((*compose.Value).AtLeast), "aten.minimum": binary((*compose.Value).AtMost),
	"aten.neg": mode(ops.ModeNeg), "aten.abs": mode(ops.ModeAbs), "aten.reciprocal": mode(ops.ModeReciprocal),
	"aten.floor": rounding((*compose.Value).Floor), "aten.round": rounding((*compose.Value).Round),
	"aten.trunc": rounding(truncate),
	"aten.ceil":  rounding(func(x *compose.Value) *compose.Value { return x.Do(ops.ModeCeil) }),
	"aten.sign": unary(func(x *compose.Value) *compose.Value {
		return x.Operand(0).Unless(x.More(0), 1).Unless(x.Less(0), -1)
	}),
	"aten.clamp": single(func(n *node) *compose.Value {
		x := n.self()
		if n.has("min") {
			x = x.AtLeast(n.operand("min", n.kind(0)))
		}
		if n.has("max") {
			x = x.AtMost(n.operand("max", n.kind(0)))
		}
		return x
	}),
	"aten.where": single(func(n *node) *compose.Value { return n.self().Where(n.tensor("condition"), n.other()) }),

	"aten.bitwise_and": bitwise(ops.FuncBitAnd), "aten.bitwise_or": bitwise(ops.FuncBitOr),
	"aten.bitwise_xor": bitwise(ops.FuncBitXor),
	"aten.bitwise_not": single(func(n *node) *compose.Value {
		if n.kind(0) == compose.Bool {
			return n.tensor("self").Not()
		}
		return n.self().From(-1)
	}),
}

var functions = map[string]operator{
	"aten.sqrt": mode(ops.ModeSqrt), "aten.rsqrt": mode(ops.ModeRsqrt), "aten.erf": mode(ops.ModeErf),
	"aten.exp": mode(ops.ModeExp), "aten.expm1": function(ops.FuncExpm1),
	"aten.log": mode(ops.ModeLog), "aten.log1p": function(ops.FuncLog1p),
	"aten.exp2":  inDouble(func(x *compose.Value) *compose.Value { return x.Mul(math.Ln2).Exp() }),
	"aten.log2":  inDouble(func(x *compose.Value) *compose.Value { return x.Log().Div(math.Ln2) }),
	"aten.log10": inDouble(func(x *compose.Value) *compose.Value { return x.Log().Div(math.Ln10) }),
	"aten.sin":   mode(ops.ModeSin), "aten.cos": function(ops.FuncCos), "aten.tan": mode(ops.ModeTan),
	"aten.asin": unary((*compose.Value).Asin), "aten.acos": unary((*compose.Value).Acos),
	"aten.atan": unary((*compose.Value).Atan), "aten.tanh": mode(ops.ModeTanh),
	"aten.sinh": unary((*compose.Value).Sinh), "aten.cosh": unary((*compose.Value).Cosh),
	"aten.asinh": unary((*compose.Value).Asinh), "aten.acosh": unary((*compose.Value).Acosh),
	"aten.atanh": unary((*compose.Value).Atanh),

	"aten.sigmoid": mode(ops.ModeSigmoid), "aten.silu": mode(ops.ModeSwish),
	"aten.relu": unary(func(x *compose.Value) *compose.Value {
		if !x.Held().IsFloat() {
			return x.AtLeast(0)
		}
		return x.Do(ops.ModeReLU)
	}),
	"aten.silu_backward": single(func(n *node) *compose.Value {
		return n.tensor("grad_output").Do(ops.ModeSwishBwd, n.self())
	}),
	"aten.gelu": single(func(n *node) *compose.Value {
		if n.text("approximate") == "tanh" {
			return n.self().Do(ops.ModeGELUTanh)
		}
		return n.self().Do(ops.ModeGELU)
	}),
	"aten.gelu_backward": single(func(n *node) *compose.Value {
		if n.text("approximate") == "tanh" {
			return n.tensor("grad_output").Do(ops.ModeGELUTanhBwd, n.self())
		}
		return n.tensor("grad_output").Do(ops.ModeGELUBwd, n.self())
	}),
}

// scaled multiplies x by an optional argument.
func (n *node) scaled(x *compose.Value, name string) *compose.Value {
	if a := n.Arguments[name]; a == nil || a.Integer == "1" {
		n.ignore(name)
		return x
	}
	return x.Mul(n.operand(name, n.kind(0)))
}

func truncate(x *compose.Value) *compose.Value {
	return x.Floor().Unless(x.Less(0), x.Do(ops.ModeCeil))
}

func divide(n *node) *compose.Value {
	x, y := n.self(), n.other()
	switch how := n.text("rounding_mode"); {
	case how == "":
		return x.Div(y)
	case x.Held().IsFloat():
		compose.Refuse(ops.ErrUnsupported, "a rounded quotient of floats")
	case how == "floor":
		rest := compose.IntegerRemainder(x, y, false)
		return x.Div(y).Sub(rest.Differs(0).And(rest.Less(0).Differs(y.Less(0))).Cast(tensor.I32))
	}
	return x.Div(y)
}

func remainder(floored bool) operator {
	return single(func(n *node) *compose.Value {
		x := *n.self()
		if x.Held().IsFloat() {
			compose.Refuse(ops.ErrUnsupported, "an exact remainder of floats")
		}
		x.Kind = n.kind(0) // which a number lacks
		return compose.IntegerRemainder(&x, n.other(), floored)
	})
}

func power(n *node) *compose.Value {
	x, y := n.self(), n.operand("exponent", n.kind(0))
	if x.Held().IsFloat() && y.Rank() == 0 && y.IsFixed() {
		const mostFactors = 8
		switch k := y.Number(); {
		case k == 0:
			return x.Operand(1).Expand(x.Dims)
		case k < 0 && k >= -mostFactors && k == math.Floor(k):
			return compose.Power(x.Do(ops.ModeReciprocal), x.Operand(-k))
		}
	}
	return compose.Power(x, y)
}

func comparison(m ops.PointwiseMode) operator {
	return single(func(n *node) *compose.Value {
		k := kindOf(n.OperandType)
		if held := k.Info().Held; !held.IsFloat() && k != compose.Bool && n.Arguments["other"].Tensor == "" {
			// PyTorch's kernels differ in whether they wrap such a number.
			if other := n.number("other"); other.IsFixed() {
				if least, most := k.Info().Limits(); other.Number() < least || other.Number() > most {
					compose.Refuse(ops.ErrUnsupported, "a comparison with a number that the type cannot hold")
				}
			}
		}
		return n.number("self").To(k).Test(m, n.number("other").To(k))
	})
}

func logical(m ops.PointwiseMode) operator {
	return single(func(n *node) *compose.Value {
		return n.tensor("self").To(compose.Bool).Test(m, n.tensor("other").To(compose.Bool))
	})
}

var comparisons = map[string]operator{
	"aten.eq": comparison(ops.ModeCmpEq), "aten.ne": comparison(ops.ModeCmpNeq),
	"aten.lt": comparison(ops.ModeCmpLt), "aten.le": comparison(ops.ModeCmpLe),
	"aten.gt": comparison(ops.ModeCmpGt), "aten.ge": comparison(ops.ModeCmpGe),
	"aten.logical_and": logical(ops.ModeLogicalAnd), "aten.logical_or": logical(ops.ModeLogicalOr),
	"aten.logical_xor": logical(ops.ModeCmpNeq),
	"aten.logical_not": single(func(n *node) *compose.Value { return n.tensor("self").To(compose.Bool).Not() }),
	"aten.isnan":       single(func(n *node) *compose.Value { return n.tensor("self").IsNaN() }),
	"aten.isinf": single(func(n *node) *compose.Value {
		return n.tensor("self").Float().Abs().Equal(compose.Infinity)
	}),
}
