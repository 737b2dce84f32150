package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"hipdnn"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/driver/tuning"
	"hipdnn/ir"
	"hipdnn/ir/tunable"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func bind(t testing.TB, g *ops.Graph, p *hipdnn.Program) *runtime.Binding {
	t.Helper()
	inputs, err := verify.Inputs(g, 1)
	require.NoError(t, err)
	b, err := p.Bind(inputs)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	return b
}

func TestFusedWorkloadsAreOneLaunch(t *testing.T) {
	for _, size := range []string{"small", "full"} {
		for _, name := range []string{
			"conv3x3_bias_relu", "linear_bias_gelu", "softmax_primitives", "bias_gelu", "swiglu", "add_rmsnorm",
			"layernorm", "conv1x1_bn_add_relu", "rope",
		} {
			for _, arch := range target.Names() {
				u, err := build.Schedule(workload(t, size, name), arch, jit.HIP)
				require.NoError(t, err)
				assert.Len(t, u.Kernels, 1, "%s %s on %s", size, name, arch)
				assert.Zero(t, u.Module.WorkspaceBytes())
			}
		}
	}
}

// Where the second is split along K, one more launch adds up its parts.
func TestAGatedNetworkIsTwoGEMMKernels(t *testing.T) {
	for _, arch := range target.Names() {
		u, err := build.Schedule(workload(t, "full", "swiglu_mlp"), arch, jit.HIP)
		require.NoError(t, err)
		assert.Equal(t, 2, strings.Count(u.Source(), "// GEMM of"), arch)
		assert.LessOrEqual(t, len(u.Kernels), 3, arch)
	}
}

func TestExecuteAllocatesNothing(t *testing.T) {
	g := workload(t, "small", "swiglu_mlp")
	p := compile(t, g, testkit.Devices()[0])
	b := bind(t, g, p)
	var err error
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		err = p.Execute(0, b.Workspace, b.Buffers[0], b.Buffers[1], b.Buffers[2], b.Buffers[3], b.Buffers[4])
	}))
	require.NoError(t, err)
	require.NoError(t, p.Device().Sync(0))
}

func TestBadBuffersAreRefused(t *testing.T) {
	g := workload(t, "small", "swiglu_mlp")
	p := compile(t, g, testkit.Devices()[0])
	b := bind(t, g, p)
	with := func(i int, buffer runtime.Buffer) []runtime.Buffer {
		return slices.Replace(slices.Clone(b.Buffers), i, i+1, buffer)
	}
	x := b.Buffers[0]
	for want, err := range map[string]error{
		`tensor "x" needs 3024 bytes, but its buffer holds 3022`: p.Execute(0, b.Workspace,
			with(0, x.Slice(0, x.Bytes-2))...),
		`tensor "x" must be aligned to 16 bytes`: p.Execute(0, b.Workspace,
			with(0, runtime.Buffer{Address: x.Address + 2, Bytes: x.Bytes})...),
		`tensor "y" overlaps tensor "x"`: p.Execute(0, b.Workspace,
			with(4, runtime.Buffer{Address: x.Address + 16, Bytes: x.Bytes})...),
		"overlaps the workspace": p.Execute(0, b.Workspace, with(0, b.Workspace)...),
		"the workspace needs":    p.Execute(0, runtime.Buffer{}, b.Buffers...),
		"the plan takes 5":       p.Execute(0, b.Workspace, x),
		"upload: bad buffer":     p.Device().Upload(x, make([]byte, x.Bytes+1)),
	} {
		assert.ErrorIs(t, err, runtime.ErrBuffer)
		assert.ErrorContains(t, err, want)
	}
	_, err := p.Run(nil)
	assert.ErrorContains(t, err, `input "x": no data is given; supply bf16[21,72]`)
	_, err = p.Run(arrays{"x": tensor.NewArray(tensor.F32, 21, 72)})
	assert.ErrorContains(t, err, "the data is f32[21,72], but the graph needs bf16[21,72]")

	require.NoError(t, p.Close())
	assert.ErrorIs(t, b.Execute(0), runtime.ErrClosed)
	assert.ErrorIs(t, b.Capture(), runtime.ErrClosed)
	_, err = p.Verify(t.Context(), 1)
	assert.ErrorIs(t, err, runtime.ErrClosed)
	inputs, err := verify.Inputs(g, 1)
	require.NoError(t, err)
	_, err = p.Run(inputs)
	assert.ErrorIs(t, err, runtime.ErrClosed)
	_, err = p.Bind(inputs)
	assert.ErrorIs(t, err, runtime.ErrClosed)
}

