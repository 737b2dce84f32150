package index

import "slices"

// This file proves inequalities that hold at every size, which ranges alone cannot: with i < seq and b < batch, that
// b*seq + i < batch*seq. It replaces each variable by the end of its range, and then lets the symbols cancel.

// IsBelow reports whether 0 <= e < limit is known to hold.
func (e Expr) IsBelow(limit Dim) bool {
	return e.IsNonNegative() && limit.Sub(e).Plus(-1).IsNonNegative()
}

// IsNonNegative reports whether e >= 0 is known to hold.
func (e Expr) IsNonNegative() bool {
	const mostSteps = 4
	if n := e.h.Value(); n.lo >= 0 || n.hi < 0 || !n.symbolic {
		return n.lo >= 0
	}
	return provesNonNegative(e.bound(lower).expanded(), mostSteps)
}

// Equal reports whether two dims are the same polynomial, however their sums are grouped.
func (e Expr) Equal(o Dim) bool { return e == o || e.Sub(o).expanded() == Zero }

// Extent returns a dim that e stays below.
func (e Expr) Extent() Dim {
	if !e.IsSymbolic() {
		return Const(e.Most() + 1)
	}
	return e.bound(upper).Plus(1)
}

type side int

const (
	lower side = -1
	upper side = 1
)

// bound returns a dim that e never passes on one side.
func (e Expr) bound(s side) Dim {
	if e.IsDim() {
		return e
	}
	terms, constant := e.Terms()
	sum := Const(constant)
	for _, t := range terms {
		own := s
		if t.Weight < 0 {
			own = -s
		}
		sum = sum.Add(t.Atom.atomBound(own).Mul(t.Weight))
	}
	return sum
}

func (e Expr) atomBound(s side) Dim {
	switch n := e.h.Value(); {
	case !n.varying:
		return e
	case !n.symbolic:
	case n.kind == KindDiv:
		return n.a.bound(s).Div(n.k)
	case n.kind == KindProduct && n.b.Least() >= 0:
		return n.a.bound(s).Times(n.b)
	case n.kind == KindMin:
		return n.a.bound(s).Min(n.b.bound(s))
	case n.kind == KindMax:
		return n.a.bound(s).Max(n.b.bound(s))
	case s == lower:
	case n.kind == KindVar || n.kind == KindRemainder:
		return n.b.ungrouped().Plus(-1)
	case n.kind == KindQuotient:
		return quotientBound(n.a, n.b)
	}
	if s == lower {
		return Const(e.Least())
	}
	return Const(e.Most())
}

// quotientBound returns an upper bound on e / divisor, for a divisor of at least 1.
func quotientBound(e Expr, divisor Dim) Dim {
	// A number of tiles times their size is at most the length that they cover, plus a constant.
	terms, constant := e.bound(upper).Terms()
	most := Const(constant)
	for _, t := range terms {
		if n := t.Atom.h.Value(); n.kind == KindDiv && t.Weight > 0 && t.Weight%n.k == 0 {
			most = most.Add(n.a.Mul(t.Weight / n.k))
		} else {
			most = most.Add(t.Atom.Mul(t.Weight))
		}
	}
	_, dims := divisor.monomial()
	whole, rest := most.splitBy(1, dims)
	if rest.Most() < 0 {
		return whole.Plus(-1).Max(Zero)
	}
	bound, byRange := whole.Plus(rest.Most()/max(divisor.Least(), 1)), e.Most()/max(divisor.Least(), 1)
	if bound.Most() > byRange {
		return Const(byRange)
	}
	return bound
}

// expanded multiplies out the sums in a dim's products.
func (e Expr) expanded() Dim {
	terms, constant := e.Terms()
	sum := Const(constant)
	for _, t := range terms {
		_, dims := t.Atom.factors()
		i := slices.IndexFunc(dims, func(d Dim) bool { return d.Kind() == KindGroup })
		if i < 0 {
			sum = sum.Add(t.Atom.Mul(t.Weight))
			continue
		}
		parts, k := dims[i].ungrouped().Terms()
		others := slices.Delete(dims, i, i+1)
		product := multiply(One, others).ungrouped().Mul(k)
		for _, part := range parts {
			_, own := part.Atom.factors()
			product = product.Add(multiply(One, append(own, others...)).Mul(part.Weight))
		}
		sum = sum.Add(product.expanded().Mul(t.Weight))
	}
	return sum
}

// provesNonNegative tries to show d >= 0 by replacing so many of its atoms with something simpler that is no better.
func provesNonNegative(d Dim, steps int) bool {
	if d.Least() >= 0 || d.Most() < 0 || steps == 0 {
		return d.Least() >= 0
	}
	terms, _ := d.Terms()
	for _, t := range terms {
		n, rest := t.Atom.h.Value(), d.Sub(t.Atom.Mul(t.Weight))
		holdsWith := func(x Dim) bool { return provesNonNegative(rest.Add(x.Mul(t.Weight)).expanded(), steps-1) }
		switch {
		case n.kind == KindDiv:
			// k*(a/k) lies from a-k+1 to a. And d is an integer, so k*d > -k is enough.
			worst := n.a
			if t.Weight > 0 {
				worst = n.a.Plus(1 - n.k)
			}
			return provesNonNegative(rest.Mul(n.k).Add(worst.Mul(t.Weight)).Plus(n.k-1).expanded(), steps-1)
		case n.kind != KindMin && n.kind != KindMax:
		case (n.kind == KindMin) == (t.Weight < 0):
			return holdsWith(n.a) || holdsWith(n.b)
		default:
			return holdsWith(n.a) && holdsWith(n.b)
		}
	}
	return false
}
