package reduce

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// The workgroups of a cluster can share a row, and combine their results through shared memory. A split sum then needs
// no second launch, and a row that is too long for the registers of one workgroup is still read once.

// A thread of a cluster keeps so many elements of a row: where the rows are many, and at most.
const perClusterThread, mostPerClusterThread = 64, 96

// SuitsCluster reports whether a reduction's rows are short enough for one cluster, and lie in long runs of memory.
func SuitsCluster(n *ir.Node, strides locality.Table, chip *target.Chip) bool {
	space, fastAxis := spaceOf(n, strides)
	run := 1
	for _, axis := range slices.Backward(space.Modes[columns]) {
		if strides[n.Args[0]].Strides[axis] == run {
			run *= space.Dims[axis].Typical()
		}
	}
	return fastAxis == columns && run >= chip.MaxThreads &&
		space.Size(columns).Typical() <= chip.ClusterSize*chip.MaxThreads*mostPerClusterThread
}

// clusterSize returns how many workgroups share each row.
func (k *rowKernel) clusterSize(probe *emit.Evaluator) int {
	g, n := k.g, k.leadingAnchor()
	if k.columnSums.any() || n.Args[0].IsSplitView() || !SuitsCluster(n, g.Locality, g.Chip) {
		return 1
	}
	length := k.space.Size(columns).Typical()
	readsTwice := len(k.passes) > 1 && length > g.Chip.MaxThreads*probe.ElementsWithin(residentRegisters)
	if (!readsTwice || wantsLargeWorkgroup(g, k.space, probe)) && Splits(n, g.Locality, g.Chip) == 1 {
		return 1
	}
	perThread := elementsInFlight
	if k.hasManyRows() {
		perThread = min(perClusterThread, probe.ElementsWithin(residentRegisters))
	}
	return min(num.CeilPow2(num.CeilDiv(length, perThread*g.Chip.MaxThreads)), g.Chip.ClusterSize)
}

func (k *rowKernel) hasManyRows() bool { return k.space.Size(rows).Typical() >= k.g.Chip.ComputeUnits }

// formClusters launches the kernel in clusters. Those spend much time at barriers, so as many as the registers for one
// tensor's rows allow should share a compute unit.
func (k *rowKernel) formClusters(probe *emit.Evaluator) {
	const wavesPerSIMD = 6
	k.g.Kernel.Cluster = k.members
	k.g.Kernel.Summary += fmt.Sprintf(" A cluster of %d shares each row.", k.members)
	isShort := k.space.Size(columns).Typical() <= k.members*k.g.Chip.MaxThreads*perClusterThread
	if k.hasManyRows() && isShort && len(probe.Loads) == 1 && probe.Loads[0].Node.Type.IsHalf() {
		k.g.Kernel.MinWavesPerSIMD = wavesPerSIMD
	}
}

// shareOf returns a space of the size that each of so many workgroups takes.
func shareOf(space emit.Space, members int) emit.Space {
	dims := []index.Dim{space.Size(rows), space.Size(columns).CeilDiv(members)}
	return emit.Space{Dims: dims, Modes: [][]int{{rows}, {columns}}}
}
