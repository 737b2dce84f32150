package hip

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

func expr(e index.Expr) string { return e.Format("i64") }

func indexType(e index.Expr) string {
	if e.Wide() {
		return "i64"
	}
	return "int"
}

func ref(r kernel.Ref) string {
	if r.Mem.Space == kernel.Argument {
		return r.Mem.Name
	}
	if lane, scalar, immediate := r.Split(); scalar != index.Const(0) {
		return fmt.Sprintf("(%s + (%s) + (%s))[%s]", r.Mem.Name, expr(lane), expr(scalar), expr(immediate))
	} else if lane != r.Index {
		return fmt.Sprintf("(%s + (%s))[%s]", r.Mem.Name, expr(lane), expr(immediate))
	}
	return r.Mem.Name + "[" + expr(r.Index) + "]"
}

func guard(g index.Guard) string {
	if len(g) == 0 {
		return "true"
	}
	parts := make([]string, len(g))
	for i, b := range g {
		text := expr(b.Expr)
		switch lo, _ := b.Expr.Range(); {
		case lo < 0 && (b.Expr.Wide() || b.Size.Wide()):
			text = "u64(" + text + ")"
		case lo < 0: // a negative index wraps to a large one
			text = "u32(" + text + ")"
		case b.Expr.Kind() == index.KindXor:
			text = "(" + text + ")"
		}
		parts[i] = text + " < " + expr(b.Size)
	}
	return strings.Join(parts, " && ")
}

var (
	infix = map[ir.Op]string{
		ir.OpAdd: "+", ir.OpSub: "-", ir.OpMul: "*", ir.OpDiv: "/",
		ir.OpEq: "==", ir.OpNe: "!=", ir.OpLt: "<", ir.OpLe: "<=", ir.OpAnd: "&&", ir.OpOr: "||",
		ir.OpBitAnd: "&", ir.OpBitOr: "|", ir.OpBitXor: "^", ir.OpSar: ">>",
	}
	prefix = map[ir.Op]string{ir.OpNeg: "-", ir.OpNot: "!"}
	// These have wrappers in the prelude, where C++ would overflow, trap, drop a NaN or be slow.
	anyType = map[ir.Op]string{
		ir.OpMin: "minimum", ir.OpMax: "maximum", ir.OpExp2: "fast_exp2", ir.OpRcp: "fast_rcp",
		ir.OpMaxNumber: "__builtin_fmaxf", ir.OpHighHalf: "high_half", ir.OpAndOr: "and_or",
		ir.OpPermuteBytes: "permute_bytes",
	}
	integer = map[ir.Op]string{
		ir.OpAdd: "wrapping_add", ir.OpSub: "wrapping_sub", ir.OpMul: "wrapping_mul", ir.OpDiv: "wrapping_div",
		ir.OpNeg: "wrapping_neg", ir.OpAbs: "wrapping_abs", ir.OpShl: "shift_left", ir.OpShr: "shift_right",
	}
)

func value(v *kernel.Value) string {
	if v.Name != "" {
		return v.Name
	}
	return definition(v)
}

// operand is value, in parentheses where an operator next to it could bind more tightly.
func operand(v *kernel.Value) string {
	text := value(v)
	if v.Name == "" && (infix[v.Op] != "" || v.Op == ir.OpSelect || v.Op == ir.OpIndex || text[0] == '-') {
		return "(" + text + ")"
	}
	return text
}

func call(name string, args ...*kernel.Value) string {
	texts := make([]string, len(args))
	for i, a := range args {
		texts[i] = value(a)
	}
	return name + "(" + strings.Join(texts, ", ") + ")"
}

