package attention

import (
	"slices"

	"hipdnn/internal/backend/pipeline"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// canSpecialize requires that TMA can bring K and V, that Q bypasses registers too, and that the work of a tile does
// not depend on the data.
func (s *scores) canSpecialize(c tunable.Option) bool {
	_, mask := ir.Mask(s.problem.anchors[0].Args[0], s.problem.maskedValue())
	if !s.problem.isForward() || len(s.problem.qkGEMMs) != 1 || len(s.streams) != 2 ||
		mask != nil && mask.HasTables() {
		return false
	}
	q := s.newBuffer("q", s.problem.resident(s.problem.qkGEMMs[0]), rows, headAxis)
	lacksTMA := func(b *pipeline.Buffer) bool { return !b.SuitsTMA(layout.Coord{c.N, s.paddedHeadDim(b.Value)}) }
	return q.Async && !slices.ContainsFunc(s.streams, lacksTMA)
}

// gainsBySpecializing reports whether so many tiles of rows, which each see so many columns on average, are faster in
// persistent workgroups. With small heads, and in a single round of short tiles, several plain workgroups on a compute
// unit are.
func gainsBySpecializing(chip *target.Chip, headDim, tiles, meanColumns int) bool {
	const (
		leastFill          = 0.5 // of the compute units
		leastWork          = 32 * 1024
		leastRoundsOfShort = 1.5
	)
	rounds := float64(tiles) / float64(chip.ComputeUnits)
	return headDim > smallHeadDim &&
		(rounds >= leastRoundsOfShort || rounds >= leastFill && headDim*meanColumns >= leastWork)
}

// specializedConfigs returns the warp-specialised tile configs that are worth trying, the best first.
func (s *scores) specializedConfigs() []tunable.Option {
	const (
		wideColumns, narrowColumns = 128, 64
		narrowSlowdown             = 1.12 // for each column
		largeHeadDim               = 128  // beyond which more stages would take the room for staging the results
	)
	waves := s.g.Chip.WarpGroupWaves
	if !s.canUseWGMMA() || s.space.Size(rows).Typical() <= waves*s.atom.M { // the second consumer would have no rows
		return nil
	}
	wide := tunable.Option{
		M: waves * s.atom.M, N: wideColumns, Waves: waves, Stages: 2, HeadDimSplits: 1,
		Q: tunable.InSharedMemory, WGMMA: true, Specialization: tunable.Cooperative,
	}
	narrow, headDim := wide, s.streams[0].Value.LastDim().Int()
	narrow.N = narrowColumns
	if max(headDim, s.problem.anchors[0].LastDim().Int()) <= largeHeadDim {
		narrow.Stages *= wideColumns / narrowColumns
	}
	if !s.canSpecialize(narrow) {
		return nil
	}
	tiles := index.Product(s.orderedGrid(narrow, index.One)).Typical()
	switch columns := s.meanColumns(narrow); {
	case !gainsBySpecializing(s.g.Chip, headDim, tiles, columns):
		return nil
	case !s.canSpecialize(wide):
		return []tunable.Option{narrow}
	case narrowSlowdown*float64(columns) < float64(s.meanColumns(wide)):
		return []tunable.Option{narrow, wide}
	}
	return []tunable.Option{wide, narrow}
}

// meanColumns returns how many a tile of rows visits on average, with the masked ones of its steps.
func (s *scores) meanColumns(c tunable.Option) int {
	steps, total := s.tileSteps(c), 0
	for _, count := range steps {
		total += count * c.N
	}
	return total / max(len(steps), 1)
}
