package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// A value that one region owns and another needs goes through memory. This file finds where it takes fewer bytes to
// send what the value follows from, and to compute it again.

// lightenHandOver looks for a way around materialising the argument of a reduction that cannot join the argument's
// owner.
func (u *fusion) lightenHandOver(reduction *ir.Node, owner *region) {
	const mostSteps = 16
	x := reduction.Args[0]
	mergesSplits := owner.isReduction() && !slices.Equal(x.Dims, owner.dims)
	if isSquare(x) && (!owner.isReduction() || mergesSplits) {
		// A norm needs the value itself again, and its square is no smaller.
		u.materialise(x.Args[0], whyNotFused(reduction, owner))
		if mergesSplits && !u.reachesMemory(x) {
			u.rematerialise(x)
			return
		}
	}
	if owner.isReduction() && owner.isCheaperToRecompute(x) || u.followsFromMemory(owner, x, new(mostSteps)) {
		u.disown(x)
	}
}

// followsFromMemory reports whether a region computes a node, within some steps, from values that reach memory anyway.
func (u *fusion) followsFromMemory(r *region, n *ir.Node, stepsLeft *int) bool {
	*stepsLeft--
	if u.values[n].owner != r || u.outputs[n] || u.writer[n] != nil {
		return true
	}
	if *stepsLeft <= 0 || !n.Op.IsElementwise() {
		return false
	}
	for _, arg := range n.Args {
		if !u.followsFromMemory(r, arg, stepsLeft) {
			return false
		}
	}
	return true
}

// disown rematerialises a full-size value that a region owns, and those before it. Only the results of the region's
// anchors, and its outputs, then go through memory.
func (u *fusion) disown(n *ir.Node) {
	r := u.values[n].owner
	if r == nil || u.writer[n] != nil || !slices.Equal(n.Dims, r.dims) || n.Op.IsAnchor() ||
		u.outputs[n] && !r.isReduction() {
		return
	}
	for _, arg := range n.Args {
		u.disown(arg)
	}
	u.rematerialise(n)
}

// takeFromReduction keeps a reduction's kernel from repacking a value. Its threads follow the rows, so it could neither
// pad those nor store them transposed at speed.
func (u *fusion) takeFromReduction(x *ir.Node) {
	owner := u.values[x].owner
	if owner != nil && owner.isReduction() && owner.isCheaperToRecompute(x) {
		u.disown(x)
	}
}

// isCheaperToRecompute weighs what a region reads against writing one of its values and reading that back.
func (r *region) isCheaperToRecompute(x *ir.Node) bool { return bytesOf(r.loads...) <= 2*bytesOf(x) }

// handOverSources serves an elementwise node that another region will compute than the one that owns some argument. In
// training, that leaves the forward pass to store a GELU's 16-bit input, and not its derivative in float.
func (u *fusion) handOverSources(user *ir.Node, r *region) {
	const mostShare = 0.75 // of the bytes that writing and reading the argument would move
	for _, x := range user.Args {
		owner := u.values[x].owner
		if owner == nil || owner == r || u.reachesMemory(x) || !slices.Equal(x.Dims, owner.dims) {
			continue
		}
		sources, isNear := u.sourcesOf(x, owner)
		bytes := 0
		for _, source := range sources {
			bytes += storedBytes(source)
			if u.values[source].owner == owner && !u.reachesMemory(source) { // it is written as well as read
				bytes += storedBytes(source)
			}
		}
		if isNear && float64(bytes) <= mostShare*float64(2*storedBytes(x)) {
			for _, source := range sources {
				if u.values[source].owner == owner {
					u.materialise(source, whyNotFused(user, owner))
				}
			}
			u.disown(x)
		}
	}
}

// materialiseIfRepeated sends a costly value through memory if broadcasts would compute it many times over, as every
// head of every layer would a rotary embedding's cosines.
func (u *fusion) materialiseIfRepeated(n *ir.Node) {
	const leastCost, leastRepeats = 24, 8
	v := u.valueIn(nil, n)
	isScalar := n.Elements() == index.One // which each thread computes only once
	if u.values[n].owner != nil || v.fromScores || v.cost < leastCost || isScalar {
		return
	}
	computed := 0
	for _, view := range u.users[n] {
		elements := view.Elements().Typical()
		if view.Op != ir.OpView || elements < leastRepeats*n.Elements().Typical() || !u.isUsedElementwise(view) {
			continue
		}
		if u.latestRegion(value{}, func(r *region) bool { return index.Product(r.dims) == view.Elements() }) != nil {
			return // a region after that one would keep the user out of its epilogue
		}
		computed += elements * len(u.users[view])
	}
	if computed > launchCost/v.cost {
		u.materialise(n, "its broadcasts would compute it many times over")
	}
}

func (u *fusion) isUsedElementwise(n *ir.Node) bool {
	return !slices.ContainsFunc(u.users[n], func(user *ir.Node) bool { return !user.Op.IsElementwise() })
}

// reachesMemory reports whether a value is stored in any case, or a cast that would share its buffer is.
func (u *fusion) reachesMemory(n *ir.Node) bool {
	isStored := func(x *ir.Node) bool { return roundingOf(x) == roundingOf(n) && (u.writer[x] != nil || u.outputs[x]) }
	return isStored(n) || n.Op == ir.OpMayRound && slices.ContainsFunc(u.users[n.Args[0]], isStored)
}

// sourcesOf returns the values that x follows from, if a region hands over the nearest that are narrow or in memory. It
// reports whether few instructions lie between.
func (u *fusion) sourcesOf(x *ir.Node, owner *region) (sources []*ir.Node, isNear bool) {
	const mostCost, mostSources = 64, 6
	pending, cost := []*ir.Node{x}, 0
	for i := 0; i < len(pending) && cost <= mostCost; i++ {
		n := pending[i]
		switch {
		case u.values[n].owner != owner:
			v := u.valueIn(nil, n)
			sources, cost = union(sources, v.loads), cost+v.cost
		case u.reachesMemory(n) || n.Op.IsAnchor() || !slices.Equal(n.Dims, owner.dims) ||
			n != x && n.Op == ir.OpMayRound || withoutWidening(n).Type.IsHalf():
			sources = union(sources, []*ir.Node{n})
		default:
			pending, cost = union(pending, n.Args), cost+max(n.Op.Cost(), 1)
		}
	}
	return sources, cost <= mostCost && len(sources) <= mostSources
}

// storedBytes returns the size that a value would have in memory.
func storedBytes(n *ir.Node) int {
	if n.Op == ir.OpMayRound {
		return n.Elements().Typical() * n.Storage.Size()
	}
	return bytesOf(withoutWidening(n))
}
