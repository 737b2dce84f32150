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
// of such an input serves only to compute the elements at its own address, all at once. As the output's is stored once,
// nothing can read the input after it has changed.
func (f *Func) Overwritable() map[*Buffer]*Buffer {
	over, seen := map[*Buffer]*Buffer{}, map[*Buffer]bool{}
	if !slices.ContainsFunc(f.Nodes, func(n *Node) bool { return n.Op == OpStore && n.Buffer.Role == Output }) {
		return over
	}
	for i, n := range f.Nodes {
		input := n.Buffer
		if n.Op != OpLoad || input.Role != Input || input.Type.Bits() < 8 || input.Ragged != nil || seen[input.Root()] {
			continue
		}
		seen[input.Root()] = true
		stores := storesInStep(f.Nodes[i:], input)
		// Among several, as when an optimiser's state also moves the weights, only a declared replacement is looked
		// for.
		at := slices.IndexFunc(stores, func(store *Node) bool {
			return len(stores) == 1 || store.Buffer.Replaces == input.Root()
		})
		if at >= 0 && f.mayLieOn(stores[at], input) && f.areStoredTogether(stores) {
			over[input] = stores[at].Buffer
		}
	}
	if initial, final := f.stateInPlace(); initial != nil {
		over[initial] = final
	}
	return over
}

// storesInStep returns the stores that an input's elements reach, if each reaches them at its own address and by no
// other way.
func storesInStep(nodes []*Node, input *Buffer) (stores []*Node) {
	source := map[*Node]index.Expr{} // the address of the element that a value depends on, over its coordinates
	for _, n := range nodes {
		if n.Op == OpLoad && n.Buffer.Root() == input.Root() {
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
			case n.Op == OpStore && len(n.Args) == 1 && address == n.Address(Coords(n.Dims)):
				stores = append(stores, n)
			case !n.Op.IsElementwise():
				return nil
			}
			if other, known := source[n]; known && other != address {
				return nil
			}
			source[n] = address
		}
	}
	return stores
}

func (f *Func) mayLieOn(store *Node, input *Buffer) bool {
	output := store.Buffer
	return output.Role == Output && output.Type.Bits() == input.Type.Bits() &&
		len(f.Accesses(OpStore, output.Root())) == 1 && len(f.Accesses(OpLoad, output.Root())) == 0
}

// areStoredTogether reports whether some stores have the same dims and follow from the same anchors. Every kernel then
// loads a tile once for them all, before it writes any.
func (f *Func) areStoredTogether(stores []*Node) bool {
	if len(stores) == 1 {
		return true
	}
	if slices.ContainsFunc(stores, func(store *Node) bool {
		return !slices.Equal(store.Dims, stores[0].Dims) || store.Subkernel != stores[0].Subkernel
	}) {
		return false
	}
	for i, anchor := range f.Nodes {
		if !anchor.Op.IsAnchor() {
			continue
		}
		follows := map[*Node]bool{anchor: true}
		for _, n := range f.Nodes[i+1:] {
			follows[n] = slices.ContainsFunc(n.Args, func(arg *Node) bool { return follows[arg] })
		}
		if slices.ContainsFunc(stores, func(store *Node) bool { return follows[store] != follows[stores[0]] }) {
			return false
		}
	}
	return true
}
