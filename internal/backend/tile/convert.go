package tile

import (
	"math"

	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/tensor"
)

// Printers hold the small floating-point types and int4 as bytes, and know nothing else about them.
// This file spells their conversions in arithmetic on bits.

// IsEncoded reports whether a printer holds values of a type only as their bits.
func IsEncoded(t tensor.Type) bool { return t.IsSmallFloat() || t == tensor.I4 }

// Cast converts as tensor.Type.Round does.
func (b *Builder) Cast(v *kernel.Value, to tensor.Type) *kernel.Value {
	switch {
	case v.Type == to:
		return v
	case IsEncoded(v.Type):
		return b.Cast(b.decode(v), to)
	case IsEncoded(to):
		return Apply(ir.OpBitcast, to,
			Apply(ir.OpCast, tensor.U8, Bits(ir.OpBitAnd, b.encode(v, to), lowBits(to.Bits()))))
	}
	return Apply(ir.OpCast, to, v)
}

// Bits applies an operation to a 32-bit integer and a constant.
func Bits(op ir.Op, x *kernel.Value, k int) *kernel.Value {
	return Apply(op, op.ResultType(tensor.I32), x, Const(tensor.I32, float64(int32(k))))
}

// Unless returns a constant where a condition holds, and otherwise v.
func Unless(condition *kernel.Value, constant float64, v *kernel.Value) *kernel.Value {
	return Apply(ir.OpSelect, v.Type, condition, Const(v.Type, constant), v)
}

// word returns the bits of an f32 or of a byte, as an i32.
func word(v *kernel.Value) *kernel.Value {
	if v.Type == tensor.F32 {
		return Apply(ir.OpBitcast, tensor.I32, v)
	}
	return Apply(ir.OpCast, tensor.I32, Apply(ir.OpBitcast, tensor.U8, v))
}

// The fields of an f32.
const (
	wordBits     = 32
	exponentBits = 8
	fractionBits = 23
	signBit      = 1 << (wordBits - 1)
	exponentMask = (1<<exponentBits - 1) << fractionBits
	quietBit     = 1 << (fractionBits - 1)
	quietNaN     = exponentMask | quietBit
)

// The special codes of the 8-bit floats, from the OCP 8-bit Floating Point and Microscaling Formats specifications.
const (
	e8m0NaN      = 0xff
	e4m3NaN      = 0x7f // with either sign
	fnuzNaN      = 0x80 // where other types have -0
	e5m2Exponent = 0x7c // all ones in infinities and NaNs
)

// lowBits returns a mask of so many bits.
func lowBits(count int) int { return 1<<count - 1 }

// format returns the fraction bits of a small float. It also returns the factor that corrects the exponent's bias, once
// the small float's exponent and fraction have been placed in the fields of an f32.
func format(t tensor.Type) (fraction int, rebias float64) {
	return -math.Ilogb(t.Epsilon()) - 1, t.MinNormal() / tensor.F32.MinNormal()
}

