package passes

import (
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// This file holds what many passes do to a function.

// rewrite rebuilds a function in order. For each node it calls replace with a copy whose arguments
// have been replaced already. That adds what it needs to out, and returns the node's new value.
func rewrite(f *ir.Func, replace func(out *ir.Func, old, n *ir.Node) *ir.Node) {
	out, mapped := &ir.Func{}, make(map[*ir.Node]*ir.Node, len(f.Nodes))
	for _, old := range f.Nodes {
		first := len(out.Nodes)
		mapped[old] = replace(out, old, old.WithArgs(func(a *ir.Node) *ir.Node { return mapped[a] }))
		mapped[old].Hold(old.Holds)
		out.Attribute(first, old.Origin)
	}
	f.Nodes = out.Nodes
}

func usersOf(f *ir.Func) map[*ir.Node][]*ir.Node {
	users := map[*ir.Node][]*ir.Node{}
	for _, n := range f.Nodes {
		for _, arg := range n.Args {
			users[arg] = append(users[arg], n)
		}
	}
	return users
}

// newTemporary adds a buffer for a value, with its axes in the order of some strides.
func newTemporary(m *ir.Module, n *ir.Node, t tensor.Type, strides []int) *ir.Buffer {
	b := &ir.Buffer{
		Role: ir.Temp, Name: n.Name, Type: t, Dims: n.Dims, Alignment: tile.VectorBytes,
		Strides: index.Packed(n.Dims, tensor.Order(strides)...),
	}
	m.Buffers = append(m.Buffers, b)
	return b
}
