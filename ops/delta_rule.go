package ops

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// DeltaRule runs gated delta attention over packed sequences, and also returns the state after each. The gate holds the
// logarithms of the decays: [T, heads] as in Gated DeltaNet, or [T, heads, K] as in Kimi delta attention. The initial
// state may be nil. [GdnOp] and [KdaOp] have more options.
func DeltaRule(q, k, v, gate, beta, offsets, initial *Tensor) (o, final *Tensor) {
	p := DeltaRuleParams{
		Q: q, K: k, V: v, Gate: gate, Beta: beta, Offsets: offsets, Initial: initial, HasFinal: true,
		Final: &Tensor{},
	}
	if gate != nil && len(gate.Dims) == 3 {
		p = Apply(&KdaOp{DeltaRuleParams: p}).DeltaRuleParams
	} else {
		p = Apply(&GdnOp{DeltaRuleParams: p}).DeltaRuleParams
	}
	return p.O, p.Final
}

func (p *DeltaRuleParams) sequences() sequences {
	return sequences{offsets: p.Offsets, initial: p.Initial, final: p.Final, rows: p.StateRows}
}

func (g *GdnOp) infer() error { return cmp.Or(g.checkOptions(g.Overwrites), g.inferDims(false)) }

func (k *KdaOp) infer() error {
	if k.LowerBound != nil && !k.SafeGate {
		return fmt.Errorf("%w: gate_lower_bound needs safe_gate", ErrInvalid)
	}
	return cmp.Or(k.checkOptions(k.Overwrites), k.inferDims(true))
}

