package compose

import (
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// Operand gives a number the type that v computes in. Every operand in this package is a *Value, a float64 or an int.
func (v *Value) Operand(x any) *Value {
	t := v.Held()
	switch {
	case t.Size() == 8:
	case t.IsFloat():
		t = tensor.F32
	default:
		t = tensor.I32
	}
	switch x := x.(type) {
	case int:
		return v.SizeScalar(t, x)
	case float64:
		return v.Scalar(t, x)
	}
	other, _ := x.(*Value)
	return other
}

// Broadcast returns the dims that some others all broadcast to.
func Broadcast(all ...[]int) (dims []int) {
	for _, own := range all {
		dims = append(Ones(max(len(own)-len(dims), 0)), dims...)
		for axis, n := range own {
			at := &dims[len(dims)-len(own)+axis]
			if *at == 1 {
				*at = n
			} else if n != 1 && n != *at {
				Refuse(ops.ErrShape, "the dims %v do not broadcast together", all)
			}
		}
	}
	return dims
}

// elementwise applies a function of package ops to v and other operands.
func (v *Value) elementwise(f func(args ...*ops.Tensor) *ops.Tensor, others ...any) *Value {
	dims, args := v.Dims, []*ops.Tensor{v.T}
	for _, other := range others {
		x := v.Operand(other)
		dims, args = Broadcast(dims, x.Dims), append(args, x.T)
	}
	if slices.Contains(args, nil) {
		return v.Nothing(dims, 0)
	}
	return v.made(f(args...), dims, 0)
}

// Pointwise applies a mode with parameters.
func (v *Value) Pointwise(op ops.PointwiseOp, others ...any) *Value {
	return v.elementwise(func(args ...*ops.Tensor) *ops.Tensor { return ops.PointwiseWith(op, args...) }, others...)
}

// Do applies a pointwise mode.
func (v *Value) Do(mode ops.PointwiseMode, others ...any) *Value {
	return v.Pointwise(ops.PointwiseOp{Mode: mode}, others...)
}

// Test applies a mode that gives booleans.
func (v *Value) Test(mode ops.PointwiseMode, others ...any) *Value {
	out := v.Do(mode, others...)
	out.Kind = Bool
	return out
}

// Math applies a function that hipDNN lacks.
func (v *Value) Math(f ops.Function, others ...any) *Value {
	return v.elementwise(func(args ...*ops.Tensor) *ops.Tensor {
		return ops.Math(f, args[0], append(args, nil)[1])
	}, others...)
}

// Add returns v + x.
func (v *Value) Add(x any) *Value { return v.Do(ops.ModeAdd, x) }

// Sub returns v - x.
func (v *Value) Sub(x any) *Value { return v.Do(ops.ModeSub, x) }

// Mul returns v * x.
func (v *Value) Mul(x any) *Value { return v.Do(ops.ModeMul, x) }

// Div returns v / x.
func (v *Value) Div(x any) *Value { return v.Do(ops.ModeDiv, x) }

// AtLeast returns the greater of v and x.
func (v *Value) AtLeast(x any) *Value { return v.Do(ops.ModeMax, x) }

// AtMost returns the lesser of v and x.
func (v *Value) AtMost(x any) *Value { return v.Do(ops.ModeMin, x) }

// Less returns v < x.
func (v *Value) Less(x any) *Value { return v.Test(ops.ModeCmpLt, x) }

// More returns v > x.
func (v *Value) More(x any) *Value { return v.Test(ops.ModeCmpGt, x) }

// Equal returns v == x.
func (v *Value) Equal(x any) *Value { return v.Test(ops.ModeCmpEq, x) }

// Differs returns v != x.
func (v *Value) Differs(x any) *Value { return v.Test(ops.ModeCmpNeq, x) }

// And returns v && x.
func (v *Value) And(x any) *Value { return v.Test(ops.ModeLogicalAnd, x) }

// Or returns v || x.
func (v *Value) Or(x any) *Value { return v.Test(ops.ModeLogicalOr, x) }

// Not returns !v.
func (v *Value) Not() *Value { return v.Test(ops.ModeLogicalNot) }

// IsNaN returns v != v.
func (v *Value) IsNaN() *Value { return v.Differs(v) }

// Neg returns -v.
func (v *Value) Neg() *Value { return v.Do(ops.ModeNeg) }

// Abs returns |v|.
func (v *Value) Abs() *Value { return v.Do(ops.ModeAbs) }

// Floor rounds down.
func (v *Value) Floor() *Value { return v.Do(ops.ModeFloor) }

// Exp returns e to the power v.
func (v *Value) Exp() *Value { return v.Do(ops.ModeExp) }

// Log returns the natural logarithm.
func (v *Value) Log() *Value { return v.Do(ops.ModeLog) }

// Sqrt returns the square root.
func (v *Value) Sqrt() *Value { return v.Do(ops.ModeSqrt) }

// Square returns v * v.
func (v *Value) Square() *Value { return v.Mul(v) }

// Round rounds to the nearest whole number, or the even one.
func (v *Value) Round() *Value { return v.Math(ops.FuncRound) }

// From returns x - v.
func (v *Value) From(x any) *Value { return v.Operand(x).Sub(v) }

// Within reports whether 0 <= v < limit.
func (v *Value) Within(limit any) *Value { return v.Test(ops.ModeCmpGe, 0).And(v.Less(limit)) }

// Where returns v where a condition holds, and x elsewhere.
func (v *Value) Where(condition *Value, x any) *Value {
	return v.Do(ops.ModeBinarySelect, x, condition)
}

// Unless returns x where a condition holds, and v elsewhere.
func (v *Value) Unless(condition *Value, x any) *Value { return v.Operand(x).Where(condition, v) }

// SignedAs negates v where x is negative.
func (v *Value) SignedAs(x *Value) *Value { return v.Unless(x.Less(0), v.Neg()) }

// Modulo returns the remainder that has the divisor's sign, computed in double.
func (v *Value) Modulo(divisor any) *Value {
	x := v.Cast(tensor.F64)
	return x.Sub(x.Div(divisor).Floor().Mul(divisor))
}

// Cast converts as [ops.Cast] does, so integers saturate.
func (v *Value) Cast(t tensor.Type) *Value {
	return v.elementwise(func(args ...*ops.Tensor) *ops.Tensor { return ops.Cast(args[0], t) })
}

// Float converts integers to a type that holds them.
func (v *Value) Float() *Value {
	switch t := v.Held(); {
	case t.IsFloat():
		return v
	case v.Kind == Uint64:
		return v.unsignedAsDouble()
	case t.Size() == 1:
		return v.Cast(tensor.F32)
	}
	return v.Cast(tensor.F64)
}

// To converts v to a kind. Integers wrap.
func (v *Value) To(k Kind) *Value {
	if v.Kind == k {
		return v
	}
	info, from, out := k.Info(), v.Held(), *v
	lo, hi := info.Limits()
	least, most := from.Limits()
	switch narrowed := !info.Held.IsFloat() && k != Bool && info.Bits < 64 && (least < lo || most > hi); {
	case v.Kind == Uint64 && info.Held.IsFloat():
		out = *v.unsignedAsDouble()
	case k == Uint64 && from.IsFloat():
		x := v.Cast(tensor.F64)
		out = *x.Unless(x.Test(ops.ModeCmpGe, 0x1p63), x.Sub(0x1p64))
	case narrowed && (!from.IsFloat() || k != Int32):
		x := v
		if from.IsFloat() || info.Bits == 32 {
			x = v.Cast(tensor.I64)
		}
		out = *x.Sub(lo).Math(ops.FuncBitAnd, hi-lo).Add(lo)
	}
	if out.Held() != info.Held {
		out = *out.Cast(info.Held)
	}
	out.Kind = k
	return &out
}

// Result is [Value.To] for what an operator has just computed, whose node can round it itself.
func (v *Value) Result(k Kind) *Value {
	if held := k.Info().Held; v.T != nil && v.T == v.fresh && v.T.Type == tensor.F32 && held.IsHalf() {
		v.T.Type = held
	}
	return v.To(k)
}

// Loose forgets v's kind.
func (v *Value) Loose() *Value {
	out := *v
	out.Kind = Undefined
	return &out
}
