package graphjson

import (
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"hipdnn/internal/fields"
	"hipdnn/internal/nodetype"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Unmarshal reads a graph and finalizes it.
func Unmarshal(data []byte) (*ops.Graph, error) {
	root, err := parse(data)
	if err != nil {
		return nil, err
	}
	g := &ops.Graph{
		ComputeType:      root.dataType("compute_data_type", "compute_type"),
		IOType:           root.dataType("io_data_type", "io_type"),
		IntermediateType: root.dataType("intermediate_data_type", "intermediate_type"),
	}
	root.get(&g.Name, "name")
	root.get(&g.PreferredEngine, "preferred_engine_id")
	root.refuse("is_override_shape_enabled", "shapes that change at run time")
	byUID := map[int64]*ops.Tensor{}
	for _, o := range root.objects("tensors") {
		t := o.tensor()
		if byUID[t.UID] != nil {
			o.fail("uid", invalid("an earlier tensor has uid %d too; give each its own", t.UID))
		}
		g.Tensors, byUID[t.UID] = append(g.Tensors, t), t
	}
	for i, o := range root.objects("tensors") {
		o.link(fields.Field{Name: "ragged_offset", Optional: true, Value: reflect.ValueOf(&g.Tensors[i].Ragged).Elem()}, byUID)
	}
	for _, o := range root.objects("nodes") {
		g.Nodes = append(g.Nodes, o.node(byUID))
	}
	if *root.err != nil {
		return nil, *root.err
	}
	return g.Finalize()
}

func (o object) dataType(keys ...string) tensor.Type {
	return tensor.Type(o.enum(dataTypes, keys...))
}

// refuse fails if a key asks for a feature that would otherwise be silently ignored.
func (o object) refuse(key, feature string) {
	if v := o.values[key]; v != nil && v != false {
		o.fail(key, fmt.Errorf("%w: %s", ops.ErrUnsupported, feature))
	}
}

func (o object) tensor() *ops.Tensor {
	t := &ops.Tensor{}
	t.Type = o.dataType("data_type")
	o.need(&t.UID, "uid")
	o.get(&t.Name, "name")
	o.get(&t.Dims, "dims")
	o.get(&t.Strides, "strides")
	o.get(&t.Alignment, "alignment")
	o.get(&t.Virtual, "virtual")
	o.get(&t.ByValue, "is_runtime_pass_by_value")
	if o.get(&t.Constant, "value") && o.values["value_type"] == codedValue {
		if *t.Constant != float64(byte(*t.Constant)) || t.Type.Size() != 1 {
			o.fail("value", invalid("a %s is the byte that encodes it, in a tensor of such a type", codedValue))
			return t
		}
		*t.Constant = t.Type.Decode([]byte{byte(*t.Constant)})
	}
	if text := ""; o.get(&text, dataKey) {
		data, err := base64.StdEncoding.DecodeString(text)
		if t.Data = (&tensor.Array{Type: t.Type, Dims: t.Dims, Data: data}); err != nil {
			o.fail(dataKey, invalid("expected base64: %v", err))
		}
	}
	o.get(&t.RaggedMultiplier, "ragged_offset_multiplier")
	return t
}

// flattened gathers a node's fields from wherever they stand.
func (o object) flattened() object {
	all := object{o.path, maps.Clone(o.values), o.err}
	for _, section := range []string{"inputs", "outputs", "parameters", "attributes"} {
		inner, ok := o.values[section].(map[string]any)
		if !ok && o.values[section] != nil {
			o.fail(section, invalid("expected an object"))
		}
		for _, key := range slices.Sorted(maps.Keys(inner)) {
			if old, v := all.values[key], inner[key]; old == nil {
				all.values[key] = v
			} else if v != nil && !reflect.DeepEqual(old, v) {
				o.fail(section+"."+key, invalid("the node also gives this field as %s; keep one", show(old)))
			}
		}
	}
	return all
}

func (o object) nodeType() nodetype.Type {
	if i := slices.IndexFunc(nodetype.Extensions, func(t nodetype.Type) bool { return o.values["type"] == t.Name }); i >= 0 {
		return nodetype.Extensions[i]
	}
	names := make([]string, len(nodetype.Upstream))
	for i, t := range nodetype.Upstream {
		names[i] = t.Name
	}
	return nodetype.Upstream[o.enum(names, "type")]
}

func (o object) node(tensors map[int64]*ops.Tensor) *ops.Node {
	n := &ops.Node{ComputeType: o.dataType("compute_data_type", "compute_type")}
	o.get(&n.Name, "name")
	var err error
	if n.Op, err = o.nodeType().New(); err != nil {
		o.fail("type", err)
		return n
	}
	o = o.flattened()
	for _, key := range []string{"cu_seq_len_q_tensor_uid", "cu_seq_len_kv_tensor_uid"} {
		o.refuse(key, "cumulative lengths; give them as the tensors' ragged offsets")
	}
	for _, f := range fields.Of(n.Op) {
		if f.Kind != fields.Attr {
			o.link(f, tensors)
		} else if !f.Optional || o.values[f.Name] != nil {
			o.need(f.Value.Addr().Interface(), f.Name)
		}
	}
	return n
}

// link fills a field that holds a tensor, or a list of them.
func (o object) link(f fields.Field, tensors map[int64]*ops.Tensor) {
	key, uids := uidKey(f), make([]int64, 1)
	switch {
	case f.Optional && o.values[key] == nil:
		return
	case f.Value.Kind() == reflect.Slice:
		o.need(&uids, key)
	default:
		o.need(&uids[0], key)
	}
	for _, uid := range uids {
		if tensors[uid] == nil {
			o.fail(key, invalid("no tensor has uid %d; declare it under tensors", uid))
		}
		f.Add(tensors[uid])
	}
}
