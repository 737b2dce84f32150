package emit

import (
	"maps"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/ident"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Element computes an evaluator's terms for one of a thread's elements. Each term is computed once.
type Element struct {
	At tile.Element

	ev       *Evaluator
	bindings map[index.Expr]index.Expr // from the evaluator's variables to this element's row and column
	values   map[*Term]*kernel.Value
}

func (ev *Evaluator) element(at tile.Element) *Element {
	e := &Element{At: at, ev: ev, bindings: at.Bindings(ev.Vars), values: map[*Term]*kernel.Value{}}
	maps.Copy(e.bindings, ev.substitutes)
	return e
}

// Value returns the value of a term. Outside the term's guard it may be anything.
func (e *Element) Value(t *Term) *kernel.Value {
	if e.values[t] == nil {
		e.values[t] = e.compute(t)
	}
	return e.values[t]
}

// Guarded returns the value of a term where its guard holds, and otherwise a constant.
func (e *Element) Guarded(t *Term, otherwise float64) *kernel.Value {
	return e.ev.g.Where(t.Guard.Subst(e.bindings), e.Value(t), otherwise)
}

// Reduce combines a term into a reduction's accumulators. Elements outside the term's guard do not count.
func (e *Element) Reduce(accumulators tile.Tile, reduction *ir.Node, t *Term) {
	identity := reduction.Combine.Identity(reduction.Type)
	e.ev.g.Accumulate(accumulators, e.At, reduction.Combine, e.Guarded(t, identity))
}

func (e *Element) compute(t *Term) *kernel.Value {
	n, g := t.Node, e.ev.g
	if n.Op.IsAnchor() {
		return tile.Read(g.Results[n].At(e.At))
	}
	if t.Tile.Regs != nil {
		return g.Element(t.Tile, e.At)
	}
	switch n.Op {
	case ir.OpConst:
		return tile.Const(n.Type, n.Value)
	case ir.OpLoad:
		return e.scalarParameter(n)
	case ir.OpIndex:
		return g.Index(t.index.Subst(e.bindings))
	case ir.OpView:
		if e.ev.zeroFill && t.keepsZeros {
			return e.Value(t.Args[0]) // the loads have supplied the padding
		}
		return g.Where(t.Valid.Subst(e.bindings), e.Value(t.Args[0]), n.Value)
	case ir.OpMayRound:
		return e.Value(t.Args[0])
	}
	return e.arithmetic(t)
}

// scalarParameter reads a value that is passed in a wider type, or if it is a double, as its bits.
func (e *Element) scalarParameter(load *ir.Node) *kernel.Value {
	passed := tile.Read(kernel.Ref{Mem: e.ev.g.Params[load.Buffer], Index: index.Const(0)})
	if load.Type == tensor.F64 {
		return tile.Apply(ir.OpBitcast, load.Type, passed)
	}
	return e.ev.g.Cast(passed, load.Type)
}

func (e *Element) arithmetic(t *Term) *kernel.Value {
	n, g := t.Node, e.ev.g
	args := make([]*kernel.Value, len(t.Args))
	for i, arg := range t.Args {
		args[i] = e.Value(arg)
	}
	g.Origin = n.Origin
	name := ident.Stem(n.Name, n.Op.String())
	if n.Op != ir.OpCast {
		return g.Let(name, tile.Apply(n.Op, n.Type, args...))
	}
	// A cast of a register or of a named value is short enough to be spelt out where it is used.
	x := args[0]
	cast := e.converted(t.Args[0], n.Type)
	if cast == x || len(x.Args) == 0 || x.Name != "" {
		return cast
	}
	return g.Let(name, cast)
}

// converted returns the value of a term in another type.
func (e *Element) converted(t *Term, to tensor.Type) *kernel.Value {
	x := e.Value(t)
	if to.IsFloat() && t.Tile.HoldsIntegerWords() {
		x = e.ev.g.IntegerAsFloat(t.Tile, e.At)
	}
	return e.ev.cast(t.Node, x, to)
}
