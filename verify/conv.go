package verify

import (
	"fmt"
	"slices"

	"hipdnn/internal/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// window returns, for one position of a convolution's output, the place in an image plane under each
// tap of the filter, or -1 in the padding.
func window(p *ops.ConvParams, image, taps, positions []int, at int) []int {
	places, step := []int{0}, tensor.Packed(positions)
	for axis, size := range image {
		start := at/step[axis]%positions[axis]*p.Stride[axis] - p.PrePadding[axis]
		next := make([]int, 0, len(places)*taps[axis])
		for _, outer := range places {
			for tap := range taps[axis] {
				if x := start + tap*p.Dilation[axis]; outer >= 0 && x >= 0 && x < size {
					next = append(next, outer*size+x)
				} else {
					next = append(next, -1)
				}
			}
		}
		places = next
	}
	if p.Mode == ops.Convolution {
		slices.Reverse(places)
	}
	return places
}

// convolution holds the sizes of one group, and where each tap of each output position reads.
type convolution struct {
	groups, channels, filters int
	plane, taps, positions    int
	places                    []int // by position and then tap; -1 in the padding
}

func newConvolution(p *ops.ConvParams, x, w, y []int) convolution {
	c := convolution{groups: x[1] / w[1], channels: w[1], plane: num.Product(x[2:]), taps: num.Product(w[2:]), positions: num.Product(y[2:])}
	c.filters = w[0] / c.groups
	for at := range c.positions {
		c.places = append(c.places, window(p, x[2:], w[2:], y[2:], at)...)
	}
	return c
}

// These give positions in the image, the filters and the result.
func (c convolution) image(n, group, channel, place int) int {
	return ((n*c.groups+group)*c.channels+channel)*c.plane + place
}

func (c convolution) filter(group, k, channel, tap int) int {
	return ((group*c.filters+k)*c.channels+channel)*c.taps + tap
}

func (c convolution) result(n, group, k, at int) int {
	return ((n*c.groups+group)*c.filters+k)*c.positions + at
}

// pixel returns the image's element under a tap of a position.
func (c convolution) pixel(x *values, n, group, channel, at, tap int) bounded {
	if place := c.places[at*c.taps+tap]; place >= 0 {
		return x.data[c.image(n, group, channel, place)]
	}
	return bounded{}
}

func (e *evaluation) conv(op *ops.ConvOp) *values {
	x, w, y := e.tensors[op.X], e.tensors[op.W], newValues(op.Y.Dims)
	c := newConvolution(&op.ConvParams, x.dims, w.dims, y.dims)
	for group := range c.groups {
		e.multiply(e.dots(op.X, op.W), x.dims[0]*c.positions, c.filters, c.channels*c.taps,
			func(i int) func(int) bounded {
				n, at := i/c.positions, i%c.positions
				return func(s int) bounded { return c.pixel(x, n, group, s/c.taps, at, s%c.taps) }
			},
			func(k int) func(int) bounded { return func(s int) bounded { return w.data[c.filter(group, k, 0, s)] } },
			func(i, k int) *bounded { return &y.data[c.result(i/c.positions, group, k, i%c.positions)] })
	}
	return y
}

func (e *evaluation) convFilterGrad(op *ops.ConvFilterGradOp) *values {
	x, dy, dw := e.tensors[op.X], e.tensors[op.DY], newValues(op.DW.Dims)
	c := newConvolution(&op.ConvParams, x.dims, dw.dims, dy.dims)
	for group := range c.groups {
		e.multiply(e.dots(op.X, op.DY), c.channels*c.taps, c.filters, x.dims[0]*c.positions,
			func(i int) func(int) bounded {
				return func(s int) bounded { return c.pixel(x, s/c.positions, group, i/c.taps, s%c.positions, i%c.taps) }
			},
			func(k int) func(int) bounded {
				return func(s int) bounded { return dy.data[c.result(s/c.positions, group, k, s%c.positions)] }
			},
			func(i, k int) *bounded { return &dw.data[c.filter(group, k, 0, i)] })
	}
	return dw
}

// convDataGrad turns the forward pass's reads round: each element of the image collects from the positions that read it.
// Elements that the same taps reach are computed together.
func (e *evaluation) convDataGrad(op *ops.ConvDataGradOp) *values {
	dy, w, dx := e.tensors[op.DY], e.tensors[op.W], newValues(op.DX.Dims)
	c := newConvolution(&op.ConvParams, dx.dims, w.dims, dy.dims)
	taps, readers, alike := make([][]int, c.plane), make([][]int, c.plane), map[string][]int{}
	for i, place := range c.places {
		if place >= 0 {
			taps[place], readers[place] = append(taps[place], i%c.taps), append(readers[place], i/c.taps)
		}
	}
	for place, list := range taps {
		if key := fmt.Sprint(list); list != nil {
			alike[key] = append(alike[key], place)
		}
	}
	for _, places := range alike {
		reach, count := taps[places[0]], len(places)
		for group := range c.groups {
			e.multiply(e.dots(op.DY, op.W), dx.dims[0]*count, c.channels, c.filters*len(reach),
				func(i int) func(int) bounded {
					n, from := i/count, readers[places[i%count]]
					return func(s int) bounded { return dy.data[c.result(n, group, s/len(reach), from[s%len(reach)])] }
				},
				func(channel int) func(int) bounded {
					return func(s int) bounded { return w.data[c.filter(group, s/len(reach), channel, reach[s%len(reach)])] }
				},
				func(i, channel int) *bounded { return &dx.data[c.image(i/count, group, channel, places[i%count])] })
		}
	}
	return dx
}
