package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir/kernel"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
)

func hasHalo(k *kernel.Kernel) bool {
	return strings.Contains(k.Summary, "Each tile of the padded image")
}

// haloGraphs each have a convolution with few filters, in several tiles whose rows wrap round those of the image.
func haloGraphs() (graphs []*ops.Graph) {
	forward := func(name string, x, w []int, p ops.ConvParams) {
		b := newBatch(name, tensor.BF16)
		y := ops.Conv(b.in(x...).ChannelsLast(), b.in(w...).ChannelsLast(), p)
		b.out(ops.Add(y, b.in(y.Dims...).ChannelsLast())).ChannelsLast()
		graphs = append(graphs, b.Graph)
	}
	forward("padded", []int{3, 64, 11, 29}, []int{32, 64, 3, 3}, ops.Padded(1, 1))
	forward("unpadded", []int{2, 64, 13, 45}, []int{32, 64, 3, 3}, ops.ConvParams{})
	forward("one image of odd channels", []int{1, 96, 31, 37}, []int{24, 96, 3, 3}, ops.Padded(1, 1))
	forward("dilated, flipped and lopsided", []int{2, 64, 19, 47}, []int{32, 64, 2, 3}, ops.ConvParams{
		PrePadding: []int{0, 3}, PostPadding: []int{1, 1}, Stride: []int{2, 1}, Dilation: []int{1, 2},
		Mode: ops.Convolution,
	})
	forward("more padding than taps", []int{2, 192, 13, 41}, []int{32, 192, 1, 3}, ops.Padded(0, 4))
	forward("groups", []int{2, 128, 13, 33}, []int{64, 64, 3, 3}, ops.Padded(1, 1))
	forward("five taps on a line", []int{3, 128, 333}, []int{32, 128, 5}, ops.Padded(2))
	forward("a volume", []int{1, 64, 5, 6, 31}, []int{32, 64, 3, 3, 3}, ops.Padded(1, 1, 1))

	b := newBatch("run-time sizes", tensor.F16)
	x := b.in(b.Dim("batch", 0, 3), 64, b.Dim("height", 1, 21), b.Dim("width", 1, 40)).ChannelsLast()
	b.out(ops.Conv(x, b.in(32, 64, 3, 3).ChannelsLast(), ops.Padded(1, 1))).ChannelsLast()
	return append(graphs, b.Graph)
}

func checkHalo(t *testing.T, g *ops.Graph, archs ...string) {
	onOneOf(t, g.Name, archs, 1, func(t *testing.T, arch string) {
		u := onFewUnits(t, g, arch, 4)
		require.True(t, slices.ContainsFunc(u.Kernels, hasHalo), u.Kernels[0].Summary)
		require.NoError(t, verifyUnit(t, g, u))
	})
}

func TestOneTileOfAnImageServesARowOfTaps(t *testing.T) {
	t.Parallel()
	for _, g := range haloGraphs() {
		checkHalo(t, g, "gfx942", "gfx950", "gfx1100", "gfx1201", "sm_90")
	}
	wide := newBatch("a ping-pong", tensor.BF16)
	wide.out(ops.Conv(wide.in(2, 64, 12, 30).ChannelsLast(), wide.in(256, 64, 3, 3).ChannelsLast(), ops.Padded(1, 1)))
	assert.Contains(t, onFewUnits(t, wide.Graph, "gfx942", 4).Kernels[0].Summary, "ping-pong")
	checkHalo(t, wide.Graph, "gfx942")
	b := newBatch("a data gradient", tensor.F16)
	b.out(ops.Apply(&ops.ConvDataGradOp{
		DY: b.in(3, 64, 11, 30).ChannelsLast(), W: b.in(64, 32, 3, 3).ChannelsLast(), DX: ops.WithDims(3, 32, 11, 30),
		ConvParams: ops.Padded(1, 1),
	}).DX).ChannelsLast()
	checkHalo(t, b.Graph, "gfx942", "gfx950", "sm_90")
}

func TestLoopCountsShowThatAHaloSavesLoads(t *testing.T) {
	t.Parallel()
	const mostGlobal, mostVector = 0.1, 0.5 // a plain 256 x 64 tile takes 0.16 loads for each product
	for _, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
		found := mainloops(t, amdPath{chip: "gfx942", graph: workload(t, "full", "conv3d")}, backend)
		require.Len(t, found, 1)
		assert.LessOrEqual(t, found[0].Global, mostGlobal)
		assert.LessOrEqual(t, found[0].Vector, mostVector)
		assert.GreaterOrEqual(t, found[0].wavesPerSIMD, 2)
	}
}

func TestTMAPadsChannelsThatFillNoPanel(t *testing.T) {
	t.Parallel()
	b := newBatch("odd channels", tensor.BF16)
	x, dy := b.in(3, 88, 14, 15).ChannelsLast(), b.in(3, 128, 14, 15).ChannelsLast()
	op := &ops.ConvFilterGradOp{X: x, DY: dy, DW: ops.WithDims(128, 88, 3, 3), ConvParams: ops.Padded(1, 1)}
	b.out(ops.Apply(op).DW).ChannelsLast()
	b.out(ops.Conv(b.in(2, 120, 15, 17).ChannelsLast(), b.in(64, 120, 3, 3).ChannelsLast(), ops.Padded(1, 1))).
		ChannelsLast()
	u := onFewUnits(t, b.Graph, "sm_90", 4)
	for _, k := range u.Kernels {
		assert.Empty(t, kernel.Statements[*kernel.AsyncCommit](k), k.Summary)
		assert.NotRegexp(t, `N=792|K=1080`, k.Summary)
	}
	require.NoError(t, verifyUnit(t, b.Graph, u))
}
