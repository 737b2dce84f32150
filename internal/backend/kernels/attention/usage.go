package attention

import (
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/tunable"
	"hipdnn/target"
)

// usage is what a tile config takes of a compute unit, and the choices that follow from the room that is left.
type usage struct {
	registers   int // of each thread, for tiles; fragments and addresses come on top
	sharedBytes int
	lookahead   int // the steps by which loading leads
	// transposedCopies says that the streams which two GEMMs read along different axes are stored twice.
	transposedCopies bool
}

func (s *scores) usage(c tunable.Option) usage {
	u := s.residentUsage(c)
	u.lookahead = c.Stages - 1
	threads := c.Waves * s.g.Chip.WaveSize
	inFlight, copyBytes, anyAsync := 0, 0, false
	for _, b := range s.streams {
		elements, size := c.N*s.paddedHeadDim(b.Value), b.Type.Size()
		u.sharedBytes += c.Stages * elements * size
		anyAsync = anyAsync || b.Async
		if s.hasAMDMatrixCores() {
			inFlight += int(b.CopyRegisters * float64(elements/threads))
		} else if !b.Async {
			inFlight += elements * size / registerBytes / threads
		}
		if s.wantsTransposedCopy(b) {
			copyBytes += c.Stages * elements * size
		}
	}
	if copyBytes > 0 && u.sharedBytes+copyBytes <= s.g.Chip.SharedBytes {
		u.transposedCopies, u.sharedBytes = true, u.sharedBytes+copyBytes
	}
	if s.g.Chip.Dialect == target.AMD {
		// Loads are waited for within their step. With one stage, the next tile can wait in registers until it is free.
		u.lookahead = min(u.lookahead, 1)
		if s.hasAMDMatrixCores() && !anyAsync && u.registers+inFlight <= s.amdRegisterBudget() {
			u.lookahead = 1
		}
	}
	if u.lookahead > 0 {
		u.registers += inFlight
	}
	return u
}

// residentUsage counts all but the streams.
func (s *scores) residentUsage(c tunable.Option) (u usage) {
	size, threads, mma := s.atom.TypeA.Size(), c.Waves*s.g.Chip.WaveSize, s.qkMMA(c)
	for _, n := range s.problem.anchors { // the accumulators, and the exchange buffers
		width := c.N
		if !s.problem.isBiasGradient() {
			width = s.outputWidth(n, c)
		}
		u.registers += c.M * width / threads
		if needsExchange(mma) {
			u.sharedBytes += c.M * c.N * size
		}
	}
	for _, n := range s.problem.qkGEMMs { // the scores, and Q
		u.registers += mma.C.Regs()
		q := s.problem.resident(n)
		headDim, size := s.paddedHeadDim(q), s.atomFor(q).TypeA.Size()
		switch c.Q {
		case tunable.InRegisters:
			u.registers += mma.OperandUpTo(tile.A, headDim).Regs() * size / registerBytes
		case tunable.InSharedMemory:
			u.sharedBytes += workgroupRows(c) * headDim * size
		}
		if c.Specialization != tunable.Unspecialized { // the P of the step before
			u.registers += mma.C.Regs() * size / registerBytes
		}
	}
	for _, n := range s.scoreTensors() {
		u.registers += num.CeilDiv(mma.C.Regs()*max(n.Type.Size(), 2), registerBytes)
	}
	if s.dQ != nil {
		registers, sharedBytes := s.dQ.usage(s, c)
		u.registers, u.sharedBytes = u.registers+registers, u.sharedBytes+sharedBytes
	}
	if s.hasAMDMatrixCores() {
		u.registers += s.amdExtraRegisters(c, mma)
	}
	return u
}
