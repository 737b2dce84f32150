package passes

import (
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// concatenateInPlace has the kernels that compute the parts of a concatenation store them into one buffer. Otherwise
// each part would have a buffer of its own, and every reader would choose among those for each element.
//
// A concatenation that is a run of another's parts shares that one's buffer. So a block of DenseNet, whose every layer
// reads the results of all before it, writes each result once.
func concatenateInPlace(m *ir.Module, _ *target.Chip) {
	f := m.Funcs[0]
	if !slices.ContainsFunc(f.Nodes, (*ir.Node).IsConcat) {
		return
	}
	wanted, absorbed := findConcatenations(f), map[*ir.Node]bool{}
	slices.SortStableFunc(wanted, func(a, b *concatenation) int { return len(b.parts) - len(a.parts) })
	strides, holders, placed := locality.Of(f), map[*ir.Node][]*assembly{}, map[*ir.Node]*concatenation{}
	for _, c := range wanted {
		if !c.joinOneOf(holders[c.parts[0]]) {
			c.assembly = newAssembly(m, c, strides)
			absorbed[c.store] = true
			for _, part := range c.parts {
				holders[part] = append(holders[part], c.assembly)
			}
		}
		placed[c.node] = c
	}
	values := map[*ir.Node]*ir.Node{}
	rewrite(f, func(out *ir.Func, old, n *ir.Node) *ir.Node {
		switch {
		case placed[old] != nil:
			n = out.Cast(placed[old].storeAndLoad(out, values), n.Type)
		case old.IsConcat():
			n.Axes, n.Storage = nil, 0 // from here on it is a select like any other
			out.Add(n)
		case !absorbed[old]:
			out.Add(n)
		}
		values[old] = n
		return n
	})
	dropDead(f)
}

// concatenation is a tree of those of two parts, along one axis.
type concatenation struct {
	node  *ir.Node
	parts []*ir.Node
	store *ir.Node // that writes it to an output, if the parts can go straight there

	assembly  *assembly
	firstPart int // among the assembly's
}

func (c *concatenation) axis() int { return c.node.Axes[0] }

// findConcatenations returns those that are worth assembling in memory.
func findConcatenations(f *ir.Func) (found []*concatenation) {
	fromAnchor, stores, isInner := map[*ir.Node]bool{}, map[*ir.Node]*ir.Node{}, map[*ir.Node]bool{}
	users := usersOf(f)
	for _, n := range f.Nodes {
		fromAnchor[n] = isInAnchorsKernel(n, fromAnchor)
		if n.Op == ir.OpStore && takesParts(n) {
			if whole := concatBehind(n.Args[0], n.Type); whole != nil {
				stores[whole] = n
			}
		}
	}
	for _, n := range slices.Backward(f.Nodes) {
		if !n.IsConcat() {
			continue
		}
		for _, view := range n.Args[1:] {
			if inner := innerConcat(n, view); inner != nil {
				isInner[inner] = hasOneUse(view.Args[0], inner, users)
			}
		}
		c := &concatenation{node: n, store: stores[n]}
		if !isInner[n] && c.addParts(n) && c.isWorthwhile(fromAnchor) {
			found = append(found, c)
		}
	}
	return found
}

// isInAnchorsKernel reports whether the kernel of a GEMM, a reduction or attention could store a value from its
// registers. It is given the answers for the value's arguments.
func isInAnchorsKernel(n *ir.Node, known map[*ir.Node]bool) bool {
	switch n.Op {
	case ir.OpContract, ir.OpReduce, ir.OpAttention, ir.OpScoreMatMul:
		return true
	case ir.OpView:
		return known[n.Args[0]] && inverse(n) != nil
	}
	return n.Op.IsElementwise() && n.Op != ir.OpMaterialise && !n.IsConcat() &&
		slices.ContainsFunc(n.Args, func(arg *ir.Node) bool { return known[arg] })
}

// takesParts reports whether a store writes the whole of a plain output.
func takesParts(store *ir.Node) bool {
	b := store.Buffer
	return len(store.Map) == 0 && b.Role == ir.Output && !b.Updated && b.Ragged == nil && b.Replaces == nil
}

// concatBehind returns the concatenation that a value equals, once that is rounded to its own type, or nil.
func concatBehind(x *ir.Node, storage tensor.Type) *ir.Node {
	for x.Op == ir.OpMayRound && x.Storage == storage || x.Op == ir.OpCast && x.Type == storage || widens(x) {
		x = x.Args[0]
	}
	if !x.IsConcat() || x.Storage != storage {
		return nil
	}
	return x
}

// innerConcat returns the concatenation along the same axis that one side of another shows, or nil.
func innerConcat(outer, view *ir.Node) *ir.Node {
	if view.Op != ir.OpView {
		return nil
	}
	inner := concatBehind(view.Args[0], outer.Storage)
	if inner == nil || inner.Axes[0] != outer.Axes[0] {
		return nil
	}
	return inner
}

// hasOneUse reports whether each value from one back to another, along the first arguments, is used once.
func hasOneUse(from, to *ir.Node, users map[*ir.Node][]*ir.Node) bool {
	for from != to && len(users[from]) == 1 {
		from = from.Args[0]
	}
	return len(users[from]) == 1
}

// addParts lists the leaves of a tree, and reports whether there are few enough.
func (c *concatenation) addParts(n *ir.Node) bool {
	const mostParts = 72
	for _, view := range n.Args[1:] {
		if view.Op != ir.OpView || len(c.parts) == mostParts {
			return false
		}
		if inner := innerConcat(n, view); inner == nil {
			c.parts = append(c.parts, withoutWidening(view.Args[0]))
		} else if !c.addParts(inner) {
			return false
		}
	}
	return true
}

func withoutWidening(x *ir.Node) *ir.Node {
	for widens(x) {
		x = x.Args[0]
	}
	return x
}

// isWorthwhile reports whether assembling saves a copy and adds none. It leaves alone the results of a loop's rounds,
// since those share a kernel only as long as they store to the same place.
func (c *concatenation) isWorthwhile(fromAnchor map[*ir.Node]bool) bool {
	const mostStacked = 8
	produced, stacked := 0, 0
	for _, part := range c.parts {
		if fromAnchor[part] {
			produced++
		}
		if part.Dims[c.axis()] == index.One {
			stacked++
		}
	}
	return c.node.Storage.Bits() >= 8 && stacked <= mostStacked &&
		(produced == len(c.parts) || produced > 0 && c.store != nil)
}

// joinOneOf looks for an assembly that holds the same parts in a run, and reports whether there is one.
func (c *concatenation) joinOneOf(assemblies []*assembly) bool {
	for _, a := range assemblies {
		first := slices.Index(a.parts, c.parts[0])
		run := a.parts[first:min(first+len(c.parts), len(a.parts))]
		if c.store == nil && a.axis == c.axis() && a.buffer.Type == c.node.Storage && slices.Equal(run, c.parts) {
			c.assembly, c.firstPart = a, first
			return true
		}
	}
	return false
}

// storeAndLoad stores those parts that are not in the buffer yet, and returns the concatenation as it lies there.
func (c *concatenation) storeAndLoad(f *ir.Func, values map[*ir.Node]*ir.Node) *ir.Node {
	a := c.assembly
	for i := c.firstPart; i < c.firstPart+len(c.parts); i++ {
		if !a.stored[i] {
			x := values[a.parts[i]]
			f.StorePart(a.buffer, x, a.place(x.Dims, i))
			a.stored[i] = true
		}
	}
	if len(c.parts) == len(a.parts) {
		return f.Load(a.buffer)
	}
	return f.LoadPart(a.buffer, c.node.Dims, a.place(c.node.Dims, c.firstPart))
}

// assembly is a buffer that holds some parts, one after another along an axis.
type assembly struct {
	buffer *ir.Buffer
	axis   int
	parts  []*ir.Node
	stored []bool
}

func newAssembly(m *ir.Module, c *concatenation, strides locality.Table) *assembly {
	a := &assembly{axis: c.axis(), parts: c.parts, stored: make([]bool, len(c.parts))}
	if c.store != nil {
		a.buffer = c.store.Buffer
	} else {
		a.buffer = newTemporary(m, c.node, c.node.Storage, strides[c.node].Strides)
		a.buffer.Reason = "the kernels that compute its parts store them here"
		a.buffer.Holds, a.buffer.Exclusive = c.node.Holds, true
	}
	a.buffer.Assembled = true
	return a
}

// place returns the buffer's coordinates for those of a value that starts where a part does.
func (a *assembly) place(dims []index.Dim, part int) []index.Expr {
	at := ir.Coords(dims)
	for _, before := range a.parts[:part] {
		at[a.axis] = at[a.axis].Add(before.Dims[a.axis])
	}
	return at
}
