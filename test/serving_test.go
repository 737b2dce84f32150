package test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/verify"
)

// causalConv has states, in a pool unless that has no rows.
func causalConv(b batch, tokens, sequences, channels, width, pool int) *ops.CausalConvOp {
	op := &ops.CausalConvOp{
		X: b.in(tokens, channels), Weight: b.in(channels, width), Offsets: b.in(sequences + 1).As(tensor.I64),
		Bias: b.in(channels), Initial: b.in(max(pool, sequences), channels, width-1), Final: &ops.Tensor{},
		Activation: ops.ConvSiLU,
	}
	if pool > 0 {
		op.StateRows = b.in(sequences).As(tensor.I32)
	}
	b.out(ops.Apply(op).Y).As(b.kind)
	b.out(op.Final).As(b.kind)
	return op
}

// servingGraphs holds the nodes with which hipDNN serves language models.
func servingGraphs() []*ops.Graph {
	conv := newBatch("causal conv", tensor.BF16)
	causalConv(conv, 9, 5, 40, 4, 0)
	causalConv(conv, 30, 2, 7, 2, 6)
	stateless := &ops.CausalConvOp{X: conv.in(50, 3), Weight: conv.in(3, 21), Offsets: conv.in(4).As(tensor.I32)}
	conv.out(ops.Apply(stateless).Y)

	// Attention reads the pages that the same graph has written.
	paged := newBatch("paged cache", tensor.F16)
	store := func(x, slots, scale *ops.Tensor, kind tensor.Type) *ops.Tensor {
		cache := ops.WithDims(4, 2, 8, 16).As(kind)
		return ops.Apply(&ops.PagedCacheStoreOp{X: x, Slots: slots, Scale: scale, Cache: cache}).Cache
	}
	keys := paged.out(store(paged.in(5, 2, 16), paged.in(5).As(tensor.I32), nil, tensor.F16))
	values := store(paged.in(3, 2, 9, 16), paged.in(3, 9).As(tensor.I64), paged.in(1).As(tensor.F32), tensor.F16)
	pages := paged.in(1, 1, 4, 1).As(tensor.I32)
	paged.out(ops.Apply(&ops.AttentionOp{Q: paged.in(1, 2, 3, 16), K: keys, V: values, PagesK: pages, PagesV: pages}).O)
	paged.out(store(paged.in(6, 2, 16), paged.in(6).As(tensor.I32), paged.Scalar(3), tensor.F8E4M3))

	experts := newBatch("routing", tensor.F32)
	best := ops.Apply(&ops.TopKOp{X: experts.in(11, 6), Count: 2, Values: &ops.Tensor{}})
	experts.out(best.Values)
	experts.out(ops.Apply(&ops.TopKOp{X: experts.in(3, 40), Count: 5, Largest: new(false)}).Indices)
	rows := &ops.IndexSelectOp{X: experts.in(3, 9, 4), Indices: experts.in(2, 5).As(tensor.I64), Axis: 1}
	experts.out(ops.Apply(rows).Y)
	routes := ops.Apply(&ops.RoutingOp{Choices: best.Indices, Experts: 4}) // the other two are elsewhere
	up := ops.Apply(&ops.GroupedMatMulOp{
		Token: experts.in(1, 11, 8), Weight: experts.in(4, 8, 8), Offsets: routes.Offsets,
		TokenIndex: routes.TokenIndex, Mode: ops.RouteGather,
	})
	experts.out(ops.Apply(&ops.GroupedMatMulOp{
		Token: up.Output, Weight: experts.in(4, 8, 8), Offsets: routes.Offsets, TokenIndex: routes.TokenIndex,
		TokenKs: routes.TokenKs, Mode: ops.RouteScatter, TopK: 2,
	}).Output)
	return []*ops.Graph{conv.Graph, paged.Graph, experts.Graph}
}

func TestServingNodes(t *testing.T) { check(t, servingGraphs()...) }