func (p *DeltaRuleParams) checkOptions(overwrites bool) error {
	var fault string
	switch {
	case p.Domain.String() == "":
		fault = fmt.Sprint("there is no gate_domain ", uint8(p.Domain))
	case p.HasFinal != (p.Final != nil):
		fault = "output_final_state and final_state must be set together"
	case p.CheckpointEvery < 0 || (p.CheckpointEvery > 0) != (p.Checkpoints != nil):
		fault = "a positive checkpoint_every_n_tokens and state_checkpoints must be set together"
	case p.StateRows != nil && p.Checkpoints != nil:
		fault = "state_indices cannot go with state_checkpoints"
	case p.SafeGate && p.Domain == GateLinear:
		fault = "safe_gate cannot go with the gate_domain LINEAR"
	case !p.SafeGate && (p.ALog != nil || p.DtBias != nil):
		fault = "a_log and dt_bias need safe_gate"
	case p.NegativeEigenvalues && !p.BetaSigmoid:
		fault = "allow_neg_eigval needs use_beta_sigmoid"
	case overwrites && (p.Initial == nil || p.Final == nil):
		fault = "overwrite_initial_state needs initial_state and final_state"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", ErrInvalid, fault)
}

func (p *DeltaRuleParams) inferDims(gatesChannels bool) error {
	const longestKey = 4096 // a row of the state stays in one wave's registers
	for _, t := range []*Tensor{p.Q, p.K, p.V} {
		if len(t.Dims) != 3 {
			return fmt.Errorf("%w: %v must have dims [tokens, heads, channels]", ErrShape, t)
		} else if err := needStatic("the heads and their channels", t.shape()[1:]...); err != nil {
			return err
		}
	}
	tokens, keySize, valueSize := p.Q.shape()[0], p.Q.shape()[2], p.V.shape()[2]
	queryHeads, keyHeads, valueHeads := p.Q.Dims[1], p.K.Dims[1], p.V.Dims[1]
	heads := index.Const(max(queryHeads, valueHeads))
	switch {
	case min(queryHeads, valueHeads) < 1 || heads.Int()%min(queryHeads, valueHeads) != 0:
		return fmt.Errorf("%w: of the %d heads of q and the %d of v, one must divide the other",
			ErrShape, queryHeads, valueHeads)
	case keyHeads != queryHeads && keyHeads != valueHeads:
		return fmt.Errorf("%w: k must have as many heads as q or as v", ErrShape)
	case keySize.Int() > longestKey:
		return fmt.Errorf("%w: a key may have at most %d channels", ErrUnsupported, longestKey)
	}
	gates := []index.Dim{tokens, heads}
	if gatesChannels {
		gates = append(gates, keySize)
	}
	err := cmp.Or(
		needDims(p.K, tokens, p.K.shape()[1], keySize), needDims(p.V, tokens, p.V.shape()[1], valueSize),
		needDims(p.Gate, gates...), needDims(p.Beta, tokens, heads), needDims(p.ALog, heads),
		needDims(p.DtBias, gates[1:]...), p.sequences().infer(tokens, heads, valueSize, keySize),
		checkWork(tokens, heads, valueSize, keySize), p.O.setDims([]index.Dim{tokens, heads, valueSize}),
	)
	if err != nil || p.Checkpoints == nil {
		return err
	}
	count := tokens.Div(p.CheckpointEvery).Add(p.sequences().count()).Max(index.One)
	return p.Checkpoints.setDims([]index.Dim{count, heads, valueSize, keySize})
}

func (g *GdnOp) lower(l *lowering) {
	const linearAbove = 20
	g.lowerScan(l, g.BatchInvariant, func(f formula, logit, rate *ir.Node) *ir.Node {
		softplus := f.when(logit, ir.OpLe, linearAbove, f.Apply(ir.OpLog1p, f.Apply(ir.OpExp, logit)), logit)
		return f.Apply(ir.OpNeg, f.mul(rate, softplus))
	})
}

func (k *KdaOp) lower(l *lowering) {
	const defaultLowerBound = -5
	k.lowerScan(l, k.BatchInvariant, func(f formula, logit, rate *ir.Node) *ir.Node {
		return f.scale(call{formula: f, x: f.mul(rate, logit)}.sigmoid(), or(k.LowerBound, defaultLowerBound))
	})
}

// safeGate returns the logarithm of a decay from g + dt_bias and exp(a_log).
type safeGate func(f formula, logit, rate *ir.Node) *ir.Node

func (p *DeltaRuleParams) lowerScan(l *lowering, isBatchInvariant bool, gate safeGate) {
	const normEpsilon = 1e-6
	kind, s, dims := l.floatType(p.Q, p.K, p.V), p.sequences(), p.O.shape()
	state := []index.Dim{dims[1], dims[2], p.Q.shape()[2]}
	offsets, firstCheckpoints := l.table(p.Offsets), p.firstCheckpoints(l)
	scan := l.Add(&ir.Node{Op: ir.OpDeltaRule, Type: kind, Dims: dims, Args: []*ir.Node{
		ir.DeltaQuery:   p.forEachHead(l, p.Q, kind),
		ir.DeltaKey:     p.forEachHead(l, p.K, kind),
		ir.DeltaValue:   p.forEachHead(l, p.V, kind),
		ir.DeltaDecay:   p.decays(l, kind, gate),
		ir.DeltaBeta:    p.betas(l, kind),
		ir.DeltaInitial: s.initialStates(l, kind, state...),
		ir.DeltaOffsets: offsets,
	}})
	if p.NormaliseQK {
		scan.Value = normEpsilon
	}
	// Whether the scan then rounds depends on the number of sequences.
	if operand := l.origin(p.Q); kind == tensor.F32 && operand.IsHalf() && operand == l.origin(p.K) &&
		operand == l.origin(p.V) && !isBatchInvariant {
		scan.Storage = operand
	}
	l.write(p.O, formula{l.Func, kind, dims}.scale(scan, or(p.Scale, 1/math.Sqrt(float64(p.Q.Dims[2])))))
	if p.Final != nil {
		stateDims := scan.Args[ir.DeltaInitial].Dims
		s.writeFinalStates(l, l.Add(&ir.Node{Op: ir.OpFinalState, Type: kind, Dims: stateDims, Args: []*ir.Node{scan}}))
	}
	if p.Checkpoints == nil {
		return
	}
	checkpoints := l.Add(&ir.Node{
		Op: ir.OpCheckpoints, Type: kind, Dims: p.Checkpoints.shape(), Args: []*ir.Node{scan, firstCheckpoints},
		Run: min(p.CheckpointEvery, maxIndexed),
	})
	l.overwrite(p.Checkpoints.Replaces, p.Checkpoints, checkpoints, func(store *ir.Node) []index.Expr {
		at := ir.Coords(checkpoints.Dims)
		count := store.Lookup(firstCheckpoints, s.count(), index.Zero, checkpoints.Dims[0])
		store.Valid = index.AtMost(at[0].Plus(1), count)
		return at
	})
}

// forEachHead repeats the heads of q, k or v, so that each head of the output has its own.
func (p *DeltaRuleParams) forEachHead(l *lowering, t *Tensor, kind tensor.Type) *ir.Node {
	dims := slices.Replace(t.shape(), 1, 2, p.O.shape()[1])
	at := ir.Coords(dims)
	at[1] = at[1].Div(p.O.Dims[1] / t.Dims[1])
	return l.Cast(l.View(l.read(t), dims, at), kind)
}

// decays has the dims [T, HO, 1 or K].
func (p *DeltaRuleParams) decays(l *lowering, kind tensor.Type, gate safeGate) *ir.Node {
	const leastDecay = 1e-10
	f := formula{l.Func, kind, append(p.Gate.shape(), index.One)[:3]}
	in := func(t *Tensor, dims ...index.Dim) *ir.Node {
		if t == nil {
			return f.num(0)
		}
		return l.Broadcast(l.Reshape(l.Cast(l.read(t), kind), dims), f.dims)
	}
	g := in(p.Gate, f.dims...)
	switch {
	case p.Domain == GateLinear:
		return l.Apply(ir.OpMax, g, f.num(leastDecay))
	case p.SafeGate:
		g = gate(f, f.add(g, in(p.DtBias, f.dims[1:]...)), l.Apply(ir.OpExp, in(p.ALog, f.dims[1], index.One)))
	}
	return l.Apply(ir.OpExp, g)
}

// betas has the dims [T, HO, 1].
func (p *DeltaRuleParams) betas(l *lowering, kind tensor.Type) *ir.Node {
	f := formula{l.Func, kind, append(p.Beta.shape(), index.One)}
	beta := l.Cast(l.Reshape(l.read(p.Beta), f.dims), kind)
	if p.BetaSigmoid {
		beta = call{formula: f, x: beta}.sigmoid()
	}
	if p.NegativeEigenvalues {
		beta = f.scale(beta, 2)
	}
	return beta
}

// firstCheckpoints returns a table of how many come before each sequence's, and then of how many there are. It returns
// nil if none are wanted.
func (p *DeltaRuleParams) firstCheckpoints(l *lowering) *ir.Node {
	if p.Checkpoints == nil {
		return nil
	}
	offsets := l.table(p.Offsets)
	f, every := formula{l.Func, tensor.I32, offsets.Dims}, float64(min(p.CheckpointEvery, maxIndexed))
	ends := l.Apply(ir.OpMin, l.Apply(ir.OpMax, offsets, f.num(0)), f.size(p.O.shape()[0]))
	starts := l.View(ends, f.dims, []index.Expr{ir.Coords(f.dims)[0].Plus(-1).Max(index.Zero)})
	lengths := l.Apply(ir.OpMax, f.sub(ends, starts), f.num(0)) // of the sequence before each offset
	return l.Table(prefixSum{Func: l.Func}.of(f.div(f.add(lengths, f.num(every-1)), f.num(every)), nil))
}
