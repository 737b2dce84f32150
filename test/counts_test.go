package test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/engine/knob"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/toolchain/codeobject"
	"hipdnn/internal/toolchain/loops"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// mainloop is a loop that multiplies one tile and loads the next, with the facts of its kernel.
type mainloop struct {
	loops.Loop
	kernel       string
	registers    int
	wavesPerSIMD int
	fill         float64
}

// mainloops compiles a graph for a real chip, and requires that no kernel has scratch memory.
func mainloops(t *testing.T, c amdPath, backend jit.Backend) (found []mainloop) {
	t.Helper()
	testkit.NeedHipRTC(t)
	u := c.schedule(t, backend)
	p, err := u.Compile(t.Context())
	require.NoError(t, err)
	kernels, err := codeobject.ReadAll(p.Modules())
	require.NoError(t, err)
	for _, launch := range p.Launches {
		k := kernels[launch.Kernel]
		assert.Zero(t, k.ScratchBytes, "scratch memory in %s", launch.Kernel)
		listing, err := jit.Disassemble(u.Chip, k.Code)
		require.NoError(t, err)
		for _, loop := range loops.Find(listing) {
			if loop.Global == 0 {
				continue
			}
			l := mainloop{
				Loop: loop, kernel: launch.Kernel, registers: k.VGPRs, fill: u.Chip.Fill(launch.Blocks),
				wavesPerSIMD: u.Chip.WavesPerSIMD(k.VGPRs, k.LDSBytes+launch.SharedBytes, launch.Threads),
			}
			t.Logf("%s: vector %.2f, LDS %.3f, global %.2f, load to wait %.2f, %d registers, %d waves, fill %.2f",
				l.kernel, l.Vector, l.LDS, l.Global, l.LoadToWait, l.registers, l.wavesPerSIMD, l.fill)
			found = append(found, l)
		}
	}
	return found
}

// floor gives the most instructions for each 16 x 16 x 16 product.
type floor struct{ vector, lds float64 }

var countFloors = map[string]map[string]floor{
	"gfx942": {
		"linear_bias_gelu": {0.15, 0.27}, "gemm_4096": {0.3, 0.35}, "conv3x3_bias_relu": {0.5, 0.3},
		"attn_causal_gqa": {3.5, 0.47}, "attn_bwd": {2.5, 0.8},
	},
	"gfx1201": {"linear_bias_gelu": {0.3, 0.75}, "attn_causal_gqa": {8, 1.25}},
	"gfx1100": {"linear_bias_gelu": {0.4, 1.25}, "attn_causal_gqa": {10, 2.25}},
}

func (f floor) hold(t *testing.T, chip string, g *ops.Graph, backend jit.Backend) {
	found := mainloops(t, amdPath{chip: chip, graph: g}, backend)
	require.NotEmpty(t, found)
	isBackward := slices.ContainsFunc(g.Nodes, func(n *ops.Node) bool {
		_, is := n.Op.(*ops.AttentionBackwardOp)
		return is
	})
	for _, l := range found {
		assert.LessOrEqual(t, l.Vector, f.vector, "vector instructions in %s", l.kernel)
		assert.LessOrEqual(t, l.LDS, f.lds, "LDS instructions in %s", l.kernel)
		assert.Zero(t, l.AGPRMoves, "AGPR moves in %s", l.kernel)
		assert.GreaterOrEqual(t, l.LoadToWait, 0.5, "from a load to its wait in %s", l.kernel)
		assert.GreaterOrEqual(t, l.fill, 0.8, "the fill of %s", l.kernel)
		if !isBackward {
			assert.GreaterOrEqual(t, l.wavesPerSIMD, 2, "waves on a SIMD in %s", l.kernel)
		}
	}
}

// .ci/rocm7 runs the tests named TestLoopCounts with ROCm 7 too. With -v they print the counts.
func TestLoopCountsMeetTheirFloors(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for chip, workloads := range countFloors {
		for name, f := range workloads {
			for _, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
				t.Run(fmt.Sprint(chip, "/", name, "/", backend), func(t *testing.T) {
					f.hold(t, chip, workload(t, "full", name), backend)
				})
			}
		}
	}
}

