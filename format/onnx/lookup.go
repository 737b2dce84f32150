package onnx

import (
	"cmp"
	"slices"
	"strings"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Kernels only gather, so each element that may be written looks through the indices for its own.
var lookups = map[string]operator{
	"Gather":         {1, func(n *node) *value { return n.in(0).gather(n.axis(0), n.indices()) }},
	"GatherElements": {11, func(n *node) *value { return n.in(0).pick(n.axis(0), n.indices()) }},
	"GatherND": {11, func(n *node) *value {
		rows, places := n.rowsAt(n.in(0), n.in(1), n.integer("batch_dims", 0))
		return rows.gather(0, places)
	}},
	"ScatterElements": {11, func(n *node) *value { return n.scatter(n.in(0), n.axis(0), n.indices(), n.in(2)) }},
	"ScatterND": {11, func(n *node) *value {
		rows, places := n.rowsAt(n.in(0), n.in(1), 0)
		updates := n.in(2).reshape(with(rows.dims, 0, places.size())...)
		return n.scatter(rows, 0, places.reshape(with(ones(rows.rank()), 0, places.size())...),
			updates).reshape(n.in(0).dims...)
	}},
	"TensorScatter": {24, func(n *node) *value {
		cache, update, axis := n.in(0), n.in(1), n.axis(-2)
		need(axis > 0 && update.rank() == cache.rank(),
			"the update needs the cache's rank, and an axis after the batch")
		at, circular := cache.along(axis), n.choice("mode", "linear", "circular") == "circular"
		if starts := n.optional(2); starts != nil {
			if !circular {
				starts = n.checked(starts, dim.Sum(dim.Difference(cache.dims[axis], update.dims[axis]), 1))
			}
			at = at.sub(starts.cast(tensor.I32).beside(cache, 0))
		}
		if circular {
			at = at.modulo(cache.dims[axis]).cast(tensor.I32)
		}
		return update.pick(axis, at.expand(cache.dims)).where(at.within(update.dims[axis]), cache)
	}},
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
		lengths := n.checked(n.in(1), dim.Sum(x.dims[time], 1)).cast(tensor.I32).beside(x, x.axis(n.integer("batch_axis", 1)))
		at := x.along(time)
		return x.pick(time, at.unless(at.less(lengths), lengths.sub(at).sub(1)).expand(x.dims))
	}},
}

// checked returns indices into an axis of some length. One that is out of range is an error: at once if it is a
// constant, and otherwise of the run that meets it.
func (n *node) checked(indices *value, length int) *value {
	need(!indices.held().IsFloat(), "indices must be integers")
	if indices.fixed() && dim.IsSymbolic(length) {
		least := dim.Expr(length).Least()
		if !slices.ContainsFunc(indices.ints(), func(k int) bool { return k < -least || k >= least }) {
			return indices
		}
	} else if indices.fixed() {
		for _, k := range indices.ints() {
			if k < -length || k >= length {
				refuse(ops.ErrInvalid, "%w", tensor.IndexError(int64(k), length))
			}
		}
		return indices
	} else if n.isSized(indices.t) && indices.alwaysWithin(length) {
		return indices
	}
	out := indices.moved(ops.CheckIndex(indices.t, length), indices.dims)
	n.evaluator.Writers[out.t].Name = cmp.Or(n.name, n.op+" to "+strings.Join(n.names, ", "))
	return out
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
	indices.needRank(v.rank(), v.rank())
	at, steps := indices.position(v.dims[axis]), tensor.Packed(v.dims)
	flat := at.mul(steps[axis])
	for _, other := range others(v.rank(), axis) {
		need(atMost(indices.dims[other], v.dims[other]), "the indices' dims %v reach beyond the data's, %v",
			indices.dims, v.dims)
		flat = flat.add(indices.along(other).mul(steps[other]))
	}
	return v.reshape(v.size()).gather(0, flat.where(at.within(v.dims[axis]), v.size()))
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

var scatterReductions = map[string]ops.ReductionMode{
	"add": ops.ReduceAdd, "mul": ops.ReduceMul, "max": ops.ReduceMax, "min": ops.ReduceMin,
}

var scatterOperations = map[string]ops.PointwiseMode{
	"add": ops.ModeAdd, "mul": ops.ModeMul, "max": ops.ModeMax, "min": ops.ModeMin,
}

// scatter is ScatterElements, with indices that may broadcast to the updates. The last of several for one place wins.
func (n *node) scatter(x *value, axis int, indices, updates *value) *value {
	how := n.choice("reduction", "none", "add", "mul", "max", "min")
	if updates.needRank(x.rank(), x.rank()).empty() {
		return x
	}
	origin := make([]int, x.rank())
	full := with(x.dims, axis, updates.dims[axis])
	spanned := slices.Clone(indices.needRank(x.rank(), x.rank()).dims)
	for other, length := range updates.dims {
		need(atMost(length, full[other]) && (spanned[other] == 1 || spanned[other] == length),
			"the indices %v and updates %v do not fit the data, %v", indices.dims, updates.dims, x.dims)
		if length != full[other] {
			spanned[other] = full[other]
		}
	}
	hits := indices.position(x.dims[axis]).window(origin, spanned, -1).insert(axis).equal(x.along(axis).insert(1))
	updates = updates.window(origin, full, 0)
	if how == "none" {
		winner := hits.along(axis+1).where(hits, -1).maximum(axis + 1).drop(axis + 1)
		if winner.size() == x.dims[axis] {
			return updates.gather(axis, winner.reshape(winner.size())).where(winner.more(-1), x)
		}
		return updates.pick(axis, winner.expand(x.dims)).where(winner.more(-1), x)
	}
	reduction := scatterReductions[how]
	combine := scatterOperations[how]
	return x.do(combine, updates.insert(axis).where(hits, identity(reduction)).reduce(reduction, axis+1).drop(axis+1))
}
