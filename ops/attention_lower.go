package ops

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// forward returns the output, and each row's greatest score and its sum of exponentials relative to that.
func (s *attentionLowering) forward(scores, values, factors *ir.Node) (o, rowMax, rowSum *ir.Node) {
	dims := s.op.O.shape()
	if s.flash {
		o = s.Attention(scores, values, factors, dims)
		return o, s.RowStatistic(ir.OpRowMax, o), s.RowStatistic(ir.OpRowSum, o)
	}
	row := formula{s.Func, s.kind, ir.RowDims(dims)}
	rowMax = s.Reduce(ir.OpMax, scores, []int{axisKey}, row.dims)
	weights := s.Apply(ir.OpExp,
		s.sub(scores, s.broadcastToScores(row.when(rowMax, ir.OpEq, math.Inf(-1), row.num(0), rowMax))))
	rowSum = s.Reduce(ir.OpAdd, weights, []int{axisKey}, row.dims)
	return s.mul(s.multiplyPV(s.mul(weights, factors), values, []int{axisKey}, dims),
		s.Broadcast(row.inverse(rowSum), dims)), rowMax, rowSum
}

// inverse returns 1/x, or 0 for 0.
func (f formula) inverse(x *ir.Node) *ir.Node { return f.when(x, ir.OpEq, 0, x, f.div(f.num(1), x)) }

// perHead broadcasts a value for each batch and head to dims.
func (s *attentionLowering) perHead(x *ir.Node, dims []index.Dim) *ir.Node {
	c, zero := ir.Coords(dims), index.Const(0)
	return s.Cast(s.View(x, dims, ir.Broadcasted([]index.Expr{
		c[0], c[1].Div(s.heads / x.Dims[1].Int()), zero, zero,
	}, x.Dims)), s.kind)
}

// sinks broadcasts each head's sink to the dims of the rows' statistics.
func (s *attentionLowering) sinks(dims []index.Dim) *ir.Node {
	return s.perHead(s.Reshape(s.l.read(s.op.Sink), index.Dims(1, s.heads, 1, 1)), dims)
}

// liveRows returns a statistic of the rows, with a value in place of those past a batch's length.
func (s *attentionLowering) liveRows(x *ir.Node, otherwise float64) *ir.Node {
	return s.Gather(x, x.Dims, func(view *ir.Node) []index.Expr {
		c := ir.Coords(x.Dims)
		queries, _ := s.lengths(view, c[0])
		view.Valid, view.Value = index.AtMost(c[2].Plus(1), queries), otherwise
		return c
	})
}

func (a *AttentionOp) lower(l *lowering) {
	s := l.attentionLowering(a, a.Q, a.K, a.V)
	scores := s.masked(s.logits(s.tokens(a.Q, nil, axisQuery), s.tokens(a.K, a.PagesK, axisKey)), math.Inf(-1))
	kept := cmp.Or(s.dropoutMask(), s.num(1))
	o, rowMax, rowSum := s.forward(scores, s.tokens(a.V, a.PagesV, axisKey), kept)
	row := formula{l.Func, s.kind, rowMax.Dims}
	greatest := row.when(rowMax, ir.OpEq, math.Inf(-1), row.num(0), row.num(1)) // of a row's exp(score - rowMax)
	if a.Sink != nil {
		sink := s.liveRows(s.sinks(row.dims), math.Inf(-1))
		joint := l.Apply(ir.OpMax, rowMax, sink)
		shift := row.when(joint, ir.OpEq, math.Inf(-1), row.num(0), joint)
		rescale := l.Apply(ir.OpExp, row.sub(rowMax, shift))
		keys := row.mul(rowSum, rescale)
		rowMax, rowSum = joint, row.add(keys, l.Apply(ir.OpExp, row.sub(sink, shift)))
		o, greatest = row.mul(o, l.Broadcast(row.mul(keys, row.inverse(rowSum)), o.Dims)), rescale
	}
	times := func(x *ir.Node, factors ...*Tensor) *ir.Node {
		for _, t := range factors {
			if t != nil {
				x = row.mul(x, s.perHead(s.asRank4(t), x.Dims))
			}
		}
		return x
	}
	o = times(s.scaleForDropout(o, nil), a.ScaleS, a.DescaleS, a.DescaleV)
	l.write(a.O, times(o, a.ScaleO))
	optional := func(t *Tensor, x *ir.Node) {
		if t != nil {
			l.write(t, l.Reshape(x, t.shape()))
		}
	}
	optional(a.Stats, row.add(rowMax, l.Apply(ir.OpLog, rowSum)))
	optional(a.Max, rowMax)
	optional(a.SumExp, rowSum)
	optional(a.Kept, kept)
	optional(a.AmaxS, row.reduce(ir.OpMax, greatest, index.Dims(1, 1, 1, 1)))
	optional(a.AmaxO, row.reduce(ir.OpMax, l.Apply(ir.OpAbs, o), index.Dims(1, 1, 1, 1)))
}

