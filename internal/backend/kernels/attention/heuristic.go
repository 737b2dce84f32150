package attention

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/tunable"
	"hipdnn/target"
)

const (
	leastTileSide     = 16
	mostHeadDimSplits = 16
	registerBytes     = 4
)

// chooseConfig takes the tile config that a tuner has picked, or else the first candidate that fits.
func (s *scores) chooseConfig() tunable.Option {
	const mostOffered = 12
	candidates := s.candidates()
	var fitting []tunable.Option
	for _, c := range candidates {
		if s.isWorthTrying(c) && !slices.Contains(fitting, c) {
			fitting = append(fitting, c)
		}
		if len(fitting) > 0 && s.g.Choices == nil || len(fitting) > mostOffered {
			break
		}
	}
	if len(fitting) == 0 {
		fitting = candidates[len(candidates)-1:] // the smallest
	}
	if option, picked := s.g.Choices.Pick(s.describe(), fitting[1:], s.isLegal); picked {
		return option
	}
	return fitting[0]
}

func (s *scores) isWorthTrying(c tunable.Option) bool {
	if s.hasAMDMatrixCores() {
		return s.suitsAMD(c)
	}
	return s.fits(c, s.registerBudget(c))
}

// tileSize is a candidate's tile before it is fitted to the problem.
type tileSize struct {
	atomRows int // one above another, in each wave
	columns  int
	waves    int
}

// candidates lists tile configs, from the one that reads shared memory least to the one that needs least room.
func (s *scores) candidates() (all []tunable.Option) {
	if s.g.Chip.IsCPU() {
		return []tunable.Option{s.cpuConfig()}
	}
	add := func(size tileSize, c tunable.Option, places ...tunable.Residence) {
		if !s.fitTile(&c, size) {
			return
		}
		for _, place := range places {
			c.Q = place
			all = append(all, c)
		}
	}
	all = s.specializedConfigs()
	for _, size := range s.wgmmaSizes() {
		// Q is never in registers: NVRTC 13.0 may overwrite those of a wgmma operand that a loop keeps.
		add(size, tunable.Option{Stages: 2, HeadDimSplits: 1, WGMMA: true}, tunable.InSharedMemory)
	}
	for splits := 1; splits <= mostHeadDimSplits; splits *= 2 {
		for _, size := range s.amdSizes() {
			for stages := 2; stages >= 1; stages-- {
				add(size, tunable.Option{Stages: stages, HeadDimSplits: splits}, tunable.InRegisters)
			}
		}
		for _, size := range []tileSize{
			{2, 64, 4}, {2, 32, 4}, {1, 64, 4}, {1, 32, 8}, {1, 32, 4}, {1, 16, 8}, {1, 16, 4},
		} {
			if s.atom.IsFMA() && size.waves > 4 { // several small workgroups hide each other's barriers
				continue
			}
			add(size, tunable.Option{Stages: 2, HeadDimSplits: splits}, tunable.InRegisters, tunable.InSharedMemory)
		}
		add(tileSize{1, 16, 4}, tunable.Option{Stages: 1, HeadDimSplits: splits}, tunable.InSharedMemory,
			tunable.InGlobalMemory)
	}
	return all
}

// cpuConfig takes fewer columns only where wide heads would not fit otherwise.
func (s *scores) cpuConfig() tunable.Option {
	const mostRows, usualColumns = 32, 64
	c := tunable.Option{
		M:     num.Clamp(num.CeilPow2(s.space.Size(rows).Typical()), s.atom.M, mostRows),
		N:     max(2*s.leastColumns(), usualColumns),
		Waves: 1, Stages: 1, HeadDimSplits: 1, Q: tunable.InSharedMemory,
	}
	for c.N > s.leastColumns() && s.usage(c).sharedBytes > s.g.Chip.SharedBytes {
		c.N /= 2
	}
	return c
}

// fitTile sets a config's tile and waves from a size, shrunk to the problem. It reports whether that is worth trying.
func (s *scores) fitTile(c *tunable.Option, size tileSize) bool {
	const mostColumnsForOneWave = 32
	chip, paddedRows := s.g.Chip, num.CeilPow2(s.space.Size(rows).Typical())
	c.Waves = num.Clamp(paddedRows/s.atom.M, 1, min(size.waves, chip.MatrixWaves()))
	c.M = size.atomRows * c.Waves * s.atom.M
	c.N = num.Clamp(num.CeilPow2(s.space.Size(columns).Typical()), s.leastColumns(), size.columns)
	workgroups := s.space.Size(rows).CeilDiv(c.M).Times(s.space.Size(modeBatch))
	tooTall := size.atomRows > 1 && (c.M > paddedRows || workgroups.Typical() < chip.ComputeUnits)
	tooWide := c.Waves == 1 && size.columns > mostColumnsForOneWave
	tooFew := c.Waves*chip.WaveSize > chip.MaxThreads && workgroups.Typical() < chip.ComputeUnits*3/4
	return !tooTall && !tooWide && !tooFew
}

