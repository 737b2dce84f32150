package tile

import (
	"slices"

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
	return wordAt(t.Regs, firstBit.Div(wordBits).Mul(wordBits/byteBits)), firstBit.Mod(wordBits)
}

// GatherPairs reads 4- or 8-bit elements from bytes in shared memory, for a layout in which four neighbouring lanes
// take turns with pairs of columns. Each reads whole vectors, and picks out its own pairs as a word. A function gives
// the byte at a row and a column.
func (b *Builder) GatherPairs(
	stem string, kind tensor.Type, l layout.Layout, byteAt func(layout.Point) kernel.Ref,
) Tile {
	const lanes, lowHalves = 4, 0x5410
	perByte, pairBytes := byteBits/kind.Bits(), 2*kind.Bits()/byteBits
	l.Reg = slices.Concat(num.Pick(l.Reg, layout.Moving(l.Reg, axisK)), num.Pick(l.Reg, layout.Moving(l.Reg, axisMN)))
	t := Tile{Layout: l, Regs: b.registers(stem, kind, l.Regs()/perByte), inWords: true}
	// Of two words, a lane takes two neighbouring bytes, or one from each.
	first, toSecond := b.Lane().Mod(lanes).Mul(pairBytes), 1
	if pairBytes == 1 {
		toSecond = wordBits / byteBits
	}
	selector := b.Index(first.Add(first.Plus(toSecond).Mul(0x10)))
	b.vectors(l, wordBits/kind.Bits(), func(e Element) {
		from := byteAt(layout.Point{e.Point[axisMN], e.Point[axisK].Div(VectorBytes * perByte).Mul(VectorBytes)})
		vector := b.registers("vector", from.Mem.Type, VectorBytes)
		whole := kernel.Ref{Mem: vector, Index: index.Zero}
		b.Emit(&kernel.Copy{Dst: whole, Src: b.ref(from.Mem, from.Index), Width: VectorBytes})
		own := func(firstByte int) *kernel.Value {
			return Apply(ir.OpPermuteBytes, tensor.I32, wordAt(vector, index.Const(firstByte)),
				wordAt(vector, index.Const(firstByte+wordBits/byteBits)), selector)
		}
		b.Assign(kernel.Ref{Mem: t.Regs, Index: e.reg.Div(perByte)},
			Apply(ir.OpPermuteBytes, tensor.I32, own(0), own(VectorBytes/2), wordConst(lowHalves)))
	})
	return t
}

func wordAt(bytes *kernel.Memory, first index.Expr) *kernel.Value {
	return &kernel.Value{Op: ir.OpLoad, Type: tensor.I32, Ref: kernel.Ref{Mem: bytes, Index: first}}
}
