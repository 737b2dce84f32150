package interpret

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// Swin's exporter builds its attention masks by scattering constants.
func TestUpdatesAndSortsOfConstants(t *testing.T) {
	g := ops.NewGraph("constants")
	x := g.Const("x", tensor.From(tensor.F32, []int{5, 1, 4, 2}))
	places := g.Const("places", tensor.From(tensor.I32, []int{3, 0, 3}))
	updates := g.Const("updates", tensor.From(tensor.F32, []int{10, 20, 30}))
	g.Output("scattered", ops.Scatter(x, 0, places, updates))
	g.Output("added", ops.ScatterAdd(x, 0, places, updates))
	g.Output("summed", ops.CumSum(x, 0))
	greatest := ops.Apply(&ops.SortOp{X: x, Count: 3, Descending: true})
	g.Output("greatest", greatest.Values)
	g.Output("where", greatest.Indices)

	got, err := Run(g)
	require.NoError(t, err)
	for name, want := range map[string][]int{
		"scattered": {20, 1, 4, 30}, "added": {25, 1, 4, 42}, "summed": {5, 6, 10, 12}, "greatest": {5, 4, 2},
		"where": {0, 2, 3},
	} {
		assert.Equal(t, want, tensor.Values[int](got[name]), name)
	}
}
