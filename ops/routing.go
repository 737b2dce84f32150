package ops

import (
	"cmp"
	"fmt"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

func (r *RoutingOp) infer() error {
	switch {
	case len(r.Choices.Dims) != 2:
		return fmt.Errorf("%w: %v must have dims [tokens, choices]", ErrShape, r.Choices)
	case r.Experts < 1 || r.Experts >= mostGroups:
		return fmt.Errorf("%w: the number of experts must be from 1 to %d, not %d", ErrInvalid, mostGroups-1, r.Experts)
	case r.Choices.count().Most() > maxIndexed:
		return fmt.Errorf("%w: it takes at most 2^30 choices", ErrUnsupported)
	}
	routes := []index.Dim{index.One, r.Choices.count(), index.One}
	return cmp.Or(checkIndices(r.Choices), r.Offsets.setDims(index.Dims(r.Experts+1, 1, 1)),
		r.TokenIndex.setDims(routes), r.TokenKs.setDims(routes))
}

func (r *RoutingOp) lower(l *lowering) {
	count := r.Choices.count()
	f, unrouted := formula{l.Func, tensor.I32, []index.Dim{index.One, count}}, float64(r.Experts)
	experts := l.Apply(ir.OpMin, l.Reshape(l.Cast(l.read(r.Choices), f.kind), f.dims), f.num(unrouted))
	experts = f.when(experts, ir.OpLt, 0, f.num(unrouted), experts)

	p := l.pairs(r.Offsets.count(), count)
	earlier := p.over(ir.OpAdd, p.Apply(ir.OpLt, p.of(experts), p.item), p.num(1), index.Zero)
	l.write(r.Offsets, l.Reshape(earlier, r.Offsets.shape()))

	order, choices := l.order(experts, count), f.size(r.Choices.shape()[1])
	token := f.div(order, choices)
	l.write(r.TokenIndex, l.Reshape(token, r.TokenIndex.shape()))
	l.write(r.TokenKs, l.Reshape(f.sub(order, f.mul(token, choices)), r.TokenKs.shape()))
}
