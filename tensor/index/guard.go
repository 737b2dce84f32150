package index

import (
	"fmt"
	"slices"
	"strings"
)

// Bound is the condition 0 <= Expr < Size.
type Bound struct {
	Expr Expr
	Size Dim
}

// NeverHolds reports whether the ranges of its terms show that.
func (b Bound) NeverHolds() bool {
	_, most := b.Expr.Range()
	leastExcess, _ := b.Expr.Sub(b.Size).Range()
	return most < 0 || leastExcess >= 0
}

// Guard is a conjunction of bounds. The empty guard always holds.
type Guard []Bound

// Below returns the guard 0 <= e < size, which is empty if the range of e proves it.
func Below[T Length](e Expr, size T) Guard {
	if k, isConst := Of(size).Constant(); isConst {
		return belowConstant(e, k)
	}
	limit := Of(size)
	if e.IsBelow(limit) {
		return nil
	}
	if multiple, _ := limit.monomial(); multiple > 1 {
		if g, high, _ := e.factor(multiple); g > 1 {
			return Below(high, limit.Div(g))
		}
	}
	return Guard{{e, limit}}
}

func belowConstant(e Expr, size int) Guard {
	if e.IsSymbolic() && e.IsBelow(Const(size)) {
		return nil
	}
	if size == 0 {
		return Guard{{e, Zero}}
	}
	if lo, hi := e.Range(); lo >= 0 && hi < size {
		return nil
	}
	if g, high, _ := e.factor(size); g > 1 {
		return Below(high, size/g)
	}
	whole, rest := e.split(size)
	if _, hi := rest.Range(); size > 1 && hi < size {
		return Below(whole, 1)
	}
	return Guard{{e, Const(size)}}
}

// And returns the conjunction of two guards.
func (g Guard) And(other Guard) Guard {
	both := slices.Clip(g)
	for _, b := range other {
		if !slices.Contains(both, b) {
			both = append(both, b)
		}
	}
	return both
}

// Subst replaces variables and drops the bounds that then always hold.
func (g Guard) Subst(values map[Expr]Expr) Guard {
	var out Guard
	for _, b := range g {
		out = out.And(Below(b.Expr.Subst(values), b.Size))
	}
	return out
}

// Uses reports whether the variable v occurs in g.
func (g Guard) Uses(v Expr) bool {
	return slices.ContainsFunc(g, func(b Bound) bool { return b.Expr.Uses(v) })
}

func (g Guard) String() string {
	parts := make([]string, len(g))
	for i, b := range g {
		parts[i] = fmt.Sprintf("%v < %v", b.Expr, b.Size)
	}
	return strings.Join(parts, ", ")
}

// AtMost returns the guard e <= limit.
func AtMost(e, limit Expr) Guard {
	room := limit.Add(e.Mul(-1))
	_, hi := room.Range()
	return Below(room, max(hi+1, 1))
}

// Resize is [Expr.Resize] for each bound.
func (g Guard) Resize(symbols map[Dim]Dim) Guard {
	var out Guard
	for _, b := range g {
		out = out.And(Below(b.Expr.Resize(symbols), b.Size.Resize(symbols)))
	}
	return out
}
