// Package upstream reconciles graphs with hipDNN where package ops, left to itself, would mean something else.
package upstream

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"hipdnn/internal/base/logging"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// scaleOf returns where an attention keeps its scale, as a tensor and as a value, and its queries.
// For any other operation it returns nothing.
func scaleOf(operation ops.Operation) (scale **ops.Tensor, value **float32, q *ops.Tensor) {
	switch op := operation.(type) {
	case *ops.AttentionOp:
		return &op.Scale, &op.ScaleValue, op.Q
	case *ops.AttentionBackwardOp:
		return &op.Scale, &op.ScaleValue, op.Q
	}
	return nil, nil, nil
}

func lacksScale(n *ops.Node) bool {
	scale, value, _ := scaleOf(n.Op)
	return scale != nil && *scale == nil && *value == nil
}

// DefaultScales gives each of a graph's nodes that is an attention with no scale hipDNN's default, which is 1, and says
// so. In package ops the default is 1/sqrt(D), and earlier releases wrote files that relied on that.
func DefaultScales(graph string, nodes []*ops.Node) {
	if !slices.ContainsFunc(nodes, lacksScale) {
		return
	}
	logging.Warn("graph", "graph %q has an attention with no scale, which is taken as 1, as in hipDNN. "+
		"If it was written for 1/sqrt(D), run `hipdnnc convert --missing-scale rsqrt` on it", graph)
	for _, n := range nodes {
		if lacksScale(n) {
			_, value, _ := scaleOf(n.Op)
			*value = new(float32(1))
		}
	}
}

// WithScales is [ops.Graph.Finalize] that also spells out every attention's scale, so that any reader takes the same.
func WithScales(g *ops.Graph) (*ops.Graph, error) {
	g, err := g.Finalize()
	if err != nil || !slices.ContainsFunc(g.Nodes, lacksScale) {
		return g, err
	}
	for _, n := range g.Nodes {
		if !lacksScale(n) {
			continue
		}
		scale, value, q := scaleOf(n.Op)
		exact := 1 / math.Sqrt(float64(q.Dims[3]))
		if inDoubles(n) { // for which the attribute, a float, is too short
			*scale = g.Scalar(exact).As(tensor.F64)
		} else {
			*value = new(float32(exact))
		}
	}
	return g.Finalize()
}

func inDoubles(n *ops.Node) bool {
	_, _, q := scaleOf(n.Op)
	wide := func(t *ops.Tensor) bool { return t.Type == tensor.F64 }
	return n.ComputeType.Size() == 8 || q.Type == tensor.I32 || q.Type == tensor.I64 ||
		slices.ContainsFunc(slices.Concat(n.Inputs(), n.Outputs()), wide)
}

// ErrDropout is the reason to decline a graph of which [SplitsDropout] holds, where other engines are at work too.
var ErrDropout = fmt.Errorf("%w: the other half of the training step could draw another dropout mask from the seed; "+
	"put both halves in one graph, or give the mask as a tensor", ops.ErrUnsupported)

// SplitsDropout reports whether a graph draws a dropout mask from a seed that another graph must draw again: it has the
// forward half of a training step, or the backward half, but not both. hipDNN's own engines all draw one mask, so that
// either half may go to any of them. Ours is another, so both halves must come here, or neither.
func SplitsDropout(g *ops.Graph) bool {
	type stream struct{ seed, offset *ops.Tensor }
	forward, backward := map[stream]bool{}, map[stream]bool{}
	for _, n := range g.Nodes {
		switch op := n.Op.(type) {
		case *ops.AttentionOp:
			if seeded(op) && (op.Stats != nil || op.Max != nil || op.SumExp != nil) {
				forward[stream{op.Seed, op.Offset}] = true
			}
		case *ops.AttentionBackwardOp:
			if seeded(op.Forward()) {
				backward[stream{op.Seed, op.Offset}] = true
			}
		}
	}
	return !maps.Equal(forward, backward)
}

func seeded(op *ops.AttentionOp) bool {
	return op.DropoutMask == nil && op.Dropout != nil && *op.Dropout > 0
}

// InterfaceMinor returns the least version 1.x of hipDNN's plugin interface that can describe a finalized graph.
func InterfaceMinor(g *ops.Graph) int {
	const overrides, byValue, ragged, multiplier, cumulativeLengths = 1, 2, 3, 4, 6
	least := 0
	if g.OverrideShapes {
		least = overrides
	}
	for _, t := range g.Tensors {
		switch {
		case t.Ragged != nil && t.RaggedMultiplier > 1:
			least = max(least, multiplier)
		case t.Ragged != nil:
			least = max(least, ragged)
		case t.ByValue:
			least = max(least, byValue)
		}
	}
	for _, n := range g.Nodes {
		if op, ok := n.Op.(*ops.AttentionOp); ok && (op.CumulativeQ != nil || op.CumulativeKV != nil) {
			least = max(least, cumulativeLengths)
		}
	}
	return least
}
