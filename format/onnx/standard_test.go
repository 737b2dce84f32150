package onnx_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/format/onnx"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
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
			if w.Type.IsLong() {
				require.Equal(t, w.Integer(i), got[name].Integer(i), "element %d of %s", i, name)
			}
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
		require.NoError(t, err)
		if a != nil {
			all[name] = a
		}
	}
	return all
}

// corrected names the node tests of ONNX 1.21 whose expected results we do not give, each with the reason.
func corrected(name string) string {
	switch {
	case strings.HasPrefix(name, "test_resize_downsample_scales_") && strings.HasSuffix(name, "_align_corners"):
		return "differs: PyTorch and ONNX Runtime align the corners of the result's whole length"
	case regexp.MustCompile(`^test_attention_.*qk_matmul_(softcap|bias|bias_.d_mask|bias_.d_mask_causal)$`).
		MatchString(name):
		return "differs: ONNX has since put the soft cap before the mask"
	}
	return ""
}

// nodeTest returns what becomes of one of the standard's tests. It must give its expected result within the standard's
// tolerance, or be refused as not supported, or be known to differ.
func nodeTest(t *testing.T, dir string) string {
	m, err := onnx.Open(filepath.Join(dir, "model.onnx"))
	require.NoError(t, err)
	in, out, numeric := m.Ports()
	var inputs arrays
	if numeric {
		inputs = readTensors(t, dir, "input_", in)
	}
	g, err := m.Graph(onnx.Options{Inputs: inputs})
	if err != nil || !numeric {
		require.ErrorIs(t, err, ops.ErrUnsupported, "a valid model is refused as not supported")
		if !numeric {
			return "not numeric"
		}
		return "refused"
	}
	if reason := corrected(filepath.Base(dir)); reason != "" {
		return reason
	}
	want := readTensors(t, dir, "output_", out)
	ties := strings.Contains(dir, "dynamicquantize") // which are ties only in float
	if !ties {
		agree(t, want, run(t, g, "reference", inputs), 1e-3, 1e-7)
	}
	if ties || testkit.Turn(t.Name(), 0, 24) || testkit.Thorough() {
		agree(t, want, run(t, g, testkit.Devices()[0], inputs), 1e-3, 1e-7)
	}
	return ""
}

// The stored list has every test that does not pass, so that no change to that set goes unseen.
func TestTheStandardsNodeTests(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	python := testkit.Python(t, "onnx")
	root := strings.TrimSpace(testkit.Run(t, ".", python, "-c", "import onnx; print(onnx.__path__[0])"))
	dirs, err := filepath.Glob(filepath.Join(root, "backend", "test", "data", "node", "test_*"))
	require.NoError(t, err)
	outcomes := make([]string, len(dirs))
	t.Run("each", func(t *testing.T) {
		for i, dir := range dirs {
			t.Run(filepath.Base(dir), func(t *testing.T) {
				t.Parallel()
				outcomes[i] = nodeTest(t, dir)
			})
		}
	})
	list, passed := "", 0
	for i, outcome := range outcomes {
		if outcome == "" {
			passed++
		} else {
			list += fmt.Sprintf("%s %s\n", filepath.Base(dirs[i]), outcome)
		}
	}
	testkit.Golden(t, "testdata/node_tests.txt",
		fmt.Sprintf("%d of %d pass. These do not:\n%s", passed, len(dirs), list))
}
