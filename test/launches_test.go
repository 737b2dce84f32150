package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/ir"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// denseBlock has so many layers, each of which reads the results of all before it.
func (b batch) denseBlock(images, side, layers, growth int) *ops.Tensor {
	conv := func(x *ops.Tensor, filters int) *ops.Tensor {
		return ops.Conv(x, b.in(filters, x.Dims[1], 1, 1).ChannelsLast(), ops.ConvParams{}).As(b.kind)
	}
	features := []*ops.Tensor{conv(b.in(images, 8, side, side).ChannelsLast(), 2*growth)}
	all := func() *ops.Tensor { return ops.Concat(1, features[0], features[1:]...) }
	for range layers {
		x := all()
		features = append(features, conv(ops.ReLU(ops.Mul(x, b.in(1, x.Dims[1], 1, 1))), growth))
	}
	return ops.Mean(all(), 2, 3)
}

func assembledGraphs() []*ops.Graph {
	b := newBatch("assembled", tensor.F16)
	b.out(b.denseBlock(2, 5, 3, 8))
	x := b.in(5, 24)
	heads := ops.Transpose(ops.Reshape(ops.MatMul(x, b.in(24, 30)), 5, 3, 10), 1, 0, 2)
	joined := b.out(ops.Concat(1, b.in(3, 7, 10), heads))
	b.out(ops.Sum(joined, 1))
	sum := ops.Sum(x, 1)
	b.out(ops.Exp(ops.Concat(1, sum, ops.MatMul(x, b.in(24, 3)).As(tensor.F32), sum)))

	moved := newBatch("moved_epilogues", tensor.F16)
	moved.out(moved.convNeXtBlock(moved.convNeXtBlock(moved.in(2, 8, 9, 9).ChannelsLast())))
	windows := ops.Reshape(ops.MatMul(moved.in(2*3*2*4, 16), moved.in(16, 8)), 2, 3, 2, 4, 8)
	image := ops.Reshape(ops.Transpose(windows, 0, 2, 1, 3, 4), 4, 12, 8)
	moved.out(ops.Tanh(ops.Add(image, moved.in(4, 12, 8))))
	return []*ops.Graph{b.Graph, moved.Graph}
}

func TestConcatenationsAndEpiloguesBehindViews(t *testing.T) { check(t, assembledGraphs()...) }

func TestADenseBlockWritesEachResultOnce(t *testing.T) {
	const layers = 24
	b := newBatch("dense", tensor.F16)
	b.out(b.denseBlock(16, 14, layers, 32))
	for _, u := range schedules(t, b.Graph) {
		assembled := slices.DeleteFunc(slices.Clone(u.Module.Buffers), func(b *ir.Buffer) bool { return !b.Assembled })
		require.Len(t, assembled, 1, u.Arch)
		assert.Equal(t, 1, assembled[0].Strides[1].Int(), "the channels stay last")
		stores := 0
		for _, f := range u.Module.Funcs {
			stores += len(f.Accesses(ir.OpStore, assembled[0]))
			assert.LessOrEqual(t, len(f.Accesses(ir.OpLoad, assembled[0])), 1)
		}
		assert.Equal(t, layers+1, stores, u.Arch)
		assert.NotContains(t, u.Module.String(), "select")
	}
}

// convNeXtBlock goes from images with their channels last to rows and back, as PyTorch exports it.
func (b batch) convNeXtBlock(x *ops.Tensor) *ops.Tensor {
	channels := x.Dims[1]
	rows := ops.Transpose(ops.Conv(x, b.in(channels, 1, 7, 7).Ordered(2, 3, 1, 0), ops.Padded(3, 3)), 0, 2, 3, 1)
	rows = ops.MatMul(ops.LayerNorm(rows, b.in(channels), b.in(channels), 1e-6).As(b.kind), b.in(channels, channels))
	return ops.Add(ops.Mul(ops.Transpose(rows, 0, 3, 1, 2), b.in(channels, 1, 1)), x).As(b.kind)
}

func TestResidualsAfterTransposesJoinTheEpilogue(t *testing.T) {
	const blocks = 6
	b := newBatch("convnext", tensor.F16)
	x := b.in(16, 96, 56, 56).ChannelsLast()
	for range blocks {
		x = b.convNeXtBlock(x)
	}
	b.out(x).ChannelsLast()
	for _, u := range schedules(t, b.Graph) {
		require.Len(t, u.Kernels, 3*blocks, u.Arch)
		for block := range blocks {
			depthwise := u.Kernels[3*block]
			assert.Contains(t, depthwise.Summary, "Slides a window", u.Arch)
			assert.Len(t, depthwise.Params, 3, "its image is one tensor")
		}
	}
}

func TestBroadcastCosinesAreComputedOnce(t *testing.T) {
	b := newBatch("rotary", tensor.BF16)
	cosines := ops.Math(ops.FuncCos, b.in(512, 1, 64).As(tensor.F32), nil)
	x := b.in(8, 512, 32, 64)
	for range 3 {
		x = ops.MatMul(ops.Mul(x, cosines).As(b.kind), b.in(64, 64)).As(b.kind)
	}
	b.out(x)
	for _, u := range schedules(t, b.Graph) {
		assert.Equal(t, 1, strings.Count(u.Module.String(), "= cos "), u.Arch)
	}
}

