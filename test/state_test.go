package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/graphjson"
	"hipdnn/internal/driver/build"
	"hipdnn/ir"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// cachedProjection appends a projection of some tokens to a cache, and attends over that.
func cachedProjection(tokens int) *ops.Graph {
	const batch, heads, size = 2, 2, 32
	g := ops.NewGraph(fmt.Sprint("cache of ", tokens))
	x, cache := g.Input("x", tensor.F16, batch*tokens, 64), g.Input("cache", tensor.F16, batch, heads, 96, size)
	projected := ops.MatMul(x, g.Input("w", tensor.F16, 64, heads*size))
	split := ops.Transpose(ops.Reshape(projected, batch, tokens, heads, size), 0, 2, 1, 3)
	next := g.Output("next", ops.UpdateSlice(cache, 2, g.Input("start", tensor.I32, batch), split)).Replacing(cache)
	g.Output("o",
		ops.Attention(g.Input("q", tensor.F16, batch, heads, tokens, size), next, next, ops.AttentionParams{}))
	return g
}

func scatterGraph(add bool, rows, count, width int) *ops.Graph {
	g := ops.NewGraph(fmt.Sprint("scatter ", count, " into ", rows, ", adding ", add))
	x := g.Input("x", tensor.F32, rows, width)
	g.Output("y", ops.Apply(&ops.ScatterOp{
		X: x, Indices: g.Input("at", tensor.I32, count), Updates: g.Input("u", tensor.F16, count, width), Add: add,
	}).Y).Replacing(x)
	return g
}

// lateReaders replaces inputs that are still needed afterwards.
func lateReaders() *ops.Graph {
	g := ops.NewGraph("late readers")
	a, b, c := g.Input("a", tensor.F32, 40, 40), g.Input("b", tensor.F32, 40, 40), g.Input("c", tensor.F32, 40, 40)
	g.Output("next a", b).Replacing(a)
	g.Output("next b", ops.Transpose(a, 1, 0)).Replacing(b)
	moved := ops.UpdateSlice(c, 0, g.Param("start", tensor.I32), ops.Slice(c, 0, 3, 33))
	g.Output("change", ops.Sub(g.Output("next c", moved).Replacing(c), c))
	return g
}

// flattenedTwice updates a paged cache through two other shapes.
func flattenedTwice() *ops.Graph {
	g := ops.NewGraph("flattened twice")
	cache := g.Input("cache", tensor.F16, 60, 4, 8)
	slots := ops.Scatter(ops.Reshape(cache, -1, 8), 0, g.Input("at", tensor.I32, 5), g.Input("u", tensor.F16, 5, 8))
	pages := ops.UpdateSlice(ops.Reshape(slots, 60, -1), 0, g.Param("page", tensor.I32),
		g.Input("v", tensor.F16, 2, 32))
	g.Output("sum", ops.Sum(g.Output("next", ops.Reshape(pages, 60, 4, 8)).Replacing(cache), 0))
	return g
}

// momentum moves weights by a velocity, both in place, in the epilogue of their gradient.
func momentum() *ops.Graph {
	g := ops.NewGraph("momentum")
	w, v := g.Input("w", tensor.F32, 48, 40), g.Input("v", tensor.F32, 48, 40)
	next := ops.Add(v, ops.MatMul(g.Input("x", tensor.F16, 48, 32), g.Input("dy", tensor.F16, 32, 40)))
	g.Output("next w", ops.Sub(w, g.Output("next v", next).Replacing(v))).Replacing(w)
	return g
}

func stateGraphs() []*ops.Graph {
	return []*ops.Graph{
		cachedProjection(1), cachedProjection(40), lateReaders(), scatterGraph(false, 9, 30, 8),
		scatterGraph(false, 900, 5000, 1), scatterGraph(true, 7, 300, 12), scatterGraph(true, 7, 1, 12),
		flattenedTwice(), momentum(),
	}
}

func TestState(t *testing.T) { check(t, stateGraphs()...) }

func TestStateOfAnySize(t *testing.T) {
	t.Parallel()
	g := ops.NewGraph("any size")
	rows, count := g.Dim("rows", 0, 40), g.Dim("count", 0, 20)
	cache, update := g.Input("cache", tensor.F32, rows, 4), g.Input("update", tensor.F32, count, 4)
	g.Output("next", ops.UpdateSlice(cache, 0, g.Param("start", tensor.I32), update)).Replacing(cache)
	g.Output("sums", ops.ScatterAdd(cache, 0, g.Input("at", tensor.I64, count), update))
	inTurns(t, g.Name, 10, func(t *testing.T, device string) { checkOn(t, g, device) })
}

