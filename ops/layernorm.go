package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/tensor/index"
)

// LayerNorm normalises the trailing axes that the scale spans.
func LayerNorm(x, scale, bias *Tensor, epsilon float64) *Tensor {
	return Apply(&LayerNormOp{X: x, Scale: scale, Bias: bias, Epsilon: graphOf(x).Scalar(epsilon)}).Y
}

// RMSNorm divides the trailing axes that the scale spans by their root mean square, and scales them.
func RMSNorm(x, scale *Tensor, epsilon float64) *Tensor {
	return Apply(&RMSNormOp{X: x, Scale: scale, Epsilon: graphOf(x).Scalar(epsilon)}).Y
}

// spanned counts the axes of a scale from its first that is longer than 1, and at least its last.
func spanned(scale *Tensor) int {
	if scale.Elements() == 1 {
		return 1
	}
	return len(scale.Dims) - slices.IndexFunc(scale.Dims, func(n int) bool { return n != 1 })
}

// checkTrailing checks a norm over the last count axes, with its statistics and parameters.
func checkTrailing(x *Tensor, count int, statistics, parameters []*Tensor) error {
	if count < 1 || count > len(x.Dims) {
		return fmt.Errorf("%w: it would normalise %d axes, but the data has %d", ErrShape, count, len(x.Dims))
	}
	shape := trailing(x.shape(), count)
	return cmp.Or(fit(shape.statistics, statistics...), fit(shape.parameters, parameters...))
}

func (o *LayerNormOp) infer() error {
	o.NormalizedDims = cmp.Or(o.NormalizedDims, spanned(o.Scale))
	return cmp.Or(
		checkTrailing(o.X, o.NormalizedDims, []*Tensor{o.Mean, o.InvVariance}, []*Tensor{o.Scale, o.Bias}),
		o.Y.setDims(o.X.shape()), fit(index.Dims(1), o.Epsilon),
	)
}

func (o *LayerNormBackwardOp) infer() error {
	o.NormalizedDims = cmp.Or(o.NormalizedDims, spanned(o.Scale))
	return cmp.Or(
		together("mean and inv_variance", o.Mean, o.InvVariance), sameDims(o.X.shape(), o.DY, o.DX), fit(index.Dims(1),
			o.Epsilon),
		checkTrailing(o.X, o.NormalizedDims, []*Tensor{o.Mean, o.InvVariance}, []*Tensor{o.Scale, o.DScale, o.DBias}),
	)
}

func (o *RMSNormOp) infer() error {
	return cmp.Or(checkTrailing(o.X, spanned(o.Scale), []*Tensor{o.InvRMS}, []*Tensor{o.Scale, o.Bias}),
		o.Y.setDims(o.X.shape()), fit(index.Dims(1), o.Epsilon))
}

func (o *RMSNormBackwardOp) infer() error {
	return cmp.Or(checkTrailing(o.X, spanned(o.Scale), []*Tensor{o.InvRMS}, []*Tensor{o.Scale, o.DScale, o.DBias}),
		sameDims(o.X.shape(), o.DY, o.DX))
}

func (o *LayerNormOp) lower(l *lowering) {
	n := l.norm(trailing(o.X.shape(), o.NormalizedDims))
	x := n.in(o.X, n.data)
	mean, inverse := n.saved(x, nil, nil, o.Epsilon)
	n.out(o.Y, n.affine(n.normalise(x, mean, inverse), o.Scale, o.Bias))
	n.out(o.Mean, mean)
	n.out(o.InvVariance, inverse)
}

func (o *LayerNormBackwardOp) lower(l *lowering) {
	n := l.norm(trailing(o.X.shape(), o.NormalizedDims))
	x := n.in(o.X, n.data)
	mean, inverse := n.saved(x, o.Mean, o.InvVariance, o.Epsilon)
	n.backward(n.in(o.DY, n.data), x, mean, inverse, o.Scale, o.DX, o.DScale, o.DBias)
}

func (o *RMSNormOp) lower(l *lowering) {
	n := l.norm(trailing(o.X.shape(), spanned(o.Scale)))
	x := n.in(o.X, n.data)
	inverse := n.invert(n.mean(n.mul(x, x)), o.Epsilon)
	n.out(o.Y, n.affine(n.normalise(x, nil, inverse), o.Scale, o.Bias))
	n.out(o.InvRMS, inverse)
}

func (o *RMSNormBackwardOp) lower(l *lowering) {
	n := l.norm(trailing(o.X.shape(), spanned(o.Scale)))
	n.backward(n.in(o.DY, n.data), n.in(o.X, n.data), nil, n.in(o.InvRMS, n.statistics), o.Scale, o.DX, o.DScale,
		o.DBias)
}
