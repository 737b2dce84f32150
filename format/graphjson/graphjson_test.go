package graphjson

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/text/encoding/unicode"

	"hipdnn/internal/base/logging"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

const sample = `{"name": "g", "compute_data_type": "float", "io_data_type": "half", "intermediate_data_type": "float",
"tensors": [
 {"uid": 0, "name": "x", "dims": [4, 64], "strides": [64, 1], "data_type": "half", "virtual": false},
 {"uid": 1, "name": "top", "dims": [4, 1], "virtual": true},
 {"uid": 2, "name": "y"}],
"nodes": [
 {"name": "sub", "type": "PointwiseAttributes",
  "inputs": {"operation": "sub", "in_0_tensor_uid": 0, "in_1_tensor_uid": 1, "in_2_tensor_uid": null},
  "outputs": {"out_0_tensor_uid": 2}},
 {"name": "max", "type": "ReductionAttributes", "mode": "max", "in_tensor_uid": 0, "out_tensor_uid": 1}]}`

func edited(t *testing.T, from, to string) (*ops.Graph, error) {
	t.Helper()
	require.Contains(t, sample, from)
	return Unmarshal([]byte(strings.Replace(sample, from, to, 1)))
}

func TestOtherSpellingsReadAlike(t *testing.T) {
	const want = `graph "g"
  input x f16[4,64] strides=[64 1]
  output y f16[4,64] strides=[64 1]
  top f32[4,1] = reduce_max(x f16[4,64])
  y f16[4,64] = sub(x f16[4,64], top f32[4,1])
`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	require.NoError(t, err)
	for _, c := range [][2]string{
		{sample, sample}, {sample, "\ufeff" + sample + "\r\n"}, {sample, utf16},
		{"io_data_type", "io_type"}, {`"name": "g",`, `"name": "g", "io_type": 2,`}, {`"half"`, `"HALF"`},
		{`"half"`, "2"}, {"[4, 64]", "[4.0, 6.4e1]"},
		{`"mode": "max"`, `"attributes": {"mode": "MAX_OP"}`}, {`"mode": "max"`, `"mode": 4, "parameters": null`},
		{`"ReductionAttributes"`, "18"}, {`"outputs": {"out_0_tensor_uid": 2}`, `"out_0_tensor_uid": 2`},
	} {
		g, err := edited(t, c[0], c[1])
		require.NoError(t, err, c[1])
		assert.Equal(t, want, g.String())
	}
}

func TestRejects(t *testing.T) {
	for _, c := range [][3]string{
		{sample, "", "line 1, column 1: the text ends too soon"},
		{sample, "[]", "expected a JSON object"},
		{sample, sample + " {}", "more text follows"},
		{`"uid": 1,`, `"uid": 1,,`, "malformed JSON at line 4, column 12"},
		{`"uid": 1,`, "", "tensors[1].uid: invalid graph: the key is missing"},
		{`"uid": 1,`, `"uid": 0,`, "an earlier tensor has uid 0"},
		{"[4, 64]", "[4, 6.5]", "tensors[0].dims: invalid graph: expected a whole number, not 6.5"},
		{`"virtual": true`, `"virtual": "yes"`, "expected a bool"},
		{`"name": "y"`, `"name": "y", "ext.data": "?"`, "expected base64"},
		{`"name": "y"`, `"name": "y", "is_runtime_pass_by_value": true`, "cannot write a constant, or a scalar"},
		{`"half"`, `"halve"`, `unknown value "halve"; choose from float, half,`},
		{"ReductionAttributes", "Shuffle", `nodes[1].type: invalid graph: unknown value "Shuffle"`},
		{`"operation": "sub"`, `"operation": "cube"`, "choose from abs, add,"},
		{`"mode": "max"`, `"mode": "max", "attributes": {"mode": "min"}`, "also gives this field"},
		{`"in_tensor_uid": 0`, `"in_tensor_uid": 9`, "nodes[1].in_tensor_uid: invalid graph: no tensor has uid 9"},
		{`"in_tensor_uid": 0`, `"in_tensor_uid": 2`, `cycle: node "max" reads y`},
		{`"out_tensor_uid": 1`, `"out_tensor_uid": 2`, `nodes "sub" and "max" both write y`},
		{`"virtual": false`, `"virtual": true`, "no node writes it"},
		{`"name": "y"`, `"name": "y", "virtual": true`, "it has no output"},
		{`"name": "y"`, `"name": "y", "dims": [4, 32]`, "does not broadcast to [4 32]"},
		{`"name": "y"`, `"name": "y", "strides": [1, 1]`, "overlap"},
		{`"name": "y"`, `"name": "y", "ragged_offset_tensor_uid": 0`, "x f16[4,64] must hold integers"},
		{`"uid": 1,`, `"uid": 1, "name": "größe", "uid": 3,`, `line 4, column 30: the key "uid" is given twice`},
		{
			`"name": "g",`, `"io_type": "float",`,
			`line 1, column 2: io_type: invalid graph: io_data_type, which means the same, is "half"`,
		},
		{`"in_1_tensor_uid": 1`, `"in_1_tensor_uid": 1.5`, "line 8, column 56: nodes[0].inputs.in_1_tensor_uid:"},
		{`"top"`, "\"t\xf6p\"", "malformed JSON at line 4"},
		{"[4, 1]", "[4, 2]", "with 1 for each axis to reduce"},
	} {
		_, err := edited(t, c[0], c[1])
		assert.ErrorContains(t, err, c[2])
	}
}

