package llvm

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/llir/llvm/ir/constant"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"
	"github.com/llir/llvm/ir/value"

	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/tensor"
)

// storage returns the type of an element in memory. llir has no bfloat, so that is its bits. A boolean is a
// byte there, and an i1 as a value.
func storage(t tensor.Type) types.Type {
	switch t {
	case tensor.F16:
		return types.Half
	case tensor.F32:
		return types.Float
	case tensor.F64:
		return types.Double
	}
	return bitsOf(t)
}

func bitsOf(t tensor.Type) *types.IntType { return types.NewInt(uint64(8 * t.Size())) }

func (f *function) stored(v value.Value) value.Value {
	if v.Type().Equal(types.I1) {
		return f.NewZExt(v, types.I8)
	}
	return v
}

func number(t tensor.Type, v float64) constant.Constant {
	if t == tensor.Bool {
		return constant.NewBool(v != 0)
	}
	if !t.IsFloat() && !t.IsLong() {
		return constant.NewInt(bitsOf(t), int64(v))
	}
	if kind, ok := storage(t).(*types.FloatType); ok && v == math.Trunc(v) && math.Abs(v) < 1000 && !math.Signbit(v) {
		return constant.NewFloat(kind, v)
	}
	// Other values are given as bits, which no printing can round.
	var bytes [8]byte
	t.Encode(bytes[:], v)
	unused := 64 - 8*t.Size()
	return constant.NewBitCast(constant.NewInt(bitsOf(t), int64(binary.LittleEndian.Uint64(bytes[:]))<<unused>>unused),
		storage(t))
}

func (f *function) value(v *kernel.Value) value.Value {
	if v.Name != "" {
		return f.values[v]
	}
	return f.compute(v)
}

func (f *function) compute(v *kernel.Value) value.Value {
	args := make([]value.Value, len(v.Args))
	for i, a := range v.Args {
		args[i] = f.value(a)
	}
	switch v.Op {
	case ir.OpConst:
		return number(v.Type, v.Const)
	case ir.OpLoad:
		x := f.load(v.Ref, storage(v.Type), v.Type.Size()/v.Ref.Mem.Type.Size())
		if v.Type == tensor.Bool {
			return f.NewICmp(enum.IPredNE, x, constant.NewInt(types.I8, 0))
		}
		return x
	case ir.OpIndex:
		if v.Type == tensor.Bool {
			return f.holds(v.Guard)
		}
		return f.resize(f.index(v.Ref.Index), types.I32)
	case ir.OpShuffleXor:
		return f.shuffle(v.Type, args[0], v.LaneMask)
	case ir.OpMaxNumber:
		return f.call("llvm.maxnum.f32", types.Float, args...)
	case ir.OpHighHalf:
		return f.NewTrunc(f.NewLShr(f.NewBitCast(args[0], types.I32), i32(16)), types.I16)
	case ir.OpAndOr:
		return f.NewOr(f.NewAnd(args[0], args[1]), args[2])
	case ir.OpPermuteBytes:
		return f.permuteBytes(args[0], args[1], args[2])
	case ir.OpPackedFMA:
		pair := vector(types.Half, 2)
		sum := f.call("llvm.fma.v2f16", pair, f.NewBitCast(args[0], pair), f.NewBitCast(args[1], pair),
			f.NewBitCast(args[2], pair))
		return f.NewBitCast(sum, types.I32)
	case ir.OpCast:
		return f.cast(v.Type, v.Args[0].Type, args[0])
	case ir.OpBitcast:
		return f.NewBitCast(args[0], storage(v.Type))
	case ir.OpSelect:
		return f.NewSelect(args[0], args[1], args[2])
	}
	if kind := v.Args[0].Type; kind.IsFloat() {
		return f.floating(v.Op, kind, args[0], args[len(args)-1])
	}
	return f.integer(v.Op, args[0], args[len(args)-1])
}

// dppControls gives the DPP_CTRL field for the lane masks that DPP can do: quad_perm:[1,0,3,2], quad_perm:[2,3,0,1] and
// row_ror:8. See "Data Parallel Processing" in AMD's ISA guides.
var dppControls = map[int]int{1: 0xb1, 2: 0x4e, 8: 0x128}

// shuffle reads a value from the lane with the number lane ^ mask, a word at a time.
func (f *function) shuffle(t tensor.Type, x value.Value, mask int) value.Value {
	count := t.Size() / wordBytes
	var words value.Value = f.NewBitCast(x, types.NewVector(uint64(count), types.I32))
	for i := range count {
		words = f.NewInsertElement(words, f.shuffleWord(f.NewExtractElement(words, i32(i)), mask), i32(i))
	}
	return f.NewBitCast(words, x.Type())
}

