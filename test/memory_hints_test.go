package test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/codegen/hip"
	"hipdnn/internal/driver/build"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// usedBeforeWaiting returns the parameters that some thread may use before it has waited for the kernel before. It goes
// by the printed source, in which a wait holds until the end of its block.
func usedBeforeWaiting(u *build.Unit, k *kernel.Kernel) (early []*kernel.Memory, waitsInTheEnd bool) {
	source := hip.Source(u.Chip, k)
	_, body, _ := strings.Cut(source[strings.LastIndex(source, k.Name):], ") {\n")
	var unguarded strings.Builder
	waitedAt := -1 // the indentation of the wait that holds
	for line := range strings.Lines(strings.TrimSuffix(body, "}\n")) {
		text := strings.TrimLeft(line, " ")
		if indentation := len(line) - len(text); text != "\n" && indentation < waitedAt {
			waitedAt = -1
		} else if waitedAt < 0 && text == "grid_dependency_wait();\n" {
			waitedAt = indentation
		}
		if waitedAt < 0 {
			unguarded.WriteString(text)
		}
	}
	for _, m := range k.Params {
		if regexp.MustCompile(`\b` + m.Name + `\b`).MatchString(unguarded.String()) {
			early = append(early, m)
		}
	}
	return early, waitedAt >= 0
}

// The emulator runs one kernel after another, so it cannot see a missing wait.
func TestADependentKernelWaitsBeforeItUsesWhatOthersWrite(t *testing.T) {
	t.Parallel()
	graphs := append(trainingGraphs(), gemvGraphs()...)
	for seed := range 10 {
		graphs = append(graphs, testkit.StatefulGraphs().Example(seed), testkit.DecodingGraphs().Example(seed))
	}
	earlyLoads := 0
	for _, g := range graphs {
		u, err := build.Schedule(g, "sm_90", jit.HIP)
		require.NoError(t, err)
		for i, l := range u.Plan().Launches {
			k := u.Kernels[i]
			require.Equal(t, len(u.Kernels) > 1, l.Dependent)
			if !l.Dependent {
				continue
			}
			early, waitsInTheEnd := usedBeforeWaiting(u, k)
			assert.True(t, waitsInTheEnd, k.Name)
			for _, m := range k.Params {
				if m.Buffer.Role == ir.Temp || m.Buffer.Role == ir.Output {
					assert.NotContains(t, early, m, "%s in %s", m.Name, k.Name)
					assert.True(t, m.MayAlias, "%s in %s", m.Name, k.Name)
				}
			}
			earlyLoads += len(early)
		}
	}
	assert.Positive(t, earlyLoads)
}

func TestOnlyTheLastReadOfALargeTensorStreams(t *testing.T) {
	t.Parallel()
	b := newBatch("two passes", tensor.F32)
	x, tiled, copied := b.in(8192, 4096), b.in(4096, 4096), b.in(2048, 4096)
	b.out(ops.Sum(ops.ReLU(ops.Sub(x, ops.Sum(x)))))
	b.out(ops.ReLU(copied))
	b.out(ops.MatMul(tiled, tiled))
	for _, arch := range []string{"gfx942", "sm_90"} {
		u, err := build.Schedule(b.Graph, arch, jit.HIP)
		require.NoError(t, err)
		streams := map[string][]bool{}
		for _, k := range u.Kernels {
			for _, m := range k.Params {
				streams[m.Buffer.Name] = append(streams[m.Buffer.Name], m.Streamed)
			}
		}
		assert.Equal(t, []bool{false, true}, streams[x.Name], arch)
		assert.NotContains(t, streams[tiled.Name], true, arch)
		assert.NotContains(t, streams[copied.Name], true, arch)
	}
}

func assembly(t *testing.T, g *ops.Graph, arch string, backend jit.Backend) string {
	t.Helper()
	if _, err := jit.New(arch, backend); errors.Is(err, jit.ErrMissing) {
		testkit.Need(t, err)
	}
	u, err := build.Schedule(g, arch, backend)
	require.NoError(t, err)
	listing, err := u.Assembly(t.Context())
	require.NoError(t, err)
	return listing
}

func TestRealCompilersMakeStreamingLoads(t *testing.T) {
	t.Parallel()
	b := newBatch("stream", tensor.F16)
	b.out(ops.Sum(b.in(4096, 4096), 1))
	for _, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
		assert.Regexp(t, `global_load_dwordx4 .* nt\b`, assembly(t, b.Graph, "gfx942", backend))
	}
	assert.Contains(t, assembly(t, b.Graph, "sm_90", jit.HIP), "ld.global.L2::cache_hint")
}

// NVRTC once moved only the first of each two elements into a GEMV's fragments, and left the second as it was.
func TestNVRTCMovesAGEMVsFragmentsInWholeRegisters(t *testing.T) {
	t.Parallel()
	b := newBatch("gemv", tensor.BF16)
	b.out(b.linear(b.in(2, 4096), b.in(14336, 4096)))
	listing := assembly(t, b.Graph, "sm_90", jit.HIP)
	assert.NotContains(t, listing[:strings.LastIndex(listing, "mma.sync")], "{%rs")
}
