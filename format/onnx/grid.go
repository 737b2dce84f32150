package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// mirrored reflects coordinates back and forth into [lo, lo+span].
func mirrored(x *compose.Value, lo float64, span int) *compose.Value {
	if span == 0 {
		return x.Mul(0).Add(lo)
	}
	period := dim.Of(dim.Expr(span).Mul(2).Max(index.One))
	return x.Sub(lo).Modulo(period).Sub(span).Abs().From(span).Add(lo).Cast(x.Held())
}

var tapsPerAxis = map[string]int{"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}

// gridSample gives each spatial axis an axis of taps, after those of the grid, and sums over them all.
func gridSample(n *node) *compose.Value {
	x, grid := n.in(0).NeedRank(3, 6), n.in(1)
	count, last := x.Rank()-2, x.Rank()-1
	compose.Need(grid.Rank() == x.Rank() && grid.Dims[last] == count && grid.Dims[0] == x.Dims[0],
		"the grid %v does not fit the image %v", grid.Dims, x.Dims)
	taps := tapsPerAxis[n.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")]
	padding := n.choice("padding_mode", "zeros", "border", "reflection")
	corners := num.Bit(n.flag("align_corners"))
	lo := -0.5 * float64(1-corners)
	flat, weight, inside := n.Iota(x.Dims[0], 2*count), grid.Operand(1), n.Scalar(tensor.Bool, 1)
	for i, size := range x.Dims[2:] {
		span := dim.Difference(size, corners)
		at := grid.Item(last, count-1-i).Add(1).Mul(grid.Operand(span).Div(2)).Add(lo).
			Reshape(slices.Concat(grid.Dims[:last], compose.Ones(count))...)
		confine := func(v *compose.Value) *compose.Value {
			if padding == "reflection" {
				v = mirrored(v, lo, span)
			}
			if padding != "zeros" {
				v = v.AtLeast(0).AtMost(dim.Difference(size, 1))
			}
			return v
		}
		if taps < 4 {
			at = confine(at)
		}
		place := at.Round()
		if taps > 1 {
			place = at.Floor().Add(n.Iota(taps, count-1-i).Sub(taps/2 - 1).Cast(at.Held()))
			d := place.Sub(at).Abs()
			if taps == 2 {
				weight = weight.Mul(d.From(1))
			} else { // Keys' kernel at -0.75
				weight = weight.Mul(d.Mul(1.25).Sub(2.25).Mul(d.Square()).Add(1).Unless(d.More(1),
					d.Sub(1).Mul(d.Sub(2).Square()).Mul(-0.75)))
			}
		}
		position := confine(place).Cast(tensor.I32)
		flat, inside = flat.Mul(size).Add(position), inside.And(position.Within(size))
	}
	pixels := x.Shift(1, last).Merge(0, last)
	y, within := pixels.Gather(0, flat.Where(inside, pixels.Dims[0])), num.Range(last, last+count)
	return y.Mul(weight.Insert(weight.Rank())).Sum(within...).Drop(within...).Shift(last, 1)
}

func affineGrid(n *node) *compose.Value {
	theta, dims, corners := n.in(0).NeedRank(3, 3), n.in(1).Lengths(), n.flag("align_corners")
	count := theta.Static(1)
	compose.Need(len(dims) == count+2 && theta.Dims[2] == count+1, "the matrices %v do not fit the size %v", theta.Dims,
		dims)
	column := func(i int) *compose.Value {
		return theta.Item(2, i).Reshape(slices.Concat(theta.Dims[:1], compose.Ones(count), []int{count})...)
	}
	grid := column(count)
	for i, size := range dims[2:] {
		span := dim.Of(dim.Expr(size).Plus(-num.Bit(corners)).Max(index.One))
		centred := n.Iota(size, count-i).Cast(tensor.F32).Mul(2).Sub(dim.Difference(size, 1)).Div(span)
		grid = grid.Add(centred.Mul(column(count - 1 - i)))
	}
	return grid
}
