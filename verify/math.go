package verify

import (
	"math"

	"hipdnn/ops"
)

func bitwise(f func(x, y int32) int32) function {
	return exact(func(x, y float64) float64 { return float64(f(int32(x), int32(y))) }).breaking(func(x, y bounded) bool { return x.slack+y.slack > 0 })
}

var mathFunctions = map[ops.Function]function{
	ops.FuncCos: {
		real: func(x, _ float64) float64 { return math.Cos(x) }, roundings: libraryRoundings, wave: true,
		magnitude: func(_, _, _ float64) float64 { return 1 },
	},
	ops.FuncRound:  exact(func(x, _ float64) float64 { return math.RoundToEven(x) }),
	ops.FuncExpm1:  library(math.Expm1),
	ops.FuncLog1p:  library(math.Log1p),
	ops.FuncBitAnd: bitwise(func(x, y int32) int32 { return x & y }),
	ops.FuncBitOr:  bitwise(func(x, y int32) int32 { return x | y }),
	ops.FuncBitXor: bitwise(func(x, y int32) int32 { return x ^ y }),
}

func (e *evaluation) math(op *ops.MathOp) *values {
	f, a := mathFunctions[op.Function], e.arithmetic(op.A)
	readA, readB := e.tensors[op.A].broadcast(op.Y.Dims), func(int) bounded { return bounded{} }
	if op.B != nil {
		readB = e.tensors[op.B].broadcast(op.Y.Dims)
	}
	return e.fill(op.Y.Dims, 16, func(i int) bounded { return f.apply(a, readA(i), readB(i)) })
}
