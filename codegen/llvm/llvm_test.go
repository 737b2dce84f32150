package llvm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ops"
	"hipdnn/passes"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func source(t *testing.T, g *ops.Graph) string {
	t.Helper()
	chip, err := target.Lookup("gfx942")
	require.NoError(t, err)
	m, err := g.Lower()
	require.NoError(t, err)
	require.NoError(t, passes.Run(m, chip, nil))
	return Source(chip, schedule.Kernels(m, chip)...)
}

func TestGolden(t *testing.T) {
	g := ops.NewGraph("linear")
	g.Output("y",
		ops.Tanh(ops.MatMul(g.Input("x", tensor.F16, 16, 32), g.Input("w", tensor.F16, 32, 16).Ordered(1, 0))))
	testkit.Golden(t, "testdata/linear.ll", source(t, g))
}

func TestOffsetsWidenPastTwoToThe31(t *testing.T) {
	for rows, wide := range map[int]bool{1 << 20: false, 1<<21 + 8: true} {
		g := ops.NewGraph("large")
		g.Output("y", ops.ReLU(g.Input("x", tensor.F16, rows, 1024)))
		if wide {
			assert.Contains(t, source(t, g), "sext i32 %block to i64")
		} else {
			assert.NotContains(t, source(t, g), "to i64")
		}
	}
}
