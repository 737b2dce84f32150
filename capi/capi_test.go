package capi_test

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/format/graphbin"
	"hipdnn/internal/base/dl"
	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// made runs make and returns the files that match a pattern. On a machine without Go, HIPDNN_TEST_BUILT is a folder
// that holds them already.
func made(t *testing.T, out, pattern string, args ...string) string {
	built := os.Getenv("HIPDNN_TEST_BUILT")
	if built == "" {
		testkit.Run(t, "..", testkit.Tool(t, "make"), append(args, "OUT="+out)...)
	}
	paths, err := filepath.Glob(filepath.Join(cmp.Or(built, out), pattern))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	return paths[0]
}

// The libraries are slow to build, so these share one installation.
func TestTheInstallation(t *testing.T) {
	testkit.Slow(t)
	out, moved := t.TempDir(), t.TempDir()
	testkit.Run(t, moved, "tar", "-xf", made(t, out, "hipdnn_go-linux-*.tar.gz", "dist"))
	prefix := filepath.Join(moved, "hipdnn_go")
	lib, command := filepath.Join(prefix, "lib"), filepath.Join(prefix, "bin", "hipdnnc")
	plugin := filepath.Join(lib, "libhipdnn_go_plugin.so")
	cc := func(name string, args ...string) string {
		path := filepath.Join(out, name)
		testkit.Run(t, ".", "cc", append([]string{
			"-Wall", "-Wextra", "-Werror", "-I", filepath.Join(prefix, "include"), "-o", path,
		}, args...)...)
		return path
	}

	t.Run("CMake finds it", func(t *testing.T) {
		project := t.TempDir()
		require.NoError(t, os.CopyFS(project, os.DirFS("../examples/library")))
		testkit.Run(t, project, testkit.Tool(t, "cmake"), "-S", ".", "-B", "build", "-DCMAKE_PREFIX_PATH="+prefix)
		testkit.Run(t, project, "cmake", "--build", "build")
		assert.Equal(t, "12 16 24 28\n", testkit.Run(t, project, "build/convolution"))
	})
	t.Run("CMake finds the C++ frontend", func(t *testing.T) {
		project := t.TempDir()
		require.NoError(t, os.CopyFS(project, os.DirFS("../examples/frontend")))
		testkit.Run(t, project, testkit.Tool(t, "cmake"), "-S", ".", "-B", "build", "-DCMAKE_PREFIX_PATH="+prefix)
		testkit.Run(t, project, "cmake", "--build", "build")
		assert.Equal(t, "Both are right.\n", testkit.Run(t, project, "build/frontend"))
	})
	linked := []string{"-L", lib, "-lhipdnn_go", "-Wl,-rpath," + lib}
	t.Run("the C++ frontend agrees with the library", func(t *testing.T) {
		program := cc("frontend", append([]string{"-std=c++17", "testdata/frontend.cpp", "-lstdc++"}, linked...)...)
		requireModesAsNamed(t, testkit.Run(t, ".", program))
	})
	t.Run("descriptors build a graph", func(t *testing.T) {
		program := cc("descriptors", append([]string{"testdata/descriptors.c"}, linked...)...)
		assert.Equal(t, "13 18 20 20\n", testkit.Run(t, ".", program))
	})
	t.Run("misuse gets a status", func(t *testing.T) {
		t.Setenv("PKG_CONFIG_PATH", filepath.Join(lib, "pkgconfig"))
		flags := strings.Fields(testkit.Run(t, ".", testkit.Tool(t, "pkg-config"), "--libs", "hipdnn_go"))
		program := cc("misuse", append([]string{"testdata/misuse.c", "-Wl,-rpath," + lib}, flags...)...)
		assert.Empty(t, testkit.Run(t, ".", program, "../examples/plugin/sum.json",
			cc("example.so", "-shared", "-fPIC", "../examples/plugin/plugin.c")))
	})
	t.Run("eight threads use the plugin", func(t *testing.T) {
		t.Setenv("HIPDNN_DEVICE", testkit.Devices()[0])
		graphs := []string{
			"../testdata/workloads/small/conv_wgrad.json", "../testdata/workloads/small/attn_decode.json",
		}
		args := []string{plugin}
		if os.Getenv("HIPDNN_CORPUS") != "" {
			graphs = append(graphs, slices.DeleteFunc(testkit.Corpus(t), func(path string) bool {
				return !testkit.Turn(filepath.Base(path), 0, 4)
			})...)
		}
		for _, path := range graphs {
			args = append(args, writeCase(t, path))
		}
		flags := []string{"testdata/host.c", "-ldl", "-pthread"}
		if upstream := os.Getenv("HIPDNN_PLUGIN_HEADERS"); upstream != "" {
			flags = append(flags, "-DUPSTREAM", "-I", upstream, "-D__HIP_PLATFORM_AMD__") // they include HIP's headers
		}
		runs := 8 * (len(graphs) + 1)
		assert.Equal(t, fmt.Sprintf("%d runs, %d errors logged\n", runs, 3*runs+16),
			testkit.Run(t, ".", cc("host", flags...), args...))
	})
	t.Run("the plugin takes the HIP path", func(t *testing.T) {
		if testkit.Devices()[0] != "host" {
			t.Skip("the threads above have used a real GPU")
		}
		const runs = 8 * 2
		host := exec.CommandContext(t.Context(), filepath.Join(out, "host"), plugin,
			writeCase(t, "../testdata/workloads/small/attn_decode.json"))
		host.Env = slices.Concat(os.Environ(), testkit.StandIn(t, "host,8,0", "host,8,0"),
			[]string{"HIPDNN_DEVICE=hip:1"})
		said, err := host.CombinedOutput()
		require.NoError(t, err, "%s", said)
		assert.Equal(t, fmt.Sprintf("%d runs, %d errors logged\n", runs, 3*runs+16), string(said))
	})
	t.Run("a loaded runtime is the only one, and keeps work off the CPU", func(t *testing.T) {
		if len(runtime.Devices()) > 1 {
			t.Skip("this machine has a GPU")
		}
		args := []string{hiddenRuntime(t), plugin, filepath.Join(lib, "libhipdnn_go.so"), "../examples/plugin/sum.json"}
		program := cc("loaded", "testdata/loaded.c", "-ldl")
		said := testkit.Run(t, ".", program, args...)
		assert.Regexp(t, `declining the graph: .*has loaded a hip runtime, but that offers no GPU.*HIPDNN_DEVICE=host`,
			said)
		assert.Contains(t, said, "0 engines, HIPDNN_STATUS_NOT_SUPPORTED, 1 runtimes\n")
		t.Setenv("HIPDNN_DEVICE", "host")
		assert.Equal(t, "1 engines, HIPDNN_STATUS_SUCCESS, 1 runtimes\n", testkit.Run(t, ".", program, args...))
	})
	t.Run("the command loads the plugin", func(t *testing.T) {
		folder := filepath.Join(prefix, "bin", "hipdnn_plugins", "engines")
		require.NoError(t, os.MkdirAll(folder, 0o700))
		require.NoError(t, os.Symlink(plugin, filepath.Join(folder, "ours.so")))
		assert.Regexp(t, `(?s)HIPDNN_GO_PLUGIN  id .*ours.so.*hipdnn_go.fusion = 1`,
			testkit.Run(t, ".", command, "engines", "--device", "host"))
		t.Setenv("HIPDNN_DEVICE", "host")
		outputs := func(name string, args ...string) []byte {
			path := filepath.Join(out, name)
			testkit.Run(t, ".", command, append([]string{
				"run", "../testdata/workloads/small/linear_bias_gelu.json", "--device", "host", "--seed", "1",
				"--outputs", path,
			}, args...)...)
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			return data
		}
		assert.Equal(t, outputs("own", "--knob", "hipdnn_go.fusion=0"),
			outputs("loaded", "--engine", "plugin", "--knob", "hipdnn_go.fusion=0"))
	})
	t.Run("the plugin takes overridden shapes", func(t *testing.T) {
		t.Setenv("HIPDNN_DEVICE", "host")
		g, err := hipdnn.ReadGraph("../examples/plugin/sum.json")
		require.NoError(t, err)
		g.OverrideShapes = true
		data, err := graphbin.Marshal(g)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "graph.bin")
		require.NoError(t, os.WriteFile(path, data, 0o600))
		host := cc("overrides", "testdata/overrides.c", "-ldl")
		assert.Equal(t, "11 43 0 0\n", testkit.Run(t, ".", host, plugin, path))
		// This goes through our own loader of plugins, at the declared shapes.
		testkit.Run(t, ".", command, "run", path, "--device", "host", "--seed", "1", "--engine", "plugin",
			"--outputs", path+".out")
	})
	t.Run("the plugin declines half of a step with dropout", func(t *testing.T) {
		t.Setenv("HIPDNN_DEVICE", "host")
		program := cc("applies", "testdata/applies.c", "-ldl")
		step := testkit.AttentionCase{"f16", "d64", "65x63", "heads", "seed"}
		for choice, engines := range map[string]int{"output only": 1, "statistics": 0, "backward": 1} {
			g, path := ops.NewGraph(choice), filepath.Join(t.TempDir(), "graph.bin")
			append(step, choice).Add(g)
			data, err := graphbin.Marshal(g)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, data, 0o600))
			assert.Equal(t, fmt.Sprintf("interface 1.6.0, %d engines\n", engines),
				testkit.Run(t, ".", program, plugin, path), choice)
		}
	})
	t.Run("the wheel", func(t *testing.T) { testWheel(t, out) })
}

