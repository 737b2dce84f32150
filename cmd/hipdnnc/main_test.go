package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/tensorfile"
	"hipdnn/internal/driver/selftest"
	"hipdnn/internal/toolchain/rtc"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// asCommand is set in the environment of a copy of this program that is to be hipdnnc itself.
const asCommand = "HIPDNN_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	selftest.Serve()
	rtc.Isolate()
	testkit.Main(m)
}

const (
	gemm = "../../testdata/workloads/small/linear_bias_gelu.json"
	mlp  = "../../testdata/workloads/small/swiglu_mlp.json"
	// transpose copies x to a y whose strides are the other way round.
	transpose = `{"tensors": [{"uid": 1, "name": "x", "dims": [2, 3], "data_type": "half"},
		{"uid": 5, "strides": [1, 2], "data_type": "int8"}],
		"nodes": [{"type": "PointwiseAttributes", "operation": "neg", "in_0_tensor_uid": 1, "out_0_tensor_uid": 5}]}`
)

func hipdnnc(t *testing.T, stdin string, args ...string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	status = execute(t.Context(), args, strings.NewReader(stdin), &out, &errs)
	return status, out.String(), errs.String()
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	status, stdout, stderr := hipdnnc(t, transpose, args...)
	require.Zero(t, status, stderr)
	return stdout
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return data
}

func write(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// tensorFile holds the input x.
func tensorFile(t *testing.T, a *tensor.Array) string {
	t.Helper()
	data, err := tensorfile.Marshal(map[string]*tensor.Array{"x": a})
	require.NoError(t, err)
	return write(t, data)
}

func TestRunKeepsRowMajorOrderInFiles(t *testing.T) {
	in := tensorFile(t, tensor.From(tensor.F16, []int{1, 2, 3, 4, 5, 6}, 2, 3))
	for _, device := range []string{"host", "reference"} {
		out := filepath.Join(t.TempDir(), "out.safetensors")
		assert.Empty(t, succeed(t, "run", "-", "--inputs", in, "--outputs", out, "--device", device))
		arrays, err := tensorfile.Unmarshal(read(t, out))
		require.NoError(t, err)
		assert.Equal(t, map[string]*tensor.Array{"5": tensor.From(tensor.I8, []int{-1, -2, -3, -4, -5, -6}, 2, 3)},
			arrays)
	}
	seeded := func(seed, device string) string {
		return succeed(t, "run", "-", "--seed", seed, "--outputs", "-", "--device", device)
	}
	assert.Equal(t, seeded("0", "host"), seeded("0", "reference"))
	assert.NotEqual(t, seeded("0", "host"), seeded("3", "host"))
}

func TestConvert(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "graph.bin")
	succeed(t, "convert", mlp, "-o", binary)
	assert.NotEqual(t, byte('{'), read(t, binary)[0])
	assert.Equal(t, succeed(t, "convert", mlp, "-o", "-"), succeed(t, "convert", binary, "-o", "-"))
	assert.Equal(t, succeed(t, "dump", mlp, "--stage", "hip"), succeed(t, "dump", binary, "--stage", "hip"))
}

func TestVerifyCarriesOn(t *testing.T) {
	status, stdout, stderr := hipdnnc(t, "", "verify", "missing.json", gemm, "--device", "host:gfx1100")
	assert.Equal(t, exitBadInput, status)
	assert.Contains(t, stdout, "ok  "+gemm+" on host:gfx1100: 14000 elements")
	assert.Contains(t, stderr, "1 of 2 graphs failed")
}

func TestAWrongResultIsStatusOne(t *testing.T) {
	t.Setenv("CXX", "c++ -D__builtin_bit_cast(to,x)=to(x)")
	status, _, stderr := hipdnnc(t, "", "verify", gemm, "--device", "host")
	assert.Equal(t, exitFailed, status)
	assert.Contains(t, stderr, "elements are wrong")
}

func TestDump(t *testing.T) {
	for stage, want := range map[string]string{
		"ops": "= matmul(x bf16[70,136], w bf16[136,200])", "ir": "= contract f32[70,200]",
		"fused":  `func "linear_bias_gelu"`,
		"kernel": "wmma_f32_16x16x16_bf16_w32 acc_regs", "llvm": "@llvm.amdgcn.wmma.f32.16x16x16.bf16",
		"hip": "__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(",
	} {
		assert.Contains(t, succeed(t, "dump", gemm, "--stage", stage, "--arch", "gfx1100"), want)
	}
}

func TestCompileSource(t *testing.T) {
	dir := t.TempDir()
	succeed(t, "compile", gemm, "--arch", "gfx90a,sm_90", "--emit", "hip", "-o", dir)
	succeed(t, "compile", gemm, "--arch", "gfx90a", "--emit", "hip", "-o", filepath.Join(dir, "one.hip"))
	assert.Contains(t, string(read(t, dir, "sm_90.hip")), "wgmma.mma_async")
	assert.Equal(t, read(t, dir, "gfx90a.hip"), read(t, dir, "one.hip"))
}

