package aten

import (
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// drawBits is how many random bits an element of [ops.Uniform] has.
const drawBits = 24

var randoms = map[string]operator{
	"aten.native_dropout": func(n *node) []*compose.Value {
		x, rate := n.tensor("input"), n.real("p", 0)
		if n.integer("train", 1) == 0 || rate == 0 {
			return []*compose.Value{x, n.Scalar(tensor.Bool, 1).Expand(x.Dims)}
		}
		kept, gain := n.uniform(x.Dims).Test(ops.ModeCmpGe, rate), 0.0
		if rate < 1 {
			gain = 1 / (1 - rate)
		}
		return []*compose.Value{x.Mul(x.Operand(gain).Where(kept, 0)), kept}
	},
	"aten.rand": random("size"), "aten.rand_like": random("self"),
	"aten.randint": single(func(n *node) *compose.Value {
		const widest = 1 << 32 // so that 48 bits leave no bias to speak of
		n.ignore("size")
		low, high := n.integer("low", 0), n.integer("high", 0)
		if high-low > widest || low <= -compose.MaxSize || high >= compose.MaxSize {
			compose.Refuse(ops.ErrUnsupported, "more than 2^32 choices, or ones beyond 2^40")
		}
		digit := func() *compose.Value { return n.uniform(n.dims(0)).Mul(1 << drawBits).To(compose.Int64) }
		bits := digit().Mul(1 << drawBits).Add(digit())
		return bits.Sub(bits.Div(high - low).Mul(high - low)).Add(low)
	}),
}

func random(ignored string) operator {
	return single(func(n *node) *compose.Value {
		n.ignore(ignored)
		if n.kind(0) != compose.Float {
			compose.Refuse(ops.ErrUnsupported, "random numbers that are not float32")
		}
		return n.uniform(n.dims(0))
	})
}

// uniform gives each use its own part of the seed's stream.
func (c *converter) uniform(dims []int) *compose.Value {
	const spacing = 1 << 32 // more than one operation can draw
	if c.seed == nil {
		c.seed = c.Input(seedPort, compose.Int64, nil)
	}
	offset := c.Scalar(tensor.I64, float64(c.draws)*spacing)
	c.draws++
	return c.Shaped(ops.Uniform(c.seed.T, offset.T, compose.Ranked(dims)...)).Reshape(dims...)
}
