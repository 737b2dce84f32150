package test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/format/onnx"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// These tests compile a graph with a planted fault, and check that program against the right graph.

func checkAltered(t *testing.T, right *ops.Graph, target *ops.Tensor, fault testkit.Fault) error {
	t.Helper()
	p := compile(t, testkit.Altered(t, right, target.UID, fault), testkit.Devices()[0])
	_, err := verify.CheckSeed(t.Context(), right, p.Executable, 1)
	return err
}

func outputsOf(g *ops.Graph) []ops.Port {
	return slices.DeleteFunc(g.Ports(), func(p ops.Port) bool { return !p.Output })
}

func TestTwoPercentInAnyOutputOfAWorkloadIsCaught(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, g := range workloads(t, "small") {
		for _, p := range outputsOf(g) {
			t.Run(g.Name+"/"+p.Key, func(t *testing.T) {
				t.Parallel()
				require.ErrorIs(t, checkAltered(t, g, p.Tensor, testkit.Scaled(1.02)), verify.ErrMismatch)
			})
		}
	}
}

func llamaBlock(kind tensor.Type) *ops.Graph {
	const tokens, width, heads, hidden = 48, 256, 4, 512
	g := ops.NewGraph(fmt.Sprint("llama block in ", kind))
	g.IntermediateType = kind
	in := func(dims ...int) *ops.Tensor { return g.Input(fmt.Sprint("x", len(g.Tensors)), kind, dims...) }
	norm := func(x *ops.Tensor) *ops.Tensor {
		return ops.Apply(&ops.RMSNormOp{X: x, Scale: in(width), Epsilon: g.Scalar(1e-5)}).Y
	}
	x := in(tokens, width)
	normed := norm(x)
	project := func() *ops.Tensor {
		return ops.Transpose(ops.Reshape(ops.MatMul(normed, in(width, width)), 1, tokens, heads, width/heads), 0, 2, 1,
			3)
	}
	attended := ops.Attention(project(), project(), project(), ops.AttentionParams{Causal: true})
	x = ops.Add(x, ops.MatMul(ops.Reshape(ops.Transpose(attended, 0, 2, 1, 3), tokens, width), in(width, width)))
	normed = norm(x)
	gated := ops.Mul(ops.Swish(ops.MatMul(normed, in(width, hidden))), ops.MatMul(normed, in(width, hidden)))
	g.Output("y", ops.Add(x, ops.MatMul(gated, in(hidden, width))))
	return g
}

func bertLayer(t *testing.T, precision tensor.Type) *ops.Graph {
	list := func(values ...int) *tensor.Array { return tensor.From(tensor.I64, values) }
	m := testkit.ONNX{}.Input("x", tensor.F32, 1, 32, 128).Output("y").Number("root", math.Sqrt(32)).
		Const("split", list(1, 32, 4, 32)).Const("merged", list(1, 32, 128)).Weights("gain", 1, 128).Weights("bias",
		-0.1, 128).
		Weights("up", -0.09, 128, 512).Weights("down", -0.04, 512, 128).Weights("wo", -0.09, 128, 128)
	for i, name := range []string{"q", "k", "v"} {
		m = m.Weights("w"+name, -0.09, 128,
			128).Nodes(fmt.Sprintf("%s1 = MatMul x w%[1]s; %[1]s2 = Reshape %[1]s1 split", name)).
			Node(fmt.Sprintf("%s = Transpose %[1]s2", name), "perm", [][]int{{0, 2, 1, 3}, {0, 2, 3, 1}}[i%2])
	}
	m = m.Nodes("p = MatMul q k; s = Div p root; w = Softmax s; o = MatMul w v").Node("t = Transpose o", "perm",
		[]int{0, 2, 1, 3}).
		Nodes("c = Reshape t merged; a = MatMul c wo; r = Add a x; n = LayerNormalization r gain bias").
		Nodes("u = MatMul n up; h = Tanh u; d = MatMul h down; e = Add d n; y = LayerNormalization e gain bias")
	model, err := onnx.Unmarshal(m.Model())
	require.NoError(t, err)
	g, err := model.Graph(onnx.Options{Precision: precision})
	require.NoError(t, err)
	g.Name = fmt.Sprint("bert layer in ", precision)
	return g
}

func chainedProducts(kind tensor.Type) *ops.Graph {
	b := newBatch(fmt.Sprint("five products in ", kind), kind)
	x := b.in(64, 256)
	for range 5 {
		x = ops.MatMul(x, b.in(256, 256))
	}
	b.out(x)
	return b.Graph
}

// wideBounds returns graphs in which worst-case bounds from the inputs on would say nothing.
func wideBounds(t *testing.T) (graphs []*ops.Graph) {
	decode, sum := newBatch("decoding", tensor.BF16), newBatch("long sum", tensor.F32)
	decode.out(ops.Attention(decode.in(1, 2, 1, 64), decode.in(1, 1, 32768, 64), decode.in(1, 1, 32768, 64),
		ops.AttentionParams{}))
	sum.out(ops.Sum(sum.in(4 << 20)))
	masked, err := hipdnn.ReadGraph("testdata/cases/masked_attention.onnx")
	require.NoError(t, err)
	all := []*ops.Graph{decode.Graph, sum.Graph, masked}
	for _, kind := range []tensor.Type{tensor.F32, tensor.F16, tensor.BF16} {
		all = append(all, llamaBlock(kind), chainedProducts(kind), bertLayer(t, kind))
	}
	for _, g := range all {
		g, err := g.Finalize()
		require.NoError(t, err)
		graphs = append(graphs, g)
	}
	return graphs
}

