package emit

import (
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Evaluator computes fused elementwise nodes and views over one tile. It serves pointwise kernels, prologues and
// epilogues alike, in three steps:
//
//  1. [Evaluator.Bind] composes the index maps from a node down to each load. It emits nothing.
//  2. [Evaluator.Load] reads every load as a register tile, with the widest vectors that its addresses allow.
//  3. [Evaluator.ForEach] computes the arithmetic element by element.
type Evaluator struct {
	// Vars stand for the row and the column within the tile.
	Vars   layout.Point
	Terms  map[*ir.Node][]*Term
	Loads  []*Term
	Stores []*Term

	g          *Generator
	layout     layout.Layout
	zeroFill   bool
	inMainloop bool
	// substitutes gives values to variables, other than Vars, that the terms were bound with.
	substitutes map[index.Expr]index.Expr
}

// Term is a node at a coordinate. Its value matters only where its guard holds.
type Term struct {
	Node  *ir.Node
	At    []index.Expr
	Guard index.Guard
	Args  []*Term

	Valid index.Guard // of a view: where it reads its argument, and not its padding
	// keepsZeros says that the term is +0 wherever all its loads are. After a zero fill it needs no selection for its
	// padding, which would keep a product and its sum from becoming an FMA.
	keepsZeros bool
	Access     tile.Access // of a load or a store
	Tile       tile.Tile   // the registers of a load, a store or a hoisted value
	index      index.Expr  // of an ir.OpIndex
}

// NewEvaluator returns an evaluator for tiles of a shape, with nothing bound yet.
func (g *Generator) NewEvaluator(shape layout.Coord) *Evaluator {
	return &Evaluator{g: g, Vars: tile.Vars(shape), Terms: map[*ir.Node][]*Term{}}
}

// Bind returns the term for a node at a coordinate, which is written in the evaluator's variables.
func (ev *Evaluator) Bind(n *ir.Node, at []index.Expr, guard index.Guard) *Term {
	for _, t := range ev.Terms[n] {
		if slices.Equal(t.At, at) && slices.Equal(t.Guard, guard) {
			return t
		}
	}
	t := &Term{Node: n, At: at, Guard: guard}
	ev.Terms[n] = append(ev.Terms[n], t)
	switch {
	case n.Op.IsAnchor():
		// Fusion has made sure that the anchor's result lies in the same threads as this tile.
	case n.Op == ir.OpIndex:
		source, _ := n.Follow(at)
		t.index = source[0]
	case n.Op == ir.OpView:
		source, valid := ev.g.Follow(n, at)
		t.Valid = valid
		t.Args = []*Term{ev.Bind(n.Args[0], source, guard.And(valid))}
	case n.Op == ir.OpLoad && n.Buffer.Role != ir.Scalar:
		t.Access = ev.access(t)
		ev.Loads = append(ev.Loads, t)
	case n.Op == ir.OpStore:
		ev.bindStore(t)
	default:
		for _, arg := range n.Args {
			t.Args = append(t.Args, ev.Bind(arg, at, guard))
		}
	}
	t.keepsZeros = keepsZeros(t)
	return t
}

func (ev *Evaluator) access(t *Term) tile.Access {
	return tile.Access{Vars: ev.Vars, Mem: ev.g.Params[t.Node.Buffer], Offset: t.Node.Address(t.At), Guard: t.Guard}
}

func (ev *Evaluator) bindStore(t *Term) {
	ev.Stores = append(ev.Stores, t)
	t.Args = []*Term{ev.Bind(t.Node.Args[0], t.At, t.Guard)}
	t.Access = ev.StoreAccess(t.Node, t.At, t.Guard)
}

// StoreAccess returns where a store writes its value at a coordinate. It binds nothing.
func (ev *Evaluator) StoreAccess(store *ir.Node, at []index.Expr, guard index.Guard) tile.Access {
	a := ev.access(&Term{Node: store, At: at, Guard: guard})
	a.Atomic = store.Combine == ir.OpAdd
	if len(store.Map) > 0 {
		offset, valid := ev.g.Follow(store, at)
		a.Offset, a.Guard = offset[0], guard.And(valid)
	}
	return a
}

// BindAll binds some nodes at one coordinate, and returns their terms in order.
func (ev *Evaluator) BindAll(nodes []*ir.Node, at []index.Expr, guard index.Guard) []*Term {
	terms := make([]*Term, len(nodes))
	for i, n := range nodes {
		terms[i] = ev.Bind(n, at, guard)
	}
	return terms
}

// PlainLoad returns the load behind a term that only moves elements and pads with zeros. For any other it returns nil.
func (t *Term) PlainLoad() *Term {
	for padsWithZeros(t.Node) {
		t = t.Args[0]
	}
	if t.Node.Op != ir.OpLoad || t.Node.Buffer.Role == ir.Scalar {
		return nil
	}
	return t
}

func padsWithZeros(n *ir.Node) bool {
	return n.Op == ir.OpView && n.Value == 0 && !math.Signbit(n.Value)
}

// keepsZeros works out that field of a term, from those of its arguments.
func keepsZeros(t *Term) bool {
	switch n := t.Node; n.Op {
	case ir.OpLoad:
		return n.Buffer.Role != ir.Scalar
	case ir.OpView:
		return padsWithZeros(n) && t.Args[0].keepsZeros
	case ir.OpCast:
		return n.Type != tensor.F8E8M0 && n.Args[0].Type != tensor.F8E8M0 && t.Args[0].keepsZeros // which has no zero
	case ir.OpMul:
		return t.Args[0].keepsZeros && t.Args[1].keepsZeros
	}
	return false
}

// MarkMainloop says that the bound loads are repeated in a loop: see [tile.Access].
func (ev *Evaluator) MarkMainloop() {
	ev.inMainloop = true
	for _, t := range ev.Loads {
		t.Access.InMainloop = true
	}
}

// Load reads the tile of every bound load, in a layout. With zeroFill, elements outside a load's guard are zero.
// Otherwise they may hold anything.
func (ev *Evaluator) Load(l layout.Layout, zeroFill bool) {
	ev.layout, ev.zeroFill = l, zeroFill
	for _, t := range ev.Loads {
		a := t.Access
		guardedBroadcast := func(v index.Expr) bool { return a.Guard.Uses(v) && !a.Offset.Uses(v) }
		if b := t.Node.Buffer; !zeroFill && b.Ragged == nil && slices.ContainsFunc(ev.Vars[:], guardedBroadcast) {
			// Staying inside the buffer is enough. The guard then no longer changes along the broadcast axis, so a
			// thread reads the element once.
			a.Guard = index.Below(a.Offset, b.Span())
		}
		ev.g.Origin = t.Node.Origin
		if pieces, done := ev.g.LoadPiecewise(BufferName(t.Node.Buffer), l, a); done {
			t.Tile = pieces
		} else {
			t.Tile = ev.g.Load(BufferName(t.Node.Buffer), l, a)
		}
	}
}

// Allocate declares the registers that [Evaluator.Reload] fills. Elements outside a load's guard will be zero.
func (ev *Evaluator) Allocate(l layout.Layout) {
	ev.layout, ev.zeroFill = l, true
	for _, t := range ev.Loads {
		ev.g.Origin = t.Node.Origin
		t.Tile = ev.g.DeclareFor(BufferName(t.Node.Buffer), l, t.Access, true)
	}
}

// Substitute gives a value to a variable that the terms were bound with, for what is emitted next. So one set of
// registers serves every step of a loop.
func (ev *Evaluator) Substitute(variable, value index.Expr) {
	ev.substitutes = map[index.Expr]index.Expr{variable: value}
}

// Reload reads every bound load into the registers from [Evaluator.Allocate].
func (ev *Evaluator) Reload() {
	for _, t := range ev.Loads {
		a := t.Access
		a.Offset, a.Guard = a.Offset.Subst(ev.substitutes), a.Guard.Subst(ev.substitutes)
		ev.g.LoadInto(t.Tile, a)
	}
}

// Invariant returns the terms that do not change with a variable, in the order of their nodes.
func (ev *Evaluator) Invariant(v index.Expr) (invariant []*Term) {
	changes := map[*Term]bool{}
	for _, n := range ev.g.Nodes {
		for _, t := range ev.Terms[n] {
			changes[t] = t.uses(v) || slices.ContainsFunc(t.Args, func(arg *Term) bool { return changes[arg] })
			if !changes[t] {
				invariant = append(invariant, t)
			}
		}
	}
	return invariant
}

func (t *Term) uses(v index.Expr) bool {
	return t.Access.Mem != nil && t.Access.Offset.Uses(v) || t.Node.Op == ir.OpIndex && t.index.Uses(v) ||
		t.Valid.Uses(v)
}

// HoistRowInvariants computes the library functions that are the same in every row only once. The GPU's compiler does
// not, because they branch.
func (ev *Evaluator) HoistRowInvariants() {
	oneRow := ev.layout.Without(Rows, 1, math.MaxInt)
	for _, t := range ev.Invariant(ev.Vars[Rows]) {
		if t.Node.Op.Cost() >= ir.OpExp.Cost() {
			t.Tile = ev.g.Map(t.Node.Op.String(), t.Node.Type, oneRow, func(at tile.Element) *kernel.Value {
				return ev.element(at).Value(t)
			})
		}
	}
}

// HoistBefore computes the floats that follow from earlier anchors alone, and that meet one anchor's result later.
func (ev *Evaluator) HoistBefore(anchor *ir.Node) (hoisted []tile.Tile) {
	early, late := map[*Term]bool{}, map[*Term]bool{}
	for _, n := range ev.g.Nodes {
		for _, t := range ev.Terms[n] {
			late[t] = n == anchor || slices.ContainsFunc(t.Args, func(arg *Term) bool { return late[arg] })
			early[t] = n.Op.IsAnchor() || slices.ContainsFunc(t.Args, func(arg *Term) bool { return early[arg] })
			for _, arg := range t.Args {
				if late[t] && early[arg] && !late[arg] && arg.Tile.Regs == nil && arg.Node.Type == tensor.F32 &&
					!arg.Node.Op.IsAnchor() {
					arg.Tile = ev.Map("early", arg)
					hoisted = append(hoisted, arg.Tile)
				}
			}
		}
	}
	return hoisted
}

// ForEach runs body, unless it is nil, for each of a thread's elements. In the same loop it computes the given stores,
// which it then writes.
func (ev *Evaluator) ForEach(stores []*Term, body func(e *Element)) {
	g := ev.g
	for _, t := range stores {
		g.Origin = t.Node.Origin
		t.Tile = g.Declare(BufferName(t.Node.Buffer), t.Node.Type, ev.layout)
	}
	g.Each(ev.layout, func(at tile.Element) {
		e := ev.element(at)
		if body != nil {
			body(e)
		}
		for _, t := range stores {
			g.Assign(t.Tile.At(at), e.Value(t.Args[0]))
		}
	})
	for _, t := range stores {
		g.Store(t.Tile, t.Access)
	}
}

// Map computes a term as a tile, in the layout of the loads.
func (ev *Evaluator) Map(name string, t *Term) tile.Tile {
	g, n := ev.g, t.Node
	valueOf := func(t *Term) func(at tile.Element) *kernel.Value {
		return func(at tile.Element) *kernel.Value { return ev.element(at).Value(t) }
	}
	if g.Chip.WarpGroupWaves > 0 && n.Op == ir.OpCast && n.Type.IsHalf() && n.Args[0].Type == tensor.F32 {
		return g.RoundInPairs(name, n.Type, ev.layout, valueOf(t.Args[0]))
	}
	return g.Map(name, n.Type, ev.layout, valueOf(t))
}

// Store takes all three steps for some stores at one coordinate.
func (ev *Evaluator) Store(l layout.Layout, stores []*ir.Node, at []index.Expr, guard index.Guard) {
	ev.BindAll(stores, at, guard)
	ev.Load(l, false)
	ev.ForEach(ev.Stores, nil)
}

// MMAOperand computes a term as a tile of a matrix instruction's type, with zeros outside the term's guard. If the term
// is a plain load, it must have been loaded with zeroFill.
func (ev *Evaluator) MMAOperand(name string, t *Term, operandType tensor.Type, l layout.Layout) tile.Tile {
	if pairs, done := ev.dequantizeInPairs(name, t, operandType, l); done {
		return pairs
	}
	return ev.g.Map(name, operandType, l, func(at tile.Element) *kernel.Value {
		if load := t.PlainLoad(); load != nil {
			return ev.element(at).converted(load, operandType)
		}
		return ev.cast(t.Node, ev.element(at).Guarded(t, 0), operandType)
	})
}
