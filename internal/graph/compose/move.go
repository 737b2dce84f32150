package compose

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Moved takes the result of an operation that moves the elements of v.
func (v *Value) Moved(t *ops.Tensor, dims []int) *Value {
	t.Type = v.T.Type
	return v.made(t, slices.Clone(dims), v.Kind)
}

// Reshape keeps the row-major order.
func (v *Value) Reshape(dims ...int) *Value {
	if !dim.Expr(CheckDims(dims)).Equal(dim.Expr(v.Size())) {
		Refuse(ops.ErrShape, "the dims %v cannot become %v", v.Dims, dims)
	}
	switch {
	case v.IsEmpty():
		return v.Nothing(dims, v.Kind)
	case slices.Equal(v.T.Dims, Ranked(dims)):
		return &Value{v.Builder, v.T, slices.Clone(dims), v.Kind, v.data}
	case v.data != nil:
		return v.Constant(v.data, dims, v.Kind)
	}
	return v.Moved(ops.Reshape(v.T, Ranked(dims)...), dims)
}

// Insert adds an axis of length 1.
func (v *Value) Insert(axis int) *Value {
	return v.Reshape(slices.Insert(slices.Clone(v.Dims), axis, 1)...)
}

// Drop takes away axes of length 1.
func (v *Value) Drop(axes ...int) *Value {
	return v.Reshape(num.Pick(v.Dims, Others(v.Rank(), axes...))...)
}

// Split replaces an axis by several.
func (v *Value) Split(axis int, lengths ...int) *Value {
	return v.Reshape(slices.Replace(slices.Clone(v.Dims), axis, axis+1, lengths...)...)
}

// Merge makes one axis of those in [from, to).
func (v *Value) Merge(from, to int) *Value {
	return v.Reshape(slices.Replace(slices.Clone(v.Dims), from, to, dim.Product(v.Dims[from:to]...))...)
}

// Beside makes a list broadcast along an axis of x.
func (v *Value) Beside(x *Value, axis int) *Value {
	Need(v.Size() == 1 || v.Size() == x.Dims[axis], "an input has the dims %v, but needs one value for each of %d",
		v.Dims, x.Dims[axis])
	return v.Reshape(append([]int{v.Size()}, Ones(x.Rank()-1-axis)...)...)
}

// Others returns the axes below a rank that are not among some.
func Others(rank int, axes ...int) []int {
	return slices.DeleteFunc(num.Range(0, rank), func(axis int) bool { return slices.Contains(axes, axis) })
}

// Transpose makes axis axes[i] of v axis i.
func (v *Value) Transpose(axes ...int) *Value {
	Need(len(axes) == v.Rank(), "the order %v must list each of %d axes", axes, v.Rank())
	axes = Resolve(v.Rank(), axes...)
	switch dims := num.Pick(v.Dims, axes); {
	case v.IsEmpty() || slices.IsSorted(axes):
		return v.Reshape(dims...)
	default:
		return v.Moved(ops.Transpose(v.T, axes...), dims)
	}
}

// Shift moves one axis to another place.
func (v *Value) Shift(from, to int) *Value {
	return v.Transpose(slices.Insert(Others(v.Rank(), from), to, from)...)
}

// Expand broadcasts v.
func (v *Value) Expand(dims []int) *Value {
	dims = Broadcast(v.Dims, dims)
	switch {
	case CheckDims(dims) == v.Size():
		return v.Reshape(dims...)
	case slices.Contains(dims, 0):
		return v.Nothing(dims, v.Kind)
	}
	return v.Moved(ops.Apply(&ops.PointwiseOp{Mode: ops.ModeIdentity, In0: v.T, Out: ops.WithDims(dims...)}).Out, dims)
}

// View is [ops.ViewOp].
func (v *Value) View(dims, axes, steps, start []int, outside float64) *Value {
	switch {
	case CheckDims(dims) == 0:
		return v.Nothing(dims, v.Kind)
	case v.IsEmpty():
		return v.Scalar(v.Held(), outside).Expand(dims)
	case len(dims) == 0:
		axes, steps = []int{0}, []int{0}
	}
	op := &ops.ViewOp{X: v.T, Y: ops.WithDims(Ranked(dims)...), Axes: axes, Steps: steps, Start: start}
	if outside != 0 {
		op.Value = new(float32(outside))
	}
	return v.Moved(ops.Apply(op).Y, dims)
}

// Window returns the block of v that starts at a place, which may lie outside it.
func (v *Value) Window(start, dims []int, outside float64) *Value {
	if slices.Equal(dims, v.Dims) && !slices.ContainsFunc(start, func(k int) bool { return k != 0 }) {
		return v
	}
	return v.View(dims, num.Range(0, v.Rank()), Ones(v.Rank()), start, outside)
}

// Slice takes so many elements along an axis, a step apart.
func (v *Value) Slice(axis, start, length, step int) *Value {
	if start == 0 && step == 1 && length == v.Dims[axis] {
		return v
	}
	return v.View(With(v.Dims, axis, length), num.Range(0, v.Rank()), With(Ones(v.Rank()), axis, step),
		With(make([]int, v.Rank()), axis, start), 0)
}

// Item takes one slice along an axis, and drops that.
func (v *Value) Item(axis, position int) *Value { return v.Slice(axis, position, 1, 1).Drop(axis) }

