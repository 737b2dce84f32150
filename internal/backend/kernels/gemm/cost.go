package gemm

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
)

// This file chooses tiles and split-K for AMD's matrix cores. It counts the cycles that a tile takes of a compute
// unit's matrix cores, its LDS and its path from L2, and how evenly the tiles fill the compute units. None of it is
// fitted to timings. The rates are from the chip's record, and the rest are round figures.

const (
	l2BytesPerCycle = 32  // that a compute unit sustains
	loadLatency     = 800 // in cycles, from device memory
	barrierCycles   = 100 // for which the matrix cores idle, unless another workgroup uses them
	launchCycles    = 4000
	floatFLOPs      = 256 // of a compute unit in a clock, on every GPU that has much faster halves
	// exposedShare is how much of the work of the less busy units does not hide behind that of the busiest.
	exposedShare = 0.25

	// With two waves on a SIMD, one can multiply while the other waits.
	wantedWavesPerSIMD = 2
	// spareRegisters are for LDS addresses and the like.
	spareRegisters = 20
	simds          = 4 // in an [target.Occupancy]
)

func (p Problem) hasCostModel() bool {
	return p.chip.Dialect == target.AMD && !p.atom.IsFMA() && p.atom.PackedDot == nil
}

// suitsPingPong reports whether a workgroup has two waves on each SIMD, and a step two K blocks to alternate with.
func (p Problem) suitsPingPong(c config) bool {
	return p.chip.PingPong && !p.promotes() && c.waves.Area() == wantedWavesPerSIMD*simds &&
		p.halo.taps()*c.tileK >= 2*c.fragmentK && c.tile[modeN] >= 2*c.waves[modeN]*p.atom.N
}

// fragmentBytes returns what a wave reads from the LDS for one K block. RDNA 3 reads each element into two lanes.
func (p Problem) fragmentBytes(c config, t traits) int {
	const registerBytes = 4
	rows, columns := c.tile[modeM]/c.waves[modeM]/p.atom.M, t.gemms*c.tile[modeN]/c.waves[modeN]/p.atom.N
	laneBytes := (rows*p.atom.A.Regs() + columns*p.atom.B.Regs()) * p.atom.TypeA.Size() * c.fragmentK / p.atom.K
	if p.atom.Scaling != nil { // each scale takes a register
		laneBytes += (rows + columns) * registerBytes
	}
	return laneBytes * p.chip.WaveSize
}

// registers estimates those of a thread: its accumulators, one K block of fragments, and its share of the next tiles.
func (p Problem) registers(c config, t traits) int {
	const registerBytes = 4
	threads := c.waves.Area() * p.chip.WaveSize
	accumulators := t.gemms * c.tile.Area() * p.atom.Accumulator.Size() / registerBytes / threads
	if p.promotes() { // a step's sums, and a scale for each row
		accumulators += accumulators + c.tile[modeM]/c.waves[modeM]/p.atom.M*p.atom.C.Regs()
	}
	copies := float64(c.tile[modeM])*t.copyRegisters[tile.A] +
		float64(p.tilesOfB(t)*c.tile[modeN])*t.copyRegisters[tile.B]
	fragments := p.fragmentBytes(c, t) / registerBytes / p.chip.WaveSize
	return accumulators + fragments + int(copies)*c.tileK/threads + spareRegisters
}

func (p Problem) readOrder(c config, t traits) readOrder {
	const registerBytes = 4
	if p.registers(c, t)+p.fragmentBytes(c, t)/registerBytes/p.chip.WaveSize > p.waveRegisters {
		return blockByBlock
	}
	return interleaved
}

// minWavesPerSIMD returns [kernel.Kernel.MinWavesPerSIMD], which matters only where a lone wave could have AGPRs too.
func (p Problem) minWavesPerSIMD(c config, t traits) int {
	if !p.hasCostModel() || !p.chip.HasOptionalAGPRs() || p.registers(c, t) > p.waveRegisters {
		return 0
	}
	return wantedWavesPerSIMD
}

