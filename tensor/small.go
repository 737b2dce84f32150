package tensor

import "math"

// This file holds the floating-point types of 8 bits or fewer. An element is a code in the low bits of a byte.

// IsSmallFloat reports whether t is a floating-point type of 8 bits or fewer.
func (t Type) IsSmallFloat() bool { return t.IsFloat() && t.Size() == 1 }

// unsignedZero reports whether the code of -0 stands for NaN instead.
func (t Type) unsignedZero() bool { return t == F8E4M3FNUZ || t == F8E5M2FNUZ }

func (t Type) roundSmall(v float64) float64 {
	info := &types[t]
	switch {
	case math.IsNaN(v) && t.Bits() < 8:
		return 0
	case math.IsNaN(v):
		return v
	case t == F8E8M0:
		_, exponent := math.Frexp(float64(float32(max(info.lo, min(v, info.hi)))))
		return math.Ldexp(1, exponent-1)
	}
	v = info.nearest(max(info.lo, min(v, info.hi)))
	if t.unsignedZero() {
		return v + 0 // which has no sign
	}
	return v
}

// encodeSmall takes a value that the type holds.
func (t Type) encodeSmall(v float64) byte {
	switch {
	case math.IsNaN(v) && t.unsignedZero():
		return 0x80
	case t == F8E8M0 && math.IsNaN(v):
		return 0xff
	case math.IsNaN(v):
		return 0x7f
	case t == F8E8M0:
		return byte(math.Ilogb(v) + 127)
	}
	info := &types[t]
	exponent := max(math.Ilogb(v), info.minExp)
	code := byte(math.Ldexp(math.Abs(v), info.precision-1-exponent)) + byte(exponent-info.minExp)<<(info.precision-1)
	if math.Signbit(v) {
		code |= 1 << (t.Bits() - 1)
	}
	return code
}

func (t Type) decodeSmall(code byte) float64 {
	info, sign := &types[t], byte(1)<<(t.Bits()-1)
	fraction := info.precision - 1
	exponent, significand := int(code&(sign-1)>>fraction), int(code&(1<<fraction-1))
	v := math.Ldexp(float64(significand+min(exponent, 1)<<fraction), max(exponent-1, 0)+info.minExp-fraction)
	switch {
	case t == F8E8M0 && code < 0xff:
		return math.Ldexp(1, int(code)-127)
	case t == F8E5M2 && exponent == 31 && significand == 0:
		v = math.Inf(1)
	case t == F8E8M0, v > info.hi, t.unsignedZero() && code == sign:
		return math.NaN()
	}
	if code&sign != 0 {
		return -v
	}
	return v
}
