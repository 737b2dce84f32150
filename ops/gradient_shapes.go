package ops

import (
	"cmp"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// rearrangement applies the rule of an operation that moves or adds up elements, and reports whether the node is one.
func (d *differentiator) rearrangement(operation Operation, dy *Tensor) bool {
	switch op := operation.(type) {
	case *ReshapeOp:
		d.accumulate(op.X, reshapedTo(dy, op.X.Dims...))
	case *MaterialiseOp:
		d.accumulate(op.X, dy)
	case *TransposeOp:
		inverse := make([]int, len(op.Axes))
		for to, from := range op.Axes {
			inverse[from] = to
		}
		d.accumulate(op.X, Transpose(dy, inverse...))
	case *SliceOp:
		d.sliced[op.X] = append(d.sliced[op.X], op)
	case *PadOp:
		d.accumulate(op.X, window(dy, op.Before, op.X.Dims))
	case *ConcatOp:
		origin := make([]int, len(dy.Dims))
		d.pass(op.A, func() *Tensor { return window(dy, origin, op.A.Dims) })
		d.pass(op.B, func() *Tensor { return window(dy, withLength(origin, op.Axis, op.A.Dims[op.Axis]), op.B.Dims) })
	case *ViewOp:
		d.view(op, dy)
	case *GatherOp:
		d.pass(op.X, func() *Tensor { return d.undoGather(op.X.Dims, op.Axis, op.Indices, dy) })
	case *ScatterOp:
		d.scatter(op, dy)
	case *UpdateSliceOp:
		d.updateSlice(op, dy)
	case *SortOp:
		places := d.flatPlaces(op.X.Dims, op.Axis, Cast(op.Indices, tensor.I32))
		d.accumulate(op.X,
			Reshape(Scatter(broadcastTo(d.constant(0), []int{op.X.Elements()}), 0, places, dy), op.X.Dims...))
	case *CumSumOp:
		d.accumulate(op.X, reversed(CumSum(reversed(dy, op.Axis), op.Axis), op.Axis))
	default:
		return false
	}
	return true
}

// joinSlices passes back the gradients of all slices of some tensors. Where those split an axis, as Q, K and V do that
// of a merged projection, that is a concatenation, which the kernels before it can write in place.
func (d *differentiator) joinSlices(tensors []*Tensor) {
	for _, x := range tensors {
		parts := d.sliced[x]
		delete(d.sliced, x)
		d.fresh = len(d.g.Tensors)
		slices.SortStableFunc(parts, func(a, b *SliceOp) int { return cmp.Compare(a.Start, b.Start) })
		var gradients []*Tensor
		for _, part := range parts {
			gradients = append(gradients, d.gradients[part.Y])
		}
		differs := func(t *Tensor) bool { return t.Type != gradients[0].Type }
		if splitAnAxis(parts) && !slices.ContainsFunc(gradients, differs) {
			d.accumulate(x, Concat(parts[0].Axis, gradients[0], gradients[1:]...))
			continue
		}
		for i, part := range parts {
			d.slice(part, gradients[i])
		}
	}
}

// splitAnAxis reports whether several slices follow one another along an axis, from its start to its end.
func splitAnAxis(parts []*SliceOp) bool {
	end := 0
	for _, part := range parts {
		if part.Axis != parts[0].Axis || part.Step != 1 || part.Start != end {
			return false
		}
		end = part.End
	}
	return len(parts) > 1 && end == parts[0].X.Dims[parts[0].Axis]
}

// window returns the part of x that has some dims and starts at a coordinate. Beyond x it is zero.
func window(x *Tensor, start, dims []int) *Tensor {
	return move(&ViewOp{
		X: x, Y: WithDims(dims...), Start: slices.Clone(start),
		Axes: num.Range(0, len(dims)), Steps: slices.Repeat([]int{1}, len(dims)),
	})
}

func reversed(x *Tensor, axis int) *Tensor {
	return move(&SliceOp{X: x, Axis: axis, Start: dim.Difference(x.Dims[axis], 1), End: -1, Step: -1})
}

// counting returns the integers from 0 in a tensor of some dims, in row-major order.
func (d *differentiator) counting(dims ...int) *Tensor {
	return reshapedTo(Index(broadcastTo(d.integer(0), []int{dim.Product(dims...)}), 0), dims...)
}

// within reports whether first <= x < end.
func (d *differentiator) within(x *Tensor, first, end int) *Tensor {
	return Pointwise(ModeLogicalAnd, Pointwise(ModeCmpGe, x, d.integer(first)), Less(x, d.integer(end)))
}

// beforeAxes lets x broadcast to a tensor that has so many axes after those of x.
func beforeAxes(x *Tensor, count int) *Tensor {
	return reshapedTo(x, append(slices.Clone(x.Dims), slices.Repeat([]int{1}, count)...)...)
}

// slice spreads the gradient out by its step, and pads that to the input's dims.
func (d *differentiator) slice(op *SliceOp, dy *Tensor) {
	axis, first, step, count := op.Axis, op.Start, num.Abs(op.Step), dy.Dims[op.Axis]
	if op.Step < 0 {
		dy, first = reversed(dy, axis), dim.Difference(op.Start, dim.Product(dim.Difference(count, 1), step))
	}
	if step > 1 && count != 1 {
		column := Reshape(dy, withLength(dy.Dims, axis, count, 1)...)
		spread := window(column, make([]int, len(column.Dims)), withLength(dy.Dims, axis, count, step))
		dy = Reshape(spread, withLength(dy.Dims, axis, dim.Product(count, step))...)
	}
	d.accumulate(op.X, window(dy, withLength(make([]int, len(dy.Dims)), axis, dim.Difference(0, first)), op.X.Dims))
}

// view finds where each element has come from by the same view of the positions, since it may show one many times.
func (d *differentiator) view(op *ViewOp, dy *Tensor) {
	shifted := Add(d.counting(op.X.Dims...), d.integer(1)) // so that 0 stands for the outside
	seen := move(&ViewOp{X: shifted, Y: WithDims(op.Y.Dims...), Axes: op.Axes, Steps: op.Steps, Start: op.Start})
	places := Where(equal(seen, d.integer(0)), d.integer(op.X.Elements()), Sub(seen, d.integer(1)))
	d.accumulate(op.X, reshapedTo(d.undoGather([]int{op.X.Elements()}, 0, places, dy), op.X.Dims...))
}

// undoGather adds each slice of dy to where it was gathered from, in a tensor of some dims. An index out of range is no
// error for Gather, so its slice is dropped.
func (d *differentiator) undoGather(dims []int, axis int, indices, dy *Tensor) *Tensor {
	valid := d.within(indices, dim.Difference(0, dims[axis]), dims[axis])
	return ScatterAdd(broadcastTo(d.constant(0), dims), axis, Where(valid, indices, d.integer(0)),
		d.onlyWhere(beforeAxes(valid, len(dims)-axis-1), dy))
}

func (d *differentiator) scatter(op *ScatterOp, dy *Tensor) {
	if op.Add {
		d.pass(op.X, func() *Tensor { return dy })
		d.pass(op.Updates, func() *Tensor { return Gather(dy, op.Axis, op.Indices) })
		return
	}
	d.pass(op.X, func() *Tensor { return Scatter(dy, op.Axis, op.Indices, d.zerosLike(op.Updates)) })
	d.pass(op.Updates, func() *Tensor {
		numbers := d.counting(op.Indices.Dims...)
		winners := Scatter(broadcastTo(d.integer(0), op.X.Dims[op.Axis:op.Axis+1]), 0, op.Indices, numbers)
		wins := equal(Gather(winners, 0, op.Indices), numbers)
		return d.onlyWhere(beforeAxes(wins, len(op.X.Dims)-op.Axis-1), Gather(dy, op.Axis, op.Indices))
	})
}

func (d *differentiator) updateSlice(op *UpdateSliceOp, dy *Tensor) {
	d.pass(op.X, func() *Tensor { return UpdateSlice(dy, op.Axis, op.Start, d.zerosLike(op.Update)) })
	d.pass(op.Update, func() *Tensor {
		starts := beforeAxes(reshapedTo(op.Start, op.Start.Elements()), len(dy.Dims)-1)
		places := d.flatPlaces(dy.Dims, op.Axis, Add(starts, Index(op.Update, op.Axis)))
		return Gather(reshapedTo(dy, dy.Elements()), 0, places)
	})
}

// flatPlaces takes positions along one axis of a tensor with some dims, and returns their row-major positions in it.
// Along the other axes each keeps its own coordinate.
func (d *differentiator) flatPlaces(dims []int, axis int, positions *Tensor) *Tensor {
	strides := tensor.Packed(dims)
	places := Mul(positions, d.integer(strides[axis]))
	for other, stride := range strides {
		if other != axis {
			places = Add(places, Mul(Index(positions, other), d.integer(stride)))
		}
	}
	return places
}
