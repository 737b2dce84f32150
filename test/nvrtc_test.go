package test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/test/testkit"
)

// The emulator never sees the inline PTX, so only NVRTC can tell whether that is valid. It needs no GPU.
func TestNVRTCCompilesEveryKernel(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	if _, err := jit.New("sm_90", jit.HIP); errors.Is(err, jit.ErrMissing) {
		testkit.Need(t, err)
	}
	// On these, ptxas 13.0 crashed where a guard compared the result of a lop3 with zero.
	crashing := []*ops.Graph{
		testkit.Symbolic(testkit.Graphs().Example(5959), 5959),
		testkit.StatefulGraphs().Example(7028), testkit.StatefulGraphs().Example(7031),
	}
	for _, g := range slices.Concat(workloads(t, "full"), everyOperation(t), crashing) {
		if !slices.Contains(crashing, g) && !testkit.Turn(g.Name, 0, 5) {
			continue
		}
		t.Run(g.Name, func(t *testing.T) {
			t.Parallel()
			u, err := build.Schedule(g, "sm_90", jit.HIP)
			require.NoError(t, err)
			p, err := u.Compile(t.Context())
			require.NoError(t, err)
			require.NotEmpty(t, p.Code)
		})
	}
}
