package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const text = "../../LICENSE"

// take returns the loss of each step, and the places in the text that it has drawn.
func take(t *testing.T, o options, steps int) (losses []float64, starts [][]int) {
	o.steps = steps
	require.NoError(t, run(t.Context(), o, text, func(_ int, loss float64, s *runtime.Session) {
		drawn, err := s.Get("starts")
		require.NoError(t, err)
		losses, starts = append(losses, loss), append(starts, tensor.Values[int](drawn))
	}))
	return losses, starts
}

func TestTheLossFollowsPyTorchsAndResumesBitForBit(t *testing.T) {
	testkit.Slow(t)
	const steps = 200
	python := testkit.Python(t, "torch", "safetensors")
	// In bfloat16 every matrix and activation is rounded by up to 2^-8, and PyTorch's run stays in float.
	for i, c := range []struct {
		precision string
		tolerance float64
	}{{"f32", 1e-3}, {"bf16", 3e-2}} {
		if !testkit.Turn("", i, 2) {
			continue
		}
		t.Run(c.precision, func(t *testing.T) {
			dir := t.TempDir()
			o := options{device: "host", precision: c.precision,
				gpt: gpt{layers: 2, heads: 2, context: 24, batch: 4, vocabulary: 256, headSize: 32, rate: 1e-3}}
			whole, starts := take(t, o, steps)
			assert.Less(t, whole[steps-1], whole[0]/2)

			o.checkpoint = filepath.Join(dir, "gpt.safetensors")
			take(t, o, 0)
			drawn, err := json.Marshal(starts)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(dir, "starts.json"), drawn, 0o600))
			var want []float64
			said := testkit.Run(t, ".", python, "../../bench/gpt_peer.py", o.checkpoint, text,
				filepath.Join(dir, "starts.json"),
				fmt.Sprint(o.rate))
			require.NoError(t, json.Unmarshal([]byte(said), &want), said)
			assert.InEpsilonSlice(t, want, whole, c.tolerance)
			worst := 0.0
			for i, loss := range whole {
				worst = max(worst, math.Abs(loss/want[i]-1))
			}
			t.Logf("the loss goes from %.3f to %.3f, and differs by at most %.2g of PyTorch's", whole[0],
				whole[steps-1], worst)

			first, _ := take(t, o, 7)
			rest, _ := take(t, o, 20)
			assert.Equal(t, whole[:27], append(first, rest...))

			o.layers = 1
			assert.ErrorContains(t, run(t.Context(), o, text, nil), "other tensors than this model has")
		})
	}
}

// BenchmarkGPT2Step needs a GPU. bench/gpt_step.py times the same in PyTorch.
func BenchmarkGPT2Step(b *testing.B) {
	const warmUp = 3
	o := options{precision: "bf16", steps: warmUp + b.N, gpt: gpt{
		layers: 12, heads: 12, context: 1024, batch: 16, vocabulary: 50257, headSize: 64, rate: 1e-4,
	}}
	require.NoError(b, run(b.Context(), o, text, func(step int, _ float64, _ *runtime.Session) {
		switch step {
		case warmUp - 1:
			b.ResetTimer()
		case o.steps - 1:
			b.StopTimer()
		}
	}))
}
