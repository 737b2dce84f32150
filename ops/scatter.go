package ops

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Scatter returns x with the slices along an axis that the indices name taken from updates. It undoes [Gather]. Of
// several for one place, the last counts.
func Scatter(x *Tensor, axis int, indices, updates *Tensor) *Tensor {
	return typedLike(x, Apply(&ScatterOp{X: x, Indices: indices, Updates: updates, Axis: axis}).Y)
}

// ScatterAdd is [Scatter], but adds every update to what is there. It gives the same bits at each run.
func ScatterAdd(x *Tensor, axis int, indices, updates *Tensor) *Tensor {
	return typedLike(x, Apply(&ScatterOp{X: x, Indices: indices, Updates: updates, Axis: axis, Add: true}).Y)
}

// UpdateSlice returns x with the elements from a start on along an axis taken from update, as in appending to a cache.
// The start is one integer, or one for each place along axis 0.
func UpdateSlice(x *Tensor, axis int, start, update *Tensor) *Tensor {
	return typedLike(x, Apply(&UpdateSliceOp{X: x, Update: update, Start: start, Axis: axis}).Y)
}

func typedLike(x, y *Tensor) *Tensor {
	if x != nil {
		y.Type = x.Type
	}
	return y
}

func (s *ScatterOp) infer() error {
	if err := cmp.Or(checkIndexedAxis(&s.Axis, s.X), checkIndices(s.Indices)); err != nil {
		return err
	}
	want := slices.Concat(s.X.shape()[:s.Axis], s.Indices.shape(), s.X.shape()[s.Axis+1:])
	switch {
	case !slices.Equal(s.Updates.shape(), want):
		return fmt.Errorf("%w: the updates must have dims %v", ErrShape, want)
	case s.Indices.count().Most() > maxIndexed:
		return fmt.Errorf("%w: it takes at most 2^30 indices", ErrUnsupported)
	}
	return s.Y.setDims(s.X.shape())
}

func (u *UpdateSliceOp) infer() error {
	if err := cmp.Or(checkIndexedAxis(&u.Axis, u.X), checkIndices(u.Start)); err != nil {
		return err
	}
	dims, own := u.X.shape(), u.Update.shape()
	switch {
	case len(own) != len(dims) || !slices.Equal(slices.Replace(own, u.Axis, u.Axis+1, dims[u.Axis]), dims):
		return fmt.Errorf("%w: the update must have the dims of %v but for axis %d", ErrShape, u.X, u.Axis)
	case u.Update.shape()[u.Axis].Least() > dims[u.Axis].Most() && !u.X.mayBeEmpty():
		return fmt.Errorf("%w: the update is longer than %v along axis %d", ErrShape, u.X, u.Axis)
	case u.Start.count() != index.One && (u.Axis == 0 || u.Start.count() != dims[0]):
		return fmt.Errorf("%w: it needs one start, or unless it updates axis 0, one for each of %v", ErrShape, dims[0])
	}
	return u.Y.setDims(dims)
}

func (u *UpdateSliceOp) lower(l *lowering) {
	update := l.read(u.Update)
	starts := u.X.shape()[u.Axis].Sub(update.Dims[u.Axis]).Plus(1).Max(index.Zero) // that leave room
	l.reportStrayIndex(indexRange{indices: u.Start, length: starts, isStart: true})
	table := l.table(u.Start)
	l.overwrite(u.X, u.Y, update, func(store *ir.Node) []index.Expr {
		at, batch := ir.Coords(update.Dims), index.Const(0)
		if u.Start.count() != index.One {
			batch = at[0]
		}
		start := store.Lookup(table, batch, index.Const(-1), starts)
		store.Valid = index.Below(start, starts)
		at[u.Axis] = at[u.Axis].Add(start)
		return at
	})
}

// fewIndices is how many are compared each with each, to find those that repeat. More are sorted.
const fewIndices = 4096

