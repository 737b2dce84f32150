package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// operator adds a node to the graph, and returns its first output. A value that has no kind yet takes that of the first
// input.
type operator struct {
	since int // the oldest opset in which it means what it does here
	apply func(n *node) *value
}

var operators map[string]operator

func init() { // a literal would depend on itself, through control flow
	operators = map[string]operator{}
	for _, family := range []map[string]operator{
		arithmetic, functions, activations, conversions, shapes, makers, lookups, reductions, products, pools, norms,
		attentions, resamplers, recurrences, controls,
	} {
		maps.Copy(operators, family)
	}
}

// scope holds the values of a graph by name.
type scope struct {
	values map[string]*value
	outer  *scope
	opset  int
	given  map[string]*attribute // to a function
	depth  int
}

func (s *scope) inner() *scope {
	need(s.depth < maxNesting, "graphs and functions are nested more than %d deep", maxNesting)
	return &scope{values: map[string]*value{}, outer: s, opset: s.opset, given: s.given, depth: s.depth + 1}
}

func (s *scope) lookup(name string) *value {
	for ; s != nil; s = s.outer {
		if v, found := s.values[name]; found {
			return v
		}
	}
	need(name == "", "%q is not an input, an initializer or the output of an earlier node", name)
	return nil
}

func (m *Model) convert(o Options) (g *ops.Graph, err error) {
	b := newBuilder(m, o.Inputs)
	defer catch(&err, func() string { return b.where })
	top := &scope{values: map[string]*value{}, opset: m.opset}
	b.declare(top, o)
	for i, v := range b.run(m.graph, top) {
		name := m.graph.outputs[i].name
		b.where = fmt.Sprintf("output %q", name)
		need(v != nil, "it has no name")
		if v.empty() || slices.ContainsFunc(m.graph.outputs[:i], func(o valueInfo) bool { return o.name == name }) {
			continue
		}
		if v.kind != kindUndefined && v.kind.portType() != v.kind.info().held {
			v = v.cast(v.kind.portType())
		} else if !v.t.Virtual || b.outputs[v.t] != "" {
			v = v.cast(v.t.Type)
		}
		b.outputs[v.t] = name
	}
	b.where = ""
	if len(b.outputs) == 0 {
		refuse(ops.ErrUnsupported, "no output of the model has an element")
	}
	for t, name := range b.outputs {
		t.Name, t.Virtual, t.Strides = name, false, tensor.Packed(t.Dims)
	}
	return b.g, nil
}

// inputs parts the model's into those that a run gives, and the names of the constants: those that have an initializer,
// and no example.
func (m *Model) inputs(o Options) (given []valueInfo, fixed []string) {
	stored := map[string]bool{}
	for _, t := range m.graph.initializers {
		stored[t.name] = true
	}
	for _, v := range m.graph.inputs {
		if stored[v.name] && o.Inputs[v.name] == nil {
			fixed = append(fixed, v.name)
		} else {
			given = append(given, v)
		}
	}
	return given, fixed
}

// declare adds the model's inputs.
func (b *builder) declare(top *scope, o Options) {
	inputs, fixed := b.model.inputs(o)
	b.g.FixedInputs = fixed
	sizes := b.bindDims(inputs, o)
	for _, v := range inputs {
		b.where = fmt.Sprintf("input %q", v.name)
		held, dims := v.kind.info().held, make([]int, len(v.dims))
		need(v.shaped, "it has no shape")
		for axis, d := range v.dims {
			dims[axis] = d.size
			if d.size < 0 {
				dims[axis] = sizes[v.label(axis)]
			}
		}
		x := &value{builder: b, dims: dims, kind: v.kind}
		if checkDims(dims) > 0 {
			x.t = b.g.Input(v.name, v.kind.portType(), ranked(dims)...)
		}
		if x.held() != held {
			x = x.cast(held)
			x.kind = v.kind
		}
		top.values[v.name] = x
	}
}

