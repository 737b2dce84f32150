package testkit

import (
	"slices"
	"sync"

	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

func (r *random) blockScale(x *ops.Tensor) *ops.Tensor {
	axis := r.between(0, len(x.Dims)-1)
	size := pick[int32](r, 1, 3, 16, 32)
	scaleType := pick(r, tensor.F8E8M0, tensor.F8E4M3, tensor.F32, tensor.BF16, tensor.F16)
	block := append([]int32{size}, slices.Repeat([]int32{1}, len(x.Dims)-1-axis)...)
	if r.oneIn(2) {
		y := new(ops.Tensor).As(pick(r, append(slices.Clone(RareTypes[:8]), tensor.I8)...))
		op := ops.Apply(&ops.QuantizeOp{
			X: x, Y: y, Scale: new(ops.Tensor).As(scaleType), BlockSize: size, Axis: &axis, Transpose: r.oneIn(2),
		})
		return r.keep(ops.Dequantize(y, op.Scale, block...), y, op.Scale)
	}
	dims := slices.Replace(slices.Clone(x.Dims), axis, axis+1, num.CeilDiv(x.Dims[axis], int(size)))
	y := ops.Apply(&ops.DequantizeOp{
		X: r.inputOf(pick(r, RareTypes[:8]...), x.Dims...), Scale: r.inputOf(scaleType, dims...), BlockSize: block,
		Negative: r.oneIn(4),
	}).Y
	return pick(r, r.matMul, func(y *ops.Tensor) *ops.Tensor { return ops.Add(x, y) })(y)
}

func (r *random) grouped(x *ops.Tensor) *ops.Tensor {
	if last := x.Dims[len(x.Dims)-1]; r.oneIn(2) {
		x = ops.Reshape(x, 1, -1, last)
	} else {
		x = r.input([]int{1, x.Elements() / last, last})
	}
	rows, depth, experts := x.Dims[1], x.Dims[2], pick(r, 1, 2, 3, 8)
	columns := r.size(min(r.mostElements/rows, r.mostElements/depth/experts))
	if r.oneIn(3) {
		return ops.Apply(&ops.GroupedMatMulBackwardOp{
			DOutput: r.input([]int{1, rows, columns}), Token: x, Offsets: r.inputOf(tensor.I32, experts, 1, 1),
		}).DWeight
	}
	op := &ops.GroupedMatMulOp{
		Token: x, Weight: r.input([]int{experts, depth, columns}),
		Offsets: r.inputOf(tensor.I32, experts*r.between(1, 2), 1, 1), Mode: ops.Routing(r.between(0, 2)),
	}
	switch op.Mode {
	case ops.RouteGather:
		op.TokenIndex = r.inputOf(tensor.I32, 1, r.size(2*rows), 1)
	case ops.RouteScatter:
		op.TokenIndex = r.inputOf(tensor.I32, 1, rows, 1)
		op.TokenKs = r.inputOf(tensor.I32, 1, rows, 1)
		op.TopK = int32(r.between(1, experts))
	}
	return ops.Apply(op).Output
}

func (r *random) gather(x *ops.Tensor) *ops.Tensor {
	axis := r.between(0, len(x.Dims)-1)
	dims := r.dims(r.between(1, min(2, max(6-len(x.Dims), 1))), 2*x.Dims[axis])
	if r.oneIn(4) {
		values := make([]int, num.Product(dims))
		for i := range values {
			values[i] = i*7%(2*x.Dims[axis]+3) - x.Dims[axis] - 1
		}
		return ops.Gather(x, axis, r.g.Const("", tensor.From(tensor.I32, values, dims...)))
	}
	return ops.Gather(x, axis, r.inputOf(pick(r, tensor.I32, tensor.I64), dims...))
}

// statistics reduces a product along its rows or columns.
func (r *random) statistics(x *ops.Tensor) *ops.Tensor {
	y := pick(r, r.conv, r.matMul)(x)
	if r.oneIn(2) {
		return r.batchNorm(y)
	}
	others := slices.Delete(num.Range(0, len(y.Dims)), min(1, len(y.Dims)-1), min(2, len(y.Dims)))
	return ops.Reduce(pick(r, ops.ReduceAdd, ops.ReduceMax, ops.ReduceNorm2), r.pointwise(y),
		pick(r, others, []int{-1}, []int{len(y.Dims) / 2})...)
}

var registered = sync.OnceValue(func() error {
	return ops.Register("test.axpy", func(g *ops.Graph, in []*ops.Tensor, data []byte) ([]*ops.Tensor, error) {
		return []*ops.Tensor{ops.Add(ops.Mul(in[0], g.Scalar(float64(len(data)))), in[len(in)-1])}, nil
	})
})

func (r *random) custom(x *ops.Tensor) *ops.Tensor {
	require.NoError(r.T, registered())
	return ops.Custom("test.axpy", []byte{0, 255, 7}[:r.between(0, 3)], x, r.partner(x))
}
