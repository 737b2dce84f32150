package onnx

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var quantizations = map[string]operator{
	"QuantizeLinear": {10, quantizeLinear}, "DequantizeLinear": {10, dequantizeLinear},
	"DynamicQuantizeLinear": {11, func(n *node) *compose.Value {
		q := n.quantizeToRange(n.in(0))
		return n.setAll([]*compose.Value{q.Values, q.scale, q.Zero})
	}},
	"MatMulInteger": {10, func(n *node) *compose.Value {
		a, b := compose.Codes{Values: n.in(0), Zero: n.byRow(2)}, compose.Codes{Values: n.in(1), Zero: n.optional(3)}
		return a.Times(b).To(compose.Int32)
	}},
	"QLinearMatMul": {10, func(n *node) *compose.Value {
		sums := compose.Codes{Values: n.in(0), Zero: n.byRow(2)}.Times(n.quantizedAt(3).Codes)
		return n.quantize(sums.Cast(tensor.F32).Mul(n.byRow(1).Mul(n.in(4)).Div(n.byRow(6))), n.byRow(7), n.in(7).Kind)
	}},
	"ConvInteger": {10, func(n *node) *compose.Value {
		return n.integerConv(compose.Codes{Values: n.in(0), Zero: n.optional(2)}, n.in(1), n.optional(3)).
			To(compose.Int32)
	}},
	"QLinearConv": {10, func(n *node) *compose.Value {
		sums := n.integerConv(n.quantizedAt(0).Codes, n.in(3), n.in(5)).Biased(n.optional(8))
		factors := n.in(1).Mul(n.in(4).Beside(sums, 1)).Div(n.in(6))
		return n.quantize(sums.Cast(tensor.F32).Mul(factors), n.in(7), n.in(7).Kind)
	}},
}

// longestIntegerSum keeps a sum of products of bytes within 32 bits.
const longestIntegerSum = 1 << 15

// quantized is a tensor of codes, with the scale that makes floats of them.
type quantized struct {
	compose.Codes
	scale *compose.Value
}

// quantizedAt reads three inputs: the codes, their scale and their optional zero point.
func (n *node) quantizedAt(input int) quantized {
	return quantized{compose.Codes{Values: n.in(input), Zero: n.optional(input + 2)}, n.in(input + 1)}
}

func (q quantized) floats() *compose.Value {
	return q.Values.Cast(tensor.F32).Minus(q.Zero).Mul(q.scale)
}

func (q quantized) times(other quantized) *compose.Value {
	return q.Times(other.Codes).Cast(tensor.F32).Mul(q.scale.Mul(other.scale))
}

// variesOnlyAlong reports whether q is what x has come from, with a scale for each place along an axis, or only one.
func (q quantized) variesOnlyAlong(x *compose.Value, axis int) bool {
	if q.Values == nil || !slices.Equal(q.Values.Dims, x.Dims) {
		return false
	}
	own := axis - (x.Rank() - q.scale.Rank())
	return q.scale.Size() == 1 || axis >= 0 && own >= 0 && q.scale.Dims[own] == q.scale.Size()
}

func (q quantized) transposedIf(swap bool) quantized {
	if !swap || q.Values == nil {
		return q
	}
	turn := func(x *compose.Value) *compose.Value {
		if x == nil || x.Rank() == 0 {
			return x
		}
		return transposedIf(true, x.Expand([]int{1, 1}))
	}
	return quantized{compose.Codes{Values: turn(q.Values), Zero: turn(q.Zero)}, turn(q.scale)}
}

func (n *node) integerConv(image compose.Codes, filters, zero *compose.Value) *compose.Value {
	if zero != nil {
		zero = zero.Beside(filters, 0)
	}
	return image.Conv(compose.Codes{Values: filters, Zero: zero}, n.convParams(image.Values, filters))
}

func quantizeLinear(n *node) *compose.Value {
	scale, zero := n.spread(1), n.spread(2)
	k := compose.Kind(n.integer("output_dtype", 0))
	if zero != nil {
		k = zero.Kind
	}
	quotient := n.in(0).Float().Div(scale).To(cmp.Or(compose.Kind(n.integer("precision", 0)), compose.Float))
	return n.quantize(quotient, zero, cmp.Or(k, compose.Uint8))
}

func dequantizeLinear(n *node) *compose.Value {
	x := n.in(0)
	q := quantized{compose.Codes{Values: x, Zero: n.spread(2)}, n.spread(1)}
	k := cmp.Or(compose.Kind(n.integer("output_dtype", 0)), q.scale.Kind)
	if x.Kind == compose.Uint4 && x.Stored() != nil { // which would otherwise take a byte for each
		return centred(n.nibbles(x.Stored(), 8, x.Dims), nibbleOffset, q.Zero, 0).Mul(q.scale).Result(k)
	}
	y := q.floats().Result(k)
	if (x.Kind == compose.Int8 || x.Kind == compose.Uint8) && !y.IsEmpty() &&
		(q.Zero == nil || slices.Equal(q.Zero.Dims, q.scale.Dims)) {
		n.dequantized[y.T] = q
	}
	return y
}

// nibbleOffset is what an unsigned 4-bit code is stored short of, as an int4.
const nibbleOffset = 8

// nibbles returns a constant of unsigned codes, each in a field of so many bits, as int4s less [nibbleOffset].
func (n *node) nibbles(fields *tensor.Array, bits int, dims []int) *compose.Value {
	perByte := 8 / bits
	compose.Need(compose.CheckDims(dims) == len(fields.Data)*perByte, "%d bytes do not hold the dims %v",
		len(fields.Data), dims)
	var codes [1 << 4]byte
	for code := range codes {
		codes[code] = tensor.From(tensor.I4, []int{code - nibbleOffset}).Data[0]
	}
	a, mask := tensor.NewArray(tensor.I4, len(fields.Data)*perByte), byte(1<<min(bits, 4)-1)
	for i := range a.Data {
		a.Data[i] = codes[fields.Data[i/perByte]>>(i%perByte*bits)&mask]
	}
	return n.Constant(a, dims, compose.Int4)
}

// quantizeToRange spreads the range of x, and zero, over uint8.
func (n *node) quantizeToRange(x *compose.Value) quantized {
	every := x.AxesOrAll(nil)
	lo := x.Reduce(ops.ReduceMin, every...).AtMost(0).Reshape()
	span := x.Maximum(every...).AtLeast(0).Reshape().Sub(lo)
	scale := span.Unless(span.Equal(0), 1).Div(math.MaxUint8)
	zero := n.quantize(lo.Neg().Div(scale), nil, compose.Uint8)
	return quantized{compose.Codes{Values: n.quantize(x.Div(scale), zero, compose.Uint8), Zero: zero}, scale}
}

// byRow returns an optional input that may have a value for each row of a matrix.
func (n *node) byRow(input int) *compose.Value {
	v := n.optional(input)
	if v != nil && v.Rank() == 1 && v.Size() > 1 {
		return v.Insert(1)
	}
	return v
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
