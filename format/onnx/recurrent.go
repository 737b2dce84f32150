package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Recurrent layers are spelt out, step by step.
var recurrences = map[string]operator{
	"RNN": recurrence(1, []string{"Tanh"}, func(c *cell, x *value, state []*value) []*value {
		return []*value{c.activate(0, x.add(c.recur(state[0], 0, 1)))}
	}),
	"GRU": recurrence(3, []string{"Sigmoid", "Tanh"}, func(c *cell, x *value, state []*value) []*value {
		h := state[0]
		gates := c.activate(0, x.slice(1, 0, 2*c.width, 1).add(c.recur(h, 0, 2)))
		update, reset := c.gate(gates, 0), c.gate(gates, 1)
		past := c.recur(h.mul(reset), 2, 1)
		if c.layer.flag("linear_before_reset") {
			past = c.recur(h, 2, 1).mul(reset)
		}
		return []*value{update.from(1).mul(c.activate(1, c.gate(x, 2).add(past))).add(update.mul(h))}
	}),
	"LSTM": recurrence(4, []string{"Sigmoid", "Tanh", "Tanh"}, func(c *cell, x *value, state []*value) []*value {
		sums := x.add(c.recur(state[0], 0, 4))
		gate := func(number int, memory *value) *value {
			v := c.gate(sums, number)
			if c.layer.optional(7) != nil {
				v = v.add(memory.mul(c.gate(c.layer.in(7).needRank(2, 2).slice(0, c.direction, 1, 1), number)))
			}
			return c.activate(0, v)
		}
		input, forget := gate(0, state[1]), gate(2, state[1])
		if c.layer.flag("input_forget") {
			forget = input.from(1)
		}
		memory := forget.mul(state[1]).add(input.mul(c.activate(1, c.gate(sums, 3))))
		return []*value{gate(1, memory).mul(memory.do(c.activations[2])), memory}
	}),
}

// cell is one direction of a layer.
type cell struct {
	layer            *node
	direction, width int
	weights, bias    *value // of the state
	activations      []ops.PointwiseMode
}

func (c *cell) gate(x *value, number int) *value { return x.slice(1, number*c.width, c.width, 1) }

// recur multiplies the state by the weights of some gates.
func (c *cell) recur(h *value, first, count int) *value {
	part := func(v *value) *value { return v.slice(0, first*c.width, count*c.width, 1) }
	return h.times(part(c.weights).shift(1, 0)).add(part(c.bias))
}

func (c *cell) activate(number int, x *value) *value {
	if limit := c.layer.real("clip", infinity); limit < infinity {
		x = x.atLeast(-limit).atMost(limit)
	}
	return x.do(c.activations[number])
}

var activationModes = map[string]ops.PointwiseMode{
	"Sigmoid": ops.ModeSigmoid, "Tanh": ops.ModeTanh, "Relu": ops.ModeReLU,
}

func recurrence(gates int, usual []string, step func(c *cell, x *value, state []*value) []*value) operator {
	return operator{7, func(n *node) *value {
		batchFirst, way := num.Bit(n.flag("layout")), n.choice("direction", "forward", "reverse", "bidirectional")
		x, directions := n.in(0).needRank(3, 3).shift(batchFirst, 0), 1+num.Bit(way == "bidirectional")
		width := n.integer("hidden_size", n.in(2).needRank(3, 3).dims[2])
		x.static(2)
		n.in(2).static(2)
		need(slices.Equal(n.in(2).dims, []int{directions, gates * width, width}) &&
			slices.Equal(n.in(1).dims, []int{directions, gates * width, x.dims[2]}) && !x.empty(),
			"the weights %v and %v do not fit the input %v and a state of %d",
			n.in(1).dims, n.in(2).dims, x.dims, width)
		names := n.attribute("activations").texts
		if len(names) == 0 {
			names = slices.Repeat(usual, directions)
		}
		need(len(names) >= len(usual)*directions, "it needs %d activations", len(usual)*directions)
		results := make([][]*value, 2+gates/4)
		for d := range directions {
			c := &cell{layer: n, direction: d, width: width, weights: n.in(2).item(0, d)}
			for _, name := range names[d*len(usual):][:len(usual)] {
				m, known := activationModes[name]
				c.activations = append(c.activations, m)
				if !known {
					refuse(ops.ErrUnsupported, "the activation %q", name)
				}
			}
			state := make([]*value, len(results)-1)
			for i := range state {
				state[i] = x.operand(0).expand([]int{x.dims[1], width})
				if n.optional(5+i) != nil {
					state[i] = n.in(5+i).needRank(3, 3).item(batchFirst, d).reshape(x.dims[1], width)
				}
			}
			for i, v := range c.unroll(x, state, way == "reverse" || d == 1, step) {
				results[i] = append(results[i], v)
			}
		}
		for i, parts := range results[1:] {
			n.set(1+i, stack(batchFirst, parts...))
		}
		return stack(1, results[0]...).shift(2, 2-2*batchFirst)
	}}
}

// unroll returns every step's output, and then the last state.
func (c *cell) unroll(
	x *value, state []*value, backward bool, step func(c *cell, x *value, state []*value) []*value,
) []*value {
	biases := x.operand(0).expand([]int{2, c.weights.dims[0]})
	if c.layer.optional(3) != nil {
		biases = c.layer.in(3).needRank(2, 2).item(0, c.direction).reshape(biases.dims...)
	}
	c.bias = biases.item(0, 1)
	inputs := x.times(c.layer.in(1).item(0, c.direction).shift(1, 0)).add(biases.item(0, 0))
	checkList(x.static(0))
	times, outputs := num.Range(0, x.dims[0]), make([]*value, x.dims[0])
	if backward {
		slices.Reverse(times)
	}
	for _, t := range times {
		next := step(c, inputs.item(0, t), state)
		outputs[t] = next[0]
		if lengths := c.layer.optional(4); lengths != nil {
			running := lengths.cast(tensor.I32).beside(next[0], 0).more(t)
			outputs[t] = next[0].where(running, 0)
			for i := range next {
				next[i] = next[i].where(running, state[i])
			}
		}
		state = next
	}
	return append([]*value{stack(0, outputs...)}, state...)
}
