package test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func TestPointwise(t *testing.T)        { checkInTurns(t, 20, pointwiseGraphs()) }
func TestReductions(t *testing.T)       { check(t, reductionGraphs()...) }
func TestMatMul(t *testing.T)           { check(t, matMulGraphs()...) }
func TestConvolution(t *testing.T)      { check(t, convGraphs()...) }
func TestRepackedOperands(t *testing.T) { check(t, repackedGraphs()...) }
func TestConvGradients(t *testing.T)    { check(t, gradientGraphs()...) }
func TestLayers(t *testing.T)           { check(t, layerGraphs()...) }
func TestCorpus(t *testing.T)           { checkInTurns(t, 20, corpus(t)) }

// Values worked out from the definitions pin the reference as well as the kernels.
func TestKnownValues(t *testing.T) {
	g, inputs, want := ops.NewGraph("known"), arrays{}, map[string][]float64{}
	in := knownInputs(g, inputs)
	f32 := func(values ...float64) *ops.Tensor { return in(tensor.F32, values) }
	i32 := func(values ...float64) *ops.Tensor { return in(tensor.I32, values) }
	expect := func(name string, y *ops.Tensor, values ...float64) { g.Output(name, y); want[name] = values }
	inf, nan := math.Inf(1), math.NaN()

	expect("relu", ops.ReLU(f32(nan, -inf, inf, -1)), nan, 0, inf, 0)
	leaky := ops.PointwiseOp{
		Mode: ops.ModeReLU, Lower: new(float32(1)), Upper: new(float32(6)), Slope: new(float32(0.5)),
	}
	expect("leaky", ops.PointwiseWith(leaky, f32(-3, 1, 2, 7, nan)), -1, 1, 2, 6, nan)
	leaky.Mode = ops.ModeReLUBwd
	expect("leaky gradient", ops.PointwiseWith(leaky, f32(2, 2, 2, 2), f32(1, 2, 6, 7)), 1, 2, 2, 0)
	expect("max", ops.Max(f32(nan, 1), f32(1, nan)), nan, nan)
	expect("min", ops.Min(f32(nan, 1), f32(1, nan)), nan, nan)
	expect("row max", ops.Reduce(ops.ReduceMax, in(tensor.F16, []float64{-inf, -inf, -inf, 1, nan, 2}, 2, 3), 1), -inf,
		nan)
	expect("tanh gelu", ops.Pointwise(ops.ModeGELUTanh, f32(100, -100, 0)), 100, 0, 0)
	expect("softplus", ops.Pointwise(ops.ModeSoftplus, f32(1000, -1000)), 1000, 0)
	expect("sigmoid", ops.Sigmoid(f32(1000, -1000, 0)), 1, 0, 0.5)
	expect("add_square", ops.Pointwise(ops.ModeAddSquare, f32(1), f32(3)), 10)
	expect("select", ops.Pointwise(ops.ModeBinarySelect, f32(1, 1), f32(2, 2), f32(0.5, 0)), 1, 2)
	expect("index", ops.Index(in(tensor.F32, make([]float64, 6), 2, 3), 1), 0, 1, 2, 0, 1, 2)
	expect("round", ops.Math(ops.FuncRound, f32(0.5, 1.5, -2.5, 2.6), nil), 0, 2, -2, 3)
	expect("cos", ops.Math(ops.FuncCos, f32(0, math.Pi), nil), 1, -1)
	expect("near zero", ops.Math(ops.FuncExpm1, ops.Math(ops.FuncLog1p, f32(0x1p-60, -1), nil), nil), 0x1p-60, -1)
	expect("bits", ops.Math(ops.FuncBitXor, ops.Math(ops.FuncBitAnd, i32(-1, 6), i32(12)),
		ops.Math(ops.FuncBitOr, i32(8), i32(1))), 5, 13)
	expect("no zeros", ops.Reduce(ops.ReduceMulNoZeros, f32(2, 0, -3)), -6)
	expect("norm2", ops.Reduce(ops.ReduceNorm2, f32(3, -4)), 5)
	expect("amax", ops.Reduce(ops.ReduceAbsMax, f32(3, -4)), 4)

	expect("to int8", ops.Cast(f32(-1.9, 1.9, 300, -inf, nan), tensor.I8), -1, 1, 127, -128, 0)
	for _, kind := range []tensor.Type{tensor.I8, tensor.I32, tensor.I64} {
		source := tensor.F32
		if kind == tensor.I64 {
			source = tensor.F64
		}
		small := in(source, []float64{-0.5, 0.5, -1.5})
		expect(fmt.Sprint("a zero has no sign in ", kind),
			ops.Pointwise(ops.ModeReciprocal, ops.Cast(small, kind)).As(small.Type), inf, inf, -1)
	}
	expect("to int32", ops.Cast(f32(3e9, -3e9), tensor.I32), math.MaxInt32, math.MinInt32)
	expect("to half", ops.Cast(f32(2049, 2051, 65520, 0x1p-24), tensor.F16), 2048, 2052, inf, 0x1p-24)
	expect("to bfloat16", ops.Cast(f32(257, 259, nan), tensor.BF16), 256, 260, nan)
	expect("rounded once", ops.Cast(in(tensor.F64, []float64{2049 + 1e-9, -2051 + 1e-9, 1e300, nan}), tensor.F16), 2050,
		-2050, inf, nan)
	expect("int rounded once", ops.Cast(i32(1<<30+1<<22+1), tensor.BF16), 1<<30+1<<23)
	expect("through int8", ops.Add(ops.Cast(f32(2.7), tensor.I8), f32(0.25)), 2.25)
	expect("int division", ops.Div(i32(-7, 7, math.MinInt32), i32(2, 0, -1)), -3, 0, math.MinInt32)
	expect("int wraps", ops.Add(i32(math.MaxInt32, 1<<24), i32(1, 1)), math.MinInt32, 1<<24+1)

	image, filter := in(tensor.F16, []float64{1, 2, 3}, 1, 1, 3), in(tensor.F16, []float64{1, 10}, 1, 1, 2)
	expect("correlation", ops.Conv(image, filter, ops.ConvParams{PrePadding: []int{1}}), 10, 21, 32)
	expect("convolution", ops.Conv(image, filter, ops.ConvParams{PostPadding: []int{1}, Mode: ops.Convolution}), 12, 23,
		30)
	expect("shared batches", ops.MatMul(in(tensor.F32, []float64{1, 2, 3, 4}, 4, 1, 1),
		in(tensor.F32, []float64{10, 100}, 2, 1, 1)), 10, 20, 300, 400)

	ones := func(dims ...int) *ops.Tensor {
		return in(tensor.F16, slices.Repeat([]float64{1}, num.Product(dims)), dims...)
	}
	strided := ops.ConvParams{PrePadding: []int{1}, PostPadding: []int{1}, Stride: []int{2}}
	expect("stride phases", ops.Apply(&ops.ConvDataGradOp{
		DY: ones(1, 8, 4), W: ones(8, 1, 3), DX: ops.WithDims(1, 1, 8), ConvParams: strided,
	}).DX,
		8, 16, 8, 16, 8, 16, 8, 8)
	expect("no cancellation", ops.Cast(ops.LayerNorm(f32(10000.5, 9999.5), f32(1, 1), f32(0, 0), 1e-5), tensor.F16), 1,
		-1)
	expect("no overflow", ops.RMSNorm(in(tensor.F16, []float64{300, -300}), ones(2), 1e-5).As(tensor.F16), 1, -1)
	expect("softmax", ops.Softmax(f32(-inf, 1000, 1000)), 0, 0.5, 0.5)
	huge := ops.Mul(in(tensor.F16, []float64{1, 1}, 1, 2), in(tensor.BF16, []float64{1 << 20}, 1, 1))
	expect("bfloat16's range is kept", ops.MatMul(huge, ones(2, 1)), 1<<21)
	grid := in(tensor.I8, []float64{1, 2, 3, 4, 5, 6}, 2, 3)
	expect("moved", ops.Pad(ops.Reshape(ops.Transpose(grid, 1, 0), -1), []int{1}, []int{0}), 0, 1, 4, 2, 5, 3, 6)
	expect("joined", ops.Concat(-1, ops.Slice(grid, 1, 2, 3), grid, ops.Apply(&ops.SliceOp{
		X: grid, Axis: 1, Start: 2, End: -1, Step: -2,
	}).Y), 3, 1, 2, 3, 3, 1, 6, 4, 5, 6, 6, 4)
	windows := ops.ViewOp{
		X: grid, Y: ops.WithDims(2, 2, 2), Axes: []int{0, 1, 1}, Steps: []int{0, 2, 1}, Start: []int{1, -1},
		Value: new(float32(9)),
	}
	expect("windows", ops.Apply(&windows).Y, 9, 4, 5, 6, 9, 4, 5, 6)
	row := in(tensor.F32, []float64{-3, -1, -1, nan, 5}, 1, 1, 5)
	window := ops.ResampleParams{Window: []int{2}, PrePadding: []int{1}, Stride: []int{2}}
	for padding, want := range map[ops.PaddingMode][2][]float64{
		ops.PadNegInf: {{-3, -1, nan}, {0, 1, 3}}, ops.PadZero: {{0, -1, nan}, {-1, 1, 3}},
	} {
		window.Mode, window.Padding = ops.PoolMax, padding
		pool := ops.Apply(&ops.ResampleOp{X: row, Index: &ops.Tensor{}, ResampleParams: window})
		expect(fmt.Sprint("max, ", padding), pool.Y, want[0]...)
		expect(fmt.Sprint("index, ", padding), pool.Index, want[1]...)
	}
	for mode, first := range map[ops.ResampleMode]float64{ops.PoolAverage: -3, ops.PoolAveragePadded: -1.5} {
		window.Mode = mode
		expect(mode.String(), ops.Pool(row, window), first, -1, nan)
	}

	block, scales := ops.Quantize(f32(1, -7, 2.4, 0, 0, 0, 6), 3, tensor.F4E2M1, tensor.F8E8M0)
	expect("quantized", block, 0.5, -4, 1, 0, 0, 0, 6)
	expect("scales", scales, 2, 0x1p-127, 1)
	expect("dequantized", ops.Dequantize(in(tensor.I4, []float64{-8, 7, 1}), f32(0.5, 3), 2), -4, 3.5, 3)
	expect("gathered", ops.Gather(grid, 1, i32(2, -3, 3, -4)), 3, 1, 0, 0, 6, 4, 0, 0)
	tokens, experts := in(tensor.F32, []float64{1, 2, 3, 4}, 1, 4, 1), in(tensor.F32, []float64{10, 100}, 2, 1, 1)
	expect("grouped", ops.GroupedMatMul(tokens, experts, i32(1, 2)), 0, 20, 300, 400)
	expect("scattered", ops.Apply(&ops.GroupedMatMulOp{
		Token: tokens, Weight: experts, Offsets: i32(0, 2), TokenIndex: i32(1, 0, 0, 9), TokenKs: i32(0, 1, 0, 1),
		TopK: 2, Mode: ops.RouteScatter,
	}).Output, 300, 20, 10, 0)
	expect("experts' gradient", ops.Apply(&ops.GroupedMatMulBackwardOp{
		DOutput: tokens, Token: tokens, Offsets: i32(0, 3, 3),
	}).DWeight, 14, 0, 16)
	expect("int64", ops.Add(in(tensor.I64, []float64{1 << 40}), i32(1)), 1<<40+1)

	compare := func(t *testing.T, outputs arrays, err error) {
		require.NoError(t, err)
		for name, values := range want {
			got := tensor.Values[float64](outputs[name])
			for i := range got {
				got[i] += 0 // -0 is 0
			}
			assert.Equal(t, fmt.Sprint(values), fmt.Sprint(got), name)
		}
	}
	exact, err := verify.Reference(t.Context(), g, inputs)
	compare(t, exact, err)
	inTurns(t, "known", 7, func(t *testing.T, device string) {
		outputs, err := compile(t, g, device).Run(inputs)
		compare(t, outputs, err)
	})
}

