package onnx

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

var shapes = map[string]operator{
	"Identity": unary(1, func(x *compose.Value) *compose.Value { return x }),
	"Dropout": {7, func(n *node) *compose.Value {
		n.ignore("seed", "ratio")
		rate := 0.0
		if n.optional(2) != nil && n.in(2).Number() != 0 {
			rate = cmp.Or(n.optional(1), n.Scalar(tensor.F32, 0.5)).Number()
		}
		y, kept := n.in(0).Dropout(rate)
		n.set(1, kept)
		return y
	}},
	"Reshape": {5, reshape},
	"Flatten": {1, func(n *node) *compose.Value {
		x, axis := n.in(0), n.integer("axis", 1)
		if axis != x.Rank() {
			axis = x.Axis(axis)
		}
		return x.Reshape(dim.Product(x.Dims[:axis]...), dim.Product(x.Dims[axis:]...))
	}},
	"Squeeze": {1, func(n *node) *compose.Value {
		x, axes := n.in(0), n.axes(1)
		if len(axes) == 0 {
			for axis, length := range x.Dims {
				if !compose.AtMost(2, length) {
					x.Static(axis)
				}
			}
			return x.Reshape(slices.DeleteFunc(slices.Clone(x.Dims), func(k int) bool { return k == 1 })...)
		}
		return x.Drop(compose.Resolve(x.Rank(), axes...)...)
	}},
	"Unsqueeze": {1, func(n *node) *compose.Value {
		axes, dims := n.axes(1), slices.Clone(n.in(0).Dims)
		compose.CheckDims(compose.Ones(len(axes)))
		for _, axis := range slices.Sorted(slices.Values(compose.Resolve(len(dims)+len(axes), axes...))) {
			dims = slices.Insert(dims, axis, 1)
		}
		return n.in(0).Reshape(dims...)
	}},
	"Transpose": {1, func(n *node) *compose.Value {
		axes := n.attribute("perm").ints
		if len(axes) == 0 {
			axes = n.in(0).AxesOrAll(nil)
			slices.Reverse(axes)
		}
		return n.in(0).Transpose(axes...)
	}},
	"Concat": {4, func(n *node) *compose.Value { return compose.Concat(n.axis(0), n.all()...) }},
	"Split":  {2, split},
	"Slice":  {10, slice},
	"Expand": {8, func(n *node) *compose.Value { return n.in(0).Expand(n.in(1).Lengths()) }},
	"Tile": {6, func(n *node) *compose.Value {
		x, repeats := n.in(0), n.in(1).Lengths()
		compose.Need(len(repeats) == x.Rank(), "it needs a count for each of %d axes", x.Rank())
		return x.Tile(repeats)
	}},
	"Pad": {11, pad},
	"CenterCropPad": {18, func(n *node) *compose.Value {
		x, wanted := n.in(0), n.in(1).Lengths()
		axes, start, dims := x.AxesOrAll(n.attribute("axes").ints), make([]int, x.Rank()), slices.Clone(x.Dims)
		compose.Need(len(wanted) == len(axes), "it needs a length for each of %d axes", len(axes))
		for i, axis := range axes {
			excess := dim.Expr(dims[axis]).Sub(dim.Expr(wanted[i]))
			cropped, padded := excess.Max(index.Zero).Div(2), excess.Mul(-1).Max(index.Zero).Div(2)
			start[axis], dims[axis] = dim.Of(cropped.Sub(padded)), wanted[i]
		}
		return x.Window(start, dims, 0)
	}},
	"DepthToSpace": {1, func(n *node) *compose.Value {
		x, block := n.in(0).NeedRank(4, 4), n.count("blocksize")
		depth := x.Static(1) / (block * block)
		if n.choice("mode", "DCR", "CRD") == "DCR" {
			return x.Split(1, block, block, depth).Transpose(0, 3, 4, 1, 5, 2).Merge(4, 6).Merge(2, 4)
		}
		return x.Split(1, depth, block, block).Transpose(0, 1, 4, 2, 5, 3).Merge(4, 6).Merge(2, 4)
	}},
	"SpaceToDepth": {1, func(n *node) *compose.Value {
		x, block := n.in(0).NeedRank(4, 4), n.count("blocksize")
		x = x.Split(3, dim.Quotient(x.Dims[3], block), block).Split(2, dim.Quotient(x.Dims[2], block), block)
		return x.Transpose(0, 3, 5, 1, 2, 4).Merge(1, 4)
	}},
	"Trilu": {14, func(n *node) *compose.Value {
		x, diagonal := n.in(0).NeedRank(2, compose.MaxRank), 0
		if n.optional(1) != nil {
			diagonal = n.in(1).Length()
		}
		kept := ops.ModeCmpLe
		if n.integer("upper", 1) != 0 {
			kept = ops.ModeCmpGe
		}
		return x.Where(x.Along(x.Rank()-1).Sub(x.Along(x.Rank()-2)).Test(kept, diagonal), 0)
	}},
}

