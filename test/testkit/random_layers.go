package testkit

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
)

// maybe returns a new optional result, or nil.
func (r *random) maybe() *ops.Tensor { return pick(r, nil, &ops.Tensor{}) }

// keep offers further results to later operations, and returns the first.
func (r *random) keep(first *ops.Tensor, others ...*ops.Tensor) *ops.Tensor {
	r.values = append(r.values, slices.DeleteFunc(others, func(t *ops.Tensor) bool { return t == nil })...)
	return first
}

// like returns an earlier value with the dims of x, or a new input.
func (r *random) like(x *ops.Tensor) *ops.Tensor {
	if y := r.partner(x); slices.Equal(x.Dims, y.Dims) {
		return y
	}
	return r.input(x.Dims)
}

func (r *random) batchNorm(x *ops.Tensor) *ops.Tensor {
	if len(x.Dims) < 2 {
		return ops.Softmax(x)
	}
	each := func() *ops.Tensor { return r.input([]int{1, x.Dims[1]}) }
	switch epsilon := r.g.Scalar(1e-3); r.between(0, 3) {
	case 0:
		return ops.Apply(&ops.BatchNormInferenceOp{
			X: x, Mean: each(), InvVariance: each(), Scale: each(), Bias: each(),
		}).Y
	case 1:
		return ops.Apply(&ops.BatchNormVarianceOp{
			X: x, Mean: each(), Variance: each(), Scale: each(), Bias: each(), Epsilon: epsilon,
		}).Y
	case 2:
		op := &ops.BatchNormOp{
			X: x, Scale: each(), Bias: each(), Epsilon: epsilon, Mean: r.maybe(), InvVariance: r.maybe(),
		}
		if r.oneIn(2) {
			op.PrevRunningMean, op.PrevRunningVariance, op.Momentum = each(), each(), r.g.Scalar(0.1)
			op.NextRunningMean, op.NextRunningVariance = &ops.Tensor{}, &ops.Tensor{}
		}
		return r.keep(ops.Apply(op).Y, op.Mean, op.InvVariance, op.NextRunningMean, op.NextRunningVariance)
	}
	op := &ops.BatchNormBackwardOp{DY: r.like(x), X: x, Scale: each()}
	if r.oneIn(2) {
		op.Mean, op.InvVariance = each(), each()
	}
	return r.keep(ops.Apply(op).DX, op.DScale, op.DBias)
}

func (r *random) rowNorm(x *ops.Tensor) *ops.Tensor {
	cut := r.between(0, len(x.Dims)-1)
	for cut < len(x.Dims)-1 && x.Dims[cut] == 1 {
		cut++
	}
	each := func() *ops.Tensor { return r.input(x.Dims[cut:]) }
	statistic := func() *ops.Tensor { return r.input(append(slices.Clone(x.Dims[:cut]), 1)) }
	switch epsilon := r.g.Scalar(1e-3); r.between(0, 4) {
	case 0:
		op := ops.Apply(&ops.LayerNormOp{
			X: x, Scale: each(), Bias: each(), Epsilon: epsilon, Mean: r.maybe(), InvVariance: r.maybe(),
		})
		return r.keep(op.Y, op.Mean, op.InvVariance)
	case 1:
		op := &ops.LayerNormBackwardOp{DY: r.like(x), X: x, Scale: each(), Epsilon: epsilon}
		if r.oneIn(2) {
			op.Mean, op.InvVariance = statistic(), statistic()
		}
		return r.keep(ops.Apply(op).DX, op.DScale, op.DBias)
	case 2:
		op := ops.Apply(&ops.RMSNormOp{
			X: x, Scale: each(), Bias: pick(r, nil, each()), Epsilon: epsilon, InvRMS: r.maybe(),
		})
		return r.keep(op.Y, op.InvRMS)
	case 3:
		op := ops.Apply(&ops.RMSNormBackwardOp{
			DY: r.like(x), X: x, Scale: each(), InvRMS: statistic(), DBias: r.maybe(),
		})
		return r.keep(op.DX, op.DScale, op.DBias)
	}
	op := ops.Apply(&ops.SoftmaxOp{P: x, Stats: r.maybe(), StatsLog2: r.oneIn(2)})
	return r.keep(op.S, op.Stats)
}

