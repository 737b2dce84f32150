package verify

import (
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// bitwise returns a function of two's complement integers. A shift takes its count modulo their bits.
func bitwise(f ops.Function, a arithmetic, x, y bounded) bounded {
	left, right := x.integer(), y.integer()
	count := right & int64(a.integerBits-1)
	var result int64
	switch f {
	case ops.FuncBitAnd:
		result = left & right
	case ops.FuncBitOr:
		result = left | right
	case ops.FuncBitXor:
		result = left ^ right
	case ops.FuncShiftLeft:
		result = left << count
	default:
		result = int64(uint64(left) << (64 - a.integerBits) >> (64 - a.integerBits) >> count)
	}
	out := a.wrap(result)
	if x.bound+y.bound > 0 {
		out.bound = math.Inf(1)
	}
	return out
}

var mathFunctions = map[ops.Function]function{
	ops.FuncCos: {
		real: func(x, _ float64) float64 { return math.Cos(x) }, roundings: libraryRoundings, wave: true,
		magnitude: func(_, _, _ float64) float64 { return 1 },
	},
	ops.FuncRound: exact(func(x, _ float64) float64 { return math.RoundToEven(x) }),
	ops.FuncExpm1: library(math.Expm1),
	ops.FuncLog1p: library(math.Log1p),
}

func (e *evaluation) math(op *ops.MathOp) *values {
	f, a := mathFunctions[op.Function], e.arithmetic(op.A)
	readA := e.tensors[op.A].broadcast(op.Y.Dims)
	element := func(i int) bounded { return f.apply(a, readA(i), bounded{}) }
	if op.B != nil {
		a.integerBits = 8 * max(op.A.Type.Size(), op.B.Type.Size(), 4)
		readB := e.tensors[op.B].broadcast(op.Y.Dims)
		element = func(i int) bounded { return bitwise(op.Function, a, readA(i), readB(i)) }
	}
	return &values{dims: op.Y.Dims, cost: stepCost + e.inputCost(), at: element}
}

// bitcast can say nothing of an element whose input is in doubt, or is a NaN, whose bits are the device's choice.
func (e *evaluation) bitcast(op *ops.BitcastOp) *values {
	read := e.tensors[op.X].broadcast(op.Y.Dims)
	return &values{dims: op.Y.Dims, cost: stepCost + e.inputCost(), at: func(i int) bounded {
		x, cell := read(i), tensor.NewArray(op.X.Type, 1)
		x.put(cell, 0)
		cell.Type = op.Y.Type
		y := elementOf(cell, 0)
		if x.bound > 0 || math.IsNaN(x.value) {
			y.bound = math.Inf(1)
		}
		return y
	}}
}
