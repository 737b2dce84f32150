package schedule

import (
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
)

// Shape is how the scheduler sees a reduction or a contraction, which the passes before it must know.
type Shape struct {
	M, N  int   // the rows and columns of a contraction's matrices
	Batch int   // how many such matrices there are
	Sum   []int // the axes that are folded, from slowest to fastest
	Parts int   // into how many parts the fold is best cut

	Operands [2]Operand // of a contraction

	node *ir.Node
	in   space
	tile layout.Coord
}

// Folds returns how many elements along some axes of a product, or of a reduction's argument, one workgroup holds, or 0 if it cannot reduce them.
func (s Shape) Folds(axes []int) int {
	if s.node.Op == ir.OpReduce {
		dims := s.node.Args[0].Dims
		if slices.ContainsFunc(num.Range(0, len(dims)), func(axis int) bool {
			return dims[axis] > 1 && slices.Contains(axes, axis) == slices.Contains(s.node.Axes, axis)
		}) {
			return 0
		}
		return s.tile[rows]
	}
	if side := foldedSide(s.node, s.in, axes); side >= 0 {
		return s.tile[side]
	}
	return 0
}

// Operand is how one side of a contraction would be read.
type Operand struct {
	Fastest     int // the axis with the least stride, or -1
	VectorBytes int // that a thread can load at once
	Reads       int // of each element, by all the tiles
}

// Shapes describes each reduction and contraction of a function.
func Shapes(f *ir.Func, chip *target.Chip) map[*ir.Node]Shape {
	near, shapes := locality.Of(f), map[*ir.Node]Shape{}
	for _, n := range f.Nodes {
		switch n.Op {
		case ir.OpReduce:
			shapes[n] = Shape{Sum: near.Order(n.Args[0], n.Axes), Parts: reduceParts(n, near, chip), node: n, tile: layout.Coord{crossRows(n, near, chip)}}
		case ir.OpScoreMatMul, ir.OpAttention:
			shapes[n] = Shape{Parts: chainParts(n, chip, f.Choices)}
		case ir.OpContract:
			in := contractSpace(n, near)
			shapes[n] = Shape{
				M: in.size(groupM), N: in.size(groupN), Batch: in.size(groupBatch),
				Sum: in.groups[groupK], Parts: contractParts(n, in, chip, f.Choices),
				Operands: [2]Operand{readsOf(n, in, groupM, near), readsOf(n, in, groupN, near)},
				node:     n, in: in, tile: chooseTiling(n, in, chip, f.Choices, feed{}, 1).shape,
			}
		}
	}
	return shapes
}

// readsOf takes whatever lies behind an operand's views to be in memory, laid out like its source.
func readsOf(n *ir.Node, in space, side int, near locality.Table) Operand {
	x, vars := n.Args[side], tile.Vars(probeShape)
	own := space{in.dims, [][]int{in.groups[side], in.groups[groupK], in.groups[groupBatch]}}
	at, guard := own.anyTile(vars)
	source := x
	for ; source.Op == ir.OpView; source = source.Args[0] {
		var valid index.Guard
		at, valid = source.Follow(at)
		guard = guard.And(valid)
	}
	memory := &kernel.Memory{Type: x.Type, Alignment: tile.VectorBytes}
	if source.Buffer != nil {
		memory.Alignment = source.Buffer.Alignment
	}
	access := tile.Access{Vars: vars, Mem: memory, Offset: index.Dot(at, near[source].Strides), Guard: guard}
	o := Operand{
		Fastest: -1, VectorBytes: max(access.Width(0), access.Width(1)) * x.Type.Size(),
		Reads: num.CeilDiv(x.Elements(), source.Elements()) * num.CeilDiv(in.size(1-side), largestTile),
	}
	if order := near.Order(x, num.Range(0, len(x.Dims))); near.Step(x, order) > 0 {
		o.Fastest = order[len(order)-1]
	}
	return o
}

// ShareScores reports whether two chains walk over the same rows and columns, and have a product in common.
func ShareScores(a, b *ir.Node) bool {
	one, _ := scoreSpace(a)
	other, _ := scoreSpace(b)
	return slices.Equal(one.dims, other.dims) && slices.EqualFunc(one.groups, other.groups, slices.Equal) &&
		slices.ContainsFunc(productsOf(a), func(n *ir.Node) bool { return slices.Contains(productsOf(b), n) })
}
