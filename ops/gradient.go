package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Gradients adds the backward pass of a loss, which is one float, to its graph. It returns the loss's gradient with
// respect to each of some floats, with that tensor's dims. Where the loss does not depend on one, that is zeros.
//
// Attention, convolutions, norms and pooling get their fused backward operations, and their forward nodes the
// statistics that those read. Integers, comparisons and roundings to whole numbers count as constants. If the loss
// depends on a tensor through an operation that has no gradient, the graph's error names the operation.
func Gradients(loss *Tensor, wrt ...*Tensor) []*Tensor {
	g := graphOf(append([]*Tensor{loss}, wrt...)...)
	d := &differentiator{
		g: g, varies: map[*Tensor]bool{}, gradients: map[*Tensor]*Tensor{}, sliced: map[*Tensor][]*SliceOp{},
	}
	if g.err == nil {
		if err := d.run(loss, wrt); err != nil {
			g.fail(err)
		}
	}
	results := make([]*Tensor, len(wrt))
	for i, x := range wrt {
		if g.err != nil {
			results[i] = g.add(&Tensor{Virtual: true})
			continue
		}
		gradient := d.gradients[x]
		if gradient == nil {
			gradient = d.zerosLike(x)
		}
		// Two tensors may have one gradient, and each must be free to become an output.
		results[i] = Cast(gradient, cmp.Or(x.Type, gradient.Type))
	}
	return results
}

// differentiator walks backward over a graph's nodes, and adds up what each tensor's users pass back to it.
type differentiator struct {
	g         *Graph
	varies    map[*Tensor]bool // with the tensors that gradients are wanted for
	gradients map[*Tensor]*Tensor
	sliced    map[*Tensor][]*SliceOp // the users whose gradients are not in that sum yet
	wide      tensor.Type            // of constants and statistics

	node *Node // whose rule is being applied
	// fresh counts the graph's tensors before that rule. Those after are the rule's own.
	fresh int
}

// isFloat also holds for a result whose type is left to the graph.
func (t *Tensor) isFloat() bool {
	return t.Type.IsFloat() || t.Type == 0 && cmp.Or(t.graph.IntermediateType, tensor.F32).IsFloat()
}

func (d *differentiator) run(loss *Tensor, wrt []*Tensor) error {
	for _, t := range append([]*Tensor{loss}, wrt...) {
		if t == nil || t.graph != d.g {
			return fmt.Errorf("%w: gradients: the loss and every tensor must belong to one graph", ErrInvalid)
		} else if !t.isFloat() {
			return fmt.Errorf("%w: gradients: %v does not hold floats", ErrInvalid, t)
		}
		d.varies[t] = d.varies[t] || slices.Contains(wrt, t)
	}
	if loss.Elements() != 1 {
		return fmt.Errorf("%w: gradients: the loss %v must have one element; take its sum or its mean", ErrShape, loss)
	}
	if err := d.g.sortNodes(); err != nil {
		return err
	}
	d.wide = tensor.F32
	if loss.Type == tensor.F64 || d.g.ComputeType == tensor.F64 {
		d.wide = tensor.F64
	}
	nodes := slices.Clone(d.g.Nodes)
	d.gradients[loss] = broadcastTo(d.constant(1), loss.Dims)
	if err := d.backward(nodes); err != nil {
		return err
	}
	d.joinSlices(wrt)
	return nil
}

// backward applies the rules of some nodes, the last first.
func (d *differentiator) backward(nodes []*Node) error {
	for _, n := range nodes {
		follows := slices.ContainsFunc(n.Inputs(), func(t *Tensor) bool { return d.varies[t] })
		for _, t := range n.Outputs() {
			d.varies[t] = d.varies[t] || follows && t.isFloat()
		}
	}
	for _, n := range slices.Backward(nodes) {
		d.joinSlices(n.Outputs())
		matters := slices.ContainsFunc(n.Outputs(), func(t *Tensor) bool { return d.gradients[t] != nil })
		if !matters || !slices.ContainsFunc(n.Inputs(), func(t *Tensor) bool { return d.varies[t] }) {
			continue
		}
		d.node, d.fresh = n, len(d.g.Tensors)
		if err := d.apply(n); err != nil {
			return fmt.Errorf("gradients: %v: %w", n, err)
		} else if d.g.err != nil {
			return d.g.err
		}
	}
	return nil
}

