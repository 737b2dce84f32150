package gemm

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir/tunable"
	"hipdnn/target"
	"hipdnn/tensor"
)

// describe returns the key under which a tuning record knows the problem.
func (p Problem) describe(kind tunable.Kind) tunable.Problem {
	return tunable.Problem{
		Kind: kind, A: p.node.Args[0].Type.String(), B: p.node.Args[1].Type.String(), Accumulator: p.node.Type.String(),
		Batch: p.Batch(), M: p.M(), N: p.N(), K: p.K(), Im2colA: p.isIm2col(modeM), Im2colB: p.isIm2col(modeN),
	}
}

// pickedTile returns the tile config that a tuner or a knob has picked, and whether there is one.
func (p Problem) pickedTile(gemms int) (tunable.Option, bool) {
	if p.choices == nil {
		return tunable.Option{}, false
	}
	key := p.describe(tunable.GEMMTile)
	key.GEMMs = gemms
	if p.atom == p.chip.TF32 {
		key.Math = "tf32"
	} else if p.node.Args[0].Type == tensor.F16 && p.chip.HalvesAs == tensor.F32 {
		key.Math = "f32"
	}
	offered := wgmmaTiles()
	if !p.usesWGMMA() {
		offered = plainTiles(p.chip, p.atom.TypeA)
	}
	return p.choices.Pick(key, offered, p.isLegal)
}

// wgmmaTiles lists the tile configs that are worth timing, the likeliest first.
func wgmmaTiles() (all []tunable.Option) {
	for _, multicast := range []bool{true, false} {
		for _, o := range []tunable.Option{
			{M: 128, N: 256, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
			{M: 128, N: 128, K: 64, Waves: 8, Stages: 6, Specialization: tunable.PingPong},
			{M: 64, N: 256, K: 64, Waves: 4, Stages: 4, Specialization: tunable.PingPong},
			{M: 256, N: 128, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
			{M: 256, N: 64, K: 64, Waves: 8, Stages: 4, Specialization: tunable.PingPong},
		} {
			o.Multicast = multicast
			all = append(all, o)
		}
	}
	return append(all, []tunable.Option{
		{M: 128, N: 256, K: 64, Waves: 8, Stages: 4},
		{M: 128, N: 128, K: 64, Waves: 8, Stages: 3},
		{M: 128, N: 128, K: 64, Waves: 4, Stages: 3},
		{M: 128, N: 128, K: 32, Waves: 4, Stages: 4},
		{M: 128, N: 64, K: 64, Waves: 4, Stages: 4},
		{M: 64, N: 128, K: 64, Waves: 4, Stages: 4},
		{M: 64, N: 64, K: 64, Waves: 4, Stages: 6},
	}...)
}

// plainTiles is [wgmmaTiles] for the other matrix instructions.
func plainTiles(chip *target.Chip, operand tensor.Type) (all []tunable.Option) {
	mostWaves := chip.MaxThreads / chip.WaveSize
	for _, shape := range [][2]int{{128, 128}, {256, 128}, {128, 256}, {128, 64}, {64, 128}, {64, 64}} {
		for _, rowBytes := range []int{64, 128, 32} {
			m, n, k := shape[modeM], shape[modeN], rowBytes/operand.Size()
			all = append(all,
				tunable.Option{M: m, N: n, K: k, Waves: min(mostWaves, 4), Stages: 3},
				tunable.Option{M: m, N: n, K: k, Waves: mostWaves, Stages: 2})
		}
	}
	return all
}

// TileNames lists the values that the knob hipdnn_go.tile takes on a chip.
func TileNames(chip *target.Chip) (names []string) {
	var all []tunable.Option
	if chip.WarpGroupWaves > 0 {
		all = wgmmaTiles()
	}
	for _, operand := range []tensor.Type{tensor.F16, tensor.F32, tensor.I8, tensor.F64} {
		all = append(all, plainTiles(chip, operand)...)
	}
	for _, o := range all {
		if !slices.Contains(names, o.String()) {
			names = append(names, o.String())
		}
	}
	return names
}

// isLegal reports whether the kernel can be built with a tile config.
func (p Problem) isLegal(o tunable.Option) bool {
	const leastSide, mostSide, leastK, mostK, leastStages, mostStages = 32, 256, 4, 256, 2, 8
	isForAttention := o.Splits != 0 || o.HeadDimSplits != 0 || o.Q != "" || o.WGMMA
	inRange := num.IsPow2In(o.M, max(leastSide, p.atom.M), mostSide) && num.IsPow2In(o.N, leastSide, mostSide) &&
		num.IsPow2In(o.K, leastK, mostK) && num.IsPow2In(o.Waves, 1, p.chip.MaxThreads/p.chip.WaveSize) &&
		o.Stages >= leastStages && o.Stages <= mostStages
	switch {
	case isForAttention || !inRange:
		return false
	case p.usesWGMMA():
		return p.isLegalForWGMMA(o)
	}
	return o.Specialization == tunable.Unspecialized && !o.Multicast
}

// isLegalForWGMMA requires whole warp groups, whose accumulators fit in registers.
func (p Problem) isLegalForWGMMA(o tunable.Option) bool {
	const mostAccumulators = 128 // for each thread
	var waves int                // that hold one tile
	switch o.Specialization {
	case tunable.Unspecialized:
		waves = min(o.Waves, o.M/p.atom.M)
	case tunable.Cooperative:
		waves = consumers * p.chip.WarpGroupWaves
	case tunable.PingPong:
		waves = p.chip.WarpGroupWaves
	default:
		return false
	}
	return o.M >= p.wgmmaRows() && o.Waves >= p.chip.WarpGroupWaves && o.M*o.N <= mostAccumulators*waves*p.chip.WaveSize
}
