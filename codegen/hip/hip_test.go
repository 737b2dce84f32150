package hip

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/kerneltest"
	"hipdnn/test/testkit"
)

func TestGolden(t *testing.T) {
	conv := ops.NewGraph("conv")
	image := conv.Input("image", tensor.F16, 32, 64, 28, 28).ChannelsLast()
	features := ops.Conv(image, conv.Input("filters", tensor.F16, 256, 64, 3, 3).ChannelsLast(), ops.Padded(1, 1))
	conv.Output("y", ops.ReLU(ops.Add(features, conv.Input("bias", tensor.F16, 256, 1, 1)).Named("biased")))
	for _, arch := range []string{"gfx942", "sm_90"} {
		chip, all := kerneltest.Schedule(t, conv, arch)
		testkit.Golden(t, "testdata/conv_"+arch+".hip", Source(chip, all...))
	}

	softmax := ops.NewGraph("softmax")
	x := softmax.Input("x", tensor.BF16, 512, 3000)
	e := ops.Exp(ops.Sub(x, ops.Reduce(ops.ReduceMax, x, 1).Named("row_max")).Named("shifted")).Named("weight")
	softmax.Output("y", ops.Div(e, ops.Sum(e, 1).Named("row_sum")))
	chip, all := kerneltest.Schedule(t, softmax, "gfx1201")
	testkit.Golden(t, "testdata/softmax_gfx1201.hip", Source(chip, all...))
}

func TestOffsetsWidenPastTwoToThe31(t *testing.T) {
	for rows, wide := range map[int]bool{1 << 20: false, 1<<21 + 8: true} {
		g := ops.NewGraph("large")
		g.Output("y", ops.ReLU(g.Input("x", tensor.F16, rows, 1024)))
		chip, all := kerneltest.Schedule(t, g, "gfx942")
		if wide {
			assert.Contains(t, Source(chip, all...), "i64(block)")
		} else {
			assert.NotContains(t, Source(chip, all...), "i64")
		}
	}
}