// run adds a graph's nodes, and returns its outputs.
func (b *builder) run(g *graphProto, s *scope) (outputs []*value) {
	where := b.where
	for _, t := range g.initializers {
		b.where = ""
		if g != b.model.graph || s.values[t.name] == nil { // or else an input takes its place
			s.values[t.name] = b.stored(t)
		}
	}
	for i, p := range g.nodes {
		b.where = fmt.Sprintf("node %q (%s)", cmp.Or(p.name, fmt.Sprint(i)), p.op)
		b.apply(p, s)
	}
	b.where = where
	if s.outer == nil && s.depth == 0 {
		b.where = "the model's outputs"
	}
	for _, v := range g.outputs {
		outputs = append(outputs, s.lookup(v.name))
	}
	return outputs
}

func (b *builder) apply(p *nodeProto, s *scope) {
	b.step()
	n := &node{
		builder: b, scope: s, op: p.op, name: p.name, names: p.outputs, results: make([]*value, len(p.outputs)),
		attributes: map[string]*attribute{},
	}
	for _, name := range p.inputs {
		n.inputs = append(n.inputs, s.lookup(name))
	}
	for name, a := range p.attributes {
		if a.reference != "" {
			a = s.given[a.reference]
		}
		if a != nil {
			n.attributes[name] = a
		}
	}
	n.unread, b.fresh = maps.Clone(n.attributes), nil
	first := len(b.g.Nodes)
	switch op, known := operators[p.op]; {
	case b.model.functions[p.op] != nil:
		n.call(b.model.functions[p.op])
	case !known || s.opset < op.since:
		refuse(ops.ErrUnsupported, "this operator at opset %d", s.opset)
	case ordersIntegers[p.op] && n.optional(0) != nil && n.in(0).kind == kindUint64:
		n.inUnsignedOrder(op)
	default:
		n.set(0, op.apply(n))
	}
	if len(n.unread) > 0 {
		refuse(ops.ErrUnsupported, "the attributes %q", slices.Sorted(maps.Keys(n.unread)))
	}
	for i, name := range p.outputs {
		if name == "" {
			continue
		} else if n.results[i] == nil {
			refuse(ops.ErrUnsupported, "its output %d", i)
		}
		n.results[i] = n.results[i].settled()
		s.values[name] = n.results[i]
		if n.results[i].t != nil && n.results[i].t.Name == "" {
			n.results[i].t.Name = name
		}
	}
	for _, added := range b.g.Nodes[first:] {
		added.Name = cmp.Or(added.Name, p.name)
	}
}

// unsupported lists every operator of the model that the reader lacks, or returns nil.
func (m *Model) unsupported() error {
	counts, visited := map[string]int{}, map[*graphProto]bool{}
	var visit func(g *graphProto, opset int)
	visit = func(g *graphProto, opset int) {
		if g == nil || visited[g] {
			return
		}
		visited[g] = true
		for _, p := range g.nodes {
			name := strings.Trim(fmt.Sprintf("%.80q", p.op), `"`)
			switch op, known := operators[p.op]; {
			case m.functions[p.op] != nil:
				visit(m.functions[p.op], cmp.Or(m.functions[p.op].opset, opset))
			case slices.Contains([]string{"NonZero", "Unique", "Compress", "NonMaxSuppression"}, p.op):
				counts[name+", whose shape depends on its data"]++
			case !known:
				counts[name]++
			case opset < op.since:
				counts[fmt.Sprintf("%s of opset %d; convert the model to opset 13 or later", name, opset)]++
			}
			for _, a := range p.attributes {
				visit(a.graph, opset)
			}
		}
	}
	visit(m.graph, m.opset)
	if len(counts) == 0 {
		return nil
	}
	list := ""
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		list += fmt.Sprintf("\n  %d × %s", counts[name], name)
	}
	return fmt.Errorf("%w: these operators of the model:%s", ops.ErrUnsupported, list)
}
