package ops

import (
	"cmp"
	"fmt"
	"slices"
)

// LayerNormOp normalises the last NormalizedDims axes by their mean and biased variance. If that count
// is 0, it covers the axes that Scale spans.
type LayerNormOp struct {
	X              *Tensor   `in:"x"`
	Scale          *Tensor   `in:"scale"`
	Bias           *Tensor   `in:"bias"`
	Epsilon        *Tensor   `in:"epsilon"`
	Y              *Tensor   `out:"y"`
	NormalizedDims int       `attr:"normalized_dim_count,optional"`
	Mean           *Tensor   `out:"mean,optional"`
	InvVariance    *Tensor   `out:"inv_variance,optional"`
	Phase          NormPhase `attr:"forward_phase,optional"`
}

// LayerNormBackwardOp gives the gradients of [LayerNormOp]. Without saved statistics it computes them
// again, with Epsilon or else 1e-5.
type LayerNormBackwardOp struct {
	DY             *Tensor `in:"dy"`
	X              *Tensor `in:"x"`
	Scale          *Tensor `in:"scale"`
	Mean           *Tensor `in:"mean,optional"`
	InvVariance    *Tensor `in:"inv_variance,optional"`
	Epsilon        *Tensor `in:"epsilon,optional"`
	DX             *Tensor `out:"dx"`
	DScale         *Tensor `out:"dscale"`
	DBias          *Tensor `out:"dbias"`
	NormalizedDims int     `attr:"normalized_dim_count,optional"`
}

// RMSNormOp computes X / sqrt(mean(X²) + Epsilon) * Scale + Bias, over the trailing axes that Scale spans.
type RMSNormOp struct {
	X       *Tensor   `in:"x"`
	Scale   *Tensor   `in:"scale"`
	Epsilon *Tensor   `in:"epsilon"`
	Y       *Tensor   `out:"y"`
	Bias    *Tensor   `in:"bias,optional"`
	InvRMS  *Tensor   `out:"inv_rms,optional"`
	Phase   NormPhase `attr:"forward_phase,optional"`
}

// RMSNormBackwardOp gives the gradients of [RMSNormOp].
type RMSNormBackwardOp struct {
	DY     *Tensor `in:"dy"`
	X      *Tensor `in:"x"`
	Scale  *Tensor `in:"scale"`
	InvRMS *Tensor `in:"inv_rms"`
	DX     *Tensor `out:"dx"`
	DScale *Tensor `out:"dscale"`
	DBias  *Tensor `out:"dbias,optional"`
}

func (*LayerNormOp) String() string         { return "layernorm" }
func (*LayerNormBackwardOp) String() string { return "layernorm_backward" }
func (*RMSNormOp) String() string           { return "rmsnorm" }
func (*RMSNormBackwardOp) String() string   { return "rmsnorm_backward" }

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
	return len(scale.Dims) - slices.IndexFunc(scale.Dims, func(n int) bool { return n > 1 })
}

// checkTrailing checks a norm over the last count axes, with its statistics and parameters.
func checkTrailing(x *Tensor, count int, statistics, parameters []*Tensor) error {
	if count < 1 || count > len(x.Dims) {
		return fmt.Errorf("%w: it would normalise %d axes, but the data has %d", ErrShape, count, len(x.Dims))
	}
	shape := trailing(x.Dims, count)
	return cmp.Or(fit(shape.statistics, statistics...), fit(shape.parameters, parameters...))
}

func (o *LayerNormOp) infer() error {
	o.NormalizedDims = cmp.Or(o.NormalizedDims, spanned(o.Scale))
	return cmp.Or(
		checkTrailing(o.X, o.NormalizedDims, []*Tensor{o.Mean, o.InvVariance}, []*Tensor{o.Scale, o.Bias}),
		o.Y.setDims(o.X.Dims), fit([]int{1}, o.Epsilon),
	)
}

func (o *LayerNormBackwardOp) infer() error {
	o.NormalizedDims = cmp.Or(o.NormalizedDims, spanned(o.Scale))
	return cmp.Or(
		together("mean and inv_variance", o.Mean, o.InvVariance), sameDims(o.X.Dims, o.DY, o.DX), fit([]int{1}, o.Epsilon),
		checkTrailing(o.X, o.NormalizedDims, []*Tensor{o.Mean, o.InvVariance}, []*Tensor{o.Scale, o.DScale, o.DBias}),
	)
}

func (o *RMSNormOp) infer() error {
	return cmp.Or(checkTrailing(o.X, spanned(o.Scale), []*Tensor{o.InvRMS}, []*Tensor{o.Scale, o.Bias}), o.Y.setDims(o.X.Dims), fit([]int{1}, o.Epsilon))
}

func (o *RMSNormBackwardOp) infer() error {
	return cmp.Or(checkTrailing(o.X, spanned(o.Scale), []*Tensor{o.InvRMS}, []*Tensor{o.Scale, o.DScale, o.DBias}), sameDims(o.X.Dims, o.DY, o.DX))
}

func (o *LayerNormOp) lower(l *lowering) {
	n := l.norm(trailing(o.X.Dims, o.NormalizedDims))
	x := n.in(o.X, n.data)
	mean, inverse := n.saved(x, nil, nil, o.Epsilon)
	n.out(o.Y, n.affine(n.normalise(x, mean, inverse), o.Scale, o.Bias))
	n.out(o.Mean, mean)
	n.out(o.InvVariance, inverse)
}

func (o *LayerNormBackwardOp) lower(l *lowering) {
	n := l.norm(trailing(o.X.Dims, o.NormalizedDims))
	x := n.in(o.X, n.data)
	mean, inverse := n.saved(x, o.Mean, o.InvVariance, o.Epsilon)
	n.backward(n.in(o.DY, n.data), x, mean, inverse, o.Scale, o.DX, o.DScale, o.DBias)
}

func (o *RMSNormOp) lower(l *lowering) {
	n := l.norm(trailing(o.X.Dims, spanned(o.Scale)))
	x := n.in(o.X, n.data)
	inverse := n.invert(n.mean(n.mul(x, x)), o.Epsilon)
	n.out(o.Y, n.affine(n.normalise(x, nil, inverse), o.Scale, o.Bias))
	n.out(o.InvRMS, inverse)
}

func (o *RMSNormBackwardOp) lower(l *lowering) {
	n := l.norm(trailing(o.X.Dims, spanned(o.Scale)))
	n.backward(n.in(o.DY, n.data), n.in(o.X, n.data), nil, n.in(o.InvRMS, n.statistics), o.Scale, o.DX, o.DScale, o.DBias)
}
