package ops

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// defaultEpsilon serves a backward pass that has neither saved statistics nor an epsilon.
const defaultEpsilon = 1e-5

// normShape gives, at the rank of the data, the dims of a norm's statistics and of its scale and bias.
type normShape struct{ data, statistics, parameters []index.Dim }

// trailing returns the shape of a norm over the last count axes.
func trailing(dims []index.Dim, count int) normShape {
	ones, cut := slices.Repeat(index.Dims(1), len(dims)), len(dims)-count
	return normShape{dims, slices.Concat(dims[:cut], ones[cut:]), slices.Concat(ones[:cut], dims[cut:])}
}

// fit gives each tensor without dims the ones wanted. Others may differ from those only in axes of
// length 1, or by being flat. A nil tensor passes.
func fit(dims []index.Dim, tensors ...*Tensor) error {
	for _, t := range tensors {
		switch {
		case t == nil:
		case len(t.Dims) == 0:
			t.Dims = dim.OfAll(dims)
		case !slices.Equal(index.Squeezed(t.shape()), index.Squeezed(dims)) &&
			!slices.Equal(index.Squeezed(t.shape()), []index.Dim{index.Product(dims)}):
			return fmt.Errorf("%w: %v must have dims %v", ErrShape, t, dims)
		}
	}
	return nil
}

// sameDims checks that tensors have the given dims, or gives them those.
func sameDims(dims []index.Dim, tensors ...*Tensor) error {
	for _, t := range tensors {
		if err := t.setDims(dims); err != nil {
			return err
		}
	}
	return nil
}

// together checks that optional tensors are all there or all absent.
func together(what string, tensors ...*Tensor) error {
	if slices.Contains(tensors, nil) && slices.ContainsFunc(tensors, func(t *Tensor) bool { return t != nil }) {
		return fmt.Errorf("%w: give all of %s, or none", ErrInvalid, what)
	}
	return nil
}

// norm lowers the parts that the norms share.
type norm struct {
	formula
	normShape
	l *lowering
}

func (l *lowering) norm(shape normShape) norm {
	return norm{formula{l.Func, l.floatType(l.node.Inputs()...), shape.data}, shape, l}
}

// in reads a tensor as the working type, with the given dims.
func (n norm) in(t *Tensor, dims []index.Dim) *ir.Node {
	return n.Cast(n.Reshape(n.l.read(t), dims), n.kind)
}

// scalar reads a tensor of one element beside each statistic. A nil tensor gives the default epsilon.
func (n norm) scalar(t *Tensor) *ir.Node {
	if t == nil {
		return n.Const(n.kind, n.statistics, defaultEpsilon)
	}
	return n.Broadcast(n.in(t, index.Dims(1)), n.statistics)
}

func (n norm) spread(x *ir.Node) *ir.Node { return n.Broadcast(x, n.data) }

// out writes an optional result.
func (n norm) out(t *Tensor, x *ir.Node) {
	if t != nil {
		n.l.write(t, n.Reshape(x, t.shape()))
	}
}

// reduce reduces x to dims of the same rank.
func (f formula) reduce(combine ir.Op, x *ir.Node, dims []index.Dim) *ir.Node {
	axes := slices.DeleteFunc(num.Range(0, len(dims)), func(axis int) bool { return dims[axis] == x.Dims[axis] })
	return f.Reduce(combine, x, axes, dims)
}

func (n norm) mean(x *ir.Node) *ir.Node {
	return n.divide(n.reduce(ir.OpAdd, x, n.statistics), reducedCount(x.Dims, n.statistics))
}

// reducedCount returns how many elements a reduction to dims of the same rank combines into each result.
func reducedCount(from, to []index.Dim) index.Dim {
	count := index.One
	for axis, length := range from {
		if length != to[axis] {
			count = count.Times(length)
		}
	}
	return count
}

func (n norm) divide(x *ir.Node, count index.Dim) *ir.Node {
	return n.div(x, formula{n.Func, n.kind, x.Dims}.size(count))
}

