package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var regions = map[string]operator{
	"RoiAlign": {10, alignRegions}, "MaxRoiPool": {1, poolRegions}, "DeformConv": {19, deformableConv},
}

// neighbours gives each of some coordinates its two nearest places along a last axis, with their weights.
func neighbours(at *compose.Value) (places, weights *compose.Value) {
	at = at.Insert(at.Rank())
	places = at.Floor().Add(at.Iota(2, 0).Cast(at.Held()))
	return places.Cast(tensor.I32), places.Sub(at).Abs().From(1)
}

// samples is where a region's bins read one axis of an image. Each has the dims region, bin, sample and neighbour.
type samples struct {
	places, weights *compose.Value
	counted         *compose.Value // whether the bin has the sample
	count           *compose.Value // of each bin's samples
}

// samplesAlong takes the start and the end of each region, in the image's coordinates.
func (n *node) samplesAlong(start, end *compose.Value, size, bins int, aligned bool) samples {
	extent := end.Sub(start)
	if !aligned {
		extent = extent.AtLeast(1)
	}
	step, most := extent.Div(bins), n.integer("sampling_ratio", 0)
	compose.CheckList(most)
	s := samples{count: step.Operand(most).Expand(step.Dims)}
	if most == 0 { // so the count follows the region, which may reach somewhat beyond the image
		most = num.CeilDiv(dim.Most(size)+dim.Most(size)/4, bins) + 1
		s.count = step.Do(ops.ModeCeil)
		s.count = s.count.Add(n.asserted(s.count.More(most),
			"a region is far larger than the image; set sampling_ratio"))
	}
	sample := n.Iota(most, 0).Cast(start.Held())
	at := start.Add(n.Iota(bins, 1).Cast(start.Held()).Mul(step)).Add(sample.Add(0.5).Mul(step).Div(s.count))
	s.counted = sample.Less(s.count).Insert(3)
	inside := at.Test(ops.ModeCmpGe, -1).And(at.Test(ops.ModeCmpLe, size)).Insert(3)
	s.places, s.weights = neighbours(at.AtLeast(0).AtMost(dim.Difference(size, 1)))
	s.places, s.weights = s.places.AtMost(dim.Difference(size, 1)), s.weights.Where(inside.And(s.counted), 0)
	return s
}

func alignRegions(n *node) *compose.Value {
	x, boxes := n.in(0).NeedRank(4, 4), n.in(1).NeedRank(2, 2).Float().Mul(n.real("spatial_scale", 1))
	aligned := n.opset >= 16 && n.choice("coordinate_transformation_mode", "half_pixel",
		"output_half_pixel") == "half_pixel"
	if aligned {
		boxes = boxes.Sub(0.5)
	}
	along := func(axis, column int, name string) samples {
		edge := func(i int) *compose.Value { return boxes.Item(1, i).Reshape(boxes.Dims[0], 1, 1) }
		return n.samplesAlong(edge(column), edge(column+2), x.Dims[axis], n.list(name, 1, 1, 1)[0], aligned)
	}
	rows, columns := along(2, 1, "output_height"), along(3, 0, "output_width")
	// These have the region, and then the bin, sample and neighbour of the rows, and those of the columns.
	high := func(v *compose.Value) *compose.Value { return v.Reshape(slices.Concat(v.Dims, compose.Ones(3))...) }
	wide := func(v *compose.Value) *compose.Value {
		return v.Reshape(slices.Concat(v.Dims[:1], compose.Ones(3), v.Dims[1:])...)
	}
	batches := n.checked(n.in(2), x.Dims[0]).Cast(tensor.I32).Reshape(append(boxes.Dims[:1:1], compose.Ones(6)...)...)
	places := batches.Mul(x.Dims[2]).Add(high(rows.places)).Mul(x.Dims[3]).Add(wide(columns.places))
	const channels = 7
	weights, within := high(rows.weights).Mul(wide(columns.weights)).Insert(channels), []int{2, 3, 5, 6}
	terms := x.Shift(1, 3).Merge(0, 3).Gather(0, places).Mul(weights)
	if n.choice("mode", "avg", "max") == "avg" {
		area := rows.count.Mul(columns.count).AtLeast(1).Insert(3)
		return terms.Sum(within...).Drop(within...).Div(area).Shift(3, 1)
	}
	counted := high(rows.counted).And(wide(columns.counted)).Insert(channels)
	greatest := terms.Where(counted, -compose.Infinity).Maximum(within...).Drop(within...)
	return greatest.Where(rows.count.More(0).And(columns.count.More(0)).Insert(3), 0).Shift(3, 1)
}

