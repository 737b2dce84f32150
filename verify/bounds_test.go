package verify

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func init() { testkit.DrawByDefault(20) }

// An unbounded element may be NaN in a kernel, so whatever a NaN would spoil must be unbounded too.
func TestDoubtReachesAsFarAsNaN(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		g := testkit.Graphs().Draw(t, "graph")
		inputs, err := Inputs(g, 1)
		require.NoError(t, err)
		g, err = g.Expand()
		require.NoError(t, err)
		e := &evaluation{
			ctx: ctx, method: method{errors: boundErrors}, tensors: map[*ops.Tensor]*values{},
			arrays: map[*ops.Tensor]*tensor.Array{},
		}
		for _, p := range g.Ports() {
			e.arrays[p.Tensor] = inputs[p.Key]
		}
		for _, n := range g.Nodes {
			e.enter(n)
			for _, x := range e.node.Inputs() {
				if x.Type.IsFloat() && x.Constant == nil {
					checkDoubt(t, e, x, rapid.IntRange(0, x.Elements()-1).Draw(t, "element"))
				}
			}
			require.True(t, e.operate())
		}
	})
}

func checkDoubt(t *rapid.T, e *evaluation, x *ops.Tensor, at int) {
	original := e.tensors[x]
	given := original.at(at)
	with := func(b bounded) (all []bounded) {
		altered := *original
		altered.at = func(i int) bounded {
			if i == at {
				return b
			}
			return original.at(i)
		}
		e.tensors[x] = &altered
		require.True(t, e.operate())
		for _, y := range e.node.Outputs() {
			all = slices.Concat(all, e.tensors[y].all())
		}
		return all
	}
	spoilt, doubted := with(bounded{value: math.NaN()}), with(within(given.value, math.Inf(1)))
	for i, b := range doubted {
		if math.IsNaN(spoilt[i].value) && !math.IsNaN(b.value) && !math.IsInf(b.bound, 1) {
			t.Fatalf("%v: element %d of its results is %v, although element %d of %v is unbounded", e.node, i, b, at, x)
		}
	}
	e.tensors[x] = original
}
