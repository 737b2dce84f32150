package verify

import (
	"math"
	"slices"

	"hipdnn/internal/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// attention evaluates one head at a time, with its whole matrix of scores.
type attention struct {
	*evaluation
	op      *ops.AttentionOp
	a       arithmetic
	dims    []int
	inverse *ops.Tensor   // of the dropout's scale
	narrow  []tensor.Type // to which the weights may be rounded

	batch, head   int
	queries, keys int // that are live
}

func (e *evaluation) newAttention(op *ops.AttentionOp, operands ...*ops.Tensor) *attention {
	t := &attention{evaluation: e, op: op, a: e.algebra().arithmetic, dims: op.ScoreDims()}
	all := &values{}
	for _, x := range operands {
		if all.derivesFrom(e.tensors[x].narrow...); x.Type.Size() == 1 {
			all.derivesFrom(tensor.BF16)
		}
	}
	if t.a.kind == tensor.F32 {
		t.narrow = all.narrow
	}
	return t
}

// heads visits each batch and head.
func (t *attention) heads(visit func()) {
	length := func(most int, given *ops.Tensor, operands ...*ops.Tensor) int {
		if given != nil {
			entry := func(i int) float64 { return t.tensors[given].data[i].value }
			most = tensor.Length(entry, given.Elements(), t.batch, t.dims[0], most)
		}
		for _, x := range operands {
			if x.Ragged != nil {
				_, count := t.ragged(x).Rows(t.batch)
				most = min(most, count)
			}
		}
		return most
	}
	queries, keys := t.op.GivenLengths()
	for t.batch = range t.dims[0] {
		t.queries, t.keys = length(t.dims[2], queries, t.op.Q), length(t.dims[3], keys, t.op.K, t.op.V)
		for t.head = 0; t.head < t.dims[1] && t.ctx.Err() == nil; t.head++ {
			visit()
		}
	}
}

// place returns the position of the head's element in a tensor that broadcasts to the scores.
func (t *attention) place(own []int, i, j int) (at int) {
	for axis, c := range [...]int{t.batch, t.head, i, j} {
		if back := len(own) - 4 + axis; back >= 0 && axis == 1 {
			at = at*own[back] + c/(t.dims[1]/own[back])
		} else if back >= 0 {
			at = at*own[back] + min(c, own[back]-1)
		}
	}
	return at
}

// of returns a function that reads such a tensor, or gives a value if it is absent.
func (t *attention) of(x *ops.Tensor, otherwise float64) func(i, j int) bounded {
	if v := t.tensors[x]; v != nil {
		return func(i, j int) bounded { return v.data[t.place(v.dims, i, j)] }
	}
	return func(int, int) bounded { return bounded{value: otherwise}.mayRound(t.a.kind) }
}

// matrix reads the head's element in a row and a column.
type matrix func(row, column int) bounded

func (m matrix) turned() matrix { return func(row, column int) bounded { return m(column, row) } }

// operand returns the head's rows of a tensor. A page that does not exist holds zeros.
func (t *attention) operand(x, pages *ops.Tensor) matrix {
	data, size, head := t.tensors[x].data, x.Dims[2], t.head/(t.dims[1]/x.Dims[1])
	var table []bounded
	if pages != nil {
		table = t.tensors[pages].data[t.batch*pages.Elements()/t.dims[0]:]
	}
	return func(row, column int) bounded {
		page := t.batch
		if table != nil {
			named := table[row/size].value
			if named < 0 || named >= float64(x.Dims[0]) {
				return bounded{}
			}
			page, row = int(named), row%size
		}
		return data[((page*x.Dims[1]+head)*size+row)*x.Dims[3]+column]
	}
}

// product returns a times the transpose of b, in row-major order.
func (t *attention) product(rows, columns, depth int, a, b matrix) []bounded {
	out := make([]bounded, rows*columns)
	line := func(m matrix) func(int) func(int) bounded {
		return func(i int) func(int) bounded { return func(k int) bounded { return m(i, k) } }
	}
	if len(out) > 0 && depth > 0 {
		t.multiply(dots{t.a, [2][]tensor.Type{t.narrow, t.narrow}, t.shortcuts}, rows, columns, depth, line(a), line(b), func(i, j int) *bounded { return &out[i*columns+j] })
	}
	return out
}

func (t *attention) times(x, y bounded) bounded {
	v := x.value * y.value
	slack := 0.0
	if x.slack+y.slack > 0 {
		slack = distance(x.slack*math.Abs(y.value)+y.slack*(math.Abs(x.value)+x.slack), 0)
	}
	return t.a.result(bounded{v, slack}, 2, math.Abs(v)+slack)
}

func (t *attention) plus(x, y bounded) bounded {
	return t.a.result(bounded{x.value + y.value, x.slack + y.slack}, 1, math.Abs(x.value)+math.Abs(y.value))
}

func (t *attention) scale() bounded {
	return t.of(t.op.Scale, parameter(t.op.ScaleValue, 1/math.Sqrt(float64(t.op.Q.Dims[3]))))(0, 0)
}

// sees reports whether a live query sees a live key.
func (t *attention) sees(i, j int) bool {
	op, past := t.op, j-i
	if op.Diagonal == ops.BottomRight || op.CausalBottomRight {
		past -= t.keys - t.queries
	}
	if op.BlockMask != nil && int(t.of(op.BlockMask, 0)(i/128, j/128/8).value)>>(j/128%8)&1 == 0 {
		return false
	}
	tooLate := (op.Causal || op.CausalBottomRight) && past > 0
	if op.Right != nil && *op.Right >= 0 {
		tooLate = past > *op.Right
	}
	tooEarly := op.Left != nil && *op.Left > 0 && past <= -*op.Left
	return !tooLate && !tooEarly
}

// slope is ALiBi's for the head.
func (t *attention) slope() bounded {
	n := 1 << num.Log2(t.dims[1])
	slope := math.Pow(2, -8*float64(t.head+1)/float64(n))
	if t.head >= n {
		slope = math.Pow(2, -8*float64(2*(t.head-n)+1)/float64(2*n))
	}
	return t.a.result(bounded{value: slope}, libraryRoundings, slope)
}

// rows calls visit with each live query's scores, which are -Inf where they are masked, and returns them all.
func (t *attention) rows(visit func(i int, scores []bounded)) []bounded {
	op := t.op
	all := t.product(t.queries, t.keys, op.Q.Dims[3], t.operand(op.Q, nil), t.operand(op.K, op.PagesK))
	scale, bias, slope := t.times(t.times(t.of(op.DescaleQ, 1)(0, 0), t.of(op.DescaleK, 1)(0, 0)), t.scale()), t.of(op.Bias, 0), t.slope()
	t.parallel(t.queries, 16*t.keys+1, func(from, to int) {
		for i := from; i < to; i++ {
			row := all[i*t.keys:][:t.keys]
			for j, s := range row {
				if s = t.times(s, scale); op.Bias != nil {
					s = t.plus(s, bias(i, j))
				}
				if op.ALiBi {
					s = t.plus(s, t.times(slope, bounded{value: float64(j - i)}))
				}
				if row[j] = s; !t.sees(i, j) {
					row[j] = bounded{value: math.Inf(-1)}
				}
			}
			visit(i, row)
		}
	})
	return all
}

// weight returns exp(s - base).
func (t *attention) weight(s, base bounded) bounded {
	if math.IsInf(s.value, -1) && !math.IsInf(s.slack, 1) {
		return bounded{}
	}
	x := s.value - base.value
	w := math.Exp(x)
	return t.a.result(bounded{w, distance(math.Exp(x+s.slack+base.slack+4*t.a.epsilon*math.Abs(x)), w)}, libraryRoundings, w)
}

// mayRescale allows for rounding a value to any of some types while it has another scale, as attention's weights do.
func (b bounded) mayRescale(types []tensor.Type) bounded {
	worst := 0.0
	for _, kind := range types {
		worst = max(worst, kind.Epsilon()*(math.Abs(b.value)+b.slack+kind.MinNormal()))
	}
	if b != (bounded{}) && worst > 0 {
		b.slack += worst
	}
	return b
}

func hash(x uint32) uint32 {
	x = (x ^ x>>16) * 0x21f0aaad
	x = (x ^ x>>15) * 0x735a2d97
	return x ^ x>>15
}

// kept returns the function that says which of a query's weights dropout keeps.
func (t *attention) kept(i int) func(j int) bounded {
	p := parameter(t.op.Dropout, 0)
	if mask := t.of(t.op.DropoutMask, 1); t.op.DropoutMask != nil || p == 0 {
		return func(j int) bounded { return mask(i, j) }
	}
	var words []uint32
	for _, x := range []*ops.Tensor{t.op.Seed, t.op.Offset} {
		v := t.of(x, 0)(0, 0).value
		high := math.Floor(v / (1 << 32))
		words = append(words, uint32(v-high*(1<<32))^1<<31, uint32(int32(min(high, math.MaxInt32))))
	}
	keys := [2]uint32{1, 2}
	for _, word := range append(words, uint32(t.batch), uint32(t.head), uint32(i)) {
		keys = [2]uint32{hash(keys[0] + word), hash(keys[1] + word)}
	}
	return func(j int) bounded {
		return bounded{value: truth(float64(hash(hash(keys[0]+uint32(j))^keys[1])>>8) >= p*(1<<24))}
	}
}

// dumpMask appends the head's dropout mask, if the node has an output for that.
func (t *attention) dumpMask(mask *values) {
	for i := 0; t.op.Kept != nil && i < t.dims[2]; i++ {
		for j, keeps := 0, t.kept(i); j < t.dims[3]; j++ {
			mask.data = append(mask.data, keeps(j))
		}
	}
}

func (t *attention) drops() bool { return parameter(t.op.Dropout, 0) > 0 || t.op.DropoutMask != nil }

// makeUp returns the factor on the weights that dropout keeps.
func (t *attention) makeUp() bounded {
	if !t.drops() {
		return bounded{value: 1}
	} else if div := functions[ops.ModeDiv]; t.op.DropoutScale == nil && t.inverse != nil {
		return div.apply(t.a, bounded{value: 1}, t.tensors[t.inverse].data[0])
	}
	return t.of(t.op.DropoutScale, 1/(1-parameter(t.op.Dropout, 0)))(0, 0)
}

// normalise turns a row's scores into probabilities. It returns the greatest logit, and the logarithm of the sum of their exponentials.
func (t *attention) normalise(row []bounded) (peak, stats bounded) {
	logits := row
	if sinks := t.tensors[t.op.Sink]; sinks != nil {
		logits = append(slices.Clone(row), sinks.data[t.head])
	}
	if peak = extreme(logits, 1); peak == (bounded{value: math.Inf(-1)}) {
		clear(row)
		return peak, peak
	}
	var total bounded
	for _, s := range logits {
		w := t.weight(s, bounded{value: peak.value})
		total = bounded{total.value + w.value, total.slack + w.slack}
	}
	// The sum is rescaled as it grows, and so is each weight.
	relative := bounded{math.Log(total.value), distance(math.Log1p(total.slack/total.value), 0) + 2*sumRoundings(len(row))*t.a.epsilon}
	for j, s := range row {
		if row[j] = t.weight(bounded{s.value - peak.value, s.slack}, relative); math.IsInf(peak.slack, 1) { // a NaN spoils the hidden keys' weights too
			row[j].slack = peak.slack
		}
	}
	return peak, t.plus(bounded{value: peak.value}, t.a.result(relative, libraryRoundings, relative.value+math.Abs(peak.value)))
}

// forward returns each output by the tensor's role.
func (t *attention) forward() map[**ops.Tensor]*values {
	op, width, height := t.op, t.op.V.Dims[3], t.dims[2]
	each := append(slices.Clone(t.dims[:3]), 1)
	o, stats, peaks, sums, kept := newValues(op.O.Dims), newValues(each), newValues(each), newValues(each), &values{}
	greatest, largest := newValues(each), newValues(each)
	t.heads(func() {
		first := (t.batch*t.dims[1] + t.head) * height
		for i := range height {
			stats.data[first+i].value, peaks.data[first+i].value = math.Inf(-1), math.Inf(-1)
		}
		t.dumpMask(kept)
		p := t.rows(func(i int, row []bounded) {
			highest := extreme(append(slices.Clip(row), bounded{value: math.Inf(-1)}), 1)
			peaks.data[first+i], stats.data[first+i] = t.normalise(row)
			sums.data[first+i], greatest.data[first+i] = t.weight(stats.data[first+i], peaks.data[first+i]), t.weight(highest, peaks.data[first+i])
			for j, keeps, drops := 0, t.kept(i), t.drops(); j < len(row); j++ {
				if drops {
					row[j] = t.times(row[j], keeps(j))
				}
				row[j] = row[j].mayRescale(t.narrow)
			}
		})
		factor := t.makeUp()
		for _, x := range []*ops.Tensor{op.ScaleS, op.DescaleS, op.DescaleV} {
			factor = t.times(factor, t.of(x, 1)(0, 0))
		}
		last := t.of(op.ScaleO, 1)(0, 0)
		for at, b := range t.product(t.queries, width, t.keys, func(i, j int) bounded { return p[i*t.keys+j] }, t.operand(op.V, op.PagesV).turned()) {
			b = t.times(b, factor)
			o.data[first*width+at] = t.times(b, last)
			largest.data[first+at/width] = extreme([]bounded{largest.data[first+at/width], {math.Abs(b.value), b.slack}}, 1)
		}
	})
	return map[**ops.Tensor]*values{
		&op.O: o, &op.Stats: stats, &op.Max: peaks, &op.SumExp: sums, &op.Kept: kept,
		&op.AmaxS: {data: []bounded{extreme(greatest.data, 1)}}, &op.AmaxO: {data: []bounded{extreme(largest.data, 1)}},
	}
}

// storeAll stores the outputs that the node has, with no bounds if what steers it is itself unsure.
func (t *attention) storeAll(outputs map[**ops.Tensor]*values) {
	for role, v := range outputs {
		if op := t.op; *role != nil {
			v.dims = (*role).Dims
			v.derivesFrom(t.narrow...)
			t.store(*role, t.openIfUnsure(v, op.LengthsQ, op.LengthsKV, op.CumulativeQ, op.CumulativeKV, op.PagesK, op.PagesV, op.BlockMask, op.Seed, op.Offset))
		}
	}
}

func (e *evaluation) attention(op *ops.AttentionOp) {
	t := e.newAttention(op, op.Q, op.K, op.V)
	t.storeAll(t.forward())
}
