package compose

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Codes is a tensor of 8-bit integers, each of which stands for its distance from a zero point.
type Codes struct {
	Values *Value
	Zero   *Value // broadcasts to the values; nil is 0
}

// signed returns the same numbers as int8, which every chip's matrix instructions take. A zero point that is known to
// be 0 is nil.
func (c Codes) signed() Codes {
	const half = 128
	zero := c.Values.Scalar(tensor.I32, 0)
	if c.Zero != nil {
		zero = c.Zero.Cast(tensor.I32)
	}
	if c.Values.Held() == tensor.U8 {
		c.Values, zero = c.Values.Sub(half).Cast(tensor.I8), zero.Sub(half)
	}
	c.Zero = zero
	if zero.IsAll(0) {
		c.Zero = nil
	}
	return c
}

// Times is the integer matrix product. The zero points, of the rows and of the columns, come in after the sums.
func (c Codes) Times(other Codes) *Value {
	a, b := c.signed(), other.signed()
	if a.Values.Rank() < 2 || b.Values.Rank() < 2 {
		return a.Values.Minus(a.Zero).Times(b.Values.Minus(b.Zero))
	}
	sums := a.Values.Times(b.Values)
	if a.Zero != nil {
		sums = sums.Sub(b.Values.Minus(b.Zero).Sum(b.Values.Rank() - 2).Mul(a.Zero))
	}
	if b.Zero != nil {
		sums = sums.Sub(a.Values.Sum(a.Values.Rank() - 1).Mul(b.Zero))
	}
	return sums
}

// Conv is the integer convolution. The image has one zero point, which is also what pads it.
func (c Codes) Conv(filters Codes, p ops.ConvParams) *Value {
	image, w := c.signed(), filters.signed()
	x := image.Values
	if w.Zero != nil || image.Zero == nil {
		return x.Shaped(ops.Conv(x.Minus(image.Zero).Tensor(), w.Values.Minus(w.Zero).Tensor(), p))
	}
	start, dims := make([]int, x.Rank()), slices.Clone(x.Dims)
	for i, before := range p.PrePadding {
		start[2+i], dims[2+i] = -before, dim.Sum(dims[2+i], before, p.PostPadding[i])
	}
	p.PrePadding, p.PostPadding = nil, nil
	sums := x.Shaped(ops.Conv(x.Pad(start, dims, image.Zero.Reshape()).Cast(tensor.I8).Tensor(), w.Values.Tensor(), p))
	return sums.Sub(w.Values.Sum(num.Range(1, x.Rank())...).Beside(sums, 1).Mul(image.Zero.Reshape()))
}