func (r *random) rope(x *ops.Tensor) *ops.Tensor {
	size := x.Dims[len(x.Dims)-1]
	if size < 2 {
		return r.pointwise(x)
	}
	length := 2 * pick(r, size/2, r.between(1, size/2))
	dims := slices.Clone(x.Dims)
	dims[0], dims[len(dims)-1] = 1, length
	return ops.Apply(&ops.RopeOp{
		X: x, Freqs: r.input(dims), Length: length, Offset: pick(r, nil, new(r.between(0, size-length))),
		Scale: new(float32(0.5)),
	}).Y
}

func (r *random) pool(x *ops.Tensor) *ops.Tensor {
	if len(x.Dims) < 3 || len(x.Dims) > 5 {
		return r.rope(x)
	}
	p := ops.ResampleParams{
		Mode:    pick(r, ops.PoolMax, ops.PoolAverage, ops.PoolAveragePadded),
		Padding: pick(r, ops.PadNegInf, ops.PadZero),
	}
	for _, size := range x.Dims[2:] {
		window := min(r.between(1, 4), size+1)
		p.PrePadding = append(p.PrePadding, r.between(max(window-size, 0), window-1))
		p.PostPadding = append(p.PostPadding, r.between(0, window/2))
		p.Window, p.Stride = append(p.Window, window), append(p.Stride, r.between(1, 3))
	}
	op := &ops.ResampleOp{X: x, ResampleParams: p}
	if p.Mode == ops.PoolMax {
		op.Index = &ops.Tensor{}
	}
	if y := ops.Apply(op).Y; r.oneIn(2) {
		return y
	}
	return ops.Apply(&ops.ResampleBackwardOp{
		DY: r.like(op.Y), Index: op.Index, DX: ops.WithDims(x.Dims...), ResampleParams: p,
	}).DX
}

// convGradient takes a convolution back to its image or its filters.
func (r *random) convGradient(x *ops.Tensor) *ops.Tensor {
	y := r.conv(x)
	op, ok := r.g.Nodes[len(r.g.Nodes)-1].Op.(*ops.ConvOp)
	switch {
	case !ok:
		return y
	case r.oneIn(3):
		return ops.Apply(&ops.ConvFilterGradOp{
			X: x, DY: r.input(y.Dims), DW: ops.WithDims(op.W.Dims...), ConvParams: op.ConvParams,
		}).DW
	}
	return ops.Apply(&ops.ConvDataGradOp{
		DY: pick(r, y, r.input(y.Dims)), W: op.W, DX: ops.WithDims(x.Dims...), ConvParams: op.ConvParams,
	}).DX
}

func (r *random) rearrange(x *ops.Tensor) *ops.Tensor {
	rank := len(x.Dims)
	axis := r.between(0, rank-1)
	switch size := x.Dims[axis]; {
	case r.oneIn(4):
		return ops.Transpose(x, r.order(rank)...)
	case r.oneIn(3):
		return ops.Reshape(x, pick(r, []int{-1, size}, []int{size, 1, -1}, []int{x.Dims[0], -1})...)
	case r.oneIn(3) || x.Elements() > r.mostElements:
		start := r.between(0, size-1)
		return ops.Apply(pick(r, &ops.SliceOp{
			X: x, Axis: axis, Start: start, End: size, Step: r.between(1, 2),
		}, &ops.SliceOp{X: x, Axis: axis, Start: start, End: -1, Step: -1})).Y
	case r.oneIn(3) && rank < 5:
		start := make([]int, rank)
		start[axis] = r.between(-2, 1)
		return ops.Apply(&ops.ViewOp{
			X: x, Y: ops.WithDims(append(slices.Clone(x.Dims), r.between(1, 3))...), Start: start,
			Value: pick(r, nil, new(float32(7))),
			Axes:  append(num.Range(0, rank), axis), Steps: append(slices.Repeat([]int{1}, rank), r.between(-1, 2)),
		}).Y
	case r.oneIn(2):
		before, after := make([]int, rank), make([]int, rank)
		before[axis], after[r.between(0, rank-1)] = r.between(0, 8), r.between(0, 1)
		return ops.Apply(&ops.PadOp{X: x, Before: before, After: after, Value: pick(r, nil, new(float32(-2.5)))}).Y
	}
	return ops.Concat(axis, x, r.like(x))
}
