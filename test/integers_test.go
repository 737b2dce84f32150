package test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/format/graphbin"
	"hipdnn/format/graphjson"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// A double cannot hold these.
const timestamp, later = 1700000000123456789, 1700000000123456791

func int64Graph() *ops.Graph {
	g := ops.NewGraph("int64")
	x, offset := g.Input("x", tensor.I64, 3), g.Const("offset", tensor.From(tensor.I64, []int64{timestamp}))
	g.Output("difference", ops.Sub(x, offset))
	g.Output("greatest", ops.Max(x, offset))
	g.Output("sum", ops.Sum(x))
	return g
}

func integerGraphs() []*ops.Graph {
	graphs := []*ops.Graph{int64Graph()}
	for _, kind := range []tensor.Type{tensor.I16, tensor.U16, tensor.U32, tensor.U64} {
		g := ops.NewGraph("integers in " + kind.String())
		x, y := g.Input("x", kind, 5, 33), g.Input("y", kind, 33)
		wide := tensor.I64
		if kind.Size() == 2 {
			wide = tensor.I32
		}
		g.Output("z", ops.Cast(ops.Mul(ops.Cast(x, wide), ops.Cast(y, wide)), kind))
		graphs = append(graphs, g)
	}
	return graphs
}

func TestIntegerTypes(t *testing.T) { check(t, integerGraphs()...) }

func TestInt64IsExact(t *testing.T) {
	t.Parallel()
	asJSON, err := graphjson.Marshal(int64Graph())
	require.NoError(t, err)
	fromJSON, err := graphjson.Unmarshal(asJSON)
	require.NoError(t, err)
	asBinary, err := graphbin.Marshal(fromJSON)
	require.NoError(t, err)
	g, err := graphbin.Unmarshal(asBinary)
	require.NoError(t, err)
	inTurns(t, "int64", 7, func(t *testing.T, device string) {
		outputs, err := compile(t, g, device).Run(arrays{
			"x": tensor.From(tensor.I64, []int64{later, 7, math.MinInt64 / 2}),
		})
		require.NoError(t, err)
		require.Equal(t, []int64{2, 7 - timestamp, math.MinInt64/2 - timestamp},
			tensor.Values[int64](outputs["difference"]))
		require.Equal(t, []int64{later, timestamp, timestamp}, tensor.Values[int64](outputs["greatest"]))
		require.Equal(t, []int64{later + 7 + math.MinInt64/2}, tensor.Values[int64](outputs["sum"]))
	})
}

// NVIDIA's assembler has dropped the negation in such a chain.
func TestAMaximumOfNegatedIntegers(t *testing.T) {
	b := newBatch("negated", tensor.I8)
	x, y := ops.Cast(b.in(1000, 8), tensor.I32), ops.Cast(b.in(1000, 8), tensor.I32)
	negated := func(x *ops.Tensor) *ops.Tensor { return ops.Apply(&ops.PointwiseOp{Mode: ops.ModeNeg, In0: x}).Out }
	b.out(ops.Max(negated(ops.Max(negated(x), y)), ops.Max(negated(y), x)))
	check(t, b.Graph)
}

func TestProductsOfTinyDoubles(t *testing.T) {
	b := newBatch("tiny", tensor.F64)
	b.out(ops.MatMul(ops.Mul(b.in(16, 64), b.Const("tiny", tensor.From(tensor.F64, []float64{1e-200}))), b.in(64, 16)))
	check(t, b.Graph)
}
