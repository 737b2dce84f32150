package ops

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"hipdnn/tensor"
)

func (c *CustomOp) String() string { return fmt.Sprintf("custom %q", c.ID) }

// Lowering defines a custom operation by others. It applies this package's functions to the inputs and returns the
// results, which are converted to the types of the node's outputs. It may be called several times, and must not change
// its arguments.
type Lowering func(g *Graph, inputs []*Tensor, data []byte) ([]*Tensor, error)

var lowerings sync.Map

// Register gives the meaning of the custom operations with an id, for the whole process. An id can be registered once.
func Register(id string, lower Lowering) error {
	if id == "" || lower == nil {
		return fmt.Errorf("%w: a custom operation needs an id and a lowering", ErrInvalid)
	}
	if _, taken := lowerings.LoadOrStore(id, lower); taken {
		return fmt.Errorf("%w: the custom operation %q is registered already", ErrInvalid, id)
	}
	return nil
}

// Custom applies a registered operation that has one result.
func Custom(id string, data []byte, inputs ...*Tensor) *Tensor {
	return Apply(&CustomOp{
		ID: id, Inputs: slices.Clone(inputs), Outputs: []*Tensor{nil}, Data: slices.Clone(data),
	}).Outputs[0]
}

// infer tries the lowering in a graph of its own. Without one, outputs that have dims pass, so that files can be
// converted.
func (c *CustomOp) infer() error {
	const deepest = 8
	if len(c.Inputs) == 0 || len(c.Outputs) == 0 {
		return fmt.Errorf("%w: it needs at least one input and one output", ErrInvalid)
	}
	if _, known := lowerings.Load(c.ID); !known &&
		!slices.ContainsFunc(c.Outputs, func(t *Tensor) bool { return len(t.Dims) == 0 }) {
		return nil
	}
	outer := c.Inputs[0].graph
	if outer.depth == deepest {
		return fmt.Errorf("%w: custom operations are nested more than %d deep", ErrInvalid, deepest)
	}
	trial := &Graph{ComputeType: outer.ComputeType, IntermediateType: outer.IntermediateType, depth: outer.depth + 1}
	var inputs []*Tensor
	for _, t := range c.Inputs {
		inputs = append(inputs, trial.add(new(*t)))
	}
	results, err := c.call(trial, inputs)
	for i := 0; i < len(results) && err == nil; i++ {
		err = c.Outputs[i].setDims(results[i].shape())
	}
	return err
}

// call adds the lowering's nodes to a graph.
func (c *CustomOp) call(g *Graph, inputs []*Tensor) ([]*Tensor, error) {
	found, _ := lowerings.Load(c.ID)
	lower, known := found.(Lowering)
	if !known {
		return nil, fmt.Errorf(
			"%w: no lowering is registered for %v; call ops.Register in the program that compiles the graph",
			ErrUnsupported, c)
	}
	before := len(g.Tensors)
	results, err := lower(g, slices.Clone(inputs), slices.Clone(c.Data))
	switch err = cmp.Or(err, g.err); {
	case err != nil:
		return nil, err
	case len(results) != len(c.Outputs) ||
		slices.ContainsFunc(results, func(t *Tensor) bool { return t == nil || t.graph != g }):
		return nil, fmt.Errorf("%w: the lowering must return %d tensors of the graph that it is given",
			ErrInvalid, len(c.Outputs))
	case slices.ContainsFunc(g.Tensors[before:], func(t *Tensor) bool { return !t.Virtual && !t.fixed() }):
		return nil, fmt.Errorf("%w: the lowering must not declare inputs or outputs", ErrInvalid)
	}
	for _, t := range g.Tensors[before:] {
		t.Name = "" // which could take a port's key
	}
	return results, nil
}

func (*CustomOp) lower(*lowering) {} // Expand leaves none

// Expand is [Graph.Finalize] that also replaces each custom operation by its lowering. The ports stay the same.
func (g *Graph) Expand() (*Graph, error) {
	g, err := g.Finalize()
	if err != nil {
		return nil, err
	}
	nodes := g.Nodes
	if !slices.ContainsFunc(nodes, func(n *Node) bool { _, custom := n.Op.(*CustomOp); return custom }) {
		return g, nil
	}
	g.Nodes = nil
	g.ComputeType = cmp.Or(g.ComputeType, tensor.F32)
	g.IntermediateType = cmp.Or(g.IntermediateType, tensor.F32)
	for _, n := range nodes {
		c, custom := n.Op.(*CustomOp)
		if !custom {
			g.Nodes = append(g.Nodes, n)
			continue
		}
		results, err := c.call(g, c.Inputs)
		if err != nil {
			return nil, fmt.Errorf("node %q: %w", n.Name, err)
		}
		for i, t := range results {
			g.Nodes = append(g.Nodes, &Node{
				Name: n.Name, Op: &PointwiseOp{Mode: ModeIdentity, In0: t, Out: c.Outputs[i]},
			})
		}
		for _, t := range c.Inputs {
			Cast(t, t.Type) // one that the lowering ignores is still a port
		}
	}
	return g.Expand()
}
