package gemm

import (
	"math"

	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
)

// The constants in this file are fitted to tuning on an H100. AMD's matrix cores have a model of their own, in cost.go.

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
		// Smaller tiles would read shared memory more often than it can feed the matrix cores.
		o.K, o.Stages = asyncRowBytes/size, 3
	case p.atom.Accumulator.Size() == 8: // doubles take twice the registers
		o.M, o.N, o.K = baseTile/2, baseTile/2, 16
	case p.atom.IsFMA():
		o.K = 8
	case t.async:
		o.K, o.Stages, o.Waves = asyncRowBytes/size, 3, 4
	}
	return o
}

// defaultWGMMATile is for wgmma without warp specialisation. A 128 x 256 tile reads least, but fills its compute unit,
// whose tensor cores then idle in the epilogue. Smaller tiles share a compute unit, and so suit a short K.
func (p Problem) defaultWGMMATile(t traits) tunable.Option {
	const longK = 768
	o := tunable.Option{M: baseTile, N: baseTile, K: p.wgmmaK(), Waves: 2 * p.chip.WarpGroupWaves, Stages: 3}
	// TMA cannot gather an im2col view, so the long side goes to the other operand.
	longMode, longSide := modeN, &o.N
	if p.isIm2col(modeN) && t.gemms == 1 {
		longMode, longSide = modeM, &o.M
	}
	plentyOfTiles := p.tileCount(layout.Coord{baseTile, baseTile})*t.gemms >= 3*p.chip.ComputeUnits/2
	switch {
	case p.K() >= longK && p.space.Size(longMode).Mul(t.gemms).Typical() > baseTile && plentyOfTiles:
		*longSide, o.Stages = 2*baseTile, 4
	case t.async && p.N()*t.gemms <= baseTile/2:
		o.Waves = p.chip.WarpGroupWaves
	}
	return o
}

// bestSpecializedTile returns the warp-specialised config that takes the fewest cycles, if the problem has a tile for
// most compute units. Cooperative consumers read least, but idle the tensor cores in the epilogue. Ping-pong consumers
// do not, and their smaller tiles share out more evenly.
func (p Problem) bestSpecializedTile(t traits) (best tunable.Option, found bool) {
	const shortK, longestMulticastK, multicastTilesPerComputeUnit = 512, 1024, 8
	baseTiles := p.tileCount(layout.Coord{baseTile, baseTile / t.gemms})
	// With a short K, a residual's loads dominate, and two plain workgroups on a compute unit keep more of them in
	// flight.
	if !t.canSpecialize || baseTiles < p.chip.ComputeUnits*2/3 || t.epilogueLoadsResidual && p.K() < shortK {
		return best, false
	}
	multicast := !p.isIm2col(modeM) && p.K() <= longestMulticastK &&
		baseTiles >= multicastTilesPerComputeUnit*p.chip.ComputeUnits
	fewest := math.Inf(1)
	for _, o := range []tunable.Option{
		{M: 128, N: 256, K: p.wgmmaK(), Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
		{M: 256, N: 128, K: p.wgmmaK(), Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
		{M: 128, N: 128, K: p.wgmmaK(), Waves: 8, Stages: 6, Specialization: tunable.PingPong, Multicast: multicast},
	} {
		halfEmpty := o.M >= 2*p.M()
		if halfEmpty || t.narrowCopies && o.Specialization != tunable.PingPong {
			continue
		}
		if cycles := p.specializedCycles(o, t); cycles < fewest {
			best, fewest, found = o, cycles, true
		}
	}
	return best, found
}

// specializedCycles estimates the time of a warp-specialised kernel.
func (p Problem) specializedCycles(o tunable.Option, t traits) float64 {
	const (
		// In one cycle, a compute unit does so many multiply-adds of halves, or so many of the epilogue's instructions.
		mmaRate, epilogueRate = 2048, 128
		// The cost of bringing in one element of an operand, in multiply-adds, is the weight times one of these.
		loadWeight, tmaLoad, im2colLoad = 8, 2, 3
		leastN                          = 16
	)
	shape := layout.Coord{o.M, min(o.N/t.gemms, max(num.CeilPow2(p.N()), leastN))}
	loadCost := func(side int) int {
		if p.isIm2col(side) {
			return im2colLoad * shape[side]
		}
		return tmaLoad * shape[side]
	}
	// These are for one element of the output tile.
	loads := float64(loadCost(modeM)+loadCost(modeN)*t.gemms) / float64(shape.Area()*t.gemms)
	mainloop := float64(num.RoundUp(p.K(), o.K)*t.gemms*p.atom.TypeA.Size()/2) / mmaRate * (1 + loadWeight*loads)
	epilogue := float64(t.epilogueCost) / epilogueRate

	tilesEach := float64(num.CeilDiv(p.tileCount(shape), p.chip.ComputeUnits))
	cycles := tilesEach * (mainloop + epilogue)
	if o.Specialization == tunable.PingPong {
		cycles = tilesEach*max(mainloop, epilogue) + min(mainloop, epilogue)
	}
	return cycles * float64(shape.Area())
}

// SplitK returns among how many workgroups each sum should be split, so that they fill the chip.
func (p Problem) SplitK() int {
	const leastK, offeredLeastK = 512, 128 // of one split
	const mostTilesToSplit = 4             // for each compute unit
	tiles, units, splits := p.tileCount(layout.Coord{baseTile, baseTile}), p.chip.ComputeUnits, 1
	mayBePersistent := p.hasWGMMA() && min(p.M(), p.N()) > baseTile/2
	switch {
	case p.SuitsGEMV():
		splits = p.gemvSplitK()
	case p.hasCostModel() && tiles < mostTilesToSplit*units:
		splits = p.costModel(p.plainTraits()).bestSplitK()
	case tiles >= 2*units:
		return 1
	case mayBePersistent && tiles >= units/4:
		splits = p.persistentSplitK(tiles)
	case tiles < units:
		splits = max(min(2*units/tiles, p.K()/leastK), 1)
	}
	return p.choices.PickSplits(p.describe(tunable.GEMMSplit), splits, p.K()/offeredLeastK, p.K())
}

// persistentSplitK weighs the compute units that idle in the last round of tiles against storing partial sums and
// adding them up.
func (p Problem) persistentSplitK(tiles int) (best int) {
	const (
		mostSplits = 16
		// These are in cycles.
		perK, perTile, secondLaunch, perPartialTile = 8, 1500, 4000, 52
	)
	fewest := math.MaxInt
	for splits := 1; splits <= mostSplits; splits++ {
		cycles := num.CeilDiv(tiles*splits, p.chip.ComputeUnits) * (perK*p.K()/splits + perTile)
		if splits > 1 {
			cycles += secondLaunch + perPartialTile*splits*tiles
		}
		if cycles < fewest {
			best, fewest = splits, cycles
		}
	}
	return best
}
