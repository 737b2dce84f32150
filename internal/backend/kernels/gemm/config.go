package gemm

import (
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
)

// config is the schedule of a GEMM kernel.
type config struct {
	tile      layout.Coord // M and N of a workgroup's output tile
	tileK     int          // K of one stage
	fragmentK int          // K of the fragments that a wave holds in registers at once
	waves     layout.Coord // along M and N
	stages    int

	// pingPong has half the waves multiply while the others load: see [pipeline.Pipeline.RunPingPong].
	pingPong bool
	reads    readOrder

	wgmma         bool
	promotes      bool // see [gemm.multiplyAndPromote]
	wgmmaInFlight int  // steps whose wgmma may still be running when the next step starts

	specialization tunable.Specialization
	consumers      int // warp groups
	multicast      bool
	// transposed makes B wgmma's A, so that the tile's rows need be no multiple of the instruction's.
	transposed bool
	// convertsWeights does that with narrow weights: see [specialized.convertingMainloop].
	convertsWeights bool
}

// wgmmaMode returns the mode that the matrix instruction's rows span.
func (c config) wgmmaMode() int {
	if c.transposed {
		return modeN
	}
	return modeM
}

// readOrder says how a step's reads of fragments lie among its matrix instructions.
type readOrder uint8

const (
	leftToTheCompiler readOrder = iota
	interleaved                 // each K block's among the matrix instructions of the block before
	blockByBlock                // only after those, because there are no registers for two blocks
	acrossSteps                 // interleaved, and a step's first among the step before: see [gemm.runReadingAhead]
)

// lookahead returns by how many steps loading leads multiplying.
func (c config) lookahead(chip *target.Chip) int {
	if chip.Dialect == target.AMD { // whose loads are waited for within their step, so more would gain nothing
		return 1
	}
	return c.stages - 1 - c.wgmmaInFlight
}

func (c config) describeSpecialization() string {
	switch {
	case c.pingPong:
		return ", ping-pong"
	case c.convertsWeights:
		return c.specialization.Describe() + ", weights from registers"
	}
	words := c.specialization.Describe()
	if c.transposed {
		words += ", transposed"
	}
	if c.multicast {
		words += ", multicast"
	}
	return words
}

// request is a tile config that has still to be fitted to the problem and the chip.
type request struct {
	option tunable.Option
	// exact says that a tuner or a cost model chose it, so that the rules of thumb below must not second-guess it.
	exact  bool
	picked bool // by a tuner or a knob
}

// usesWGMMA reports whether the chip has wgmma for these operands, and M fills more than half of one. Fewer rows will
// do beside a large B that a producer can bring, since reading that takes all the time.
func (p Problem) usesWGMMA() bool {
	if !p.hasWGMMA() {
		return false
	}
	return p.M() > p.wgmmaRows()/2 || min(p.N(), p.K()) >= 2*baseTile && p.storedBits() > 0
}

// hasWGMMA leaves out the 8-bit floats, unless their sums may be promoted.
func (p Problem) hasWGMMA() bool {
	bytes := p.atom.TypeA.Size() == 1 && (!p.atom.Accumulator.IsFloat() || p.node.Run > 0)
	return p.chip.WarpGroupWaves > 0 && (p.atom.TypeA.Size() == 2 || bytes)
}

// ConvertsWeightsOnce reports whether B is narrow weights that a kernel can convert beside its wgmma, at little cost.
func (p Problem) ConvertsWeightsOnce() bool {
	if !p.usesWGMMA() || p.storedBits() == 0 || !p.hasNarrowWeights() {
		return false
	}
	return p.hasFixedSteps() && p.liesAlongK(tile.B)
}

// wgmmaK returns the elements in one line of the widest swizzle.
func (p Problem) wgmmaK() int { return wgmmaLineBytes / p.atom.TypeA.Size() }

const wgmmaLineBytes = 128

func (p Problem) wgmmaRows() int { return p.chip.WarpGroupWaves * p.atom.M }

// leastWaveTile returns the least that one wave, or one warp group, can take.
func (p Problem) leastWaveTile() layout.Coord {
	const leastN = 16
	least := layout.Coord{p.atom.M, max(p.atom.N, leastN)}
	if p.usesWGMMA() {
		least[modeM] = p.wgmmaRows()
	}
	return least
}

