package onnx

import (
	"slices"

	"hipdnn/internal/graph/optimize"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// This file holds the values whose elements are run-time sizes, as those of Shape are.

func (b *builder) isSized(t *ops.Tensor) bool {
	return t != nil && (b.evaluator.Sized[t] || !t.IsStatic())
}

// sizeScalar returns a length, which may be a run-time size, in a type.
func (b *builder) sizeScalar(t tensor.Type, length int) *value {
	if !dim.IsSymbolic(length) {
		return b.scalar(t, float64(length))
	}
	return b.made(b.g.DimValue(length), nil, 0).cast(t)
}

// shapeList returns some lengths as a list of int64.
func (b *builder) shapeList(lengths []int) *value {
	if !dim.IsSymbolic(lengths...) {
		return table(b, kindInt64, lengths, len(lengths))
	}
	parts := make([]*value, len(lengths))
	for i, length := range lengths {
		parts[i] = b.sizeScalar(tensor.I64, length).reshape(1)
		parts[i].kind = kindInt64
	}
	return concat(0, parts...)
}

// expressions returns the elements of a list that follows from constants and run-time sizes.
func (v *value) expressions() []index.Dim {
	if !v.isSized(v.t) {
		return index.Dims(v.ints()...)
	}
	v.bind(v.t, map[*ops.Tensor]bool{})
	elements := v.evaluator.Sizes(v.t)
	if elements == nil || slices.Contains(elements, optimize.Unknown) {
		refuse(ops.ErrUnsupported, "a shape or a branch that changes its form within the ranges %v; narrow them, or "+
			"give the dims one value", v.ranges())
	}
	return slices.Clone(elements)
}

// lengths is ints for a list that may hold run-time sizes.
func (v *value) lengths() []int { return dim.OfAll(v.expressions()) }

// length is whole for a number that may be a run-time size.
func (v *value) length() int {
	if !v.isSized(v.t) {
		return v.whole()
	}
	need(v.size() == 1, "an input has the dims %v, but must be one number", v.dims)
	return v.lengths()[0]
}

func (b *builder) ranges() (all []dim.Range) {
	for _, d := range b.g.Dims {
		all = append(all, d.Range())
	}
	return all
}

func (v *value) knownAtEverySize() *tensor.Array {
	elements := v.expressions()
	if !index.AllConst(elements...) {
		refuse(ops.ErrUnsupported, "%v here, where only constants can be; give those dims one value", elements)
	}
	return tensor.From(v.held(), index.Mosts(elements), v.t.Dims...)
}

// settled returns a constant in place of a value that comes from a shape but is the same at every size, as a head's
// width is.
func (v *value) settled() *value {
	if !v.isSized(v.t) || v.varies(v.t) {
		return v
	}
	changes := func(e index.Dim) bool { return e == optimize.Unknown || !e.IsConst() }
	if elements := v.evaluator.Sizes(v.t); elements == nil || slices.ContainsFunc(elements, changes) {
		return v
	}
	return v.constant(v.knownAtEverySize(), v.dims, v.kind)
}
