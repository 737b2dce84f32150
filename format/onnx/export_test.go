package onnx

import (
	"maps"
	"slices"

	"hipdnn/internal/graph/compose"
	"hipdnn/tensor"
)

// ReadTensor reads a file of the standard's tests. It returns no array for a tensor without elements.
func ReadTensor(data []byte) (a *tensor.Array, err error) {
	defer compose.Catch(&err, nil)
	if t := new(reader).tensor(data); compose.CheckDims(t.dims) > 0 {
		held, port := t.array(folder{}), t.kind.PortType()
		if port == held.Type {
			return held, nil
		}
		a = tensor.NewArray(port, held.Dims...)
		for i := range a.Len() {
			a.SetInteger(i, held.Integer(i))
		}
		return a, nil
	}
	return nil, nil
}

// Ports returns the names of a model's inputs and outputs, and whether all are tensors of numbers.
func (m *Model) Ports() (inputs, outputs []string, numeric bool) {
	numeric = true
	given, _ := m.inputs(Options{})
	for i, list := range [][]valueInfo{given, m.graph.outputs} {
		for _, v := range list {
			names := [...]*[]string{&inputs, &outputs}[i]
			*names, numeric = append(*names, v.name), numeric && v.kind != compose.Undefined && v.kind != compose.String
		}
	}
	return inputs, outputs, numeric
}

// Operators lists those that the reader knows.
func Operators() []string { return slices.Sorted(maps.Keys(operators)) }
