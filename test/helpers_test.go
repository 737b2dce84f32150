package test

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/internal/base/num"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// TestMain runs the tests from the root of the repository, where a test binary may also be started.
func TestMain(m *testing.M) {
	if _, err := os.Stat("go.mod"); err != nil {
		if err := os.Chdir(".."); err != nil {
			panic(err)
		}
	}
	testkit.Main(m)
}

// options turns one of testkit.Devices into options.
func options(t testing.TB, device string) []hipdnn.Option {
	t.Helper()
	device, llvm := strings.CutSuffix(device, "/llvm")
	if !llvm {
		return []hipdnn.Option{hipdnn.WithDevice(device)}
	}
	_, err := jit.New(device, jit.LLVM)
	if errors.Is(err, jit.ErrMissing) {
		testkit.Need(t, err)
	}
	return []hipdnn.Option{hipdnn.WithDevice(device), hipdnn.WithBackend("llvm")}
}

func compile(t testing.TB, g *ops.Graph, device string) *hipdnn.Program {
	t.Helper()
	p, err := hipdnn.Compile(t.Context(), g, options(t, device)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func onEachDevice(t *testing.T, test func(t *testing.T, device string)) { inTurns(t, "", 1, test) }

// inTurns runs a case on one device in so many, and unless the run is thorough, on a quarter of those.
func inTurns(t *testing.T, name string, turns int, test func(t *testing.T, device string)) {
	if !testkit.Thorough() {
		turns *= 4
	}
	for i, device := range testkit.Devices() {
		if testkit.Turn(name, i, turns) {
			t.Run(path.Join(name, device), func(t *testing.T) {
				t.Parallel()
				test(t, device)
			})
		}
	}
}

// check verifies each graph on one of the ten devices.
func check(t *testing.T, graphs ...*ops.Graph) { checkInTurns(t, 10, graphs) }

// checkInTurns verifies each graph on one device in so many, and requires that no element escapes the comparison.
func checkInTurns(t *testing.T, turns int, graphs []*ops.Graph) {
	t.Parallel() // AMD's compiler uses one core, and this keeps the others busy
	for _, g := range graphs {
		inTurns(t, g.Name, turns, func(t *testing.T, device string) { checkOn(t, g, device) })
	}
}

func checkOn(t *testing.T, g *ops.Graph, device string) {
	report, err := compile(t, g, device).Verify(t.Context(), 7)
	require.NoError(t, err)
	require.Zero(t, report.Open)
}

// onOneOf runs a case on one of some devices, one time in so many, and in CI twice as often. The device changes with
// the seed.
func onOneOf(t *testing.T, name string, devices []string, rarity int, test func(t *testing.T, device string)) {
	if testkit.Thorough() {
		rarity = num.CeilDiv(rarity, 2)
	}
	for i, device := range devices {
		if testkit.Turn(name, i, len(devices)*rarity) {
			t.Run(path.Join(name, device), func(t *testing.T) {
				t.Parallel()
				test(t, device)
			})
		}
	}
}

type arrays = map[string]*tensor.Array

// knownInputs returns a function that adds an input to a graph, and its values to some arrays.
func knownInputs(g *ops.Graph, inputs arrays) func(kind tensor.Type, values []float64, dims ...int) *ops.Tensor {
	return func(kind tensor.Type, values []float64, dims ...int) *ops.Tensor {
		name := fmt.Sprint("x", len(inputs))
		inputs[name] = tensor.From(kind, values, dims...)
		return g.Input(name, kind, inputs[name].Dims...)
	}
}

func workload(t testing.TB, size, name string) *ops.Graph {
	t.Helper()
	g, err := hipdnn.ReadGraph(filepath.Join("testdata", "workloads", size, name+".json"))
	require.NoError(t, err)
	return g
}

func workloads(t testing.TB, size string) []*ops.Graph {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("testdata", "workloads", size, "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	var graphs []*ops.Graph
	for _, path := range paths {
		graphs = append(graphs, workload(t, size, strings.TrimSuffix(filepath.Base(path), ".json")))
	}
	return graphs
}

func corpus(t *testing.T) (graphs []*ops.Graph) {
	t.Helper()
	for _, path := range testkit.Corpus(t) {
		g, err := hipdnn.ReadGraph(path)
		require.NoError(t, err)
		graphs = append(graphs, g)
	}
	return graphs
}
