package ir

import (
	"cmp"
	"math"

	"hipdnn/tensor"
)

// Op is what a node computes. The kernel IR uses the same scalar operations.
type Op uint8

// The operations. [opTable] says of which kind each is, so their order does not matter.
const (
	OpLoad Op = iota + 1 // the contents of Buffer, from the offsets in Map[0] if there is one
	// OpStore writes its first argument to Buffer, likewise, where Valid holds. With Combine, it adds to what is there.
	// Any other arguments are index tables. With Axes, it is one half of a store that has been cut along that axis.
	OpStore
	OpConst    // Value everywhere
	OpIndex    // Map[0] at each coordinate
	OpView     // the first argument at Map, or Value where Valid fails; any others are index tables
	OpReduce   // reduces Axes with Combine
	OpContract // sums the product of two arguments over Axes: a GEMM
	OpSort     // the least i64 keys along the last axis, ascending; there are as many as its own last dim says
	// OpMerge merges pairs of ascending runs of Run keys. A row is all that has one place along axis 0. The result's
	// rows may be shorter than the argument's, and then hold the first keys.
	OpMerge

	// See attention.go for these.
	OpScores
	OpScoreMatMul
	OpAttention
	OpRowMax
	OpRowSum
	OpScoreSum

	// See delta_rule.go for these.
	OpDeltaRule
	OpChunkedDeltaRule
	OpUnitLowerInverse
	OpFinalState
	OpCheckpoints

	// These are only in kernel IR.
	OpShuffleXor
	OpMaxNumber // the greater of two floats, or the one that is not NaN
	OpHighHalf  // the high 16 bits of an f32 or an i32, as a bf16
	OpAndOr     // (x & mask) | bits, in one instruction
	// OpPermuteBytes picks four of the eight bytes of two words. Its third argument, a constant once the loops are
	// unrolled, has a hexadecimal digit with the number of each.
	OpPermuteBytes
	OpPackedFMA // x*y + z, for each of the two 16-bit floats in three words
	// OpPackHalves rounds two floats to 16 bits each, and gives them as one i32.
	OpPackHalves

	OpCast        // converts as tensor.Type.Round does
	OpMayRound    // the argument, which may be rounded to Storage on its way through memory
	OpMaterialise // the argument, which is sent through memory, with Axes[0] contiguous if there is one
	OpBitcast     // the same bits as another type
	OpAdd
	OpSub
	OpMul
	OpDiv // for integers, truncates, and x/0 is 0
	OpMin // OpMin and OpMax propagate NaN
	OpMax
	OpNeg
	OpAbs
	OpCeil
	OpFloor
	OpRint // to the nearest whole number, or the even one
	OpExp
	OpExp2 // OpExp2 and OpRcp are within 2 units in the last place, and may flush subnormals
	OpRcp
	OpExpm1
	OpLog
	OpLog1p
	OpSqrt
	OpRsqrt
	OpErf
	OpSin
	OpCos
	OpTan
	OpTanh
	OpEq
	OpNe
	OpLt
	OpLe
	OpAnd
	OpOr
	OpNot
	OpBitAnd
	OpBitOr
	OpBitXor
	OpShl // the shifts take counts below the type's bits
	OpShr
	OpSar    // keeps the sign
	OpSelect // condition, value if true, value if false
	opCount
)

// LastKey pads the rows of an [OpSort] or an [OpMerge]. As a constant of the IR, it stands for the greatest i64.
const LastKey float64 = math.MaxInt64

// KeyColumnMask selects the bits of a key that hold its column. The bits to sort by lie above them.
const KeyColumnMask = math.MaxInt32

// class says what kind of operation one is. All but the first two are elementwise: they apply to each element of
// arguments with equal dims. Their class says which types they take and give.
type class uint8

const (
	movement   class = iota // loads, stores, views, constants and the like
	anchor                  // combines many elements
	anyType                 // casts and the like, with rules of their own
	arithmetic              // i32, i64, f32 or f64, to the same
	floating                // f32 or f64, to the same
	comparison              // i32, i64, f32 or f64, to bool
	logical                 // bool to bool
	bitwise                 // i32 or i64, to the same
)

type opInfo struct {
	name  string
	arity int
	class class
	cost  int // roughly, in instructions
	eval  func(x, y float64) float64
}

