package test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/graphbin"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// dynamicLayers returns graphs with the run-time sizes m and n, both of which may be 0.
func dynamicLayers() (graphs []*ops.Graph) {
	add := func(name string, build func(g *ops.Graph, m, n int) *ops.Tensor) {
		g := ops.NewGraph(name)
		g.Output("y", build(g, g.Dim("m", 0, 70), g.Dim("n", 0, 150)))
		graphs = append(graphs, g)
	}
	add("product", func(g *ops.Graph, m, n int) *ops.Tensor {
		return ops.ReLU(ops.MatMul(g.Input("x", tensor.F16, m, n), g.Input("w", tensor.F16, n, 48)))
	})
	add("cache", func(g *ops.Graph, m, n int) *ops.Tensor {
		joined := func(name string) *ops.Tensor {
			return ops.Concat(2, g.Input("past_"+name, tensor.F16, 1, 2, n, 32), g.Input(name, tensor.F16, 1, 2, m, 32))
		}
		op := &ops.AttentionOp{Q: g.Input("q", tensor.F16, 1, 4, m, 32), K: joined("k"), V: joined("v")}
		op.CausalBottomRight = true
		return ops.Apply(op).O
	})
	add("blocks", func(g *ops.Graph, m, n int) *ops.Tensor {
		return ops.Apply(&ops.AttentionOp{
			Q: g.Input("q", tensor.F16, 1, 2, m, 32), K: g.Input("k", tensor.F16, 1, 2, n, 32),
			V: g.Input("v", tensor.F16, 1, 2, n, 32), BlockMask: g.Input("mask", tensor.U8, 1, 2, 1, 1),
		}).O
	})
	add("image", func(g *ops.Graph, m, n int) *ops.Tensor {
		x, w := g.Input("x", tensor.F16, 1, 8, m, n).ChannelsLast(),
			g.Input("w", tensor.F16, 16, 8, 3, 3).ChannelsLast()
		return ops.Conv(x, w, ops.ConvParams{PrePadding: []int{1, 1}, PostPadding: []int{2, 2}, Stride: []int{2, 2}})
	})
	add("lookup", func(g *ops.Graph, m, n int) *ops.Tensor {
		found := ops.Gather(g.Input("table", tensor.F32, 9, 8), 0, g.Input("ids", tensor.I32, m))
		return ops.Concat(0, g.Input("past", tensor.F32, n, 8), found)
	})
	add("spelt", func(g *ops.Graph, m, n int) *ops.Tensor {
		scores := ops.MatMul(g.Input("q", tensor.F32, m, 8), g.Input("k", tensor.F32, 8, n))
		return ops.MatMul(ops.Softmax(scores), g.Input("v", tensor.F32, n, 8))
	})
	add("outline", func(g *ops.Graph, m, n int) *ops.Tensor { // of whose second input only the shape matters
		x := g.Input("x", tensor.F32, m)
		g.Input("ruler", tensor.F32, n)
		return ops.Mul(x, ops.Cast(g.DimValue(n), tensor.F32))
	})
	add("rows", func(g *ops.Graph, m, n int) *ops.Tensor {
		return ops.Sum(ops.Softmax(ops.Reshape(g.Input("x", tensor.F32, m, 3, n), dim.Product(m, 3), n)), 0)
	})
	return graphs
}

func inputsAt(t testing.TB, g *ops.Graph, sizes map[string]int) arrays {
	t.Helper()
	sized, err := g.At(sizes)
	require.NoError(t, err)
	inputs, err := verify.Inputs(sized, 1)
	require.NoError(t, err)
	return inputs
}

func TestTheExtremesOfNoIntegersAreTheEndsOfTheirRange(t *testing.T) {
	g := ops.NewGraph("extremes")
	x := g.Input("x", tensor.I32, g.Dim("n", 0, 3))
	for name, mode := range map[string]ops.ReductionMode{"greatest": ops.ReduceMax, "least": ops.ReduceMin} {
		g.Output(name, ops.Reduce(mode, x).As(tensor.F32))
	}
	check(t, g)
}

func TestLayersServeEverySize(t *testing.T) { check(t, dynamicLayers()...) }

// lastRows returns the means of the columns of past and x together, and as many of the last rows as x has.
func lastRows() *ops.Graph {
	g := ops.NewGraph("rows")
	past, seq := g.Dim("past", 0, 8), g.Dim("seq", 1, 4)
	all := ops.Concat(0, g.Input("past", tensor.F32, past, 2), g.Input("x", tensor.F32, seq, 2))
	g.Output("mean", ops.Mean(all, 0))
	g.Output("last", ops.Mul(ops.Slice(all, 0, past, dim.Sum(past, seq)), g.Input("gain", tensor.F32, seq, 1)))
	return g
}