// fitConfig fits a requested tile config to the problem and the chip.
func (p Problem) fitConfig(r request, t traits) config {
	if t.converts && r.option.Specialization != tunable.Unspecialized {
		return p.convertingConfig(r.option, t)
	}
	c := config{wgmma: p.usesWGMMA(), promotes: p.promotes(), fragmentK: tile.FragmentK(p.atom, p.chip)}
	waveTile := p.leastWaveTile()
	if c.wgmma {
		c.fragmentK = p.atom.K
	} else if p.atom.IsFMA() && p.atom.TypeA.Size() == 4 && !p.chip.IsCPU() {
		c.fragmentK = 1 // these fragments are read as vectors along M and N
	}
	c.tile = p.fitTile(r, waveTile, t.gemms)
	if c.wgmma {
		c.waves = layout.Coord{min(c.tile[modeM]/p.atom.M, r.option.Waves), 1}
	} else {
		c.waves = spreadWaves(c.tile, waveTile, r.option.Waves, t.gemms)
	}
	p.fitTileK(&c, r, t)
	if !p.specialize(&c, r, t) {
		if c.wgmma && !num.IsPow2(c.tile[modeM]) { // which only consumers can share out
			r.option.M, r.option.Waves = baseTile, usualConsumers*p.chip.WarpGroupWaves
			return p.fitConfig(r, t)
		}
		p.fitStages(&c, r, t)
	}
	if p.hasCostModel() {
		c.pingPong, c.reads = p.suitsPingPong(c), p.readOrder(c, t)
	} else if p.suitsReadingAhead(c, t) {
		c.reads = acrossSteps
	}
	return c
}

// request takes the tile config that a tuner has picked, or else the heuristic's.
func (p Problem) request(t traits) request {
	if option, picked := p.pickedTile(t); picked {
		return request{option: option, exact: true, picked: true}
	}
	return p.modelledRequest(t)
}

// modelledRequest takes the tile config of the cost model, or where there is none, of the rules of thumb.
func (p Problem) modelledRequest(t traits) request {
	switch m := p.model(t).(type) {
	case costModel:
		return request{option: m.bestTile(), exact: true}
	case fmaModel:
		return request{option: fastest(m, 1).option, exact: true}
	case wgmmaModel:
		option := fastest(m, 1).option
		option.Multicast = option.Multicast || m.isHelpedByMulticast(option)
		if m.isHelpedByLongerSteps(option) {
			option.K *= 2
		}
		return request{option: option, exact: true}
	}
	if p.usesWGMMA() {
		return request{option: p.defaultWGMMATile(t)}
	}
	return request{option: p.defaultTile(t)}
}

// fitTile shrinks the output tile to the problem, and unless it is exact, until there is one for most compute units.
func (p Problem) fitTile(r request, least layout.Coord, gemms int) layout.Coord {
	const smallSide = 64
	if p.node.Tile != nil {
		return *p.node.Tile
	}
	shape := layout.Coord{
		num.Clamp(num.CeilPow2(p.M()), least[modeM], r.option.M),
		num.Clamp(num.CeilPow2(p.N()), least[modeN], r.option.N/gemms),
	}
	for !r.exact && p.tileCount(shape) < p.chip.ComputeUnits*3/4 && slices.Max(shape[:]) > smallSide {
		longer := slices.Index(shape[:], slices.Max(shape[:]))
		shape[longer] /= 2
	}
	return shape
}

// mostWavesAlongOddM keeps the subtiles of an epilogue small, where they are one atom of each wave tall.
const mostWavesAlongOddM = 2

// spreadWaves doubles the waves along whichever of M and N leaves each wave more to do.
func spreadWaves(shape, least layout.Coord, count, gemms int) layout.Coord {
	waves := layout.Coord{1, 1}
	for waves.Area() < count {
		each := layout.Coord{shape[modeM] / waves[modeM], shape[modeN] / waves[modeN]}
		canSplitM, canSplitN := each[modeM]%(2*least[modeM]) == 0, each[modeN]%(2*least[modeN]) == 0
		if !num.IsPow2(shape[modeM]) && waves[modeM] == mostWavesAlongOddM {
			canSplitM = false
		}
		widerThanTall := each[modeN]*gemms*least[modeM] > each[modeM]*least[modeN]
		switch {
		case canSplitN && (!canSplitM || widerThanTall):
			waves[modeN] *= 2
		case canSplitM:
			waves[modeM] *= 2
		default:
			return waves
		}
	}
	return waves
}

func (p Problem) stageBytes(c *config, t traits) int {
	// A copy may round a number of rows that is no power of two up to one.
	return num.CeilPow2(c.tile[modeM])*p.rowBytes(tile.A, c.tileK) +
		p.tilesOfB(t)*num.CeilPow2(c.tile[modeN])*p.rowBytes(tile.B, c.tileK)
}

