package onnx_test

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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

// unpadded cuts each output whose shape depends on data to its true dims, and requires zeros beyond those.
func unpadded(t *testing.T, outputs arrays) arrays {
	outputs = maps.Clone(outputs)
	for key, shape := range outputs {
		name, isShape := strings.CutSuffix(key, onnx.ShapeSuffix)
		if !isShape {
			continue
		}
		delete(outputs, key)
		dims, padded := tensor.Values[int](shape), outputs[name]
		if slices.Contains(dims, 0) {
			delete(outputs, name)
			continue
		}
		live := &tensor.Desc{Type: padded.Type, Dims: dims, Strides: tensor.Packed(padded.Dims)}
		outputs[name] = live.Gather(padded.Data)
		again := make([]byte, len(padded.Data))
		live.Scatter(again, outputs[name].Data)
		require.Equal(t, again, padded.Data, "the padding of %s", name)
	}
	return outputs
}

// agree requires equal names and shapes, equal integers, and floats within the given distances.
func agree(t *testing.T, want, got arrays, relative, absolute float64) {
	t.Helper()
	got = unpadded(t, got)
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
	case strings.HasPrefix(name, "test_qlinearmatmul_") && strings.Contains(name, "_int8_"):
		return "differs: it saturates, as the standard's text and ONNX Runtime do"
	case strings.HasPrefix(name, "test_dft_inverse"):
		return "differs: it expects a rounding error of 2e-7 where the result is 0"
	case name == "test_adam_multiple":
		return "differs: its results are for an epsilon that its node lacks"
	case regexp.MustCompile(`^test_(bernoulli.*|training_dropout(_default)?(_mask)?)$`).MatchString(name):
		return "differs: it expects NumPy's random numbers"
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
	if ties || testkit.Turn(t.Name(), 0, 16) {
		agree(t, want, run(t, g, testkit.Devices()[0], inputs), 1e-3, 1e-7)
	}
	return ""
}

// standardData returns the files of ONNX's own package that match a pattern.
func standardData(t *testing.T, pattern string) []string {
	python := testkit.Python(t, "onnx")
	root := strings.TrimSpace(testkit.Run(t, ".", python, "-c", "import onnx; print(onnx.__path__[0])"))
	paths, err := filepath.Glob(filepath.Join(root, "backend", "test", "data", pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func TestTheStandardsExportsFromOldPyTorch(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, dir := range standardData(t, "pytorch-*/test_*") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			require.Empty(t, nodeTest(t, dir))
		})
	}
}

// The standard's runner gives these networks a ramp from 0 to 1.
func TestTheStandardsModelZoo(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	paths := standardData(t, "light/*.onnx")
	for i, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			g, err := hipdnn.ReadGraph(path)
			require.NoError(t, err)
			if !testkit.Turn("zoo", i, len(paths)) {
				return
			}
			data, err := os.ReadFile(strings.TrimSuffix(path, ".onnx") + "_output_0.pb")
			require.NoError(t, err)
			want, err := onnx.ReadTensor(data)
			require.NoError(t, err)
			input, output := g.Ports()[0], g.Ports()[1]
			ramp := tensor.NewArray(tensor.F32, input.Dims...)
			for i := range ramp.Len() {
				ramp.Set(i, float64(i)/float64(ramp.Len()))
			}
			agree(t, arrays{output.Key: want}, run(t, g, testkit.Devices()[0], arrays{input.Key: ramp}), 1e-3, 1e-7)
		})
	}
}

// The stored list has every test that does not pass, so that no change to that set goes unseen.
func TestTheStandardsNodeTests(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	dirs := standardData(t, "node/test_*")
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
