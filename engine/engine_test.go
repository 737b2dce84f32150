package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"hipdnn"
	"hipdnn/engine"
	"hipdnn/engine/knob"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func open(t *testing.T, name string) *runtime.Device {
	d, err := runtime.Open(name)
	require.NoError(t, err)
	return d
}

func names(engines []engine.Engine) (all []string) {
	for _, e := range engines {
		all = append(all, strings.TrimPrefix(e.Name(), "HIPDNN_GO_"))
	}
	return all
}

func TestIDsAreUpstreamsHash(t *testing.T) {
	assert.Equal(t, uint64(0x85944171f73967e8), uint64(engine.ID("foobar")), "FNV-1a's published test value")
	assert.Equal(t, engine.ID("HIPDNN_GO_HIP"), engine.Builtin()[0].ID())
}

func TestEveryBuiltinEngineGivesTheSameValues(t *testing.T) {
	g, d := ops.NewGraph("scaled"), open(t, "host:gfx942")
	x := g.Input("x", tensor.F32, 2, 2).Ordered(1, 0)
	g.Output("y", ops.Mul(ops.MatMul(x, x), g.Param("factor", tensor.F32))).Strided(5, 2)
	inputs := map[string]*tensor.Array{
		"x": tensor.From(tensor.F32, []float64{1, 2, 3, 4}, 2, 2), "factor": tensor.From(tensor.F32, []float64{2}, 1),
	}
	testkit.Tool(t, "clang++-19")
	for _, e := range engine.Builtin() {
		p, err := e.Build(t.Context(), g, d, nil)
		require.NoError(t, err)
		outputs, err := engine.Run(p, g, d, inputs)
		require.NoError(t, err)
		assert.Equal(t, []float64{14, 20, 30, 44}, tensor.Values[float64](outputs["y"]), e.Name())
		require.ErrorIs(t, p.Execute(0, 0, nil), runtime.ErrBuffer)
		require.NoError(t, p.Close())
		_, err = engine.Run(p, g, d, inputs)
		require.ErrorIs(t, err, runtime.ErrClosed)
	}

	g.PreferredEngine = new(engine.ID("HIPDNN_GO_LLVM"))
	for device, want := range map[string][]string{
		"host:gfx942": {"LLVM", "HIP", "REFERENCE"}, "host": {"HIP", "REFERENCE"},
	} {
		ranked, err := engine.Rank(engine.Builtin(), g, open(t, device))
		require.NoError(t, err)
		assert.Equal(t, want, names(ranked))
	}
}

func TestKnobsSteerTheCompiler(t *testing.T) {
	g := ops.NewGraph("long")
	g.Output("y", ops.MatMul(g.Input("a", tensor.F32, 8, 4096), g.Input("b", tensor.F32, 4096, 8)))
	workspace := func(s knob.Settings) (int, error) { return engine.Builtin()[0].Workspace(g, open(t, "host"), s) }
	usual, err := workspace(nil)
	require.NoError(t, err)
	require.Positive(t, usual)
	p, err := hipdnn.Compile(t.Context(), g, hipdnn.WithDevice("host"),
		hipdnn.WithKnob("global.workspace_size_limit", usual-1),
		hipdnn.WithKnob("hipdnn_go.tile", "64 x 64 x 16, 1 waves, 2 stages"))
	require.NoError(t, err)
	defer p.Close()
	assert.Zero(t, p.Plan().WorkspaceBytes)
	_, err = p.Verify(t.Context(), 1)
	require.NoError(t, err)

	g = ops.NewGraph("chain")
	g.Output("y", ops.ReLU(ops.Exp(g.Input("x", tensor.F32, 64))))
	_, err = workspace(knob.Settings{"hipdnn_go.fusion": false, "global.workspace_size_limit": "1e2"})
	require.ErrorContains(t, err, "needs 256 bytes of workspace")
	for _, bad := range []knob.Settings{
		{"fusion": 1}, {"hipdnn_go.fusion": 0.5}, {"global.workspace_size_limit": -1}, {"hipdnn_go.tile": "1 x 1"},
	} {
		_, err = workspace(bad)
		require.ErrorIs(t, err, knob.ErrInvalid, bad)
	}
}

func TestPlugins(t *testing.T) {
	dir := t.TempDir()
	for name, flag := range map[string]string{
		"liba": "-O1", "twin": "-O2", "version": `-DINTERFACE_VERSION="2.0.0"`,
		"symbol": "-DhipdnnEnginePluginSetStream=other", "z": `-DENGINE_NAME="SECOND"`,
	} {
		testkit.Run(t, "..", "cc", "-shared", "-fPIC", "-Icapi/include", flag, "examples/plugin/plugin.c",
			"-o", filepath.Join(dir, name+".so"))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "text.so"), []byte("no library"), 0o600))
	core, log := observer.New(zap.InfoLevel)
	hipdnn.SetLogger(zap.New(core))
	defer hipdnn.SetLogger(nil)

	engines, err := engine.Load(filepath.Join(dir, "a"), dir, filepath.Join(dir, "absent"))
	assert.Equal(t, []string{"HIP", "LLVM", "REFERENCE", "EXAMPLE_SUM", "SECOND"}, names(engines))
	require.ErrorIs(t, err, engine.ErrPlugin)
	assert.Regexp(t,
		`^.*symbol.so: it lacks hipdnnEnginePluginSetStream.*\n.*text.so.*\n.*twin.so.*already that of `+
			`EXAMPLE_SUM\n.*version.so.*"2.0.0".*\n.*absent$`, err.Error())

	g, err := hipdnn.ReadGraph("../examples/plugin/sum.json")
	require.NoError(t, err)
	g.PreferredEngine = new(engine.ID("SECOND"))
	d := open(t, "host")
	ranked, err := engine.Rank(engines, g, d)
	require.NoError(t, err)
	assert.Equal(t, []string{"SECOND", "HIP", "EXAMPLE_SUM", "REFERENCE"}, names(ranked))
	p, err := ranked[0].Build(t.Context(), g, d, nil)
	require.NoError(t, err)
	defer p.Close()
	inputs, err := verify.Inputs(g, 1)
	require.NoError(t, err)
	want, err := verify.Reference(t.Context(), g, inputs)
	require.NoError(t, err)
	got, err := engine.Run(p, g, d, inputs)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.Equal(t, 1, log.FilterMessage("the sum is 100% ready").Len())

	other := ops.NewGraph("other")
	other.Output("y", ops.ReLU(other.Input("x", tensor.F32, 4)))
	_, err = engine.Rank(engines[3:], other, d)
	require.ErrorContains(t, err, "SECOND: not supported: the plugin example declines")
}
