package main

import (
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/graphjson"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func TestAPlanRunsWithoutACompiler(t *testing.T) {
	file := filepath.Join(t.TempDir(), "g.plan")
	succeed(t, "compile", mlp, "--arch", "host:gfx1201;host", "-o", file)
	want := succeed(t, "run", mlp, "--seed", "1", "--device", "host", "--outputs", "-")
	t.Setenv("CXX", "no-such-compiler")
	t.Setenv("HIPDNN_CACHE_DIR", t.TempDir())
	assert.Equal(t, want, succeed(t, "run", file, "--seed", "1", "--outputs", "-"))
	assert.Contains(t, succeed(t, "verify", file, "--device", "host:gfx1201"), "ok ")

	data := read(t, file)
	for want, args := range map[string][]string{
		"it is a host:gfx942, and the file holds host, host:gfx1201": {"verify", file, "--device", "host:gfx942"},
		"no code for gfx942, only for host, host:gfx1201":            {"inspect", file, "--arch", "gfx942"},
		"truncated or altered":                                       {"verify", write(t, data[:len(data)/2])},
	} {
		status, _, stderr := hipdnnc(t, "", args...)
		assert.Equal(t, exitBadInput, status)
		assert.Contains(t, stderr, want)
	}
}

func TestAFailedCompileLeavesTheOutput(t *testing.T) {
	out := write(t, []byte("old"))
	t.Setenv("CXX", "c++ -Demulated_wmma_bf16=0 -Demulated_wmma_f16=0") // which breaks only the emulator of gfx1100
	status, _, stderr := hipdnnc(t, "", "compile", gemm, "--arch", "host,host:gfx1100", "-o", out)
	assert.Equal(t, exitFailed, status)
	assert.Contains(t, stderr, "compile for gfx1100")
	assert.Equal(t, "old", string(read(t, out)))
}

func TestAFailedWriteLeavesAllTheOldFiles(t *testing.T) {
	for _, blocked := range []string{"net.c", "net.h", "net.cmake"} {
		dir := t.TempDir()
		succeed(t, "compile", "-", "--arch", "host", "--emit", "c", "--name", "net", "-o", dir)
		require.NoError(t, os.Remove(filepath.Join(dir, blocked)))
		old := tree(t, dir)
		require.NoError(t, os.Symlink("/dev/full", filepath.Join(dir, blocked)))
		status, _, stderr := hipdnnc(t, "", "compile", gemm, "--arch", "host", "--emit", "c", "--name", "net", "-o",
			dir)
		assert.Equal(t, exitFailed, status)
		assert.Contains(t, stderr, blocked)
		require.NoError(t, os.Remove(filepath.Join(dir, blocked)))
		assert.Equal(t, old, tree(t, dir))
	}
}

// tree returns the contents of a folder's files.
func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, e := range entries {
		files[e.Name()] = string(read(t, dir, e.Name()))
	}
	return files
}

var archsOf = map[string]string{"hip": "gfx942:xnack-,gfx1100,host", "llvm": "gfx942:xnack-,gfx1100"}

func TestEveryFormatRepeatsAndHoldsTheSameCode(t *testing.T) {
	testkit.NeedHipRTC(t)
	for _, backend := range []string{"hip", "llvm"} {
		var rounds [2]map[string]string
		dir := ""
		for i := range rounds {
			dir = t.TempDir()
			t.Setenv("HIPDNN_CACHE_DIR", t.TempDir())
			archs := archsOf[backend]
			for _, emit := range []string{
				"hsaco", "plan", "go", "c", "fatbin --name plain", "fatbin --compress", "kpack --compress --name small",
			} {
				succeed(t, append([]string{
					"compile", "../../testdata/workloads/small/bias_gelu.json", "--arch", archs, "--backend", backend,
					"-o", dir, "--emit",
				}, strings.Fields(emit)...)...)
			}
			rounds[i] = tree(t, dir)
		}
		for name, data := range rounds[0] {
			assert.True(t, data == rounds[1][name], "%s differs between two compiles", name)
		}
		for _, name := range []string{
			"bias_gelu.plan", "plain.hipfb", "bias_gelu.hipfb", "bias_gelu_gfx942:xnack-.kpack",
			"small_gfx942:xnack-.kpack", "gfx942:xnack-.hsaco",
		} {
			out := t.TempDir()
			assert.Contains(t, succeed(t, "inspect", filepath.Join(dir, name), "--arch", "gfx942", "--extract", out),
				"bias_gelu_kernel0")
			assert.True(t, tree(t, out)["gfx942:xnack-.hsaco"] == rounds[1]["gfx942:xnack-.hsaco"] &&
				len(tree(t, out)) == 1, name)
		}
	}
}

