package onnx

import (
	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor/dim"
)

func reduction(f func(x *compose.Value, axes ...int) *compose.Value) operator {
	return operator{1, func(n *node) *compose.Value {
		axes := compose.Resolve(n.in(0).Rank(), n.axes(1)...)
		if !n.flag("noop_with_empty_axes") {
			axes = n.in(0).AxesOrAll(axes)
		}
		return n.kept(f(n.in(0), axes...).Result(n.in(0).Kind), axes...)
	}}
}

func reducing(mode ops.ReductionMode) operator {
	return reduction(func(x *compose.Value, axes ...int) *compose.Value { return x.Reduce(mode, axes...) })
}

// kept drops the reduced axes, unless keepdims asks for them.
func (n *node) kept(y *compose.Value, axes ...int) *compose.Value {
	if n.integer("keepdims", 1) != 0 {
		return y
	}
	return y.Drop(axes...)
}

var reductions = map[string]operator{
	"ReduceSum": reducing(ops.ReduceAdd), "ReduceProd": reducing(ops.ReduceMul), "ReduceMax": reducing(ops.ReduceMax),
	"ReduceL1":  reducing(ops.ReduceNorm1),
	"ReduceMin": reducing(ops.ReduceMin), "ReduceMean": reduction((*compose.Value).Mean),
	"ReduceL2": reduction(func(x *compose.Value, axes ...int) *compose.Value {
		return x.Float().Reduce(ops.ReduceNorm2, axes...)
	}),
	"ReduceSumSquare": reduction(func(x *compose.Value, axes ...int) *compose.Value { return x.Square().Sum(axes...) }),
	"ReduceLogSum": reduction(func(x *compose.Value, axes ...int) *compose.Value {
		return x.Float().Sum(axes...).Log()
	}),
	"ReduceLogSumExp": reduction(func(x *compose.Value, axes ...int) *compose.Value {
		maximum := x.Float().Maximum(axes...)
		maximum = maximum.Where(maximum.Abs().Less(compose.Infinity), 0)
		return x.Sub(maximum).Exp().Sum(axes...).Log().Add(maximum)
	}),
	"ArgMax": extreme(ops.ReduceMax), "ArgMin": extreme(ops.ReduceMin),
	"Hardmax": {13, func(n *node) *compose.Value {
		x, axis := n.in(0), n.axis(-1)
		return x.Along(axis).Equal(x.Locate(ops.ReduceMax, axis, false)).Loose()
	}},
	"CumSum":  scan(11, ops.ReduceAdd, (*compose.Value).RunningSum),
	"CumProd": scan(26, ops.ReduceMul, (*compose.Value).RunningProduct),
	"TopK":    {11, topK},
}

func extreme(mode ops.ReductionMode) operator {
	return operator{1, func(n *node) *compose.Value {
		axis := n.axis(0)
		return n.kept(n.in(0).Locate(mode, axis, n.flag("select_last_index")).To(compose.Int64), axis)
	}}
}

func scan(since int, mode ops.ReductionMode, running func(x *compose.Value, axis int) *compose.Value) operator {
	return operator{since, func(n *node) *compose.Value {
		x, axis, backward := n.in(0), n.in(0).Axis(n.in(1).Whole()), n.flag("reverse")
		length := x.Dims[axis]
		turned := func(v *compose.Value) *compose.Value {
			return v.Slice(axis, dim.Product(num.Bit(backward), dim.Difference(length, 1)), length,
				1-2*num.Bit(backward))
		}
		x = turned(x).Window(compose.With(make([]int, x.Rank()), axis, -num.Bit(n.flag("exclusive"))), x.Dims,
			compose.Identity(mode))
		return turned(running(x, axis))
	}}
}

func topK(n *node) *compose.Value {
	x, axis, k := n.in(0), n.axis(-1), n.in(1).Length()
	compose.Need(compose.AtMost(0, k) && compose.AtMost(k, x.Dims[axis]), "it cannot take %d of %d", k, x.Dims[axis])
	n.ignore("sorted")
	values, positions := x.Sorted(axis, k, n.integer("largest", 1) != 0)
	n.set(1, positions.To(compose.Int64))
	return values
}
