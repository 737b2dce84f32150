package onnx

import (
	"math"

	"hipdnn/internal/graph/compose"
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
	if numerator != math.Floor(numerator) || numerator < 1 || scale > compose.MaxList ||
		odd*float64(dim.Most(size)) > exactInFloat {
		compose.Refuse(ops.ErrUnsupported,
			"resizing the length %d by %v, which is no multiple of 1/%d; give sizes instead",
			size, scale, denominator)
	}
	return dim.Quotient(dim.Product(size, int(numerator)), denominator)
}

// sources is [resizing.source] for every element of the result.
func (r *resizing) sources(b *compose.Builder, transform string) *compose.Value {
	x := b.Iota(r.length, 0).Cast(tensor.F32)
	size, length, scale := x.Operand(r.size), x.Operand(r.length), x.Operand(r.scale)
	if r.scale == 0 {
		scale = length.Div(size)
	}
	centred := x.Add(0.5).Div(scale)
	switch transform {
	case "asymmetric":
		return x.Div(scale)
	case "half_pixel_symmetric":
		return size.Div(2).Mul(length.Div(scale.Mul(size)).From(1)).Add(centred).Sub(0.5)
	case "tf_half_pixel_for_nn":
		return centred
	case "half_pixel":
		return centred.Sub(0.5)
	case "pytorch_half_pixel":
		return centred.Sub(0.5).Where(length.More(1), -0.5)
	case "align_corners":
		return x.Mul(size.Sub(1)).Div(length.Sub(1).AtLeast(1))
	}
	compose.Refuse(ops.ErrUnsupported, "%s along an axis whose length, %d, has a range", transform, r.size)
	return nil
}

// cubicWeights is [cubicWeight] in a kernel.
func cubicWeights(a float64, distance *compose.Value) *compose.Value {
	near := distance.Mul(a + 2).Sub(a + 3).Mul(distance.Square()).Add(1)
	far := distance.Sub(1).Mul(distance.From(2).AtLeast(0).Square()).Mul(a)
	return near.Unless(distance.More(1), far)
}

// resizeRanged resizes one axis of x.
func (r *resizing) resizeRanged(x *compose.Value, axis int, how resizeMethod) *compose.Value {
	if how.mode == "nearest" && r.scale >= 1 && r.scale == math.Floor(r.scale) && how.repeatsAtWholeScales() {
		return x.Repeat(axis, int(r.scale))
	}
	stretch := 1.0
	if how.antialias && how.mode != "nearest" {
		if r.scale == 0 {
			compose.Refuse(ops.ErrUnsupported, "antialiasing from %d to %d, whose ratio is not constant", r.size,
				r.length)
		}
		stretch = min(r.scale, 1)
	}
	switch sources := r.sources(x.Builder, how.transform); how.mode {
	case "nearest":
		return x.NearestTo(axis, sources, how.rounding)
	case "linear":
		return x.FilteredAt(axis, sources, 1/stretch, how.excludeOutside, func(d *compose.Value) *compose.Value {
			return d.Mul(stretch).From(1).AtLeast(0)
		})
	default:
		return x.FilteredAt(axis, sources, 2/stretch, how.excludeOutside, func(d *compose.Value) *compose.Value {
			return cubicWeights(how.cubicA, d.Mul(stretch))
		})
	}
}
