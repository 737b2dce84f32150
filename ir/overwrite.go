package ir

import (
	"slices"

	"hipdnn/tensor/index"
)

// Accesses returns the function's loads of a buffer, or its stores to it.
func (f *Func) Accesses(op Op, b *Buffer) (found []*Node) {
	for _, n := range f.Nodes {
		if n.Op == op && n.Buffer.Root() == b {
			found = append(found, n)
		}
	}
	return found
}

// Copies returns an input and an output of one layout, if all that the function does is to copy the one to the other.
func (f *Func) Copies() (from, to *Buffer) {
	if len(f.Nodes) != 2 || f.Nodes[0].Op != OpLoad || len(f.Nodes[0].Map)+len(f.Nodes[1].Map) > 0 {
		return nil, nil
	}
	from, to = f.Nodes[0].Buffer, f.Nodes[1].Buffer
	if from.Role != Input || to.Role != Output || !slices.Equal(from.Strides, to.Strides) || from.Ragged != nil ||
		to.Ragged != nil {
		return nil, nil
	}
	return from.Root(), to.Root()
}

// Overwritable returns the inputs of a fused function that an output may lie on, each with that output. Every element
// of such an input serves only to compute the element at its own address. As that is stored once, nothing can read the
// input after it has changed.
func (f *Func) Overwritable() map[*Buffer]*Buffer {
	over, seen := map[*Buffer]*Buffer{}, map[*Buffer]bool{}
	if !slices.ContainsFunc(f.Nodes,
		func(n *Node) bool { return n.Op == OpStore && n.Buffer.Role == Output }) {
		return over
	}
	for i, n := range f.Nodes {
		if n.Op != OpLoad || n.Buffer.Role != Input || n.Buffer.Type.Bits() < 8 || seen[n.Buffer] {
			continue
		}
		seen[n.Buffer] = true
		if n.Buffer.Ragged == nil {
			if store := onlyStore(f.Nodes[i:], n.Buffer); store != nil && storesOnce(f, store) {
				over[n.Buffer] = store.Buffer
			}
		}
	}
	return over
}

// onlyStore returns the one store that an input's elements reach, if each reaches it at its own address and by no other
// way.
func onlyStore(nodes []*Node, input *Buffer) (store *Node) {
	source := map[*Node]index.Expr{} // the address of the element that a value depends on, over its coordinates
	for _, n := range nodes {
		if n.Op == OpLoad && n.Buffer == input {
			if len(n.Args) > 0 {
				return nil
			}
			source[n] = n.Address(Coords(n.Dims))
		}
		for _, arg := range n.Args {
			address, depends := source[arg]
			switch {
			case !depends:
				continue
			case n.Op == OpView && len(n.Args) == 1:
				values := map[index.Expr]index.Expr{}
				for axis, v := range Coords(arg.Dims) {
					values[v] = n.Map[axis]
				}
				address = address.Subst(values)
			case n.Op == OpStore && len(n.Args) == 1 && store == nil && n.Buffer.Type.Bits() == input.Type.Bits() &&
				address == n.Address(Coords(n.Dims)):
				store = n
			case !n.Op.IsElementwise():
				return nil
			}
			if other, known := source[n]; known && other != address {
				return nil
			}
			source[n] = address
		}
	}
	return store
}

func storesOnce(f *Func, store *Node) bool {
	return store.Buffer.Role == Output && !slices.ContainsFunc(f.Nodes, func(n *Node) bool {
		return n != store && n.Buffer == store.Buffer
	})
}
