package test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
)

func narrowProduct(codes tensor.Type, m, k, n int) *ops.Graph {
	b := newBatch(fmt.Sprintf("%v_%d_%d_%d", codes, m, k, n), tensor.BF16)
	b.IOType = b.kind
	b.out(b.linear(b.in(m, k), b.narrow(codes, b.kind, n, k, 128)))
	return b.Graph
}

// Each of these was the fastest of its alternatives on an H100.
func TestTilesForNarrowWeights(t *testing.T) {
	t.Parallel()
	gate := newBatch("gate", tensor.BF16)
	x := gate.in(16, 4096)
	project := func() *ops.Tensor { return gate.linear(x, gate.narrow(tensor.I4, gate.kind, 14336, 4096, 128)) }
	gate.out(ops.Mul(ops.Swish(project()), project()))
	for want, g := range map[string]*ops.Graph{
		"144 x 128 x 128 in 4 stages": narrowProduct(tensor.I4, 806, 3072, 2688),
		"112 x 192 x 128 in 4 stages": narrowProduct(tensor.I4, 200, 4096, 11008),
		"160 x 192 x 128 in 3 stages": narrowProduct(tensor.I4, 1024, 4096, 14336),
		"32 x 128 x 256 in 4 stages":  narrowProduct(tensor.I4, 32, 4096, 14336),
		"8 x 16 x 1024 over 4 waves":  narrowProduct(tensor.I4, 5, 1280, 6912),
		"8 x 16 x 2048 over 8 waves":  narrowProduct(tensor.I4, 4, 7168, 6144),
		"16 x 64 x 2048 over 8 waves": narrowProduct(tensor.I4, 16, 4096, 14336),
		"16 x 16 x 1024 over 4 waves": gate.Graph,
	} {
		u, err := build.Schedule(g, "sm_90", jit.HIP)
		require.NoError(t, err)
		assert.Contains(t, u.Kernels[0].Summary, want)
	}
}

func TestStagesOfNarrowWeightsFitAtEveryHeight(t *testing.T) {
	t.Parallel()
	for _, codes := range []tensor.Type{tensor.I4, tensor.I8} {
		for rows := 17; rows < 540; rows += 29 {
			u, err := build.Schedule(narrowProduct(codes, rows, 2048, 192*132), "sm_90", jit.HIP)
			require.NoError(t, err)
			assert.NoError(t, u.Kernels[0].Verify(u.Chip), u.Kernels[0].Summary)
		}
	}
}

func TestThreeConsumersConvertNarrowWeights(t *testing.T) {
	t.Parallel()
	for _, codes := range []tensor.Type{tensor.I4, tensor.F4E2M1} {
		b := newBatch(fmt.Sprint(codes), tensor.BF16)
		b.out(ops.Add(b.linear(b.in(210, 672), b.narrow(codes, b.kind, 376, 672, 32)), b.in(376)))
		u := onFewUnits(t, b.Graph, "sm_90", 2)
		assert.Contains(t, u.Kernels[0].Summary, "112 x 192 x 128")
		assert.NoError(t, verifyUnit(t, b.Graph, u))
	}
}

// Column j of the weights starts with the j-th code, and has the j-th scale. A picks out that first weight.
func TestEveryFP4CodeDequantisesExactly(t *testing.T) {
	const codeCount, length = 16, 512
	values := []float64{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}
	g, inputs, want := ops.NewGraph("exact"), arrays{}, map[string][]float64{}
	input := knownInputs(g, inputs)
	for _, c := range []struct {
		kind, scaleType tensor.Type
		scales          []float64
	}{
		{tensor.F16, tensor.F16, []float64{0.0371, -7.3, 1000}},
		{tensor.BF16, tensor.BF16, []float64{0.0371, -7.3, 1e30}},
		{tensor.BF16, tensor.F8E8M0, []float64{0x1p-125, 1, 0x1p127, math.NaN()}},
	} {
		name, columns := fmt.Sprint(c.kind, "_by_", c.scaleType), codeCount*len(c.scales)
		first, codes, scales := make([]float64, length), make([]float64, columns*length), make([]float64, columns)
		first[0] = 1
		for j := range columns {
			codes[j*length], scales[j] = values[j%codeCount], c.scaleType.Round(c.scales[j/codeCount])
			want[name] = append(want[name], c.kind.Round(codes[j*length]*scales[j])+0)
		}
		stored := input(tensor.F4E2M1, codes, columns, length)
		w := ops.Dequantize(stored, input(c.scaleType, scales, columns, 1), length)
		g.Output(name, ops.MatMul(input(c.kind, first, 1, length), ops.Transpose(w.As(c.kind), 1, 0))).As(tensor.F32)
	}
	t.Parallel()
	u, err := build.Schedule(g, "sm_90", jit.HIP)
	require.NoError(t, err)
	assert.NotContains(t, u.Source(), "8.507059e+37f", "no code is converted alone, as a float")
	for _, device := range []string{"host:sm_90", "host:gfx942"} {
		got, err := compile(t, g, device).Run(inputs)
		require.NoError(t, err)
		for name, values := range want {
			assert.Equal(t, fmt.Sprint(values), fmt.Sprint(tensor.Values[float64](got[name])), "%s on %s", name, device)
		}
	}
}
