package passes

import (
	"slices"

	"hipdnn/ir"
)

// This file decides, for each kind of node, which group computes it.

// elementwise places a scalar operation or a view: in the last group that holds an argument, if it can.
func (u *fusion) elementwise(n *ir.Node) {
	var last *group
	for _, a := range n.Args {
		if home := u.values[a].home; home != nil && (last == nil || home.order > last.order) {
			last = home
		}
	}
	if last != nil && (n.Op != ir.OpView || last.broadcasts(n)) && last.fits(u.inputs(last, n)) {
		u.join(last, n)
		return
	}
	u.release(nil, n)
	if v := u.inputs(nil, n); len(v.leaves) > maxLeaves || v.depth > maxDepth {
		for _, a := range n.Args {
			if w := u.from(nil, a); len(w.leaves) > maxLeaves/3 || w.depth >= maxDepth {
				u.spill(a, tooLarge)
			}
		}
	}
	u.values[n] = u.inputs(nil, n)
}

// broadcasts reports whether a view hands each row's result back to the elements of that row.
func (g *group) broadcasts(view *ir.Node) bool {
	anchor := g.anchors[0]
	return anchor.Op == ir.OpReduce && len(view.Valid) == 0 && slices.Equal(view.Dims, g.domain) &&
		slices.Equal(view.Args[0].Dims, anchor.Dims) && slices.Equal(view.Map, anchor.Result(ir.Coords(g.domain)))
}

func (u *fusion) reduce(n *ir.Node) {
	x := n.Args[0]
	sameRows := func(g *group) bool {
		return len(g.anchors) > 0 && len(g.anchors) < maxReductions && !g.contracts() && slices.Equal(g.domain, x.Dims) &&
			slices.Equal(g.anchors[0].Axes, n.Axes) && slices.Equal(g.anchors[0].Dims, n.Dims)
	}
	g := u.values[x].home
	if g == nil || !sameRows(g) {
		if g != nil && !g.contracts() && bytesOf(g.leaves...) <= 2*bytesOf(x) {
			u.detach(x)
		}
		u.release(nil, n)
		v := u.inputs(nil, n)
		if g = u.sibling(v, x.Elements()/2, sameRows); g == nil {
			g = u.last(v, sameRows)
		}
		if g == nil {
			g = u.newGroup(x.Dims)
		}
	}
	g.anchors = append(g.anchors, n)
	u.join(g, n)
}

// detach frees a value that a group of reductions holds for whole rows. Only the rows' results then
// go through memory, and the rest is computed again.
func (u *fusion) detach(n *ir.Node) {
	if g := u.values[n].home; g == nil || u.writer[n] != nil || !slices.Equal(n.Dims, g.domain) {
		return
	}
	for _, a := range n.Args {
		u.detach(a)
	}
	u.release(nil, n)
	u.values[n] = u.inputs(nil, n)
}

func bytesOf(nodes ...*ir.Node) (bytes int) {
	for _, n := range nodes {
		bytes += n.Elements() * n.Type.Size()
	}
	return bytes
}

func (u *fusion) contract(n *ir.Node) {
	// A prologue runs once for every tile that reads an element. Sending the element through memory
	// costs about as much as cheapWork instructions, and a launch as much as launchWork.
	const cheapWork, launchWork, maxPrologueLeaves = 32, 1 << 24, 3
	u.release(nil, n)
	for side, x := range n.Args {
		core := x
		for core.Op == ir.OpView {
			core = core.Args[0]
		}
		if u.writer[core] != nil && core.Op != ir.OpStage { // a view came first, but this is what it is for
			u.reasons[core] = whyNeeded(n, u.writer[core])
		}
		reads := u.shapes[n].Operands[side].Reads
		if v := u.from(nil, core); len(v.leaves) > maxPrologueLeaves || v.cost > 4*cheapWork ||
			reads*v.cost > cheapWork+launchWork/core.Elements() {
			u.spill(x, "as a prologue, every tile of a contraction would compute it again")
		}
	}
	g := u.sibling(u.inputs(nil, n), 0, func(g *group) bool {
		if !g.contracts() || len(g.anchors) == maxProducts {
			return false
		}
		first := g.anchors[0]
		return first.Args[0] == n.Args[0] && first.Type == n.Type && slices.Equal(first.Axes, n.Axes) && slices.Equal(first.Dims, n.Dims) &&
			slices.Equal(first.Args[1].Dims, n.Args[1].Dims) && slices.Equal(u.shapes[first].Sum, u.shapes[n].Sum)
	})
	if g == nil {
		g = u.newGroup(n.Dims)
	}
	g.anchors = append(g.anchors, n)
	u.join(g, n)
}

func (u *fusion) store(n *ir.Node) {
	x := n.Args[0]
	g := u.values[x].home
	if g == nil {
		g = u.writer[x]
	}
	if g == nil || len(g.stores) >= maxStores {
		u.release(nil, n)
		g = u.host(x)
	}
	g.stores = append(g.stores, n)
}
