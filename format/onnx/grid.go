package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// mirrored reflects coordinates back and forth into [lo, lo+span].
func mirrored(x *value, lo float64, span int) *value {
	if span == 0 {
		return x.mul(0).add(lo)
	}
	period := dim.Of(dim.Expr(span).Mul(2).Max(index.One))
	return x.sub(lo).modulo(period).sub(span).abs().from(span).add(lo).cast(x.held())
}

var tapsPerAxis = map[string]int{"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}

// gridSample gives each spatial axis an axis of taps, after those of the grid, and sums over them all.
func gridSample(n *node) *value {
	x, grid := n.in(0).needRank(3, 6), n.in(1)
	count, last := x.rank()-2, x.rank()-1
	need(grid.rank() == x.rank() && grid.dims[last] == count && grid.dims[0] == x.dims[0],
		"the grid %v does not fit the image %v", grid.dims, x.dims)
	taps := tapsPerAxis[n.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")]
	padding := n.choice("padding_mode", "zeros", "border", "reflection")
	corners := num.Bit(n.flag("align_corners"))
	lo := -0.5 * float64(1-corners)
	flat, weight, inside := n.iota(x.dims[0], 2*count), grid.operand(1), n.scalar(tensor.Bool, 1)
	for i, size := range x.dims[2:] {
		span := dim.Difference(size, corners)
		at := grid.item(last, count-1-i).add(1).mul(grid.operand(span).div(2)).add(lo).
			reshape(slices.Concat(grid.dims[:last], ones(count))...)
		confine := func(v *value) *value {
			if padding == "reflection" {
				v = mirrored(v, lo, span)
			}
			if padding != "zeros" {
				v = v.atLeast(0).atMost(dim.Difference(size, 1))
			}
			return v
		}
		if taps < 4 {
			at = confine(at)
		}
		place := at.round()
		if taps > 1 {
			place = at.floor().add(n.iota(taps, count-1-i).sub(taps/2 - 1).cast(at.held()))
			d := place.sub(at).abs()
			if taps == 2 {
				weight = weight.mul(d.from(1))
			} else { // Keys' kernel at -0.75
				weight = weight.mul(d.mul(1.25).sub(2.25).mul(d.square()).add(1).unless(d.more(1),
					d.sub(1).mul(d.sub(2).square()).mul(-0.75)))
			}
		}
		position := confine(place).cast(tensor.I32)
		flat, inside = flat.mul(size).add(position), inside.and(position.within(size))
	}
	pixels := x.shift(1, last).merge(0, last)
	y, within := pixels.gather(0, flat.where(inside, pixels.dims[0])), num.Range(last, last+count)
	return y.mul(weight.insert(weight.rank())).sum(within...).drop(within...).shift(last, 1)
}

func affineGrid(n *node) *value {
	theta, dims, corners := n.in(0).needRank(3, 3), n.in(1).lengths(), n.flag("align_corners")
	count := theta.static(1)
	need(len(dims) == count+2 && theta.dims[2] == count+1, "the matrices %v do not fit the size %v", theta.dims, dims)
	column := func(i int) *value {
		return theta.item(2, i).reshape(slices.Concat(theta.dims[:1], ones(count), []int{count})...)
	}
	grid := column(count)
	for i, size := range dims[2:] {
		span := dim.Of(dim.Expr(size).Plus(-num.Bit(corners)).Max(index.One))
		centred := n.iota(size, count-i).cast(tensor.F32).mul(2).sub(dim.Difference(size, 1)).div(span)
		grid = grid.add(centred.mul(column(count - 1 - i)))
	}
	return grid
}