func TestCompileCodeObjects(t *testing.T) {
	testkit.NeedHipRTC(t)
	dir := filepath.Join(t.TempDir(), "new")
	succeed(t, "compile", mlp, "--arch", "gfx942:xnack-;gfx1201", "--emit", "hsaco", "-o", dir)
	assert.Equal(t, "\x7fELF", string(read(t, dir, "gfx942:xnack-.hsaco")[:4]))
	text := read(t, dir, "gfx1201.json")
	assert.Equal(t, string(text), succeed(t, "inspect", mlp, "--arch", "gfx1201", "--json"))

	var m struct {
		Workspace int `json:"workspace_bytes"`
		Launches  []struct {
			VGPRs int
			LDS   int `json:"lds_bytes"`
			Args  []map[string]int
		}
	}
	require.NoError(t, json.Unmarshal(text, &m))
	assert.Positive(t, m.Workspace*m.Launches[0].VGPRs*m.Launches[0].LDS)
	assert.Equal(t, []map[string]int{{"tensor": 1}, {"tensor": 2}, {"tensor": 4}, {"workspace": 0}}, m.Launches[0].Args)
	assert.Contains(t, succeed(t, "inspect", mlp, "--arch", "gfx1201"),
		"swiglu_mlp_kernel0 ends at t7 bf16[21,136]: a GEMM reads it")
	assert.Contains(t, succeed(t, "compile", mlp, "--arch", "gfx1201", "--emit", "asm", "-o", "-"),
		"v_wmma_f32_16x16x16_bf16")

	t.Setenv("HIPDNN_CACHE_DIR", t.TempDir())
	again := t.TempDir()
	succeed(t, "compile", mlp, "--arch", "gfx1201", "--emit", "hsaco", "-o", again)
	assert.Equal(t, read(t, dir, "gfx1201.hsaco"), read(t, again, "gfx1201.hsaco"))
}

func TestBenchAndDevices(t *testing.T) {
	var timings []timing
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "bench", gemm, "--device", "host", "--json")), &timings))
	require.Len(t, timings, 1)
	assert.Positive(t, timings[0].TimeUS*timings[0].CompileMS)
	assert.Equal(t, timing{"linear_bias_gelu", "host", 1, timings[0].TimeUS, timings[0].CompileMS, true, false, nil},
		timings[0])
	assert.Regexp(t, `(?m)^host:gfx942 .* ready$`, succeed(t, "devices"))
}

func TestBadInputIsStatusTwoAndLosesNothing(t *testing.T) {
	out, graph := write(t, []byte("old")), write(t, []byte(transpose))
	wrongShape := tensorFile(t, tensor.NewArray(tensor.F16, 3, 2))
	for want, args := range map[string][]string{
		`unknown command "comple"`:        {"comple"},
		"unknown flag: --fast":            {"verify", gemm, "--fast"},
		"requires at least 1 arg":         {"verify"},
		`"arch" not set`:                  {"compile", gemm, "-o", out},
		"choose from ops, ir":             {"dump", gemm, "--stage", "last"},
		`unknown chip "gfx803"`:           {"compile", gemm, "--arch", "gfx942,gfx803", "--emit", "hip", "-o", out},
		"must be a folder":                {"compile", gemm, "--arch", "gfx942,gfx90a", "--emit", "hip", "-o", out},
		"would replace the input":         {"compile", graph, "--arch", "gfx942", "--emit", "hip", "-o", graph},
		"malformed JSON at line 1":        {"compile", out, "--arch", "gfx942", "--emit", "hip", "-o", out},
		"llvm is for AMD chips":           {"compile", gemm, "--arch", "sm_90", "--emit", "llvm", "-o", out},
		"does not make hip source":        {"dump", gemm, "--stage", "hip", "--backend", "llvm"},
		"--compress goes with":            {"compile", gemm, "--arch", "host", "--compress", "-o", out},
		"--name must be":                  {"compile", gemm, "--arch", "host", "--name", "../x", "-o", out},
		"emulated chip":                   {"compile", graph, "--arch", "host:gfx942", "--emit", "fatbin", "-o", out},
		`unknown device "gpu"`:            {"verify", gemm, "--device", "gpu"},
		"[inputs seed] is required":       {"run", graph, "--outputs", out},
		"not a valid safetensors file":    {"run", graph, "--inputs", gemm, "--outputs", out},
		"but the graph needs f16[2,3]":    {"run", graph, "--inputs", wrongShape, "--outputs", out},
		"missing: no such file or direct": {"run", graph, "--inputs", "missing", "--outputs", out},
	} {
		status, stdout, stderr := hipdnnc(t, "", args...)
		assert.Equal(t, exitBadInput, status, want)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, want)
	}
	assert.Equal(t, "old", string(read(t, out)))
	assert.Equal(t, transpose, string(read(t, graph)))
}

func TestTheFlagsAreTheRecordedOnes(t *testing.T) {
	var lines []string
	_, commands, _ := strings.Cut(succeed(t, "--help"), "Available Commands:")
	for _, command := range regexp.MustCompile(`(?m)^  ([a-z]+) `).FindAllStringSubmatch(commands, -1) {
		for _, flag := range regexp.MustCompile(`(?m)^ +((?:-\w, )?--[\w-]+)(?: (\S+\|\S+))?`).
			FindAllStringSubmatch(succeed(t, command[1], "--help"), -1) {
			for choice := range strings.SplitSeq(flag[2], "|") {
				lines = append(lines, strings.TrimSpace(command[1]+" "+flag[1]+" "+choice))
			}
		}
	}
	testkit.Record(t, "testdata/flags.txt", lines)
}
