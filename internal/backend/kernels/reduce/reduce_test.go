package reduce_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir/kernel"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/kerneltest"
)

func softmax(length int) *ops.Graph {
	g := ops.NewGraph("softmax")
	x := g.Input("x", tensor.BF16, 512, length)
	e := ops.Exp(ops.Sub(x, ops.Reduce(ops.ReduceMax, x, 1).Named("row_max")))
	g.Output("y", ops.Div(e, ops.Sum(e, 1).Named("row_sum")))
	return g
}

func TestGolden(t *testing.T) {
	kerneltest.Golden(t, softmax(3000), "gfx942", "gfx1201")
	g := ops.NewGraph("column_sum")
	g.Output("y", ops.Sum(g.Input("x", tensor.F32, 8192, 1024), 0))
	kerneltest.Golden(t, g, "gfx942")
}

func TestARowThatFitsInRegistersIsReadOnce(t *testing.T) {
	_, kernels := kerneltest.Schedule(t, softmax(4096), "gfx942")
	require.Len(t, kernels, 1)
	loads := 0
	for _, c := range kernel.Statements[*kernel.Copy](kernels[0]) {
		if c.Src.Mem.Space == kernel.Global {
			loads++
		}
	}
	assert.Equal(t, 1, loads)
}
