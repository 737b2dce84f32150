package graphjson

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"hipdnn/internal/graph/fields"
	"hipdnn/internal/graph/nodetype"
	"hipdnn/internal/graph/upstream"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Marshal finalizes a graph and writes it, with every attention's scale spelt out.
func Marshal(g *ops.Graph) ([]byte, error) {
	g, err := upstream.WithScales(g)
	if err != nil {
		return nil, err
	}
	var tensors, nodes []any
	for _, t := range g.Tensors {
		tensors = append(tensors, writeTensor(t))
	}
	for _, n := range g.Nodes {
		nodes = append(nodes, writeNode(n))
	}
	root := map[string]any{
		"name": g.Name, "compute_data_type": typeName(g.ComputeType), "io_data_type": typeName(g.IOType),
		"intermediate_data_type": typeName(g.IntermediateType), "tensors": tensors, "nodes": nodes,
	}
	if len(g.FixedInputs) > 0 {
		root[fixedKey] = g.FixedInputs
	}
	if len(g.Dims) > 0 {
		spellSizes(root, g.Dims)
		root[dimsKey] = writeDims(g.Dims)
	}
	if g.OverrideShapes {
		root["is_override_shape_enabled"] = true
	}
	if g.PreferredEngine != nil {
		root["preferred_engine_id"] = *g.PreferredEngine
	}
	data, err := json.MarshalIndent(root, "", " ")
	return append(data, '\n'), err
}

func typeName(t tensor.Type) any {
	if int(t) < len(dataTypes) {
		return dataTypes[t]
	} else if name, own := ownTypes[t]; own {
		return name
	}
	return t
}

// valueKinds names the members of hipDNN's union of scalar values.
var valueKinds = map[tensor.Type]string{
	tensor.F32: "Float32Value", tensor.F16: "Float16Value", tensor.BF16: "BFloat16Value", tensor.F64: "Float64Value",
	tensor.I64: "Int64Value",
}

func writeTensor(t *ops.Tensor) map[string]any {
	out := map[string]any{
		"uid": t.UID, "name": t.Name, "dims": append([]int{}, t.Dims...), "strides": append([]int{}, t.Strides...),
		"data_type": typeName(t.Type), "virtual": t.Virtual, "alignment": t.Alignment,
		"is_runtime_pass_by_value": t.ByValue,
	}
	if t.Ragged != nil {
		out["ragged_offset_tensor_uid"], out["ragged_offset_multiplier"] = t.Ragged.UID, cmp.Or(t.RaggedMultiplier, 1)
	}
	if t.Replaces != nil {
		out["replaces_tensor_uid"] = t.Replaces.UID
	}
	if t.Data != nil {
		out[dataKey] = t.Data.Data
	}
	if t.Constant != nil {
		value := number(t.Type.Round(*t.Constant))
		kind := cmp.Or(valueKinds[t.Type], "Int32Value")
		switch element := tensor.From(t.Type, []float64{*t.Constant}); {
		case t.Type.IsSmallFloat():
			value, kind = element.Data[0], codedValue
		case t.Type == tensor.Bool:
			value, kind = *t.Constant != 0, "BoolValue"
		case t.Type == tensor.I64:
			value = tensor.Values[int64](element)[0]
		}
		out["value"], out["value_type"] = value, kind
	}
	return out
}

// number spells as a string what JSON's numbers cannot hold.
func number(v float64) any {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return fmt.Sprint(v)
	}
	return v
}

var sectionNames = map[fields.Kind]string{fields.In: "inputs", fields.Out: "outputs"}

func writeNode(n *ops.Node) map[string]any {
	kind, _ := nodetype.Of(n.Op)
	out := map[string]any{"name": n.Name, "type": kind.Name, "compute_data_type": typeName(n.ComputeType)}
	form := forms[kind.Name]
	if !kind.IsOurs() {
		out["type"] = strings.Replace(kind.Name+"Attributes", "VarianceExtAttributes", "AttributesVarianceExt", 1)
	}
	sections := map[string]map[string]any{"": out}
	for _, f := range fields.Of(n.Op) {
		section, key := form.attrib, f.Name
		if f.Kind != fields.Attr {
			key = uidKey(f)
			if !form.flat {
				section = sectionNames[f.Kind]
			}
		}
		if sections[section] == nil {
			sections[section] = map[string]any{}
			out[section] = sections[section]
		}
		if v := writeField(f.Value); v != nil || !form.omitsNull {
			sections[section][key] = v
		}
	}
	if norm, ok := n.Op.(*ops.LayerNormOp); ok { // here upstream writes a number, and elsewhere a name
		out["forward_phase"] = int(norm.Phase)
	}
	return out
}

func writeField(v reflect.Value) any {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return nil
	}
	switch x := v.Interface().(type) {
	case *ops.Tensor:
		return x.UID
	case *float32:
		return number(float64(*x))
	case []int:
		return append([]int{}, x...)
	case []byte:
		return tensor.Values[int](&tensor.Array{Type: tensor.U8, Data: x})
	case []*ops.Tensor:
		return nodetype.UIDs(x)
	case tensor.Type:
		return typeName(x)
	case fmt.Stringer:
		return x.String()
	default:
		return x
	}
}
