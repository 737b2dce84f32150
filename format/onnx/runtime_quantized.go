package onnx

import (
	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
)

var runtimeQuantized = map[string]operator{
	runtimeDomain + "QuantizeLinear": {0, quantizeLinear}, runtimeDomain + "DequantizeLinear": {0, dequantizeLinear},
	runtimeDomain + "MatMulNBits": {0, matMulNBits}, runtimeDomain + "GatherBlockQuantized": {0, gatherBlocks},
	runtimeDomain + "MatMulIntegerToFloat": {0, func(n *node) *compose.Value {
		a := quantized{compose.Codes{Values: n.in(0), Zero: n.optional(4)}, n.in(2)}
		b := quantized{compose.Codes{Values: n.in(1), Zero: n.optional(5)}, n.in(3)}
		return plus(a.times(b), n.optional(6)).Result(a.scale.Kind)
	}},
	runtimeDomain + "DynamicQuantizeMatMul": {0, func(n *node) *compose.Value {
		return plus(n.quantizeToRange(n.in(0)).times(n.quantizedAt(1)), n.optional(4))
	}},
	runtimeDomain + "QGemm": {0, func(n *node) *compose.Value {
		a, b := n.quantizedAt(0), n.quantizedAt(3)
		a.Values, b.Values = transposedIf(n.flag("transA"), a.Values), transposedIf(n.flag("transB"), b.Values)
		sums := plus(a.Times(b.Codes), n.optional(6)).Cast(tensor.F32)
		y := sums.Mul(a.scale.Mul(b.scale).Scaled(n.real("alpha", 1)))
		if n.optional(7) == nil {
			return y.To(compose.Float)
		}
		return n.requantized(y, 7, a.Values.Kind)
	}},

	runtimeDomain + "QLinearAdd": betweenCodes(2, func(_ *node, x []*compose.Value) *compose.Value {
		return x[0].Add(x[1])
	}),
	runtimeDomain + "QLinearMul": betweenCodes(2, func(_ *node, x []*compose.Value) *compose.Value {
		return x[0].Mul(x[1])
	}),
	runtimeDomain + "QLinearSigmoid": betweenCodes(1, func(_ *node, x []*compose.Value) *compose.Value {
		return x[0].Do(ops.ModeSigmoid)
	}),
	runtimeDomain + "QLinearLeakyRelu": betweenCodes(1, func(n *node, x []*compose.Value) *compose.Value {
		return x[0].Leaky(n.real("alpha", 0.01))
	}),
	runtimeDomain + "QLinearSoftmax": betweenCodes(1, func(n *node, x []*compose.Value) *compose.Value {
		if axis := n.axis(-1); n.integer("opset", 0) < 13 {
			return x[0].Merge(axis, x[0].Rank()).Softmax(axis).Reshape(x[0].Dims...)
		}
		return x[0].Softmax(n.axis(-1))
	}),
	runtimeDomain + "QLinearGlobalAveragePool": pooledCodes(func(_ *node, x *compose.Value) *compose.Value {
		return x.Mean(compose.Spatial(x)...)
	}),
	runtimeDomain + "QLinearAveragePool": pooledCodes(func(n *node, x *compose.Value) *compose.Value {
		return n.pool(x).Average(x, n.flag("count_include_pad"))
	}),
	runtimeDomain + "QLinearWhere": {0, func(n *node) *compose.Value {
		return n.requantized(n.quantizedAt(1).floats().Where(n.in(0), n.quantizedAt(4).floats()), 7, n.in(1).Kind)
	}},
	runtimeDomain + "QLinearConcat": {0, func(n *node) *compose.Value {
		parts := []*compose.Value{n.quantizedAt(2).floats()}
		for input := 5; input < len(n.inputs); input += 3 {
			parts = append(parts, n.quantizedAt(input).floats())
		}
		return n.requantized(compose.Concat(parts[0].Axis(n.integer("axis", 0)), parts...), 0, n.in(2).Kind)
	}},
}

// requantized takes a scale from an input, and an optional zero point from the next.
func (n *node) requantized(y *compose.Value, input int, k compose.Kind) *compose.Value {
	if zero := n.optional(input + 1); zero != nil {
		return n.quantize(y.Div(n.in(input)), zero, zero.Kind)
	}
	return n.quantize(y.Div(n.in(input)), nil, k)
}

// betweenCodes applies a function of floats to so many quantised operands.
func betweenCodes(operands int, f func(n *node, x []*compose.Value) *compose.Value) operator {
	return operator{0, func(n *node) *compose.Value {
		x := make([]*compose.Value, operands)
		for i := range x {
			x[i] = n.quantizedAt(3 * i).floats()
		}
		return n.requantized(f(n, x), 3*operands, n.in(0).Kind)
	}}
}

func pooledCodes(pool func(n *node, x *compose.Value) *compose.Value) operator {
	return betweenCodes(1, func(n *node, x []*compose.Value) *compose.Value {
		if last := x[0].NeedRank(3, compose.MaxRank).Rank() - 1; n.flag("channels_last") {
			return pool(n, x[0].Shift(last, 1)).Shift(1, last)
		}
		return pool(n, x[0])
	})
}

