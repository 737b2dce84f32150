package onnx

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// The lengths of these operators' results depend on the data: see [compose.Builder.Count].
var selections = map[string]operator{
	"NonZero": {9, func(n *node) *compose.Value {
		x := n.in(0).Reshape(compose.Ranked(n.in(0).Dims)...)
		if n.nonzeros[x.T] == nil {
			n.nonzeros[x.T] = x.Reshape(x.Size()).Positions()
		}
		return compose.Stack(0, coordinates(n.nonzeros[x.T], x.Dims)...).To(compose.Int64)
	}},
	"Compress": {9, func(n *node) *compose.Value {
		x, axis := n.flatUnlessAxis()
		condition := n.in(1).NeedRank(1, 1)
		return x.Gather(axis, condition.Window([]int{0}, x.Dims[axis:axis+1], 0).Positions())
	}},
	"Unique": {11, unique}, "NonMaxSuppression": {10, suppress},
}

// coordinates returns those that some row-major positions have among some dims.
func coordinates(flat *compose.Value, dims []int) []*compose.Value {
	all := make([]*compose.Value, len(dims))
	for axis, length := range slices.Backward(dims) {
		all[axis], flat = compose.IntegerRemainder(flat, flat.Operand(length), false), flat.Div(length)
	}
	return all
}

// flatUnlessAxis returns the first input and its axis, or without one, its elements as a list.
func (n *node) flatUnlessAxis() (x *compose.Value, axis int) {
	if n.has("axis") {
		return n.in(0), n.axis(0)
	}
	return n.in(0).Reshape(n.in(0).Size()), 0
}

func unique(n *node) *compose.Value {
	x, axis := n.flatUnlessAxis()
	keys, length := x.Flipped(), x.Dims[axis]
	if x.Rank() > 1 {
		keys = ranksOfRows(keys.Shift(axis, 0).Merge(1, x.Rank()))
	}
	sorted, order := keys.Sorted(0, length, false)
	begins := sorted.Along(0).Equal(0).Or(sorted.Differs(sorted.Window([]int{-1}, sorted.Dims, 0)))
	starts := begins.Positions()
	ends := starts.Pad([]int{1}, starts.Dims, starts.Operand(length))
	firsts, counts := order.Gather(0, starts), ends.Sub(starts)
	groups := begins.Cast(tensor.I32).RunningSum(0).Sub(1).Gather(0, inverse(order))
	if n.integer("sorted", 1) == 0 {
		var byFirst *compose.Value
		firsts, byFirst = firsts.Sorted(0, firsts.Dims[0], false)
		counts, groups = counts.Gather(0, byFirst), inverse(byFirst).Gather(0, groups)
	}
	for i, v := range []*compose.Value{firsts, groups, counts} {
		n.set(1+i, v.To(compose.Int64))
	}
	return x.Gather(axis, firsts)
}

// inverse returns that of a permutation.
func inverse(order *compose.Value) *compose.Value {
	_, places := order.Sorted(0, order.Dims[0], false)
	return places
}

// ranksOfRows counts, for each row of a matrix, those that come before it in a dictionary.
func ranksOfRows(rows *compose.Value) *compose.Value {
	own, other := rows.Insert(1), rows.Insert(0)
	differs := own.Differs(other)
	first := differs.Along(2).Where(differs, rows.Dims[1]).Reduce(ops.ReduceMin, 2)
	return other.Less(own).And(differs.Along(2).Equal(first)).Cast(tensor.I32).Sum(1, 2).Drop(1, 2)
}

// mostKept limits the boxes that suppression keeps of one class, since each takes launches of its own.
const mostKept = 1024

