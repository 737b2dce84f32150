package gemm

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
)

// This file lists the tiles that [wgmmaModel] chooses from. They are many, so that for most sizes one of them fills the
// last round of compute units.

// Up to shortK, storing the result takes most of a GEMM's time.
const shortK = 256

// widthStep is that of a warp-specialised kernel's tiles.
const widthStep = 16

// wgmmaCandidates are for halves. Each has the most stages that are of use.
var wgmmaCandidates = slices.Concat(
	specializedTiles(tunable.Cooperative, 128, 8, 256),
	specializedTiles(tunable.Cooperative, 192, 12, 192),
	specializedTiles(tunable.Cooperative, 256, 8, 160),
	specializedTiles(tunable.PingPong, 64, 4, 256),
	specializedTiles(tunable.PingPong, 128, 8, 160),
	specializedTiles(tunable.PingPong, 256, 8, 64),
	unspecializedTiles,
	transposedTiles(),
)

var unspecializedTiles = []tunable.Option{
	{M: 128, N: 256, K: 64, Waves: 8, Stages: 4},
	{M: 128, N: 128, K: 64, Waves: 8, Stages: 3},
	{M: 128, N: 64, K: 64, Waves: 4, Stages: 4},
	{M: 64, N: 128, K: 64, Waves: 4, Stages: 4},
	{M: 64, N: 64, K: 64, Waves: 4, Stages: 6},
	{M: 64, N: 64, K: 64, Waves: 4, Stages: 4},
	{M: 64, N: 32, K: 64, Waves: 4, Stages: 8},
}

// specializedTiles lists those of so many rows, from the widest whose accumulators fit in registers.
func specializedTiles(s tunable.Specialization, rows, waves, widest int) (all []tunable.Option) {
	const narrowest = 64
	for width := widest; width >= narrowest; width -= widthStep {
		all = append(all, tunable.Option{M: rows, N: width, K: 64, Waves: waves, Stages: mostStages, Specialization: s})
	}
	return all
}

// transposedTiles lists the cooperative tiles whose rows are no multiple of wgmma's.
func transposedTiles() (all []tunable.Option) {
	const instructionRows = 64
	for _, o := range slices.Concat(
		specializedTiles(tunable.Cooperative, 128, 8, 256), specializedTiles(tunable.Cooperative, 192, 12, 192),
		specializedTiles(tunable.Cooperative, 256, 8, 144),
	) {
		if o.N%instructionRows != 0 {
			o.M, o.N = o.N, o.M
			all = append(all, o)
		}
	}
	return all
}

// options lists the candidates that the kernel can have, and that are not much larger than the problem.
func (model wgmmaModel) options() (all []tunable.Option) {
	p, t := model.problem, model.traits
	if t.converts {
		return p.convertingOptions(t)
	}
	for _, o := range wgmmaCandidates {
		if !model.suitsSize(o) || !model.suitsKernel(o) {
			continue
		}
		o.K = p.wgmmaK()
		if o.Specialization != tunable.Unspecialized {
			o.Stages = min(o.Stages, p.roomForStages()/((o.M+o.N*p.halo.taps())*wgmmaLineBytes))
		}
		all = append(all, o)
		if model.mayMulticast(o) {
			o.Multicast = true
			all = append(all, o)
		}
	}
	return all
}

// suitsSize leaves out a tile that is much too large, or whose odd side does not repay itself.
func (model wgmmaModel) suitsSize(o tunable.Option) bool {
	const panelColumns, leastColumns = 64, 32
	p, t := model.problem, model.traits
	width := o.N / t.gemms
	switch {
	case o.M > max(num.CeilPow2(p.M()), p.wgmmaRows()), width < leastColumns,
		width > max(num.CeilPow2(p.N()), panelColumns):
		return false
	case !num.IsPow2(o.M) && model.wantsUsualTiles():
		return false
	case p.isTransposed(o.M):
		return t.gemms == 1 && p.halo.taps() == 1 && p.atom.TypeA == p.atom.TypeB && model.suitsOddSide(modeM, o.M)
	}
	return num.IsPow2(width) || !t.powerOfTwoN && model.suitsOddSide(modeN, width)
}

