package schedule

import (
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/ident"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// sweep evaluates nodes over one tile. First bind composes the index maps down to each load, then
// load reads those as tiles, and then each computes the scalar operations element by element.
type sweep struct {
	*generator
	vars   layout.Point
	layout layout.Layout
	exact  bool // whether loads are zero outside their guards
	terms  map[*ir.Node][]*term
	roots  map[*ir.Node]*term // what each reduction or store of a pass computes
	loads  []*term
	writes []*term
}

// term is a node at a coordinate. Its value matters only where guard holds.
type term struct {
	node  *ir.Node
	at    []index.Expr
	guard index.Guard
	args  []*term

	valid  index.Guard // of a view
	index  index.Expr  // of an index
	access tile.Access // of a load or store
	tile   tile.Tile   // likewise, or of what has been hoisted
}

func (g *generator) newSweep(shape layout.Coord) *sweep {
	return &sweep{generator: g, vars: tile.Vars(shape), terms: map[*ir.Node][]*term{}}
}

func (s *sweep) bind(n *ir.Node, at []index.Expr, guard index.Guard) *term {
	for _, t := range s.terms[n] {
		if slices.Equal(t.at, at) && slices.Equal(t.guard, guard) {
			return t
		}
	}
	t := &term{node: n, at: at, guard: guard}
	s.terms[n] = append(s.terms[n], t)
	if n.Op.IsAnchor() { // fusion has lined it up with this tile
		return t
	}
	switch n.Op {
	case ir.OpIndex:
		source, _ := n.Follow(at)
		t.index = source[0]
	case ir.OpView:
		at, t.valid = s.follow(n, at)
		t.args = []*term{s.bind(n.Args[0], at, guard.And(t.valid))}
		return t
	case ir.OpLoad:
		if n.Buffer.Role == ir.Scalar {
			return t
		}
		s.loads = append(s.loads, t)
	case ir.OpStore:
		s.writes, t.args = append(s.writes, t), []*term{s.bind(n.Args[0], at, guard)}
		t.access = tile.Access{Vars: s.vars, Mem: s.params[n.Buffer], Offset: n.Address(at), Guard: guard, Atomic: n.Combine == ir.OpAdd}
		if len(n.Map) > 0 {
			offset, valid := s.follow(n, at)
			t.access.Offset, t.access.Guard = offset[0], guard.And(valid)
		}
		return t
	}
	if n.Buffer != nil {
		t.access = tile.Access{Vars: s.vars, Mem: s.params[n.Buffer], Offset: n.Address(at), Guard: guard}
	}
	for _, a := range n.Args {
		t.args = append(t.args, s.bind(a, at, guard))
	}
	return t
}

// plain returns the load behind a term that only moves data and pads with zeros, or nil.
func (t *term) plain() *term {
	for t.node.Op == ir.OpView && math.Float64bits(t.node.Value) == 0 {
		t = t.args[0]
	}
	if t.node.Op != ir.OpLoad || t.node.Buffer.Role == ir.Scalar {
		return nil
	}
	return t
}

// width returns the widest vector along an axis that any load or store can use.
func (s *sweep) width(axis int) int {
	width, most := 1, 0
	accesses := slices.Concat(s.loads, s.writes)
	for _, t := range accesses {
		most = max(most, t.node.Elements())
	}
	for _, t := range accesses {
		if 4*t.node.Elements() >= most {
			width = max(width, t.access.Width(axis))
		}
	}
	return width
}

// budget returns how many elements a thread can hold of each load and store without running out of registers.
func (s *sweep) budget() int {
	const registerBytes = 4 * 96
	bytes := 0
	for _, t := range slices.Concat(s.loads, s.writes) {
		bytes += max(t.node.Type.Size(), 2)
	}
	for n, terms := range s.terms {
		if n.Type.Size() == 8 && n.Op.Cost() >= ir.OpLog.Cost() { // its polynomial keeps many values alive
			bytes += 32 * len(terms)
		}
	}
	return 1 << num.Log2(max(registerBytes/max(bytes, 4), 1))
}

// load reads every load's tile. With exact unset, elements outside a load's guard may hold anything.
func (s *sweep) load(l layout.Layout, exact bool) {
	s.layout, s.exact = l, exact
	for _, t := range s.loads {
		a := t.access
		sized := t.node.Buffer.Ragged == nil
		if !exact && sized && slices.ContainsFunc(s.vars[:], func(v index.Expr) bool { return a.Guard.Uses(v) && !a.Offset.Uses(v) }) {
			// Staying inside the buffer is enough, and lets a broadcast be read once.
			a.Guard = index.Below(a.Offset, a.Mem.Len)
		}
		s.Origin = t.node.Origin
		t.tile = s.Load(bufferStem(t.node.Buffer), l, a)
	}
}

// unmoved returns, in the order of their nodes, the terms that a variable does not change.
func (s *sweep) unmoved(v index.Expr) (still []*term) {
	moves := map[*term]bool{}
	for _, n := range s.nodes {
		for _, t := range s.terms[n] {
			moves[t] = t.access.Mem != nil && t.access.Offset.Uses(v) || n.Op == ir.OpIndex && t.index.Uses(v) || t.valid.Uses(v) ||
				slices.ContainsFunc(t.args, func(a *term) bool { return moves[a] })
			if !moves[t] {
				still = append(still, t)
			}
		}
	}
	return still
}

// hoist computes the library functions that are the same in every row, once. A compiler does not, as they branch.
func (s *sweep) hoist() {
	l := s.layout.Without(0, 1, math.MaxInt)
	for _, t := range s.unmoved(s.vars[0]) {
		if t.node.Op.Cost() >= ir.OpExp.Cost() {
			t.tile = s.Map(t.node.Op.String(), t.node.Type, l, func(at tile.Element) *kernel.Value { return s.element(at).value(t) })
		}
	}
}

// each runs body for every element, then writes the given stores.
func (s *sweep) each(stores []*term, body func(e *element)) {
	for _, t := range stores {
		s.Origin = t.node.Origin
		t.tile = s.Declare(bufferStem(t.node.Buffer), t.node.Type, s.layout)
	}
	s.Each(s.layout, func(at tile.Element) {
		e := s.element(at)
		if body != nil {
			body(e)
		}
		for _, t := range stores {
			s.Assign(t.tile.At(at), e.value(t.args[0]))
		}
	})
	for _, t := range stores {
		s.Store(t.tile, t.access)
	}
}

// finish binds the given stores at one coordinate, and computes and writes them.
func (s *sweep) finish(l layout.Layout, stores []*ir.Node, at []index.Expr, guard index.Guard) {
	s.bindAll(stores, at, guard)
	s.load(l, false)
	s.each(s.writes, nil)
}

func (s *sweep) bindAll(nodes []*ir.Node, at []index.Expr, guard index.Guard) {
	for _, n := range nodes {
		s.bind(n, at, guard)
	}
}

// element computes the terms of a sweep for one element.
type element struct {
	tile.Element
	sweep    *sweep
	bindings map[index.Expr]index.Expr
	values   map[*term]*kernel.Value
}

func (s *sweep) element(at tile.Element) *element {
	return &element{at, s, at.Bindings(s.vars), map[*term]*kernel.Value{}}
}

// guarded returns the value of a term where its guard holds, and otherwise a constant.
func (e *element) guarded(t *term, otherwise float64) *kernel.Value {
	return e.sweep.Where(t.guard.Subst(e.bindings), e.value(t), otherwise)
}

func (e *element) value(t *term) *kernel.Value {
	if e.values[t] == nil {
		e.values[t] = e.compute(t)
	}
	return e.values[t]
}

func (e *element) compute(t *term) *kernel.Value {
	n, s := t.node, e.sweep
	if n.Op.IsAnchor() {
		return tile.Read(s.results[n].At(e.Element))
	} else if t.tile.Regs != nil {
		return tile.Read(t.tile.At(e.Element))
	}
	switch n.Op {
	case ir.OpConst:
		return tile.Const(n.Type, n.Value)
	case ir.OpLoad: // of a scalar
		carried := tile.Read(kernel.Ref{Mem: s.params[n.Buffer], Index: index.Const(0)})
		if n.Type == tensor.F64 {
			return tile.Apply(ir.OpBitcast, n.Type, carried)
		}
		return s.Cast(carried, n.Type)
	case ir.OpIndex:
		return s.Index(t.index.Subst(e.bindings))
	case ir.OpView:
		if s.exact && t.plain() != nil {
			return e.value(t.args[0])
		}
		return s.Where(t.valid.Subst(e.bindings), e.value(t.args[0]), n.Value)
	case ir.OpMayRound:
		return e.value(t.args[0])
	}
	args := make([]*kernel.Value, len(t.args))
	for i, a := range t.args {
		args[i] = e.value(a)
	}
	s.Origin = n.Origin
	v := tile.Apply(n.Op, n.Type, args...)
	if n.Op == ir.OpCast {
		if v = s.Cast(args[0], n.Type); v == args[0] || len(args[0].Args) == 0 || args[0].Name != "" {
			return v
		}
	}
	return s.Let(ident.Stem(n.Name, n.Op.String()), v)
}
