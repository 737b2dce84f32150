package test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	goruntime "runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"hipdnn"
	"hipdnn/format/graphjson"
	"hipdnn/internal/driver/build"
	"hipdnn/ir"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func init() { testkit.DrawByDefault(4) }

func TestRandomGraphsMatchTheReference(t *testing.T) {
	t.Parallel()
	onEachDevice(t, func(t *testing.T, device string) {
		ctx, chosen := t.Context(), options(t, device)
		rapid.Check(t, func(t *rapid.T) {
			// The device takes part in the draws, so that each sees other graphs.
			for range slices.Index(testkit.Devices(), device) {
				rapid.Bool().Draw(t, "skip")
			}
			g := testkit.Graphs().Draw(t, "graph")
			p, err := hipdnn.Compile(ctx, g, chosen...)
			require.NoError(t, err)
			defer p.Close()
			_, err = p.Verify(ctx, 1)
			require.NoError(t, fault(err), "%v", g)
		})
	})
}

// Rounding may carry many of this graph's tangents across a pole, so that their greatest error is mere chance.
func TestPolesRaiseNoFalseAlarm(t *testing.T) {
	t.Parallel()
	const seed = 9136
	g := testkit.TiledGraphs().Example(seed)
	require.Contains(t, g.String(), "tan(")
	require.NoError(t, fault(verifyOnFewUnits(t, g, "host:sm_90", seed)))
}

// fault lets pass a graph that could not be checked, as one of random operations may overflow on any data.
func fault(err error) error {
	if errors.Is(err, verify.ErrUnchecked) {
		return nil
	}
	return err
}

var (
	soakGraphs   = flag.Int("soak.graphs", 0, "how many random graphs TestSoak verifies")
	soakSeed     = flag.Int("soak.seed", 0, "that of the first")
	soakDims     = flag.Bool("soak.dims", false, "give them run-time sizes, and pass over those that take none")
	soakState    = flag.Bool("soak.state", false, "add sorts, scatters and outputs that replace inputs")
	soakServing  = flag.Bool("soak.serving", false, "add recurrent layers and paged caches")
	soakDecoding = flag.Bool("soak.decoding", false, "draw the layers of a language model for a few tokens instead")
	soakTiled    = flag.Bool("soak.tiled", false, "draw layers of a few tiles instead, for a chip of few compute units")
	soakSliced   = flag.Bool("soak.sliced", false, "keep only a slice of each output")
	soakTraining = flag.Bool("soak.training", false, "add their gradients, and pass over those that have none")
)

