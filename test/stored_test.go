package test

import (
	"math"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/graph/graphfile"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/verify"
)

// storedCase is what the graph of some stored plans takes and gives.
type storedCase struct {
	inputs  arrays
	outputs map[string][]float64
}

func floats(values []float64, dims ...int) *tensor.Array {
	return tensor.From(tensor.F32, values, dims...)
}

// storedCases holds a case for each graph in testdata/plans. Heads have size 4 and no graph names a scale, so that was
// 1/2 when they were compiled. A query of ones then scores a key of zeros 0, and a key of ln(3)/2 throughout ln(3).
func storedCases() map[string]storedCase {
	x := math.Log(3) / 2
	ones := []float64{1, 1, 1, 1}
	return map[string]storedCase{
		// Attention in matmuls and pointwise operations, with the weights 1/4 and 3/4.
		"primitives": {
			arrays{
				"q": floats(ones, 1, 4),
				"k": floats([]float64{0, x, 0, x, 0, x, 0, x}, 4, 2),
				"v": floats([]float64{4, 8}, 2, 1),
			},
			map[string][]float64{"o": {7}},
		},
		// relu(x w + b) * gain, where w is 1 to 6, b is -100 and 10, and the gain is passed by value.
		"weights": {
			arrays{"x": floats([]float64{1, 2, 3}, 1, 3), "gain": floats([]float64{0.5}, 1)},
			map[string][]float64{"y": {0, 19}},
		},
		// With the sink, the probabilities are 1/8 and 3/8. In version 3, amax_s is the greatest of them.
		"attention": {
			arrays{
				"q":    floats(ones, 1, 1, 1, 4),
				"k":    floats([]float64{0, 0, 0, 0, x, x, x, x}, 1, 1, 2, 4),
				"v":    floats([]float64{4, 8}, 1, 1, 2, 1),
				"sink": floats([]float64{math.Log(4)}, 1, 1, 1, 1),
				"do":   floats([]float64{32}, 1, 1, 1, 1),
			},
			map[string][]float64{"o": {3.5}, "amax_s": {0.375}, "dk": {1, 1, 1, 1, 27, 27, 27, 27}},
		},
		// The plan takes 0 to 8 rows of past, and 1 to 4 of x.
		"sizes": {
			arrays{
				"past": floats([]float64{1, 2, 3, 4}, 2, 2), "x": floats([]float64{5, 12}, 1, 2),
				"gain": floats([]float64{2}, 1, 1),
			},
			map[string][]float64{"mean": {3, 6}, "last": {10, 24}},
		},
		// The output next replaces log, and takes x from the start on.
		"state": {
			arrays{
				"log": floats([]float64{1, 2, 3, 4}), "x": floats([]float64{9, 0}),
				"start": tensor.From(tensor.I32, []int{1}),
			},
			map[string][]float64{"next": {1, 9, 0, 4}, "best": {9, 4}},
		},
		// From version 4 on, offsets are only starts, and amax_s is not divided by the sum.
		"starts": {
			arrays{
				"offsets": tensor.From(tensor.I32, []int{1, 0, 0}, 3),
				"lengths": tensor.From(tensor.I32, []int{2, 1}, 2),
				"q":       floats(slices.Repeat(ones, 6), 2, 1, 3, 4),
				"k":       floats(slices.Repeat([]float64{0, 0, 0, 0, x, x, x, x, 9, 9, 9, 9}, 2), 2, 1, 3, 4),
				"v":       floats([]float64{4, 8, 100, 5, 100, 100}, 2, 1, 3, 1),
			},
			map[string][]float64{"o": {7, 7, 0, 5, 0, 0}, "amax_s": {1}},
		},
		// In version 3 a batch ends at the next offset, whatever its length says.
		"ragged": {
			arrays{
				"offsets": tensor.From(tensor.I32, []int{0, 2, 4}, 3),
				"lengths": tensor.From(tensor.I32, []int{3, 1}, 2),
				"q":       floats(slices.Repeat(ones, 6), 2, 1, 3, 4),
				"k":       floats(slices.Repeat([]float64{0, 0, 0, 0, x, x, x, x, 9, 9, 9, 9}, 2), 2, 1, 3, 4),
				"v":       floats([]float64{4, 8, 100, 5, 100, 100}, 2, 1, 3, 1),
			},
			map[string][]float64{"o": {7, 7, 0, 5, 0, 0}},
		},
	}
}

// The release of each format's version wrote its plans, for any x86-64 CPU. They stand for what users have stored, so
// they are never written again.
func TestStoredPlansRunVerifyAndCompileAgain(t *testing.T) {
	if goruntime.GOARCH != "amd64" {
		t.Skip("the stored code is for x86-64")
	}
	t.Parallel()
	paths, err := filepath.Glob("testdata/plans/version*.plan")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			_, name, _ := strings.Cut(strings.TrimSuffix(filepath.Base(path), ".plan"), "_")
			known, found := storedCases()[name]
			require.True(t, found)
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			stored, err := runtime.LoadFile(data, "host")
			require.NoError(t, err)
			defer stored.Close()
			file, err := plan.Unmarshal(data)
			require.NoError(t, err)
			g, err := graphfile.FromPlan(file, file.Plans[0])
			require.NoError(t, err)

			for _, code := range []*runtime.Executable{stored, compile(t, g, "host").Executable} {
				outputs, err := code.Run(known.inputs)
				require.NoError(t, err)
				require.Len(t, outputs, len(known.outputs))
				for key, want := range known.outputs {
					assert.InDeltaSlice(t, want, tensor.Values[float64](outputs[key]), 1e-4, key)
				}
			}

			_, err = verify.Check(t.Context(), g, stored, known.inputs)
			require.NoError(t, err)
			for seed := range uint64(5) {
				inputs, err := verify.Inputs(g, seed)
				require.NoError(t, err)
				report, err := verify.Check(t.Context(), g, stored, inputs)
				require.NoError(t, err)
				assert.Zero(t, report.Open)
			}
		})
	}
}
