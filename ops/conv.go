package ops

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// Padded returns the geometry with the same padding before and after each axis.
func Padded(padding ...int) ConvParams { return ConvParams{PrePadding: padding, PostPadding: padding} }

// Conv returns the convolution of x with the filters w. Their channels imply the number of groups.
func Conv(x, w *Tensor, p ConvParams) *Tensor {
	return build(&ConvOp{X: x, W: w, ConvParams: p})
}

// fill checks the geometry and fills in its defaults.
func (p *ConvParams) fill(spatial int) error {
	const largest = 1 << 20
	if p.Mode.String() == "" {
		return fmt.Errorf("%w: there is no convolution mode %d", ErrInvalid, p.Mode)
	}
	if p.Mode == 0 {
		p.Mode = CrossCorrelation
	}
	for _, field := range []struct {
		name  string
		list  *[]int
		least int
	}{
		{"pre_padding", &p.PrePadding, 0}, {"post_padding", &p.PostPadding, 0}, {"stride", &p.Stride, 1},
		{"dilation", &p.Dilation, 1},
	} {
		list := slices.Clone(*field.list)
		if len(list) == 0 {
			list = slices.Repeat([]int{field.least}, spatial)
		}
		if len(list) != spatial || slices.Min(list) < field.least || slices.Max(list) > largest {
			return fmt.Errorf("%w: %s %v needs %d values from %d to %d",
				ErrInvalid, field.name, list, spatial, field.least, largest)
		}
		*field.list = list
	}
	return nil
}

// outputDims checks an image and filters against the geometry, and returns the dims of their convolution.
func (p *ConvParams) outputDims(x, w []index.Dim) ([]index.Dim, error) {
	if len(x) < 3 || len(x) > 5 || len(w) != len(x) {
		return nil, fmt.Errorf("%w: the image and the filters need the same rank, from 3 to 5", ErrShape)
	}
	if err := p.fill(len(x) - 2); err != nil {
		return nil, err
	}
	if err := needStatic("the filters and the image's channels", append([]index.Dim{x[1]}, w...)...); err != nil {
		return nil, err
	}
	channels, filters := x[1].Int(), w[0].Int()
	if channels%w[1].Int() != 0 {
		return nil, fmt.Errorf("%w: the filters' %v channels must divide the image's %d", ErrShape, w[1], channels)
	}
	if groups := channels / w[1].Int(); filters%groups != 0 {
		return nil, fmt.Errorf("%w: the %d groups must divide the %d filters", ErrShape, groups, filters)
	}
	dims := []index.Dim{x[0], w[0]}
	for i, size := range x[2:] {
		padded, window := size.Plus(p.PrePadding[i]+p.PostPadding[i]), (w[2+i].Int()-1)*p.Dilation[i]+1
		if window > padded.Least() {
			return nil, fmt.Errorf(
				"%w: along spatial axis %d, the dilated filter spans %d but the padded image only %d",
				ErrShape, i, window, padded.Least())
		}
		dims = append(dims, padded.Plus(-window).Div(p.Stride[i]).Plus(1))
	}
	return dims, checkWork(slices.Concat(dims, w[1:])...)
}

func (c *ConvOp) infer() error {
	dims, err := c.outputDims(c.X.shape(), c.W.shape())
	if err != nil {
		return err
	}
	return c.Y.setDims(dims)
}

// under returns the place in the image, along spatial axis i, that a tap reads for a position of the output.
func (p *ConvParams) under(i int, position, tap index.Expr) index.Expr {
	return position.Mul(p.Stride[i]).Add(tap.Mul(p.Dilation[i])).Plus(-p.PrePadding[i])
}

// turned maps between a tap and its place in a filter of the given size.
func (p *ConvParams) turned(tap index.Expr, size index.Dim) index.Expr {
	if p.Mode == Convolution {
		return tap.Mul(-1).Add(size.Plus(-1))
	}
	return tap
}

// lower contracts over the loops n, group, k, position..., c, tap....
func (c *ConvOp) lower(l *lowering) {
	x, w, sum := l.factors(c.X, c.W)
	channels, taps, positions := w.Dims[1], w.Dims[2:], c.Y.shape()[2:]
	groups, spatial := x.Dims[1].Over(channels), len(taps)
	filters, first := w.Dims[0].Over(groups), 3+spatial // first is the loop over c

	loopsX := slices.Concat([]index.Dim{x.Dims[0], groups, index.One}, positions, w.Dims[1:])
	loopsW := slices.Concat([]index.Dim{index.One, groups, filters}, slices.Repeat(index.Dims(1), spatial), w.Dims[1:])
	inX, inW := ir.Coords(loopsX), ir.Coords(loopsW)
	atX := []index.Expr{inX[0], inX[1].Times(channels).Add(inX[first])}
	atW := []index.Expr{inW[1].Times(filters).Add(inW[2]), inW[first]}
	for i, size := range taps {
		tap := inX[first+1+i]
		atX, atW = append(atX, c.under(i, inX[3+i], tap)), append(atW, c.turned(tap, size))
	}
	l.write(c.Y,
		l.Contract(sum, l.View(x, loopsX, atX), l.View(w, loopsW, atW), num.Range(first, len(loopsX)), c.Y.shape()))
}
