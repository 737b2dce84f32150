package tile

import (
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

const byteBits = 8

// unpack loads one vector of 4- or 6-bit elements, and gives each a register of its own.
func (b *Builder) unpack(t Tile, a Access, e Element, width int) {
	kind, at := a.Mem.Type, e.Bindings(a.Vars)
	bits, guard := kind.Bits(), b.hoistGuard(a.Guard.Subst(at))
	firstBit := a.Offset.Subst(at).Mul(bits)
	// A vector of whole bytes is aligned to them. A shorter one may start anywhere, and is loaded byte by byte.
	aligned, straddles := width*bits%byteBits == 0, byteBits%bits != 0
	bytes, bytesPerLoad := num.CeilDiv(width*bits, byteBits), 1
	if aligned {
		bytesPerLoad = num.GCD(bytes, num.CeilPow2(bytes))
	} else if straddles {
		bytes++
	}
	raw := b.Declare("packed", kind, layout.Layout{Repeat: bytes}).Regs
	for i := 0; i < bytes; i += bytesPerLoad {
		from := firstBit.Div(byteBits).Plus(i)
		if !aligned && i == bytes-1 { // the byte with the last bit, so that the load never leaves the buffer
			from = firstBit.Plus(width*bits - 1).Div(byteBits)
		}
		c := b.read(a, from, bytesPerLoad)
		c.Dst, c.Guard = kernel.Ref{Mem: raw, Index: index.Const(i)}, guard
		b.Emit(c)
	}

	byteAt := func(i index.Expr) *kernel.Value {
		return word(Read(kernel.Ref{Mem: raw, Index: i.Min(index.Const(bytes - 1))}))
	}
	b.Unrolled("j", width, func(j index.Expr) {
		// Join the bytes that may hold the element, and shift it down.
		firstByte, shift, span := j.Mul(bits).Div(byteBits), j.Mul(bits).Mod(byteBits), 1+num.Bit(straddles)
		if !aligned {
			firstByte, shift, span = index.Const(0), firstBit.Mod(byteBits).Add(j.Mul(bits)), bytes
		}
		joined := byteAt(firstByte)
		for i := 1; i < span; i++ {
			joined = Apply(ir.OpBitOr, tensor.I32, joined, Bits(ir.OpShl, byteAt(firstByte.Plus(i)), byteBits*i))
		}
		code := Bits(ir.OpBitAnd, Apply(ir.OpShr, tensor.I32, joined, b.Index(shift)), lowBits(bits))
		b.Assign(kernel.Ref{Mem: t.Regs, Index: e.reg.Add(j)},
			Apply(ir.OpBitcast, kind, Apply(ir.OpCast, tensor.U8, code)))
	})
}
