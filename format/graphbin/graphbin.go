// Package graphbin reads and writes hipDNN's binary form of a graph, a FlatBuffer laid out as in graph.fbs.
//
// An operation's struct lists its fields in the order of upstream's table, so their positions are their numbers.
package graphbin

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"

	"hipdnn/internal/base/flatbuf"
	"hipdnn/internal/base/limit"
	"hipdnn/internal/graph/fields"
	"hipdnn/internal/graph/nodetype"
	"hipdnn/internal/graph/upstream"
	"hipdnn/ops"
	"hipdnn/tensor"
)

const defaultAlignment = 16

// A double holds every integer below this one.
const exactIntegers = 1 << 53

// Is reports whether data starts as a binary graph does. The format has no identifier, but its first word is
// a small offset, which no text is.
func Is(data []byte) bool {
	const leastBytes = 8
	return len(data) >= leastBytes && binary.LittleEndian.Uint32(data) <= math.MaxUint16
}

// Marshal finalizes a graph and writes it, with every attention's scale spelt out.
func Marshal(g *ops.Graph) ([]byte, error) {
	g, err := upstream.WithScales(g)
	if err != nil {
		return nil, err
	}
	if len(g.Dims) > 0 {
		return nil, fmt.Errorf("%w: hipDNN's binary form has no place for run-time sizes; write JSON",
			ops.ErrUnsupported)
	}
	b := flatbuf.NewBuilder()
	tensors := flatbuf.Map(g.Tensors, func(t *ops.Tensor) flatbuf.Offset {
		var kind uint8
		var value, ragged, alignment, multiplier any
		if t.Constant != nil {
			kind = cmp.Or(valueKinds[t.Type], codedValue)
			value = b.Struct(tensor.From(cmp.Or(valueStored[kind], t.Type), []float64{t.Type.Round(*t.Constant)}).Data)
		}
		switch {
		case t.Type.Widened() != t.Type:
			err = fmt.Errorf("%w: hipDNN's binary form has no number for the type of %v; write JSON",
				ops.ErrUnsupported, t)
		case t.Replaces != nil:
			err = fmt.Errorf("%w: hipDNN's binary form cannot say that %v replaces an input; write JSON",
				ops.ErrUnsupported, t)
		case t.Data != nil && t.Type == tensor.I64 && t.Elements() == 1 && math.Abs(t.Data.At(0)) >= exactIntegers:
			kind, value = valueKinds[t.Type], b.Struct(t.Data.Data)
		case t.Data != nil:
			err = fmt.Errorf("%w: hipDNN's binary form has no place for the elements of %v; write JSON",
				ops.ErrUnsupported, t)
		}
		if t.Alignment != defaultAlignment {
			alignment = &t.Alignment
		}
		if t.Ragged != nil {
			ragged, multiplier = new(int(t.Ragged.UID)), new(cmp.Or(t.RaggedMultiplier, 1))
		}
		return b.Table(t.UID, t.Name, uint8(t.Type), t.Strides, t.Dims, t.Virtual, kind, value, t.ByValue, ragged,
			alignment, multiplier)
	})
	nodes := flatbuf.Map(g.Nodes, func(n *ops.Node) flatbuf.Offset {
		kind, number := nodetype.Of(n.Op)
		if number == 0 {
			err = fmt.Errorf("%w: node %q: hipDNN's binary form has no number for %s; write JSON",
				ops.ErrUnsupported, n.Name, kind.Name)
			return b.Table()
		}
		var values []any
		for _, f := range fields.Of(n.Op) {
			values = append(values, writeField(f))
		}
		return b.Table(n.Name, uint8(n.ComputeType), uint8(number), b.Table(values...))
	})
	var engine any
	if g.PreferredEngine != nil {
		engine = new(int(*g.PreferredEngine))
	}
	b.Finish(b.Table(g.Name, uint8(g.ComputeType), uint8(g.IntermediateType), uint8(g.IOType), tensors, nodes, engine,
		g.OverrideShapes))
	if err != nil {
		return nil, err
	}
	return b.FinishedBytes(), nil
}

