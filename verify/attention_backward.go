package verify

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/num"
	"hipdnn/ops"
)

// attentionBackward follows the definition: with P = exp(S - stats), dS = P * (dO Vᵀ - sum(dO * O)), and then dQ = dS K, dK = dSᵀ Q and dV = Pᵀ dO.
func (e *evaluation) attentionBackward(op *ops.AttentionBackwardOp) {
	t := e.newAttention(op.Forward(), op.Q, op.K, op.V, op.DO)
	t.inverse = op.DropoutScaleInv
	dQ, dK, dV, dBias := newValues(op.Q.Dims), newValues(op.K.Dims), newValues(op.V.Dims), newValues(cmp.Or(op.DBias, op.Stats).Dims)
	magnitudes := make([]float64, len(dBias.data))
	kept, sinkTerms := &values{}, make([]bounded, num.Product(t.dims[:3])) // by head, batch and query
	t.heads(func() {
		t.dumpMask(kept)
		do, o, width, makeUp := t.operand(op.DO, nil), t.operand(op.O, nil), op.V.Dims[3], t.makeUp()
		dS := t.product(t.queries, t.keys, width, do, t.operand(op.V, nil))
		p := t.rows(func(i int, row []bounded) {
			stats, keeps, terms := e.tensors[op.Stats].data[(t.batch*t.dims[1]+t.head)*t.dims[2]+i], t.kept(i), make([]bounded, width)
			for d := range terms {
				terms[d] = t.times(do(i, d), o(i, d))
			}
			mean := sum(t.a, terms)
			if op.DSink != nil && stats != (bounded{value: math.Inf(-1)}) {
				share := t.weight(e.tensors[op.Sink].data[t.head], stats)
				sinkTerms[(t.head*t.dims[0]+t.batch)*t.dims[2]+i] = t.times(share, bounded{-mean.value, mean.slack})
			}
			for j, s := range row {
				if empty := (bounded{value: math.Inf(-1)}); stats == empty || s == empty {
					row[j], dS[i*t.keys+j] = bounded{}, bounded{}
					continue
				}
				weight, dP := t.weight(s, stats), dS[i*t.keys+j]
				if row[j] = weight; t.drops() {
					row[j], dP = t.times(weight, keeps(j)), t.times(t.times(dP, keeps(j)), makeUp)
				}
				dS[i*t.keys+j] = t.times(weight, t.plus(dP, bounded{-mean.value, mean.slack}))
			}
		})
		at := func(all []bounded) matrix { return func(i, j int) bounded { return all[i*t.keys+j] } }
		add := func(to *values, factor bounded, rows, depth int, a, b matrix) {
			first := (t.batch*to.dims[1] + t.head/(t.dims[1]/to.dims[1])) * to.dims[2] * to.dims[3]
			for i, term := range t.product(rows, to.dims[3], depth, a, b) {
				to.data[first+i] = t.plus(to.data[first+i], t.times(term, factor))
			}
		}
		add(dQ, t.scale(), t.queries, t.keys, at(dS), t.operand(op.K, nil).turned())
		add(dK, t.scale(), t.keys, t.queries, at(dS).turned(), t.operand(op.Q, nil).turned())
		add(dV, makeUp, t.keys, t.queries, at(p).turned(), do.turned())
		for i := 0; op.DBias != nil && i < len(dS); i++ {
			to, b := t.place(dBias.dims, i/t.keys, i%t.keys), dS[i].mayRescale(t.narrow)
			dBias.data[to], magnitudes[to] = bounded{dBias.data[to].value + b.value, dBias.data[to].slack + b.slack}, magnitudes[to]+math.Abs(b.value)
		}
	})
	for i, b := range dBias.data {
		dBias.data[i] = t.a.result(b, sumRoundings(num.Product(t.dims)/len(magnitudes)+1), magnitudes[i])
	}
	dSink := &values{}
	for terms := range slices.Chunk(sinkTerms, t.dims[0]*t.dims[2]) {
		dSink.data = append(dSink.data, sum(t.a, terms))
	}
	t.storeAll(map[**ops.Tensor]*values{&op.DQ: dQ, &op.DK: dK, &op.DV: dV, &op.DBias: dBias, &op.DSink: dSink, &op.Kept: kept})
}
