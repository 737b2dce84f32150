package onnx

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

var shapes = map[string]operator{
	"Identity": unary(1, func(x *value) *value { return x }),
	"Dropout": {7, func(n *node) *value {
		n.ignore("seed", "ratio")
		if n.optional(2) != nil && n.in(2).number() != 0 && (n.optional(1) == nil || n.in(1).number() != 0) {
			refuse(ops.ErrUnsupported, "dropout in training mode")
		}
		n.set(1, table(n.builder, kindBool, []int{1}).expand(n.in(0).dims))
		return n.in(0)
	}},
	"Reshape": {5, reshape},
	"Flatten": {1, func(n *node) *value {
		x, axis := n.in(0), n.integer("axis", 1)
		if axis != x.rank() {
			axis = x.axis(axis)
		}
		return x.reshape(dim.Product(x.dims[:axis]...), dim.Product(x.dims[axis:]...))
	}},
	"Squeeze": {1, func(n *node) *value {
		x, axes := n.in(0), n.axes(1)
		if len(axes) == 0 {
			for axis, length := range x.dims {
				if !atMost(2, length) {
					x.static(axis)
				}
			}
			return x.reshape(slices.DeleteFunc(slices.Clone(x.dims), func(k int) bool { return k == 1 })...)
		}
		return x.drop(resolve(x.rank(), axes...)...)
	}},
	"Unsqueeze": {1, func(n *node) *value {
		axes, dims := n.axes(1), slices.Clone(n.in(0).dims)
		checkDims(ones(len(axes)))
		for _, axis := range slices.Sorted(slices.Values(resolve(len(dims)+len(axes), axes...))) {
			dims = slices.Insert(dims, axis, 1)
		}
		return n.in(0).reshape(dims...)
	}},
	"Transpose": {1, func(n *node) *value {
		axes := n.attribute("perm").ints
		if len(axes) == 0 {
			axes = n.in(0).axesOrAll(nil)
			slices.Reverse(axes)
		}
		return n.in(0).transpose(axes...)
	}},
	"Concat": {4, func(n *node) *value { return concat(n.axis(0), n.all()...) }},
	"Split":  {2, split},
	"Slice":  {10, slice},
	"Expand": {8, func(n *node) *value { return n.in(0).expand(n.in(1).lengths()) }},
	"Tile": {6, func(n *node) *value {
		x, repeats := n.in(0), n.in(1).lengths()
		need(len(repeats) == x.rank(), "it needs a count for each of %d axes", x.rank())
		for axis, times := range repeats {
			if times != 1 {
				x = x.insert(axis)
				x = x.expand(with(x.dims, axis, times)).merge(axis, axis+2)
			}
		}
		return x
	}},
	"Pad": {11, pad},
	"CenterCropPad": {18, func(n *node) *value {
		x, wanted := n.in(0), n.in(1).lengths()
		axes, start, dims := x.axesOrAll(n.attribute("axes").ints), make([]int, x.rank()), slices.Clone(x.dims)
		need(len(wanted) == len(axes), "it needs a length for each of %d axes", len(axes))
		for i, axis := range axes {
			excess := dim.Expr(dims[axis]).Sub(dim.Expr(wanted[i]))
			cropped, padded := excess.Max(index.Zero).Div(2), excess.Mul(-1).Max(index.Zero).Div(2)
			start[axis], dims[axis] = dim.Of(cropped.Sub(padded)), wanted[i]
		}
		return x.window(start, dims, 0)
	}},
	"DepthToSpace": {1, func(n *node) *value {
		x, block := n.in(0).needRank(4, 4), n.count("blocksize")
		depth := x.static(1) / (block * block)
		if n.choice("mode", "DCR", "CRD") == "DCR" {
			return x.split(1, block, block, depth).transpose(0, 3, 4, 1, 5, 2).merge(4, 6).merge(2, 4)
		}
		return x.split(1, depth, block, block).transpose(0, 1, 4, 2, 5, 3).merge(4, 6).merge(2, 4)
	}},
	"SpaceToDepth": {1, func(n *node) *value {
		x, block := n.in(0).needRank(4, 4), n.count("blocksize")
		x = x.split(3, dim.Quotient(x.dims[3], block), block).split(2, dim.Quotient(x.dims[2], block), block)
		return x.transpose(0, 3, 5, 1, 2, 4).merge(1, 4)
	}},
	"Trilu": {14, func(n *node) *value {
		x, diagonal := n.in(0).needRank(2, maxRank), 0
		if n.optional(1) != nil {
			diagonal = n.in(1).length()
		}
		kept := ops.ModeCmpLe
		if n.integer("upper", 1) != 0 {
			kept = ops.ModeCmpGe
		}
		return x.where(x.along(x.rank()-1).sub(x.along(x.rank()-2)).test(kept, diagonal), 0)
	}},
}

