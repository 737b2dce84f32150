package verify

import (
	"math"
	"slices"

	"hipdnn/ops"
)

// norm holds the data of a norm, and the dims of its statistics and parameters at the same rank.
type norm struct {
	algebra
	x                      *values
	statistics, parameters []int
}

func (e *evaluation) batchNorm(x *ops.Tensor) norm {
	return norm{e.algebra(), e.tensors[x], keeping(x.Dims, 1, 2), keeping(x.Dims, 1, 2)}
}

func (e *evaluation) lastAxes(x *ops.Tensor, count int) norm {
	rank := len(x.Dims)
	return norm{e.algebra(), e.tensors[x], keeping(x.Dims, 0, rank-count), keeping(x.Dims, rank-count, rank)}
}

func (e *evaluation) rmsNorm(x, scale *ops.Tensor) norm {
	dims := scale.Dims
	for len(dims) > 1 && dims[0] == 1 {
		dims = dims[1:]
	}
	return e.lastAxes(x, len(dims))
}

func (n norm) moments() (mean, variance *values) {
	mean = n.mean(n.x, n.statistics)
	centred := n.sub(n.x, mean)
	return mean, n.mean(n.mul(centred, centred), n.statistics)
}

// inverse returns 1 / sqrt(variance + epsilon). No error can make a variance negative.
func (n norm) inverse(variance *values, epsilon *ops.Tensor) *values {
	e := n.number(1e-5)
	if epsilon != nil {
		e = n.in(epsilon, []int{1})
	}
	sum := n.add(variance, e)
	least := max(e.at(0).value-e.at(0).bound, 0)
	return n.evaluation.fill(sum.dims, stepCost+sum.cost, func(i int) bounded {
		b := sum.at(i)
		root := 1 / math.Sqrt(b.value)
		bound := max(distance(1/math.Sqrt(max(b.value-b.bound, min(least, b.value))), root),
			distance(1/math.Sqrt(b.value+b.bound), root))
		if math.IsInf(b.bound, 1) { // it may be NaN
			bound = b.bound
		}
		return n.arithmetic.result(within(root, bound), libraryRoundings, root+bound)
	})
}

// saved returns the statistics that are given, or else those of the data.
func (n norm) saved(mean, inverse, epsilon *ops.Tensor) (*values, *values) {
	if mean != nil {
		return n.in(mean, n.statistics), n.in(inverse, n.statistics)
	}
	m, variance := n.moments()
	return m, n.inverse(variance, epsilon)
}

// unit normalises the data. An RMS norm has no mean.
func (n norm) unit(mean, inverse *values) *values {
	if mean == nil {
		return n.mul(n.x, inverse)
	}
	return n.mul(n.sub(n.x, mean), inverse)
}

func (n norm) forward(mean, inverse *values, scale, bias, y *ops.Tensor) {
	v := n.mul(n.unit(mean, inverse), n.in(scale, n.parameters))
	if bias != nil {
		v = n.add(v, n.in(bias, n.parameters))
	}
	n.out(y, v)
}

// backward follows dx = inverse * (g - unit * mean(g * unit) - mean(g)), where g = dy * scale.
func (n norm) backward(mean, inverse *values, dY, scale, dX, dScale, dBias *ops.Tensor) {
	unit, dy := n.unit(mean, inverse), n.evaluation.tensors[dY]
	g := n.mul(dy, n.in(scale, n.parameters))
	inner := n.sub(g, n.mul(unit, n.mean(n.mul(g, unit), n.statistics)))
	if mean != nil {
		inner = n.sub(inner, n.mean(g, n.statistics))
	}
	n.out(dX, n.mul(inner, inverse))
	n.out(dScale, n.sum(n.mul(dy, unit), n.parameters))
	n.out(dBias, n.sum(dy, n.parameters))
}

func (e *evaluation) trainBatchNorm(op *ops.BatchNormOp) {
	n := e.batchNorm(op.X)
	mean, variance := n.moments()
	inverse := n.inverse(variance, op.Epsilon)
	n.forward(mean, inverse, op.Scale, op.Bias, op.Y)
	n.out(op.Mean, mean)
	n.out(op.InvVariance, inverse)
	if op.PrevRunningMean != nil {
		momentum, count := n.in(op.Momentum, []int{1}), n.x.count(n.statistics)
		blend := func(old *ops.Tensor, fresh *values) *values {
			return n.add(n.mul(n.sub(n.number(1), momentum), n.in(old, n.statistics)), n.mul(momentum, fresh))
		}
		n.out(op.NextRunningMean, blend(op.PrevRunningMean, mean))
		n.out(op.NextRunningVariance, blend(op.PrevRunningVariance, n.mul(variance, n.number(count/max(count-1, 1)))))
	}
}

