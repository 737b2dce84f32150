package passes

import (
	"math"
	"slices"

	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// A float is the sum of three bfloat16, its high, middle and low planes. Of the nine products of two floats' planes,
// three lie below a float's last place. So a GEMM of floats is one of bfloat16 with six times the K.
const planes, planeProducts = 3, 6

// splitFloats rewrites the large GEMMs of floats so, on a chip whose matrix cores more than make up for that.
func splitFloats(m *ir.Module, chip *target.Chip) {
	analysis, stored := schedule.Analyse(m.Funcs[0], chip), storedPlanes{}
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if n.Op != ir.OpContract {
			return f.Add(n)
		}
		p := analysis.GEMM(old)
		if !p.IsFasterInPlanes(planeProducts) {
			return f.Add(n)
		}
		axis := longestPlainKAxis(n)
		accesses := [2]gemm.OperandAccess{p.Access(tile.A), p.Access(tile.B)}
		order, length := planeOrder(n, accesses, axis)
		if slices.Contains(order[:], -1) {
			return f.Add(n)
		}
		for side, x := range n.Args {
			source, _ := behind(old.Args[side])
			s := floatSplit{operand: x, strides: slices.Clone(analysis.Locality[source].Strides)}
			if order[side] != accesses[side].FastestAxis {
				s.makeFastest(sourceAxis(x, axis))
			}
			if axis >= 0 && length != x.Dims[axis] {
				s.operand = withPaddedSource(f, x, axis, length)
			}
			n.Args[side] = s.view(f, stored.load(f, m, s), side)
		}
		n.Axes = append([]int{0}, num.Pick(num.Range(1, 1+len(old.Loops())), n.Axes)...)
		n.Run = gemm.PromotedRun(tensor.BF16)
		return f.Add(n)
	})
}

// planeOrder returns the axis along which each operand's planes should lie, or -1 if none gives whole vectors. That is
// its own fastest if it does, and otherwise a plain axis of K, for which it also returns a padded length.
func planeOrder(n *ir.Node, accesses [2]gemm.OperandAccess, plainAxis int) (order [2]int, length index.Dim) {
	const vector = tile.VectorBytes / 2 // in elements
	for side, a := range accesses {
		x, other := n.Args[side], accesses[1-side].FastestAxis
		disagrees := a.FastestAxis != other && slices.Contains(n.Axes, a.FastestAxis) && a.FastestAxis != plainAxis
		order[side] = plainAxis
		if a.VectorBytes == tile.VectorBytes && sourceAxis(x, a.FastestAxis) >= 0 &&
			x.Dims[a.FastestAxis].MultipleOf(vector) && !disagrees {
			order[side] = a.FastestAxis
		}
	}
	if plainAxis < 0 {
		return order, length
	}
	length = n.Loops()[plainAxis]
	if !slices.Contains(order[:], plainAxis) {
		return order, length
	}
	return order, index.Const(paddedLength(num.RoundUp(length.Int(), vector), tensor.BF16.Size()))
}

// withPaddedSource lengthens an axis of an operand, and the axis behind it, with zeros.
func withPaddedSource(f *ir.Func, x *ir.Node, axis int, length index.Dim) *ir.Node {
	source, _ := behind(x)
	return readFrom(f, x, zeroPadded(f, source, sourceAxis(x, axis), length), axis, length)
}

// floatSplit is one operand, and the strides whose order its planes keep.
type floatSplit struct {
	operand *ir.Node
	strides []int
}

func (s floatSplit) makeFastest(axis int) {
	for i := range s.strides {
		s.strides[i] *= 2
	}
	s.strides[axis] = 1
}

// storedPlanes holds the loads of each value's planes, in each order in which they have been stored.
type storedPlanes map[*ir.Node][]*ir.Node

// load returns the planes of what lies behind an operand, and stores them unless that has been done.
func (stored storedPlanes) load(f *ir.Func, m *ir.Module, s floatSplit) *ir.Node {
	source, _ := behind(s.operand)
	stack := &ir.Node{Name: source.Name, Dims: slices.Concat(index.Dims(planes), source.Dims)}
	strides := slices.Concat([]int{math.MaxInt}, s.strides)
	for _, load := range stored[source] {
		if slices.Equal(load.Buffer.Strides, index.Packed(stack.Dims, tensor.Order(strides)...)) {
			return load
		}
	}
	buffer := newTemporary(m, stack, tensor.BF16, strides)
	buffer.Reason, buffer.Assembled = "it holds floats as three bfloat16 each, for the matrix cores", true
	for i, plane := range planesOf(f, source) {
		f.StorePart(buffer, plane, slices.Concat(index.Dims(i), ir.Coords(source.Dims)))
	}
	load := f.Load(buffer)
	stored[source] = append(stored[source], load)
	return load
}

// view shows the planes as the operand shows their sum, with a new first axis for the products.
func (s floatSplit) view(f *ir.Func, stack *ir.Node, side int) *ir.Node {
	x := s.operand
	_, at := behind(x)
	dims := slices.Concat(index.Dims(planeProducts), x.Dims)
	coords, moved := ir.Coords(dims), map[index.Expr]index.Expr{}
	for axis, v := range ir.Coords(x.Dims) {
		moved[v] = coords[1+axis]
	}
	// In base 3 these are 20, 11, 10, 02, 01 and 00, with a digit for each side.
	countdown := index.Const(planeProducts - 1).Sub(coords[0])
	pair := countdown.Add(countdown.Div(planeProducts - 1))
	place := []index.Expr{index.Unflatten(pair, []int{planes, planes})[side]}
	for _, e := range at {
		place = append(place, e.Subst(moved))
	}
	view := f.View(stack, dims, place)
	if x.Op == ir.OpView {
		view.Valid = view.Valid.And(x.Valid.Subst(moved))
	}
	return view
}

// planesOf returns three bfloat16 that add up to a float. An infinity goes into the low plane, which meets only the
// other side's high one. In any other it would meet remainders of either sign, and give NaN.
func planesOf(f *ir.Func, x *ir.Node) (all [planes]*ir.Node) {
	constant := func(value float64) *ir.Node { return f.Const(tensor.F32, x.Dims, value) }
	clamped := func(x *ir.Node, limit float64) *ir.Node {
		return f.Apply(ir.OpMax, f.Apply(ir.OpMin, x, constant(limit)), constant(-limit))
	}
	less := func(x, plane *ir.Node) *ir.Node { return f.Apply(ir.OpSub, x, f.Cast(plane, tensor.F32)) }
	_, largest := tensor.BF16.Limits()
	isFinite := f.Apply(ir.OpLt, f.Apply(ir.OpAbs, x), constant(math.Inf(1)))
	finite := f.Apply(ir.OpSelect, isFinite, x, clamped(x, 1))
	high := f.Cast(clamped(finite, largest), tensor.BF16)
	middle := f.Cast(less(finite, high), tensor.BF16)
	return [planes]*ir.Node{high, middle, f.Cast(less(less(x, high), middle), tensor.BF16)}
}
