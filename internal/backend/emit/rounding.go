package emit

import (
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/target"
	"hipdnn/tensor"
)

// Most of AMD's chips take five instructions to round a float to bfloat16, which is more than the rest of dequantising
// a weight. In a mainloop, this file saves those that what is known of a value makes needless.

// cast converts the value of a node.
func (ev *Evaluator) cast(n *ir.Node, x *kernel.Value, to tensor.Type) *kernel.Value {
	g := ev.g
	if !ev.inMainloop || to != tensor.BF16 || x.Type == to || x.Type.Size() > tensor.F32.Size() ||
		g.Chip.Dialect != target.AMD || g.Chip.ConvertsBF16 {
		return g.Cast(x, to)
	}
	switch known := g.precisionOf(n); {
	case known.mayHaveLongNaN:
		return g.Cast(x, to)
	case known.bits <= significantBits(to):
		return g.TruncateToBF16(g.Cast(x, tensor.F32))
	}
	return g.RoundNumberToBF16(g.Cast(x, tensor.F32))
}

// precision is what is known of a value from the types that it is computed from.
type precision struct {
	bits int // of its significand, at most
	// mayHaveLongNaN says that it may be a NaN with bits in the low half of its float, which rounding would carry from.
	mayHaveLongNaN bool
}

func significantBits(t tensor.Type) int {
	switch {
	case t == tensor.F8E8M0:
		return 1
	case t.IsFloat():
		return -math.Ilogb(t.Epsilon())
	}
	return t.Bits()
}

func (g *Generator) precisionOf(n *ir.Node) precision {
	if known, found := g.precisions[n]; found {
		return known
	}
	p := precision{bits: significantBits(n.Type)}
	switch {
	case !n.Type.IsFloat() || n.Type.Size() == 1 || n.Op == ir.OpConst:
	case n.Op == ir.OpView && n.Value == 0, n.Op == ir.OpCast, n.Op == ir.OpMayRound:
		from := g.precisionOf(n.Args[0])
		p = precision{bits: min(p.bits, from.bits), mayHaveLongNaN: from.mayHaveLongNaN}
	case n.Op == ir.OpMul || n.Op == ir.OpAdd || n.Op == ir.OpSub:
		a, b := g.precisionOf(n.Args[0]), g.precisionOf(n.Args[1])
		p.mayHaveLongNaN = a.mayHaveLongNaN || b.mayHaveLongNaN
		if n.Op == ir.OpMul && slices.Contains([]int{a.bits, b.bits}, 1) { // a power of two
			p.bits = max(a.bits, b.bits)
		}
	default:
		p.mayHaveLongNaN = n.Type != tensor.BF16
	}
	g.precisions[n] = p
	return p
}
