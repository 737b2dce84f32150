package test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/engine/knob"
	"hipdnn/internal/base/num"
	"hipdnn/internal/driver/build"
	"hipdnn/ir/tunable"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// matMul multiplies A by B. The layout says, for each, whether K (k) or the other axis (m, n) is contiguous.
func matMul(kind tensor.Type, layout string, m, n, k int) *ops.Graph {
	b := newBatch(fmt.Sprintf("gemm_%s_%dx%dx%d", layout, m, n, k), kind)
	x, y := b.in(m, k), b.in(k, n)
	if layout[0] == 'm' {
		x.Ordered(1, 0)
	}
	if layout[1] == 'k' {
		y.Ordered(1, 0)
	}
	b.out(ops.MatMul(x, y))
	return b.Graph
}

func convolution(kind tensor.Type, images, side, channels, filters int) *ops.Graph {
	b := newBatch(fmt.Sprintf("conv_%dx%d_%dx%d", images, side, channels, filters), kind)
	x, w := b.in(images, channels, side, side).Ordered(0, 2, 3, 1), b.in(filters, channels, 3, 3).Ordered(0, 2, 3, 1)
	b.out(ops.Conv(x, w, ops.Padded(1, 1)))
	return b.Graph
}

// mxMatMul has a block of so many elements along K for each scale.
func mxMatMul(typeA, typeB tensor.Type, m, n, k, block int) *ops.Graph {
	b := newBatch(fmt.Sprintf("mx_%v_%v_%dx%dx%d", typeA, typeB, m, n, k), tensor.BF16)
	blocks := num.CeilDiv(k, block)
	x := ops.Dequantize(b.in(m, k).As(typeA), b.in(m, blocks).As(tensor.F8E8M0), int32(block))
	y := ops.Dequantize(b.in(k, n).As(typeB).Ordered(1, 0), b.in(blocks, n).As(tensor.F8E8M0).Ordered(1, 0),
		int32(block), 1)
	b.out(ops.MatMul(x, y))
	return b.Graph
}

func attentionCase(choices ...string) *ops.Graph {
	g := ops.NewGraph(strings.Join(choices, "_"))
	testkit.AttentionCase(choices).Add(g)
	return g
}

// amdPath is a small graph that takes one of the paths that only AMD's chips have.
type amdPath struct {
	chip  string
	graph *ops.Graph
	knobs knob.Settings
	shows string // in the kernels' source, if they do take it
}

func amdPaths() []amdPath {
	withTile := func(m, n, stages int) knob.Settings {
		return knob.Settings{build.TileKnob: tunable.Option{M: m, N: n, K: 64, Waves: 8, Stages: stages}.String()}
	}
	atomics := knob.Settings{build.AtomicsKnob: 1}
	const f8, b8, f4 = tensor.F8E4M3, tensor.F8E5M2, tensor.F4E2M1
	return []amdPath{
		{"gfx942", matMul(tensor.BF16, "kk", 270, 260, 200), withTile(256, 256, 1), "s_setprio"},
		{"gfx942", matMul(tensor.F16, "kn", 230, 136, 192), withTile(224, 128, 1), "tiles of 224 x 128"},
		{"gfx942", convolution(tensor.F16, 2, 11, 64, 136), withTile(160, 256, 1), "s_setprio"},
		{"gfx90a", matMul(tensor.BF16, "mn", 136, 136, 130), withTile(128, 128, 2), "s_setprio"},
		{"gfx950", matMul(tensor.BF16, "kk", 200, 264, 200), withTile(192, 256, 2), "buffer_load_to_lds<"},
		{"gfx950", matMul(tensor.F16, "mn", 136, 72, 300), nil, "load_transposed(&"},
		{"gfx950", convolution(tensor.BF16, 2, 9, 32, 48), nil, "buffer_load_to_lds<"},
		{"gfx950", mxMatMul(f8, f8, 70, 40, 384, 32), nil, "scaled_mma"},
		{"gfx950", mxMatMul(f4, f4, 100, 130, 608, 32), nil, "scaled_mma"},
		{"gfx950", mxMatMul(b8, f4, 3, 48, 1024, 64), nil, "scaled_mma"},
		{"gfx950", mxMatMul(f4, f8, 33, 17, 96, 32), nil, "scaled_mma"},
		{"gfx942", matMul(tensor.BF16, "kk", 3, 50, 2200), nil, "GEMV of"},
		{"gfx950", matMul(tensor.F16, "kk", 16, 32, 4608), nil, "GEMV of"},
		{"gfx1201", matMul(tensor.F16, "kk", 2, 40, 1032), nil, "GEMV of"},
		{"gfx1100", matMul(tensor.BF16, "kn", 140, 136, 100), nil, "sched_group_barrier"},
		{"gfx942", attentionCase("bf16", "d128", "130x300", "grouped", "causal"), nil, "ballot"},
		{"gfx950", attentionCase("bf16", "d64", "130x300", "heads", "window"), nil, "load_transposed(&"},
		{"gfx1100", attentionCase("f16", "d128", "65x63", "heads", "causal"), nil, "gather_half_waves<"},
		{"gfx1201", attentionCase("bf16", "d64", "1x1000", "multi-query"), nil, "ballot"},
		{"gfx942", attentionCase("bf16", "d64", "130x300", "heads", "backward"), nil, "_transposed_shared"},
		{"gfx942", attentionCase("bf16", "d128", "130x300", "grouped", "causal", "backward"), atomics, "ds_shared"},
		{"gfx950", attentionCase("f16", "d40x72", "63x65", "heads", "ragged", "backward"), atomics, "ds_shared"},
		{"gfx90a", attentionCase("f32", "d64", "65x63", "multi-query", "bias", "backward"), atomics, "ds_shared"},
		{"gfx1100", attentionCase("f16", "d64", "65x63", "grouped", "seed", "backward"), atomics, "ds_shared"},
		{"gfx1201", attentionCase("bf16", "d256x8", "1000x1", "heads", "padded", "backward"), atomics, "ds_shared"},
	}
}

