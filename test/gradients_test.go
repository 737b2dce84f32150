package test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

var gradientGraphCount = flag.Int("gradients.graphs", 40, "how many random graphs are differentiated")

// inDoubles makes a graph smooth enough for finite differences.
func inDoubles(g *ops.Graph) *ops.Graph {
	g.ComputeType, g.IntermediateType, g.IOType = tensor.F64, tensor.F64, tensor.F64
	for _, t := range g.Tensors {
		if t.Type.IsFloat() && t.Data == nil {
			t.Type = tensor.F64
		}
		if t.Ragged == nil && !t.Virtual { // elements that share an address cannot be moved one by one
			t.Strides, t.Replaces = tensor.Packed(t.Dims), nil
		}
	}
	for _, n := range g.Nodes {
		if n.ComputeType.IsFloat() {
			n.ComputeType = tensor.F64
		}
	}
	return g
}

// withGradients adds a loss that weighs every element of every float output differently, and its gradient for each
// float input. It returns the names of those inputs.
func withGradients(g *ops.Graph) (names []string) {
	loss := g.Scalar(0)
	var inputs []*ops.Tensor
	for _, p := range g.Ports() {
		switch {
		case !p.Type.IsFloat() && p.Type != 0:
		case p.Output:
			weights := g.Input("weights of "+p.Key, g.ComputeType, p.Dims...)
			loss = ops.Add(loss, ops.Reshape(ops.Sum(ops.Mul(p.Tensor, weights)), 1))
		case p.Constant == nil:
			inputs, names = append(inputs, p.Tensor), append(names, p.Key)
		}
	}
	for i, gradient := range ops.Gradients(g.Output("loss", loss), inputs...) {
		g.Output("gradient of "+names[i], gradient)
	}
	return names
}

// checkDifferences compares each gradient with central differences along a random direction, all by the reference. It
// returns how many it could compare: a function that jumps, or is not finite, has differences that change with the
// step.
func checkDifferences(t *testing.T, g *ops.Graph, names []string) (compared int) {
	const step, tolerance = 1e-7, 1e-5
	forward := lossAlone(t, g)
	inputs, err := verify.Inputs(forward, 1) // those for the whole graph would have ties, since it compares
	require.NoError(t, err)
	outputs, err := verify.Reference(t.Context(), g, inputs)
	if errors.Is(err, tensor.ErrIndex) && len(g.Dims) > 0 { // at these sizes an update is longer than its tensor
		return 0
	}
	require.NoError(t, err)
	for _, name := range names {
		x, gradient, random := inputs[name], outputs["gradient of "+name], rand.New(rand.NewPCG(1, 2))
		require.Equal(t, x.Dims, gradient.Dims)
		direction := make([]float64, x.Len())
		var slope, scale float64
		for i := range direction {
			direction[i] = random.NormFloat64()
			slope, scale = slope+direction[i]*gradient.At(i), math.Hypot(scale, direction[i]*gradient.At(i))
		}
		lossAt := func(distance float64) float64 {
			moved := maps.Clone(inputs)
			moved[name] = x.Converted(x.Type)
			for i, along := range direction {
				moved[name].Set(i, x.At(i)+distance*along)
			}
			outputs, err := verify.Reference(t.Context(), forward, moved)
			require.NoError(t, err)
			return outputs["loss"].At(0)
		}
		loss := outputs["loss"].At(0)
		ahead, behind := (lossAt(step)-loss)/step, (loss-lossAt(-step))/step
		rounding := 100 * tensor.F64.Epsilon() * (1 + math.Abs(loss)) / step
		limit := tolerance*max(math.Abs(ahead), scale) + rounding
		if math.Abs(ahead-behind) <= limit && !math.IsInf(limit, 0) {
			assert.InDelta(t, (ahead+behind)/2, slope, limit, "the gradient of %s in %v", name, forward)
			compared++
		}
	}
	return compared
}

