package onnx

import (
	"math"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
)

var conversions = map[string]operator{
	"Cast":     {6, func(n *node) *compose.Value { return n.convert(n.in(0), compose.Kind(n.integer("to", 0))) }},
	"CastLike": {15, func(n *node) *compose.Value { return n.convert(n.in(0), n.in(1).Kind) }},
	"BitCast":  {26, func(n *node) *compose.Value { return bitcast(n.in(0), compose.Kind(n.integer("to", 0))) }},
}

// e8m0Factors turns rounding down to a power of two into each mode of rounding.
var e8m0Factors = map[string]float64{"up": 2 - 0x1p-23, "down": 1, "nearest": 4.0 / 3}

// convert is Cast, with its attributes for 8-bit floats.
func (n *node) convert(x *compose.Value, k compose.Kind) *compose.Value {
	held, saturate := k.Info().Held, n.integer("saturate", 1) != 0
	rounding := n.choice("round_mode", "up", "down", "nearest")
	switch {
	case x.Kind == k:
		return x
	case held == tensor.F8E8M0 && !saturate:
		compose.Refuse(ops.ErrUnsupported, "a conversion to E8M0 that does not saturate")
	case held == tensor.F8E8M0: // which by itself rounds down
		x = x.Cast(tensor.F64).Mul(e8m0Factors[rounding])
	case held.IsSmallFloat() && held.Bits() == 8 && !saturate:
		_, largest := held.Limits()
		step := math.Ldexp(2*held.Epsilon(), math.Ilogb(largest))
		beyond := x.Float().Abs().More(largest + step/2)
		if held == tensor.F8E5M2 {
			compose.Refuse(ops.ErrUnsupported, "a conversion to E5M2 that does not saturate")
		} else if held != tensor.F8E4M3 { // whose largest value is even, and wins a tie
			beyond = x.Float().Abs().Test(ops.ModeCmpGe, largest+step/2)
		}
		x = x.Float().Unless(beyond, math.NaN())
	}
	return x.To(k)
}

// bitcast reads the bits of each element as another kind.
func bitcast(x *compose.Value, k compose.Kind) *compose.Value {
	from, to := x.Kind.Info(), k.Info()
	compose.Need(from.Bits == to.Bits, "a type of %d bits cannot be read as one of %d", from.Bits, to.Bits)
	switch {
	case x.IsEmpty() || !from.Held.IsFloat() && !to.Held.IsFloat(): // since integers wrap
		return x.To(k)
	case from.Held.IsFloat() && to.Held.IsFloat() || from.Held.Bits() == to.Held.Bits():
	case from.Bits == 32 && from.Held.IsFloat():
		return bitcast(x, compose.Int32).To(k)
	case from.Bits == 32:
		return bitcast(x.To(compose.Int32), k)
	default:
		compose.Refuse(ops.ErrUnsupported, "reading floats of %d bits as integers, or the reverse", from.Bits)
	}
	y := x.Shaped(ops.Apply(&ops.BitcastOp{X: x.T, Y: new(ops.Tensor).As(to.Held)}).Y).Reshape(x.Dims...)
	y.Kind = k
	return y
}
