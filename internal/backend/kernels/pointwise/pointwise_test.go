package pointwise_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir/kernel"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/kerneltest"
)

func transpose() *ops.Graph {
	g := ops.NewGraph("transpose")
	g.Output("y", ops.ReLU(g.Input("x", tensor.F16, 128, 16, 56, 56))).ChannelsLast()
	return g
}

func TestGolden(t *testing.T) {
	g := ops.NewGraph("bias_relu")
	g.Output("y", ops.ReLU(ops.Add(g.Input("x", tensor.F16, 1000, 1024), g.Input("bias", tensor.F16, 1024))))
	kerneltest.Golden(t, g, "gfx942")
	kerneltest.Golden(t, transpose(), "gfx942")
}

func TestATransposeLoadsAndStoresWholeVectors(t *testing.T) {
	copies := kernel.Statements[*kernel.Copy](kerneltest.First(t, transpose(), "gfx942"))
	require.Len(t, copies, 2)
	for _, c := range copies {
		assert.Equal(t, 8, c.Width, "%v", c)
	}
}
