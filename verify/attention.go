package verify

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// scoreCost is that of one score and its weight, besides the products.
const scoreCost = 400

// attention is a node's operands. It is evaluated row by row, so that the scores are never held all at once.
type attention struct {
	e       *evaluation
	op      *ops.AttentionOp
	in      map[*ops.Tensor]*values
	a       arithmetic
	dims    []int
	dots    dots
	narrow  []tensor.Type // to which the weights may be rounded
	inverse *ops.Tensor   // of the dropout's scale
}

func (e *evaluation) newAttention(op *ops.AttentionOp, operands ...*ops.Tensor) *attention {
	t := &attention{e: e, op: op, in: map[*ops.Tensor]*values{}, a: e.algebra().arithmetic, dims: op.ScoreDims()}
	for _, x := range e.node.Inputs() {
		t.in[x] = e.tensors[x]
	}
	var all traits
	cost := 0
	for _, x := range operands {
		all.derivesFrom(t.in[x].narrow...)
		if x.Type.Size() == 1 {
			all.derivesFrom(tensor.BF16)
		}
		cost = max(cost, t.in[x].cost+gatherCost)
	}
	if t.a.kind == tensor.F32 {
		t.narrow = all.narrow
	}
	t.dots = dots{
		arithmetic: t.a, shortcuts: e.method.shortcuts, bounds: e.method.errors != ignoreErrors,
		mayRound: [2][]tensor.Type{t.narrow, t.narrow}, costs: [2]int{cost, cost},
	}
	return t
}

// head is one head of one batch.
type head struct {
	*attention
	batch, head   int
	queries, keys int // that are live
	q, k          func(row int) *factor
	bias          matrix
	scaleAll      bounded // with the descaling
	slope         bounded
}

// heads returns a function from the row-major number of a batch and a head to what build makes of them.
func heads[T any](t *attention, build func(h *head) T) func(number int) T {
	op := t.op
	givenQ, givenKV := op.GivenLengths()
	return remember(t.e, t.dims[0]*t.dims[1], t.dims[2]+t.dims[3], func(number int) T {
		h := &head{attention: t, batch: number / t.dims[1], head: number % t.dims[1]}
		h.queries, h.keys = h.length(t.dims[2], givenQ, op.Q), h.length(t.dims[3], givenKV, op.K, op.V)
		h.q, h.k = h.rowFactors(h.queries, op.Q, nil), h.rowFactors(h.keys, op.K, op.PagesK)
		h.scaleAll = h.times(h.times(h.of(op.DescaleQ, 1)(0, 0), h.of(op.DescaleK, 1)(0, 0)), h.scale())
		h.bias, h.slope = h.of(op.Bias, 0), h.alibiSlope()
		return build(h)
	})
}

func (h *head) length(most int, given *ops.Tensor, operands ...*ops.Tensor) int {
	if given != nil {
		entry := func(i int) float64 { return h.in[given].at(i).value }
		most = tensor.Length(entry, given.Elements(), h.batch, h.dims[0], most)
	}
	for _, x := range operands {
		if x.Ragged != nil {
			_, count := h.e.ragged(x).Rows(h.batch)
			most = min(most, count)
		}
	}
	return most
}

// place returns the position of the head's element in a tensor that broadcasts to the scores.
func (h *head) place(own []int, i, j int) (at int) {
	for axis, c := range [...]int{h.batch, h.head, i, j} {
		if back := len(own) - 4 + axis; back >= 0 && axis == 1 {
			at = at*own[back] + c/(h.dims[1]/own[back])
		} else if back >= 0 {
			at = at*own[back] + min(c, own[back]-1)
		}
	}
	return at
}

// of returns a function that reads such a tensor, or gives a value if it is absent.
func (h *head) of(x *ops.Tensor, otherwise float64) matrix {
	if v := h.in[x]; v != nil {
		return func(i, j int) bounded { return v.at(h.place(v.dims, i, j)) }
	}
	return func(int, int) bounded { return bounded{value: otherwise}.mayRound(h.a.kind) }
}

// operand returns the head's rows of a tensor. A page that does not exist holds zeros.
func (h *head) operand(x, pages *ops.Tensor) matrix {
	data, table, size, own := h.in[x], h.in[pages], x.Dims[2], h.head/(h.dims[1]/x.Dims[1])
	return func(row, column int) bounded {
		page := h.batch
		if table != nil {
			named := table.at(h.batch*pages.Elements()/h.dims[0] + row/size).value
			if named < 0 || named >= float64(x.Dims[0]) {
				return bounded{}
			}
			page, row = int(named), row%size
		}
		return data.at(((page*x.Dims[1]+own)*size+row)*x.Dims[3] + column)
	}
}

func (h *head) rowFactors(rows int, x, pages *ops.Tensor) func(row int) *factor {
	m := h.operand(x, pages)
	return h.e.factors(&h.dots, 0, rows, x.Dims[3], func(i int) func(int) bounded {
		return func(k int) bounded { return m(i, k) }
	})
}

