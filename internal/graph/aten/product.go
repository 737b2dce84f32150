package aten

import (
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
)

func product(a, b string) operator {
	return single(func(n *node) *compose.Value { return n.tensor(a).Times(n.tensor(b)) })
}

// productPlus adds a multiple of self. One of 0 leaves out even a NaN.
func productPlus(a, b string) operator {
	return single(func(n *node) *compose.Value {
		y, addend := n.scaled(n.tensor(a).Times(n.tensor(b)), "alpha"), n.self()
		if n.real("beta", 1) == 0 {
			return y
		}
		return y.Add(n.scaled(addend, "beta"))
	})
}

var products = map[string]operator{
	"aten.mm": product("self", "mat2"), "aten.bmm": product("self", "mat2"), "aten.mv": product("self", "vec"),
	"aten.addmm": productPlus("mat1", "mat2"), "aten.baddbmm": productPlus("batch1", "batch2"),
	"aten.addmv":       productPlus("mat", "vec"),
	"aten.convolution": single(convolution), "aten.convolution_backward": convolutionBackward,
	"hipdnn.attention": attention, "hipdnn.attention_backward": attentionBackward,
}

// geometry reads that of a convolution. The groups and the output's padding follow from the dims.
func (n *node) geometry() ops.ConvParams {
	count := len(compose.Spatial(n.tensor("weight")))
	n.ignore("groups", "output_padding")
	return ops.ConvParams{
		PrePadding: n.perAxis("padding", count), PostPadding: n.perAxis("padding", count),
		Stride: n.perAxis("stride", count), Dilation: n.perAxis("dilation", count),
	}
}

// convolve applies the node's filters, or their transpose, for a result of some dims.
func (n *node) convolve(x *compose.Value, transposed bool, dims []int) *compose.Value {
	w := n.tensor("weight").Tensor()
	if !transposed {
		return n.Shaped(ops.Conv(x.Tensor(), w, n.geometry()))
	}
	op := &ops.ConvDataGradOp{DY: x.Tensor(), W: w, DX: ops.WithDims(dims...), ConvParams: n.geometry()}
	return n.Shaped(ops.Apply(op).DX)
}

func convolution(n *node) *compose.Value {
	return n.convolve(n.tensor("input"), n.flag("transposed"), n.dims(0)).Biased(n.optional("bias"))
}

func convolutionBackward(n *node) []*compose.Value {
	dy, x, transposed := n.tensor("grad_output"), n.tensor("input"), n.flag("transposed")
	n.ignore("bias_sizes", "output_mask")
	op := &ops.ConvFilterGradOp{X: x.Tensor(), DY: dy.Tensor(), ConvParams: n.geometry()}
	results := make([]*compose.Value, len(n.Results))
	if n.wants(0) {
		results[0] = n.fitted(0, n.convolve(dy, !transposed, x.Dims))
	}
	if n.wants(1) {
		op.DW = ops.WithDims(n.dims(1)...)
		if transposed {
			op.X, op.DY = op.DY, op.X
		}
		results[1] = n.fitted(1, n.Shaped(ops.Apply(op).DW))
	}
	if n.wants(2) {
		results[2] = n.fitted(2, dy.Sum(compose.Others(dy.Rank(), 1)...))
	}
	return results
}

func (n *node) attentionParams() ops.AttentionParams {
	p := ops.AttentionParams{Causal: n.flag("is_causal"), ScaleValue: new(float32(n.real("scale", 1)))}
	if rate := n.real("dropout_p", 0); rate > 0 {
		p.Dropout = new(float32(rate))
	}
	return p
}

// attention is an operator of our own, which stands for every form of scaled_dot_product_attention.
func attention(n *node) []*compose.Value {
	n.ignore("order")
	op := &ops.AttentionOp{
		Q: n.held("query"), K: n.held("key"), V: n.held("value"), Bias: n.held("bias"), Seed: n.held("seed"),
		AttentionParams: n.attentionParams(),
	}
	if n.wants(1) {
		op.Stats = &ops.Tensor{}
	}
	ops.Apply(op)
	return n.results(op.O, op.Stats)
}

func attentionBackward(n *node) []*compose.Value {
	n.ignore("wants_bias")
	op := &ops.AttentionBackwardOp{
		Q: n.held("query"), K: n.held("key"), V: n.held("value"), Bias: n.held("bias"), Seed: n.held("seed"),
		O: n.held("output"), DO: n.held("grad_output"), Stats: n.held("stats"), AttentionParams: n.attentionParams(),
	}
	if n.wants(3) {
		op.DBias = &ops.Tensor{}
	}
	ops.Apply(op)
	return n.results(op.DQ, op.DK, op.DV, op.DBias)
}
