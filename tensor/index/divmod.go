package index

import (
	"slices"

	"hipdnn/internal/base/num"
)

// Div returns e / k rounded down, for k > 0.
func (e Expr) Div(k int) Expr {
	whole, rest := e.split(k)
	n := rest.h.Value()
	if n.hi < k {
		return whole
	}
	if g, high, _ := rest.factor(k); g > 1 {
		return whole.Add(high.Div(k / g))
	}
	switch {
	case n.symbolic && !n.varying && n.kind == KindSum && n.k == 1 && n.a.Kind() == KindDiv && n.b.IsConst():
		// (a/j + c)/k is (a + c*j)/(j*k). The sizes after any number of strided layers then have one form.
		inner := n.a.h.Value()
		return whole.Add(inner.a.Add(n.b.Mul(inner.k)).Div(inner.k * k))
	case n.kind == KindDiv:
		return whole.Add(n.a.Div(n.k * k))
	case n.kind == KindMod && n.k%k == 0:
		return whole.Add(n.a.Div(k).Mod(n.k / k))
	}
	least := 0
	if rest.IsDim() { // a filter must fit in an image that strided layers have shrunk
		least = n.lo / k
		if least == n.hi/k {
			return whole.Plus(least)
		}
	}
	return whole.Add(intern(node{kind: KindDiv, a: rest, k: k, lo: least, hi: n.hi / k}))
}

// Mod returns the remainder of [Expr.Div], which is never negative.
func (e Expr) Mod(k int) Expr {
	_, rest := e.split(k)
	n := rest.h.Value()
	if n.hi < k {
		return rest
	}
	if g, high, low := rest.factor(k); g > 1 {
		return high.Mod(k / g).Mul(g).Add(low)
	}
	if n.kind == KindMod && n.k%k == 0 {
		return n.a.Mod(k)
	}
	return intern(node{kind: KindMod, a: rest, k: k, hi: k - 1})
}

// split writes e as k*whole + rest, where rest is never negative. Without symbols, its least value is below k.
func (e Expr) split(k int) (whole, rest Expr) {
	if lo, hi := e.Range(); k == 1 {
		return e, Zero
	} else if lo >= 0 && hi < k {
		return Zero, e
	}
	terms, constant := e.Terms()
	var multiples, others []Term
	for _, t := range terms {
		if t.Weight%k == 0 {
			multiples = append(multiples, Term{t.Atom, t.Weight / k})
		} else {
			others = append(others, t)
		}
	}
	rest = e
	if len(multiples) > 0 {
		rest = Sum(others, constant)
	}
	lo, _ := rest.Range()
	shift := num.FloorDiv(lo, k)
	if _, hi := rest.Range(); rest.IsSymbolic() && num.FloorDiv(hi, k) != shift {
		shift = min(shift, num.FloorDiv(constant, k)) // so that the form does not depend on where a range starts
	}
	if shift != 0 {
		rest = rest.Plus(-shift * k)
	}
	return Sum(multiples, shift), rest
}

// factor writes e as g*high + low, where g divides k and 0 <= low < g. It returns g = 1 if it cannot.
func (e Expr) factor(k int) (g int, high, low Expr) {
	terms, _ := e.Terms()
	g = k
	for _, t := range terms {
		next := num.GCD(g, t.Weight)
		if next == g || next == 1 {
			continue
		}
		g = next
		high, low = e.split(g)
		if _, hi := low.Range(); hi < g {
			return g, high, low
		}
	}
	return 1, e, e
}

// rejoin finds two neighbouring digits of one number among the terms, and makes them one:
//
//	x%k + k*(x/k)      is  x
//	x%k + k*(x/k % m)  is  x % (k*m)
func rejoin(terms []Term, constant int) (Expr, bool) {
	for i, low := range terms {
		x := low.Atom.h.Value()
		if x.kind != KindMod {
			continue
		}
		for j, high := range terms[:i] {
			y := high.Atom.h.Value()
			if high.Weight != low.Weight*x.k || (y.kind != KindDiv && y.kind != KindMod) {
				continue
			}
			var joined Expr
			switch quotient := x.a.Div(x.k); {
			case quotient == high.Atom:
				joined = x.a
			case y.kind == KindMod && quotient.Mod(y.k) == high.Atom:
				joined = intern(node{kind: KindMod, a: x.a, k: x.k * y.k, hi: x.k*y.k - 1})
			default:
				continue
			}
			rest := slices.Delete(slices.Delete(slices.Clone(terms), i, i+1), j, j+1)
			more, k := joined.Terms()
			return Sum(append(rest, scaled(more, low.Weight)...), constant+k*low.Weight), true
		}
	}
	return Expr{}, false
}

// Dot returns the address of a coordinate under the given strides.
func Dot[T Length](coords []Expr, strides []T) Expr {
	var terms []Term
	constant := 0
	for axis, c := range coords {
		stride, isConst := Of(strides[axis]).Constant()
		if !isConst {
			c, stride = c.Times(Of(strides[axis])), 1
		}
		more, k := c.Terms()
		terms, constant = append(terms, scaled(more, stride)...), constant+k*stride
	}
	return Sum(terms, constant)
}

// Flatten returns the row-major position of a coordinate.
func Flatten[T Length](coords []Expr, dims []T) Expr {
	flat := Zero
	for axis, c := range coords {
		flat = flat.Times(Of(dims[axis])).Add(c)
	}
	return flat
}

// Unflatten is the inverse of [Flatten]. A position past the end overflows the first axis that is
// longer than 1.
func Unflatten[T Length](flat Expr, dims []T) []Expr {
	coords := make([]Expr, len(dims))
	first := slices.IndexFunc(dims, func(n T) bool { return Of(n) != One })
	for axis, length := range slices.Backward(dims) {
		switch n := Of(length); {
		case n == One:
			coords[axis] = Zero
		case axis == first:
			coords[axis] = flat
		default:
			flat, coords[axis] = flat.DivMod(n)
		}
	}
	return coords
}
