package reduce

import (
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// outputsPerThread is how many neighbouring outputs of a stencil one thread usually computes. For a filter with many
// taps, it may take up to mostOutputsOfWideFilters.
const outputsPerThread, mostOutputsOfWideFilters = 4, 8

// A window from LongWindow to LongestWindow elements is part of a filter's gradient. There the outputs are the taps,
// and one thread takes a whole row of up to MostOutputsPerThread.
const (
	LongWindow           = 129
	LongestWindow        = 512
	MostOutputsPerThread = 7
)

// stencil is a short reduction over a sliding window, such as a depthwise convolution or pooling. Each thread computes
// several neighbouring outputs, and loads the inputs that their windows share once. Four outputs of a filter with
// three taps need 6 loads, not 12.
type stencil struct {
	g         *emit.Generator
	reduction *ir.Node
	outputs   int        // of each thread
	slideAxis int        // of the output, along which a thread's outputs lie
	tapAxis   int        // of the window, which slides along that
	space     emit.Space // the other axes of the output, and the other axes of the window
}

// findStencil returns nil unless some pair of axes saves many of the loads.
func findStencil(g *emit.Generator, space emit.Space) (best *stencil) {
	const mostTaps, leastOutputs = 11, 1 << 16
	n := g.Anchors[0]
	storesInputs := slices.ContainsFunc(g.Stores, func(store *ir.Node) bool { return store.Elements() != n.Elements() })
	window, isConst := space.Size(columns).Constant()
	if len(g.Anchors) > 1 || storesInputs || !isConst || window > LongestWindow ||
		space.Size(rows).Typical() < leastOutputs {
		return nil
	}
	without := func(mode, axis int) []int {
		return slices.DeleteFunc(slices.Clone(space.Modes[mode]), func(a int) bool { return a == axis })
	}
	// The innermost axis of the output is left for vectors.
	outerAxes := space.Modes[rows][:len(space.Modes[rows])-1]
	leastShare := 0.6
	for _, slideAxis := range outerAxes {
		outputs := outputsPerThread
		if window >= LongWindow {
			length, isConst := space.Dims[slideAxis].Constant()
			if !isConst || length > MostOutputsPerThread {
				continue
			}
			outputs = length
		}
		for _, tapAxis := range space.Modes[columns] {
			taps := space.Dims[tapAxis].Int()
			if space.Dims[slideAxis].Least() < outputs || taps < 2 || taps > mostTaps {
				continue
			}
			own := outputs
			if window < LongWindow {
				own = cheapestRun(g, space, slideAxis, taps)
			}
			s := &stencil{g: g, reduction: n, outputs: own, slideAxis: slideAxis, tapAxis: tapAxis}
			s.space = emit.Space{Dims: space.Dims, Modes: [][]int{without(rows, slideAxis), without(columns, tapAxis)}}
			if share, fits := s.shareOfLoads(); fits && share < leastShare {
				best, leastShare = s, share
			}
		}
	}
	return best
}

// cheapestRun returns the number of outputs for each thread that takes the fewest instructions along an axis. Longer
// runs share more loads, but the last may overlap the one before, and there must be threads for the whole chip.
func cheapestRun(g *emit.Generator, space emit.Space, slideAxis, taps int) (best int) {
	const (
		leastTaps = 5
		loadCost  = 2 // in multiply-adds, for its address, its guard and its conversion
		// leastOutputs, for each compute unit, make about two waves on each SIMD if a thread takes a vector of four.
		leastOutputs = 2048
	)
	length, fewest := space.Dims[slideAxis], math.MaxInt
	if taps < leastTaps || !length.IsConst() {
		return outputsPerThread
	}
	best = outputsPerThread
	for run := outputsPerThread; run <= min(mostOutputsOfWideFilters, length.Int()); run++ {
		cost := length.CeilDiv(run).Int() * (run*taps + loadCost*(run+2*taps-1))
		if cost < fewest && space.Size(rows).Typical()/run >= leastOutputs*g.Chip.ComputeUnits {
			best, fewest = run, cost
		}
	}
	return best
}

// shareOfLoads returns the share of the loads that remains when a thread computes several outputs, and whether those
// fit in registers.
func (s *stencil) shareOfLoads() (share float64, fits bool) {
	const loadsPerTap, otherLoads = 2, 4 // an input and a weight; a prologue's parameters
	coords := ir.Coords(s.space.Dims)
	one, _ := s.bindWindows(1, emit.ProbeShape, coords, nil)
	all, _ := s.bindWindows(s.outputs, emit.ProbeShape, coords, nil)
	share = float64(len(all.Loads)) / float64(s.outputs*len(one.Loads))
	return share, len(one.Loads) <= loadsPerTap*s.space.Dims[s.tapAxis].Int()+otherLoads
}

// bindWindows binds each tap of some neighbouring outputs, from a coordinate on. Taps that read the same input share
// one load.
func (s *stencil) bindWindows(
	outputs int, shape layout.Coord, at []index.Expr, guard index.Guard,
) (ev *emit.Evaluator, taps [][]*emit.Term) {
	ev, taps = s.g.NewEvaluator(shape), make([][]*emit.Term, outputs)
	for i := range outputs {
		for tap := range s.space.Dims[s.tapAxis].Int() {
			place := s.slide(at, i)
			place[s.tapAxis] = index.Const(tap)
			taps[i] = append(taps[i], ev.Bind(s.reduction.Args[0], place, guard))
		}
	}
	return ev, taps
}

// slide returns a coordinate so many outputs further on.
func (s *stencil) slide(at []index.Expr, distance int) []index.Expr {
	moved := slices.Clone(at)
	moved[s.slideAxis] = at[s.slideAxis].Plus(distance)
	return moved
}

// vectorWidth returns how many elements along the innermost axis a thread has registers for.
func (s *stencil) vectorWidth() int {
	const accumulatorBytes, inputsInRegisters = 128, 32 // of all a thread's outputs, and for one
	probe, _ := s.g.Probe(s.space, s.reduction.Args[0])
	return min(probe.VectorWidth(rows), num.FloorPow2(accumulatorBytes/s.reduction.Type.Size()/s.outputs),
		num.FloorPow2(inputsInRegisters/s.space.Dims[s.tapAxis].Int()))
}

// mostWindowRows is the height of the largest usual filter.
const mostWindowRows = 7

// isLatencyBound reports whether a GPU would run all the threads in a round or two, each waiting for one row of a short
// window after another. Such a stencil takes twice the threads, and has all its rows in flight at once.
func (s *stencil) isLatencyBound(width int) bool {
	const enoughWavesPerSIMD = 10
	chip := s.g.Chip
	waves := s.reduction.Elements().Typical() / (s.outputs * width * chip.WaveSize)
	return !chip.IsCPU() && s.space.Size(columns).Int() <= mostWindowRows &&
		chip.WavesOnEachSIMD(waves) < enoughWavesPerSIMD
}

// minWavesPerSIMD returns [kernel.Kernel.MinWavesPerSIMD]. A filter's gradient has few threads, and NVIDIA's compiler,
// given no aim, delays their loads to save registers.
func (s *stencil) minWavesPerSIMD() int {
	const waves = 2
	if s.g.Chip.Dialect != target.NVIDIA || s.g.FixedThreads > 0 || s.space.Size(columns).Int() <= mostWindowRows {
		return 0
	}
	return waves
}

func (s *stencil) emit() {
	g, n := s.g, s.reduction
	width, loop := s.vectorWidth(), g.Loop
	if s.isLatencyBound(width) {
		width, loop = max(width/2, 1), g.Unrolled
	}
	g.Kernel.MinWavesPerSIMD = s.minWavesPerSIMD()
	threads := g.ThreadsFor(g.Chip.MaxThreads / 2) // since threads are often few, and should spread evenly
	shape := layout.Coord{width * threads, 1}
	l := g.Blocked(shape, layout.Coord{width, 1}, rows, threads)

	// In the grid's space, the sliding axis counts runs of outputs, and keeps its place in the order of memory.
	length := s.space.Dims[s.slideAxis]
	grid := emit.Space{
		Dims: slices.Clone(s.space.Dims), Modes: [][]int{g.Locality.Order(n.Args[0], n.Kept()), s.space.Modes[columns]},
	}
	grid.Dims[s.slideAxis] = length.CeilDiv(s.outputs)
	g.Kernel.Summary = fmt.Sprintf("Slides a window of %v elements over %v outputs, %d x %d for each thread.",
		index.Product(num.Pick(s.space.Dims, n.Axes)), n.Elements(), s.outputs, width)

	g.GridByXCD(grid.Tiles(shape)[rows], threads, func(block index.Expr) {
		locate := func(tap index.Expr) ([]index.Expr, index.Guard) {
			at, guard := grid.TilePoint(tile.Vars(shape), shape, block, tap)
			// The last run is moved back inside the tensor, and so may compute some outputs again.
			at[s.slideAxis] = at[s.slideAxis].Mul(s.outputs).Min(length.Plus(-s.outputs))
			return at, guard
		}
		g.Origin = n.Origin
		var accumulators []tile.Tile
		for range s.outputs {
			accumulators = append(accumulators, g.Fill(emit.ReductionName(n), n.Type, l, n.Combine.Identity(n.Type)))
		}
		loop("tap", grid.Size(columns).Int(), func(tap index.Expr) {
			at, guard := locate(tap)
			ev, windows := s.bindWindows(s.outputs, shape, at, guard)
			ev.Load(l, true)
			ev.ForEach(nil, func(e *emit.Element) {
				for i, window := range windows {
					for _, t := range window {
						g.Accumulate(accumulators[i], e.At, n.Combine, e.Value(t))
					}
				}
			})
		})
		at, guard := locate(index.Const(0))
		for i, accumulator := range accumulators {
			g.Results[n] = accumulator
			g.NewEvaluator(shape).Store(l, g.Stores, n.Result(s.slide(at, i)), guard)
		}
	})
}
