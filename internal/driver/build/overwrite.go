package build

import (
	"maps"
	"slices"

	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/tensor/index"
)

// sharing is an input and an output that may have one buffer.
type sharing struct{ input, output *ir.Buffer }

// overwrites returns the pairs that one function uses, and that may share a buffer in each of its variants.
func overwrites(m *ir.Module) map[sharing]bool {
	pairs, allowed := map[sharing]bool{}, make([]map[sharing]bool, len(m.Funcs))
	for i, f := range m.Funcs {
		allowed[i] = map[sharing]bool{}
		for in, out := range overwritable(f) {
			pair := sharing{in.Root(), out.Root()}
			pairs[pair], allowed[i][pair] = true, true
		}
	}
	for i, f := range m.Funcs {
		uses := func(b *ir.Buffer) bool {
			return slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool {
				return n.Buffer != nil && n.Buffer.Root() == b
			})
		}
		maps.DeleteFunc(pairs, func(p sharing, _ bool) bool {
			return !allowed[i][p] && uses(p.input) && uses(p.output)
		})
	}
	return pairs
}

// overwritable returns the inputs of a fused function that an output may lie on, each with that output. Every element
// of such an input serves only to compute the element at its own address. As that is stored once, nothing can read the
// input after it has changed.
func overwritable(f *ir.Func) map[*ir.Buffer]*ir.Buffer {
	over, seen := map[*ir.Buffer]*ir.Buffer{}, map[*ir.Buffer]bool{}
	if !slices.ContainsFunc(f.Nodes,
		func(n *ir.Node) bool { return n.Op == ir.OpStore && n.Buffer.Role == ir.Output }) {
		return over
	}
	for i, n := range f.Nodes {
		if n.Op != ir.OpLoad || n.Buffer.Role != ir.Input || n.Buffer.Type.Bits() < 8 || seen[n.Buffer] {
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
func onlyStore(nodes []*ir.Node, input *ir.Buffer) (store *ir.Node) {
	source := map[*ir.Node]index.Expr{} // the address of the element that a value depends on, over its coordinates
	for _, n := range nodes {
		if n.Op == ir.OpLoad && n.Buffer == input {
			if len(n.Args) > 0 {
				return nil
			}
			source[n] = n.Address(ir.Coords(n.Dims))
		}
		for _, arg := range n.Args {
			address, depends := source[arg]
			switch {
			case !depends:
				continue
			case n.Op == ir.OpView && len(n.Args) == 1:
				values := map[index.Expr]index.Expr{}
				for axis, v := range ir.Coords(arg.Dims) {
					values[v] = n.Map[axis]
				}
				address = address.Subst(values)
			case n.Op == ir.OpStore && len(n.Args) == 1 && store == nil && n.Buffer.Type.Bits() == input.Type.Bits() &&
				address == n.Address(ir.Coords(n.Dims)):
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

func storesOnce(f *ir.Func, store *ir.Node) bool {
	return store.Buffer.Role == ir.Output && !slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool {
		return n != store && n.Buffer == store.Buffer
	})
}

// markAliases tells the printers which of a kernel's pointers must not be declared restrict.
func markAliases(k *kernel.Kernel, f *ir.Func) {
	for in, out := range overwritable(f) {
		for _, param := range k.Params {
			param.MayAlias = param.MayAlias || param.Buffer == in || param.Buffer == out
		}
	}
}
