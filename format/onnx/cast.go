package onnx

import (
	"cmp"
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var conversions = map[string]operator{
	"Cast":     {6, func(n *node) *value { return n.convert(n.in(0), kind(n.integer("to", 0))) }},
	"CastLike": {15, func(n *node) *value { return n.convert(n.in(0), n.in(1).kind) }},
	"QuantizeLinear": {10, func(n *node) *value {
		scale, zero := n.spread(1), n.spread(2)
		k := kind(n.integer("output_dtype", 0))
		if zero != nil {
			k = zero.kind
		}
		quotient := n.in(0).float().div(scale)
		return n.quantize(quotient.to(cmp.Or(kind(n.integer("precision", 0)), kindFloat)), zero, cmp.Or(k, kindUint8))
	}},
	"DequantizeLinear": {10, func(n *node) *value {
		scale := n.spread(1)
		return n.in(0).cast(tensor.F32).minus(n.spread(2)).mul(scale).
			result(cmp.Or(kind(n.integer("output_dtype", 0)), scale.kind))
	}},
	"DynamicQuantizeLinear": {11, func(n *node) *value {
		x, every := n.in(0), n.in(0).axesOrAll(nil)
		lo := x.reduce(ops.ReduceMin, every...).atMost(0).reshape()
		span := x.maximum(every...).atLeast(0).reshape().sub(lo)
		scale := span.unless(span.equal(0), 1).div(255)
		zero := n.quantize(lo.neg().div(scale), nil, kindUint8)
		n.set(1, scale)
		n.set(2, zero)
		return n.quantize(x.div(scale), zero, kindUint8)
	}},
}

// minus subtracts an optional zero point.
func (v *value) minus(zero *value) *value {
	if zero == nil {
		return v
	}
	return v.sub(zero)
}

// e8m0Factors turns rounding down to a power of two into each mode of rounding.
var e8m0Factors = map[string]float64{"up": 2 - 0x1p-23, "down": 1, "nearest": 4.0 / 3}

// convert is Cast, with its attributes for 8-bit floats.
func (n *node) convert(x *value, k kind) *value {
	held, saturate := k.info().held, n.integer("saturate", 1) != 0
	rounding := n.choice("round_mode", "up", "down", "nearest")
	switch {
	case x.kind == k:
		return x
	case held == tensor.F8E8M0 && !saturate:
		refuse(ops.ErrUnsupported, "a conversion to E8M0 that does not saturate")
	case held == tensor.F8E8M0: // which by itself rounds down
		x = x.cast(tensor.F64).mul(e8m0Factors[rounding])
	case held.IsSmallFloat() && held.Bits() == 8 && !saturate:
		_, largest := held.Limits()
		step := math.Ldexp(2*held.Epsilon(), math.Ilogb(largest))
		beyond := x.float().abs().more(largest + step/2)
		if held == tensor.F8E5M2 {
			refuse(ops.ErrUnsupported, "a conversion to E5M2 that does not saturate")
		} else if held != tensor.F8E4M3 { // whose largest value is even, and wins a tie
			beyond = x.float().abs().test(ops.ModeCmpGe, largest+step/2)
		}
		x = x.float().unless(beyond, math.NaN())
	}
	return x.to(k)
}

// quantize rounds, adds an optional zero point and saturates.
func (n *node) quantize(x, zero *value, k kind) *value {
	info := k.info()
	if !info.held.IsFloat() {
		x = x.round()
	}
	if zero != nil {
		x = x.add(zero)
	}
	n.ignore("saturate")
	if info.held.IsFloat() {
		return n.convert(x.loose(), k)
	}
	lo, hi := info.limits()
	out := x.atLeast(lo).atMost(hi).cast(info.held)
	out.kind = k
	return out
}

// spread makes an optional scale or zero point broadcast with the first input.
func (n *node) spread(input int) *value {
	x, v, block := n.in(0), n.optional(input), n.integer("block_size", 0)
	n.ignore("axis")
	switch {
	case v == nil && input > 1:
		return nil
	case n.in(input).size() == 1:
		return v.reshape()
	case block == 0:
		return v.beside(x, n.axis(1))
	}
	axis := n.axis(1)
	need(block > 0 && block <= maxSize && v.rank() == x.rank() &&
		v.dims[axis] == dim.Of(dim.Expr(x.dims[axis]).CeilDiv(block)),
		"the dims %v do not hold one value for each block of %d in %v", v.dims, block, x.dims)
	return v.repeat(axis, block).slice(axis, 0, x.dims[axis], 1)
}

// repeat takes each element along an axis several times in a row.
func (v *value) repeat(axis, times int) *value {
	v = v.insert(axis + 1)
	return v.expand(with(v.dims, axis+1, times)).merge(axis, axis+2)
}