func (h *head) columnFactors(rows int, x, pages *ops.Tensor) func(column int) *factor {
	m := h.operand(x, pages)
	return h.e.factors(&h.dots, 1, x.Dims[3], rows, func(j int) func(int) bounded {
		return func(k int) bounded { return m(k, j) }
	})
}

// mix returns the sums of an operand's rows under some weights, one for each of its columns. The weights may be rounded
// for that while they still have another scale.
func (h *head) mix(weights []bounded, width int, column func(j int) *factor) []bounded {
	out, d := make([]bounded, width), h.dots
	if !d.flushHalves && !d.roundHalves {
		d.mayRound[0] = nil
	}
	row := d.gather(0, len(weights), func(k int) bounded { return weights[k].mayRescale(h.narrow) })
	row.deviations = spreadDeviations
	for j := 0; j < width && len(weights) > 0; j++ {
		out[j] = h.dots.dot(row, column(j))
	}
	return out
}

func (t *attention) times(x, y bounded) bounded {
	v := x.value * y.value
	bound := 0.0
	if x.bound+y.bound > 0 {
		bound = distance(x.bound*math.Abs(y.value)+y.bound*(math.Abs(x.value)+x.bound), 0)
	}
	return t.a.result(within(v, bound), 2, math.Abs(v)+bound)
}

func (t *attention) plus(x, y bounded) bounded {
	return t.a.result(within(x.value+y.value, x.bound+y.bound), 1, math.Abs(x.value)+math.Abs(y.value))
}

func (h *head) scale() bounded {
	return h.of(h.op.Scale, parameter(h.op.ScaleValue, 1/math.Sqrt(float64(h.op.Q.Dims[3]))))(0, 0)
}

// sees reports whether a live query sees a live key.
func (h *head) sees(i, j int) bool {
	op, past := h.op, j-i
	if op.Diagonal == ops.BottomRight || op.CausalBottomRight {
		past -= h.keys - h.queries
	}
	if op.BlockMask != nil && int(h.of(op.BlockMask, 0)(i/128, j/128/8).value)>>(j/128%8)&1 == 0 {
		return false
	}
	tooLate := (op.Causal || op.CausalBottomRight) && past > 0
	if op.Right != nil && *op.Right >= 0 {
		tooLate = past > *op.Right
	}
	tooEarly := op.Left != nil && *op.Left > 0 && past <= -*op.Left
	return !tooLate && !tooEarly
}

func (h *head) alibiSlope() bounded {
	n := 1 << num.Log2(h.dims[1])
	slope := math.Pow(2, -8*float64(h.head+1)/float64(n))
	if h.head >= n {
		slope = math.Pow(2, -8*float64(2*(h.head-n)+1)/float64(2*n))
	}
	return h.a.result(bounded{value: slope}, libraryRoundings, slope)
}

// score returns that of a live query and a live key, which is -Inf if it is masked.
func (h *head) score(i, j int) bounded {
	if !h.sees(i, j) {
		return hidden
	}
	s := h.times(h.dots.dot(h.q(i), h.k(j)), h.scaleAll)
	if h.op.Bias != nil {
		s = h.plus(s, h.bias(i, j))
	}
	if h.op.ALiBi {
		s = h.plus(s, h.times(h.slope, bounded{value: float64(j - i)}))
	}
	return s
}

var hidden = bounded{value: math.Inf(-1)}

// weight returns exp(s - base).
func (t *attention) weight(s, base bounded) bounded {
	if math.IsInf(s.value, -1) && !math.IsInf(s.bound, 1) {
		return bounded{}
	}
	x := s.value - base.value
	w := math.Exp(x)
	return t.a.result(within(w, distance(math.Exp(x+s.bound+base.bound+4*t.a.epsilon*math.Abs(x)), w)),
		libraryRoundings, w)
}

// mayRescale allows for rounding a value to any of some types while it has another scale, as attention's weights do.
func (b bounded) mayRescale(types []tensor.Type) bounded {
	worst := 0.0
	for _, kind := range types {
		worst = max(worst, kind.Epsilon()*(math.Abs(b.value)+b.bound+kind.MinNormal()))
	}
	if b != (bounded{}) && worst > 0 {
		b.bound += worst
	}
	return b
}

