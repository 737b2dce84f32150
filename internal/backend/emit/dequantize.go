package emit

import (
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// dequantization is a term of the form (codes - zeroPoint) * scale. Only the codes are always there.
type dequantization struct {
	codes, zeroPoint, scale *Term
}

// dequantizeInPairs is [Evaluator.MMAOperand] for integer or fp4 weights on a chip with packed arithmetic. It reports
// whether the term is such.
func (ev *Evaluator) dequantizeInPairs(name string, t *Term, to tensor.Type, l layout.Layout) (tile.Tile, bool) {
	d, found := ev.matchDequantization(t, to)
	if !found || !ev.g.DequantizesInPairs(d.codes.Tile, to, l) {
		return tile.Tile{}, false
	}
	axis := slices.Index(l.Reg[0][:], 1)
	if axis < 0 || !servesPairs(d.zeroPoint, axis) || !servesPairs(d.scale, axis) {
		return tile.Tile{}, false
	}
	factors := func(at tile.Element) (zeroPoint, scale *kernel.Value) {
		e := ev.element(at)
		if d.zeroPoint != nil {
			zeroPoint = e.Value(d.zeroPoint)
		}
		if d.scale != nil {
			scale = ev.g.Cast(e.Value(d.scale), to)
		}
		return zeroPoint, scale
	}
	return ev.g.DequantizeInPairs(name, d.codes.Tile, to, l, factors), true
}

// matchDequantization also requires that a 16-bit type holds the scale and the difference exactly, and that no element
// needs a guard but that of its loads.
func (ev *Evaluator) matchDequantization(t *Term, to tensor.Type) (d dequantization, found bool) {
	if load := t.PlainLoad(); load != nil {
		return dequantization{codes: load}, ev.zeroFill
	}
	for ; t.Node.Op == ir.OpView || t.Node.Op == ir.OpCast && t.Node.Type == to; t = t.Args[0] {
		if len(t.Guard.And(t.Valid).Subst(ev.substitutes)) > 0 && (!ev.zeroFill || t.Node.Value != 0) {
			return d, false
		}
	}
	if t.Node.Op == ir.OpMul && t.Node.Type == tensor.F32 {
		t, d.scale = t.Args[0], exactSource(t.Args[1])
		if d.scale == nil || !holdsScales(to, d.scale.Node.Type) {
			return d, false
		}
	}
	if t.Node.Op == ir.OpSub {
		t, d.zeroPoint = t.Args[0], t.Args[1]
	}
	d.codes = exactSource(t)
	if d.codes == nil || d.zeroPoint != nil && !isSmallInteger(d.zeroPoint, to, d.codes.Node.Type) {
		return d, false
	}
	return d, d.zeroPoint == nil || d.scale != nil
}

func holdsScales(holder, scales tensor.Type) bool {
	return scales == holder || scales == tensor.F8E8M0 && holder == tensor.BF16
}

// exactSource returns the load that a term only moves and converts to f32, or nil.
func exactSource(t *Term) *Term {
	t = behindConversions(t)
	if t.PlainLoad() != t {
		return nil
	}
	return t
}

func behindConversions(t *Term) *Term {
	for t.Node.Op == ir.OpView && len(t.Valid) == 0 || t.Node.Op == ir.OpCast && t.Node.Type == tensor.F32 {
		t = t.Args[0]
	}
	return t
}

// isSmallInteger reports whether a zero point is an integer whose difference from any code a type holds exactly.
func isSmallInteger(zeroPoint *Term, holder, codes tensor.Type) bool {
	least, most, isInteger := integerRange(zeroPoint)
	leastCode, mostCode := codes.Limits()
	return isInteger && !codes.IsFloat() &&
		max(mostCode-least, most-leastCode, most, -least) <= 1/holder.Epsilon()
}

// integerRange returns the bounds of a term that is an integer from memory, a constant one, or their sum.
func integerRange(t *Term) (least, most float64, isInteger bool) {
	t = behindConversions(t)
	switch n := t.Node; {
	case n.Op == ir.OpConst:
		return n.Value, n.Value, n.Value == math.Trunc(n.Value)
	case n.Op == ir.OpAdd && t.Args[1].Node.Op == ir.OpConst:
		least, most, isInteger = integerRange(t.Args[0])
		shift, _, isWhole := integerRange(t.Args[1])
		return least + shift, most + shift, isInteger && isWhole
	case t.PlainLoad() == t && !n.Type.IsFloat():
		least, most = n.Type.Limits()
		return least, most, true
	}
	return 0, 0, false
}

// servesPairs reports whether a factor is absent, or is the same for each two neighbours along an axis.
func servesPairs(factor *Term, axis int) bool {
	if factor == nil {
		return true
	}
	if factor.Node.Op == ir.OpLoad {
		return factor.Access.RepeatsAlong(axis, 2)
	}
	return !slices.ContainsFunc(factor.Args, func(arg *Term) bool { return !servesPairs(arg, axis) })
}
