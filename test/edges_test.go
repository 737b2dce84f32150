package test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/internal/base/num"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// pattern returns an array whose elements follow from their row-major positions.
func pattern(kind tensor.Type, at func(i int) float64, dims ...int) *tensor.Array {
	a := tensor.NewArray(kind, dims...)
	for i := range a.Len() {
		a.Set(i, at(i))
	}
	return a
}

func cycle(values ...float64) func(int) float64 {
	return func(i int) float64 { return values[i%len(values)] }
}

// These are the cases that [TestKnownValues] has in small, at sizes that reach the vectors, the waves and the splits.
func TestEdgesOfTheNumbers(t *testing.T) {
	t.Parallel()
	g, inputs, want := ops.NewGraph("edges"), arrays{}, map[string]func(int) float64{}
	in := func(kind tensor.Type, at func(int) float64, dims ...int) *ops.Tensor {
		name := fmt.Sprint("x", len(inputs))
		inputs[name] = pattern(kind, at, dims...)
		return g.Input(name, kind, dims...)
	}
	expect := func(name string, y *ops.Tensor, at func(int) float64) { g.Output(name, y); want[name] = at }
	inf, nan, one, zero := math.Inf(1), math.NaN(), cycle(1), cycle(0)

	const unit = 0.99998 // 0.5 / sqrt(0.25 + 1e-5)
	offset := cycle(10000.5, 9999.5)
	for _, n := range []int{1024, 70000} {
		expect(fmt.Sprint("layer norm of ", n), ops.LayerNorm(in(tensor.F32, offset, 2, n), in(tensor.F32, one, n),
			in(tensor.F32, zero, n), 1e-5), cycle(unit, -unit))
		expect(fmt.Sprint("RMS norm of ", n), ops.RMSNorm(in(tensor.F16, cycle(300, -300), 2, n),
			in(tensor.F16, one, n), 1e-5).As(tensor.F16), cycle(1, -1))
		lone := func(i int) float64 {
			if i == 2*n-300 {
				return nan
			}
			return -inf
		}
		expect(fmt.Sprint("max of ", n), ops.Reduce(ops.ReduceMax, in(tensor.F16, lone, 2, n), 1), cycle(-inf, nan))
	}
	for name, order := range map[string][]int{"batch norm": {0, 1, 2, 3}, "batch norm, channels last": {0, 2, 3, 1}} {
		expect(name, ops.Apply(&ops.BatchNormOp{
			X: in(tensor.F32, offset, 6, 8, 56, 56).Ordered(order...), Scale: in(tensor.F32, one, 1, 8, 1, 1),
			Bias: in(tensor.F32, zero, 1, 8, 1, 1), Epsilon: g.Scalar(1e-5),
		}).Y, cycle(unit, -unit))
	}
	expect("tanh GELU", ops.Pointwise(ops.ModeGELUTanh, in(tensor.F16, cycle(100, -100), 512)), cycle(100, 0))
	expect("GELU", ops.Pointwise(ops.ModeGELU, in(tensor.F32, cycle(100, -100, 0x1p127, -0x1p127, inf, nan, 0), 511)),
		cycle(100, 0, 0x1p127, 0, inf, nan, 0))
	expect("relu", ops.ReLU(in(tensor.BF16, cycle(nan, -inf, inf), 513)), cycle(nan, 0, inf))

	taps := []float64{1, 2, 1, 2, 1, 2, 1, 1}
	strided := ops.ConvParams{PrePadding: []int{1, 1}, PostPadding: []int{1, 1}, Stride: []int{2, 2}}
	expect("stride phases", ops.Apply(&ops.ConvDataGradOp{
		DY: in(tensor.F16, one, 1, 8, 4, 4), W: in(tensor.F16, one, 8, 8, 3, 3), DX: ops.WithDims(1, 8, 8, 8),
		ConvParams: strided,
	}).DX, func(i int) float64 { return 8 * taps[i/8%8] * taps[i%8] })

	positive := cycle(3, 0.5, 7)
	lengthOne := in(tensor.F32, positive, 5, 1, 3, 1)
	for mode := ops.ReduceAdd; mode <= ops.ReduceMulNoZeros; mode++ {
		expect(fmt.Sprint(mode, " over axes of length 1"), ops.Reduce(mode, lengthOne, 1, 3), positive)
	}

	compare := func(t *testing.T, outputs arrays, err error) {
		require.NoError(t, err)
		for name, at := range want {
			for i, got := range tensor.Values[float64](outputs[name]) {
				if w := at(i); got != w && math.IsNaN(got) != math.IsNaN(w) || math.Abs(got-w) > 2e-6 {
					t.Errorf("%s: element %d is %v, not %v", name, i, got, w)
					break
				}
			}
		}
	}
	exact, err := verify.Reference(t.Context(), g, inputs)
	compare(t, exact, err)
	inTurns(t, "edges", 5, func(t *testing.T, device string) {
		outputs, err := compile(t, g, device).Run(inputs)
		compare(t, outputs, err)
	})
}

