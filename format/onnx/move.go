package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor/dim"
)

// This file holds the ways to move elements that operators are written in. They keep a value's kind.

func (v *value) moved(t *ops.Tensor, dims []int) *value {
	t.Type = v.t.Type
	return v.made(t, slices.Clone(dims), v.kind)
}

func (v *value) reshape(dims ...int) *value {
	if !dim.Expr(checkDims(dims)).Equal(dim.Expr(v.size())) {
		refuse(ops.ErrShape, "the dims %v cannot become %v", v.dims, dims)
	}
	switch {
	case v.empty():
		return v.nothing(dims, v.kind)
	case slices.Equal(v.t.Dims, ranked(dims)):
		return &value{v.builder, v.t, slices.Clone(dims), v.kind, v.data}
	case v.data != nil:
		return v.constant(v.data, dims, v.kind)
	}
	return v.moved(ops.Reshape(v.t, ranked(dims)...), dims)
}

// insert adds an axis of length 1.
func (v *value) insert(axis int) *value {
	return v.reshape(slices.Insert(slices.Clone(v.dims), axis, 1)...)
}

// drop takes away axes of length 1.
func (v *value) drop(axes ...int) *value {
	return v.reshape(num.Pick(v.dims, others(v.rank(), axes...))...)
}

// split replaces an axis by several.
func (v *value) split(axis int, lengths ...int) *value {
	return v.reshape(slices.Replace(slices.Clone(v.dims), axis, axis+1, lengths...)...)
}

// merge makes one axis of those in [from, to).
func (v *value) merge(from, to int) *value {
	return v.reshape(slices.Replace(slices.Clone(v.dims), from, to, dim.Product(v.dims[from:to]...))...)
}

// beside makes a list broadcast along an axis of x.
func (v *value) beside(x *value, axis int) *value {
	need(v.size() == 1 || v.size() == x.dims[axis], "an input has the dims %v, but needs one value for each of %d",
		v.dims, x.dims[axis])
	return v.reshape(append([]int{v.size()}, ones(x.rank()-1-axis)...)...)
}

func others(rank int, axes ...int) []int {
	return slices.DeleteFunc(num.Range(0, rank), func(axis int) bool { return slices.Contains(axes, axis) })
}

func (v *value) transpose(axes ...int) *value {
	need(len(axes) == v.rank(), "the order %v must list each of %d axes", axes, v.rank())
	axes = resolve(v.rank(), axes...)
	switch dims := num.Pick(v.dims, axes); {
	case v.empty() || slices.IsSorted(axes):
		return v.reshape(dims...)
	default:
		return v.moved(ops.Transpose(v.t, axes...), dims)
	}
}

// shift moves one axis to another place.
func (v *value) shift(from, to int) *value {
	return v.transpose(slices.Insert(others(v.rank(), from), to, from)...)
}

// expand broadcasts v.
func (v *value) expand(dims []int) *value {
	dims = broadcast(v.dims, dims)
	switch {
	case checkDims(dims) == v.size():
		return v.reshape(dims...)
	case slices.Contains(dims, 0):
		return v.nothing(dims, v.kind)
	}
	return v.moved(ops.Apply(&ops.PointwiseOp{Mode: ops.ModeIdentity, In0: v.t, Out: ops.WithDims(dims...)}).Out, dims)
}

// view is [ops.ViewOp].
func (v *value) view(dims, axes, steps, start []int, outside float64) *value {
	switch {
	case checkDims(dims) == 0:
		return v.nothing(dims, v.kind)
	case v.empty():
		return v.scalar(v.held(), outside).expand(dims)
	case len(dims) == 0:
		axes, steps = []int{0}, []int{0}
	}
	op := &ops.ViewOp{X: v.t, Y: ops.WithDims(ranked(dims)...), Axes: axes, Steps: steps, Start: start}
	if outside != 0 {
		op.Value = new(float32(outside))
	}
	return v.moved(ops.Apply(op).Y, dims)
}

