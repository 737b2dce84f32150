package onnx

import (
	"cmp"
	"maps"
	"slices"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Control flow is spelt out, so a loop's condition and count must follow from constants and shapes.
var controls = map[string]operator{
	"If":   {1, branch},
	"Loop": {11, loop},
	"Scan": {9, scanSlices},
}

func (n *node) setAll(results []*compose.Value) *compose.Value {
	for i, v := range results {
		n.set(i, v)
	}
	return nil
}

// enter runs the graph in an attribute.
func (n *node) enter(name string, inputs ...*compose.Value) []*compose.Value {
	g, s := n.attribute(name).graph, n.inner()
	compose.Need(g != nil && len(g.inputs) == len(inputs) && !slices.Contains(inputs, nil),
		"its attribute %s must be a graph of %d inputs", name, len(inputs))
	for i, v := range inputs {
		s.values[g.inputs[i].name] = v
	}
	n.Step()
	outputs := n.run(g, s)
	compose.Need(!slices.Contains(outputs, nil), "an output of its %s has no name", name)
	return outputs
}

// branch computes both sides of a condition that depends on data, and chooses among their results.
func branch(n *node) *compose.Value {
	n.ignore("then_branch", "else_branch")
	condition := n.in(0).Reshape()
	if condition.CanBeKnown() {
		if condition.Number() != 0 {
			return n.setAll(n.enter("then_branch"))
		}
		return n.setAll(n.enter("else_branch"))
	}
	outer := n.taken
	side := func(name string, taken *compose.Value) []*compose.Value {
		n.taken = taken
		if outer != nil {
			n.taken = taken.And(outer)
		}
		return n.enter(name)
	}
	first, second := side("then_branch", condition), side("else_branch", condition.Not())
	n.taken = outer
	compose.Need(len(first) == len(second), "its branches have %d and %d outputs", len(first), len(second))
	for i := range first {
		n.set(i, n.choose(condition, first[i], second[i]))
	}
	return nil
}

// choose gives a count to each axis along which two results differ.
func (n *node) choose(condition, a, b *compose.Value) *compose.Value {
	followsFromSizes := !n.Varies(condition.T) && !n.HasCounts()
	if n.isSequence(a) || n.isSequence(b) || a.Rank() != b.Rank() || followsFromSizes && !slices.Equal(a.Dims, b.Dims) {
		compose.Refuse(ops.ErrUnsupported,
			"a branch that is not the same at every call, and gives sequences or the dims "+
				"%v and %v; give the inputs that decide it with --bind, or narrow the ranges", a.Dims, b.Dims)
	}
	dims, origin := slices.Clone(a.Dims), make([]int, a.Rank())
	for axis, other := range b.Dims {
		if other != dims[axis] {
			length := n.SizeScalar(tensor.I32, dims[axis]).Where(condition, other)
			dims[axis] = n.Count(length, max(dim.Most(dims[axis]), dim.Most(other)))
		}
	}
	return a.Window(origin, dims, 0).Where(condition, b.Window(origin, dims, 0)).Result(a.Kind)
}

// call runs one of the model's own functions.
func (n *node) call(f *graphProto) {
	s := n.inner()
	s.outer, s.opset, s.given = nil, cmp.Or(f.opset, n.opset), maps.Clone(f.defaults)
	maps.Copy(s.given, n.attributes)
	clear(n.unread)
	for i, v := range f.inputs {
		s.values[v.name] = n.optional(i)
	}
	n.setAll(n.run(f, s))
}

// stacked joins what each round gave for one output.
func stacked(rounds [][]*compose.Value, output, axis int) *compose.Value {
	parts := make([]*compose.Value, len(rounds))
	for i, round := range rounds {
		parts[i] = round[output]
	}
	return compose.Stack(compose.Resolve(parts[0].Rank()+1, axis)[0], parts...)
}

func acrossRounds(values []*compose.Value, rounds int) []*compose.Value {
	values = slices.Clone(values)
	for i, v := range values {
		values[i] = v.AcrossRounds(rounds)
	}
	return values
}

func loop(n *node) *compose.Value {
	limit, truth := compose.MaxSize, compose.Table(n.Builder, compose.Bool, []int{1})
	n.ignore("body")
	if n.optional(0) != nil {
		limit = n.in(0).Whole()
	}
	compose.Need(len(n.inputs) >= 2 || n.optional(0) != nil, "it has no count and no condition")
	going, state := cmp.Or(n.optional(1), truth), n.inputs[min(len(n.inputs), 2):]
	var rounds [][]*compose.Value
	for len(rounds) < limit && going.Number() != 0 {
		outputs := n.enter("body",
			append([]*compose.Value{compose.Table(n.Builder, compose.Int64, []int{len(rounds)}), going}, state...)...)
		compose.Need(len(outputs) == 1+len(n.names) && len(n.names) >= len(state),
			"its body needs %d outputs", 1+len(n.names))
		copy(outputs[1:], acrossRounds(outputs[1:], len(rounds)))
		state, rounds = outputs[1:][:len(state)], append(rounds, outputs[1:])
		if n.optional(1) != nil {
			going = outputs[0]
		}
	}
	for i := len(state); i < len(n.names); i++ {
		if len(rounds) == 0 {
			compose.Refuse(ops.ErrUnsupported, "a loop that collects outputs from no rounds")
		}
		n.set(i, stacked(rounds, i, 0))
	}
	return n.setAll(state)
}

func scanSlices(n *node) *compose.Value {
	count := n.count("num_scan_inputs")
	carried := len(n.all()) - count
	compose.Need(carried >= 0 && carried <= len(n.names), "it has too few inputs or outputs")
	state, scanned := n.inputs[:carried], slices.Clone(n.inputs[carried:])
	axes, backward := n.list("scan_input_axes", count, 0, -compose.MaxRank),
		n.list("scan_input_directions", count, 0, 0)
	for i, x := range scanned {
		scanned[i] = x.Shift(x.Axis(axes[i]), 0)
		if rounds := scanned[i].Static(0); backward[i] != 0 {
			scanned[i] = scanned[i].Slice(0, rounds-1, rounds, -1)
		}
		scanned[i] = scanned[i].AcrossRounds(scanned[i].Dims[0])
		compose.Need(scanned[i].Dims[0] == scanned[0].Dims[0] && !x.IsEmpty(),
			"its inputs need one length, and elements")
	}
	var rounds [][]*compose.Value
	for t := range scanned[0].Dims[0] {
		inputs := slices.Clone(state)
		for _, x := range scanned {
			inputs = append(inputs, x.Item(0, t))
		}
		outputs := n.enter("body", inputs...)
		compose.Need(len(outputs) == len(n.names), "its body needs %d outputs", len(n.names))
		outputs = acrossRounds(outputs, scanned[0].Dims[0])
		state, rounds = outputs[:carried], append(rounds, outputs)
	}
	axes = n.list("scan_output_axes", len(n.names)-carried, 0, -compose.MaxRank)
	backward = n.list("scan_output_directions", len(n.names)-carried, 0, 0)
	for i, axis := range axes {
		ordered := slices.Clone(rounds)
		if backward[i] != 0 {
			slices.Reverse(ordered)
		}
		n.set(carried+i, stacked(ordered, carried+i, axis))
	}
	return n.setAll(state)
}
