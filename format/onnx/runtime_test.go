package onnx_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/format/onnx"
	"hipdnn/internal/base/num"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// agreeWithRuntime runs a folder of bench/onnx_cases.py. A code of 8 bits may differ by 1, where a float falls on the
// other side of a tie, but few may.
func agreeWithRuntime(t *testing.T, dir, device string) {
	m, err := onnx.Open(filepath.Join(dir, "model.onnx"))
	require.NoError(t, err)
	g, err := m.Graph(onnx.Options{})
	require.NoError(t, err)
	inputs, given := readArrays(t, filepath.Join(dir, "inputs.safetensors")), arrays{}
	for _, p := range g.Ports() {
		if !p.Output {
			given[p.Key] = inputs[p.Key]
		}
	}
	want, got := readArrays(t, filepath.Join(dir, "expected.safetensors")), unpadded(t, run(t, g, device, given))
	step := 0.0 // of a result that is dequantised
	if given := want["step"]; given != nil {
		step = given.At(0)
		delete(want, "step")
	}
	require.Len(t, got, len(want))
	for name, w := range want {
		if w.Type != tensor.I8 && w.Type != tensor.U8 {
			agree(t, arrays{name: w}, arrays{name: got[name]}, 0, step+2e-5*largest(w))
			continue
		}
		require.NoError(t, got[name].Fits(&tensor.Desc{Type: w.Type, Dims: w.Dims}), name)
		differing := 0
		for i := range w.Len() {
			require.InDelta(t, w.At(i), got[name].At(i), 1, "element %d of %s", i, name)
			differing += num.Bit(w.At(i) != got[name].At(i))
		}
		require.LessOrEqual(t, differing, 1+w.Len()/50, name)
	}
}

// HIPDNN_TEST_ONNX_CASES names a folder of further cases, in place of those that are written here.
func TestCasesAgreeWithONNXRuntime(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	root := os.Getenv("HIPDNN_TEST_ONNX_CASES")
	if root == "" {
		root = t.TempDir()
		python := testkit.Python(t, "onnx", "onnxruntime", "safetensors", "torchvision", "transformers")
		testkit.Run(t, ".", python, "../../bench/onnx_cases.py", root)
		shipped := []string{"optimised_bert", "decoder_in_4_bits", "resnet_in_qdq", "resnet_in_qlinear", "detector"}
		testkit.Run(t, ".", python, "../../bench/onnx_shipped.py", root, shipped[testkit.Seed()%uint64(len(shipped))])
	}
	cases, err := os.ReadDir(root)
	require.NoError(t, err)
	require.NotEmpty(t, cases)
	for _, c := range cases {
		for i, device := range []string{testkit.Devices()[0], "host:gfx942", "host:gfx1201"} {
			if i == 0 && testkit.Turn(c.Name(), 0, 2) || testkit.Turn(c.Name(), i, 16) {
				t.Run(c.Name()+"/"+device, func(t *testing.T) {
					t.Parallel()
					agreeWithRuntime(t, filepath.Join(root, c.Name()), device)
				})
			}
		}
	}
}
