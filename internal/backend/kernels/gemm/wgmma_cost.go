package gemm

import (
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
)

// This file chooses tiles and split-K for wgmma, where both operands bypass registers. Its constants are in cycles, and
// are fitted to times on an H100: see docs/performance.md.
const (
	// A launch takes so long, and so much longer with warp specialisation and in clusters.
	wgmmaLaunchCycles, specializedLaunchCycles, clusterLaunchCycles = 8130, 1210, 1530
	// secondLaunchCycles are those of the kernel that adds up the splits, as it takes them within a model.
	// partialCycles come on top for each term.
	secondLaunchCycles, partialCycles = 1500, 0.00277
	memoryBytesPerCycle               = 1410

	// These make a K step. It takes so much for each accumulator, as if the tile had some more columns, and so many
	// times that if no other warp group multiplies while this one promotes its sums.
	mmaCycles, extraColumns, exposedPromotion = 0.0285, 3.4, 1.95
	// It takes so much for each byte that TMA brings as a box or as windows, and that threads gather.
	tmaCycles, im2colCycles, cpAsyncCycles = 0.00961, 0.0141, 0.0263
	// Threads that gather other pixels in every step take longer, and longer still in a producer.
	newPixelsCycles, producersNewPixelsCycles = 0.0472, 0.0593
	// l2Cycles are for each byte that leaves L2, while all compute units draw on it.
	l2Cycles = 0.017
	// Converting narrow weights takes so much for each of their rows, and a latency in each of the kernel's steps.
	conversionCycles, conversionLatency = 2.5, 430
	// A line of a tile takes so much more if it lies in two cache lines, and so many times as long if it is half a one.
	straddlingCost, narrowPanels = 1.45, 2.0
	// Multicast leaves this share of B's time, but the workgroups wait for each other.
	multicastShare, multicastCycles = 0.642, 99
	// A step also waits for its loads, for less if more are in flight, and without specialisation at a barrier.
	stepLatency, stepBarrier = 1040, 224

	// An epilogue takes so much for each accumulator, and more for each instruction on one, to load a residual, and to
	// store a split's float.
	accumulatorCycles, instructionCycles, residualCycles, floatCycles = 0.0663, 0.0113, 0.173, 0.0696
	// It takes so much longer in a lone warp group, where the accumulators leave it few registers, and where they are
	// transposed. The last is not fitted.
	loneWarpGroup, fewRegisters, transposing = 1.31, 1.61, 1.8
	// These shares of it are not hidden by another workgroup's mainloop, or the other ping-pong consumer's.
	exposedBesideWorkgroup, exposedInPingPong = 0.646, 0.931
	// refillCycles pass from the end of a workgroup to the first product of the next.
	refillCycles = 2440
)

// costlyEpilogue is in instructions for one accumulator, and is reached by a GELU.
const costlyEpilogue = 16

type wgmmaModel struct {
	problem Problem
	traits  traits
}