// The host has exponentials and an error function of its own.
func TestFunctionsOverTheirWholeRange(t *testing.T) {
	values := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 3e38, -3e38}
	for x := 1e-37; x < 200; x *= 1.0005 {
		values = append(values, x, -x)
	}
	b := newBatch("range", tensor.F32)
	x := b.in(len(values))
	for _, mode := range []ops.PointwiseMode{ops.ModeExp, ops.ModeErf, ops.ModeSigmoid} {
		b.out(ops.PointwiseWith(ops.PointwiseOp{Mode: mode}, x))
	}
	_, err := verify.Check(t.Context(), b.Graph, compile(t, b.Graph, testkit.Devices()[0]).Executable,
		arrays{x.Name: tensor.From(tensor.F32, values, len(values))})
	require.NoError(t, err)
}

// Random graphs found these, as faults of the host's compiler or of the reference.
func TestGraphsThatOnceFailed(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/regressions/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		g, err := hipdnn.ReadGraph(path)
		require.NoError(t, err)
		_, err = compile(t, g, testkit.Devices()[0]).Verify(t.Context(), 1)
		assert.NoError(t, err, path)
	}
}

func TestSmallWorkloads(t *testing.T) {
	t.Parallel()
	for _, g := range workloads(t, "small") {
		for i, device := range testkit.Devices() {
			always := testkit.Thorough() &&
				device == "host:gfx942"
			if always || testkit.Turn(g.Name, i, 10) {
				t.Run(g.Name+"/"+device, func(t *testing.T) {
					t.Parallel()
					checkOn(t, g, device)
				})
			}
		}
	}
}
