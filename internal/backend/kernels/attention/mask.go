package attention

import (
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// A mask is a view whose guard says which scores are visible. A causal mask, for example, is the one bound
// 0 <= query - key. From such bounds this file works out which tiles can be skipped, and which need no masking.

// maskedValue returns what a hidden score is.
func (p problem) maskedValue() float64 {
	if p.isForward() {
		return math.Inf(-1)
	}
	return 0
}

// maskBounds returns the mask, over the coordinates of the scores.
func (s *scores) maskBounds() index.Guard {
	if _, mask := ir.Mask(s.problem.anchors[0].Args[0], s.problem.maskedValue()); mask != nil {
		return mask.Valid
	}
	return nil
}

// visible returns whether some of the mask's bounds hold at a coordinate.
func (s *scores) visible(bounds index.Guard, at []index.Expr) index.Guard {
	mask := *s.problem.anchors[0].Args[0] // with the tables that the bounds may look up
	mask.Map, mask.Valid = nil, bounds
	_, guard := s.g.Follow(&mask, at)
	return guard
}

// blockMask returns the guard of those bounds that hold or fail for a whole tile, as a block-sparse mask's do, for the
// tile with a number. It also returns the other bounds.
func (s *scores) blockMask(kvTile index.Expr) (visible, otherBounds index.Guard) {
	vars := tile.Vars(s.tile())
	at, _ := s.point(vars[rows], kvTile.Mul(s.config.N).Add(vars[columns]))
	for _, bound := range s.maskBounds() {
		holds := s.visible(index.Guard{bound}, at)
		if slices.ContainsFunc(vars[:], holds.Uses) {
			otherBounds = append(otherBounds, bound)
		} else {
			visible = visible.And(holds)
		}
	}
	return visible, otherBounds
}

// hasBlockMask reports whether some tiles within the mainloop's range may be skipped.
func (s *scores) hasBlockMask() bool {
	_, others := s.blockMask(index.Var("number", s.space.Size(columns).CeilDiv(s.config.N)))
	return len(others) < len(s.maskBounds())
}

// tileRange is the tiles along the columns from first up to, but not including, end.
type tileRange struct{ first, end index.Expr }

// excludes returns the guard that a tile lies outside the range.
func (r tileRange) excludes(number index.Expr) index.Guard {
	distanceInside := number.Sub(r.first).Min(r.end.Sub(number).Plus(-1))
	return index.AtMost(distanceInside, index.Const(-1))
}

// tileRanges returns, for the workgroup's rows, the tiles outside which every score is masked, and the tiles in which
// none is. That follows from the bounds that are linear in the query and the key.
func (s *scores) tileRanges() (visible, unmasked tileRange) {
	zero, width, length := index.Const(0), s.config.N, s.space.Size(columns)
	visible = tileRange{first: zero, end: length.CeilDiv(width)}
	unmasked = tileRange{first: zero, end: length.Div(width)}

	// The slowest axis of each mode is its token. Faster ones, such as the heads that share a tile, become "other".
	at, _ := s.space.Point(zero, zero, s.corner[modeBatch])
	var token [2]index.Expr
	var perToken [2]index.Dim // positions in the mode
	other := index.Var("other", 2)
	for mode, name := range [...]string{rows: "query", columns: "key"} {
		axes := s.space.Modes[mode]
		tokens := s.space.Dims[axes[0]]
		token[mode], perToken[mode] = index.Var(name, tokens), index.Product(num.Pick(s.space.Dims, axes[1:]))
		for _, axis := range axes[1:] {
			at[axis] = other.Times(s.space.Dims[axis].Plus(-1))
		}
		at[axes[0]] = token[mode]
	}
	firstQuery := s.corner[rows].Over(perToken[rows])
	lastQuery := s.corner[rows].Plus(workgroupRows(s.config) - 1).Min(s.space.Size(rows).Plus(-1)).Over(perToken[rows])

	// narrow keeps the tiles in which slope*key + rest >= 0 fails for at most so many columns.
	narrow := func(r *tileRange, slope int, rest index.Expr, mayFail int) {
		switch slope {
		case 0: // it holds for all tiles or for none
			r.end = r.end.Min(rest.Plus(1).Clamp(0, 1).Times(length.CeilDiv(width)))
		case 1: // key >= -rest
			r.first = r.first.Max(rest.Times(perToken[columns].Mul(-1)).Plus(width - 1 - mayFail).Div(width))
		case -1: // key <= rest
			r.end = r.end.Min(rest.Plus(1).Times(perToken[columns]).Plus(mayFail).Div(width))
		}
	}
	_, bounds := s.blockMask(index.Var("number", length.CeilDiv(width)))
	for _, e := range nonNegativeExprs(s.visible(bounds, at)) {
		rest, slopes := splitLinear(e, token)
		if rest.Uses(token[rows]) || rest.Uses(token[columns]) || rest.Uses(other) || num.Abs(slopes[columns]) > 1 {
			unmasked.end = zero // nothing is known, so every tile is masked score by score
			continue
		}
		// The tile's row that sees most decides what is visible, and the row that sees least what needs no mask.
		most, least := rest.Add(lastQuery.Mul(slopes[rows])), rest.Add(firstQuery.Mul(slopes[rows]))
		if slopes[rows] < 0 {
			most, least = least, most
		}
		narrow(&visible, slopes[columns], most, width-1)
		narrow(&unmasked, slopes[columns], least, 0)
	}
	return visible, unmasked
}

// mergedMask is [scores.visible] for all bounds and the end of the columns, with one comparison on each side of a
// tile's column. Bounds that are not linear in that stay as they are. Beyond the last row, anything may be visible.
func (s *scores) mergedMask(at []index.Expr, column, firstColumn index.Expr) (merged index.Guard) {
	var first, last []index.Expr
	if length := s.space.Size(columns); !length.MultipleOf(s.config.N) {
		last = append(last, length.Plus(-1).Sub(firstColumn))
	}
	for _, bound := range s.maskBounds() {
		mask := *s.problem.anchors[0].Args[0] // with the tables that the bound may look up
		mask.Map, mask.Valid = nonNegativeExprs(index.Guard{bound}), nil
		sides, _ := s.g.Follow(&mask, at)
		for _, e := range sides {
			switch rest, slopes := splitLinear(e, [2]index.Expr{column}); {
			case rest.Uses(column) || num.Abs(slopes[0]) != 1:
				merged = merged.And(s.visible(index.Guard{bound}, at))
			case slopes[0] > 0:
				first = append(first, rest.Mul(-1))
			default:
				last = append(last, rest)
			}
		}
	}
	for i := 1; i < len(first); i++ {
		first[0] = first[0].Max(first[i])
	}
	for i := 1; i < len(last); i++ {
		last[0] = last[0].Min(last[i])
	}
	if len(first) > 0 {
		merged = merged.And(index.AtMost(first[0], column))
	}
	if len(last) > 0 {
		merged = merged.And(index.AtMost(column, last[0]))
	}
	return merged
}

// nonNegativeExprs rewrites a guard as expressions that must not be negative. It leaves out those that cannot be.
func nonNegativeExprs(guard index.Guard) (all []index.Expr) {
	for _, b := range guard {
		all = append(all, b.Expr, b.Size.Plus(-1).Sub(b.Expr))
	}
	return slices.DeleteFunc(all, index.Expr.IsNonNegative)
}

// splitLinear writes e as the rest plus multiples of two variables.
func splitLinear(e index.Expr, vars [2]index.Expr) (rest index.Expr, slopes [2]int) {
	terms, constant := e.Terms()
	var others []index.Term
	for _, t := range terms {
		if i := slices.Index(vars[:], t.Atom); i >= 0 {
			slopes[i] = t.Weight
		} else {
			others = append(others, t)
		}
	}
	return index.Sum(others, constant), slopes
}
