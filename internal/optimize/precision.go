package optimize

import (
	"math"
	"slices"

	"hipdnn/internal/fields"
	"hipdnn/internal/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// narrow gives the operands of products the model's precision, and so whatever follows from their results element by element.
// Sums, statistics and what may leave the type's range stay floats.
func (e *editor) narrow() {
	if e.precision == 0 {
		return
	}
	narrowed, wide, copies := map[*ops.Tensor]bool{}, map[*ops.Tensor]bool{}, map[*ops.Tensor]*ops.Tensor{}
	for _, t := range e.g.Tensors {
		wide[t], narrowed[t] = e.outOfRange(t), t.Type == e.precision && t.Data != nil
	}
	in := func(set map[*ops.Tensor]bool, tensors []*ops.Tensor) bool {
		return slices.ContainsFunc(tensors, func(t *ops.Tensor) bool { return set[t] })
	}
	for _, n := range e.g.Nodes {
		out, operands := n.Outputs()[0], factors(n.Op)
		var inputs []*ops.Tensor
		for _, slot := range slots(n.Op, fields.In) {
			if operands == nil || slices.Contains(operands, slot) {
				inputs = append(inputs, *slot)
			}
		}
		floats := !slices.ContainsFunc(inputs, func(t *ops.Tensor) bool { return t.Type != tensor.F32 && t.Type != e.precision })
		for i := 0; floats && !in(wide, inputs) && i < len(operands); i++ {
			x := *operands[i]
			if copies[x] == nil {
				copies[x] = e.operand(x)
			}
			*operands[i], inputs[i], narrowed[copies[x]] = copies[x], copies[x], true
		}
		wide[out] = in(wide, inputs) && !bounds(n.Op)
		if out.Type == tensor.F32 && in(narrowed, inputs) && !wide[out] && !grows(n.Op) {
			if narrowed[out] = true; out.Virtual {
				out.Type = e.precision
			}
		}
	}
}

// outOfRange reports whether t is a small constant with a finite element that the precision cannot hold.
func (e *editor) outOfRange(t *ops.Tensor) bool {
	_, largest := e.precision.Limits()
	beyond := func(x float64) bool { return math.Abs(x) > largest && !math.IsInf(x, 0) }
	if t.Type != tensor.F32 || t.Data == nil || t.Elements() > mostForNode {
		return t.Type == tensor.F32 && t.Constant != nil && beyond(*t.Constant)
	}
	return slices.ContainsFunc(tensor.Values[float64](t.Data), beyond)
}

// factors returns the operands that an operation hands to matrix instructions. An outer product, as of positions and frequencies, has none.
func factors(op ops.Operation) []**ops.Tensor {
	switch op := op.(type) {
	case *ops.MatMulOp:
		if op.A.Dims[len(op.A.Dims)-1] > 1 {
			return []**ops.Tensor{&op.A, &op.B}
		}
	case *ops.ConvOp:
		return []**ops.Tensor{&op.X, &op.W}
	case *ops.ConvDataGradOp:
		return []**ops.Tensor{&op.DY, &op.W}
	case *ops.AttentionOp:
		return []**ops.Tensor{&op.Q, &op.K, &op.V}
	}
	return nil
}

// operand returns x in the precision.
func (e *editor) operand(x *ops.Tensor) *ops.Tensor {
	if x.Type == e.precision {
		return x
	} else if w, ok := e.stored(x); ok {
		return e.laid(num.Range(0, len(w.dims)), w)
	}
	return ops.Cast(x, e.precision)
}

// grows reports whether an operation's result may be far larger than its inputs.
func grows(op ops.Operation) bool {
	switch op := op.(type) {
	case *ops.ReductionOp:
		return op.Mode != ops.ReduceMax && op.Mode != ops.ReduceMin
	case *ops.MathOp:
		return op.Function == ops.FuncExpm1
	case *ops.PointwiseOp:
		return op.Mode == ops.ModeMul && op.In0 == op.In1 || op.Mode == ops.ModeExp || op.Mode == ops.ModeReciprocal || op.Mode == ops.ModeRsqrt
	}
	return false
}

// bounds reports whether an operation's result is small whatever its inputs are.
func bounds(op ops.Operation) bool {
	switch op := op.(type) {
	case *ops.SoftmaxOp, *ops.LayerNormOp, *ops.RMSNormOp:
		return true
	case *ops.PointwiseOp:
		return op.Mode == ops.ModeTanh || op.Mode == ops.ModeSigmoid
	}
	return false
}