// candidate is what a tile config takes of the chip.
type candidate struct {
	resident float64 // workgroups on a compute unit
	// These are the cycles that one K step takes of the busiest unit, and of the others.
	busiest, others float64
	waves           int
}

type costModel struct {
	problem    Problem
	traits     traits
	im2col     bool
	fitting    []tunable.Option
	candidates map[tunable.Option]candidate
}

func (p Problem) costModel(t traits) costModel {
	model := costModel{
		problem: p, traits: t,
		im2col: p.isIm2col(modeM) || p.isIm2col(modeN), candidates: map[tunable.Option]candidate{},
	}
	fragmentK := tile.FragmentK(p.atom, p.chip)
	longestK := min(max(num.CeilPow2(p.K()), fragmentK), p.longestTileK())
	for _, shape := range model.shapes() {
		for waves := p.chip.MatrixWaves(); waves >= 1; waves /= 2 {
			c := config{tile: shape, fragmentK: fragmentK}
			c.waves = spreadWaves(shape, layout.Coord{p.atom.M, p.atom.N}, waves, t.gemms)
			if c.waves.Area() != waves {
				continue
			}
			for c.tileK = fragmentK; c.tileK <= longestK; c.tileK *= 2 {
				o, cost := model.evaluate(c)
				if cost.waves > 0 {
					model.fitting, model.candidates[o] = append(model.fitting, o), cost
				}
			}
			if waves <= simds { // fewer would leave SIMDs idle
				break
			}
		}
	}
	return model
}

// shapes lists the output tiles that are not much larger than the problem. Those whose M is no power of two are for
// filling the last round of compute units.
func (model costModel) shapes() (shapes []layout.Coord) {
	p := model.problem
	if p.node.Tile != nil {
		return []layout.Coord{*p.node.Tile}
	}
	for _, m := range []int{256, 224, 192, 160, 128, 96, 64, 32, 16} {
		if m > max(num.CeilPow2(p.M()), p.atom.M) || !num.IsPow2(m) && model.traits.powerOfTwoM {
			continue
		}
		for n := min(mostTileSide/model.traits.gemms, max(num.CeilPow2(p.N()), p.atom.N)); n >= p.atom.N; n /= 2 {
			shapes = append(shapes, layout.Coord{m, n})
		}
	}
	return shapes
}

// evaluate gives a config its stages, and returns what it then takes. That is nothing unless it leaves room for two
// waves on each SIMD. One stage keeps every LDS address constant, but takes a second barrier. So there are two where
// nothing else would hide that, and where loads go straight to the LDS.
func (model costModel) evaluate(c config) (tunable.Option, candidate) {
	p, t := model.problem, model.traits
	chip, waves, registers := p.chip, c.waves.Area(), p.registers(c, t)
	occupancy := func(stages int) int {
		bytes := stages * p.stageBytes(&c, t)
		if bytes > chip.SharedBytes || registers > p.waveRegisters {
			return 0
		}
		return chip.ResidentWorkgroups(registers, max(bytes, p.leastStagingBytes()), waves)
	}
	c.stages = 1
	if t.anyAsync || occupancy(1) == 1 && occupancy(2) == 1 && !p.suitsPingPong(c) {
		c.stages = 2
	}
	if occupancy(c.stages)*waves < min(wantedWavesPerSIMD*simds, simds*waves) {
		return tunable.Option{}, candidate{}
	}
	const bankBytes, tf32Slowdown = 4, 2
	size := p.atom.TypeA.Size()
	rate := chip.HalfFLOPs * 2 / size
	if p.atom == chip.TF32 {
		rate = chip.HalfFLOPs / tf32Slowdown
	} else if size > 2 {
		rate = floatFLOPs
	}
	loaded := c.tile[modeM]*p.rowBytes(tile.A, c.tileK) + p.tilesOfB(t)*c.tile[modeN]*p.rowBytes(tile.B, c.tileK)
	read := p.halo.taps() * waves * p.fragmentBytes(c, t) * c.tileK / c.fragmentK
	matrix := float64(2*p.tilesOfB(t)*c.tile.Area()*c.tileK) / float64(rate)
	lds, l2 := float64(loaded+read)/float64(chip.Banks.Count*bankBytes), float64(loaded)/l2BytesPerCycle
	const cacheLineBytes, partLineCost = 128, 1.1
	if p.rowBytes(tile.B, c.tileK) < cacheLineBytes { // each step then takes only part of a line
		l2 *= partLineCost
	}
	busiest := max(matrix, lds, l2)
	lds *= 2 // its instructions also take issue slots, and the waves wait for them
	o := tunable.Option{M: c.tile[modeM], N: c.tile[modeN] * t.gemms, K: c.tileK, Waves: waves, Stages: c.stages}
	return o, candidate{
		resident: float64(occupancy(c.stages)) / float64(chip.Occupancy.ComputeUnits),
		busiest:  busiest, others: matrix + lds + l2 - busiest, waves: waves,
	}
}

