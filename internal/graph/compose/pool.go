package compose

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Geometry is that of a window that slides over the spatial axes.
type Geometry struct {
	ops.ConvParams
	Taps []int
}

// Span returns how many elements a window reaches over.
func (g *Geometry) Span(axis int) int { return (g.Taps[axis]-1)*g.Dilation[axis] + 1 }

// Share divides an axis's padding. The odd element goes last if upper is set.
func (g *Geometry) Share(axis, total int, upper bool) {
	g.PrePadding[axis] = num.FloorDiv(total+num.Bit(!upper), 2)
	g.PostPadding[axis] = total - g.PrePadding[axis]
}

// Pool is the windows of a pooling over one image.
type Pool struct {
	Geometry
	ceil   bool
	places []int // the result's spatial dims
	Within []int // the axes of taps in windows
}

// NewPool places the windows over an image. With ceil, the last may hang over the padding.
func NewPool(x *Value, g Geometry, ceil bool) Pool {
	p := Pool{Geometry: g, ceil: ceil, Within: num.Range(x.Rank(), x.Rank()+len(g.Taps))}
	for i, size := range x.Dims[2:] {
		starts := dim.Expr(size).Plus(p.PrePadding[i])
		room := starts.Plus(p.PostPadding[i] - p.Span(i))
		places := room.Plus(p.Stride[i]).Div(p.Stride[i])
		if ceil { // no window starts in the padding at the end
			places = places.Max(room.Plus(p.Stride[i]).CeilDiv(p.Stride[i]).Min(starts.CeilDiv(p.Stride[i])))
		}
		Need(places.Least() > 0, "its window %v is larger than the padded image %v", p.Taps, x.Dims)
		p.places = append(p.places, dim.Of(places))
	}
	return p
}

// Windows gives each place of the result its taps, as further axes.
func (p Pool) Windows(x *Value, outside float64) *Value {
	start := []int{0, 0}
	for _, before := range p.PrePadding {
		start = append(start, -before)
	}
	return x.View(slices.Concat(x.Dims[:2], p.places, p.Taps), append(num.Range(0, x.Rank()), Spatial(x)...),
		slices.Concat(Ones(2), p.Stride, p.Dilation), start, outside)
}

// Taken is [Pool.Windows] with all the taps along one last axis.
func (p Pool) Taken(x *Value, outside float64) *Value {
	return p.Windows(x, outside).Merge(x.Rank(), 2*x.Rank()-2)
}

// Resampling returns the pool as one of hipDNN's over an image of some dims, if it can be that.
func (p Pool) Resampling(image []int, mode ops.ResampleMode) (params ops.ResampleParams, fits bool) {
	const mostAxes = 3
	if slices.Max(p.Dilation) > 1 || len(p.Taps) > mostAxes || p.ceil && dim.IsSymbolic(image[2:]...) {
		return params, false
	}
	after := slices.Clone(p.PostPadding)
	for i, size := range image[2:] {
		if !dim.IsSymbolic(size) {
			after[i] = max((p.places[i]-1)*p.Stride[i]+p.Taps[i]-size-p.PrePadding[i], 0)
		}
		if mode == ops.PoolAveragePadded && after[i] > p.PostPadding[i] {
			return params, false
		}
	}
	return ops.ResampleParams{
		PrePadding: p.PrePadding, PostPadding: after, Stride: p.Stride, Window: p.Taps, Mode: mode,
		Padding: ops.PadNegInf,
	}, true
}

// Average returns the mean of each window. What hangs over the padding never counts.
func (p Pool) Average(x *Value, countsPadding bool) *Value {
	counted := x.Operand(1).Expand(append([]int{1, 1}, x.Dims[2:]...))
	sums := p.Windows(x, 0).Sum(p.Within...).Drop(p.Within...)
	if countsPadding {
		for i := range p.Taps {
			counted = x.Operand(1).Expand(With(counted.Dims, 2+i,
				dim.Sum(x.Dims[2+i], p.PrePadding[i], p.PostPadding[i])))
		}
		p.PrePadding = make([]int, len(p.Taps))
	}
	return sums.Div(p.Windows(counted, 0).Sum(p.Within...).Drop(p.Within...))
}

// Maximum returns the greatest element of each window.
func (p Pool) Maximum(x *Value) *Value {
	if params, fits := p.Resampling(x.Dims, ops.PoolMax); fits {
		return x.Shaped(ops.Pool(x.Tensor(), params))
	}
	return p.Taken(x, -Infinity).Maximum(x.Rank()).Drop(x.Rank())
}

// ArgMax takes a number for each element of x, and returns that of each window's first greatest element or NaN.
func (p Pool) ArgMax(x, numbers *Value) *Value {
	taps, last := p.Taken(x, -Infinity), x.Rank()
	numbers = p.Taken(numbers, -1)
	hits := taps.Equal(taps.Maximum(last)).Or(taps.IsNaN()).And(numbers.More(-1))
	first := hits.Cast(tensor.I32).Locate(ops.ReduceMax, last, false)
	return numbers.Where(numbers.Along(last).Equal(first), -1).Maximum(last).Drop(last)
}
