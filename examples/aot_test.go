package examples

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/tensorfile"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func buildCommand(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "hipdnnc")
	testkit.Run(t, ".", "go", "build", "-o", path, "../cmd/hipdnnc")
	return path
}

func TestEveryPackagingPrintsTheSum(t *testing.T) {
	cmake, dir, hipdnnc := testkit.Tool(t, "cmake"), t.TempDir(), buildCommand(t)
	testkit.Run(t, ".", cmake, "-S", "aot", "-B", dir, "-DHIPDNNC="+hipdnnc)
	testkit.Run(t, ".", cmake, "--build", dir)
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "generated")))
	for _, program := range []string{"standalone", "library", "client"} {
		for _, code := range []string{"_embedded", "_external"} {
			assert.Equal(t, "1571328\n", testkit.Run(t, "/", filepath.Join(dir, program+code)))
		}
	}
	assert.Contains(t, testkit.Run(t, dir, hipdnnc, "inspect", "lib/libvector_embedded.so"), "host, ")
}

func TestThePlanExample(t *testing.T) {
	dir, a, b := t.TempDir(), make([]int, 1024), make([]int, 1024)
	for i := range a {
		a[i], b[i] = i, 2*i
	}
	data, err := tensorfile.Marshal(map[string]*tensor.Array{
		"a": tensor.From(tensor.F32, a), "b": tensor.From(tensor.F32, b),
	})
	require.NoError(t, err)
	plan, inputs := filepath.Join(dir, "sum.plan"), filepath.Join(dir, "in.safetensors")
	require.NoError(t, os.WriteFile(inputs, data, 0o600))
	testkit.Run(t, ".", buildCommand(t), "compile", "aot/vector_sum.json", "--arch", "host", "-o", plan)
	assert.Equal(t, "sum on host starts with [1571328]\n", testkit.Run(t, ".", "go", "run", "./plan", plan, inputs))
	assert.NotRegexp(t, `hipdnn/(ir|ops|passes|target|codegen|jit|internal/toolchain/rtc)`,
		testkit.Run(t, ".", "go", "list", "-deps", "./plan"))
}