// apply passes the gradients of a node's results back to its inputs.
func (d *differentiator) apply(n *Node) error {
	switch op := n.Op.(type) {
	case *CustomOp:
		return d.custom(op)
	case *SoftmaxOp:
		d.softmax(op)
		return nil
	}
	for _, t := range n.Outputs()[1:] {
		if _, isSort := n.Op.(*SortOp); d.gradients[t] != nil && !isSort {
			return fmt.Errorf("%w: its result %v has no gradient", ErrUnsupported, t)
		}
	}
	dy := d.gradients[n.Outputs()[0]]
	if dy == nil {
		return nil
	}
	switch op := n.Op.(type) {
	case *PointwiseOp:
		return d.pointwise(op, dy)
	case *MathOp:
		d.math(op, dy)
	case *ReductionOp:
		d.reduction(op, dy)
	case *MatMulOp:
		d.matMul(op, dy)
	case *GroupedMatMulOp:
		d.groupedMatMul(op, dy)
	case *ConvOp, *ConvDataGradOp, *ConvFilterGradOp:
		d.convolution(op, dy)
	case *ResampleOp:
		return d.resample(op, dy)
	case *AttentionOp:
		return d.attention(op, dy)
	case *LayerNormOp, *RMSNormOp, *BatchNormOp, *BatchNormInferenceOp, *BatchNormVarianceOp:
		return d.norm(op, dy)
	case *RopeOp:
		d.rope(op, dy)
	case *DequantizeOp:
		d.dequantize(op, dy)
	default:
		if !d.rearrangement(op, dy) {
			return fmt.Errorf("%w: %v has no gradient", ErrUnsupported, op)
		}
	}
	return nil
}

// custom differentiates the operation's lowering. The compiler merges those nodes with the forward pass's own.
func (d *differentiator) custom(op *CustomOp) error {
	first := len(d.g.Nodes)
	results, err := op.call(d.g, op.Inputs)
	if err != nil {
		return err
	}
	nodes := slices.Clone(d.g.Nodes[first:])
	for i, result := range results {
		if dy := d.gradients[op.Outputs[i]]; dy != nil && result.isFloat() {
			d.accumulate(result, dy)
		}
	}
	return d.backward(nodes)
}

// pass adds to the gradient of an input, which may be nil, unless nothing needs it.
func (d *differentiator) pass(x *Tensor, gradient func() *Tensor) {
	if d.varies[x] {
		d.accumulate(x, gradient())
	}
}

// passBroadcast is [differentiator.pass] for an input that the node repeats, so that its gradient is a sum.
func (d *differentiator) passBroadcast(x *Tensor, gradient func() *Tensor) {
	d.pass(x, func() *Tensor { return sumTo(gradient(), x.Dims) })
}

// accumulate lets the gradient of a 16-bit tensor have 16 bits too, wherever it goes through memory.
func (d *differentiator) accumulate(x, gradient *Tensor) {
	if earlier := d.gradients[x]; earlier != nil {
		gradient = Add(earlier, gradient)
	}
	if gradient.Type == 0 && x.Type.IsHalf() && x.Virtual && slices.Contains(d.g.Tensors[d.fresh:], gradient) {
		gradient.Type = x.Type
	}
	d.gradients[x] = gradient
}

// refuse returns an error if the loss varies with one of some inputs that a rule takes for constants.
func (d *differentiator) refuse(inputs ...*Tensor) error {
	for _, t := range inputs {
		if d.varies[t] {
			return fmt.Errorf("%w: it has no gradient with respect to %v", ErrUnsupported, t)
		}
	}
	return nil
}

// save gives the current node an optional result that its gradient reads, unless it has that already.
func (d *differentiator) save(result **Tensor, t tensor.Type) error {
	if *result != nil {
		return nil
	}
	*result = d.g.add(&Tensor{Desc: tensor.Desc{Type: t}, Virtual: true})
	return d.node.infer()
}

func (d *differentiator) constant(value float64) *Tensor { return d.g.Scalar(value).As(d.wide) }

func (d *differentiator) integer(value int) *Tensor {
	if dim.IsSymbolic(value) {
		return d.g.DimValue(value)
	}
	return d.g.Scalar(float64(value)).As(tensor.I32)
}

func (d *differentiator) zerosLike(x *Tensor) *Tensor { return broadcastTo(d.constant(0), x.Dims) }

// onlyWhere returns x where a condition holds, and zero elsewhere.
func (d *differentiator) onlyWhere(condition, x *Tensor) *Tensor {
	return Where(condition, x, d.constant(0))
}

func equal(a, b *Tensor) *Tensor { return Pointwise(ModeCmpEq, a, b) }

func negated(x *Tensor) *Tensor { return Pointwise(ModeNeg, x) }

func broadcastTo(x *Tensor, dims []int) *Tensor {
	if slices.Equal(x.Dims, dims) {
		return x
	}
	return Apply(&PointwiseOp{Mode: ModeIdentity, In0: x, Out: WithDims(dims...).As(x.Type)}).Out
}

func reshapedTo(x *Tensor, dims ...int) *Tensor {
	if slices.Equal(x.Dims, dims) {
		return x
	}
	return Reshape(x, dims...)
}

// sumTo undoes a broadcast from some dims.
func sumTo(x *Tensor, dims []int) *Tensor {
	missing := len(x.Dims) - len(dims)
	repeated := slices.DeleteFunc(num.Range(0, len(x.Dims)), func(axis int) bool {
		return x.Dims[axis] == 1 || axis >= missing && dims[axis-missing] != 1
	})
	if len(repeated) > 0 {
		x = Sum(x, repeated...)
	}
	return reshapedTo(x, dims...)
}

// withLength returns some dims with that of one axis changed.
func withLength(dims []int, axis int, lengths ...int) []int {
	return slices.Replace(slices.Clone(dims), axis, axis+1, lengths...)
}
