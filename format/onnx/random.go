package onnx

import (
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// A model with these gets the input [compose.SeedPort], so their own seeds are ignored.
var randoms = map[string]operator{
	"RandomUniform": random(uniform, false), "RandomUniformLike": random(uniform, true),
	"RandomNormal": random(normal, false), "RandomNormalLike": random(normal, true),
	"Bernoulli": random(func(n *node, dims []int) *compose.Value { return n.Uniform(dims).Less(n.in(0)).Loose() },
		true),
	"Multinomial": {7, func(n *node) *compose.Value {
		n.ignore("seed")
		totals := n.in(0).NeedRank(2, 2).Softmax(1).RunningSum(1)
		drawn := n.Uniform([]int{totals.Dims[0], n.list("sample_size", 1, 1, 1)[0], 1}).Mul(totals.Maximum(1).Insert(1))
		passed := totals.Insert(1).Test(ops.ModeCmpLe, drawn).Cast(tensor.I32).Sum(2).Drop(2)
		return passed.AtMost(dim.Difference(totals.Dims[1], 1)).To(compose.Kind(n.integer("dtype", int(compose.Int32))))
	}},
}

func random(draw func(n *node, dims []int) *compose.Value, likeInput bool) operator {
	return operator{1, func(n *node) *compose.Value {
		n.ignore("seed")
		dims, k := n.attribute("shape").ints, compose.Float
		if likeInput {
			dims, k = n.in(0).Dims, n.in(0).Kind
		}
		return draw(n, dims).To(compose.Kind(n.integer("dtype", int(k))))
	}}
}

func uniform(n *node, dims []int) *compose.Value {
	low := n.real("low", 0)
	return n.Uniform(dims).Mul(n.real("high", 1) - low).Add(low)
}

func normal(n *node, dims []int) *compose.Value {
	return n.Normal(dims).Mul(n.real("scale", 1)).Add(n.real("mean", 0))
}
