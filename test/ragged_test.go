package test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// inOneAllocation runs a graph on buffers that follow one another with no gap, and returns what the last then holds.
func inOneAllocation(
	t *testing.T, g *ops.Graph, device string, contents map[string]*tensor.Array, sized bool,
) []float64 {
	p := compile(t, g, device)
	memory, err := p.Device().Alloc(1<<12 + p.Plan().WorkspaceBytes)
	require.NoError(t, err)
	defer memory.Close()
	workspace := memory.Slice(0, p.Plan().WorkspaceBytes)
	var buffers []runtime.Buffer
	var last runtime.Buffer
	at := workspace.Bytes
	for _, port := range p.Plan().Tensors {
		data := contents[port.Name].Data
		last = memory.Slice(at, len(data))
		require.NoError(t, p.Device().Upload(last, data))
		buffers, at = append(buffers, last), at+len(data)
		if port.Compact() && !sized {
			buffers[len(buffers)-1].Bytes = runtime.Unbounded
		}
	}
	require.NoError(t, p.Execute(0, workspace, buffers...))
	require.NoError(t, p.Device().Sync(0))
	result := tensor.NewArray(tensor.F32, last.Bytes/4)
	require.NoError(t, p.Device().Download(result.Data, last))
	return tensor.Values[float64](result)
}

// Every key scores alike, so each row of a batch and head is the mean of its values. The dims allow 100 rows in each
// batch, and the buffers hold 5 in all.
func TestRaggedBuffersHoldOnlyTheLiveRows(t *testing.T) {
	const untouched = -1
	cases := map[string]struct {
		headStride, rowStride int
		offsets, lengths      []int
		values, want          []float64
		sized                 bool
	}{
		"offsets alone": {
			headStride: 1, rowStride: 2, offsets: []int{0, 4, 10},
			values: []float64{1, 10, 3, 30, 4, 40, 5, 50, 9, 90}, want: []float64{2, 20, 2, 20, 6, 60, 6, 60, 6, 60},
		},
		"starts in any order, and a last entry that means nothing": {
			headStride: 1, rowStride: 2, offsets: []int{6, 0, 0}, lengths: []int{2, 2},
			values: []float64{1, 10, 3, 30, 4, 40, 5, 50, 9, 90},
			want:   []float64{2, 20, 2, 20, untouched, untouched, 7, 70, 7, 70},
		},
		"heads outermost": {
			headStride: 5, rowStride: 1, offsets: []int{0, 2, 5},
			values: []float64{1, 3, 4, 5, 9, 10, 30, 40, 50, 90}, want: []float64{2, 2, 6, 6, 6, 20, 20, 60, 60, 60},
		},
		"rows beyond a buffer of known size are missing": {
			headStride: 1, rowStride: 2, offsets: []int{0, 4, 0}, lengths: []int{2, 100}, sized: true,
			values: []float64{1, 10, 3, 30, 4, 40, 5, 50, 9, 90}, want: []float64{2, 20, 2, 20, 6, 60, 6, 60, 6, 60},
		},
	}
	for name, c := range cases {
		g := ops.NewGraph("ragged")
		offsets := g.Input("offsets", tensor.I32, 3)
		ragged := func(t *ops.Tensor) *ops.Tensor {
			return t.Strided(200, c.headStride, c.rowStride, 1).RaggedBy(offsets, 1)
		}
		zeros := ragged(g.Input("zeros", tensor.F32, 2, 2, 100, 1))
		op := &ops.AttentionOp{Q: zeros, K: zeros, V: ragged(g.Input("v", tensor.F32, 2, 2, 100, 1))}
		contents := arrays{
			"offsets": tensor.From(tensor.I32, c.offsets, 3), "zeros": tensor.NewArray(tensor.F32, 10),
			"v": floats(c.values, 10), "o": floats(slices.Repeat([]float64{untouched}, 10), 10),
		}
		if c.lengths != nil {
			op.LengthsQ, contents["lengths"] = g.Input("lengths", tensor.I32, 2), tensor.From(tensor.I32, c.lengths, 2)
			op.LengthsKV = op.LengthsQ
		}
		ragged(g.Output("o", ops.Apply(op).O))
		for _, x := range g.Tensors {
			x.Alignment = 4
		}
		for i, device := range testkit.Devices() {
			if i == 0 || testkit.Turn(name, i, 10) {
				t.Run(name+"/"+device, func(t *testing.T) {
					assert.InDeltaSlice(t, c.want, inOneAllocation(t, g, device, contents, c.sized), 1e-4)
				})
			}
		}
	}
}
