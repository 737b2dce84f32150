package ops

import (
	"fmt"
	"math"

	"hipdnn/tensor"
)

// SampleParams says how [Sample] draws. The tensors are scalars, or have one element for each row and a last dim of 1.
type SampleParams struct {
	// Temperature divides the logits. At 0 or below, the greatest is always taken.
	Temperature *Tensor
	// TopK keeps only so many of the greatest logits. 0 keeps them all.
	TopK int
	// TopP, unless it is nil, then keeps the fewest of the greatest that make up this share of the probability.
	TopP *Tensor
	// Seed and Offset are as for [Uniform]. Each row takes one number.
	Seed, Offset *Tensor
}

// Sample draws a position along the last axis, by the softmax of some logits. It leaves that axis with length 1.
func Sample(logits *Tensor, p SampleParams) *Tensor {
	g := graphOf(logits)
	if logits == nil || len(logits.Dims) == 0 || p.Temperature == nil || p.TopK < 0 {
		g.fail(fmt.Errorf("%w: sampling needs logits, a temperature, and a TopK of 0 or more", ErrInvalid))
		return g.add(&Tensor{Virtual: true})
	}
	if p.TopK == 0 {
		p.TopK = logits.Dims[len(logits.Dims)-1]
	}
	candidates, positions := TopK(logits, -1, p.TopK)
	zero := g.Scalar(0)
	weights := Exp(Div(Sub(candidates, Slice(candidates, -1, 0, 1)), p.Temperature))
	cumulative := CumSum(weights, -1)
	mass := Reduce(ReduceMax, cumulative, -1)
	if p.TopP != nil {
		tooLittle := Less(cumulative, Mul(p.TopP, mass))
		mass = Reduce(ReduceMin, Where(tooLittle, mass, cumulative), -1)
	}
	// The first candidate whose running sum passes the draw is taken. If none does, as with a NaN, that is the
	// greatest.
	drawn := Mul(Uniform(p.Seed, p.Offset, mass.Dims...), mass)
	passes := Where(Less(zero, Min(weights, p.Temperature)), Less(drawn, cumulative), Cast(zero, tensor.Bool))
	none := g.Scalar(math.MaxInt32).As(tensor.I32)
	ranks := Index(candidates, len(logits.Dims)-1)
	first := Reduce(ReduceMin, Where(passes, ranks, none), -1)
	first = Where(Less(first, none), first, Cast(zero, tensor.I32))
	return Reduce(ReduceMax, Where(Pointwise(ModeCmpEq, ranks, first), positions, Cast(zero, tensor.I32)), -1)
}