func TestAnUnknownKeyOfANodeOrTensorIsRefusedIfItIsSet(t *testing.T) {
	for _, c := range [][3]string{
		{`"strides"`, `"stride"`, `the nearest known one is "strides"`},
		{`"in_2_tensor_uid": null`, `"in_2": 0`, `the nearest known one is "in_2_tensor_uid"`},
		{`"in_2_tensor_uid": null`, `"relu_lower_clp": 0.5`, `the nearest known one is "relu_lower_clip"`},
	} {
		_, err := edited(t, c[0], c[1])
		require.ErrorIs(t, err, ops.ErrUnsupported)
		require.ErrorContains(t, err, c[2])
	}
	for _, unset := range []string{"null", "false", "[]"} {
		_, err := edited(t, `"in_2_tensor_uid": null`, `"from_a_later_release": `+unset)
		require.NoError(t, err)
	}
	_, err := edited(t, `"operation"`, `"opration"`)
	require.ErrorContains(t, err, "opration: not supported", "the misspelt key explains the missing one")
}

func TestAnUnknownKeyOfTheGraphIsWarnedOf(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	logging.Set(zap.New(core))
	defer logging.Set(nil)
	_, err := edited(t, `"name": "g"`, `"Name": "g"`)
	require.NoError(t, err)
	warnings := logs.TakeAll()
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Message, `the unknown key "Name" is ignored; the nearest known one is "name"`)

	for _, path := range testkit.Corpus(t) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		_, err = Unmarshal(data)
		require.NoError(t, err)
		assert.Zero(t, logs.FilterMessageSnippet("unknown").Len(), path)
	}
}

func TestDamagedTextNeverPanics(t *testing.T) {
	for cut := range sample {
		for _, text := range []string{
			sample[:cut] + sample[cut+1:], sample[:cut] + "9" + sample[cut:], sample[:cut] + "-" + sample[cut:],
		} {
			require.NotPanics(t, func() { _, _ = Unmarshal([]byte(text)) }, text)
		}
	}
}

func TestWrittenForm(t *testing.T) {
	g := ops.NewGraph("written")
	y := ops.Conv(g.Input("x", tensor.F16, 1, 2, 4), g.Input("w", tensor.F16, 2, 2, 3), ops.Padded(1))
	y = ops.PointwiseWith(ops.PointwiseOp{Mode: ops.ModeReLU, Upper: new(float32(6))}, ops.Mul(y, g.Scalar(0.5)))
	g.Output("y", ops.Sum(ops.MatMul(y, g.Input("m", tensor.F16, 1, 4, 3)), 2))
	data, err := Marshal(g)
	require.NoError(t, err)
	testkit.Golden(t, "testdata/written.json", string(data))
}
