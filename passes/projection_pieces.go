package passes

import (
	"maps"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// pieceBuilder adds the nodes that compute the pieces of one exit.
type pieceBuilder struct {
	*projection
	module *ir.Module
	out    *ir.Func
	values map[*ir.Node]*ir.Node // that the nodes so far have become
}

// build returns a piece of a node's value. The next simplification merges what several exits have in common.
func (b pieceBuilder) build(root *ir.Node, part piece) *ir.Node {
	type built struct {
		part  piece
		value *ir.Node
	}
	known := map[*ir.Node][]built{}
	var build func(n *ir.Node, part piece) *ir.Node
	build = func(n *ir.Node, part piece) *ir.Node {
		at := slices.IndexFunc(known[n], func(other built) bool { return other.part.equal(part) })
		if at >= 0 {
			return known[n][at].value
		}
		x := b.buildNode(n, part, build)
		x.Origin, known[n] = n.Origin, append(known[n], built{part, x})
		return x
	}
	return build(root, part)
}

func (b pieceBuilder) buildNode(n *ir.Node, part piece, build func(*ir.Node, piece) *ir.Node) *ir.Node {
	switch {
	case !b.follows[n]:
		return b.out.View(b.values[n], part.dims, part.at)
	case n.Op == ir.OpView:
		at, valid := n.Follow(part.at)
		if neverHolds(valid) {
			return b.out.Const(n.Type, part.dims, n.Value)
		}
		return build(n.Args[0], piece{part.dims, at})
	}
	operand := func(x *ir.Node) *ir.Node { return build(x, part) }
	if n == b.gemv {
		operand = func(x *ir.Node) *ir.Node {
			dims, at := b.operandOf(part, x)
			return b.out.View(b.values[x], dims, at)
		}
	}
	x := n.WithArgs(operand)
	x.Dims = part.dims
	if n == b.gemv {
		x.Axes = num.Range(len(part.dims), len(x.Args[0].Dims))
		if b.asReductions {
			return sumOfProducts(b.out, x)
		}
	}
	return b.out.Add(x)
}

// stores adds a store for each piece of what another wrote, and returns the last.
func (b pieceBuilder) stores(old, store *ir.Node) (last *ir.Node) {
	for _, part := range b.pieces[old] {
		last = new(*store)
		last.Args = slices.Concat([]*ir.Node{b.build(old.Args[0], part)}, store.Args[1:])
		if len(b.pieces[old]) > 1 {
			_, last.Valid = store.Follow(part.at)
			last.Dims, last.Map, last.Axes = part.dims, []index.Expr{store.Address(part.at)}, []int{len(part.dims) - 1}
		}
		b.out.Add(last)
	}
	return last
}

// value returns an exit's value. Halves are put together in memory, in the order of some strides.
func (b pieceBuilder) value(exit *ir.Node, strides []int) *ir.Node {
	pieces := b.pieces[exit]
	if len(pieces) == 1 {
		return b.build(exit, pieces[0])
	}
	buffer := newTemporary(b.module, exit, exit.Type, strides)
	if exit.Op == ir.OpMayRound {
		buffer.Type = exit.Storage
	}
	buffer.Assembled, buffer.Reason, buffer.Holds = true, "its halves are computed apart", heldBy(exit)
	buffer.Exclusive = !slices.ContainsFunc(slices.Collect(maps.Keys(b.follows)), func(n *ir.Node) bool {
		return n != exit && n.Holds == buffer.Holds && len(b.users[n]) > 1
	})
	for _, part := range pieces {
		b.out.StorePart(buffer, b.build(exit, part), part.at)
	}
	return b.out.Cast(b.out.Load(buffer), exit.Type)
}
