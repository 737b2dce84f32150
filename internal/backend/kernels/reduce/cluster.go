package reduce

import (
	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// The workgroups of a cluster can share a row, and combine their results through shared memory. A split sum then needs
// no second launch, and a row that is too long for the registers of one workgroup is still read once.

// mostPerClusterThread is how many elements of a row a thread of a cluster keeps.
const mostPerClusterThread = 96

// SuitsCluster reports whether a reduction's rows are contiguous, and short enough for one cluster.
func SuitsCluster(n *ir.Node, strides locality.Table, chip *target.Chip) bool {
	space, fastAxis := spaceOf(n, strides)
	return fastAxis == columns && space.Size(columns).Typical() <= chip.ClusterSize*chip.MaxThreads*mostPerClusterThread
}

// clusterSize returns how many workgroups share each row.
func (k *rowKernel) clusterSize(probe *emit.Evaluator) int {
	g, n := k.g, k.leadingAnchor()
	if k.columnSums.any() || n.Args[0].IsSplitView() || !SuitsCluster(n, g.Locality, g.Chip) {
		return 1
	}
	length := k.space.Size(columns).Typical()
	readsTwice := len(k.passes) > 1 && length > g.Chip.MaxThreads*probe.ElementsWithin(residentRegisters)
	if !readsTwice && Splits(n, g.Locality, g.Chip) == 1 {
		return 1
	}
	return min(num.CeilPow2(num.CeilDiv(length, elementsInFlight*g.Chip.MaxThreads)), g.Chip.ClusterSize)
}

// shareOf returns a space of the size that each of so many workgroups takes.
func shareOf(space emit.Space, members int) emit.Space {
	dims := []index.Dim{space.Size(rows), space.Size(columns).CeilDiv(members)}
	return emit.Space{Dims: dims, Modes: [][]int{{rows}, {columns}}}
}
