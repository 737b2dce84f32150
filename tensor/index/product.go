package index

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/base/num"
)

// A product is a chain of atoms: first the one with variables, if there is one, and then the dims in a fixed order. A
// dim that is a sum stays whole there, so that dividing by it again cancels it.

// factors returns the atom's part that has variables, or else One, and its other factors.
func (e Expr) factors() (base Expr, dims []Dim) {
	for e.Kind() == KindProduct {
		n := e.h.Value()
		e, dims = n.a, append(dims, n.b)
	}
	if e.IsDim() {
		return One, append(dims, e)
	}
	return e, dims
}

// multiply is the inverse of [Expr.factors].
func multiply(base Expr, dims []Dim) Expr {
	dims = slices.SortedFunc(slices.Values(dims), func(a, b Dim) int {
		x, y := a.h.Value(), b.h.Value()
		return cmp.Or(cmp.Compare(x.name, y.name), cmp.Compare(x.hash, y.hash))
	})
	if base == One && len(dims) > 0 {
		base, dims = dims[0], dims[1:]
	}
	for _, d := range dims {
		lo, hi := math.MaxInt, math.MinInt
		for _, x := range [...]int{base.Least(), base.Most()} {
			for _, y := range [...]int{d.Least(), d.Most()} {
				lo, hi = min(lo, saturatingProduct(x, y)), max(hi, saturatingProduct(x, y))
			}
		}
		base = intern(node{kind: KindProduct, a: base, b: d, lo: lo, hi: hi})
	}
	return base
}

// saturatingProduct stops far beyond any tensor's size, and short of what a sum of such terms would overflow.
func saturatingProduct(x, y int) int {
	const limit = 1 << 50
	return int(max(min(float64(x)*float64(y), limit), -limit))
}

// ungrouped takes the parentheses off a sum that stands alone.
func (e Expr) ungrouped() Expr {
	if n := e.h.Value(); n.kind == KindGroup {
		return n.a
	}
	return e
}

// monomial writes a dim as a constant times atoms.
func (e Expr) monomial() (multiple int, dims []Dim) {
	terms, constant := e.Terms()
	if len(terms) == 0 {
		return constant, nil
	}
	_, dims = terms[0].Atom.factors()
	if len(terms) == 1 && constant == 0 {
		return terms[0].Weight, dims
	}
	if constant != 0 {
		dims = nil
	}
	multiple = constant
	for _, t := range terms {
		_, own := t.Atom.factors()
		lacking, _ := without(dims, own)
		dims, _ = without(dims, lacking)
		multiple = num.GCD(multiple, t.Weight)
	}
	rest, _ := e.splitBy(multiple, dims)
	rest = rest.Plus(constant / multiple)
	least := rest.Least()
	if least < 0 && rest.IsNonNegative() { // as n - n/2 is, although its terms alone do not show that
		least = 0
	}
	group := intern(node{kind: KindGroup, a: rest, lo: least, hi: rest.Most()})
	return multiple, append(dims, group)
}

// without removes some factors from a list, and reports whether it had them all.
func without(dims, removed []Dim) (left []Dim, all bool) {
	left, all = slices.Clone(dims), true
	for _, d := range removed {
		if i := slices.Index(left, d); i >= 0 {
			left = slices.Delete(left, i, i+1)
		} else {
			all = false
		}
	}
	return left, all
}

// Times returns e * d. One of the two must be a [Dim].
func (e Expr) Times(d Expr) Expr {
	if k, isConst := d.Constant(); isConst {
		return e.Mul(k)
	} else if k, isConst := e.Constant(); isConst {
		return d.ungrouped().Mul(k)
	}
	if !d.IsDim() {
		e, d = d, e
	}
	if !d.IsDim() {
		panic("index: a product of two variables")
	}
	multiple, dims := d.monomial()
	if e.IsDim() {
		k, own := e.monomial()
		return multiply(One, append(own, dims...)).Mul(k * multiple)
	}
	terms, constant := e.Terms()
	for i, t := range terms {
		base, own := t.Atom.factors()
		terms[i] = Term{multiply(base, append(own, dims...)), t.Weight * multiple}
	}
	return Sum(terms, 0).Add(d.ungrouped().Mul(constant))
}