// lower computes the probabilities again from the statistics: once for the keys and values, and once for the queries,
// so that no two workgroups add to one gradient.
func (b *AttentionBackwardOp) lower(l *lowering) {
	s := l.attentionLowering(b.Forward(), b.Q, b.K, b.V, b.DO)
	q := s.tokens(b.Q, nil, axisQuery)
	do := s.tokens(b.DO, nil, axisQuery)
	k := s.tokens(b.K, nil, axisKey)
	v := s.tokens(b.V, nil, axisKey)
	row := formula{l.Func, s.kind, ir.RowDims(b.O.shape())}
	stats := l.Cast(l.Reshape(l.read(b.Stats), row.dims), s.kind)
	stats = row.when(stats, ir.OpEq, math.Inf(-1), row.num(math.Inf(1)), stats) // so that an empty row has no weights
	// FlashAttention calls this D: the sum of dO·O along each row.
	delta := row.reduce(ir.OpAdd, row.mul(l.Cast(l.read(b.DO), s.kind), l.Cast(l.read(b.O), s.kind)), row.dims)
	delta = l.Apply(ir.OpMaterialise, delta)
	delta.Axes = []int{len(row.dims) - 2} // the kernel for dK and dV reads it along the queries

	p := l.Apply(ir.OpExp2, s.scale(s.sub(s.logits(q, k), s.broadcastToScores(stats)), math.Log2E))
	dropped, dP := p, s.multiplyQK(do, v)
	if kept := s.dropoutMask(); kept != nil {
		dropped, dP = s.mul(p, kept), s.scaleForDropout(s.mul(dP, kept), b.DropoutScaleInv)
	}
	dS := s.masked(s.mul(p, s.sub(dP, s.broadcastToScores(delta))), 0)

	// Where K has fewer heads than V, or V than K, its gradient is summed over the extra heads afterwards.
	overQueries := func(weights, values *ir.Node, t *Tensor) *ir.Node {
		d := t.shape()
		if d[1] == s.dims[axisKVHead] {
			return s.multiplyPV(weights, values, []int{axisQueryHead, axisQuery}, d)
		}
		return l.Reduce(ir.OpAdd, s.multiplyPV(weights, values, []int{axisQueryHead, axisQuery}, []index.Dim{
			d[0], d[1], s.dims[axisKVHead].Over(d[1]), d[2], d[3],
		}), []int{2}, d)
	}
	dK, dV := overQueries(dS, q, b.DK), overQueries(s.masked(dropped, 0), do, b.DV)
	l.write(b.DK, s.scaled(dK))
	l.write(b.DV, s.scaleForDropout(dV, b.DropoutScaleInv))
	l.write(b.DQ, s.scaled(s.multiplyPV(dS, k, []int{axisKey}, b.DQ.shape())))
	if b.DBias != nil {
		l.write(b.DBias, l.Reshape(s.biasGradient(dS, s.asRank4(b.Bias).Dims), b.DBias.shape()))
	}
	if b.Kept != nil {
		l.write(b.Kept, l.Reshape(cmp.Or(s.dropoutMask(), s.num(1)), b.Kept.shape()))
	}
	if b.DSink != nil { // a sink is a key whose value is zero, and so whose dP is
		shares := row.mul(l.Apply(ir.OpExp, row.sub(s.sinks(row.dims), stats)), row.scale(delta, -1))
		l.write(b.DSink,
			l.Reshape(row.reduce(ir.OpAdd, s.liveRows(shares, 0), index.Dims(1, s.heads, 1, 1)), b.DSink.shape()))
	}
}

// biasGradient sums the scores' gradient to a bias's dims.
func (s *attentionLowering) biasGradient(dS *ir.Node, bias []index.Dim) *ir.Node {
	dims := []index.Dim{s.dims[axisBatch], index.Const(s.heads), s.dims[axisQuery], s.dims[axisKey]}
	switch {
	case !s.flash:
	case bias[2] == index.One || bias[3] == index.One: // a PV GEMM whose values are ones
		axis := axisQuery
		if bias[3] == index.One {
			axis = axisKey
		}
		ones := append(slices.Clone(s.dims), index.One)
		ones[axisQuery+axisKey-axis], dims[axis-1] = index.One, index.One
		dS = s.ScoreMatMul(dS, s.Const(s.operand, ones, 1), []int{axis}, append(slices.Clone(dims), index.One))
	default:
		var axes []int
		if bias[0] == index.One {
			axes, dims[0] = append(axes, axisBatch), index.One
		}
		if bias[1] == index.One {
			axes, dims[1] = append(axes, axisKVHead, axisQueryHead), index.One
		}
		dS = s.ScoreSum(dS, axes, dims)
	}
	if index.Product(dims) == index.Product(bias) {
		return dS
	}
	return s.reduce(ir.OpAdd, s.Reshape(dS, []index.Dim{dims[0], bias[1], dims[1].Over(bias[1]), dims[2], dims[3]}),
		slices.Insert(slices.Clone(bias), 2, index.One))
}
