package test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/internal/base/dl"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/driver/selftest"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/kerneltest"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// Of these chips, each has instructions or a target of its own. Every other differs from one of them only in its sizes.
var distinctChips = []string{"gfx908", "gfx1030", "gfx9-4-generic"}

// onOtherChips runs a test for each AMD chip that the other tests leave out, with the kernel families whose turn it is.
func onOtherChips(t *testing.T, test func(t *testing.T, chip string, backend jit.Backend, graphs []*ops.Graph)) {
	t.Parallel()
	for number, chip := range target.Names() {
		if !strings.HasPrefix(chip, "gfx") || slices.Contains(testkit.AMDChips, chip) {
			continue
		}
		turns := 37
		if slices.Contains(distinctChips, chip) {
			turns = 7
		}
		for i, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
			var graphs []*ops.Graph
			for _, f := range selftest.Families {
				if testkit.Turn(f.Name, 2*number+i, turns) {
					graphs = append(graphs, f.Graph())
				}
			}
			if len(graphs) > 0 {
				t.Run(fmt.Sprint(chip, "/", backend), func(t *testing.T) { test(t, chip, backend, graphs) })
			}
		}
	}
}

func TestEveryChipVerifiesEachKernelFamily(t *testing.T) {
	testkit.Slow(t)
	onOtherChips(t, func(t *testing.T, chip string, backend jit.Backend, graphs []*ops.Graph) {
		device := "host:" + chip
		if backend == jit.LLVM {
			device += "/llvm"
		}
		for _, g := range graphs {
			report, err := compile(t, g, device).Verify(t.Context(), 7)
			require.NoError(t, err, g.Name)
			require.Zero(t, report.Open, g.Name)
		}
	})
}

func TestEveryChipCompilesEachKernelFamily(t *testing.T) {
	testkit.Slow(t)
	onOtherChips(t, func(t *testing.T, chip string, backend jit.Backend, graphs []*ops.Graph) {
		if !slices.Contains(newerThanROCm6, chip) {
			compileForAMD(t, graphs, chip, backend)
		}
	})
}

// testdata/comgr3.c puts version 3's numbers in front of the installed comgr 2.
func TestTheLLVMBackEndKnowsBothNumberingsOfComgr(t *testing.T) {
	testkit.NeedHipRTC(t)
	if os.Getenv("HIPDNN_TEST_COMGR3") != "" {
		compileForAMD(t, []*ops.Graph{workload(t, "small", "rope")}, "gfx942", jit.LLVM)
		return
	}
	hipRTC, err := dl.HipRTC.Find()
	require.NoError(t, err)
	comgr := filepath.Join(filepath.Dir(hipRTC), "libamd_comgr.so.2")
	if _, err := os.Stat(comgr); err != nil {
		t.Skip("the installed comgr is not version 2, so the other tests use the later numbering")
	}
	root := t.TempDir()
	lib := filepath.Join(root, "lib")
	require.NoError(t, os.Mkdir(lib, 0o700))
	require.NoError(t, os.Symlink(hipRTC, filepath.Join(lib, filepath.Base(hipRTC))))
	testkit.Run(t, ".", "cc", "-shared", "-fPIC", "-o", filepath.Join(lib, "libamd_comgr.so.3"), "testdata/comgr3.c",
		"-Wl,--no-as-needed", comgr, "-Wl,-rpath,"+filepath.Dir(comgr), "-ldl")
	out, err := testkit.Again(t, "HIPDNN_TEST_COMGR3=1", "ROCM_PATH="+root)
	require.NoError(t, err, out)
	assert.Contains(t, out, "comgr 3 runs 12\ncomgr 3 runs 3\ncomgr 3 runs 4\ncomgr 3 runs 7\n")
}

