package tile

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// This file converts narrow integers without the instruction for that. An integer becomes the low bits of the fraction
// of a float whose last place is 1, and the rest of that float is subtracted. A signed integer first has its top bit
// flipped, which adds a constant. See Kim et al., "Who Says Elephants Can't Run", 2022.

const halfWordBits = wordBits / 2

// HoldsIntegerWords reports whether a tile holds integers that are still packed as they were loaded.
func (t Tile) HoldsIntegerWords() bool { return t.inWords && !t.Regs.Type.IsFloat() }

// unsigned returns a word of a tile's integers with a bias added to each, so that none is negative.
func (b *Builder) unsigned(t Tile, word *kernel.Value) (biased *kernel.Value, bias int) {
	least, _ := t.Regs.Type.Limits()
	if least == 0 {
		return word, 0
	}
	return b.Let("unsigned", Bits(ir.OpBitXor, word, repeated(-int(least), t.Regs.Type.Bits()))), -int(least)
}

// repeated returns a word in which each field of so many bits has one value.
func repeated(value, bits int) int { return value * (lowBits(wordBits) / lowBits(bits)) }

func wordConst(bits int) *kernel.Value { return Const(tensor.I32, float64(int32(bits))) }

// IntegerAsFloat returns an element of a tile that [Tile.HoldsIntegerWords], as an f32.
func (b *Builder) IntegerAsFloat(t Tile, e Element) *kernel.Value {
	const exponentBias = 127
	bits := t.Regs.Type.Bits()
	holder, shift := t.wordOf(e)
	if !b.Chip.SlowIntegerToFloat {
		top := Apply(ir.OpShl, tensor.I32, holder, b.Index(index.Const(wordBits-bits).Sub(shift)))
		if t.Regs.Type == tensor.U8 {
			return b.Cast(Bits(ir.OpShr, top, wordBits-bits), tensor.F32)
		}
		return b.Cast(Bits(ir.OpSar, top, wordBits-bits), tensor.F32)
	}
	// The integer stays where it lies in its half of the word, and the exponent gives that place the weight 1.
	holder, bias := b.unsigned(t, holder)
	holder = Apply(ir.OpShr, tensor.I32, holder, b.Index(shift.Div(halfWordBits).Mul(halfWordBits)))
	place := shift.Mod(halfWordBits)
	placed := func(value int) *kernel.Value { return Apply(ir.OpShl, tensor.I32, wordConst(value), b.Index(place)) }
	exponent := b.Index(index.Const(exponentBias + fractionBits).Sub(place).Mul(1 << fractionBits))
	sum := Apply(ir.OpAndOr, tensor.I32, holder, placed(lowBits(bits)), exponent)
	zero := Apply(ir.OpBitOr, tensor.I32, exponent, placed(bias))
	return Apply(ir.OpSub, tensor.F32, Apply(ir.OpBitcast, tensor.F32, sum), Apply(ir.OpBitcast, tensor.F32, zero))
}

// DequantizesInPairs reports whether [Builder.DequantizeInPairs] can turn a tile into one of a type and a layout.
func (b *Builder) DequantizesInPairs(codes Tile, to tensor.Type, l layout.Layout) bool {
	hasWords := codes.HoldsIntegerWords() || codes.inWords && codes.Regs.Type == tensor.F4E2M1
	return hasWords && slices.Contains(b.Chip.PackedHalves, to) &&
		1<<codes.Regs.Type.Bits() <= unitPlace(to) && len(l.Reg) > 0 && l.Reg[0] == codes.Layout.Reg[0]
}

// unitPlace returns the least value of a type whose last place is 1.
func unitPlace(t tensor.Type) int { return int(1 / (2 * t.Epsilon())) }

