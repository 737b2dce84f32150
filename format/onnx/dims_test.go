package onnx_test

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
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

// image has an input x with the run-time sizes n, h and w, its shape s, and some constants.
func image() testkit.ONNX {
	g := testkit.ONNX{}.Input("x", tensor.F32, "n", 4, "h", "w").Output("y").Nodes("s = Shape x")
	for name, list := range map[string][]int{
		"0": {0}, "1": {1}, "2": {2}, "3": {3}, "4": {4}, "-1": {-1}, "-2": {-2}, "end": {math.MaxInt64},
		"pads": {0, 0, 1, -1, 0, 0, 2, 1}, "twice": {1, 1, 2, 1},
	} {
		g = g.Const(name, tensor.From(tensor.I64, list))
	}
	return g.Const("scales", tensor.From(tensor.F32, []int{1, 1, 2, 3})).Weights("filters", -0.3, 3, 4, 3, 3).
		Nodes("h = Gather s 2; w = Gather s 3; zero = Squeeze 0; one = Squeeze 1; width = Squeeze w")
}

func reference(t *testing.T, g *ops.Graph, inputs arrays) arrays {
	outputs, err := verify.Reference(t.Context(), g, inputs)
	require.NoError(t, err)
	return outputs
}

// At each size, a model that was read once with ranges means what it does when it is read for that size.
func TestRangesMeanWhatValuesDo(t *testing.T) {
	t.Parallel()
	pool := []any{"kernel_shape", []int{3, 2}, "strides", []int{2, 3}, "pads", []int{1, 0, 1, 1}}
	for name, model := range map[string]testkit.ONNX{
		"reshape":  image().Nodes("area = Mul h w").Node("to = Concat -1 area", "axis", 0).Nodes("y = Reshape x to"),
		"half":     image().Nodes("half = Div h 2; y = Slice x half end 2"),
		"last":     image().Nodes("y = Slice x -2 end 3"),
		"backward": image().Nodes("y = Slice x -1 0 2 -2"),
		"gather":   image().Node("y = Gather x -1", "axis", 2),
		"range":    image().Nodes("r = Range zero width one").Node("f = Cast r", "to", 1).Nodes("y = Mul x f"),
		"as data":  image().Node("f = Cast w", "to", 1).Nodes("root = Sqrt f; y = Div x root"),
		"expand": image().Nodes("open = Equal s -1; to = Where open 1 s; e = Expand k to; y = Add x e").Number("k",
			3),
		"pad":     image().Nodes("y = Pad x pads"),
		"tile":    image().Nodes("y = Tile x twice"),
		"split":   image().Node("a y = Split x", "axis", 3, "num_outputs", 2),
		"cumsum":  image().Nodes("axis = Squeeze 3").Node("y = CumSum x axis", "reverse", 1, "exclusive", 1),
		"argmax":  image().Node("y = ArgMax x", "axis", 2),
		"topk":    image().Nodes("y i = TopK x 2"),
		"trilu":   image().Nodes("k = Sub w h; d = Squeeze k; y = Trilu x d"),
		"conv":    image().Node("y = Conv x filters", "auto_pad", "SAME_UPPER"),
		"max":     image().Node("y = MaxPool x", pool...),
		"ceil":    image().Node("y = MaxPool x", append(slices.Clone(pool), "ceil_mode", 1)...),
		"average": image().Node("y = AveragePool x", append(slices.Clone(pool), "count_include_pad", 1)...),
		"global":  image().Nodes("p = GlobalAveragePool x; y = Flatten p"),
		"resize":  image().Const("none", tensor.NewArray(tensor.F32, 0)).Nodes("y = Resize x none scales"),
	} {
		t.Run(name, func(t *testing.T) {
			ranges := []ops.Dim{{Name: "n", Min: 1, Max: 3}, {Name: "h", Min: 3, Max: 9}, {Name: "w", Min: 4, Max: 70}}
			dynamic := mustGraph(t, model, onnx.Options{Ranges: ranges})
			for _, sizes := range []map[string]int{{"n": 1, "h": 3, "w": 4}, {"n": 2, "h": 8, "w": 9},
				{"n": 3, "h": 9, "w": 70}} {
				static := mustGraph(t, model, onnx.Options{Dims: sizes})
				inputs, err := verify.Inputs(static, 1)
				require.NoError(t, err)
				agree(t, reference(t, static, inputs), reference(t, dynamic, inputs), 1e-6, 1e-6)
			}
		})
	}
}

