package test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// BenchmarkOwnShare measures compiling, from the graph to source.
func BenchmarkOwnShare(b *testing.B) {
	for _, g := range workloads(b, "full") {
		for _, arch := range []string{"gfx942", "sm_90"} {
			b.Run(fmt.Sprint(g.Name, "/", arch), func(b *testing.B) {
				for b.Loop() {
					u, err := build.Schedule(g, arch, jit.HIP)
					require.NoError(b, err)
					u.Source()
				}
			})
		}
	}
}

// BenchmarkWarmOpen measures going from the graph to a loaded program whose code is in the cache.
func BenchmarkWarmOpen(b *testing.B) {
	for _, g := range workloads(b, "full") {
		b.Run(g.Name, func(b *testing.B) {
			device := compile(b, g, testkit.Devices()[0]).Device().Name
			for b.Loop() {
				p, err := hipdnn.Compile(b.Context(), g, hipdnn.WithDevice(device))
				require.NoError(b, err)
				require.NoError(b, p.Close())
			}
		})
	}
}

// BenchmarkLoadPlan measures going from a plan file's bytes to loaded code, the driver's work included.
func BenchmarkLoadPlan(b *testing.B) {
	for _, g := range workloads(b, "full") {
		b.Run(g.Name, func(b *testing.B) {
			p := compile(b, g, testkit.Devices()[0])
			data := (&plan.File{Plans: []*plan.Plan{p.Plan()}}).Marshal()
			for b.Loop() {
				e, err := runtime.LoadFile(data, p.Device().Name)
				require.NoError(b, err)
				require.NoError(b, e.Close())
			}
		})
	}
}

// BenchmarkLargeGraph measures our share of compiling a deep network of ten nodes a layer.
func BenchmarkLargeGraph(b *testing.B) {
	for _, nodes := range []int{1000, 10000} {
		net := newBatch("deep", tensor.F16)
		x := net.in(256, 512)
		for len(net.Nodes) < nodes {
			hidden := ops.GELU(ops.Add(ops.MatMul(ops.LayerNorm(x, net.in(512), net.in(512), 1e-5), net.in(512, 1024)),
				net.in(1024)))
			update := ops.Tanh(ops.Add(ops.MatMul(hidden, net.in(1024, 512)), net.in(512)))
			x = ops.ReLU(ops.Add(x, ops.Mul(update, net.Scalar(0.5))))
		}
		net.out(x)
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				u, err := build.Schedule(net.Graph, "gfx942", jit.HIP)
				require.NoError(b, err)
				u.Source()
			}
		})
	}
}

// BenchmarkLaunch measures one launch of a small kernel: as a call from Go, as one of a hundred that C hands to the
// driver, and as one of a hundred in a capture. The first less the second is our share.
func BenchmarkLaunch(b *testing.B) {
	net := newBatch("launch", tensor.F32)
	net.out(ops.ReLU(net.in(64)))
	p := compile(b, net.Graph, testkit.Devices()[0])
	inputs, err := verify.Inputs(net.Graph, 1)
	require.NoError(b, err)
	for name, launches := range map[string]int{"go": 1, "driver": 100, "captured": 100} {
		repeated := *p.Plan()
		repeated.Launches = slices.Repeat(repeated.Launches, launches)
		e, err := p.Device().Load(&repeated)
		require.NoError(b, err)
		bound, err := e.Bind(inputs)
		require.NoError(b, err)
		if name == "captured" {
			require.NoError(b, bound.Capture())
		}
		b.Run(name, func(b *testing.B) {
			const batch = 500 // which the driver's queue holds
			var queueing time.Duration
			for b.Loop() {
				start := time.Now()
				for range batch / launches {
					err = cmp.Or(err, bound.Execute(0))
				}
				queueing += time.Since(start)
				require.NoError(b, cmp.Or(err, p.Device().Sync(0)))
			}
			b.ReportMetric(float64(queueing.Nanoseconds())/float64(b.N*batch), "ns/launch")
		})
		require.NoError(b, errors.Join(bound.Close(), e.Close()))
	}
}

// BenchmarkVerify reports how long checking each full-size workload takes, without its two runs.
func BenchmarkVerify(b *testing.B) {
	for _, g := range workloads(b, "full") {
		b.Run(g.Name, func(b *testing.B) {
			p := compile(b, g, testkit.Devices()[0])
			inputs, err := verify.Inputs(g, 1)
			require.NoError(b, err)
			binding, err := p.Bind(inputs)
			require.NoError(b, err)
			start := time.Now()
			require.NoError(b, errors.Join(binding.Execute(0), p.Device().Sync(0), binding.Close()))
			run := time.Since(start)
			for b.Loop() {
				report, err := p.Verify(b.Context(), 1)
				require.NoError(b, err)
				b.ReportMetric(float64(report.Elements), "samples")
			}
			b.ReportMetric((b.Elapsed()/time.Duration(b.N) - 2*run).Seconds(), "s/check")
		})
	}
}

// BenchmarkSizes measures choosing variants and computing the numbers of a transformer's launches, for new sizes.
func BenchmarkSizes(b *testing.B) {
	const layers, width, heads = 14, 768, 12
	net := newBatch("encoder", tensor.F16)
	batch, seq := net.Dim("batch", 1, 64), net.Dim("seq", 1, 512)
	x := net.in(batch, seq, width)
	for range layers {
		all := ops.Reshape(ops.MatMul(x, net.in(width, 3*width)).As(tensor.F16), batch, seq, 3*heads, width/heads)
		part := func(i int) *ops.Tensor { return ops.Transpose(ops.Slice(all, 2, i*heads, (i+1)*heads), 0, 2, 1, 3) }
		attended := ops.Transpose(ops.Attention(part(0), part(1), part(2), ops.AttentionParams{}), 0, 2, 1, 3)
		update := ops.MatMul(ops.Reshape(attended, batch, seq, width), net.in(width, width))
		x = ops.LayerNorm(ops.Add(x, update), net.in(width), net.in(width), 1e-5).As(tensor.F16)
		update = ops.MatMul(ops.GELU(ops.MatMul(x, net.in(width, 4*width))), net.in(4*width, width))
		x = ops.LayerNorm(ops.Add(x, update), net.in(width), net.in(width), 1e-5).As(tensor.F16)
	}
	net.out(x)
	p := compile(b, net.Graph, testkit.Devices()[0])
	sized, err := p.At(8, 128)
	require.NoError(b, err)
	length := 0
	for b.Loop() {
		length = length%512 + 1
		_, err = p.WorkspaceBytes(8, length) // which does all that ExecuteSizes does before it checks the buffers
	}
	require.NoError(b, err)
	b.ReportMetric(float64(len(sized.Plan().Launches)), "launches")
	b.ReportMetric(float64(len(p.Plan().Steps)), "steps")
}
