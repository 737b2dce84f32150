// Package kerneltest schedules graphs for the tests of the kernel families and the printers.
package kerneltest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/ir/kernel"
	"hipdnn/ops"
	"hipdnn/passes"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/test/testkit"
)

// Schedule returns a graph's kernels for a chip, which have passed the verifier.
func Schedule(t testing.TB, g *ops.Graph, arch string) (*target.Chip, []*kernel.Kernel) {
	t.Helper()
	chip, err := target.Lookup(arch)
	require.NoError(t, err)
	m, err := g.Lower()
	require.NoError(t, err)
	require.NoError(t, passes.Run(m, chip, nil))
	kernels := schedule.Kernels(m, chip)
	for _, k := range kernels {
		require.NoError(t, k.Verify(chip))
	}
	return chip, kernels
}

// First returns the first of a graph's kernels.
func First(t testing.TB, g *ops.Graph, arch string) *kernel.Kernel {
	t.Helper()
	_, kernels := Schedule(t, g, arch)
	return kernels[0]
}

// Golden compares a graph's kernel IR for each chip with the file testdata/GRAPH_CHIP.kernel.
func Golden(t testing.TB, g *ops.Graph, archs ...string) {
	t.Helper()
	for _, arch := range archs {
		var text strings.Builder
		_, kernels := Schedule(t, g, arch)
		for _, k := range kernels {
			fmt.Fprintf(&text, "# %s\n%v", k.Summary, k)
		}
		testkit.Golden(t, fmt.Sprintf("testdata/%s_%s.kernel", g.Name, arch), text.String())
	}
}