// Concat joins values along an axis.
func Concat(axis int, parts ...*Value) *Value {
	first, length := parts[0], 0
	var tensors []*ops.Tensor
	for _, v := range parts {
		if v.Rank() != first.Rank() || !slices.Equal(With(v.Dims, axis, 0), With(first.Dims, axis, 0)) {
			Refuse(ops.ErrShape, "the dims %v and %v must be equal but for axis %d", first.Dims, v.Dims, axis)
		}
		length = dim.Sum(length, v.Dims[axis])
		if !v.IsEmpty() {
			first, tensors = v, append(tensors, v.T)
		}
	}
	dims := With(first.Dims, axis, length)
	if first.IsEmpty() {
		return first.Nothing(dims, first.Kind)
	}
	return first.made(ops.Concat(axis, tensors[0], tensors[1:]...), dims, first.Kind)
}

// Stack joins values along a new axis.
func Stack(axis int, parts ...*Value) *Value {
	parts = slices.Clone(parts)
	for i, v := range parts {
		parts[i] = v.Insert(axis)
	}
	return Concat(axis, parts...)
}

// Gather replaces an axis by those of some indices. One out of range gives zeros. Indices that are evenly spaced
// constants need no table.
func (v *Value) Gather(axis int, indices *Value) *Value {
	dims := slices.Replace(slices.Clone(v.Dims), axis, axis+1, indices.Dims...)
	if CheckDims(dims) == 0 {
		return v.Nothing(dims, v.Kind)
	}
	Need(!indices.Held().IsFloat(), "indices must be integers")
	if start, steps, even := indices.spacing(v.Dims[axis]); even {
		axes := slices.Replace(num.Range(0, v.Rank()), axis, axis+1, slices.Repeat([]int{axis}, len(steps))...)
		return v.View(dims, axes, slices.Replace(Ones(v.Rank()), axis, axis+1, steps...),
			With(make([]int, v.Rank()), axis, start), 0)
	}
	t := ops.Gather(v.Tensor(), axis, indices.T)
	return v.Moved(t, t.Dims).Reshape(dims...)
}

// spacing returns the first of some constant indices below a limit and a step for each axis, if those give them all.
func (v *Value) spacing(limit int) (start int, steps []int, even bool) {
	if !v.IsFixed() {
		return 0, nil, false
	}
	places, least := v.Ints(), -limit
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
	for axis, n := range slices.Backward(v.Dims) {
		block := len(expected)
		steps = slices.Insert(steps, 0, places[min(n-1, 1)*block]-places[0])
		for i := block; i < block*v.Dims[axis]; i++ {
			expected = append(expected, expected[i-block]+steps[0])
		}
	}
	return places[0], steps, slices.Equal(places, expected)
}

// Take gathers the positions that a function gives for each of a new length.
func (v *Value) Take(axis, length int, position func(i int) int) *Value {
	CheckList(length)
	places := make([]int, length)
	for i := range places {
		places[i] = position(i)
	}
	return v.Gather(axis, Table(v.Builder, Int32, places, length))
}

// CheckList refuses a table that is too long to compute here.
func CheckList(length int) {
	Need(length >= 0, "a length of %d", length)
	if length > MaxList {
		Refuse(ops.ErrUnsupported, "a table of more than %d entries", MaxList)
	}
}

// Repeat takes each element along an axis several times in a row.
func (v *Value) Repeat(axis, times int) *Value {
	v = v.Insert(axis + 1)
	return v.Expand(With(v.Dims, axis+1, times)).Merge(axis, axis+2)
}

// Tile repeats the whole of each axis so many times.
func (v *Value) Tile(repeats []int) *Value {
	for axis, times := range repeats {
		if times != 1 {
			v = v.Insert(axis)
			v = v.Expand(With(v.Dims, axis, times)).Merge(axis, axis+2)
		}
	}
	return v
}

// Pad is [Value.Window] with any single value outside v, or with zeros if that is nil.
func (v *Value) Pad(start, dims []int, filler *Value) *Value {
	switch {
	case filler == nil || filler.IsEmpty():
		return v.Window(start, dims, 0)
	case filler.IsFixed() && (v.Held().IsFloat() || math.Abs(filler.Number()) < 1<<53) &&
		tensor.F32.Round(filler.Number()) == filler.Number():
		return v.Window(start, dims, filler.Number())
	}
	inside := v.Scalar(tensor.Bool, 1).Expand(v.Dims).Window(start, dims, 0)
	return v.Window(start, dims, 0).Where(inside, filler.Reshape())
}

// Parts cuts an axis into pieces of some lengths.
func (v *Value) Parts(axis int, lengths ...int) []*Value {
	parts, start := make([]*Value, len(lengths)), 0
	for i, length := range lengths {
		parts[i], start = v.Slice(axis, start, length, 1), dim.Sum(start, length)
	}
	Need(start == v.Dims[axis], "the lengths %v must add up to %d", lengths, v.Dims[axis])
	return parts
}

// leastRepeated is the fewest rounds of a loop that are better off sharing their kernels than fused with each other.
const leastRepeated = 8

// AcrossRounds takes what a loop of so many rounds slices, or carries from one to the next. In a long loop it keeps
// that in memory, so that every round becomes the same kernels.
func (v *Value) AcrossRounds(rounds int) *Value {
	if rounds < leastRepeated || v.IsEmpty() || !v.Varies(v.T) {
		return v
	}
	return v.Moved(ops.Apply(&ops.MaterialiseOp{X: v.T}).Y, v.Dims)
}