var makers = map[string]operator{
	"Constant": {1, func(n *node) *compose.Value {
		ints, floats := n.attribute("value_ints").ints, n.attribute("value_floats").floats
		switch {
		case n.attribute("value").tensor != nil:
			return n.stored(n.attribute("value").tensor)
		case n.has("value_int"):
			return compose.Table(n.Builder, compose.Int64, []int{n.integer("value_int", 0)})
		case n.has("value_float"):
			return compose.Table(n.Builder, compose.Float, []float64{n.real("value_float", 0)})
		case n.has("value_ints"):
			return compose.Table(n.Builder, compose.Int64, ints, len(ints))
		case n.has("value_floats"):
			return compose.Table(n.Builder, compose.Float, floats, len(floats))
		}
		return nil
	}},
	"ConstantOfShape": {9, func(n *node) *compose.Value {
		x := compose.Table(n.Builder, compose.Float, []float64{0})
		if t := n.attribute("value").tensor; t != nil {
			x = n.stored(t).Reshape()
		}
		return x.Expand(n.in(0).Lengths())
	}},
	"Shape": {1, func(n *node) *compose.Value {
		dims := n.in(0).Dims
		start := clamped(n.integer("start", 0), len(dims), 0, len(dims))
		dims = dims[start:clamped(n.integer("end", len(dims)), len(dims), start, len(dims))]
		return n.ShapeList(dims)
	}},
	"Size":  {1, func(n *node) *compose.Value { return n.ShapeList([]int{n.in(0).Size()}).Reshape() }},
	"Range": {11, sequence},
	"EyeLike": {9, func(n *node) *compose.Value {
		x := n.in(0).NeedRank(2, 2)
		return x.Along(1).Sub(x.Along(0)).Equal(n.integer("k", 0)).
			To(cmp.Or(compose.Kind(n.integer("dtype", 0)), x.Kind))
	}},
}

// sequence is Range. Its length is computed in the inputs' own type, as exporters and ONNX Runtime do.
func sequence(n *node) *compose.Value {
	if n.IsSized(n.in(0).T) || n.IsSized(n.in(1).T) {
		return sizedSequence(n)
	}
	start, limit, step := n.in(0).Number(), n.in(1).Number(), n.in(2).Number()
	span := n.in(0).Held().Round(limit - start)
	if !n.in(0).Held().IsFloat() {
		span = n.in(1).Cast(tensor.I64).Sub(n.in(0)).Number()
	}
	length := math.Ceil(span / step)
	compose.Need(step != 0 && length <= math.MaxInt32, "it needs a step that is not 0, and fewer than 2^31 elements")
	counts := n.Iota(int(max(length, 0)), 0)
	if !n.in(0).Held().IsFloat() {
		return counts.Cast(tensor.I64).Mul(n.in(2).Reshape()).Add(n.in(0).Reshape())
	}
	return counts.Cast(tensor.F64).Mul(step).Add(start)
}

func sizedSequence(n *node) *compose.Value {
	start, limit, step := dim.Expr(n.in(0).Length()), dim.Expr(n.in(1).Length()), n.in(2).Whole()
	compose.Need(step != 0 && float64(step) == n.in(2).Number(),
		"among run-time sizes it needs a whole step that is not 0")
	length := limit.Sub(start).Mul(step / num.Abs(step)).Max(index.Zero).CeilDiv(num.Abs(step))
	return n.Iota(dim.Of(length), 0).Cast(tensor.I64).Mul(step).Add(dim.Of(start))
}

// clamped resolves a position that may count from the end.
func clamped(position, length, lo, hi int) int {
	if position < 0 {
		position += length
	}
	return num.Clamp(position, lo, hi)
}

func reshape(n *node) *compose.Value {
	x, dims, copies := n.in(0), n.in(1).Lengths(), !n.flag("allowzero")
	for axis, length := range dims {
		if length == 0 && copies {
			compose.Need(axis < x.Rank(), "the dims %v copy an axis that %v lacks", dims, x.Dims)
			dims[axis] = x.Dims[axis]
		}
	}
	if open := slices.Index(dims, -1); open >= 0 {
		dims[open] = dim.Quotient(x.Size(), compose.CheckDims(compose.With(dims, open, 1)))
	}
	return x.Reshape(dims...)
}