// lossAlone returns the graph without the nodes after its loss.
func lossAlone(t *testing.T, g *ops.Graph) *ops.Graph {
	g, err := g.Finalize()
	require.NoError(t, err)
	last := slices.IndexFunc(g.Nodes, func(n *ops.Node) bool { return n.Outputs()[0].Name == "loss" })
	g.Nodes = g.Nodes[:last+1]
	return g
}

func (b batch) outs(results ...*ops.Tensor) {
	for _, t := range results {
		b.out(t)
	}
}

// differentiable holds a small case of every rule.
func differentiable() (graphs []*ops.Graph) {
	add := func(name string, build func(b batch)) {
		b := newBatch(name, tensor.F32)
		build(b)
		graphs = append(graphs, b.Graph)
	}
	for mode := ops.ModeAbs; mode <= ops.ModeTanh; mode++ {
		if mode == ops.ModeGenIndex || strings.HasSuffix(mode.String(), "_bwd") ||
			strings.HasPrefix(mode.String(), "logical") ||
			strings.HasPrefix(mode.String(), "cmp") {
			continue
		}
		add(mode.String(), func(b batch) {
			op := ops.PointwiseOp{
				Mode: mode, Slope: new(float32(0.25)), Upper: new(float32(1)), SwishBeta: new(float32(2)),
				ELUAlpha: new(float32(0.5)), SoftplusBeta: new(float32(3)),
			}
			args := []*ops.Tensor{b.in(3, 1, 5), b.in(4, 1), b.in(3, 4, 5).As(tensor.Bool)}
			b.outs(ops.PointwiseWith(op, args[:mode.Arity()]...))
		})
	}
	for mode := ops.ReduceAdd; mode <= ops.ReduceMulNoZeros; mode++ {
		if mode != ops.ReduceMulNoZeros { // whose test data lies on its jumps
			add("reduce "+mode.String(), func(b batch) { b.outs(ops.Reduce(mode, b.in(3, 4, 5), 0, 2)) })
		}
	}
	add("products with zeros", func(b batch) {
		x := ops.Mul(ops.Tanh(b.in(3, 3)), b.Const("", floats([]float64{1, 1, 1, 0, 1, 1, 0, 0, 1}, 3, 3)))
		b.outs(ops.Reduce(ops.ReduceMul, x, 1), ops.Reduce(ops.ReduceMulNoZeros, x, 1))
	})
	add("functions", func(b batch) {
		x := b.in(7)
		b.outs(ops.Math(ops.FuncCos, x, nil), ops.Math(ops.FuncExpm1, x, nil),
			ops.Math(ops.FuncLog1p, ops.Mul(x, x), nil))
	})
	add("softmax", func(b batch) {
		op := ops.Apply(&ops.SoftmaxOp{P: b.in(2, 3, 5), Stats: ops.WithDims(6), StatsLog2: true})
		b.outs(op.S, op.Stats,
			ops.CrossEntropy(b.in(2, 3, 5), b.Const("", tensor.From(tensor.I32, []int{0, -100, 4, 2, 2, 1}, 2, 3))))
	})
	add("products", func(b batch) {
		b.outs(ops.MatMul(b.in(2, 3, 4, 5), b.in(5, 6)), ops.MatMul(b.in(6, 1, 4, 5), b.in(2, 3, 5, 2)),
			ops.MatMul(b.in(4, 5), b.in(3, 5, 2)))
	})
	add("convolutions", func(b batch) {
		p := ops.ConvParams{PrePadding: []int{1, 0}, PostPadding: []int{0, 2}, Stride: []int{2, 1},
			Dilation: []int{1, 2}}
		x, w, dy := b.in(2, 4, 7, 6), b.in(6, 2, 3, 2), b.in(2, 6, 3, 6)
		b.outs(ops.Conv(x, w, p),
			ops.Apply(&ops.ConvDataGradOp{DY: dy, W: w, DX: ops.WithDims(x.Dims...), ConvParams: p}).DX,
			ops.Apply(&ops.ConvFilterGradOp{DY: dy, X: x, DW: ops.WithDims(w.Dims...), ConvParams: p}).DW)
		for mode := ops.PoolMax; mode <= ops.PoolAveragePadded; mode++ {
			b.outs(ops.Pool(b.in(1, 2, 6, 5),
				ops.ResampleParams{Mode: mode, Window: []int{3, 2}, PrePadding: []int{1, 1}}))
		}
	})
	add("norms", func(b batch) {
		x, epsilon := b.in(3, 4, 5), b.Scalar(1e-3)
		b.outs(ops.LayerNorm(x, b.in(5), b.in(1, 5), 1e-3), ops.RMSNorm(x, b.in(4, 5), 1e-3),
			ops.Apply(&ops.BatchNormOp{X: x, Scale: b.in(4), Bias: b.in(1, 4, 1), Epsilon: epsilon}).Y,
			ops.Apply(&ops.BatchNormInferenceOp{X: x, Mean: b.in(4), InvVariance: b.in(4), Scale: b.in(4),
				Bias: b.in(4)}).Y,
			ops.Apply(&ops.BatchNormVarianceOp{
				X: x, Mean: b.in(4), Variance: b.in(4, 1), Scale: b.in(4), Bias: b.in(4), Epsilon: epsilon,
			}).Y)
	})
	add("attention", func(b batch) {
		q := ops.Apply(&ops.RopeOp{X: b.in(2, 4, 5, 8), Freqs: b.in(5, 4), Length: 4, Offset: new(2),
			Scale: new(float32(2))}).Y
		op := &ops.AttentionOp{
			Q: q, K: b.in(2, 2, 7, 8), V: b.in(2, 1, 7, 6), Bias: b.in(4, 5, 7), Sink: b.in(1, 4, 1, 1),
			LengthsKV: b.in(2).As(tensor.I32), Seed: b.in(1).As(tensor.I64),
		}
		op.CausalBottomRight, op.Dropout = true, new(float32(0.25))
		b.outs(ops.Apply(op).O)
	})
	add("moves", func(b batch) {
		x := b.in(4, 7)
		b.outs(ops.Transpose(ops.Reshape(x, 2, 2, 7), 2, 0, 1), ops.Pad(x, []int{1, 0}, []int{0, 2}),
			ops.Concat(1, x, b.in(4, 2)),
			ops.Slice(x, 1, 2, 5), ops.Apply(&ops.SliceOp{X: x, Axis: 1, Start: 5, End: 0, Step: -2}).Y, ops.CumSum(x,
				1),
			ops.Apply(&ops.ViewOp{X: x, Y: ops.WithDims(3, 4, 3), Axes: []int{0, 1, 1}, Steps: []int{-1, 2, 1},
				Start: []int{3, -1}}).Y,
			ops.Apply(&ops.DequantizeOp{X: x, Scale: b.in(2, 3), BlockSize: []int32{2, 3}, Negative: true}).Y,
			ops.Dequantize(x, b.in(4, 2), 4))
	})
	add("indices", func(b batch) {
		x, at := b.in(3, 6, 2), b.Const("", tensor.From(tensor.I32, []int{5, 0, -1, 2}, 2, 2))
		best, _ := ops.TopK(x, 1, 4)
		b.outs(ops.Gather(x, 1, b.Const("", tensor.From(tensor.I32, []int{1, 6, -6, 1, -7}))), best,
			ops.Scatter(x, 1, at, b.in(3, 2, 2, 2)), ops.ScatterAdd(x, 1, at, b.in(3, 2, 2, 2)),
			ops.UpdateSlice(x, 1, b.in(3).As(tensor.I32), b.in(3, 2, 2)))
	})
	add("experts", func(b batch) {
		for mode := ops.RouteNone; mode <= ops.RouteScatter; mode++ {
			op := &ops.GroupedMatMulOp{
				Token: b.in(1, 8, 3), Weight: b.in(2, 3, 5), Offsets: b.in(4, 1, 1).As(tensor.I32), Mode: mode, TopK: 2,
			}
			if mode != ops.RouteNone {
				op.TokenIndex, op.TokenKs = b.in(1, 8, 1).As(tensor.I32), b.in(1, 8, 1).As(tensor.I32)
			}
			b.outs(ops.Apply(op).Output)
		}
	})
	return graphs
}

