// Package stress_test runs the library from many goroutines, for long, and into faults. `make test` also runs it under
// the race detector.
package stress_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"hipdnn"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var device = hipdnn.WithDevice(strings.TrimSuffix(testkit.Devices()[0], "/llvm"))

// power is x to the tenth power, plus a number. It has enough launches for Run to keep its memory.
func power(plus float64) *ops.Graph {
	g := ops.NewGraph("power")
	x := g.Input("x", tensor.F32, 2, 2)
	y := x
	for range 9 {
		y = ops.MatMul(y, x)
	}
	g.Output("y", ops.Add(y, g.Scalar(plus)))
	return g
}

func runs(p *hipdnn.Program, shear, plus int) error {
	outputs, err := p.Run(map[string]*tensor.Array{"x": tensor.From(tensor.F32, []int{1, shear, 0, 1}, 2, 2)})
	if want := []int{1 + plus, 10*shear + plus, plus, 1 + plus}; err == nil &&
		!slices.Equal(want, tensor.Values[int](outputs["y"])) {
		return fmt.Errorf("the result is %v, not %v", tensor.Values[int](outputs["y"]), want)
	}
	return err
}

func TestConcurrentCompilesOfEqualGraphsAreOne(t *testing.T) {
	t.Setenv("HIPDNN_CACHE_DIR", t.TempDir())
	core, logs := observer.New(zap.InfoLevel)
	hipdnn.SetLogger(zap.New(core))
	defer hipdnn.SetLogger(nil)
	graphs := []*ops.Graph{power(1), power(2)}
	var all sync.WaitGroup
	for i := range 64 {
		all.Go(func() {
			if p, err := hipdnn.Compile(t.Context(), graphs[i%2], device); assert.NoError(t, err) {
				assert.NoError(t, errors.Join(runs(p, i, 1+i%2), runs(p, -i, 1+i%2), p.Close()))
			}
		})
	}
	all.Wait()
	assert.Equal(t, 2, logs.FilterMessageSnippet("compiled").Len())
}

func TestConcurrentRunsEndWithClose(t *testing.T) {
	// The host's launches have ended when they return.
	p, err := hipdnn.Compile(t.Context(), power(0), hipdnn.WithDevice("host"))
	require.NoError(t, err)
	var begun, all sync.WaitGroup
	for i := range 64 {
		begun.Add(1)
		all.Go(func() {
			err := runs(p, i, 0)
			for begun.Done(); err == nil; {
				err = runs(p, i, 0)
			}
			assert.ErrorIs(t, err, runtime.ErrClosed)
		})
	}
	begun.Wait()
	require.NoError(t, p.Close())
	all.Wait()
}

// The first call of this compiler never ends.
func TestConcurrentCompilesOutliveOneThatIsCancelled(t *testing.T) {
	for _, tuning := range []time.Duration{0, time.Hour} {
		script := filepath.Join(t.TempDir(), "cxx")
		require.NoError(t,
			os.WriteFile(script, []byte("#!/bin/sh\nmkdir \"$0.begun\" && sleep 600\nexec c++ \"$@\"\n"), 0o700))
		t.Setenv("CXX", script)
		g := ops.NewGraph("product")
		g.Output("y", ops.MatMul(g.Input("x", tensor.F32, 8, 256), g.Input("w", tensor.F32, 256, 8)))
		compile := func(ctx context.Context, tuning time.Duration) chan error {
			ended := make(chan error, 1)
			go func() {
				p, err := hipdnn.Compile(ctx, g, hipdnn.WithDevice("host"), hipdnn.WithTuning(tuning))
				if err == nil {
					err = p.Close()
				}
				ended <- err
			}()
			return ended
		}
		ctx, cancel := context.WithCancel(t.Context())
		first := compile(ctx, tuning)
		require.Eventually(t, func() bool {
			_, err := os.Stat(script + ".begun")
			return err == nil
		}, time.Minute, time.Millisecond)
		second := compile(t.Context(), 0)
		time.AfterFunc(100*time.Millisecond, cancel)
		assert.ErrorIs(t, <-first, context.Canceled)
		assert.NoError(t, <-second)
	}
}

