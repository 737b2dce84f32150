package test

import (
	"fmt"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// batch gathers independent cases in one graph, so that they cost one run of the C++ compiler.
type batch struct {
	*ops.Graph
	kind tensor.Type
}

func newBatch(name string, kind tensor.Type) batch {
	return batch{ops.NewGraph(fmt.Sprint(name, "_", kind)), kind}
}

func (b batch) in(dims ...int) *ops.Tensor {
	return b.Input(fmt.Sprint("x", len(b.Tensors)), b.kind, dims...)
}

func (b batch) out(t *ops.Tensor) *ops.Tensor { return b.Output(fmt.Sprint("y", t.UID), t) }

var awkward = []int{1, 7, 127, 1000}

func pointwiseGraphs() (graphs []*ops.Graph) {
	for _, kind := range testkit.Types {
		b := newBatch("modes", kind)
		for mode := ops.ModeAbs; mode <= ops.ModeTanh; mode++ {
			args := []*ops.Tensor{b.in(3, 5, 24), b.in(5, 1), b.in(3, 1, 24)}[:mode.Arity()]
			b.out(ops.PointwiseWith(ops.PointwiseOp{Mode: mode, Axis: new(1)}, args...))
		}
		graphs = append(graphs, b.Graph)
	}

	b := newBatch("parameters", tensor.F32)
	x, dy := b.in(500), b.in(500)
	for _, op := range []ops.PointwiseOp{
		{Upper: new(float32(0.5))},
		{Slope: new(float32(0.1))},
		{Lower: new(float32(-1)), Upper: new(float32(1)), Slope: new(float32(-2))},
		{Lower: new(float32(1)), Upper: new(float32(-1))},
	} {
		op.Mode = ops.ModeReLU
		b.out(ops.PointwiseWith(op, x))
		op.Mode = ops.ModeReLUBwd
		b.out(ops.PointwiseWith(op, dy, x))
	}
	for _, mode := range []ops.PointwiseMode{
		ops.ModeELU, ops.ModeELUBwd, ops.ModeSwish, ops.ModeSwishBwd, ops.ModeSoftplus, ops.ModeSoftplusBwd,
	} {
		op := ops.PointwiseOp{
			Mode: mode, ELUAlpha: new(float32(0.3)), SwishBeta: new(float32(1.702)), SoftplusBeta: new(float32(2.5)),
		}
		b.out(ops.PointwiseWith(op, []*ops.Tensor{dy, x}[:mode.Arity()]...))
	}

	casts := newBatch("casts", tensor.F64)
	wide := ops.Mul(casts.in(300), casts.Scalar(100))
	for _, from := range testkit.Types {
		x := casts.out(ops.Cast(wide, from))
		for _, to := range testkit.Types {
			casts.out(ops.Cast(x, to))
		}
	}

	sizes := newBatch("pointwise_sizes", tensor.BF16)
	for _, rows := range awkward {
		for _, cols := range awkward[:3] {
			sizes.out(ops.GELU(ops.Add(sizes.in(rows, cols), sizes.in(1, cols))))
		}
		sizes.out(ops.Add(sizes.in(rows, 1000).Ordered(1, 0), sizes.in(rows, 1))).Strided(1003, 1)
	}
	sizes.out(ops.ReLU(sizes.in(2, 16, 8, 8))).ChannelsLast()
	sizes.out(ops.ReLU(sizes.in(2, 16, 8, 8).ChannelsLast())).Ordered(0, 1, 2, 3)
	sizes.out(ops.Add(sizes.in(9, 16).Strided(0, 1), sizes.in(9, 16).Strided(1, 1))).Ordered(0, 1)
	return append(graphs, b.Graph, casts.Graph, sizes.Graph)
}

func reductionGraphs() (graphs []*ops.Graph) {
	for _, kind := range []tensor.Type{tensor.F32, tensor.F16, tensor.F64, tensor.I32, tensor.U8} {
		b := newBatch("reductions", kind)
		for mode := ops.ReduceAdd; mode <= ops.ReduceMulNoZeros; mode++ {
			b.out(ops.Reduce(mode, b.in(6, 5, 40),
				[][]int{{2}, {0}, {1}, {0, 2}, {0, 1}, {1, 2}, {0, 1, 2}}[(int(mode)+int(kind))%7]...))
		}
		graphs = append(graphs, b.Graph)
	}

	sizes := newBatch("reduction_sizes", tensor.BF16)
	for i, n := range awkward {
		other := awkward[(i+1)%len(awkward)]
		sizes.out(ops.Sum(sizes.in(n, other), 0)).As(tensor.F32)
		sizes.out(ops.Sum(sizes.in(other, n), 1)).As(tensor.F32)
		sizes.out(softmax(sizes.in(other, n), 1))
	}
	long := newBatch("long_reductions", tensor.F16)
	long.out(ops.Mean(long.in(300001)))
	long.out(ops.Reduce(ops.ReduceMax, long.in(9001, 24), 0))
	long.out(ops.Mean(long.in(5, 16, 31, 33).ChannelsLast(), 0, 2, 3))
	long.out(softmax(long.in(2, 20011), 1))
	long.out(softmax(long.in(2, 70000), 1))
	long.out(softmax(long.in(100, 72), 0))
	// Equal terms, whose rounding errors all point one way.
	equal := ops.Max(ops.Min(long.in(2, 60000), long.Scalar(0.1)), long.Scalar(0.1))
	long.out(ops.Sum(equal, 1)).As(tensor.F32)
	return append(graphs, sizes.Graph, long.Graph)
}

func softmax(x *ops.Tensor, axis int) *ops.Tensor {
	e := ops.Exp(ops.Sub(x, ops.Reduce(ops.ReduceMax, x, axis)))
	return ops.Div(e, ops.Sum(e, axis))
}

func matMulGraphs() (graphs []*ops.Graph) {
	for _, kind := range testkit.Types[:7] {
		b := newBatch("transposes", kind)
		for i := range 4 {
			b.out(ops.MatMul(b.in(72, 136).Ordered(i%2, 1-i%2), b.in(136, 40).Ordered(i/2, 1-i/2))).Ordered(i%2, 1-i%2)
		}
		graphs = append(graphs, b.Graph)
	}
	for _, kind := range []tensor.Type{tensor.F16, tensor.F32} {
		b := newBatch("matmul_sizes", kind)
		for _, s := range [][3]int{
			{1, 1, 1}, {7, 7, 7}, {127, 127, 127}, {1, 1000, 127}, {1000, 7, 1}, {127, 1, 1000}, {7, 1000, 1000},
		} {
			b.out(ops.MatMul(b.in(s[0], s[1]), b.in(s[1], s[2])))
		}
		graphs = append(graphs, b.Graph)
	}

	b := newBatch("matmul_forms", tensor.BF16)
	b.out(ops.MatMul(b.in(2, 1, 9, 16), b.in(1, 3, 16, 24)))
	b.out(ops.MatMul(b.in(6, 9, 16), b.in(2, 16, 24)))
	b.out(ops.MatMul(b.in(5, 1, 40), b.in(5, 40, 24)))
	b.out(ops.MatMul(b.in(3, 20, 16).Strided(500, 24, 1), b.in(16, 46))).Strided(3000, 128, 1)
	b.out(ops.ReLU(ops.Add(ops.MatMul(b.in(24, 4100), b.in(4100, 16)), b.in(1, 16))))
	b.out(ops.MatMul(ops.Exp(b.in(33, 50)), ops.Add(b.in(50, 17), b.Scalar(1))))
	b.out(ops.MatMul(softmax(ops.MatMul(b.in(2, 30, 16), b.in(2, 16, 50)), 2), b.in(2, 50, 16)))
	x := b.in(70, 72)
	b.out(ops.Mul(ops.MatMul(x, b.in(72, 50)), b.out(ops.MatMul(x, ops.ReLU(b.in(72, 50).Ordered(1, 0))))))
	product := b.out(ops.MatMul(b.in(40, 32), b.in(32, 48)))
	b.out(ops.Where(ops.Less(ops.Index(product, 0), ops.Index(product, 1)), product, b.Scalar(0)))

	// Enough tiles that no chip shrinks them.
	large := newBatch("full_tiles", tensor.F16)
	large.out(ops.MatMul(large.in(2040, 72), large.in(72, 2000)))
	return append(graphs, b.Graph, large.Graph)
}

func convGraphs() (graphs []*ops.Graph) {
	for _, kind := range []tensor.Type{tensor.F16, tensor.F32, tensor.I8} {
		b := newBatch("convolutions", kind)
		b.out(ops.Conv(b.in(2, 6, 127), b.in(10, 6, 7), ops.ConvParams{
			PrePadding: []int{5}, Stride: []int{2}, Mode: ops.Convolution,
		}))
		b.out(ops.Conv(b.in(2, 32, 9, 7).ChannelsLast(), b.in(24, 16, 3, 2).ChannelsLast(),
			ops.ConvParams{
				PrePadding: []int{2, 0}, PostPadding: []int{1, 3}, Stride: []int{1, 2}, Dilation: []int{2, 1},
			}))
		b.out(ops.Conv(b.in(1, 4, 5, 6, 7), b.in(6, 2, 2, 3, 2), ops.ConvParams{
			PostPadding: []int{1, 1, 1}, Mode: ops.Convolution,
		})).ChannelsLast()
		b.out(ops.Conv(b.in(3, 7, 8, 8), b.in(7, 1, 3, 3), ops.Padded(1, 1)))
		b.out(ops.Conv(b.in(1, 1, 1, 1), b.in(1, 1, 1, 1), ops.ConvParams{}))
		b.out(ops.Conv(b.in(1, 1000, 7, 1), b.in(127, 1000, 3, 1), ops.Padded(1, 0)))
		// The padding is zero, not the prologue of zero.
		b.out(ops.Conv(ops.Add(b.in(1, 8, 6, 6).ChannelsLast(), b.Scalar(3)), b.in(8, 8, 3, 3).ChannelsLast(),
			ops.Padded(1, 1)))
		graphs = append(graphs, b.Graph)
	}
	return graphs
}

// repackedGraphs are just large enough for the rewrites that only large graphs get.
func repackedGraphs() []*ops.Graph {
	b := newBatch("repacked", tensor.F16)
	b.out(ops.MatMul(b.in(771, 501), b.in(501, 703)))
	b.out(ops.ReLU(ops.Conv(ops.ReLU(b.in(3, 60, 29, 29)), b.in(200, 60, 3, 3), ops.Padded(1, 1))))
	b.out(ops.Conv(b.in(8, 24, 75, 75).ChannelsLast(), b.in(24, 1, 3, 3), ops.Padded(1, 1)))
	b.out(ops.ReLU(ops.Conv(ops.Add(b.in(2, 44, 45, 77), b.Scalar(1)), b.in(44, 1, 5, 2), ops.ConvParams{
		PrePadding: []int{2, 1}, Stride: []int{2, 1},
	})))
	b.out(ops.Softmax(b.in(100, 42001)))
	norm := ops.Apply(&ops.LayerNormBackwardOp{DY: b.in(3, 401, 520), X: b.in(3, 401, 520), Scale: b.in(520)})
	b.out(ops.Add(b.out(norm.DScale), norm.DBias))
	b.out(norm.DX)
	b.out(ops.Rope(b.in(3, 11, 1201, 64), b.in(1201, 64)))
	b.out(ops.Conv(b.in(3, 48, 80, 80).ChannelsLast(), b.in(48, 4, 5, 5), ops.Padded(2, 2)))
	return []*ops.Graph{b.Graph}
}

func gradientGraphs() (graphs []*ops.Graph) {
	for _, kind := range []tensor.Type{tensor.BF16, tensor.F32} {
		b := newBatch("conv_gradients", kind)
		for _, c := range []struct {
			x, w []int
			p    ops.ConvParams
		}{
			{
				[]int{2, 16, 9, 8}, []int{24, 8, 3, 3},
				ops.ConvParams{PrePadding: []int{1, 0}, PostPadding: []int{1, 2}, Stride: []int{2, 3}},
			},
			{
				[]int{2, 6, 127}, []int{7, 6, 5},
				ops.ConvParams{PrePadding: []int{3}, Stride: []int{4}, Dilation: []int{6}, Mode: ops.Convolution},
			},
			{[]int{1, 3, 8, 8}, []int{8, 3, 4, 4}, ops.ConvParams{Stride: []int{4, 4}}},
			{
				[]int{2, 4, 4, 5, 6}, []int{4, 1, 1, 2, 3},
				ops.ConvParams{Stride: []int{2, 1, 1}, Dilation: []int{1, 2, 1}},
			},
			// No tap reaches the image.
			{[]int{1, 2, 1}, []int{2, 2, 1}, ops.ConvParams{PrePadding: []int{1}, Stride: []int{2}}},
		} {
			x, w := b.in(c.x...).ChannelsLast(), b.in(c.w...)
			dy := b.in(ops.Conv(x, w, c.p).Dims...)
			b.out(ops.Apply(&ops.ConvDataGradOp{DY: dy, W: w, DX: ops.WithDims(c.x...), ConvParams: c.p}).DX)
			b.out(ops.Apply(&ops.ConvFilterGradOp{X: x, DY: dy, DW: ops.WithDims(c.w...), ConvParams: c.p}).DW)
		}
		graphs = append(graphs, b.Graph)
	}
	return graphs
}

func layerGraphs() []*ops.Graph {
	b, result := newBatch("norms", tensor.F16), func() *ops.Tensor { return &ops.Tensor{} }
	outputs := func(op ops.Operation) {
		ops.Apply(op)
		for _, t := range b.Nodes[len(b.Nodes)-1].Outputs() {
			b.out(t)
		}
	}
	epsilon := b.Scalar(1e-5)
	for _, x := range []*ops.Tensor{b.in(3, 7, 127), b.in(40, 8, 41, 41).ChannelsLast(), b.in(1, 1)} {
		each := func() *ops.Tensor { return b.in(x.Dims[1]) }
		outputs(&ops.BatchNormOp{
			X: x, Scale: each(), Bias: each(), Epsilon: epsilon, PrevRunningMean: each(), PrevRunningVariance: each(),
			Momentum: b.Scalar(0.1),
			Mean:     result(), InvVariance: result(), NextRunningMean: result(), NextRunningVariance: result(),
		})
		outputs(&ops.BatchNormBackwardOp{DY: b.in(x.Dims...), X: x, Scale: each()})
	}
	x := b.in(7, 5, 200)
	outputs(&ops.LayerNormOp{
		X: x, Scale: b.in(5, 200), Bias: b.in(1000), Epsilon: epsilon, Mean: result(), InvVariance: result(),
	})
	outputs(&ops.LayerNormBackwardOp{DY: b.in(7, 5, 200), X: x, Scale: b.in(200)})
	outputs(&ops.RMSNormOp{X: x, Scale: b.in(1, 1, 200), Bias: b.in(200), Epsilon: epsilon, InvRMS: result()})
	outputs(&ops.RMSNormBackwardOp{DY: b.in(7, 5, 200), X: x, Scale: b.in(200), InvRMS: b.in(7, 5, 1), DBias: result()})
	outputs(&ops.SoftmaxOp{P: x, Stats: result(), StatsLog2: true})
	outputs(&ops.RopeOp{X: x, Freqs: b.in(1, 5, 64).As(tensor.F32), Length: 64, Offset: new(7), Scale: new(float32(2))})
	norms := b.Graph

	b = newBatch("pools", tensor.F16)
	x = b.in(2, 8, 9, 7).ChannelsLast()
	for _, p := range []ops.ResampleParams{
		{Mode: ops.PoolMax, Padding: ops.PadNegInf}, {Mode: ops.PoolMax, Padding: ops.PadZero}, {Mode: ops.PoolAverage},
		{Mode: ops.PoolAveragePadded},
	} {
		p.Window, p.Stride, p.PrePadding, p.PostPadding = []int{3, 2}, []int{2, 3}, []int{1, 0}, []int{2, 1}
		forward := &ops.ResampleOp{X: x, ResampleParams: p}
		backward := &ops.ResampleBackwardOp{DY: b.in(2, 8, 5, 3), DX: ops.WithDims(x.Dims...), ResampleParams: p}
		if p.Mode == ops.PoolMax {
			forward.Index, backward.Index = result(), b.in(2, 8, 5, 3).As(tensor.I32)
		}
		outputs(forward)
		outputs(backward)
	}
	return []*ops.Graph{norms, b.Graph}
}
