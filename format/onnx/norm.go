package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var norms = map[string]operator{
	"BatchNormalization": {9, batchNorm},
	"LayerNormalization": {1, layerNorm},
	"RMSNormalization":   {23, rmsNorm},
	"InstanceNormalization": {6, func(n *node) *compose.Value {
		x := n.in(0)
		return x.Standardised(n.epsilon(), compose.Spatial(x)...).Mul(n.in(1).Beside(x, 1)).Biased(n.in(2))
	}},
	"GroupNormalization": {18, func(n *node) *compose.Value {
		x, groups := n.in(0).NeedRank(2, compose.MaxRank-1), n.count("num_groups")
		n.ignore("stash_type")
		x = x.Split(1, groups, x.Static(1)/groups)
		// A parameter is for each group before opset 21, and then for each channel.
		parameter := func(v *compose.Value) *compose.Value {
			return v.Reshape(append([]int{groups, v.Size() / groups}, compose.Ones(x.Rank()-3)...)...)
		}
		return x.Standardised(n.epsilon(), num.Range(2, x.Rank())...).Mul(parameter(n.in(1))).Add(parameter(n.in(2))).
			Merge(1, 3)
	}},
	"MeanVarianceNormalization": {9, func(n *node) *compose.Value {
		axes := n.attribute("axes").ints
		if len(axes) == 0 {
			axes = []int{0, 2, 3}
		}
		axes = n.in(0).AxesOrAll(axes)
		centred := n.in(0).Sub(n.in(0).Mean(axes...))
		return centred.Div(centred.Square().Mean(axes...).Sqrt().Add(1e-9))
	}},
	"LpNormalization": {1, func(n *node) *compose.Value {
		length := n.in(0).Norm(n.integer("p", 2), n.axis(-1))
		return n.in(0).Div(length).Unless(length.Equal(0), 0)
	}},
	"Softmax":    {13, func(n *node) *compose.Value { return n.in(0).Softmax(n.axis(-1)) }},
	"LogSoftmax": {13, func(n *node) *compose.Value { return n.in(0).LogSoftmax(n.axis(-1)) }},

	"NegativeLogLikelihoodLoss": {12, func(n *node) *compose.Value { return n.loss(n.in(0)) }},
	"SoftmaxCrossEntropyLoss": {12, func(n *node) *compose.Value {
		logs := n.in(0).NeedRank(2, compose.MaxRank).LogSoftmax(1)
		loss := n.loss(logs).To(n.in(0).Kind)
		n.set(1, logs)
		return loss
	}},
}

func (n *node) epsilon() *compose.Value { return n.Scalar(tensor.F32, n.real("epsilon", 1e-5)) }

// trailing returns a parameter over the normalised axes. If it spans others, a neutral one takes its place, and it is
// the rest.
func (n *node) trailing(v *compose.Value, neutral float64) (parameter, rest *compose.Value) {
	x := n.in(0)
	dims := x.Dims[n.axis(-1):]
	if v != nil {
		compose.Need(slices.Equal(compose.Broadcast(x.Dims, v.Dims), x.Dims), "the parameter %v must broadcast to %v",
			v.Dims, x.Dims)
	}
	if v == nil || dim.Product(compose.Broadcast(dims, v.Dims)...) != dim.Product(dims...) {
		return x.Operand(neutral).Expand(dims), v
	}
	return v.Expand(dims).Reshape(dims...), nil
}

func rmsNorm(n *node) *compose.Value {
	x := n.in(0)
	scale, rest := n.trailing(n.in(1), 1)
	n.ignore("stash_type")
	y := n.Shaped(ops.Apply(&ops.RMSNormOp{X: x.Tensor(), Scale: scale.T, Epsilon: n.epsilon().T}).Y)
	if rest != nil {
		y = y.Mul(rest)
	}
	return y.Result(n.in(1).Kind)
}

func layerNorm(n *node) *compose.Value {
	x := n.in(0)
	scale, lateScale := n.trailing(n.in(1), 1)
	bias, lateBias := n.trailing(n.optional(2), 0)
	if lateScale != nil {
		bias, _ = n.trailing(nil, 0)
		lateBias = n.optional(2)
	}
	op := &ops.LayerNormOp{
		X: x.Tensor(), Scale: scale.T, Bias: bias.T, Epsilon: n.epsilon().T, NormalizedDims: scale.Rank(),
	}
	if n.wants(1) || n.wants(2) {
		op.Mean, op.InvVariance = &ops.Tensor{}, &ops.Tensor{}
	}
	ops.Apply(op)
	if stash := compose.Kind(n.integer("stash_type", 1)); op.Mean != nil {
		n.set(1, n.Shaped(op.Mean).To(stash))
		n.set(2, n.Shaped(op.InvVariance).To(stash))
	}
	y := n.Shaped(op.Y)
	if lateScale != nil {
		y = y.Mul(lateScale)
	}
	if lateBias != nil {
		y = y.Add(lateBias)
	}
	return y
}

func batchNorm(n *node) *compose.Value {
	x, momentum := n.in(0).NeedRank(2, compose.MaxRank), n.real("momentum", 0.9)
	mean, variance := n.in(3), n.in(4)
	if n.flag("training_mode") {
		axes := compose.Others(x.Rank(), 1)
		mean = x.Mean(axes...)
		variance = x.Sub(mean).Square().Mean(axes...)
		for i, batch := range []*compose.Value{mean, variance} {
			n.set(1+i, n.in(3+i).Mul(momentum).Add(batch.Reshape(x.Dims[1]).Mul(1-momentum)).Result(n.in(3+i).Kind))
		}
	}
	return n.Shaped(ops.Apply(&ops.BatchNormVarianceOp{
		X: x.Tensor(), Mean: mean.Tensor(), Variance: variance.Tensor(), Scale: n.in(1).Tensor(),
		Bias: n.in(2).Tensor(), Epsilon: n.epsilon().T,
	}).Y)
}

// loss is the negative log likelihood of the second input, weighted by the third.
func (n *node) loss(logs *compose.Value) *compose.Value {
	labels, ignored := n.in(1), (*compose.Value)(nil)
	if n.has("ignore_index") {
		ignored = labels.Equal(n.integer("ignore_index", 0))
		labels = labels.Unless(ignored, 0)
	}
	labels = n.checked(labels, logs.NeedRank(2, compose.MaxRank).Dims[1])
	weights := logs.Operand(1).Expand(labels.Dims)
	if n.optional(2) != nil {
		weights = n.in(2).NeedRank(1, 1).Gather(0, labels)
	}
	losses := logs.Pick(1, labels.Insert(1)).Drop(1).Mul(weights).Neg()
	if ignored != nil {
		losses, weights = losses.Unless(ignored, 0), weights.Unless(ignored, 0)
	}
	every := labels.AxesOrAll(nil)
	switch n.choice("reduction", "mean", "sum", "none") {
	case "mean":
		return losses.Sum(every...).Div(weights.Sum(every...)).Reshape()
	case "sum":
		return losses.Sum(every...).Reshape()
	}
	return losses
}