// decode returns a small float as an f32, or an int4 as an i32.
func (b *Builder) decode(v *kernel.Value) *kernel.Value {
	t, code := v.Type, b.Let("code", word(v))
	top := Bits(ir.OpShl, code, wordBits-t.Bits())
	switch t {
	case tensor.I4:
		return Bits(ir.OpSar, top, wordBits-t.Bits())
	case tensor.F8E8M0:
		// The least code is subnormal as an f32, and the greatest is NaN. Just those two have the fraction's top bit.
		// NVIDIA's compiler would repeat a selection for each element that shares the scale, and so spill.
		negativeAtEnds := Bits(ir.OpSub, Bits(ir.OpBitAnd, Bits(ir.OpAdd, code, 1), e8m0NaN-1), 1)
		bits := Apply(ir.OpBitOr, tensor.I32,
			Bits(ir.OpShl, code, fractionBits), Bits(ir.OpBitAnd, negativeAtEnds, quietBit))
		return Apply(ir.OpBitcast, tensor.F32, bits)
	}
	fraction, rebias := format(t)
	// An arithmetic shift moves the exponent to the low end of an f32's, and leaves the sign where it is. The mask then
	// clears the sign's copies.
	ownExponentBits, magnitudeMask := t.Bits()-1-fraction, lowBits(t.Bits()-1)<<(fractionBits-fraction)
	bits := Bits(ir.OpBitAnd, Bits(ir.OpSar, top, exponentBits-ownExponentBits), signBit|magnitudeMask)
	switch t {
	case tensor.F8E4M3:
		bits = Unless(Bits(ir.OpEq, Bits(ir.OpBitAnd, code, e4m3NaN), e4m3NaN), quietNaN, bits)
	case tensor.F8E4M3FNUZ, tensor.F8E5M2FNUZ:
		bits = Unless(Bits(ir.OpEq, code, fnuzNaN), quietNaN, bits)
	case tensor.F8E5M2:
		special := Unless(Bits(ir.OpEq, Bits(ir.OpBitAnd, code, e5m2Exponent), e5m2Exponent), exponentMask,
			Const(tensor.I32, 0))
		bits = Apply(ir.OpBitOr, tensor.I32, bits, special)
	}
	return Apply(ir.OpMul, tensor.F32, Apply(ir.OpBitcast, tensor.F32, bits), Const(tensor.F32, rebias))
}

// encode returns a code in the low bits of an i32.
func (b *Builder) encode(v *kernel.Value, t tensor.Type) *kernel.Value {
	lo, hi := t.Limits()
	if t == tensor.I4 {
		return Bits(ir.OpMin, Bits(ir.OpMax, b.Cast(v, tensor.I32), int(lo)), int(hi))
	}
	wide := tensor.F32 // integers too large for it saturate anyway
	if v.Type == tensor.F64 && t != tensor.F8E8M0 {
		wide = tensor.F64
	}
	x := b.Let("unrounded", b.Cast(v, wide))
	with := func(op ir.Op, x *kernel.Value, k float64) *kernel.Value {
		return Apply(op, x.Type, x, Const(x.Type, k))
	}
	var code *kernel.Value
	if t == tensor.F8E8M0 {
		code = Bits(ir.OpShr, word(with(ir.OpMin, with(ir.OpMax, x, lo), hi)), fractionBits)
	} else {
		// Adding a power of two whose last place is the result's, and taking it away again, rounds to nearest even.
		fraction, rebias := format(t)
		size := b.Let("size", with(ir.OpMin, Apply(ir.OpAbs, wide, x), hi))
		binade := Apply(ir.OpBitcast, tensor.F32,
			Bits(ir.OpBitAnd, word(with(ir.OpMax, b.Cast(size, tensor.F32), t.MinNormal())), exponentMask))
		large := b.Let("large", with(ir.OpMul, b.Cast(binade, wide), t.Epsilon()/wide.Epsilon()))
		rounded := b.Cast(Apply(ir.OpSub, wide, Apply(ir.OpAdd, wide, size, large), large), tensor.F32)
		magnitude := b.Let("magnitude", Bits(ir.OpShr, word(with(ir.OpMul, rounded, 1/rebias)), fractionBits-fraction))
		sign := Bits(ir.OpShl, Bits(ir.OpShr, word(b.Cast(x, tensor.F32)), wordBits-1), t.Bits()-1)
		if !math.Signbit(t.Round(math.Copysign(0, -1))) {
			sign = Unless(Bits(ir.OpEq, magnitude, 0), 0, sign)
		}
		code = Apply(ir.OpBitOr, tensor.I32, magnitude, sign)
	}
	var nan [1]byte
	t.Encode(nan[:], math.NaN())
	return Unless(Apply(ir.OpNe, tensor.Bool, x, x), float64(nan[0]), code)
}
