package test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/ir/kernel"
	"hipdnn/ops"
	"hipdnn/target"
	"hipdnn/tensor"
)

func TestAClusterReadsALongRowOnce(t *testing.T) {
	t.Parallel()
	for name, add := range map[string]func(b batch){
		"softmax": func(b batch) { b.out(ops.Softmax(b.in(3, 70000))) },
		"a sum and a maximum": func(b batch) {
			x := b.in(2, 100008)
			b.out(ops.Sum(x, 1))
			b.out(ops.Reduce(ops.ReduceMax, x, 1))
		},
		"run-time sizes": func(b batch) {
			b.out(ops.Softmax(b.in(b.Dim("rows", 0, 2), b.Dim("length", 66000, 150000))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBatch(name, tensor.F16)
			add(b)
			u := onFewUnits(t, b.Graph, "sm_90", 8)
			assert.Zero(t, u.Module.WorkspaceBytes())
			for _, k := range u.Kernels {
				assert.Greater(t, k.Cluster, 1, k.Summary)
			}
			require.NoError(t, verifyUnit(t, b.Graph, u))
		})
	}
}

func TestEveryMissingBarrierOfAClusterIsCaught(t *testing.T) {
	t.Parallel()
	b := newBatch("barriers", tensor.F16)
	b.out(ops.Sum(b.in(2, 70000), 1))
	for number := range 2 {
		u, count := onFewUnits(t, b.Graph, "sm_90", 8), 0
		u.Arch = "host:sm_90"
		kernel.Walk(u.Kernels[0].Body, remove[*kernel.ClusterBarrier](number, &count))
		require.Equal(t, 2, count)
		require.Error(t, verifyUnit(t, b.Graph, u), "barrier %d", number)
	}
}

func TestASecondPassOverALargeTensorStartsFromItsEnd(t *testing.T) {
	t.Parallel()
	b := newBatch("centred", tensor.F32)
	x := b.in(3000, 136)
	b.out(ops.Sub(x, ops.Mean(x, 0)))
	chip, err := target.Lookup("gfx942")
	require.NoError(t, err)
	chip.CacheBytes = 1 << 20
	u := &build.Unit{Arch: "host:gfx942", Backend: "hip", Chip: chip}
	require.NoError(t, u.Schedule(b.Graph, nil))
	funcs := u.Module.Funcs
	assert.False(t, funcs[0].Backwards)
	assert.True(t, funcs[len(funcs)-1].Backwards)
	require.NoError(t, verifyUnit(t, b.Graph, u))
}

func TestOneRowTimesAMatrixIsAReductionUnlessItIsNormalised(t *testing.T) {
	t.Parallel()
	plain, normalised := newBatch("plain", tensor.BF16), newBatch("normalised", tensor.BF16)
	x := plain.in(1, 1032)
	plain.out(ops.Mul(plain.linear(x, plain.in(100, 1032)), plain.linear(x, plain.in(100, 1032))))
	x = ops.RMSNorm(normalised.in(1, 1032), normalised.in(1032), 1e-5)
	normalised.out(normalised.linear(x, normalised.in(100, 1032)))
	for summary, g := range map[string]*ops.Graph{"Reduces 100 rows": plain.Graph, "GEMV": normalised.Graph} {
		for _, u := range schedules(t, g) {
			require.Len(t, u.Kernels, 1, u.Arch)
			assert.Contains(t, u.Kernels[0].Summary, summary, u.Arch)
		}
	}
	onEachDevice(t, func(t *testing.T, device string) { checkOn(t, plain.Graph, device) })
}

func TestALargeTransposeTakesWholeLinesThroughSharedMemory(t *testing.T) {
	t.Parallel()
	for arch, kind := range map[string]tensor.Type{"gfx942": tensor.F16, "sm_90": tensor.F32} {
		b := newBatch("lines", kind)
		b.out(ops.ReLU(b.in(33, 128, 8, 24))).ChannelsLast()
		u := onFewUnits(t, b.Graph, arch, 8)
		assert.Contains(t, u.Kernels[0].Summary, fmt.Sprintf("in tiles of %d x 128", 128/kind.Size()), arch)
		require.NoError(t, verifyUnit(t, b.Graph, u), arch)
	}
}

func TestALargeWorkgroupHoldsALongRow(t *testing.T) {
	t.Parallel()
	b := newBatch("long rows", tensor.F32)
	b.out(ops.RMSNorm(b.in(5, 15488), b.in(15488), 1e-5))
	for _, arch := range []string{"gfx942", "gfx1201", "sm_90"} {
		u := onFewUnits(t, b.Graph, arch, 2)
		assert.Equal(t, 2*u.Chip.MaxThreads, u.Kernels[0].Threads, arch)
		require.NoError(t, verifyUnit(t, b.Graph, u), arch)
	}
}

// The mean is far from zero, so a sum of plain squares would lose the variance.
func TestAMeanAndAVarianceShareOneReading(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		dims, order, axes []int
	}{
		"a batch norm":               {[]int{9, 72, 13, 11}, []int{0, 2, 3, 1}, []int{0, 2, 3}},
		"groups with channels last":  {[]int{1, 4, 6, 12001}, []int{0, 3, 1, 2}, []int{2, 3}},
		"groups with channels first": {[]int{1, 2, 3, 70001}, []int{0, 1, 2, 3}, []int{2, 3}},
	} {
		b := newBatch(name, tensor.F32)
		x := ops.Add(b.in(c.dims...).Ordered(c.order...), b.Scalar(1000))
		centred := ops.Sub(x, ops.Mean(x, c.axes...))
		b.out(ops.Mean(ops.Mul(centred, centred), c.axes...))
		for _, arch := range []string{"gfx942", "sm_90"} {
			u := onFewUnits(t, b.Graph, arch, 8)
			assert.Len(t, u.Kernels, 2, "%s on %s", name, arch)
			require.NoError(t, verifyUnit(t, b.Graph, u), "%s on %s", name, arch)
		}
	}
}
