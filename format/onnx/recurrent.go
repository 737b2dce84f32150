package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Recurrent layers are spelt out, step by step, and the steps of a long one share their kernels.
var recurrences = map[string]operator{
	"RNN": recurrence(1, []string{"Tanh"}, func(c *cell, x *compose.Value, state []*compose.Value) []*compose.Value {
		return []*compose.Value{c.activate(0, x.Add(c.recur(state[0], 0, 1)))}
	}),
	"GRU": recurrence(3, []string{"Sigmoid", "Tanh"},
		func(c *cell, x *compose.Value, state []*compose.Value) []*compose.Value {
			h := state[0]
			gates := c.activate(0, x.Slice(1, 0, 2*c.width, 1).Add(c.recur(h, 0, 2)))
			update, reset := c.gate(gates, 0), c.gate(gates, 1)
			past := c.recur(h.Mul(reset), 2, 1)
			if c.layer.flag("linear_before_reset") {
				past = c.recur(h, 2, 1).Mul(reset)
			}
			return []*compose.Value{update.From(1).Mul(c.activate(1, c.gate(x, 2).Add(past))).Add(update.Mul(h))}
		}),
	"LSTM": recurrence(4, []string{"Sigmoid", "Tanh", "Tanh"},
		func(c *cell, x *compose.Value, state []*compose.Value) []*compose.Value {
			sums := x.Add(c.recur(state[0], 0, 4))
			gate := func(number int, memory *compose.Value) *compose.Value {
				v := c.gate(sums, number)
				if c.layer.optional(7) != nil {
					v = v.Add(memory.Mul(c.gate(c.layer.in(7).NeedRank(2, 2).Slice(0, c.direction, 1, 1), number)))
				}
				return c.activate(0, v)
			}
			input, forget := gate(0, state[1]), gate(2, state[1])
			if c.layer.flag("input_forget") {
				forget = input.From(1)
			}
			memory := forget.Mul(state[1]).Add(input.Mul(c.activate(1, c.gate(sums, 3))))
			return []*compose.Value{gate(1, memory).Mul(memory.Do(c.activations[2])), memory}
		}),
}

// cell is one direction of a layer.
type cell struct {
	layer            *node
	direction, width int
	weights, bias    *compose.Value // of the state
	activations      []ops.PointwiseMode
	gates            map[int][]*compose.Value // the weights and the bias from a gate on, which every step shares
}

func (c *cell) gate(x *compose.Value, number int) *compose.Value {
	return x.Slice(1, number*c.width, c.width, 1)
}

// recur multiplies the state by the weights of some gates.
func (c *cell) recur(h *compose.Value, first, count int) *compose.Value {
	if c.gates[first] == nil {
		part := func(v *compose.Value) *compose.Value { return v.Slice(0, first*c.width, count*c.width, 1) }
		c.gates[first] = []*compose.Value{part(c.weights).Shift(1, 0), part(c.bias)}
	}
	return h.Times(c.gates[first][0]).Add(c.gates[first][1])
}

func (c *cell) activate(number int, x *compose.Value) *compose.Value {
	if limit := c.layer.real("clip", compose.Infinity); limit < compose.Infinity {
		x = x.AtLeast(-limit).AtMost(limit)
	}
	return x.Do(c.activations[number])
}

var activationModes = map[string]ops.PointwiseMode{
	"Sigmoid": ops.ModeSigmoid, "Tanh": ops.ModeTanh, "Relu": ops.ModeReLU,
}

