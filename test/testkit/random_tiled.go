package testkit

import (
	"fmt"

	"pgregory.net/rapid"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// TiledGraphs generates one layer of a few tiles, with the layouts and the channels that models have, and an epilogue.
// On a chip of few compute units they get the kernels of large graphs, which [Graphs] seldom reaches.
func TiledGraphs() *rapid.Generator[*ops.Graph] {
	return rapid.Custom(func(t *rapid.T) *ops.Graph {
		r := &random{T: t, g: ops.NewGraph("tiled"), mostElements: smallElements}
		r.kind = pick(r, tensor.F16, tensor.BF16)
		y := pick(r, r.tiledConv, r.tiledConv, r.tiledLinear, r.tiledLinear, r.tiledAttention, r.longRows)()
		for range r.between(0, 2) {
			y = pick(r, r.pointwise, ops.ReLU)(y)
		}
		y = r.g.Output("y", y).As(pick(r, r.kind, r.kind, r.kind, tensor.F32))
		if r.oneIn(6) {
			r.arrange(y)
		} else if len(y.Dims) == 4 && r.oneIn(2) {
			y.ChannelsLast()
		}
		return r.g
	})
}

func (r *random) packed(kind tensor.Type, dims ...int) *ops.Tensor {
	return r.g.Input(fmt.Sprint("x", len(r.g.Tensors)), kind, dims...)
}

func (r *random) channels() int { return pick(r, 32, 64, 64, 96, 128, 128, 144, 200, 256, 288) }

func (r *random) tiledConv() *ops.Tensor {
	taps, stride := pick(r, 1, 2, 3, 3), pick(r, 1, 1, 2, 2, 3)
	p := ops.Padded(taps/2, r.between(0, taps/2))
	p.Stride = []int{stride, pick(r, stride, 1)}
	x := r.packed(r.kind, r.between(1, 9), r.channels(), r.between(5, 24), r.between(5, 24)).ChannelsLast()
	w := r.packed(r.kind, r.channels(), x.Dims[1], taps, taps).ChannelsLast()
	y := ops.Conv(x, w, p)
	if r.oneIn(3) {
		return y
	}
	dy := r.packed(r.kind, r.g.Output("forward", y).ChannelsLast().Dims...).ChannelsLast()
	if r.oneIn(3) {
		return ops.Apply(&ops.ConvFilterGradOp{X: x, DY: dy, DW: ops.WithDims(w.Dims...), ConvParams: p}).DW
	}
	return ops.Apply(&ops.ConvDataGradOp{DY: dy, W: w, DX: ops.WithDims(x.Dims...), ConvParams: p}).DX
}

func (r *random) tiledLinear() *ops.Tensor {
	rows, columns, depth := pick(r, 1, r.between(2, 70), r.between(70, 600)), 8*r.between(32, 60), 32*r.between(8, 40)
	scaled := func(codes, scales tensor.Type, rows, rowsInBlock, block int) *ops.Tensor {
		factors := r.packed(scales, num.CeilDiv(rows, rowsInBlock), num.CeilDiv(depth, block))
		return ops.Dequantize(r.packed(codes, rows, depth), factors, int32(rowsInBlock), int32(block))
	}
	var x *ops.Tensor
	weights := func() *ops.Tensor { return r.packed(r.kind, columns, depth) }
	switch codes, block := pick(r, tensor.I4, tensor.I8, tensor.F8E4M3, tensor.F4E2M1), pick(r, 16, 32, 128); {
	case r.oneIn(4):
		codes, block = pick(r, tensor.F8E4M3, tensor.F8E4M3FNUZ), pick(r, 128, 256)
		x = scaled(codes, tensor.F32, rows, 1, block)
		weights = func() *ops.Tensor { return scaled(codes, tensor.F32, columns, pick(r, 1, 128), block) }
	case r.oneIn(2):
		weights = func() *ops.Tensor { return scaled(codes, r.kind, columns, 1, block).As(r.kind) }
	}
	if x == nil {
		x = r.packed(r.kind, rows, depth)
	}
	y := ops.MatMul(x, ops.Transpose(weights(), 1, 0))
	if r.oneIn(4) {
		return ops.Mul(y, ops.MatMul(x, ops.Transpose(weights(), 1, 0)))
	}
	return y
}

func (r *random) tiledAttention() *ops.Tensor {
	heads, size, keys := r.between(1, 2), pick(r, 64, 80, 128, 128), r.between(60, 450)
	kind := pick(r, r.kind, r.kind, r.kind, tensor.F8E4M3, tensor.F8E4M3FNUZ)
	q := r.packed(kind, 1, heads*pick(r, 1, 2, 3), pick(r, keys, r.between(1, 400)), size)
	op := &ops.AttentionOp{Q: q, K: r.packed(kind, 1, heads, keys, size), V: r.packed(kind, 1, heads, keys, size)}
	op.Causal = r.oneIn(2)
	if kind != r.kind || r.oneIn(3) {
		return ops.Apply(op).O
	}
	op.Stats = &ops.Tensor{}
	ops.Apply(op)
	gradient := &ops.AttentionBackwardOp{
		Q: q, K: op.K, V: op.V, O: op.O, DO: r.packed(kind, q.Dims...), Stats: op.Stats,
	}
	gradient.Causal = op.Causal
	ops.Apply(gradient)
	r.g.Output("dk", gradient.DK)
	r.g.Output("dv", gradient.DV)
	return gradient.DQ
}

func (r *random) longRows() *ops.Tensor {
	x := r.packed(pick(r, r.kind, tensor.F32), r.between(1, 5), pick(r, 1, 8)*r.between(5000, 24000))
	switch r.between(0, 4) {
	case 0:
		return ops.Softmax(x)
	case 1:
		return ops.RMSNorm(x, r.packed(r.kind, x.Dims[1]), 1e-5)
	case 2:
		values, _ := ops.TopK(x, 1, pick(r, 2, 50, 1500))
		return values
	case 3:
		return ops.Transpose(ops.Reshape(ops.Slice(x, 1, 0, x.Dims[1]/67*67), -1, 67), 1, 0)
	}
	return r.reduce(x)
}
