package passes

import (
	"cmp"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/passes/schedule"
	"hipdnn/target"
)

// split cuts a long reduction or contraction with few results into parts that run side by side, and
// reduces the parts afterwards. Fusion then puts the epilogue on that second step.
//
// A reduction of a product along its rows or columns is cut where the product's tiles are, so that their workgroups can
// reduce the parts.
func split(m *ir.Module, chip *target.Chip) {
	const granule = 64 // keeps each part's start aligned, and its K steps whole
	shapes := schedule.Shapes(m.Funcs[0], chip)
	tiled := tiledReductions(m.Funcs[0], shapes)
	crossReductions(m.Funcs[0], shapes, tiled)
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		s := shapes[old]
		if s.Parts < 2 && tiled[old] == 0 || n.Op.ConsumesScores() {
			return f.Add(n)
		}
		folded, kept, combine := num.Pick(n.Loops(), s.Sum), n.Kept(), ir.OpAdd
		if n.Op == ir.OpReduce {
			combine = n.Combine
		}
		length := cmp.Or(tiled[old], num.RoundUp(num.CeilDiv(num.Product(folded), s.Parts), granule))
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
			if tiled[old] > 0 {
				view.Axes = n.Axes
			}
			return view
		})
		partial.Axes, partial.Dims = []int{len(kept) + 1}, slices.Concat([]int{parts}, n.Dims)
		total := f.Reduce(combine, f.Add(partial), []int{0}, n.Dims)
		total.Name = n.Name
		return total
	})
}

// tiledReductions returns the length of a part for each reduction that saves bytes by starting in a contraction's epilogue: one that would
// otherwise read the product in a launch of its own, or be the only reason to write it.
func tiledReductions(f *ir.Func, shapes map[*ir.Node]schedule.Shape) map[*ir.Node]int {
	product, folded := map[*ir.Node]*ir.Node{}, map[*ir.Node]bool{} // that a value follows from element by element, and whether a reduction is behind it
	for _, n := range f.Nodes {
		folded[n] = n.Op == ir.OpReduce && product[n.Args[0]] != nil
		for _, a := range n.Args {
			if folded[n] = folded[n] || folded[a]; n.Op.IsElementwise() && n.Op != ir.OpMaterialise {
				product[n] = cmp.Or(product[n], product[a])
			}
		}
		if n.Op == ir.OpContract && shapes[n].Parts < 2 {
			product[n], folded[n] = n, false
		} else if folded[n] {
			delete(product, n)
		}
	}
	written := map[*ir.Node]bool{}
	for _, n := range f.Nodes {
		for _, a := range n.Args {
			written[product[a]] = written[product[a]] || n.Op != ir.OpReduce && product[n] != product[a]
		}
	}
	lengths := map[*ir.Node]int{}
	for _, n := range f.Nodes {
		if n.Op != ir.OpReduce {
			continue
		}
		if c := product[n.Args[0]]; c != nil && (shapes[n].Parts > 1 || !written[c]) {
			lengths[n] = shapes[c].Folds(n.Axes)
		}
	}
	return lengths
}

// crossReductions adds to lengths the long sums down the columns of data whose rows are reduced too, as in a norm's gradient. The
// workgroups that hold the rows can start those.
func crossReductions(f *ir.Func, shapes map[*ir.Node]schedule.Shape, lengths map[*ir.Node]int) {
	const lookBack = 8
	var across []*ir.Node
	for _, n := range f.Nodes {
		if n.Op != ir.OpReduce {
			continue
		}
		for _, other := range across[max(len(across)-lookBack, 0):] {
			if lengths[n] == 0 && shapes[n].Parts > 1 && slices.Equal(other.Args[0].Dims, n.Args[0].Dims) {
				lengths[n] = shapes[other].Folds(n.Axes)
			}
		}
		across = append(across, n)
	}
}
