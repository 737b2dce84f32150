package optimize

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// narrow gives the operands of products the model's precision, and so whatever follows from their results element by
// element, but for what must stay a float.
func (e *editor) narrow() {
	if e.precision == 0 {
		return
	}
	narrowed, copies := map[*ops.Tensor]bool{}, map[*ops.Tensor]*ops.Tensor{}
	for _, t := range e.g.Tensors {
		narrowed[t] = t.Type == e.precision && t.Data != nil
	}
	for _, n := range e.g.Nodes {
		out, operands, follows := n.Outputs()[0], factors(n.Op), false
		convertible := !e.floats.products[n.Op] && !slices.ContainsFunc(operands, func(slot **ops.Tensor) bool {
			return (*slot).Type != tensor.F32 && (*slot).Type != e.precision
		})
		if operands == nil {
			follows = slices.ContainsFunc(n.Inputs(), func(t *ops.Tensor) bool { return narrowed[t] })
		} else if convertible {
			for _, slot := range operands {
				if copies[*slot] == nil {
					copies[*slot] = e.operand(*slot)
				}
				*slot, follows = copies[*slot], true
			}
		}
		if out.Type == tensor.F32 && follows && !e.floats.tensors[out] && !grows(n.Op) {
			narrowed[out] = true
			if out.Virtual {
				out.Type = e.precision
			}
		}
	}
}

// factors returns the operands that an operation hands to matrix instructions. An outer product, as of positions and
// frequencies, has none.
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
	switch own := op.(type) {
	case *ops.ReductionOp:
		return own.Mode != ops.ReduceMax && own.Mode != ops.ReduceMin
	case *ops.CumSumOp:
		return true
	case *ops.ScatterOp:
		return own.Add
	case *ops.PointwiseOp:
		return explodes(op) || own.Mode == ops.ModeReciprocal || own.Mode == ops.ModeRsqrt
	}
	return explodes(op)
}
