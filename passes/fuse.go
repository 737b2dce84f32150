package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
)

// Limits that keep a kernel's arguments, registers and compile time in bounds.
const (
	maxLeaves     = 48
	maxStores     = 32
	maxMembers    = 200
	maxDepth      = 200
	maxReductions = 8
)

// group is a future kernel: an anchor, which is one contraction or reductions over the same rows, and
// the values that follow from it element by element. A group without an anchor only maps.
type group struct {
	order   int // a group reads only from groups of lower order; the first is 1
	anchors []*ir.Node
	domain  []int // the dims of the values that it computes in full
	members int
	leaves  []*ir.Node
	stores  []*ir.Node // outputs of the graph
	spills  []*ir.Node // values that later groups read
}

// value is what fusion knows about a node. One without a home is free: it is cheaper to compute it
// again in each group that needs it than to send it through memory.
type value struct {
	home   *group     // that holds it in registers
	leaves []*ir.Node // the values in memory that it is computed from
	after  int        // the last group that writes one of those
	cost   int        // instructions for one element
	depth  int
}

type fusion struct {
	shapes  map[*ir.Node]schedule.Shape
	groups  []*group
	values  map[*ir.Node]value
	writer  map[*ir.Node]*group   // of each value that goes through memory
	readers map[*ir.Node][]*group // of each leaf
}

// fuse cuts a function into one for each kernel. Every value stays in registers unless its user
// needs it in another arrangement of threads, or computing it again would cost more than its bytes.
func fuse(m *ir.Module, chip *target.Chip) {
	f := m.Funcs[0]
	u := &fusion{
		shapes: schedule.Shapes(f, chip), values: map[*ir.Node]value{},
		writer: map[*ir.Node]*group{}, readers: map[*ir.Node][]*group{},
	}
	var stores []*ir.Node
	for _, n := range f.Nodes {
		switch n.Op {
		case ir.OpLoad:
			u.values[n] = value{leaves: []*ir.Node{n}}
		case ir.OpStore:
			stores = append(stores, n)
		case ir.OpContract:
			u.contract(n)
		case ir.OpReduce:
			u.reduce(n)
		default:
			if u.elementwise(n); n.Op == ir.OpStage {
				u.spill(n)
			}
		}
	}
	for _, n := range stores {
		u.store(n)
	}
	u.outline(m)
}

func (u *fusion) newGroup(domain []int) *group {
	u.groups = append(u.groups, &group{order: len(u.groups) + 1, domain: domain})
	return u.groups[len(u.groups)-1]
}

// from describes computing n in the group g, or with g nil, outside every group. It changes nothing:
// see [fusion.release].
func (u *fusion) from(g *group, n *ir.Node) value {
	v := u.values[n]
	switch w := u.writer[n]; {
	case g != nil && v.home == g:
		return value{}
	case w != nil:
		return value{leaves: []*ir.Node{n}, after: w.order}
	case v.home == nil:
		return v
	case transparent(n):
		return u.from(nil, n.Args[0])
	}
	return value{leaves: []*ir.Node{n}, after: v.home.order}
}

// transparent reports whether it is better to send n's argument through memory than n.
func transparent(n *ir.Node) bool { return n.Op == ir.OpView || widens(n) }

// inputs describes computing n from its arguments, in g or outside every group.
func (u *fusion) inputs(g *group, n *ir.Node) value {
	sum := value{cost: n.Op.Cost()}
	for _, a := range n.Args {
		v := u.from(g, a)
		sum.leaves, sum.after, sum.depth = union(sum.leaves, v.leaves), max(sum.after, v.after), max(sum.depth, v.depth+1)
		sum.cost = min(sum.cost+v.cost, 1<<20)
	}
	return sum
}

func union(a, b []*ir.Node) []*ir.Node {
	a = slices.Clip(a)
	for _, n := range b {
		if !slices.Contains(a, n) {
			a = append(a, n)
		}
	}
	return a
}

// release sends those arguments of n through memory that live in a group other than g.
func (u *fusion) release(g *group, n *ir.Node) {
	for _, a := range n.Args {
		if home := u.values[a].home; home != nil && home != g {
			u.spill(a)
		}
	}
}

// spill sends a value through memory.
func (u *fusion) spill(n *ir.Node) {
	v := u.values[n]
	switch {
	case u.writer[n] != nil, len(n.Args) == 0:
		return
	case transparent(n):
		if u.spill(n.Args[0]); v.home == nil {
			u.values[n] = u.inputs(nil, n)
		}
		return
	}
	g := v.home
	if g == nil {
		g = u.host(n)
	}
	u.writer[n], g.spills = g, append(g.spills, n)
}

// fits reports whether g can take on a computation.
func (g *group) fits(v value) bool {
	return v.after < g.order && g.members < maxMembers && len(union(g.leaves, v.leaves)) <= maxLeaves
}

// join makes g compute n.
func (u *fusion) join(g *group, n *ir.Node) {
	u.read(g, u.inputs(g, n))
	u.release(g, n)
	u.values[n] = value{home: g}
}

func (u *fusion) read(g *group, v value) {
	for _, leaf := range v.leaves {
		if !slices.Contains(g.leaves, leaf) {
			g.leaves, u.readers[leaf] = append(g.leaves, leaf), append(u.readers[leaf], g)
		}
	}
	g.members++
}

// sibling finds a recent group that reads some of the same large data, and that suits.
func (u *fusion) sibling(v value, elements int, suits func(g *group) bool) *group {
	const lookBack = 8
	for _, leaf := range v.leaves {
		readers := u.readers[leaf]
		for _, g := range slices.Backward(readers[max(len(readers)-lookBack, 0):]) {
			if leaf.Elements() >= elements && g.fits(v) && suits(g) {
				return g
			}
		}
	}
	return nil
}

// last returns the latest group if it suits. Joining it saves no bytes, but a launch.
func (u *fusion) last(v value, suits func(g *group) bool) *group {
	if n := len(u.groups); n > 0 && u.groups[n-1].fits(v) && suits(u.groups[n-1]) {
		return u.groups[n-1]
	}
	return nil
}

// host returns a group that can write a free value: one that reads the same data anyway, or a new one.
func (u *fusion) host(n *ir.Node) *group {
	v := u.from(nil, n)
	g := u.sibling(v, n.Elements(), func(g *group) bool {
		return slices.Equal(g.domain, n.Dims) && !g.contracts() && len(g.stores)+len(g.spills) < maxStores
	})
	if g == nil {
		g = u.newGroup(n.Dims)
	}
	u.read(g, v)
	return g
}

func (g *group) contracts() bool { return len(g.anchors) > 0 && g.anchors[0].Op == ir.OpContract }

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
				u.spill(a)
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
		reads := u.shapes[n].Operands[side].Reads
		if v := u.from(nil, core); len(v.leaves) > maxPrologueLeaves || v.cost > 4*cheapWork ||
			reads*v.cost > cheapWork+launchWork/core.Elements() {
			u.spill(x)
		}
	}
	g := u.newGroup(n.Dims)
	g.anchors = []*ir.Node{n}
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