func TestInspectCountsBytesAndFLOPs(t *testing.T) {
	var m struct{ Launches []map[string]any }
	require.NoError(t,
		json.Unmarshal([]byte(succeed(t, "inspect", "../../testdata/workloads/small/gemm_odd.json",
			"--arch", "host", "--json")), &m))
	assert.Subset(t, m.Launches[0], map[string]any{
		"flops": 2.0 * 67 * 127 * 33, "bytes_moved": 2.0 * (67*127 + 127*33 + 67*33),
	})
}

func TestInspectReadsAnotherCompilersFatBinary(t *testing.T) {
	clang, dir := testkit.Tool(t, "clang++-19"), t.TempDir()
	testkit.Tool(t, "ld.lld-19")
	source := `struct dim3 { unsigned x, y, z; };
		extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
		extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 256))) void theirs(int* p) {
			__attribute__((shared)) volatile int s[8000];
			s[p[0]] = 1, p[1] = s[p[2]];
		}`
	flags := []string{
		"-x", "hip", write(t, []byte(source)), "-O2", "-nogpuinc", "-nogpulib", "--offload-arch=gfx90a:xnack+",
		"--offload-arch=gfx1100",
	}
	// LLVM's listing gives its own figure for the waves.
	listing := testkit.Run(t, dir, clang,
		append(flags[:len(flags)-1:len(flags)-1], "--cuda-device-only", "-S", "-o", "-")...)
	require.Contains(t, listing, "; Occupancy: 2\n")
	for _, compress := range []string{"--offload-compress", "--no-offload-compress"} {
		testkit.Run(t, dir, clang, append(flags, compress, "-c", "-o", "theirs.o")...)
		var report struct {
			Objects []struct {
				Arch    string
				Kernels []map[string]any
			} `json:"code_objects"`
		}
		require.NoError(t,
			json.Unmarshal([]byte(succeed(t, "inspect", filepath.Join(dir, "theirs.o"), "--json")), &report))
		require.Len(t, report.Objects, 2)
		assert.Equal(t, "gfx90a:xnack+", report.Objects[1].Arch)
		assert.Subset(t, report.Objects[1].Kernels[0], map[string]any{
			"kernel": "theirs", "lds_bytes": 32000.0, "waves_per_simd": 2.0,
		})
	}
	status, _, stderr := hipdnnc(t, "", "inspect", clang)
	assert.Equal(t, exitBadInput, status)
	assert.Contains(t, stderr, "holds no device code")
}

// hostileGraph computes 2*a + b into an output with gaps, through the workspace. Its names would break C and Go.
func hostileGraph(t *testing.T) string {
	g := ops.NewGraph("func */ \"\n#error")
	a, b := g.Input("int\n*/", tensor.I8, 1, 2), g.Input("Int", tensor.F32, 1, 2)
	twice := g.Input("%s\"`\\", tensor.F32, 2, 2)
	g.Output("", ops.Add(ops.MatMul(ops.MatMul(a, twice), twice), b)).Strided(4, 2)
	data, err := graphjson.Marshal(g)
	require.NoError(t, err)
	return write(t, data)
}