func TestWhatARangeCannotServeIsRefused(t *testing.T) {
	t.Parallel()
	ranges := []ops.Dim{{Name: "n", Min: 1, Max: 3}, {Name: "h", Min: 3, Max: 9}, {Name: "w", Min: 4, Max: 70}}
	for want, model := range map[string]testkit.ONNX{
		"changes its form within the ranges": image().Nodes("small = Less s 4; to = Where small 1 s; y = Expand 1 to"),
		"need not be a multiple of the stride": image().
			Node("y = Conv x filters", "auto_pad", "SAME_UPPER", "strides", []int{2, 2}),
		"a range for axis 0":      image().Nodes("y = Squeeze x"),
		"whose dims have a range": image().Node("y = Einsum x", "equation", "nchw->nc"),
		"[[n 4 h w] [n 4 w h]] do not broadcast": image().Node("t = Transpose x", "perm", []int{0, 1, 3, 2}).
			Nodes("y = Add x t"),
	} {
		_, err := graph(model.Model(), onnx.Options{Ranges: ranges})
		assert.ErrorContains(t, err, want)
	}
}

func compileModel(t *testing.T, path, device string, o onnx.Options) *hipdnn.Program {
	m, err := onnx.Open(path)
	require.NoError(t, err)
	g, err := m.Graph(o)
	require.NoError(t, err)
	p, err := hipdnn.Compile(t.Context(), g, hipdnn.WithDevice(device))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func largest(a *tensor.Array) (size float64) {
	for _, x := range tensor.Values[float64](a) {
		size = max(size, math.Abs(x))
	}
	return size
}

// One program agrees with ONNX Runtime at several sizes. The architectures take turns, by the commit.
func TestExportedModelsWithRanges(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	dir, python := t.TempDir(), testkit.Python(t, "torchvision", "transformers", "onnxscript", "onnxruntime")
	sides := []ops.Dim{{Name: "height", Min: 16, Max: 64}, {Name: "width", Min: 16, Max: 64}}
	length := []ops.Dim{{Name: "seq", Min: 1, Max: 64}}
	models := map[string][]ops.Dim{
		"resnet50": sides, "mobilenet_v3": sides, "vit_b16": nil, "bert_base": length, "llama": length,
	}
	for i, name := range slices.Sorted(maps.Keys(models)) {
		if !testkit.Turn(t.Name(), i, len(models)) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			testkit.Run(t, ".", python, "../../bench/models.py", dir, name,
				"--small", "--batch", "1", "3", "--length", "19", "37")
			stem := filepath.Join(dir, name)
			p := compileModel(t, stem+".onnx", "host",
				onnx.Options{Ranges: append(slices.Clone(models[name]), ops.Dim{Name: "batch", Min: 1, Max: 8})})
			cases, err := filepath.Glob(stem + ".*.inputs")
			require.NoError(t, err)
			require.NotEmpty(t, cases)
			for _, path := range cases {
				got, err := p.Run(readArrays(t, path))
				require.NoError(t, err)
				want := readArrays(t, strings.TrimSuffix(path, "inputs")+"outputs")
				agree(t, want, got, 0, tolerances[tensor.F32]*largest(want["y"]))
			}
		})
	}
}

func TestADecoderGeneratesFromOneCompile(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	const tokens, parts, heads, headSize = 100, 4, 2, 16
	dir, python := t.TempDir(), testkit.Python(t, "transformers", "onnxscript", "onnxruntime")
	testkit.Run(t, ".", python, "-B", "../../bench/generate.py", dir, "--tokens", fmt.Sprint(tokens))
	p := compileModel(t, filepath.Join(dir, "decoder.onnx"), "host", onnx.Options{
		Dims: map[string]int{"batch": 1}, Ranges: []ops.Dim{{Name: "seq", Min: 1, Max: 16}, {Name: "past", Max: 256}},
	})
	want := readArrays(t, filepath.Join(dir, "decoder.tokens"))
	inputs, length, words := arrays{"input_ids": want["prompt"]}, 0, want["logits"].Dims[1]
	for i := range parts {
		inputs[fmt.Sprint("past", i)] = tensor.NewArray(tensor.F32, 1, heads, 0, headSize)
	}
	var chosen []int
	var scores []float64
	for range tokens {
		length += inputs["input_ids"].Len()
		inputs["attention_mask"] = tensor.From(tensor.I64, slices.Repeat([]int{1}, length), 1, length)
		outputs, err := p.Run(inputs)
		require.NoError(t, err)
		logits := tensor.Values[float64](outputs["logits"])
		logits = logits[len(logits)-words:]
		chosen, scores = append(chosen, slices.Index(logits, slices.Max(logits))), append(scores, logits...)
		inputs["input_ids"] = tensor.From(tensor.I64, chosen[len(chosen)-1:], 1, 1)
		for i := range parts {
			inputs[fmt.Sprint("past", i)] = outputs[fmt.Sprint("present", i)]
		}
	}
	assert.Equal(t, tensor.Values[int](want["tokens"]), chosen)
	assert.InDeltaSlice(t, tensor.Values[float64](want["logits"]), scores,
		tolerances[tensor.F32]*largest(want["logits"]))
}