// window returns the block of v that starts at a place, which may lie outside it.
func (v *value) window(start, dims []int, outside float64) *value {
	if slices.Equal(dims, v.dims) && !slices.ContainsFunc(start, func(k int) bool { return k != 0 }) {
		return v
	}
	return v.view(dims, num.Range(0, v.rank()), ones(v.rank()), start, outside)
}

func (v *value) slice(axis, start, length, step int) *value {
	if start == 0 && step == 1 && length == v.dims[axis] {
		return v
	}
	return v.view(with(v.dims, axis, length), num.Range(0, v.rank()), with(ones(v.rank()), axis, step),
		with(make([]int, v.rank()), axis, start), 0)
}

// item takes one slice along an axis, and drops that.
func (v *value) item(axis, position int) *value { return v.slice(axis, position, 1, 1).drop(axis) }

func concat(axis int, parts ...*value) *value {
	first, length := parts[0], 0
	var tensors []*ops.Tensor
	for _, v := range parts {
		if v.rank() != first.rank() || !slices.Equal(with(v.dims, axis, 0), with(first.dims, axis, 0)) {
			refuse(ops.ErrShape, "the dims %v and %v must be equal but for axis %d", first.dims, v.dims, axis)
		}
		length = dim.Sum(length, v.dims[axis])
		if !v.empty() {
			first, tensors = v, append(tensors, v.t)
		}
	}
	dims := with(first.dims, axis, length)
	if first.empty() {
		return first.nothing(dims, first.kind)
	}
	return first.made(ops.Concat(axis, tensors[0], tensors[1:]...), dims, first.kind)
}

// stack joins values along a new axis.
func stack(axis int, parts ...*value) *value {
	parts = slices.Clone(parts)
	for i, v := range parts {
		parts[i] = v.insert(axis)
	}
	return concat(axis, parts...)
}

// gather is ONNX's Gather, but an index out of range gives zeros. Indices that are evenly spaced constants need no
// table.
func (v *value) gather(axis int, indices *value) *value {
	dims := slices.Replace(slices.Clone(v.dims), axis, axis+1, indices.dims...)
	if checkDims(dims) == 0 {
		return v.nothing(dims, v.kind)
	}
	need(!indices.held().IsFloat(), "indices must be integers")
	if start, steps, even := indices.spacing(v.dims[axis]); even {
		axes := slices.Replace(num.Range(0, v.rank()), axis, axis+1, slices.Repeat([]int{axis}, len(steps))...)
		return v.view(dims, axes, slices.Replace(ones(v.rank()), axis, axis+1, steps...),
			with(make([]int, v.rank()), axis, start), 0)
	}
	t := ops.Gather(v.tensor(), axis, indices.t)
	return v.moved(t, t.Dims).reshape(dims...)
}

// spacing returns the first of some constant indices below a limit and a step for each axis, if those give them all.
func (v *value) spacing(limit int) (start int, steps []int, even bool) {
	if !v.fixed() {
		return 0, nil, false
	}
	places, least := v.ints(), -limit
	if dim.IsSymbolic(limit) {
		least, limit = 0, dim.Expr(limit).Least()
	}
	for i, k := range places {
		if k < least || k >= limit {
			return 0, nil, false
		}
		places[i] = (k + limit) % limit
	}
	expected := []int{places[0]}
	for axis, n := range slices.Backward(v.dims) {
		block := len(expected)
		steps = slices.Insert(steps, 0, places[min(n-1, 1)*block]-places[0])
		for i := block; i < block*v.dims[axis]; i++ {
			expected = append(expected, expected[i-block]+steps[0])
		}
	}
	return places[0], steps, slices.Equal(places, expected)
}

// take gathers the positions that a function gives for each of a new length.
func (v *value) take(axis, length int, position func(i int) int) *value {
	checkList(length)
	places := make([]int, length)
	for i := range places {
		places[i] = position(i)
	}
	return v.gather(axis, table(v.builder, kindInt32, places, length))
}

func checkList(length int) {
	need(length >= 0, "a length of %d", length)
	if length > maxList {
		refuse(ops.ErrUnsupported, "a table of more than %d entries", maxList)
	}
}
