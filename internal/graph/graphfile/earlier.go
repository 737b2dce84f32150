package graphfile

import (
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
)

// keepEarlierMeanings rewrites the finalized graph of a plan from before version 4, so that it computes what its code
// does.
func keepEarlierMeanings(g *ops.Graph, p *plan.Plan) {
	for _, port := range g.Ports() {
		// A copy of an input, under the same name, went by its uid, and so did that input.
		if i := slices.IndexFunc(p.Tensors, func(t plan.Tensor) bool { return t.UID == port.UID }); i >= 0 &&
			p.Tensors[i].Name != port.Key {
			port.Name = ""
		}
	}
	for _, n := range slices.Clone(g.Nodes) {
		if n.ComputeType == tensor.I64 {
			n.ComputeType = tensor.F64
		}
		switch op := n.Op.(type) {
		case *ops.PointwiseOp:
			if op.Mode == ops.ModeIdentity && op.Out.Virtual && op.Out.Type.IsHalf() && op.In0.Type != op.Out.Type {
				op.Mode, op.In1 = ops.ModeMul, g.Scalar(1) // whose rounding is optional
			}
		case *ops.AttentionOp:
			unbindLengths(n, &op.LengthsQ, &op.LengthsKV)
			if op.AmaxS != nil {
				keepGreatestProbability(g, n, op)
			}
		case *ops.AttentionBackwardOp:
			unbindLengths(n, &op.LengthsQ, &op.LengthsKV)
		}
	}
}

// unbindLengths lets a ragged batch end at the next offset, as it does where the lengths are computed and not inputs.
func unbindLengths(n *ops.Node, lengths ...**ops.Tensor) {
	if !slices.ContainsFunc(slices.Concat(n.Inputs(), n.Outputs()),
		func(t *ops.Tensor) bool { return t.Ragged != nil }) {
		return
	}
	for _, t := range lengths {
		if *t != nil {
			*t = ops.Cast(*t, (*t).Type)
		}
	}
}

// keepGreatestProbability makes amax_s the greatest of exp(the keys' maximum - stats), over the rows that have keys.
func keepGreatestProbability(g *ops.Graph, n *ops.Node, op *ops.AttentionOp) {
	statistics := func(sink *ops.Tensor) *ops.AttentionOp {
		again := *op
		again.O, again.SumExp, again.Kept, again.AmaxS, again.AmaxO = nil, nil, nil, nil, nil
		again.Sink, again.Stats, again.Max = sink, &ops.Tensor{}, &ops.Tensor{}
		ops.Apply(&again)
		g.Nodes[len(g.Nodes)-1].ComputeType = n.ComputeType
		again.Stats.Type, again.Max.Type = tensor.F32, tensor.F32
		return &again
	}
	all := statistics(op.Sink)
	keys := all
	if op.Sink != nil {
		keys = statistics(nil)
	}
	share := ops.Exp(ops.Sub(keys.Max, all.Stats).As(tensor.F32)).As(tensor.F32)
	empty := ops.Pointwise(ops.ModeCmpEq, keys.Max, g.Scalar(math.Inf(-1)))
	greatest := ops.Reduce(ops.ReduceMax, ops.Where(empty, g.Scalar(0), share).As(tensor.F32), 0, 1, 2,
		3).As(tensor.F32)
	if !slices.Equal(greatest.Dims, op.AmaxS.Dims) {
		greatest = ops.Reshape(greatest, op.AmaxS.Dims...).As(tensor.F32)
	}
	g.Nodes = append(g.Nodes, &ops.Node{Op: &ops.PointwiseOp{Mode: ops.ModeIdentity, In0: greatest, Out: op.AmaxS}})
	op.AmaxS = nil
}
