package attention_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ir/kernel"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/kerneltest"
)

func attention(name string, queries, keys int, causal bool) *ops.Graph {
	g := ops.NewGraph(name)
	q := g.Input("q", tensor.BF16, 4, 32, queries, 128)
	k, v := g.Input("k", tensor.BF16, 4, 8, keys, 128), g.Input("v", tensor.BF16, 4, 8, keys, 128)
	g.Output("o", ops.Attention(q, k, v, ops.AttentionParams{Causal: causal}))
	return g
}

func TestGolden(t *testing.T) {
	kerneltest.Golden(t, attention("causal", 2048, 2048, true), "gfx942", "gfx1201", "sm_90")
}

func TestOnlyAMaskMakesTheNumberOfStepsVary(t *testing.T) {
	varies := func(g *ops.Graph) bool {
		for _, loop := range kernel.Statements[*kernel.For](kerneltest.First(t, g, "gfx942")) {
			if least, most := loop.Steps().Range(); least != most {
				return true
			}
		}
		return false
	}
	assert.True(t, varies(attention("causal", 2048, 2048, true)))
	assert.False(t, varies(attention("full", 2048, 2048, false)))
}

func TestDecodingSplitsTheKeysToFillTheChip(t *testing.T) {
	chip, kernels := kerneltest.Schedule(t, attention("decode", 1, 32768, false), "gfx942")
	require.Len(t, kernels, 2)
	assert.GreaterOrEqual(t, kernels[0].Blocks.Int(), chip.ComputeUnits)
}
