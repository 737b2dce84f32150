package graphjson

import (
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
	for _, o := range root.objects("nodes") {
		g.Nodes = append(g.Nodes, o.node(byUID))
	}
	if *root.err != nil {
		return nil, *root.err
	}
	return g.Finalize()
}

func (o object) dataType(keys ...string) tensor.Type {
	t := tensor.Type(o.enum(dataTypes, keys...))
	if t != 0 && !t.Valid() {
		o.fail(keys[0], fmt.Errorf("%w: the data type %s", ops.ErrUnsupported, dataTypes[t]))
	}
	return t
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
	if !o.get(&t.Constant, "value") {
		o.refuse("is_runtime_pass_by_value", "a scalar passed at run time with no value in the graph")
	}
	o.refuse("ragged_offset_tensor_uid", "ragged tensors")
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
	for _, f := range fields.Of(n.Op) {
		var uid int64
		key, into := f.Name+uidSuffix, any(&uid)
		if f.Kind == fields.Attr {
			key, into = f.Name, f.Value.Addr().Interface()
		}
		if !f.Optional || o.values[key] != nil {
			o.need(into, key)
			if f.Kind != fields.Attr && tensors[uid] == nil {
				o.fail(key, invalid("no tensor has uid %d; declare it under tensors", uid))
			} else if f.Kind != fields.Attr {
				f.Value.Set(reflect.ValueOf(tensors[uid]))
			}
		}
	}
	return n
}