func (model wgmmaModel) cycles(o tunable.Option, splits int) float64 {
	p, t := model.problem, model.traits
	shape := layout.Coord{o.M, min(o.N/t.gemms, num.CeilPow2(p.N()))}
	tiles := p.tileCount(shape)
	if down := num.CeilDiv(p.M(), o.M-p.halo.rows()); o.Multicast {
		tiles = tiles / down * num.RoundUp(down, clusterSize)
	}
	tilesEach := num.CeilDiv(tiles*splits, p.chip.ComputeUnits)
	steps := num.CeilDiv(num.CeilDiv(p.K(), splits), o.K)
	atOnce := 1 // of the option's steps, that the kernel takes
	if t.converts {
		c := p.convertingConfig(o, t)
		atOnce, o.Stages = c.tileK/o.K, c.stages
	}
	steps = num.RoundUp(steps, atOnce)
	resident := model.residentWorkgroups(o, steps)
	together := min(resident, tilesEach)
	mainloop := float64(steps) * model.stepCycles(o, shape, atOnce, together, p.chip.Fill(tiles*splits))
	epilogue := model.epilogueCycles(shape, splits) * model.epilogueSlowdown(o, together)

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
	} else {
		busy += specializedLaunchCycles + float64(num.Bit(o.Multicast))*clusterLaunchCycles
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

// stepCycles returns what a compute unit takes for one K step of one of so many workgroups that share it, while a
// share of all compute units is busy. The kernel takes so many steps at once, which share their latencies.
func (model wgmmaModel) stepCycles(o tunable.Option, shape layout.Coord, atOnce, together int, fill float64) float64 {
	const (
		stagesInUse  = 2  // one is being read, and the last wgmma on another may still run
		leastColumns = 64 // with fewer, wgmma waits for its A
	)
	tilesOfB := model.problem.tilesOfB(model.traits)
	rowsOfA := shape[modeM]
	if model.problem.liesAlongK(tile.A) { // see [pipeline.Config.LiveRows]
		rowsOfA = min(rowsOfA, model.problem.space.Size(modeM).Most())
	}
	loads := float64(rowsOfA*wgmmaLineBytes) * model.byteCycles(o, tile.A, shape[modeM])
	loads += float64(tilesOfB*shape[modeN]*wgmmaLineBytes) * model.byteCycles(o, tile.B, shape[modeN])
	rowsFromL2 := rowsOfA + tilesOfB*shape[modeN]/(1+num.Bit(o.Multicast || model.traits.converts))
	loads = overlapped(loads, float64(rowsFromL2*wgmmaLineBytes)*l2Cycles*fill)
	rows, columns := shape[modeM], shape[modeN]
	if !model.traits.converts && model.problem.isTransposed(o.M) {
		rows, columns = columns, rows
	}
	products := float64(tilesOfB*rows) * (float64(max(columns, leastColumns)) + extraColumns) * mmaCycles
	if model.problem.promotes() && model.isLoneWarpGroup(o, together) {
		products *= exposedPromotion
	} else if model.traits.converts {
		conversion := float64(tilesOfB*shape[modeN])*conversionCycles + conversionLatency/float64(atOnce)
		products = overlapped(products, conversion)
	}
	waiting := stepLatency / float64(atOnce*max(o.Stages-stagesInUse, 1))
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
	case p.threadsGather(side) && alongK:
		return cpAsyncCycles
	case p.threadsGather(side) && o.Specialization == tunable.Unspecialized:
		return newPixelsCycles
	case p.threadsGather(side):
		return producersNewPixelsCycles
	case p.isIm2col(side):
		cycles = im2colCycles
	}
	if side == tile.B && o.Multicast {
		cycles *= multicastShare
	}
	slowdown := 1 + straddlingCost*access.StraddlingShare()
	if !alongK && rows%p.wgmmaK() != 0 {
		slowdown = max(slowdown, narrowPanels)
	}
	return cycles * slowdown
}

func (model wgmmaModel) epilogueCycles(shape layout.Coord, splits int) float64 {
	const subtileColumns = 64
	t := model.traits
	each := float64(t.gemms) * accumulatorCycles
	if splits > 1 {
		each += floatCycles
	} else {
		each += float64(t.epilogueCost-stagingCost) * instructionCycles
		each += float64(num.Bit(t.epilogueLoadsResidual)) * residualCycles
	}
	return each * float64(shape[modeM]*num.RoundUp(shape[modeN], min(shape[modeN], subtileColumns)))
}

func (model wgmmaModel) epilogueSlowdown(o tunable.Option, together int) float64 {
	p, t, slowdown := model.problem, model.traits, 1.0
	if model.isLoneWarpGroup(o, together) {
		slowdown *= loneWarpGroup
	}
	if t.converts { // whose tiles are all alike in the rest
		return slowdown
	}
	accumulators, hasThreeConsumers := p.accumulatorsPerThread(o), !num.IsPow2(o.Waves)
	if accumulators > usualAccumulators ||
		hasThreeConsumers && accumulators == mostAccumulatorsOfThree && t.epilogueCost >= costlyEpilogue {
		slowdown *= fewRegisters
	}
	if p.isTransposed(o.M) {
		slowdown *= transposing
	}
	return slowdown
}

// bytes returns what must cross from memory or to it.
func (model wgmmaModel) bytes(shape layout.Coord) float64 {
	const resultBytes, cutLineColumns = 2, 6
	p, t := model.problem, model.traits
	results := float64(p.M()) * float64(p.N()*resultBytes*(1+num.Bit(t.epilogueLoadsResidual)))
	if model.cutsLines(shape[modeN]) {
		results *= 1 + cutLineColumns/float64(shape[modeN])
	}
	return p.operandBytes(t) + float64(p.Batch())*results
}

// cutsLines reports whether two tiles of that width write the parts of one cache line.
func (model wgmmaModel) cutsLines(width int) bool {
	const lineColumns = 64
	return (model.problem.N()%lineColumns != 0 || width%lineColumns != 0) && model.problem.N() > width
}

// isHelpedByMulticast reports whether a ping-pong kernel has so many tiles, with so little to multiply for what they
// store, that L2 limits it. The model's term for L2 leaves out the stores.
func (model wgmmaModel) isHelpedByMulticast(o tunable.Option) bool {
	const leastRounds = 8
	p, t := model.problem, model.traits
	isShort := p.K() <= 2*shortK || p.K() <= 4*shortK && t.epilogueCost >= costlyEpilogue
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
