package passes

import (
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
)

// splitKeys cuts attention with few rows, as in decoding, into parts that run side by side, and merges those afterwards.
func splitKeys(m *ir.Module, chip *target.Chip) {
	shapes, partial := schedule.Shapes(m.Funcs[0], chip), map[*ir.Node]*ir.Node{}
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if (n.Op == ir.OpRowMax || n.Op == ir.OpRowSum) && partial[old.Args[0]] != nil {
			peak, _, total := shares(f, partial[old.Args[0]], n.Dims)
			return map[ir.Op]*ir.Node{ir.OpRowMax: peak, ir.OpRowSum: total}[n.Op]
		}
		if f.Add(n); !n.Op.ConsumesScores() || shapes[old].Parts < 2 {
			return n
		}
		dims := n.Dims
		if n.Dims, partial[old] = slices.Insert(slices.Clone(dims), 0, shapes[old].Parts), n; n.Op == ir.OpScoreMatMul {
			return f.Reduce(ir.OpAdd, n, []int{0}, dims)
		}
		empty := f.Const(n.Type, dims, n.Value)
		n.Value = 0
		_, share, total := shares(f, n, dims)
		merged := f.Apply(ir.OpDiv, f.Reduce(ir.OpAdd, f.Apply(ir.OpMul, f.Apply(ir.OpMaterialise, n), share), []int{0}, dims), total)
		return f.Apply(ir.OpSelect, f.Apply(ir.OpEq, total, f.Const(n.Type, dims, 0)), empty, merged)
	})
}

// shares returns the whole rows' peaks and totals, and each part's share of those totals, all broadcast to dims.
func shares(f *ir.Func, parts *ir.Node, dims []int) (peak, share, total *ir.Node) {
	each := slices.Concat(parts.Dims[:1], dims)
	peaks, totals := f.Apply(ir.OpMaterialise, f.RowStatistic(ir.OpRowMax, parts)), f.Apply(ir.OpMaterialise, f.RowStatistic(ir.OpRowSum, parts)) // while they are small
	peaks = f.Broadcast(peaks, each)
	peak = f.Reduce(ir.OpMax, peaks, []int{0}, dims)
	base := f.Apply(ir.OpMax, peak, f.Const(peak.Type, dims, -math.MaxFloat32))
	share = f.Apply(ir.OpMul, f.Broadcast(totals, each), f.Apply(ir.OpExp, f.Apply(ir.OpSub, peaks, f.Broadcast(base, each))))
	return peak, share, f.Reduce(ir.OpAdd, share, []int{0}, dims)
}