func TestAnUpdateInPlaceCostsOnlyWhatItWrites(t *testing.T) {
	t.Parallel()
	for _, arch := range []string{"host", "gfx942", "gfx1201", "sm_90"} {
		for _, g := range []*ops.Graph{
			cachedProjection(40), scatterGraph(false, 9000, 30, 8), scatterGraph(true, 9000, 30, 8), flattenedTwice(),
			momentum(),
		} {
			u, err := build.Schedule(g, arch, jit.HIP)
			require.NoError(t, err)
			p := u.Plan()
			state := p.Tensors[slices.IndexFunc(p.Tensors, func(t plan.Tensor) bool { return t.Replaces != "" })]
			assert.True(t, p.Launches[0].Copy || len(p.Launches) == 1, "%s on %s", g.Name, arch)
			assert.Less(t, p.WorkspaceBytes, state.Bytes(), "%s on %s", g.Name, arch)
		}
		u, err := build.Schedule(cachedProjection(40), arch, jit.HIP)
		require.NoError(t, err)
		assert.True(t, slices.ContainsFunc(u.Module.Funcs, func(f *ir.Func) bool {
			return slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpContract }) &&
				slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpStore && n.Buffer.Updated })
		}), "the projection's epilogue must write the cache on %s", arch)
	}
}

func TestAProjectionAfterSplitAttentionIsAGEMV(t *testing.T) {
	t.Parallel()
	g := ops.NewGraph("decoding")
	cache := g.Input("cache", tensor.BF16, 2, 8, 4096, 64)
	o := ops.Attention(g.Input("q", tensor.BF16, 2, 32, 1, 64), cache, cache, ops.AttentionParams{}).As(tensor.BF16)
	g.Output("y", ops.MatMul(ops.Reshape(o, 2, -1), g.Input("w", tensor.BF16, 2048, 2048).Ordered(1, 0)))
	u, err := build.Schedule(g, "gfx942", jit.HIP)
	require.NoError(t, err)
	require.Len(t, u.Kernels, 3)
	assert.Contains(t, u.Kernels[2].Summary, "GEMV")
}

func TestKnownUpdates(t *testing.T) {
	t.Parallel()
	g := ops.NewGraph("known updates")
	x, at, u := g.Input("x", tensor.F32, 2, 4), g.Input("at", tensor.I64, 3), g.Input("u", tensor.F32, 2, 3)
	g.Output("put", ops.Scatter(x, 1, at, u))
	g.Output("added", ops.ScatterAdd(x, 1, at, u))
	g.Output("slice", ops.UpdateSlice(x, 1, g.Input("start", tensor.I32, 2), u))
	inputs := func(at []int, starts ...int) arrays {
		return arrays{
			"x": floats([]float64{1, 2, 3, 4, 5, 6, 7, 8}, 2, 4), "u": floats([]float64{10, 20, 30, 40, 50, 60}, 2, 3),
			"at": tensor.From(tensor.I64, at), "start": tensor.From(tensor.I32, starts),
		}
	}
	valid, want := inputs([]int{3, 0, -1}, 1, 0), map[string][]float64{
		"put": {20, 2, 3, 30, 50, 6, 7, 60}, "added": {21, 2, 3, 44, 55, 6, 7, 108}, "slice": {1, 10, 20, 30, 40, 50,
			60, 8},
	}
	reference, err := verify.Reference(t.Context(), g, valid)
	require.NoError(t, err)
	inTurns(t, g.Name, 7, func(t *testing.T, device string) {
		p := compile(t, g, device)
		outputs, err := p.Run(valid)
		require.NoError(t, err)
		for name, values := range want {
			assert.Equal(t, values, tensor.Values[float64](outputs[name]), name)
			assert.Equal(t, values, tensor.Values[float64](reference[name]), name)
		}
		for _, c := range []struct {
			message, output string
			inputs          arrays
			want            []float64
		}{
			{"4 is not within [-4, 3]", "put", inputs([]int{4, 1, -5}, 0, 0), []float64{1, 20, 3, 4, 5, 50, 7, 8}},
			{"4294967297 is not", "added", inputs([]int{1<<32 + 1, 1, 0}, 0, 0), []float64{31, 22, 3, 4, 65, 56, 7, 8}},
			{"no room from 2 on", "slice", inputs([]int{0, 1, 2}, 2, 1), []float64{1, 2, 3, 4, 5, 40, 50, 60}},
			{"no room from -1 on", "slice", inputs([]int{0, 1, 2}, 0, -1), []float64{10, 20, 30, 4, 5, 6, 7, 8}},
		} {
			_, err := verify.Reference(t.Context(), g, c.inputs)
			assert.ErrorContains(t, err, c.message)
			b, err := p.Bind(c.inputs)
			require.NoError(t, err)
			require.NoError(t, b.Execute(0))
			_, err = b.Outputs(0)
			assert.ErrorIs(t, err, tensor.ErrIndex)
			assert.ErrorContains(t, err, c.message)
			written := tensor.NewArray(tensor.F32, 2, 4)
			require.NoError(t, p.Device().Download(written.Data, b.Buffers[p.Plan().Position(c.output, true)]))
			assert.Equal(t, c.want, tensor.Values[float64](written), c.message)
			require.NoError(t, b.Close())
		}
	})
}