func TestRunTakesTheSizesFromTheData(t *testing.T) {
	t.Parallel()
	p := compile(t, lastRows(), "host")
	given := func(past, seq, gains int) arrays {
		return arrays{
			"past": floats(slices.Repeat([]float64{1, 2}, past), past, 2),
			"x":    floats(slices.Repeat([]float64{5, 10}, seq), seq, 2),
			"gain": floats(slices.Repeat([]float64{2}, gains), gains, 1),
		}
	}
	for _, c := range []struct {
		past, seq int
		mean      []float64
	}{{0, 1, []float64{5, 10}}, {3, 1, []float64{2, 4}}, {2, 2, []float64{3, 6}}} {
		outputs, err := p.Run(given(c.past, c.seq, c.seq))
		require.NoError(t, err)
		assert.Equal(t, floats(c.mean, 1, 2), outputs["mean"])
		assert.Equal(t, floats(slices.Repeat([]float64{10, 20}, c.seq), c.seq, 2), outputs["last"])
	}
	for want, inputs := range map[string]arrays{
		`axis 0 of input "past": past is 9, outside its range of 0..8`:                            given(9, 1, 1),
		`seq, which runs over 1..4, is 2 on axis 0 of input "x", but 3 on axis 0 of input "gain"`: given(1, 2, 3),
	} {
		_, err := p.Run(inputs)
		require.ErrorIs(t, err, plan.ErrSize)
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorContains(t, p.Execute(0, runtime.Buffer{}), "needs values for [past=0..8 seq=1..4]")
}

func TestExecuteSizesChecksBuffersAndDoesNotAllocate(t *testing.T) {
	g := dynamicLayers()[0]
	p := compile(t, g, "host")
	inputs := inputsAt(t, g, map[string]int{"m": 9, "n": 20})
	want, err := p.Run(inputs)
	require.NoError(t, err)
	b, err := p.Bind(inputs)
	require.NoError(t, err)
	defer b.Close()
	bytes, err := p.WorkspaceBytes(9, 20)
	require.NoError(t, err)
	assert.Equal(t, b.Plan().WorkspaceBytes, bytes)

	assert.Zero(t, testing.AllocsPerRun(5, func() {
		err = p.ExecuteSizes(0, []int{1, 3}, b.Workspace, b.Buffers...)
		err = errors.Join(err, p.ExecuteSizes(0, []int{9, 20}, b.Workspace, b.Buffers...))
	}))
	require.NoError(t, err)
	got, err := b.Outputs(0)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	require.ErrorIs(t, p.ExecuteSizes(0, []int{10, 20}, b.Workspace, b.Buffers...), runtime.ErrBuffer)
	for _, sizes := range [][]int{{9}, {-1, 20}, {9, 151}} {
		require.ErrorIs(t, p.ExecuteSizes(0, sizes, b.Workspace, b.Buffers...), plan.ErrSize)
	}
}

// Many launches make Run keep its memory, and more sizes come in turn than it keeps memory for.
func TestConcurrentRunsAtRecurringSizes(t *testing.T) {
	t.Parallel()
	g := ops.NewGraph("layers")
	x := g.Input("x", tensor.F32, g.Dim("rows", 1, 20), 2)
	swap := g.Const("swap", tensor.From(tensor.F32, []int{0, 2, 2, 0}, 2, 2))
	for range 8 {
		x = ops.MatMul(x, swap)
	}
	g.Output("y", x)
	p := compile(t, g, "host")
	var calls sync.WaitGroup
	for i := range 100 {
		calls.Go(func() {
			rows, value := 1+i%6, float64(i)
			outputs, err := p.Run(arrays{"x": floats(slices.Repeat([]float64{value, 1}, rows), rows, 2)})
			assert.NoError(t, err)
			assert.Equal(t, floats(slices.Repeat([]float64{256 * value, 256}, rows), rows, 2), outputs["y"])
		})
	}
	calls.Wait()
}

// A fault in one variant of a kernel shows only at some sizes.
func TestVerifyReachesEveryVariant(t *testing.T) {
	t.Parallel()
	g := ops.NewGraph("linear")
	g.Output("y", ops.MatMul(g.Input("x", tensor.F16, g.Dim("m", 1, 600), 16), g.Input("w", tensor.F16, 16, 16)))
	p := compile(t, g, "host")
	require.Greater(t, len(p.Plan().Launches), 1)
	for i := range p.Plan().Launches {
		// The size that the kernel takes becomes 0, so that it stores nothing.
		template := p.Plan().Template()
		last := len(template.Launches[i].Args) - 1
		require.Equal(t, plan.Size, template.Launches[i].Args[last].Tensor)
		template.Launches[i].Args[last].Offset = template.Launches[i].Args[0].Offset
		e, err := p.Device().Load(plan.FromTemplate(template, p.Plan().Dims, p.Plan().Steps))
		require.NoError(t, err)
		_, err = verify.CheckSeed(t.Context(), g, e, 1)
		require.ErrorIs(t, err, verify.ErrMismatch, "launch %d", i)
		require.NoError(t, e.Close())
	}
}

func TestBadDimsAreRefused(t *testing.T) {
	t.Parallel()
	for want, build := range map[string]func(g *ops.Graph) *ops.Tensor{
		"must ascend": func(g *ops.Graph) *ops.Tensor { return g.Input("x", tensor.F32, g.Dim("n", 5, 4)) },
		"declared twice": func(g *ops.Graph) *ops.Tensor {
			return g.Input("x", tensor.F32, g.Dim("n", 1, 4), g.Dim("n", 1, 4))
		},
		"no input has n itself": func(g *ops.Graph) *ops.Tensor {
			return g.Input("x", tensor.F32, dim.Sum(g.Dim("n", 1, 4), 1))
		},
		"not one that this graph has declared": func(g *ops.Graph) *ops.Tensor {
			return g.Input("x", tensor.F32, ops.NewGraph("other").Dim("n", 1, 4))
		},
		"shape mismatch": func(g *ops.Graph) *ops.Tensor { // two sizes with one range are not the same
			return ops.Add(g.Input("x", tensor.F32, g.Dim("a", 1, 4)), g.Input("w", tensor.F32, g.Dim("b", 1, 4)))
		},
		"lie within n": func(g *ops.Graph) *ops.Tensor {
			return ops.Slice(g.Input("x", tensor.F32, g.Dim("n", 1, 4)), 0, 0, 2)
		},
	} {
		g := ops.NewGraph("bad")
		g.Output("y", ops.Exp(build(g)))
		_, err := g.Finalize()
		assert.ErrorContains(t, err, want)
	}
	_, err := graphbin.Marshal(lastRows())
	assert.ErrorContains(t, err, "no place for run-time sizes")
}

func TestWorkloadsTakeRunTimeSizes(t *testing.T) {
	t.Parallel()
	for i, g := range workloads(t, "small") {
		if !testkit.Turn(t.Name(), i, 6) { // which changes with the commit
			continue
		}
		onOneOf(t, g.Name, testkit.Devices(), 2, func(t *testing.T, device string) {
			symbolic := testkit.Symbolic(g, 1)
			require.NotNil(t, symbolic)
			_, err := compile(t, symbolic, device).Verify(t.Context(), 1)
			require.NoError(t, fault(err), "%v", symbolic)
		})
	}
}

// TMA fetches the first tiles of K before it knows how many there are. Those beyond a short K are not zeros, where it
// is a split or a slice.
func TestAShortKLeavesOutWhatFollowsIt(t *testing.T) {
	t.Parallel()
	split := newBatch("split", tensor.F16)
	k := split.Declare(ops.Dim{Name: "k", Min: 8, Max: 1200, Multiple: 8})
	split.out(ops.MatMul(split.in(64, k), split.in(k, 64)))

	sliced := newBatch("sliced", tensor.F16)
	k = sliced.Declare(ops.Dim{Name: "k", Min: 64, Max: 256, Multiple: 64})
	sliced.out(ops.MatMul(ops.Slice(sliced.in(200, 256), 1, 0, k), ops.Slice(sliced.in(256, 72), 0, 0, k)))
	sliced.out(ops.ReLU(sliced.in(k)))

	for _, g := range []*ops.Graph{split.Graph, sliced.Graph} {
		u := onFewUnits(t, g, "sm_90", 132)
		assert.Contains(t, u.Source(), "tma_load<", g.Name)
		assert.NoError(t, verifyUnit(t, g, u), g.Name)
	}
}

// At 2,048 rows the wide tiles just fill one round of the compute units, and one more row takes a second.
func TestAVariantServesUpToItsLastFullRound(t *testing.T) {
	t.Parallel()
	b := newBatch("cliff", tensor.BF16)
	b.out(b.linear(b.in(b.Dim("rows", 1, 4096), 8192), b.in(2048, 8192)))
	u, err := build.Schedule(b.Graph, "sm_90", jit.HIP)
	require.NoError(t, err)
	assert.Contains(t, u.SourceAt(map[string]int{"rows": 1280}), "tiles of 128 x 160")
	assert.NotContains(t, u.SourceAt(map[string]int{"rows": 1281}), "tiles of 128 x 160")
	assert.Contains(t, u.SourceAt(map[string]int{"rows": 2048}), "tiles of 128 x 256")
}
