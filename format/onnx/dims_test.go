package onnx_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"hipdnn"
	"hipdnn/format/onnx"
	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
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

// scaled adds the scales by, for Resize.
func scaled(height, width float64) testkit.ONNX {
	return image().Const("none", tensor.NewArray(tensor.F32, 0)).
		Const("by", tensor.From(tensor.F32, []float64{1, 1, height, width}))
}

// swapped adds the shape to, which is that of x with its sides swapped.
func swapped() testkit.ONNX {
	return scaled(1, 1).Nodes("outer = Slice s 0 2").Node("to = Concat outer w h", "axis", 0)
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
		"pad":      image().Nodes("y = Pad x pads"),
		"tile":     image().Nodes("y = Tile x twice"),
		"split":    image().Node("a y = Split x", "axis", 3, "num_outputs", 2),
		"cumsum":   image().Nodes("axis = Squeeze 3").Node("y = CumSum x axis", "reverse", 1, "exclusive", 1),
		"argmax":   image().Node("y = ArgMax x", "axis", 2),
		"topk":     image().Nodes("y i = TopK x 2"),
		"trilu":    image().Nodes("k = Sub w h; d = Squeeze k; y = Trilu x d"),
		"conv":     image().Node("y = Conv x filters", "auto_pad", "SAME_UPPER"),
		"max":      image().Node("y = MaxPool x", pool...),
		"ceil":     image().Node("y = MaxPool x", append(slices.Clone(pool), "ceil_mode", 1)...),
		"average":  image().Node("y = AveragePool x", append(slices.Clone(pool), "count_include_pad", 1)...),
		"global":   image().Nodes("p = GlobalAveragePool x; y = Flatten p"),
		"resize":   image().Const("none", tensor.NewArray(tensor.F32, 0)).Nodes("y = Resize x none scales"),
		"bilinear": scaled(4, 2).Node("y = Resize x none by", "mode", "linear"),
		"shrunk": scaled(0.75, 0.5).Node("y = Resize x none by", "mode", "cubic", "antialias", 1, "exclude_outside",
			1),
		"symmetric": scaled(2, 0.5).
			Node("y = Resize x none by", "mode", "linear", "coordinate_transformation_mode", "half_pixel_symmetric"),
		"to a size": swapped().
			Node("y = Resize x none none to", "mode", "linear", "coordinate_transformation_mode", "align_corners"),
		"nearest": scaled(1.5, 0.5).Node("y = Resize x none by", "nearest_mode", "ceil"),
		"reflect": image().Node("y = Pad x pads", "mode", "reflect"),
		"edge":    image().Node("y = Pad x pads", "mode", "edge"),
		"wrap":    image().Node("y = Pad x pads", "mode", "wrap"),
		"crop":    swapped().Nodes("y = CenterCropPad x to"),
		"einsum":  image().Node("y = Einsum x x", "equation", "nchw,ndhv->nwv"),
		"transposed": image().Weights("up", 0.3, 4, 2, 3, 2).
			Node("y = ConvTranspose x up", "strides", []int{2, 3}, "pads", []int{1, 0, 1, 1}, "output_padding",
				[]int{1, 0}),
		"scatter": image().Node("i = ArgMax x", "axis", 3).Node("m = ReduceMin x 3").
			Node("y = ScatterElements x i m", "axis", 3),
		"scatter rows": image().Const("first", tensor.From(tensor.I64, []int{0}, 1, 1)).
			Nodes("m = ReduceMin x 0").Node("y = ScatterND x first m", "reduction", "add"),
		"cache": image().Nodes("m = ReduceMin x 2").Node("y = TensorScatter x m", "mode", "circular"),
		"reverse": image().Nodes("n = Gather s 0; lengths = Expand 3 n").
			Node("y = ReverseSequence x lengths", "batch_axis", 0, "time_axis", 1),
		"unpool": image().Nodes("thin = Slice x 0 2 3").Node("m i = MaxPool thin", "kernel_shape", []int{2, 2}).
			Node("y = MaxUnpool m i", "kernel_shape", []int{2, 2}),
		"col2im": image().Node("sides = Concat h w", "axis", 0).Node("block = Concat 1 1", "axis", 0).
			Node("flat = Concat 0 0 -1", "axis", 0).Nodes("columns = Reshape x flat; y = Col2Im columns sides block"),
		"affine": swapped().Input("theta", tensor.F32, "n", 2, 3).Nodes("y = AffineGrid theta to"),
		"sample": image().Input("grid", tensor.F32, "n", "w", 2, 2).Nodes("wide = Add grid grid").
			Node("y = GridSample x wide", "padding_mode", "reflection"),
		"lstm": image().Input("steps", tensor.F32, 3, "n", 4).Weights("W", 0.3, 1, 8, 4).Weights("R", 0.3, 1, 8, 2).
			Nodes("states = LSTM steps W R; m = ReduceMin x; total = ReduceSum states; y = Add m total"),
		"steps both ways": image().Input("steps", tensor.F32, "h", "n", 4).Weights("W", 0.3, 2, 6, 4).
			Weights("R", 0.3, 2, 6, 2).Node("all last = GRU steps W R", "direction", "bidirectional").
			Nodes("m = ReduceMin x; sum = Add all last; y = Add m sum"),
	} {
		t.Run(name, func(t *testing.T) {
			ranges := []ops.Dim{{Name: "n", Min: 1, Max: 3}, {Name: "h", Min: 3, Max: 9}, {Name: "w", Min: 4, Max: 70}}
			dynamic := mustGraph(t, model, onnx.Options{Ranges: ranges})
			for _, sizes := range []map[string]int{{"n": 1, "h": 3, "w": 4}, {"n": 2, "h": 8, "w": 9},
				{"n": 3, "h": 9, "w": 70}} {
				static := mustGraph(t, model, onnx.Options{Dims: sizes})
				sized, err := dynamic.At(sizes)
				require.NoError(t, err)
				inputs, err := verify.Inputs(sized, 1)
				require.NoError(t, err)
				agree(t, reference(t, static, inputs), reference(t, dynamic, inputs), 1e-6, 1e-6)
			}
		})
	}
}

