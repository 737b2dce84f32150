package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var norms = map[string]operator{
	"BatchNormalization": {9, batchNorm},
	"LayerNormalization": {1, layerNorm},
	"RMSNormalization": {23, func(n *node) *value {
		x := n.in(0)
		scale, rest := n.trailing(n.in(1), 1)
		n.ignore("stash_type")
		y := n.shaped(ops.Apply(&ops.RMSNormOp{X: x.tensor(), Scale: scale.t, Epsilon: n.epsilon().t}).Y)
		if rest != nil {
			y = y.mul(rest)
		}
		return y.result(n.in(1).kind)
	}},
	"InstanceNormalization": {6, func(n *node) *value {
		x := n.in(0)
		return x.standardised(n.epsilon(), spatial(x)...).mul(n.in(1).beside(x, 1)).biased(n.in(2))
	}},
	"GroupNormalization": {18, func(n *node) *value {
		x, groups := n.in(0).needRank(2, maxRank-1), n.count("num_groups")
		n.ignore("stash_type")
		x = x.split(1, groups, x.static(1)/groups)
		parameter := func(v *value) *value { // for each group before opset 21, and then for each channel
			return v.reshape(append([]int{groups, v.size() / groups}, ones(x.rank()-3)...)...)
		}
		return x.standardised(n.epsilon(), num.Range(2, x.rank())...).mul(parameter(n.in(1))).add(parameter(n.in(2))).
			merge(1, 3)
	}},
	"MeanVarianceNormalization": {9, func(n *node) *value {
		axes := n.attribute("axes").ints
		if len(axes) == 0 {
			axes = []int{0, 2, 3}
		}
		axes = n.in(0).axesOrAll(axes)
		centred := n.in(0).sub(n.in(0).mean(axes...))
		return centred.div(centred.square().mean(axes...).sqrt().add(1e-9))
	}},
	"LpNormalization": {1, func(n *node) *value {
		length := n.in(0).norm(n.integer("p", 2), n.axis(-1))
		return n.in(0).div(length).unless(length.equal(0), 0)
	}},
	"Softmax":    {13, func(n *node) *value { return n.in(0).softmax(n.axis(-1)) }},
	"LogSoftmax": {13, func(n *node) *value { return n.in(0).logSoftmax(n.axis(-1)) }},

	"NegativeLogLikelihoodLoss": {12, func(n *node) *value { return n.loss(n.in(0)) }},
	"SoftmaxCrossEntropyLoss": {12, func(n *node) *value {
		logs := n.in(0).needRank(2, maxRank).logSoftmax(1)
		loss := n.loss(logs).to(n.in(0).kind)
		n.set(1, logs)
		return loss
	}},
}

func (n *node) epsilon() *value { return n.scalar(tensor.F32, n.real("epsilon", 1e-5)) }

func (v *value) standardised(epsilon *value, axes ...int) *value {
	centred := v.sub(v.mean(axes...))
	return centred.mul(centred.square().mean(axes...).add(epsilon).do(ops.ModeRsqrt))
}

func (v *value) softmax(axis int) *value {
	if axis == v.rank()-1 && !v.empty() {
		return v.shaped(ops.Softmax(v.t))
	}
	weights := v.sub(v.maximum(axis)).exp()
	return weights.div(weights.sum(axis))
}

func (v *value) logSoftmax(axis int) *value {
	shifted := v.sub(v.maximum(axis))
	return shifted.sub(shifted.exp().sum(axis).log())
}

// trailing returns a parameter over the normalised axes. If it spans others, a neutral one takes its place, and it is
// the rest.
func (n *node) trailing(v *value, neutral float64) (parameter, rest *value) {
	x := n.in(0)
	dims := x.dims[n.axis(-1):]
	if v != nil {
		need(slices.Equal(broadcast(x.dims, v.dims), x.dims), "the parameter %v must broadcast to %v", v.dims, x.dims)
	}
	if v == nil || dim.Product(broadcast(dims, v.dims)...) != dim.Product(dims...) {
		return x.operand(neutral).expand(dims), v
	}
	return v.expand(dims).reshape(dims...), nil
}

func layerNorm(n *node) *value {
	x := n.in(0)
	scale, lateScale := n.trailing(n.in(1), 1)
	bias, lateBias := n.trailing(n.optional(2), 0)
	if lateScale != nil {
		bias, _ = n.trailing(nil, 0)
		lateBias = n.optional(2)
	}
	op := &ops.LayerNormOp{
		X: x.tensor(), Scale: scale.t, Bias: bias.t, Epsilon: n.epsilon().t, NormalizedDims: scale.rank(),
	}
	if n.wants(1) || n.wants(2) {
		op.Mean, op.InvVariance = &ops.Tensor{}, &ops.Tensor{}
	}
	ops.Apply(op)
	if stash := kind(n.integer("stash_type", 1)); op.Mean != nil {
		n.set(1, n.shaped(op.Mean).to(stash))
		n.set(2, n.shaped(op.InvVariance).to(stash))
	}
	y := n.shaped(op.Y)
	if lateScale != nil {
		y = y.mul(lateScale)
	}
	if lateBias != nil {
		y = y.add(lateBias)
	}
	return y
}

func batchNorm(n *node) *value {
	x, momentum := n.in(0).needRank(2, maxRank), n.real("momentum", 0.9)
	mean, variance := n.in(3), n.in(4)
	if n.flag("training_mode") {
		axes := others(x.rank(), 1)
		mean = x.mean(axes...)
		variance = x.sub(mean).square().mean(axes...)
		for i, batch := range []*value{mean, variance} {
			n.set(1+i, n.in(3+i).mul(momentum).add(batch.reshape(x.dims[1]).mul(1-momentum)).result(n.in(3+i).kind))
		}
	}
	return n.shaped(ops.Apply(&ops.BatchNormVarianceOp{
		X: x.tensor(), Mean: mean.tensor(), Variance: variance.tensor(), Scale: n.in(1).tensor(),
		Bias: n.in(2).tensor(), Epsilon: n.epsilon().t,
	}).Y)
}

// loss is the negative log likelihood of the second input, weighted by the third.
func (n *node) loss(logs *value) *value {
	labels, ignored := n.in(1), (*value)(nil)
	if n.has("ignore_index") {
		ignored = labels.equal(n.integer("ignore_index", 0))
		labels = labels.unless(ignored, 0)
	}
	labels = n.checked(labels, logs.needRank(2, maxRank).dims[1])
	weights := logs.operand(1).expand(labels.dims)
	if n.optional(2) != nil {
		weights = n.in(2).needRank(1, 1).gather(0, labels)
	}
	losses := logs.pick(1, labels.insert(1)).drop(1).mul(weights).neg()
	if ignored != nil {
		losses, weights = losses.unless(ignored, 0), weights.unless(ignored, 0)
	}
	every := labels.axesOrAll(nil)
	switch n.choice("reduction", "mean", "sum", "none") {
	case "mean":
		return losses.sum(every...).div(weights.sum(every...)).reshape()
	case "sum":
		return losses.sum(every...).reshape()
	}
	return losses
}
