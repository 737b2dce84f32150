package index

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
)

// Dim is a length, a stride or a count: a constant, or an expression in symbols with no variable.
//
// What must hold at every size reads [Expr.Least] and [Expr.Most], or compares with ==. Heuristics read [Expr.Typical].
type Dim = Expr

// Length is a size that may be given as a plain number.
type Length interface{ int | Expr }

// Of returns a length as a [Dim].
func Of[T Length](length T) Dim {
	if k, isInt := any(length).(int); isInt {
		return Const(k)
	}
	return any(length).(Expr) //nolint:forcetypeassert // the only other type of the constraint
}

// Dims returns some constants.
func Dims(lengths ...int) []Dim {
	dims := make([]Dim, len(lengths))
	for i, k := range lengths {
		dims[i] = Const(k)
	}
	return dims
}

// Symbol returns a size that is known only at run time. It runs from least, which is not negative, to most.
func Symbol(name string, least, most, typical int) Dim {
	if least == most {
		return Const(least)
	}
	typical = num.Clamp(typical, max(least, 1), most)
	return intern(node{kind: KindSymbol, name: name, k: typical, lo: least, hi: most, hash: hashOf(name)})
}

// IsConst reports whether e is a constant.
func (e Expr) IsConst() bool { return e.Kind() == KindConst }

// Constant returns the value of e, and whether it has only that one.
func (e Expr) Constant() (int, bool) {
	n := e.h.Value()
	return n.k, n.kind == KindConst
}

// Int returns the value of an expression that is known to be a constant.
func (e Expr) Int() int {
	k, isConst := e.Constant()
	if !isConst {
		panic(fmt.Sprintf("index: %v is not a constant", e))
	}
	return k
}

// IsSymbolic reports whether e, or the extent of one of its variables, depends on a symbol.
func (e Expr) IsSymbolic() bool { return e.h.Value().symbolic }

// IsDim reports whether e has no variable and no lookup.
func (e Expr) IsDim() bool { return !e.h.Value().varying }

// Least returns a lower bound on e.
func (e Expr) Least() int { return e.h.Value().lo }

// Most returns an upper bound on e.
func (e Expr) Most() int { return e.h.Value().hi }

// Typical returns a dim's value where each symbol has its typical one. A dim that is no constant gives at least 1.
func (e Expr) Typical() int {
	if k, isConst := e.Constant(); isConst {
		return k
	}
	return max(e.Eval(nil), 1)
}

// Typicals returns the [Expr.Typical] of each dim.
func Typicals(dims []Dim) []int { return mapDims(dims, Expr.Typical) }

// Mosts returns the [Expr.Most] of each dim.
func Mosts(dims []Dim) []int { return mapDims(dims, Expr.Most) }

func mapDims[T any](dims []Dim, f func(Dim) T) []T {
	out := make([]T, len(dims))
	for i, d := range dims {
		out[i] = f(d)
	}
	return out
}

// AllConst reports whether no dim is symbolic.
func AllConst(dims ...Dim) bool { return !slices.ContainsFunc(dims, Expr.IsSymbolic) }

// Product multiplies some dims. The empty product is 1.
func Product(dims []Dim) Dim {
	multiple, symbolic := 1, One
	for _, d := range dims {
		if k, isConst := d.Constant(); isConst {
			multiple *= k
		} else {
			symbolic = symbolic.Times(d)
		}
	}
	if symbolic == One {
		return Const(multiple)
	}
	return symbolic.Mul(multiple)
}

// Packed returns strides without gaps. The order lists the axes from slowest to fastest; with none given, it is
// row-major.
func Packed(dims []Dim, order ...int) []Dim {
	if len(order) == 0 {
		order = num.Range(0, len(dims))
	}
	strides, step := make([]Dim, len(dims)), One
	for _, axis := range slices.Backward(order) {
		strides[axis], step = step, step.Times(dims[axis])
	}
	return strides
}

// CeilDiv returns e / k rounded up.
func (e Expr) CeilDiv(k int) Expr { return e.Plus(k - 1).Div(k) }

// RoundUp returns the least multiple of k that is at least e.
func (e Expr) RoundUp(k int) Expr { return e.CeilDiv(k).Mul(k) }

// Walk calls visit for e and each of its parts, outer ones first. It leaves out the extents of variables.
func (e Expr) Walk(visit func(part Expr)) {
	if e == (Expr{}) {
		return
	}
	visit(e)
	if n := e.h.Value(); n.kind != KindVar {
		n.a.Walk(visit)
		n.b.Walk(visit)
	}
}

// Symbols appends those of e that a list lacks.
func (e Expr) Symbols(known []Dim) []Dim {
	if e.IsSymbolic() {
		e.Walk(func(part Expr) {
			if part.Kind() == KindSymbol && !slices.Contains(known, part) {
				known = append(known, part)
			}
		})
	}
	return known
}

// Resize replaces symbols, in the extents of variables too, and simplifies.
func (e Expr) Resize(symbols map[Dim]Dim) Expr {
	switch n := e.h.Value(); {
	case !n.symbolic:
		return e
	case n.kind == KindVar:
		return Var(n.name, n.b.Resize(symbols))
	case symbols[e] != Expr{}:
		return symbols[e]
	}
	return e.Rebuild(func(part Expr) Expr { return part.Resize(symbols) })
}

// ResizeAll is [Expr.Resize] for each of some expressions.
func ResizeAll(all []Expr, symbols map[Dim]Dim) []Expr {
	if all == nil {
		return nil
	}
	return mapDims(all, func(e Expr) Expr { return e.Resize(symbols) })
}

// Squeezed returns the dims that are not 1.
func Squeezed(dims []Dim) []Dim {
	return slices.DeleteFunc(slices.Clone(dims), func(n Dim) bool { return n == One })
}