func (n *node) bits() int {
	bits := n.integer("bits", 4)
	compose.Need(bits == 2 || bits == 4 || bits == 8, "its bits must be 2, 4 or 8, not %d", bits)
	return bits
}

// unpacked gives each byte's fields of so many bits their own places along the last axis, the lowest first. A constant
// stays at 4 bits an element, and is then short of its values by an offset.
func (n *node) unpacked(x *compose.Value, bits int) (fields *compose.Value, offset int) {
	last, perByte := x.NeedRank(1, compose.MaxRank-1).Rank()-1, 8/bits
	switch {
	case bits == 8:
		return x, 0
	case x.Stored() != nil && x.Kind == compose.Uint8:
		return n.nibbles(x.Stored(), bits, compose.With(x.Dims, last, x.Dims[last]*perByte)), nibbleOffset
	}
	fields = x.Insert(last+1).Math(ops.FuncShiftRight, n.Iota(perByte, 0).Mul(bits)).Math(ops.FuncBitAnd, 1<<bits-1)
	return fields.Merge(last, last+2), 0
}

// centred returns codes less their zero points, in floats, where each is short of its value by an offset. The codes
// meet only one subtraction, or none, since a GEMM repeats that for every weight.
func centred(codes *compose.Value, offset int, zeros *compose.Value, zeroOffset int) *compose.Value {
	codes = codes.Cast(tensor.F32)
	switch {
	case zeros == nil && offset == zeroOffset:
		return codes
	case zeros == nil:
		return codes.Sub(zeroOffset - offset)
	case offset == zeroOffset:
		return codes.Sub(zeros.Cast(tensor.F32))
	}
	return codes.Sub(zeros.Cast(tensor.F32).Add(zeroOffset - offset))
}

func matMulNBits(n *node) *compose.Value {
	depth, columns, block, bits := n.count("K"), n.count("N"), n.count("block_size"), n.bits()
	n.ignore("accuracy_level") // which allows less, and does not ask for it
	blocks := num.CeilDiv(depth, block)
	codes, offset := n.unpacked(n.in(1).Reshape(columns, n.in(1).Size()/columns), bits)
	scales, zeros, zeroOffset := n.in(2).Reshape(columns, blocks), n.optional(3), 1<<(bits-1)
	spread := func(v *compose.Value) *compose.Value { return v.Repeat(1, block).Slice(1, 0, depth, 1) }
	if groups := n.optional(4); groups != nil {
		groups = n.checked(groups.NeedRank(1, 1).Slice(0, 0, depth, 1), blocks)
		spread = func(v *compose.Value) *compose.Value { return v.Gather(1, groups) }
	}
	if zeros != nil {
		zeros, zeroOffset = zeros.Reshape(columns, zeros.Size()/columns), 0
		if n.in(3).Kind == compose.Uint8 {
			zeros, zeroOffset = n.unpacked(zeros, bits)
		}
		compose.Need(zeros.Dims[1] >= blocks, "it needs a zero point for each of %d blocks", blocks)
		zeros = spread(zeros.Slice(1, 0, blocks, 1))
	}
	codes = codes.Reshape(columns, blocks*block).Slice(1, 0, depth, 1)
	weights := centred(codes, offset, zeros, zeroOffset).Mul(spread(scales)).Result(n.in(0).Kind)
	return plus(n.in(0).Times(weights.Shift(1, 0)), n.optional(5))
}

// gatherBlocks looks the codes up before it dequantises them.
func gatherBlocks(n *node) *compose.Value {
	codes, scales, zeros := n.in(0), n.in(2), n.optional(3)
	axis, blocked := codes.Axis(n.integer("gather_axis", 0)), codes.Axis(n.integer("quantize_axis", 1))
	block, bits := n.list("block_size", 1, 128, 1)[0], n.bits()
	scales.NeedRank(codes.Rank(), codes.Rank())
	y, offset, zeroOffset := codes, 0, 0
	if codes.Kind == compose.Uint8 {
		y, offset = n.unpacked(codes, bits)
	} else if codes.Kind == compose.Uint4 && codes.Stored() != nil {
		y, offset = n.nibbles(codes.Stored(), 8, codes.Dims), nibbleOffset
	}
	dims, indices := y.Dims, n.checked(n.in(1), y.Dims[axis])
	spread := func(v *compose.Value) *compose.Value {
		return v.Repeat(blocked, block).Slice(blocked, 0, dims[blocked], 1).Gather(axis, indices)
	}
	if zeros != nil && codes.Kind == compose.Uint8 {
		zeros, zeroOffset = n.unpacked(zeros, bits)
	} else if codes.Kind == compose.Uint8 {
		zeroOffset = 1 << (bits - 1)
	}
	if zeros != nil {
		zeros = spread(zeros)
	}
	return centred(y.Gather(axis, indices), offset, zeros, zeroOffset).Mul(spread(scales)).Result(scales.Kind)
}
