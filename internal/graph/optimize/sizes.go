package optimize

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// A model computes its shapes with ordinary operators on small tensors of integers. This file follows those where the
// elements are expressions in run-time sizes.

// Unknown is an element that is no whole number, or that the ranges of the sizes do not decide.
var Unknown index.Dim

// mostSizes is how many elements a tensor of sizes may have.
const mostSizes = 256

// SizeEvaluator computes tensors that follow from constants and run-time sizes.
type SizeEvaluator struct {
	*Evaluator
	// Sized holds the tensors that depend on a run-time size.
	Sized map[*ops.Tensor]bool
	sizes map[*ops.Tensor][]index.Dim
}

// Sizes returns the elements of t, of which some may be [Unknown]. It returns nil if t is no small tensor.
func (v *SizeEvaluator) Sizes(t *ops.Tensor) []index.Dim {
	if !t.IsStatic() || t.Elements() > mostSizes {
		return nil
	}
	if v.sizes == nil {
		v.sizes = map[*ops.Tensor][]index.Dim{}
	}
	if v.sizes[t] == nil {
		elements := make([]index.Dim, t.Elements())
		if v.Sized[t] {
			v.compute(v.Writers[t], elements)
		} else if a, err := v.Evaluate(t); err == nil {
			wholeNumbers(a, elements)
		}
		for i, e := range elements {
			if e != Unknown && !holds(t.Type, e) {
				elements[i] = Unknown
			}
		}
		v.sizes[t] = elements
	}
	return v.sizes[t]
}

func wholeNumbers(a *tensor.Array, elements []index.Dim) {
	for i := range elements {
		if x := a.At(i); !a.Type.IsFloat() || x == math.Trunc(x) && math.Abs(x) < math.MaxInt32 {
			elements[i] = index.Const(int(a.Integer(i)))
		}
	}
}

// holds reports whether a type has every value of an expression exactly.
func holds(t tensor.Type, e index.Dim) bool {
	least, most := t.Limits()
	if t.IsFloat() {
		least, most = -1/t.Epsilon(), 1/t.Epsilon()
	}
	return float64(e.Least()) >= least && float64(e.Most()) <= most
}

// at returns the element at a coordinate, which broadcasts to t.
func (v *SizeEvaluator) at(t *ops.Tensor, coordinate []int) index.Dim {
	if t == nil {
		return index.Zero
	}
	elements, flat := v.Sizes(t), 0
	for axis, c := range coordinate[len(coordinate)-len(t.Dims):] {
		flat = flat*t.Dims[axis] + min(c, t.Dims[axis]-1)
	}
	if elements == nil {
		return Unknown
	}
	return elements[flat]
}

// inside is at for a coordinate that may lie outside t.
func (v *SizeEvaluator) inside(t *ops.Tensor, coordinate []int) index.Dim {
	for axis, c := range coordinate {
		if c < 0 || c >= t.Dims[axis] {
			return Unknown
		}
	}
	return v.at(t, coordinate)
}

func (v *SizeEvaluator) compute(n *ops.Node, elements []index.Dim) {
	if _, isDim := n.Op.(*ops.AddDimOp); n.UsesSizes() && !isDim {
		return
	}
	dims := n.Outputs()[0].Dims
	for i := range elements {
		coordinate := make([]int, len(dims))
		for axis, stride := range tensor.Packed(dims) {
			coordinate[axis] = i / stride % dims[axis]
		}
		elements[i] = v.element(n.Op, i, coordinate)
	}
}

// element returns the one with a row-major number and a coordinate, which it may overwrite.
func (v *SizeEvaluator) element(operation ops.Operation, i int, c []int) index.Dim {
	switch op := operation.(type) {
	case *ops.AddDimOp:
		return arithmetic(ops.ModeAdd, v.at(op.X, c), dim.Expr(op.Value), false)
	case *ops.ReshapeOp:
		return v.Sizes(op.X)[i]
	case *ops.TransposeOp:
		for axis, position := range slices.Clone(c) {
			c[op.Axes[axis]] = position
		}
		return v.at(op.X, c)
	case *ops.ViewOp:
		place := slices.Clone(op.Start)
		for own, axis := range op.Axes {
			place[axis] += c[own] * op.Steps[own]
		}
		return v.inside(op.X, place)
	case *ops.ConcatOp:
		if c[op.Axis] < op.A.Dims[op.Axis] {
			return v.at(op.A, c)
		}
		c[op.Axis] -= op.A.Dims[op.Axis]
		return v.at(op.B, c)
	case *ops.GatherOp:
		end, length := op.Axis+len(op.Indices.Dims), op.X.Dims[op.Axis]
		if k := v.at(op.Indices, c[op.Axis:end]); k != Unknown && k.IsConst() {
			return v.inside(op.X, slices.Replace(c, op.Axis, end, k.Int()+length*num.Bit(k.Int() < 0)))
		}
	case *ops.ReductionOp:
		if mode, found := combiners[op.Mode]; found && op.Out.Elements() == 1 && v.Sizes(op.In) != nil {
			total := v.Sizes(op.In)[0]
			for _, e := range v.Sizes(op.In)[1:] {
				total = arithmetic(mode, total, e, false)
			}
			return total
		}
	case *ops.MathOp: // as in a conversion to a narrower integer
		x, mask := v.at(op.A, c), v.at(op.B, c)
		if op.Function == ops.FuncBitAnd && x != Unknown && mask != Unknown && mask.IsConst() &&
			num.IsPow2(mask.Int()+1) && x.Least() >= 0 && x.Most() <= mask.Int() {
			return x
		}
	case *ops.PointwiseOp:
		return v.pointwise(op, c)
	}
	return Unknown
}