func unary(f func(float64) float64) func(x, y float64) float64 {
	return func(x, _ float64) float64 { return f(x) }
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

var opTable = [opCount]opInfo{
	OpLoad:             {name: "load"},
	OpStore:            {name: "store", arity: 1},
	OpConst:            {name: "const"},
	OpIndex:            {name: "index", cost: 1},
	OpView:             {name: "view", arity: 1},
	OpReduce:           {name: "reduce", arity: 1, class: anchor},
	OpContract:         {name: "contract", arity: 2, class: anchor},
	OpSort:             {name: "sort", arity: 1, class: anchor},
	OpMerge:            {name: "merge", arity: 1, class: anchor},
	OpScores:           {name: "scores", arity: 2, class: anchor},
	OpScoreMatMul:      {name: "score_matmul", arity: 2, class: anchor},
	OpAttention:        {name: "attention", arity: 3, class: anchor},
	OpRowMax:           {name: "row_max", arity: 1, class: anchor},
	OpRowSum:           {name: "row_sum", arity: 1, class: anchor},
	OpScoreSum:         {name: "score_sum", arity: 1, class: anchor},
	OpDeltaRule:        {name: "delta_rule", arity: deltaArgs, class: anchor},
	OpChunkedDeltaRule: {name: "chunked_delta_rule", arity: chunkedDeltaArgs, class: anchor},
	OpUnitLowerInverse: {name: "unit_lower_inverse", arity: 1, class: anchor},
	OpFinalState:       {name: "final_state", arity: 1, class: anchor},
	OpCheckpoints:      {name: "checkpoints", arity: 2, class: anchor},
	OpBitcast:          {name: "bitcast", arity: 1, class: anyType},
	OpShuffleXor:       {name: "shuffle_xor", arity: 1},
	OpMaxNumber:        {name: "max_number", arity: 2},
	OpHighHalf:         {name: "high_half", arity: 1},
	OpAndOr:            {name: "and_or", arity: 3},
	OpPermuteBytes:     {name: "permute_bytes", arity: 3},
	OpPackedFMA:        {name: "packed_fma", arity: 3},
	OpPackHalves:       {name: "pack_halves", arity: 2},
	OpCast:             {"cast", 1, anyType, 1, func(x, _ float64) float64 { return x }},
	OpMayRound:         {"may_round", 1, floating, 0, func(x, _ float64) float64 { return x }},
	OpMaterialise:      {"materialise", 1, anyType, 0, func(x, _ float64) float64 { return x }},
	OpAdd:              {"add", 2, arithmetic, 1, func(x, y float64) float64 { return x + y }},
	OpSub:              {"sub", 2, arithmetic, 1, func(x, y float64) float64 { return x - y }},
	OpMul:              {"mul", 2, arithmetic, 1, func(x, y float64) float64 { return x * y }},
	OpDiv:              {"div", 2, arithmetic, 8, func(x, y float64) float64 { return x / y }},
	OpMin:              {"min", 2, arithmetic, 1, func(x, y float64) float64 { return min(x, y) }},
	OpMax:              {"max", 2, arithmetic, 1, func(x, y float64) float64 { return max(x, y) }},
	OpNeg:              {"neg", 1, arithmetic, 1, func(x, _ float64) float64 { return -x }},
	OpAbs:              {"abs", 1, arithmetic, 1, unary(math.Abs)},
	OpCeil:             {"ceil", 1, floating, 1, unary(math.Ceil)},
	OpFloor:            {"floor", 1, floating, 1, unary(math.Floor)},
	OpRint:             {"rint", 1, floating, 1, unary(math.RoundToEven)},
	OpExp:              {"exp", 1, floating, 8, unary(math.Exp)},
	OpExp2:             {"exp2", 1, floating, 2, unary(math.Exp2)},
	OpRcp:              {"rcp", 1, floating, 2, func(x, _ float64) float64 { return 1 / x }},
	OpExpm1:            {"expm1", 1, floating, 20, unary(math.Expm1)},
	OpLog:              {"log", 1, floating, 20, unary(math.Log)},
	OpLog1p:            {"log1p", 1, floating, 20, unary(math.Log1p)},
	OpSqrt:             {"sqrt", 1, floating, 8, unary(math.Sqrt)},
	OpRsqrt:            {"rsqrt", 1, floating, 4, func(x, _ float64) float64 { return 1 / math.Sqrt(x) }},
	OpErf:              {"erf", 1, floating, 25, unary(math.Erf)},
	OpSin:              {"sin", 1, floating, 25, unary(math.Sin)},
	OpCos:              {"cos", 1, floating, 25, unary(math.Cos)},
	OpTan:              {"tan", 1, floating, 30, unary(math.Tan)},
	OpTanh:             {"tanh", 1, floating, 20, unary(math.Tanh)},
	OpEq:               {"eq", 2, comparison, 1, func(x, y float64) float64 { return truth(x == y) }},
	OpNe:               {"ne", 2, comparison, 1, func(x, y float64) float64 { return truth(x != y) }},
	OpLt:               {"lt", 2, comparison, 1, func(x, y float64) float64 { return truth(x < y) }},
	OpLe:               {"le", 2, comparison, 1, func(x, y float64) float64 { return truth(x <= y) }},
	OpAnd:              {"and", 2, logical, 1, func(x, y float64) float64 { return min(x, y) }},
	OpOr:               {"or", 2, logical, 1, func(x, y float64) float64 { return max(x, y) }},
	OpNot:              {"not", 1, logical, 1, func(x, _ float64) float64 { return 1 - x }},
	OpBitAnd:           {name: "bitand", arity: 2, class: bitwise, cost: 1},
	OpBitOr:            {name: "bitor", arity: 2, class: bitwise, cost: 1},
	OpBitXor:           {name: "bitxor", arity: 2, class: bitwise, cost: 1},
	OpShl:              {name: "shl", arity: 2, class: bitwise, cost: 1},
	OpShr:              {name: "shr", arity: 2, class: bitwise, cost: 1},
	OpSar:              {name: "sar", arity: 2, class: bitwise, cost: 1},
	OpSelect:           {name: "select", arity: 3, class: anyType, cost: 1},
}

func (op Op) String() string { return opTable[op].name }

// IsElementwise reports whether op works element by element.
func (op Op) IsElementwise() bool { return opTable[op].class != movement && !op.IsAnchor() }

// IsAnchor reports whether op combines many elements, and so decides how its kernel spreads them over threads.
func (op Op) IsAnchor() bool { return opTable[op].class == anchor }

// Arity returns the number of op's arguments, without any index tables or block scales.
func (op Op) Arity() int { return opTable[op].arity }

// Cost estimates the instructions that op takes for one element.
func (op Op) Cost() int { return opTable[op].cost }

// ResultType returns the type that an elementwise operation other than a cast gives, from the type of its
// last argument.
func (op Op) ResultType(arg tensor.Type) tensor.Type {
	if opTable[op].class == comparison {
		return tensor.Bool
	}
	return arg
}

// Eval applies an elementwise operation other than a bitcast to constants, giving a value of type t. Integer arithmetic
// wraps. For an i64 beyond 2^53, which a float64 cannot hold, there is [Op.EvalInteger].
func (op Op) Eval(t tensor.Type, args ...float64) float64 {
	x, y := args[0], args[len(args)-1]
	switch class := opTable[op].class; {
	case op == OpSelect && x != 0:
		return args[1]
	case op == OpSelect:
		return y
	case !t.IsFloat() && (class == arithmetic || class == bitwise):
		return float64(op.EvalInteger(t, int64(x), int64(y)))
	}
	return t.Round(opTable[op].eval(x, y))
}

// EvalInteger applies arithmetic, a comparison or a function of bits to operands of type t. One that takes a single
// operand ignores y.
func (op Op) EvalInteger(t tensor.Type, x, y int64) int64 {
	unused := 64 - t.Bits() // shifting left and back by this wraps to the type
	var result int64
	switch op {
	case OpAdd:
		result = x + y
	case OpSub:
		result = x - y
	case OpMul:
		result = x * y
	case OpDiv:
		if y != 0 {
			result = x / y
		}
	case OpMin:
		result = min(x, y)
	case OpMax:
		result = max(x, y)
	case OpNeg:
		result = -x
	case OpAbs:
		result = max(x, -x)
	case OpBitAnd:
		result = x & y
	case OpBitOr:
		result = x | y
	case OpBitXor:
		result = x ^ y
	case OpShl:
		result = x << uint64(y)
	case OpShr:
		result = int64(uint64(x) << unused >> unused >> uint64(y))
	case OpSar:
		result = x >> uint64(y)
	default:
		return int64(opTable[op].eval(float64(cmp.Compare(x, y)), 0))
	}
	return result << unused >> unused
}

// Identity returns the value that a reduction by op starts from.
func (op Op) Identity(t tensor.Type) float64 {
	switch op {
	case OpMul:
		return 1
	case OpMin:
		return t.Round(math.Inf(1))
	case OpMax:
		return t.Round(math.Inf(-1))
	default:
		return 0
	}
}
