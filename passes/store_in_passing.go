package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// An output that depends on no anchor would get a kernel of its own. If it is costly, as a dropout's mask is, it is
// better stored by a region that computes each of its elements anyway.

// passing is the first region that so rematerialises a value.
type passing struct {
	region *region
	at     []index.Expr // the value's coordinates, in terms of the region's
}

// noteArgs remembers the rematerialised values from which a node is computed, by elementwise work and reshapes.
func (u *fusion) noteArgs(n *ir.Node, p passing) {
	if n.Op == ir.OpView && inverse(n) != nil {
		p.at, _ = n.Follow(p.at)
	} else if !n.Op.IsElementwise() {
		return
	}
	for _, arg := range n.Args {
		if u.values[arg].owner == nil && u.writer[arg] == nil && u.passing[arg].region == nil {
			u.passing[arg] = p
			u.noteArgs(arg, p)
		}
	}
}

// storeInPassing returns the region that should take a store, or nil. It gives the store that region's dims.
func (u *fusion) storeInPassing(store *ir.Node) *region {
	x, b := store.Args[0], store.Buffer
	r, at := u.passing[x].region, u.passing[x].at
	if r == nil || u.writer[x] != nil || u.values[x].cost <= memoryCost/2 || len(r.stores) >= maxStores ||
		!takesParts(store) || b.Type.Bits() < 8 || !r.isGEMM() && !r.isReduction() || !r.canTake(u.values[x]) {
		return nil
	}
	if !slices.Equal(at, ir.Coords(x.Dims)) || !slices.Equal(x.Dims, r.dims) {
		view := new(ir.Func).View(x, r.dims, at)
		u.values[view] = u.computedIn(nil, view)
		store.Map, store.Dims, store.Args = []index.Expr{store.Address(at)}, r.dims, []*ir.Node{view}
	}
	return r
}
