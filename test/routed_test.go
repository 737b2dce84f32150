package test

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func routedGraphs() []*ops.Graph {
	b := newBatch("routed", tensor.BF16)
	ints := func(dims ...int) *ops.Tensor { return b.in(dims...).As(tensor.I32) }
	x, w := b.in(1, 150, 72), b.in(3, 72, 40)
	b.out(ops.ReLU(ops.GroupedMatMul(x, w, ints(6, 1, 1))))
	b.out(ops.Apply(&ops.GroupedMatMulOp{
		Token: x, Weight: w, Offsets: ints(3), TokenIndex: ints(1, 301, 1), Mode: ops.RouteGather,
	}).Output)
	b.out(ops.Apply(&ops.GroupedMatMulOp{
		Token: x, Weight: w, Offsets: ints(3), TokenIndex: ints(150), TokenKs: ints(150), TopK: 2,
		Mode: ops.RouteScatter,
	}).Output)
	b.out(ops.Apply(&ops.GroupedMatMulBackwardOp{
		DOutput: b.in(1, 700, 24), Token: b.in(1, 700, 40), Offsets: ints(4),
	}).DWeight)
	b.out(ops.MatMul(ops.Gather(b.in(50, 72), 0, b.in(3, 7).As(tensor.I64)),
		b.Const("", tensor.From(b.kind, make([]int, 72*8), 72, 8))))
	b.out(ops.Gather(ops.Gather(x, 1, ints(9)), -1, ints(2, 2)))

	s := newBatch("epilogues", tensor.F16)
	for _, image := range []*ops.Tensor{s.in(5, 8, 9, 7).ChannelsLast(), s.in(3, 8, 11, 7)} {
		y := ops.Conv(image, s.in(40, 8, 3, 3), ops.Padded(1, 1))
		s.out(ops.Mean(y, 0, 2, 3))
		s.out(ops.Reduce(ops.ReduceMax, ops.Mul(y, y), 0, 2, 3))
		s.out(ops.Sum(y, 1))
	}
	y := ops.Conv(s.in(6, 4, 75, 75).ChannelsLast(), s.in(8, 4, 1, 1), ops.ConvParams{})
	s.out(ops.Apply(&ops.BatchNormOp{X: y, Scale: s.in(8), Bias: s.in(8), Epsilon: s.Scalar(1e-5)}).Y)
	s.out(ops.Transpose(ops.Reshape(ops.MatMul(s.in(33, 16), s.in(16, 48)), 3, 11, 4, 12), 0, 2, 1, 3))
	return []*ops.Graph{b.Graph, s.Graph}
}

// The mean is large beside the deviation, so squares of unrounded sums and a mean of rounded ones would not cancel.
func TestBothMomentsSeeTheSameRounding(t *testing.T) {
	b := newBatch("moments", tensor.F16)
	x := ops.MatMul(ops.Add(b.in(2, 300, 24), b.Scalar(20)), ops.Add(b.in(2, 24, 1), b.Scalar(1))).As(tensor.F16)
	norm := ops.Apply(&ops.BatchNormOp{
		X: x, Scale: b.in(300), Bias: b.in(300), Epsilon: b.Scalar(1e-5), Mean: &ops.Tensor{},
		InvVariance: &ops.Tensor{},
	})
	b.out(norm.InvVariance).As(tensor.F32)
	b.out(norm.Y)
	for seed := range uint64(8) {
		_, err := compile(t, b.Graph, testkit.Devices()[0]).Verify(t.Context(), seed)
		require.NoError(t, err)
	}
}

func TestRoutedAndFolded(t *testing.T) { check(t, routedGraphs()...) }

func TestWildIndicesStayInsideTheBuffers(t *testing.T) {
	testkit.Slow(t)
	g := routedGraphs()[0]
	inputs, err := verify.Inputs(g, 1)
	require.NoError(t, err)
	wild := []float64{math.MinInt32, 7, math.MaxInt32, -1, 1 << 30, 150, -151}
	for _, a := range inputs {
		for i := 0; !a.Type.IsFloat() && i < min(a.Len(), len(wild)); i++ {
			if wild[i] != 7 || a.Len() < 150 { // scattered rows must stay apart
				a.Set(i, wild[i])
			}
		}
	}
	inTurns(t, "wild", 7, func(t *testing.T, device string) {
		report, err := verify.Check(t.Context(), g, compile(t, g, device).Executable, inputs)
		require.NoError(t, err)
		assert.Zero(t, report.Open)
	})
}

func TestScalarsChangeWithoutARecompile(t *testing.T) {
	g := ops.NewGraph("scalars")
	g.IOType = tensor.F64
	y := g.Const("c", tensor.From(tensor.F32, []float64{1000, 2000}))
	kinds := []tensor.Type{tensor.F32, tensor.F16, tensor.F64, tensor.I8, tensor.I64, tensor.F8E4M3}
	for _, kind := range kinds {
		y = ops.Add(y, g.Param(kind.String(), kind))
	}
	g.Tensors[1].Constant = new(100.0)
	g.Output("y", y)
	onEachDevice(t, func(t *testing.T, device string) {
		p, inputs := compile(t, g, device), arrays{}
		for _, kind := range kinds[1:] {
			inputs[kind.String()] = tensor.From(kind, []float64{-3})
		}
		b, err := p.Bind(inputs)
		require.NoError(t, err)
		defer b.Close()
		for scalar, want := range map[runtime.Buffer]float64{
			{}: 1085, runtime.Scalar(tensor.F32, 0.5): 985.5, runtime.Scalar(tensor.F32, 0): 985,
		} {
			b.Buffers[0] = scalar
			failure := b.Execute(0)
			outputs, err := b.Outputs(0)
			require.NoError(t, errors.Join(failure, err))
			assert.Equal(t, []float64{want, want + 1000}, tensor.Values[float64](outputs["y"]))
		}
		for _, wrong := range []runtime.Buffer{{}, runtime.Scalar(tensor.F32, 1), b.Buffers[len(kinds)]} {
			b.Buffers[1] = wrong
			assert.ErrorContains(t, b.Execute(0), `tensor "f16" is passed by value; give a runtime.Scalar of type f16`)
		}
	})
}
