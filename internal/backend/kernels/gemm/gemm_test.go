package gemm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir/kernel"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/kerneltest"
)

func linear(m, n, k int) *ops.Graph {
	g := ops.NewGraph("linear")
	product := ops.MatMul(g.Input("x", tensor.BF16, m, k), g.Input("w", tensor.BF16, k, n))
	g.Output("y", ops.ReLU(ops.Add(product, g.Input("bias", tensor.BF16, n))))
	return g
}

func TestGolden(t *testing.T) {
	kerneltest.Golden(t, linear(4096, 4096, 1024), "gfx942", "gfx950", "gfx1201", "sm_80", "sm_90")
}

func TestALargeGEMMOnHopperIsPersistentAndLoadsByTMA(t *testing.T) {
	chip, kernels := kerneltest.Schedule(t, linear(8192, 8192, 1024), "sm_90")
	require.Len(t, kernels, 1)
	k := kernels[0]
	assert.Equal(t, chip.ComputeUnits, k.Blocks.Int())
	assert.Len(t, kernel.Statements[*kernel.WarpSpecialize](k), 1)
	assert.NotEmpty(t, kernel.Statements[*kernel.TMALoad](k))
	assert.Empty(t, kernel.Statements[*kernel.AsyncCommit](k))
}

func TestFewTilesWithALongKAreSplit(t *testing.T) {
	for _, arch := range []string{"gfx942", "gfx1201", "sm_90"} {
		chip, kernels := kerneltest.Schedule(t, linear(256, 256, 1<<16), arch)
		require.Len(t, kernels, 2, arch)
		assert.GreaterOrEqual(t, kernels[0].Blocks.Int(), chip.ComputeUnits*3/4, arch)
	}
}
