package test

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/verify"
)

func sortGraph(kind tensor.Type, axis, count int, dims ...int) *ops.Graph {
	g := ops.NewGraph(fmt.Sprint("sort ", count, " of ", tensor.Shape(kind, dims)))
	op := ops.Apply(&ops.SortOp{X: g.Input("x", kind, dims...), Axis: axis, Count: count, Descending: count%2 == 0})
	g.Output("values", op.Values).As(kind)
	g.Output("indices", op.Indices)
	return g
}

// sortGraphs takes each way of sorting: by a reduction, in one workgroup, by chunks that offer their best, by merging,
// word by word, and among the groups with the least minima.
func sortGraphs() []*ops.Graph {
	sums := ops.NewGraph("prefix sums")
	sums.Output("long", ops.CumSum(sums.Input("a", tensor.F32, 2, 4500), 1))
	sums.Output("across", ops.CumSum(sums.Input("b", tensor.I32, 3, 17, 40), 1))
	sums.Output("noise", ops.Uniform(sums.Param("seed", tensor.I64), sums.Input("offset", tensor.I32, 1), 3, 70))
	return []*ops.Graph{
		sortGraph(tensor.F16, 1, 1, 3, 9000), sortGraph(tensor.BF16, 1, 5, 4, 5, 33), sortGraph(tensor.F32, 1, 50, 2,
			9001),
		sortGraph(tensor.F32, 0, 12289, 12289), sortGraph(tensor.I8, 1, 2000, 2, 5000),
		sortGraph(tensor.F64, 1, 20, 3, 100), sums, sortGraph(tensor.BF16, 1, 6, 500, 2001),
	}
}

func TestSortsAndPrefixSums(t *testing.T) { check(t, sortGraphs()...) }

func TestSortsOfAnyLength(t *testing.T) {
	t.Parallel()
	g := ops.NewGraph("any length")
	x := g.Input("x", tensor.F32, g.Dim("rows", 0, 3), g.Dim("n", 7, 9000))
	sorted, _ := ops.Sort(x, 1)
	_, best := ops.TopK(x, 1, 7)
	g.Output("sorted", sorted)
	g.Output("best", best)
	g.Output("sums", ops.CumSum(x, 1))
	inTurns(t, g.Name, 10, func(t *testing.T, device string) { checkOn(t, g, device) })
}

func TestKnownOrders(t *testing.T) {
	t.Parallel()
	inf, nan, minusZero := math.Inf(1), math.NaN(), math.Copysign(0, -1)
	floats := []float64{0, nan, -inf, minusZero, 2, -nan, inf, -1e-40, 2, 0}
	inputs := arrays{
		"f32": tensor.From(tensor.F32, floats), "f64": tensor.From(tensor.F64, floats),
		"i64": tensor.From(tensor.I64, []int64{
			1<<62 + 1, -1, 1 << 31, 1 << 62, math.MinInt64, 1<<31 - 1, math.MaxInt64, -1 << 32, 0, math.MaxInt64,
		}),
		"seed": tensor.From(tensor.I64, []int{0}), "offset": tensor.From(tensor.I64, []int{1}),
	}
	g := ops.NewGraph("known orders")
	for _, kind := range []tensor.Type{tensor.F32, tensor.F64, tensor.I64} {
		x := g.Input(kind.String(), kind, len(floats))
		_, ascending := ops.Sort(x, 0)
		_, greatest := ops.TopK(x, 0, 5)
		g.Output("order "+kind.String(), ops.Concat(0, ascending, greatest, ops.ArgMax(x, 0)))
	}
	g.Output("noise", ops.Uniform(g.Param("seed", tensor.I64), g.Param("offset", tensor.I64), 2))
	requireKnown := func(t *testing.T, outputs arrays, err error) {
		require.NoError(t, err)
		ofFloats := []int{2, 7, 0, 3, 9, 4, 8, 6, 1, 5, 1, 5, 6, 4, 8, 1}
		assert.Equal(t, ofFloats, tensor.Values[int](outputs["order f32"]))
		assert.Equal(t, ofFloats, tensor.Values[int](outputs["order f64"]))
		assert.Equal(t, []int{4, 7, 1, 8, 5, 2, 3, 0, 6, 9, 6, 9, 0, 3, 2, 6}, tensor.Values[int](outputs["order i64"]))
		// These are the top bits of SplitMix64's second and third numbers from the state 0.
		assert.Equal(t, []float64{0x6e789e / float64(1<<24), 0x06c45d / float64(1<<24)},
			tensor.Values[float64](outputs["noise"]))
	}
	outputs, err := verify.Reference(t.Context(), g, inputs)
	requireKnown(t, outputs, err)
	inTurns(t, g.Name, 7, func(t *testing.T, device string) {
		outputs, err := compile(t, g, device).Run(inputs)
		requireKnown(t, outputs, err)
	})
}

