package test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/num"
	"hipdnn/internal/driver/build"
	"hipdnn/ir/kernel"
	"hipdnn/ir/tunable"
	"hipdnn/ops"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// onFewUnits schedules a graph for a chip so small that it counts as large. It runs on the emulator, or if the tests
// are given an H100 and the chip is that, there.
func onFewUnits(t *testing.T, g *ops.Graph, arch string, units int) *build.Unit {
	t.Helper()
	chip, err := target.Lookup(arch)
	require.NoError(t, err)
	chip.ComputeUnits, chip.MemoryBytes = units, 4*chip.MemoryBytes
	u := &build.Unit{Arch: "host:" + arch, Backend: "hip", Chip: chip, Choices: &tunable.Choices{}}
	if arch == "sm_90" && slices.Contains(testkit.Devices(), "cuda") {
		u.Arch = arch
	}
	require.NoError(t, u.Schedule(g, nil))
	return u
}

// onFourUnits schedules a graph for a small Hopper, so that each workgroup has several tiles, with an option for every
// contraction.
func onFourUnits(t *testing.T, g *ops.Graph, option string) *build.Unit {
	t.Helper()
	chip, err := target.Lookup("sm_90")
	require.NoError(t, err)
	chip.ComputeUnits = 4
	picked := map[tunable.Problem]tunable.Option{}
	for range 2 { // the first finds the problems
		u := &build.Unit{Arch: "host:sm_90", Backend: "hip", Chip: chip, Choices: &tunable.Choices{Picked: picked}}
		require.NoError(t, u.Schedule(g, nil))
		if len(picked) > 0 || option == tunable.DefaultName {
			isSpecialized := func(k *kernel.Kernel) bool { return k.WarpGroups > 0 }
			require.True(t, slices.ContainsFunc(u.Kernels, isSpecialized), option)
			return u
		}
		for _, o := range u.Choices.Offered {
			if i := slices.IndexFunc(o.Options, func(o tunable.Option) bool { return o.String() == option }); i >= 0 {
				picked[o.Problem] = o.Options[i]
			}
		}
	}
	require.FailNow(t, "no such option", option)
	return nil
}

func TestTeams(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	b := newBatch("teams", tensor.BF16)
	b.out(ops.ReLU(ops.Add(ops.MatMul(b.in(3, 500, 136), b.in(3, 136, 264)), b.in(264))))
	b.out(ops.Conv(b.in(3, 24, 20, 21).ChannelsLast(), b.in(136, 24, 3, 3).ChannelsLast(), ops.Padded(1, 1))).
		ChannelsLast()
	x := b.in(700, 56).Ordered(1, 0)
	b.out(ops.Mul(ops.MatMul(x, b.in(56, 200)), ops.MatMul(x, b.in(56, 200)))).Ordered(1, 0)
	for _, option := range []string{
		"128 x 256 x 64, 8 waves, 4 stages, cooperative, multicast",
		"128 x 128 x 64, 8 waves, 6 stages, ping-pong, multicast",
		"64 x 256 x 64, 4 waves, 4 stages, ping-pong", "256 x 128 x 64, 8 waves, 4 stages, cooperative",
		"128 x 192 x 64, 8 waves, 4 stages, cooperative, multicast", "128 x 96 x 64, 8 waves, 6 stages, ping-pong",
		"128 x 160 x 64, 8 waves, 4 stages, cooperative", "64 x 64 x 64, 4 waves, 8 stages, ping-pong",
		"192 x 192 x 64, 12 waves, 4 stages, cooperative, multicast",
	} {
		t.Run(option, func(t *testing.T) {
			t.Parallel()
			require.NoError(t, verifyUnit(t, b.Graph, onFourUnits(t, b.Graph, option)))
		})
	}
}