func (f *function) shuffleWord(word value.Value, mask int) value.Value {
	const (
		allRows, allBanks = 0xf, 0xf
		// In its bit mode, ds_swizzle_b32 works within 32 lanes, and takes an and mask in bits 0-4 and an xor mask from
		// bit 10.
		swizzleLanes, swizzleXorShift = 32, 10
		laneToByteShift               = 2 // ds_bpermute_b32 takes the lane as a byte address
	)
	if control, ok := dppControls[mask]; ok {
		return f.call("llvm.amdgcn.update.dpp.i32", types.I32,
			constant.NewUndef(types.I32), word, i32(control), i32(allRows), i32(allBanks), constant.True)
	}
	if mask == halfWave && f.module.chip.WaveSize == 2*halfWave {
		const firstEight, lastEight = 0x76543210, 0xfedcba98 - 1<<32 // each lane reads its own place in the other half
		return f.call("llvm.amdgcn.permlanex16", types.I32, word, word, i32(firstEight), i32(lastEight),
			constant.False, constant.False)
	}
	if mask < swizzleLanes {
		return f.call("llvm.amdgcn.ds.swizzle", types.I32, word, i32(mask<<swizzleXorShift|(swizzleLanes-1)))
	}
	return f.call("llvm.amdgcn.ds.bpermute", types.I32, f.NewShl(f.NewXor(f.thread, i32(mask)), i32(laneToByteShift)),
		word)
}

var integerPredicates = map[ir.Op]enum.IPred{
	ir.OpEq: enum.IPredEQ, ir.OpNe: enum.IPredNE, ir.OpLt: enum.IPredSLT, ir.OpLe: enum.IPredSLE,
}

func (f *function) integer(op ir.Op, x, y value.Value) value.Value {
	kind, _ := x.Type().(*types.IntType)
	small := func(k int64) value.Value { return constant.NewInt(kind, k) }
	switch op {
	case ir.OpAdd:
		return f.NewAdd(x, y)
	case ir.OpSub:
		return f.NewSub(x, y)
	case ir.OpMul:
		return f.NewMul(x, y)
	case ir.OpNeg:
		return f.NewSub(small(0), x)
	case ir.OpDiv: // by 0 and -1, which could trap, the product is the result that is wanted
		special := f.NewICmp(enum.IPredULT, f.NewAdd(y, small(1)), small(2))
		return f.NewSelect(special, f.NewMul(x, y), f.NewSDiv(x, f.NewSelect(special, small(1), y)))
	case ir.OpAbs:
		return f.call(fmt.Sprint("llvm.abs.", kind), kind, x, constant.False)
	case ir.OpMin, ir.OpMax:
		return f.call(fmt.Sprintf("llvm.s%v.%v", op, kind), kind, x, y)
	case ir.OpAnd, ir.OpBitAnd:
		return f.NewAnd(x, y)
	case ir.OpOr, ir.OpBitOr:
		return f.NewOr(x, y)
	case ir.OpBitXor:
		return f.NewXor(x, y)
	case ir.OpShl:
		return f.NewShl(x, y)
	case ir.OpShr:
		return f.NewLShr(x, y)
	case ir.OpSar:
		return f.NewAShr(x, y)
	case ir.OpNot:
		return f.NewXor(x, constant.True)
	}
	return f.NewICmp(integerPredicates[op], x, y)
}

var (
	mayFuse     = []enum.FastMathFlag{enum.FastMathFlagContract}
	comparisons = map[ir.Op]enum.FPred{
		ir.OpEq: enum.FPredOEQ, ir.OpNe: enum.FPredUNE, ir.OpLt: enum.FPredOLT, ir.OpLe: enum.FPredOLE,
	}
	// What LLVM itself expands accurately needs no device library, which takes time to link.
	intrinsics = map[ir.Op]string{
		ir.OpAbs: "fabs", ir.OpCeil: "ceil", ir.OpFloor: "floor", ir.OpRint: "rint", ir.OpSqrt: "sqrt",
	}
	f32Intrinsics = map[ir.Op]string{ir.OpExp: "exp", ir.OpLog: "log", ir.OpExp2: "amdgcn.exp2", ir.OpRcp: "amdgcn.rcp"}
)

// winningPredicates says when the first operand of a minimum or a maximum is the result.
var winningPredicates = map[ir.Op]enum.FPred{ir.OpMin: enum.FPredOLT, ir.OpMax: enum.FPredOGT}

