package schedule

import (
	"math"

	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/target"
)

// The models in this file count cycles. Their constants are fitted to tuning on an H100.

// teamWish is for problems with a tile for most compute units. Together, the workers read least, but idle in the epilogue. In turn they do not,
// and their smaller tiles share out more evenly.
func teamWish(in space, windows [2]bool, chip *target.Chip, f feed, products int) (best wish, ok bool) {
	const shallow, deep, multiplyRate, finishRate = 512, 1024, 2048, 128
	count := func(shape layout.Coord) int { return num.Product(in.tiles(shape)) * in.size(groupBatch) }
	small, depth := count(layout.Coord{largestTile, largestTile / products}), in.size(groupK)
	if !f.steady || small < chip.ComputeUnits*2/3 || f.reads && depth < shallow { // two workgroups on a unit keep more of an epilogue's loads in flight
		return best, false
	}
	least, pairs := math.Inf(1), !windows[groupM] && depth <= deep && small >= 8*chip.ComputeUnits
	for _, w := range []wish{{128, 256, 64, 8, 4, together, false}, {256, 128, 64, 8, 4, together, false}, {128, 128, 64, 8, 6, inTurn, pairs}} {
		shape := layout.Coord{w.m, min(w.n/products, max(num.CeilPow2(in.size(groupN)), 16))}
		// Small tiles read more for each sum, and gathering a window costs more than copying a box.
		read := float64((2+num.Bit(windows[groupM]))*shape[0]+(2+num.Bit(windows[groupN]))*shape[1]*products) / float64(shape[0]*shape[1]*products)
		multiply, finish := float64(num.RoundUp(depth, w.depth)*products)/multiplyRate*(1+8*read), float64(f.epilogue)/finishRate
		rounds := float64(num.CeilDiv(count(shape), chip.ComputeUnits))
		cycles := rounds * (multiply + finish)
		if w.teams == inTurn {
			cycles = rounds*max(multiply, finish) + min(multiply, finish)
		}
		if cycles *= float64(shape[0] * shape[1]); cycles < least && w.m < 2*in.size(groupM) && (!f.narrow || w.teams == inTurn) {
			best, least, ok = w, cycles, true
		}
	}
	return best, ok
}

// teamParts weighs idle compute units in the last round against storing partial sums and adding them up.
func teamParts(tiles, depth int, chip *target.Chip) (best int) {
	const step, start, launch, partial, most = 8, 1500, 4000, 52, 16
	least := math.MaxInt
	for parts := 1; parts <= most; parts++ {
		cycles := num.CeilDiv(tiles*parts, chip.ComputeUnits)*(step*depth/parts+start) + num.Bit(parts > 1)*(launch+partial*parts*tiles)
		if cycles < least {
			best, least = parts, cycles
		}
	}
	return best
}
