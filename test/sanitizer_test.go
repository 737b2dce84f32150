package test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

const sanitized = "HIPDNN_TEST_SANITIZED"

// underSanitizer runs a test again, in a process whose kernels are checked for every access and whose waves are
// shuffled.
func underSanitizer(t *testing.T) (string, error) {
	compiler := testkit.Tool(t, "g++")
	library := strings.TrimSpace(testkit.Run(t, ".", compiler, "-print-file-name=libasan.so"))
	_, err := os.Stat(library)
	testkit.Need(t, err)
	return testkit.Again(t, sanitized+"=1", "HIPDNN_SHUFFLE=1", "LD_PRELOAD="+library,
		"CXX=env -u LD_PRELOAD "+compiler+" -fsanitize=address",
		"ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:redzone=2048")
}

// isSanitized reports whether this is the process with the sanitizer. If not, it requires that the test passes in one.
func isSanitized(t *testing.T) bool {
	testkit.Slow(t)
	t.Parallel()
	if os.Getenv(sanitized) != "" {
		return true
	}
	out, err := underSanitizer(t)
	require.NoError(t, err, out)
	require.Contains(t, out, "    --- PASS")
	return false
}

// runExactly gives every buffer an allocation of its own size, less what the first one lacks.
func runExactly(t *testing.T, e *runtime.Executable, inputs arrays, lacking int) {
	d := e.Device()
	alloc := func(bytes int) runtime.Buffer {
		m, err := d.Alloc(bytes - lacking)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, m.Close()) })
		lacking = 0
		return runtime.Buffer{Address: m.Address, Bytes: bytes}
	}
	var buffers []runtime.Buffer
	for _, x := range e.Plan().Tensors {
		size := x.Layout(inputs).Bytes()
		data, b := make([]byte, size-lacking), alloc(size)
		if x.ByValue {
			b = runtime.Scalar(x.Type, inputs[x.Name].At(0))
		} else if !x.Output && len(data) == size && size > 0 {
			x.Layout(inputs).Scatter(data, inputs[x.Name].Data)
			require.NoError(t, d.Upload(b, data))
		}
		buffers = append(buffers, b)
	}
	require.NoError(t, e.Execute(0, alloc(e.Plan().WorkspaceBytes), buffers...))
}

func TestKernelsAreCleanUnderTheSanitizer(t *testing.T) {
	if !isSanitized(t) {
		return
	}
	// The sanitizer is the host's C++ compiler's.
	devices := []string{"host", "host:sm_90", "host:gfx90a", "host:gfx942", "host:gfx1100", "host:gfx1201"}
	for i, g := range workloads(t, "small") {
		if !testkit.Turn(t.Name(), i, 2) {
			continue
		}
		onOneOf(t, g.Name, devices, 6, func(t *testing.T, device string) {
			p := compile(t, g, device)
			inputs, err := verify.Inputs(g, 1)
			require.NoError(t, err)
			runExactly(t, p.Executable, inputs, 0)
			_, err = verify.Check(t.Context(), g, p.Executable, inputs)
			require.NoError(t, err)
		})
	}
	for _, g := range dynamicLayers() {
		onOneOf(t, g.Name, devices, 6, func(t *testing.T, device string) {
			p := compile(t, g, device)
			for _, sizes := range []map[string]int{{"m": 0, "n": 5}, {"m": 3, "n": 0}, {"m": 1, "n": 1},
				{"m": 33, "n": 17}} {
				inputs := inputsAt(t, g, sizes)
				values, err := p.Plan().SizesOf(inputs)
				require.NoError(t, err)
				sized, err := p.At(values...)
				require.NoError(t, err)
				runExactly(t, sized, inputs, 0)
			}
		})
	}
}

func TestTheSanitizerCatchesAStrayRead(t *testing.T) {
	t.Parallel()
	if os.Getenv(sanitized) == "" {
		out, err := underSanitizer(t)
		require.Error(t, err)
		require.Regexp(t, `AddressSanitizer: (heap-buffer-overflow|unknown-crash).*\nREAD`, out)
		return
	}
	b := newBatch("stray", tensor.F32)
	b.out(ops.ReLU(b.in(1001)))
	runExactly(t, compile(t, b.Graph, "host:gfx942").Executable, nil, 4)
}
