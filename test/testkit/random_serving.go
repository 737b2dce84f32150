package testkit

import (
	"cmp"

	"pgregory.net/rapid"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// ServingGraphs is [Graphs] with recurrent layers and paged caches among the operations, and with outputs that replace
// inputs.
func ServingGraphs() *rapid.Generator[*ops.Graph] {
	return rapid.Custom(func(t *rapid.T) *ops.Graph {
		r := newRandom(t)
		r.build(func(x *ops.Tensor) *ops.Tensor {
			return pick(r, r.anyOperation, r.pointwise, r.deltaRule, r.deltaRule, r.causalConv, r.pagedCacheStore)(x)
		})
		if r.oneIn(2) {
			r.replaceInputs()
		}
		for _, n := range r.g.Nodes {
			for _, t := range n.PartialOutputs() {
				if cmp.Or(t.Type, r.g.IOType).Bits() < 8 { // which is refused
					t.As(tensor.F16)
				}
			}
		}
		return r.g
	})
}

// packedSequences returns their offsets, and perhaps their initial states, and rows if those are a pool.
func (r *random) packedSequences(state ...int) (offsets, initial, rows *ops.Tensor) {
	count := r.between(1, 3)
	offsets = r.inputOf(pick(r, tensor.I32, tensor.I64), count+1)
	if r.oneIn(3) {
		return offsets, nil, nil
	}
	if r.oneIn(2) {
		rows = r.inputOf(pick(r, tensor.I32, tensor.I64), count)
		count += r.between(0, 2)
	}
	return offsets, r.input(append([]int{count}, state...)), rows
}

// asTokens gives x the dims [tokens, heads, channels], with few heads and channels.
func asTokens(x *ops.Tensor) *ops.Tensor {
	const mostChannels, mostHeads = 80, 2
	factor := func(n, most int) int {
		for n%most != 0 {
			most--
		}
		return most
	}
	channels := factor(x.Elements(), min(x.Dims[len(x.Dims)-1], mostChannels))
	return ops.Reshape(x, -1, factor(x.Elements()/channels, mostHeads), channels)
}

func (r *random) deltaRule(x *ops.Tensor) *ops.Tensor {
	v := asTokens(x)
	tokens, heads, keySize := v.Dims[0], v.Dims[1]*r.between(1, 2), r.size(72)
	p := ops.DeltaRuleParams{
		V: v, Q: r.input([]int{tokens, heads, keySize}), K: r.input([]int{tokens, pick(r, heads, v.Dims[1]), keySize}),
		Beta: r.input([]int{tokens, heads}), NormaliseQK: true, BetaSigmoid: true, NegativeEigenvalues: r.oneIn(2),
		SafeGate: true, HasFinal: r.oneIn(2),
	}
	p.Offsets, p.Initial, p.StateRows = r.packedSequences(heads, v.Dims[2], keySize)
	if p.HasFinal {
		p.Final = &ops.Tensor{}
	}
	if p.StateRows == nil && tokens < 500 && r.oneIn(3) {
		p.CheckpointEvery, p.Checkpoints = pick(r, 32, 50, 64), &ops.Tensor{}
	}
	if r.oneIn(2) {
		p.Gate = r.input([]int{tokens, heads, keySize})
		p = ops.Apply(&ops.KdaOp{DeltaRuleParams: p}).DeltaRuleParams
	} else {
		p.Gate, p.ALog = r.input([]int{tokens, heads}), r.input([]int{heads})
		p = ops.Apply(&ops.GdnOp{DeltaRuleParams: p}).DeltaRuleParams
	}
	return r.keep(p.O, p.Final, p.Checkpoints)
}

func (r *random) causalConv(x *ops.Tensor) *ops.Tensor {
	channels, width := x.Dims[len(x.Dims)-1], r.between(2, 5)
	op := &ops.CausalConvOp{
		X: ops.Reshape(x, -1, channels), Weight: r.input([]int{channels, width}), Final: &ops.Tensor{},
		Activation: pick(r, ops.ConvIdentity, ops.ConvSiLU),
	}
	op.Offsets, op.Initial, op.StateRows = r.packedSequences(channels, width-1)
	return r.keep(ops.Apply(op).Y, op.Final)
}

func (r *random) pagedCacheStore(x *ops.Tensor) *ops.Tensor {
	x, pageSize := asTokens(x), r.size(16)
	return ops.Apply(&ops.PagedCacheStoreOp{
		X: x, Slots: r.inputOf(pick(r, tensor.I32, tensor.I64), x.Dims[0]),
		Cache: ops.WithDims(x.Dims[0]/pageSize+1, x.Dims[1], pageSize, x.Dims[2]),
	}).Cache
}
