package ops

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"hipdnn/internal/base/limit"
	"hipdnn/internal/graph/fields"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

const defaultAlignment = 16

// Finalize checks the graph and returns a copy in which every type, dim and stride is filled in and
// each node follows those that it reads. It leaves g as it is.
func (g *Graph) Finalize() (*Graph, error) {
	if g == nil {
		return nil, fmt.Errorf("%w: the graph is nil", ErrInvalid)
	}
	if g.err != nil {
		return nil, g.err
	}
	if err := limit.Graph(len(g.Nodes), len(g.Tensors)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	out, err := g.clone()
	if err != nil {
		return nil, err
	}
	if err := out.sortNodes(); err != nil {
		return nil, err
	}
	written := out.written()
	for _, n := range out.Nodes {
		for _, t := range n.Inputs() {
			if !written[t] {
				err = cmp.Or(err, t.finishInput())
			}
		}
		err = cmp.Or(err, n.finish())
		for _, t := range slices.Concat(n.Inputs(), n.Outputs()) {
			if err == nil && t.Ragged != nil {
				if err = t.checkRagged(written); err != nil {
					err = fmt.Errorf("tensor %v: %w", t, err)
				}
			}
		}
		if err != nil {
			return nil, fmt.Errorf("node %q: %v: %w", n.Name, n, err)
		}
	}
	if !slices.ContainsFunc(out.Tensors, func(t *Tensor) bool { return written[t] && !t.Virtual }) {
		return nil, fmt.Errorf("%w: it has no output; make a tensor that a node writes non-virtual", ErrInvalid)
	}
	if err := cmp.Or(out.checkReplacements(written), out.checkSymbols()); err != nil {
		return nil, err
	}
	for _, t := range out.readForShapes(written, nil) { // which may have met no node
		if err := t.finishInput(); err != nil {
			return nil, err
		}
	}
	out.bindLengths(written)
	return out, nil
}

// clone copies the graph and applies its default types.
func (g *Graph) clone() (*Graph, error) {
	out := *g
	out.Tensors, out.Nodes, out.nextUID = nil, nil, 0
	copies, byUID := map[*Tensor]*Tensor{}, map[int64]*Tensor{}
	for _, t := range g.Tensors {
		if t == nil {
			return nil, fmt.Errorf("%w: a tensor is nil", ErrInvalid)
		}
		if other := byUID[t.UID]; other != nil {
			return nil, fmt.Errorf("%w: %v and %v share uid %d; give each its own", ErrInvalid, other, t, t.UID)
		}
		c := *t
		c.graph, c.Dims, c.Strides = &out, slices.Clone(t.Dims), slices.Clone(t.Strides)
		c.Alignment, c.lengths = cmp.Or(c.Alignment, defaultAlignment), nil
		if c.Virtual {
			c.Type = cmp.Or(c.Type, g.IntermediateType)
		}
		c.Type = cmp.Or(c.Type, g.IOType)
		copies[t], byUID[t.UID], out.Tensors = &c, t, append(out.Tensors, &c)
	}
	for _, t := range out.Tensors {
		if t.Ragged != nil && copies[t.Ragged] == nil {
			return nil, fmt.Errorf("%w: the offsets of %v must be one of the graph's tensors", ErrInvalid, t)
		}
		if t.Replaces != nil && copies[t.Replaces] == nil {
			return nil, fmt.Errorf("%w: what %v replaces must be one of the graph's tensors", ErrInvalid, t)
		}
		t.Ragged, t.Replaces = copies[t.Ragged], copies[t.Replaces]
	}
	for i, n := range g.Nodes {
		if n == nil || n.Op == nil || reflect.ValueOf(n.Op).IsNil() {
			return nil, fmt.Errorf("%w: node %d has no operation", ErrInvalid, i)
		}
		op := reflect.New(reflect.TypeOf(n.Op).Elem())
		op.Elem().Set(reflect.ValueOf(n.Op).Elem())
		c := &Node{
			Name:        cmp.Or(n.Name, fmt.Sprint(n.Op, "_", i)),
			ComputeType: cmp.Or(n.ComputeType, g.ComputeType, tensor.F32),
		}
		c.Op, _ = reflect.TypeAssert[Operation](op)
		for _, f := range fields.Of(c.Op) {
			if list, ok := reflect.TypeAssert[[]*Tensor](f.Value); ok {
				f.Value.Set(reflect.ValueOf(slices.Clone(list)))
			}
			for _, slot := range slots(f) {
				if copies[*slot] == nil && (*slot != nil || !f.Optional) {
					return nil, fmt.Errorf("%w: node %q: %s must be one of the graph's tensors",
						ErrInvalid, c.Name, f.Name)
				}
				*slot = copies[*slot]
			}
		}
		out.Nodes = append(out.Nodes, c)
	}
	return &out, nil
}

// sortNodes puts each node after those that it reads, and otherwise keeps their order.
func (g *Graph) sortNodes() error {
	writer := map[*Tensor]*Node{}
	for _, n := range g.Nodes {
		for _, t := range n.Outputs() {
			if other := writer[t]; other != nil {
				return fmt.Errorf("%w: nodes %q and %q both write %v; give each its own output",
					ErrInvalid, other.Name, n.Name, t)
			}
			writer[t] = n
		}
	}
	const visiting, done = 1, 2
	state, sorted := map[*Node]int{}, make([]*Node, 0, len(g.Nodes))
	var visit func(n *Node) error
	visit = func(n *Node) error {
		if n == nil || state[n] == done {
			return nil
		}
		state[n] = visiting
		for _, t := range n.Inputs() {
			if state[writer[t]] == visiting {
				return fmt.Errorf("%w: cycle: node %q reads %v, which depends on that node's own result",
					ErrInvalid, n.Name, t)
			}
			if err := visit(writer[t]); err != nil {
				return err
			}
		}
		state[n], sorted = done, append(sorted, n)
		return nil
	}
	for _, n := range g.Nodes {
		if err := visit(n); err != nil {
			return err
		}
	}
	g.Nodes = sorted
	return nil
}

func (t *Tensor) finishInput() error {
	if (t.Constant != nil || t.ByValue) && len(t.Dims) == 0 {
		t.Dims = []int{1}
	}
	if len(t.Strides) == 0 {
		t.Strides = tensor.Packed(t.Dims)
	}
	err := t.check()
	switch {
	case err != nil:
	case t.Virtual && !t.fixed():
		err = fmt.Errorf("%w: it is virtual, but no node writes it; make it an input", ErrInvalid)
	case (t.Constant != nil || t.ByValue) && (t.Elements() != 1 || t.Data != nil):
		err = fmt.Errorf("%w: a scalar that is constant or passed by value must have one element, and no data",
			ErrInvalid)
	case t.Data != nil && t.Data.Fits(&t.Desc) != nil:
		err = fmt.Errorf("%w: %w", ErrShape, t.Data.Fits(&t.Desc))
	case t.Data != nil && (t.Bytes() != t.DenseBytes() || t.Overlaps()):
		err = fmt.Errorf("%w: a constant's strides, %v, must leave no gaps and not overlap", ErrInvalid, t.Strides)
	}
	if err != nil {
		return fmt.Errorf("tensor %v: %w", t, err)
	}
	return nil
}

func (n *Node) infer() error {
	for _, t := range n.Inputs() {
		if err := t.checkDims(); err != nil {
			return fmt.Errorf("tensor %v: %w", t, err)
		}
	}
	if op, ok := n.Op.(interface{ setDefaults() }); ok {
		op.setDefaults()
	}
	return n.Op.infer()
}

func (n *Node) finish() error {
	if !n.ComputeType.Valid() || n.ComputeType.Widened() != n.ComputeType {
		return fmt.Errorf("%w: the compute type is %v", ErrUnsupported, n.ComputeType)
	}
	if err := cmp.Or(n.infer(), n.checkPortTypes()); err != nil {
		return err
	}
	for _, t := range n.Outputs() {
		if len(t.Strides) == 0 {
			t.Strides = inferStrides(t, n)
		}
		if err := t.checkOutput(); err != nil {
			return fmt.Errorf("tensor %v: %w", t, err)
		}
	}
	for _, t := range n.PartialOutputs() {
		if !t.Virtual && (t.Ragged != nil || t.Type.Bits() < 8) {
			return fmt.Errorf("%w: %v is written only in part, so it cannot be ragged or have packed elements",
				ErrUnsupported, t)
		}
	}
	return nil
}

// inferStrides follows the order of the first input that has the result's dims, or else its rank.
func inferStrides(t *Tensor, n *Node) []int {
	if t.Replaces != nil && len(t.Replaces.Strides) == len(t.Dims) {
		return slices.Clone(t.Replaces.Strides)
	}
	inputs := slices.DeleteFunc(n.Inputs(), func(x *Tensor) bool { return len(x.Dims) != len(t.Dims) })
	switch op := n.Op.(type) {
	case *MatMulOp, *TransposeOp, *ReshapeOp, *ViewOp, *GatherOp, *IndexSelectOp, *GroupedMatMulOp,
		*PagedCacheStoreOp:
		inputs = nil // their axes are not their inputs'
	case *GroupedMatMulBackwardOp:
		return tensor.Packed(t.Dims, 0, 2, 1)
	case *QuantizeOp:
		if op.Transpose {
			return tensor.Packed(t.Dims, append(slices.DeleteFunc(tensor.Order(op.X.Strides), func(axis int) bool {
				return axis == *op.Axis
			}), *op.Axis)...)
		}
	}
	if len(inputs) == 0 {
		return tensor.Packed(t.Dims)
	}
	like := inputs[max(slices.IndexFunc(inputs, func(x *Tensor) bool { return slices.Equal(x.Dims, t.Dims) }), 0)]
	return tensor.Packed(t.Dims, tensor.Order(like.Strides)...)
}

// setDims gives a tensor its dims, or checks those that it has.
func (t *Tensor) setDims(dims []index.Dim) error {
	if len(t.Dims) == 0 {
		t.Dims = dim.OfAll(dims)
	}
	if !slices.Equal(t.shape(), dims) {
		return fmt.Errorf("%w: %v must have dims %v", ErrShape, t, dims)
	}
	return nil
}
