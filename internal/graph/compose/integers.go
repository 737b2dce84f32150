package compose

import (
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// Integers are computed in signed ones of 32 or 64 bits, and each operator's result then wraps to its own type. This
// file holds what needs more than that, most of all uint64, which is held as its bits.

// Flipped inverts the top bit of a uint64, which turns its order into that of an int64, and back.
func (v *Value) Flipped() *Value {
	if v == nil || v.Kind != Uint64 {
		return v
	}
	out := v.Add(float64(math.MinInt64))
	out.Kind = Uint64
	return out
}

func (v *Value) unsignedAsDouble() *Value {
	const half = 32
	return v.Math(ops.FuncShiftRight,
		half).Cast(tensor.F64).Mul(1 << half).Add(v.Math(ops.FuncBitAnd, 1<<half-1).Cast(tensor.F64))
}

// Divide truncates integers. That of a uint64 halves it first, and then corrects the quotient by at most 1.
func Divide(x, y *Value) *Value {
	if x.Kind != Uint64 {
		return x.Div(y)
	}
	quotient := x.Math(ops.FuncShiftRight, 1).Div(y).Mul(2).Unless(y.Less(0), 0)
	rest := x.Sub(quotient.Mul(y)).Result(Uint64)
	return quotient.Add(rest.Flipped().Test(ops.ModeCmpGe, y.Flipped()).Cast(tensor.I64))
}

// IntegerRemainder has the dividend's sign, or if it is floored, the divisor's.
func IntegerRemainder(x, y *Value, floored bool) *Value {
	rest := x.Sub(Divide(x, y).Mul(y))
	if !floored || x.Kind.Info().Unsigned {
		return rest
	}
	return rest.Unless(rest.Differs(0).And(rest.Less(0).Differs(y.Less(0))), rest.Add(y))
}

// wholePower multiplies out a power whose exponent, an int64, has at most so many bits. It is exact wherever the result
// is.
func wholePower(base, exponent *Value, bits int) *Value {
	product := base.Operand(1)
	for bit := range bits {
		product = product.Unless(exponent.Math(ops.FuncBitAnd, 1<<bit).Differs(0), product.Mul(base))
		base = base.Square()
	}
	return product
}

// integerPower wraps, and truncates the fraction that a negative exponent gives.
func integerPower(x, y *Value) *Value {
	const bits = 7 // beyond which only 0, 1 and -1 do not overflow
	base, exponent := x.Cast(tensor.I64), y.Cast(tensor.I64)
	size := exponent.Abs()
	size = size.Unless(size.More(1<<bits-1), size.Math(ops.FuncBitAnd, 1).Add(1<<bits-2))
	return wholePower(base, size, bits).Unless(exponent.Less(0).And(base.Abs().Differs(1)), 0)
}
