package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor/index"
)

func perChannel(x *Tensor) normShape {
	dims := slices.Repeat(index.Dims(1), len(x.Dims))
	dims[1] = x.shape()[1]
	return normShape{x.shape(), dims, dims}
}

// checkBatchNorm checks the data, and the tensors that hold one value for each channel.
func checkBatchNorm(x, y *Tensor, peers []int, others ...*Tensor) error {
	switch {
	case len(peers) > 0:
		return fmt.Errorf("%w: peer_stats, which share statistics between GPUs", ErrUnsupported)
	case len(x.Dims) < 2:
		return fmt.Errorf("%w: the data needs at least the dims N and C", ErrShape)
	}
	return cmp.Or(y.setDims(x.shape()), fit(perChannel(x).statistics, others...))
}

func (b *BatchNormInferenceOp) infer() error {
	return checkBatchNorm(b.X, b.Y, nil, b.Mean, b.InvVariance, b.Scale, b.Bias)
}

func (b *BatchNormVarianceOp) infer() error {
	return cmp.Or(checkBatchNorm(b.X, b.Y, nil, b.Mean, b.Variance, b.Scale, b.Bias), fit(index.Dims(1), b.Epsilon))
}

func (b *BatchNormOp) infer() error {
	running := []*Tensor{b.PrevRunningMean, b.PrevRunningVariance, b.NextRunningMean, b.NextRunningVariance}
	if b.PrevRunningMean != nil && b.Momentum == nil {
		return fmt.Errorf("%w: running statistics need a momentum", ErrInvalid)
	}
	return cmp.Or(
		together("the previous and next running means and variances", running...),
		checkBatchNorm(b.X, b.Y, b.PeerStats, append(running, b.Scale, b.Bias, b.Mean, b.InvVariance)...),
		fit(index.Dims(1), b.Epsilon, b.Momentum),
	)
}

func (b *BatchNormBackwardOp) infer() error {
	return cmp.Or(
		together("mean and inv_variance", b.Mean, b.InvVariance), sameDims(b.X.shape(), b.DY),
		checkBatchNorm(b.X, b.DX, b.PeerStats, b.Mean, b.InvVariance, b.Scale, b.DScale, b.DBias),
	)
}

func (b *BatchNormInferenceOp) lower(l *lowering) {
	n := l.norm(perChannel(b.X))
	n.out(b.Y, n.affine(n.normalise(n.in(b.X, n.data), n.in(b.Mean, n.statistics), n.in(b.InvVariance, n.statistics)),
		b.Scale, b.Bias))
}

func (b *BatchNormVarianceOp) lower(l *lowering) {
	n := l.norm(perChannel(b.X))
	inverse := n.invert(n.in(b.Variance, n.statistics), b.Epsilon)
	n.out(b.Y, n.affine(n.normalise(n.in(b.X, n.data), n.in(b.Mean, n.statistics), inverse), b.Scale, b.Bias))
}

func (b *BatchNormOp) lower(l *lowering) {
	n := l.norm(perChannel(b.X))
	x := n.in(b.X, n.data)
	mean, variance := n.moments(x)
	inverse := n.invert(variance, b.Epsilon)
	n.out(b.Y, n.affine(n.normalise(x, mean, inverse), b.Scale, b.Bias))
	n.out(b.Mean, mean)
	n.out(b.InvVariance, inverse)
	if b.PrevRunningMean == nil {
		return
	}
	each, momentum := formula{l.Func, n.kind, n.statistics}, n.scalar(b.Momentum)
	blend := func(old *Tensor, fresh *ir.Node) *ir.Node {
		return each.add(each.mul(each.sub(each.num(1), momentum), n.in(old, n.statistics)), each.mul(momentum, fresh))
	}
	n.out(b.NextRunningMean, blend(b.PrevRunningMean, mean))
	n.out(b.NextRunningVariance,
		blend(b.PrevRunningVariance, each.unbiased(variance, reducedCount(n.data, n.statistics))))
}

// unbiased applies Bessel's correction to the variance of so many samples.
func (f formula) unbiased(variance *ir.Node, count index.Dim) *ir.Node {
	if k, isConst := count.Constant(); isConst {
		return f.scale(variance, float64(k)/float64(max(k-1, 1)))
	}
	return f.mul(variance, f.div(f.size(count), f.size(count.Plus(-1).Max(index.One))))
}

// lower uses the scale being constant in a channel: the two sums that it needs are the parameters' gradients.
func (b *BatchNormBackwardOp) lower(l *lowering) {
	n := l.norm(perChannel(b.X))
	dy, x, count := n.in(b.DY, n.data), n.in(b.X, n.data), reducedCount(n.data, n.statistics)
	mean, inverse := n.saved(x, b.Mean, b.InvVariance, nil)
	unit := n.normalise(x, mean, inverse)
	dScale, dBias := n.reduce(ir.OpAdd, n.mul(dy, unit), n.parameters), n.reduce(ir.OpAdd, dy, n.parameters)
	inner := n.sub(n.sub(dy, n.mul(unit, n.spread(n.divide(dScale, count)))), n.spread(n.divide(dBias, count)))
	n.out(b.DX, n.mul(inner, n.spread(n.mul(inverse, n.in(b.Scale, n.parameters)))))
	n.out(b.DScale, dScale)
	n.out(b.DBias, dBias)
}
