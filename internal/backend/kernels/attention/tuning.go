package attention

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/tunable"
)

var passes = map[ir.Op]string{
	ir.OpAttention: tunable.Forward, ir.OpScoreMatMul: tunable.Backward, ir.OpScoreSum: tunable.BiasGradient,
}

// describe returns the key under which a tuning record knows the problem.
func (s *scores) describe() tunable.Problem {
	p := s.problem
	key := tunable.Problem{
		Kind: tunable.AttentionTile, Pass: passes[p.anchors[0].Op], A: s.atom.TypeA.String(),
		GEMMs: len(p.qkGEMMs), Outputs: len(p.anchors) + num.Bit(s.dQ != nil),
		Batch: s.space.Size(modeBatch).Typical(), M: s.space.Size(rows).Typical(), N: s.space.Size(columns).Typical(),
		MaskBounds: len(s.maskBounds()), ScoreTensors: len(s.scoreTensors()), KeysAsRows: p.residentArg == argKeys,
		Version1Nodes: len(s.g.Nodes),
	}
	if len(s.streams) > 0 {
		key.HeadDim, key.ValueHeadDim = s.streams[0].Value.LastDim().Int(),
			s.streams[len(s.streams)-1].Value.LastDim().Int()
	}
	return key
}

// isLegal reports whether the kernel can be built with a tile config.
func (s *scores) isLegal(c tunable.Option) bool {
	const mostAtomRows, mostColumns, mostStages, mostRegisters = 2, 128, 4, 256
	chip := s.g.Chip
	places := []tunable.Residence{tunable.InGlobalMemory, tunable.InSharedMemory, tunable.InRegisters}
	isForGEMM := c.Splits != 0 || c.K != 0 || c.Multicast
	inRange := num.IsPow2In(c.Waves, 1, chip.MatrixWaves()) &&
		num.IsPow2In(c.M, c.Waves*s.atom.M, mostAtomRows*c.Waves*s.atom.M) &&
		num.IsPow2In(c.N, s.leastColumns(), mostColumns) && num.IsPow2In(c.HeadDimSplits, 1, mostHeadDimSplits) &&
		c.Stages >= 1 && c.Stages <= mostStages && slices.Contains(places, c.Q)
	suitsWGMMA := s.canUseWGMMA() && c.Waves >= chip.WarpGroupWaves && c.Q == tunable.InSharedMemory &&
		c.Stages > 1 && c.HeadDimSplits == 1
	if chip.IsCPU() || isForGEMM || !inRange || c.WGMMA && !suitsWGMMA {
		return false
	}
	switch c.Specialization {
	case tunable.Unspecialized:
		return s.fits(c, mostRegisters)
	case tunable.Cooperative:
		return c.WGMMA && c.Waves == chip.WarpGroupWaves && s.canSpecialize(c) && s.fits(c, s.registerBudget(c))
	}
	return false
}
