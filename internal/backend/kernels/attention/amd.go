package attention

import (
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
)

// This file chooses tiles for AMD's matrix cores. A wave reads all of K and V from the LDS, so the more rows it has,
// the fewer reads each matrix instruction costs. The more waves share a tile, the fewer loads and stores. The largest
// tile is taken that keeps Q in registers, prefetches, and leaves two waves on each SIMD.

const (
	wantedWavesPerSIMD = 2
	simds              = 4 // in a [target.Occupancy]
	// spareRegisters are for LDS addresses, row statistics and the like.
	spareRegisters = 28
)

func isAMDMatrixCore(chip *target.Chip, atom *target.Atom) bool {
	return chip.Dialect == target.AMD && !atom.IsFMA() && atom.PackedDot == nil
}

func (s *scores) hasAMDMatrixCores() bool { return isAMDMatrixCore(s.g.Chip, s.atom) }

func (s *scores) amdSizes() []tileSize {
	if !s.hasAMDMatrixCores() {
		return nil
	}
	const smallHeadDim = 64
	var sizes []tileSize
	if s.problem.isForward() && s.problem.anchors[0].LastDim().Int() <= smallHeadDim {
		sizes = append(sizes, tileSize{2, 128, 8}) // so that the work for each row and step weighs no more
	}
	sizes = append(sizes, tileSize{2, 64, 8}, tileSize{2, 64, 4})
	if !s.problem.isForward() { // where two rows of atoms share the work on each column's statistics
		sizes = append(sizes, tileSize{2, 32, 8})
	}
	return append(sizes, []tileSize{{1, 64, 8}, {1, 64, 4}, {1, 32, 8}, {1, 32, 4}, {1, 16, 8}, {1, 16, 4}}...)
}

// amdRegisterBudget returns how many registers of each thread the tiles may take.
func (s *scores) amdRegisterBudget() int {
	const gatherRegisters = 20 // RDNA 3 holds each P twice over, for the two halves of a wave
	budget := s.g.WaveRegisters - spareRegisters
	if s.atom.A.Lane[len(s.atom.A.Lane)-1] == (layout.Coord{}) {
		budget -= gatherRegisters
	}
	return budget
}

// amdExtraRegisters counts one K block of fragments, and the values that have one element for each column of the
// scores, such as the statistics in the kernel for dK and dV.
func (s *scores) amdExtraRegisters(c tunable.Option, mma tile.TiledMMA) int {
	registers := mma.Operands[tile.B].Regs() * s.atom.TypeA.Size() / registerBytes
	if c.Q != tunable.InRegisters {
		registers += mma.Operands[tile.A].Regs() * s.atom.TypeA.Size() / registerBytes
	}
	// The elementwise work of a backward pass holds more at once, and a P of floats is as large as the scores.
	if !s.problem.isForward() || s.atom.TypeA.Size() == registerBytes {
		registers += mma.C.Regs()
	}
	// The swizzle gives each vector along a row of K its own address, up to a whole row of banks.
	const mostAddresses = 8
	for _, b := range s.streams {
		oneRow := mma.OperandUpTo(tile.B, s.paddedHeadDim(b.Value)).Without(rows, 1, math.MaxInt)
		registers += min(oneRow.Regs()*b.Type.Size()/tile.VectorBytes, mostAddresses)
	}
	columnsHeld := mma.C.Without(rows, 1, math.MaxInt).Regs()
	for _, n := range s.g.Nodes {
		if n.Op == ir.OpView && slices.Equal(n.Dims, s.space.Dims) &&
			s.g.Locality.Step(n, s.space.Modes[rows]) == 0 && s.g.Locality.Step(n, s.space.Modes[columns]) > 0 {
			registers += columnsHeld
		}
	}
	return registers
}

func (s *scores) suitsAMD(c tunable.Option) bool {
	chip, u := s.g.Chip, s.usage(c)
	if u.registers > s.amdRegisterBudget() || u.sharedBytes > chip.SharedBytes {
		return false
	}
	if c.Q != tunable.InRegisters { // one of the last resorts
		return u.registers <= s.amdRegisterBudget()-spareRegisters
	}
	// One wave on each SIMD must do where a workgroup has a single wave, as in decoding.
	wanted := num.Clamp(c.Waves, 1, wantedWavesPerSIMD) * simds
	resident := chip.ResidentWorkgroups(u.registers+spareRegisters, u.sharedBytes, c.Waves) * c.Waves
	wantsCopies := slices.ContainsFunc(s.streams, s.wantsTransposedCopy)
	return u.lookahead > 0 && resident >= wanted && u.transposedCopies == wantsCopies
}

// minWavesPerSIMD returns [kernel.Kernel.MinWavesPerSIMD].
func (s *scores) minWavesPerSIMD() int {
	if !s.hasAMDMatrixCores() || !s.g.Chip.HasOptionalAGPRs() || s.usage(s.config).registers > s.amdRegisterBudget() {
		return 0
	}
	return wantedWavesPerSIMD
}

// interleave spreads the reads of K or V among the matrix instructions, a few ahead of their use.
func (s *scores) interleave(reads, mmas int) {
	const readsAhead = 4
	if s.hasAMDMatrixCores() && s.config.Q == tunable.InRegisters {
		s.g.Interleave(readsAhead, reads, mmas)
	}
}