// wantsUsualTiles reports whether a kernel serves many sizes, of which finer tiles would fit only one, or spends its
// time on stores, which they would cut up.
func (model wgmmaModel) wantsUsualTiles() bool {
	p := model.problem
	return !p.space.Size(modeM).IsConst() || p.K()*p.halo.taps() <= shortK
}

// suitsOddSide reports whether TMA can bring just so many rows of an operand, and a shorter side would take more tiles.
func (model wgmmaModel) suitsOddSide(side, length int) bool {
	p, step := model.problem, widthStep
	if !p.liesAlongK(side) || model.wantsUsualTiles() {
		step *= 2
	}
	size := p.typical[side]
	return !p.threadsGather(side) && length%step == 0 &&
		(length%p.wgmmaRows() == 0 || num.CeilDiv(size, length) < num.CeilDiv(size, length-step))
}

func (model wgmmaModel) suitsKernel(o tunable.Option) bool {
	p, t := model.problem, model.traits
	if p.promotes() && (o.N > mostPromotedColumns || !num.IsPow2(o.M)) ||
		p.hasBlockScales() && o.M > baseTile { // whose scales would spill
		return false
	}
	// The producer keeps an address for each narrow copy, which leaves the consumers few registers.
	needsPingPong := t.narrowCopies && t.canSpecialize && !t.isSmallSubkernel
	if o.Specialization == tunable.Unspecialized {
		fitsLaunch := !t.isSmallSubkernel || o.Waves == p.chip.WarpGroupWaves
		return fitsLaunch && !t.hasShare && !needsPingPong && p.halo.taps() == 1
	}
	isPingPong, threadsCopy := o.Specialization == tunable.PingPong, p.threadsGather(modeM) || p.threadsGather(modeN)
	stage := config{tile: layout.Coord{o.M, o.N / t.gemms}, tileK: p.wgmmaK()}
	switch {
	case !t.canSpecialize, t.isSmallSubkernel, fewestSpecializedStages*p.stageBytes(&stage, t) > p.roomForStages():
		return false
	case !num.IsPow2(o.M) && (t.hasShare || threadsCopy):
		return false
	case (threadsCopy || t.narrowCopies || model.wantsUsualTiles()) && p.accumulatorsPerThread(o) > usualAccumulators:
		return false
	case needsPingPong:
		return isPingPong && o.M >= min(p.M(), baseTile) && o.M <= baseTile
	}
	// Ping-pong consumers write the parts of a cache line far apart in time, which counts where stores are all.
	return !isPingPong || !model.cutsLines(baseTile) || p.K() > shortK
}

// A thread has room for so many accumulators beside any producer, and if the consumers are three.
const usualAccumulators, mostAccumulatorsOfThree = 128, 96

// accumulatorsPerThread returns those of a tile config that is legal otherwise.
func (p Problem) accumulatorsPerThread(o tunable.Option) int {
	var waves int // that hold one tile
	switch o.Specialization {
	case tunable.PingPong:
		waves = p.chip.WarpGroupWaves
	case tunable.Cooperative:
		waves = max(o.Waves, usualConsumers*p.chip.WarpGroupWaves)
	default:
		waves = min(o.Waves, o.M/p.atom.M)
	}
	return o.M * o.N / (waves * p.chip.WaveSize)
}

// suitsMulticast reports whether a tile config has a producer, and is large enough to gain.
func suitsMulticast(o tunable.Option) bool {
	return o.Specialization != tunable.Unspecialized && o.M*o.N >= baseTile*baseTile
}

// mayMulticast reports whether two workgroups, one above the other, can share each copy of B.
func (model wgmmaModel) mayMulticast(o tunable.Option) bool {
	p := model.problem
	return suitsMulticast(o) && !p.threadsGather(modeN) && !model.traits.hasShare && p.M() > o.M
}
