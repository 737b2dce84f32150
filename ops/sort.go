package ops

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// Sort puts x in ascending order along an axis, and also returns where each value was.
func Sort(x *Tensor, axis int) (values, indices *Tensor) {
	op := &SortOp{X: x, Axis: axis}
	if x != nil && checkAxis(&axis, x) == nil {
		op.Count = x.Dims[axis]
	}
	return applySort(op)
}

// TopK returns the k greatest elements along an axis, the greatest first, and where they were.
func TopK(x *Tensor, axis, k int) (values, indices *Tensor) {
	return applySort(&SortOp{X: x, Axis: axis, Count: k, Descending: true})
}

// ArgMax returns where the first greatest element along an axis is. It leaves that axis with length 1.
func ArgMax(x *Tensor, axis int) *Tensor {
	_, indices := TopK(x, axis, 1)
	return indices
}

func applySort(op *SortOp) (values, indices *Tensor) {
	Apply(op)
	return typedLike(op.X, op.Values), op.Indices
}

func (s *SortOp) infer() error {
	if err := checkIndexedAxis(&s.Axis, s.X); err != nil {
		return err
	}
	length, count := s.X.shape()[s.Axis], dim.Expr(s.Count)
	if !count.IsNonNegative() || !length.Sub(count).IsNonNegative() || count == index.Zero && !s.X.mayBeEmpty() {
		return fmt.Errorf("%w: it cannot take %v of %v elements", ErrShape, count, length)
	}
	dims := slices.Replace(s.X.shape(), s.Axis, s.Axis+1, count)
	return cmp.Or(s.Values.setDims(dims), s.Indices.setDims(dims))
}

// AsSort returns the same operation in its general form. Where no values are wanted, they are a tensor of no graph.
func (t *TopKOp) AsSort() *SortOp {
	unwanted := &Tensor{Virtual: true, Desc: tensor.Desc{Type: t.X.Type, Dims: slices.Clone(t.Indices.Dims)}}
	return &SortOp{
		X: t.X, Values: cmp.Or(t.Values, unwanted), Indices: t.Indices, Axis: len(t.X.Dims) - 1, Count: t.Count,
		Descending: t.Largest == nil || *t.Largest,
	}
}

func (t *TopKOp) infer() error { return t.AsSort().infer() }

func (t *TopKOp) lower(l *lowering) { t.AsSort().lower(l) }

func (s *SortOp) lower(l *lowering) {
	x, dims := l.read(s.X), s.Values.shape()
	if isProduct(x) { // or its kernel would store the keys, which are longer
		x = l.Apply(ir.OpMaterialise, x)
	}
	others := slices.Delete(s.X.shape(), s.Axis, s.Axis+1)
	rowDims := []index.Dim{index.Product(others), x.Dims[s.Axis]}
	at := ir.Coords(rowDims)
	rows := l.View(x, rowDims, slices.Insert(index.Unflatten(at[0], others), s.Axis, at[1]))

	ranks := l.ranks(rows)
	if s.Descending {
		ranks = l.Apply(ir.OpBitXor, ranks, l.Const(ranks.Type, rowDims, -1))
	}
	order := l.order(ranks, dims[s.Axis])

	at = ir.Coords(dims)
	place := []index.Expr{index.Flatten(slices.Delete(slices.Clone(at), s.Axis, s.Axis+1), others), at[s.Axis]}
	l.write(s.Indices, l.View(order, dims, place))
	l.write(s.Values, l.View(l.inOrder(rows, order), dims, place))
}

// ranks returns integers that are ordered as x is. Both zeros are equal, and so are all NaNs, which are the greatest.
func (l *lowering) ranks(x *ir.Node) *ir.Node {
	f, float := formula{l.Func, tensor.I32, x.Dims}, tensor.F32
	if x.Type.Size() == 8 {
		f.kind, float = tensor.I64, tensor.F64
	}
	if !x.Type.IsFloat() {
		return l.Cast(x, f.kind)
	}
	x = l.Cast(x, float)
	magnitude := l.Bitcast(l.Apply(ir.OpAbs, x), f.kind)
	rank := f.when(l.Bitcast(x, f.kind), ir.OpLt, 0, l.Apply(ir.OpNeg, magnitude), magnitude)
	return l.Apply(ir.OpSelect, l.Apply(ir.OpNe, x, x), f.num(math.Inf(1)), rank)
}

// order returns the columns of the least integers in each row of a matrix, as a stable sort finds them.
func (l *lowering) order(ranks *ir.Node, count index.Dim) *ir.Node {
	const wordBits = 32
	f, firstDims := formula{l.Func, tensor.I64, ranks.Dims}, []index.Dim{ranks.Dims[0], count}
	columns := l.Cast(l.Index(f.dims, ir.Coords(f.dims)[1]), tensor.I64)
	// A key has 32 bits to sort by above its column. So keys differ, and any way of sorting them is stable.
	byWord := func(word *ir.Node, count index.Dim) *ir.Node {
		keys := l.Apply(ir.OpBitOr, l.Apply(ir.OpShl, word, f.num(wordBits)), columns)
		if count == index.One {
			keys = l.Reduce(ir.OpMin, keys, []int{1}, firstDims)
		} else {
			keys = l.Sort(keys, count)
		}
		return l.Cast(l.Apply(ir.OpBitAnd, keys, l.Const(tensor.I64, keys.Dims, ir.KeyColumnMask)), tensor.I32)
	}
	switch {
	case ranks.Type == tensor.I32:
		return byWord(l.Cast(ranks, tensor.I64), count)
	case count == index.One:
		least := l.Broadcast(l.Reduce(ir.OpMin, ranks, []int{1}, firstDims), f.dims)
		return byWord(l.Cast(l.Apply(ir.OpNe, ranks, least), tensor.I64), count)
	}
	// Longer integers are sorted by their low words, which have no sign, and then by their high ones.
	byLow := byWord(l.Apply(ir.OpBitXor, ranks, f.num(1<<(wordBits-1))), f.dims[1])
	return l.inOrder(byLow, byWord(l.Apply(ir.OpSar, l.inOrder(ranks, byLow), f.num(wordBits)), count))
}

// inOrder takes from each row of a matrix the columns that the same row of another lists.
func (l *lowering) inOrder(x, columns *ir.Node) *ir.Node {
	table := l.Table(columns)
	return l.Gather(x, columns.Dims, func(view *ir.Node) []index.Expr {
		at := ir.Coords(columns.Dims)
		last := x.Dims[1].Plus(-1).Max(index.Zero)
		return []index.Expr{at[0], view.Lookup(table, index.Flatten(at, columns.Dims), index.Zero, last)}
	})
}
