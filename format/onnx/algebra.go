package onnx

import (
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// This file holds the arithmetic that operators are written in. An operand is a *value, a float64 or an int.

// operand gives a number the type that v computes in.
func (v *value) operand(x any) *value {
	t := v.held()
	switch {
	case t.Size() == 8:
	case t.IsFloat():
		t = tensor.F32
	default:
		t = tensor.I32
	}
	switch x := x.(type) {
	case int:
		return v.sizeScalar(t, x)
	case float64:
		return v.scalar(t, x)
	}
	other, _ := x.(*value)
	return other
}

// broadcast returns the dims that some others all broadcast to.
func broadcast(all ...[]int) (dims []int) {
	for _, own := range all {
		dims = append(ones(max(len(own)-len(dims), 0)), dims...)
		for axis, n := range own {
			at := &dims[len(dims)-len(own)+axis]
			if *at == 1 {
				*at = n
			} else if n != 1 && n != *at {
				refuse(ops.ErrShape, "the dims %v do not broadcast together", all)
			}
		}
	}
	return dims
}

// elementwise applies a function of package ops to v and other operands.
func (v *value) elementwise(f func(args ...*ops.Tensor) *ops.Tensor, others ...any) *value {
	dims, args := v.dims, []*ops.Tensor{v.t}
	for _, other := range others {
		x := v.operand(other)
		dims, args = broadcast(dims, x.dims), append(args, x.t)
	}
	if slices.Contains(args, nil) {
		return v.nothing(dims, 0)
	}
	return v.made(f(args...), dims, 0)
}

func (v *value) pointwise(op ops.PointwiseOp, others ...any) *value {
	return v.elementwise(func(args ...*ops.Tensor) *ops.Tensor { return ops.PointwiseWith(op, args...) }, others...)
}

func (v *value) do(mode ops.PointwiseMode, others ...any) *value {
	return v.pointwise(ops.PointwiseOp{Mode: mode}, others...)
}

func (v *value) test(mode ops.PointwiseMode, others ...any) *value {
	out := v.do(mode, others...)
	out.kind = kindBool
	return out
}

func (v *value) math(f ops.Function, others ...any) *value {
	return v.elementwise(func(args ...*ops.Tensor) *ops.Tensor {
		return ops.Math(f, args[0], append(args, nil)[1])
	}, others...)
}

func (v *value) add(x any) *value     { return v.do(ops.ModeAdd, x) }
func (v *value) sub(x any) *value     { return v.do(ops.ModeSub, x) }
func (v *value) mul(x any) *value     { return v.do(ops.ModeMul, x) }
func (v *value) div(x any) *value     { return v.do(ops.ModeDiv, x) }
func (v *value) atLeast(x any) *value { return v.do(ops.ModeMax, x) }
func (v *value) atMost(x any) *value  { return v.do(ops.ModeMin, x) }
func (v *value) less(x any) *value    { return v.test(ops.ModeCmpLt, x) }
func (v *value) more(x any) *value    { return v.test(ops.ModeCmpGt, x) }
func (v *value) equal(x any) *value   { return v.test(ops.ModeCmpEq, x) }
func (v *value) differs(x any) *value { return v.test(ops.ModeCmpNeq, x) }
func (v *value) and(x any) *value     { return v.test(ops.ModeLogicalAnd, x) }
func (v *value) or(x any) *value      { return v.test(ops.ModeLogicalOr, x) }
func (v *value) not() *value          { return v.test(ops.ModeLogicalNot) }
func (v *value) isNaN() *value        { return v.differs(v) }
func (v *value) neg() *value          { return v.do(ops.ModeNeg) }
func (v *value) abs() *value          { return v.do(ops.ModeAbs) }
func (v *value) floor() *value        { return v.do(ops.ModeFloor) }
func (v *value) exp() *value          { return v.do(ops.ModeExp) }
func (v *value) log() *value          { return v.do(ops.ModeLog) }
func (v *value) sqrt() *value         { return v.do(ops.ModeSqrt) }
func (v *value) square() *value       { return v.mul(v) }
func (v *value) round() *value        { return v.math(ops.FuncRound) }

// from returns x - v.
func (v *value) from(x any) *value { return v.operand(x).sub(v) }

// within reports whether 0 <= v < limit.
func (v *value) within(limit any) *value { return v.test(ops.ModeCmpGe, 0).and(v.less(limit)) }

// where returns v where a condition holds, and x elsewhere.
func (v *value) where(condition *value, x any) *value {
	return v.do(ops.ModeBinarySelect, x, condition)
}

// unless returns x where a condition holds, and v elsewhere.
func (v *value) unless(condition *value, x any) *value { return v.operand(x).where(condition, v) }

// signedAs negates v where x is negative.
func (v *value) signedAs(x *value) *value { return v.unless(x.less(0), v.neg()) }

// modulo returns the remainder that has the divisor's sign, computed in double.
func (v *value) modulo(divisor any) *value {
	x := v.cast(tensor.F64)
	return x.sub(x.div(divisor).floor().mul(divisor))
}

func (v *value) cast(t tensor.Type) *value {
	return v.elementwise(func(args ...*ops.Tensor) *ops.Tensor { return ops.Cast(args[0], t) })
}

// float converts integers to a type that holds them.
func (v *value) float() *value {
	switch t := v.held(); {
	case t.IsFloat():
		return v
	case v.kind == kindUint64:
		return v.unsignedAsDouble()
	case t.Size() == 1:
		return v.cast(tensor.F32)
	}
	return v.cast(tensor.F64)
}

// to converts v to one of ONNX's types. Integers wrap.
func (v *value) to(k kind) *value {
	if v.kind == k {
		return v
	}
	info, from, out := k.info(), v.held(), *v
	lo, hi := info.limits()
	least, most := from.Limits()
	switch narrowed := !info.held.IsFloat() && k != kindBool && info.bits < 64 && (least < lo || most > hi); {
	case v.kind == kindUint64 && info.held.IsFloat():
		out = *v.unsignedAsDouble()
	case k == kindUint64 && from.IsFloat():
		x := v.cast(tensor.F64)
		out = *x.unless(x.test(ops.ModeCmpGe, 0x1p63), x.sub(0x1p64))
	case narrowed && (!from.IsFloat() || k != kindInt32):
		x := v
		if from.IsFloat() || info.bits == 32 {
			x = v.cast(tensor.I64)
		}
		out = *x.sub(lo).math(ops.FuncBitAnd, hi-lo).add(lo)
	}
	if out.held() != info.held {
		out = *out.cast(info.held)
	}
	out.kind = k
	return &out
}

// result is to for what an operator has just computed, whose node can round it itself.
func (v *value) result(k kind) *value {
	if held := k.info().held; v.t != nil && v.t == v.fresh && v.t.Type == tensor.F32 && held.IsHalf() {
		v.t.Type = held
	}
	return v.to(k)
}

var infinity = math.Inf(1)

// reduce reduces some axes, and leaves them with length 1.
func (v *value) reduce(mode ops.ReductionMode, axes ...int) *value {
	dims := slices.Clone(v.dims)
	for _, axis := range axes {
		dims[axis] = 1
	}
	if v.empty() {
		return v.scalar(v.held(), identity(mode)).expand(dims).loose()
	}
	if len(axes) == 0 {
		return v.reshape(append(dims, 1)...).reduce(mode, len(dims)).reshape(dims...)
	}
	return v.made(ops.Reduce(mode, v.t, axes...), dims, 0)
}

// identity returns the result of reducing nothing.
func identity(mode ops.ReductionMode) float64 {
	switch mode {
	case ops.ReduceMul:
		return 1
	case ops.ReduceMin:
		return infinity
	case ops.ReduceMax:
		return -infinity
	case ops.ReduceAvg:
		return math.NaN()
	}
	return 0
}

func (v *value) sum(axes ...int) *value     { return v.reduce(ops.ReduceAdd, axes...) }
func (v *value) mean(axes ...int) *value    { return v.float().reduce(ops.ReduceAvg, axes...) }
func (v *value) maximum(axes ...int) *value { return v.reduce(ops.ReduceMax, axes...) }

// loose forgets v's kind.
func (v *value) loose() *value {
	out := *v
	out.kind = kindUndefined
	return &out
}
