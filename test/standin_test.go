package test

import (
	"os"
	"path/filepath"
	goruntime "runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"hipdnn"
	"hipdnn/engine"
	"hipdnn/internal/base/mapped"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// These tests take the HIP path, on a libamdhip64 that stands in for the real one.

func negation() *ops.Graph {
	g := ops.NewGraph("negation")
	g.Output("y", ops.Pointwise(ops.ModeNeg, g.Input("x", tensor.F32, 2)))
	return g
}

var negated = [2]arrays{{"x": tensor.From(tensor.F32, []int{1, -2})}, {"y": tensor.From(tensor.F32, []int{-1, 2})}}

func TestConcurrentRunsReplayAGraphOnHIP(t *testing.T) {
	if !testkit.OnStandIn(t, "host:gfx942,304,8") {
		return
	}
	g := ops.NewGraph("chain")
	x := g.Input("x", tensor.F32, 2)
	for range 9 {
		x = ops.Pointwise(ops.ModeNeg, x)
	}
	g.Output("y", x)
	p, err := hipdnn.Compile(t.Context(), g, hipdnn.WithKnob(build.FusionKnob, 0))
	require.NoError(t, err)
	require.Equal(t, "hip:0", p.Device().Name)
	require.Len(t, p.Plan().Launches, 9)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 20 {
				got, err := p.Run(negated[0])
				assert.NoError(t, err)
				assert.Equal(t, negated[1], got)
			}
		})
	}
	callers.Wait()
	require.NoError(t, p.Close())
}

func TestAMappedPlanLoadsFromAnyPathOnHIP(t *testing.T) {
	if !testkit.OnStandIn(t, "host,4,0") {
		return
	}
	u, err := build.Schedule(negation(), "host", jit.HIP)
	require.NoError(t, err)
	compiled, err := u.Compile(t.Context())
	require.NoError(t, err)
	compiled.Constants = make([]byte, 32<<20) // so that the file is mapped
	path := filepath.Join(t.TempDir(), "my model.plan")
	require.NoError(t, os.WriteFile(path, (&plan.File{Plans: []*plan.Plan{compiled}}).Marshal(), 0o600))
	data, err := new(mapped.Files).Open(path)
	require.NoError(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	require.Contains(t, string(maps), path)

	e, err := runtime.LoadFile(data, "hip")
	require.NoError(t, err)
	got, err := e.Run(negated[0])
	require.NoError(t, err)
	assert.Equal(t, negated[1], got)
	require.NoError(t, e.Close())
}

func TestWorkFollowsTheStreamAndTheThreadKeepsItsDevice(t *testing.T) {
	if !testkit.OnStandIn(t, "host,4,0", "host,4,0", "host:gfx1100,48,0") {
		return
	}
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	second, err := runtime.Open("hip:1")
	require.NoError(t, err)
	g, err := negation().Finalize()
	require.NoError(t, err)
	memory, err := second.Alloc(32)
	require.NoError(t, err)
	x, y := memory.Slice(0, 8), memory.Slice(16, 8)
	require.NoError(t, second.Upload(x, negated[0]["x"].Data))
	buffers := []engine.Buffer{{UID: g.Tensors[0].UID, Address: x.Address}, {UID: g.Tensors[1].UID, Address: y.Address}}

	p, err := engine.Builtin()[0].Build(t.Context(), g, second, nil)
	require.NoError(t, err)
	for _, stream := range []runtime.Stream{0, testkit.StandInStream, testkit.StandInStream + 1} {
		got := tensor.NewArray(tensor.F32, 2)
		require.NoError(t, second.Fill(0, y, 0))
		require.NoError(t, p.Execute(stream, 0, buffers))
		require.NoError(t, second.Download(got.Data, y))
		assert.Equal(t, negated[1]["y"], got)
		assert.Equal(t, "hip:0", runtime.Current())
	}
	require.ErrorIs(t, p.Execute(testkit.StandInStream+2, 0, buffers), runtime.ErrStream)
	require.NoError(t, p.Close())

	// A program is loaded on one device.
	err = compile(t, g, "hip:1").Execute(testkit.StandInStream, runtime.Buffer{}, x, y)
	require.ErrorContains(t, err, "it is of hip:0, but the plan is loaded on hip:1")
	require.NoError(t, second.WhileCurrent(func() error {
		assert.Equal(t, "hip:1", runtime.Current())
		return nil
	}))
	assert.Equal(t, "hip:0", runtime.Current())
}

func TestTheDeviceGivesTheSizeOfTheBoard(t *testing.T) {
	testkit.NeedHipRTC(t)
	if !testkit.OnStandIn(t, "gfx942:sramecc+:xnack-,228,0", "gfx942,80,4", "gfx1100,48,0", "gfx1153,4,0") {
		return
	}
	for name, want := range map[string][2]int{"hip:0": {228, 6}, "hip:1": {80, 4}, "hip:2": {96, 0}} {
		d, err := runtime.Open(name)
		require.NoError(t, err)
		u, err := build.NewFor(d, jit.HIP)
		require.NoError(t, err)
		assert.Equal(t, want, [2]int{u.Chip.ComputeUnits, u.Chip.XCDs}, name)
		assert.Equal(t, 4<<20, u.Chip.CacheBytes)
	}

	core, logged := observer.New(zap.WarnLevel)
	hipdnn.SetLogger(zap.New(core))
	assert.Equal(t, "gfx11-generic", compile(t, negation(), "hip:3").Plan().Arch)
	assert.Positive(t, logged.FilterMessageSnippet("gfx1153 is newer than this compiler").Len())
}