func TestWrongOutputsOfDeepGraphsAndLongSumsAreCaught(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for i, g := range wideBounds(t) {
		if !testkit.Turn(t.Name(), i, 2) {
			continue
		}
		t.Run(g.Name, func(t *testing.T) {
			t.Parallel()
			report, err := compile(t, g, testkit.Devices()[0]).Verify(t.Context(), 1)
			require.NoError(t, err)
			assert.Zero(t, report.Open)
			for i, factor := range []float64{1.02, 0, -1, 1.5, 0.98} {
				if i == 0 || testkit.Turn(g.Name, i, 4) {
					require.ErrorIs(t, checkAltered(t, g, outputsOf(g)[0].Tensor, testkit.Scaled(factor)),
						verify.ErrMismatch, factor)
				}
			}
		})
	}
}

func TestAFaultInAMiddleLayerIsCaughtThere(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, g := range []*ops.Graph{llamaBlock(tensor.BF16), chainedProducts(tensor.F16), bertLayer(t, tensor.F32)} {
		g, err := g.Finalize()
		require.NoError(t, err)
		var results []*ops.Tensor
		for _, n := range g.Nodes {
			switch op := n.Op.(type) {
			case *ops.AttentionOp:
				results = append(results, op.O)
				require.ErrorIs(t, checkAltered(t, g, op.O, testkit.Scaled(0)), verify.ErrMismatch,
					"attention is removed")
			case *ops.MatMulOp:
				results = append(results, op.C)
			}
		}
		err = checkAltered(t, g, results[len(results)/2], testkit.InOneTile(testkit.Scaled(1.05)))
		require.ErrorIs(t, err, verify.ErrMismatch, g.Name)
		assert.Regexp(t, `from kernel \w+ \(launch \d+ of \d+\)`, err)
		assert.NotContains(t, err.Error(), outputsOf(g)[0].String(), "it is found before the output")
	}
}

// A plan from before version 4 does not say what its kernels leave in memory.
func TestWithoutTapsErrorsAreJudgedTogether(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	g, err := llamaBlock(tensor.F16).Finalize()
	require.NoError(t, err)
	for factor, want := range map[float64]error{1: nil, 1.02: verify.ErrMismatch} {
		p := compile(t, testkit.Altered(t, g, outputsOf(g)[0].UID, testkit.Scaled(factor)), "host")
		p.Plan().Taps = nil
		report, err := verify.CheckSeed(t.Context(), g, p.Executable, 1)
		require.ErrorIs(t, err, want)
		assert.Equal(t, report.Elements, report.Together)
	}
}

func TestASampleFindsOneWrongTileOfALargeProduct(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	b := newBatch("large", tensor.F16)
	y := b.out(ops.MatMul(b.in(3000, 512), b.in(512, 3000)))
	report, err := compile(t, b.Graph, testkit.Devices()[0]).Verify(t.Context(), 1)
	require.NoError(t, err)
	assert.True(t, report.Sampled)
	inner := func(g *ops.Graph, x *ops.Tensor) *ops.Tensor { // away from the last element, which every sample has
		return roll(testkit.InOneTile(testkit.Scaled(1.02))(g, roll(x, 1000)), 2000)
	}
	require.ErrorIs(t, checkAltered(t, b.Graph, y, inner), verify.ErrMismatch)
}

func roll(x *ops.Tensor, rows int) *ops.Tensor {
	return ops.Concat(0, ops.Slice(x, 0, rows, x.Dims[0]), ops.Slice(x, 0, 0, rows))
}

func TestAFaultOfTheOptimiserIsCaught(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, precision := range []tensor.Type{tensor.F32, tensor.F16, tensor.BF16} {
		g := bertLayer(t, precision)
		wrong := testkit.Altered(t, g, outputsOf(g)[0].UID, testkit.Scaled(1.02))
		_, err := compile(t, wrong, testkit.Devices()[0]).Verify(t.Context(), 1)
		require.ErrorIs(t, err, verify.ErrMismatch, precision)
		assert.ErrorContains(t, err, "as written")
	}
}

func TestAnOverflowIsNeverOK(t *testing.T) {
	b := newBatch("overflow", tensor.F16)
	huge := ops.Cast(ops.Mul(ops.Add(ops.Exp(b.in(8, 8)), b.Scalar(1)), b.Scalar(1e6)), tensor.F16).Named("huge")
	b.out(ops.Softmax(ops.MatMul(b.Output("huge", huge), b.in(8, 8))))
	_, err := compile(t, b.Graph, "host").Verify(t.Context(), 1)
	require.ErrorIs(t, err, verify.ErrUnchecked)
	assert.ErrorContains(t, err, "the first value that is not finite is in huge f16[8,8], from kernel overflow")
}
