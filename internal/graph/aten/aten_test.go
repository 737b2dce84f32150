package aten_test

import (
	"fmt"
	"testing"

	json "github.com/go-json-experiment/json/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/internal/graph/aten"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/verify"
)

// The tests in python/tests compare the operators with PyTorch's. These hold what a machine without a GPU cannot reach
// from there.

// scaledPairs multiplies a list by a scalar from the host, and views it as pairs.
func scaledPairs(t *testing.T) *aten.Source {
	var s aten.Source
	require.NoError(t, json.Unmarshal([]byte(`{
		"sizes": [{"name": "s0", "value": 6, "min": 2, "max": 100}],
		"tensors": {
			"x": {"type": "float32", "dims": ["s0"], "strides": ["1"]},
			"factor": {"type": "float64", "by_value": true},
			"mul": {"type": "float32", "dims": ["s0"], "strides": ["1"]},
			"view": {"type": "float32", "dims": ["s0 / 2", "2"], "strides": ["2", "1"]}},
		"nodes": [
			{"name": "mul", "operator": "aten.mul", "results": ["mul"],
				"arguments": {"self": {"tensor": "x"}, "other": {"tensor": "factor"}}},
			{"name": "view", "operator": "aten.view", "results": ["view"], "arguments": {"self": {"tensor": "mul"}}}],
		"outputs": [{"tensor": "view"}]}`), &s))
	return &s
}

func TestARangeIsAsWideAsTheOperatorsAndTheGuardsAllow(t *testing.T) {
	g, err := scaledPairs(t).Graph()
	require.NoError(t, err)
	require.Len(t, g.Dims, 1)
	assert.Equal(t, []int{2, 100, 2}, []int{g.Dims[0].Min, g.Dims[0].Max, g.Dims[0].Multiple})
	byValue := map[string]bool{}
	for _, p := range g.Ports() {
		byValue[p.Key] = p.ByValue
	}
	assert.Equal(t, map[string]bool{"x": false, "factor": true, "view": false}, byValue)

	outputs, err := verify.Reference(t.Context(), g, map[string]*tensor.Array{
		"x": tensor.From(tensor.F32, []int{1, 2, 3, 4}), "factor": tensor.From(tensor.F64, []float64{0.5}),
	})
	require.NoError(t, err)
	assert.Equal(t, tensor.From(tensor.F32, []float64{0.5, 1, 1.5, 2}, 2, 2), outputs["view"])
}

func TestANodeThatMightMeanSomethingElseIsRefused(t *testing.T) {
	for reason, change := range map[string]func(s *aten.Source){
		"this operator":           func(s *aten.Source) { s.Nodes[0].Operator = "aten.hypot" },
		`the arguments ["novel"]`: func(s *aten.Source) { s.Nodes[0].Arguments["novel"] = &aten.Argument{Real: "1"} },
		"the type complex64":      func(s *aten.Source) { s.Tensors["factor"] = aten.Tensor{Type: "complex64"} },
		"the dims [1] here, but [6] in PyTorch": func(s *aten.Source) {
			s.Tensors["x"] = aten.Tensor{Type: "float32", Dims: []string{"1"}}
		},
	} {
		s := scaledPairs(t)
		require.Empty(t, s.Refusals())
		change(s)
		refusals := s.Refusals()
		assert.Len(t, refusals, 1)
		assert.Contains(t, refusals["mul"], reason)
	}
	s := scaledPairs(t)
	s.Outputs[0].Tensor = "missing"
	_, err := s.Graph()
	assert.ErrorIs(t, err, ops.ErrInvalid)
}

func TestLayersWithDropoutShareTheirKernels(t *testing.T) {
	const layers = 6
	s := &aten.Source{Tensors: map[string]aten.Tensor{}}
	square := func(kind string) aten.Tensor {
		return aten.Tensor{Type: kind, Dims: []string{"512", "512"}, Strides: []string{"512", "1"}}
	}
	x := "x"
	s.Tensors[x], s.Tensors["w"] = square("float32"), square("float32")
	for layer := range layers {
		product, y, kept := fmt.Sprint("product", layer), fmt.Sprint("y", layer), fmt.Sprint("kept", layer)
		s.Tensors[product], s.Tensors[y], s.Tensors[kept] = square("float32"), square("float32"), square("bool")
		s.Nodes = append(s.Nodes,
			aten.Node{
				Name: product, Operator: "aten.mm", Results: []string{product},
				Arguments: map[string]*aten.Argument{"self": {Tensor: x}, "mat2": {Tensor: "w"}},
			},
			aten.Node{
				Name: y, Operator: "aten.native_dropout", Results: []string{y, kept},
				Arguments: map[string]*aten.Argument{"input": {Tensor: product}, "p": {Real: "0.5"}},
			})
		x = y
	}
	require.NoError(t, json.Unmarshal([]byte(`[{"tensor": "`+x+`"}]`), &s.Outputs))
	g, err := s.Graph()
	require.NoError(t, err)
	u, err := build.Schedule(g, "gfx942", "hip")
	require.NoError(t, err)
	assert.GreaterOrEqual(t, len(u.Kernels), layers)
	assert.Less(t, len(u.Distinct()), layers)
}
