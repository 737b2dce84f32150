package schedule

import (
	"slices"

	"hipdnn/internal/backend/kernels/attention"
	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/backend/kernels/reduce"
	"hipdnn/internal/backend/locality"
	"hipdnn/ir"
	"hipdnn/ir/tunable"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// Analysis answers a pass's questions about the anchors of one function, as it was when the analysis was made.
type Analysis struct {
	Locality locality.Table

	chip    *target.Chip
	choices *tunable.Choices
}

// Analyse prepares to describe a function's anchors on a chip.
func Analyse(f *ir.Func, chip *target.Chip) Analysis {
	return Analysis{Locality: locality.Of(f), chip: chip, choices: f.Choices}
}

// GEMM describes a contraction.
func (a Analysis) GEMM(n *ir.Node) gemm.Problem {
	return gemm.NewProblem(n, a.Locality, a.chip, a.choices)
}

// ReducedAxes returns the axes that a reduction or a contraction removes, from the slowest to the fastest.
func (a Analysis) ReducedAxes(n *ir.Node) []int {
	if n.Op == ir.OpContract {
		return a.GEMM(n).KAxes()
	}
	return a.Locality.Order(n.Args[0], n.Axes)
}

// Splits returns among how many workgroups a node's sum is best split. It is 1 for a node that has none.
func (a Analysis) Splits(n *ir.Node) int {
	switch n.Op {
	case ir.OpContract:
		return a.GEMM(n).SplitK()
	case ir.OpReduce:
		return reduce.Splits(n, a.Locality, a.chip)
	case ir.OpAttention, ir.OpScoreMatMul:
		return attention.SplitKV(n, a.chip, a.choices)
	}
	return 1
}

// SuitsCluster reports whether a node is a reduction whose kernel would split it by itself, within a cluster.
func (a Analysis) SuitsCluster(n *ir.Node) bool {
	return n.Op == ir.OpReduce && reduce.SuitsCluster(n, a.Locality, a.chip)
}

// WorkgroupExtent returns how many elements along some axes one workgroup of an anchor's kernel holds, and so can
// reduce on the side. It returns 0 if that kernel cannot reduce those axes. They are axes of a contraction's result, or
// of a reduction's argument.
func (a Analysis) WorkgroupExtent(anchor *ir.Node, axes []int) int {
	if anchor.Op == ir.OpContract {
		return a.GEMM(anchor).TileExtent(axes)
	}
	for axis, length := range anchor.Args[0].Dims { // they must be exactly the axes that the anchor keeps
		if length != index.One && slices.Contains(axes, axis) == slices.Contains(anchor.Axes, axis) {
			return 0
		}
	}
	return reduce.RowsForColumnSums(anchor, a.Locality, a.chip)
}