// requireModesAsNamed takes a graph with a node for every mode of the headers, named after that.
func requireModesAsNamed(t *testing.T, text string) {
	var graph struct {
		Nodes []struct {
			Name      string
			Operation ops.PointwiseMode
			Mode      ops.ReductionMode
		}
	}
	require.NoError(t, json.Unmarshal([]byte(text), &graph), text)
	require.Len(t, graph.Nodes, int(ops.ModeTanh)+int(ops.ReduceMulNoZeros))
	for _, n := range graph.Nodes {
		assert.Equal(t, strings.ToLower(n.Name),
			strings.TrimSuffix(cmp.Or(n.Mode.String(), n.Operation.String()), "_op"))
	}
}

// hiddenRuntime copies the real libamdhip64 into a folder that nothing searches, under a name such as wheels give it.
// The libraries that it needs are linked beside it.
func hiddenRuntime(t *testing.T) string {
	testkit.NeedHipRTC(t)
	installed, err := dl.HIP.Find()
	require.NoError(t, err)
	code, err := os.ReadFile(installed)
	require.NoError(t, err)
	folder := filepath.Join(t.TempDir(), "lib")
	require.NoError(t, os.Mkdir(folder, 0o700))
	linkROCm(t, folder, dl.HIP)
	hidden := filepath.Join(folder, "libamdhip64-0badcafe.so")
	require.NoError(t, os.WriteFile(hidden, code, 0o600))
	return hidden
}

