package optimize

import (
	"slices"

	"hipdnn/internal/graph/fields"
	"hipdnn/ops"
)

// delayBroadcasts applies a pointwise function before its arguments are repeated, so that a mask stays as small as what
// it is made from.
func (e *editor) delayBroadcasts() {
	for _, n := range e.g.Nodes {
		op, _ := n.Op.(*ops.PointwiseOp)
		if op == nil || op.Mode == ops.ModeGenIndex {
			continue
		}
		dims := slices.Repeat([]int{1}, len(op.Out.Dims))
		for _, slot := range slots(op, fields.In) {
			if x, _ := e.applied(ops.ModeIdentity, *slot); x != nil && x.Type == (*slot).Type {
				*slot = x
			}
			for i, length := range (*slot).Dims {
				at := len(dims) - len((*slot).Dims) + i
				dims[at] = max(dims[at], length)
			}
		}
		if slices.Equal(dims, op.Out.Dims) || op.Mode == ops.ModeIdentity && op.In0.Type == op.Out.Type {
			continue
		}
		small := *op
		small.Out = ops.WithDims(dims...).As(op.Out.Type)
		ops.Apply(&small)
		e.g.Nodes[len(e.g.Nodes)-1].ComputeType = n.ComputeType
		*op = ops.PointwiseOp{Mode: ops.ModeIdentity, In0: small.Out, Out: op.Out}
	}
}