func (s *scores) canUseWGMMA() bool {
	return s.g.Chip.WarpGroupWaves > 0 && s.atom.TypeA.Size() == 2 && !s.problem.isBiasGradient()
}

// wgmmaSizes returns the sizes to try with wgmma, the best first, as tuning on an H100 has found them.
func (s *scores) wgmmaSizes() (sizes []tileSize) {
	const manyRowsPerComputeUnit = 512
	oneGroup, twoGroups := s.g.Chip.WarpGroupWaves, 2*s.g.Chip.WarpGroupWaves
	if !s.canUseWGMMA() || num.CeilPow2(s.space.Size(rows).Typical()) < oneGroup*s.atom.M {
		return nil
	}
	wide, tall := tileSize{1, 128, twoGroups}, tileSize{2, 64, oneGroup}
	length := s.space.Size(columns).Typical()
	if length > wide.columns/2 && length <= wide.columns { // one step does it all
		sizes = append(sizes, wide)
	}
	manyRows := s.space.Size(rows).Times(s.space.Size(modeBatch)).Typical() >=
		manyRowsPerComputeUnit*s.g.Chip.ComputeUnits
	if manyRows && s.problem.isForward() && len(s.scoreTensors()) == 0 {
		// With a mask, a wide tile takes so many registers that a compute unit holds only one workgroup.
		needsNoMask := len(s.maskBounds()) == 0 && s.space.Size(columns).MultipleOf(wide.columns) &&
			s.problem.anchors[0].Args[2].Op == ir.OpConst
		if s.problem.anchors[0].LastDim().Int() > smallHeadDim {
			sizes = append(sizes, tall)
		} else if needsNoMask {
			sizes = append(sizes, wide)
		}
	}
	// With heads this large, a compute unit has room for one workgroup only.
	if s.problem.anchors[0].LastDim().Int() > 128 || s.streams[0].Value.LastDim().Int() > 128 {
		sizes = append([]tileSize{{1, 64, twoGroups}}, sizes...)
	}
	return append(sizes,
		tileSize{1, 64, oneGroup}, tileSize{1, 32, oneGroup}, wide, tall, tileSize{1, 64, twoGroups},
		tileSize{1, 128, oneGroup})
}

// leastColumns returns the narrowest tile of scores, which is also the K of the PV GEMM.
func (s *scores) leastColumns() int {
	if s.atom.IsFMA() {
		return max(s.atom.N, s.atom.K, leastTileSide)
	}
	return max(s.atom.K, leastTileSide)
}

// outputWidth returns how many channels of an anchor's result one workgroup computes.
func (s *scores) outputWidth(anchor *ir.Node, c tunable.Option) int {
	return max(s.paddedHeadDim(valuesOf(anchor))/c.HeadDimSplits, s.atom.N, leastTileSide)
}

// scoreTensors returns the views of tensors in memory that have an element for every score, such as a bias.
func (s *scores) scoreTensors() (views []*ir.Node) {
	for _, n := range s.g.Nodes {
		if n.Op == ir.OpView && n.Args[0].Op == ir.OpLoad && slices.Equal(n.Dims, s.space.Dims) &&
			s.g.Locality.Step(n, s.space.Modes[rows]) > 0 && s.g.Locality.Step(n, s.space.Modes[columns]) > 0 {
			views = append(views, n)
		}
	}
	return views
}

// fits reports whether a config's tiles fit in shared memory, and by an estimate, in so many registers of each thread.
func (s *scores) fits(c tunable.Option, registerLimit int) bool {
	u := s.usage(c)
	return (c.Q != tunable.InRegisters || !s.atom.IsFMA()) && u.registers <= registerLimit &&
		u.sharedBytes <= s.g.Chip.SharedBytes
}

// registerBudget returns how many of a thread's registers the heuristic gives to tiles. Fragments and addresses take
// the rest.
func (s *scores) registerBudget(c tunable.Option) int {
	const wave32Budget, wave64Budget, ldmatrixBudget = 96, 128, 192
	chip, budget := s.g.Chip, wave32Budget
	switch {
	case chip.LdMatrix && !s.atom.IsFMA(): // fragments then take few registers, and few addresses
		budget = ldmatrixBudget
	case chip.WaveSize == 64:
		budget = wave64Budget
	}
	if c.Waves == 1 && s.atom.IsFMA() && chip.Dialect == target.AMD { // a lone wave also holds each tile on its way in
		budget /= 2
	}
	return budget
}
