package verify

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
)

// byLines returns a tensor that is like x but for the length of an axis. Each line along that is a function of the same
// line of x, which the function may overwrite.
func byLines[T any](
	e *evaluation, x *values, axis, length, costPerElement int, compute func(line []bounded) []T,
) func(i int) T {
	outer, inner, own := num.Product(x.dims[:axis]), num.Product(x.dims[axis+1:]), x.dims[axis]
	lines := table(e, outer*inner, own*(x.cost+costPerElement), func(number int) []T {
		line := make([]bounded, own)
		for j := range line {
			line[j] = x.at((number/inner*own+j)*inner + number%inner)
		}
		return compute(line)
	})
	return func(i int) T { return lines(i/inner/length*inner + i%inner)[i/inner%length] }
}

// ranked is the element at one place of a sorted line, and where it was.
type ranked struct{ value, index bounded }

func (e *evaluation) sort(op *ops.SortOp) {
	const costPerElement = 10 * stepCost
	at := byLines(e, e.tensors[op.X], op.Axis, op.Count, costPerElement, func(line []bounded) []ranked {
		return sortLine(line, op.Descending)[:op.Count]
	})
	e.store(op.Values, &values{dims: op.Values.Dims, cost: stepCost, at: func(i int) bounded { return at(i).value }})
	e.store(op.Indices, &values{dims: op.Indices.Dims, cost: stepCost, at: func(i int) bounded { return at(i).index }})
}

// sortLine allows for elements that are known only within bounds. The k-th value then lies between the k-th of their
// low ends and the k-th of their high ends. Where it came from is certain only if no other element may pass it.
func sortLine(line []bounded, descending bool) []ranked {
	direction := 1 - 2*num.Bit(descending)
	compare := func(a, b bounded) int { // cmp.Compare takes NaN for the least
		return direction * cmp.Or(cmp.Compare(-b.value, -a.value), cmp.Compare(a.rest, b.rest))
	}
	sortedEnds := func(side int) (order []int, ends []bounded) {
		ends = slices.Clone(line)
		for i, b := range line {
			if math.IsInf(b.bound, 1) && side != 0 {
				ends[i] = bounded{value: math.Inf(-1)}
				if side*direction > 0 {
					ends[i].value = math.NaN()
				}
			} else if b.bound > 0 && side != 0 {
				ends[i] = bounded{value: b.value + float64(side*direction)*b.bound}
			}
		}
		order = num.Range(0, len(line))
		slices.SortStableFunc(order, func(a, b int) int { return compare(ends[a], ends[b]) })
		return order, num.Pick(ends, order)
	}
	order, exact := sortedEnds(0)
	earlyOrder, early := order, exact
	lateOrder, late := order, exact
	if slices.ContainsFunc(line, func(b bounded) bool { return b.bound > 0 }) {
		earlyOrder, early = sortedEnds(-1)
		lateOrder, late = sortedEnds(1)
	}
	// cleanCut says whether the first so many elements are surely the first.
	cleanCut := func(count int) bool {
		if count == 0 || count == len(line) {
			return true
		}
		return cmp.Or(compare(late[count-1], early[count]), cmp.Compare(lateOrder[count-1], earlyOrder[count])) < 0
	}
	out := make([]ranked, len(line))
	for k, b := range exact {
		b.bound = max(distance(early[k].value, b.value), distance(late[k].value, b.value))
		out[k] = ranked{value: b, index: bounded{value: float64(order[k])}}
		if !cleanCut(k) || !cleanCut(k+1) {
			out[k].index.bound = math.Inf(1)
		}
	}
	return out
}

func (e *evaluation) cumSum(op *ops.CumSumOp) {
	a := e.arithmetic(op.X)
	at := byLines(e, e.tensors[op.X], op.Axis, op.X.Dims[op.Axis], stepCost, func(line []bounded) []bounded {
		total := runningSum{arithmetic: a}
		for i, b := range line {
			total.add(b)
			line[i] = total.value()
		}
		return line
	})
	e.store(op.Y, &values{dims: op.Y.Dims, cost: stepCost, at: at})
}
