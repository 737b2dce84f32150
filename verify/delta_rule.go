package verify

import (
	"math"
	"math/rand/v2"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
)

// The delta rule is evaluated token by token, for one row of one state at a time. Bounds on single elements would grow
// exponentially along a sequence, although each step contracts. So a row carries one bound, on its error's length.
//
// On the matrix cores, a scan rounds in many places to 16 bits. Its bounds then say little, so a perturbed run commits
// such roundings token by token.

// vector is exact elements, and how far from them the computed ones may lie, as a Euclidean distance.
type vector struct {
	elements      []float64
	length, error float64
}

func vectorOf(elements []bounded) vector {
	var v vector
	for _, b := range elements {
		v.elements = append(v.elements, b.value)
		v.length, v.error = math.Hypot(v.length, b.value), math.Hypot(v.error, b.bound)
	}
	return v
}

// longest returns the greatest length that the computed vector may have.
func (v vector) longest() float64 { return v.length + v.error }

func (v vector) element(i int) bounded { return openIfNaN(v.elements[i], v.error) }

// openIfNaN is [within] for a bound that may follow from an overflow.
func openIfNaN(value, bound float64) bounded {
	if math.IsNaN(bound) {
		bound = math.Inf(1)
	}
	return within(value, bound)
}

// deltaToken is what one token gives to every row of one head's state.
type deltaToken struct {
	query, key               vector
	decays                   []float64 // one for each channel
	largestDecay, decayError float64
	beta                     bounded
}

// deltaRow is what becomes of one row of one sequence's state.
type deltaRow struct {
	outputs     []bounded
	checkpoints []vector
	final       vector
}

type deltaRule struct {
	*ops.DeltaRuleParams
	arithmetic                arithmetic
	sequences                 packedSequences
	heads, valueSize, keySize int
	queries, keys, values     *values
	decays, betas             *values
	tokens                    func(tokenAndHead int) deltaToken
	// rounding is the relative error of each 16-bit operand, or 0 if there are none.
	rounding float64
	perturbs bool
	seed     uint32
}

func (e *evaluation) gdn(op *ops.GdnOp) {
	const linearAbove = 20
	softplus := library(func(x float64) float64 {
		if x > linearAbove {
			return x
		}
		return math.Log1p(math.Exp(x))
	})
	softplus.roundings = formulaRoundings
	e.deltaRule(&op.DeltaRuleParams, func(a algebra, logits, rates *values) *values {
		return a.apply(ops.ModeNeg, a.mul(a.applyFunction(softplus, logits), rates))
	})
}

func (e *evaluation) kda(op *ops.KdaOp) {
	e.deltaRule(&op.DeltaRuleParams, func(a algebra, logits, rates *values) *values {
		return a.mul(a.apply(ops.ModeSigmoid, a.mul(logits, rates)), a.number(parameter(op.LowerBound, -5)))
	})
}

// safeGate returns the logarithms of the decays from g + dt_bias and exp(a_log).
type safeGate func(a algebra, logits, rates *values) *values

