package capi_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/dl"
	"hipdnn/test/testkit"
)

// testWheel installs the wheel into a clean folder, and runs the tests in python/tests there.
func testWheel(t *testing.T, out string) {
	python := cmp.Or(os.Getenv("HIPDNN_TEST_PYTHON"), "python3")
	// Setuptools fails after pip.
	testkit.Need(t, exec.CommandContext(t.Context(), python, "-c", "import numpy, setuptools, pip").Run())
	wheel, clean := made(t, out, "hipdnn_go-*-py3-none-linux_*.whl", "wheel", "PYTHON="+python), t.TempDir()
	testkit.Run(t, ".", python, "-m", "pip", "install", "-q", "--no-index", "--target", clean, wheel)
	require.NoError(t, os.CopyFS(clean, os.DirFS("../python/tests")))
	run := func(environment []string, args ...string) (string, error) {
		c := exec.CommandContext(t.Context(), python, args...)
		c.Dir, c.Env = clean, append(os.Environ(), environment...)
		said, err := c.CombinedOutput()
		return string(said), err
	}

	said, err := run([]string{"HIPDNNC=" + filepath.Join(clean, "bin", "hipdnnc")}, "-m", "unittest", "test_package")
	require.NoError(t, err, said)
	assert.Regexp(t, `Ran [1-9]\d* tests`, said)
	said, err = run(testkit.StandIn(t, "host,8,0", "host,8,0"), "-m", "unittest", "test_package.OnTheStandIn")
	require.NoError(t, err, said)
	assert.True(t, strings.HasSuffix(said, "\nOK\n"), said)

	said, _ = run(crashingHipRTC(t), "-c", `import hipdnn_go, test_package
try: hipdnn_go.compile(test_package.block(), "hip", "hip")
except hipdnn_go.Error as error: print("caught", error)`)
	assert.Regexp(t, `^caught .*the compiler crashed`, said)

	testkit.Python(t, "torch", "torchvision", "transformers")
	testkit.Run(t, clean, python, "-c", "import torch; x, w = torch.randn(4, 8), torch.randn(2, 8).T\n"+
		testkit.Blocks(t, "../docs/embedding.md")[0].Text+
		"torch.testing.assert_close(y, torch.nn.functional.gelu(x @ w * 0.5))\n"+
		"model = torch.nn.Linear(8, 2)\n"+testkit.Blocks(t, "../docs/pytorch.md")[0].Text+
		"assert hipdnn_go.torch.report().compiled > 0 and model.weight.grad is not None")
	said, err = run(nil, "-m", "unittest", "test_backend", "test_operators", "test_models")
	require.NoError(t, err, said)
}

// crashingHipRTC returns the variables of a process that has an AMD GPU, and beside its runtime a hipRTC that crashes.
func crashingHipRTC(t *testing.T) []string {
	environment := testkit.StandIn(t, "gfx942,304,8")
	dir := filepath.Dir(strings.TrimPrefix(environment[0], "LD_PRELOAD="))
	source := "int hiprtcCreateProgram() { return *(volatile int*)0; }\n"
	for name := range strings.FieldsSeq(
		"CompileProgram DestroyProgram GetProgramLogSize GetProgramLog GetCodeSize GetCode") {
		source += "int hiprtc" + name + "() { return 1; }\n"
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "hiprtc.c"), []byte(source), 0o600))
	testkit.Run(t, dir, "cc", "-shared", "-fPIC", "-o", "libhiprtc.so.6", "hiprtc.c")
	linkROCm(t, dir, dl.HIP, dl.HipRTC)
	return append(environment, "TMPDIR="+dir, "ROCM_PATH=")
}
