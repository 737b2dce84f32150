package nodetype_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/graphbin"
	"hipdnn/format/graphjson"
	"hipdnn/internal/graph/fields"
	"hipdnn/internal/graph/nodetype"
	"hipdnn/internal/graph/upstream"
	"hipdnn/ops"
	"hipdnn/tensor"
)

func newGraph() (*ops.Graph, func(dims ...int) *ops.Tensor) {
	g := ops.NewGraph("example")
	return g, func(dims ...int) *ops.Tensor { return g.Input(fmt.Sprint("x", len(g.Tensors)), tensor.F32, dims...) }
}

// roundTrip wants each field of an operation back from each form that can hold it.
func roundTrip(t *testing.T, g *ops.Graph, op ops.Operation) {
	t.Helper()
	ops.Apply(op)
	require.Len(t, g.Nodes, 1)
	for i, y := range g.Nodes[0].Outputs() {
		g.Output(fmt.Sprint("y", i), y)
	}
	want, err := upstream.WithScales(g)
	require.NoError(t, err)
	through := func(write func(*ops.Graph) ([]byte, error), read func([]byte) (*ops.Graph, error)) {
		data, err := write(g)
		require.NoError(t, err)
		got, err := read(data)
		require.NoError(t, err)
		assert.Equal(t, want.String(), got.String())
		for i, f := range fields.Of(want.Nodes[0].Op) {
			if f.Kind == fields.Attr && !f.Value.IsZero() {
				assert.Equal(t, f.Value.Interface(), fields.Of(got.Nodes[0].Op)[i].Value.Interface(), f.Name)
			}
		}
	}
	through(graphjson.Marshal, graphjson.Unmarshal)
	if _, number := nodetype.Of(op); number > 0 {
		through(graphbin.Marshal, graphbin.Unmarshal)
	}
}
