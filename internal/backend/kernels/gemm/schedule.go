package gemm

import (
	"math"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/tensor/index"
)

// model estimates the times of one problem.
type model interface {
	// options lists the tile configs to choose from.
	options() []tunable.Option
	// cycles estimates the time with a tile config, if each sum is split among so many workgroups.
	cycles(o tunable.Option, splits int) float64
}

// model returns nil where rules of thumb choose the tiles.
func (p Problem) model(t traits) model {
	switch {
	case p.hasCostModel():
		return p.costModel(t)
	case p.usesWGMMA() && (t.async || t.converts) && p.node.Tile == nil:
		return wgmmaModel{p, t}
	case p.hasFMAModel():
		return fmaModel{p, t}
	}
	return nil
}

// Schedule is how a contraction is computed.
type Schedule struct {
	isGEMV bool
	option tunable.Option
	splits int
}

// estimate is a schedule with a model's time for it.
type estimate struct {
	Schedule
	cycles float64
}

// fastest returns a model's best schedule among those with up to so many splits. It has no option if none fits.
func fastest(m model, mostSplits int) estimate {
	const growth = 8 // the numbers of splits that are tried lie at most an eighth apart
	best, options := estimate{Schedule{splits: 1}, math.Inf(1)}, m.options()
	for splits := 1; splits <= max(mostSplits, 1); splits += max(splits/growth, 1) {
		for _, o := range options {
			if cycles := m.cycles(o, splits); cycles < best.cycles {
				best = estimate{Schedule{option: o, splits: splits}, cycles}
			}
		}
	}
	return best
}

// SplitAlignment is that of each split's start, which keeps its vectors aligned and its K tiles whole.
const SplitAlignment = 64

// splitLength returns the terms in each of so many splits of a sum.
func splitLength(terms, splits int) int {
	if splits == 1 {
		return terms
	}
	return num.RoundUp(num.CeilDiv(terms, splits), SplitAlignment)
}

// overlapped returns the time of two kinds of work that hide each other in part.
func overlapped(a, b float64) float64 { return math.Cbrt(a*a*a + b*b*b) }

// memoryCycles returns those in which device memory moves so many bytes.
func (p Problem) memoryCycles(bytes float64) float64 {
	return bytes / float64(p.chip.ComputeUnits*p.chip.MemoryBytes)
}

// operandBytes returns what must come from memory. Most of a window comes from the caches.
func (p Problem) operandBytes(t traits) float64 {
	const window = 9
	rows := [2]float64{float64(p.M()), float64(p.N() * t.gemms)}
	for side := range rows {
		if p.isIm2col(side) {
			rows[side] /= window
		}
	}
	if t.converts {
		rows[tile.B] *= float64(p.storedBits()) / float64(p.atom.TypeB.Bits())
	}
	return float64(p.Batch()) * (rows[tile.A] + rows[tile.B]) * float64(p.halo.taps()*p.K()*p.atom.TypeA.Size())
}

func (p Problem) mostSplits() int {
	const mostRounds = 4 // of tiles, beyond which splitting gains nothing
	leastK := 256        // of one split
	if p.hasFMAModel() {
		leastK = SplitAlignment
	}
	if p.tileCount(layout.Coord{baseTile, baseTile}) >= mostRounds*p.chip.ComputeUnits {
		return 1
	}
	return min(p.K()/leastK, 2*p.chip.ComputeUnits)
}

// Estimator tells how a contraction, at some sizes, fares under the schedule of the same one at other sizes.
type Estimator struct {
	// Best is the contraction's own schedule.
	Best    Schedule
	problem Problem
	model   model
}

// Sizes are a contraction's M, N, K and batch.
type Sizes [modeCount]int

// SizesAt returns those where the symbols stand for others, with typical values of their own.
func (p Problem) SizesAt(symbols map[index.Dim]index.Dim) (sizes Sizes) {
	for mode := range sizes {
		sizes[mode] = p.space.Size(mode).Resize(symbols).Typical()
	}
	return sizes
}

// Halfway returns the geometric means of two sets of sizes.
func (s Sizes) Halfway(other Sizes) Sizes {
	for mode := range s {
		s[mode] = int(math.Round(math.Sqrt(float64(s[mode]) * float64(other[mode]))))
	}
	return s
}

// Work returns the number of multiplications.
func (s Sizes) Work() float64 { return float64(s[modeM]*s[modeN]) * float64(s[modeK]*s[modeBatch]) }

// Estimator returns one for some sizes, and whether the chip has a model for these operands.
func (p Problem) Estimator(sizes Sizes) (Estimator, bool) {
	p.typical = sizes
	e := Estimator{problem: p, model: p.model(p.plainTraits())}
	if e.model == nil {
		return e, false
	}
	e.Best = fastest(e.model, p.mostSplits()).Schedule
	e.Best.isGEMV = p.SuitsGEMV()
	return e, e.Best.option != tunable.Option{}
}

// Slowdown returns how many times as long a schedule takes as the best.
func (e Estimator) Slowdown(s Schedule) float64 {
	// A tiled kernel takes so much longer on the few rows of a GEMV. Each tile of its rows reads the weights again.
	const tiledOverGEMV, furtherPass = 1.2, 0.3
	p := e.problem
	if s.isGEMV {
		passes := num.CeilDiv(p.M(), tile.FlatAtom(p.atom).M)
		return 1 + furtherPass*float64(passes-1)
	}
	slowdown := max(e.model.cycles(s.option, s.splits)/e.model.cycles(e.Best.option, e.Best.splits), 1)
	if e.Best.isGEMV {
		return slowdown * tiledOverGEMV
	}
	return slowdown
}
