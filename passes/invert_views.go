package passes

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// inverse returns where a view that reshapes or transposes puts each element of its argument, or else nil.
func inverse(n *ir.Node) []index.Expr {
	if n.Op != ir.OpView || len(n.Valid) > 0 || n.Elements() != n.Args[0].Elements() {
		return nil
	}
	from, own := n.Args[0].Dims, ir.Coords(n.Dims)
	if slices.Equal(n.Map, ir.Reshaped(own, n.Dims, from)) {
		return ir.Reshaped(ir.Coords(from), from, n.Dims)
	}
	axes := make([]int, len(own))
	for axis, v := range own {
		axes[axis] = slices.Index(n.Map, v)
		if axes[axis] < 0 || from[axes[axis]] != n.Dims[axis] {
			return invertDigits(n)
		}
	}
	return num.Pick(ir.Coords(from), axes)
}

// digit is the part (coordinate / divisor) % count of one of a view's coordinates.
type digit struct {
	axis, divisor, count int
	weight               int // in the row-major position of the view's argument
}

// invertDigits is [inverse] for any mixture of reshapes and transposes of static dims. Such a view only puts the digits
// of its coordinates in another order.
func invertDigits(view *ir.Node) []index.Expr {
	from := view.Args[0].Dims
	if view.HasTables() || !index.AllConst(slices.Concat(from, view.Dims)...) {
		return nil
	}
	terms, constant := index.Flatten(view.Map, from).Terms()
	var digits []digit
	for _, t := range terms {
		d, isDigit := asDigit(t, view.Dims)
		if !isDigit || constant != 0 {
			return nil
		}
		digits = append(digits, d)
	}
	slices.SortFunc(digits, func(a, b digit) int { return a.weight - b.weight })
	position, weight := index.Flatten(ir.Coords(from), from), 1
	at := slices.Repeat([]index.Expr{index.Zero}, len(view.Dims))
	for _, d := range digits {
		if d.weight != weight {
			return nil
		}
		at[d.axis] = at[d.axis].Add(position.Div(weight).Mod(d.count).Mul(d.divisor))
		weight *= d.count
	}
	if weight != view.Elements().Int() || !tileTheirAxes(digits, view.Dims) {
		return nil
	}
	return at
}

func asDigit(t index.Term, dims []index.Dim) (d digit, isDigit bool) {
	coords := ir.Coords(dims)
	d = digit{axis: slices.IndexFunc(coords, t.Atom.Uses), count: t.Atom.Most() + 1, weight: t.Weight}
	if d.axis < 0 {
		return d, false
	}
	length := dims[d.axis].Int()
	for d.divisor = 1; d.divisor*d.divisor <= length; d.divisor++ {
		if length%d.divisor != 0 {
			continue
		}
		for _, divisor := range []int{d.divisor, length / d.divisor} {
			if coords[d.axis].Div(divisor).Mod(d.count) == t.Atom {
				d.divisor = divisor
				return d, true
			}
		}
	}
	return d, false
}

// tileTheirAxes reports whether the digits of each coordinate follow one another, from its lowest to its highest.
func tileTheirAxes(digits []digit, dims []index.Dim) bool {
	covered := slices.Repeat([]int{1}, len(dims))
	for _, d := range slices.SortedFunc(slices.Values(digits), func(a, b digit) int { return a.divisor - b.divisor }) {
		if d.divisor != covered[d.axis] {
			return false
		}
		covered[d.axis] *= d.count
	}
	return slices.Equal(covered, index.Mosts(dims))
}
