package verify

import (
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// blockOf returns a function from an element's row-major number to that of its block.
func blockOf(dims, blocks []int, extent func(axis int) int) func(i int) int {
	steps, blockSteps := tensor.Packed(dims), tensor.Packed(blocks)
	return func(i int) (block int) {
		for axis, n := range dims {
			block += i / steps[axis] % n / extent(axis) * blockSteps[axis]
		}
		return block
	}
}

func (e *evaluation) dequantize(op *ops.DequantizeOp) {
	a, x, scales := e.algebra().arithmetic, e.tensors[op.X], e.tensors[op.Scale]
	block := blockOf(x.dims, scales.dims, func(axis int) int {
		if i := axis - len(x.dims) + len(op.BlockSize); i >= 0 {
			return int(op.BlockSize[i])
		}
		return 1
	})
	mul, power := functions[ops.ModeMul], library(func(s float64) float64 { return math.Exp2(-s) })
	y := e.fill(x.dims, 2*stepCost+e.inputCost(), func(i int) bounded {
		scale := scales.at(block(i))
		if op.Negative {
			scale = power.apply(a, scale, bounded{})
		}
		return mul.apply(a, x.at(i), scale)
	})
	if op.X.Type.Size() == 1 {
		y.derivesFrom(tensor.F8E4M3)
	}
	e.store(op.Y, y)
}

// above returns the least value of a type that is at least v, or its largest.
func above(t tensor.Type, v float64) float64 {
	_, largest := t.Limits()
	v = min(v, largest)
	if near := t.Round(v); !(near < v) {
		return near
	}
	place := math.Ldexp(2*t.Epsilon(), math.Ilogb(max(v, t.MinNormal())))
	return math.Ceil(v/place) * place
}

func (e *evaluation) quantize(op *ops.QuantizeOp) {
	a, x := e.algebra().arithmetic, e.tensors[op.X]
	block := blockOf(x.dims, op.Scale.Dims, func(axis int) int {
		if axis == *op.Axis {
			return int(op.BlockSize)
		}
		return 1
	})
	abs, steps, size := functions[ops.ModeAbs], tensor.Packed(x.dims), int(op.BlockSize)
	least, largest := op.Y.Type.Limits()
	scales := e.fill(op.Scale.Dims, rememberCost+min(size, x.size())*(stepCost+x.cost), func(i int) bounded {
		along := coordinate(i, op.Scale.Dims)[*op.Axis]
		base := position(i, op.Scale.Dims, steps) - along*steps[*op.Axis]
		var maximum bounded
		for k := along * size; k < min((along+1)*size, x.dims[*op.Axis]); k++ {
			maximum = extreme([]bounded{maximum, abs.apply(a, x.at(base+k*steps[*op.Axis]), bounded{})}, 1)
		}
		s := bounded{value: above(op.Scale.Type, maximum.value/largest)}
		for _, end := range []float64{max(maximum.value-maximum.bound, 0), maximum.value + maximum.bound} {
			// The quotient is correctly rounded, in the compute type or a wider one.
			for _, q := range []float64{end / largest, a.kind.Round(a.kind.Round(end) / a.kind.Round(largest))} {
				s.bound = max(s.bound, distance(above(op.Scale.Type, q), s.value))
			}
		}
		if math.IsInf(maximum.bound, 1) {
			s.bound = maximum.bound
		}
		return s
	})
	div := functions[ops.ModeDiv]
	e.store(op.Y, e.fill(x.dims, 2*stepCost+x.cost, func(i int) bounded {
		scale := scales.at(block(i))
		if scale.value == 0 && math.IsInf(scale.bound, 1) {
			return scale
		} else if scale.value == 0 { // any other scale gives some value of the type
			return bounded{bound: largest * truth(scale.bound > 0)}
		}
		q := div.apply(a, x.at(i), scale)
		held := func(v float64) float64 {
			if !op.Y.Type.IsFloat() {
				v = math.RoundToEven(v)
			}
			return max(least, min(v, largest))
		}
		if math.IsInf(q.bound, 1) {
			return within(held(q.value), q.bound)
		}
		return within(held(q.value),
			max(distance(held(q.value-q.bound), held(q.value)), distance(held(q.value+q.bound), held(q.value))))
	}))
	e.store(op.Scale, scales)
}
