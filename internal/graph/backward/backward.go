// Package backward derives the backward pass of a whole graph, for a framework that does the rest of the chain rule.
package backward

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/optimize"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// prefix turns the key of a port into the name of its gradient.
const prefix = "gradient of "

// Of returns a graph that takes a forward graph's inputs and the gradient of each float output, and gives those of some
// inputs. Gradients are in row-major order. It computes again what it needs of the forward pass.
func Of(forward *ops.Graph, inputs []string) (*ops.Graph, error) {
	g, err := forward.Expand()
	if err != nil {
		return nil, err
	}
	loss, wanted := g.Scalar(0), make([]*ops.Tensor, len(inputs))
	for _, p := range g.Ports() {
		if p.Ragged != nil || p.Replaces != nil {
			return nil, fmt.Errorf("%w: the gradients of a graph in which %v is ragged or replaces an input",
				ops.ErrUnsupported, p.Tensor)
		}
		p.Name = p.Key
		if i := slices.Index(inputs, p.Key); i >= 0 && !p.Output {
			wanted[i] = p.Tensor
		}
		if p.Output {
			p.Virtual, p.Name = true, ""
		}
		if p.Output && p.Type.IsFloat() {
			terms := ops.Mul(p.Tensor, g.Input(prefix+p.Key, p.Type, p.Dims...))
			loss = ops.Add(loss, ops.Reshape(ops.Sum(terms, num.Range(0, len(p.Dims))...), 1))
		}
	}
	for i, gradient := range ops.Gradients(loss, wanted...) {
		g.Output(prefix+inputs[i], gradient).Strided(tensor.Packed(gradient.Dims)...)
	}
	if err := g.Err(); err != nil {
		return nil, err
	}
	return optimize.Prune(g)
}