// rowBytes returns what so many elements along K of one operand take, with any scales.
func (p Problem) rowBytes(side, k int) int {
	if scaling := p.atom.Scaling; scaling != nil {
		return k*scaling.Elements[side].Bits()/8 + k/target.ScaleBlock
	}
	return k * p.atom.TypeA.Size()
}

// leastStages returns 1 if that is requested and every tile can wait in registers for the stage to be free, and else 2.
func leastStages(r request, t traits) int {
	if r.option.Stages == 1 && !t.anyAsync {
		return 1
	}
	return 2
}

func (p Problem) longestTileK() int {
	if p.hasBlockScales() {
		return p.node.Run
	}
	return mostTileK
}

// fitTileK shortens the K tile until the fewest stages fit in shared memory, and a tile on its way there fits in
// registers.
func (p Problem) fitTileK(c *config, r request, t traits) {
	const (
		leastK = 4
		// So many elements of an operand may be on their way through one thread's registers. wgmma needs none for
		// fragments.
		elementsInFlight, wgmmaElementsInFlight = 16, 32
	)
	inFlight := elementsInFlight * c.waves.Area() * p.chip.WaveSize
	if c.wgmma {
		inFlight = wgmmaElementsInFlight * c.waves.Area() * p.chip.WaveSize
	}
	limitedByRegisters := !r.exact && !t.async && !p.chip.IsCPU()
	c.tileK = num.Clamp(num.CeilPow2(p.K()), max(c.fragmentK, min(r.option.K, leastK)), r.option.K)
	c.tileK = min(c.tileK, p.longestTileK())
	for c.tileK > c.fragmentK {
		fitsRegisters := !limitedByRegisters || slices.Max(c.tile[:])*c.tileK <= inFlight
		if fitsRegisters && leastStages(r, t)*p.stageBytes(c, t) <= p.chip.SharedBytes {
			return
		}
		c.tileK /= 2
	}
}

// fewestSpecializedStages let the producer fill one while wgmma still reads the one before the current.
const fewestSpecializedStages = 3

// roomForStages returns the shared memory that a warp-specialised kernel has for them.
func (p Problem) roomForStages() int {
	const barrierBytes = 1 << 10
	return p.chip.SharedBytes - consumersStagingBytes - barrierBytes
}

// isTransposed reports whether a warp-specialised kernel with tiles of so many rows is: see [config].
func (p Problem) isTransposed(rows int) bool { return rows%p.wgmmaRows() != 0 }

// consumers returns how many warp groups a warp-specialised kernel has for so many rows of wgmma's A.
func (p Problem) consumers(rows int) int {
	if num.IsPow2(rows) {
		return usualConsumers
	}
	return rows / p.wgmmaRows()
}

// specialize makes the kernel warp-specialised if that is requested and possible, and reports whether it has.
func (p Problem) specialize(c *config, r request, t traits) bool {
	const shallowStages = 8
	room := p.roomForStages()
	if !t.canSpecialize || r.option.Specialization == tunable.Unspecialized ||
		fewestSpecializedStages*p.stageBytes(c, t) > room {
		return false
	}
	stages := r.option.Stages
	if t.narrowCopies && c.tileK == r.option.K {
		// The producer keeps an address in registers for each of its copies, so it gets more and shorter stages.
		c.tileK, stages = c.tileK/2, shallowStages
	}
	c.specialization, c.stages = r.option.Specialization, min(room/p.stageBytes(c, t), stages)
	c.transposed = p.isTransposed(c.tile[modeM])
	if c.tile[c.wgmmaMode()] == p.wgmmaRows() { // too few rows for two consumers
		c.specialization = tunable.PingPong
	}
	c.consumers = p.consumers(c.tile[c.wgmmaMode()])
	c.multicast = r.option.Multicast && p.chip.ComputeUnits >= clusterSize && p.M() > c.tile[modeM]
	return true
}

func (p Problem) fitStages(c *config, r request, t traits) {
	const smallTileStages, stagesToOverlapWGMMA = 6, 4
	if p.chip.IsCPU() {
		c.fragmentK = c.tileK
	}
	stages := r.option.Stages
	if !r.exact && c.wgmma && t.async && c.tile == (layout.Coord{p.wgmmaRows(), p.wgmmaRows()}) {
		stages = smallTileStages // there are few workgroups, so each must keep more loads in flight
	}
	c.stages = num.Clamp(p.chip.SharedBytes/p.stageBytes(c, t), leastStages(r, t), stages)
	if c.wgmma && !c.promotes && c.stages >= stagesToOverlapWGMMA {
		c.wgmmaInFlight = 1
	}
}
