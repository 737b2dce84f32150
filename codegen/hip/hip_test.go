package hip

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir/kernel"
	"hipdnn/ops"
	"hipdnn/passes"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func kernels(t *testing.T, g *ops.Graph, arch string) (*target.Chip, []*kernel.Kernel) {
	t.Helper()
	chip, err := target.Lookup(arch)
	require.NoError(t, err)
	m, err := g.Lower()
	require.NoError(t, err)
	require.NoError(t, passes.Run(m, chip, nil))
	return chip, schedule.Kernels(m, chip)
}

func TestGolden(t *testing.T) {
	conv := ops.NewGraph("conv")
	image := conv.Input("image", tensor.F16, 32, 64, 28, 28).ChannelsLast()
	features := ops.Conv(image, conv.Input("filters", tensor.F16, 256, 64, 3, 3).ChannelsLast(), ops.Padded(1, 1))
	conv.Output("y", ops.ReLU(ops.Add(features, conv.Input("bias", tensor.F16, 256, 1, 1)).Named("biased")))
	for _, arch := range []string{"gfx942", "sm_90"} {
		chip, all := kernels(t, conv, arch)
		testkit.Golden(t, "testdata/conv_"+arch+".hip", Source(chip, all...))
	}

	softmax := ops.NewGraph("softmax")
	x := softmax.Input("x", tensor.BF16, 512, 3000)
	e := ops.Exp(ops.Sub(x, ops.Reduce(ops.ReduceMax, x, 1).Named("peak")).Named("shifted")).Named("weight")
	softmax.Output("y", ops.Div(e, ops.Sum(e, 1).Named("total")))
	chip, all := kernels(t, softmax, "gfx1201")
	testkit.Golden(t, "testdata/softmax_gfx1201.hip", Source(chip, all...))
	testkit.Golden(t, "testdata/softmax_gfx1201.kernel", all[0].String())
}

func TestOffsetsWidenPastTwoToThe31(t *testing.T) {
	for rows, wide := range map[int]bool{1 << 20: false, 1<<21 + 8: true} {
		g := ops.NewGraph("large")
		g.Output("y", ops.ReLU(g.Input("x", tensor.F16, rows, 1024)))
		chip, all := kernels(t, g, "gfx942")
		if wide {
			assert.Contains(t, Source(chip, all...), "i64(block)")
		} else {
			assert.NotContains(t, Source(chip, all...), "i64")
		}
	}
}