func TestKnobsGiveTheSizeOfTheBoard(t *testing.T) {
	blocks := func(knobs string) int {
		t.Setenv(build.KnobsVariable, knobs+";hipdnn_go.tile=128 x 128 x 64, 8 waves, 1 stages")
		g := ops.NewGraph("square")
		g.Output("c", ops.MatMul(g.Input("a", tensor.F16, 2432, 64), g.Input("b", tensor.F16, 64, 2432)))
		u, err := build.Schedule(g, "gfx942", jit.HIP)
		require.NoError(t, err)
		return u.Kernels[0].Blocks.Int()
	}
	// The 19 x 19 tiles are padded so that each XCD gets as many.
	assert.Equal(t, 8*46, blocks(""))
	assert.Equal(t, 6*61, blocks("hipdnn_go.compute_units=228"))
	assert.Equal(t, 361, blocks("hipdnn_go.compute_units=38"))
	assert.Equal(t, 4*91, blocks("hipdnn_go.compute_units=80;hipdnn_go.xcds=4"))
}

// tiny is a subnormal half, which gfx90a's matrix instructions take for zero.
const tiny = 0x1p-20

func halves(value float64, dims ...int) *tensor.Array {
	a := tensor.NewArray(tensor.F16, dims...)
	for i := range a.Len() {
		a.Set(i, value)
	}
	return a
}

func TestTinyHalfGradientsSurviveOnGfx90a(t *testing.T) {
	filter := ops.NewGraph("filter")
	x, dy := filter.Input("x", tensor.F16, 2, 16, 8, 8), filter.Input("dy", tensor.F16, 2, 16, 8, 8)
	filter.Output("y", ops.Apply(&ops.ConvFilterGradOp{X: x, DY: dy, DW: ops.WithDims(16, 16, 1, 1)}).DW)

	// With equal scores, each of 32 keys gets 1/32 of the gradient of each of 32 queries.
	attention := ops.NewGraph("attention")
	x, dy = attention.Input("x", tensor.F16, 1, 1, 32, 16), attention.Input("dy", tensor.F16, 1, 1, 32, 16)
	forward := ops.Apply(&ops.AttentionOp{Q: x, K: x, V: x, Stats: &ops.Tensor{}})
	attention.Output("y",
		ops.Apply(&ops.AttentionBackwardOp{Q: x, K: x, V: x, O: forward.O, Stats: forward.Stats, DO: dy}).DV)

	plain := ops.NewGraph("plain")
	plain.Output("y", ops.MatMul(plain.Input("dy", tensor.F16, 32, 32), plain.Input("x", tensor.F16, 32, 32)))

	for _, c := range []struct {
		g        *ops.Graph
		products string
		want     float64
	}{
		{filter, "auto", 128 * tiny}, {filter, "flush", 0}, {attention, "auto", tiny},
		{plain, "auto", 0}, {plain, "bfloat16", 32 * tiny}, {plain, "float", 32 * tiny},
	} {
		p, err := hipdnn.Compile(t.Context(), c.g, hipdnn.WithDevice("host:gfx90a"),
			hipdnn.WithKnob(build.HalvesKnob, c.products))
		require.NoError(t, err)
		dims := c.g.Tensors[0].Dims
		got, err := p.Run(arrays{"x": halves(1, dims...), "dy": halves(tiny, dims...)})
		require.NoError(t, err)
		assert.Equal(t, halves(c.want, got["y"].Dims...), got["y"], "%s with %s", c.g.Name, c.products)
		_, err = p.Verify(t.Context(), 1)
		require.NoError(t, errors.Join(err, p.Close()))
	}
}

func TestVerifyAllowsForFlushingOnlyWhereThePlanSaysSo(t *testing.T) {
	g := ops.NewGraph("plain")
	g.Output("y", ops.MatMul(g.Input("dy", tensor.F16, 32, 32), g.Input("x", tensor.F16, 32, 32)))
	p, inputs := compile(t, g, "host:gfx90a"), arrays{"x": halves(1, 32, 32), "dy": halves(tiny, 32, 32)}
	_, err := verify.Check(t.Context(), g, p.Executable, inputs)
	require.ErrorIs(t, err, verify.ErrUnchecked, "nothing is left to check")
	p.Plan().FlushesHalves = false
	_, err = verify.Check(t.Context(), g, p.Executable, inputs)
	assert.ErrorIs(t, err, verify.ErrMismatch)
}

func TestEveryWorkloadPassesTheKernelVerifierOnEveryChip(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, g := range slices.Concat(workloads(t, "small"), workloads(t, "full")) {
		for _, arch := range target.Names() {
			kerneltest.Schedule(t, g, arch)
		}
	}
}
