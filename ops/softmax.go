package ops

import (
	"cmp"
	"math"

	"hipdnn/ir"
)

func (s *SoftmaxOp) infer() error {
	return cmp.Or(s.S.setDims(s.P.shape()), fit(trailing(s.P.shape(), 1).statistics, s.Stats))
}

func (s *SoftmaxOp) lower(l *lowering) {
	n := l.norm(trailing(s.P.shape(), 1))
	x, each := n.in(s.P, n.data), formula{l.Func, n.kind, n.statistics}
	rowMax := n.reduce(ir.OpMax, x, n.statistics)
	weights := n.Apply(ir.OpExp, n.sub(x, n.spread(rowMax)))
	rowSum := n.reduce(ir.OpAdd, weights, n.statistics)
	n.out(s.S, n.mul(weights, n.spread(each.div(each.num(1), rowSum))))
	stats := n.add(rowMax, n.Apply(ir.OpLog, rowSum))
	if s.StatsLog2 {
		stats = each.scale(stats, math.Log2E)
	}
	n.out(s.Stats, stats)
}
