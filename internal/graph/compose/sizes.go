package compose

import (
	"slices"

	"hipdnn/internal/graph/optimize"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// This file holds the values whose elements are run-time sizes.

// IsSized reports whether the dims or the elements of t depend on a run-time size.
func (b *Builder) IsSized(t *ops.Tensor) bool {
	return t != nil && (b.evaluator.Sized[t] || !t.IsStatic())
}

// SizeScalar returns a length, which may be a run-time size, in a type.
func (b *Builder) SizeScalar(t tensor.Type, length int) *Value {
	if !dim.IsSymbolic(length) {
		return b.Scalar(t, float64(length))
	}
	return b.made(b.Graph.DimValue(length), nil, 0).Cast(t)
}

// ShapeList returns some lengths as a list of int64.
func (b *Builder) ShapeList(lengths []int) *Value {
	if !dim.IsSymbolic(lengths...) {
		return Table(b, Int64, lengths, len(lengths))
	}
	parts := make([]*Value, len(lengths))
	for i, length := range lengths {
		parts[i] = b.SizeScalar(tensor.I64, length).Reshape(1)
		parts[i].Kind = Int64
	}
	return Concat(0, parts...)
}

// Expressions returns the elements of a list that follows from constants and run-time sizes.
func (v *Value) Expressions() []index.Dim {
	if !v.IsSized(v.T) {
		return index.Dims(v.Ints()...)
	}
	v.bind(v.T, map[*ops.Tensor]bool{})
	elements := v.evaluator.Sizes(v.T)
	if elements == nil || slices.Contains(elements, optimize.Unknown) {
		Refuse(ops.ErrUnsupported, "a shape or a branch that changes its form within the ranges %v; narrow them, or "+
			"give the dims one value", v.ranges())
	}
	return slices.Clone(elements)
}

// Lengths is [Value.Ints] for a list that may hold run-time sizes.
func (v *Value) Lengths() []int { return dim.OfAll(v.Expressions()) }

// Length is [Value.Whole] for a number that may be a run-time size.
func (v *Value) Length() int {
	if !v.IsSized(v.T) {
		return v.Whole()
	}
	Need(v.Size() == 1, "an input has the dims %v, but must be one number", v.Dims)
	return v.Lengths()[0]
}

func (b *Builder) ranges() (all []dim.Range) {
	for _, d := range b.Graph.Dims {
		all = append(all, d.Range())
	}
	return all
}

func (v *Value) knownAtEverySize() *tensor.Array {
	elements := v.Expressions()
	if !index.AllConst(elements...) {
		Refuse(ops.ErrUnsupported, "%v here, where only constants can be; give those dims one value", elements)
	}
	return tensor.From(v.Held(), index.Mosts(elements), v.T.Dims...)
}

// Settled returns a constant in place of a value that comes from a shape but is the same at every size, as a head's
// width is.
func (v *Value) Settled() *Value {
	if !v.IsSized(v.T) || v.Varies(v.T) {
		return v
	}
	changes := func(e index.Dim) bool { return e == optimize.Unknown || !e.IsConst() }
	if elements := v.evaluator.Sizes(v.T); elements == nil || slices.ContainsFunc(elements, changes) {
		return v
	}
	return v.Constant(v.knownAtEverySize(), v.Dims, v.Kind)
}
