package test

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"hipdnn/internal/base/num"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// reserve returns device memory, of which the host provides only the pages that are used.
func reserve(t *testing.T, d *runtime.Device, size int) runtime.Buffer {
	t.Helper()
	if !strings.HasPrefix(d.Name, "host") {
		m, err := d.Alloc(size)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, m.Close()) })
		return m.Buffer
	}
	pages, err := unix.Mmap(-1, 0, max(size, 1), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(pages)) })
	return runtime.Buffer{Address: uintptr(unsafe.Pointer(&pages[0])), Bytes: size}
}

// slabs is a tensor whose slowest axis has been given a long stride.
type slabs struct {
	near           tensor.Desc // without the gaps between them
	count          int
	bytes, stretch int // of each, and from one to the next
}

// spread moves the last part of a tensor beyond 2^31 elements, along its shortest axis.
func spread(x *ops.Tensor) slabs {
	s, axis := slabs{near: x.Desc, count: 1, bytes: x.Bytes()}, -1
	for i, n := range x.Dims {
		if n > 1 && (axis < 0 || n < x.Dims[axis]) {
			axis = i
		}
	}
	if axis < 0 || x.Dims[axis] > 256 || x.Ragged != nil || x.Type.Bits() < 8 {
		return s
	}
	order := append([]int{axis}, slices.DeleteFunc(tensor.Order(x.Strides), func(i int) bool { return i == axis })...)
	s.near.Strides, x.Strides = tensor.Packed(x.Dims, order...), tensor.Packed(x.Dims, order...)
	x.Strides[axis] = num.RoundUp(1<<31/(x.Dims[axis]-1)+1, 64)
	s.count, s.bytes, s.stretch = x.Dims[axis], s.near.Strides[axis]*x.Type.Size(), x.Strides[axis]*x.Type.Size()
	return s
}

func (s slabs) each(t *testing.T, near []byte, far runtime.Buffer, move func(near []byte, far runtime.Buffer) error) {
	for i := range s.count {
		require.NoError(t, move(near[i*s.bytes:][:s.bytes], far.Slice(i*s.stretch, s.bytes)))
	}
}

func TestOffsetsPast31BitsInEveryWorkload(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	var gpu sync.Mutex // each case takes 4 GB or more for each tensor, which only the host can leave unused
	for _, g := range workloads(t, "small") {
		if slices.ContainsFunc(g.Tensors, func(x *ops.Tensor) bool { return x.Ragged != nil }) {
			continue
		}
		onOneOf(t, g.Name, testkit.Devices(), 3, func(t *testing.T, device string) {
			if !strings.HasPrefix(device, "host") {
				gpu.Lock()
				t.Cleanup(gpu.Unlock)
			}
			runSpread(t, g, device)
		})
	}
}

func runSpread(t *testing.T, g *ops.Graph, device string) {
	g, err := g.Finalize()
	require.NoError(t, err)
	inputs, err := verify.Inputs(g, 1)
	require.NoError(t, err)
	want, err := verify.Reference(t.Context(), g, inputs)
	require.NoError(t, err)
	var parts []slabs
	for _, port := range g.Ports() {
		parts = append(parts, spread(port.Tensor))
	}
	p := compile(t, g, device)
	d, buffers := p.Device(), make([]runtime.Buffer, len(parts))
	for i, port := range g.Ports() {
		buffers[i] = reserve(t, d, port.Bytes())
		if port.ByValue {
			buffers[i] = runtime.Scalar(port.Type, inputs[port.Key].At(0))
		} else if near := make([]byte, parts[i].near.Bytes()); !port.Output {
			parts[i].near.Scatter(near, inputs[port.Key].Data)
			parts[i].each(t, near, buffers[i], func(near []byte, far runtime.Buffer) error {
				return d.Upload(far, near)
			})
		}
	}
	require.NoError(t, p.Execute(0, reserve(t, d, p.Plan().WorkspaceBytes), buffers...))
	for i, port := range g.Ports() {
		if !port.Output {
			continue
		}
		near := make([]byte, parts[i].near.Bytes())
		parts[i].each(t, near, buffers[i], d.Download)
		// Other tests bound each element's rounding. A wrong address is off by the size of the values.
		got, exact, largest := parts[i].near.Gather(near), tensor.Values[float64](want[port.Key]), 0.0
		for _, v := range exact {
			largest = max(largest, math.Abs(v))
		}
		require.InDeltaSlice(t, exact, tensor.Values[float64](got), largest/32, port.Key)
	}
}