// The dynamic linker must not hand back a library that was loaded earlier under the same path.
func TestAClosedProgramDoesNotComeBack(t *testing.T) {
	for k := range 3 {
		g := ops.NewGraph("same_name")
		g.Output("y", ops.Add(g.Input("x", tensor.F32, 1), g.Scalar(float64(k))))
		p := compile(t, g, "host:gfx942")
		outputs, err := p.Run(arrays{"x": tensor.From(tensor.F32, []int{10})})
		require.NoError(t, err)
		assert.Equal(t, []int{10 + k}, tensor.Values[int](outputs["y"]))
		require.NoError(t, p.Close())
	}
}

func TestCompileRefuses(t *testing.T) {
	g := workload(t, "small", "swiglu")
	for device, want := range map[string]error{
		"tpu": runtime.ErrUnknownDevice, "hip:x": runtime.ErrUnknownDevice, "cuda:99": runtime.ErrNoDevice,
		"host:gfx1": target.ErrUnknown,
	} {
		_, err := hipdnn.Compile(t.Context(), g, hipdnn.WithDevice(device))
		assert.ErrorIs(t, err, want)
	}
	for _, backend := range []string{"llvm", "ptx"} {
		_, err := hipdnn.Compile(t.Context(), g, hipdnn.WithDevice("host"), hipdnn.WithBackend(backend))
		assert.ErrorIs(t, err, jit.ErrBackend)
	}
	_, err := hipdnn.Compile(t.Context(), nil)
	assert.ErrorIs(t, err, ops.ErrInvalid)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = hipdnn.Compile(ctx, g)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestNamesStayText(t *testing.T) {
	names := []string{
		"int", "x\"); #error\n", "*/ y \\", "threadIdx", "1st", "名前", "shared", "a", "A", "sum", "i", "__linux__",
	}
	g := ops.NewGraph("main() {} //\n#error")
	sum := g.Input("", tensor.F16, 8, 8)
	for _, name := range names {
		sum = ops.Add(sum, g.Input(name, tensor.F16, 8, 8)).Named(name + " ")
	}
	g.Output("load", ops.MatMul(sum, sum))
	check(t, g)
}

func TestLargeGraphsStayWithinAKernelsArguments(t *testing.T) {
	b := newBatch("wide", tensor.F32)
	sum := b.in(16)
	for range 600 {
		sum = ops.Add(sum, b.in(16))
	}
	b.out(sum)
	_, err := compile(t, b.Graph, testkit.Devices()[0]).Verify(t.Context(), 1)
	require.NoError(t, err)
}

func TestLogAndGraphRecord(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	hipdnn.SetLogger(zap.New(core))
	defer hipdnn.SetLogger(nil)
	dir := t.TempDir()
	t.Setenv("HIPDNN_LOG_GRAPH_DIR", dir)
	compile(t, workload(t, "small", "bias_gelu"), "host")
	assert.Equal(t, 1, logs.FilterMessage(`graph "bias_gelu" runs on host in 1 launches`).Len())

	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, 1)
	replay, err := hipdnn.ReadGraph(filepath.Join(dir, files[0].Name()))
	require.NoError(t, err)
	assert.Equal(t, workload(t, "small", "bias_gelu").String(), replay.String())
}

func TestDumpDir(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HIPDNN_DUMP_DIR", dir)
	compile(t, workload(t, "small", "bias_gelu"), "host")
	paths, err := filepath.Glob(filepath.Join(dir, "bias_gelu_*_host_hip", "*"))
	require.NoError(t, err)
	for i := range paths {
		paths[i] = strings.TrimLeft(filepath.Base(paths[i]), "0123456789")
	}
	assert.Equal(t, []string{"_ops.txt", "_lower.ir"}, paths[:2], "numbers put the stages in order")
	assert.Contains(t, paths, "_fuse.ir")
	assert.Equal(t, []string{"_kernel.txt", "_hip.hip", "_asm.s", "index.html"}, paths[len(paths)-4:])
}

func TestTheSameGraphGivesTheSameSource(t *testing.T) {
	for _, g := range slices.Concat(workloads(t, "full"), reductionGraphs()) {
		sources := map[string]bool{}
		for range 4 {
			u, err := build.Schedule(g, "gfx942", jit.HIP)
			require.NoError(t, err)
			sources[u.Source()] = true
		}
		assert.Len(t, sources, 1, g.Name)
	}
}

