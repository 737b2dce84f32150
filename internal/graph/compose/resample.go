package compose

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Nearest takes the element that is nearest to each source.
func (v *Value) Nearest(axis int, sources []float64, rounding string) *Value {
	round := nearestModes[rounding]
	position := func(i int) int { return num.Clamp(int(round(sources[i])), 0, v.Dims[axis]-1) }
	times := len(sources) / v.Dims[axis]
	if len(sources)%v.Dims[axis] == 0 &&
		!slices.ContainsFunc(num.Range(0, len(sources)), func(i int) bool { return position(i) != i/times }) {
		return v.Repeat(axis, times)
	}
	return v.Take(axis, len(sources), position)
}

var nearestModes = map[string]func(float64) float64{
	"floor": math.Floor, "ceil": math.Ceil,
	"round_prefer_floor": func(x float64) float64 { return math.Ceil(x - 0.5) },
	"round_prefer_ceil":  func(x float64) float64 { return math.Floor(x + 0.5) },
}

// Filtered sums the elements within a radius of each source, weighted by their distance. The edges repeat, unless they
// are excluded.
func (v *Value) Filtered(
	axis int, sources []float64, radius float64, exclude bool, weight func(distance float64) float64,
) *Value {
	taps, size := 2*int(math.Ceil(min(radius, MaxList))), v.Dims[axis]
	CheckList(taps * len(sources))
	var places []int
	var weights []float64
	for _, x := range sources {
		total := 0.0
		for tap := range taps {
			at := int(math.Floor(x)) - taps/2 + 1 + tap
			w := weight(math.Abs(float64(at)-x)) * float64(num.Bit(!exclude || at >= 0 && at < size))
			places, weights, total = append(places, num.Clamp(at, 0, size-1)), append(weights, w), total+w
		}
		for i := len(weights) - taps; i < len(weights); i++ {
			weights[i] /= total
		}
	}
	dims := append([]int{len(sources), taps}, Ones(v.Rank()-1-axis)...)
	factors := v.Constant(tensor.From(v.Float().Operand(0).Held(), weights), dims, 0)
	return v.Gather(axis, Table(v.Builder, Int32, places, dims[:2]...)).Mul(factors).Sum(axis + 1).Drop(axis + 1)
}

// NearestTo is [Value.Nearest] for sources that the kernel computes.
func (v *Value) NearestTo(axis int, sources *Value, rounding string) *Value {
	var place *Value
	switch rounding {
	case "floor":
		place = sources.Floor()
	case "ceil":
		place = sources.Do(ops.ModeCeil)
	case "round_prefer_floor":
		place = sources.Sub(0.5).Do(ops.ModeCeil)
	default:
		place = sources.Add(0.5).Floor()
	}
	return v.Gather(axis, v.clampedTo(axis, place))
}

// clampedTo returns the whole numbers within an axis that are nearest to some places.
func (v *Value) clampedTo(axis int, places *Value) *Value {
	return places.Cast(tensor.I32).AtMost(dim.Difference(v.Dims[axis], 1)).AtLeast(0)
}

// FilteredAt is [Value.Filtered] for sources that the kernel computes.
func (v *Value) FilteredAt(
	axis int, sources *Value, radius float64, exclude bool, weight func(distance *Value) *Value,
) *Value {
	taps := 2 * int(math.Ceil(min(radius, MaxList)))
	sources = sources.Insert(1)
	places := sources.Floor().Add(v.Iota(taps, 0).Sub(taps/2 - 1).Cast(tensor.F32))
	weights := weight(places.Sub(sources).Abs())
	if exclude {
		weights = weights.Where(places.Within(v.Dims[axis]), 0)
	}
	weights = weights.Div(weights.Sum(1)).Reshape(append([]int{sources.Dims[0], taps}, Ones(v.Rank()-1-axis)...)...)
	return v.Gather(axis, v.clampedTo(axis, places)).Float().Mul(weights).Sum(axis + 1).Drop(axis + 1)
}