// TestSoak is a long search on all cores that goes on past failures, and counts the graphs that could not be checked.
func TestSoak(t *testing.T) {
	if *soakGraphs == 0 {
		t.Skip("pass -soak.graphs")
	}
	var group errgroup.Group
	var unchecked, passedOver atomic.Int64
	group.SetLimit(goruntime.GOMAXPROCS(0))
	for seed := *soakSeed; seed < *soakSeed+*soakGraphs; seed++ {
		group.Go(func() error {
			g := graphToSoak(seed)
			if g == nil {
				passedOver.Add(1)
				return nil
			}
			defer func() {
				if cause := recover(); cause != nil {
					t.Errorf("seed %d: %v\n%s\n%v", seed, cause, debug.Stack(), g)
				}
			}()
			err := soak(t, g, seed)
			if fault(err) != nil {
				t.Errorf("seed %d: %v\n%v", seed, err, g)
			} else if err != nil {
				t.Logf("seed %d: %v", seed, err)
				unchecked.Add(1)
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	t.Logf("%d of %d graphs could not be checked", unchecked.Load(), *soakGraphs-int(passedOver.Load()))
}

// graphToSoak draws the kind of graph that the flags ask for, or returns nil if the seed gives none.
func graphToSoak(seed int) *ops.Graph {
	graphs := testkit.Graphs()
	switch {
	case *soakTiled:
		graphs = testkit.TiledGraphs()
	case *soakDecoding:
		graphs = testkit.DecodingGraphs()
	case *soakServing:
		graphs = testkit.ServingGraphs()
	case *soakState:
		graphs = testkit.StatefulGraphs()
	}
	g := graphs.Example(seed)
	if *soakSliced {
		sliceOutputs(g, seed)
	}
	if *soakTraining && (len(withGradients(g)) == 0 || g.Err() != nil) {
		return nil
	}
	if *soakDims {
		return testkit.Symbolic(g, uint64(seed))
	}
	return g
}

func soak(t *testing.T, g *ops.Graph, seed int) error {
	t.Helper()
	device := testkit.Devices()[0]
	if *soakTiled {
		return verifyOnFewUnits(t, g, device, seed)
	}
	p, err := hipdnn.Compile(t.Context(), g, options(t, device)...)
	if err != nil {
		return err
	}
	_, err = p.Verify(t.Context(), uint64(seed))
	return errors.Join(err, p.Close())
}

// verifyOnFewUnits takes an emulated chip or an H100, and the number of its compute units from a seed.
func verifyOnFewUnits(t *testing.T, g *ops.Graph, device string, seed int) error {
	t.Helper()
	const unitCounts = 8
	arch := strings.NewReplacer("host:", "", "cuda", "sm_90").Replace(device)
	return verifyUnit(t, g, onFewUnits(t, g, arch, 2+seed%unitCounts))
}

func TestRandomLayersOfAFewTilesMatchTheReference(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for i, device := range []string{"host:gfx942", "host:gfx1201", "host:sm_90"} {
		seed := int(testkit.Seed()%(1<<20)) + i
		t.Run(fmt.Sprint(device, "/", seed), func(t *testing.T) {
			t.Parallel()
			g := testkit.TiledGraphs().Example(seed)
			require.NoError(t, fault(verifyOnFewUnits(t, g, device, seed)), "%v", g)
		})
	}
}

// Without a compiler to wait for, this sees far more graphs in the same time.
func TestRandomGraphsAreScheduled(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		for _, arch := range append([]string{"host", "sm_90", "gfx950"}, testkit.AMDChips...) {
			g := testkit.Graphs().Draw(t, "graph")
			u, err := build.Schedule(g, arch, jit.HIP)
			require.NoError(t, err, "%s: %v", arch, g)
			for _, k := range u.Distinct() {
				require.NoError(t, k.Verify(u.Chip), "%s: %v", arch, g)
			}
			require.NotPanics(t, func() { u.Source() }, "%s: %v", arch, g)
		}
	})
}

var largeGraphCount = flag.Int("large.graphs", 60, "how many random graphs of real models' sizes are scheduled")

// Only these sizes get the largest tiles, which leave a kernel no room to spare.
func TestLargeRandomGraphsAreScheduled(t *testing.T) {
	t.Parallel()
	chips := append([]string{"sm_90", "sm_86", "gfx950", "gfx1030"}, testkit.AMDChips...)
	for seed := range *largeGraphCount {
		draw := func() *ops.Graph { return testkit.LargeGraphs().Example(*soakSeed + seed) }
		g, differentiated, arch := draw(), draw(), chips[seed%len(chips)]
		withGradients(differentiated)
		if seed%3 == 0 && differentiated.Err() == nil {
			g = differentiated
		}
		if seed%5 == 0 {
			g = cmp.Or(testkit.Symbolic(g, uint64(seed)), g)
		}
		u, err := build.Schedule(g, arch, jit.HIP)
		require.NoError(t, err, "%s: %v", arch, g)
		for _, k := range u.Distinct() {
			require.NoError(t, k.Verify(u.Chip), "%s: %v", arch, g)
		}
	}
}

// Both stay within the reference's bounds, which leave them no room to differ but by rounding.
func TestFusedEqualsUnfused(t *testing.T) {
	t.Parallel()
	ctx, saved := t.Context(), 0
	device, err := runtime.Open(strings.TrimSuffix(testkit.Devices()[0], "/llvm"))
	require.NoError(t, err)
	rapid.Check(t, func(t *rapid.T) {
		g := testkit.Graphs().Draw(t, "graph")
		inputs, err := verify.Inputs(g, 2)
		require.NoError(t, err)
		for _, unfused := range []bool{false, true} {
			u, err := build.New(device.Arch, jit.HIP)
			require.NoError(t, err)
			u.Unfused = unfused
			require.NoError(t, u.Schedule(g, nil))
			p, err := u.Compile(ctx)
			require.NoError(t, err)
			e, err := device.Load(p)
			require.NoError(t, err)
			_, err = verify.Check(ctx, g, e, inputs)
			require.NoError(t, errors.Join(fault(err), e.Close()), "unfused %t: %v", unfused, g)
			if unfused {
				saved += len(p.Launches)
			} else {
				saved -= len(p.Launches)
			}
		}
	})
	require.Positive(t, saved)
}

func TestRandomGraphsSurviveTheTextForms(t *testing.T) {
	for seed := range 300 {
		g := testkit.Graphs().Example(seed)
		data, err := graphjson.Marshal(g)
		require.NoError(t, err)
		back, err := graphjson.Unmarshal(data)
		require.NoError(t, err)

		want, err := g.Lower()
		require.NoError(t, err)
		got, err := back.Lower()
		require.NoError(t, err)
		require.Equal(t, want.String(), got.String())

		parsed, err := ir.Parse(want.String())
		require.NoError(t, err)
		require.Equal(t, want.String(), parsed.String())
	}
}