func writeField(f fields.Field) any {
	switch t, isTensor := reflect.TypeAssert[*ops.Tensor](f.Value); {
	case f.Value.Kind() == reflect.Pointer && f.Value.IsNil():
		return nil
	case isTensor && f.Optional:
		return new(int(t.UID))
	case isTensor:
		return t.UID
	case f.Kind != fields.Attr:
		list, _ := reflect.TypeAssert[[]*ops.Tensor](f.Value)
		return nodetype.UIDs(list)
	case f.Value.Kind() == reflect.Uint8:
		return uint8(f.Value.Uint())
	}
	return f.Value.Interface()
}

// reader keeps the first error that is not about the buffer's structure.
type reader struct {
	tensors map[int64]*ops.Tensor
	err     error
}

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }

// Unmarshal reads a graph and finalizes it. It checks every offset before following it, and refuses a node or a tensor
// that sets a field which it does not know. An attention without a scale gets hipDNN's default, 1, and a warning.
func Unmarshal(data []byte) (*ops.Graph, error) { return read(data, upstream.DefaultScales) }

// UnmarshalRsqrt is [Unmarshal] for a file in which attention without a scale means 1/sqrt(D), as it does in package
// ops.
func UnmarshalRsqrt(data []byte) (*ops.Graph, error) { return read(data, func(string, []*ops.Node) {}) }

func read(data []byte, defaultScales func(graph string, nodes []*ops.Node)) (*ops.Graph, error) {
	if err := limit.File(len(data)); err != nil {
		return nil, fmt.Errorf("%w: %w", ops.ErrUnsupported, err)
	}
	r, g := &reader{tensors: map[int64]*ops.Tensor{}}, &ops.Graph{}
	err := flatbuf.Read(data, func(root flatbuf.Table) {
		// Counts that the file is too short for are damage, which reading the tables finds.
		const leastItemBytes = 4
		nodes, tensors := root.Len(graphNodes), root.Len(graphTensors)
		if err := limit.Graph(nodes, tensors); err != nil && nodes+tensors < len(data)/leastItemBytes {
			r.fail(fmt.Errorf("%w: %w", ops.ErrUnsupported, err))
			return
		}
		g.Name = root.String(graphName)
		g.ComputeType = tensor.Type(root.Byte(graphComputeType))
		g.IntermediateType = tensor.Type(root.Byte(graphIntermediateType))
		g.IOType = tensor.Type(root.Byte(graphIOType))
		g.Tensors = flatbuf.Tables(root, graphTensors, r.tensor)
		for _, t := range g.Tensors {
			if t.Ragged != nil {
				t.Ragged = cmp.Or(r.tensors[t.Ragged.UID], t.Ragged)
			}
		}
		g.Nodes = flatbuf.Tables(root, graphNodes, r.node)
		if root.Has(graphPreferredEngine) {
			g.PreferredEngine = new(int64(root.Int(graphPreferredEngine)))
		}
		g.OverrideShapes = root.Bool(graphOverridesShapes)
	})
	if err != nil {
		return nil, fmt.Errorf("%w: the binary graph, of %d bytes, is truncated or altered: %w",
			ops.ErrInvalid, len(data), err)
	}
	if r.err != nil {
		return nil, r.err
	}
	defaultScales(g.Name, g.Nodes)
	return g.Finalize()
}