// normalise turns a row's scores into probabilities. It returns the greatest logit, and the logarithm of the sum of
// their exponentials.
func (h *head) normalise(row []bounded) (rowMax, stats bounded) {
	logits := row
	if sinks := h.in[h.op.Sink]; sinks != nil {
		logits = append(slices.Clone(row), sinks.at(h.head))
	}
	rowMax = extreme(logits, 1)
	if rowMax == hidden {
		clear(row)
		return rowMax, rowMax
	}
	var total bounded
	for _, s := range logits {
		w := h.weight(s, bounded{value: rowMax.value})
		total = within(total.value+w.value, total.bound+w.bound)
	}
	// The sum is rescaled as it grows, and so is each weight.
	relative := within(math.Log(total.value),
		distance(math.Log1p(total.bound/total.value), 0)+2*sumRoundings(len(row))*h.a.epsilon)
	for j, s := range row {
		row[j] = h.weight(within(s.value-rowMax.value, s.bound), relative)
		if math.IsInf(rowMax.bound, 1) { // a NaN spoils the hidden keys' weights too
			row[j].bound = rowMax.bound
		}
	}
	return rowMax, h.plus(bounded{value: rowMax.value},
		h.a.result(relative, libraryRoundings, relative.value+math.Abs(rowMax.value)))
}

// attended is what one query gives.
type attended struct {
	o                                         []bounded
	stats, rowMax, sumExp, greatest, largestO bounded
}

// attend returns a function from a query to its results.
func (h *head) attend() func(i int) *attended {
	op, width := h.op, h.op.V.Dims[3]
	columns, gain, last := h.columnFactors(h.keys, op.V, op.PagesV), h.makeUp(), h.of(op.ScaleO, 1)(0, 0)
	for _, x := range []*ops.Tensor{op.ScaleS, op.DescaleS, op.DescaleV} {
		gain = h.times(gain, h.of(x, 1)(0, 0))
	}
	return func(i int) *attended {
		if i >= h.queries {
			return &attended{o: make([]bounded, width), stats: hidden, rowMax: hidden}
		}
		row, r := make([]bounded, h.keys, h.keys+1), &attended{}
		for j := range row {
			row[j] = h.score(i, j)
		}
		highest := extreme(append(row, hidden), 1)
		r.rowMax, r.stats = h.normalise(row)
		r.sumExp, r.greatest = h.weight(r.stats, r.rowMax), h.weight(highest, r.rowMax)
		for j, keeps := 0, h.kept(i); h.drops() && j < len(row); j++ {
			row[j] = h.times(row[j], keeps(j))
		}
		r.o = h.mix(row, width, columns)
		for j, b := range r.o {
			b = h.times(b, gain)
			r.o[j], r.largestO = h.times(b, last), extreme([]bounded{r.largestO, within(math.Abs(b.value), b.bound)}, 1)
		}
		return r
	}
}

// forward returns each output that the node has, by the tensor's role.
func (t *attention) forward() map[**ops.Tensor]*values {
	op, width, height, rows := t.op, t.op.V.Dims[3], t.dims[2], num.Product(t.dims[:3])
	attend := heads(t, (*head).attend)
	row := table(t.e, rows, t.rowCost(t.dims[3]), func(i int) *attended { return attend(i / height)(i % height) })
	each := func(part func(r *attended) bounded) *values {
		return &values{dims: []int{rows}, cost: readCost, at: func(i int) bounded { return part(row(i)) }}
	}
	outputs := map[**ops.Tensor]*values{
		&op.O:      {cost: readCost, at: func(i int) bounded { return row(i / width).o[i%width] }},
		&op.Stats:  each(func(r *attended) bounded { return r.stats }),
		&op.Max:    each(func(r *attended) bounded { return r.rowMax }),
		&op.SumExp: each(func(r *attended) bounded { return r.sumExp }),
		&op.Kept:   t.dropoutMask(),
	}
	if op.AmaxS != nil {
		outputs[&op.AmaxS] = t.e.reduce(ops.ReduceMax, t.a, each(func(r *attended) bounded { return r.greatest }),
			[]int{1})
	}
	if op.AmaxO != nil {
		outputs[&op.AmaxO] = t.e.reduce(ops.ReduceMax, t.a, each(func(r *attended) bounded { return r.largestO }),
			[]int{1})
	}
	return outputs
}

// rowCost is that of so many scores and what they are multiplied with.
func (t *attention) rowCost(scores int) int {
	return scores * (scoreCost + t.op.Q.Dims[3] + 2*t.op.V.Dims[3])
}

// storeAll stores the outputs that the node has, with no bounds if what steers it is itself unsure.
func (t *attention) storeAll(outputs map[**ops.Tensor]*values) {
	op := t.op
	steering := []*ops.Tensor{
		op.LengthsQ, op.LengthsKV, op.CumulativeQ, op.CumulativeKV, op.PagesK, op.PagesV, op.BlockMask, op.Seed,
		op.Offset,
	}
	for _, out := range t.e.node.Outputs() {
		for role, v := range outputs {
			if *role == out {
				v.derivesFrom(t.narrow...)
				t.e.store(out, t.e.uncheckedIfUnsure(v, steering...))
			}
		}
	}
}

func (e *evaluation) attention(op *ops.AttentionOp) {
	t := e.newAttention(op, op.Q, op.K, op.V)
	t.storeAll(t.forward())
}
