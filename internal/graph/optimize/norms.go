package optimize

import (
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// raiseNorms finds x / sqrt(mean(x²) + epsilon) over trailing axes, where x may be centred, and the scale and bias that
// follow.
func (e *editor) raiseNorms() {
	for _, n := range e.g.Nodes {
		op, _ := n.Op.(*ops.PointwiseOp)
		if op == nil || op.Out.Type == tensor.F64 {
			continue
		}
		switch op.Mode {
		case ops.ModeDiv:
			under, _ := e.applied(ops.ModeSqrt, op.In1)
			e.raiseNorm(op.Out, op.In0, under)
		case ops.ModeMul:
			e.raiseNorm(op.Out, op.In0, e.underInverseRoot(op.In1))
			e.raiseNorm(op.Out, op.In1, e.underInverseRoot(op.In0))
		}
	}
}

// underInverseRoot returns x, if t is 1 / sqrt(x).
func (e *editor) underInverseRoot(t *ops.Tensor) *ops.Tensor {
	if x, _ := e.applied(ops.ModeRsqrt, t); x != nil {
		return x
	}
	root, _ := e.applied(ops.ModeReciprocal, t)
	if one, divisor := e.applied(ops.ModeDiv, t); e.number(one) == 1 {
		root = divisor
	}
	x, _ := e.applied(ops.ModeSqrt, root)
	return x
}

// averaged returns what t is the mean of, over the axes from the first that it reduces on, and their dims.
func (e *editor) averaged(t *ops.Tensor) (x *ops.Tensor, dims []int) {
	op := written[*ops.ReductionOp](e, t)
	if op == nil || op.Mode != ops.ReduceAvg {
		return nil, nil
	}
	for axis, length := range op.In.Dims {
		if length != t.Dims[axis] {
			if dim.Product(t.Dims[axis:]...) != 1 {
				return nil, op.In.Dims[axis:]
			}
			return op.In, op.In.Dims[axis:]
		}
	}
	return nil, nil
}

func (e *editor) raiseNorm(y, x, under *ops.Tensor) {
	variance, epsilon := e.applied(ops.ModeAdd, under)
	if math.IsNaN(e.number(epsilon)) {
		variance, epsilon = epsilon, variance
	}
	squares, dims := e.averaged(variance)
	a, b := e.applied(ops.ModeMul, squares)
	if a == nil || a != b || math.IsNaN(e.number(epsilon)) || !slices.Equal(a.Dims, y.Dims) ||
		!slices.Equal(x.Dims, y.Dims) || !x.Type.IsFloat() {
		return
	}
	data, mean := e.applied(ops.ModeSub, x)
	if again, same := e.applied(ops.ModeSub, a); e.bare(a) != e.bare(x) &&
		(data == nil || again != data || same != mean) {
		return
	}
	scale, y := e.parameter(y, ops.ModeMul, dims, 1)
	if of, over := e.averaged(mean); data == nil || of != data || !slices.Equal(over, dims) {
		e.replace(y, ops.RMSNorm(x, scale, e.number(epsilon)))
		return
	}
	bias, y := e.parameter(y, ops.ModeAdd, dims, 0)
	e.replace(y, ops.LayerNorm(data, scale, bias, e.number(epsilon)))
}

// parameter returns the constant of some dims with which y is combined next, and the result; or else a neutral one, and
// y.
func (e *editor) parameter(
	y *ops.Tensor, mode ops.PointwiseMode, dims []int, neutral float64,
) (parameter, result *ops.Tensor) {
	if op := onlyReader[*ops.PointwiseOp](e, y); op != nil && op.Mode == mode {
		if p := partner(op, y); Fixed(e.bare(p)) && slices.Equal(p.Dims, dims) {
			return p, op.Out
		}
	}
	return spread(e.g.Scalar(neutral), dims), y
}