func (r *reader) tensor(t flatbuf.Table) *ops.Tensor {
	x := &ops.Tensor{
		Desc: tensor.Desc{
			UID:       int64(t.Int(tensorUID)),
			Name:      t.String(tensorName),
			Type:      tensor.Type(t.Byte(tensorType)),
			Strides:   t.Ints(tensorStrides),
			Dims:      t.Ints(tensorDims),
			Alignment: t.Int(tensorAlignment),
		},
		Virtual: t.Bool(tensorVirtual),
		ByValue: t.Bool(tensorByValue),
	}
	switch kind := t.Byte(tensorValueKind); {
	case kind == codedValue && x.Type.Size() == 1:
		x.Constant = new(x.Type.Decode(t.Struct(tensorValue, 1)))
	case valueStored[kind] != 0:
		x.Constant = new(valueStored[kind].Decode(t.Struct(tensorValue, valueStored[kind].Size())))
		if valueStored[kind] == tensor.I64 && x.Type == tensor.I64 {
			x.SetInteger(int64(binary.LittleEndian.Uint64(t.Struct(tensorValue, tensor.I64.Size()))))
		}
	case kind != 0:
		r.fail(fmt.Errorf("%w: %v holds a constant of kind %d", ops.ErrUnsupported, x, kind))
	}
	if t.Has(tensorRagged) {
		// This is a placeholder, until all tensors have been read.
		x.Ragged = &ops.Tensor{Desc: tensor.Desc{UID: int64(t.Int(tensorRagged))}}
		x.RaggedMultiplier = t.Int(tensorRaggedMultiplier)
	}
	r.refuseRest(t, fmt.Sprint("tensor ", x), tensorFieldCount, "ragged_offset_multiplier")
	r.tensors[x.UID] = x
	return x
}

func (r *reader) node(t flatbuf.Table) *ops.Node {
	n := &ops.Node{Name: t.String(nodeName), ComputeType: tensor.Type(t.Byte(nodeComputeType))}
	kind := nodetype.Type{Name: fmt.Sprint("number ", t.Byte(nodeKind))}
	if number := int(t.Byte(nodeKind)); number < len(nodetype.Upstream) {
		kind = nodetype.Upstream[number]
	}
	var err error
	if n.Op, err = kind.New(); err != nil {
		r.fail(fmt.Errorf("node %q: %w", n.Name, err))
		return n
	}
	attributes, known := t.Table(nodeAttributes), fields.Of(n.Op)
	r.refuseRest(t, fmt.Sprintf("node %q", n.Name), nodeFieldCount, "attributes")
	r.refuseRest(attributes, fmt.Sprintf("node %q: %s", n.Name, kind.Name), len(known), known[len(known)-1].Name)
	for i, f := range known {
		switch v := f.Value; {
		case f.Optional && !attributes.Has(i):
		case f.Kind == fields.Attr:
			readField(v, attributes, i)
		case v.Kind() == reflect.Slice:
			r.link(n, f, attributes.Ints(i)...)
		default:
			r.link(n, f, attributes.Int(i))
		}
	}
	return n
}

// refuseRest fails if a table sets a field after the known ones. A later hipDNN has added that, and the result may
// depend on it.
func (r *reader) refuseRest(t flatbuf.Table, what string, known int, last string) {
	if field := t.FirstSet(known); field >= 0 {
		r.fail(fmt.Errorf("%w: %s sets field %d, which is unknown; the nearest known one is %q, field %d",
			ops.ErrUnsupported, what, field, last, known-1))
	}
}

func (r *reader) link(n *ops.Node, f fields.Field, uids ...int) {
	for _, uid := range uids {
		f.Add(r.tensors[int64(uid)])
		if r.tensors[int64(uid)] == nil {
			r.fail(fmt.Errorf("%w: node %q: %s: no tensor has uid %d", ops.ErrInvalid, n.Name, f.Name, uid))
		}
	}
}

func readField(v reflect.Value, t flatbuf.Table, field int) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		readField(v.Elem(), t, field)
	case reflect.Uint8:
		v.SetUint(uint64(t.Byte(field)))
	case reflect.Float32:
		v.SetFloat(float64(t.Float(field)))
	case reflect.Bool:
		v.SetBool(t.Bool(field))
	case reflect.Slice:
		switch list := v.Addr().Interface().(type) {
		case *[]byte:
			*list = slices.Clone(t.Bytes(field))
		case *[]int32:
			*list = t.Int32s(field)
		case *[]int:
			*list = t.Ints(field)
		}
	case reflect.String:
		v.SetString(t.String(field))
	case reflect.Int32:
		v.SetInt(int64(t.Int32(field)))
	default:
		v.SetInt(int64(t.Int(field)))
	}
}
