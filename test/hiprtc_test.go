package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

var (
	kernelListing     = regexp.MustCompile(`(?m)^(\w+): .* (\d+) of scratch\n((?: .*\n)+)`)
	matrixInstruction = regexp.MustCompile(`v_(mfma|wmma|dot2c?)_\w+`)
	branch            = regexp.MustCompile(`(?m)^  (\w+)\ts_c?branch.* ; to (\w+)$`)
	programEnd        = regexp.MustCompile(`(?m)^  (\w+)\ts_endpgm`)
)

// takesShortAtom reports whether a node is a product for which a chip has an instruction with 16-bit operands.
func takesShortAtom(chip *target.Chip, n *ir.Node) bool {
	if n.Op != ir.OpContract && n.Op != ir.OpScores || n.Args[0].Type.Size() != 2 {
		return false
	}
	atom := chip.Atom(n.Args[0].Type, tensor.F32)
	if n.Op == ir.OpScores {
		atom = chip.AttentionAtom(n.Args[0].Type, tensor.F32)
	}
	return atom.TypeA.Size() == 2
}

// compileForAMD compiles graphs for a real chip, all in one file, and checks each kernel's disassembly. It returns
// those of the kernels that loop and do not spill. Without a loop, a branch backward only reflects the order of blocks.
func compileForAMD(t *testing.T, graphs []*ops.Graph, arch string, backend jit.Backend) map[string]string {
	t.Helper()
	testkit.NeedHipRTC(t)
	all, matrix := &build.Unit{Arch: arch, Backend: backend}, map[string]bool{}
	owners := map[string]*ops.Graph{}
	for _, g := range graphs {
		u, err := build.Schedule(g, arch, backend)
		require.NoError(t, err)
		distinct := u.Distinct()
		for i, k := range u.Kernels {
			if !slices.Contains(distinct, k) {
				continue
			}
			k.Name, all.Chip, all.Kernels = fmt.Sprint(k.Name, "_", len(all.Kernels)), u.Chip, append(all.Kernels, k)
			owners[k.Name] = g
			matrix[k.Name] = slices.ContainsFunc(u.Module.Funcs[i].Nodes, func(n *ir.Node) bool {
				return takesShortAtom(u.Chip, n)
			})
		}
	}
	if backend == jit.LLVM && os.Getenv("HIPDNN_TEST_ROCM7") == "" { // whose folder holds no other tool
		t.Run("verifier", func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "all.ll")
			require.NoError(t, os.WriteFile(path, []byte(all.Source()), 0o600))
			assert.Empty(t, testkit.Run(t, ".", testkit.Tool(t, "opt-19"), "-passes=verify", "-disable-output", path))
		})
	}
	listing, err := all.Assembly(t.Context())
	require.NoError(t, err)
	kernels := map[string]string{}
	for _, parts := range kernelListing.FindAllStringSubmatch(listing, -1) {
		name, scratch, code := parts[1], parts[2], parts[3]
		kernels[name] = code
		if scratch != "0" { // a graph that is compiled on its own then gets smaller tiles, which must not spill
			t.Logf("%s spills %s bytes at first with %s", name, scratch, backend)
			mainloops(t, amdPath{chip: arch, graph: owners[name]}, backend)
			kernels[name] = ""
		}
		if matrix[name] {
			assert.Regexp(t, `_f32_(16x16x(8|16|32)_?b?)?f16`,
				matrixInstruction.FindString(code), "%s with %s", name, backend)
		}
	}
	require.Len(t, kernels, len(all.Kernels))
	for _, k := range all.Kernels {
		loops := false
		kernel.Walk(k.Body, func(s *kernel.Stmt) {
			loop, ok := (*s).(*kernel.For)
			loops = loops || ok && !loop.Unroll
		})
		if !loops || kernels[k.Name] == "" {
			delete(kernels, k.Name)
		}
	}
	return kernels
}