func TestOnlyIndicesThatMayStrayAreChecked(t *testing.T) {
	t.Parallel()
	positions := image().Nodes("r = Range zero width one")
	for name, c := range map[string]struct {
		model  testkit.ONNX
		checks int
	}{
		"positions": {positions.Node("y = Gather x r", "axis", 3), 0},
		"shifted":   {positions.Nodes("i = Add r one").Node("y = Gather x i", "axis", 3), 1},
		"negated":   {positions.Nodes("i = Mul r -2").Node("y = Gather x i", "axis", 3), 1},
		"elsewhere": {positions.Node("y = Gather x r", "axis", 2), 1},
		"table":     {positions.Weights("table", 1, 70, 2).Nodes("y = Gather table r"), 0},
		"too short": {positions.Weights("table", 1, 69, 2).Nodes("y = Gather table r"), 1},
	} {
		g := mustGraph(t, c.model, onnx.Options{
			Dims: map[string]int{"n": 1}, Ranges: []ops.Dim{{Name: "h", Min: 3, Max: 9}, {Name: "w", Min: 4, Max: 70}},
		})
		assert.Equal(t, c.checks, strings.Count(g.String(), "check_index("), name)
	}
}

func TestWhatARangeCannotServeIsRefused(t *testing.T) {
	t.Parallel()
	ranges := []ops.Dim{{Name: "n", Min: 1, Max: 3}, {Name: "h", Min: 3, Max: 9}, {Name: "w", Min: 4, Max: 70}}
	for want, model := range map[string]testkit.ONNX{
		"changes its form within the ranges": image().Nodes("small = Less s 4; to = Where small 1 s; y = Expand 1 to"),
		"need not be a multiple of the stride": image().
			Node("y = Conv x filters", "auto_pad", "SAME_UPPER", "strides", []int{2, 2}),
		"a range for axis 0":  image().Nodes("y = Squeeze x"),
		"no multiple of 1/64": scaled(1, 1.1).Nodes("y = Resize x none by"),
		"[[n 4 h w] [n 4 w h]] do not broadcast": image().Node("t = Transpose x", "perm", []int{0, 1, 3, 2}).
			Nodes("y = Add x t"),
	} {
		_, err := graph(model.Model(), onnx.Options{Ranges: ranges})
		assert.ErrorContains(t, err, want)
	}
}

