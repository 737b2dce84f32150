package test

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/internal/driver/build"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// countedWeights counts how often each is read.
type countedWeights struct {
	arrays
	reads map[string]int
}

func (w countedWeights) Has(name string) bool { return w.arrays[name] != nil }

func (w countedWeights) Read(name string) (*tensor.Array, error) {
	w.reads[name]++
	return w.arrays[name], nil
}

func newSession(t *testing.T, p *hipdnn.Program) *runtime.Session {
	s := runtime.NewSession(p.Device())
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func held(t *testing.T, s *runtime.Session, name string) []float64 {
	a, err := s.Get(name)
	require.NoError(t, err)
	return tensor.Values[float64](a)
}

func TestFourProgramsHoldTheirWeightsOnce(t *testing.T) {
	t.Parallel()
	const side = 64
	w := tensor.NewArray(tensor.F32, side, side)
	for i := range w.Len() {
		w.Set(i, float64(i/side-2*(i%side)))
	}
	weights := countedWeights{arrays{"w": w}, map[string]int{}}
	var s *runtime.Session
	for row := range 4 {
		g := ops.NewGraph(fmt.Sprint("row ", row))
		g.Output("y", ops.Slice(g.Input("w", tensor.F16, side, side).Ordered(1, 0), 0, row, row+1))
		p := compile(t, g, "host")
		if s == nil {
			s = newSession(t, p)
		}
		require.NoError(t, s.Load(p.Executable, weights))
		outputs, err := s.Run(p.Executable, nil, "y")
		require.NoError(t, err)
		assert.Equal(t, tensor.Values[int](w)[row*side:][:side], tensor.Values[int](outputs["y"]))
	}
	assert.Equal(t, map[string]int{"w": 1}, weights.reads)
	assert.InDelta(t, 2*side*side, s.Bytes(), 4*side)
}

// tally appends to a log, and keeps a count and a sum.
func tally(capacity int) *ops.Graph {
	g := ops.NewGraph("tally")
	log, count, x := g.Input("log", tensor.F32, capacity), g.Input("count", tensor.I32, 1), g.Input("x", tensor.F32, 1)
	next := g.Output("next log", ops.UpdateSlice(log, 0, count, x)).Replacing(log)
	g.Output("next count", ops.Add(count, g.Scalar(1).As(tensor.I32))).Replacing(count)
	g.Output("sum", ops.Sum(next))
	return g
}

func TestASessionStaysUsableAfterBadInput(t *testing.T) {
	t.Parallel()
	p := compile(t, tally(2), "host")
	s, one := newSession(t, p), arrays{"x": floats([]float64{1})}
	refuses := func(inputs arrays, kind error, message string, fetch ...string) {
		t.Helper()
		_, err := s.Run(p.Executable, inputs, fetch...)
		require.ErrorIs(t, err, kind)
		require.ErrorContains(t, err, message)
	}
	refuses(one, runtime.ErrNoTensor, `input "log" is not given`)
	assert.ErrorContains(t, s.Load(p.Executable, countedWeights{arrays{"log": floats([]float64{1})}, map[string]int{}}),
		`weight "log"`)
	require.NoError(t, s.Zero("log", tensor.F32, 3))
	require.NoError(t, s.Zero("count", tensor.I32, 1))
	refuses(one, runtime.ErrBuffer, `input "log" must be f32[2]`)
	require.NoError(t, s.Set("other", floats([]float64{0, 5})))
	require.NoError(t, s.Rename("other", "log"))
	require.ErrorIs(t, s.Rename("other", "log"), runtime.ErrNoTensor)
	refuses(arrays{"x": floats([]float64{1, 2})}, runtime.ErrBuffer, `input "x"`)
	refuses(arrays{"z": one["x"]}, runtime.ErrNoTensor, `no input "z"`)
	refuses(one, runtime.ErrNoTensor, `no output "total"`, "total")
	assert.ErrorContains(t, s.Zero("log", tensor.F64, 1<<40), `tensor "log", f64[1099511627776]: allocate`)
	assert.ErrorIs(t, s.Zero("log", tensor.F32, -1), runtime.ErrBuffer)
	assert.ErrorIs(t, s.Set("log", &tensor.Array{Type: tensor.F32, Dims: []int{2}}), runtime.ErrBuffer)

	for _, want := range []float64{6, 2} {
		outputs, err := s.Run(p.Executable, one, "sum")
		require.NoError(t, err)
		assert.Equal(t, want, outputs["sum"].At(0))
	}
	refuses(arrays{"x": floats([]float64{9})}, tensor.ErrIndex, "no room from 2 on")
	assert.Equal(t, []float64{1, 1}, held(t, s, "log"))
	_, err := s.Run(p.Executable, arrays{"count": tensor.From(tensor.I32, []int{0})})
	require.NoError(t, err)
	assert.Equal(t, []float64{9, 1}, held(t, s, "log"))

	require.NoError(t, s.Close())
	refuses(one, runtime.ErrClosed, "")
	assert.Zero(t, s.Bytes())
}

func TestPairedTensorsMayGrowOrSwap(t *testing.T) {
	t.Parallel()
	g := ops.NewGraph("pairs")
	past, x := g.Input("past", tensor.F32, g.Dim("n", 0, 100)), g.Input("x", tensor.F32, 2, 2)
	g.Output("present", ops.Concat(0, past, ops.Reshape(ops.Slice(x, 0, 0, 1), 2)))
	g.Output("turned", ops.Transpose(x, 1, 0))
	p := compile(t, g, "host")
	s := newSession(t, p)
	s.Pair("present", "past")
	s.Pair("turned", "x")
	require.NoError(t, errors.Join(s.Zero("past", tensor.F32, 0), s.Set("x", floats([]float64{1, 2, 3, 4}, 2, 2))))
	for range 3 {
		_, err := s.Run(p.Executable, nil)
		require.NoError(t, err)
	}
	assert.Equal(t, []float64{1, 2, 1, 3, 1, 2}, held(t, s, "past"))

	require.NoError(t, s.Zero("past", tensor.F32, 101))
	_, err := s.Run(p.Executable, nil)
	require.ErrorIs(t, err, plan.ErrSize)
	require.NoError(t, s.Zero("past", tensor.F32, 1))
	s.Pair("turned", "past")
	_, err = s.Run(p.Executable, nil)
	assert.ErrorContains(t, err, `would both stay as "past"`)
}

func TestRepeatFetchesEveryRunAndStopsAtABadIndex(t *testing.T) {
	t.Parallel()
	p := compile(t, tally(3), "host")
	s := newSession(t, p)
	require.NoError(t, errors.Join(s.Zero("log", tensor.F32, 3), s.Zero("count", tensor.I32, 1)))
	runs, err := s.Repeat(p.Executable, 5, arrays{"x": floats([]float64{2})}, "sum")
	require.ErrorIs(t, err, tensor.ErrIndex)
	require.ErrorContains(t, err, "no room from 3 on")
	require.Len(t, runs, 3)
	for i, outputs := range runs {
		assert.Equal(t, float64(2*(i+1)), outputs["sum"].At(0))
	}
	_, err = s.Repeat(p.Executable, -1, nil)
	assert.ErrorIs(t, err, runtime.ErrBuffer)
}

func TestRepeatFollowsATensorThatOutgrowsItsRange(t *testing.T) {
	t.Parallel()
	const row = 100_000 // so that the outputs together, and then each alone, are too large to wait on the device
	g := ops.NewGraph("growing")
	past := g.Input("past", tensor.F32, g.Dim("n", 1, 4), row)
	g.Output("present", ops.Concat(0, past, ops.Add(ops.Slice(past, 0, 0, 1), g.DimValue(past.Dims[0]))))
	p := compile(t, g, "host")
	s := newSession(t, p)
	s.Pair("present", "past")
	require.NoError(t, s.Zero("past", tensor.F32, 1, row))
	runs, err := s.Repeat(p.Executable, 6, nil, "present")
	require.ErrorIs(t, err, plan.ErrSize)
	require.Len(t, runs, 4)
	for i, outputs := range runs {
		present := outputs["present"]
		assert.Equal(t, []int{i + 2, row}, present.Dims)
		assert.Equal(t, float64(i+1), present.At(present.Len()-1))
	}
}

func TestTenThousandStepsLeaveMemoryFlatOnHIP(t *testing.T) {
	if !testkit.OnStandIn(t, "host,304,8") {
		return
	}
	const callers, steps = 4, 10000
	g := tally(steps + callers)
	x := g.Input("y", tensor.F32, 2)
	for range 8 { // enough launches to be replayed
		x = ops.Pointwise(ops.ModeNeg, x)
	}
	g.Output("unchanged", x)
	p, err := hipdnn.Compile(t.Context(), g, hipdnn.WithKnob(build.FusionKnob, 0))
	require.NoError(t, err)
	defer p.Close()
	require.Equal(t, "hip:0", p.Device().Name)
	s := runtime.NewSession(p.Device())
	defer s.Close()
	require.NoError(t, errors.Join(s.Zero("log", tensor.F32, steps+callers), s.Zero("count", tensor.I32, 1),
		s.Set("x", floats([]float64{2})), s.Zero("y", tensor.F32, 2)))
	run := func(count int) (device int, heap uint64) {
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				for range count / callers {
					_, err := s.Run(p.Executable, nil, "next count")
					assert.NoError(t, err)
				}
			})
		}
		all.Wait()
		var memory goruntime.MemStats
		goruntime.GC()
		goruntime.ReadMemStats(&memory)
		return s.Bytes(), memory.HeapAlloc
	}
	deviceBefore, heapBefore := run(callers)
	deviceAfter, heapAfter := run(steps)
	assert.Equal(t, deviceBefore, deviceAfter)
	assert.Less(t, heapAfter, heapBefore+10*steps)
	assert.Equal(t, []float64{2 * (steps + callers)}, held(t, s, "sum"))
}
