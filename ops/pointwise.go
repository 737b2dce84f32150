package ops

import (
	"fmt"
	"slices"

	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// PointwiseMode selects a pointwise function. Its values are hipDNN's numbers.
type PointwiseMode uint8

// The pointwise modes. One that ends in Bwd takes the gradient, and then the forward function's input.
const (
	ModeAbs PointwiseMode = iota + 1
	ModeAdd
	ModeAddSquare    // a + b²
	ModeBinarySelect // in2 ? in0 : in1
	ModeCeil
	ModeCmpEq
	ModeCmpGe
	ModeCmpGt
	ModeCmpLe
	ModeCmpLt
	ModeCmpNeq
	ModeDiv
	ModeELUBwd
	ModeELU
	ModeErf
	ModeExp
	ModeFloor
	ModeGELUTanhBwd
	ModeGELUTanh
	ModeGELUBwd
	ModeGELU
	ModeGenIndex // the coordinate along Axis
	ModeIdentity
	ModeLog
	ModeLogicalAnd
	ModeLogicalNot
	ModeLogicalOr
	ModeMax
	ModeMin
	ModeMul
	ModeNeg
	ModeReciprocal
	ModeReLUBwd
	ModeReLU
	ModeRsqrt
	ModeSigmoidBwd
	ModeSigmoid
	ModeSin
	ModeSoftplusBwd
	ModeSoftplus
	ModeSqrt
	ModeSub
	ModeSwishBwd
	ModeSwish
	ModeTan
	ModeTanhBwd
	ModeTanh
)

// Arity returns the number of inputs that the mode takes, or 0 if there is no such mode.
func (m PointwiseMode) Arity() int { return pointwiseModes[m].arity }

// String returns hipDNN's name for the mode, or nothing if there is no such mode.
func (m PointwiseMode) String() string { return pointwiseModes[m].name }

func (p *PointwiseOp) String() string {
	if p.Mode.Arity() == 0 {
		return "pointwise"
	}
	return p.Mode.String()
}

func (p *PointwiseOp) inputs() []*Tensor { return []*Tensor{p.In0, p.In1, p.In2}[:p.Mode.Arity()] }

func (p *PointwiseOp) infer() error {
	given := []*Tensor{p.In0, p.In1, p.In2}
	switch arity := p.Mode.Arity(); {
	case arity == 0:
		return fmt.Errorf("%w: there is no pointwise mode %d", ErrInvalid, p.Mode)
	case slices.Contains(given[:arity], nil) ||
		slices.ContainsFunc(given[arity:], func(t *Tensor) bool { return t != nil }):
		return fmt.Errorf("%w: %v takes %d inputs, from in_0 on", ErrInvalid, p.Mode, arity)
	}
	if len(p.Out.Dims) == 0 {
		p.Out.Dims = dim.OfAll(commonDims(p.inputs()))
	}
	for _, x := range p.inputs() {
		if !broadcasts(x, p.Out.shape()) {
			return fmt.Errorf("%w: %v does not broadcast to %v; counted from the last, each dim must be equal or 1",
				ErrShape, x, p.Out.shape())
		}
	}
	if p.Mode == ModeGenIndex && (p.Axis == nil || *p.Axis < 0 || *p.Axis >= len(p.Out.Dims)) {
		return fmt.Errorf("%w: gen_index needs an axis from 0 to %d", ErrInvalid, len(p.Out.Dims)-1)
	}
	return nil
}

// commonDims returns the longest length of each axis, counted from the last.
func commonDims(tensors []*Tensor) []index.Dim {
	var dims []index.Dim
	for _, x := range tensors {
		for len(dims) < len(x.Dims) {
			dims = slices.Insert(dims, 0, index.One)
		}
		tail := dims[len(dims)-len(x.Dims):]
		for axis, n := range x.shape() {
			if tail[axis] == index.One || n != index.One && n.Most() > tail[axis].Most() {
				tail[axis] = n
			}
		}
	}
	return dims
}

func broadcasts(x *Tensor, dims []index.Dim) bool {
	for back := 1; back <= len(x.Dims); back++ {
		if n := x.shape()[len(x.Dims)-back]; n != index.One && (back > len(dims) || n != dims[len(dims)-back]) {
			return false
		}
	}
	return true
}

// Pointwise applies any mode. To set its parameters, use [PointwiseWith].
func Pointwise(mode PointwiseMode, args ...*Tensor) *Tensor {
	return PointwiseWith(PointwiseOp{Mode: mode}, args...)
}

// PointwiseWith applies the mode and parameters of op to the arguments.
func PointwiseWith(op PointwiseOp, args ...*Tensor) *Tensor {
	if len(args) > 3 {
		graphOf(args...).fail(fmt.Errorf("%w: %v takes %d inputs, not %d", ErrInvalid, &op, op.Mode.Arity(), len(args)))
	}
	var in [3]*Tensor
	copy(in[:], args)
	op.In0, op.In1, op.In2, op.Out = in[0], in[1], in[2], &Tensor{}
	out := build(&op)
	switch domain := pointwiseModes[op.Mode].domain; {
	case op.Mode == ModeGenIndex:
		out.Type = tensor.I32
	case domain == truths, op.Mode.compares():
		out.Type = tensor.Bool
	case domain == reals && out.Type == tensor.I32:
		out.Type = 0
	case domain == reals && out.Type == tensor.I64:
		out.Type = tensor.F64
	}
	return out
}

// Add returns a + b.
func Add(a, b *Tensor) *Tensor { return Pointwise(ModeAdd, a, b) }

// Sub returns a - b.
func Sub(a, b *Tensor) *Tensor { return Pointwise(ModeSub, a, b) }

// Mul returns a * b.
func Mul(a, b *Tensor) *Tensor { return Pointwise(ModeMul, a, b) }

// Div returns a / b.
func Div(a, b *Tensor) *Tensor { return Pointwise(ModeDiv, a, b) }

// Max returns the greater of a and b.
func Max(a, b *Tensor) *Tensor { return Pointwise(ModeMax, a, b) }

// Min returns the lesser of a and b.
func Min(a, b *Tensor) *Tensor { return Pointwise(ModeMin, a, b) }

// Less returns a < b.
func Less(a, b *Tensor) *Tensor { return Pointwise(ModeCmpLt, a, b) }

// Where returns a where the condition is not zero, and b elsewhere.
func Where(condition, a, b *Tensor) *Tensor { return Pointwise(ModeBinarySelect, a, b, condition) }

// Exp returns e to the power x.
func Exp(x *Tensor) *Tensor { return Pointwise(ModeExp, x) }

// Log returns the natural logarithm.
func Log(x *Tensor) *Tensor { return Pointwise(ModeLog, x) }

// Sqrt returns the square root.
func Sqrt(x *Tensor) *Tensor { return Pointwise(ModeSqrt, x) }

// Rsqrt returns 1 / sqrt(x).
func Rsqrt(x *Tensor) *Tensor { return Pointwise(ModeRsqrt, x) }

// Tanh returns the hyperbolic tangent.
func Tanh(x *Tensor) *Tensor { return Pointwise(ModeTanh, x) }

// Sigmoid returns 1 / (1 + exp(-x)).
func Sigmoid(x *Tensor) *Tensor { return Pointwise(ModeSigmoid, x) }

// ReLU returns max(x, 0).
func ReLU(x *Tensor) *Tensor { return Pointwise(ModeReLU, x) }

// GELU returns x times the normal distribution function of x.
func GELU(x *Tensor) *Tensor { return Pointwise(ModeGELU, x) }

// Swish returns x * sigmoid(x).
func Swish(x *Tensor) *Tensor { return Pointwise(ModeSwish, x) }

// Cast converts x to another type, as [tensor.Type.Round] does.
func Cast(x *Tensor, t tensor.Type) *Tensor { return Pointwise(ModeIdentity, x).As(t) }

// Index returns each element's coordinate along an axis of x.
func Index(x *Tensor, axis int) *Tensor {
	return PointwiseWith(PointwiseOp{Mode: ModeGenIndex, Axis: &axis}, x)
}
