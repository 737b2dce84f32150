package verify

import (
	"context"
	"math/rand/v2"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
)

// compareCost is that of comparing one element, besides computing it.
const compareCost = 100

// sample compares as much of a tensor as the budget allows.
//
// Each round cuts the tensor into equal runs, and takes a random element of each, so that a tile is missed only if it
// is small beside the gaps. Each round has four times the runs of the last. Where an element brings a whole row with
// it, as in a softmax, more of that row are taken.
func (c *checker) sample(ctx context.Context, k *comparison) {
	const growth, firstRuns = 4, 4
	e, size, elementCost := &evaluation{ctx: ctx}, k.tensor.Elements(), k.want.cost+compareCost
	everything := func() {
		k.tally = tally{}
		e.parallel(size, elementCost, func(from, to int) {
			k.visit(to-from, num.CeilDiv(size, mostKept), func(n int) int { return from + n })
		})
	}
	if c.spent == nil {
		everything()
		return
	}
	c.spent.Store(0)
	k.visit(min(size, 2), 1, func(n int) int { return n * (size - 1) })
	line := c.cheapLine(k, int(c.spent.Load())/2)
	pointCost := int(c.spent.Load())/2 + line.count*elementCost
	for runs := firstRuns; ctx.Err() == nil && k.wrong == 0; {
		before := int(c.spent.Load())
		if 2*runs*line.count >= size && (runs*line.count >= size || size/line.count*pointCost <= 2*c.budget) {
			everything()
			return
		}
		e.parallel(runs, pointCost, func(from, to int) {
			random := rand.New(rand.NewPCG(uint64(runs), uint64(from)))
			var positions []int
			for run := from; run < to; run++ {
				start, end := run*size/runs, (run+1)*size/runs
				positions = line.through(positions, start+random.IntN(end-start), random)
			}
			k.visit(len(positions), num.CeilDiv(2*runs*line.count, mostKept), func(n int) int { return positions[n] })
		})
		spent := int(c.spent.Add(int64(runs * line.count * elementCost)))
		pointCost = (spent-before)/runs + 1
		affordable := (c.budget - spent) / pointCost
		if affordable < runs {
			return
		}
		runs = min(growth*runs, affordable)
	}
}

// line is so many elements along an axis.
type line struct{ count, length, step int }

// through appends the line's positions, starting with a given one.
func (l line) through(positions []int, at int, random *rand.Rand) []int {
	positions = append(positions, at)
	own := at / l.step % l.length
	for i := 1; i < l.count; i++ {
		start, end := i*l.length/l.count, (i+1)*l.length/l.count
		positions = append(positions, at+((own+start+random.IntN(end-start))%l.length-own)*l.step)
	}
	return positions
}

// cheapLine finds the axis along which the neighbours of a known element cost least, and takes as many of them as would
// double the cost of a fresh one.
func (c *checker) cheapLine(k *comparison, freshCost int) line {
	const leastCount = 16
	best := line{1, 1, 1}
	for axis, step := range tensor.Packed(k.tensor.Dims) {
		length, before := k.tensor.Dims[axis], c.spent.Load()
		if length < leastCount || before > int64(c.budget) {
			continue
		}
		k.want.at(length / 2 * step)
		added := int(c.spent.Load() - before)
		if count := min(length, freshCost/(added+k.want.cost+compareCost)); added == 0 &&
			count >= max(best.count, leastCount) {
			best = line{count, length, step}
		}
	}
	return best
}
