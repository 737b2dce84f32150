package gemm

import (
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
)

// This file chooses tiles and split-K for wgmma, where both operands bypass registers. Its constants are in cycles, and
// are fitted to times on an H100: see docs/performance.md.
const (
	wgmmaLaunchCycles = 7300
	// secondLaunchCycles are those of the kernel that adds up the splits, and partialCycles come on top for each term.
	secondLaunchCycles, partialCycles = 1540, 0.0018
	memoryBytesPerCycle               = 1190

	// These make a K step. It takes so much for each accumulator, and so many times that if no other warp group
	// multiplies while this one promotes its sums.
	mmaCycles, exposedPromotion = 0.0233, 1.9
	// It takes so much for each byte that TMA brings as a box or as windows, and that threads gather. A
	// producer that gathers other pixels in every step takes longer.
	tmaCycles, im2colCycles, cpAsyncCycles, newPixelsCycles = 0.0152, 0.0205, 0.0231, 0.05
	// conversionCycles are for a row of narrow weights.
	conversionCycles = 2.5
	// A line of a tile takes so much more if it lies in two cache lines, and so many times as long if it is half a one.
	straddlingCost, narrowPanels = 0.87, 1.2
	// Multicast leaves this share of B's time, but the workgroups wait for each other.
	multicastShare, multicastCycles = 0.54, 113
	// A step also waits for its loads, for less if more are in flight, and without specialisation at a barrier.
	stepLatency, stepBarrier = 640, 280
	// Threads that gather windows take so long to turn to another tile.
	gatherSetupCycles = 150

	// An epilogue takes so much for each accumulator, for each instruction on one, and to load a residual.
	accumulatorCycles, instructionCycles, residualCycles = 0.105, 0.0046, 0.142
	// It takes so much longer in a lone warp group.
	loneWarpGroup = 1.45
	// These shares of it are not hidden by another workgroup's mainloop, or the other ping-pong consumer's.
	exposedBesideWorkgroup, exposedInPingPong = 0.69, 0.78
	// refillCycles pass from the end of a workgroup to the first product of the next.
	refillCycles = 1220
)

