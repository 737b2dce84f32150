package verify

import (
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Where bounds say too little, errors are judged as a whole. The reference runs again and commits the errors that each
// step is allowed, in random directions. That shows how far they really carry.

// perturbed turns the bound of a tensor's element into an error of that size.
func (b bounded) perturbed(seed uint32, i int) bounded {
	switch {
	case !finite(b.bound) || b.bound == 0:
		return b
	case hash(hash(seed)+uint32(i))&1 == 0:
		return bounded{value: b.value + b.bound}
	}
	return bounded{value: b.value - b.bound}
}

func (e *evaluation) seedOf(t *ops.Tensor) uint32 { return e.method.seed + uint32(t.UID)<<8 }

// dithered gives a 16-bit float an error as large as rounding makes on average.
func (e *evaluation) dithered(t *ops.Tensor, i int, b bounded) bounded {
	if !t.Type.IsHalf() || !finite(b.value) || b.bound > 0 {
		return b
	}
	return within(b.value, math.Abs(b.value)*t.Type.Epsilon()/2).perturbed(^e.seedOf(t), i)
}

// errorStatistics describes how some values differ from the exact ones.
type errorStatistics struct {
	decile, greatest float64 // of the errors' sizes: the ninth decile, and the maximum
	rare             float64 // the size that one error in thirty exceeds
	gain             float64 // the part of the errors that is proportional to the values
	spread           float64 // the root mean square of the rest, over that of the values
}

func statisticsOf(exact []element, other func(n int) float64) (s errorStatistics) {
	sizes, scale := make([]float64, len(exact)), math.SmallestNonzeroFloat64
	for _, e := range exact {
		scale = max(scale, math.Abs(e.want.value))
	}
	var xx, xd, dd float64
	for n, e := range exact {
		got := other(n)
		sizes[n] = distance(got, e.want.value)
		x, d := e.want.value/scale, (got-e.want.value)/scale
		xx, xd, dd = xx+x*x, xd+x*d, dd+d*d
	}
	s.decile, s.rare, s.greatest = quantile(sizes, 0.9), quantile(sizes, 0.97), quantile(sizes, 1)
	if xx > 0 {
		s.gain, s.spread = xd/xx, math.Sqrt(max(dd-xd*xd/xx, 0)/xx)
	}
	return s
}

// fewErrors is the least number that says something of the next.
const fewErrors = 16

// perturbedRuns evaluates the graph with errors: more than once if a tensor has few elements to learn from. Unless it
// dithers, it goes on from the program's values wherever the bounds did.
func (c *checker) perturbedRuns(model errorModel, fewest int) (runs []*evaluation, err error) {
	const mostRuns = 4
	m := c.method(model, func(t *ops.Tensor, v *values) *values {
		if model != dither && t.Virtual {
			return c.goOn(t, v)
		}
		return v
	})
	for m.seed = 0; int(m.seed) < min(num.CeilDiv(fewErrors, fewest), mostRuns); m.seed++ {
		e, err := evaluate(c.ctx, c.graph, c.inputs, m)
		if err != nil {
			return nil, err
		}
		runs = append(runs, e)
	}
	return runs, nil
}

// judgeLoose takes up the outputs whose bounds were too wide.
func (c *checker) judgeLoose() error {
	if len(c.loose) == 0 {
		return nil
	}
	smallest := slices.MinFunc(c.loose, func(a, b *comparison) int { return a.compared - b.compared })
	runs, err := c.perturbedRuns(perturbValues, smallest.compared)
	if err != nil {
		return err
	}
	for _, k := range c.loose {
		sharp, err := c.judge(k, runs)
		// What follows an overflow is not the noise of rounding, so it proves nothing either way.
		followsOverflow := c.overflow != "" && k.unbounded > 0
		if err != nil && !followsOverflow {
			return err
		}
		if !sharp {
			if sharp, err = c.matchesExactValues(k); err != nil {
				return err
			}
		}
		if sharp {
			c.Together, c.Open = c.Together+k.compared, c.Open-k.unbounded
		} else {
			c.unchecked = append(c.unchecked, k.tensor)
		}
	}
	return c.ctx.Err()
}

// matchesExactValues reports whether every element is far nearer than the sharpness to what the graph's inputs give in
// exact arithmetic. However much rounding might have done, it has then done little.
func (c *checker) matchesExactValues(k *comparison) (bool, error) {
	exact, err := evaluate(c.ctx, c.graph, c.inputs, method{spent: c.spent})
	if err != nil {
		return false, err
	}
	values, elements := exact.tensors[k.tensor], slices.Clone(k.kept)
	exact.parallel(len(elements), values.cost+compareCost, func(from, to int) {
		for n := from; n < to; n++ {
			elements[n].want = values.at(elements[n].at)
		}
	})
	if countNotFinite(elements) > 0 {
		return false, nil
	}
	median := sizeAt(elements, 0.5)
	return !slices.ContainsFunc(elements, func(e element) bool {
		limit := sharpness / 4 * max(math.Abs(e.want.value), median)
		if !k.got.Type.IsFloat() {
			limit = 0
		}
		return !(e.want.off(elementOf(k.got, e.at)) <= limit)
	}), nil
}

// noiseOf returns the elements that are finite in every run, and the worst of the runs' errors in those.
func (c *checker) noiseOf(k *comparison, runs []*evaluation) (exact []element, noise errorStatistics) {
	exact = slices.Clone(k.kept)
	for _, run := range runs {
		noisy, perturbed := run.tensors[k.tensor], make([]bounded, len(exact))
		run.parallel(len(exact), noisy.cost+compareCost, func(from, to int) {
			for n := from; n < to; n++ {
				perturbed[n] = noisy.at(exact[n].at)
			}
		})
		var usable []element
		var values []float64
		for n, b := range perturbed {
			if finite(exact[n].want.value) && finite(b.value) && finite(b.bound) {
				usable, values = append(usable, exact[n]), append(values, b.value)
			}
		}
		exact = usable
		base := exact
		if run.method.errors == dither { // the run has whatever fault the graph has, and so has the program
			base = slices.Clone(exact)
			for n, e := range base {
				base[n].want = elementOf(k.got, e.at)
			}
		}
		s := statisticsOf(base, func(n int) float64 { return values[n] })
		noise = errorStatistics{
			decile: max(noise.decile, s.decile), rare: max(noise.rare, s.rare),
			greatest: max(noise.greatest, s.greatest), gain: max(noise.gain, math.Abs(s.gain)),
			spread: max(noise.spread, s.spread),
		}
	}
	return exact, noise
}

// judge requires that a program's errors are little larger than those of the perturbed runs, and that they do not scale
// the tensor. It reports whether that would have found an error of the sharpness.
func (c *checker) judge(k *comparison, runs []*evaluation) (sharp bool, err error) {
	const (
		allowance, peakAllowance = 5, 10
		leastGain                = sharpness / 2 // which the rounding of a shared factor can reach
		independent              = 1024          // errors at most, since rows share those of their weights
	)
	exact, noise := c.noiseOf(k, runs)
	count, jumps := float64(len(exact)), runs[0].tensors[k.tensor].jumps
	if count == 0 || count < 0.9*float64(len(k.kept)-countNotFinite(k.kept)) {
		return false, nil
	}
	lowest, largest := k.got.Type.Limits()
	found := statisticsOf(exact, func(n int) float64 { // an infinity may lie only just beyond the largest value
		return min(max(k.got.At(exact[n].at), lowest), largest)
	})
	typical, peak, unit := sizeAt(exact, 0.9), sizeAt(exact, 1), 2*k.got.Type.Epsilon()
	scarcity := 1 + fewErrors/count/float64(len(runs))
	limit := scarcity*allowance*noise.decile + unit*typical
	peakLimit := scarcity*peakAllowance*noise.greatest + unit*peak
	if runs[0].method.errors == dither && count >= independent && noise.spread > allowance*found.spread {
		// The runs commit the worst case of every sum. The program's own scatter shows how far that overstates its
		// noise.
		overstated := noise.spread / (allowance * found.spread)
		noise.gain, noise.spread = noise.gain/overstated, noise.spread/overstated
	}
	gainLimit := leastGain +
		scarcity*(3*noise.gain+4*max(noise.spread, found.spread)/math.Sqrt(min(count, independent)))
	// Choices that tip may explain large errors: among few elements, or after an output that could not be checked. And
	// where the runs tip half of the near ties, a program may tip them all.
	mayHaveTipped := jumps && (count < 4*fewErrors || len(c.unchecked) > 0 || found.decile <= noise.rare)
	switch {
	case mayHaveTipped && !(found.decile <= limit):
		return false, nil
	case !(found.decile <= limit):
		return false, c.mismatch(k,
			fmt.Sprintf("a tenth of %d elements are off by %.3g or more, where rounding explains %.3g",
				len(exact), found.decile, limit))
	case !jumps && !(found.greatest <= peakLimit):
		return false, c.mismatch(k,
			fmt.Sprintf("an element is off by %.3g, where rounding explains %.3g", found.greatest, peakLimit))
	case math.Abs(found.gain) > gainLimit && (jumps || c.run.plan.FlushesHalves):
		return false, nil // truncating and flushing err in one direction, which the perturbed runs do not
	case math.Abs(found.gain) > gainLimit && k.unbounded > 0 && allowance*noise.spread > 1:
		return false, nil // a steep softmax has tipped in the runs, and may tip otherwise in the program
	case math.Abs(found.gain) > gainLimit:
		return false, c.mismatch(k, fmt.Sprintf("it is %.4g times what it should be, where rounding explains %.2g%%",
			1+found.gain, 100*gainLimit))
	}
	if found.decile > 0 {
		c.Worst = max(c.Worst, found.decile/limit)
	}
	return limit+found.decile < sharpness*typical || typical > 0 && gainLimit+math.Abs(found.gain) < sharpness, nil
}

// sizeAt returns the magnitude that a share of some elements lie below.
func sizeAt(elements []element, share float64) float64 {
	sizes := make([]float64, len(elements))
	for n, e := range elements {
		sizes[n] = math.Abs(e.want.value)
	}
	return quantile(sizes, share)
}

func countNotFinite(elements []element) (count int) {
	for _, e := range elements {
		if !finite(e.want.value) {
			count++
		}
	}
	return count
}

// compareAsWritten holds the outputs against the model before any rewrite or change of precision. The kernels have been
// checked by then, so this finds the faults of the optimiser, and a precision that the model cannot bear.
func (c *checker) compareAsWritten() error {
	const negligible = 1e-4 // of a typical element
	model, err := c.graph.AsWritten()
	if err != nil {
		return err
	}
	written, err := evaluate(c.ctx, model, c.inputs, method{spent: c.spent})
	if err != nil {
		return err
	}
	var runs []*evaluation
	for i, port := range c.graph.Ports() {
		same := slices.IndexFunc(model.Ports(), func(p ops.Port) bool { return p.Output && p.Key == port.Key })
		if !port.Output || same < 0 {
			continue
		}
		want := written.tensors[model.Ports()[same].Tensor]
		k := &comparison{tensor: port.Tensor, got: c.run.outputs[port.Key], launch: writer(c.run.plan, i),
			want: &values{
				cost: want.cost, at: func(i int) bounded { return within(want.at(i).value, math.Inf(1)) },
			}}
		c.sample(c.ctx, k)
		if at := slices.IndexFunc(k.kept,
			func(e element) bool { return finite(e.want.value) && !finite(k.got.At(e.at)) }); at >= 0 {
			e := k.kept[at]
			return c.mismatch(k, fmt.Sprintf("at %v it is %v, where the model as written gives %v",
				coordinate(e.at, port.Dims), k.got.At(e.at), e.want.value))
		}
		if agreesWithin(k, negligible) {
			continue
		}
		if len(runs)*k.compared < fewErrors {
			if runs, err = c.perturbedRuns(dither, k.compared); err != nil {
				return err
			}
		}
		if _, err := c.judge(k, runs); err != nil {
			return fmt.Errorf("against the model as written: %w", err)
		}
	}
	return c.ctx.Err()
}

// agreesWithin reports whether no error exceeds a share of a typical element.
func agreesWithin(k *comparison, share float64) bool {
	limit := share * sizeAt(k.kept, 0.5)
	if k.got.Type == tensor.F64 || !finite(limit) || !k.got.Type.IsFloat() {
		limit = 0
	}
	return !slices.ContainsFunc(k.kept, func(e element) bool { return distance(k.got.At(e.at), e.want.value) > limit })
}