func TestTheGoPackage(t *testing.T) {
	dir := t.TempDir()
	succeed(t, "compile", hostileGraph(t), "--arch", "host", "--emit", "go", "-o", filepath.Join(dir, "net"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(`package main
		import ("fmt"; net "user/net")
		func main() {
			p, _ := net.Open("")
			defer p.Close()
			fmt.Println(p.Run(net.Inputs{Int: []int8{1, -2}, Int2: []float32{0.5, 0}, S: []float32{0, 1, 2, 0}}))
			fmt.Println(p.Run(net.Inputs{Int: []int8{1}}))
		}`), 0o600))
	testkit.NewModule(t, dir)
	testkit.Run(t, dir, "go", "vet", "./net")
	assert.Regexp(t, `^\{\[2.5 -4\]\} <nil>\n.*holds 1 elements, but i8\[1,2\] needs 2`,
		testkit.Run(t, dir, "go", "run", "."))
	assert.NotRegexp(t, `hipdnn/(ir|ops|passes|target|codegen|jit|internal/toolchain/rtc)`,
		testkit.Run(t, dir, "go", "list", "-deps", "."))
}

func TestTheCSource(t *testing.T) {
	dir := t.TempDir()
	succeed(t, "compile", hostileGraph(t), "--arch", "host", "--emit", "c", "--name", "net", "-o", dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.c"), []byte(`#include <stdio.h>
		#include "net.h"
		int main(int argc, char** argv) {
			net_program* p;
			const int8_t a[] = {1, -2};
			float b[] = {0.5, 0}, twice[] = {0, 1, 2, 0}, y[] = {9, 9, 9};
			const char* error = net_open(&p, argv[argc - 1]);
			if (!error) error = net_run(p, a, b, twice, y);
			if (!error) printf("%g %g %g; ", y[0], y[1], y[2]), error = net_execute(p, NULL, NULL, a + 1, b, twice, y);
			puts(error);
			net_close(p);
		}`), 0o600))
	for _, where := range []string{"-DEMBEDDED", "-DNET_EXTERNAL_CODE"} {
		testkit.Run(t, dir, "cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-O2", where, "main.c", "net.c", "-ldl",
			"-lpthread", "-o", "main")
		assert.Equal(t, "2.5 9 -4; int_data must not be NULL, and must be aligned to 16 bytes\n",
			testkit.Run(t, "/", filepath.Join(dir, "main"), ""))
	}
	assert.Contains(t, testkit.Run(t, dir, "./main", "hips"), `unknown device "hips"`)
	_, _, stderr := hipdnnc(t, "", "inspect", filepath.Join(dir, "main"))
	assert.Contains(t, stderr, `external, as "net" in the kpack files ["net_@GFXARCH@.kpack"`)

	archive := filepath.Join(dir, "net_host.kpack")
	data := read(t, archive)
	data[len(data)/2] ^= 1
	require.NoError(t, os.WriteFile(archive, data, 0o600))
	assert.Contains(t, testkit.Run(t, dir, "./main", "host"),
		"net_host.kpack is truncated, altered or from another build")
	require.NoError(t, os.Remove(archive))
	assert.Contains(t, testkit.Run(t, dir, "./main", "host"), "net_host.kpack is missing")
}

// besideACapture runs on the second GPU while another library captures a stream on the first.
const besideACapture = `#define _GNU_SOURCE
	#include <dlfcn.h>
	#include <stdio.h>
	#include "net.h"
	#define HIP(name, ...) ((int (*)())dlsym(RTLD_DEFAULT, #name))(__VA_ARGS__)
	int main(void) {
		net_program* p;
		const int8_t a[] = {1, -2};
		float b[] = {0.5, 0}, twice[] = {0, 1, 2, 0}, y[3];
		void* graph;
		int current;
		HIP(hipStreamBeginCapture, 256L, 2);
		const char* error = net_open(&p, "hip:1");
		if (!error) error = net_run(p, a, b, twice, y);
		if (error) return puts(error);
		net_close(p);
		HIP(hipGetDevice, &current);
		return !printf("%g %g on %d, %d", y[0], y[2], current, HIP(hipStreamEndCapture, 256L, &graph));
	}`

func TestTheCSourceOnHIP(t *testing.T) {
	dir := t.TempDir()
	succeed(t, "compile", hostileGraph(t), "--arch", "host", "--emit", "c", "--name", "net", "-o", dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.c"), []byte(besideACapture), 0o600))
	testkit.Run(t, dir, "cc", "-O2", "main.c", "net.c", "-ldl", "-lpthread", "-o", "main")
	program := filepath.Join(dir, "main")
	run := func() string {
		return testkit.Run(t, dir, "env", append(testkit.StandIn(t, "host,8,0", "host,8,0"), program)...)
	}
	assert.Equal(t, "2.5 -4 on 0, 0", run())

	// rocm-kpack marks the wrapper of a binary whose code it has split off.
	file, err := elf.Open(program)
	require.NoError(t, err)
	wrapper := file.Section(".hipFatBinSegment")
	require.NoError(t, file.Close())
	require.EqualValues(t, 24, wrapper.Size)
	data := read(t, program)
	copy(data[wrapper.Offset:], "HIPK")
	require.NoError(t, os.WriteFile(program, data, 0o700))
	assert.Equal(t, "stand-in: loading a split binary\n2.5 -4 on 0, 0", run())
}

func TestCodeForAFamilyLoadsOnItsChips(t *testing.T) {
	testkit.NeedHipRTC(t)
	dir := t.TempDir()
	succeed(t, "compile", "-", "--arch", "gfx11-generic,gfx1100", "--emit", "c", "--name", "net", "-o", dir)
	succeed(t, "compile", "-", "--arch", "gfx11-generic,gfx1100", "-o", filepath.Join(dir, "net.plan"))
	file, err := plan.Unmarshal(read(t, dir, "net.plan"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.c"), []byte(`#include "net.c"
		int main(void) {
			net_program* p;
			const char* error = net_open(&p, "");
			return fputs(error ? "none" : p->loaded.entry->arch, stdout) < 0;
		}`), 0o600))
	testkit.Run(t, dir, "cc", "main.c", "-ldl", "-lpthread", "-o", "main")
	assert.Contains(t, succeed(t, "inspect", filepath.Join(dir, "main")), "gfx11-generic, ")
	standIn := testkit.StandIn(t)
	for chip, want := range map[string]string{"gfx1100": "gfx1100", "gfx1153": "gfx11-generic", "gfx1170": "none"} {
		assert.Equal(t, want, testkit.Run(t, dir, "env", append(standIn, "STANDIN_GPUS="+chip+",8,0", "./main")...))
		if p, err := file.For(chip); want == "none" {
			require.ErrorIs(t, err, plan.ErrNoEntry)
		} else {
			assert.Equal(t, want, p.Arch)
		}
	}
}

func TestScalarsAndConstantsShip(t *testing.T) {
	g, dir := ops.NewGraph("net"), t.TempDir()
	gain := g.Param("gain", tensor.F16)
	gain.Constant = new(0.5)
	g.Output("y", ops.Add(ops.Mul(g.Const("w", tensor.From(tensor.I4, []int{-3, 7})), gain),
		g.Param("shift", tensor.F64))).As(tensor.F32)
	data, err := graphjson.Marshal(g)
	require.NoError(t, err)
	graph := write(t, data)
	succeed(t, "compile", graph, "--arch", "host", "--emit", "c", "-o", dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.c"), []byte(`#include <stdio.h>
		#include "net.h"
		int main(void) {
			net_program* p;
			float y[2];
			return net_open(&p, "") || net_run(p, 2, 0.25, y) || !printf("%g %g", y[0], y[1]);
		}`), 0o600))
	testkit.Run(t, dir, "cc", "-Wall", "-Wextra", "-Werror", "main.c", "net.c", "-ldl", "-lpthread", "-o", "main")
	assert.Equal(t, "-5.75 14.25", testkit.Run(t, dir, "./main"))

	dir = t.TempDir()
	succeed(t, "compile", graph, "--arch", "host", "--emit", "go", "-o", filepath.Join(dir, "net"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(`package main
		import ("fmt"; "user/net")
		func main() { p, _ := net.Open(""); fmt.Print(p.Run(net.Inputs{Gain: 2, Shift: 0.25})) }`), 0o600))
	testkit.NewModule(t, dir)
	assert.Equal(t, "{[-5.75 14.25]} <nil>", testkit.Run(t, dir, "go", "run", "."))

	assert.Contains(t, strings.Join(strings.Fields(succeed(t, "inspect", graph, "--arch", "host", "--json")), ""),
		`"args":[{"constants":0},{"f32":0.5},{"i64":0},{"tensor":5}],"scalar_uids":[1,4]`)
}
