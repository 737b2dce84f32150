package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/tensorfile"
	"hipdnn/plan"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func TestAPlanPicksTheSizeOfItsInput(t *testing.T) {
	model, dir := testkit.Doubler().Save(t), t.TempDir()
	path, out := filepath.Join(dir, "net.plan"), filepath.Join(dir, "out")
	succeed(t, "compile", model, "--dim", "batch=2,1", "--precision", "half", "--arch", "host,host:gfx942", "-o", path)
	file, err := plan.Unmarshal(read(t, path))
	require.NoError(t, err)
	require.Len(t, file.Plans, 4)
	kernels := map[string]bool{}
	for _, l := range file.Plans[0].Launches {
		kernels[l.Kernel] = true
	}
	assert.Len(t, file.Plans[0].Launches, 8)
	assert.Len(t, kernels, 3, "the inner layers share one")
	assert.Equal(t, 1, strings.Count(string(read(t, path)), string(tensor.From(tensor.F16, []int{0, 2, 2, 0}).Data)),
		"the weights are stored once")

	for _, source := range [][]string{
		{path}, {path, "--device", "host:gfx942"}, {path, "--device", "reference"}, {model, "--device", "host"},
	} {
		for batch := 1; batch <= 2; batch++ {
			in := tensorFile(t, tensor.From(tensor.F32, []int{1, 2, 3, 4}[:2*batch], batch, 2))
			succeed(t, append([]string{"run", "--inputs", in, "--outputs", out}, source...)...)
			got, err := tensorfile.Unmarshal(read(t, out))
			require.NoError(t, err)
			assert.Equal(t, tensor.From(tensor.F32, []int{256, 512, 768, 1024}[:2*batch], batch, 2), got["y"])
		}
	}
	assert.Regexp(t, `(?s)ok .*net.plan\[1 2\] .*ok .*net.plan\[2 2\] `, succeed(t, "verify", path))

	for want, args := range map[string][]string{
		"needs f32[1,2]\n": {
			"run", path, "--outputs", out, "--inputs", tensorFile(t, tensor.NewArray(tensor.F32, 3, 2)),
		},
		"set --dim batch=N":        {"inspect", model},
		"such as batch=1,8":        {"inspect", model, "--dim", "batch=-1"},
		"one value for each --dim": {"dump", model, "--dim", "batch=1,2", "--stage", "ops"},
		"only plans and Go packages": {
			"compile", model, "--dim", "batch=1,2", "--arch", "host", "--emit", "c", "-o", dir,
		},
		"are for ONNX models, and it": {"verify", path, "--precision", "half"},
	} {
		status, _, stderr := hipdnnc(t, "", args...)
		assert.Equal(t, exitBadInput, status)
		assert.Contains(t, stderr, want)
	}
}

func TestAGoPackageHoldsSeveralSizes(t *testing.T) {
	dir := t.TempDir()
	succeed(t, "compile", testkit.Doubler().Save(t), "--dim", "batch=1,2", "--arch", "host", "--emit", "go", "-o",
		filepath.Join(dir, "net"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(`package main
import ("fmt"; "user/net")
func main() {
	p, err := net.Open("")
	fmt.Println(err)
	for n := 2; n <= 6; n += 2 { fmt.Println(p.Run(net.Inputs{X: []float32{1, 2, 3, 4, 5, 6}[:n]})) }
}`), 0o600))
	testkit.NewModule(t, dir)
	assert.Regexp(t,
		`^<nil>\n{\[256 512\]} <nil>\n{\[256 512 768 1024\]} <nil>\n{\[\]} .* sizes "x" \[1 2\]; "x" \[2 2\]; but `+
			`fit 0\n$`, testkit.Run(t, dir, "go", "run", "."))
}
