package onnx_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/onnx"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

var (
	rows = testkit.ONNX{}.Input("x", tensor.F32, 2, 3, 8).Output("y").Number("one", 1).Number("two", 2).Number("half",
		0.5).Number("eps", 1e-5).
		Weights("scale", 1, 8).Weights("bias", -1, 8).Weights("w", -0.3, 8, 8)
	convBlock = testkit.ONNX{}.Input("x", tensor.F32, 2, 3, 5, 5).Output("y").Weights("w", -0.2, 4, 3, 2,
		2).Weights("b", -1, 4).
		Weights("s", -1, 4).Weights("o", -1, 4).Weights("m", -1, 4).Weights("v", 1,
		4).Nodes("c = Conv x w b; y = BatchNormalization c s o m v")
	speltNorm = rows.Node("m = ReduceMean x", "axes", -1).Nodes("c = Sub x m; q = Pow c two").Node("v = ReduceMean q",
		"axes", -1).
		Nodes("e = Add v eps; r = Sqrt e; n = Div c r; s = Mul n scale; y = Add s bias")
	heads = testkit.ONNX{}.Input("q", tensor.F32, 1, 2, 3, 4).Input("k", tensor.F32, 1, 2, 3, 4).Input("v", tensor.F32,
		1, 2, 3, 4).Output("y").
		Number("two", 2).Node("t = Transpose k", "perm", []int{0, 1, 3, 2}).Nodes("p = MatMul q t; s = Div p two")
	speltAttention = masked(0, -math.MaxFloat32, -math.MaxFloat32, 0, 0, -math.MaxFloat32, 0, 0, 0)
	// In float, 0.7 times 10 is 7. In double it falls short.
	scaledLength = vector.Number("ten", 10).Number("f", 0.7).Const("zero",
		tensor.From(tensor.I64, []int{0})).Nodes("m = Mul f ten; l = Floor m").
		Node("n = Cast l", "to", 7).Nodes("d = Unsqueeze n zero; y = Tile x d")
)

func masked(mask ...float64) testkit.ONNX {
	return heads.Const("mask",
		tensor.From(tensor.F32, mask, 3, 3)).Nodes("b = Add s mask; w = Softmax b; y = MatMul w v")
}

