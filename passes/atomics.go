package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// addAtomically removes each kernel that only adds up the splits of a sum into a float output. The output is zeroed
// first instead, and each workgroup adds its partial sums there atomically.
func addAtomically(m *ir.Module, _ *target.Chip) {
	if !allowsAtomics(m) {
		return
	}
	zeroAtomicDQ(m)
	uses := map[*ir.Buffer][]*ir.Node{}
	for _, f := range m.Funcs {
		for _, n := range f.Nodes {
			uses[n.Buffer] = append(uses[n.Buffer], n)
		}
	}
	for i, f := range m.Funcs {
		partials, total := matchSplitSum(f)
		if total == nil || len(uses[partials]) != 2 {
			continue
		}
		store, at := uses[partials][0], ir.Coords(partials.Dims)
		store.Buffer, store.Combine = total.Buffer, ir.OpAdd
		store.Map = []index.Expr{total.Address(ir.Reshaped(at[1:], partials.Dims[1:], total.Dims))}
		writer := slices.IndexFunc(m.Funcs, func(f *ir.Func) bool { return slices.Contains(f.Nodes, store) })
		// The zeroing goes before the writer, and the functions from there on move up into the removed one's place.
		copy(m.Funcs[writer+1:i+1], m.Funcs[writer:i])
		m.Funcs[writer] = zeroing(f, total)
		m.Buffers = slices.DeleteFunc(m.Buffers, func(b *ir.Buffer) bool { return b == partials })
	}
}

func allowsAtomics(m *ir.Module) bool {
	return len(m.Funcs) > 0 && m.Funcs[0].Choices != nil && m.Funcs[0].Choices.Atomics
}

// zeroing returns a function that fills the buffer of one of f's stores with zeros.
func zeroing(f *ir.Func, store *ir.Node) *ir.Func {
	zero := &ir.Func{Name: f.Name, Choices: f.Choices, IsVariant: f.IsVariant, When: f.When}
	zero.Store(store.Buffer, zero.Const(tensor.F32, store.Buffer.Dims, 0))
	zero.Attribute(0, store.Origin)
	return zero
}

// matchSplitSum returns the temporary and the store of a function that does nothing but sum the one over its first axis
// into the other.
func matchSplitSum(f *ir.Func) (partials *ir.Buffer, store *ir.Node) {
	if len(f.Nodes) != 3 {
		return nil, nil
	}
	load, sum, store := f.Nodes[0], f.Nodes[1], f.Nodes[2]
	if load.Op != ir.OpLoad || load.Buffer.Role != ir.Temp || load.Buffer.IsStoredInSteps() ||
		sum.Op != ir.OpReduce || sum.Combine != ir.OpAdd ||
		!slices.Equal(sum.Axes, []int{0}) ||
		store.Type != tensor.F32 || store.Buffer.Role != ir.Output || len(store.Map) > 0 ||
		store.Buffer.Ragged != nil ||
		store.Buffer.Replaces != nil { // whose input the zeros would wipe out
		return nil, nil
	}
	return load.Buffer, store
}
