package ops

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
)

// attend returns the output, and each row's greatest score and its total of exponentials relative to that.
func (s *scoring) attend(scores, values, factors *ir.Node) (o, peak, total *ir.Node) {
	dims := s.op.O.Dims
	if s.flash {
		o = s.Attention(scores, values, factors, dims)
		return o, s.RowStatistic(ir.OpRowMax, o), s.RowStatistic(ir.OpRowSum, o)
	}
	row := formula{s.Func, s.kind, ir.RowDims(dims)}
	peak = s.Reduce(ir.OpMax, scores, []int{axisKey}, row.dims)
	weights := s.Apply(ir.OpExp, s.sub(scores, s.spread(row.when(peak, ir.OpEq, math.Inf(-1), row.num(0), peak))))
	total = s.Reduce(ir.OpAdd, weights, []int{axisKey}, row.dims)
	return s.mul(s.chain(s.mul(weights, factors), values, []int{axisKey}, dims), s.Broadcast(row.inverse(total), dims)), peak, total
}

// inverse returns 1/x, or 0 for 0.
func (f formula) inverse(x *ir.Node) *ir.Node { return f.when(x, ir.OpEq, 0, x, f.div(f.num(1), x)) }

// perHead broadcasts a value for each batch and head to dims.
func (s *scoring) perHead(x *ir.Node, dims []int) *ir.Node {
	c, zero := ir.Coords(dims), index.Const(0)
	return s.Cast(s.View(x, dims, ir.Broadcasted([]index.Expr{c[0], c[1].Div(s.heads / x.Dims[1]), zero, zero}, x.Dims)), s.kind)
}

// sinks broadcasts each head's sink to the dims of the rows' statistics.
func (s *scoring) sinks(dims []int) *ir.Node {
	return s.perHead(s.Reshape(s.l.read(s.op.Sink), []int{1, s.heads, 1, 1}), dims)
}

// liveRows returns a statistic of the rows, with a value in place of those past a batch's length.
func (s *scoring) liveRows(x *ir.Node, otherwise float64) *ir.Node {
	return s.Gather(x, x.Dims, func(view *ir.Node) []index.Expr {
		c := ir.Coords(x.Dims)
		queries, _ := s.lengths(view, c[0])
		view.Valid, view.Value = index.AtMost(c[2].Plus(1), queries), otherwise
		return c
	})
}

func (a *AttentionOp) lower(l *lowering) {
	s := l.scoring(a, a.Q, a.K, a.V)
	scores := s.masked(s.logits(s.rows(a.Q, nil, axisQuery), s.rows(a.K, a.PagesK, axisKey)), math.Inf(-1))
	kept := cmp.Or(s.kept(), s.num(1))
	o, peak, total := s.attend(scores, s.rows(a.V, a.PagesV, axisKey), kept)
	row := formula{l.Func, s.kind, peak.Dims}
	greatest := row.when(peak, ir.OpEq, math.Inf(-1), row.num(0), row.num(1)) // of a row's exp(score - peak)
	if a.Sink != nil {
		sink := s.liveRows(s.sinks(row.dims), math.Inf(-1))
		joint := l.Apply(ir.OpMax, peak, sink)
		base := row.when(joint, ir.OpEq, math.Inf(-1), row.num(0), joint)
		shrink := l.Apply(ir.OpExp, row.sub(peak, base))
		keys := row.mul(total, shrink)
		peak, total = joint, row.add(keys, l.Apply(ir.OpExp, row.sub(sink, base)))
		o, greatest = row.mul(o, l.Broadcast(row.mul(keys, row.inverse(total)), o.Dims)), shrink
	}
	times := func(x *ir.Node, factors ...*Tensor) *ir.Node {
		for _, t := range factors {
			if t != nil {
				x = row.mul(x, s.perHead(s.four(t), x.Dims))
			}
		}
		return x
	}
	o = times(s.undropped(o, nil), a.ScaleS, a.DescaleS, a.DescaleV)
	l.write(a.O, times(o, a.ScaleO))
	optional := func(t *Tensor, x *ir.Node) {
		if t != nil {
			l.write(t, l.Reshape(x, t.Dims))
		}
	}
	optional(a.Stats, row.add(peak, l.Apply(ir.OpLog, total)))
	optional(a.Max, peak)
	optional(a.SumExp, total)
	optional(a.Kept, kept)
	optional(a.AmaxS, row.fold(ir.OpMax, greatest, []int{1, 1, 1, 1}))
	optional(a.AmaxO, row.fold(ir.OpMax, l.Apply(ir.OpAbs, o), []int{1, 1, 1, 1}))
}

