package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/passes/schedule"
)

// This file decides, for each kind of node, which group computes it.

// elementwise places a scalar operation or a view: in the last group that holds an argument, if it can.
func (u *fusion) elementwise(n *ir.Node) {
	if slices.ContainsFunc(n.Args, func(a *ir.Node) bool { return u.values[a].scored }) {
		u.release(nil, n)
		u.values[n] = u.inputs(nil, n)
		return
	}
	var last *group
	for _, a := range n.Args {
		if home := u.values[a].home; home != nil && (last == nil || home.order > last.order) {
			last = home
		}
	}
	if last != nil && len(last.anchors) > 0 && (n.Op != ir.OpView || last.broadcasts(n) || u.folds(last, n)) && last.fits(u.inputs(last, n)) {
		if isParts(n) {
			last.folds++
		}
		u.join(last, n)
		return
	}
	if last == nil && isParts(n) {
		if g := u.sibling(u.inputs(nil, n), n.Args[0].Elements(), func(g *group) bool { return u.folds(g, n) }); g != nil {
			g.folds++
			u.join(g, n)
			return
		}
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
	if from := view.Args[0].Dims; anchor.Op == ir.OpAttention {
		return len(view.Valid) == 0 && slices.Equal(view.Dims, g.domain) && slices.Equal(from, ir.RowDims(g.domain)) &&
			slices.Equal(view.Map, ir.Broadcasted(ir.Coords(g.domain), from))
	}
	return anchor.Op == ir.OpReduce && len(view.Args) == 1 && len(view.Valid) == 0 && slices.Equal(view.Dims, g.domain) &&
		slices.Equal(view.Args[0].Dims, anchor.Dims) && slices.Equal(view.Map, anchor.Result(ir.Coords(g.domain)))
}

func isParts(n *ir.Node) bool { return n.Op == ir.OpView && len(n.Axes) > 0 }

// folds reports whether a view cuts a value into the parts that g's workgroups hold.
func (u *fusion) folds(g *group, view *ir.Node) bool {
	return isParts(view) && (g.reduces() || g.contracts() && len(g.anchors) == 1) && g.folds < maxFolds && slices.Equal(view.Args[0].Dims, g.domain) &&
		u.shapes[g.anchors[0]].Folds(view.Axes) == view.Dims[len(view.Dims)-1]
}

func (u *fusion) reduce(n *ir.Node) {
	x := n.Args[0]
	if g := u.values[x].home; g != nil && isParts(x) {
		u.join(g, n)
		u.spill(n, "each tile reduces its own part, and the parts remain to be combined")
		u.values[n] = u.from(nil, n) // nothing may follow it in g, even where one part is all there is
		return
	}
	sameRows := func(g *group) bool {
		return g.reduces() && len(g.anchors) < maxReductions && slices.Equal(g.domain, x.Dims) &&
			slices.Equal(g.anchors[0].Axes, n.Axes) && slices.Equal(g.anchors[0].Dims, n.Dims)
	}
	g := u.values[x].home
	if g == nil || !sameRows(g) {
		if g != nil && !g.reduces() && x.Op == ir.OpMul && x.Args[0] == x.Args[1] { // a norm needs the value again, and its square is no smaller
			u.spill(x.Args[0], whyNeeded(n, g))
		}
		if g != nil && (g.reduces() && bytesOf(g.leaves...) <= 2*bytesOf(x) || u.followsFromMemory(g, x, new(16))) {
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

// followsFromMemory reports whether g computes n, in a few steps, from values that it writes in any case.
func (u *fusion) followsFromMemory(g *group, n *ir.Node, steps *int) bool {
	if *steps--; u.values[n].home != g || u.outputs[n] || u.writer[n] != nil {
		return true
	}
	return *steps > 0 && n.Op.IsElementwise() && !slices.ContainsFunc(n.Args, func(a *ir.Node) bool { return !u.followsFromMemory(g, a, steps) })
}

// detach frees a value that a group holds in full. Only the results of its anchors and its outputs then
// go through memory, and the rest is computed again.
func (u *fusion) detach(n *ir.Node) {
	if g := u.values[n].home; g == nil || u.writer[n] != nil || !slices.Equal(n.Dims, g.domain) || n.Op.IsAnchor() || u.outputs[n] && !g.reduces() {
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
		bytes += n.Elements() * n.Type.Bits() / 8
	}
	return bytes
}

func (u *fusion) contract(n *ir.Node) {
	// A prologue runs once for every tile that reads an element. Sending the element through memory
	// costs about as much as cheapWork instructions, and a launch as much as launchWork.
	const cheapWork, launchWork, maxPrologueLeaves = 32, 1 << 24, 3
	u.release(nil, n)
	for side, x := range n.Args {
		core := viewed(x)
		if u.writer[core] != nil && core.Op != ir.OpMaterialise { // a view came first, but this is what it is for
			u.reasons[core] = whyNeeded(n, u.writer[core])
		}
		v, reads := u.from(nil, core), u.shapes[n].Operands[side].Reads
		expands := v.cost <= cheapWork && bytesOf(v.leaves...) < bytesOf(core) && slices.ContainsFunc(v.leaves, func(leaf *ir.Node) bool {
			return leaf.Type.Size() == 1 && leaf.Elements() == core.Elements()
		})
		if len(v.leaves) > maxPrologueLeaves || v.cost > 4*cheapWork || !expands && reads*v.cost > cheapWork+launchWork/core.Elements() {
			u.spill(x, "as a prologue, every tile of a contraction would compute it again")
		}
	}
	g := u.sibling(u.inputs(nil, n), 0, func(g *group) bool {
		if !g.contracts() || len(g.anchors) == maxProducts || g.folds > 0 {
			return false
		}
		first := g.anchors[0]
		return first.Args[0] == n.Args[0] && first.Args[1].Type == n.Args[1].Type && first.Type == n.Type && slices.Equal(first.Axes, n.Axes) && slices.Equal(first.Dims, n.Dims) &&
			slices.Equal(first.Args[1].Dims, n.Args[1].Dims) && slices.Equal(u.shapes[first].Sum, u.shapes[n].Sum)
	})
	if g == nil {
		g = u.newGroup(n.Dims)
	}
	g.anchors = append(g.anchors, n)
	u.join(g, n)
}

// viewed returns what lies behind any views.
func viewed(x *ir.Node) *ir.Node {
	for x.Op == ir.OpView {
		x = x.Args[0]
	}
	return x
}

// operands leaves attention's operands no prologue but a conversion or a factor, since every workgroup would repeat it.
func (u *fusion) operands(n *ir.Node, operands ...*ir.Node) {
	const cheapWork = 3
	u.release(nil, n)
	for _, x := range operands {
		if v := u.from(nil, viewed(x)); v.cost > cheapWork {
			u.spill(x, "as a prologue, every tile of attention would compute it again")
		}
	}
}

func (u *fusion) scores(n *ir.Node) {
	u.operands(n, n.Args...)
	v := u.inputs(nil, n)
	v.scored = true
	u.values[n] = v
}

// chain puts the gradients of keys and values, which walk over the same scores, in one group.
func (u *fusion) chain(n *ir.Node) {
	u.operands(n, n.Args[1:min(len(n.Args), 2)]...)
	_, mask := ir.Mask(n.Args[0], 0)
	g := u.sibling(u.inputs(nil, n), 0, func(g *group) bool {
		if n.Op != ir.OpScoreMatMul || len(g.anchors) != 1 || g.anchors[0].Op != n.Op {
			return false
		}
		first := g.anchors[0]
		_, other := ir.Mask(first.Args[0], 0)
		return schedule.ShareScores(first, n) && slices.Equal(ir.RowDims(first.Dims), ir.RowDims(n.Dims)) && (mask == nil) == (other == nil) &&
			(mask == nil || slices.Equal(mask.Valid, other.Valid) && slices.Equal(mask.Args[1:], other.Args[1:]))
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
	if g == nil || len(g.stores) >= maxStores || g.domain == nil {
		u.release(nil, n)
		g = u.host(x)
	}
	if slices.ContainsFunc(n.Args[1:], func(table *ir.Node) bool { return u.from(nil, table).after >= g.order }) {
		u.release(nil, n)
		g = u.newGroup(x.Dims)
	}
	g.stores = append(g.stores, n)
}