var makers = map[string]operator{
	"Constant": {1, func(n *node) *value {
		ints, floats := n.attribute("value_ints").ints, n.attribute("value_floats").floats
		switch {
		case n.attribute("value").tensor != nil:
			return n.stored(n.attribute("value").tensor)
		case n.has("value_int"):
			return table(n.builder, kindInt64, []int{n.integer("value_int", 0)})
		case n.has("value_float"):
			return table(n.builder, kindFloat, []float64{n.real("value_float", 0)})
		case n.has("value_ints"):
			return table(n.builder, kindInt64, ints, len(ints))
		case n.has("value_floats"):
			return table(n.builder, kindFloat, floats, len(floats))
		}
		return nil
	}},
	"ConstantOfShape": {9, func(n *node) *value {
		x := table(n.builder, kindFloat, []float64{0})
		if t := n.attribute("value").tensor; t != nil {
			x = n.stored(t).reshape()
		}
		return x.expand(n.in(0).lengths())
	}},
	"Shape": {1, func(n *node) *value {
		dims := n.in(0).dims
		start := clamped(n.integer("start", 0), len(dims), 0, len(dims))
		dims = dims[start:clamped(n.integer("end", len(dims)), len(dims), start, len(dims))]
		return n.shapeList(dims)
	}},
	"Size":  {1, func(n *node) *value { return n.shapeList([]int{n.in(0).size()}).reshape() }},
	"Range": {11, sequence},
	"EyeLike": {9, func(n *node) *value {
		x := n.in(0).needRank(2, 2)
		return x.along(1).sub(x.along(0)).equal(n.integer("k", 0)).to(cmp.Or(kind(n.integer("dtype", 0)), x.kind))
	}},
}

// sequence is Range. Its length is computed in the inputs' own type, as exporters and ONNX Runtime do.
func sequence(n *node) *value {
	if n.isSized(n.in(0).t) || n.isSized(n.in(1).t) {
		return sizedSequence(n)
	}
	start, limit, step := n.in(0).number(), n.in(1).number(), n.in(2).number()
	span := n.in(0).held().Round(limit - start)
	if !n.in(0).held().IsFloat() {
		span = n.in(1).cast(tensor.I64).sub(n.in(0)).number()
	}
	length := math.Ceil(span / step)
	need(step != 0 && length <= math.MaxInt32, "it needs a step that is not 0, and fewer than 2^31 elements")
	counts := n.iota(int(max(length, 0)), 0)
	if !n.in(0).held().IsFloat() {
		return counts.cast(tensor.I64).mul(n.in(2).reshape()).add(n.in(0).reshape())
	}
	return counts.cast(tensor.F64).mul(step).add(start)
}

func sizedSequence(n *node) *value {
	start, limit, step := dim.Expr(n.in(0).length()), dim.Expr(n.in(1).length()), n.in(2).whole()
	need(step != 0 && float64(step) == n.in(2).number(), "among run-time sizes it needs a whole step that is not 0")
	length := limit.Sub(start).Mul(step / num.Abs(step)).Max(index.Zero).CeilDiv(num.Abs(step))
	return n.iota(dim.Of(length), 0).cast(tensor.I64).mul(step).add(dim.Of(start))
}

// clamped resolves a position that may count from the end.
func clamped(position, length, lo, hi int) int {
	if position < 0 {
		position += length
	}
	return num.Clamp(position, lo, hi)
}

func reshape(n *node) *value {
	x, dims, copies := n.in(0), n.in(1).lengths(), !n.flag("allowzero")
	for axis, length := range dims {
		if length == 0 && copies {
			need(axis < x.rank(), "the dims %v copy an axis that %v lacks", dims, x.dims)
			dims[axis] = x.dims[axis]
		}
	}
	if open := slices.Index(dims, -1); open >= 0 {
		dims[open] = dim.Quotient(x.size(), checkDims(with(dims, open, 1)))
	}
	return x.reshape(dims...)
}

func split(n *node) *value {
	x, axis, lengths, start := n.in(0), n.axis(0), n.attribute("split").ints, 0
	if n.optional(1) != nil {
		lengths = n.in(1).lengths()
	}
	if parts := n.integer("num_outputs", len(n.names)); len(lengths) == 0 && parts == len(n.names) && parts > 0 {
		each := dim.Of(dim.Expr(x.dims[axis]).CeilDiv(parts))
		lengths = append(slices.Repeat([]int{each}, parts-1), dim.Difference(x.dims[axis], dim.Product(each, parts-1)))
	}
	need(len(lengths) == len(n.names), "it has %d outputs, but the lengths %v", len(n.names), lengths)
	for i, length := range lengths {
		n.set(i, x.slice(axis, start, length, 1))
		start = dim.Sum(start, length)
	}
	need(start == x.dims[axis], "the lengths %v must add up to %d", lengths, x.dims[axis])
	return nil
}

