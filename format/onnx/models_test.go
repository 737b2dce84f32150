package onnx_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/format/onnx"
	"hipdnn/format/tensorfile"
	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func readArrays(t *testing.T, path string) arrays {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	all, err := tensorfile.Unmarshal(data)
	require.NoError(t, err)
	return all
}

var tolerances = map[tensor.Type]float64{tensor.F32: 1e-5, tensor.F16: 5e-3}

// Small versions of public architectures agree with ONNX Runtime, to within some roundings of their largest result.
// They take turns, by the commit.
func TestExportedModels(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	dir, python := t.TempDir(), testkit.Python(t, "torchvision", "transformers", "onnxscript", "onnxruntime")
	for i, c := range []struct{ name, has, lacks, chip string }{
		{"resnet50", "conv", "batchnorm", "gfx942"}, {"mobilenet_v3", "conv", "batchnorm", "gfx1100"},
		{"vit_b16", "attention", "softmax|erf", "gfx1201"}, {"bert_base", "attention", "softmax|erf", "sm_90"},
		{"llama", "rmsnorm.*attention.*swish", "softmax|sqrt", "gfx90a"},
	} {
		if !testkit.Turn(t.Name(), i, 5) {
			continue
		}
		testkit.Run(t, ".", python, "../../bench/models.py", dir, c.name, "--small", "--batch", "3")
		for device, precision := range map[string]tensor.Type{"host": tensor.F32, "host:" + c.chip: tensor.F16} {
			if !testkit.Turn(c.name, num.Bit(device == "host"), 2) {
				continue
			}
			t.Run(c.name+"/"+device, func(t *testing.T) {
				t.Parallel()
				stem := filepath.Join(dir, c.name)
				m, err := onnx.Open(stem + ".onnx")
				require.NoError(t, err)
				g, err := m.Graph(onnx.Options{Dims: map[string]int{"batch": 3}, Precision: precision})
				require.NoError(t, err)
				assert.Regexp(t, c.has, operations(g))
				assert.NotRegexp(t, c.lacks, operations(g))
				want, got := readArrays(t, stem+".3.outputs"), run(t, g, device, readArrays(t, stem+".3.inputs"))
				agree(t, want, got, 0, tolerances[precision]*largest(want["y"]))
				if testkit.Turn(t.Name(), 0, 3) {
					requireSharpCheck(t, g, device)
				}
			})
		}
	}
}

func TestTheManualListsTheOperators(t *testing.T) {
	text, err := os.ReadFile("../../docs/onnx.md")
	require.NoError(t, err)
	var listed []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z.]+)` \\| ([A-Z].*) \\|$").
		FindAllStringSubmatch(string(text), -1) {
		for name := range strings.SplitSeq(row[2], ", ") {
			listed = append(listed, strings.Replace(row[1]+"."+name, "ai.onnx."+name, name, 1))
		}
	}
	assert.ElementsMatch(t, onnx.Operators(), listed)
}

// requireSharpCheck has verify pass a whole model, and fail it when its output is 2% too large.
func requireSharpCheck(t *testing.T, g *ops.Graph, device string) {
	g, err := g.Finalize()
	require.NoError(t, err)
	output := g.Ports()[slices.IndexFunc(g.Ports(), func(p ops.Port) bool { return p.Output })]
	for compiled, want := range map[*ops.Graph]error{
		g: nil, testkit.Altered(t, g, output.UID, testkit.Scaled(1.02)): verify.ErrMismatch,
	} {
		p, err := hipdnn.Compile(t.Context(), compiled, hipdnn.WithDevice(device))
		require.NoError(t, err)
		_, err = verify.CheckSeed(t.Context(), g, p.Executable, 1)
		require.ErrorIs(t, err, want)
		require.NoError(t, p.Close())
	}
}
