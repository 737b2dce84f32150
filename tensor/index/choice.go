package index

import (
	"math"
)

// Min returns the lesser of two expressions.
func (e Expr) Min(o Expr) Expr { return e.extreme(KindMin, o) }

// Max returns the greater of two expressions.
func (e Expr) Max(o Expr) Expr { return e.extreme(KindMax, o) }

// Clamp limits e to [lo, hi].
func (e Expr) Clamp(lo, hi int) Expr { return e.Between(Const(lo), Const(hi)) }

// Between is [Expr.Clamp] for bounds that need be no constants.
func (e Expr) Between(lo, hi Expr) Expr { return e.Max(lo).Min(hi) }

func (e Expr) extreme(kind Kind, o Expr) Expr {
	switch lo, hi := e.Add(o.Mul(-1)).Range(); {
	case hi <= 0 && kind == KindMin, lo >= 0 && kind == KindMax:
		return e
	case hi <= 0, lo >= 0:
		return o
	case e.IsSymbolic() || o.IsSymbolic():
		if less := o.Sub(e).IsNonNegative(); less || e.Sub(o).IsNonNegative() {
			if less == (kind == KindMin) {
				return e
			}
			return o
		}
	}
	a, b := e.h.Value(), o.h.Value()
	if kind == KindMin {
		return intern(node{kind: kind, a: e, b: o, lo: min(a.lo, b.lo), hi: min(a.hi, b.hi)})
	}
	return intern(node{kind: kind, a: e, b: o, lo: max(a.lo, b.lo), hi: max(a.hi, b.hi)})
}

// Lookup returns the 32-bit integer at a position of the named table. It may be anything, so [Expr.Clamp] it first.
func Lookup(table string, position Expr) Expr {
	return intern(node{
		kind: KindLookup, name: table, a: position, lo: -math.MaxInt32, hi: math.MaxInt32, hash: hashOf(table),
	})
}

// Tables calls visit with the table of each lookup.
func (e Expr) Tables(visit func(name string)) {
	if e == (Expr{}) {
		return
	}
	n := e.h.Value()
	if n.kind == KindLookup {
		visit(n.name)
	}
	n.a.Tables(visit)
	n.b.Tables(visit)
}

// Resolve replaces each lookup, innermost first.
func (e Expr) Resolve(lookup func(table string, position Expr) Expr) Expr {
	inner := func(o Expr) Expr { return o.Resolve(lookup) }
	if n := e.h.Value(); n.kind == KindLookup {
		return lookup(n.name, inner(n.a))
	}
	return e.Rebuild(inner)
}

// Rebuild passes the terms of a sum, or the operands of an atom, through a function and simplifies.
func (e Expr) Rebuild(part func(Expr) Expr) Expr {
	switch n := e.h.Value(); n.kind {
	case KindVar, KindConst, KindSymbol:
		return e
	case KindGroup:
		return part(n.a)
	case KindProduct:
		return part(n.a).Times(part(n.b))
	case KindQuotient:
		return part(n.a).Over(part(n.b))
	case KindRemainder:
		return part(n.a).Rem(part(n.b))
	case KindDiv:
		return part(n.a).Div(n.k)
	case KindMod:
		return part(n.a).Mod(n.k)
	case KindXor:
		return part(n.a).Xor(part(n.b))
	case KindMin, KindMax:
		return part(n.a).extreme(n.kind, part(n.b))
	case KindLookup:
		return Lookup(n.name, part(n.a))
	}
	terms, constant := e.Terms()
	var all []Term
	for _, t := range terms {
		more, k := part(t.Atom).Terms()
		all, constant = append(all, scaled(more, t.Weight)...), constant+k*t.Weight
	}
	return Sum(all, constant)
}
