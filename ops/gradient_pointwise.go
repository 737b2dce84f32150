package ops

import (
	"math"

	"hipdnn/tensor"
)

// backwardModes holds the activations whose gradient is one of hipDNN's modes.
var backwardModes = map[PointwiseMode]PointwiseMode{
	ModeELU: ModeELUBwd, ModeGELU: ModeGELUBwd, ModeGELUTanh: ModeGELUTanhBwd, ModeReLU: ModeReLUBwd,
	ModeSigmoid: ModeSigmoidBwd, ModeSoftplus: ModeSoftplusBwd, ModeSwish: ModeSwishBwd, ModeTanh: ModeTanhBwd,
}

func (d *differentiator) pointwise(op *PointwiseOp, dy *Tensor) error {
	a, b := op.In0, op.In1
	withMode := func(mode PointwiseMode, args ...*Tensor) *Tensor {
		same := *op
		same.Mode = mode
		return PointwiseWith(same, args...)
	}
	switch op.Mode {
	case ModeELUBwd, ModeGELUBwd, ModeGELUTanhBwd, ModeReLUBwd, ModeSigmoidBwd, ModeSoftplusBwd, ModeSwishBwd,
		ModeTanhBwd:
		d.passBroadcast(a, func() *Tensor { return withMode(op.Mode, dy, b) })
		return d.refuse(b)
	case ModeCeil, ModeFloor, ModeGenIndex, ModeLogicalAnd, ModeLogicalNot, ModeLogicalOr, ModeCmpEq, ModeCmpGe,
		ModeCmpGt, ModeCmpLe, ModeCmpLt, ModeCmpNeq:
		return nil
	default:
	}
	if mode, isActivation := backwardModes[op.Mode]; isActivation {
		d.passBroadcast(a, func() *Tensor { return withMode(mode, dy, a) })
	} else if b == nil {
		d.passBroadcast(a, func() *Tensor { return d.unary(op.Mode, a, op.Out, dy) })
	} else {
		d.passBroadcast(a, func() *Tensor { return d.binary(op, dy, false) })
		d.passBroadcast(b, func() *Tensor { return d.binary(op, dy, true) })
	}
	return nil
}

// unary returns the gradient of x, where y is a function of it.
func (d *differentiator) unary(mode PointwiseMode, x, y, dy *Tensor) *Tensor {
	switch mode {
	case ModeAbs:
		return d.timesSign(dy, x)
	case ModeErf:
		return Mul(dy, Mul(Exp(negated(Mul(x, x))), d.constant(2/math.SqrtPi)))
	case ModeExp:
		return Mul(dy, y)
	case ModeLog:
		return Div(dy, x)
	case ModeNeg:
		return negated(dy)
	case ModeReciprocal:
		return negated(Mul(Mul(dy, y), y))
	case ModeRsqrt:
		return Mul(Mul(dy, d.constant(-0.5)), Div(y, x))
	case ModeSin:
		return Mul(dy, Math(FuncCos, x, nil))
	case ModeSqrt:
		return Div(Mul(dy, d.constant(0.5)), y)
	case ModeTan:
		return Mul(dy, Pointwise(ModeAddSquare, d.constant(1), y))
	default: // a conversion
		return dy
	}
}

// binary returns the gradient of an operation's first input or its second, before any sum over a broadcast.
func (d *differentiator) binary(op *PointwiseOp, dy *Tensor, second bool) *Tensor {
	own, other := op.In0, op.In1
	if second {
		own, other = other, own
	}
	switch mode := op.Mode; {
	case mode == ModeSub && second:
		return negated(dy)
	case mode == ModeAddSquare && second:
		return Mul(Mul(dy, d.constant(2)), own)
	case mode == ModeMul:
		return Mul(dy, other)
	case mode == ModeDiv && second:
		return negated(Div(Mul(dy, op.Out), own))
	case mode == ModeDiv:
		return Div(dy, other)
	case mode == ModeBinarySelect && second:
		return Where(op.In2, d.constant(0), dy)
	case mode == ModeBinarySelect:
		return d.onlyWhere(op.In2, dy)
	case mode == ModeMax:
		return d.shareOfTie(dy, equal(own, other), Less(own, other))
	case mode == ModeMin:
		return d.shareOfTie(dy, equal(own, other), Less(other, own))
	}
	return dy
}