// moments returns the mean and the biased variance, without cancellation.
func (n norm) moments(x *ir.Node) (mean, variance *ir.Node) {
	const sampled, longRow = 32, 1 << 16
	if n.kind == tensor.F32 && slices.Equal(n.statistics, n.parameters) && isProduct(x) {
		// Both sums can then start in the contraction's epilogue. In f64, the subtraction has 29 bits to spare.
		n.settle(x, map[*ir.Node]bool{})
		wide := n
		wide.kind, x = tensor.F64, n.Cast(x, tensor.F64)
		mean = wide.mean(x)
		variance = n.Apply(ir.OpMax, n.sub(wide.mean(n.mul(x, x)), n.mul(mean, mean)),
			n.Const(wide.kind, n.statistics, 0))
		return n.Cast(mean, n.kind), n.Cast(variance, n.kind)
	}
	axis := slices.IndexFunc(num.Range(0, len(n.data)), func(axis int) bool {
		return n.data[axis].Typical() >= sampled*n.statistics[axis].Typical()
	})
	if axis < 0 || reducedCount(x.Dims, n.statistics).Typical() < longRow {
		mean = n.mean(x)
		centred := n.sub(x, n.spread(mean))
		return mean, n.mean(n.mul(centred, centred))
	}
	// Rows this long are read from memory for each pass, so both moments are taken in one, about the mean of a
	// 32nd of the row. That lies within √32 deviations of the true mean, so the subtraction loses at most 5 bits.
	part := slices.Clone(n.data)
	part[axis] = part[axis].CeilDiv(sampled)
	guess := n.mean(n.View(x, part, ir.Coords(part)))
	centred := n.sub(x, n.spread(guess))
	offset, squares := n.mean(centred), n.mean(n.mul(centred, centred))
	return n.add(guess, offset), n.Apply(ir.OpMax, n.sub(squares, n.mul(offset, offset)),
		n.Const(n.kind, n.statistics, 0))
}

// settle makes certain the roundings behind x that fusion could leave out. Else a sum of squares might see other values
// than the plain sum.
func (f formula) settle(x *ir.Node, seen map[*ir.Node]bool) {
	if seen[x] || !x.Op.IsElementwise() {
		return
	}
	seen[x] = true
	for _, a := range x.Args {
		f.settle(a, seen)
	}
	if x.Op == ir.OpMayRound {
		rounding := &ir.Func{}
		x.Args = []*ir.Node{rounding.Cast(rounding.Cast(x.Args[0], x.Storage), x.Type)}
		rounding.Attribute(0, x.Origin)
		f.Nodes = slices.Insert(f.Nodes, slices.Index(f.Nodes, x), rounding.Nodes...)
	}
}

// isProduct reports whether x follows element by element from a contraction, which it looks for among a few nodes.
func isProduct(x *ir.Node) bool {
	budget := 16
	for queue := []*ir.Node{x}; len(queue) > 0 && budget > 0; queue, budget = queue[1:], budget-1 {
		if queue[0].Op == ir.OpContract {
			return true
		} else if queue[0].Op.IsElementwise() {
			queue = append(queue, queue[0].Args...)
		}
	}
	return false
}

func (n norm) invert(variance *ir.Node, epsilon *Tensor) *ir.Node {
	return n.Apply(ir.OpRsqrt, n.add(variance, n.scalar(epsilon)))
}

// saved returns the statistics that a backward pass was given, or computes them again.
func (n norm) saved(x *ir.Node, mean, inverse, epsilon *Tensor) (*ir.Node, *ir.Node) {
	if mean != nil {
		return n.in(mean, n.statistics), n.in(inverse, n.statistics)
	}
	m, variance := n.moments(x)
	return m, n.invert(variance, epsilon)
}

// normalise takes a nil mean as zero.
func (n norm) normalise(x, mean, inverse *ir.Node) *ir.Node {
	if mean != nil {
		x = n.sub(x, n.spread(mean))
	}
	return n.mul(x, n.spread(inverse))
}

// affine applies a scale and an optional bias.
func (n norm) affine(x *ir.Node, scale, bias *Tensor) *ir.Node {
	x = n.mul(x, n.spread(n.in(scale, n.parameters)))
	if bias != nil {
		x = n.add(x, n.spread(n.in(bias, n.parameters)))
	}
	return x
}

// backward writes the gradients of a norm whose scale varies within the elements of one statistic.
func (n norm) backward(dy, x, mean, inverse *ir.Node, scale, dx, dScale, dBias *Tensor) {
	unit, g := n.normalise(x, mean, inverse), n.affine(dy, scale, nil)
	inner := n.sub(g, n.mul(unit, n.spread(n.mean(n.mul(g, unit)))))
	if mean != nil {
		inner = n.sub(inner, n.spread(n.mean(g)))
	}
	n.out(dx, n.mul(inner, n.spread(inverse)))
	n.out(dScale, n.reduce(ir.OpAdd, n.mul(dy, unit), n.parameters))
	n.out(dBias, n.reduce(ir.OpAdd, dy, n.parameters))
}