func (e *evaluation) deltaRule(op *ops.DeltaRuleParams, gate safeGate) {
	a, tokens := e.algebra(), op.O.Dims[0]
	d := &deltaRule{
		DeltaRuleParams: op, arithmetic: a.arithmetic, heads: op.O.Dims[1], valueSize: op.O.Dims[2],
		keySize: op.Q.Dims[2], sequences: e.sequences(tokens, op.Offsets, op.StateRows, op.Initial),
		queries: e.tensors[op.Q], keys: e.tensors[op.K], values: e.tensors[op.V],
	}
	for _, kind := range d.keys.narrow {
		if e.method.shortcuts.roundStates {
			d.rounding = max(d.rounding, kind.Epsilon())
		}
	}
	d.perturbs, d.seed = e.method.errors == perturbValues || e.method.errors == dither, e.seedOf(op.O)
	d.applyOptions(a, gate)
	d.tokens = table(e, tokens*d.heads, d.keySize*(stepCost+e.inputCost()), d.token)
	s, rowsOfState := d.sequences, d.heads*d.valueSize
	rowCost := (1 + tokens/max(len(s.rows), 1)) * (4*d.keySize + stepCost)
	rows := table(e, len(s.rows)*rowsOfState, rowCost, func(i int) deltaRow {
		return d.row(i/rowsOfState, i/d.valueSize%d.heads, i%d.valueSize)
	})
	store := func(t *ops.Tensor, v *values) { e.store(t, e.uncheckedIfUnsure(v, op.Offsets, op.StateRows)) }

	store(op.O, &values{dims: op.O.Dims, cost: stepCost, at: func(i int) bounded {
		token := i / rowsOfState
		if sequence, exists := s.owner(token); exists {
			return rows(sequence*rowsOfState + i%rowsOfState).outputs[token-s.edges[sequence]]
		}
		return bounded{}
	}})
	if op.Final != nil {
		store(op.Final, s.finalStates(e, op.Final, func(sequence, element int) bounded {
			return rows(sequence*rowsOfState + element/d.keySize).final.element(element % d.keySize)
		}))
	}
	if op.Checkpoints == nil {
		return
	}
	kept, before := packedSequences{edges: []int{0}}, e.contentsBefore(op.Checkpoints)
	for i := range s.rows {
		kept.edges = append(kept.edges, kept.edges[i]+num.CeilDiv(s.edges[i+1]-s.edges[i], op.CheckpointEvery))
	}
	store(op.Checkpoints, &values{dims: op.Checkpoints.Dims, cost: stepCost, at: func(i int) bounded {
		number, row := i/d.keySize/rowsOfState, i/d.keySize%rowsOfState
		if sequence, exists := kept.owner(number); exists {
			return rows(sequence*rowsOfState + row).checkpoints[number-kept.edges[sequence]].element(i % d.keySize)
		}
		return before(i)
	}})
}

// applyOptions finds the decays and the betas, and normalises the queries and the keys if it is asked to.
func (d *deltaRule) applyOptions(a algebra, gate safeGate) {
	dims := append(slices.Clone(d.Gate.Dims), 1)[:3]
	orZero := func(t *ops.Tensor, dims ...int) *values {
		if t == nil {
			return a.number(0)
		}
		return a.in(t, dims)
	}
	d.decays, d.betas = a.in(d.Gate, dims), a.in(d.Beta, d.Beta.Dims)
	if d.SafeGate {
		logits := a.add(d.decays, orZero(d.DtBias, dims[1:]...))
		d.decays = gate(a, logits, a.apply(ops.ModeExp, orZero(d.ALog, d.heads, 1)))
	}
	if d.Domain == ops.GateLinear {
		d.decays = a.apply(ops.ModeMax, d.decays, a.number(1e-10))
	} else {
		d.decays = a.apply(ops.ModeExp, d.decays)
	}
	if d.BetaSigmoid {
		d.betas = a.apply(ops.ModeSigmoid, d.betas)
	}
	if d.NegativeEigenvalues {
		d.betas = a.mul(d.betas, a.number(2))
	}
	if d.NormaliseQK {
		normalised := func(x *values) *values {
			squares := a.sum(a.mul(x, x), keeping(x.dims, 0, 2))
			return a.mul(x, a.apply(ops.ModeRsqrt, a.add(squares, a.number(1e-6))))
		}
		d.queries, d.keys = normalised(d.queries), normalised(d.keys)
	}
}

// channel returns an element of q, k, v or the decays, for a head of the output.
func (d *deltaRule) channel(x *values, token, head, channel int) bounded {
	own := head / (d.heads / x.dims[1])
	return x.at((token*x.dims[1]+own)*x.dims[2] + channel%x.dims[2])
}

func (d *deltaRule) token(tokenAndHead int) deltaToken {
	read := func(x *values) []bounded {
		channels := make([]bounded, d.keySize)
		for i := range channels {
			channels[i] = d.channel(x, tokenAndHead/d.heads, tokenAndHead%d.heads, i)
		}
		return channels
	}
	t := deltaToken{query: vectorOf(read(d.queries)), key: vectorOf(read(d.keys)), beta: d.betas.at(tokenAndHead)}
	for _, decay := range read(d.decays) {
		t.decays = append(t.decays, decay.value)
		t.largestDecay, t.decayError = max(t.largestDecay, math.Abs(decay.value)), max(t.decayError, decay.bound)
	}
	return t
}