// operations lists those that compute.
func operations(g *ops.Graph) string {
	var names []string
	for _, n := range g.Nodes {
		if name := n.Op.String(); !slices.Contains([]string{"identity", "reshape", "transpose", "view", "slice"},
			name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

func TestRewritesKeepTheResult(t *testing.T) {
	tanhGELU := func(cubic float64) testkit.ONNX {
		return rows.Number("three", 3).Number("a", cubic).Number("b", math.Sqrt(2/math.Pi)).
			Nodes("h = Mul x half; c = Pow x three; d = Mul c a; e = Add x d; f = Mul e b; t = Tanh f; u = Add t " +
				"one; y = Mul h u")
	}
	for i, c := range []struct {
		want  string
		model testkit.ONNX
	}{
		{"conv add", convBlock},
		{"conv add batchnorm_variance", convBlock.Output("c")},
		{"layernorm", speltNorm},
		{
			"rmsnorm",
			rows.Node("q = Mul x x").Node("v = ReduceMean q", "axes",
				2).Nodes("e = Add eps v; r = Sqrt e; i = Div one r; n = Mul i x; y = Mul scale n"),
		},
		{
			"mul reduce_avg add sqrt div",
			rows.Node("q = Mul x x").Node("v = ReduceMean q", "axes",
				1).Nodes("e = Add v eps; r = Sqrt e; y = Div x r"),
		},
		{
			"gelu_fwd",
			rows.Number("root",
				math.Sqrt2).Nodes("d = Div x root; e = Erf d; a = Add e one; m = Mul x a; y = Mul m half"),
		},
		{"gelu_approx_tanh_fwd", tanhGELU(0.044715)},
		{"mul mul mul mul add mul tanh_fwd add mul", tanhGELU(0.0448)},
		{"swish_fwd", rows.Nodes("s = Sigmoid x; y = Mul s x")},
		{"attention", speltAttention},
		{"attention", masked(0, -1, -2, 0, 0, -math.MaxFloat32, -math.MaxFloat32, -math.MaxFloat32, -math.MaxFloat32)},
		{
			"matmul add mul add",
			rows.Weights("u", -1, 8, 8).Weights("v", -1, 8,
				8).Nodes("a = MatMul x w; b = MatMul x u; c = MatMul x v; d = Add b bias; e = Mul a d; y = Add e c"),
		},
		{
			"matmul add relu_fwd",
			rows.Nodes("a = MatMul x w; b = Add a bias").Node("t = Transpose b", "perm",
				[]int{1, 0, 2}).Node("y = Relu t"),
		},
		{"matmul add", rows.Node("t = Transpose x", "perm", []int{1, 0, 2}).Nodes("a = MatMul t w; y = Add a bias")},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			plain, err := mustGraph(t, c.model, onnx.Options{}).AsWritten()
			require.NoError(t, err)
			inputs, err := verify.Inputs(plain, 1)
			require.NoError(t, err)
			want, g := run(t, plain, "reference", inputs), mustGraph(t, c.model, onnx.Options{})
			assert.Equal(t, c.want, operations(g))
			agree(t, want, run(t, g, "host", inputs), 1e-5, 1e-5)
			agree(t, want, run(t, mustGraph(t, c.model, onnx.Options{Precision: tensor.F16}), "reference", inputs),
				1e-2, 1e-2)
		})
	}
}

func TestATriangleBecomesACausalMask(t *testing.T) {
	assert.Regexp(t, `attention\(q \S+, k \S+, v \S+\) causal_mask=true attn_scale_value=0.5`,
		mustGraph(t, speltAttention, onnx.Options{}).String())
}

func TestShapesAreComputedInTheModelsTypes(t *testing.T) {
	assert.Equal(t, []int{28}, mustGraph(t, scaledLength, onnx.Options{}).Ports()[1].Dims)
}

// Each model multiplies x, whose first elements are given, by the identity, and would go wrong in half from there on.
func TestHalfPrecisionKeepsWhatNeedsAFloat(t *testing.T) {
	const width = 16
	identity := tensor.NewArray(tensor.F32, width, width)
	for i := range width {
		identity.Set(i*width+i, 1)
	}
	start := testkit.ONNX{}.Input("x", tensor.F32, 1, width).Output("y").Const("w", identity).Number("tiny", 1e-10).
		Number("huge", 1e10).Number("fine", 1+1.0/4096).Weights("table", 1, 4100).Node("p = MatMul x w")
	for name, c := range map[string]struct {
		model testkit.ONNX
		x     []float64
	}{
		"squares":             {start.Nodes("q = Mul p p; s = ReduceSum q; y = Sqrt s"), []float64{300, 400}},
		"squares as operands": {start.Nodes("q = Mul p p; y = MatMul q w"), []float64{300}},
		"an exponential":      {start.Nodes("e = Exp p; y = MatMul e w"), []float64{20}},
		"a logarithm's floor": {
			start.Nodes("c = Max p tiny; r = Identity c; l = Log r; y = MatMul l w"), []float64{1},
		},
		"a small probability": {start.Nodes("s = Softmax p; y = Log s"), []float64{30}},
		"a small factor":      {start.Nodes("s = Mul p tiny; m = MatMul s w; y = Mul m huge"), []float64{3}},
		"a large factor":      {start.Nodes("s = Mul p huge; m = MatMul s w; y = Mul m tiny"), []float64{3}},
		"a comparison": {
			start.Nodes("f = Mul p fine; g = Greater f p; y = Where g p x").Output("g"), []float64{1},
		},
		"an index": {start.Node("i = Cast p", "to", 7).Node("y = Gather table i"), []float64{4099, 2049}},
		"an angle": {start.Node("y = Sin p"), []float64{3001}},
		"an input of any size": {
			start.Input("m", tensor.F32, 1, width).Nodes("b = Add p m; y = Softmax b"), []float64{1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := tensor.From(tensor.F32, append(c.x, make([]float64, width-len(c.x))...), 1, width)
			inputs := arrays{
				"x": x, "m": tensor.From(tensor.F32, slices.Repeat([]float64{-math.MaxFloat32}, width), 1, width),
			}
			want := run(t, mustGraph(t, c.model, onnx.Options{}), "reference", inputs)
			agree(t, want, run(t, mustGraph(t, c.model, onnx.Options{Precision: tensor.F16}), "host", inputs), 2e-3,
				1e-6)
		})
	}
	plain := mustGraph(t, start.Nodes("r = LeakyRelu p; y = MatMul r w"), onnx.Options{Precision: tensor.F16})
	assert.Regexp(t, `(?s)p f16\[1,16\] = matmul.* r f16`, plain.String())
}
