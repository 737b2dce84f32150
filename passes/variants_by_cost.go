package passes

import (
	"math"
	"slices"

	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// Where the chip has a cost model, a GEMM's variants follow from that. Sizes are sampled along the ranges. The samples
// are then cut into the fewest runs in which the schedule of one serves all well enough.

const (
	samplesOfRanges = 56
	// tolerableSlowdown is what a variant may lose at any sample, against that sample's own schedule.
	tolerableSlowdown = 1.12
)

// sample is a GEMM at one choice of typical sizes.
type sample struct {
	symbols map[index.Dim]index.Dim
	sizes   gemm.Sizes
	gemm.Estimator
}

// variantsByCost returns nil unless the function is a GEMM with a model, and the graph leaves its typical sizes open.
func variantsByCost(
	f *ir.Func, work index.Dim, limits map[index.Dim]int, typical map[string][]int, chip *target.Chip,
) (variants []variant) {
	position := slices.IndexFunc(f.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpContract })
	isGiven := func(s index.Dim) bool { return len(typical[s.Name()]) > 0 }
	if position < 0 || work.IsConst() || slices.ContainsFunc(f.Symbols(), isGiven) {
		return nil
	}
	points := make([]float64, samplesOfRanges)
	for i := range points {
		points[i] = float64(i) / (samplesOfRanges - 1)
	}
	var samples []sample
	problem := schedule.Analyse(f, chip).GEMM(f.Nodes[position])
	for _, symbols := range typicalSizes(f.Symbols(), limits, points, nil) {
		s := sample{symbols: symbols, sizes: problem.SizesAt(symbols)}
		if len(samples) > 0 && s.sizes.Work() <= samples[len(samples)-1].sizes.Work() {
			continue
		}
		if estimator, ok := problem.Estimator(s.sizes); ok {
			s.Estimator = estimator
			samples = append(samples, s)
		}
	}
	if len(samples) == 0 {
		return nil
	}
	runs := cutIntoRuns(samples)
	for i, r := range runs {
		v := variant{symbols: samples[r.chosen].symbols, work: work}
		if r.end < len(samples) {
			v.workLimit = handOver(problem, samples[r.end-1].sizes, samples[r.end].sizes,
				samples[r.chosen].Best, samples[runs[i+1].chosen].Best)
		}
		variants = append(variants, v)
	}
	return variants
}

// handOver returns the work, between two sizes, from which the next schedule is faster than the one before. That is
// often a cliff, where the tiles need one more round of the compute units.
func handOver(problem gemm.Problem, below, above gemm.Sizes, before, next gemm.Schedule) int {
	const mostBisections = 12
	for range mostBisections {
		middle := below.Halfway(above)
		if middle == below || middle == above {
			break
		}
		if e, ok := problem.Estimator(middle); !ok || e.Slowdown(before) <= e.Slowdown(next) {
			below = middle
		} else {
			above = middle
		}
	}
	return int(below.Work()) + 1
}

// sampleRun takes the samples from the end of the run before it, and serves them with the schedule of a chosen one.
type sampleRun struct{ chosen, end int }

// cover is the best way to serve the first samples with some number of runs.
type cover struct {
	runs        []sampleRun
	loss, worst float64 // the sum of the squares of what the samples lose, and the greatest slowdown
}

// cutIntoRuns adds runs, by dynamic programming, until no sample loses too much.
func cutIntoRuns(samples []sample) []sampleRun {
	slowdowns := make([][]float64, len(samples)) // with each sample's schedule, at each sample
	for chosen := range samples {
		for _, at := range samples {
			slowdowns[chosen] = append(slowdowns[chosen], at.Slowdown(samples[chosen].Best))
		}
	}
	covers := slices.Repeat([]cover{{loss: math.Inf(1)}}, len(samples)+1) // by their end
	covers[0].loss = 0
	for range mostVariants {
		next := slices.Clone(covers)
		for start, before := range covers[:len(samples)] {
			for chosen := start; chosen < len(samples); chosen++ {
				loss, worst := before.loss, before.worst
				for last, slowdown := range slowdowns[chosen][start:] {
					loss, worst = loss+(slowdown-1)*(slowdown-1), max(worst, slowdown)
					if end := start + last + 1; end > chosen && loss < next[end].loss {
						next[end] = cover{append(slices.Clip(before.runs), sampleRun{chosen, end}), loss, worst}
					}
				}
			}
		}
		covers = next
		if whole := covers[len(samples)]; whole.runs != nil && whole.worst <= tolerableSlowdown {
			break
		}
	}
	return covers[len(samples)].runs
}
