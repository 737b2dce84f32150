package testkit

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// AttentionOptions names the options of attention, each with its choices. The first is the plainest.
var AttentionOptions = [][]string{
	{"f16", "bf16", "f32", "fp8"},
	{"d64", "d128", "d40x72", "d256x8"},
	{"65x63", "1x1000", "63x65", "1000x1", "130x300"},
	{"heads", "grouped", "multi-query"},
	{"bshd", "bhsd", "odd strides"},
	{"unmasked", "causal", "bottom right", "window"},
	{"whole", "padded", "ragged", "ragged with lengths", "running sums"},
	{"no bias", "bias", "shared bias", "key bias"},
	{"no alibi", "alibi"},
	{"no dropout", "seed", "dropout mask"},
	{"fixed scale", "scale tensor"},
	{"forward", "backward"},
	{"dense", "block mask"},
	{"no sink", "sink"},
	{"contiguous", "paged"},
	{"output only", "statistics"},
}

// AttentionCase is a set of choices.
type AttentionCase []string

func (c AttentionCase) has(choices ...string) bool {
	return slices.ContainsFunc(choices, func(choice string) bool { return slices.Contains(c, choice) })
}

// Valid reports whether the choices go together: hipDNN's gradient lacks some of the options.
func (c AttentionCase) Valid() bool {
	return !c.has("backward") || !c.has("fp8", "block mask", "paged", "statistics", "running sums")
}

// choose returns the value for whichever choice the case has.
func choose[T any](c AttentionCase, values map[string]T) (chosen T) {
	for _, choice := range c {
		if v, ok := values[choice]; ok {
			return v
		}
	}
	return chosen
}

// attentionInputs declares a case's tensors.
type attentionInputs struct {
	AttentionCase
	g    *ops.Graph
	kind tensor.Type
}

const batch, heads = 2, 6

func (c attentionInputs) in(kind tensor.Type, dims ...int) *ops.Tensor {
	return c.g.Input(fmt.Sprint("x", len(c.g.Tensors)), kind, dims...)
}

// arrange lays out one of the large tensors, with the given offsets if it is ragged.
func (c attentionInputs) arrange(t, offsets *ops.Tensor) *ops.Tensor {
	padded := slices.Clone(t.Dims)
	switch {
	case offsets != nil:
		return t.Ordered(0, 2, 1, 3).RaggedBy(offsets, t.Dims[1]*t.Dims[3])
	case c.has("bshd"):
		return t.Ordered(0, 2, 1, 3)
	case c.has("odd strides"):
		padded[2+t.UID%2] += 3
		return t.Strided(tensor.Packed(padded, [][]int{{1, 0, 3, 2}, {2, 0, 1, 3}, {0, 1, 2, 3}}[t.UID%3]...)...)
	}
	return t.Ordered(0, 1, 2, 3)
}

func (c attentionInputs) options(op *ops.AttentionOp, queries, keys int) {
	op.Causal, op.ALiBi = c.has("causal"), c.has("alibi")
	if c.has("bottom right") {
		op.Diagonal, op.Right = ops.BottomRight, new(0)
	} else if c.has("window") {
		op.Left, op.Right = new(40), new(70)
	}
	op.PaddingMask = c.has("padded", "ragged with lengths", "running sums")
	if c.has("running sums") {
		op.CumulativeQ, op.CumulativeKV = c.in(tensor.I32, batch+1, 1, 1, 1), c.in(tensor.I32, batch+1)
	} else if op.PaddingMask {
		op.LengthsQ, op.LengthsKV = c.in(tensor.I32, batch, 1, 1, 1), c.in(tensor.I32, batch)
	}
	if dims := choose(c.AttentionCase, map[string][]int{
		"bias": {batch, heads, queries, keys}, "shared bias": {1, 3, queries, keys}, "key bias": {batch, 1, 1, keys},
	}); dims != nil {
		op.Bias = c.in(tensor.F16, dims...)
	}
	if c.has("seed") {
		op.Dropout = new(float32(0.25))
		op.Seed = c.in(tensor.I64, 1)
		op.Offset = c.g.Param(fmt.Sprint("offset", len(c.g.Tensors)), tensor.I32)
	} else if c.has("dropout mask") {
		op.DropoutMask, op.DropoutScale = c.in(tensor.Bool, 1, heads, queries, keys), c.in(tensor.F32, 1)
	}
	if c.has("scale tensor") {
		op.Scale = ops.Mul(c.in(tensor.F32, 1), c.g.Scalar(0.1))
	}
	if c.has("block mask") {
		op.BlockMask = c.in(tensor.U8, batch, heads, num.CeilDiv(queries, 128), num.CeilDiv(keys, 1024))
	}
	if c.has("sink") {
		op.Sink = c.in(tensor.F32, 1, heads, 1, 1)
	}
	if c.has("fp8") {
		op.DescaleQ = c.in(tensor.F32, 1)
		op.DescaleK = c.in(tensor.F32, batch, op.K.Dims[1], 1, 1)
		op.DescaleV = c.in(tensor.F32, 1)
		op.ScaleS, op.DescaleS, op.ScaleO = c.in(tensor.F32, 1), c.in(tensor.F32, 1), c.in(tensor.F32, 1)
		op.AmaxS, op.AmaxO = &ops.Tensor{}, &ops.Tensor{}
	}
	if c.has("statistics") {
		op.Stats, op.Max, op.SumExp = &ops.Tensor{}, &ops.Tensor{}, &ops.Tensor{}
	}
}