// The variant for the largest sizes is held to the counts of a kernel that is compiled for those.
func TestLoopCountsHoldWithRunTimeSizes(t *testing.T) {
	t.Parallel()
	const margin = 1.1
	for _, name := range []string{"linear_bias_gelu", "attn_causal_gqa"} {
		for _, chip := range []string{"gfx942", "gfx1201"} {
			onOneOf(t, name+"/"+chip, []string{"hip", "llvm"}, 1, func(t *testing.T, backend string) {
				g := workload(t, "full", name)
				first := g.Ports()[0].Dims
				length := first[len(first)-2]
				ranged := testkit.WithDims(g, map[int]ops.Dim{
					length: {Name: "rows", Min: 1, Max: length, Typical: []int{length}},
				})
				require.NotNil(t, ranged)
				fixed := mainloops(t, amdPath{chip: chip, graph: g}, jit.Backend(backend))
				found := mainloops(t, amdPath{chip: chip, graph: ranged}, jit.Backend(backend))
				require.Len(t, found, 1)
				assert.LessOrEqual(t, found[0].Vector, margin*fixed[0].Vector)
				assert.LessOrEqual(t, found[0].LDS, margin*fixed[0].LDS)
				assert.LessOrEqual(t, found[0].Global, margin*fixed[0].Global)
			})
		}
	}
}

func attentionOfSize(kind tensor.Type, batch, length, headDim int, causal, backward bool) *ops.Graph {
	const heads = 16
	name := fmt.Sprintf("attention_%dx%d_d%d_causal_%t_backward_%t", batch, length, headDim, causal, backward)
	b := newBatch(name, kind)
	in := func() *ops.Tensor { return b.in(batch, heads, length, headDim) }
	params := ops.AttentionParams{Causal: causal}
	if !backward {
		b.out(ops.Apply(&ops.AttentionOp{Q: in(), K: in(), V: in(), AttentionParams: params}).O)
		return b.Graph
	}
	op := ops.Apply(&ops.AttentionBackwardOp{
		Q: in(), K: in(), V: in(), O: in(), DO: in(), Stats: b.in(batch, heads, length, 1).As(tensor.F32),
		AttentionParams: params,
	})
	for _, gradient := range []*ops.Tensor{op.DQ, op.DK, op.DV} {
		b.out(gradient)
	}
	return b.Graph
}

func TestLoopCountsStayNearTheFloorsAtOtherSizes(t *testing.T) {
	t.Parallel()
	const margin = 1.25
	for family, graphs := range map[string][]*ops.Graph{
		"linear_bias_gelu": {
			matMul(tensor.F16, "kk", 8192, 8192, 1024), matMul(tensor.BF16, "kk", 5000, 11008, 4096),
			matMul(tensor.BF16, "kk", 16384, 3072, 768),
		},
		"gemm_4096":         {matMul(tensor.F16, "kn", 8192, 8192, 8192), matMul(tensor.BF16, "kn", 6000, 5120, 2560)},
		"conv3x3_bias_relu": {convolution(tensor.F16, 64, 28, 256, 256), convolution(tensor.BF16, 16, 64, 128, 512)},
		"attn_causal_gqa": {
			attentionOfSize(tensor.F16, 4, 4096, 128, false, false),
			attentionOfSize(tensor.BF16, 8, 3000, 96, true, false),
			attentionOfSize(tensor.BF16, 8, 2048, 64, false, false),
		},
		"attn_bwd": {
			attentionOfSize(tensor.F16, 4, 4096, 128, false, true),
			attentionOfSize(tensor.BF16, 8, 2048, 96, true, true),
		},
	} {
		for _, g := range graphs {
			onOneOf(t, g.Name, []string{"hip", "llvm"}, 3, func(t *testing.T, backend string) {
				f := countFloors["gfx942"][family]
				floor{margin * f.vector, margin * f.lds}.hold(t, "gfx942", g, jit.Backend(backend))
			})
		}
	}
}