func TestARecurrentLayerIsGivenOnlyAShortRange(t *testing.T) {
	t.Parallel()
	m, err := onnx.Unmarshal(testkit.ONNX{}.Input("x", tensor.F32, "steps", 1, 4).Weights("W", 0.3, 1, 2, 4).
		Weights("R", 0.3, 1, 2, 2).Nodes("y = RNN x W R").Output("y").Model())
	require.NoError(t, err)
	o := m.Widen(onnx.Options{}, map[string]int{"steps": 5})
	assert.True(t, o.Takes(map[string]int{"steps": 32}))
	assert.False(t, o.Takes(map[string]int{"steps": 33}))
	assert.Equal(t, map[string]int{"steps": 100}, m.Widen(o, map[string]int{"steps": 100}).Dims)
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
	session := runtime.NewSession(p.Device())
	defer session.Close()
	for i := range parts {
		require.NoError(t, session.Zero(fmt.Sprint("past", i), tensor.F32, 1, heads, 0, headSize))
		session.Pair(fmt.Sprint("present", i), fmt.Sprint("past", i))
	}
	var chosen []int
	var scores []float64
	for range tokens {
		length += inputs["input_ids"].Len()
		inputs["attention_mask"] = tensor.From(tensor.I64, slices.Repeat([]int{1}, length), 1, length)
		outputs, err := session.Run(p.Executable, inputs, "logits")
		require.NoError(t, err)
		logits := tensor.Values[float64](outputs["logits"])
		logits = logits[len(logits)-words:]
		chosen, scores = append(chosen, slices.Index(logits, slices.Max(logits))), append(scores, logits...)
		inputs["input_ids"] = tensor.From(tensor.I64, chosen[len(chosen)-1:], 1, 1)
	}
	assert.Equal(t, tensor.Values[int](want["tokens"]), chosen)
	assert.InDeltaSlice(t, tensor.Values[float64](want["logits"]), scores,
		tolerances[tensor.F32]*largest(want["logits"]))
}

func TestATensorScatterWritesItsCacheInPlace(t *testing.T) {
	t.Parallel()
	const capacity = 1024
	model := testkit.ONNX{}.Input("past", tensor.F16, 1, capacity, 2).Input("x", tensor.F16, 1, 1, 2).
		Input("at", tensor.I64, 1).Output("present").Nodes("present = TensorScatter past x at")
	p := compileModel(t, model.Save(t), "host", onnx.Options{})
	require.True(t, p.Plan().Launches[0].Copy)
	session := runtime.NewSession(p.Device())
	defer session.Close()
	session.Pair("present", "past")
	require.NoError(t, session.Zero("past", tensor.F16, 1, capacity, 2))
	write := func(at int) error {
		_, err := session.Run(p.Executable, arrays{
			"x": tensor.From(tensor.F16, []int{at, -at}, 1, 1, 2), "at": tensor.From(tensor.I64, []int{at}),
		})
		return err
	}
	require.NoError(t, errors.Join(write(2), write(1)))
	require.ErrorContains(t, write(capacity), `node "TensorScatter to present": index out of range`)
	cache, err := session.Get("past")
	require.NoError(t, err)
	assert.Equal(t, []int{0, 0, 1, -1, 2, -2, 0, 0}, tensor.Values[int](cache)[:8])
	assert.Less(t, session.Bytes(), 2*len(cache.Data))
}

// compiles counts those of models in the log.
func compiles(log *observer.ObservedLogs) int {
	return log.FilterMessageSnippet("compiling model").Len()
}