func TestASquareOfMergedSplitsIsNotStored(t *testing.T) {
	b := newBatch("squares", tensor.BF16)
	x := ops.Add(ops.MatMul(b.in(128, 8192), b.in(8192, 1024)), b.in(128, 1024)).As(b.kind)
	b.out(ops.RMSNorm(x, b.in(1024), 1e-5))
	for _, u := range schedules(t, b.Graph) {
		for _, temporary := range temporariesOf(u, 1) {
			holdsSplits := len(temporary.Dims) == 3
			assert.True(t, temporary.Type == b.kind || holdsSplits, u.Arch)
		}
	}
}

func TestStridePhasesShareALaunch(t *testing.T) {
	for _, arch := range []string{"gfx942", "gfx950", "gfx1201", "sm_90"} {
		u, err := build.Schedule(workload(t, "full", "conv_dgrad"), arch, jit.HIP)
		require.NoError(t, err)
		require.Len(t, u.Kernels, 1, arch)
		assert.True(t, strings.HasPrefix(u.Kernels[0].Summary, "4 subkernels"), u.Kernels[0].Summary)
	}
}

func TestTheHalvesOfAttentionsBackwardPassShareALaunch(t *testing.T) {
	t.Parallel()
	for _, arch := range []string{"gfx942", "gfx950", "gfx1100", "sm_90"} {
		u, err := build.Schedule(workload(t, "full", "attn_bwd"), arch, jit.HIP)
		require.NoError(t, err)
		require.Len(t, u.Kernels, 2, "the other sums dO·O, on %s", arch)

		small := attentionOfSize(tensor.F16, 1, 150, 64, true, true)
		if arch == "gfx950" || arch == "sm_90" {
			u = onFewUnits(t, small, arch, 4)
			assert.Contains(t, u.Kernels[1].Summary, "2 subkernels", arch)
			require.NoError(t, verifyUnit(t, small, u))
		}
	}
}

func TestSmallGatesShareLaunchesWithinTheLimitOnTensorMaps(t *testing.T) {
	t.Parallel()
	b := newBatch("gates", tensor.BF16)
	for i := range 8 {
		x := b.in(70+i, 64)
		b.out(ops.Mul(b.linear(x, b.in(40, 64)), b.linear(x, b.in(40, 64))))
	}
	u := onFewUnits(t, b.Graph, "sm_90", 16)
	assert.Len(t, u.Kernels, 2, "each gate has three tensor maps")
	require.NoError(t, verifyUnit(t, b.Graph, u))
}

func TestExpertsTakeTwoLaunchesAndNoCopy(t *testing.T) {
	for _, rows := range []int{32, 128, 16384} {
		for _, mode := range []ops.Routing{ops.RouteNone, ops.RouteGather, ops.RouteScatter} {
			b := newBatch("experts", tensor.BF16)
			ints := func(count int) *ops.Tensor { return b.in(count).As(tensor.I32) }
			op := &ops.GroupedMatMulOp{
				Token: b.in(1, rows, 2048), Weight: b.in(64, 2048, 1536).Ordered(0, 2, 1), Offsets: ints(64),
				Mode: mode,
			}
			if mode != ops.RouteNone {
				op.TokenIndex = ints(rows)
			}
			if mode == ops.RouteScatter {
				op.TokenKs, op.TopK = ints(rows), 8
			}
			b.out(ops.Apply(op).Output)
			for _, u := range schedules(t, b.Graph) {
				assert.Equal(t, 2, launchesInPlace(u), "%d rows by %v on %s", rows, mode, u.Arch)
				assert.Less(t, u.Module.WorkspaceBytes(), 1<<17)
			}
		}
	}
}

func TestOfRowsScatteredToOnePlaceOneWinsWhole(t *testing.T) {
	const rows, columns = 40, 600
	g := ops.NewGraph("rivals")
	g.Output("y", ops.Apply(&ops.GroupedMatMulOp{
		Token: g.Input("x", tensor.F32, 1, rows, 1), Weight: g.Input("w", tensor.F32, 2, 1, columns),
		Offsets: g.Input("offsets", tensor.I32, 2), TokenIndex: g.Input("tokens", tensor.I32, rows),
		TokenKs: g.Input("ks", tensor.I32, rows), TopK: 1, Mode: ops.RouteScatter,
	}).Output)
	x := make([]int, rows)
	for i := range x {
		x[i] = i + 1
	}
	t.Parallel()
	inTurns(t, "rivals", 5, func(t *testing.T, device string) {
		got, err := compile(t, g, device).Run(arrays{
			"x": tensor.From(tensor.F32, x, 1, rows, 1), "offsets": tensor.From(tensor.I32, []int{3, 20}),
			"w":      tensor.From(tensor.F32, slices.Repeat([]int{1}, 2*columns), 2, 1, columns),
			"tokens": tensor.From(tensor.I32, make([]int, rows)), "ks": tensor.From(tensor.I32, make([]int, rows)),
		})
		require.NoError(t, err)
		y := tensor.Values[int](got["y"])
		assert.Greater(t, y[0], 3, "the first three rows lie in no group")
		assert.Equal(t, slices.Concat(slices.Repeat(y[:1], columns), make([]int, (rows-1)*columns)), y)
	})
}

func TestSmallIndependentKernelsShareLaunches(t *testing.T) {
	b := newBatch("updates", tensor.F32)
	for i := range 8 {
		weights := b.in(100 + i)
		b.out(ops.Sub(weights, b.in(100+i))).Replacing(weights)
	}
	for _, u := range schedules(t, b.Graph) {
		assert.Len(t, u.Kernels, 1, u.Arch)
	}
	checkOn(t, b.Graph, "host")
}
