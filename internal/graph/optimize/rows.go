package optimize

import (
	"slices"

	"hipdnn/ops"
)

// orderRows moves the reshapes and transposes around a linear layer, to which the order of its rows is all the same.
// One after it goes before it, so that what follows can join its kernel. One before it goes after it, so that it reads
// plain rows.
func (e *editor) orderRows() {
	for _, n := range e.g.Nodes {
		op, _ := n.Op.(*ops.MatMulOp)
		if op == nil || len(op.B.Dims) != 2 {
			continue
		}
		bias, y := e.added(op.C, op.B.Dims[1])
		linear := func(x *ops.Tensor) *ops.Tensor {
			x = ops.MatMul(x, op.B).As(op.C.Type)
			if bias != nil {
				return ops.Add(x, bias).As(y.Type)
			}
			return x
		}
		x, end := op.A, y
		if r := onlyReader[*ops.ReshapeOp](e, end); r != nil && len(r.Y.Dims) > 1 &&
			r.Y.Dims[len(r.Y.Dims)-1] == op.B.Dims[1] {
			x, end = ops.Reshape(x, append(slices.Clone(r.Y.Dims[:len(r.Y.Dims)-1]), op.B.Dims[0])...), r.Y
		}
		if t := onlyReader[*ops.TransposeOp](e, end); keepsLast(t) {
			x, end = ops.Transpose(x, t.Axes...), t.Y
		}
		if end != y && slices.ContainsFunc(e.readers[end], isPointwise) {
			e.replace(end, linear(x))
		} else if t := written[*ops.TransposeOp](e, op.A); keepsLast(t) &&
			!slices.ContainsFunc(e.readers[y], isPointwise) && (e.writers[t.X] == nil || !moves(e.writers[t.X])) {
			e.replace(y, ops.Transpose(linear(t.X), t.Axes...))
		}
	}
}

func keepsLast(t *ops.TransposeOp) bool { return t != nil && t.Axes[len(t.Axes)-1] == len(t.Axes)-1 }

func isPointwise(n *ops.Node) bool {
	_, is := n.Op.(*ops.PointwiseOp)
	return is
}
