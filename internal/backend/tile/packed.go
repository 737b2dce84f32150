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

// Element returns the value of an element of any tile.
func (b *Builder) Element(t Tile, e Element) *kernel.Value {
	switch {
	case t.widenedFrom != 0:
		return fromLowBits(Read(t.At(e)), t.widenedFrom)
	case t.inWords:
		holder, shift := t.wordOf(e)
		return fromLowBits(Apply(ir.OpShr, tensor.I32, holder, b.Index(shift)), t.Regs.Type)
	}
	return Read(t.At(e))
}

// fromLowBits returns the value of a narrow type that a word holds in its low bits.
func fromLowBits(word *kernel.Value, t tensor.Type) *kernel.Value {
	return Apply(ir.OpBitcast, t, Apply(ir.OpCast, unsignedLike(t), Bits(ir.OpBitAnd, word, lowBits(t.Bits()))))
}

// unsignedLike returns the unsigned integer with the size of a type of one or two bytes.
func unsignedLike(t tensor.Type) tensor.Type {
	if t.Size() == 1 {
		return tensor.U8
	}
	return tensor.U16
}

// wordOf returns the word that holds an element, and at which bit that starts.
func (t Tile) wordOf(e Element) (holder *kernel.Value, shift index.Expr) {
	firstBit := t.At(e).Index.Mul(t.Regs.Type.Bits())
	first := kernel.Ref{Mem: t.Regs, Index: firstBit.Div(wordBits).Mul(wordBits / byteBits)}
	return &kernel.Value{Op: ir.OpLoad, Type: tensor.I32, Ref: first}, firstBit.Mod(wordBits)
}
