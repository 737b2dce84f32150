package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/graphjson"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func TestNumPyWritesTheInputsAndReadsTheOutputs(t *testing.T) {
	python := testkit.Python(t, "numpy")
	g := ops.NewGraph("sum")
	g.Output("y", ops.Add(g.Input("x", tensor.BF16, 2, 3, 4), g.Input("b", tensor.I32, 4))).As(tensor.BF16)
	text, err := graphjson.Marshal(g)
	require.NoError(t, err)
	graph := write(t, text)
	t.Chdir(t.TempDir())
	const start = "import numpy as np; x = np.arange(24, dtype='f4').reshape(2, 3, 4); b = np.array([1, -2, 3, " +
		"40], 'i4')\n"
	testkit.Run(t, ".", python, "-c", start+`
np.save("x.npy", np.asfortranarray(x.astype(">f4"))); np.save("b.npy", b.astype(">i4")); np.save("a=b.npy", b)
np.save("bits.npy", (x.view("u4") >> 16).astype("u2").view("V2"))
np.save("thirds.npy", x / 3); np.save("doubles.npy", x.astype("f8"))
np.save("objects.npy", np.array([{}]))
np.savez("both.npz", x=x, b=b, note=np.array("text")); np.savez_compressed("packed.npz", x=np.asfortranarray(x), b=b)
with open("later.npy", "wb") as f: np.lib.format.write_array(f, b, version=(3, 0))
np.save("lone.npy", np.ones((2, 3), "f2"))`)
	run := func(graph, out string, inputs ...string) (int, string) {
		args := []string{"run", graph, "--device", "reference", "--outputs", out}
		for _, in := range inputs {
			args = append(args, "--inputs", in)
		}
		status, _, stderr := hipdnnc(t, transpose, args...)
		return status, stderr
	}
	require.NoError(t, os.Mkdir("out", 0o700))
	for out, inputs := range map[string][]string{
		"1.npy": {"x.npy", "b.npy"}, "2.npy": {"x=bits.npy", "b=later.npy"}, "3.npz": {"both.npz"},
		"4.npz": {"packed.npz"}, "5.npy": {"x.npy", "b=a=b.npy"},
	} {
		status, stderr := run(graph, filepath.Join("out", out), inputs...)
		require.Zero(t, status, stderr)
	}
	status, stderr := run("-", "negated.npy", "lone.npy")
	require.Zero(t, status, stderr)
	testkit.Run(t, ".", python, "-c", start+`
for y in [np.load(f"out/{n}.npy") for n in (1, 2, 5)] + [np.load(f"out/{n}.npz")["y"] for n in (3, 4)]:
    assert y.dtype == "f4" and np.array_equal(y, x + b), y
assert np.load("negated.npy").tolist() == [[-1] * 3] * 2`)

	for want, inputs := range map[string][]string{
		"its element 1, 0.33":           {"x=thirds.npy", "b.npy"},
		"the data is f64[2,3,4]":        {"x=doubles.npy", "b.npy"},
		"but the graph needs i32[4]":    {"x.npy", "b=objects.npy"},
		`input "b": no data is given`:   {"x.npy"},
		`holds tensor "x" too`:          {"x.npy", "both.npz"},
		"NAME=FILE takes a file of one": {"x=both.npz"},
		"would replace the input":       {"x.npy", "b=later.npy"},
	} {
		status, stderr := run(graph, "later.npy", inputs...)
		assert.Equal(t, exitBadInput, status)
		assert.Contains(t, stderr, want)
	}
}
