package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
)

// noteTaps says of each buffer which tensor of the graph it holds, so that a run can be checked kernel by kernel.
func noteTaps(m *ir.Module) {
	type use struct {
		in          *ir.Func
		value, user *ir.Node
	}
	uses := map[*tensor.Desc][]use{}
	for _, f := range m.Funcs {
		for _, n := range f.Nodes {
			for _, a := range n.Args {
				if a.Holds != nil {
					uses[a.Holds] = append(uses[a.Holds], use{f, a, n})
				}
			}
		}
	}
	for _, f := range m.Funcs {
		for _, store := range f.Nodes {
			if store.Op != ir.OpStore || len(store.Map) > 0 || store.Buffer.Updated {
				continue
			}
			b := store.Buffer
			b.Holds = heldBy(store.Args[0])
			// A user sees something else if it computes the tensor again, or takes it from before its rounding. Even
			// within one kernel, the GPU's compiler may compute a float twice, and fuse other multiply-adds each time.
			b.Exclusive = !slices.ContainsFunc(uses[b.Holds], func(u use) bool {
				wideFloat := b.Type == tensor.F32 || b.Type == tensor.F64
				asStored := u.value.Type == b.Type || widens(u.value) && u.value.Args[0].Type == b.Type
				if wideFloat && u.user.Op != ir.OpStore {
					asStored = false
				}
				rounds := u.user.Holds == b.Holds || u.user.Op == ir.OpCast && u.user.Type == b.Type
				return u.in != f || !asStored && !rounds
			})
		}
	}
}

// heldBy returns the graph's tensor that a value is, or is a rounding of.
func heldBy(n *ir.Node) *tensor.Desc {
	for n.Holds == nil && (n.Op == ir.OpMayRound || widens(n) || n.Op == ir.OpCast && n.Type.IsHalf()) {
		n = n.Args[0]
	}
	return n.Holds
}
