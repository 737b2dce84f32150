package verify

import (
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

func (e *evaluation) reduce(mode ops.ReductionMode, a arithmetic, in *values, dims []int) *values {
	strides, reduced := tensor.Packed(in.dims), slices.Clone(in.dims)
	for axis, n := range dims {
		reduced[axis] /= max(n, 1)
	}
	places := offsets(reduced, strides)
	return e.fill(dims, len(places)*(in.cost+2*readCost), func(i int) bounded {
		row, base := make([]bounded, len(places)), position(i, dims, strides)
		for j, offset := range places {
			row[j] = in.at(base + offset)
		}
		return reduceRow(mode, a, row)
	})
}

// reduceRow reduces a row, which it may overwrite.
func reduceRow(mode ops.ReductionMode, a arithmetic, row []bounded) bounded {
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
	if len(row) == 0 && a.integer() { // an integer has no infinity to start from
		least := int64(-1) << (a.integerBits - 1)
		switch mode {
		case ops.ReduceMax, ops.ReduceAbsMax:
			return fromInteger(least)
		case ops.ReduceMin:
			return fromInteger(^least)
		default:
		}
	}
	switch mode {
	case ops.ReduceAvg:
		return then(ops.ModeDiv, sum(a, row), bounded{value: float64(len(row))})
	case ops.ReduceNorm1:
		each(ops.ModeAbs, none)
	case ops.ReduceNorm2:
		a.integerBits = 0
		each(ops.ModeMul, func(b bounded) bounded { return b })
		squares := sum(a, row)
		root := math.Sqrt(squares.value) // of a sum that cannot be negative, whatever its bound
		bound := max(distance(math.Sqrt(max(squares.value-squares.bound, 0)), root),
			distance(math.Sqrt(squares.value+squares.bound), root))
		return a.result(within(root, bound), libraryRoundings, root)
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
			product, growth = f.apply(a, product, b), growth*max(math.Abs(b.value)+b.bound, 1)
		}
		// In another order the large factors may overflow before they meet the small, or follow an underflow.
		if _, largest := a.kind.Limits(); !a.integer() && growth > largest {
			product.bound = math.Inf(1)
		} else if !a.integer() && growth > 1 {
			product.bound += growth * a.kind.MinNormal()
		}
		return product
	default:
	}
	return sum(a, row)
}

// partialSumSpread is how far partial sums in another order may lie beyond those in the terms' own, in units of the
// terms' norm. Even so a sum's bound is never below the worst case of adding in a tree of depth 6.
const partialSumSpread = 3

func sum(a arithmetic, row []bounded) bounded {
	total := runningSum{arithmetic: a}
	for _, b := range row {
		total.add(b)
	}
	return total.value()
}

// runningSum adds with compensation, so that the reference is better than any kernel in f64 too.
type runningSum struct {
	arithmetic
	terms                                            int
	whole                                            int64
	total, bound, lost, magnitude, squares, farthest float64
}

func (s *runningSum) add(b bounded) {
	s.terms++
	s.bound += b.bound
	if s.integer() {
		s.whole += b.integer()
		return
	}
	next := s.total + b.value
	if back := next - s.total; !math.IsInf(next, 0) {
		s.lost += (s.total - (next - back)) + (b.value - back)
	}
	s.total = next
	s.magnitude += math.Abs(b.value)
	s.squares += b.value * b.value
	s.farthest = max(s.farthest, math.Abs(next))
}

func (s *runningSum) value() bounded {
	if s.integer() {
		out := s.wrap(s.whole)
		out.bound = s.bound
		return out
	}
	magnitude := s.magnitude
	if _, largest := s.kind.Limits(); magnitude < largest && s.squares > tensor.F64.MinNormal() {
		magnitude = min(magnitude, s.farthest+partialSumSpread*math.Sqrt(s.squares))
	}
	return s.result(within(s.total+s.lost, s.bound), sumRoundings(s.terms), magnitude+s.bound)
}

// extreme returns the maximum for sign 1, and the minimum for sign -1.
func extreme(row []bounded, sign float64) bounded {
	best, low, high, open := math.Inf(-1), math.Inf(-1), math.Inf(-1), false
	var rest int64
	for _, b := range row {
		v := sign * b.value
		if v > best || v == best && sign*float64(b.rest-rest) > 0 {
			rest = b.rest
		}
		best, low, high, open = max(best, v), max(low, v-b.bound), max(high, v+b.bound), open || math.IsInf(b.bound, 1)
	}
	if open {
		return within(sign*best, math.Inf(1))
	}
	return bounded{value: sign * best, bound: max(distance(low, best), distance(high, best)), rest: rest}
}
