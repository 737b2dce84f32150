package interpret

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// walk goes through every coordinate within some dims, and evaluates index expressions there.
type walk struct {
	dims  []index.Dim
	at    []int
	table func(name string) *tensor.Array
}

func newWalk(n *ir.Node, args []*tensor.Array) *walk {
	table := func(name string) *tensor.Array { return args[1+slices.Index(n.Args[1:], n.Table(name))] }
	return &walk{dims: n.Dims, at: make([]int, len(n.Dims)), table: table}
}

// each calls visit at every coordinate, in row-major order, with its number.
func (w *walk) each(visit func(i int)) {
	dims := index.Mosts(w.dims)
	for i := range num.Product(dims) {
		visit(i)
		for axis := len(w.dims) - 1; axis >= 0; axis-- {
			w.at[axis]++
			if w.at[axis] < dims[axis] {
				break
			}
			w.at[axis] = 0
		}
	}
}

// compile returns a function that gives an expression's value at the current coordinate.
func (w *walk) compile(e index.Expr) func() int {
	switch e.Kind() {
	case index.KindVar:
		axis := slices.Index(ir.Coords(w.dims), e)
		return func() int { return w.at[axis] }
	case index.KindConst, index.KindSum:
		terms, constant := e.Terms()
		atoms := make([]func() int, len(terms))
		for i, t := range terms {
			atoms[i] = w.compile(t.Atom)
		}
		return func() int {
			sum := constant
			for i, atom := range atoms {
				sum += terms[i].Weight * atom()
			}
			return sum
		}
	case index.KindLookup:
		position, _ := e.Operands()
		table, at := w.table(e.Name()), w.compile(position)
		return func() int { return int(table.Integer(num.Clamp(at(), 0, table.Len()-1))) }
	default:
	}
	left, right := e.Operands()
	a, b := w.compile(left), w.compile(right)
	switch e.Kind() {
	case index.KindDiv:
		return func() int { return a() / b() }
	case index.KindMod:
		return func() int { return a() % b() }
	case index.KindXor:
		return func() int { return a() ^ b() }
	case index.KindMin:
		return func() int { return min(a(), b()) }
	default:
		return func() int { return max(a(), b()) }
	}
}

// guard is compile for a guard.
func (w *walk) guard(g index.Guard) func() bool {
	values := make([]func() int, len(g))
	for i, bound := range g {
		values[i] = w.compile(bound.Expr)
	}
	return func() bool {
		for i, value := range values {
			if v := value(); v < 0 || v >= g[i].Size.Int() {
				return false
			}
		}
		return true
	}
}
