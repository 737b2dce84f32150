package main

// This file builds graphs from the descriptors of their tensors and operations.

/*
#include <hipdnn_go/backend.h>
*/
import "C"

import (
	"reflect"
	"slices"
	"unsafe"

	"hipdnn/engine/knob"
	"hipdnn/internal/abi/cabi"
	"hipdnn/internal/graph/fields"
	"hipdnn/internal/graph/nodetype"
	"hipdnn/internal/graph/upstream"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// newDescriptor returns an empty one of a kind, or nil if there is no such kind.
func newDescriptor(k kind) *descriptor {
	d := &descriptor{kind: k, settings: knob.Settings{}}
	switch operation, isOperation := nodetype.Descriptors[int(k)]; {
	case isOperation:
		d.node = &ops.Node{}
		d.node.Op, _ = operation.New()
	case k == tensorKind:
		d.tensor = &ops.Tensor{}
	case k == graphKind:
		d.graph = &ops.Graph{}
	case kindNames[k] == "":
		return nil
	}
	return d
}

// fieldPointers holds the fields that attributes are.
type fieldPointers map[C.hipdnnBackendAttributeName_t]any

func tensorFields(t *ops.Tensor) fieldPointers {
	return fieldPointers{
		C.HIPDNN_ATTR_TENSOR_UNIQUE_ID:                    &t.UID,
		C.HIPDNN_ATTR_TENSOR_NAME_EXT:                     &t.Name,
		C.HIPDNN_ATTR_TENSOR_DATA_TYPE:                    &t.Type,
		C.HIPDNN_ATTR_TENSOR_DIMENSIONS:                   &t.Dims,
		C.HIPDNN_ATTR_TENSOR_STRIDES:                      &t.Strides,
		C.HIPDNN_ATTR_TENSOR_IS_VIRTUAL:                   &t.Virtual,
		C.HIPDNN_ATTR_TENSOR_IS_RUNTIME_PASS_BY_VALUE_EXT: &t.ByValue,
		C.HIPDNN_ATTR_TENSOR_BYTE_ALIGNMENT:               &t.Alignment,
		C.HIPDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC:           &t.Ragged,
		C.HIPDNN_ATTR_TENSOR_RAGGED_OFFSET_MULTIPLIER:     &t.RaggedMultiplier,
	}
}

func graphFields(g *ops.Graph) fieldPointers {
	return fieldPointers{
		C.HIPDNN_ATTR_OPERATIONGRAPH_NAME_EXT:                      &g.Name,
		C.HIPDNN_ATTR_OPERATIONGRAPH_COMPUTE_DATA_TYPE_EXT:         &g.ComputeType,
		C.HIPDNN_ATTR_OPERATIONGRAPH_INTERMEDIATE_DATA_TYPE_EXT:    &g.IntermediateType,
		C.HIPDNN_ATTR_OPERATIONGRAPH_IO_DATA_TYPE_EXT:              &g.IOType,
		C.HIPDNN_ATTR_OPERATIONGRAPH_PREFERRED_ENGINE_ID_EXT:       &g.PreferredEngine,
		C.HIPDNN_ATTR_OPERATIONGRAPH_IS_OVERRIDE_SHAPE_ENABLED_EXT: &g.OverrideShapes,
	}
}

// field returns a pointer to the field that an attribute of a tensor, an operation or a graph is, or nil.
func (d *descriptor) field(name C.hipdnnBackendAttributeName_t) any {
	switch {
	case d.tensor != nil:
		return tensorFields(d.tensor)[name]
	case d.graph != nil:
		return graphFields(d.graph)[name]
	case d.node == nil:
		return nil
	case name == C.HIPDNN_ATTR_OPERATION_NAME_EXT:
		return &d.node.Name
	}
	key := nodetype.Descriptors[int(d.kind)].Fields[int(name)]
	if key == nodetype.ComputeTypeKey {
		return &d.node.ComputeType
	}
	for _, f := range fields.Of(d.node.Op) {
		if f.Name == key {
			return f.Value.Addr().Interface()
		}
	}
	return nil
}

// attribute returns the one with a name, which may belong to another kind of descriptor or to none.
func (d *descriptor) attribute(name C.hipdnnBackendAttributeName_t) attribute {
	if pointer := d.field(name); pointer != nil {
		return fieldAttribute(d.kind, reflect.ValueOf(pointer).Elem())
	}
	return attributes[name]
}

// setValue takes the bytes of one element.
func setValue(d *descriptor, from elements) error {
	t := d.tensor
	if !t.Type.Valid() || from.count != t.Type.Size() {
		return badParam("a tensor's value comes after its type, as the bytes of one element")
	}
	d.value = &tensor.Array{Type: t.Type, Dims: []int{1}, Data: slices.Clone(view[byte](from))}
	return nil
}

// valueOf returns those bytes, or none.
func valueOf(d *descriptor) []byte {
	if t := d.tensor; t.Data != nil {
		return t.Data.Data
	} else if t.Constant != nil {
		return tensor.From(t.Type, []float64{*t.Constant}).Data
	}
	return nil
}

func (d *descriptor) finalizeTensor() error {
	switch t := d.tensor; {
	case slices.ContainsFunc(slices.Concat(t.Dims, t.Strides), func(n int) bool { return n < 0 }):
		return badParam("tensor %d has the dims %v and the strides %v, but none may be negative", t.UID, t.Dims,
			t.Strides)
	case d.value == nil:
	case d.value.Type != t.Type:
		return badParam("the type of tensor %d has changed since its value was set", t.UID)
	case t.Type == tensor.I64:
		t.SetInteger(d.value.Integer(0))
	default:
		t.Constant = new(d.value.At(0))
	}
	return nil
}

func (d *descriptor) finalizeOperation() error {
	for _, f := range fields.Of(d.node.Op) {
		isUnset := (f.Value.Kind() == reflect.Pointer || f.Value.Kind() == reflect.Slice) && f.Value.IsNil()
		if isUnset && !f.Optional {
			return badParam("the %s lacks its %s", kindName(d.kind), f.Name)
		}
	}
	return nil
}

// addOperations appends to a graph's.
func addOperations(d *descriptor, from elements) error {
	var added []*descriptor
	for _, number := range view[uintptr](from) {
		operation, err := descriptors.Get(number)
		if err == nil && operation.node == nil {
			return badParam("a descriptor of the kind %q was given for an operation", kindName(operation.kind))
		} else if err == nil {
			_, err = ready(number, operation.kind)
		}
		if err != nil {
			return err
		}
		added = append(added, operation)
	}
	if len(d.graph.Nodes) > 0 {
		return badParam("the graph was deserialized, and takes no more operations")
	}
	d.operations = append(d.operations, added...)
	return nil
}

func (d *descriptor) finalizeGraph() error {
	if d.handle == nil {
		return badParam("the graph's handle is not set")
	} else if len(d.graph.Nodes) > 0 { // it was deserialized
		return nil
	}
	g, seen := *d.graph, map[*ops.Tensor]bool{}
	for _, operation := range d.operations {
		g.Nodes = append(g.Nodes, operation.node)
		for _, t := range slices.Concat(operation.node.Inputs(), operation.node.Outputs()) {
			for ; t != nil && !seen[t]; t = t.Ragged {
				g.Tensors, seen[t] = append(g.Tensors, t), true
			}
		}
	}
	finalized, err := g.Finalize()
	if err == nil {
		upstream.DefaultScales(g.Name, finalized.Nodes)
		d.graph = finalized
	}
	return err
}

//export hipdnnGetTensor_go
func hipdnnGetTensor_go(
	graph C.hipdnnBackendDescriptor_t, uid C.int64_t, dataType, rank *C.int32_t, dims, strides *C.int64_t,
) status {
	return withDescriptor("hipdnnGetTensor_go", graph, func(d *descriptor) error {
		if dataType == nil || rank == nil {
			return cabi.Null("the type or the rank")
		} else if d.graph == nil {
			return badParam("a descriptor of the kind %q was given for the graph", kindName(d.kind))
		}
		at := slices.IndexFunc(d.graph.Tensors, func(t *ops.Tensor) bool { return t.UID == int64(uid) })
		if at < 0 || !d.graph.Tensors[at].IsStatic() {
			return badParam("the graph has no tensor of a fixed shape with uid %d", uid)
		}
		t := d.graph.Tensors[at]
		if dims != nil && strides != nil && *rank > 0 {
			copy(unsafe.Slice((*int)(unsafe.Pointer(dims)), *rank), t.Dims)
			copy(unsafe.Slice((*int)(unsafe.Pointer(strides)), *rank), t.Strides)
		}
		*dataType, *rank = C.int32_t(t.Type), C.int32_t(len(t.Dims))
		return nil
	})
}