func (d *deltaRule) row(sequence, head, row int) (result deltaRow) {
	initial := make([]bounded, d.keySize)
	for i := range initial {
		element := (head*d.valueSize+row)*d.keySize + i
		given := d.sequences.initialState(sequence, element, d.heads*d.valueSize*d.keySize)
		initial[i] = given.mayRound(d.arithmetic.kind)
	}
	state, scale := vectorOf(initial), parameter(d.Scale, 1/math.Sqrt(float64(d.keySize)))
	start, end := d.sequences.edges[sequence], d.sequences.edges[sequence+1]
	jitter, greatest := d.jitter((sequence*d.heads+head)*d.valueSize+row), state.length
	for token := start; token < end; token++ {
		if d.Checkpoints != nil && (token-start)%d.CheckpointEvery == 0 {
			kept := vector{slices.Clone(state.elements), state.length, state.error}
			result.checkpoints = append(result.checkpoints, kept)
		}
		t := d.tokens(token*d.heads + head)
		d.update(&state, t, d.channel(d.values, token, head, row), jitter)
		greatest = max(greatest, state.length)
		if !d.perturbs { // a chunk may read the state as it was before it shrank
			state.error += chunkRoundings * d.rounding * greatest
		}
		output := d.dot(state, t.query, jitter)
		output.bound += state.error * t.query.longest()
		result.outputs = append(result.outputs, openIfNaN(scale*output.value, math.Abs(scale)*output.bound))
	}
	result.final = state
	return result
}

// chunkRoundings covers those of the state, of the five matrices of a chunk, and of what passes between their products.
const chunkRoundings = 16

// jitter returns a source of factors that stand for the roundings to 16 bits, in a row of a state.
func (d *deltaRule) jitter(row int) func() float64 {
	if !d.perturbs || d.rounding == 0 {
		return nil
	}
	random := rand.New(rand.NewPCG(uint64(d.seed), uint64(row)))
	return func() float64 { return 1 + d.rounding*(2*random.Float64()-1) }
}

// jittered multiplies x by such a factor, if there are any.
func jittered(x float64, jitter func() float64) float64 {
	if jitter == nil {
		return x
	}
	return x * jitter()
}

// dot returns the product of a row of the state with a vector. Its bound leaves out the row's own error.
func (d *deltaRule) dot(state, v vector, jitter func() float64) (product bounded) {
	for i, x := range state.elements {
		product.value += jittered(x*v.elements[i], jitter)
	}
	product.bound = state.length * v.error
	return d.arithmetic.result(product, sumRoundings(d.keySize), state.longest()*v.longest())
}

// update takes one token into a row of the state.
func (d *deltaRule) update(state *vector, t deltaToken, value bounded, jitter func() float64) {
	epsilon, key, beta := d.arithmetic.epsilon, t.key, math.Abs(t.beta.value)+t.beta.bound
	for i, decay := range t.decays {
		state.elements[i] *= decay
	}
	state.error = state.error*(t.largestDecay+t.decayError) + state.length*(t.decayError+epsilon*t.largestDecay)
	state.length *= t.largestDecay

	recalled := d.dot(*state, key, jitter)
	miss := value.value - recalled.value
	delta := jittered(t.beta.value*miss, jitter)
	deltaError := beta*(value.bound+recalled.bound) + t.beta.bound*math.Abs(miss) + 3*epsilon*math.Abs(delta)
	// The error so far is multiplied by I - beta·k·kᵀ, which changes only its part along k.
	squared := key.length * key.length
	growth := max(1, math.Abs(1-t.beta.value*squared)+beta*key.longest()*key.longest()-math.Abs(t.beta.value)*squared)
	state.error = state.error*growth + deltaError*key.longest() + math.Abs(delta)*key.error +
		2*epsilon*(state.length+math.Abs(delta)*key.length) + float64(d.keySize)*d.arithmetic.kind.MinNormal()

	var squares float64
	for i, k := range key.elements {
		state.elements[i] += jittered(delta*k, jitter)
		squares += state.elements[i] * state.elements[i]
	}
	state.length = math.Sqrt(squares)
	if _, largest := d.arithmetic.kind.Limits(); !(state.longest() < largest) {
		state.error = math.Inf(1)
	}
}