// poolRegions takes the maximum over each bin's rows, and then over its columns. An empty bin gives 0.
func poolRegions(n *node) *compose.Value {
	x, boxes, bins := n.in(0).NeedRank(4, 4), n.in(1).NeedRank(2, 2), n.list("pooled_shape", 2, 0, 1)
	edge := func(column int) *compose.Value {
		at := boxes.Item(1, column).Mul(n.real("spatial_scale", 1)).Reshape(boxes.Dims[0], 1, 1, 1, 1)
		return at.Abs().Add(0.5).Floor().SignedAs(at)
	}
	y := x.Gather(0, n.checked(boxes.Item(1, 0).Cast(tensor.I32), x.Dims[0]))
	for i, column := range []int{2, 1} {
		start, bin, place := edge(column), n.Iota(bins[i], 1).Cast(tensor.F32), n.Iota(y.Dims[2], 0).Cast(tensor.F32)
		step := edge(column + 2).Sub(start).Add(1).AtLeast(1).Div(bins[i])
		from, to := bin.Mul(step).Floor().Add(start), bin.Add(1).Mul(step).Do(ops.ModeCeil).Add(start)
		inside := place.Test(ops.ModeCmpGe, from).And(place.Less(to))
		y = y.Shift(2, 3).Insert(3).Where(inside, -compose.Infinity).Maximum(4).Drop(4)
	}
	return y.Unless(y.Equal(-compose.Infinity), 0)
}

// deformableConv gathers the columns of im2col at their offsets, and multiplies those by the filters.
func deformableConv(n *node) *compose.Value {
	x, w := n.in(0), n.in(1)
	g := n.sliding(x, n.filters(x, w))
	groups, shifts := n.list("group", 1, 1, 1)[0], n.list("offset_group", 1, 1, 1)[0]
	count, taps, batch := len(g.Taps), num.Product(g.Taps), x.Dims[0]
	places := n.in(2).NeedRank(x.Rank(), x.Rank()).Dims[2:]
	area := dim.Product(places...)
	offsets := n.in(2).Reshape(batch, shifts, taps, count, area)
	tapAt, placeAt := coordinates(n.Iota(taps, 1), g.Taps), coordinates(n.Iota(area, 0), places)

	// Each spatial axis adds one of neighbours, after the batch, the offsets' group, the tap and the place.
	const first = 4
	flat := n.Iota(dim.Product(batch, shifts), 0).Reshape(append([]int{batch, shifts}, compose.Ones(2+count)...)...)
	weights, inside := offsets.Operand(1), n.Scalar(tensor.Bool, 1)
	if n.optional(4) != nil {
		weights = n.in(4).Reshape(append([]int{batch, shifts, taps, area}, compose.Ones(count)...)...)
	}
	for i, size := range x.Dims[2:] {
		regular := placeAt[i].Mul(g.Stride[i]).Add(tapAt[i].Mul(g.Dilation[i])).Sub(g.PrePadding[i])
		near, share := neighbours(offsets.Item(3, i).Add(regular.Cast(offsets.Operand(0).Held())))
		dims := slices.Concat(near.Dims[:first], compose.With(compose.Ones(count), i, 2))
		near = near.Reshape(dims...)
		flat, weights, inside = flat.Mul(size).Add(near), weights.Mul(share.Reshape(dims...)),
			inside.And(near.Within(size))
	}
	pixels := x.Split(1, shifts, x.Static(1)/shifts).Shift(2, x.Rank()).Merge(0, x.Rank())
	within := num.Range(first, first+count)
	terms := pixels.Gather(0, flat.Where(inside, pixels.Dims[0])).Mul(weights.Insert(weights.Rank()))
	columns := terms.Sum(within...).Drop(within...).Result(x.Kind).Shift(first, 2)
	depth := w.Dims[1] * taps
	y := w.Reshape(groups, w.Dims[0]/groups, depth).Times(columns.Reshape(batch, groups, depth, area))
	return y.Reshape(append([]int{batch, w.Dims[0]}, places...)...).Biased(n.optional(3))
}