// linkROCm links the libraries of the real installation into a folder, but for some.
func linkROCm(t *testing.T, folder string, without ...*dl.Library) {
	testkit.NeedHipRTC(t)
	installed, err := dl.HIP.Find()
	require.NoError(t, err)
	neighbours, err := filepath.Glob(filepath.Join(filepath.Dir(installed), "*.so*"))
	require.NoError(t, err)
	for _, path := range neighbours {
		name := filepath.Base(path)
		if !slices.ContainsFunc(without, func(l *dl.Library) bool { return strings.HasPrefix(name, l.Name) }) {
			require.NoError(t, os.Symlink(path, filepath.Join(folder, name)))
		}
	}
}

// writeCase writes what testdata/host.c reads, with results that the reference has accepted.
func writeCase(t *testing.T, path string) string {
	g, err := hipdnn.ReadGraph(path)
	require.NoError(t, err)
	p, err := hipdnn.Compile(t.Context(), g, hipdnn.WithDevice(testkit.Devices()[0]))
	require.NoError(t, err)
	defer p.Close()
	inputs, err := verify.Inputs(g, 1)
	require.NoError(t, err)
	_, err = verify.Check(t.Context(), g, p.Executable, inputs)
	require.NoError(t, err)
	outputs, err := p.Run(inputs)
	require.NoError(t, err)
	graph, err := graphbin.Marshal(g)
	require.NoError(t, err)
	word := func(n int) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(n)) }
	data := slices.Concat(word(len(graph)), graph, word(len(g.Ports())))
	for i, port := range g.Ports() {
		layout := p.Plan().Tensors[i].Layout(inputs)
		before, after := make([]byte, layout.Bytes()), make([]byte, layout.Bytes())
		if port.Output {
			layout.Scatter(after, outputs[port.Key].Data)
		} else {
			layout.Scatter(before, inputs[port.Key].Data)
			after = before
		}
		data = slices.Concat(data, word(int(port.UID)), word(num.Bit(port.ByValue)), word(len(before)), before, after)
	}
	name := filepath.Join(t.TempDir(), "case")
	require.NoError(t, os.WriteFile(name, data, 0o600))
	return name
}
