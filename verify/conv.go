package verify

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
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
	c := convolution{
		groups: x[1] / w[1], channels: w[1], plane: num.Product(x[2:]), taps: num.Product(w[2:]),
		positions: num.Product(y[2:]),
	}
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
		return x.at(c.image(n, group, channel, place))
	}
	return bounded{}
}

func (e *evaluation) conv(op *ops.ConvOp) *values {
	x, w, d, eager := e.tensors[op.X], e.tensors[op.W], e.dots(op.X, op.W), e.eager
	c := newConvolution(&op.ConvParams, x.dims, w.dims, op.Y.Dims)
	groups := table(e, c.groups, c.positions, func(group int) matrix {
		return e.multiply(d, eager, x.dims[0]*c.positions, c.filters, c.channels*c.taps,
			func(i int) func(int) bounded {
				n, at := i/c.positions, i%c.positions
				return func(s int) bounded { return c.pixel(x, n, group, s/c.taps, at, s%c.taps) }
			},
			func(k int) func(int) bounded { return func(s int) bounded { return w.at(c.filter(group, k, 0, s)) } })
	})
	return &values{dims: op.Y.Dims, cost: dotCost(c.channels * c.taps), at: func(i int) bounded {
		plane, at := i/c.positions, i%c.positions
		n, group := plane/c.filters/c.groups, plane/c.filters%c.groups
		return groups(group)(n*c.positions+at, plane%c.filters)
	}}
}

func (e *evaluation) convFilterGrad(op *ops.ConvFilterGradOp) *values {
	x, dy, d, eager := e.tensors[op.X], e.tensors[op.DY], e.dots(op.X, op.DY), e.eager
	c := newConvolution(&op.ConvParams, x.dims, op.DW.Dims, dy.dims)
	size, depth := c.channels*c.taps, x.dims[0]*c.positions
	groups := table(e, c.groups, size, func(group int) matrix {
		return e.multiply(d, eager, size, c.filters, depth,
			func(i int) func(int) bounded {
				return func(s int) bounded {
					return c.pixel(x, s/c.positions, group, i/c.taps, s%c.positions, i%c.taps)
				}
			},
			func(k int) func(int) bounded {
				return func(s int) bounded { return dy.at(c.result(s/c.positions, group, k, s%c.positions)) }
			})
	})
	return &values{dims: op.DW.Dims, cost: dotCost(depth), at: func(i int) bounded {
		return groups(i/size/c.filters)(i%size, i/size%c.filters)
	}}
}

// phase is the places of an image that the same taps reach.
type phase struct{ taps, places []int }

// phases turns the forward pass's reads round. For each place of the image it also returns the positions that read it,
// its phase, and its number within that.
func (c convolution) phases() (all []phase, readers [][]int, phaseOf, number []int) {
	taps := make([][]int, c.plane)
	readers, phaseOf, number = make([][]int, c.plane), make([]int, c.plane), make([]int, c.plane)
	for i, place := range c.places {
		if place >= 0 {
			taps[place], readers[place] = append(taps[place], i%c.taps), append(readers[place], i/c.taps)
		}
	}
	known := map[string]int{}
	for place, list := range taps {
		key := fmt.Sprint(list)
		if _, found := known[key]; !found {
			known[key], all = len(all), append(all, phase{taps: list})
		}
		own := &all[known[key]]
		phaseOf[place], number[place], own.places = known[key], len(own.places), append(own.places, place)
	}
	return all, readers, phaseOf, number
}

// convDataGrad lets each element of the image collect from the positions that read it.
func (e *evaluation) convDataGrad(op *ops.ConvDataGradOp) *values {
	dy, w, d, eager := e.tensors[op.DY], e.tensors[op.W], e.dots(op.DY, op.W), e.eager
	c := newConvolution(&op.ConvParams, op.DX.Dims, w.dims, dy.dims)
	phases, readers, phaseOf, number := c.phases()
	products := table(e, len(phases)*c.groups, c.channels, func(which int) matrix {
		taps, places, group := phases[which/c.groups].taps, phases[which/c.groups].places, which%c.groups
		return e.multiply(d, eager, dy.dims[0]*len(places), c.channels, c.filters*len(taps),
			func(i int) func(int) bounded {
				n, from := i/len(places), readers[places[i%len(places)]]
				return func(s int) bounded { return dy.at(c.result(n, group, s/len(taps), from[s%len(taps)])) }
			},
			func(channel int) func(int) bounded {
				return func(s int) bounded { return w.at(c.filter(group, s/len(taps), channel, taps[s%len(taps)])) }
			})
	})
	return &values{dims: op.DX.Dims, cost: dotCost(c.filters * c.taps), at: func(i int) bounded {
		plane, place := i/c.plane, i%c.plane
		n, group, own := plane/c.channels/c.groups, plane/c.channels%c.groups, phaseOf[place]
		if phases[own].taps == nil {
			return bounded{}
		}
		return products(own*c.groups+group)(n*len(phases[own].places)+number[place], plane%c.channels)
	}}
}
