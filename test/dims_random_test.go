package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/graphjson"
	"hipdnn/internal/driver/build"
	"hipdnn/ir"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// symbolicGraphs returns some random graphs with run-time sizes, by their seeds for TestSoak.
func symbolicGraphs(first, count int) map[int]*ops.Graph {
	graphs := map[int]*ops.Graph{}
	for seed := first; len(graphs) < count; seed++ {
		if g := testkit.Symbolic(testkit.Graphs().Example(seed), uint64(seed)); g != nil {
			graphs[seed] = g
		}
	}
	return graphs
}

func TestRandomGraphsWithDimsMatchTheReference(t *testing.T) {
	t.Parallel()
	for seed, g := range symbolicGraphs(0, 8) {
		onOneOf(t, fmt.Sprint(seed), testkit.Devices(), 5, func(t *testing.T, device string) {
			_, err := compile(t, g, device).Verify(t.Context(), 1)
			require.NoError(t, fault(err), "%v", g)
		})
	}
}

func TestRandomGraphsWithDimsAreScheduled(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	archs := append([]string{"host", "sm_90", "gfx950"}, testkit.AMDChips...)
	for seed, g := range symbolicGraphs(100, 200) {
		arch := archs[seed%len(archs)]
		t.Run(fmt.Sprint(seed, arch), func(t *testing.T) {
			u, err := build.Schedule(g, arch, jit.HIP)
			require.NoError(t, err, "%v", g)
			for _, k := range u.Distinct() {
				require.NoError(t, k.Verify(u.Chip), "%v", g)
			}
			assert.NotEmpty(t, u.Source())
			p := u.Plan()
			for _, r := range p.Dims {
				for size := r.Min; size <= r.Max; size += max(r.Multiple, 1) * (1 + size/16) {
					sizes := p.Largest()
					sizes[slices.Index(p.Dims, r)] = size
					sized, err := p.At(sizes...)
					require.NoError(t, err)
					require.LessOrEqual(t, sized.WorkspaceBytes, p.WorkspaceBytes)
				}
			}
		})
	}
}

func TestRandomGraphsWithDimsSurviveTheTextForms(t *testing.T) {
	t.Parallel()
	for seed, g := range symbolicGraphs(1000, 200) {
		data, err := graphjson.Marshal(g)
		require.NoError(t, err, seed)
		back, err := graphjson.Unmarshal(data)
		require.NoError(t, err, seed)

		want, err := g.Lower()
		require.NoError(t, err, seed)
		got, err := back.Lower()
		require.NoError(t, err, seed)
		require.Equal(t, want.String(), got.String(), seed)

		parsed, err := ir.Parse(want.String())
		require.NoError(t, err, seed)
		require.Equal(t, want.String(), parsed.String(), seed)

		_, err = back.At(verify.MiddleSizes(back))
		require.NoError(t, err, seed)
	}
}

// Seeds 919 and 1252 have the gradient of an empty bias. In 2432, ptxas skipped the last tile of a causal attention.
// In 3321, a convolution reads integers that were truncated from values next to 1, and in 4457 a GELU is
// truncated next to whole numbers. On sm_90, TMA read past a short K in 3468, and took a misaligned tensor in the last
// two.
func TestRandomGraphsWithDimsThatOnceFailed(t *testing.T) {
	testkit.Slow(t)
	for _, seed := range []int{919, 1252, 2432, 3321, 3468, 4457, 6544, 6873} {
		g := testkit.Symbolic(testkit.Graphs().Example(seed), uint64(seed))
		_, err := compile(t, g, testkit.Devices()[0]).Verify(t.Context(), uint64(seed))
		assert.NoError(t, fault(err), seed)
	}
}
