package onnx

import (
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// This file resizes an axis whose length is a run-time size. The kernels then compute the places and the weights that
// are tables for a fixed length, by the same formulas and in float too.

// isRanged reports whether the length before or after depends on a run-time size.
func (r *resizing) isRanged() bool { return dim.IsSymbolic(r.size, r.length) }

// scaledLength returns floor(size * scale) for a scale whose product with every size is exact in float.
func scaledLength(size int, scale float64) int {
	const denominator, exactInFloat = 64, 1 << 24
	numerator := scale * denominator
	odd := numerator
	for odd > 1 && math.Mod(odd, 2) == 0 {
		odd /= 2
	}
	if numerator != math.Floor(numerator) || numerator < 1 || scale > maxList ||
		odd*float64(dim.Most(size)) > exactInFloat {
		refuse(ops.ErrUnsupported, "resizing the length %d by %v, which is no multiple of 1/%d; give sizes instead",
			size, scale, denominator)
	}
	return dim.Quotient(dim.Product(size, int(numerator)), denominator)
}

// sources is [resizing.source] for every element of the result.
func (r *resizing) sources(b *builder, transform string) *value {
	x := b.iota(r.length, 0).cast(tensor.F32)
	size, length, scale := x.operand(r.size), x.operand(r.length), x.operand(r.scale)
	if r.scale == 0 {
		scale = length.div(size)
	}
	centred := x.add(0.5).div(scale)
	switch transform {
	case "asymmetric":
		return x.div(scale)
	case "half_pixel_symmetric":
		return size.div(2).mul(length.div(scale.mul(size)).from(1)).add(centred).sub(0.5)
	case "half_pixel":
		return centred.sub(0.5)
	case "pytorch_half_pixel":
		return centred.sub(0.5).where(length.more(1), -0.5)
	case "align_corners":
		return x.mul(size.sub(1)).div(length.sub(1).atLeast(1))
	}
	refuse(ops.ErrUnsupported, "%s along an axis whose length, %d, has a range", transform, r.size)
	return nil
}

// nearestTo is [value.nearest] for sources that the kernel computes.
func (v *value) nearestTo(axis int, sources *value, rounding string) *value {
	var place *value
	switch rounding {
	case "floor":
		place = sources.floor()
	case "ceil":
		place = sources.do(ops.ModeCeil)
	case "round_prefer_floor":
		place = sources.sub(0.5).do(ops.ModeCeil)
	default:
		place = sources.add(0.5).floor()
	}
	return v.gather(axis, v.clampedTo(axis, place))
}

// clampedTo returns the whole numbers within an axis that are nearest to some places.
func (v *value) clampedTo(axis int, places *value) *value {
	return places.cast(tensor.I32).atMost(dim.Difference(v.dims[axis], 1)).atLeast(0)
}

// filteredAt is [value.filtered] for sources that the kernel computes.
func (v *value) filteredAt(
	axis int, sources *value, radius float64, exclude bool, weight func(distance *value) *value,
) *value {
	taps := 2 * int(math.Ceil(min(radius, maxList)))
	sources = sources.insert(1)
	places := sources.floor().add(v.iota(taps, 0).sub(taps/2 - 1).cast(tensor.F32))
	weights := weight(places.sub(sources).abs())
	if exclude {
		weights = weights.where(places.within(v.dims[axis]), 0)
	}
	weights = weights.div(weights.sum(1)).reshape(append([]int{sources.dims[0], taps}, ones(v.rank()-1-axis)...)...)
	return v.gather(axis, v.clampedTo(axis, places)).float().mul(weights).sum(axis + 1).drop(axis + 1)
}

// cubicWeights is [cubicWeight] in a kernel.
func cubicWeights(a float64, distance *value) *value {
	near := distance.mul(a + 2).sub(a + 3).mul(distance.square()).add(1)
	far := distance.sub(1).mul(distance.from(2).atLeast(0).square()).mul(a)
	return near.unless(distance.more(1), far)
}

// resizeRanged resizes one axis of x.
func (r *resizing) resizeRanged(x *value, axis int, how resizeMethod) *value {
	if how.mode == "nearest" && r.scale >= 1 && r.scale == math.Floor(r.scale) && how.repeatsAtWholeScales() {
		return x.repeat(axis, int(r.scale))
	}
	stretch := 1.0
	if how.antialias && how.mode != "nearest" {
		if r.scale == 0 {
			refuse(ops.ErrUnsupported, "antialiasing from %d to %d, whose ratio is not constant", r.size, r.length)
		}
		stretch = min(r.scale, 1)
	}
	switch sources := r.sources(x.builder, how.transform); how.mode {
	case "nearest":
		return x.nearestTo(axis, sources, how.rounding)
	case "linear":
		return x.filteredAt(axis, sources, 1/stretch, how.excludeOutside, func(d *value) *value {
			return d.mul(stretch).from(1).atLeast(0)
		})
	default:
		return x.filteredAt(axis, sources, 2/stretch, how.excludeOutside, func(d *value) *value {
			return cubicWeights(how.cubicA, d.mul(stretch))
		})
	}
}
