package onnx

import (
	"cmp"
	"math"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

var signals = map[string]operator{
	"HannWindow": cosineWindow(0.5, 0.5, 0), "HammingWindow": cosineWindow(25.0/46, 21.0/46, 0),
	"BlackmanWindow": cosineWindow(0.42, 0.5, 0.08), "MelWeightMatrix": {17, melWeights},
	"DFT": {17, dft}, "STFT": {17, stft},
}

func (n *node) outputKind() compose.Kind {
	return compose.Kind(n.integer("output_datatype", int(compose.Float)))
}

// cosineWindow is a - b cos(x) + c cos(2x) over one period.
func cosineWindow(a, b, c float64) operator {
	return operator{17, func(n *node) *compose.Value {
		length := n.in(0).Length()
		period := dim.Difference(length, num.Bit(n.integer("periodic", 1) == 0))
		x := n.Iota(length, 0).Cast(tensor.F64).Mul(2 * math.Pi).Div(period)
		return x.Math(ops.FuncCos).Mul(-b).Add(x.Mul(2).Math(ops.FuncCos).Mul(c)).Add(a).To(n.outputKind())
	}}
}

// melWeights gives each band a triangle over the bins, whose corners lie evenly on the mel scale.
func melWeights(n *node) *compose.Value {
	const melFactor, melHertz = 2595, 700
	bands, length, rate := n.in(0).Whole(), n.in(1).Whole(), n.in(2).Number()
	compose.CheckList(bands)
	mel := func(hertz float64) float64 { return melFactor * math.Log10(1+hertz/melHertz) }
	low, high := mel(n.in(3).Number()), mel(n.in(4).Number())
	corners := make([]float64, bands+2)
	for i := range corners {
		hertz := melHertz * (math.Pow(10, (low+float64(i)*(high-low)/float64(len(corners)))/melFactor) - 1)
		corners[i] = math.Floor(float64(length+1) * hertz / rate)
	}
	corner := func(first int) *compose.Value {
		return compose.Table(n.Builder, compose.Double, corners[first:][:bands], bands)
	}
	bin, start, peak, end := n.Iota(length/2+1, 1).Cast(tensor.F64), corner(0), corner(1), corner(2)
	rising, falling := bin.Sub(start).Div(peak.Sub(start)), end.Sub(bin).Div(end.Sub(peak))
	return rising.Where(bin.Less(peak), falling).AtLeast(0).Unless(bin.Equal(peak), 1).To(n.outputKind())
}

// spectrum holds complex numbers in double, so that what should cancel does.
type spectrum struct{ re, im *compose.Value }

// spectrumOf takes the last axis of x, which holds a real part and perhaps an imaginary one.
func spectrumOf(x *compose.Value) spectrum {
	last := x.NeedRank(2, compose.MaxRank-4).Rank() - 1
	compose.Need(x.Dims[last] == 1 || x.Dims[last] == 2, "the last of the dims %v must be 1 or 2", x.Dims)
	x = x.Cast(tensor.F64).Window(make([]int, x.Rank()), compose.With(x.Dims, last, 2), 0)
	return spectrum{x.Item(last, 0), x.Item(last, 1)}
}

func (s spectrum) each(f func(part *compose.Value) *compose.Value) spectrum {
	return spectrum{f(s.re), f(s.im)}
}

// times applies a product, of elements or of matrices, to complex operands.
func (s spectrum) times(t spectrum, product func(a, b *compose.Value) *compose.Value) spectrum {
	return spectrum{product(s.re, t.re).Sub(product(s.im, t.im)), product(s.re, t.im).Add(product(s.im, t.re))}
}

// twiddles returns the matrix of exp(sign 2πi row column / period).
func twiddles(b *compose.Builder, rows, columns, period int, sign float64) spectrum {
	turns := b.Iota(rows, 1).Cast(tensor.I64).Mul(b.Iota(columns, 0))
	angles := compose.IntegerRemainder(turns, turns.Operand(period), false).Cast(tensor.F64).Mul(2 * math.Pi).
		Div(period)
	return spectrum{angles.Math(ops.FuncCos), angles.Do(ops.ModeSin).Mul(sign)}
}

// transform is the Fourier transform of the last axis, by Cooley and Tukey's splitting into short matrix products. A
// length with a range, or a large prime one, takes a single product.
func (s spectrum) transform(sign float64) spectrum {
	const longestDirect = 64
	last := s.re.Rank() - 1
	length, radix := s.re.Dims[last], longestDirect/2
	for radix > 1 && length%radix != 0 {
		radix--
	}
	if dim.IsSymbolic(length) || length <= longestDirect || radix == 1 {
		return s.times(twiddles(s.re.Builder, length, length, length, sign), (*compose.Value).Times)
	}
	// Element a*radix + b adds to frequency c + d*rest, for a and c below rest, and b and d below the radix.
	rest, dims := length/radix, s.re.Dims
	swap := func(part *compose.Value) *compose.Value { return part.Shift(2, 1) }
	columns := s.each(func(part *compose.Value) *compose.Value {
		return swap(part.Reshape(dim.Product(dims[:last]...), rest, radix))
	})
	turned := columns.transform(sign).times(twiddles(s.re.Builder, radix, rest, length, sign),
		func(a, b *compose.Value) *compose.Value { return a.Mul(b) })
	return turned.each(swap).transform(sign).each(func(part *compose.Value) *compose.Value {
		return swap(part).Reshape(dims...)
	})
}

// resized cuts the last axis to a length, or pads it with zeros.
func (s spectrum) resized(length int) spectrum {
	return s.each(func(part *compose.Value) *compose.Value {
		return part.Window(make([]int, part.Rank()), compose.With(part.Dims, part.Rank()-1, length), 0)
	})
}

// half keeps the frequencies that decide a real signal.
func (s spectrum) half() spectrum {
	return s.resized(dim.Sum(dim.Quotient(s.re.Dims[s.re.Rank()-1], 2), 1))
}

func dft(n *node) *compose.Value {
	x, inverse, oneSided := n.in(0), n.flag("inverse"), n.flag("onesided")
	axis := n.integer("axis", 1)
	if n.opset >= 20 {
		axis = cmp.Or(n.optional(2), n.Scalar(tensor.I32, -2)).Whole()
	}
	axis, last := x.Axis(axis), x.Rank()-2
	compose.Need(axis <= last, "its axis must not be the last")
	s, length := spectrumOf(x).each(func(part *compose.Value) *compose.Value { return part.Shift(axis, last) }),
		x.Dims[axis]
	if inverse && oneSided {
		length = dim.Product(dim.Difference(length, 1), 2)
	}
	if n.optional(1) != nil {
		length = n.in(1).Length()
	}
	compose.Need(compose.AtMost(1, length), "its length must be positive")
	s = s.resized(length)
	switch {
	case !inverse && oneSided:
		s = s.transform(-1).half()
	case !inverse:
		s = s.transform(-1)
	case !oneSided:
		s = s.transform(1).each(func(part *compose.Value) *compose.Value { return part.Div(length) })
	default: // each frequency also stands for its mirror image, unless it is its own
		twice := n.Iota(length, 0).Mul(2)
		weights := s.re.Operand(2).Where(twice.Less(length), 0).Unless(twice.Equal(0).Or(twice.Equal(length)), 1)
		s = s.each(func(part *compose.Value) *compose.Value { return part.Mul(weights) }).transform(1)
		return s.re.Div(length).Shift(last, axis).Insert(last + 1)
	}
	return compose.Stack(last+1, s.re, s.im).Shift(last, axis)
}

func stft(n *node) *compose.Value {
	x, hop, window := n.in(0).NeedRank(2, 3), n.in(1).Whole(), n.optional(2)
	if x.Rank() == 2 {
		x = x.Insert(2)
	}
	length := x.Dims[1]
	if n.optional(3) != nil {
		length = n.in(3).Whole()
	} else if window != nil {
		length = window.Size()
	}
	compose.Need(hop > 0 && length > 0 && compose.AtMost(length, x.Dims[1]),
		"it needs a positive step, and frames no longer than the signal's %d", x.Dims[1])
	count := dim.Sum(dim.Quotient(dim.Difference(x.Dims[1], length), hop), 1)
	s := spectrumOf(x).each(func(part *compose.Value) *compose.Value {
		frames := part.View([]int{x.Dims[0], count, length}, []int{0, 1, 1}, []int{1, hop, 1}, []int{0, 0}, 0)
		if window == nil {
			return frames
		}
		return frames.Mul(window.Reshape(length))
	}).transform(-1)
	if n.integer("onesided", 1) != 0 {
		s = s.half()
	}
	return compose.Stack(3, s.re, s.im)
}
