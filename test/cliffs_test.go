package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// mechanism is a graph that is just large enough for one, and words from the source that shows it.
type mechanism struct {
	graph *ops.Graph
	shows string
}

func filterGradient(kind tensor.Type, image []int, perGroup, taps, stride int) *ops.Graph {
	b := newBatch(fmt.Sprintf("wgrad_%v_%d_%d_%d", kind, perGroup, taps, stride), kind)
	p := ops.Padded(taps/2, taps/2)
	p.Stride = []int{stride, stride}
	x, filters := b.in(image...).ChannelsLast(), []int{image[1], perGroup, taps, taps}
	dy := b.in(image[0], image[1], (image[2]-1)/stride+1, (image[3]-1)/stride+1).ChannelsLast()
	b.out(ops.Apply(&ops.ConvFilterGradOp{X: x, DY: dy, DW: ops.WithDims(filters...), ConvParams: p}).DW)
	return b.Graph
}

func oddTransposes() *ops.Graph {
	b := newBatch("odd_transposes", tensor.F16)
	b.out(ops.Transpose(b.in(131, 77), 1, 0))
	b.out(ops.Add(b.in(3, 45, 67).Ordered(0, 2, 1),
		ops.Mul(b.in(3, 45, 67).As(tensor.F64).Ordered(0, 2, 1), b.in(67)))).
		Ordered(0, 1, 2)
	b.out(ops.Sub(b.in(64, 99).As(tensor.I8).Ordered(1, 0), b.in(64, 99).As(tensor.I8))).As(tensor.I8).Ordered(0, 1)
	b.out(ops.Transpose(b.in(b.Dim("rows", 0, 300), 33), 1, 0))
	return b.Graph
}

// oddFloatTranspose reads whole vectors, and would write runs of one sector's length that each lie in two.
func oddFloatTranspose() *ops.Graph {
	b := newBatch("odd_float_transpose", tensor.F32)
	b.out(ops.Transpose(b.in(301, 128), 1, 0))
	return b.Graph
}

// thinFilterGradient has few filters. With its channels first and one image, no axis of K can become contiguous.
func thinFilterGradient() *ops.Graph {
	b := newBatch("thin_wgrad", tensor.F16)
	p := ops.ConvParams{PrePadding: []int{3, 0}, PostPadding: []int{1, 2}, Dilation: []int{2, 1}, Mode: ops.Convolution}
	op := &ops.ConvFilterGradOp{X: b.in(1, 400, 55, 57), DY: b.in(1, 24, 55, 57), ConvParams: p}
	op.DW = ops.WithDims(24, 400, 3, 3)
	b.out(ops.Apply(op).DW)
	return b.Graph
}

func oddPlanes() *ops.Graph {
	b := newBatch("odd_planes", tensor.F16)
	b.out(ops.Add(ops.Mul(b.in(4, 6, 5, 7), b.in(6, 1, 1).As(tensor.F32)), b.in(4, 1, 1, 1)))
	return b.Graph
}

func oddWeightGradient() *ops.Graph {
	b := newBatch("odd_wgrad", tensor.BF16)
	b.out(ops.Add(ops.MatMul(b.in(331, 3200).Ordered(1, 0), b.in(3200, 264)), b.in(264)))
	return b.Graph
}

func mechanisms() []mechanism {
	return []mechanism{
		{oddTransposes(), "through shared memory"},
		{oddFloatTranspose(), "through shared memory"},
		{thinFilterGradient(), "GEMM of M=216, N=400"},
		{oddPlanes(), "_ends_regs"},
		{oddWeightGradient(), "GEMM of M=336"},
		{filterGradient(tensor.F16, []int{7, 72, 29, 26}, 1, 7, 1), "outputs, 7 x "},
		{filterGradient(tensor.F32, []int{20, 256, 41, 41}, 1, 3, 1), "outputs, 3 x "},
		{filterGradient(tensor.BF16, []int{9, 200, 51, 45}, 1, 5, 2), "outputs, 5 x "},
		{filterGradient(tensor.F16, []int{9, 96, 35, 35}, 8, 3, 1), "GEMM of M=32, N=288"},
	}
}

func TestMechanismsAreTaken(t *testing.T) {
	t.Parallel()
	for _, m := range mechanisms() {
		for _, arch := range []string{"gfx942", "gfx1201", "sm_90"} {
			u, err := build.Schedule(m.graph, arch, jit.HIP)
			require.NoError(t, err)
			for _, k := range u.Distinct() {
				require.NoError(t, k.Verify(u.Chip))
			}
			assert.True(t, strings.Contains(u.Source(), m.shows), "%s on %s lacks %q", m.graph.Name, arch, m.shows)
		}
	}
	u, err := build.Schedule(matMul(tensor.F64, "kn", 256, 256, 64), "sm_90", jit.HIP)
	require.NoError(t, err)
	assert.Contains(t, u.Source(), "m16n8k8.row.col.f64")
}

func TestMechanismsAgreeWithTheReference(t *testing.T) {
	testkit.Slow(t)
	var graphs []*ops.Graph
	for _, m := range mechanisms() {
		graphs = append(graphs, m.graph)
	}
	checkInTurns(t, len(testkit.Devices()), graphs)
}
