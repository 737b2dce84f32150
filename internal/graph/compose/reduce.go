package compose

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor/dim"
)

// Infinity is the positive one.
var Infinity = math.Inf(1)

// Reduce reduces some axes, and leaves them with length 1.
func (v *Value) Reduce(mode ops.ReductionMode, axes ...int) *Value {
	dims := slices.Clone(v.Dims)
	for _, axis := range axes {
		dims[axis] = 1
	}
	if v.IsEmpty() {
		return v.Scalar(v.Held(), Identity(mode)).Expand(dims).Loose()
	}
	if len(axes) == 0 {
		return v.Reshape(append(dims, 1)...).Reduce(mode, len(dims)).Reshape(dims...)
	}
	return v.made(ops.Reduce(mode, v.T, axes...), dims, 0)
}

// Identity returns the result of reducing nothing.
func Identity(mode ops.ReductionMode) float64 {
	switch mode {
	case ops.ReduceMul:
		return 1
	case ops.ReduceMin:
		return Infinity
	case ops.ReduceMax:
		return -Infinity
	case ops.ReduceAvg:
		return math.NaN()
	}
	return 0
}

// Sum adds along some axes, and leaves them with length 1.
func (v *Value) Sum(axes ...int) *Value { return v.Reduce(ops.ReduceAdd, axes...) }

// Mean averages along some axes, and leaves them with length 1.
func (v *Value) Mean(axes ...int) *Value { return v.Float().Reduce(ops.ReduceAvg, axes...) }

// Maximum finds the greatest along some axes, and leaves them with length 1.
func (v *Value) Maximum(axes ...int) *Value { return v.Reduce(ops.ReduceMax, axes...) }

// Norm returns the p-norm over some axes.
func (v *Value) Norm(p int, axes ...int) *Value {
	Need(p > 0, "its p must be positive")
	switch p {
	case 1:
		return v.Reduce(ops.ReduceNorm1, axes...)
	case 2:
		return v.Reduce(ops.ReduceNorm2, axes...)
	}
	return Power(Power(v.Abs(), v.Operand(p)).Sum(axes...), v.Operand(1/float64(p)))
}

// Locate returns the position of the first or last extreme or NaN along an axis.
func (v *Value) Locate(mode ops.ReductionMode, axis int, last bool) *Value {
	Need(AtMost(1, v.Dims[axis]) || v.isCounted(v.Dims[axis]), "the axis has no element to choose")
	hits := v.Equal(v.Reduce(mode, axis)).Or(v.IsNaN())
	if last {
		return v.Along(axis).Where(hits, 0).Maximum(axis)
	}
	return v.Along(axis).Where(hits, v.Dims[axis]).Reduce(ops.ReduceMin, axis)
}

// RunningSum adds to each element those before it.
func (v *Value) RunningSum(axis int) *Value {
	if v.IsEmpty() {
		return v
	}
	return v.Shaped(ops.CumSum(v.T, axis))
}

// RunningProduct multiplies each element by those before it. A long axis is cut into blocks, whose products run
// likewise.
func (v *Value) RunningProduct(axis int) *Value {
	const block, mode = 64, ops.ReduceMul
	length, origin, nothing := v.Dims[axis], make([]int, v.Rank()), Identity(mode)
	if dim.Most(length) <= block {
		windows := v.View(append(v.Dims[:v.Rank():v.Rank()], length), append(num.Range(0, v.Rank()), axis),
			append(Ones(v.Rank()), -1), origin, nothing)
		return windows.Reduce(mode, v.Rank()).Drop(v.Rank())
	}
	count := dim.Of(dim.Expr(length).CeilDiv(block))
	blocks := v.Window(origin, With(v.Dims, axis, dim.Product(count, block)), nothing).Split(axis, count, block)
	totals := blocks.Reduce(mode, axis+1)
	before := totals.Window(With(append(origin, 0), axis, -1), totals.Dims, nothing).RunningProduct(axis)
	return blocks.RunningProduct(axis+1).Mul(before).Merge(axis, axis+2).Slice(axis, 0, length, 1)
}

// Standardised gives v a mean of 0 and a variance of 1 over some axes.
func (v *Value) Standardised(epsilon *Value, axes ...int) *Value {
	centred := v.Sub(v.Mean(axes...))
	return centred.Mul(centred.Square().Mean(axes...).Add(epsilon).Do(ops.ModeRsqrt))
}

// Softmax is that over one axis.
func (v *Value) Softmax(axis int) *Value {
	if axis == v.Rank()-1 && !v.IsEmpty() {
		return v.Shaped(ops.Softmax(v.T))
	}
	weights := v.Sub(v.Maximum(axis)).Exp()
	return weights.Div(weights.Sum(axis))
}

// LogSoftmax is the logarithm of [Value.Softmax].
func (v *Value) LogSoftmax(axis int) *Value {
	shifted := v.Sub(v.Maximum(axis))
	return shifted.Sub(shifted.Exp().Sum(axis).Log())
}

// Sorted returns the first so many elements in order along an axis, and where each was.
func (v *Value) Sorted(axis, count int, descending bool) (values, positions *Value) {
	dims := With(v.Dims, axis, count)
	if v.IsEmpty() || count == 0 {
		return v.Nothing(dims, v.Kind), v.Nothing(dims, Int64)
	}
	op := ops.Apply(&ops.SortOp{
		X: v.T, Values: new(ops.Tensor).As(v.Held()), Axis: axis, Count: count, Descending: descending,
	})
	return v.Moved(op.Values, dims), v.Shaped(op.Indices)
}
