package onnx

import (
	"cmp"
	"slices"
	"strings"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var lookups = map[string]operator{
	"Gather":         {1, func(n *node) *compose.Value { return n.in(0).Gather(n.axis(0), n.indices()) }},
	"GatherElements": {11, func(n *node) *compose.Value { return n.in(0).Pick(n.axis(0), n.indices()) }},
	"GatherND": {11, func(n *node) *compose.Value {
		rows, places := n.rowsAt(n.in(0), n.in(1), n.integer("batch_dims", 0))
		return rows.Gather(0, places)
	}},
	"Scatter": {9, scatterElements}, "ScatterElements": {11, scatterElements},
	"ScatterND": {11, scatterND}, "TensorScatter": {24, tensorScatter},
	"OneHot": {11, func(n *node) *compose.Value {
		depth, values := n.in(1).Length(), n.in(2).Reshape(2)
		axis := compose.Resolve(n.in(0).Rank()+1, n.integer("axis", -1))[0]
		compose.Need(depth > 0, "its depth must be positive")
		hot := n.in(0).Position(depth).Insert(axis).Equal(n.Iota(depth, n.in(0).Rank()-axis))
		return values.Item(0, 1).Where(hot, values.Item(0, 0)).Result(values.Kind)
	}},
	"ReverseSequence": {10, func(n *node) *compose.Value {
		x := n.in(0)
		time := x.Axis(n.integer("time_axis", 0))
		lengths := n.checked(n.in(1), dim.Sum(x.Dims[time], 1)).Cast(tensor.I32)
		lengths = lengths.Beside(x, x.Axis(n.integer("batch_axis", 1)))
		at := x.Along(time)
		return x.Pick(time, at.Unless(at.Less(lengths), lengths.Sub(at).Sub(1)).Expand(x.Dims))
	}},
}

// checked returns indices into an axis of some length. One that is out of range is an error: at once if it is a
// constant, and otherwise of the run that meets it.
func (n *node) checked(indices *compose.Value, length int) *compose.Value {
	compose.Need(!indices.Held().IsFloat(), "indices must be integers")
	if n.taken != nil && !indices.IsFixed() {
		indices = indices.Where(n.taken, 0)
	}
	switch {
	case indices.IsFixed() && dim.IsSymbolic(length):
		least := dim.Expr(length).Least()
		if !slices.ContainsFunc(indices.Ints(), func(k int) bool { return k < -least || k >= least }) {
			return indices
		}
	case indices.IsFixed():
		for _, k := range indices.Ints() {
			if k < -length || k >= length {
				compose.Refuse(ops.ErrInvalid, "%w", tensor.IndexError(int64(k), length))
			}
		}
		return indices
	case n.IsSized(indices.T) && indices.AlwaysWithin(length):
		return indices
	}
	return n.reporting(indices.Moved(ops.CheckIndex(indices.T, length), indices.Dims))
}

// reporting gives the operator's name to the node that has made a value, since a run's error may show that.
func (n *node) reporting(v *compose.Value) *compose.Value {
	v.Writer().Name = cmp.Or(n.name, n.op+" to "+strings.Join(n.names, ", "))
	return v
}

// indices returns the second input, which indexes the first along its axis.
func (n *node) indices() *compose.Value { return n.checked(n.in(1), n.in(0).Dims[n.axis(0)]) }

// rowsAt merges the axes of v that coordinates and their batch name, and returns each coordinate's place along that.
func (n *node) rowsAt(v, coordinates *compose.Value, batch int) (rows, places *compose.Value) {
	last := coordinates.NeedRank(1, compose.MaxRank).Rank() - 1
	end := batch + coordinates.Static(last)
	compose.Need(batch >= 0 && batch <= last && end > batch && end <= v.Rank() &&
		slices.Equal(v.Dims[:batch], coordinates.Dims[:batch]),
		"the indices' dims %v do not fit the data's, %v, with %d batch axes", coordinates.Dims, v.Dims, batch)
	places = v.Iota(dim.Product(v.Dims[:batch]...), 0).
		Reshape(slices.Concat(v.Dims[:batch], compose.Ones(last-batch))...)
	valid := v.Scalar(tensor.Bool, 1)
	for i, length := range v.Dims[batch:end] {
		at := n.checked(coordinates.Item(last, i), length).Position(length)
		places, valid = places.Mul(length).Add(at), valid.And(at.Within(length))
	}
	rows = v.Merge(0, end)
	return rows, places.Where(valid, rows.Dims[0])
}