var combiners = map[ops.ReductionMode]ops.PointwiseMode{
	ops.ReduceAdd: ops.ModeAdd, ops.ReduceMul: ops.ModeMul, ops.ReduceMin: ops.ModeMin, ops.ReduceMax: ops.ModeMax,
}

func (v *SizeEvaluator) pointwise(op *ops.PointwiseOp, c []int) index.Dim {
	a, b := v.at(op.In0, c), v.at(op.In1, c)
	switch op.Mode {
	case ops.ModeIdentity:
		if op.Out.Type == tensor.Bool {
			return truth(a)
		}
		return a
	case ops.ModeBinarySelect:
		switch condition := truth(v.at(op.In2, c)); {
		case condition == index.One || a == b:
			return a
		case condition == index.Zero:
			return b
		}
		return Unknown
	case ops.ModeLogicalAnd:
		if truth(a) == index.Zero || truth(b) == index.Zero {
			return index.Zero
		}
		return arithmetic(ops.ModeMin, truth(a), truth(b), false)
	case ops.ModeLogicalOr:
		return arithmetic(ops.ModeMax, truth(a), truth(b), false)
	default:
		return arithmetic(op.Mode, a, b, op.In0.Type.IsFloat() || op.In1 != nil && op.In1.Type.IsFloat())
	}
}

func truth(e index.Dim) index.Dim { return arithmetic(ops.ModeCmpNeq, e, index.Zero, false) }

// decided returns 1 or 0 if something always or never holds.
func decided(always, never bool) index.Dim {
	if !always && !never {
		return Unknown
	}
	return index.Const(num.Bit(always))
}

func arithmetic(mode ops.PointwiseMode, a, b index.Dim, inFloats bool) index.Dim {
	const greatest = 1 << 48
	reach := func(e index.Dim) float64 { return max(-float64(e.Least()), float64(e.Most())) }
	if a == Unknown || b == Unknown || max(reach(a), reach(b)) > greatest {
		return Unknown
	}
	atLeast, atMost := a.Sub(b).IsNonNegative(), b.Sub(a).IsNonNegative()
	above, below := a.Sub(b).Plus(-1).IsNonNegative(), b.Sub(a).Plus(-1).IsNonNegative()
	switch mode {
	case ops.ModeFloor, ops.ModeCeil:
		return a
	case ops.ModeNeg:
		return a.Mul(-1)
	case ops.ModeAbs:
		return a.Max(a.Mul(-1))
	case ops.ModeAdd:
		return a.Add(b)
	case ops.ModeSub:
		return a.Sub(b)
	case ops.ModeMin:
		return a.Min(b)
	case ops.ModeMax:
		return a.Max(b)
	case ops.ModeMul:
		if reach(a)*reach(b) < greatest {
			return a.Times(b)
		}
	case ops.ModeDiv:
		if exact, divides := a.Divided(b); divides && b.Least() > 0 {
			return exact
		} else if !inFloats && a.IsNonNegative() && b.Least() > 0 {
			return a.Over(b)
		}
	case ops.ModeCmpEq, ops.ModeLogicalNot:
		return decided(a == b, above || below)
	case ops.ModeCmpNeq:
		return decided(above || below, a == b)
	case ops.ModeCmpLt:
		return decided(below, atLeast)
	case ops.ModeCmpLe:
		return decided(atMost, above)
	case ops.ModeCmpGt:
		return decided(above, atMost)
	case ops.ModeCmpGe:
		return decided(atLeast, below)
	default:
	}
	return Unknown
}
