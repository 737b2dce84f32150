package aten

import (
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
)

// drawBits is how many random bits an element of [ops.Uniform] has.
const drawBits = 24

var randoms = map[string]operator{
	"aten.native_dropout": func(n *node) []*compose.Value {
		y, kept := n.tensor("input").Dropout(n.real("p", 0) * float64(n.integer("train", 1)))
		return []*compose.Value{y, kept}
	},
	"aten.rand": random("size"), "aten.rand_like": random("self"),
	"aten.randint": single(func(n *node) *compose.Value {
		const widest = 1 << 32 // so that 48 bits leave no bias to speak of
		n.ignore("size")
		low, high := n.integer("low", 0), n.integer("high", 0)
		if high-low > widest || low <= -compose.MaxSize || high >= compose.MaxSize {
			compose.Refuse(ops.ErrUnsupported, "more than 2^32 choices, or ones beyond 2^40")
		}
		digit := func() *compose.Value { return n.Uniform(n.dims(0)).Mul(1 << drawBits).To(compose.Int64) }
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
		return n.Uniform(n.dims(0))
	})
}
