package gemm

import (
	"slices"

	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// tileSteps returns how far apart neighbouring tiles start.
func (k *gemm) tileSteps() layout.Coord {
	return layout.Coord{k.config.tile[modeM] - k.halo.rows(), k.config.tile[modeN]}
}

// tiles counts those along M and N. Where a cluster's last workgroup has none, it repeats its neighbour's and stores
// nothing.
func (k *gemm) tiles() []index.Dim {
	tiles := k.space.Tiles(k.tileSteps())
	if k.config.multicast {
		tiles[modeM] = tiles[modeM].RoundUp(clusterSize)
	}
	return tiles
}

func (k *gemm) tileCount() index.Dim {
	return k.space.Size(modeBatch).Times(index.Product(k.tiles()))
}

// moveToTile makes the output tile with a number the current one. The numbers run down a band of up to eight tiles
// before they move across, so workgroups that run at the same time share operands in L2. CUTLASS calls this threadblock
// swizzling, and Triton's matmul tutorial GROUP_SIZE_M.
func (k *gemm) moveToTile(number index.Expr) {
	tiles, down, across := k.tiles(), modeM, modeN
	band := k.band(tiles[modeM])
	poorlyCut := !k.config.wgmma && band < tallestBand/2 && tiles[modeN].Typical() > tallestBand
	if (poorlyCut || !tiles[modeM].IsConst() && !k.config.multicast) && k.band(tiles[modeN]) > band {
		down, across, band = modeN, modeM, k.band(tiles[modeN]) // the rows have no good divisor
	}
	digits := index.Unflatten(number,
		[]index.Dim{k.space.Size(modeBatch), tiles[down].Div(band), tiles[across], index.Const(band)})
	batch, bandNumber, column, rowInBand := digits[0], digits[1], digits[2], digits[3]
	k.corner[down], k.corner[across] = bandNumber.Mul(band).Add(rowInBand), column
	if own := k.space.Tiles(k.tileSteps())[modeM]; own != tiles[modeM] {
		k.isOwnTile = index.Below(k.corner[modeM], own)
		k.corner[modeM] = k.g.NameIndex("tile_row", k.corner[modeM].Min(own.Plus(-1).Max(index.Zero)))
	}
	for mode, step := range k.tileSteps() {
		k.corner[mode] = k.corner[mode].Mul(step)
	}
	k.corner[modeK], k.corner[modeBatch] = index.Const(0), batch
	for mode, step := range k.shiftSteps {
		if step > 0 {
			last := k.space.Size(mode).Plus(-k.config.tile[mode]).Max(index.Zero)
			k.firstOwn[mode] = k.corner[mode]
			k.corner[mode] = k.g.NameIndex("corner", k.corner[mode].Div(step).Min(last.Div(step))).Mul(step)
		}
	}
}

// findShifts decides along which modes the last tile moves back to end at the edge. It then repeats a part of its
// neighbour's work, but TMA is slower to fill rows with zeros than to copy them.
func (k *gemm) findShifts() {
	const widestVector = 16
	for mode := range k.shiftSteps {
		size, step := k.space.Size(mode), widestVector
		if size.MultipleOf(k.config.tile[mode]) || size.Most() < k.config.tile[mode] || k.reduces() ||
			k.tileSteps()[mode] != k.config.tile[mode] {
			continue
		}
		for !size.MultipleOf(step) {
			step /= 2
		}
		isFixed := func(o *operand) bool { return o.side == mode && !o.buffer.TMAMayStartEvery(step) }
		if !slices.ContainsFunc(k.operands, isFixed) {
			k.shiftSteps[mode] = step
		}
	}
}

// band returns the most tiles, of so many along one mode, into bands of which they can be cut.
func (k *gemm) band(tiles index.Dim) int {
	band := tallestBand
	// The workgroups of a cluster must lie one above the other.
	for !tiles.MultipleOf(band) || k.config.multicast && band%clusterSize != 0 {
		band--
	}
	return band
}

const tallestBand = 8
