package onnx_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/format/onnx"
	"hipdnn/internal/testkit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/verify"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type arrays = map[string]*tensor.Array

func run(t *testing.T, g *ops.Graph, device string, inputs arrays) arrays {
	t.Helper()
	if device == "reference" {
		outputs, err := verify.Reference(t.Context(), g, inputs)
		require.NoError(t, err)
		return outputs
	}
	p, err := hipdnn.Compile(t.Context(), g, hipdnn.WithDevice(device))
	require.NoError(t, err)
	defer p.Close()
	outputs, err := p.Run(inputs)
	require.NoError(t, err)
	return outputs
}

// agree requires equal names and shapes, equal integers, and floats within the given distances.
func agree(t *testing.T, want, got arrays, relative, absolute float64) {
	t.Helper()
	require.Len(t, got, len(want))
	for name, w := range want {
		require.NoError(t, got[name].Fits(&tensor.Desc{Type: w.Type, Dims: w.Dims}), name)
		for i := range w.Len() {
			a, b := w.At(i), got[name].At(i)
			near := w.Type.IsFloat() && !math.IsInf(a, 0) && math.Abs(a-b) <= absolute+relative*math.Abs(a)
			if a != b && !near && (!math.IsNaN(a) || !math.IsNaN(b)) {
				require.Failf(t, "wrong answer", "element %d of %s is %v, not %v", i, name, b, a)
			}
		}
	}
}

func readTensors(t *testing.T, dir, prefix string, names []string) arrays {
	all := arrays{}
	for i, name := range names {
		data, err := os.ReadFile(filepath.Join(dir, "test_data_set_0", fmt.Sprint(prefix, i, ".pb")))
		require.NoError(t, err)
		a, err := onnx.ReadTensor(data)
		if require.NoError(t, err); a != nil {
			all[name] = a
		}
	}
	return all
}

// Each of the standard's own tests gives its expected result, within the standard's tolerance, or is refused.
func TestTheStandardsNodeTests(t *testing.T) {
	t.Parallel()
	python := testkit.Python(t, "onnx")
	root := strings.TrimSpace(testkit.Run(t, ".", python, "-c", "import onnx; print(onnx.__path__[0])"))
	dirs, err := filepath.Glob(filepath.Join(root, "backend", "test", "data", "node", "test_*"))
	require.NoError(t, err)
	require.Greater(t, len(dirs), 1000)
	var numeric, passed atomic.Int64
	t.Cleanup(func() {
		t.Logf("%d of %d tests with numeric tensors pass", passed.Load(), numeric.Load())
		require.GreaterOrEqual(t, 100*passed.Load(), 90*numeric.Load())
	})
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			m, err := onnx.Open(filepath.Join(dir, "model.onnx"))
			require.NoError(t, err)
			in, out, counts := m.Ports()
			var inputs arrays
			if counts {
				numeric.Add(1)
				inputs = readTensors(t, dir, "input_", in)
			}
			g, err := m.Graph(onnx.Options{Inputs: inputs})
			if err != nil || !counts {
				require.True(t, errors.Is(err, ops.ErrUnsupported), "a valid model is refused as not supported: %v", err)
				t.Logf("refused (numeric %t): %q", counts, err)
				return
			}
			want := readTensors(t, dir, "output_", out)
			ties := strings.Contains(t.Name(), "dynamicquantize") // which are ties only in float
			if !ties {
				agree(t, want, run(t, g, "reference", inputs), 1e-3, 1e-7)
			}
			if ties || testkit.Turn(t.Name(), 0, 24) {
				agree(t, want, run(t, g, testkit.Devices()[0], inputs), 1e-3, 1e-7)
			}
			passed.Add(1)
		})
	}
}
