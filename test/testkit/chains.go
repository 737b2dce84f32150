package testkit

import (
	"maps"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
)

// ChainSteps holds steps that keep a tensor's dims, but read it through several index maps or a tangled one. Repeated,
// each would take a naive compiler exponential time.
var ChainSteps = map[string]func(g *ops.Graph, x *ops.Tensor, step int) *ops.Tensor{
	"rolls": func(g *ops.Graph, x *ops.Tensor, step int) *ops.Tensor {
		axis := len(x.Dims) - 1 - step%min(len(x.Dims), 2)
		return ops.Add(ops.Mul(ops.Add(roll(x, axis, 1), roll(x, axis, x.Dims[axis]-1)), g.Scalar(0.25)),
			ops.Mul(x, g.Scalar(0.5)))
	},
	"pads": func(_ *ops.Graph, x *ops.Tensor, _ int) *ops.Tensor {
		last, before := len(x.Dims)-1, make([]int, len(x.Dims))
		before[last] = 1
		wide := ops.Pad(x, before, before)
		return ops.Tanh(ops.Sub(ops.Slice(wide, last, 0, x.Dims[last]), ops.Slice(wide, last, 2, x.Dims[last]+2)))
	},
	"butterflies": func(g *ops.Graph, x *ops.Tensor, _ int) *ops.Tensor {
		if x.Elements()%2 == 1 {
			return x
		}
		pairs := ops.Reshape(x, x.Elements()/2, 2)
		a, b := ops.Slice(pairs, 1, 0, 1), ops.Slice(pairs, 1, 1, 2)
		return ops.Reshape(ops.Mul(ops.Concat(0, ops.Add(a, b), ops.Sub(a, b)), g.Scalar(0.75)), x.Dims...)
	},
	"shuffles": func(_ *ops.Graph, x *ops.Tensor, _ int) *ops.Tensor {
		return ops.Reshape(ops.Transpose(x, append(num.Range(1, len(x.Dims)), 0)...), x.Dims...)
	},
	"shuffled sums": func(_ *ops.Graph, x *ops.Tensor, _ int) *ops.Tensor {
		return ops.Max(ops.Pointwise(ops.ModeNeg, x),
			ops.Reshape(ops.Transpose(x, append(num.Range(1, len(x.Dims)), 0)...), x.Dims...))
	},
}

// roll moves the first so many slices along an axis to its end.
func roll(x *ops.Tensor, axis, count int) *ops.Tensor {
	if count < 1 || count >= x.Dims[axis] {
		return x
	}
	return ops.Concat(axis, ops.Slice(x, axis, count, x.Dims[axis]), ops.Slice(x, axis, 0, count))
}

// chain repeats some of those steps.
func (r *random) chain(x *ops.Tensor) *ops.Tensor {
	for step := range r.between(2, 8) {
		x = ChainSteps[pick(r, slices.Sorted(maps.Keys(ChainSteps))...)](r.g, x, step)
	}
	return x
}