func TestEveryGradientPassesFiniteDifferences(t *testing.T) {
	t.Parallel()
	for _, g := range differentiable() {
		t.Run(g.Name, func(t *testing.T) {
			names := withGradients(inDoubles(g))
			require.NoError(t, g.Err())
			assert.Equal(t, len(names), checkDifferences(t, g, names))
		})
	}
}

func TestGradientsOfRandomGraphsPassFiniteDifferences(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	var all, compared, refused int
	for seed := range *gradientGraphCount {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := []*rapid.Generator[*ops.Graph]{testkit.Graphs(), testkit.StatefulGraphs()}[seed%2].Example(seed)
			if symbolic := testkit.Symbolic(g, uint64(seed)); symbolic != nil && seed%3 == 0 {
				g = symbolic
			}
			names := withGradients(inDoubles(g))
			if errors.Is(g.Err(), ops.ErrUnsupported) {
				t.Log(g.Err())
				refused++
				return
			}
			require.NoError(t, g.Err(), "%v", g)
			all, compared = all+len(names), compared+checkDifferences(t, g, names)
			_, err := build.Schedule(g, "gfx942", jit.HIP)
			require.NoError(t, err)
		})
	}
	t.Logf("%d of %d gradients were compared, and %d graphs refused", compared, all, refused)
	assert.Greater(t, 2*compared, all)
}

