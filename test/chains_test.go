package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/internal/driver/build"
	"hipdnn/ir"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func chain(name string, steps int) *ops.Graph {
	g := ops.NewGraph(name)
	x := g.Input("x", tensor.F32, 6, 10, 64)
	for step := range steps {
		x = testkit.ChainSteps[name](g, x, step)
	}
	g.Output("y", x)
	return g
}

// The size of what the compiler makes stands for its time, which BenchmarkChains measures.
func TestChainsOfMovesGrowLinearly(t *testing.T) {
	t.Parallel()
	for name := range testkit.ChainSteps {
		size := func(steps int) (launches, longest int) {
			u, err := build.Schedule(chain(name, steps), "gfx942", jit.HIP)
			require.NoError(t, err)
			for kernel := range strings.SplitSeq(u.Source(), "__global__") {
				longest = max(longest, len(kernel))
			}
			return len(u.Kernels), longest
		}
		for _, steps := range []int{12, 120} {
			launches, longest := size(steps)
			assert.LessOrEqual(t, launches, steps, name)
			assert.Less(t, longest, 100_000, name)
		}
	}
}

func slowCases(t testing.TB) (graphs []*ops.Graph) {
	paths, err := filepath.Glob("testdata/cases/slow/*")
	require.NoError(t, err)
	require.Len(t, paths, 4)
	for _, path := range paths {
		g, err := hipdnn.ReadGraph(path)
		require.NoError(t, err)
		graphs = append(graphs, g)
	}
	for name := range testkit.ChainSteps {
		graphs = append(graphs, chain(name, 9))
	}
	return graphs
}

func TestChainsOfMovesAreRight(t *testing.T) { check(t, slowCases(t)...) }

func TestChainsOfMovesNeedNoScratch(t *testing.T) {
	t.Parallel()
	compileForAMD(t, slowCases(t), "gfx942", jit.HIP)
}

func TestOrdinaryGraphsAreNotMaterialised(t *testing.T) {
	t.Parallel()
	for _, g := range workloads(t, "full") {
		u, err := build.New("gfx942", jit.HIP)
		require.NoError(t, err)
		nodes := map[string][]*ir.Node{}
		require.NoError(t, u.Schedule(g, func(pass string) { nodes[pass] = u.Module.Funcs[0].Nodes }))
		assert.Len(t, nodes["materialise"], len(nodes["lower"]), g.Name)
	}
}

func BenchmarkChains(b *testing.B) {
	toSource := func(name string, g *ops.Graph) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				u, err := build.Schedule(g, "gfx942", jit.HIP)
				require.NoError(b, err)
				u.Source()
			}
		})
	}
	for i, g := range slowCases(b)[:4] {
		toSource(fmt.Sprint("case", i), g)
	}
	for name := range testkit.ChainSteps {
		for _, steps := range []int{20, 200, 2000} {
			toSource(fmt.Sprint(name, "/", steps), chain(name, steps))
		}
	}
}
