package onnx

import (
	"iter"
	"math"
	"sync/atomic"

	"hipdnn/internal/graph/compose"

	"google.golang.org/protobuf/encoding/protowire"

	"hipdnn/internal/base/onnxfield"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// This file reads the messages of onnx.proto by their field numbers. Generated code would copy the weights.

// maxNesting limits graphs within graphs, far above real use.
const maxNesting = 32

// graphProto is a graph, or the body of a function.
type graphProto struct {
	name            string
	nodes           []*nodeProto
	initializers    []*tensorProto
	inputs, outputs []valueInfo
	defaults        map[string]*attribute // of a function
	opset           int                   // of a function
}

type nodeProto struct {
	name, op        string // op starts with its domain, unless that is the default
	inputs, outputs []string
	attributes      map[string]*attribute
}

// attribute holds a single value as a list of one.
type attribute struct {
	ints      []int
	floats    []float64
	texts     []string
	tensor    *tensorProto
	graph     *graphProto
	reference string // to an attribute of the function around it
}

type tensorProto struct {
	name     string
	kind     compose.Kind
	dims     []int
	message  []byte // for its data
	external map[string]string
	data     atomic.Pointer[tensor.Array]
}

type valueInfo struct {
	name   string
	kind   compose.Kind // 0 unless it is a tensor
	shaped bool
	dims   []dimension
}

type dimension struct {
	size int // -1 if it is symbolic
	name string
}

type field struct {
	wire   protowire.Type
	number uint64
	bytes  []byte
}

func consumed(n int) int {
	if n < 0 {
		compose.Refuse(ops.ErrInvalid, "it is not an ONNX model, or is damaged: %w", protowire.ParseError(n))
	}
	return n
}

func takeField(wire protowire.Type, data []byte) (f field, rest []byte) {
	n := 0
	f.wire = wire
	switch wire {
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		f.number, n = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		word, size := protowire.ConsumeFixed32(data)
		f.number, n = uint64(word), size
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(data)
	default:
		compose.Refuse(ops.ErrInvalid, "it is not an ONNX model, or is damaged: a field has the wire type %d", wire)
	}
	return f, data[consumed(n):]
}

func fields(message []byte) iter.Seq2[protowire.Number, field] {
	return func(yield func(protowire.Number, field) bool) {
		for data := message; len(data) > 0; {
			number, wire, n := protowire.ConsumeTag(data)
			var f field
			f, data = takeField(wire, data[consumed(n):])
			if !yield(number, f) {
				return
			}
		}
	}
}

// find returns the last field with a number.
func find(message []byte, wanted protowire.Number) (found field) {
	for number, f := range fields(message) {
		if number == wanted {
			found = f
		}
	}
	return found
}

func (f field) text() string { return string(f.bytes) }

// each visits the numbers of a repeated field, packed or not.
func (f field) each(wire protowire.Type, visit func(bits uint64)) {
	if f.wire != protowire.BytesType {
		visit(f.number)
	}
	for data := f.bytes; len(data) > 0; {
		var item field
		item, data = takeField(wire, data)
		visit(item.number)
	}
}

// reader counts what it reads, so that a small file cannot fill the memory.
type reader struct{ objects, items, depth int }

func (r *reader) object() {
	r.objects++
	if r.objects > compose.MaxNodes {
		compose.Refuse(ops.ErrUnsupported, "a model may have at most %d nodes, attributes and tensors",
			compose.MaxNodes)
	}
}

func extend[T any](r *reader, list *[]T, item T) {
	r.items++
	if r.items > 2*compose.MaxList {
		compose.Refuse(ops.ErrUnsupported, "a model's lists of names and attributes may have at most %d items in all",
			2*compose.MaxList)
	}
	*list = append(*list, item)
}

func qualified(domain, op, overload string) string {
	if domain != "" && domain != "ai.onnx" {
		op = domain + "." + op
	}
	if overload != "" {
		op += ":" + overload
	}
	return op
}

// readOpset takes the version from an import of the default domain.
func readOpset(f field, opset *int) {
	if qualified(find(f.bytes, onnxfield.OpsetDomain).text(), "", "") == "" {
		*opset = int(find(f.bytes, onnxfield.OpsetVersion).number)
	}
}

func readModel(data []byte) *Model {
	m, r := &Model{functions: map[string]*graphProto{}}, &reader{}
	for number, f := range fields(data) {
		switch number {
		case onnxfield.ModelGraph:
			m.graph = r.graph(f.bytes)
		case onnxfield.ModelOpsetImport:
			readOpset(f, &m.opset)
		case onnxfield.ModelFunction:
			domain, name := find(f.bytes, onnxfield.FunctionDomain).text(), find(f.bytes, onnxfield.FunctionName).text()
			m.functions[qualified(domain, name, find(f.bytes, onnxfield.FunctionOverload).text())] = r.function(f.bytes)
		}
	}
	compose.Need(m.graph != nil, "it is not an ONNX model, or has no graph")
	m.name = m.graph.name
	return m
}

func (r *reader) graph(message []byte) *graphProto {
	r.depth++
	compose.Need(r.depth <= maxNesting, "graphs are nested more than %d deep", maxNesting)
	g := &graphProto{}
	for number, f := range fields(message) {
		switch number {
		case onnxfield.GraphNode:
			g.nodes = append(g.nodes, r.node(f.bytes))
		case onnxfield.GraphName:
			g.name = f.text()
		case onnxfield.GraphInitializer:
			g.initializers = append(g.initializers, r.tensor(f.bytes))
		case onnxfield.GraphInput:
			g.inputs = append(g.inputs, r.valueInfo(f.bytes))
		case onnxfield.GraphOutput:
			g.outputs = append(g.outputs, r.valueInfo(f.bytes))
		case onnxfield.GraphSparseInitializer:
			compose.Refuse(ops.ErrUnsupported, "sparse initializers")
		}
	}
	r.depth--
	return g
}

func (r *reader) function(message []byte) *graphProto {
	r.object()
	g := &graphProto{defaults: map[string]*attribute{}}
	for number, f := range fields(message) {
		switch number {
		case onnxfield.FunctionInput:
			extend(r, &g.inputs, valueInfo{name: f.text()})
		case onnxfield.FunctionOutput:
			extend(r, &g.outputs, valueInfo{name: f.text()})
		case onnxfield.FunctionNode:
			g.nodes = append(g.nodes, r.node(f.bytes))
		case onnxfield.FunctionOpsetImport:
			readOpset(f, &g.opset)
		case onnxfield.FunctionAttribute:
			g.defaults[find(f.bytes, onnxfield.AttributeName).text()] = r.attribute(f.bytes)
		}
	}
	return g
}

func (r *reader) node(message []byte) *nodeProto {
	r.object()
	domain, op := find(message, onnxfield.NodeDomain).text(), find(message, onnxfield.NodeOpType).text()
	n := &nodeProto{
		name:       find(message, onnxfield.NodeName).text(),
		op:         qualified(domain, op, find(message, onnxfield.NodeOverload).text()),
		attributes: map[string]*attribute{},
	}
	for number, f := range fields(message) {
		switch number {
		case onnxfield.NodeInput:
			extend(r, &n.inputs, f.text())
		case onnxfield.NodeOutput:
			extend(r, &n.outputs, f.text())
		case onnxfield.NodeAttribute:
			n.attributes[find(f.bytes, onnxfield.AttributeName).text()] = r.attribute(f.bytes)
		}
	}
	return n
}

func (r *reader) attribute(message []byte) *attribute {
	r.object()
	a := &attribute{}
	for number, f := range fields(message) {
		switch number {
		case onnxfield.AttributeFloat, onnxfield.AttributeFloats:
			f.each(protowire.Fixed32Type, func(bits uint64) {
				extend(r, &a.floats, float64(math.Float32frombits(uint32(bits))))
			})
		case onnxfield.AttributeInt, onnxfield.AttributeInts:
			f.each(protowire.VarintType, func(bits uint64) { extend(r, &a.ints, int(bits)) })
		case onnxfield.AttributeString, onnxfield.AttributeStrings:
			extend(r, &a.texts, f.text())
		case onnxfield.AttributeTensor:
			a.tensor = r.tensor(f.bytes)
		case onnxfield.AttributeGraph:
			a.graph = r.graph(f.bytes)
		case onnxfield.AttributeReference:
			a.reference = f.text()
		}
	}
	switch declared := find(message, onnxfield.AttributeType).number; { // some writers leave out a value of zero
	case declared == onnxfield.IsFloat && a.floats == nil:
		a.floats = []float64{0}
	case declared == onnxfield.IsInt && a.ints == nil:
		a.ints = []int{0}
	}
	return a
}

func (r *reader) tensor(message []byte) *tensorProto {
	r.object()
	t := &tensorProto{message: message}
	for number, f := range fields(message) {
		switch number {
		case onnxfield.TensorDims:
			f.each(protowire.VarintType, func(bits uint64) { extend(r, &t.dims, int(bits)) })
		case onnxfield.TensorDataType:
			t.kind = compose.Kind(f.number)
		case onnxfield.TensorName:
			t.name = f.text()
		case onnxfield.TensorExternalData:
			r.object()
			if t.external == nil {
				t.external = map[string]string{}
			}
			t.external[find(f.bytes, onnxfield.EntryKey).text()] = find(f.bytes, onnxfield.EntryValue).text()
		}
	}
	if find(message, onnxfield.TensorDataLocation).number != onnxfield.IsExternal {
		t.external = nil
	}
	return t
}

func (r *reader) valueInfo(message []byte) valueInfo {
	r.object()
	described := find(find(message, onnxfield.ValueType).bytes, onnxfield.TypeTensor).bytes
	shape := find(described, onnxfield.TypeShape)
	v := valueInfo{
		name:   find(message, onnxfield.ValueName).text(),
		kind:   compose.Kind(find(described, onnxfield.TypeElement).number),
		shaped: shape.wire == protowire.BytesType,
	}
	for _, dim := range fields(shape.bytes) {
		d := dimension{-1, find(dim.bytes, onnxfield.DimParam).text()}
		for number, f := range fields(dim.bytes) {
			if number == onnxfield.DimValue {
				d.size = max(int(f.number), -1)
			}
		}
		extend(r, &v.dims, d)
	}
	return v
}
