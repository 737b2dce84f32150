package passes

import (
	"cmp"
	"slices"

	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// splitK turns a long reduction or contraction with few results into partial ones that run side by side, and a second
// reduction that combines them. Fusion then puts the epilogue on that second step.
//
// It also splits a reduction at the edges of another kernel's tiles, so that this kernel's workgroups can compute the
// partial results from their registers: see [splitPlan.afterGEMMs] and [splitPlan.besideRowReductions].
func splitK(m *ir.Module, chip *target.Chip) {
	f := m.Funcs[0]
	p := &splitPlan{
		analysis: schedule.Analyse(f, chip),
		splits:   map[*ir.Node]int{}, tileExtents: map[*ir.Node]int{}, pinnedTiles: map[*ir.Node]*[2]int{},
	}
	for _, n := range f.Nodes {
		if n.Op == ir.OpReduce || n.Op == ir.OpContract {
			p.splits[n] = p.analysis.Splits(n)
		}
	}
	p.afterGEMMs(f)
	p.besideRowReductions(f)
	rewrite(f, func(out *ir.Func, old, n *ir.Node) *ir.Node {
		atTiles := p.tileExtents[old] > 0
		if (p.splits[old] < 2 || isLeftToVariants(f, old) || p.analysis.SuitsCluster(old)) && !atTiles {
			n.Tile = p.pinnedTiles[old]
			return out.Add(n)
		}
		s := split{node: n, axes: p.analysis.ReducedAxes(old), length: index.Const(p.tileExtents[old]),
			atTiles: atTiles}
		if !atTiles {
			s.length = s.terms().CeilDiv(p.splits[old]).RoundUp(gemm.SplitAlignment)
		}
		if len(n.BlockScales()) > 0 {
			s.length = s.length.RoundUp(n.Run)
		}
		s.count = index.Const(p.splits[old])
		if length, isConst := s.length.Constant(); isConst {
			s.count = s.terms().CeilDiv(length)
		}
		return s.build(out)
	})
}

// splitPlan says which nodes are split, and how.
type splitPlan struct {
	analysis    schedule.Analysis
	splits      map[*ir.Node]int     // that each reduction or contraction needs to fill the chip
	tileExtents map[*ir.Node]int     // the length of a split, for the reductions that another kernel starts
	pinnedTiles map[*ir.Node]*[2]int // of the contractions whose tiles those lengths follow
}

// afterGEMMs finds the reductions that save bytes by starting in a GEMM's epilogue. Such a one would otherwise read the
// GEMM's result in a launch of its own, or be the only reason to write it.
func (p *splitPlan) afterGEMMs(f *ir.Func) {
	gemmOf := p.epilogues(f)
	written := map[*ir.Node]bool{} // the GEMMs whose results reach memory anyway
	for _, n := range f.Nodes {
		for _, arg := range n.Args {
			if n.Op != ir.OpReduce && gemmOf[n] != gemmOf[arg] {
				written[gemmOf[arg]] = true
			}
		}
	}
	for _, n := range f.Nodes {
		if n.Op != ir.OpReduce {
			continue
		}
		gemm := gemmOf[n.Args[0]]
		if gemm == nil || written[gemm] && (p.splits[n] < 2 || epilogueCost(n.Args[0]) > memoryCost/2) {
			continue
		}
		p.tileExtents[n] = p.analysis.WorkgroupExtent(gemm, n.Axes)
		if p.tileExtents[n] > 0 {
			p.pinnedTiles[gemm] = new([2]int(p.analysis.GEMM(gemm).Tile()))
		}
	}
}

// epilogueCost counts the instructions from a GEMM's result to a value. An epilogue that both stores and reduces the
// value runs them twice.
func epilogueCost(n *ir.Node) (cost int) {
	seen := map[*ir.Node]bool{}
	var visit func(n *ir.Node)
	visit = func(n *ir.Node) {
		if seen[n] || !n.Op.IsElementwise() && n.Op != ir.OpView || n.Op == ir.OpMaterialise || cost > memoryCost {
			return
		}
		seen[n], cost = true, cost+n.Op.Cost()
		for _, arg := range n.Args {
			visit(arg)
		}
	}
	visit(n)
	return cost
}

// epilogues returns, for each value that could be part of an unsplit GEMM's epilogue, that GEMM. A value that also
// needs a reduction of a GEMM's result, as a normalised one does, cannot.
func (p *splitPlan) epilogues(f *ir.Func) map[*ir.Node]*ir.Node {
	gemmOf, needsReduction := map[*ir.Node]*ir.Node{}, map[*ir.Node]bool{}
	cuts := epilogueCuts(f, p.analysis)
	for _, n := range f.Nodes {
		if n.Op == ir.OpContract && p.splits[n] < 2 && !cuts[n] {
			gemmOf[n] = n
			continue
		}
		needsReduction[n] = n.Op == ir.OpReduce && gemmOf[n.Args[0]] != nil ||
			slices.ContainsFunc(n.Args, func(arg *ir.Node) bool { return needsReduction[arg] })
		if needsReduction[n] || !n.Op.IsElementwise() || n.Op == ir.OpMaterialise || cuts[n] {
			continue
		}
		for _, arg := range n.Args {
			gemmOf[n] = cmp.Or(gemmOf[n], gemmOf[arg])
		}
	}
	return gemmOf
}

// besideRowReductions finds the long sums down the columns of data whose rows are reduced too, as in a norm's gradient.
// The workgroups that hold the rows can start those.
func (p *splitPlan) besideRowReductions(f *ir.Func) {
	const lookBack = 8
	var earlier []*ir.Node
	for _, n := range f.Nodes {
		if n.Op != ir.OpReduce {
			continue
		}
		for _, other := range earlier[max(len(earlier)-lookBack, 0):] {
			if p.tileExtents[n] == 0 && p.splits[n] > 1 && slices.Equal(other.Args[0].Dims, n.Args[0].Dims) {
				p.tileExtents[n] = p.analysis.WorkgroupExtent(other, n.Axes)
			}
		}
		earlier = append(earlier, n)
	}
}

// split is how one reduction or contraction is cut.
type split struct {
	node    *ir.Node
	axes    []int     // that it reduces, from the slowest to the fastest
	length  index.Dim // of each split
	count   index.Dim
	atTiles bool
}

func (s split) terms() index.Dim { return index.Product(num.Pick(s.node.Loops(), s.axes)) }

func (s split) combine() ir.Op { return cmp.Or(s.node.Combine, ir.OpAdd) }

// build adds the partial node and the reduction that combines its results.
func (s split) build(f *ir.Func) *ir.Node {
	partial := s.node.WithArgs(func(x *ir.Node) *ir.Node { return s.view(f, x) })
	partial.Axes = []int{len(s.node.Kept()) + 1}
	partial.Dims = slices.Concat([]index.Dim{s.count}, s.node.Dims)
	total := f.Reduce(s.combine(), f.Add(partial), []int{0}, s.node.Dims)
	total.Name = s.node.Name
	return total
}

// view shows an argument as [splits, the kept axes..., length]. It pads the last split with the reduction's identity.
func (s split) view(f *ir.Func, x *ir.Node) *ir.Node {
	kept := s.node.Kept()
	dims := slices.Concat([]index.Dim{s.count}, num.Pick(x.Dims, kept), []index.Dim{s.length})
	coords, at := ir.Coords(dims), make([]index.Expr, len(x.Dims))
	for i, axis := range kept {
		at[axis] = coords[1+i]
	}
	position := coords[0].Times(s.length).Add(coords[len(dims)-1])
	for i, e := range index.Unflatten(position, num.Pick(s.node.Loops(), s.axes)) {
		at[s.axes[i]] = e
	}
	view := f.View(x, dims, at)
	view.Valid = index.Below(position, s.terms())
	if len(view.Valid) > 0 {
		view.Value = s.combine().Identity(s.node.Type)
	}
	if s.atTiles {
		view.Axes = s.node.Axes
	}
	return view
}
