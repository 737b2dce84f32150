package passes

import (
	"slices"

	"hipdnn/internal/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/passes/schedule"
	"hipdnn/target"
)

// unbatch turns a batch of products with a vector, such as a depthwise convolution, into a multiply
// and a reduction. A matrix instruction would idle on them, and could not read along the batch.
func unbatch(m *ir.Module, chip *target.Chip) {
	shapes := schedule.Shapes(m.Funcs[0], chip)
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		s := shapes[old]
		if n.Op != ir.OpContract || min(s.M, s.N) > 1 || s.Batch == 1 {
			return f.Add(n)
		}
		// Threads will follow the large operand, so a small one that they all read is turned to match.
		for side, x := range n.Args {
			own, other := s.Operands[side], s.Operands[1-side]
			if n.Elements() >= 1<<20 && x.Elements() <= n.Elements()>>8 && other.Fastest >= 0 && own.Fastest != other.Fastest && sourceAxis(x, other.Fastest) >= 0 {
				n.Args[side] = staged(f, x, other.Fastest, x.Dims[other.Fastest])
			}
		}
		factor := func(x *ir.Node) *ir.Node { return f.Cast(f.Broadcast(x, n.Loops()), n.Type) }
		sum := f.Reduce(ir.OpAdd, f.Apply(ir.OpMul, factor(n.Args[0]), factor(n.Args[1])), n.Axes, n.Dims)
		sum.Name = n.Name
		return sum
	})
}

// split cuts a long reduction or contraction with few results into parts that run side by side, and
// reduces the parts afterwards. Fusion then puts the epilogue on that second step.
func split(m *ir.Module, chip *target.Chip) {
	const granule = 64 // keeps each part's start aligned, and its K steps whole
	shapes := schedule.Shapes(m.Funcs[0], chip)
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		s := shapes[old]
		if s.Parts < 2 {
			return f.Add(n)
		}
		folded, kept, combine := num.Pick(n.Loops(), s.Sum), n.Kept(), ir.OpAdd
		if n.Op == ir.OpReduce {
			combine = n.Combine
		}
		length := num.RoundUp(num.CeilDiv(num.Product(folded), s.Parts), granule)
		parts := num.CeilDiv(num.Product(folded), length)

		partial := withArgs(n, func(x *ir.Node) *ir.Node {
			dims := slices.Concat([]int{parts}, num.Pick(x.Dims, kept), []int{length})
			coords, at := ir.Coords(dims), make([]index.Expr, len(x.Dims))
			for i, axis := range kept {
				at[axis] = coords[1+i]
			}
			position := coords[0].Mul(length).Add(coords[len(dims)-1])
			for i, e := range index.Unflatten(position, folded) {
				at[s.Sum[i]] = e
			}
			view := f.View(x, dims, at)
			if view.Valid = index.Below(position, num.Product(folded)); len(view.Valid) > 0 {
				view.Value = combine.Identity(n.Type)
			}
			return view
		})
		partial.Axes, partial.Dims = []int{len(kept) + 1}, slices.Concat([]int{parts}, n.Dims)
		total := f.Reduce(combine, f.Add(partial), []int{0}, n.Dims)
		total.Name = n.Name
		return total
	})
}
