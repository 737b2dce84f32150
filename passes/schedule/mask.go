package schedule

import (
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
)

// span is a range of tiles along the columns.
type span struct{ first, end index.Expr }

// spans returns, for the workgroup's rows, the tiles outside which all is masked and those in which nothing is. That follows from the
// bounds that are linear in the query and the key. It leaves out those that hold or fail for a whole tile: see [scorer.uniform].
func (c *scorer) spans() (some, all span) {
	width, zero := c.shape[columns], index.Const(0)
	some = span{zero, index.Const(num.CeilDiv(c.in.size(columns), width))}
	all = span{zero, index.Const(c.in.size(columns) / width)}
	at, _ := c.in.point(zero, zero, c.corner[batches])
	var leading [2]index.Expr // the slowest axis of the rows and of the columns
	var inner [2]int          // the positions within one step of it
	other := index.Var("other", 2)
	for group, name := range [...]string{"query", "key"} {
		axes := c.in.groups[group]
		leading[group], inner[group] = index.Var(name, c.in.dims[axes[0]]), c.in.size(group)/c.in.dims[axes[0]]
		for _, axis := range axes {
			at[axis] = other.Mul(c.in.dims[axis] - 1)
		}
		at[axes[0]] = leading[group]
	}
	top := c.corner[rows].Div(inner[rows])
	bottom := c.corner[rows].Plus(c.shape[rows] - 1).Min(index.Const(c.in.size(rows) - 1)).Div(inner[rows])

	// require narrows a span to the tiles that have some, or all, columns with slope*key + rest >= 0.
	require := func(s *span, rest index.Expr, slope, slack int) {
		switch slope {
		case 0:
			s.end = s.end.Min(rest.Plus(1).Clamp(0, 1).Mul(num.CeilDiv(c.in.size(columns), width)))
		case 1:
			s.first = s.first.Max(rest.Mul(-inner[columns]).Plus(width - 1 - slack).Div(width))
		default:
			s.end = s.end.Min(rest.Plus(1).Mul(inner[columns]).Plus(slack).Div(width))
		}
	}
	_, uneven := c.uniform(index.Var("number", num.CeilDiv(c.in.size(columns), width)))
	for _, e := range sides(c.visible(uneven, at)) {
		rest, slopes := linear(e, leading)
		if rest.Uses(leading[rows]) || rest.Uses(leading[columns]) || rest.Uses(other) || num.Abs(slopes[columns]) > 1 {
			all.end = zero
			continue
		}
		best, worst := rest.Add(bottom.Mul(slopes[rows])), rest.Add(top.Mul(slopes[rows]))
		if slopes[rows] < 0 {
			best, worst = worst, best
		}
		require(&some, best, slopes[columns], width-1)
		require(&all, worst, slopes[columns], 0)
	}
	return some, all
}

// sides returns the expressions that a guard needs not to be negative.
func sides(guard index.Guard) (all []index.Expr) {
	for _, b := range guard {
		all = append(all, b.Expr, b.Expr.Mul(-1).Plus(b.Size-1))
	}
	return slices.DeleteFunc(all, func(e index.Expr) bool { lo, _ := e.Range(); return lo >= 0 })
}

// linear writes e as the rest plus multiples of two variables.
func linear(e index.Expr, vars [2]index.Expr) (rest index.Expr, slopes [2]int) {
	terms, constant := e.Terms()
	terms = slices.DeleteFunc(terms, func(t index.Term) bool {
		i := slices.Index(vars[:], t.Atom)
		if i >= 0 {
			slopes[i] = t.Weight
		}
		return i >= 0
	})
	return index.Sum(terms, constant), slopes
}

// bounds returns the mask, over the coordinates of the scores.
func (c *scorer) bounds() index.Guard {
	if _, mask := ir.Mask(c.anchors[0].Args[0], outside(c.anchors[0])); mask != nil {
		return mask.Valid
	}
	return nil
}

// visible returns whether some of the mask's bounds hold at a coordinate.
func (c *scorer) visible(bounds index.Guard, at []index.Expr) index.Guard {
	mask := *c.anchors[0].Args[0]
	mask.Map, mask.Valid = nil, bounds
	_, guard := c.follow(&mask, at)
	return guard
}

// uniform returns the guard of the bounds that hold or fail for the whole of the tile with a number, as a block mask's does, and the other bounds.
func (c *scorer) uniform(number index.Expr) (guard, uneven index.Guard) {
	vars := tile.Vars(c.shape)
	at, _ := c.point(vars[rows], number.Mul(c.shape[columns]).Add(vars[columns]))
	for _, b := range c.bounds() {
		if holds := c.visible(index.Guard{b}, at); slices.ContainsFunc(vars[:], holds.Uses) {
			uneven = append(uneven, b)
		} else {
			guard = guard.And(holds)
		}
	}
	return guard, uneven
}