func TestSortsTakeFewLaunches(t *testing.T) {
	t.Parallel()
	for _, arch := range []string{"gfx942", "sm_90"} {
		// The last launch of each gathers the values.
		for g, want := range map[*ops.Graph]int{
			sortGraph(tensor.F32, 0, 50, 128256): 4, sortGraph(tensor.F32, 0, 1<<20, 1<<20): 10,
		} {
			u, err := build.Schedule(g, arch, jit.HIP)
			require.NoError(t, err)
			assert.Len(t, u.Kernels, want, "%s on %s", g.Name, arch)
		}
	}
}

func TestSamplingFollowsTheDistribution(t *testing.T) {
	t.Parallel()
	const draws = 4000
	probabilities := []float64{0.1, 0.4, 0, 0.3, 0.05, 0.15}
	logits := tensor.NewArray(tensor.F32, draws, len(probabilities))
	for i := range logits.Len() {
		logits.Set(i, math.Log(probabilities[i%len(probabilities)])+3)
	}
	g := ops.NewGraph("sample")
	x := g.Input("logits", tensor.F32, logits.Dims...)
	p := ops.SampleParams{
		Temperature: g.Param("temperature", tensor.F32), TopP: g.Param("p", tensor.F32),
		Seed: g.Param("seed", tensor.I64), Offset: g.Scalar(0).As(tensor.I64),
	}
	g.Output("all", ops.Sample(x, p))
	p.TopK = 3
	g.Output("three", ops.Sample(x, p))
	program := compile(t, g, "host")
	for _, c := range []struct {
		output         string
		temperature, p float64
		weights        []float64
	}{
		{"all", 1, 1, probabilities},
		{"all", 0.5, 1, []float64{0.01, 0.16, 0, 0.09, 0.0025, 0.0225}},
		{"all", 1, 0.69, []float64{0, 0.4, 0, 0.3, 0, 0}},
		{"all", 1, 0, []float64{0, 1, 0, 0, 0, 0}},
		{"all", 0, 1, []float64{0, 1, 0, 0, 0, 0}},
		{"three", 1, 1, []float64{0, 0.4, 0, 0.3, 0, 0.15}},
		{"three", 1, 0.8, []float64{0, 0.4, 0, 0.3, 0, 0}},
	} {
		outputs, err := program.Run(arrays{
			"logits": logits, "temperature": floats([]float64{c.temperature}), "p": floats([]float64{c.p}),
			"seed": tensor.From(tensor.I64, []int{5}),
		})
		require.NoError(t, err)
		counts, total := make([]float64, len(c.weights)), 0.0
		for _, token := range tensor.Values[int](outputs[c.output]) {
			counts[token]++
		}
		for _, w := range c.weights {
			total += w
		}
		for token, w := range c.weights {
			const deviations = 4
			share := w / total
			assert.InDelta(t, draws*share, counts[token], deviations*math.Sqrt(draws*share*(1-share)), "%d in %+v",
				token, c)
		}
	}
}

func BenchmarkSort(b *testing.B) {
	for _, g := range []*ops.Graph{sortGraph(tensor.F32, 0, 50, 128256), sortGraph(tensor.F32, 0, 1<<20, 1<<20)} {
		b.Run(g.Name, func(b *testing.B) {
			inputs, err := verify.Inputs(g, 1)
			require.NoError(b, err)
			p := compile(b, g, "")
			bound, err := p.Bind(inputs)
			require.NoError(b, err)
			defer bound.Close()
			for b.Loop() {
				require.NoError(b, errors.Join(bound.Execute(0), p.Device().Sync(0)))
			}
		})
	}
}
