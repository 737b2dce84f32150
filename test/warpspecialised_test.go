package test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/ir/kernel"
	"hipdnn/ir/tunable"
	"hipdnn/ops"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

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
		if len(picked) > 0 {
			require.True(t, slices.ContainsFunc(u.Kernels, func(k *kernel.Kernel) bool {
				return k.WarpGroups > 0
			}), option)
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
	} {
		t.Run(option, func(t *testing.T) {
			t.Parallel()
			require.NoError(t, verifyUnit(t, b.Graph, onFourUnits(t, b.Graph, option)))
		})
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

func TestLargeProductsOfNarrowFloatsAreWidenedForWGMMA(t *testing.T) {
	fp8, int4 := newBatch("fp8", tensor.F8E4M3), newBatch("int4", tensor.BF16)
	fp8.out(fp8.linear(fp8.in(2048, 4096), fp8.in(4096, 4096))).As(tensor.BF16)
	int4.out(int4.linear(int4.in(1024, 4096), int4.narrow(tensor.I4, int4.kind, 4096, 4096, 128)))
	for _, b := range []batch{fp8, int4} {
		for _, u := range schedules(t, b.Graph) {
			assert.Equal(t, u.Chip.TMA, u.Module.WorkspaceBytes() >= 2*4096*4096, "%s on %s", b.Name, u.Arch)
			assert.Equal(t, u.Chip.TMA, u.Kernels[len(u.Kernels)-1].WarpGroups > 0, "%s on %s", b.Name, u.Arch)
		}
	}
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