func TestServingNodesOfAnySize(t *testing.T) {
	t.Parallel()
	b := newBatch("serving", tensor.F32)
	tokens, pages := b.Dim("tokens", 0, 70), b.Dim("pages", 1, 30)
	causalConv(b, tokens, 3, 8, 4, 5)
	routes := ops.Apply(&ops.RoutingOp{Choices: b.in(tokens, 3).As(tensor.I32), Experts: 5})
	b.out(routes.Offsets)
	b.out(routes.TokenIndex)
	b.out(ops.Apply(&ops.PagedCacheStoreOp{
		X: b.in(tokens, 2, 4), Slots: b.in(tokens).As(tensor.I32), Cache: ops.WithDims(pages, 2, 4, 4),
	}).Cache)
	b.out(b.in(pages))
	inTurns(t, b.Name, 10, func(t *testing.T, device string) { checkOn(t, b.Graph, device) })
}

func TestKnownServingResults(t *testing.T) {
	t.Parallel()
	inputs := arrays{
		"x": tensor.From(tensor.F32, []int{1, 2, 3, 4}, 4, 1), "offsets": tensor.From(tensor.I32, []int{0, 1, 4}),
		"weight":  tensor.From(tensor.F32, []int{100, 10, 1}, 1, 3),
		"state":   tensor.From(tensor.F32, []int{5, 6, 7, 8}, 2, 1, 2),
		"choices": tensor.From(tensor.I32, []int{2, 0, 7, 2, 0, -1}, 3, 2),
		"slots":   tensor.From(tensor.I32, []int{3, -9, 0, -1}),
		"cache":   tensor.From(tensor.F32, []int{9, 8, 7, 6}, 2, 1, 2, 1),
	}
	g := ops.NewGraph("known")
	in := func(name string) *ops.Tensor { return g.Input(name, inputs[name].Type, inputs[name].Dims...) }
	conv := ops.Apply(&ops.CausalConvOp{
		X: in("x"), Weight: in("weight"), Offsets: in("offsets"), Initial: in("state"), Final: &ops.Tensor{},
	})
	routes := ops.Apply(&ops.RoutingOp{Choices: in("choices"), Experts: 3})
	store := ops.Apply(&ops.PagedCacheStoreOp{
		X: ops.Reshape(conv.X, 4, 1, 1), Slots: in("slots"), Cache: ops.WithDims(2, 1, 2, 1),
	})
	want := map[string][]int{}
	expect := func(name string, y *ops.Tensor, values ...int) { want[g.Output(name, y).Name] = values }
	expect("y", conv.Y, 561, 782, 823, 234)
	expect("final", conv.Final, 6, 1, 3, 4)
	expect("starts", routes.Offsets, 0, 2, 2, 4)
	expect("tokens", routes.TokenIndex, 0, 2, 0, 1, 1, 2)
	expect("ks", routes.TokenKs, 1, 0, 0, 1, 0, 1)
	expect("cache", store.Cache, 3, 8, 7, 1)
	requireKnown := func(outputs arrays, err error) {
		require.NoError(t, err)
		for name, values := range want {
			assert.Equal(t, values, tensor.Values[int](outputs[name]), name)
		}
	}
	program := compile(t, g, "host")
	requireKnown(verify.Reference(t.Context(), g, inputs))
	requireKnown(program.Run(inputs))

	delete(inputs, "cache")
	want["cache"] = []int{3, 0, 0, 1}
	requireKnown(program.Run(inputs))

	session := runtime.NewSession(program.Device())
	defer session.Close()
	_, err := session.Run(program.Executable, inputs)
	require.NoError(t, err)
	second := arrays{"slots": tensor.From(tensor.I32, []int{-1, 1, -1, -1})}
	outputs, err := session.Run(program.Executable, second, "cache")
	require.NoError(t, err)
	assert.Equal(t, []int{3, 2, 0, 1}, tensor.Values[int](outputs["cache"]))

	inputs["slots"].Set(1, 4)
	_, err = program.Run(inputs)
	require.ErrorIs(t, err, tensor.ErrIndex)
}
