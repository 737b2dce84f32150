package gemm

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/internal/backend/tile"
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
func (p Problem) pickedTile(t traits) (tunable.Option, bool) {
	if p.choices == nil {
		return tunable.Option{}, false
	}
	key := p.describe(tunable.GEMMTile)
	key.GEMMs = t.gemms
	if p.atom == p.chip.TF32 {
		key.Math = "tf32"
	} else if scaling := p.atom.Scaling; scaling != nil {
		key.A, key.B, key.Math = scaling.Elements[tile.A].String(), scaling.Elements[tile.B].String(), "mx"
	} else if p.node.Args[0].Type == tensor.F16 && p.chip.HalvesAs == tensor.F32 {
		key.Math = "f32"
	}
	option, picked := p.choices.Pick(key, p.offeredTiles(t), p.isLegal)
	if asked, set := p.knobTile(); set && p.isLegal(asked) {
		return asked, true
	}
	return option, picked
}

// offeredTiles lists the tile configs that are worth timing, the likeliest first.
func (p Problem) offeredTiles(t traits) []tunable.Option {
	const mostRanked = 24
	switch {
	case p.usesWGMMA():
		tiles := wgmmaTiles()
		for i := range tiles { // which are for halves
			tiles[i].K = tiles[i].K * 2 / p.atom.TypeA.Size()
		}
		return tiles
	case p.hasCostModel():
		ranked := p.costModel(t).ranked()
		return ranked[:min(len(ranked), mostRanked)]
	}
	return plainTiles(p.chip, p.atom.TypeA)
}

// knobTile returns the tile config that the knob hipdnn_go.tile asks for, and whether it is set.
func (p Problem) knobTile() (tunable.Option, bool) {
	if p.choices != nil && p.choices.Tile != "" {
		for _, o := range knobTiles(p.chip) {
			if o.String() == p.choices.Tile {
				return o, true
			}
		}
	}
	return tunable.Option{}, false
}

// checkKnob notes why a kernel's config is not the one that the knob asks for, if it is not. A tile may only shrink to
// a smaller problem.
func (p Problem) checkKnob(c config, t traits) {
	asked, set := p.knobTile()
	var reason string
	switch {
	case !set:
		return
	case !p.isLegal(asked):
		reason = "its matrix instruction cannot be tiled so"
	case c.specialization != asked.Specialization &&
		(c.specialization == tunable.Unspecialized || c.tile[modeM] == asked.M):
		reason = "warp specialisation needs operands that can be copied as they are, room for three stages, " +
			"and an epilogue that does not reduce"
	case c.multicast != asked.Multicast:
		reason = "multicast needs two tiles along M"
	case c.tileK < min(asked.K, num.CeilPow2(p.K())) || c.stages < asked.Stages:
		reason = fmt.Sprintf("shared memory and registers have room only for %d stages with a K of %d",
			c.stages, c.tileK)
	case c.tileK > asked.K:
		reason = fmt.Sprintf("its fragments have a K of %d", c.tileK)
	case c.stages > asked.Stages:
		reason = "tiles that bypass registers need two stages"
	case c.tile[modeM] > asked.M:
		reason = "an epilogue that reduces needs a power of two of rows"
	case c.tile[modeN]*t.gemms > asked.N:
		reason = "the GEMMs that share its A need more columns"
	default:
		return
	}
	p.choices.TileRefusal = cmp.Or(p.choices.TileRefusal,
		fmt.Sprintf("the %v: %s", p.describe(tunable.GEMMTile), reason))
}

// wgmmaTiles lists the commonest of the model's candidates and a few more, with and without multicast where that is
// possible.
func wgmmaTiles() (all []tunable.Option) {
	for _, o := range slices.Concat(commonSpecializedTiles, unspecializedTiles, []tunable.Option{
		{M: 128, N: 128, K: 64, Waves: 4, Stages: 3},
		{M: 128, N: 128, K: 32, Waves: 4, Stages: 4},
	}) {
		all = append(all, o)
		if suitsMulticast(o) {
			o.Multicast = true
			all = append(all, o)
		}
	}
	return all
}