func recurrence(
	gates int, usual []string, step func(c *cell, x *compose.Value, state []*compose.Value) []*compose.Value,
) operator {
	return operator{7, func(n *node) *compose.Value {
		batchFirst, way := num.Bit(n.flag("layout")), n.choice("direction", "forward", "reverse", "bidirectional")
		x, directions := n.in(0).NeedRank(3, 3).Shift(batchFirst, 0), 1+num.Bit(way == "bidirectional")
		width := n.integer("hidden_size", n.in(2).NeedRank(3, 3).Dims[2])
		x.Static(2)
		n.in(2).Static(2)
		compose.Need(slices.Equal(n.in(2).Dims, []int{directions, gates * width, width}) &&
			slices.Equal(n.in(1).Dims, []int{directions, gates * width, x.Dims[2]}) && !x.IsEmpty(),
			"the weights %v and %v do not fit the input %v and a state of %d",
			n.in(1).Dims, n.in(2).Dims, x.Dims, width)
		names := n.attribute("activations").texts
		if len(names) == 0 {
			names = slices.Repeat(usual, directions)
		}
		compose.Need(len(names) >= len(usual)*directions, "it needs %d activations", len(usual)*directions)
		results := make([][]*compose.Value, 2+gates/4)
		for d := range directions {
			c := &cell{layer: n, direction: d, width: width, weights: n.in(2).Item(0, d)}
			c.gates = map[int][]*compose.Value{}
			for _, name := range names[d*len(usual):][:len(usual)] {
				m, known := activationModes[name]
				c.activations = append(c.activations, m)
				if !known {
					compose.Refuse(ops.ErrUnsupported, "the activation %q", name)
				}
			}
			state := make([]*compose.Value, len(results)-1)
			for i := range state {
				state[i] = x.Operand(0).Expand([]int{x.Dims[1], width})
				if n.optional(5+i) != nil {
					state[i] = n.in(5+i).NeedRank(3, 3).Item(batchFirst, d).Reshape(x.Dims[1], width)
				}
			}
			for i, v := range c.unroll(x, state, way == "reverse" || d == 1, step) {
				results[i] = append(results[i], v)
			}
		}
		for i, parts := range results[1:] {
			n.set(1+i, compose.Stack(batchFirst, parts...))
		}
		return compose.Stack(1, results[0]...).Shift(2, 2-2*batchFirst)
	}}
}

// unroll returns every step's output, and then the last state.
func (c *cell) unroll(
	x *compose.Value, state []*compose.Value, backward bool,
	step func(c *cell, x *compose.Value, state []*compose.Value) []*compose.Value,
) []*compose.Value {
	biases := x.Operand(0).Expand([]int{2, c.weights.Dims[0]})
	if c.layer.optional(3) != nil {
		biases = c.layer.in(3).NeedRank(2, 2).Item(0, c.direction).Reshape(biases.Dims...)
	}
	c.bias = biases.Item(0, 1)
	inputs := x.Times(c.layer.in(1).Item(0, c.direction).Shift(1, 0)).Add(biases.Item(0, 0))
	steps := dim.Most(x.Dims[0])
	compose.CheckList(steps)
	if dim.IsSymbolic(x.Dims[0]) && steps > mostGuessedSteps && c.layer.guessesRanges {
		x.Static(0)
	}
	inputs = inputs.Window([]int{0, 0, 0}, compose.With(inputs.Dims, 0, steps), 0).AcrossRounds(steps)
	times, outputs := num.Range(0, steps), make([]*compose.Value, steps)
	if backward {
		slices.Reverse(times)
	}
	running := c.running(x.Dims[0], inputs)
	for _, t := range times {
		next := step(c, inputs.Item(0, t), state)
		for i := range next {
			if running != nil {
				next[i] = next[i].Where(running.Item(0, t).More(0), state[i])
			}
			next[i] = next[i].AcrossRounds(len(times))
		}
		outputs[t], state = next[0], next
	}
	all := compose.Stack(0, outputs...)
	if running != nil {
		all = all.Where(running.More(0), 0)
	}
	return append([]*compose.Value{all.Slice(0, 0, x.Dims[0], 1)}, state...)
}

// mostGuessedSteps limits a range of lengths that the user has not asked for, since every run takes all its steps.
const mostGuessedSteps = 32

// running returns whether each step of some inputs lies within each sequence, or nil if all do. No sequence is longer
// than a length, which may be a run-time size.
func (c *cell) running(length int, inputs *compose.Value) *compose.Value {
	lengths := c.layer.optional(4)
	if lengths == nil && !dim.IsSymbolic(length) {
		return nil
	}
	ends := c.layer.SizeScalar(tensor.I32, length).Expand(inputs.Dims[1:2])
	if lengths != nil {
		ends = lengths.Cast(tensor.I32).AtMost(ends)
	}
	return ends.Beside(inputs, 1).More(inputs.Along(0)).Cast(tensor.I32).AcrossRounds(inputs.Dims[0])
}