// innerLoop returns the instructions of the loop that holds the most matrix instructions, or of the longest if none has
// any.
func innerLoop(code string) (loop []string) {
	// A loop is the union of the backward branches that overlap.
	var spans [][2]string
	for _, b := range branch.FindAllStringSubmatch(code, -1) {
		if from, to := b[1], b[2]; to <= from && !endsBetween(code, to, from) {
			for len(spans) > 0 && spans[len(spans)-1][1] >= to {
				to, spans = min(to, spans[len(spans)-1][0]), spans[:len(spans)-1]
			}
			spans = append(spans, [2]string{to, from})
		}
	}
	weight := func(lines []string) int { return 10000*len(matrixInstructions(lines)) + len(lines) }
	for _, span := range spans {
		lines := slices.DeleteFunc(strings.Split(strings.TrimRight(code, "\n"), "\n"), func(line string) bool {
			return line[2:7] < span[0] || line[2:7] > span[1]
		})
		if weight(lines) > weight(loop) {
			loop = lines
		}
	}
	return loop
}

// endsBetween reports whether a kernel ends between two addresses. A subkernel may branch back to that end.
func endsBetween(code, first, last string) bool {
	return slices.ContainsFunc(programEnd.FindAllStringSubmatch(code, -1), func(end []string) bool {
		return first <= end[1] && end[1] <= last
	})
}

func matrixInstructions(lines []string) []string {
	return matrixInstruction.FindAllString(strings.Join(lines, "\n"), -1)
}

func onEachChip(t *testing.T, test func(t *testing.T, arch string)) {
	t.Parallel()
	for _, arch := range testkit.AMDChips {
		t.Run(arch, func(t *testing.T) { test(t, arch) })
	}
}

// checkLoads wants whole vectors, or half ones in a loop that transposes them. The exceptions are statistics with one
// value to a row, the stem's four channels, and a bias, which is read in the scores' layout.
func checkLoads(t *testing.T, name string, loop []string) {
	if regexp.MustCompile(`^(layernorm_bwd|attn_bwd|conv_stem|attn_bias)_`).MatchString(name) {
		return
	}
	text, wanted := strings.Join(loop, "\n"), `(dwordx4|b128)$`
	if strings.Contains(text, "v_perm_b32") {
		wanted = `(dwordx[24]|b128|b64)$`
	}
	for _, load := range regexp.MustCompile(`(global|buffer)_load\w+`).FindAllString(text, -1) {
		require.Regexp(t, wanted, load, name)
	}
}

func TestBothBackEndsMakeTheSameInnerLoops(t *testing.T) {
	testkit.Slow(t)
	onEachChip(t, func(t *testing.T, arch string) {
		graphs := slices.DeleteFunc(workloads(t, "full"), func(g *ops.Graph) bool {
			surelyLoops := g.Name == "gemm_batched" // since a sample may hold no kernel that does
			return !surelyLoops && !testkit.Turn(g.Name, slices.Index(testkit.AMDChips, arch), 12)
		})
		hip, llvm := compileForAMD(t, graphs, arch, jit.HIP), compileForAMD(t, graphs, arch, jit.LLVM)
		var totals [2]int
		worst := 0.0
		for name := range hip {
			if llvm[name] == "" {
				continue
			}
			a, b := innerLoop(hip[name]), innerLoop(llvm[name])
			assert.Equal(t, matrixInstructions(a), matrixInstructions(b), name)
			assert.LessOrEqual(t, 10*len(b), 11*len(a), name)
			checkLoads(t, name, slices.Concat(a, b))
			totals = [2]int{totals[0] + len(a), totals[1] + len(b)}
			worst = max(worst, float64(len(b))/float64(max(len(a), 1)))
		}
		assert.Positive(t, totals[1])
		t.Logf("instructions in inner loops: hip %d, llvm %d, and at worst %.3f times as many",
			totals[0], totals[1], worst)
	})
}

