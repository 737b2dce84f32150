package test

import (
	"slices"
	"testing"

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
