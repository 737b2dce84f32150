package aten

import (
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
)

var norms = map[string]operator{
	"aten.native_layer_norm": layerNorm, "aten.native_layer_norm_backward": layerNormBackward,
	"aten._native_batch_norm_legit": batchNorm, "aten._native_batch_norm_legit_functional": batchNorm,
	"aten._native_batch_norm_legit_no_training": batchNorm, "aten.native_batch_norm_backward": batchNormBackward,
}

// parameter returns an optional scale or bias, or else one of some dims that changes nothing.
func (n *node) parameter(name string, neutral float64, dims ...int) *compose.Value {
	if n.has(name) {
		return n.tensor(name)
	}
	return n.tensor("input").Operand(neutral).Expand(dims)
}

// statistic returns an optional result of a norm, in a type that is wide enough for x.
func statistic(x *compose.Value) *ops.Tensor { return new(ops.Tensor).As(wide(x.Kind)) }

func (n *node) epsilon() *compose.Value { return n.tensor("input").Operand(n.real("eps", 0)) }

func layerNorm(n *node) []*compose.Value {
	x, dims := n.tensor("input"), n.sizes("normalized_shape")
	op := &ops.LayerNormOp{
		X: x.Tensor(), Scale: n.parameter("weight", 1, dims...).T, Bias: n.parameter("bias", 0, dims...).T,
		Epsilon: n.epsilon().T, NormalizedDims: len(dims),
	}
	if n.wants(1) || n.wants(2) {
		op.Mean, op.InvVariance = statistic(x), statistic(x)
	}
	ops.Apply(op)
	return n.results(op.Y, op.Mean, op.InvVariance)
}

func layerNormBackward(n *node) []*compose.Value {
	dims := n.sizes("normalized_shape")
	n.ignore("bias", "output_mask")
	op := ops.Apply(&ops.LayerNormBackwardOp{
		DY: n.held("grad_out"), X: n.held("input"), Scale: n.parameter("weight", 1, dims...).T,
		Mean: n.held("mean"), InvVariance: n.held("rstd"), NormalizedDims: len(dims),
	})
	return n.results(op.DX, op.DScale, op.DBias)
}

// batchNorm gives the result, the mean and the inverse deviation that it has used, and the next running statistics.
func batchNorm(n *node) []*compose.Value {
	x := n.tensor("input")
	scale, bias := n.parameter("weight", 1, x.Dims[1]), n.parameter("bias", 0, x.Dims[1])
	mean, variance, momentum := n.optional("running_mean"), n.optional("running_var"), n.real("momentum", 0)
	if !n.flag("training") {
		mean, variance = n.tensor("running_mean"), n.tensor("running_var")
		y := ops.Apply(&ops.BatchNormVarianceOp{
			X: x.Tensor(), Mean: mean.T, Variance: variance.T, Scale: scale.T, Bias: bias.T, Epsilon: n.epsilon().T,
		}).Y
		return append(n.results(y), mean, variance.Add(n.epsilon()).Do(ops.ModeRsqrt), mean, variance)
	}
	op := &ops.BatchNormOp{
		X: x.Tensor(), Scale: scale.T, Bias: bias.T, Epsilon: n.epsilon().T,
		Mean: statistic(x), InvVariance: statistic(x),
	}
	if mean != nil {
		op.PrevRunningMean, op.PrevRunningVariance, op.Momentum = mean.T, variance.T, x.Operand(momentum).T
		op.NextRunningMean, op.NextRunningVariance = statistic(x), statistic(x)
	}
	ops.Apply(op)
	return n.results(op.Y, op.Mean, op.InvVariance, op.NextRunningMean, op.NextRunningVariance)
}

func batchNormBackward(n *node) []*compose.Value {
	dy, x := n.tensor("grad_out"), n.tensor("input")
	scale := n.parameter("weight", 1, x.Dims[1])
	n.ignore("running_mean", "running_var", "save_mean", "save_invstd", "eps", "output_mask")
	if n.flag("train") {
		op := ops.Apply(&ops.BatchNormBackwardOp{
			DY: dy.Tensor(), X: x.T, Scale: scale.T, Mean: n.held("save_mean"), InvVariance: n.held("save_invstd"),
		})
		return n.results(op.DX, op.DScale, op.DBias)
	}
	axes := compose.Others(x.Rank(), 1)
	inverse := n.tensor("running_var").Add(n.epsilon()).Do(ops.ModeRsqrt).Beside(x, 1)
	normalised := x.Sub(n.tensor("running_mean").Beside(x, 1)).Mul(inverse)
	return []*compose.Value{
		n.fitted(0, dy.Mul(inverse.Mul(scale.Beside(x, 1)))),
		n.fitted(1, dy.Mul(normalised).Sum(axes...)),
		n.fitted(2, dy.Sum(axes...)),
	}
}
