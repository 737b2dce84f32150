package onnx

import (
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// Integers are computed in signed ones of 32 or 64 bits, and each operator's result then wraps to its own type. This
// file holds what needs more than that, most of all uint64, which is held as its bits.

// ordersIntegers names the operators that depend on nothing but the order of their inputs.
var ordersIntegers = map[string]bool{
	"Less": true, "Greater": true, "LessOrEqual": true, "GreaterOrEqual": true, "Max": true, "Min": true, "Clip": true,
	"ReduceMax": true, "ReduceMin": true, "ArgMax": true, "ArgMin": true, "TopK": true,
}

// flipped inverts the top bit of a uint64, which turns its order into that of an int64, and back.
func (v *value) flipped() *value {
	if v == nil || v.kind != kindUint64 {
		return v
	}
	out := v.add(float64(math.MinInt64))
	out.kind = kindUint64
	return out
}

func (n *node) inUnsignedOrder(op operator) {
	for i, v := range n.inputs {
		n.inputs[i] = v.flipped()
	}
	n.set(0, op.apply(n))
	for i, v := range n.results {
		n.results[i] = v.flipped()
	}
}

func (v *value) unsignedAsDouble() *value {
	const half = 32
	return v.math(ops.FuncShiftRight,
		half).cast(tensor.F64).mul(1 << half).add(v.math(ops.FuncBitAnd, 1<<half-1).cast(tensor.F64))
}

// divide truncates integers. That of a uint64 halves it first, and then corrects the quotient by at most 1.
func divide(x, y *value) *value {
	if x.kind != kindUint64 {
		return x.div(y)
	}
	quotient := x.math(ops.FuncShiftRight, 1).div(y).mul(2).unless(y.less(0), 0)
	rest := x.sub(quotient.mul(y)).result(kindUint64)
	return quotient.add(rest.flipped().test(ops.ModeCmpGe, y.flipped()).cast(tensor.I64))
}

// integerRemainder has the dividend's sign, or if it is floored, the divisor's.
func integerRemainder(x, y *value, floored bool) *value {
	rest := x.sub(divide(x, y).mul(y))
	if !floored || x.kind.info().unsigned {
		return rest
	}
	return rest.unless(rest.differs(0).and(rest.less(0).differs(y.less(0))), rest.add(y))
}

func bitShift(n *node) *value {
	direction := ops.FuncShiftLeft
	if n.choice("direction", "LEFT", "RIGHT") == "RIGHT" {
		direction = ops.FuncShiftRight
	}
	x, count := n.in(0), n.in(1)
	return x.math(direction, count).where(count.within(x.kind.info().bits), 0)
}

// wholePower multiplies out a power whose exponent, an int64, has at most so many bits. It is exact wherever the result
// is.
func wholePower(base, exponent *value, bits int) *value {
	product := base.operand(1)
	for bit := range bits {
		product = product.unless(exponent.math(ops.FuncBitAnd, 1<<bit).differs(0), product.mul(base))
		base = base.square()
	}
	return product
}

// integerPower wraps, and truncates the fraction that a negative exponent gives.
func integerPower(x, y *value) *value {
	const bits = 7 // beyond which only 0, 1 and -1 do not overflow
	base, exponent := x.cast(tensor.I64), y.cast(tensor.I64)
	size := exponent.abs()
	size = size.unless(size.more(1<<bits-1), size.math(ops.FuncBitAnd, 1).add(1<<bits-2))
	return wholePower(base, size, bits).unless(exponent.less(0).and(base.abs().differs(1)), 0)
}