func TestATransposedTileFitsRowsThatWouldLeaveARoundNearlyEmpty(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(b batch){
		"a bias": func(b batch) {
			b.out(ops.ReLU(ops.Add(b.linear(b.in(283, 1024), b.in(250, 1024)), b.in(250))))
		},
		"a residual": func(b batch) {
			b.out(ops.Add(ops.MatMul(b.in(141, 1088), b.in(1088, 512)), b.in(141, 512)))
		},
		"both operands across K": func(b batch) {
			b.out(ops.MatMul(b.in(152, 1024).Ordered(1, 0), b.in(1024, 760)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBatch(name, tensor.BF16)
			build(b)
			u := onFewUnits(t, b.Graph, "sm_90", 4)
			require.Contains(t, u.Kernels[0].Summary, "transposed")
			require.NoError(t, verifyUnit(t, b.Graph, u))
		})
	}
}

func TestAttentionNeitherLoadsNorMultipliesEmptyPanels(t *testing.T) {
	t.Parallel()
	for _, backward := range []bool{false, true} {
		g := attentionOfSize(tensor.BF16, 1, 60, 88, true, backward)
		u := onFewUnits(t, g, "sm_90", 4)
		assert.Contains(t, u.Source(), "m64n96k16")
		assert.NotContains(t, u.Source(), "m64n128k16")
		require.NoError(t, verifyUnit(t, g, u))
	}
}

func TestIntegerProductsUseWGMMAAndTMA(t *testing.T) {
	t.Parallel()
	b := newBatch("bytes", tensor.I8)
	b.IOType = tensor.I32
	b.out(ops.MatMul(b.in(520, 336), b.in(336, 136).As(tensor.U8).Ordered(1, 0)))
	b.Nodes[0].ComputeType = tensor.I32
	u := onFourUnits(t, b.Graph, "128 x 128 x 128, 8 waves, 6 stages, ping-pong")
	require.Contains(t, u.Source(), "m64n128k32.s32.s8.u8")
	require.Len(t, kernel.Statements[*kernel.TMALoad](u.Kernels[0]), 2)
	require.NoError(t, verifyUnit(t, b.Graph, u))
}

func TestHugeProductsOfNarrowOperandsAreWidenedForWGMMA(t *testing.T) {
	fp8, int4 := newBatch("fp8", tensor.F8E4M3), newBatch("int4", tensor.BF16)
	fp8.out(fp8.linear(fp8.in(2048, 4096), fp8.in(4096, 4096))).As(tensor.F32)
	int4.out(int4.linear(int4.in(8192, 4096), int4.narrow(tensor.I4, int4.kind, 4096, 4096, 128)))
	for _, b := range []batch{fp8, int4} {
		for _, u := range schedules(t, b.Graph) {
			assert.Equal(t, u.Chip.TMA, u.Module.WorkspaceBytes() >= 2*4096*4096, "%s on %s", b.Name, u.Arch)
			assert.Equal(t, u.Chip.TMA, u.Kernels[len(u.Kernels)-1].WarpGroups > 0, "%s on %s", b.Name, u.Arch)
		}
	}
}

func TestConsumersConvertNarrowWeights(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(b batch){
		"int4": func(b batch) { b.out(b.linear(b.in(300, 448), b.narrow(tensor.I4, b.kind, 264, 448, 64))) },
		"a gate with zero points": func(b batch) {
			x := b.in(40, 384)
			project := func() *ops.Tensor { return b.linear(x, b.withZeroPoints(tensor.U8, 328, 384, 128)) }
			b.out(ops.Mul(project(), project()))
		},
		"fp8, run-time rows and a short last step": func(b batch) {
			b.out(b.linear(b.in(b.Dim("rows", 33, 200), 352), b.narrow(tensor.F8E4M3, tensor.F32, 256, 352, 32)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBatch(name, tensor.BF16)
			build(b)
			u := onFewUnits(t, b.Graph, "sm_90", 2)
			assert.Zero(t, u.Module.WorkspaceBytes())
			for _, k := range u.Kernels {
				assert.Positive(t, k.WarpGroups, k.Summary)
			}
			require.NoError(t, verifyUnit(t, b.Graph, u))
		})
	}
}

func TestPersistentStridePhasesShareTheComputeUnits(t *testing.T) {
	t.Parallel()
	b := newBatch("phases", tensor.F16)
	p := ops.Padded(1, 1)
	p.Stride = []int{2, 2}
	b.out(ops.Apply(&ops.ConvDataGradOp{
		DY: b.in(9, 128, 14, 14).ChannelsLast(), W: b.in(128, 72, 3, 3).ChannelsLast(), DX: ops.WithDims(9, 72, 28, 27),
		ConvParams: p,
	}).DX).ChannelsLast()
	u := onFewUnits(t, b.Graph, "sm_90", 7)
	require.Len(t, u.Kernels, 1)
	assert.Len(t, kernel.Statements[*kernel.WarpSpecialize](u.Kernels[0]), 4)
	assert.Equal(t, 7, u.Kernels[0].Blocks.Int())
	require.NoError(t, verifyUnit(t, b.Graph, u))
}

func TestEveryMissingSignalBetweenTeamsIsCaught(t *testing.T) {
	t.Parallel()
	b := newBatch("signals", tensor.BF16)
	b.out(ops.MatMul(b.in(1536, 448), b.in(448, 72)))
	const option = "128 x 128 x 64, 8 waves, 6 stages, ping-pong, multicast"
	for _, number := range []int{0, 2, 3} { // the other only keeps a workgroup from ending early
		u, count := onFourUnits(t, b.Graph, option), 0
		kernel.Walk(u.Kernels[0].Body, remove[*kernel.MBarrierWait](number, &count))
		require.Equal(t, 4, count)
		require.Error(t, verifyUnit(t, b.Graph, u), "wait %d", number)
	}
	require.NoError(t, verifyUnit(t, b.Graph, onFourUnits(t, b.Graph, option)))
}

func TestTMABringsOnlyTheRowsOfAShortMatrix(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind tensor.Type
		rows []int
	}{
		"fp8": {tensor.F8E4M3, []int{50}}, "halves": {tensor.F16, []int{37}}, "two axes": {tensor.BF16, []int{3, 7}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBatch(name, c.kind)
			b.out(b.linear(b.in(append(slices.Clone(c.rows), 512)...), b.in(264, 512))).As(tensor.BF16)
			u := onFewUnits(t, b.Graph, "sm_90", 4)
			box := kernel.Statements[*kernel.TMALoad](u.Kernels[0])[0].Src.TensorMap.Box
			assert.Equal(t, num.Product(c.rows), num.Product(box[1:]))
			require.NoError(t, verifyUnit(t, b.Graph, u))
		})
	}
}
