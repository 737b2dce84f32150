package onnx

import (
	"cmp"
	"math"

	"hipdnn/internal/graph/compose"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var conversions = map[string]operator{
	"Cast":     {6, func(n *node) *compose.Value { return n.convert(n.in(0), compose.Kind(n.integer("to", 0))) }},
	"CastLike": {15, func(n *node) *compose.Value { return n.convert(n.in(0), n.in(1).Kind) }},
	"QuantizeLinear": {10, func(n *node) *compose.Value {
		scale, zero := n.spread(1), n.spread(2)
		k := compose.Kind(n.integer("output_dtype", 0))
		if zero != nil {
			k = zero.Kind
		}
		quotient := n.in(0).Float().Div(scale)
		return n.quantize(quotient.To(cmp.Or(compose.Kind(n.integer("precision", 0)), compose.Float)), zero,
			cmp.Or(k, compose.Uint8))
	}},
	"DequantizeLinear": {10, func(n *node) *compose.Value {
		scale := n.spread(1)
		return n.in(0).Cast(tensor.F32).Minus(n.spread(2)).Mul(scale).
			Result(cmp.Or(compose.Kind(n.integer("output_dtype", 0)), scale.Kind))
	}},
	"DynamicQuantizeLinear": {11, func(n *node) *compose.Value {
		x, every := n.in(0), n.in(0).AxesOrAll(nil)
		lo := x.Reduce(ops.ReduceMin, every...).AtMost(0).Reshape()
		span := x.Maximum(every...).AtLeast(0).Reshape().Sub(lo)
		scale := span.Unless(span.Equal(0), 1).Div(255)
		zero := n.quantize(lo.Neg().Div(scale), nil, compose.Uint8)
		n.set(1, scale)
		n.set(2, zero)
		return n.quantize(x.Div(scale), zero, compose.Uint8)
	}},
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

// quantize rounds, adds an optional zero point and saturates.
func (n *node) quantize(x, zero *compose.Value, k compose.Kind) *compose.Value {
	info := k.Info()
	if !info.Held.IsFloat() {
		x = x.Round()
	}
	if zero != nil {
		x = x.Add(zero)
	}
	n.ignore("saturate")
	if info.Held.IsFloat() {
		return n.convert(x.Loose(), k)
	}
	lo, hi := info.Limits()
	out := x.AtLeast(lo).AtMost(hi).Cast(info.Held)
	out.Kind = k
	return out
}

// spread makes an optional scale or zero point broadcast with the first input.
func (n *node) spread(input int) *compose.Value {
	x, v, block := n.in(0), n.optional(input), n.integer("block_size", 0)
	n.ignore("axis")
	switch {
	case v == nil && input > 1:
		return nil
	case n.in(input).Size() == 1:
		return v.Reshape()
	case block == 0:
		return v.Beside(x, n.axis(1))
	}
	axis := n.axis(1)
	compose.Need(block > 0 && block <= compose.MaxSize && v.Rank() == x.Rank() &&
		v.Dims[axis] == dim.Of(dim.Expr(x.Dims[axis]).CeilDiv(block)),
		"the dims %v do not hold one value for each block of %d in %v", v.Dims, block, x.Dims)
	return v.Repeat(axis, block).Slice(axis, 0, x.Dims[axis], 1)
}