func (f *function) floating(op ir.Op, t tensor.Type, x, y value.Value) value.Value {
	if predicate, ok := comparisons[op]; ok {
		return f.NewFCmp(predicate, x, y)
	}
	switch {
	case op == ir.OpAdd:
		v := f.NewFAdd(x, y)
		v.FastMathFlags = mayFuse
		return v
	case op == ir.OpSub:
		v := f.NewFSub(x, y)
		v.FastMathFlags = mayFuse
		return v
	case op == ir.OpMul:
		v := f.NewFMul(x, y)
		v.FastMathFlags = mayFuse
		return v
	case op == ir.OpDiv:
		return f.NewFDiv(x, y)
	case op == ir.OpNeg:
		return f.NewFNeg(x)
	case op == ir.OpMin, op == ir.OpMax:
		wins := f.NewFCmp(winningPredicates[op], x, y)
		return f.NewSelect(f.NewOr(wins, f.NewFCmp(enum.FPredUNO, x, x)), x, y)
	case intrinsics[op] != "":
		return f.call(fmt.Sprintf("llvm.%s.%v", intrinsics[op], t), x.Type(), x)
	case t == tensor.F32 && f32Intrinsics[op] != "":
		return f.call(fmt.Sprintf("llvm.%s.%v", f32Intrinsics[op], t), x.Type(), x)
	case op == ir.OpRcp:
		return f.NewFDiv(number(t, 1), x)
	}
	return f.call(fmt.Sprintf("__ocml_%v_%v", op, t), x.Type(), x)
}

// cast converts as tensor.Type.Round does. The 16-bit types convert through f32, and the narrow integers through i32.
func (f *function) cast(to, from tensor.Type, x value.Value) value.Value {
	switch {
	case to == from:
		return x
	case from == tensor.F16:
		return f.cast(to, tensor.F32, f.NewFPExt(x, types.Float))
	case from == tensor.BF16:
		return f.cast(to, tensor.F32, f.NewBitCast(f.NewShl(f.NewZExt(x, types.I32), i32(16)), types.Float))
	case from.Size() <= 2 && to.IsHalf(): // which is exact in f32
		return f.cast(to, tensor.F32, f.cast(tensor.F32, from, x))
	case from == tensor.I8, from == tensor.I16:
		return f.cast(to, tensor.I32, f.NewSExt(x, types.I32))
	case from.Size() <= 2:
		return f.cast(to, tensor.I32, f.NewZExt(x, types.I32))
	case to.IsHalf() && from != tensor.F32:
		return f.cast(to, tensor.F32, f.roundToOdd(f.cast(tensor.F64, from, x)))
	case to == tensor.F16:
		return f.NewFPTrunc(x, types.Half)
	case to == tensor.BF16:
		return f.roundToBF16(x)
	case to == tensor.Bool && from.IsFloat():
		return f.floating(ir.OpNe, from, x, number(from, 0))
	case to == tensor.Bool:
		return f.integer(ir.OpNe, x, constant.NewInt(bitsOf(from), 0))
	case to.IsFloat() && !from.IsFloat():
		return f.NewSIToFP(x, storage(to))
	case to == tensor.F64:
		return f.NewFPExt(x, types.Double)
	case to == tensor.F32:
		return f.NewFPTrunc(x, types.Float)
	case from.IsFloat() && to.Size() > 2:
		return f.call(fmt.Sprintf("llvm.fptosi.sat.%v.%v", to, from), bitsOf(to), x)
	case from.IsFloat():
		return f.cast(to, tensor.I32, f.cast(tensor.I32, from, x))
	case to == tensor.I64:
		return f.NewSExt(x, types.I64)
	}
	lo, hi := to.Limits()
	limit := func(name string, x value.Value, bound float64) value.Value {
		return f.call(fmt.Sprintf("llvm.s%s.%v", name, from), x.Type(), x, constant.NewInt(bitsOf(from), int64(bound)))
	}
	return f.NewTrunc(limit("min", limit("max", x, lo), hi), bitsOf(to))
}

// roundToOdd narrows an f64 to f32 so that rounding the result to 16 bits gives what rounding x would.
func (f *function) roundToOdd(x value.Value) value.Value {
	near := f.NewFPTrunc(x, types.Float)
	back := f.NewFPExt(near, types.Double)
	magnitude := func(v value.Value) value.Value { return f.floating(ir.OpAbs, tensor.F64, v, v) }
	grew := f.NewZExt(f.NewFCmp(enum.FPredOGT, magnitude(back), magnitude(x)), types.I32)
	inexact := f.NewZExt(f.NewFCmp(enum.FPredUNE, back, x), types.I32)
	return f.NewBitCast(f.NewOr(f.NewSub(f.NewBitCast(near, types.I32), grew), inexact), types.Float)
}

func (f *function) roundToBF16(x value.Value) value.Value {
	const quietNaN, almostHalf = 0x7fc0, 0x7fff
	if f.module.chip.ConvertsBF16 {
		return f.NewBitCast(f.NewFPTrunc(x, bfloat), types.I16)
	}
	bits := f.NewBitCast(x, types.I32)
	odd := f.NewAnd(f.NewLShr(bits, i32(16)), i32(1))
	rounded := f.NewLShr(f.NewAdd(f.NewAdd(bits, i32(almostHalf)), odd), i32(16))
	return f.NewTrunc(f.NewSelect(f.NewFCmp(enum.FPredUNO, x, x), i32(quietNaN), rounded), types.I16)
}
