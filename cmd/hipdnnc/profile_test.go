package main

import (
	"path/filepath"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/graphjson"
	"hipdnn/internal/driver/bench"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// threeLayers has a small product, twice, and then one with 64 times the work. Its rows are a run-time size.
func threeLayers(t *testing.T) string {
	g := ops.NewGraph("layers")
	x := g.Input("x", tensor.F32, g.Dim("rows", 1, 256), 32)
	for _, name := range []string{"a", "b"} {
		x = ops.Tanh(ops.MatMul(x, g.Input(name, tensor.F32, 32, 32)))
	}
	g.Output("y", ops.MatMul(x, g.Input("w", tensor.F32, 32, 2048)))
	for i, name := range []string{"first", "first <act>", "second", "second <act>", "wide"} {
		g.Nodes[i].Name = name
	}
	data, err := graphjson.Marshal(g)
	require.NoError(t, err)
	return write(t, data)
}

func TestBenchProfilesKernels(t *testing.T) {
	graph, dir := threeLayers(t), t.TempDir()
	compiled, timeline := filepath.Join(dir, "layers.plan"), filepath.Join(dir, "trace.json")
	succeed(t, "compile", graph, "--arch", "host", "-o", compiled)
	var timings []timing
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "bench", graph, compiled, "--device", "host", "--json",
		"--dim", "rows=200", "--kernels", "--trace", timeline)), &timings))
	require.Len(t, timings, 2)
	var trace bench.Trace
	require.NoError(t, json.Unmarshal(read(t, dir, "trace.json"), &trace))
	require.Len(t, trace.Events, 2*4)

	for i, each := range timings {
		var nodes [][]string
		total := 0.0
		for j, k := range each.Kernels {
			assert.InDelta(t, k.TimeUS, trace.Events[4*i+1+j].Duration, 1e-3)
			assert.InDelta(t, total, trace.Events[4*i+1+j].Start, 1e-2)
			nodes, total = append(nodes, k.Nodes), total+k.TimeUS
		}
		assert.Equal(t, [][]string{{"first", "first <act>"}, {"second", "second <act>"}, {"wide"}}, nodes)
		wide := each.Kernels[2]
		assert.Equal(t, 2*200*32*2048, wide.FLOPs)
		assert.Equal(t, 4*(200*32+32*2048+200*2048), wide.Bytes)
		assert.InDelta(t, wide.TimeUS/total, wide.Share, 1e-9)
		assert.InEpsilon(t, float64(wide.Bytes)/(wide.TimeUS*1e-6)/each.BytesPerSecond, wide.BandwidthShare, 1e-9)
	}
	assert.Regexp(t, `(?m)^layers_kernel\d+ +1 +[\d.]+ +[\d.]+% +1.9 MB +\d+% +26.2 M +- +wide$`,
		succeed(t, "bench", graph, "--device", "host", "--dim", "rows=200", "--kernels", "--verify=false"))
}

func TestRepeatsOfAKernelAreListedTogether(t *testing.T) {
	p := bench.Profile{BytesPerSecond: 1e6, PeakFLOPs: 1e7, Kernels: []bench.Kernel{
		{Name: "long", TimeUS: 4}, {Name: "twice", TimeUS: 3, Bytes: 1, FLOPs: 15, Nodes: []string{"a"}},
		{Name: "twice", TimeUS: 3, Bytes: 2, FLOPs: 0, Nodes: []string{"b"}},
	}}
	first := p.ByKernel()[0]
	assert.Equal(t, []any{"twice", 2, []string{"a"}}, []any{first.Name, first.Launches, first.Nodes})
	assert.InDeltaSlice(t, []float64{6, 0.6, 0.5, 0.25},
		[]float64{first.TimeUS, first.Share, first.BandwidthShare, first.FLOPsShare}, 1e-9)
}

func TestThePageShowsTimes(t *testing.T) {
	page := succeed(t, "dump", threeLayers(t), "--html", "--device", "host", "--dim", "rows=200")
	assert.Regexp(t, `[\d.]+ µs, [\d.]+% of the run`, page)
	assert.Contains(t, page, "does not run at these sizes")
}
