package test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/engine/knob"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func withKnob(t *testing.T, g *ops.Graph, device, id string) *hipdnn.Program {
	t.Helper()
	p, err := hipdnn.Compile(t.Context(), g, append(options(t, device), hipdnn.WithKnob(id, true))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func floatProducts() *ops.Graph {
	b := newBatch("float products", tensor.F32)
	b.out(ops.MatMul(b.in(70, 52), b.in(52, 37)))
	b.out(ops.Conv(b.in(2, 5, 9, 9), b.in(12, 5, 3, 3), ops.Padded(1, 1)))
	return b.Graph
}

func TestTF32IsUsedOnlyWhereItIsAllowed(t *testing.T) {
	t.Parallel()
	const fine = 1 + 1.0/(1<<11) // which TF32 takes for 1
	g := ops.NewGraph("fine")
	g.Output("y", ops.MatMul(g.Input("a", tensor.F32, 16, 16), g.Input("b", tensor.F32, 16, 16)))
	inputs := arrays{
		"a": pattern(tensor.F32, func(int) float64 { return fine }, 16, 16),
		"b": pattern(tensor.F32, func(int) float64 { return 1 }, 16, 16),
	}
	onEachDevice(t, func(t *testing.T, device string) {
		p := withKnob(t, g, device, build.TF32Knob)
		chip, err := target.Lookup(strings.TrimPrefix(p.Plan().Arch, "host:"))
		require.NoError(t, err)
		require.Equal(t, chip.TF32 != nil, p.Plan().TF32)
		if chip.TF32 == nil {
			return
		}
		for want, p := range map[float64]*hipdnn.Program{16: p, 16 * fine: compile(t, g, device)} {
			outputs, err := p.Run(inputs)
			require.NoError(t, err)
			assert.Equal(t, pattern(tensor.F32, func(int) float64 { return want }, 16, 16), outputs["y"])
		}
		p.Plan().TF32 = false
		_, err = verify.Check(t.Context(), g, p.Executable, inputs)
		require.ErrorIs(t, err, verify.ErrMismatch)
		report, err := withKnob(t, floatProducts(), device, build.TF32Knob).Verify(t.Context(), 1)
		require.NoError(t, err)
		assert.Zero(t, report.Open)
	})
}

func longSums() *ops.Graph {
	b := newBatch("long sums", tensor.F32)
	product := b.out(ops.MatMul(b.in(20, 2100), b.in(2100, 9)))
	product.Strides = []int{1, 24}
	b.out(ops.Sum(b.in(9001, 12), 0))
	return b.Graph
}

func TestAtomicsSaveTheWorkspaceOfLongSums(t *testing.T) {
	t.Parallel()
	inTurns(t, "atomics", 7, func(t *testing.T, device string) {
		p := withKnob(t, longSums(), device, build.AtomicsKnob)
		assert.True(t, p.Plan().Atomics)
		assert.Zero(t, p.Plan().WorkspaceBytes)
		report, err := p.Verify(t.Context(), 1)
		require.NoError(t, err)
		assert.Zero(t, report.Open)
	})
	u, err := build.Schedule(longSums(), "gfx942", jit.HIP)
	require.NoError(t, err)
	assert.False(t, u.Plan().Atomics)
	assert.Positive(t, u.Plan().WorkspaceBytes)
}

func TestRealCompilersTakeTF32AndAtomics(t *testing.T) {
	t.Parallel()
	testkit.NeedHipRTC(t)
	for _, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
		u, err := build.New("gfx942", backend)
		require.NoError(t, err)
		u.Knobs = knob.Settings{build.TF32Knob: 1, build.AtomicsKnob: 1}
		require.NoError(t, u.Schedule(longSums(), nil))
		listing, err := u.Assembly(t.Context())
		require.NoError(t, err)
		assert.Contains(t, listing, "v_mfma_f32_16x16x8_xf32", backend)
		assert.Contains(t, listing, "global_atomic_", backend)
	}
}
