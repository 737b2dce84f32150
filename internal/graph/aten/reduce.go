package aten

import (
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// reduced returns the tensor of a reduction, in the result's kind, and the axes. None stands for all.
func (n *node) reduced() (x *compose.Value, axes []int) {
	x = n.ranked("self")
	n.ignore("keepdim")
	return x, x.AxesOrAll(n.integers("dim"))
}

// summand converts to the result's kind, as PyTorch does before it adds or multiplies.
func (n *node) summand(x *compose.Value) *compose.Value {
	x = x.To(n.kind(0))
	if x.Kind == compose.Bool {
		return x.Cast(tensor.I32)
	}
	return x
}

func reduction(m ops.ReductionMode) operator {
	return single(func(n *node) *compose.Value {
		x, axes := n.reduced()
		return n.fitted(0, n.summand(x).Reduce(m, axes...))
	})
}

// extreme is max or min: of two tensors, of all elements, or along an axis with the position of the first.
func extreme(m ops.ReductionMode, ofTwo func(x *compose.Value, y any) *compose.Value) operator {
	return func(n *node) []*compose.Value {
		if n.has("other") {
			return binary(ofTwo)(n)
		}
		x, axes := n.reduced()
		x = n.summand(x)
		results := []*compose.Value{n.fitted(0, x.Reduce(m, axes...))}
		if n.wants(1) {
			results = append(results, n.fitted(1, x.Locate(m, axes[0], false)))
		}
		return results
	}
}

func argExtreme(m ops.ReductionMode) operator {
	return single(func(n *node) *compose.Value {
		x, axes := n.reduced()
		if !n.has("dim") {
			x, axes = x.Reshape(x.Size()), []int{0}
		}
		return n.fitted(0, x.Locate(m, axes[0], false))
	})
}

func scan(running func(x *compose.Value, axis int) *compose.Value) operator {
	return single(func(n *node) *compose.Value {
		x := n.summand(n.ranked("self"))
		return n.fitted(0, running(x, n.axis(x)))
	})
}

var reductions = map[string]operator{
	"aten.sum": reduction(ops.ReduceAdd), "aten.prod": reduction(ops.ReduceMul), "aten.mean": reduction(ops.ReduceAvg),
	"aten.amax": reduction(ops.ReduceMax), "aten.amin": reduction(ops.ReduceMin),
	"aten.max":    extreme(ops.ReduceMax, (*compose.Value).AtLeast),
	"aten.min":    extreme(ops.ReduceMin, (*compose.Value).AtMost),
	"aten.argmax": argExtreme(ops.ReduceMax), "aten.argmin": argExtreme(ops.ReduceMin),
	"aten.any": single(func(n *node) *compose.Value {
		x, axes := n.reduced()
		if n.has("dim") && len(n.integers("dim")) == 0 { // which for this operator alone means no axis
			return n.fitted(0, x.To(compose.Bool))
		}
		return n.fitted(0, x.To(compose.Bool).Cast(tensor.I32).Maximum(axes...).More(0))
	}),
	"aten.var": variance, "aten.var_mean": variance,
	"aten.cumsum": scan((*compose.Value).RunningSum), "aten.cumprod": scan((*compose.Value).RunningProduct),
	"aten._softmax": single(func(n *node) *compose.Value {
		n.ignore("half_to_float")
		return n.fitted(0, n.ranked("self").Softmax(n.axis(n.ranked("self"))))
	}),
	"aten.sort": func(n *node) []*compose.Value {
		n.ignore("stable")
		return n.sorted(n.flag("descending"))
	},
	"aten.topk": func(n *node) []*compose.Value {
		n.ignore("k", "sorted")
		return n.sorted(n.flag("largest"))
	},
}

func variance(n *node) []*compose.Value {
	x, axes := n.reduced()
	count := 1
	for _, axis := range axes {
		count = dim.Product(count, x.Dims[axis])
	}
	mean := x.Mean(axes...)
	freedom := mean.Operand(count).Sub(n.real("correction", 1)).AtLeast(0)
	spread := n.fitted(0, x.Sub(mean).Square().Sum(axes...).Div(freedom))
	return []*compose.Value{spread, n.fitted(1, mean)}
}

func (n *node) sorted(descending bool) []*compose.Value {
	x := n.ranked("self")
	values, positions := x.Sorted(n.axis(x), compose.Ranked(n.dims(0))[n.axis(x)], descending)
	return []*compose.Value{n.fitted(0, values), n.fitted(1, positions)}
}
