package passes

import (
	"slices"

	"hipdnn/internal/backend/kernels/attention"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// markAtomicDQ lets the kernel that computes attention's dK compute dQ too, if atomics are allowed. That saves
// computing the scores and their gradient again, two products of seven. dQ's floats then pass through memory.
func markAtomicDQ(m *ir.Module, chip *target.Chip) {
	if !allowsAtomics(m) {
		return
	}
	firstUser := map[*ir.Node]*ir.Node{} // of each dS
	rewrite(m.Funcs[0], func(f *ir.Func, _, n *ir.Node) *ir.Node {
		f.Add(n)
		if n.Op != ir.OpScoreMatMul {
			return n
		}
		dS := n.Args[0]
		if firstUser[dS] == nil {
			firstUser[dS] = n
		}
		if !attention.CanAddDQ(firstUser[dS], n, chip) {
			return n
		}
		n.Combine = ir.OpAdd
		delete(firstUser, dS)
		return f.Apply(ir.OpMaterialise, n)
	})
}

// placeAtomicDQ gives dQ to the region of dK. If that cannot take it, it becomes an ordinary anchor again.
func (u *fusion) placeAtomicDQ(n *ir.Node) {
	v := u.computedIn(nil, n)
	r := u.findSibling(v, 0, func(r *region) bool {
		return !slices.ContainsFunc(r.anchors, (*ir.Node).AddsAtomically) && slices.ContainsFunc(r.anchors,
			func(dK *ir.Node) bool { return attention.CanAddDQ(dK, n, u.chip) })
	})
	if r == nil {
		n.Combine = 0
	}
	u.addAnchor(r, n, n.Dims)
}

// zeroAtomicDQ makes each store of such a dQ an atomic addition, and zeroes its buffer first.
func zeroAtomicDQ(m *ir.Module) {
	var funcs []*ir.Func
	for _, f := range m.Funcs {
		for _, store := range f.Nodes {
			if store.Op == ir.OpStore && store.Args[0].AddsAtomically() {
				store.Combine, store.Map = ir.OpAdd, []index.Expr{store.Address(ir.Coords(store.Dims))}
				funcs = append(funcs, zeroing(f, store))
			}
		}
		funcs = append(funcs, f)
	}
	m.Funcs = funcs
}
