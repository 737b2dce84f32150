package passes

import (
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// splitKV splits the keys of attention with few queries, as in decoding, among workgroups, and merges their results
// afterwards (Dao et al., "Flash-Decoding for long-context inference", 2023).
func splitKV(m *ir.Module, chip *target.Chip) {
	analysis, partials := schedule.Analyse(m.Funcs[0], chip), map[*ir.Node]*ir.Node{}
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if (n.Op == ir.OpRowMax || n.Op == ir.OpRowSum) && partials[old.Args[0]] != nil {
			merged := mergeStatistics(f, partials[old.Args[0]], n.Dims)
			if n.Op == ir.OpRowMax {
				return merged.rowMax
			}
			return merged.rowSum
		}
		f.Add(n)
		if !n.Op.ConsumesScores() || n.AddsAtomically() {
			return n
		}
		splits, dims := analysis.Splits(old), n.Dims
		if splits < 2 || isLeftToVariants(m.Funcs[0], old) {
			return n
		}
		n.Dims = slices.Concat(index.Dims(splits), dims)
		partials[old] = n
		if n.Op == ir.OpScoreMatMul {
			return f.Reduce(ir.OpAdd, n, []int{0}, dims)
		}
		return mergeAttention(f, n, dims)
	})
}

// mergeAttention averages the splits' results, each weighted by its share of the row sum.
func mergeAttention(f *ir.Func, partial *ir.Node, dims []index.Dim) *ir.Node {
	// What a wholly masked row gives may be NaN. One split that is masked must give 0, so that it adds nothing.
	ifAllMasked := f.Const(partial.Type, dims, partial.Value)
	partial.Value = 0
	s := mergeStatistics(f, partial, dims)
	weighted := f.Apply(ir.OpMul, f.Apply(ir.OpMaterialise, partial), s.splitSums)
	mean := f.Apply(ir.OpDiv, f.Reduce(ir.OpAdd, weighted, []int{0}, dims), s.rowSum)
	allMasked := f.Apply(ir.OpEq, s.rowSum, f.Const(partial.Type, dims, 0))
	return f.Apply(ir.OpSelect, allMasked, ifAllMasked, mean)
}

// mergedStatistics holds the softmax statistics of whole rows.
type mergedStatistics struct {
	rowMax, rowSum *ir.Node
	splitSums      *ir.Node // each split's row sum, rescaled to the whole row's max
}

// mergeStatistics returns them broadcast to some dims.
func mergeStatistics(f *ir.Func, partial *ir.Node, dims []index.Dim) (s mergedStatistics) {
	splitDims := slices.Concat(partial.Dims[:1], dims)
	// The splits' statistics go through memory before they are broadcast, while they are small.
	maxima := f.Apply(ir.OpMaterialise, f.RowStatistic(ir.OpRowMax, partial))
	sums := f.Apply(ir.OpMaterialise, f.RowStatistic(ir.OpRowSum, partial))
	maxima = f.Broadcast(maxima, splitDims)
	s.rowMax = f.Reduce(ir.OpMax, maxima, []int{0}, dims)
	finiteMax := f.Apply(ir.OpMax, s.rowMax, f.Const(s.rowMax.Type, dims, -math.MaxFloat32))
	sums = f.Broadcast(sums, splitDims)
	rescale := f.Apply(ir.OpExp, f.Apply(ir.OpSub, maxima, f.Broadcast(finiteMax, splitDims)))
	s.splitSums = f.Apply(ir.OpMul, sums, rescale)
	s.rowSum = f.Reduce(ir.OpAdd, s.splitSums, []int{0}, dims)
	return s
}
