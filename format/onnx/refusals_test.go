package onnx_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"hipdnn"
	"hipdnn/format/onnx"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func graph(data []byte, o onnx.Options) (*ops.Graph, error) {
	m, err := onnx.Unmarshal(data)
	if err != nil {
		return nil, err
	}
	return m.Graph(o)
}

func mustGraph(t *testing.T, model testkit.ONNX, o onnx.Options) *ops.Graph {
	t.Helper()
	g, err := graph(model.Model(), o)
	require.NoError(t, err)
	return g
}

// vector starts a model from x, of four floats, to y.
var vector = testkit.ONNX{}.Input("x", tensor.F32, 4).Output("y")

func TestRefusalsNameTheirCause(t *testing.T) {
	branch := testkit.ONNX{}.Node("z = Neg x").Output("z")
	total := testkit.ONNX{}.Node("z = ReduceSum x", "keepdims", 0).Output("z")
	for want, model := range map[string]testkit.ONNX{
		"operators of the model:\n  2 × Wibble; cut it off with onnx.utils.extract_model, and do that part on " +
			"the host\n  1 × com.microsoft.Wobble; use the model as it was": vector.Nodes(
			"a = Wibble x; b = com.microsoft.Wobble a; y = Wibble b"),
		`["batch"] are not bound; set --dim batch=N`: testkit.Doubler(),
		`(If): not supported: a branch that is not the same at every call`: vector.Input(
			"c", tensor.Bool).Node("y = If c", "then_branch", branch, "else_branch", total),
		`the input "n"; if that is always the same, give it with --bind`: vector.Input(
			"n", tensor.I64, 2).Node("y = Reshape x n"),
		`the attributes ["slope"]`: vector.Node("y = Relu x", "slope", 2.0),
		`"z" is not an input, an initializer or the output of an earlier node`: vector.Nodes("y = Neg z; z = Neg y"),
		"the dims [[4] [3]] do not broadcast together": vector.Weights("w", 1,
			3).Node("y = Add x w"),
		`the tensor "w" has 4 bytes, but its type and its dims [9] need 36`: vector.Const("w",
			&tensor.Array{Type: tensor.F32, Dims: []int{9}, Data: make([]byte, 4)}),
		`the weights "w" hold 70000, which is beyond the range of f16`: vector.Const("w",
			oneBeyondHalf()).Node("y = MatMul x w"),
		`(Gather): invalid graph: index out of range: 4 is not within [-4, 3]`: vector.Const("i",
			tensor.From(tensor.I64, []int{0, 4})).
			Node("y = Gather x i"),
		"more than 262144 nodes": vector.Const("n", tensor.From(tensor.I64, []int{1 << 40})).Node("y = Loop n", "body",
			testkit.ONNX{}.Input("i", tensor.I64).Input("c", tensor.Bool).Output("c").Output("x")),
	} {
		_, err := graph(model.Model(), onnx.Options{Precision: tensor.F16})
		assert.ErrorContains(t, err, want)
	}
	_, err := graph(testkit.Doubler().Model(), onnx.Options{Dims: map[string]int{"bacth": 1}})
	assert.ErrorContains(t, err, `no symbolic dimension "bacth"; it has ["batch"]`)
}

// oneBeyondHalf is a matrix too large to be searched beforehand, with one such element.
func oneBeyondHalf() *tensor.Array {
	a := tensor.NewArray(tensor.F32, 4, 1<<17)
	a.Set(1, 70000)
	return a
}

func TestExternalDataStaysInsideTheFolder(t *testing.T) {
	secret, data := filepath.Join(t.TempDir(), "secret"), tensor.From(tensor.F32, []int{9, 1, 2, 3, 4}).Data
	require.NoError(t, os.WriteFile(secret, data, 0o600))
	open := func(location, offset string) (*ops.Graph, error) {
		path := vector.External("w", location, offset, 4).Node("y = Add x w").Save(t)
		dir := filepath.Dir(path)
		require.NoError(t, errors.Join(os.WriteFile(dir+"/data", data, 0o600), os.Symlink(secret, dir+"/link"),
			unix.Mkfifo(dir+"/pipe", 0o600)))
		m, err := onnx.Open(path)
		require.NoError(t, err)
		return m.Graph(onnx.Options{})
	}
	g, err := open("data", "4")
	require.NoError(t, err)
	assert.Equal(t, []int{11, 12, 13, 14},
		tensor.Values[int](run(t, g, "host", arrays{"x": tensor.From(tensor.F32, []int{10, 10, 10, 10})})["y"]))
	for _, location := range []string{secret, "../001/secret", "link", "pipe", "absent", ""} {
		_, err := open(location, "0")
		assert.ErrorContains(t, err, `the data of "w" must be`, location)
	}
	for _, offset := range []string{"8", "-4", "9223372036854775807", "x"} {
		_, err := open("data", offset)
		assert.ErrorIs(t, err, ops.ErrInvalid, offset)
	}
}