func TestFaultsAreErrorsAndTheProcessLivesOn(t *testing.T) {
	g := ops.NewGraph("eight terabytes")
	g.Output("y", ops.Add(g.Input("x", tensor.F64, 1), g.Input("b", tensor.F64, 1))).Dims = []int{1 << 40}
	p, err := hipdnn.Compile(t.Context(), g, device)
	require.NoError(t, err)
	one := tensor.NewArray(tensor.F64, 1)
	_, err = p.Bind(map[string]*tensor.Array{"x": one, "b": one})
	assert.ErrorContains(t, err, "out of memory")
	require.NoError(t, p.Close())

	p, err = hipdnn.Compile(t.Context(), power(0), device)
	require.NoError(t, err)
	defer p.Close()
	// The emulator's failed launches are among the tests of package test.
	if d := p.Device(); !strings.HasPrefix(d.Name, "host") {
		broken := *p.Plan()
		broken.Launches = slices.Clone(broken.Launches)
		broken.Launches[0].Threads = 1 << 20
		e, err := d.Load(&broken)
		require.NoError(t, err)
		assert.ErrorContains(t, runs(&hipdnn.Program{Executable: e}, 1, 0), "launch")
		require.NoError(t, e.Close())
	}
	t.Setenv("CXX", "false")
	_, err = hipdnn.Compile(t.Context(), power(3), hipdnn.WithDevice("host"))
	assert.ErrorContains(t, err, "compile for host")
	assert.NoError(t, runs(p, 3, 0))
}

// held is what the process has of the system's: sizes in megabytes, and open files.
type held struct{ addresses, resident, files int }

func holding(t *testing.T) (h held) {
	debug.FreeOSMemory()
	text, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	_, err = fmt.Sscan(string(text), &h.addresses, &h.resident)
	require.NoError(t, err)
	files, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return held{h.addresses * os.Getpagesize() >> 20, h.resident * os.Getpagesize() >> 20, len(files)}
}

func staysFlat(t *testing.T, rounds int, round func()) {
	// Left to itself, glibc raises this threshold and then keeps megabytes of freed blocks for each thread that happens
	// to run. It reads the variable only when a process starts.
	if threshold := "MALLOC_MMAP_THRESHOLD_"; os.Getenv(threshold) == "" {
		out, err := testkit.Again(t, threshold+"=131072")
		t.Log(out)
		require.NoError(t, err)
		assert.Contains(t, out, "--- PASS: "+t.Name())
		return
	}
	for range rounds / 10 {
		round()
	}
	before := holding(t)
	for range rounds {
		round()
	}
	after := holding(t)
	t.Logf("from %+v to %+v", before, after)
	assert.LessOrEqual(t, after.resident, before.resident+4)
	assert.LessOrEqual(t, after.addresses, before.addresses+1024) // a new thread takes some 70
	assert.LessOrEqual(t, after.files, before.files)
}

func TestManyExecutionsLeaveMemoryFlat(t *testing.T) {
	p, err := hipdnn.Compile(t.Context(), power(0), device)
	require.NoError(t, err)
	defer p.Close()
	staysFlat(t, 100_000, func() { require.NoError(t, runs(p, 2, 0)) })
}

// If the binding stayed on a GPU, it would run out of memory.
func TestManyProgramsLeaveMemoryFlat(t *testing.T) {
	g := ops.NewGraph("wide")
	g.Output("y", ops.Add(g.Input("x", tensor.F32, 1<<12, 1), g.Const("row", tensor.NewArray(tensor.F32, 1, 1<<15))))
	inputs := map[string]*tensor.Array{"x": tensor.NewArray(tensor.F32, 1<<12, 1)}
	staysFlat(t, 1000, func() {
		p, err := hipdnn.Compile(t.Context(), g, device)
		require.NoError(t, err)
		b, err := p.Bind(inputs)
		require.NoError(t, err)
		require.NoError(t, errors.Join(b.Capture(), b.Close(), p.Close()))
	})
}