// Verification moves each buffer by its alignment, and fails if a gap is written.
func TestGapsAndAlignment(t *testing.T) {
	b := newBatch("gaps", tensor.BF16)
	for i, pitch := range []int{46, 128} {
		in := func(dims ...int) *ops.Tensor {
			x := b.in(dims...)
			x.Alignment = []int{2, 16}[i]
			return x
		}
		image := ops.Conv(in(1, 8, 5, 46), in(8, 8, 3, 3), ops.Padded(1, 1))
		attended := ops.Apply(&ops.AttentionOp{Q: in(1, 8, 5, 46), K: in(1, 8, 9, 46), V: in(1, 8, 9, 46)}).O
		for _, y := range []*ops.Tensor{
			ops.ReLU(in(1, 8, 5, 46)), ops.Softmax(in(1, 8, 5, 46)), ops.MatMul(in(1, 8, 5, 64), in(1, 1, 64, 46)),
			image, attended,
		} {
			b.out(y).As(tensor.BF16).Strided(40*pitch, 5*pitch, pitch, 1).Alignment = []int{2, 16}[i]
		}
	}
	checkInTurns(t, 3, []*ops.Graph{b.Graph})
}

func TestTheStrideOfAnAxisOfLengthOneChangesNothing(t *testing.T) {
	t.Parallel()
	graphs := workloads(t, "small")
	for seed := range 150 {
		graphs = append(graphs, testkit.Graphs().Example(seed))
	}
	odd := []int{0, 1, 3, -1, 1 << 33, math.MaxInt64, math.MinInt64}
	for i, g := range graphs {
		arch := append([]string{"host", "sm_90"}, testkit.AMDChips...)[i%6]
		g, err := g.Finalize()
		require.NoError(t, err)
		want, err := build.Schedule(g, arch, jit.HIP)
		require.NoError(t, err)
		for j, x := range g.Tensors {
			for axis, n := range x.Dims {
				if n == 1 && x.Ragged == nil && len(x.Strides) > 0 {
					x.Strides[axis] = odd[(i+j+axis)%len(odd)]
				}
			}
		}
		got, err := build.Schedule(g, arch, jit.HIP)
		require.NoError(t, err, "%v", g)
		require.Equal(t, want.Source(), got.Source(), "%v", g)
		p := got.Plan()
		p.Code = []byte{1}
		require.NoError(t, p.Check())
	}
}

func TestADimensionOfZeroIsRefused(t *testing.T) {
	for _, g := range workloads(t, "small") {
		for _, p := range g.Ports() {
			whole := slices.Clone(p.Dims)
			for _, axis := range num.Range(0, len(whole)) {
				p.Dims[axis] = 0
				_, err := hipdnn.Compile(t.Context(), g)
				assert.Regexp(t, "each at least 1|must have (the input's )?dims|does not broadcast",
					err, "%s: %s", g.Name, p.Key)
				copy(p.Dims, whole)
			}
		}
	}
}