// Add puts the case in a graph, with inputs and outputs of its own, and returns the first output.
func (c AttentionCase) Add(g *ops.Graph) *ops.Tensor {
	kind := cmp.Or(choose(c, map[string]tensor.Type{
		"f16": tensor.F16, "bf16": tensor.BF16, "f32": tensor.F32, "fp8": tensor.F8E4M3,
	}), tensor.F64)
	sizes := choose(c, map[string][2]int{
		"d64": {64, 64}, "d128": {128, 128}, "d40x72": {40, 72}, "d256x8": {256, 8}, "d300": {300, 5},
	})
	lengths := choose(c, map[string][2]int{
		"65x63": {65, 63}, "1x1000": {1, 1000}, "63x65": {63, 65}, "1000x1": {1000, 1}, "130x300": {130, 300},
	})
	shared := choose(c, map[string][2]int{"heads": {heads, heads}, "grouped": {3, 2}, "multi-query": {1, 1}})
	x, op := attentionInputs{c, g, kind}, &ops.AttentionOp{}
	var offsets [2]*ops.Tensor
	if c.has("ragged", "ragged with lengths") {
		offsets = [2]*ops.Tensor{x.in(tensor.I32, batch+1, 1, 1, 1), x.in(tensor.I64, batch+1)}
	}
	op.Q = x.arrange(x.in(kind, batch, heads, lengths[0], sizes[0]), offsets[0])
	if c.has("paged") {
		op.K = x.arrange(x.in(kind, 9, shared[0], 16, sizes[0]), nil)
		op.V = x.arrange(x.in(kind, 5, shared[1], 24, sizes[1]), nil)
		op.PagesK = x.in(tensor.I32, batch, 1, num.CeilDiv(lengths[1], 16), 1)
		op.PagesV = x.in(tensor.I32, batch, num.CeilDiv(lengths[1], 24))
		op.MaxLengthKV = new(int32(lengths[1]))
	} else {
		op.K = x.arrange(x.in(kind, batch, shared[0], lengths[1], sizes[0]), offsets[1])
		op.V = x.arrange(x.in(kind, batch, shared[1], lengths[1], sizes[1]), offsets[1])
	}
	x.options(op, lengths[0], lengths[1])
	if c.has("backward") {
		op.Stats = &ops.Tensor{}
	}
	out := func(t *ops.Tensor, kind tensor.Type) *ops.Tensor { return g.Output(fmt.Sprint("y", t.UID), t).As(kind) }
	x.arrange(out(ops.Apply(op).O, kind), offsets[0])
	for _, t := range g.Nodes[len(g.Nodes)-1].Outputs()[1:] {
		out(t, tensor.F32)
	}
	if !c.has("backward") {
		return op.O
	}
	back := &ops.AttentionBackwardOp{
		Q: op.Q, K: op.K, V: op.V, O: op.O, Stats: op.Stats, DO: x.arrange(x.in(kind, op.O.Dims...), offsets[0]),
		Scale: op.Scale, Bias: op.Bias,
		LengthsQ: op.LengthsQ, LengthsKV: op.LengthsKV, Seed: op.Seed, Offset: op.Offset, DropoutMask: op.DropoutMask,
		DropoutScale:    op.DropoutScale,
		AttentionParams: op.AttentionParams, Diagonal: op.Diagonal, Sink: op.Sink,
	}
	if op.Bias != nil {
		back.DBias = &ops.Tensor{}
	}
	if op.Sink != nil {
		back.DSink = &ops.Tensor{}
	}
	ops.Apply(back)
	for _, gradient := range []*ops.Tensor{back.DBias, back.DSink} {
		if gradient != nil {
			out(gradient, tensor.F32)
		}
	}
	x.arrange(out(back.DK, kind), offsets[1])
	x.arrange(out(back.DV, kind), offsets[1])
	return x.arrange(out(back.DQ, kind), offsets[0])
}

// attention draws a case, and gives its result to later operations.
func (r *random) attention(*ops.Tensor) *ops.Tensor {
	var c AttentionCase
	for _, choices := range AttentionOptions {
		if choice := pick(r, choices[0], pick(r, choices...), pick(r, choices...)); append(c, choice).Valid() {
			c = append(c, choice)
		}
	}
	return r.pointwise(c.Add(r.g))
}

// spelt is attention in primitives, with x as the queries.
func (r *random) spelt(x *ops.Tensor) *ops.Tensor {
	rank := len(x.Dims)
	if rank < 2 {
		return r.pointwise(x)
	}
	operand := func(rows, columns int) *ops.Tensor {
		dims := append(slices.Clone(x.Dims[:rank-2]), rows, columns)
		broadcast := 1
		if rank < 3 { // the first axis is no batch
			broadcast = dims[0]
		}
		dims[0] = pick(r, dims[0], dims[0], broadcast)
		return r.input(dims)
	}
	depth := x.Dims[rank-1]
	keys := r.size(min(4*r.mostElements/(x.Elements()/depth), 4*r.mostElements/(x.Elements()/x.Dims[rank-2])))
	scores := ops.MatMul(x, operand(depth, keys))
	for range r.between(0, 2) {
		scores = pick(r, r.pointwise, ops.Tanh, func(s *ops.Tensor) *ops.Tensor {
			return ops.Where(ops.Less(ops.Index(s, rank-2), ops.Index(s, rank-1)), r.g.Scalar(math.Inf(-1)), s)
		})(scores)
	}
	weights := ops.Softmax(scores)
	if r.oneIn(3) {
		e := ops.Exp(ops.Sub(scores, ops.Reduce(ops.ReduceMax, scores, -1)))
		weights = ops.Div(e, ops.Sum(e, -1))
	}
	return ops.MatMul(weights,
		operand(scores.Dims[rank-1], r.size(r.mostElements/(scores.Elements()/scores.Dims[rank-1])/8)))
}
