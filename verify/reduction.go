package verify

import (
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

func (e *evaluation) reduce(mode ops.ReductionMode, a arithmetic, in *values, dims []int) *values {
	out := newValues(dims)
	strides, folded := tensor.Packed(in.dims), slices.Clone(in.dims)
	for axis, n := range out.dims {
		folded[axis] /= n
	}
	within := offsets(folded, strides)
	e.parallel(len(out.data), len(within), func(from, to int) {
		row := make([]bounded, len(within))
		for i := from; i < to; i++ {
			base := position(i, out.dims, strides)
			for j, offset := range within {
				row[j] = in.data[base+offset]
			}
			out.data[i] = fold(mode, a, row)
		}
	})
	return out
}

// fold reduces a row, which it may overwrite.
func fold(mode ops.ReductionMode, a arithmetic, row []bounded) bounded {
	each := func(mode ops.PointwiseMode, second func(b bounded) bounded) {
		f := functions[mode]
		for i, b := range row {
			row[i] = f.apply(a, b, second(b))
		}
	}
	then := func(mode ops.PointwiseMode, x, y bounded) bounded {
		f := functions[mode]
		return f.apply(a, x, y)
	}
	none := func(bounded) bounded { return bounded{} }
	switch mode {
	case ops.ReduceAvg:
		return then(ops.ModeDiv, sum(a, row), bounded{value: float64(len(row))})
	case ops.ReduceNorm1:
		each(ops.ModeAbs, none)
	case ops.ReduceNorm2:
		a.integer = false
		each(ops.ModeMul, func(b bounded) bounded { return b })
		squares := sum(a, row)
		root := math.Sqrt(squares.value) // of a sum that cannot be negative, whatever its slack
		slack := max(distance(math.Sqrt(max(squares.value-squares.slack, 0)), root), distance(math.Sqrt(squares.value+squares.slack), root))
		return a.result(bounded{root, slack}, libraryRoundings, root)
	case ops.ReduceAbsMax:
		each(ops.ModeAbs, none)
		return extreme(row, 1)
	case ops.ReduceMax:
		return extreme(row, 1)
	case ops.ReduceMin:
		return extreme(row, -1)
	case ops.ReduceMul, ops.ReduceMulNoZeros:
		f, product, growth := functions[ops.ModeMul], bounded{value: 1}, 1.0
		for _, b := range row {
			if mode == ops.ReduceMulNoZeros {
				b = selected(b, bounded{value: 1}, b)
			}
			product, growth = f.apply(a, product, b), growth*max(math.Abs(b.value)+b.slack, 1)
		}
		// In another order the large factors may overflow before they meet the small, or follow an underflow.
		if _, largest := a.kind.Limits(); !a.integer && growth > largest {
			product.slack = math.Inf(1)
		} else if !a.integer && growth > 1 {
			product.slack += growth * a.kind.MinNormal()
		}
		return product
	default:
	}
	return sum(a, row)
}

// sum adds with compensation, so that the reference is better than any kernel in f64 too.
func sum(a arithmetic, row []bounded) bounded {
	var total bounded
	var lost, magnitude float64
	for _, b := range row {
		next := total.value + b.value
		if a.integer {
			next = wrap(next)
		} else if back := next - total.value; !math.IsInf(next, 0) {
			lost += (total.value - (next - back)) + (b.value - back)
		}
		total, magnitude = bounded{next, total.slack + b.slack}, magnitude+math.Abs(b.value)
	}
	if a.integer {
		return total
	}
	total.value += lost
	return a.result(total, sumRoundings(len(row)), magnitude+total.slack)
}

// extreme returns the maximum for sign 1, and the minimum for sign -1.
func extreme(row []bounded, sign float64) bounded {
	best, low, high, open := math.Inf(-1), math.Inf(-1), math.Inf(-1), false
	for _, b := range row {
		v := sign * b.value
		best, low, high, open = max(best, v), max(low, v-b.slack), max(high, v+b.slack), open || math.IsInf(b.slack, 1)
	}
	if open {
		return bounded{sign * best, math.Inf(1)}
	}
	return bounded{sign * best, max(distance(low, best), distance(high, best))}
}
