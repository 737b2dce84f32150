package verify

import (
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// function is the definition of a pointwise mode, and what its computation may cost in accuracy.
type function struct {
	real    func(x, y float64) float64
	integer func(x, y int64) int64 // where the mode has a form for integers, whose result then wraps
	// selects says that its result is exact, so that integers take their own form whatever the compute type.
	selects bool

	roundings float64
	// magnitude is what the roundings are relative to, where that may exceed the result.
	magnitude func(x, y, result float64) float64
	// breaks says that the function may jump or turn back between the ends of its inputs' ranges.
	breaks func(x, y bounded) bool
	// wave says that it swings between -1 and 1 with a slope of at most 1, so that the ends of a range say little.
	wave bool
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func parameter(p *float32, otherwise float64) float64 {
	if p == nil {
		return otherwise
	}
	return float64(*p)
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func (b bounded) mayBe(v float64) bool { return b.bound > 0 && !(math.Abs(b.value-v) > b.bound) }

// farthest returns the end of b's range that lies farthest from 0.
func (b bounded) farthest() float64 { return b.value + math.Copysign(b.bound, b.value) }

// Library functions are within 4 units in the last place, or 8 roundings. Formulas have a few of them.
const libraryRoundings, formulaRoundings = 8, 24

func exact(f func(x, y float64) float64) function { return function{real: f} }

func library(f func(float64) float64) function {
	return function{real: func(x, _ float64) float64 { return f(x) }, roundings: libraryRoundings}
}

// ordering is a comparison or a choice, with one definition for floats and for integers.
func ordering(exact func(x, y float64) float64, integer func(x, y int64) int64) function {
	return function{real: exact, integer: integer, selects: true}
}

// relation holds where the sign of x - y is one of some.
func relation(less, equal, greater bool) function {
	return ordering(
		func(x, y float64) float64 {
			unordered := less && greater && (math.IsNaN(x) || math.IsNaN(y))
			return truth(less && x < y || equal && x == y || greater && x > y || unordered)
		},
		func(x, y int64) int64 { return int64(truth(less && x < y || equal && x == y || greater && x > y)) })
}

// activation is a formula whose terms are as large as its input.
func activation(f func(x float64) float64) function {
	return function{
		real: func(x, _ float64) float64 { return f(x) }, roundings: formulaRoundings,
		magnitude: func(x, _, result float64) float64 { return math.Abs(result) + min(math.Abs(x), 4) },
	}
}

// gradient multiplies by a derivative whose terms are about 1.
func gradient(derivative func(x float64) float64) function {
	return function{
		real: func(dy, x float64) float64 { return dy * derivative(x) }, roundings: formulaRoundings,
		magnitude: func(dy, _, result float64) float64 { return math.Abs(result) + 4*math.Abs(dy) },
		breaks: func(dy, x bounded) bool {
			return math.IsInf(dy.value, 0) && math.Abs(derivative(x.value)) < 1e-5+x.bound
		}, // its sign is uncertain
	}
}

func (f function) breaking(breaks func(x, y bounded) bool) function {
	f.breaks = breaks
	return f
}

var (
	xMayBeZero = func(x, _ bounded) bool { return x.mayBe(0) }
	yMayBeZero = func(_, y bounded) bool { return y.mayBe(0) }
	mayBeEqual = func(x, y bounded) bool { return within(x.value, x.bound+y.bound).mayBe(y.value) }
	anyMayBe0  = func(x, y bounded) bool { return x.mayBe(0) || y.mayBe(0) }
)

func geluInner(x float64) float64 { return math.Sqrt(2/math.Pi) * (x + 0.044715*x*x*x) }

var functions = map[ops.PointwiseMode]function{
	ops.ModeAbs: {
		real: func(x, _ float64) float64 { return math.Abs(x) }, integer: func(x, _ int64) int64 { return max(x, -x) },
	},
	ops.ModeNeg: {real: func(x, _ float64) float64 { return -x }, integer: func(x, _ int64) int64 { return -x }},
	ops.ModeAdd: {
		real: func(x, y float64) float64 { return x + y }, integer: func(x, y int64) int64 { return x + y },
		roundings: 1,
	},
	ops.ModeSub: {
		real: func(x, y float64) float64 { return x - y }, integer: func(x, y int64) int64 { return x - y },
		roundings: 1,
	},
	ops.ModeMul: {
		real: func(x, y float64) float64 { return x * y }, integer: func(x, y int64) int64 { return x * y },
		roundings: 1,
	},
	ops.ModeAddSquare: {
		real:      func(x, y float64) float64 { return x + y*y },
		integer:   func(x, y int64) int64 { return x + y*y },
		roundings: 2, magnitude: func(x, y, _ float64) float64 { return math.Abs(x) + y*y },
	},
	ops.ModeDiv: {
		real: func(x, y float64) float64 { return x / y }, roundings: 2, breaks: yMayBeZero,
		integer: func(x, y int64) int64 {
			if y == 0 {
				return 0
			}
			return x / y
		},
	},
	ops.ModeCeil:  exact(func(x, _ float64) float64 { return math.Ceil(x) }),
	ops.ModeFloor: exact(func(x, _ float64) float64 { return math.Floor(x) }),
	ops.ModeMax: ordering(func(x, y float64) float64 { return max(x, y) },
		func(x, y int64) int64 { return max(x, y) }),
	ops.ModeMin: ordering(func(x, y float64) float64 { return min(x, y) },
		func(x, y int64) int64 { return min(x, y) }),
	ops.ModeCmpEq:      relation(false, true, false).breaking(mayBeEqual),
	ops.ModeCmpNeq:     relation(true, false, true).breaking(mayBeEqual),
	ops.ModeCmpGe:      relation(false, true, true),
	ops.ModeCmpGt:      relation(false, false, true),
	ops.ModeCmpLe:      relation(true, true, false),
	ops.ModeCmpLt:      relation(true, false, false),
	ops.ModeLogicalAnd: exact(func(x, y float64) float64 { return truth(x != 0 && y != 0) }).breaking(anyMayBe0),
	ops.ModeLogicalOr:  exact(func(x, y float64) float64 { return truth(x != 0 || y != 0) }).breaking(anyMayBe0),
	ops.ModeLogicalNot: exact(func(x, _ float64) float64 { return truth(x == 0) }).breaking(xMayBeZero),
	ops.ModeErf:        library(math.Erf),
	ops.ModeExp:        library(math.Exp),
	ops.ModeLog:        library(math.Log),
	ops.ModeSqrt:       library(math.Sqrt),
	ops.ModeTanh:       library(math.Tanh),
	ops.ModeSigmoid:    {real: func(x, _ float64) float64 { return sigmoid(x) }, roundings: formulaRoundings},
	ops.ModeRsqrt:      library(func(x float64) float64 { return 1 / math.Sqrt(x) }),
	ops.ModeReciprocal: library(func(x float64) float64 { return 1 / x }).breaking(xMayBeZero),
	// Go's own sine and tangent lose the low bits of their argument near a root.
	ops.ModeSin: {
		real: func(x, _ float64) float64 { return math.Sin(x) }, roundings: libraryRoundings, wave: true,
		magnitude: func(x, _, _ float64) float64 { return min(math.Abs(x), 1) },
	},
	ops.ModeTan: {
		real: func(x, _ float64) float64 { return math.Tan(x) }, roundings: libraryRoundings,
		magnitude: func(x, _, t float64) float64 { return math.Abs(t) + min(math.Abs(x), 1)*(1+t*t) },
		breaks:    func(x, _ bounded) bool { return within(math.Cos(x.value), x.bound).mayBe(0) },
	},
	ops.ModeGELU:     activation(func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }),
	ops.ModeGELUTanh: activation(func(x float64) float64 { return x * sigmoid(2*geluInner(x)) }),
	ops.ModeGELUBwd: gradient(func(x float64) float64 {
		return math.Erfc(-x/math.Sqrt2)/2 + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi)
	}),
	ops.ModeGELUTanhBwd: gradient(func(x float64) float64 {
		u := 2 * geluInner(x) // (1 + tanh) / 2 is a sigmoid, which does not cancel in the tail
		return sigmoid(u) * (1 + 2*x*sigmoid(-u)*math.Sqrt(2/math.Pi)*(1+3*0.044715*x*x))
	}),
	ops.ModeSigmoidBwd: gradient(func(x float64) float64 { return sigmoid(x) * sigmoid(-x) }),
	ops.ModeTanhBwd:    gradient(func(x float64) float64 { return 1 - math.Tanh(x)*math.Tanh(x) }),
}

// define returns the function of a node, with its parameters applied.
func define(op *ops.PointwiseOp) function {
	lower, upper, slope := parameter(op.Lower, 0), parameter(op.Upper, math.Inf(1)), parameter(op.Slope, 0)
	alpha, swish, softplus := parameter(op.ELUAlpha, 1), parameter(op.SwishBeta, 1), parameter(op.SoftplusBeta, 1)
	choose := func(condition bool, a, b float64) float64 {
		if condition {
			return a
		}
		return b
	}
	switch op.Mode {
	case ops.ModeReLU:
		return function{
			real: func(x, _ float64) float64 {
				return choose(x <= lower, choose(slope == 0, 0, slope*(x-lower))+lower, min(x, upper))
			},
			roundings: 3 * truth(slope != 0),
			magnitude: func(_, _, result float64) float64 { return math.Abs(result) + 2*math.Abs(lower) },
		}
	case ops.ModeReLUBwd:
		return function{roundings: 1, real: func(dy, x float64) float64 {
			return dy * choose(x <= lower, slope, truth(!(x > upper)))
		}}
	case ops.ModeELU:
		return library(func(x float64) float64 { return choose(x > 0, x, alpha*math.Expm1(x)) })
	case ops.ModeELUBwd:
		return gradient(func(x float64) float64 { return choose(x > 0, 1, alpha*math.Exp(x)) })
	case ops.ModeSwish:
		return activation(func(x float64) float64 { return x * sigmoid(swish*x) })
	case ops.ModeSwishBwd:
		return gradient(func(x float64) float64 { return sigmoid(swish*x) * (1 + swish*x*sigmoid(-swish*x)) })
	case ops.ModeSoftplus:
		return activation(func(x float64) float64 {
			return choose(softplus*x > 40, x, math.Log1p(math.Exp(softplus*x))/softplus)
		})
	case ops.ModeSoftplusBwd:
		return gradient(func(x float64) float64 { return sigmoid(softplus * x) })
	default:
		return functions[op.Mode]
	}
}

// apply evaluates f at the exact inputs and at the ends of their ranges.
func (f *function) apply(a arithmetic, x, y bounded) bounded {
	if a.integer() && f.integer != nil {
		out := a.wrap(f.integer(x.integer(), y.integer()))
		if x.bound+y.bound > 0 {
			// Unless it wraps, the integer result lies within 1 of the real one.
			unwrapped := f.apply(arithmetic{kind: tensor.F64}, x, y)
			out.bound = math.Ceil(unwrapped.bound)
			if !(math.Abs(unwrapped.value)+out.bound < math.Ldexp(1, min(a.integerBits, 53)-1)-1) {
				out.bound = math.Inf(1)
			}
		}
		return out
	}
	out := bounded{value: f.real(x.value, y.value)}
	if x.bound+y.bound > 0 {
		for _, dx := range []float64{x.bound, -x.bound}[:1+int(truth(x.bound > 0))] {
			for _, dy := range []float64{y.bound, -y.bound}[:1+int(truth(y.bound > 0))] {
				out.bound = max(out.bound, distance(f.real(x.value+dx, y.value+dy), out.value))
			}
		}
		if f.wave {
			out.bound = min(x.bound, 2)
		} else if y.mayBe(0) { // a derivative may peak there
			out.bound = max(out.bound, distance(f.real(x.farthest(), 0), out.value))
		}
	}
	if math.IsInf(x.bound+y.bound, 1) || f.breaks != nil && f.breaks(x, y) {
		out.bound = math.Inf(1)
	}
	magnitude := math.Abs(out.value) + out.bound
	if f.magnitude != nil {
		magnitude = f.magnitude(x.farthest(), y.farthest(), out.value) + out.bound
	}
	return a.result(out, f.roundings, magnitude)
}

// selected returns x where the condition holds and otherwise y, or a range over both where it may go either way.
func selected(x, y, condition bounded) bounded {
	if condition.value == 0 {
		x, y = y, x
	}
	if condition.mayBe(0) {
		x.bound = max(x.bound, distance(x.value, y.value)+y.bound)
	}
	return x
}

func (e *evaluation) pointwise(op *ops.PointwiseOp) *values {
	dims, inputs, f := op.Out.Dims, e.node.Inputs(), define(op)
	a := e.arithmetic(inputs...)
	if f.selects && !slices.ContainsFunc(inputs, func(t *ops.Tensor) bool { return t.Type.IsFloat() }) {
		a.integerBits = 64
	}
	var readers [3]func(i int) bounded
	for n := range readers {
		readers[n] = func(int) bounded { return bounded{} }
		if n < len(inputs) {
			readers[n] = e.tensors[inputs[n]].broadcast(dims)
		}
	}
	element := func(i int) bounded { return f.apply(a, readers[0](i), readers[1](i)) }
	switch op.Mode {
	case ops.ModeBinarySelect:
		element = func(i int) bounded { return selected(readers[0](i), readers[1](i), readers[2](i)) }
	case ops.ModeIdentity:
		element = readers[0]
		if op.In0.Type.IsLong() && op.Out.Type.IsLong() && op.In0.Type != op.Out.Type {
			element = func(i int) bounded { return readers[0](i).reinterpreted(op.Out.Type) }
		}
	case ops.ModeGenIndex:
		step := tensor.Packed(dims)[*op.Axis]
		element = func(i int) bounded { return bounded{value: float64(i / step % dims[*op.Axis])} }
	default:
	}
	return &values{dims: dims, cost: stepCost + e.inputCost(), at: element}
}

// reinterpreted gives the bits of a 64-bit integer the other signedness.
func (b bounded) reinterpreted(t tensor.Type) bounded {
	out := fromInteger(b.integer())
	if t == tensor.U64 {
		out = bounded{value: float64(uint64(b.integer()))}
		out.rest = b.integer() - out.integer()
	}
	if b.bound > 0 {
		out.bound = math.Inf(1)
	}
	return out
}