func TestACaptureFollowsItsBuffers(t *testing.T) {
	b := newBatch("captured", tensor.F32)
	x, factor := b.in(2, 2), b.Param("factor", tensor.F32)
	y := b.out(ops.Mul(ops.MatMul(ops.MatMul(x, x), x), factor))
	p := compile(t, b.Graph, testkit.Devices()[0])
	bound, err := p.Bind(arrays{
		x.Name:   tensor.From(tensor.F32, []float64{1, 1, 0, 1}, 2, 2),
		"factor": tensor.From(tensor.F32, []float64{2}, 1),
	})
	require.NoError(t, err)
	expect := func(want ...float64) {
		require.NoError(t, bound.Execute(0))
		outputs, err := bound.Outputs(0)
		require.NoError(t, err)
		assert.Equal(t, want, tensor.Values[float64](outputs[y.Name]))
	}
	require.NoError(t, bound.Capture())
	expect(2, 6, 0, 2)
	bound.Buffers[1] = runtime.Scalar(tensor.F32, 5)
	expect(5, 15, 0, 5)
	require.NoError(t, bound.Capture())
	expect(5, 15, 0, 5)
	require.NoError(t, bound.Close())
	assert.ErrorIs(t, bound.Capture(), runtime.ErrClosed)
}

func TestAValueIsStoredOnceAndReadAsPlainRows(t *testing.T) {
	g := ops.NewGraph("block")
	half := func(t *ops.Tensor) *ops.Tensor { return t.As(tensor.F16) }
	w, ones := g.Input("w", tensor.F16, 128, 128), g.Input("scale", tensor.F16, 128)
	x := half(ops.Mul(ops.MatMul(g.Input("x", tensor.F16, 2, 64, 128), w), g.Scalar(0.1)))
	heads := ops.Transpose(ops.Reshape(x, 2, 64, 2, 64), 0, 2, 1, 3)
	merged := ops.Reshape(ops.Transpose(half(ops.Apply(&ops.AttentionOp{
		Q: heads, K: heads, V: heads, Scale: g.Scalar(1e-3),
	}).O), 0, 2, 1, 3), 2, 64, 128)
	g.Output("y", ops.RMSNorm(half(ops.Add(half(ops.MatMul(merged, w)), x)), ones, 1e-5))
	u, err := build.Schedule(g, "gfx942", jit.HIP)
	require.NoError(t, err)
	var temporaries []string
	for _, b := range u.Module.Buffers {
		if b.Role == ir.Temp {
			temporaries = append(temporaries, fmt.Sprint(b.Type, b.Strides))
		}
	}
	assert.Equal(t, []string{"f16 [8192 128 1]", "f16 [8192 64 128 1]", "f16 [8192 128 1]"}, temporaries)
	check(t, g)
}

func TestNilArgumentsAreErrors(t *testing.T) {
	var nowhere context.Context
	_, err := hipdnn.Compile(nowhere, product())
	require.ErrorContains(t, err, "the context is nil")
	_, err = compile(t, product(), "host").Verify(nowhere, 1)
	require.ErrorContains(t, err, "the context is nil")
	p, err := hipdnn.Compile(t.Context(), product(), hipdnn.WithDevice("host"), nil)
	require.ErrorContains(t, err, "option 2 is nil")
	require.NoError(t, p.Close())
}

func TestADumpShowsTheKernelsThatRun(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HIPDNN_DUMP_DIR", dir)
	record := filepath.Join(t.TempDir(), "tuning.json")
	problem := scheduled(t, product(), "host", "", &tunable.Choices{}).Choices.Offered[1].Problem
	require.NoError(t, tuning.Save(record, "host", problem, tunable.Option{M: 32, N: 32, K: 32, Waves: 1, Stages: 2}))
	for _, option := range []hipdnn.Option{
		hipdnn.WithTuningFile(record), hipdnn.WithKnob("hipdnn_go.tile", "64 x 64 x 16, 1 waves, 2 stages"),
	} {
		p, err := hipdnn.Compile(t.Context(), product(), hipdnn.WithDevice("host"), option)
		require.NoError(t, err)
		require.NoError(t, p.Close())
	}
	sources, err := filepath.Glob(filepath.Join(dir, "*", "*.hip"))
	require.NoError(t, err)
	var all []byte
	for _, path := range sources {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		all = append(all, text...)
	}
	tiles := regexp.MustCompile(`tiles of \d+ x \d+ x \d+`).FindAllString(string(all), -1)
	assert.ElementsMatch(t, []string{"tiles of 32 x 32 x 32", "tiles of 32 x 64 x 16"}, tiles)
}
