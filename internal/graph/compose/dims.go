package compose

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor/dim"
)

// Limits, far above real use.
const (
	MaxNodes = 1 << 18
	MaxList  = 1 << 20
	MaxRank  = 16
	MaxSize  = 1 << 40
)

// CheckDims returns the number of elements.
func CheckDims(dims []int) int {
	room := MaxSize
	for _, n := range dims {
		Need(AtMost(0, n), "the dims %v must not be negative", dims)
		room /= max(dim.Most(n), 1)
	}
	if len(dims) > MaxRank || room == 0 {
		Refuse(ops.ErrUnsupported, "a tensor may have at most %d dims and 2^40 elements, not %.100s",
			MaxRank, fmt.Sprint(dim.Exprs(dims)))
	}
	return dim.Product(dims...)
}

// Ranked gives a scalar the one axis that graphs need.
func Ranked(dims []int) []int {
	if len(dims) == 0 {
		return []int{1}
	}
	return slices.Clone(dims)
}

// Static returns the length of an axis that must not depend on run-time sizes.
func (v *Value) Static(axis int) int {
	if dim.IsSymbolic(v.Dims[axis]) {
		Refuse(ops.ErrUnsupported, "a range for axis %d of the dims %v here; give it one value", axis, v.Dims)
	}
	return v.Dims[axis]
}

// AtMost reports whether a <= b at every size.
func AtMost(a, b int) bool {
	if !dim.IsSymbolic(a, b) {
		return a <= b
	}
	return dim.Expr(b).Sub(dim.Expr(a)).IsNonNegative()
}

// Resolve turns axes that count from the end into those that count from the start.
func Resolve(rank int, axes ...int) []int {
	out := make([]int, len(axes))
	for i, axis := range axes {
		Need(axis >= -rank && axis < rank, "there is no axis %d among %d", axis, rank)
		out[i] = (axis + rank) % rank
		Need(!slices.Contains(out[:i], out[i]), "the axis %d is named twice", axis)
	}
	return out
}

// Axis resolves an axis of v that may count from the end.
func (v *Value) Axis(axis int) int { return Resolve(v.Rank(), axis)[0] }

// AxesOrAll resolves some axes of v, and takes none for all.
func (v *Value) AxesOrAll(axes []int) []int {
	if len(axes) == 0 {
		return num.Range(0, v.Rank())
	}
	return Resolve(v.Rank(), axes...)
}

// NeedRank refuses a value with too few or too many axes.
func (v *Value) NeedRank(least, most int) *Value {
	Need(v.Rank() >= least && v.Rank() <= most, "an input has the dims %v, but needs from %d to %d axes",
		v.Dims, least, most)
	return v
}

// With returns a copy of dims with one changed.
func With(dims []int, axis, length int) []int {
	return slices.Replace(slices.Clone(dims), axis, axis+1, length)
}

// Ones returns so many ones.
func Ones(count int) []int { return slices.Repeat([]int{1}, count) }

// Spatial returns the axes of an image after its batch and its channels.
func Spatial(x *Value) []int { return num.Range(2, x.NeedRank(3, MaxRank/2).Rank()) }
