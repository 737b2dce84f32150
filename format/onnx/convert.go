package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
)

// operator adds a node to the graph, and returns its first output. A value that has no kind yet takes that of the first
// input.
type operator struct {
	since int // the oldest opset in which it means what it does here
	apply func(n *node) *compose.Value
}

var operators map[string]operator

func init() { // a literal would depend on itself, through control flow
	operators = map[string]operator{}
	for _, family := range []map[string]operator{
		arithmetic, functions, activations, conversions, shapes, makers, lookups, reductions, products, pools, norms,
		attentions, resamplers, recurrences, controls, sequences, selections, signals, regions, randoms, classics,
		quantizations,
		runtimeLayers, runtimeAttentions, runtimeQuantized,
	} {
		maps.Copy(operators, family)
	}
}

// converter makes the graph of a model.
type converter struct {
	*compose.Builder
	model *Model
	where string // for errors
	// guessesRanges says that the ranges are on trial, and not the user's.
	guessesRanges bool

	// sequences holds the items of each value that stands for a sequence. That of a missing optional has none.
	sequences map[*compose.Value][]*compose.Value
	missing   *compose.Value
	// dequantized holds what each result of DequantizeLinear has come from.
	dequantized map[*ops.Tensor]quantized
	nonzeros    map[*ops.Tensor]*compose.Value // so that two results for one mask have one length
	taken       *compose.Value                 // whether the current branch is, if that depends on data
}

func (b *converter) stored(t *tensorProto) *compose.Value {
	v := b.Constant(t.array(b.model.folder), t.dims, t.kind)
	if v.T != nil {
		v.T.Name = t.name
	}
	return v
}

// scope holds the values of a graph by name.
type scope struct {
	values map[string]*compose.Value
	outer  *scope
	opset  int
	given  map[string]*attribute // to a function
	depth  int
}

func (s *scope) inner() *scope {
	compose.Need(s.depth < maxNesting, "graphs and functions are nested more than %d deep", maxNesting)
	return &scope{values: map[string]*compose.Value{}, outer: s, opset: s.opset, given: s.given, depth: s.depth + 1}
}

func (s *scope) lookup(name string) *compose.Value {
	for ; s != nil; s = s.outer {
		if v, found := s.values[name]; found {
			return v
		}
	}
	compose.Need(name == "", "%q is not an input, an initializer or the output of an earlier node", name)
	return nil
}

func (m *Model) convert(o Options) (g *ops.Graph, err error) {
	b := &converter{
		Builder: compose.NewBuilder(m.name, o.Inputs), model: m, sequences: map[*compose.Value][]*compose.Value{},
		dequantized: map[*ops.Tensor]quantized{}, nonzeros: map[*ops.Tensor]*compose.Value{},
		guessesRanges: o.guessesRanges,
	}
	defer compose.Catch(&err, func() string { return b.where })
	top := &scope{values: map[string]*compose.Value{}, opset: m.opset}
	b.declare(top, o)
	b.finish(b.run(m.graph, top))
	return b.Graph, nil
}

// ShapeSuffix follows the name of an output whose shape depends on data, in that of another which lists its true dims.
const ShapeSuffix = ".shape"

// finish makes the model's results outputs.
func (b *converter) finish(results []*compose.Value) {
	outputs := b.model.graph.outputs
	for i, v := range results {
		b.where = fmt.Sprintf("output %q", outputs[i].name)
		compose.Need(v != nil, "it has no name")
		if b.isSequence(v) {
			compose.Refuse(ops.ErrUnsupported,
				"a sequence or a missing value as an output; give out its tensors instead")
		}
	}
	b.where = ""
	results, shapes := b.PadCounts(results)
	compose.Need(len(results) > 0, "it has no output")
	given, allEmpty := map[string]bool{}, !slices.ContainsFunc(results, func(v *compose.Value) bool {
		return !v.IsEmpty()
	})
	for i, v := range results {
		name := outputs[i].name
		if given[name] {
			continue
		}
		given[name] = true
		if allEmpty { // so that the graph has an output
			shapes[i] = b.ShapeList(v.Dims)
		} else if !v.IsEmpty() {
			v.Output(name)
		}
		if shapes[i] != nil {
			shapes[i].Output(name + ShapeSuffix)
		}
	}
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
func (b *converter) declare(top *scope, o Options) {
	inputs, fixed := b.model.inputs(o)
	b.Graph.FixedInputs = fixed
	for _, v := range inputs {
		b.where = fmt.Sprintf("input %q", v.name)
		v.kind.Info() // which refuses what is no tensor of numbers
	}
	b.where = ""
	sizes := b.bindDims(inputs, o)
	for _, v := range inputs {
		b.where = fmt.Sprintf("input %q", v.name)
		dims := make([]int, len(v.dims))
		compose.Need(v.shaped, "it has no shape")
		for axis, d := range v.dims {
			dims[axis] = d.size
			if d.size < 0 {
				dims[axis] = sizes[v.label(axis)]
			}
		}
		top.values[v.name] = b.Input(v.name, v.kind, dims)
	}
}

// run adds a graph's nodes, and returns its outputs.
func (b *converter) run(g *graphProto, s *scope) (outputs []*compose.Value) {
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

func (b *converter) apply(p *nodeProto, s *scope) {
	b.Step()
	n := &node{
		converter: b, scope: s, op: p.op, name: p.name, names: p.outputs,
		results:    make([]*compose.Value, len(p.outputs)),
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
	n.unread = maps.Clone(n.attributes)
	b.Seal()
	first := len(b.Graph.Nodes)
	switch op, known := operatorAt(p.op, s.opset); {
	case b.model.functions[p.op] != nil:
		n.call(b.model.functions[p.op])
	case !known:
		compose.Refuse(ops.ErrUnsupported, "this operator at opset %d", s.opset)
	case slices.ContainsFunc(n.inputs, b.isSequence) && !takesSequences(p.op):
		compose.Refuse(ops.ErrInvalid, "an input is a sequence or a missing value, but must be a tensor")
	case ordersIntegers[p.op] && n.optional(0) != nil && n.in(0).Kind == compose.Uint64:
		n.inUnsignedOrder(op)
	default:
		n.set(0, op.apply(n))
	}
	if len(n.unread) > 0 {
		compose.Refuse(ops.ErrUnsupported, "the attributes %q", slices.Sorted(maps.Keys(n.unread)))
	}
	for i, name := range p.outputs {
		if name == "" {
			continue
		} else if n.results[i] == nil {
			compose.Refuse(ops.ErrUnsupported, "its output %d", i)
		}
		n.results[i] = n.results[i].Settled()
		s.values[name] = n.results[i]
		if n.results[i].T != nil && n.results[i].T.Name == "" {
			n.results[i].T.Name = name
		}
	}
	for _, added := range b.Graph.Nodes[first:] {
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
			switch _, known := operatorAt(p.op, opset); {
			case m.functions[p.op] != nil:
				visit(m.functions[p.op], cmp.Or(m.functions[p.op].opset, opset))
			case !known:
				counts[name+wayOut(p.op, opset)]++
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

// wayOut says what to do about an operator that the reader lacks.
func wayOut(op string, opset int) string {
	_, exists := operators[op]
	switch {
	case exists:
		return fmt.Sprintf(" of opset %d; convert the model to a later one with onnx.version_converter", opset)
	case strings.HasPrefix(op, runtimeDomain):
		return "; use the model as it was before ONNX Runtime optimised it"
	case strings.Contains(op, "."):
		return "; export the model without this domain"
	}
	return "; cut it off with onnx.utils.extract_model, and do that part on the host"
}