const longRows, rowLength = 2_097_160, 1024

func longSoftmax() *ops.Graph {
	g := ops.NewGraph("long softmax")
	g.Output("y", ops.Softmax(g.Input("x", tensor.F16, longRows, rowLength)))
	return g
}

func TestSoftmaxOverMoreThan31BitsOfElements(t *testing.T) {
	if os.Getenv("HIPDNN_TEST_LARGE") == "" {
		t.Skip("set HIPDNN_TEST_LARGE for a test that needs 9 GB on the device")
	}
	diagonal := func(peak float64) []byte {
		return pattern(tensor.F16, func(i int) float64 {
			return peak * float64(num.Bit(i/rowLength == i%rowLength))
		}, rowLength, rowLength).Data
	}
	in, want, size := diagonal(30), diagonal(1), 2*longRows*rowLength
	for _, device := range testkit.Devices() {
		t.Run(device, func(t *testing.T) {
			p := compile(t, longSoftmax(), device)
			d, got := p.Device(), make([]byte, len(want))
			x, y := reserve(t, d, size), reserve(t, d, size)
			for at := 0; at < size; at += len(in) {
				require.NoError(t, d.Upload(x.Slice(at, size-at), in[:min(len(in), size-at)]))
			}
			require.NoError(t, p.Execute(0, runtime.Buffer{}, x, y))
			for at := 0; at < size; at += len(want) {
				n := min(len(want), size-at)
				require.NoError(t, d.Download(got[:n], y.Slice(at, n)))
				require.True(t, bytes.Equal(want[:n], got[:n]), "the rows from %d", at/2/rowLength)
			}
		})
	}
}

func manyBatches(batches int) *ops.Graph {
	g := ops.NewGraph("many batches")
	g.Output("o", ops.Apply(&ops.AttentionOp{
		Q: g.Input("q", tensor.F16, batches, 1, 1, 8), K: g.Input("k", tensor.F16, batches, 1, 2, 8),
		V: g.Input("v", tensor.F16, batches, 1, 2, 8),
	}).O)
	return g
}

func TestEveryOneOfManyBatchesIsWritten(t *testing.T) {
	testkit.Slow(t)
	const batches = 65537
	t.Parallel()
	// With equal scores, the result is the mean of the two values.
	level := func(batch int) float64 { return float64(batch%1000 + 1) }
	inputs := arrays{
		"q": tensor.NewArray(tensor.F16, batches, 1, 1, 8), "k": tensor.NewArray(tensor.F16, batches, 1, 2, 8),
		"v": pattern(tensor.F16, func(i int) float64 { return level(i/16) + float64(i/8%2*2-1) }, batches, 1, 2, 8),
	}
	want := pattern(tensor.F16, func(i int) float64 { return level(i / 8) }, batches, 1, 1, 8)
	onEachDevice(t, func(t *testing.T, device string) {
		if strings.HasPrefix(device, "host:") && os.Getenv("HIPDNN_TEST_LARGE") == "" {
			t.Skip("set HIPDNN_TEST_LARGE to emulate so many workgroups")
		}
		outputs, err := compile(t, manyBatches(batches), device).Run(inputs)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want.Data, outputs["o"].Data))
	})
}

func TestNoLaunchHas32BitsOfThreads(t *testing.T) {
	huge := newBatch("huge", tensor.F16)
	huge.out(ops.ReLU(huge.in(1 << 39)))
	huge.out(ops.Sum(huge.in(1<<34, 32), 1))
	huge.out(ops.MatMul(huge.in(1<<27, 64, 64), huge.in(1, 64, 64)))
	huge.out(ops.Conv(huge.in(1<<26, 8, 16, 16), huge.in(8, 1, 3, 3), ops.Padded(1, 1)))
	for _, g := range []*ops.Graph{huge.Graph, longSoftmax(), manyBatches(65537), manyBatches(1 << 30)} {
		for _, arch := range target.Names() {
			u, err := build.Schedule(g, arch, jit.HIP)
			require.NoError(t, err)
			for _, l := range u.Plan().Launches {
				require.Less(t, l.Blocks*l.Threads, 1<<32, "%s on %s", l.Kernel, arch)
				require.Less(t, l.Blocks, 1<<31, "%s on %s", l.Kernel, arch)
			}
		}
	}
}
