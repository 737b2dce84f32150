package main

import (
	"os"
	"path/filepath"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/tensorfile"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// joiner doubles past and x, one after the other, and adds a bias whose length follows from theirs.
func joiner(t *testing.T) []string {
	model := testkit.ONNX{}.Input("past", tensor.F32, "past").Input("x", tensor.F32, "seq").
		Input("bias", tensor.F32, "past + seq").Node("all = Concat past x", "axis", 0).
		Nodes("twice = Add all all; y = Add twice bias").Output("y")
	return []string{model.Save(t), "--dim", "past=0..40", "--dim", "seq=1..8"}
}

func TestAPlanWithRangesServesEverySize(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "net.plan")
	succeed(t, append([]string{"compile", "--typical", "seq=1,8", "--arch", "host", "-o", file}, joiner(t)...)...)
	t.Setenv("CXX", "no-such-compiler")
	t.Setenv("HIPDNN_CACHE_DIR", t.TempDir())
	inputs := func(past, x, bias []float32) string {
		data, err := tensorfile.Marshal(map[string]*tensor.Array{
			"past": tensor.From(tensor.F32, past), "x": tensor.From(tensor.F32, x), "bias": tensor.From(tensor.F32,
				bias),
		})
		require.NoError(t, err)
		return write(t, data)
	}
	for _, device := range []string{"host", "reference"} {
		outputs, err := tensorfile.Unmarshal([]byte(succeed(t, "run", file, "--device", device, "--outputs", "-",
			"--inputs", inputs(nil, []float32{1, 2}, []float32{10, 20}))))
		require.NoError(t, err)
		assert.Equal(t, []float32{12, 24}, tensor.Values[float32](outputs["y"]))
	}
	assert.Regexp(t, `^ok .* at \d+ sizes`, succeed(t, "verify", file))
	assert.Regexp(t, `^ok .*\[past=7 seq=3\] on host: 10 elements`, succeed(t, "verify", file, "--dim", "past=7,seq=3"))
	assert.Contains(t, succeed(t, "bench", file, "--dim", "past=0", "--dim", "seq=5"), "net[past=0 seq=5]")
	assert.Contains(t, succeed(t, "inspect", file, "--dim", "seq=2"), "f32[42]")

	var m manifest
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "inspect", file, "--json")), &struct {
		Version *int
		Dims    *[]manifestDim
	}{&m.Version, &m.Dims}))
	assert.Equal(t, manifest{Version: 2, Dims: []manifestDim{{"past", 0, 40, 1}, {"seq", 1, 8, 1}}}, m)

	for want, args := range map[string][]string{
		"seq is 9, outside its range of 1..8": {"verify", file, "--dim", "seq=9"},
		`"batch" has no range`:                {"bench", file, "--dim", "batch=1"},
		"is compiled for all its values":      {"compile", file, "--dim", "seq=2", "--arch", "host", "-o", "-"},
		"the graph needs f32[2]": {
			"run", file, "--outputs", "-", "--inputs", inputs([]float32{1}, []float32{2}, []float32{3}),
		},
	} {
		status, _, stderr := hipdnnc(t, "", args...)
		assert.Equal(t, exitBadInput, status, want)
		assert.Contains(t, stderr, want)
	}
}

func TestGeneratedCTakesSizes(t *testing.T) {
	dir := t.TempDir()
	succeed(t, append([]string{"compile", "--arch", "host", "--emit", "c", "-o", dir}, joiner(t)...)...)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.c"), []byte(`#include <stdio.h>
		#include "net.h"
		int main(void) {
			net_program* p;
			float past[] = {1}, x[] = {2, 3}, bias[] = {10, 20, 30}, y[] = {9, 9, 9};
			const char* error = net_open(&p, "host");
			if (!error) error = net_run(p, 0, 2, NULL, x, bias, y);
			if (!error) printf("%g %g %g; ", y[0], y[1], y[2]), error = net_run(p, 1, 2, past, x, bias, y);
			if (!error) printf("%g %g %g; ", y[0], y[1], y[2]), error = net_run(p, 1, 9, past, x, bias, y);
			puts(error);
			net_close(p);
		}`), 0o600))
	testkit.Run(t, dir, "cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-O2", "main.c", "net.c", "-ldl", "-lpthread",
		"-o", "main")
	assert.Equal(t, "14 26 9; 12 24 36; seq is 9, but must be within 1..8, in steps of 1\n",
		testkit.Run(t, dir, "./main"))
}

func TestAGeneratedGoPackageTakesSizes(t *testing.T) {
	dir := t.TempDir()
	succeed(t, append([]string{"compile", "--arch", "host", "--emit", "go", "-o", filepath.Join(dir, "net")},
		joiner(t)...)...)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(`package main
		import ("fmt"; net "user/net")
		func main() {
			p, _ := net.Open("")
			defer p.Close()
			in := net.Inputs{Past: []float32{1}, X: []float32{2, 3}, Bias: []float32{10, 20, 30}}
			fmt.Println(p.Run(in))
			in.Sizes = net.Sizes{Past: 1, Seq: 2}
			fmt.Println(p.Run(in))
		}`), 0o600))
	testkit.NewModule(t, dir)
	assert.Regexp(t, `seq is 0, outside its range of 1..8\n\{\[12 24 36\]\} <nil>`,
		testkit.Run(t, dir, "go", "run", "."))
}

func TestAManifestListsVariantsThatTheLargestSizesDoNotLaunch(t *testing.T) {
	testkit.NeedHipRTC(t)
	model := testkit.ONNX{}.Input("x", tensor.F16, "rows", 256).Input("w", tensor.F16, 256, 256).
		Nodes("y = MatMul x w").Output("y")
	file := filepath.Join(t.TempDir(), "net.plan")
	succeed(t, "compile", model.Save(t), "--dim", "rows=1..4096", "--arch", "gfx942", "-o", file)
	var listed struct{ Launches []struct{ Fill float64 } }
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "inspect", file, "--json")), &listed))
	assert.Contains(t, listed.Launches, struct{ Fill float64 }{0})
}
