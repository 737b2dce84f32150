package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/tensorfile"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/tensor"
)

// stepLaunches counts those of a decoding step at the sizes of Llama-3.2-1B, but with so many layers.
func stepLaunches(t *testing.T, arch string, layers int, fourBit bool) int {
	m := &model{
		config: &config{
			Architecture: "llama", Layers: layers, Vocabulary: 128256, Width: 2048, InnerWidth: 8192, Heads: 32,
			KeyHeads: 8, HeadSize: 64, Epsilon: 1e-5, TiedHead: true, Rope: rope{Theta: 5e5},
		},
		weights: weights{Checkpoint: &tensorfile.Checkpoint{}},
		kind:    tensor.BF16, fourBit: fourBit, pages: 32, topK: 50, chunkTokens: 1024,
	}
	u, err := build.Schedule(m.stepGraph(1), arch, jit.HIP)
	require.NoError(t, err)
	return len(u.Kernels) - 2*layers // each cache has a copy, which a session leaves out
}

func TestALayerDecodesInSixLaunches(t *testing.T) {
	for _, arch := range []string{"gfx942", "gfx950", "gfx1100", "gfx1201", "sm_90"} {
		for _, fourBit := range []bool{false, true} {
			perLayer := stepLaunches(t, arch, 3, fourBit) - stepLaunches(t, arch, 2, fourBit)
			assert.LessOrEqual(t, perLayer, 6, "on %s, 4 bits: %t", arch, fourBit)
		}
	}
}
