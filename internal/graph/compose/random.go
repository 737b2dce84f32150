package compose

import (
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// SeedPort names the input, one int64, that a graph with random numbers gets. They all follow from it.
const SeedPort = "hipdnn.seed"

// Uniform returns floats in [0, 1). Each use has its own part of the seed's stream.
func (b *Builder) Uniform(dims []int) *Value {
	const spacing = 1 << 32 // more than one operation can draw
	if CheckDims(dims) == 0 {
		return b.Nothing(dims, Float)
	}
	if b.seed == nil {
		b.seed = b.Input(SeedPort, Int64, nil)
	}
	// As a literal, the offset would give each layer of a model kernels of its own.
	offset := b.Graph.Const("", tensor.From(tensor.I64, []int64{int64(b.draws) * spacing}))
	b.draws++
	return b.Shaped(ops.Uniform(b.seed.T, offset, Ranked(dims)...)).Reshape(dims...)
}

// Normal returns floats with a mean of 0 and a variance of 1, by the Box-Muller transform.
func (b *Builder) Normal(dims []int) *Value {
	radius := b.Uniform(dims).From(1).Log().Mul(-2).Sqrt()
	return radius.Mul(b.Uniform(dims).Mul(2 * math.Pi).Math(ops.FuncCos))
}

// Dropout zeroes a share of the elements at random, and scales the others up to make up for them.
func (v *Value) Dropout(rate float64) (y, kept *Value) {
	if rate == 0 {
		return v, Table(v.Builder, Bool, []int{1}).Expand(v.Dims)
	}
	kept, gain := v.Uniform(v.Dims).Test(ops.ModeCmpGe, rate), 0.0
	if rate < 1 {
		gain = 1 / (1 - rate)
	}
	return v.Mul(v.Operand(gain).Where(kept, 0)), kept
}