func (c amdPath) String() string { return c.chip + "_" + c.graph.Name }

func (c amdPath) schedule(t *testing.T, backend jit.Backend) *build.Unit {
	u, err := build.New(c.chip, backend)
	require.NoError(t, err)
	u.Knobs = c.knobs
	require.NoError(t, u.Schedule(c.graph, nil))
	for _, k := range u.Distinct() {
		require.NoError(t, k.Verify(u.Chip))
	}
	return u
}

func (c amdPath) emulate(t *testing.T, backendSuffix string) *hipdnn.Program {
	all := options(t, "host:"+c.chip+backendSuffix)
	for id, value := range c.knobs {
		all = append(all, hipdnn.WithKnob(id, value))
	}
	p, err := hipdnn.Compile(t.Context(), c.graph, all...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func TestEachAMDPathIsTaken(t *testing.T) {
	for _, c := range amdPaths() {
		assert.True(t, strings.Contains(c.schedule(t, jit.HIP).Source(), c.shows), "%v lacks %s", c, c.shows)
	}
}

func TestEachAMDPathIsRight(t *testing.T) {
	t.Parallel()
	for _, c := range amdPaths() {
		onOneOf(t, c.String(), []string{"", "/llvm"}, 3, func(t *testing.T, backendSuffix string) {
			report, err := c.emulate(t, backendSuffix).Verify(t.Context(), 3)
			require.NoError(t, err)
			assert.Zero(t, report.Open)
		})
	}
}

func TestEachAMDPathIsCleanUnderTheSanitizer(t *testing.T) {
	if !isSanitized(t) {
		return
	}
	turns := 8
	if testkit.Thorough() {
		turns = 4
	}
	for i, c := range amdPaths() {
		if !testkit.Turn("", i, turns+1) {
			continue
		}
		t.Run(c.String(), func(t *testing.T) {
			p := c.emulate(t, "")
			inputs, err := verify.Inputs(c.graph, 1)
			require.NoError(t, err)
			runExactly(t, p.Executable, inputs, 0)
			_, err = verify.Check(t.Context(), c.graph, p.Executable, inputs)
			require.NoError(t, err)
		})
	}
}

func TestAtomicsLeaveOneKernelThatComputesScores(t *testing.T) {
	c := amdPath{chip: "gfx942", graph: workload(t, "full", "attn_bwd")}
	passesOverScores := func() (count int) {
		for _, k := range c.schedule(t, jit.HIP).Kernels {
			count += strings.Count(k.Summary, "Flash attention, backward")
		}
		return count
	}
	assert.Equal(t, 2, passesOverScores())
	c.knobs = knob.Settings{build.AtomicsKnob: 1}
	assert.Equal(t, 1, passesOverScores())
}

// The maximum ignores NaN and the rounding may lose it, so it must come through the row sum.
func TestANaNScoreReachesItsRowAndNoOther(t *testing.T) {
	t.Parallel()
	const queries, keys, headDim, poisoned = 20, 200, 32, 5
	g := ops.NewGraph("nan")
	kv, bias := g.Input("kv", tensor.BF16, 1, 1, keys, headDim), g.Input("bias", tensor.F32, 1, 1, queries, keys)
	q := g.Input("q", tensor.BF16, 1, 1, queries, headDim)
	g.Output("o", ops.Apply(&ops.AttentionOp{Q: q, K: kv, V: kv, Bias: bias}).O)
	for _, chip := range []string{"gfx942", "gfx950", "gfx1100", "gfx1201"} {
		onOneOf(t, chip, []string{"host:" + chip, "host:" + chip + "/llvm"}, 2, func(t *testing.T, device string) {
			p := compile(t, g, device)
			for _, key := range []int{0, 77, keys - 1} {
				inputs, err := verify.Inputs(g, 1)
				require.NoError(t, err)
				inputs["bias"].Set(poisoned*keys+key, math.NaN())
				outputs, err := p.Run(inputs)
				require.NoError(t, err)
				for i := range queries * headDim {
					require.Equal(t, i/headDim == poisoned, math.IsNaN(outputs["o"].At(i)),
						"element %d, key %d", i, key)
				}
			}
		})
	}
}

func TestATileThatCannotBeHadIsAnError(t *testing.T) {
	u, err := build.New("gfx942", jit.HIP)
	require.NoError(t, err)
	u.Knobs = knob.Settings{build.TileKnob: "256 x 256 x 64, 8 waves, 2 stages"}
	err = u.Schedule(workload(t, "full", "gemm_4096"), nil)
	require.ErrorIs(t, err, knob.ErrInvalid)
	assert.ErrorContains(t, err, "room only for")
}
