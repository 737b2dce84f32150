package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/target"
)

// alternateDirections has a pointwise or reducing kernel walk backwards, if the kernel before it has walked forwards
// over the same large buffer. It then starts with the part that is still in the cache, and ends where the next kernel
// starts.
func alternateDirections(m *ir.Module, chip *target.Chip) {
	var previous *ir.Func // the last that filled the cache
	for _, f := range m.Funcs {
		large := largeAccesses(f, chip)
		if len(large) == 0 {
			continue
		}
		if previous != nil && !previous.Backwards && walksInOrder(f) && !chip.IsCPU() {
			earlier := largeAccesses(previous, chip)
			f.Backwards = slices.ContainsFunc(large, func(n *ir.Node) bool {
				return slices.ContainsFunc(earlier, func(e *ir.Node) bool { return e.Buffer.Root() == n.Buffer.Root() })
			})
		}
		previous = f
	}
}

// largeAccesses returns the loads and stores of which a few fill the cache.
func largeAccesses(f *ir.Func, chip *target.Chip) []*ir.Node {
	const cacheShare = 4
	return slices.DeleteFunc(slices.Clone(f.Nodes), func(n *ir.Node) bool {
		return n.Buffer == nil || n.Buffer.Size().Typical() < chip.CacheBytes/cacheShare
	})
}

func walksInOrder(f *ir.Func) bool {
	return !slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool { return n.Op.IsAnchor() && n.Op != ir.OpReduce })
}
