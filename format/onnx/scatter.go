package onnx

import (
	"slices"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
)

func scatterElements(n *node) *compose.Value {
	x, axis, indices, updates := n.in(0), n.axis(0), n.indices(), n.in(2)
	compose.Need(slices.Equal(indices.Dims, updates.Dims), "the indices %v and updates %v do not fit the data, %v",
		indices.Dims, updates.Dims, x.Dims)
	how := n.scatterReduction()
	if how != "none" && how != "add" && !updates.IsEmpty() {
		return scatterByComparing(x, axis, indices, updates, how)
	}
	return n.scatterRows(x.Reshape(x.Size()), x.FlatPlaces(axis, indices), updates, how).Reshape(x.Dims...)
}

func scatterND(n *node) *compose.Value {
	rows, places := n.rowsAt(n.in(0), n.in(1), 0)
	return n.scatterRows(rows, places, n.in(2), n.scatterReduction()).Reshape(n.in(0).Dims...)
}

func (n *node) scatterReduction() string {
	return n.choice("reduction", "none", "add", "mul", "max", "min")
}

// scatterRows updates the slices along axis 0 that some places name. The last of several for one place wins.
func (n *node) scatterRows(rows, places, updates *compose.Value, how string) *compose.Value {
	count := places.Size()
	updates = updates.Reshape(compose.With(rows.Dims, 0, count)...)
	if updates.IsEmpty() || rows.IsEmpty() {
		return rows
	}
	switch how {
	case "none":
		return n.reporting(rows.Moved(ops.Scatter(rows.T, 0, places.Reshape(count).T, updates.T), rows.Dims))
	case "add":
		sums := rows.Add(0) // in a type that is wide enough, so that the result wraps and does not saturate
		return n.reporting(n.Shaped(ops.ScatterAdd(sums.T, 0, places.Reshape(count).T, updates.T)))
	}
	return scatterByComparing(rows, 0, places.Reshape(compose.With(compose.Ones(rows.Rank()), 0, count)...), updates,
		how)
}

var scatterModes = map[string]struct {
	reduction ops.ReductionMode
	combine   ops.PointwiseMode
}{"mul": {ops.ReduceMul, ops.ModeMul}, "max": {ops.ReduceMax, ops.ModeMax}, "min": {ops.ReduceMin, ops.ModeMin}}

// scatterByComparing is ScatterElements for the reductions that package ops lacks, with indices that may broadcast to
// the updates. Each element looks through all the indices for its own.
func scatterByComparing(x *compose.Value, axis int, indices, updates *compose.Value, how string) *compose.Value {
	mode, origin := scatterModes[how], make([]int, x.Rank())
	full := compose.With(x.Dims, axis, updates.NeedRank(x.Rank(), x.Rank()).Dims[axis])
	spanned := slices.Clone(indices.Dims)
	for other, length := range updates.Dims {
		compose.Need(compose.AtMost(length, full[other]), "the indices %v and updates %v do not fit the data, %v",
			indices.Dims, updates.Dims, x.Dims)
		if length != full[other] {
			spanned[other] = full[other]
		}
	}
	hits := indices.Position(x.Dims[axis]).Window(origin, spanned, -1).Insert(axis).Equal(x.Along(axis).Insert(1))
	chosen := updates.Window(origin, full, 0).Insert(axis).Where(hits, compose.Identity(mode.reduction))
	return x.Do(mode.combine, chosen.Reduce(mode.reduction, axis+1).Drop(axis+1))
}

func tensorScatter(n *node) *compose.Value {
	cache, update, axis, starts := n.in(0), n.in(1), n.axis(-2), n.optional(2)
	compose.Need(axis > 0 && update.Rank() == cache.Rank(),
		"the update needs the cache's rank, and an axis after the batch")
	circular := n.choice("mode", "linear", "circular") == "circular"
	if starts == nil {
		starts = n.Scalar(tensor.I32, 0)
	}
	switch {
	case update.IsEmpty() || cache.IsEmpty():
		return cache
	case !circular:
		return n.reporting(cache.Moved(ops.UpdateSlice(cache.T, axis, starts.Tensor(), update.T), cache.Dims))
	}
	at := cache.Along(axis).Sub(starts.Cast(tensor.I32).Reshape(starts.Size()).Beside(cache, 0))
	at = at.Modulo(cache.Dims[axis]).Cast(tensor.I32)
	return update.Pick(axis, at.Expand(cache.Dims)).Where(at.Within(update.Dims[axis]), cache)
}