var commonSpecializedTiles = []tunable.Option{
	{M: 128, N: 256, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
	{M: 256, N: 128, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
	{M: 192, N: 192, K: 64, Waves: 12, Stages: 4, Specialization: tunable.Cooperative},
	{M: 192, N: 128, K: 64, Waves: 12, Stages: 4, Specialization: tunable.Cooperative},
	{M: 128, N: 192, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
	{M: 128, N: 160, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
	{M: 128, N: 128, K: 64, Waves: 8, Stages: 6, Specialization: tunable.Cooperative},
	{M: 256, N: 64, K: 64, Waves: 8, Stages: 4, Specialization: tunable.Cooperative},
	{M: 256, N: 64, K: 64, Waves: 8, Stages: 4, Specialization: tunable.PingPong},
	{M: 128, N: 128, K: 64, Waves: 8, Stages: 6, Specialization: tunable.PingPong},
	{M: 128, N: 96, K: 64, Waves: 8, Stages: 6, Specialization: tunable.PingPong},
	{M: 128, N: 64, K: 64, Waves: 8, Stages: 8, Specialization: tunable.PingPong},
	{M: 64, N: 256, K: 64, Waves: 4, Stages: 4, Specialization: tunable.PingPong},
	{M: 64, N: 192, K: 64, Waves: 4, Stages: 4, Specialization: tunable.PingPong},
	{M: 64, N: 128, K: 64, Waves: 4, Stages: 8, Specialization: tunable.PingPong},
	{M: 64, N: 64, K: 64, Waves: 4, Stages: 8, Specialization: tunable.PingPong},
}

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

// amdTiles lists the large tiles that [costModel] chooses most often for 16-bit operands.
func amdTiles(chip *target.Chip) (all []tunable.Option) {
	for _, m := range []int{256, 224, 192, 160, 128} {
		for _, n := range []int{256, 128} {
			for stages := 1; stages <= 2; stages++ {
				all = append(all, tunable.Option{M: m, N: n, K: 64, Waves: chip.MatrixWaves(), Stages: stages})
			}
		}
	}
	return all
}

func knobTiles(chip *target.Chip) (all []tunable.Option) {
	if chip.WarpGroupWaves > 0 {
		all = wgmmaTiles()
	}
	for _, operand := range []tensor.Type{tensor.F16, tensor.F32, tensor.I8, tensor.F64} {
		all = append(all, plainTiles(chip, operand)...)
	}
	if chip.Dialect == target.AMD {
		all = append(all, amdTiles(chip)...)
	}
	return all
}

// TileNames lists the values that the knob hipdnn_go.tile takes on a chip.
func TileNames(chip *target.Chip) (names []string) {
	for _, o := range knobTiles(chip) {
		if !slices.Contains(names, o.String()) {
			names = append(names, o.String())
		}
	}
	return names
}

const mostTileSide, mostTileK, mostStages = 256, 256, 8

// isLegal reports whether the kernel can be built with a tile config.
func (p Problem) isLegal(o tunable.Option) bool {
	const leastK, oddRows = 4, 32
	leastSide, fewestStages := 32, 2
	if p.hasCostModel() {
		leastSide, fewestStages = p.atom.M, 1
	}
	isForAttention := o.Splits != 0 || o.HeadDimSplits != 0 || o.Q != "" || o.WGMMA
	validM := num.IsPow2In(o.M, max(leastSide, p.atom.M), mostTileSide) ||
		p.hasCostModel() && o.M > 0 && o.M < mostTileSide && o.M%oddRows == 0 || p.hasThreeConsumers(o)
	validN := num.IsPow2In(o.N, leastSide, mostTileSide) ||
		p.usesWGMMA() && o.N >= leastSide && o.N < mostTileSide && o.N%widthStep == 0
	validWaves := num.IsPow2In(o.Waves, 1, p.chip.MatrixWaves()) || p.hasThreeConsumers(o)
	inRange := validM && validN && num.IsPow2In(o.K, leastK, mostTileK) && validWaves &&
		o.Stages >= fewestStages && o.Stages <= mostStages
	switch {
	case isForAttention || !inRange:
		return false
	case p.usesWGMMA():
		return p.isLegalForWGMMA(o)
	}
	return o.Specialization == tunable.Unspecialized && !o.Multicast
}

func (p Problem) hasThreeConsumers(o tunable.Option) bool {
	return p.usesWGMMA() && o.Specialization == tunable.Cooperative && o.M == 3*p.wgmmaRows() &&
		o.Waves == 3*p.chip.WarpGroupWaves
}

// isLegalForWGMMA requires whole warp groups, whose accumulators fit in registers.
func (p Problem) isLegalForWGMMA(o tunable.Option) bool {
	kinds := []tunable.Specialization{tunable.Unspecialized, tunable.Cooperative, tunable.PingPong}
	if !slices.Contains(kinds, o.Specialization) || o.M < p.wgmmaRows() || o.Waves < p.chip.WarpGroupWaves {
		return false
	}
	most := usualAccumulators
	if p.hasThreeConsumers(o) {
		most = mostAccumulatorsOfThree
	}
	return p.accumulatorsPerThread(o) <= most && (!p.promotes() || o.N <= mostPromotedColumns && num.IsPow2(o.M))
}