// suppress takes the best box that is left and drops those that overlap it, for all batches and classes at once.
func suppress(n *node) *compose.Value {
	scores, centred := n.in(1).NeedRank(3, 3), n.flag("center_point_box")
	boxes, count := n.in(0).NeedRank(3, 3), scores.Dims[2]
	compose.Need(slices.Equal(boxes.Dims, []int{scores.Dims[0], count, 4}), "the boxes %v do not fit the scores %v",
		boxes.Dims, scores.Dims)
	allowed := min(cmp.Or(n.optional(2), n.Scalar(tensor.I32, 0)).Whole(), dim.Most(count))
	if allowed <= 0 || scores.IsEmpty() {
		return n.Nothing([]int{0, 3}, compose.Int64)
	}
	sorted, order := scores.Sorted(2, count, true)
	batches := order.Along(0).Mul(count)
	corners := cornersOf(boxes, centred).Merge(0, 2)
	candidates := corners.Gather(0, order.Add(batches)).AcrossRounds(allowed)
	limit := cmp.Or(n.optional(3), n.Scalar(tensor.F32, 0)).Reshape()

	// The states of a box.
	const left, dropped, chosen = 0, 1, 2
	state := order.Operand(left).Expand(order.Dims)
	if n.optional(4) != nil {
		state = state.Where(sorted.More(n.in(4).Reshape()), dropped)
	}
	steps, rows := min(allowed, mostKept), order.Along(0).Mul(order.Dims[1]).Add(order.Along(1)).Mul(count)
	listed := candidates.Merge(0, 3)
	for range steps {
		isLeft := state.Equal(left)
		best := state.Along(2).Where(isLeft, count).Reduce(ops.ReduceMin, 2)
		overlaps := overlap(candidates, listed.Gather(0, best.Add(rows))).More(limit)
		state = state.Unless(isLeft.And(overlaps), dropped).Unless(state.Along(2).Equal(best), chosen)
		state = state.AcrossRounds(steps)
	}
	kept := state.Equal(chosen).Cast(tensor.I32)
	if steps < allowed {
		kept = kept.Add(n.asserted(state.Equal(left), fmt.Sprint("it keeps more than ", mostKept, " boxes of a class")))
	}
	_, firsts := kept.Reshape(kept.Size()).Sorted(0, kept.Size(), true)
	total := n.Count(kept.Sum(0, 1, 2), dim.Most(dim.Product(order.Dims[0], order.Dims[1], steps)))
	firsts = firsts.Slice(0, 0, total, 1)
	at := coordinates(firsts, order.Dims)
	return compose.Stack(1, at[0], at[1], order.Reshape(order.Size()).Gather(0, firsts)).To(compose.Int64)
}

// asserted makes it an error of the run, with a message, if any of some conditions holds. The result is a zero, on
// which the operator's own must depend.
func (n *node) asserted(failures *compose.Value, message string) *compose.Value {
	failed := failures.Cast(tensor.I32).Maximum(failures.AxesOrAll(nil)...).Reshape()
	zero := n.checked(failed, 1)
	if zero.T != failed.T {
		zero.Writer().Name += ": " + message
	}
	return zero
}

// cornersOf gives each box its least two coordinates, its greatest two and its area.
func cornersOf(boxes *compose.Value, centred bool) *compose.Value {
	a, b := boxes.Slice(2, 0, 2, 1), boxes.Slice(2, 2, 2, 1)
	low, high := a.AtMost(b), a.AtLeast(b)
	if centred {
		low, high = a.Sub(b.Div(2)), a.Add(b.Div(2))
	}
	return compose.Concat(2, low, high, high.Sub(low).Reduce(ops.ReduceMul, 2))
}

// overlap returns the intersection over the union of boxes from [cornersOf], or 0 where they do not meet.
func overlap(a, b *compose.Value) *compose.Value {
	const last, area = 3, 4
	side := func(i int) *compose.Value {
		return a.Item(last, 2+i).AtMost(b.Item(last, 2+i)).Sub(a.Item(last, i).AtLeast(b.Item(last, i))).AtLeast(0)
	}
	shared := side(0).Mul(side(1))
	return shared.Div(a.Item(last, area).Add(b.Item(last, area)).Sub(shared)).Where(shared.More(0), 0)
}
