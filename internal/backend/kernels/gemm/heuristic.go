package gemm

import (
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
)

// These rules of thumb serve what has no model: see [Problem.model]. Their constants come from tuning on an H100.

// baseTile is the side of the usual output tile.
const baseTile = 128

// defaultTile is for kernels without wgmma.
func (p Problem) defaultTile(t traits) tunable.Option {
	const (
		rowBytes, asyncRowBytes, cpuRowBytes = 64, 128, 256 // of a K tile
		floatBytes                           = 4
	)
	size := p.atom.TypeA.Size()
	o := tunable.Option{
		M: baseTile, N: baseTile, K: rowBytes / size, Waves: p.chip.MaxThreads / p.chip.WaveSize, Stages: 2,
	}
	switch {
	case p.chip.IsCPU():
		o.K = cpuRowBytes / max(size, floatBytes)
	case p.atom.Accumulator.Size() == 8 && !p.atom.IsFMA() && t.async:
		// Two workgroups share a compute unit. Smaller tiles would read shared memory faster than it can be.
		o.N, o.K, o.Waves, o.Stages = baseTile/2, asyncRowBytes/size, 4, 3
	case p.atom.Accumulator.Size() == 8: // doubles take twice the registers
		o.M, o.N, o.K = baseTile/2, baseTile/2, 16
	case p.atom.IsFMA() && p.tileCount(layout.Coord{baseTile / 2, baseTile / 2}) < p.chip.ComputeUnits/2:
		// Each step then waits for its loads, so the tiles are many and their steps few.
		o.M, o.N, o.K = baseTile/4, baseTile/4, asyncRowBytes/floatBytes
	case p.atom.IsFMA():
		shape := p.widenedToThinSide()
		o.M, o.N, o.K = shape[modeM], shape[modeN], 8
	case p.promotes():
		o.K = ScaledRun
	case t.async:
		o.K, o.Stages, o.Waves = asyncRowBytes/size, 3, 4
	}
	return o
}

// widenedToThinSide returns the usual tile, twice as long if its other side will shrink to half or less. Each thread
// so keeps its share of the accumulators.
func (p Problem) widenedToThinSide() layout.Coord {
	switch {
	case p.N() <= baseTile/2:
		return layout.Coord{2 * baseTile, baseTile}
	case p.M() <= baseTile/2:
		return layout.Coord{baseTile, 2 * baseTile}
	}
	return layout.Coord{baseTile, baseTile}
}

// defaultWGMMATile is for operands that pass through registers, and for epilogues that reduce. A 128 x 256 tile reads
// least, but fills its compute unit, whose tensor cores then idle in the epilogue. Smaller tiles share a compute unit,
// and so suit a short K.
func (p Problem) defaultWGMMATile(t traits) tunable.Option {
	const longK = 768
	o := tunable.Option{M: baseTile, N: baseTile, K: p.wgmmaK(), Waves: 2 * p.chip.WarpGroupWaves, Stages: 3}
	longMode, longSide := modeN, &o.N
	if p.threadsGather(modeN) && t.gemms == 1 { // so that TMA brings the long side
		longMode, longSide = modeM, &o.M
	}
	plentyOfTiles := p.tileCount(layout.Coord{baseTile, baseTile})*t.gemms >= 3*p.chip.ComputeUnits/2
	switch {
	case p.K() >= longK && !p.promotes() && p.space.Size(longMode).Mul(t.gemms).Typical() > baseTile && plentyOfTiles:
		*longSide, o.Stages = 2*baseTile, 4
	case t.async && p.N()*t.gemms <= baseTile/2:
		o.Waves = p.chip.WarpGroupWaves
	}
	return o
}

// SplitK returns among how many workgroups each sum should be split, so that they fill the chip.
func (p Problem) SplitK() int {
	const leastK, offeredLeastK = 512, 128 // of one split
	tiles, units, splits := p.tileCount(layout.Coord{baseTile, baseTile}), p.chip.ComputeUnits, 1
	pick := func(splits int) int {
		return p.choices.PickSplits(p.describe(tunable.GEMMSplit), splits, p.K()/offeredLeastK, p.K())
	}
	if p.SuitsGEMV() {
		return pick(p.gemvSplitK())
	}
	switch m, most := p.model(p.plainTraits()), p.mostSplits(); {
	case m != nil && most > 1:
		_, best := p.fastestForm(p.plainTraits(), most)
		splits = best.splits
	case tiles >= 2*units:
		return 1
	case m == nil && tiles < units:
		if p.atom.IsFMA() {
			tiles = p.tileCount(p.widenedToThinSide())
		}
		splits = max(min(2*units/tiles, p.K()/leastK), 1)
	}
	return pick(splits)
}