// shareOfTie gives each of two equal operands half of the gradient, as PyTorch does.
func (d *differentiator) shareOfTie(dy, ties, loses *Tensor) *Tensor {
	return Where(loses, d.constant(0), Where(ties, Mul(dy, d.constant(0.5)), dy))
}

func (d *differentiator) timesSign(dy, x *Tensor) *Tensor {
	zero := d.constant(0)
	return Where(Less(x, zero), negated(dy), Where(equal(x, zero), zero, dy))
}

func (d *differentiator) math(op *MathOp, dy *Tensor) {
	x := op.A
	switch op.Function {
	case FuncCos:
		d.pass(x, func() *Tensor { return negated(Mul(dy, Pointwise(ModeSin, x))) })
	case FuncExpm1:
		d.pass(x, func() *Tensor { return Mul(dy, Exp(x)) })
	case FuncLog1p:
		d.pass(x, func() *Tensor { return Div(dy, Add(x, d.constant(1))) })
	default: // which gives whole numbers
	}
}

func (d *differentiator) reduction(op *ReductionOp, dy *Tensor) {
	x, y, zero, one := op.In, op.Out, d.constant(0), d.constant(1)
	count := func(holds *Tensor) *Tensor { return sumTo(Where(holds, one, zero), y.Dims) }
	sharedAmong := func(winners *Tensor) *Tensor { return d.onlyWhere(winners, Div(dy, count(winners))) }
	var dx *Tensor
	switch op.Mode {
	case ReduceAdd:
		dx = dy
	case ReduceAvg:
		terms := one
		for axis, length := range x.Dims {
			if length != y.Dims[axis] {
				terms = Mul(terms, Cast(d.integer(length), d.wide))
			}
		}
		dx = Div(dy, terms)
	case ReduceMax, ReduceMin:
		dx = sharedAmong(equal(x, extremeOf(op, x, d.wide)))
	case ReduceAbsMax:
		dx = d.timesSign(sharedAmong(equal(Pointwise(ModeAbs, x), extremeOf(op, x, d.wide))), x)
	case ReduceNorm1:
		dx = d.timesSign(dy, x)
	case ReduceNorm2:
		dx = Mul(x, Where(equal(y, zero), zero, Div(dy, y)))
	case ReduceMulNoZeros:
		dx = Where(equal(x, zero), zero, Div(Mul(dy, y), x))
	case ReduceMul: // the product of the others is zero if any of those is
		isZero := equal(x, zero)
		nonzero := Apply(&ReductionOp{Mode: ReduceMulNoZeros, In: x, Out: WithDims(y.Dims...)}).Out
		othersAreNonzero := equal(count(isZero), Where(isZero, one, zero))
		dx = d.onlyWhere(othersAreNonzero, Div(Mul(dy, nonzero), Where(isZero, one, x)))
	}
	d.accumulate(x, broadcastTo(dx, x.Dims))
}

// extremeOf repeats a reduction in a type that holds the winner exactly, which its own result's may not.
func extremeOf(op *ReductionOp, x *Tensor, wide tensor.Type) *Tensor {
	if x.Type == tensor.F64 {
		wide = x.Type
	}
	return Apply(&ReductionOp{Mode: op.Mode, In: x, Out: WithDims(op.Out.Dims...).As(wide)}).Out
}

// softmax computes the probabilities again from the logits where only the statistics have a gradient, as in a
// cross-entropy. They are then never stored.
func (d *differentiator) softmax(op *SoftmaxOp) {
	if dy := d.gradients[op.S]; dy != nil {
		d.accumulate(op.P, Mul(op.S, Sub(dy, Sum(Mul(dy, op.S), -1))))
	}
	if dStats := d.gradients[op.Stats]; dStats != nil {
		rows := withLength(op.P.Dims, len(op.P.Dims)-1, 1)
		stats, dStats := reshapedTo(op.Stats, rows...), reshapedTo(dStats, rows...)
		if op.StatsLog2 {
			stats, dStats = Mul(stats, d.constant(math.Ln2)), Mul(dStats, d.constant(math.Log2E))
		}
		d.accumulate(op.P, Mul(dStats, Exp(Sub(op.P, stats))))
	}
}
