package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/tensorfile"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// cases holds small inputs on which this compiler, or another, has been wrong.
const cases = "../../testdata/cases/"

func readTensorFile(t *testing.T, path ...string) map[string]*tensor.Array {
	arrays, err := tensorfile.Unmarshal(read(t, path...))
	require.NoError(t, err)
	return arrays
}

func requireClose(t *testing.T, want, got *tensor.Array, tolerance float64) {
	require.NotNil(t, got)
	require.Equal(t, want.Dims, got.Dims)
	require.Equal(t, want.Type, got.Type)
	if !want.Type.IsFloat() {
		require.Equal(t, want.Data, got.Data)
		return
	}
	for i, v := range tensor.Values[float64](want) {
		if v != got.At(i) {
			require.InDelta(t, v, got.At(i), tolerance*max(math.Abs(v), 1), "element %d", i)
		}
	}
}

func TestModelsGiveTheirExpectedOutputs(t *testing.T) {
	testkit.Slow(t)
	dirs, err := filepath.Glob(cases + "wrong/*")
	require.NoError(t, err)
	require.Len(t, dirs, 16)
	for _, dir := range dirs {
		flags, _ := os.ReadFile(filepath.Join(dir, "flags.txt"))
		for i, device := range testkit.Devices() {
			if i > 0 && !testkit.Turn(dir, i, 9) {
				continue
			}
			t.Run(filepath.Base(dir)+"/"+device, func(t *testing.T) {
				t.Parallel()
				args := append(strings.Fields(string(flags)), dir+"/model.onnx", "--inputs", dir+"/inputs.safetensors")
				device, llvm := strings.CutSuffix(device, "/llvm")
				args = append(args, "--device", device)
				if llvm {
					args = append(args, "--backend", "llvm")
				}
				out := filepath.Join(t.TempDir(), "out.safetensors")
				succeed(t, append([]string{"run", "--outputs", out}, args...)...)
				got := readTensorFile(t, out)
				for name, want := range readTensorFile(t, dir, "expected.safetensors") {
					tolerance := 1e-4
					if len(flags) > 0 || want.Type.IsHalf() {
						tolerance = 2e-2
					}
					requireClose(t, want, got[name], tolerance)
				}
				succeed(t, append([]string{"verify"}, args...)...)
			})
		}
	}
}

const strayIndex = cases + "invalid/gather_out_of_range/"

func TestAnIndexOutOfRangeIsAnError(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.safetensors")
	status, _, stderr := hipdnnc(t, "", "run", strayIndex+"model.onnx", "--inputs", strayIndex+"inputs.safetensors",
		"--outputs", out)
	assert.Equal(t, exitBadInput, status)
	assert.Contains(t, stderr, `node "Gather to y": index out of range: 9 is not within [-4, 3]`)
	assert.NoFileExists(t, out)
}

func TestAnOutputThatIsAnInputKeepsItsName(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.safetensors")
	succeed(t, "run", cases+"inout.onnx", "--seed", "1", "--outputs", out)
	assert.Contains(t, readTensorFile(t, out), "a")
}

func TestVerifyChecksAttentionUnderTheLowestMask(t *testing.T) {
	assert.Contains(t, succeed(t, "verify", cases+"masked_attention.onnx"), "256 elements, the worst at")
}

func TestVerifyRefusesAHugeGraphAtOnce(t *testing.T) {
	status, _, stderr := hipdnnc(t, "", "verify", cases+"verify_2pow32.json")
	assert.Equal(t, exitFailed, status)
	assert.Regexp(t, `^hipdnnc: .*too large for the reference[^\n]*\n$`, stderr)
}

func TestPythonsInfinityGetsOurSpelling(t *testing.T) {
	status, _, stderr := hipdnnc(t, "", "inspect", cases+"minus_infinity.json")
	assert.Equal(t, exitBadInput, status)
	assert.Contains(t, stderr, `write it in quotes, as "Infinity", "-Infinity" or "NaN"`)
}

func TestAMissingTuningRecordIsAnError(t *testing.T) {
	record := filepath.Join(t.TempDir(), "tuning.json")
	status, _, stderr := hipdnnc(t, transpose, "dump", "-", "--tuning", record)
	assert.Equal(t, exitBadInput, status)
	assert.Contains(t, stderr, record)
	succeed(t, "tune", "-", "--tuning", record) // there is nothing to tune, but it makes the record
	succeed(t, "dump", "-", "--stage", "hip", "--tuning", record)
}

func TestShippedCodeReportsAnIndexOutOfRange(t *testing.T) {
	dir := t.TempDir()
	for _, emit := range []string{"go", "c"} {
		succeed(t, "compile", strayIndex+"model.onnx", "--arch", "host", "--emit", emit, "--name", "net", "-o",
			filepath.Join(dir, emit))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(`package main
		import ("fmt"; net "user/go")
		func main() {
			p, _ := net.Open("")
			defer p.Close()
			for _, index := range []int64{9, 1} {
				_, err := p.Run(net.Inputs{I: []int64{0, index}})
				fmt.Println(err)
			}
		}`), 0o600))
	testkit.NewModule(t, dir)
	assert.Regexp(t, `"Gather to y".* 9 .*\n<nil>\n`, testkit.Run(t, dir, "go", "run", "."))

	dir = filepath.Join(dir, "c")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.c"), []byte(`#include <stdio.h>
		#include "net.h"
		int main(void) {
			net_program* p;
			const int64_t bad[] = {0, 9}, good[] = {0, 1};
			float y[64];
			if (net_open(&p, "host")) return 1;
			puts(net_run(p, bad, y));
			return net_run(p, good, y) != NULL;
		}`), 0o600))
	testkit.Run(t, dir, "cc", "main.c", "net.c", "-ldl", "-lpthread", "-o", "main")
	assert.Regexp(t, `Gather to y.* 9 `, testkit.Run(t, dir, "./main"))
}