// DequantizeInPairs computes (code - zero point) * scale in a 16-bit type, two elements with each instruction. A
// function gives the zero point, as an f32 that holds a small integer, and the scale, in that type. Both serve the
// element and its neighbour, and either may be nil. Only the product is rounded, so it is the same as in floats.
func (b *Builder) DequantizeInPairs(
	stem string, codes Tile, to tensor.Type, l layout.Layout, factors func(e Element) (zeroPoint, scale *kernel.Value),
) Tile {
	out, unit := b.Declare(stem, to, l), float64(unitPlace(to))
	both := func(half *kernel.Value) *kernel.Value {
		bits := b.Let("half", b.Cast(Apply(ir.OpBitcast, tensor.U16, half), tensor.I32))
		return b.Let("twice", Apply(ir.OpPermuteBytes, tensor.I32, bits, bits, wordConst(lowHalfTwice)))
	}
	constant := func(value float64) *kernel.Value {
		bits := tensor.From(to, []float64{value}).Data
		return wordConst(repeated(int(bits[0])|int(bits[1])<<byteBits, halfWordBits))
	}
	fma := func(x, y, z *kernel.Value) *kernel.Value {
		v := Apply(ir.OpPackedFMA, tensor.I32, x, y, z)
		v.Halves = to
		return v
	}
	negativeZero := constant(math.Copysign(0, -1))
	b.vectors(l, 2, func(e Element) {
		pair, bias := b.codePair(codes, e)
		if codes.Regs.Type == tensor.F4E2M1 {
			pair = fma(b.tinyFloats(pair, to), constant(1/to.MinNormal()), negativeZero)
		} else {
			mask := wordConst(repeated(lowBits(codes.Regs.Type.Bits()), halfWordBits))
			pair = b.Let("biased", Apply(ir.OpAndOr, tensor.I32, pair, mask, constant(unit)))
			pair = fma(pair, constant(1), constant(-unit-float64(bias)))
		}
		zeroPoint, scale := factors(e)
		if zeroPoint != nil {
			pair = fma(both(b.Cast(zeroPoint, to)), constant(-1), pair)
		}
		if scale != nil {
			pair = fma(pair, both(scale), negativeZero)
		}
		b.Assign(out.At(e), pair)
	})
	return out
}

// A selector of [ir.OpPermuteBytes] has a hexadecimal digit for each byte of the result.
const (
	lowHalfTwice = 0x1010
	// These are multiplied by a byte's number, and added to, so that they select it for the low byte of each half.
	lowBytes, highHalfFromSecondWord, highHalfFromNextByte = 0x0101, 0x0400, 0x0100
)

// tinyFloats turns a pair of fp4 codes into 16-bit floats that are their values times the type's least normal one. The
// exponent and the fraction move as they are, so a subnormal code stays subnormal.
func (b *Builder) tinyFloats(pair *kernel.Value, to tensor.Type) *kernel.Value {
	const codeBits, sign = 4, 1 << (halfWordBits - 1)
	shift := num.Log2(unitPlace(to)) - 1 // which puts the code's one bit of fraction at the top of the float's
	signs := Bits(ir.OpBitAnd, Bits(ir.OpShl, pair, halfWordBits-codeBits), repeated(sign, halfWordBits))
	magnitudes := wordConst(repeated(lowBits(codeBits-1)<<shift, halfWordBits))
	return b.Let("tiny", Apply(ir.OpAndOr, tensor.I32, Bits(ir.OpShl, pair, shift), magnitudes, signs))
}

// codePair returns a word with an element and its neighbour in the low bits of its halves, each integer with a bias.
func (b *Builder) codePair(codes Tile, e Element) (pair *kernel.Value, bias int) {
	holder, shift := codes.wordOf(e)
	if !codes.Regs.Type.IsFloat() {
		holder, bias = b.unsigned(codes, holder)
	}
	second, selector := holder, shift.Div(byteBits).Mul(lowBytes).Plus(highHalfFromNextByte)
	if bits := codes.Regs.Type.Bits(); bits < byteBits { // the two share a byte
		second, selector = Bits(ir.OpShr, holder, bits), shift.Div(byteBits).Mul(lowBytes).Plus(highHalfFromSecondWord)
	}
	return b.Let("pair", Apply(ir.OpPermuteBytes, tensor.I32, holder, second, b.Index(selector))), bias
}
