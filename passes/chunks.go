package passes

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/target"
)

// chunkSoftmax finds the peak and the total of rows that are too long for registers, and too many for the cache, in one reading
// instead of two: each chunk has a peak of its own, and the chunks' totals are then rescaled.
func chunkSoftmax(m *ir.Module, chip *target.Chip) {
	const chunk, leastRow, leastElements = 4096, 1 << 15, 1 << 22
	peakOf, totals := map[*ir.Node]*ir.Node{}, map[*ir.Node]*ir.Node{} // by total, and by peak
	for _, n := range m.Funcs[0].Nodes {
		if s := (spelt{}); n.Op == ir.OpReduce && reducesRows(n, ir.OpAdd, unrounded(n.Args[0])) && s.exponentials(unrounded(n.Args[0])) &&
			slices.Equal(n.Dims, s.peak.Dims) && s.scores.Elements() >= max(leastRow*n.Elements(), leastElements) {
			peakOf[n], totals[s.peak] = s.peak, n
		}
	}
	if len(peakOf) == 0 {
		return
	}
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if peakOf[old] != nil {
			return totals[peakOf[old]]
		} else if totals[old] == nil {
			return f.Add(n)
		}
		x, last := n.Args[0], n.Axes[0]
		dims := append(slices.Clone(x.Dims[:last]), num.CeilDiv(x.Dims[last], chunk), chunk)
		at, each := ir.Coords(dims), dims[:last+1]
		x = f.View(x, dims, slices.Replace(at, last, last+2, at[last].Mul(chunk).Add(at[last+1])))
		x.Value = math.Inf(-1)
		relative := func(x, peak *ir.Node) *ir.Node {
			return f.Apply(ir.OpExp, f.Apply(ir.OpSub, x, f.Broadcast(f.Reshape(peak, ir.RowDims(x.Dims)), x.Dims)))
		}
		peaks := f.Reduce(ir.OpMax, x, []int{last + 1}, each)
		lowest, _ := n.Type.Limits()
		sums := f.Reduce(ir.OpAdd, relative(x, f.Apply(ir.OpMax, peaks, f.Const(n.Type, each, lowest))), []int{last + 1}, each)
		peaks, sums = f.Apply(ir.OpMaterialise, peaks), f.Apply(ir.OpMaterialise, sums)
		peak := f.Reduce(ir.OpMax, peaks, n.Axes, n.Dims)
		totals[old] = f.Apply(ir.OpMaterialise, f.Reduce(ir.OpAdd, f.Apply(ir.OpMul, sums, relative(peaks, peak)), n.Axes, n.Dims))
		return f.Apply(ir.OpMaterialise, peak)
	})
	simplify(m, chip)
}