func TestAnIndexOutOfRangeIsAnErrorOfTheRun(t *testing.T) {
	x := tensor.From(tensor.F32, []int{1, 2, 3, 4})
	indexed := vector.Input("i", tensor.I64, 4).Const("one", tensor.From(tensor.I64, []int{1}))
	for op, nodes := range map[string]string{
		"Gather": "y = Gather x i", "GatherElements": "y = GatherElements x i",
		"ScatterElements": "y = ScatterElements x i x",
		"GatherND":        "j = Unsqueeze i one; y = GatherND x j",
		"ScatterND":       "j = Unsqueeze i one; y = ScatterND x j x",
	} {
		g := mustGraph(t, indexed.Nodes(nodes), onnx.Options{})
		p, err := hipdnn.Compile(t.Context(), g, hipdnn.WithDevice(testkit.Devices()[0]))
		require.NoError(t, err)
		defer p.Close()
		for _, stray := range []int{4, -5, 1<<32 + 1} {
			inputs := arrays{"x": x, "i": tensor.From(tensor.I64, []int{0, stray, -4, 3})}
			want := fmt.Sprintf("%d is not within [-4, 3]", stray)
			_, err = p.Run(inputs)
			require.ErrorIs(t, err, tensor.ErrIndex)
			assert.EqualError(t, err, fmt.Sprintf(`node "%s to y": index out of range: %s`, op, want))
			_, err = verify.Reference(t.Context(), g, inputs)
			assert.ErrorContains(t, err, want)
		}
		got, err := p.Run(arrays{"x": x, "i": tensor.From(tensor.I64, []int{-1, 2, 1, -4})})
		require.NoError(t, err)
		assert.Equal(t, []int{4, 3, 2, 1}, tensor.Values[int](got["y"]), op)
		_, err = p.Verify(t.Context(), 1)
		require.NoError(t, err)
	}
}

func TestAnInputWithADefaultIsNeverIgnored(t *testing.T) {
	model := vector.Input("gain", tensor.F32).Number("gain", 2).Node("y = Mul x gain")
	inputs := arrays{"x": tensor.From(tensor.F32, []int{1, 2, 3, 4})}
	fixed := mustGraph(t, model, onnx.Options{})
	assert.Equal(t, []int{2, 4, 6, 8}, tensor.Values[int](run(t, fixed, "host", inputs)["y"]))
	inputs["gain"] = tensor.From(tensor.F32, []int{5})
	assert.Equal(t, []int{5, 10, 15, 20},
		tensor.Values[int](run(t, mustGraph(t, model, onnx.Options{Inputs: inputs}), "host", inputs)["y"]))
	p, err := hipdnn.Compile(t.Context(), fixed, hipdnn.WithDevice("host"))
	require.NoError(t, err)
	defer p.Close()
	_, err = p.Run(inputs)
	assert.ErrorContains(t, err, `input "gain" has a default, which is compiled in`)
}

func seeds() [][]byte {
	return [][]byte{
		testkit.Doubler().Model(), convBlock.Model(), speltNorm.Model(), speltAttention.Model(), scaledLength.Model(),
	}
}

func survives(t *testing.T, data []byte) {
	g, err := graph(data, onnx.Options{Precision: tensor.F16})
	if err == nil {
		_, err = g.Lower()
	}
	require.True(t, err == nil || errors.Is(err, ops.ErrInvalid) || errors.Is(err, ops.ErrShape) ||
		errors.Is(err, ops.ErrUnsupported), err)
}

func TestDamagedModelsGiveErrors(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, data := range seeds() {
		for range 400 {
			damaged := slices.Clone(data)
			damaged[random.IntN(len(data))] = byte(random.Uint32())
			survives(t, damaged)
			survives(t, data[:random.IntN(len(data))])
		}
	}
}

func FuzzGraph(f *testing.F) {
	for _, data := range seeds() {
		f.Add(data)
	}
	more, _ := filepath.Glob(os.Getenv("HIPDNN_FUZZ_MODELS"))
	for _, path := range more {
		if data, err := os.ReadFile(path); err == nil && len(data) < 2000 {
			f.Add(data)
		}
	}
	f.Fuzz(survives)
}