func (s *ScatterOp) lower(l *lowering) {
	length := s.X.shape()[s.Axis]
	l.reportStrayIndex(indexRange{indices: s.Indices, length: length})
	places := l.places(s.Indices, length)
	updates := l.Reshape(l.read(s.Updates), slices.Replace(s.X.shape(), s.Axis, s.Axis+1, places.Dims[0]))
	switch count := places.Dims[0]; {
	case count == index.One:
	case !s.Add && count.Most() <= fewIndices:
		places = l.withoutRepeats(places)
	default:
		row := l.Reshape(places, []index.Dim{index.One, count})
		order := l.order(row, count)
		sorted := l.Reshape(l.inOrder(row, order), places.Dims)
		places, updates = l.lastOfRuns(sorted), l.slicesAt(updates, s.Axis, l.Reshape(order, places.Dims))
		if s.Add {
			updates = prefixSum{Func: l.Func, axis: s.Axis}.of(l.Cast(updates, s.sumType(l)), sorted)
		}
	}
	if s.Add {
		present := l.slicesAt(l.read(s.X), s.Axis, places)
		updates = l.Apply(ir.OpAdd, l.Cast(updates, s.sumType(l)), l.Cast(present, s.sumType(l)))
	}
	table := l.Table(places)
	l.overwrite(s.X, s.Y, updates, func(store *ir.Node) []index.Expr {
		at := ir.Coords(updates.Dims)
		at[s.Axis] = store.Lookup(table, at[s.Axis], index.Const(nowhere), length.Plus(-1))
		store.Valid = index.Below(at[s.Axis], length)
		return at
	})
}

// sumType is that of a sum of the data and the updates: an integer type if both hold integers.
func (s *ScatterOp) sumType(l *lowering) tensor.Type {
	if terms := []*Tensor{s.X, s.Updates}; allIntegers(terms) {
		return integerType(terms)
	}
	return l.floatType(s.X, s.Updates)
}

// nowhere is the place of an update that is not written.
const nowhere = -1

// places returns some indices into an axis as a list, each counted from the axis's start, or nowhere.
func (l *lowering) places(indices *Tensor, length index.Dim) *ir.Node {
	f := formula{l.Func, tensor.I32, []index.Dim{indices.count()}}
	x := l.Reshape(l.Cast(l.read(indices), f.kind), f.dims)
	x = l.Apply(ir.OpMax, f.when(x, ir.OpLt, 0, f.add(x, f.size(length)), x), f.num(nowhere))
	return l.Apply(ir.OpSelect, l.Apply(ir.OpLt, x, f.size(length)), x, f.num(nowhere))
}

// withoutRepeats keeps only the last of equal places.
func (l *lowering) withoutRepeats(places *ir.Node) *ir.Node {
	f := formula{l.Func, tensor.I32, places.Dims}
	pairs := []index.Dim{places.Dims[0], places.Dims[0]}
	at := ir.Coords(pairs)
	equal := l.Apply(ir.OpEq, l.View(places, pairs, at[:1]), l.View(places, pairs, at[1:]))
	others := l.Apply(ir.OpSelect, equal, l.Index(pairs, at[1]), l.Const(f.kind, pairs, 0))
	isLast := l.Apply(ir.OpEq, l.Reduce(ir.OpMax, others, []int{1}, f.dims), l.Index(f.dims, ir.Coords(f.dims)[0]))
	return l.Apply(ir.OpSelect, isLast, places, f.num(nowhere))
}

// lastOfRuns is [lowering.withoutRepeats] for places that ascend.
func (l *lowering) lastOfRuns(places *ir.Node) *ir.Node {
	next := l.View(places, places.Dims, []index.Expr{ir.Coords(places.Dims)[0].Plus(1)})
	next.Value = math.MaxInt32
	return l.Apply(ir.OpSelect, l.Apply(ir.OpNe, places, next), places, l.Const(tensor.I32, places.Dims, nowhere))
}

// slicesAt gathers from an axis at a list of places, and gives zeros for nowhere.
func (l *lowering) slicesAt(x *ir.Node, axis int, places *ir.Node) *ir.Node {
	table, dims := l.Table(places), slices.Replace(slices.Clone(x.Dims), axis, axis+1, places.Dims[0])
	return l.Gather(x, dims, func(view *ir.Node) []index.Expr {
		at := ir.Coords(dims)
		at[axis] = view.Lookup(table, at[axis], index.Const(nowhere), x.Dims[axis].Plus(-1))
		return at
	})
}
