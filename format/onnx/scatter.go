package onnx

import (
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

func scatterElements(n *node) *value {
	x, axis, indices, updates := n.in(0), n.axis(0), n.indices(), n.in(2)
	need(slices.Equal(indices.dims, updates.dims), "the indices %v and updates %v do not fit the data, %v",
		indices.dims, updates.dims, x.dims)
	how := n.scatterReduction()
	if how != "none" && how != "add" && !updates.empty() {
		return scatterByComparing(x, axis, indices, updates, how)
	}
	return n.scatterRows(x.reshape(x.size()), x.flatPlaces(axis, indices), updates, how).reshape(x.dims...)
}

func scatterND(n *node) *value {
	rows, places := n.rowsAt(n.in(0), n.in(1), 0)
	return n.scatterRows(rows, places, n.in(2), n.scatterReduction()).reshape(n.in(0).dims...)
}

func (n *node) scatterReduction() string {
	return n.choice("reduction", "none", "add", "mul", "max", "min")
}

// scatterRows updates the slices along axis 0 that some places name. The last of several for one place wins.
func (n *node) scatterRows(rows, places, updates *value, how string) *value {
	count := places.size()
	updates = updates.reshape(with(rows.dims, 0, count)...)
	if updates.empty() || rows.empty() {
		return rows
	}
	switch how {
	case "none":
		return n.reporting(rows.moved(ops.Scatter(rows.t, 0, places.reshape(count).t, updates.t), rows.dims))
	case "add":
		sums := rows.add(0) // in a type that is wide enough, so that the result wraps and does not saturate
		return n.reporting(n.shaped(ops.ScatterAdd(sums.t, 0, places.reshape(count).t, updates.t)))
	}
	return scatterByComparing(rows, 0, places.reshape(with(ones(rows.rank()), 0, count)...), updates, how)
}

var scatterModes = map[string]struct {
	reduction ops.ReductionMode
	combine   ops.PointwiseMode
}{"mul": {ops.ReduceMul, ops.ModeMul}, "max": {ops.ReduceMax, ops.ModeMax}, "min": {ops.ReduceMin, ops.ModeMin}}

// scatterByComparing is ScatterElements for the reductions that package ops lacks, with indices that may broadcast to
// the updates. Each element looks through all the indices for its own.
func scatterByComparing(x *value, axis int, indices, updates *value, how string) *value {
	mode, origin := scatterModes[how], make([]int, x.rank())
	full := with(x.dims, axis, updates.needRank(x.rank(), x.rank()).dims[axis])
	spanned := slices.Clone(indices.dims)
	for other, length := range updates.dims {
		need(atMost(length, full[other]), "the indices %v and updates %v do not fit the data, %v",
			indices.dims, updates.dims, x.dims)
		if length != full[other] {
			spanned[other] = full[other]
		}
	}
	hits := indices.position(x.dims[axis]).window(origin, spanned, -1).insert(axis).equal(x.along(axis).insert(1))
	chosen := updates.window(origin, full, 0).insert(axis).where(hits, identity(mode.reduction))
	return x.do(mode.combine, chosen.reduce(mode.reduction, axis+1).drop(axis+1))
}

func tensorScatter(n *node) *value {
	cache, update, axis, starts := n.in(0), n.in(1), n.axis(-2), n.optional(2)
	need(axis > 0 && update.rank() == cache.rank(), "the update needs the cache's rank, and an axis after the batch")
	circular := n.choice("mode", "linear", "circular") == "circular"
	if starts == nil {
		starts = n.scalar(tensor.I32, 0)
	}
	switch {
	case update.empty() || cache.empty():
		return cache
	case !circular:
		return n.reporting(cache.moved(ops.UpdateSlice(cache.t, axis, starts.tensor(), update.t), cache.dims))
	}
	at := cache.along(axis).sub(starts.cast(tensor.I32).reshape(starts.size()).beside(cache, 0))
	at = at.modulo(cache.dims[axis]).cast(tensor.I32)
	return update.pick(axis, at.expand(cache.dims)).where(at.within(update.dims[axis]), cache)
}