// normalise evaluates a norm, and reports whether the node is one.
func (e *evaluation) normalise() bool {
	switch op := e.node.Op.(type) {
	case *ops.BatchNormOp:
		e.trainBatchNorm(op)
	case *ops.BatchNormInferenceOp:
		n := e.batchNorm(op.X)
		n.forward(n.in(op.Mean, n.statistics), n.in(op.InvVariance, n.statistics), op.Scale, op.Bias, op.Y)
	case *ops.BatchNormVarianceOp:
		n := e.batchNorm(op.X)
		n.forward(n.in(op.Mean, n.statistics), n.inverse(n.in(op.Variance, n.statistics), op.Epsilon), op.Scale,
			op.Bias, op.Y)
	case *ops.BatchNormBackwardOp:
		n := e.batchNorm(op.X)
		mean, inverse := n.saved(op.Mean, op.InvVariance, nil)
		n.backward(mean, inverse, op.DY, op.Scale, op.DX, op.DScale, op.DBias)
	case *ops.LayerNormOp:
		n := e.lastAxes(op.X, op.NormalizedDims)
		mean, inverse := n.saved(nil, nil, op.Epsilon)
		n.forward(mean, inverse, op.Scale, op.Bias, op.Y)
		n.out(op.Mean, mean)
		n.out(op.InvVariance, inverse)
	case *ops.LayerNormBackwardOp:
		n := e.lastAxes(op.X, op.NormalizedDims)
		mean, inverse := n.saved(op.Mean, op.InvVariance, op.Epsilon)
		n.backward(mean, inverse, op.DY, op.Scale, op.DX, op.DScale, op.DBias)
	case *ops.RMSNormOp:
		n := e.rmsNorm(op.X, op.Scale)
		inverse := n.inverse(n.mean(n.mul(n.x, n.x), n.statistics), op.Epsilon)
		n.forward(nil, inverse, op.Scale, op.Bias, op.Y)
		n.out(op.InvRMS, inverse)
	case *ops.RMSNormBackwardOp:
		n := e.rmsNorm(op.X, op.Scale)
		n.backward(nil, n.in(op.InvRMS, n.statistics), op.DY, op.Scale, op.DX, op.DScale, op.DBias)
	default:
		return false
	}
	return true
}

func (e *evaluation) softmax(op *ops.SoftmaxOp) {
	n := e.lastAxes(op.P, 1)
	greatest := n.evaluation.reduce(ops.ReduceMax, n.arithmetic, n.x, n.statistics)
	// An error in the maximum scales every weight alike, and so cancels, as long as it is too small to overflow them.
	rowMax := n.evaluation.fill(n.statistics, greatest.cost, func(i int) bounded {
		b := greatest.at(i)
		if b.bound <= 1 {
			b.bound *= 4 * n.arithmetic.epsilon
		}
		return b
	})
	weights := n.apply(ops.ModeExp, n.sub(n.x, rowMax))
	total := n.sum(weights, n.statistics)
	n.out(op.S, n.apply(ops.ModeDiv, weights, total))
	stats := n.add(rowMax, n.apply(ops.ModeLog, total))
	if op.StatsLog2 {
		stats = n.mul(stats, n.number(1/math.Ln2))
	}
	n.out(op.Stats, stats)
}

func (e *evaluation) rope(op *ops.RopeOp) {
	a, x, size := e.algebra(), e.tensors[op.X], op.X.Dims[len(op.X.Dims)-1]
	length := op.Freqs.Dims[len(op.Freqs.Dims)-1]
	offset := size - length
	if op.Offset != nil {
		offset = *op.Offset
	}
	angles := e.tensors[op.Freqs].broadcast(append(slices.Clone(x.dims[:len(x.dims)-1]), length))
	sin, cos, mul, add := functions[ops.ModeSin], library(math.Cos), functions[ops.ModeMul], functions[ops.ModeAdd]
	cos.wave, cos.magnitude = true, func(_, _, _ float64) float64 { return 1 }
	turned := e.fill(x.dims, 5*stepCost+2*e.inputCost(), func(i int) bounded {
		within := i%size - offset
		if within < 0 || within >= length {
			return x.at(i)
		}
		angle, partner := angles(i/size*length+within), bounded{}
		if within < length/2 {
			partner = x.at(i + length/2)
			partner.value = -partner.value
		} else {
			partner = x.at(i - length/2)
		}
		term := func(v bounded, wave *function) bounded {
			return mul.apply(a.arithmetic, v, wave.apply(a.arithmetic, angle, bounded{}))
		}
		return add.apply(a.arithmetic, term(x.at(i), &cos), term(partner, &sin))
	})
	a.out(op.Y, a.mul(turned, a.number(parameter(op.Scale, 1))))
}