// wgmmaCandidates are the tile configs that were the fastest on some shapes, for halves.
var wgmmaCandidates = []tunable.Option{
	{M: 128, N: 256, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
	{M: 256, N: 128, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
	{M: 128, N: 192, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
	{M: 128, N: 160, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
	{M: 128, N: 128, K: 64, Waves: 8, Stages: 6, Specialization: tunable.Cooperative},
	{M: 256, N: 64, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
	{M: 256, N: 64, K: 64, Waves: 8, Stages: 4, Specialization: tunable.PingPong},
	{M: 128, N: 128, K: 64, Waves: 8, Stages: 6, Specialization: tunable.PingPong},
	{M: 128, N: 96, K: 64, Waves: 8, Stages: 6, Specialization: tunable.PingPong},
	{M: 128, N: 64, K: 64, Waves: 8, Stages: 8, Specialization: tunable.PingPong},
	{M: 64, N: 128, K: 64, Waves: 4, Stages: 8, Specialization: tunable.PingPong},
	{M: 64, N: 64, K: 64, Waves: 4, Stages: 8, Specialization: tunable.PingPong},
	{M: 128, N: 256, K: 64, Waves: 8, Stages: 4},
	{M: 128, N: 128, K: 64, Waves: 8, Stages: 3},
	{M: 128, N: 64, K: 64, Waves: 4, Stages: 4},
	{M: 64, N: 128, K: 64, Waves: 4, Stages: 4},
	{M: 64, N: 64, K: 64, Waves: 4, Stages: 6},
	{M: 64, N: 64, K: 64, Waves: 4, Stages: 4},
	{M: 64, N: 32, K: 64, Waves: 4, Stages: 8},
}

type wgmmaModel struct {
	problem Problem
	traits  traits
}

// options lists the candidates that the kernel can have, and that are not much larger than the problem.
func (model wgmmaModel) options() (all []tunable.Option) {
	const panelColumns, leastColumns, shortK = 64, 32, 256
	p, t := model.problem, model.traits
	if t.converts {
		return p.convertingOptions(t)
	}
	// The producer keeps an address for each narrow copy, which leaves the consumers few registers.
	needsPingPong := t.narrowCopies && t.canSpecialize && !t.isSmallSubkernel
	for _, o := range wgmmaCandidates {
		width, isSpecialized := o.N/t.gemms, o.Specialization != tunable.Unspecialized
		isPingPong := o.Specialization == tunable.PingPong
		switch {
		case isSpecialized && !t.canSpecialize, o.M > max(num.CeilPow2(p.M()), p.wgmmaRows()):
		case t.hasShare && !isSpecialized:
		case width < leastColumns, width > max(num.CeilPow2(p.N()), panelColumns):
		case t.isSmallSubkernel && (isSpecialized || o.Waves > p.chip.WarpGroupWaves):
		case p.promotes() && o.N > mostPromotedColumns,
			p.hasBlockScales() && o.M > baseTile: // whose scales would spill
		// TMA must be able to bring just the columns that are used.
		case !num.IsPow2(width) && (t.powerOfTwoN || p.threadsGather(modeN) || width%leastColumns != 0):
		case needsPingPong && (!isPingPong || o.M < min(p.M(), baseTile) || o.M > baseTile):
		// Ping-pong consumers write the parts of a cache line far apart in time, which counts where stores are all.
		case isPingPong && !needsPingPong && model.cutsLines(baseTile) && p.K() <= shortK:
		default:
			o.K = p.wgmmaK()
			all = append(all, o)
			if model.mayMulticast(o) {
				o.Multicast = true
				all = append(all, o)
			}
		}
	}
	return all
}

// overlapped returns the time of two kinds of work that hide each other in part.
func overlapped(a, b float64) float64 { return math.Cbrt(a*a*a + b*b*b) }

func (model wgmmaModel) cycles(o tunable.Option, splits int) float64 {
	p, t := model.problem, model.traits
	shape := layout.Coord{o.M, min(o.N/t.gemms, num.CeilPow2(p.N()))}
	tilesEach := num.CeilDiv(p.tileCount(shape)*splits, p.chip.ComputeUnits)
	steps := num.CeilDiv(num.CeilDiv(p.K(), splits), o.K)
	resident := model.residentWorkgroups(o, steps)
	together := min(resident, tilesEach)
	mainloop := float64(steps) * model.stepCycles(o, shape, together)
	if p.threadsGather(modeM) {
		mainloop += gatherSetupCycles
	}
	epilogue := model.epilogueCycles(shape, splits)
	if model.isLoneWarpGroup(o, together) {
		epilogue *= loneWarpGroup
	}

	var busy float64
	switch {
	case o.Specialization == tunable.PingPong:
		busy = mainloop + epilogue + float64(tilesEach-1)*overlapped(mainloop, exposedInPingPong*epilogue)
	case together > 1:
		busy = float64(tilesEach) * (mainloop + exposedBesideWorkgroup*epilogue)
	default:
		busy = float64(tilesEach) * (mainloop + epilogue)
	}
	if o.Specialization == tunable.Unspecialized {
		busy += float64(num.CeilDiv(tilesEach, resident)-1) * refillCycles
	}
	cycles := wgmmaLaunchCycles + overlapped(busy, model.bytes(shape)/memoryBytesPerCycle)
	if splits > 1 {
		cycles += secondLaunchCycles + partialCycles*float64(splits*p.Batch())*float64(p.M()*p.N())
	}
	return cycles
}

func (model wgmmaModel) residentWorkgroups(o tunable.Option, steps int) int {
	const otherRegisters = 48
	if o.Specialization != tunable.Unspecialized {
		return 1
	}
	chip := model.problem.chip
	registers := o.M*o.N/(o.Waves*chip.WaveSize) + otherRegisters
	return max(chip.ResidentWorkgroups(registers, min(o.Stages, steps)*(o.M+o.N)*wgmmaLineBytes, o.Waves), 1)
}

// stepCycles returns what a compute unit takes for one K step of one of so many workgroups that share it.
func (model wgmmaModel) stepCycles(o tunable.Option, shape layout.Coord, together int) float64 {
	const stagesInUse = 2 // one is being read, and the last wgmma on another may still run
	loads := float64(shape[modeM]*wgmmaLineBytes) * model.byteCycles(o, tile.A, shape[modeM])
	loads += float64(model.traits.gemms*shape[modeN]*wgmmaLineBytes) * model.byteCycles(o, tile.B, shape[modeN])
	products := float64(model.traits.gemms*shape.Area()) * mmaCycles
	if model.problem.promotes() && model.isLoneWarpGroup(o, together) {
		products *= exposedPromotion
	} else if model.traits.converts {
		products = overlapped(products, float64(model.traits.gemms*shape[modeN])*conversionCycles)
	}
	waiting := stepLatency / float64(o.Stages-stagesInUse)
	if o.Specialization == tunable.Unspecialized {
		waiting += stepBarrier
	}
	return overlapped(overlapped(products, loads), waiting/float64(together)) +
		float64(num.Bit(o.Multicast))*multicastCycles
}

func (model wgmmaModel) isLoneWarpGroup(o tunable.Option, together int) bool {
	return o.Specialization == tunable.PingPong || together*o.Waves <= model.problem.chip.WarpGroupWaves
}

// byteCycles returns what one byte takes to reach shared memory, of an operand's tile with so many rows.
func (model wgmmaModel) byteCycles(o tunable.Option, side, rows int) float64 {
	p := model.problem
	access, cycles := p.Access(side), tmaCycles
	alongK := slices.Contains(p.KAxes(), access.FastestAxis)
	switch {
	case side == tile.B && model.traits.converts:
		return tmaCycles * float64(p.storedBits()) / float64(p.atom.TypeB.Bits())
	case p.threadsGather(side) && !alongK && o.Specialization != tunable.Unspecialized:
		return newPixelsCycles
	case p.threadsGather(side):
		return cpAsyncCycles
	case p.isIm2col(side):
		cycles = im2colCycles
	}
	if !alongK && rows%p.wgmmaK() != 0 {
		cycles *= narrowPanels
	}
	if side == tile.B && o.Multicast {
		cycles *= multicastShare
	}
	return cycles * (1 + straddlingCost*access.StraddlingShare())
}

func (model wgmmaModel) epilogueCycles(shape layout.Coord, splits int) float64 {
	const subtileColumns = 64
	t := model.traits
	each := float64(t.gemms)*accumulatorCycles + stagingCost*instructionCycles
	if splits == 1 {
		each += float64(t.epilogueCost-stagingCost) * instructionCycles
		each += float64(num.Bit(t.epilogueLoadsResidual)) * residualCycles
	}
	return each * float64(shape[modeM]*num.RoundUp(shape[modeN], min(shape[modeN], subtileColumns)))
}

// bytes returns what must cross from memory or to it.
func (model wgmmaModel) bytes(shape layout.Coord) float64 {
	const resultBytes, window, cutLineCost = 2, 9, 6
	p, t := model.problem, model.traits
	rows := [2]float64{float64(p.M()), float64(p.N() * t.gemms)}
	for side := range rows {
		if p.isIm2col(side) { // of which most comes from the caches
			rows[side] /= window
		}
	}
	if t.converts {
		rows[tile.B] *= float64(p.storedBits()) / float64(p.atom.TypeB.Bits())
	}
	operands := (rows[tile.A] + rows[tile.B]) * float64(p.K()*p.atom.TypeA.Size())
	results := float64(p.M()) * float64(p.N()*resultBytes*(1+num.Bit(t.epilogueLoadsResidual)))
	if model.cutsLines(shape[modeN]) {
		results *= 1 + cutLineCost/float64(shape[modeN])
	}
	return float64(p.Batch()) * (operands + results)
}

// cutsLines reports whether two tiles of that width write the parts of one cache line.
func (model wgmmaModel) cutsLines(width int) bool {
	const lineColumns = 64
	return model.problem.N()%lineColumns != 0 && model.problem.N() > width
}

// suitsMulticast reports whether a tile config has a producer, and is large enough to gain.
func suitsMulticast(o tunable.Option) bool {
	return o.Specialization != tunable.Unspecialized && o.M*o.N >= baseTile*baseTile
}

// mayMulticast reports whether two workgroups, one above the other, can share each copy of B.
func (model wgmmaModel) mayMulticast(o tunable.Option) bool {
	p := model.problem
	return suitsMulticast(o) && !p.threadsGather(modeN) && !model.traits.hasShare &&
		p.space.Size(modeM).CeilDiv(o.M).MultipleOf(clusterSize)
}

// isHelpedByMulticast reports whether a ping-pong kernel has so many tiles, with so little to multiply for what they
// store, that L2 limits it. The model has no term for that.
func (model wgmmaModel) isHelpedByMulticast(o tunable.Option) bool {
	const shortK, costlyEpilogue, leastRounds = 512, 16, 8
	p, t := model.problem, model.traits
	isShort := p.K() <= shortK || p.K() <= 2*shortK && t.epilogueCost >= costlyEpilogue
	return o.Specialization == tunable.PingPong && o.M == baseTile && !p.isIm2col(modeM) && isShort && !t.hasShare &&
		p.tileCount(layout.Coord{o.M, o.N / t.gemms}) >= leastRounds*p.chip.ComputeUnits
}

// isHelpedByLongerSteps reports whether a kernel only streams long rows of weights. Memory serves those faster two
// cache lines at a time.
func (model wgmmaModel) isHelpedByLongerSteps(o tunable.Option) bool {
	const longK = 1024
	p, t := model.problem, model.traits
	return p.M() <= p.wgmmaRows()/2 && p.K() >= longK && o.N <= baseTile && p.liesAlongK(tile.B) &&
		!p.promotes() && !t.converts && !t.narrowCopies && !t.isSmallSubkernel
}