func TestBadStateIsRefused(t *testing.T) {
	t.Parallel()
	for want, build := range map[string]func(g *ops.Graph, x, at *ops.Tensor){
		"the updates must have dims": func(g *ops.Graph, x, at *ops.Tensor) { g.Output("y", ops.Scatter(x, 0, at, x)) },
		"must hold integers": func(g *ops.Graph, x,
			_ *ops.Tensor) {
			g.Output("y", ops.UpdateSlice(x, 0, x, x))
		},
		"it needs one start": func(g *ops.Graph, x,
			at *ops.Tensor) {
			g.Output("y", ops.UpdateSlice(x, 1, at, x))
		},
		"the update is longer": func(g *ops.Graph, x, _ *ops.Tensor) {
			g.Output("y", ops.UpdateSlice(x, 0, g.Param("p", tensor.I32), ops.Concat(0, x, x)))
		},
		"cannot take 7 of 6": func(g *ops.Graph, x, _ *ops.Tensor) {
			values, _ := ops.TopK(x, 1, 7)
			g.Output("y", values)
		},
		"which it replaces": func(g *ops.Graph, x, _ *ops.Tensor) { g.Output("y", ops.Sum(x, 0)).Replacing(x) },
		"only an output can replace": func(g *ops.Graph, x, _ *ops.Tensor) {
			g.Output("y", ops.Exp(ops.Exp(x).Replacing(x)))
		},
		"both replace": func(g *ops.Graph, x, _ *ops.Tensor) {
			g.Output("y", ops.Exp(x)).Replacing(x)
			g.Output("z", ops.Exp(x)).Replacing(x)
		},
		"an input of its own graph": func(g *ops.Graph, x,
			_ *ops.Tensor) {
			g.Output("y", ops.Exp(x)).Replacing(nil)
		},
		"needs logits, a temperature": func(g *ops.Graph, x,
			_ *ops.Tensor) {
			g.Output("y", ops.Sample(x, ops.SampleParams{}))
		},
	} {
		g := ops.NewGraph("bad")
		build(g, g.Input("x", tensor.F32, 4, 6), g.Input("at", tensor.I32, 3))
		_, err := g.Finalize()
		assert.ErrorContains(t, err, want)
	}
}

func TestRandomStatefulGraphs(t *testing.T) {
	t.Parallel()
	archs := append([]string{"host", "sm_90", "gfx950"}, testkit.AMDChips...)
	for seed := range 90 {
		g := testkit.StatefulGraphs().Example(seed)
		if seed%3 == 2 {
			g = testkit.ServingGraphs().Example(seed)
		}
		data, err := graphjson.Marshal(g)
		require.NoError(t, err, seed)
		g, err = graphjson.Unmarshal(data)
		require.NoError(t, err, seed)
		u, err := build.Schedule(g, archs[seed%len(archs)], jit.HIP)
		require.NoError(t, err, seed)
		for _, k := range u.Distinct() {
			require.NoError(t, k.Verify(u.Chip), seed)
		}
		parsed, err := ir.Parse(u.Module.String())
		require.NoError(t, err, seed)
		require.NoError(t, parsed.Verify(), seed)
		if seed < 6 {
			onOneOf(t, fmt.Sprint(seed), testkit.Devices(), 5, func(t *testing.T, device string) {
				_, err := compile(t, g, device).Verify(t.Context(), 1)
				require.NoError(t, fault(err), "%v", g)
			})
		}
	}
}

func TestSortsAndUpdatesAreCleanUnderTheSanitizer(t *testing.T) {
	if !isSanitized(t) {
		return
	}
	for i, g := range slices.Concat(sortGraphs(), stateGraphs(), deltaRuleGraphs(), servingGraphs()) {
		if !testkit.Turn("", i, 5) {
			continue
		}
		onOneOf(t, g.Name, []string{"host", "host:gfx942", "host:gfx1201"}, 1, func(t *testing.T, device string) {
			p := compile(t, g, device)
			inputs, err := verify.Inputs(g, 1)
			require.NoError(t, err)
			runExactly(t, p.Executable, inputs, 0)
			_, err = verify.Check(t.Context(), g, p.Executable, inputs)
			require.NoError(t, err)
		})
	}
}
