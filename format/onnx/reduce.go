package onnx

import (
	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor/dim"
)

func reduction(f func(x *value, axes ...int) *value) operator {
	return operator{1, func(n *node) *value {
		axes := resolve(n.in(0).rank(), n.axes(1)...)
		if !n.flag("noop_with_empty_axes") {
			axes = n.in(0).axesOrAll(axes)
		}
		return n.kept(f(n.in(0), axes...).result(n.in(0).kind), axes...)
	}}
}

func reducing(mode ops.ReductionMode) operator {
	return reduction(func(x *value, axes ...int) *value { return x.reduce(mode, axes...) })
}

// kept drops the reduced axes, unless keepdims asks for them.
func (n *node) kept(y *value, axes ...int) *value {
	if n.integer("keepdims", 1) != 0 {
		return y
	}
	return y.drop(axes...)
}

var reductions = map[string]operator{
	"ReduceSum": reducing(ops.ReduceAdd), "ReduceProd": reducing(ops.ReduceMul), "ReduceMax": reducing(ops.ReduceMax),
	"ReduceL1":  reducing(ops.ReduceNorm1),
	"ReduceMin": reducing(ops.ReduceMin), "ReduceMean": reduction((*value).mean),
	"ReduceL2": reduction(func(x *value, axes ...int) *value {
		return x.float().reduce(ops.ReduceNorm2, axes...)
	}),
	"ReduceSumSquare": reduction(func(x *value, axes ...int) *value { return x.square().sum(axes...) }),
	"ReduceLogSum":    reduction(func(x *value, axes ...int) *value { return x.float().sum(axes...).log() }),
	"ReduceLogSumExp": reduction(func(x *value, axes ...int) *value {
		maximum := x.float().maximum(axes...)
		maximum = maximum.where(maximum.abs().less(infinity), 0)
		return x.sub(maximum).exp().sum(axes...).log().add(maximum)
	}),
	"ArgMax": extreme(ops.ReduceMax), "ArgMin": extreme(ops.ReduceMin),
	"Hardmax": {13, func(n *node) *value {
		x, axis := n.in(0), n.axis(-1)
		return x.along(axis).equal(x.locate(ops.ReduceMax, axis, false)).loose()
	}},
	"CumSum": scan(11, ops.ReduceAdd, (*value).runningSum), "CumProd": scan(26, ops.ReduceMul, (*value).runningProduct),
	"TopK": {11, topK},
}

// locate returns the position of the first or last extreme or NaN along an axis.
func (v *value) locate(mode ops.ReductionMode, axis int, last bool) *value {
	need(atMost(1, v.dims[axis]), "the axis has no element to choose")
	hits := v.equal(v.reduce(mode, axis)).or(v.isNaN())
	if last {
		return v.along(axis).where(hits, 0).maximum(axis)
	}
	return v.along(axis).where(hits, v.dims[axis]).reduce(ops.ReduceMin, axis)
}

func extreme(mode ops.ReductionMode) operator {
	return operator{1, func(n *node) *value {
		axis := n.axis(0)
		return n.kept(n.in(0).locate(mode, axis, n.flag("select_last_index")).to(kindInt64), axis)
	}}
}

func scan(since int, mode ops.ReductionMode, running func(x *value, axis int) *value) operator {
	return operator{since, func(n *node) *value {
		x, axis, backward := n.in(0), n.in(0).axis(n.in(1).whole()), n.flag("reverse")
		length := x.dims[axis]
		turned := func(v *value) *value {
			return v.slice(axis, dim.Product(num.Bit(backward), dim.Difference(length, 1)), length,
				1-2*num.Bit(backward))
		}
		x = turned(x).window(with(make([]int, x.rank()), axis, -num.Bit(n.flag("exclusive"))), x.dims, identity(mode))
		return turned(running(x, axis))
	}}
}

func (v *value) runningSum(axis int) *value {
	if v.empty() {
		return v
	}
	return v.shaped(ops.CumSum(v.t, axis))
}

// runningProduct multiplies each element by those before it. A long axis is cut into blocks, whose products run
// likewise.
func (v *value) runningProduct(axis int) *value {
	const block, mode = 64, ops.ReduceMul
	length, origin, nothing := v.dims[axis], make([]int, v.rank()), identity(mode)
	if dim.Most(length) <= block {
		windows := v.view(append(v.dims[:v.rank():v.rank()], length), append(num.Range(0, v.rank()), axis),
			append(ones(v.rank()), -1), origin, nothing)
		return windows.reduce(mode, v.rank()).drop(v.rank())
	}
	count := dim.Of(dim.Expr(length).CeilDiv(block))
	blocks := v.window(origin, with(v.dims, axis, dim.Product(count, block)), nothing).split(axis, count, block)
	totals := blocks.reduce(mode, axis+1)
	before := totals.window(with(append(origin, 0), axis, -1), totals.dims, nothing).runningProduct(axis)
	return blocks.runningProduct(axis+1).mul(before).merge(axis, axis+2).slice(axis, 0, length, 1)
}

func topK(n *node) *value {
	x, axis, k := n.in(0), n.axis(-1), n.in(1).whole()
	need(k >= 0 && atMost(k, x.dims[axis]), "it cannot take %d of %d", k, x.dims[axis])
	n.ignore("sorted")
	descending, dims := n.integer("largest", 1) != 0, with(x.dims, axis, k)
	if x.empty() || k == 0 {
		n.set(1, n.nothing(dims, kindInt64))
		return n.nothing(dims, x.kind)
	}
	op := ops.Apply(&ops.SortOp{X: x.t, Values: new(ops.Tensor).As(x.held()), Axis: axis, Count: k,
		Descending: descending})
	n.set(1, n.shaped(op.Indices).to(kindInt64))
	return x.moved(op.Values, dims)
}