func definition(v *kernel.Value) string {
	switch op := v.Op; {
	case op == ir.OpConst:
		return constant(v.Type, v.Const)
	case v.ReadsWord():
		return "word_at(&" + ref(v.Ref) + ")"
	case op == ir.OpLoad:
		return ref(v.Ref)
	case op == ir.OpIndex && v.Type == tensor.Bool:
		return guard(v.Guard)
	case op == ir.OpIndex && v.Ref.Index.Wide():
		return "i32(" + expr(v.Ref.Index) + ")"
	case op == ir.OpIndex:
		return expr(v.Ref.Index)
	case op == ir.OpShuffleXor:
		return fmt.Sprintf("shuffle_xor<%d>(%s)", v.LaneMask, value(v.Args[0]))
	case v.Halves != 0:
		return call(op.String()+"_"+v.Halves.String(), v.Args...)
	case op == ir.OpCast:
		return cast(v.Type, v.Args[0].Type, value(v.Args[0]))
	case op == ir.OpBitcast && v.Type.Size() == 1:
		return call(v.Type.String(), v.Args...)
	case op == ir.OpBitcast:
		return call("bit_cast<"+v.Type.String()+">", v.Args...)
	case op == ir.OpSelect:
		return operand(v.Args[0]) + " ? " + operand(v.Args[1]) + " : " + operand(v.Args[2])
	case anyType[op] != "":
		return call(anyType[op], v.Args...)
	case !v.Type.IsFloat() && integer[op] != "":
		return call(integer[op], v.Args...)
	case infix[op] != "":
		return operand(v.Args[0]) + " " + infix[op] + " " + operand(v.Args[1])
	case prefix[op] != "":
		return prefix[op] + operand(v.Args[0])
	}
	name := v.Op.String() // as in the C library
	if v.Op == ir.OpAbs {
		name = "fabs"
	}
	if v.Type == tensor.F32 {
		name += "f"
	}
	return call(name, v.Args...)
}

// cast converts as tensor.Type.Round does. The 16-bit types convert through f32.
func cast(to, from tensor.Type, x string) string {
	lo, hi := to.Limits()
	least, most := from.Limits()
	switch {
	case to == from:
		return x
	case from.IsHalf():
		return cast(to, tensor.F32, "from_"+from.String()+"("+x+")")
	case to.IsHalf() && from.Size() > 2 && from != tensor.F32:
		return cast(to, tensor.F32, "round_to_odd("+x+")")
	case to.IsHalf():
		return "to_" + to.String() + "(" + cast(tensor.F32, from, x) + ")"
	case to.IsFloat(), to == tensor.Bool, lo <= least && most <= hi:
		return to.String() + "(" + x + ")"
	case to == tensor.I64:
		return "saturate_i64(" + x + ")"
	case from.Size() < 4:
		x = "i32(" + x + ")"
	}
	return fmt.Sprintf("%v(saturate(%s, %s, %s))", to, x, constant(tensor.I32, lo), constant(tensor.I32, hi))
}

func constant(t tensor.Type, v float64) string {
	switch {
	case t == tensor.Bool:
		return strconv.FormatBool(v != 0)
	case t == tensor.I32 && v == math.MinInt32:
		return "(-2147483647 - 1)"
	case t == tensor.I32:
		return strconv.Itoa(int(v))
	case t.Size() == 1 && t != tensor.I8, t.IsLong():
		var bits [8]byte
		copy(bits[:], tensor.From(t, []float64{v}).Data)
		return fmt.Sprintf("%v(%du)", t, binary.LittleEndian.Uint64(bits[:]))
	case !t.IsFloat():
		return fmt.Sprintf("%v(%d)", t, int(v))
	case t.IsHalf() && math.Float64bits(v) == 0: // a conversion is inline PTX, which NVRTC cannot fold
		return t.String() + "()"
	case t.Size() == 2, t == tensor.F64 && (math.IsNaN(v) || math.IsInf(v, 0)):
		return cast(t, tensor.F32, constant(tensor.F32, v))
	case math.IsNaN(v):
		return "quiet_nan()"
	case math.IsInf(v, 1):
		return "infinity()"
	case math.IsInf(v, -1):
		return "-infinity()"
	}
	text := strconv.FormatFloat(v, 'g', -1, 8*t.Size())
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	if t == tensor.F32 {
		text += "f"
	}
	return text
}
