package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hipdnn"
	"hipdnn/internal/driver/bench"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/verify"
)

// timing is a graph whose speed is set against a limit of the device.
type timing struct {
	name string
	// build returns the graph's arithmetic, or 0 if memory limits it. Its size is 4096 on a GPU, and less on a CPU.
	build func(g *ops.Graph, size int) (flops int)
}

var timings = []timing{
	{"bias and ReLU", func(g *ops.Graph, size int) int {
		x, bias := g.Input("x", tensor.F32, 2*size, size), g.Input("bias", tensor.F32, 1, size)
		g.Output("y", ops.ReLU(ops.Add(x, bias)))
		return 0
	}},
	{"matmul f16", func(g *ops.Graph, size int) int {
		matMul(tensor.F16, tensor.F16, size, size, size)(g)
		return 2 * size * size * size
	}},
	{"causal attention", func(g *ops.Graph, size int) int {
		const head = 128
		heads := size / head
		attention(1, heads, heads, size, head)(g)
		return 2 * heads * size * size * head // two products, of which the mask leaves half
	}},
}

func (t timing) measure(ctx context.Context, d *runtime.Device) (result string, err error) {
	size := 4096
	if d.Arch == "host" {
		size = 512
	}
	g := ops.NewGraph(t.name)
	flops := t.build(g, size)
	p, err := hipdnn.Compile(ctx, g, hipdnn.WithDevice(d.Name))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	inputs, err := verify.Inputs(g, 1)
	if err != nil {
		return "", err
	}
	taken, err := bench.Time(p.Executable, inputs)
	if err != nil {
		return "", err
	}
	if flops > 0 {
		return fmt.Sprintf("%v, %s", taken, describeArithmetic(d, float64(flops)/taken.Seconds())), nil
	}
	moved := p.Plan().Launches[0].BytesMoved
	filling, err := timeFill(d, moved)
	return fmt.Sprintf("%v, %.0f GB/s, %.0f%% of the speed at which the driver fills memory",
		taken, float64(moved)/taken.Seconds()/1e9, 100*filling.Seconds()/taken.Seconds()), err
}

func describeArithmetic(d *runtime.Device, flopsPerSecond float64) string {
	text := fmt.Sprintf("%.3g TFLOPS", flopsPerSecond/1e12)
	peak := bench.PeakFLOPs(d)
	if peak == 0 {
		return text
	}
	return fmt.Sprintf("%s, %.0f%% of the %.4g at its highest clock", text, 100*flopsPerSecond/peak, peak/1e12)
}

// timeFill measures the memory's limit. Drivers report a clock for it, but not how many bits each tick moves.
func timeFill(d *runtime.Device, bytes int) (taken time.Duration, err error) {
	const rounds = 9
	memory, err := d.Alloc(bytes)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, memory.Close()) }()
	fill := func() error { return d.Fill(0, memory.Buffer, 1) }
	times, err := d.Time(rounds, fill, fill)
	if err != nil {
		return 0, err
	}
	slices.Sort(times)
	return times[rounds/2], nil
}