func TestAModelChoosesAndWidensItsRanges(t *testing.T) {
	core, log := observer.New(zap.InfoLevel)
	hipdnn.SetLogger(zap.New(core))
	defer hipdnn.SetLogger(nil)
	// The table of positions ends the range of seq at 24, where the slice would begin to clamp.
	positions := tensor.From(tensor.F32, num.Range(0, 24))
	path := testkit.ONNX{}.Input("x", tensor.F32, "batch", "seq").Output("y").Const("positions", positions).
		Const("0", tensor.From(tensor.I64, []int{0})).Const("1", tensor.From(tensor.I64, []int{1})).
		Nodes("s = Shape x; seq = Gather s 1; p = Slice positions 0 seq; y = Add x p").Save(t)
	m, err := hipdnn.OpenModel(path, onnx.Options{}, hipdnn.WithDevice("host"))
	require.NoError(t, err)
	run := func(batch, seq int) error {
		outputs, err := m.Run(t.Context(), arrays{"x": tensor.NewArray(tensor.F32, batch, seq)})
		if err == nil {
			assert.Equal(t, tensor.From(tensor.F32, slices.Repeat(num.Range(0, seq), batch), batch, seq), outputs["y"])
		}
		return err
	}
	for _, call := range []struct{ batch, seq, compiles int }{
		{2, 5, 1}, {1, 1, 1}, {256, 16, 1}, {257, 3, 2}, {2, 16, 2}, {1, 24, 3}, {300, 1, 3},
	} {
		var together sync.WaitGroup
		for range 3 {
			together.Go(func() { assert.NoError(t, run(call.batch, call.seq)) })
		}
		together.Wait()
		assert.Equal(t, call.compiles, compiles(log), "%+v", call)
	}
	require.ErrorIs(t, run(1, 25), ops.ErrShape)
	require.NoError(t, run(1, 24))
	require.NoError(t, m.Close())
	require.ErrorIs(t, run(1, 1), runtime.ErrClosed)
}

func TestClosingAModelUnmapsIt(t *testing.T) {
	t.Parallel()
	const large = 1 << 19
	path := testkit.ONNX{}.Input("i", tensor.I64, 1).Output("y").Const("w",
		tensor.From(tensor.F32, num.Range(0, large))).
		Nodes("y = Gather w i").Save(t)
	isMapped := func() bool {
		listed, err := os.ReadFile("/proc/self/maps")
		require.NoError(t, err)
		return strings.Contains(string(listed), path)
	}
	m, err := hipdnn.OpenModel(path, onnx.Options{}, hipdnn.WithDevice("host"))
	require.NoError(t, err)
	outputs, err := m.Run(t.Context(), arrays{"i": tensor.From(tensor.I64, []int{-1})})
	require.NoError(t, err)
	require.True(t, isMapped())
	require.NoError(t, errors.Join(m.Close(), m.Close()))
	assert.False(t, isMapped())
	assert.Equal(t, []int{large - 1}, tensor.Values[int](outputs["y"]))
}

func TestWideningKeepsToWhatAModelAllows(t *testing.T) {
	t.Parallel()
	for want, model := range map[string]testkit.ONNX{
		"[h=1..256 n=1..256 w=1..512] map[]": image().Nodes("y = Relu x"),
		"[h=4..256 n=1..256 w=4..512] map[]": image().Nodes("y = Conv x filters"),
		"[h=8..256 n=1..256 w=32..512] map[]": image().
			Node("y = Conv x filters", "auto_pad", "SAME_UPPER", "strides", []int{2, 2}),
		"[h=1..256 w=1..512] map[n:1]": image().Nodes("y = Squeeze x 0"),
	} {
		m, err := onnx.Unmarshal(model.Model())
		require.NoError(t, err)
		sizes, err := m.OpenDims(onnx.Options{}, arrays{"x": tensor.NewArray(tensor.F32, 1, 4, 8, 64)})
		require.NoError(t, err)
		o, ranges := m.Widen(onnx.Options{}, sizes), []dim.Range(nil)
		for _, r := range o.Ranges {
			ranges = append(ranges, r.Range())
		}
		assert.Equal(t, want, fmt.Sprint(ranges, o.Dims))
		assert.True(t, o.Takes(sizes))
	}
}