func slice(n *node) *value {
	x, starts, ends := n.in(0), n.in(1).expressions(), n.in(2).expressions()
	axes, steps := num.Range(0, len(starts)), ones(len(starts))
	if n.optional(3) != nil {
		axes = n.in(3).ints()
	}
	if n.optional(4) != nil {
		steps = n.in(4).ints()
	}
	need(len(ends) == len(starts) && len(axes) == len(starts) && len(steps) == len(starts) &&
		!slices.Contains(steps, 0),
		"it needs as many ends, axes and steps as starts, and no step of 0")
	for i, axis := range resolve(x.rank(), axes...) {
		size := dim.Expr(x.dims[axis])
		step := num.Clamp(steps[i], -size.Most()-1, size.Most()+1)
		backward := num.Bit(step < 0)
		last := size.Plus(-backward)
		start, end := resolvePosition(starts[i], size, 0, last), resolvePosition(ends[i], size, -backward, last)
		length := end.Sub(start).Mul(1 - 2*backward).Max(index.Zero).CeilDiv(num.Abs(step)).Min(size)
		x = x.slice(axis, dim.Of(start), dim.Of(length), step)
	}
	return x
}

// resolvePosition is clamped among run-time sizes.
func resolvePosition(position, length index.Dim, least int, most index.Dim) index.Dim {
	if k, isConst := position.Constant(); isConst {
		position = index.Const(num.Clamp(k, -2*maxSize, 2*maxSize))
	}
	switch {
	case position.Mul(-1).Plus(-1).IsNonNegative():
		position = position.Add(length)
	case !position.IsNonNegative():
		refuse(ops.ErrUnsupported, "the position %v, which counts from the end at some sizes only", position)
	}
	return position.Min(most).Max(index.Const(least))
}

func pad(n *node) *value {
	x, pads, axes := n.in(0), n.in(1).lengths(), n.in(0).axesOrAll(n.axes(3))
	need(len(pads) == 2*len(axes) && !slices.ContainsFunc(pads, func(k int) bool {
		return k < -maxSize || dim.Most(k) > maxSize
	}), "it needs two paddings for each of %d axes, not %v", len(axes), pads)
	start, dims := make([]int, x.rank()), slices.Clone(x.dims)
	for i, axis := range axes {
		start[axis], dims[axis] = dim.Difference(0, pads[i]), dim.Sum(dims[axis], pads[i], pads[len(axes)+i])
	}
	how, filler := n.choice("mode", "constant", "reflect", "edge", "wrap"), n.optional(2)
	switch {
	case how != "constant":
	case filler == nil || filler.empty():
		return x.window(start, dims, 0)
	case filler.fixed() && (x.held().IsFloat() || math.Abs(filler.number()) < 1<<53) &&
		tensor.F32.Round(filler.number()) == filler.number():
		return x.window(start, dims, filler.number())
	default:
		return x.window(start, dims, 0).where(x.scalar(tensor.Bool, 1).expand(x.dims).window(start, dims, 0),
			filler.reshape())
	}
	for i, axis := range axes { // what is cut off goes first
		if start[axis] == 0 && dims[axis] == x.dims[axis] {
			continue
		}
		n.in(1).known()
		cut := max(start[axis], 0)
		size := dim.Sum(x.dims[axis], min(pads[len(axes)+i], 0)-cut)
		need(atMost(1, size), "nothing is left of axis %d to pad with", axis)
		if dim.IsSymbolic(size) {
			x = x.gather(axis, continued(x.iota(dims[axis], 0).add(start[axis]-cut), size, how).add(cut))
			continue
		}
		x = x.take(axis, dims[axis], func(i int) int {
			at := i + start[axis] - cut
			if how == "edge" {
				return cut + num.Clamp(at, 0, size-1)
			}
			period := size
			if how == "reflect" {
				period = max(2*size-2, 1)
			}
			at = (at%period + period) % period
			if at >= size {
				return cut + period - at
			}
			return cut + at
		})
	}
	return x
}

// continued returns the element of an axis, whose length has a range, that a mode of Pad puts at each place.
func continued(places *value, length int, how string) *value {
	last := dim.Difference(length, 1)
	switch how {
	case "edge":
		return places.atMost(last).atLeast(0)
	case "wrap":
		return places.modulo(length).cast(tensor.I32)
	}
	period := dim.Of(dim.Expr(last).Mul(2).Max(index.One))
	folded := places.modulo(period).cast(tensor.I32)
	return folded.atMost(folded.from(period))
}