// lower computes the probabilities again from the statistics: once for the keys and values, and once for the queries, so that no two
// workgroups add to one gradient.
func (b *AttentionBackwardOp) lower(l *lowering) {
	s := l.scoring(b.Forward(), b.Q, b.K, b.V, b.DO)
	q, do, k, v := s.rows(b.Q, nil, axisQuery), s.rows(b.DO, nil, axisQuery), s.rows(b.K, nil, axisKey), s.rows(b.V, nil, axisKey)
	row := formula{l.Func, s.kind, ir.RowDims(b.O.Dims)}
	stats := l.Cast(l.Reshape(l.read(b.Stats), row.dims), s.kind)
	stats = row.when(stats, ir.OpEq, math.Inf(-1), row.num(math.Inf(1)), stats) // so that an empty row has no weights
	mean := row.fold(ir.OpAdd, row.mul(l.Cast(l.read(b.DO), s.kind), l.Cast(l.read(b.O), s.kind)), row.dims)

	p := l.Apply(ir.OpExp2, s.scale(s.sub(s.logits(q, k), s.spread(stats)), math.Log2E))
	dropped, dP := p, s.product(do, v)
	if kept := s.kept(); kept != nil {
		dropped, dP = s.mul(p, kept), s.undropped(s.mul(dP, kept), b.DropoutScaleInv)
	}
	dS := s.masked(s.mul(p, s.sub(dP, s.spread(mean))), 0)

	// Where K or V has fewer heads than there are sets, the sets' gradients are added up afterwards.
	overQueries := func(weights, values *ir.Node, t *Tensor) *ir.Node {
		d := t.Dims
		if d[1] == s.dims[axisSet] {
			return s.chain(weights, values, []int{axisMember, axisQuery}, d)
		}
		return l.Reduce(ir.OpAdd, s.chain(weights, values, []int{axisMember, axisQuery}, []int{d[0], d[1], s.dims[axisSet] / d[1], d[2], d[3]}), []int{2}, d)
	}
	dK, dV := overQueries(dS, q, b.DK), overQueries(s.masked(dropped, 0), do, b.DV)
	l.write(b.DK, s.scaled(dK))
	l.write(b.DV, s.undropped(dV, b.DropoutScaleInv))
	l.write(b.DQ, s.scaled(s.chain(dS, k, []int{axisKey}, b.DQ.Dims)))
	if b.DBias != nil {
		l.write(b.DBias, l.Reshape(s.biasGradient(dS, s.four(b.Bias).Dims), b.DBias.Dims))
	}
	if b.Kept != nil {
		l.write(b.Kept, l.Reshape(cmp.Or(s.kept(), s.num(1)), b.Kept.Dims))
	}
	if b.DSink != nil { // a sink is a key whose value is zero, and so whose dP is
		shares := row.mul(l.Apply(ir.OpExp, row.sub(s.sinks(row.dims), stats)), row.scale(mean, -1))
		l.write(b.DSink, l.Reshape(row.fold(ir.OpAdd, s.liveRows(shares, 0), []int{1, s.heads, 1, 1}), b.DSink.Dims))
	}
}

// biasGradient sums the scores' gradient to a bias's dims.
func (s *scoring) biasGradient(dS *ir.Node, bias []int) *ir.Node {
	dims := []int{s.dims[axisBatch], s.heads, s.dims[axisQuery], s.dims[axisKey]}
	switch {
	case !s.flash:
	case bias[2] == 1 || bias[3] == 1: // a PV GEMM whose values are ones
		axis := axisQuery
		if bias[3] == 1 {
			axis = axisKey
		}
		ones := append(slices.Clone(s.dims), 1)
		ones[axisQuery+axisKey-axis], dims[axis-1] = 1, 1
		dS = s.ScoreMatMul(dS, s.Const(s.operand, ones, 1), []int{axis}, append(slices.Clone(dims), 1))
	default:
		var axes []int
		if bias[0] == 1 {
			axes, dims[0] = append(axes, axisBatch), 1
		}
		if bias[1] == 1 {
			axes, dims[1] = append(axes, axisSet, axisMember), 1
		}
		dS = s.ScoreSum(dS, axes, dims)
	}
	if num.Product(dims) == num.Product(bias) {
		return dS
	}
	return s.fold(ir.OpAdd, s.Reshape(dS, []int{dims[0], bias[1], dims[1] / bias[1], dims[2], dims[3]}), slices.Insert(slices.Clone(bias), 2, 1))
}