func TestLoopCountsOfTheFiveProductBackwardPass(t *testing.T) {
	t.Parallel()
	c := amdPath{chip: "gfx942", graph: workload(t, "full", "attn_bwd"), knobs: knob.Settings{build.AtomicsKnob: 1}}
	found, f := mainloops(t, c, jit.HIP), countFloors["gfx942"]["attn_bwd"]
	require.Len(t, found, 1)
	assert.LessOrEqual(t, found[0].Vector, f.vector)
	assert.LessOrEqual(t, found[0].LDS, f.lds)
}

// The heuristic only estimates registers, so this tries each head dimension, whose estimates differ most.
func TestLoopCountsShowNoScratchMemoryInAttention(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	chips := []string{"gfx90a", "gfx942", "gfx1100", "gfx1201"}
	if os.Getenv("HIPDNN_TEST_ROCM7") != "" {
		chips = append(chips, "gfx950")
	}
	for _, kind := range []tensor.Type{tensor.BF16, tensor.F32} {
		for _, headDim := range []int{32, 64, 128, 256} {
			for _, backward := range []bool{false, true} {
				g := attentionOfSize(kind, 8, 2000, headDim, true, backward)
				onOneOf(t, g.Name, chips, 8, func(t *testing.T, chip string) {
					for _, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
						mainloops(t, amdPath{chip: chip, graph: g}, backend)
					}
				})
			}
		}
	}
}

func TestLoopCountsShowNoScratchMemoryInProductsOfFloats(t *testing.T) {
	t.Parallel()
	for _, g := range []*ops.Graph{
		matMul(tensor.F32, "kk", 1161, 1032, 768), matMul(tensor.F32, "kn", 105, 640, 2816),
		matMul(tensor.F32, "kn", 8192, 8192, 1024), convolution(tensor.F32, 28, 27, 32, 576),
	} {
		onOneOf(t, g.Name, []string{"gfx1030", "gfx1100", "gfx1201"}, 1, func(t *testing.T, chip string) {
			mainloops(t, amdPath{chip: chip, graph: g}, jit.HIP)
		})
	}
}

func TestLoopCountsOnGfx950(t *testing.T) {
	if os.Getenv("HIPDNN_TEST_ROCM7") == "" {
		t.Skip("run .ci/rocm7")
	}
	for _, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
		for name, f := range countFloors["gfx942"] {
			t.Run(fmt.Sprint(name, "/", backend), func(t *testing.T) {
				f.hold(t, "gfx950", workload(t, "full", name), backend)
			})
		}
		for _, kind := range []tensor.Type{tensor.F8E4M3, tensor.F4E2M1} {
			t.Run(fmt.Sprint(kind, "/", backend), func(t *testing.T) {
				floor{0.15, 0.27}.hold(t, "gfx950", mxMatMul(kind, kind, 8192, 8192, 4096, 32), backend)
			})
		}
	}
}

func TestLoopCountsShowAGEMVsLoadsInFlight(t *testing.T) {
	t.Parallel()
	for _, chip := range testkit.AMDChips {
		onOneOf(t, chip, []string{"hip", "llvm"}, 1, func(t *testing.T, backend string) {
			found := mainloops(t, amdPath{chip: chip, graph: workload(t, "full", "gemm_decode")}, jit.Backend(backend))
			require.Len(t, found, 1)
			assert.Zero(t, found[0].LDS)
			assert.GreaterOrEqual(t, found[0].LoadToWait, 0.5)
		})
	}
}

func TestAKernelThatSpillsGetsSmallerTiles(t *testing.T) {
	t.Parallel()
	testkit.NeedHipRTC(t)
	u := amdPath{chip: "gfx1201", graph: workload(t, "full", "attn_softcap_primitives")}.schedule(t, jit.LLVM)
	p, err := u.Compile(t.Context())
	require.NoError(t, err)
	require.Positive(t, u.Module.Funcs[0].ReservedRegisters,
		"this no longer spills at first, so find a graph that does")
	kernels, err := codeobject.ReadAll(p.Modules())
	require.NoError(t, err)
	assert.Zero(t, kernels[p.Launches[0].Kernel].ScratchBytes)
	assert.Equal(t, u.Kernels[0].Blocks.Int(), p.Launches[0].Blocks)
}