func split(n *node) *compose.Value {
	x, axis, lengths := n.in(0), n.axis(0), n.attribute("split").ints
	if n.optional(1) != nil {
		lengths = n.in(1).Lengths()
	}
	if parts := n.integer("num_outputs", len(n.names)); len(lengths) == 0 && parts == len(n.names) && parts > 0 {
		each := dim.Of(dim.Expr(x.Dims[axis]).CeilDiv(parts))
		lengths = append(slices.Repeat([]int{each}, parts-1), dim.Difference(x.Dims[axis], dim.Product(each, parts-1)))
	}
	compose.Need(len(lengths) == len(n.names), "it has %d outputs, but the lengths %v", len(n.names), lengths)
	return n.setAll(x.Parts(axis, lengths...))
}

func slice(n *node) *compose.Value {
	x, starts, ends := n.in(0), n.in(1).Expressions(), n.in(2).Expressions()
	axes, steps := num.Range(0, len(starts)), compose.Ones(len(starts))
	if n.optional(3) != nil {
		axes = n.in(3).Ints()
	}
	if n.optional(4) != nil {
		steps = n.in(4).Ints()
	}
	compose.Need(len(ends) == len(starts) && len(axes) == len(starts) && len(steps) == len(starts) &&
		!slices.Contains(steps, 0),
		"it needs as many ends, axes and steps as starts, and no step of 0")
	for i, axis := range compose.Resolve(x.Rank(), axes...) {
		size := dim.Expr(x.Dims[axis])
		step := num.Clamp(steps[i], -size.Most()-1, size.Most()+1)
		backward := num.Bit(step < 0)
		last := size.Plus(-backward)
		start, end := resolvePosition(starts[i], size, 0, last), resolvePosition(ends[i], size, -backward, last)
		length := end.Sub(start).Mul(1 - 2*backward).Max(index.Zero).CeilDiv(num.Abs(step)).Min(size)
		x = x.Slice(axis, dim.Of(start), dim.Of(length), step)
	}
	return x
}

// resolvePosition is clamped among run-time sizes.
func resolvePosition(position, length index.Dim, least int, most index.Dim) index.Dim {
	if k, isConst := position.Constant(); isConst {
		position = index.Const(num.Clamp(k, -2*compose.MaxSize, 2*compose.MaxSize))
	}
	switch {
	case position.Mul(-1).Plus(-1).IsNonNegative():
		position = position.Add(length)
	case !position.IsNonNegative():
		compose.Refuse(ops.ErrUnsupported, "the position %v, which counts from the end at some sizes only", position)
	}
	return position.Min(most).Max(index.Const(least))
}

func pad(n *node) *compose.Value {
	x, pads, axes := n.in(0), n.in(1).Lengths(), n.in(0).AxesOrAll(n.axes(3))
	compose.Need(len(pads) == 2*len(axes) && !slices.ContainsFunc(pads, func(k int) bool {
		return k < -compose.MaxSize || dim.Most(k) > compose.MaxSize
	}), "it needs two paddings for each of %d axes, not %v", len(axes), pads)
	start, dims := make([]int, x.Rank()), slices.Clone(x.Dims)
	for i, axis := range axes {
		start[axis], dims[axis] = dim.Difference(0, pads[i]), dim.Sum(dims[axis], pads[i], pads[len(axes)+i])
	}
	how, filler := n.choice("mode", "constant", "reflect", "edge", "wrap"), n.optional(2)
	if how == "constant" {
		return x.Pad(start, dims, filler)
	}
	for i, axis := range axes { // what is cut off goes first
		if start[axis] == 0 && dims[axis] == x.Dims[axis] {
			continue
		}
		n.in(1).Known()
		cut := max(start[axis], 0)
		size := dim.Sum(x.Dims[axis], min(pads[len(axes)+i], 0)-cut)
		compose.Need(compose.AtMost(1, size), "nothing is left of axis %d to pad with", axis)
		if dim.IsSymbolic(size) {
			x = x.Gather(axis, continued(x.Iota(dims[axis], 0).Add(start[axis]-cut), size, how).Add(cut))
			continue
		}
		x = x.Take(axis, dims[axis], func(i int) int {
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
func continued(places *compose.Value, length int, how string) *compose.Value {
	last := dim.Difference(length, 1)
	switch how {
	case "edge":
		return places.AtMost(last).AtLeast(0)
	case "wrap":
		return places.Modulo(length).Cast(tensor.I32)
	}
	period := dim.Of(dim.Expr(last).Mul(2).Max(index.One))
	folded := places.Modulo(period).Cast(tensor.I32)
	return folded.AtMost(folded.From(period))
}