func (model costModel) options() []tunable.Option { return model.fitting }

// candidate also serves a tile config that was chosen for other sizes.
func (model costModel) candidate(o tunable.Option) candidate {
	if cost, known := model.candidates[o]; known {
		return cost
	}
	p, t := model.problem, model.traits
	c := config{tile: layout.Coord{o.M, o.N / t.gemms}, tileK: o.K, fragmentK: tile.FragmentK(p.atom, p.chip)}
	c.waves = spreadWaves(c.tile, layout.Coord{p.atom.M, p.atom.N}, o.Waves, t.gemms)
	if fitted, cost := model.evaluate(c); fitted == o {
		return cost
	}
	return candidate{}
}

func (model costModel) cycles(o tunable.Option, splits int) float64 {
	const lanesPerCycle, partialBytes = 64, 4
	p, chip, c := model.problem, model.problem.chip, model.candidate(o)
	if c.waves == 0 {
		return math.Inf(1)
	}
	tiles := splits * p.tileCount(layout.Coord{o.M, o.N / model.traits.gemms})
	tilesEach := float64(num.CeilDiv(tiles, chip.ComputeUnits))
	together := min(c.resident, tilesEach)
	steps := float64(num.CeilDiv(num.CeilDiv(p.K(), splits), o.K))

	step := c.busiest + exposedShare*c.others + barrierCycles/max(together, 1)
	if busySIMDs := together * float64(c.waves*chip.Occupancy.ComputeUnits); busySIMDs < simds {
		step *= simds / busySIMDs
	}
	epilogue := float64(o.M*o.N*max(model.traits.epilogueCost, stagingCost)) / lanesPerCycle
	work := tilesEach * (steps*step + epilogue)
	// However little there is to do, a step lasts until its loads have arrived.
	waiting := tilesEach / together * (steps + 1) * loadLatency
	cycles := max(work, waiting) + exposedShare*min(work, waiting)/2

	operandBytes := float64(p.Batch()) * float64(p.M()+p.N()) * float64(p.K()*p.atom.TypeA.Size())
	if model.im2col {
		operandBytes = 0 // most come from the caches
	}
	cycles = max(cycles, p.memoryCycles(operandBytes)+exposedShare*cycles)
	if splits > 1 { // the partial sums are written and read
		cycles += launchCycles + p.memoryCycles(2*partialBytes*float64(splits*p.Batch())*float64(p.M()*p.N()))
	}
	return cycles
}

// ranked returns the tile configs, the fastest first.
func (model costModel) ranked() (options []tunable.Option) {
	cycles := map[tunable.Option]float64{}
	for _, o := range model.fitting {
		options, cycles[o] = append(options, o), model.cycles(o, 1)
	}
	slices.SortStableFunc(options, func(a, b tunable.Option) int { return cmp.Compare(cycles[a], cycles[b]) })
	return options
}

func (model costModel) bestTile() tunable.Option {
	p := model.problem
	if options := model.ranked(); len(options) > 0 {
		return options[0]
	}
	// The operands' prologues, or a pinned tile, take so many registers that nothing is left to choose.
	return tunable.Option{
		M: p.atom.M, N: p.atom.N * model.traits.gemms, K: tile.FragmentK(p.atom, p.chip),
		Waves: p.chip.MatrixWaves(), Stages: 2,
	}
}