func TestCompiledGradientsMatchTheReference(t *testing.T) {
	graphs := slices.DeleteFunc(differentiable(), func(g *ops.Graph) bool { return len(g.Nodes) < 2 })
	for _, g := range graphs {
		withGradients(g)
	}
	checkInTurns(t, 20, graphs)
}

func TestWhatHasNoGradientIsNamed(t *testing.T) {
	t.Parallel()
	for want, loss := range map[string]func(g *ops.Graph, x *ops.Tensor) *ops.Tensor{
		"quantize has no gradient": func(_ *ops.Graph, x *ops.Tensor) *ops.Tensor {
			codes, _ := ops.Quantize(x, 2, tensor.F8E4M3, tensor.F32)
			return ops.Sum(codes)
		},
		"gelu_bwd(x f32[2,4], x f32[2,4]): not supported: it has no gradient with respect to x": func(_ *ops.Graph,
			x *ops.Tensor) *ops.Tensor {
			return ops.Sum(ops.Pointwise(ops.ModeGELUBwd, x, x))
		},
		"its result mean": func(g *ops.Graph, x *ops.Tensor) *ops.Tensor {
			scale := g.Input("scale", tensor.F32, 4)
			op := &ops.LayerNormOp{X: x, Scale: scale, Bias: scale, Epsilon: g.Scalar(1),
				Mean: new(ops.Tensor).Named("mean")}
			return ops.Sum(ops.Apply(op).Mean)
		},
		"must have one element": func(_ *ops.Graph, x *ops.Tensor) *ops.Tensor { return x },
		"does not hold floats":  func(_ *ops.Graph, x *ops.Tensor) *ops.Tensor { return ops.Sum(ops.ArgMax(x, 0)) },
		"belong to one graph":   func(*ops.Graph, *ops.Tensor) *ops.Tensor { return nil },
		"integer labels":        func(_ *ops.Graph, x *ops.Tensor) *ops.Tensor { return ops.CrossEntropy(x, x) },
	} {
		g := ops.NewGraph("bad")
		x := g.Input("x", tensor.F32, 2, 4)
		g.Output("dx", ops.Gradients(loss(g, x), x)[0])
		assert.ErrorContains(t, g.Err(), want)
	}
}
