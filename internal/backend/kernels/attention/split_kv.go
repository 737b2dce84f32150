package attention

import (
	"math"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/tunable"
	"hipdnn/target"
)

const (
	typicalTileRows, smallHeadDim = 64, 64
	// A split has at least so many columns, and with few rows or for a tuner so many.
	leastSplitColumns, shortSplitColumns = 256, 64
)

// SplitKV returns among how many workgroups an anchor's columns should be split, so that they fill the chip.
func SplitKV(anchor *ir.Node, chip *target.Chip, choices *tunable.Choices) int {
	const fewRows, plentyOfRounds = 32, 8
	p := newProblem(anchor)
	m := splitModel{
		problem: p, chip: chip, batch: p.space.Size(modeBatch).Typical(), rows: p.space.Size(rows).Typical(),
		columns: p.space.Size(columns).Typical(), headDim: anchor.LastDim().Typical(),
	}
	var splits int
	switch workgroups := num.CeilDiv(m.rows, typicalTileRows) * m.batch; {
	case workgroups >= plentyOfRounds*chip.ComputeUnits:
		return 1
	case chip.IsCPU():
		splits = num.Clamp(m.columns/leastSplitColumns, 1, max(2*chip.ComputeUnits/workgroups, 1))
	case m.rows <= fewRows:
		splits = m.splitsOfFewRows()
	default:
		splits = m.fastestSplits()
	}
	key := tunable.Problem{
		Kind: tunable.AttentionSplit, Pass: passes[anchor.Op], Batch: m.batch, M: m.rows, N: m.columns,
	}
	return choices.PickSplits(key, splits, m.columns/shortSplitColumns, m.columns)
}

// splitModel estimates an attention kernel's time, with that of merging its splits. The sizes are typical ones.
type splitModel struct {
	problem                       problem
	chip                          *target.Chip
	batch, rows, columns, headDim int
}

// splitsOfFewRows is for decoding, whose workgroups have few waves and wait for each step's loads.
func (m splitModel) splitsOfFewRows() int {
	const perComputeUnit, mostShortSplits = 4, 64
	wanted := perComputeUnit * m.chip.ComputeUnits
	if m.headDim <= smallHeadDim { // of which a step loads half as much
		wanted *= 2
	}
	most := max(m.columns/leastSplitColumns, min(m.columns/shortSplitColumns, mostShortSplits))
	return max(min(wanted/m.batch, most), 1)
}

func (m splitModel) fastestSplits() int {
	const growth = 4 // the numbers that are tried lie at most a quarter apart
	best, leastCycles := 1, m.cycles(1)
	for splits := 2; splits <= m.columns/leastSplitColumns; splits += max(splits/growth, 1) {
		if cycles := m.cycles(splits); cycles < leastCycles {
			best, leastCycles = splits, cycles
		}
	}
	return best
}

// cycles takes the longer of two times: that of the busiest compute unit, and that of the longest tile of rows. Under a
// mask, which is taken to be causal, the tiles are half as long on average.
func (m splitModel) cycles(splits int) float64 {
	const (
		shareOfPeak      = 0.55
		softmaxChannels  = 32  // that take as long as the work on a score
		setUpColumns     = 64  // that take as long as a tile's prologue and epilogue
		loneSlowdown     = 1.6 // of a tile that no other's work hides
		pairedSlowdown   = 2.0 // of one that runs beside the other half of a backward pass
		crowdedSlowdown  = 2.4 // of a long one among the many workgroups that small heads leave room for
		mergeCycles      = 4000
		partialBytes     = 8 // a float is written and read
		backwardProducts = 7
	)
	products, results := m.productsAndResults()
	perScore := float64(2*products*(m.headDim+softmaxChannels)) / (shareOfPeak * float64(m.chip.HalfFLOPs))
	_, mask := ir.Mask(m.problem.anchors[0].Args[0], m.problem.maskedValue())
	length := float64(m.columns) / float64(splits)
	meanLength := length / float64(1+num.Bit(mask != nil))
	tileRows := m.tileRows(splits, meanLength)
	rounds := float64(num.CeilDiv(m.rows, tileRows)*m.batch*splits) / float64(m.chip.ComputeUnits)
	busy, slowdown := rounds*(meanLength+setUpColumns), loneSlowdown
	switch {
	case !m.problem.isForward(): // dQ shares a launch with dK and dV
		busy += rounds * meanLength * float64(backwardProducts-products) / float64(products)
		slowdown = pairedSlowdown
	case mask == nil: // all tiles are equally long
		busy = math.Ceil(rounds) * (meanLength + setUpColumns)
	}
	if tileRows > typicalTileRows { // whose consumers hide each other's work
		slowdown = 1
	} else if mask != nil && m.headDim <= smallHeadDim {
		slowdown = crowdedSlowdown
	}
	columns := max(busy, slowdown*(length+setUpColumns))
	cycles := float64(tileRows) * columns * perScore
	if splits > 1 {
		bytes := float64(splits*m.batch) * float64(m.rows*m.headDim*results*partialBytes)
		cycles += mergeCycles + bytes/float64(m.chip.ComputeUnits*m.chip.MemoryBytes)
	}
	return cycles
}

// productsAndResults counts those of the kernel that will compute the anchor.
func (m splitModel) productsAndResults() (products, results int) {
	switch {
	case m.problem.isForward():
		return 2, 1
	case m.problem.residentArg == argQueries:
		return 3, 1
	}
	return 4, 2
}

// tileRows returns the rows that a workgroup takes at a time. A warp-specialised kernel has more.
func (m splitModel) tileRows(splits int, meanLength float64) int {
	const specializedRows = consumers * typicalTileRows
	tiles := num.CeilDiv(m.rows, specializedRows) * m.batch * splits
	if m.chip.WarpGroupWaves > 0 && m.problem.isForward() && m.problem.anchors[0].Args[1].Type.Size() == 2 &&
		gainsBySpecializing(m.chip, m.headDim, tiles, int(meanLength)) {
		return specializedRows
	}
	return typicalTileRows
}
