package passes

import (
	"slices"

	"hipdnn/ir"
)

// An updated buffer is stored whole, then stored over in part, and only then loaded. Nothing but the order of the nodes
// says so, and this file keeps each of the three in a later region than the one before.

// placeCopies comes first. It gives a region of its own to each store that only copies an input into an updated buffer.
// The runtime leaves that kernel out where the two share their memory, and any later region can make the update.
func (u *fusion) placeCopies() {
	for _, store := range u.stores {
		x := store.Args[0]
		if store.Buffer.Updated && len(store.Map) == 0 && x.Op == ir.OpLoad && x.Buffer.Role == ir.Input {
			u.addStore(u.newRegion(nil), store)
		}
	}
}

// noteStore keeps a store for the loads that follow it. One that fills an updated buffer with a constant gets a region
// at once, so that it comes before the kernels that compute the updates.
func (u *fusion) noteStore(store *ir.Node) {
	b := store.Buffer
	if b.Updated && len(store.Map) == 0 && store.Args[0].Op == ir.OpConst {
		u.addStore(u.newRegion(nil), store)
	}
	u.storesSoFar[b] = append(u.storesSoFar[b], store)
}

// placeLoad makes a load wait for the stores to its buffer that come before it.
func (u *fusion) placeLoad(load *ir.Node) {
	v := value{loads: []*ir.Node{load}}
	if load.Buffer.IsStoredInSteps() {
		for _, store := range u.storesSoFar[load.Buffer] {
			u.placeStore(store)
			v.readyAfter = max(v.readyAfter, u.storer[store].order)
		}
	}
	u.values[load] = v
}

// regionForUpdate returns the region that has an update's values, unless that comes too early, or still reads the input
// that the update would change.
func (u *fusion) regionForUpdate(r *region, store *ir.Node) *region {
	x, replaced := store.Args[0], store.Buffer.Replaces
	isReplaced := func(n *ir.Node) bool { return n.Op == ir.OpLoad && n.Buffer == replaced }
	isTooEarly := slices.ContainsFunc(u.stores, func(other *ir.Node) bool {
		return other.Buffer == store.Buffer && u.storer[other] != nil && u.storer[other].order >= r.order &&
			!areHalvesOfOneUpdate(store, other)
	})
	readsReplaced := func(other *region) bool { return slices.ContainsFunc(other.loads, isReplaced) }
	readers := u.regions[r.order-1:]
	if len(r.anchors) > 0 && r.anchors[0].Op.IsDeltaRule() { // which writes back the state that it has read
		readers = readers[1:]
	}
	if !isTooEarly && !slices.ContainsFunc(readers, readsReplaced) {
		return r
	}
	u.materialise(x, "the buffer that it updates is still in use")
	return u.newRegion(x.Dims)
}

// areHalvesOfOneUpdate reports whether two stores come from one that [splitProjections] has cut, and so cannot overlap.
func areHalvesOfOneUpdate(a, b *ir.Node) bool {
	return len(a.Axes) > 0 && len(b.Axes) > 0 && a.Origin == b.Origin
}
