package testkit

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// StatefulGraphs is [Graphs] with sorts, prefix sums and scatters among the operations, and with outputs that replace
// inputs.
func StatefulGraphs() *rapid.Generator[*ops.Graph] {
	return rapid.Custom(func(t *rapid.T) *ops.Graph {
		r := newRandom(t)
		r.build(func(x *ops.Tensor) *ops.Tensor {
			return pick(r, r.anyOperation, r.anyOperation, r.matMul, r.sort, r.cumSum, r.scatter, r.updateSlice,
				pick(r, r.scatter, r.updateSlice, r.addNoise))(x)
		})
		r.replaceInputs()
		return r.g
	})
}

func (r *random) sort(x *ops.Tensor) *ops.Tensor {
	axis := r.between(0, len(x.Dims)-1)
	op := ops.Apply(&ops.SortOp{
		X: x, Axis: axis, Count: pick(r, 1, x.Dims[axis], r.size(x.Dims[axis])), Descending: r.oneIn(2),
	})
	return r.keep(op.Values, op.Indices)
}

func (r *random) cumSum(x *ops.Tensor) *ops.Tensor { return ops.CumSum(x, r.between(0, len(x.Dims)-1)) }

func (r *random) addNoise(x *ops.Tensor) *ops.Tensor {
	seed := r.g.Param(fmt.Sprint("p", len(r.g.Tensors)), tensor.I64)
	return ops.Add(x, ops.Uniform(seed, r.inputOf(tensor.I32, 1), x.Dims...))
}

// dataAndUpdates makes x the one or the other, with a new input that differs from it along an axis.
func (r *random) dataAndUpdates(x *ops.Tensor, axis int) (data, updates *ops.Tensor) {
	dims := slices.Clone(x.Dims)
	if r.oneIn(3) {
		dims[axis] = r.size(dims[axis])
		return x, r.input(dims)
	}
	dims[axis] += r.size(dims[axis]) - 1
	return r.input(dims), x
}

func (r *random) scatter(x *ops.Tensor) *ops.Tensor {
	axis := r.between(0, len(x.Dims)-1)
	data, updates := r.dataAndUpdates(x, axis)
	indices := r.inputOf(pick(r, tensor.I32, tensor.I64), updates.Dims[axis])
	y := pick(r, ops.Scatter, ops.ScatterAdd)(data, axis, indices, updates)
	if r.oneIn(4) {
		return ops.Reshape(y, -1, y.Dims[0])
	}
	return y
}

func (r *random) updateSlice(x *ops.Tensor) *ops.Tensor {
	axis := r.between(0, len(x.Dims)-1)
	data, update := r.dataAndUpdates(x, axis)
	start := r.g.Param(fmt.Sprint("p", len(r.g.Tensors)), tensor.I32)
	if axis > 0 && r.oneIn(2) {
		start = r.inputOf(pick(r, tensor.I32, tensor.I64), x.Dims[0])
	}
	return ops.UpdateSlice(data, axis, start, update)
}

// replaceInputs makes some results the next values of inputs with their dims.
func (r *random) replaceInputs() {
	var inputs []*ops.Tensor
	for _, p := range r.g.Ports() {
		if !p.Output && !p.ByValue && p.Ragged == nil && p.Type.Bits() >= 8 && p.Type.IsFloat() {
			inputs = append(inputs, p.Tensor)
		}
	}
	for i, y := range r.values[1:] {
		at := slices.IndexFunc(inputs, func(x *ops.Tensor) bool { return slices.Equal(x.Dims, y.Dims) })
		if at >= 0 && y.Ragged == nil && y.Replaces == nil && !r.oneIn(3) {
			r.g.Output(fmt.Sprint("next", i), y).Replacing(inputs[at])
			inputs = slices.Delete(inputs, at, at+1)
		}
	}
}
