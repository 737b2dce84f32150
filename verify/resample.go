package verify

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
)

// pooling holds, for each position of a pooled plane, the places in the image's plane under its window.
type pooling struct {
	*ops.ResampleParams
	windows [][]int
	plane   int
}

func newPooling(p *ops.ResampleParams, image, pooled []int) pooling {
	geometry := ops.ConvParams{
		PrePadding: p.PrePadding, Stride: p.Stride, Dilation: slices.Repeat([]int{1}, len(p.Window)),
	}
	windows := make([][]int, num.Product(pooled[2:]))
	for at := range windows {
		windows[at] = window(&geometry, image[2:], p.Window, pooled[2:], at)
	}
	return pooling{p, windows, num.Product(image[2:])}
}

func (p pooling) divisor(at int) bounded {
	count := 0
	for _, place := range p.windows[at] {
		if place >= 0 || p.Mode == ops.PoolAveragePadded {
			count++
		}
	}
	return bounded{value: float64(max(count, 1))}
}

// under returns the elements and places of a window that count, for element i of the result.
func (p pooling) under(x *values, i int) (row []bounded, places []int) {
	for _, place := range p.windows[i%len(p.windows)] {
		if place >= 0 {
			row, places = append(row, x.at(i/len(p.windows)*p.plane+place)), append(places, place)
		} else if p.Padding != ops.PadNegInf {
			row, places = append(row, bounded{}), append(places, -1)
		}
	}
	return row, places
}

func (e *evaluation) resample(op *ops.ResampleOp) {
	a, x, p := e.algebra(), e.tensors[op.X], newPooling(&op.ResampleParams, op.X.Dims, op.Y.Dims)
	divide, cost := functions[ops.ModeDiv], stepCost+2*x.cost*num.Product(op.Window)
	e.store(op.Y, e.fill(op.Y.Dims, cost, func(i int) bounded {
		row, _ := p.under(x, i)
		if op.Mode == ops.PoolMax {
			return extreme(row, 1)
		}
		return divide.apply(a.arithmetic, sum(a.arithmetic, row), p.divisor(i%len(p.windows)))
	}))
	if op.Index == nil {
		return
	}
	e.store(op.Index, e.fill(op.Y.Dims, cost, func(i int) bounded {
		row, places := p.under(x, i)
		maximum := extreme(row, 1)
		first := slices.IndexFunc(row, func(b bounded) bool { return distance(b.value, maximum.value) == 0 })
		if first < 0 {
			return bounded{value: -1}
		}
		// Any element that might be the greatest might be chosen.
		out := bounded{value: float64(places[first])}
		for j, b := range row {
			if bound := b.bound + row[first].bound; bound > 0 && !(distance(b.value, maximum.value) > bound) {
				out.bound = max(out.bound, math.Abs(float64(places[j])-out.value))
			}
		}
		return out
	}))
}

// resampleBackward lets each element collect the gradients of the windows that hold it.
func (e *evaluation) resampleBackward(op *ops.ResampleBackwardOp) {
	a, dy, p := e.algebra(), e.tensors[op.DY], newPooling(&op.ResampleParams, op.DX.Dims, op.DY.Dims)
	divide, indices, readers := functions[ops.ModeDiv], e.tensors[op.Index], make([][]int, p.plane)
	for at, places := range p.windows {
		for _, place := range places {
			if place >= 0 {
				readers[place] = append(readers[place], at)
			}
		}
	}
	e.store(op.DX, e.fill(op.DX.Dims, (stepCost+e.inputCost())*num.Product(op.Window), func(i int) bounded {
		var shares []bounded
		for _, at := range readers[i%p.plane] {
			from := i/p.plane*len(p.windows) + at
			if op.Mode == ops.PoolMax {
				chosen := indices.at(from)
				elsewhere := within(math.Trunc(chosen.value)-float64(i%p.plane), chosen.bound)
				shares = append(shares, selected(bounded{}, dy.at(from), elsewhere))
			} else {
				shares = append(shares, divide.apply(a.arithmetic, dy.at(from), p.divisor(at)))
			}
		}
		return sum(a.arithmetic, shares)
	}))
}
