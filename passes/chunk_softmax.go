package passes

import (
	"math"
	"slices"
	"sync"

	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// chunkSoftmax is for a softmax whose rows are too long for registers, and too many for the cache. It finds the row max
// and the row sum in one reading instead of two: each chunk has a max of its own, and the chunks' sums are rescaled
// afterwards.
func chunkSoftmax(m *ir.Module, chip *target.Chip) {
	const leastRow, leastElements = 1 << 15, 1 << 22
	analysis := sync.OnceValue(func() schedule.Analysis { return schedule.Analyse(m.Funcs[0], chip) })
	maxOf, isMax := map[*ir.Node]*ir.Node{}, map[*ir.Node]bool{}
	for _, n := range m.Funcs[0].Nodes {
		if n.Op != ir.OpReduce || isLeftToVariants(m.Funcs[0], n) {
			continue
		}
		exponentials := unrounded(n.Args[0])
		scores, rowMax := matchShiftedExp(exponentials)
		if scores != nil && reducesRows(n, ir.OpAdd, exponentials) && slices.Equal(n.Dims, rowMax.Dims) &&
			scores.Elements().Typical() >= max(leastRow*n.Elements().Typical(), leastElements) &&
			!analysis().SuitsCluster(n) {
			maxOf[n], isMax[rowMax] = rowMax, true
		}
	}
	if len(maxOf) == 0 {
		return
	}
	newSums := map[*ir.Node]*ir.Node{} // by the old row max, which comes before its row sum
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		switch {
		case maxOf[old] != nil:
			return newSums[maxOf[old]]
		case isMax[old]:
			rowMax, rowSum := chunkedStatistics(f, n)
			newSums[old] = rowSum
			return rowMax
		}
		return f.Add(n)
	})
	simplify(m, chip)
}

// chunkedStatistics replaces the reduction that gives a softmax its row max.
func chunkedStatistics(f *ir.Func, n *ir.Node) (rowMax, rowSum *ir.Node) {
	const chunkLength = 4096
	x, chunkAxis := n.Args[0], n.Axes[0]
	chunkDims := append(slices.Clone(x.Dims[:chunkAxis]), x.Dims[chunkAxis].CeilDiv(chunkLength))
	dims, withinChunk := append(slices.Clone(chunkDims), index.Const(chunkLength)), []int{chunkAxis + 1}
	at := ir.Coords(dims)
	chunks := f.View(x, dims, append(at[:chunkAxis], at[chunkAxis].Mul(chunkLength).Add(at[chunkAxis+1])))
	chunks.Value = math.Inf(-1)
	shiftedExp := func(x, shift *ir.Node) *ir.Node {
		return f.Apply(ir.OpExp, f.Apply(ir.OpSub, x, f.Broadcast(f.Reshape(shift, ir.RowDims(x.Dims)), x.Dims)))
	}

	maxima := f.Reduce(ir.OpMax, chunks, withinChunk, chunkDims)
	lowest, _ := n.Type.Limits() // a chunk of -Inf must sum to 0, and not to NaN
	finiteMaxima := f.Apply(ir.OpMax, maxima, f.Const(n.Type, chunkDims, lowest))
	sums := f.Reduce(ir.OpAdd, shiftedExp(chunks, finiteMaxima), withinChunk, chunkDims)
	maxima, sums = f.Apply(ir.OpMaterialise, maxima), f.Apply(ir.OpMaterialise, sums)

	rowMax = f.Reduce(ir.OpMax, maxima, n.Axes, n.Dims)
	rowSum = f.Reduce(ir.OpAdd, f.Apply(ir.OpMul, sums, shiftedExp(maxima, rowMax)), n.Axes, n.Dims)
	rowSum = f.Apply(ir.OpMaterialise, rowSum)
	return f.Apply(ir.OpMaterialise, rowMax), rowSum
}
