package verify

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
)

// gradientHead follows the definition: with P = exp(S - stats), dS = P * (dO Vᵀ - sum(dO * O)), and then dQ = dS K,
// dK = dSᵀ Q and dV = Pᵀ dO.
type gradientHead struct {
	*head
	query                         func(i int) *gradientRow
	do, v                         func(row int) *factor
	qColumns, kColumns, doColumns func(column int) *factor
	gain                          bounded // on what dropout keeps
}

// gradientRow is what all the scores of one query share.
type gradientRow struct {
	stats, minusMean bounded
	keeps            func(j int) bounded
}

func newGradientHead(h *head, op *ops.AttentionBackwardOp) *gradientHead {
	do, o, width := h.operand(op.DO, nil), h.operand(op.O, nil), op.V.Dims[3]
	return &gradientHead{
		head: h, gain: h.makeUp(), do: h.rowFactors(h.queries, op.DO, nil), v: h.rowFactors(h.keys, op.V, nil),
		qColumns: h.columnFactors(h.queries, op.Q, nil), kColumns: h.columnFactors(h.keys, op.K, nil),
		doColumns: h.columnFactors(h.queries, op.DO, nil),
		query: remember(h.e, h.queries, width*stepCost, func(i int) *gradientRow {
			terms := make([]bounded, width)
			for d := range terms {
				terms[d] = h.times(do(i, d), o(i, d))
			}
			mean, stats := sum(h.a, terms), h.in[op.Stats].at((h.batch*h.dims[1]+h.head)*h.dims[2]+i)
			return &gradientRow{stats, within(-mean.value, mean.bound), h.kept(i)}
		}),
	}
}

// entry returns the weight that met V, and the score's gradient.
func (g *gradientHead) entry(i, j int) (p, dS bounded) {
	if i >= g.queries || j >= g.keys {
		return p, dS
	}
	row, s := g.query(i), g.score(i, j)
	if row.stats == hidden || s == hidden {
		return p, dS
	}
	weight, dP := g.weight(s, row.stats), g.dots.dot(g.do(i), g.v(j))
	p = weight
	if g.drops() {
		p, dP = g.times(weight, row.keeps(j)), g.times(g.times(dP, row.keeps(j)), g.gain)
	}
	return p, g.times(weight, g.plus(dP, row.minusMean))
}

func (g *gradientHead) scaled(row []bounded, factor bounded) []bounded {
	for i, b := range row {
		row[i] = g.times(b, factor)
	}
	return row
}

func (g *gradientHead) dQ(i int) []bounded {
	var dS []bounded
	for j := 0; i < g.queries && j < g.keys; j++ {
		_, b := g.entry(i, j)
		dS = append(dS, b)
	}
	return g.scaled(g.mix(dS, g.op.Q.Dims[3], g.kColumns), g.scale())
}

// dKV returns the head's share in the gradients of a key and of its value.
func (g *gradientHead) dKV(j int) [2][]bounded {
	var p, dS []bounded
	for i := 0; j < g.keys && i < g.queries; i++ {
		weight, b := g.entry(i, j)
		p, dS = append(p, weight), append(dS, b)
	}
	return [2][]bounded{
		g.scaled(g.mix(dS, g.op.K.Dims[3], g.qColumns), g.scale()),
		g.scaled(g.mix(p, g.op.V.Dims[3], g.doColumns), g.gain),
	}
}

func (e *evaluation) attentionBackward(op *ops.AttentionBackwardOp) {
	t := e.newAttention(op.Forward(), op.Q, op.K, op.V, op.DO)
	t.inverse = op.DropoutScaleInv
	headCount, height, length, width := t.dims[0]*t.dims[1], t.dims[2], t.dims[3], op.Q.Dims[3]
	head := heads(t, func(h *head) *gradientHead { return newGradientHead(h, op) })
	dQ := table(e, headCount*height, 2*t.rowCost(length), func(i int) []bounded {
		return head(i / height).dQ(i % height)
	})
	dKV := table(e, headCount*length, 2*t.rowCost(height), func(j int) [2][]bounded {
		return head(j / length).dKV(j % length)
	})
	// overHeads adds up the shares of the heads that have one key or value.
	overHeads := func(x *ops.Tensor, part int) *values {
		sharers, columns := t.dims[1]/x.Dims[1], x.Dims[3]
		return &values{cost: sharers * stepCost, at: func(i int) (total bounded) {
			row := i / columns
			for number := row / length * sharers; number < (row/length+1)*sharers; number++ {
				total = t.plus(total, dKV(number*length + row%length)[part][i%columns])
			}
			return total
		}}
	}
	outputs := map[**ops.Tensor]*values{
		&op.DQ: {cost: readCost, at: func(i int) bounded { return dQ(i / width)[i%width] }},
		&op.DK: overHeads(op.K, 0), &op.DV: overHeads(op.V, 1), &op.Kept: t.dropoutMask(),
	}
	if op.DBias != nil {
		outputs[&op.DBias] = t.biasGradient(op.DBias.Dims, head)
	}
	if op.DSink != nil {
		outputs[&op.DSink] = t.sinkGradient(head)
	}
	t.storeAll(outputs)
}

// biasGradient sums the gradients of the scores that each element of a bias is added to.
func (t *attention) biasGradient(dims []int, head func(number int) *gradientHead) *values {
	dims = slices.Concat(slices.Repeat([]int{1}, 4-len(dims)), dims)
	served := make([]int, len(dims))
	for axis, n := range dims {
		served[axis] = t.dims[axis] / max(n, 1)
	}
	count := num.Product(served)
	return &values{cost: t.rowCost(count), at: func(i int) bounded {
		own, terms := coordinate(i, dims), make([]bounded, count)
		for k := range terms {
			at := coordinate(k, served)
			for axis := range at {
				at[axis] += own[axis] * served[axis]
			}
			_, dS := head(at[0]*t.dims[1]+at[1]).entry(at[2], at[3])
			terms[k] = dS.mayRescale(t.narrow)
		}
		return sum(t.a, terms)
	}}
}

// sinkGradient takes a sink for a key whose value is zero.
func (t *attention) sinkGradient(head func(number int) *gradientHead) *values {
	return &values{cost: t.dims[0] * t.dims[2] * stepCost, at: func(number int) bounded {
		var terms []bounded
		for batch := range t.dims[0] {
			g := head(batch*t.dims[1] + number)
			for i := range g.queries {
				if row := g.query(i); row.stats != hidden {
					terms = append(terms, t.times(t.weight(t.in[t.op.Sink].at(number), row.stats), row.minusMean))
				}
			}
		}
		return sum(t.a, terms)
	}}
}
