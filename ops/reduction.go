package ops

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// ReductionMode selects how elements combine. Its values are hipDNN's numbers.
type ReductionMode uint8

// The reduction modes.
const (
	ReduceAdd ReductionMode = iota + 1
	ReduceMul
	ReduceMin
	ReduceMax
	ReduceAbsMax
	ReduceAvg
	ReduceNorm1
	ReduceNorm2
	ReduceMulNoZeros // the product of the elements that are not zero
)

var reductionModes = [256]struct {
	name    string
	combine ir.Op
}{
	ReduceAdd: {"add", ir.OpAdd}, ReduceMul: {"mul", ir.OpMul}, ReduceMin: {"min", ir.OpMin},
	ReduceMax:    {"max", ir.OpMax},
	ReduceAbsMax: {"amax", ir.OpMax}, ReduceAvg: {"avg", ir.OpAdd}, ReduceNorm1: {"norm1", ir.OpAdd},
	ReduceNorm2: {"norm2", ir.OpAdd}, ReduceMulNoZeros: {"mul_no_zeros", ir.OpMul},
}

// String returns hipDNN's name for the mode, or nothing if there is no such mode.
func (m ReductionMode) String() string { return reductionModes[m].name }

func (r *ReductionOp) String() string { return "reduce_" + r.Mode.String() }

// Reduce reduces the given axes of x, or all if none is given, and leaves them with length 1. A negative
// axis counts from the end.
func Reduce(mode ReductionMode, x *Tensor, axes ...int) *Tensor {
	op := &ReductionOp{Mode: mode, In: x, Out: &Tensor{}}
	if x == nil {
		return build(op)
	}
	op.Out.Dims = slices.Clone(x.Dims)
	if len(axes) == 0 {
		axes = num.Range(0, len(x.Dims))
	}
	for _, axis := range axes {
		if err := checkAxis(&axis, x); err != nil {
			graphOf(x).fail(fmt.Errorf("%v(%v): %w", op, x, err))
			break
		}
		op.Out.Dims[axis] = 1
	}
	return build(op)
}

// Sum adds up the given axes, as [Reduce] does.
func Sum(x *Tensor, axes ...int) *Tensor { return Reduce(ReduceAdd, x, axes...) }

// Mean averages the given axes, as [Reduce] does.
func Mean(x *Tensor, axes ...int) *Tensor { return Reduce(ReduceAvg, x, axes...) }

func (r *ReductionOp) infer() error {
	if r.Mode.String() == "" {
		return fmt.Errorf("%w: there is no reduction mode %d", ErrInvalid, r.Mode)
	}
	if !slices.EqualFunc(r.In.shape(), r.Out.shape(),
		func(in, out index.Dim) bool { return out == in || out == index.One }) {
		return fmt.Errorf("%w: the output %v must have the input's dims, with 1 for each axis to reduce",
			ErrShape, r.Out)
	}
	return nil
}

func (r *ReductionOp) lower(l *lowering) {
	each := formula{l.Func, l.workType(r.In), r.In.shape()}
	if r.Mode == ReduceNorm2 {
		each.kind = l.floatType(r.In)
	}
	x := l.Cast(l.read(r.In), each.kind)
	switch r.Mode {
	case ReduceAbsMax, ReduceNorm1:
		x = l.Apply(ir.OpAbs, x)
	case ReduceNorm2:
		x = each.mul(x, x)
	case ReduceMulNoZeros:
		x = each.when(x, ir.OpEq, 0, each.num(1), x)
	}
	y := each.reduce(reductionModes[r.Mode].combine, x, r.Out.shape())
	switch r.Mode {
	case ReduceAvg:
		y = l.Apply(ir.OpDiv, y, formula{l.Func, y.Type, y.Dims}.size(reducedCount(x.Dims, y.Dims)))
	case ReduceNorm2:
		y = l.Apply(ir.OpSqrt, y)
	}
	l.write(r.Out, y)
}
