package onnx

import (
	"cmp"
	"maps"
	"slices"

	"hipdnn/ops"
)

// Control flow is spelt out, so its conditions and counts must follow from constants and shapes.
var controls = map[string]operator{
	"If": {1, func(n *node) *value {
		n.ignore("then_branch", "else_branch")
		branch := "else_branch"
		if n.in(0).number() != 0 {
			branch = "then_branch"
		}
		return n.setAll(n.enter(branch))
	}},
	"Loop": {11, loop},
	"Scan": {9, scanSlices},
}

func (n *node) setAll(results []*value) *value {
	for i, v := range results {
		n.set(i, v)
	}
	return nil
}

// enter runs the graph in an attribute.
func (n *node) enter(name string, inputs ...*value) []*value {
	g, s := n.attribute(name).graph, n.inner()
	need(g != nil && len(g.inputs) == len(inputs) && !slices.Contains(inputs, nil),
		"its attribute %s must be a graph of %d inputs", name, len(inputs))
	for i, v := range inputs {
		s.values[g.inputs[i].name] = v
	}
	n.step()
	outputs := n.run(g, s)
	need(!slices.Contains(outputs, nil), "an output of its %s has no name", name)
	return outputs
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
func stacked(rounds [][]*value, output, axis int) *value {
	parts := make([]*value, len(rounds))
	for i, round := range rounds {
		parts[i] = round[output]
	}
	return stack(resolve(parts[0].rank()+1, axis)[0], parts...)
}

func loop(n *node) *value {
	limit, truth := maxSize, table(n.builder, kindBool, []int{1})
	n.ignore("body")
	if n.optional(0) != nil {
		limit = n.in(0).whole()
	}
	need(len(n.inputs) >= 2 || n.optional(0) != nil, "it has no count and no condition")
	going, state := cmp.Or(n.optional(1), truth), n.inputs[min(len(n.inputs), 2):]
	var rounds [][]*value
	for len(rounds) < limit && going.number() != 0 {
		outputs := n.enter("body",
			append([]*value{table(n.builder, kindInt64, []int{len(rounds)}), going}, state...)...)
		need(len(outputs) == 1+len(n.names) && len(n.names) >= len(state), "its body needs %d outputs", 1+len(n.names))
		state, rounds = outputs[1:][:len(state)], append(rounds, outputs[1:])
		if n.optional(1) != nil {
			going = outputs[0]
		}
	}
	for i := len(state); i < len(n.names); i++ {
		if len(rounds) == 0 {
			refuse(ops.ErrUnsupported, "a loop that collects outputs from no rounds")
		}
		n.set(i, stacked(rounds, i, 0))
	}
	return n.setAll(state)
}

func scanSlices(n *node) *value {
	count := n.count("num_scan_inputs")
	carried := len(n.all()) - count
	need(carried >= 0 && carried <= len(n.names), "it has too few inputs or outputs")
	state, scanned := n.inputs[:carried], slices.Clone(n.inputs[carried:])
	axes, backward := n.list("scan_input_axes", count, 0, -maxRank), n.list("scan_input_directions", count, 0, 0)
	for i, x := range scanned {
		scanned[i] = x.shift(x.axis(axes[i]), 0)
		if rounds := scanned[i].static(0); backward[i] != 0 {
			scanned[i] = scanned[i].slice(0, rounds-1, rounds, -1)
		}
		need(scanned[i].dims[0] == scanned[0].dims[0] && !x.empty(), "its inputs need one length, and elements")
	}
	var rounds [][]*value
	for t := range scanned[0].dims[0] {
		inputs := slices.Clone(state)
		for _, x := range scanned {
			inputs = append(inputs, x.item(0, t))
		}
		outputs := n.enter("body", inputs...)
		need(len(outputs) == len(n.names), "its body needs %d outputs", len(n.names))
		state, rounds = outputs[:carried], append(rounds, outputs)
	}
	axes = n.list("scan_output_axes", len(n.names)-carried, 0, -maxRank)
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