// compileInTurns gives each graph to one in so many of the pairs of a chip and a back end.
func compileInTurns(t *testing.T, turns int, graphs func(*testing.T) []*ops.Graph) {
	onEachChip(t, func(t *testing.T, arch string) {
		for i, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
			own := slices.DeleteFunc(graphs(t), func(g *ops.Graph) bool {
				return !testkit.Turn(g.Name, 2*slices.Index(testkit.AMDChips, arch)+i, turns)
			})
			if len(own) > 0 {
				compileForAMD(t, own, arch, backend)
			}
		}
	})
}

func everyOperation(t *testing.T) []*ops.Graph {
	return slices.Concat(workloads(t, "small"), pointwiseGraphs(), reductionGraphs(), matMulGraphs(), convGraphs(),
		gradientGraphs(), layerGraphs(), narrowGraphs(), routedGraphs(), integerGraphs(), sortGraphs(), stateGraphs(),
		deltaRuleGraphs(), servingGraphs(), gemvGraphs(), assembledGraphs(), trainingGraphs())
}

func TestRealCompilersTakeEveryOperation(t *testing.T) {
	testkit.Slow(t)
	compileInTurns(t, 32, everyOperation)
}

func TestRealCompilersTakeTheCorpus(t *testing.T) { compileInTurns(t, 16, corpus) }

// ROCm 6.3 does not know these, so a newer LLVM stands in for it.
func TestNewerChipsCompile(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	graphs := []*ops.Graph{
		workload(t, "full", "attn_causal_gqa"), workload(t, "full", "conv3x3_bias_relu"),
		workload(t, "full", "layernorm"), narrowGraphs()[0],
	}
	for i, g := range graphs {
		for _, arch := range newerThanROCm6[:1+i%2] {
			u, err := build.Schedule(g, arch, jit.LLVM)
			require.NoError(t, err)
			path := filepath.Join(t.TempDir(), "kernels.ll")
			require.NoError(t, os.WriteFile(path, []byte(u.Source()), 0o600))
			listing := testkit.Run(t, ".", testkit.Tool(t, "clang-22"), "-target", "amdgcn-amd-amdhsa", "-mcpu="+arch,
				"-nogpulib", "-O3", "-S", "-o", "-", path)
			assert.Equal(t, len(u.Distinct()), strings.Count(listing, "; ScratchSize: 0\n"), g.Name)
		}
	}
}

var newerThanROCm6 = []string{"gfx950", "gfx9-4-generic"}

// .ci/rocm7 runs this where ROCm 7 is installed.
func TestROCm7CompilesEverySmallWorkload(t *testing.T) {
	if os.Getenv("HIPDNN_TEST_ROCM7") == "" {
		t.Skip("run .ci/rocm7")
	}
	for _, arch := range []string{
		"gfx942", "gfx950", "gfx1101", "gfx1201", "gfx1030", "gfx9-4-generic", "gfx11-generic",
	} {
		for _, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
			t.Run(fmt.Sprint(arch, "/", backend), func(t *testing.T) {
				compileForAMD(t, workloads(t, "small"), arch, backend)
			})
		}
	}
}

// LLVM installs signal handlers, which must not take Go's place.
func TestGoStillCatchesSignalsAfterHipRTC(t *testing.T) {
	compileForAMD(t, []*ops.Graph{workload(t, "small", "swiglu")}, "gfx942", jit.HIP)
	assert.Panics(t, func() {
		var nowhere []*int
		*append(nowhere, nil)[0] = 1
	})
}

// BenchmarkColdCompile measures going from each full workload to a code object, with an empty cache.
func BenchmarkColdCompile(b *testing.B) {
	testkit.NeedHipRTC(b)
	graphs := workloads(b, "full")
	for _, arch := range testkit.AMDChips {
		for _, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
			b.Run(fmt.Sprint(arch, "/", backend), func(b *testing.B) {
				for b.Loop() {
					b.Setenv("HIPDNN_CACHE_DIR", b.TempDir())
					for _, g := range graphs {
						u, err := build.Schedule(g, arch, backend)
						require.NoError(b, err)
						_, err = u.Compile(b.Context())
						require.NoError(b, err)
					}
				}
			})
		}
	}
}
