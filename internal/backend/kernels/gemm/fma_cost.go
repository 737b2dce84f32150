package gemm

import (
	"math"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
)

// This file chooses tiles and split-K for GEMMs of 32-bit FMAs, as those of floats are on RDNA and on NVIDIA's chips.
// It counts the instructions that a compute unit issues, and waits for loads that too few workgroups hide. Its weights
// are fitted to times on an H100: see docs/performance.md.
const (
	fmasPerCycle = 128 // of a compute unit
	// These count in FMAs: an element that a thread reads from shared memory, one that it brings there, and what comes
	// on top if that belongs to a window.
	fmaReadCost, fmaCopyCost, fmaWindowCost = 0.7, 8.5, 3.7
	// A lone workgroup's step takes the latency of its loads, and this share of its instructions' time.
	fmaStepLatency, fmaExposedShare = 860, 0.42
	// These are in cycles: for each result, for a launch, and for one more that adds up the splits.
	fmaResultCycles, fmaLaunchCycles, fmaSecondLaunchCycles = 0.03, 11600, 4000
)

// fmaCandidates give each thread 16 to 64 accumulators. Small workgroups hide each other's barriers.
var fmaCandidates = []tunable.Option{
	{M: 128, N: 128, K: 16, Waves: 8}, {M: 128, N: 128, K: 8, Waves: 8},
	{M: 128, N: 64, K: 16, Waves: 4}, {M: 64, N: 128, K: 16, Waves: 4}, {M: 128, N: 64, K: 8, Waves: 4},
	{M: 64, N: 64, K: 16, Waves: 2}, {M: 64, N: 64, K: 16, Waves: 4},
	{M: 64, N: 32, K: 16, Waves: 2}, {M: 64, N: 32, K: 32, Waves: 4},
	{M: 32, N: 32, K: 32, Waves: 2}, {M: 32, N: 32, K: 8, Waves: 2},
}

func (p Problem) hasFMAModel() bool {
	const waveSize, operandBytes = 32, 4
	return p.atom.IsFMA() && p.chip.WaveSize == waveSize && p.atom.TypeA.Size() == operandBytes &&
		p.atom.Accumulator.Size() == operandBytes
}

type fmaModel struct {
	problem Problem
	traits  traits
}

// options lists the candidates whose registers suffice, or else the smallest. Subkernels must agree in their waves.
func (model fmaModel) options() (all []tunable.Option) {
	const subkernelWaves = 4
	p, t := model.problem, model.traits
	for i, o := range fmaCandidates {
		o.Stages = 2
		c := model.fitted(o)
		isNarrow := o.N/t.gemms < p.leastWaveTile()[modeN] || o.N/t.gemms < min(p.N(), o.M)/4
		fits := model.mostRegisters(c) <= p.waveRegisters
		suits := fits && !isNarrow && (!t.isSubkernel || o.Waves == subkernelWaves)
		if suits || len(all) == 0 && i == len(fmaCandidates)-1 {
			all = append(all, o)
		}
	}
	return all
}

// fitted returns an option's tile and waves, once those have shrunk to the problem.
func (model fmaModel) fitted(o tunable.Option) config {
	p, gemms := model.problem, model.traits.gemms
	c := config{tile: p.fitTile(request{option: o, exact: true}, p.leastWaveTile(), gemms), tileK: o.K}
	c.waves = spreadWaves(c.tile, p.leastWaveTile(), o.Waves, gemms)
	return c
}

func (model fmaModel) accumulators(c config) float64 {
	return float64(model.traits.gemms*c.tile.Area()) / float64(c.waves.Area()*model.problem.chip.WaveSize)
}

// registers estimates those of a thread: its accumulators, their row and column, and its share of the next tiles.
func (model fmaModel) registers(c config) int {
	const others = 40
	t, threads := model.traits, float64(c.waves.Area()*model.problem.chip.WaveSize)
	copied := float64(c.tile[modeM])*max(t.copyRegisters[tile.A], 1) +
		float64(t.gemms*c.tile[modeN])*max(t.copyRegisters[tile.B], 1)
	accumulators := model.accumulators(c)
	return int(accumulators+2*math.Sqrt(accumulators)+copied*float64(c.tileK)/threads) + others
}

// mostRegisters adds those for the rows and columns that AMD's compiler reads ahead, even if it must then spill.
func (model fmaModel) mostRegisters(c config) int {
	const shareOfStep = 0.6
	if model.problem.chip.Dialect != target.AMD {
		return model.registers(c)
	}
	return model.registers(c) + int(shareOfStep*float64(c.tileK)*2*math.Sqrt(model.accumulators(c)))
}

func (model fmaModel) cycles(o tunable.Option, splits int) float64 {
	const floatBytes = 4
	p, c := model.problem, model.fitted(o)
	tilesEach := num.CeilDiv(p.tileCount(c.tile)*splits, p.chip.ComputeUnits)
	steps := float64(num.CeilDiv(splitLength(p.K(), splits), c.tileK))
	results := float64(model.traits.gemms * c.tile.Area())
	sharedBytes := max(o.Stages*p.stageBytes(&c, model.traits), min(int(results)*floatBytes, p.leastStagingBytes()))
	resident := p.chip.ResidentWorkgroups(model.registers(c), sharedBytes, c.waves.Area()) /
		p.chip.Occupancy.ComputeUnits

	step := model.stepCycles(c)
	loneStep := fmaStepLatency + fmaExposedShare*step*max(float64(simds)/float64(c.waves.Area()), 1)
	busy := overlapped(float64(tilesEach)*(steps*step+results*fmaResultCycles),
		float64(num.CeilDiv(tilesEach, max(resident, 1)))*steps*loneStep)
	resultBytes := float64(p.Batch()*p.M()) * float64(p.N()*floatBytes)
	cycles := fmaLaunchCycles + overlapped(busy, p.memoryCycles(p.operandBytes(model.traits)+resultBytes))
	if splits > 1 {
		cycles += fmaSecondLaunchCycles + p.memoryCycles(float64(splits)*resultBytes)
	}
	return cycles
}

// stepCycles returns those in which a compute unit issues one workgroup's step.
func (model fmaModel) stepCycles(c config) float64 {
	p := model.problem
	threads, accumulators := float64(c.waves.Area()*p.chip.WaveSize), model.accumulators(c)
	cost := threads * (accumulators + fmaReadCost*2*math.Sqrt(accumulators))
	for side, rows := range (layout.Coord{c.tile[modeM], model.traits.gemms * c.tile[modeN]}) {
		cost += float64(rows) * (fmaCopyCost + fmaWindowCost*float64(num.Bit(p.isIm2col(side))))
	}
	return cost * float64(c.tileK) / fmasPerCycle
}
