package onnx

import (
	"math"
	"slices"
	"strings"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor/dim"
)

var resamplers = map[string]operator{
	"Resize": {11, resize}, "Upsample": {7, upsample},
	"GridSample": {16, gridSample}, "AffineGrid": {20, affineGrid},
}

// resizing is how Resize maps one axis. It is separable, so each axis is a short sum of gathered slices.
type resizing struct {
	size, length int     // before and after
	scale        float64 // 0 if it changes with the run-time sizes
	from, to     float64 // the region
}

// source returns where in the input an element of the result lies. Exporters and ONNX Runtime compute that in float,
// and with a scale such as a third, a more exact position would take a neighbour of their element.
func (r *resizing) source(transform string, i int) float64 {
	x, last, scale, length := float32(i), float32(r.size-1), float32(r.scale), float32(r.length)
	from, to := float32(r.from), float32(r.to)
	var at float32
	switch {
	case transform == "asymmetric":
		at = x / scale
	case transform == "tf_half_pixel_for_nn":
		at = (x + 0.5) / scale
	case transform == "half_pixel_symmetric":
		at = float32(float32(r.size)/2*(1-length/(scale*float32(r.size)))) + (x+0.5)/scale - 0.5
	case transform == "half_pixel", transform == "pytorch_half_pixel" && r.length > 1:
		at = (x+0.5)/scale - 0.5
	case transform == "pytorch_half_pixel":
		at = -0.5
	case r.length == 1 && transform == "align_corners":
	case r.length == 1:
		at = (from + to) * last / 2
	case transform == "align_corners":
		at = x * last / (length - 1)
	default:
		at = float32(from*last) + x*(to-from)*last/(length-1)
	}
	return float64(at)
}

// cubicWeight is Keys' kernel.
func cubicWeight(a, distance float64) float64 {
	if distance <= 1 {
		return ((a+2)*distance-(a+3))*distance*distance + 1
	}
	return a * (distance - 1) * max(2-distance, 0) * (2 - distance)
}

func (n *node) resizings(axes []int) []resizing {
	x, all := n.in(0), make([]resizing, len(axes))
	given := func(input int) bool { return n.optional(input) != nil && !n.in(input).IsEmpty() }
	var scales []float64
	var sizes []int
	if given(2) {
		scales = n.in(2).Reshape(len(axes)).Floats()
	}
	if given(3) {
		sizes = n.in(3).Reshape(len(axes)).Lengths()
	}
	compose.Need((scales == nil) != (sizes == nil) && !x.IsEmpty(),
		"it needs an input with elements, and either scales or sizes")
	policy := n.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
	for i, size := range sizes {
		scale := float64(size) / float64(x.Dims[axes[i]])
		if dim.IsSymbolic(size, x.Dims[axes[i]]) {
			if policy != "stretch" {
				compose.Refuse(ops.ErrUnsupported, "keeping the aspect ratio from %d to %d", x.Dims[axes[i]], size)
			}
			scale = 0
			if factor, divides := dim.Expr(size).Divided(dim.Expr(x.Dims[axes[i]])); divides && factor.IsConst() {
				scale = float64(factor.Int())
			}
		}
		scales = append(scales, scale)
	}
	for i, axis := range axes {
		r := resizing{size: x.Dims[axis], scale: scales[i], to: 1}
		if sizes != nil && dim.IsSymbolic(r.size, sizes[i]) {
			r.length = sizes[i]
		} else if dim.IsSymbolic(r.size) {
			r.length = scaledLength(r.size, r.scale)
		}
		if r.isRanged() {
			all[i] = r
			continue
		}
		length := math.Floor(float64(float32(r.scale) * float32(r.size)))
		if sizes != nil {
			switch policy {
			case "not_larger":
				r.scale = slices.Min(scales)
			case "not_smaller":
				r.scale = slices.Max(scales)
			}
			length = math.Round(r.scale * float64(r.size))
		}
		compose.Need(length >= 1 && length <= compose.MaxList, "the axis %d would have %v elements", axis, length)
		r.length = int(length)
		all[i] = r
	}
	return all
}

// resizeMethod holds the attributes of Resize.
type resizeMethod struct {
	mode, rounding, transform string
	cubicA                    float64
	antialias, excludeOutside bool
	extrapolation             float64
}

// repeatsAtWholeScales reports whether the nearest element is then always the one that the result's lies in.
func (m resizeMethod) repeatsAtWholeScales() bool {
	return m.transform == "asymmetric" && m.rounding == "floor" ||
		strings.Contains(m.transform, "half_pixel") && m.transform != "tf_half_pixel_for_nn" &&
			strings.HasPrefix(m.rounding, "round")
}

func (m resizeMethod) crops() bool { return m.transform == "tf_crop_and_resize" }

func (r *resizing) resize(x *compose.Value, axis int, how resizeMethod) *compose.Value {
	switch {
	case r.scale == 1 && r.from == 0 && r.to == 1:
		return x
	case r.isRanged():
		return r.resizeRanged(x, axis, how)
	}
	return r.resizeFixed(x, axis, how)
}

// resizeFixed resizes one axis of x, whose lengths are constants.
func (r *resizing) resizeFixed(x *compose.Value, axis int, how resizeMethod) *compose.Value {
	stretch := 1.0
	if how.antialias {
		stretch = min(r.scale, 1)
	}
	sources, outside := make([]float64, r.length), make([]int, r.length)
	for j := range sources {
		sources[j] = r.source(how.transform, j)
		outside[j] = num.Bit(sources[j] < 0 || sources[j] > float64(r.size-1))
	}
	switch how.mode {
	case "nearest":
		x = x.Nearest(axis, sources, how.rounding)
	case "linear":
		x = x.Filtered(axis, sources, 1/stretch, how.excludeOutside, func(d float64) float64 {
			return max(1-d*stretch, 0)
		})
	default:
		x = x.Filtered(axis, sources, 2/stretch, how.excludeOutside, func(d float64) float64 {
			return cubicWeight(how.cubicA, d*stretch)
		})
	}
	if how.crops() {
		x = x.Unless(compose.Table(x.Builder, compose.Bool, outside, r.length).Beside(x, axis), how.extrapolation)
	}
	return x
}

func resize(n *node) *compose.Value {
	x, axes := n.in(0), n.in(0).AxesOrAll(n.attribute("axes").ints)
	how := resizeMethod{
		mode:     n.choice("mode", "nearest", "linear", "cubic"),
		rounding: n.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
		transform: n.choice("coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric",
			"pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"),
		cubicA: n.real("cubic_coeff_a", -0.75), antialias: n.flag("antialias"),
		excludeOutside: n.flag("exclude_outside"), extrapolation: n.real("extrapolation_value", 0),
	}
	for i, r := range n.resizings(axes) {
		if how.crops() {
			region := n.in(1).Reshape(2 * len(axes)).Floats()
			r.from, r.to = region[i], region[len(axes)+i]
			compose.Need(math.Abs(r.from)+math.Abs(r.to) < compose.MaxList, "its region %v is out of range", region)
		}
		x = r.resize(x, axes[i], how)
	}
	if k := n.in(0).Kind; how.mode != "nearest" && !k.Info().Held.IsFloat() {
		return n.quantize(x.Float(), nil, k)
	}
	return x
}
