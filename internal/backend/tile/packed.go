package tile

import (
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// unpack reads one vector of elements that are narrower than a byte, and gives each a register of its own.
func (b *Builder) unpack(t Tile, a Access, e Element, width int) {
	kind, at := a.Mem.Type, e.Bindings(a.Vars)
	bits, guard := kind.Bits(), b.hoistGuard(a.Guard.Subst(at))
	start := a.Offset.Subst(at).Mul(bits)
	count, first := num.CeilDiv(width*bits, 8), start.Div(8)
	whole := width*bits%8 == 0
	if !whole && 8%bits != 0 {
		count++ // the vector may straddle one more byte
	}
	raw := b.Declare("packed", kind, layout.Layout{Repeat: count}).Regs
	for i, step := 0, map[bool]int{true: count & -count, false: 1}[whole]; i < count; i += step {
		from := first.Plus(i)
		if !whole && i == count-1 {
			from = start.Plus(width*bits - 1).Div(8) // and never one past its own
		}
		b.Emit(&kernel.Copy{Dst: kernel.Ref{Mem: raw, Index: index.Const(i)}, Src: b.ref(a.Mem, from), Width: step, Guard: guard})
	}
	byteAt := func(i index.Expr) *kernel.Value {
		return word(Read(kernel.Ref{Mem: raw, Index: i.Min(index.Const(count - 1))}))
	}
	b.Unrolled("j", width, func(j index.Expr) {
		place, skip, span := j.Mul(bits).Div(8), j.Mul(bits).Mod(8), 1+min(8%bits, 1)
		if !whole {
			place, skip, span = index.Const(0), start.Mod(8).Add(j.Mul(bits)), count
		}
		window := byteAt(place)
		for i := 1; i < span; i++ {
			window = Apply(ir.OpBitOr, tensor.I32, window, Bits(ir.OpShl, byteAt(place.Plus(i)), 8*i))
		}
		code := Bits(ir.OpBitAnd, Apply(ir.OpShr, tensor.I32, window, b.Index(skip)), 1<<bits-1)
		b.Assign(kernel.Ref{Mem: t.Regs, Index: e.reg.Add(j)}, Apply(ir.OpBitcast, kind, Apply(ir.OpCast, tensor.U8, code)))
	})
}