// splitBy writes e as whole*multiple*dims + rest, where rest holds the constant and the terms that do not divide.
func (e Expr) splitBy(multiple int, dims []Dim) (whole, rest Expr) {
	terms, constant := e.Terms()
	whole = Zero
	var others []Term
	for _, t := range terms {
		base, own := t.Atom.factors()
		if left, all := without(own, dims); all && t.Weight%multiple == 0 {
			whole = whole.Add(multiply(base, left).ungrouped().Mul(t.Weight / multiple))
		} else {
			others = append(others, t)
		}
	}
	return whole, Sum(others, constant)
}

// Divided returns e / d for two dims, and whether their forms show that this leaves no remainder.
func (e Expr) Divided(d Dim) (Dim, bool) {
	k, own := e.monomial()
	multiple, dims := d.monomial()
	left, all := without(own, dims)
	if !all || multiple == 0 || k%multiple != 0 {
		return Zero, false
	}
	return multiply(One, left).ungrouped().Mul(k / multiple), true
}

// Over returns e / d rounded down. Where d is 0, it and [Expr.Rem] may give anything.
func (e Expr) Over(d Dim) Expr {
	if k, isConst := d.Constant(); isConst {
		return e.Div(max(k, 1))
	}
	quotient, _ := e.DivMod(d)
	return quotient
}

// Rem returns the remainder of [Expr.Over].
func (e Expr) Rem(d Dim) Expr {
	_, remainder := e.DivMod(d)
	return remainder
}

// DivMod returns both [Expr.Over] and [Expr.Rem].
func (e Expr) DivMod(d Dim) (quotient, remainder Expr) {
	if k, isConst := d.Constant(); isConst {
		return e.Div(max(k, 1)), e.Mod(max(k, 1))
	}
	d = d.ungrouped()
	if e.IsDim() {
		if exact, divides := e.Divided(d); divides {
			return exact, Zero
		}
	}
	multiple, dims := d.monomial()
	whole, rest := e.splitBy(multiple, dims)
	if !rest.IsNonNegative() {
		shift := 1
		if !rest.Add(d).IsNonNegative() {
			shift = num.CeilDiv(-rest.Least(), max(d.Least(), 1))
		}
		whole, rest = whole.Plus(-shift), rest.Add(d.Mul(shift))
	}
	if rest.IsBelow(d) {
		return whole, rest
	}
	// Where rest is high*part + low for a factor of d, with low below that, only high is left to divide.
	for _, part := range dims {
		high, low := rest.splitBy(1, []Dim{part})
		if high != Zero && low.IsBelow(part.ungrouped()) {
			others, _ := d.Divided(part)
			quotient, remainder = high.DivMod(others)
			return whole.Add(quotient), remainder.Times(part).Add(low)
		}
	}
	if multiple > 1 {
		quotient, remainder = rest.Div(multiple).DivMod(d.Div(multiple))
		return whole.Add(quotient), remainder.Mul(multiple).Add(rest.Mod(multiple))
	}
	divisor := multiply(One, dims)
	if quotientBound(rest, divisor).Most() == 0 {
		return whole, rest
	}
	quotient = intern(node{kind: KindQuotient, a: rest, b: divisor, hi: quotientBound(rest, divisor).Most()})
	remainder = intern(node{kind: KindRemainder, a: rest, b: divisor, hi: max(min(rest.Most(), d.Most()-1), 0)})
	return whole.Add(quotient), remainder
}

// rejoinSymbolic is [rejoin] where the divisor is a symbol, or both digits are multiplied by one.
func rejoinSymbolic(terms []Term, constant int) (Expr, bool) {
	for i, low := range terms {
		if kind := low.Atom.Kind(); kind != KindRemainder && kind != KindProduct || low.Atom.IsDim() {
			continue
		}
		digit, dims := low.Atom.factors()
		if digit.Kind() != KindRemainder && digit.Kind() != KindMod {
			continue
		}
		x, divisor := digit.Operands()
		weight := multiply(One, dims).Mul(low.Weight)
		high, k := x.Over(divisor).Times(divisor).Times(weight).Terms()
		if len(high) == 0 || slices.ContainsFunc(high, func(t Term) bool { return !slices.Contains(terms, t) }) {
			continue
		}
		rest := slices.Delete(slices.Clone(terms), i, i+1)
		rest = slices.DeleteFunc(rest, func(t Term) bool { return slices.Contains(high, t) })
		return Sum(rest, constant-k).Add(x.Times(weight)), true
	}
	return Expr{}, false
}
