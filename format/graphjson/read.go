package graphjson

import (
	"encoding/base64"
	"reflect"
	"slices"

	"hipdnn/internal/graph/fields"
	"hipdnn/internal/graph/nodetype"
	"hipdnn/internal/graph/upstream"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Unmarshal reads a graph and finalizes it. It refuses a key of a node or a tensor that it does not know, unless that
// is null, false or empty. An attention without a scale gets hipDNN's default, 1, and a warning: in the log, or else on
// standard error.
func Unmarshal(data []byte) (*ops.Graph, error) { return read(data, upstream.DefaultScales) }

// UnmarshalRsqrt is [Unmarshal] for a file in which attention without a scale means 1/sqrt(D), as it does in package
// ops.
func UnmarshalRsqrt(data []byte) (*ops.Graph, error) { return read(data, func(string, []*ops.Node) {}) }

func read(data []byte, defaultScales func(graph string, nodes []*ops.Node)) (*ops.Graph, error) {
	root, err := parse(data)
	if err != nil {
		return nil, err
	}
	g := &ops.Graph{}
	root.get(&g.ComputeType, "compute_data_type", "compute_type")
	root.get(&g.IOType, "io_data_type", "io_type")
	root.get(&g.IntermediateType, "intermediate_data_type", "intermediate_type")
	root.get(&g.Name, "name")
	root.get(&g.PreferredEngine, "preferred_engine_id")
	root.get(&g.FixedInputs, fixedKey)
	root.declareDims(g)
	root.get(&g.OverrideShapes, "is_override_shape_enabled")
	tensors, nodes, byUID := root.objects("tensors"), root.objects("nodes"), map[int64]*ops.Tensor{}
	root.warnOfRest("id", "min_required_engine_api_version")
	for _, o := range tensors {
		t := o.tensor()
		if byUID[t.UID] != nil {
			o.fail("uid", invalid("an earlier tensor has uid %d too; give each its own", t.UID))
		}
		g.Tensors, byUID[t.UID] = append(g.Tensors, t), t
	}
	for i, o := range tensors {
		o.link(fields.Field{Name: "ragged_offset", Optional: true, Value: reflect.ValueOf(&g.Tensors[i].Ragged).Elem()},
			byUID)
		o.link(fields.Field{Name: "replaces", Optional: true, Value: reflect.ValueOf(&g.Tensors[i].Replaces).Elem()},
			byUID)
		o.refuseRest("value_type")
	}
	var plain []*ops.Node
	for _, o := range nodes {
		n, rsqrt := o.node(byUID)
		g.Nodes = append(g.Nodes, n)
		if !rsqrt {
			plain = append(plain, n)
		}
	}
	if root.err != nil {
		return nil, root.err
	}
	defaultScales(g.Name, plain)
	return g.Finalize()
}

func (o *object) tensor() *ops.Tensor {
	t := &ops.Tensor{}
	o.get(&t.Type, "data_type")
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
	if exact, err := integer(o.values["value"]); err == nil && t.Type == tensor.I64 {
		t.SetInteger(exact)
	}
	if text := ""; o.get(&text, dataKey) {
		data, err := base64.StdEncoding.DecodeString(text)
		t.Data = (&tensor.Array{Type: t.Type, Dims: t.Dims, Data: data})
		if err != nil {
			o.fail(dataKey, invalid("expected base64: %v", err))
		}
	}
	o.get(&t.RaggedMultiplier, "ragged_offset_multiplier")
	return t
}

func (o *object) operation() (ops.Operation, error) {
	v := o.value("type")
	if i := slices.IndexFunc(nodetype.Extensions, func(t nodetype.Type) bool { return v == t.Name }); i >= 0 {
		return nodetype.Extensions[i].New()
	} else if v == nil {
		return nil, invalid("the key is missing")
	}
	types := nodetype.Upstream
	if _, isName := v.(string); isName {
		types = slices.Concat(types, nodetype.Unnumbered)
	}
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.Name
	}
	number, err := lookUp(names, v)
	if err != nil {
		return nil, err
	}
	return types[number].New()
}

// node also reports whether the node asks for the scale 1/sqrt(D) by name.
func (o *object) node(tensors map[int64]*ops.Tensor) (n *ops.Node, rsqrt bool) {
	n = &ops.Node{}
	o.get(&n.ComputeType, "compute_data_type", "compute_type")
	o.get(&n.Name, "name")
	var err error
	if n.Op, err = o.operation(); err != nil {
		o.fail("type", err)
		return n, false
	}
	o.flatten("inputs", "outputs", "parameters", "attributes")
	for _, f := range fields.Of(n.Op) {
		switch {
		case f.Kind != fields.Attr:
			o.link(f, tensors)
		case f.Name == scaleKey && o.value(scaleKey) == rsqrtScale:
			rsqrt = true
		case !f.Optional || o.value(f.Name) != nil:
			o.need(f.Value.Addr().Interface(), f.Name)
		}
	}
	o.refuseRest()
	return n, rsqrt
}

// link fills a field that holds a tensor, or a list of them.
func (o *object) link(f fields.Field, tensors map[int64]*ops.Tensor) {
	key, uids := uidKey(f), make([]int64, 1)
	switch {
	case f.Optional && o.value(key) == nil:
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
