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
	maxProducts   = 2
	maxFolds      = 4
)

// group is a future kernel: an anchor, which is reductions over the same rows or contractions that share
// an operand, and the values that follow from it element by element. A group without an anchor only maps.
type group struct {
	order   int // a group reads only from groups of lower order; the first is 1
	anchors []*ir.Node
	domain  []int // the dims of the values that it computes in full
	folds   int   // reductions of which each workgroup does a part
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
	scored bool // it follows from scores, so it must stay free
}

type fusion struct {
	shapes  map[*ir.Node]schedule.Shape
	groups  []*group
	values  map[*ir.Node]value
	writer  map[*ir.Node]*group   // of each value that goes through memory
	readers map[*ir.Node][]*group // of each leaf
	outputs map[*ir.Node]bool     // values that go to memory in any case
	reasons map[*ir.Node]string   // why it goes through memory
}

// fuse cuts a function into one for each kernel. Every value stays in registers unless its user
// needs it in another arrangement of threads, or computing it again would cost more than its bytes.
func fuse(m *ir.Module, chip *target.Chip) {
	f := m.Funcs[0]
	u := &fusion{
		shapes: schedule.Shapes(f, chip), values: map[*ir.Node]value{}, outputs: map[*ir.Node]bool{},
		writer: map[*ir.Node]*group{}, readers: map[*ir.Node][]*group{}, reasons: map[*ir.Node]string{},
	}
	stores := slices.DeleteFunc(slices.Clone(f.Nodes), func(n *ir.Node) bool { return n.Op != ir.OpStore })
	for _, n := range stores {
		u.outputs[n.Args[0]] = u.outputs[n.Args[0]] || len(n.Map) == 0
	}
	for _, n := range f.Nodes {
		switch n.Op {
		case ir.OpLoad:
			u.values[n] = value{leaves: []*ir.Node{n}}
		case ir.OpStore:
		case ir.OpContract:
			u.contract(n)
		case ir.OpReduce:
			u.reduce(n)
		case ir.OpScores:
			u.scores(n)
		case ir.OpScoreMatMul, ir.OpAttention, ir.OpScoreSum:
			u.chain(n)
		case ir.OpRowMax, ir.OpRowSum:
			u.join(u.values[n.Args[0]].home, n)
		case ir.OpInvert:
			u.release(nil, n)
			u.join(u.newGroup(nil), n)
			u.spill(n, "it is written in another order than it is computed")
		case ir.OpMaterialise:
			u.elementwise(n)
			if len(n.Axes) > 0 {
				u.spill(n, "many tiles read it, so it is copied into a layout that they can read as vectors")
			}
			if n.Args[0].Op.IsAnchor() && n.Type.IsFloat() {
				u.spill(n, "other workgroups compute the parts that it is merged with")
			}
			u.spill(n, "it is wanted in memory, as a table of indices, because its users would compute it many times over, or because fusion is off")
			u.values[n] = u.from(nil, n)
		default:
			u.elementwise(n)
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
		sum.cost, sum.scored = min(sum.cost+v.cost, 1<<20), sum.scored || v.scored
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
			u.spill(a, whyNeeded(n, home))
		}
	}
}

// whyNeeded says why a node cannot take a value from the registers of the group that computes it.
func whyNeeded(n *ir.Node, home *group) string {
	switch {
	case n.Op == ir.OpContract:
		return "a contraction reads it, in tiles of its own"
	case n.Op == ir.OpScores || n.Op.ConsumesScores():
		return "attention reads it, in tiles of its own"
	case n.Op == ir.OpView && n.Elements() > n.Args[0].Elements():
		return "other workgroups read it too, through a broadcast or a window"
	case n.Op == ir.OpView:
		return "its user reads it in another order"
	case n.Op == ir.OpReduce && len(home.anchors) < maxReductions:
		return "a reduction needs elements that other workgroups compute"
	case n.Op.IsElementwise() && home.members < maxMembers && len(home.leaves) < maxLeaves:
		return "its user also needs a value that is computed later"
	}
	return tooLarge
}

const tooLarge = "the kernel would grow past its limits"

// spill sends a value through memory.
func (u *fusion) spill(n *ir.Node, reason string) {
	v := u.values[n]
	switch {
	case u.writer[n] != nil, len(n.Args) == 0:
		return
	case transparent(n):
		if u.spill(n.Args[0], reason); v.home == nil {
			u.values[n] = u.inputs(nil, n)
		}
		return
	}
	g := v.home
	if g == nil {
		g = u.host(n)
	}
	u.writer[n], u.reasons[n], g.spills = g, reason, append(g.spills, n)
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
		return slices.Equal(g.domain, n.Dims) && (len(g.anchors) == 0 || g.reduces()) && len(g.stores)+len(g.spills) < maxStores
	})
	if g == nil {
		g = u.newGroup(n.Dims)
	}
	u.read(g, v)
	return g
}

func (g *group) contracts() bool { return len(g.anchors) > 0 && g.anchors[0].Op == ir.OpContract }

func (g *group) reduces() bool { return len(g.anchors) > 0 && g.anchors[0].Op == ir.OpReduce }
