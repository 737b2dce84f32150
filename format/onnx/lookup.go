package onnx

import (
	"cmp"
	"slices"
	"strings"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var lookups = map[string]operator{
	"Gather":         {1, func(n *node) *value { return n.in(0).gather(n.axis(0), n.indices()) }},
	"GatherElements": {11, func(n *node) *value { return n.in(0).pick(n.axis(0), n.indices()) }},
	"GatherND": {11, func(n *node) *value {
		rows, places := n.rowsAt(n.in(0), n.in(1), n.integer("batch_dims", 0))
		return rows.gather(0, places)
	}},
	"ScatterElements": {11, scatterElements}, "ScatterND": {11, scatterND}, "TensorScatter": {24, tensorScatter},
	"OneHot": {11, func(n *node) *value {
		depth, values := n.in(1).length(), n.in(2).reshape(2)
		axis := resolve(n.in(0).rank()+1, n.integer("axis", -1))[0]
		need(depth > 0, "its depth must be positive")
		hot := n.in(0).position(depth).insert(axis).equal(n.iota(depth, n.in(0).rank()-axis))
		return values.item(0, 1).where(hot, values.item(0, 0)).result(values.kind)
	}},
	"ReverseSequence": {10, func(n *node) *value {
		x := n.in(0)
		time := x.axis(n.integer("time_axis", 0))
		lengths := n.checked(n.in(1), dim.Sum(x.dims[time], 1)).cast(tensor.I32)
		lengths = lengths.beside(x, x.axis(n.integer("batch_axis", 1)))
		at := x.along(time)
		return x.pick(time, at.unless(at.less(lengths), lengths.sub(at).sub(1)).expand(x.dims))
	}},
}

// checked returns indices into an axis of some length. One that is out of range is an error: at once if it is a
// constant, and otherwise of the run that meets it.
func (n *node) checked(indices *value, length int) *value {
	need(!indices.held().IsFloat(), "indices must be integers")
	switch {
	case indices.fixed() && dim.IsSymbolic(length):
		least := dim.Expr(length).Least()
		if !slices.ContainsFunc(indices.ints(), func(k int) bool { return k < -least || k >= least }) {
			return indices
		}
	case indices.fixed():
		for _, k := range indices.ints() {
			if k < -length || k >= length {
				refuse(ops.ErrInvalid, "%w", tensor.IndexError(int64(k), length))
			}
		}
		return indices
	case n.isSized(indices.t) && indices.alwaysWithin(length):
		return indices
	}
	return n.reporting(indices.moved(ops.CheckIndex(indices.t, length), indices.dims))
}

// reporting gives the operator's name to the node that has made a value, since a run's error may show that.
func (n *node) reporting(v *value) *value {
	n.evaluator.Writers[v.t].Name = cmp.Or(n.name, n.op+" to "+strings.Join(n.names, ", "))
	return v
}

// indices returns the second input, which indexes the first along its axis.
func (n *node) indices() *value { return n.checked(n.in(1), n.in(0).dims[n.axis(0)]) }

// position resolves indices that count from the end of an axis. Those out of range stay so.
func (v *value) position(length int) *value {
	k := v.cast(tensor.I32)
	return k.unless(k.less(0), k.add(length))
}

// pick is GatherElements.
func (v *value) pick(axis int, indices *value) *value {
	return v.reshape(v.size()).gather(0, v.flatPlaces(axis, indices))
}

// flatPlaces returns the row-major position in v of each element that GatherElements would take. That of an index out
// of range is out of range too.
func (v *value) flatPlaces(axis int, indices *value) *value {
	indices.needRank(v.rank(), v.rank())
	at, steps := indices.position(v.dims[axis]), tensor.Packed(v.dims)
	flat := at.mul(steps[axis])
	for _, other := range others(v.rank(), axis) {
		need(atMost(indices.dims[other], v.dims[other]), "the indices' dims %v reach beyond the data's, %v",
			indices.dims, v.dims)
		flat = flat.add(indices.along(other).mul(steps[other]))
	}
	return flat.where(at.within(v.dims[axis]), v.size())
}

// rowsAt merges the axes of v that coordinates and their batch name, and returns each coordinate's place along that.
func (n *node) rowsAt(v, coordinates *value, batch int) (rows, places *value) {
	last := coordinates.needRank(1, maxRank).rank() - 1
	end := batch + coordinates.static(last)
	need(batch >= 0 && batch <= last && end > batch && end <= v.rank() &&
		slices.Equal(v.dims[:batch], coordinates.dims[:batch]),
		"the indices' dims %v do not fit the data's, %v, with %d batch axes", coordinates.dims, v.dims, batch)
	places = v.iota(dim.Product(v.dims[:batch]...), 0).reshape(slices.Concat(v.dims[:batch], ones(last-batch))...)
	valid := v.scalar(tensor.Bool, 1)
	for i, length := range v.dims[batch:end] {
		at := n.checked(coordinates.item(last, i), length).position(length)
		places, valid = places.mul(length).add(at), valid.and(at.within(length))
	}
	rows = v.merge(0, end)
	return rows, places.where(valid, rows.dims[0])
}
