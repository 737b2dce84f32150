package gemm

import (
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// An implicit GEMM loads each pixel of an image once for every tap of the filter. But along a row of the image, what
// pixel p takes from the next tap is what pixel p+1 takes from this one. So if M runs over the padded rows of the
// image, one tile of A serves all the taps of a filter's row, each from another of its rows on:
//
//	rows of A's tile   0  a  b  c  d  0  e  f  g  h  0
//	first tap          0  a  b  c  .  0  e  f  g
//	second tap         a  b  c  d  .  e  f  g  h
//	third tap          b  c  d  0  .  f  g  h  0
//
// The sums at the dots are not stored. Nor are those of the tile's last rows, its halo, with which the next tile
// starts. A step of the mainloop then has one tile of A, and one of B for each tap.

// halo describes that. Its zero value stands for a GEMM without one.
type halo struct {
	tapAxis, pixelAxis int
	// firstRows holds, for each tap, the row of A's tile at which it starts.
	firstRows []int
	pixels    index.Dim // in a row of the result
	// sharedPadding counts the zeros that end one row of the image and also start the next.
	sharedPadding int
}

// taps counts the tiles of B that a step has for each GEMM.
func (h halo) taps() int { return max(len(h.firstRows), 1) }

func (h halo) allTaps() []int { return num.Range(0, h.taps()) }

// rows returns by how many rows neighbouring tiles overlap.
func (h halo) rows() int {
	if h.firstRows == nil {
		return 0
	}
	return slices.Max(h.firstRows)
}

// Two taps would save little, and are mostly those of stride phases, which do better side by side in one launch.
const fewestHaloTaps, mostHaloRows = 3, 8

// withHalo returns the same contraction with a halo, and whether it can have one.
func (p Problem) withHalo() (Problem, bool) {
	a, pixelAxes, kAxes := p.node.Args[tile.A], p.space.Modes[modeM], p.KAxes()
	if !p.isIm2col(modeM) || a.HasTables() || p.hasBlockScales() || p.atom.IsFMA() ||
		p.atom.Scaling != nil || p.usesWGMMA() && p.threadsGather(modeM) || len(pixelAxes) == 0 ||
		!slices.Contains(kAxes, p.Access(tile.A).FastestAxis) {
		return p, false
	}
	for i, axis := range kAxes[:len(kAxes)-1] {
		h, found := findHalo(a, axis, pixelAxes[len(pixelAxes)-1])
		if !found {
			continue
		}
		p.halo, p.space.Dims, p.space.Modes = h, slices.Clone(p.space.Dims), slices.Clone(p.space.Modes)
		p.space.Dims[h.pixelAxis] = h.pixels.Plus(h.rows() - h.sharedPadding)
		p.space.Modes[modeK] = slices.Delete(slices.Clone(kAxes), i, i+1)
		p.typical[modeM] = p.typical[modeM] / h.pixels.Typical() * p.space.Dims[h.pixelAxis].Typical()
		p.typical[modeK] /= h.taps()
		return p, true
	}
	return p, false
}

// findHalo asks index algebra whether a step along one axis of a view is some steps along another. A data gradient's
// taps run backwards.
func findHalo(view *ir.Node, tapAxis, pixelAxis int) (halo, bool) {
	h := halo{tapAxis: tapAxis, pixelAxis: pixelAxis, pixels: view.Dims[pixelAxis]}
	taps, isConst := view.Dims[tapAxis].Constant()
	if !isConst || taps < fewestHaloTaps {
		return h, false
	}
	coords := ir.Coords(view.Dims)
	place, valid := view.Follow(coords)
	for dilation := 1; dilation*(taps-1) <= mostHaloRows && dilation <= h.pixels.Least(); dilation++ {
		for _, step := range []int{dilation, -dilation} {
			first := num.Bit(step < 0) * (taps - 1)
			moved := slices.Clone(coords)
			moved[tapAxis] = index.Const(first)
			moved[pixelAxis] = coords[pixelAxis].Add(coords[tapAxis].Plus(-first).Mul(step))
			movedPlace, movedValid := view.Follow(moved)
			if slices.Equal(place, movedPlace) && slices.Equal(valid, movedValid) {
				for tap := range taps {
					h.firstRows = append(h.firstRows, (tap-first)*step)
				}
				h.sharedPadding = h.paddingAtBothEnds(view)
				return h, true
			}
		}
	}
	return h, false
}

// paddingAtBothEnds counts the zeros with which each padded row of the image starts, and ends too.
func (h halo) paddingAtBothEnds(view *ir.Node) (count int) {
	isPadding := func(pixel index.Expr) bool {
		at := ir.Coords(view.Dims)
		at[h.tapAxis], at[h.pixelAxis] = index.Const(h.tapOfA()), pixel
		_, valid := view.Follow(at)
		return slices.ContainsFunc(valid, index.Bound.NeverHolds)
	}
	for view.Value == 0 && count < h.rows()/2 &&
		isPadding(index.Const(count)) && isPadding(h.pixels.Plus(h.rows()-1-count)) {
		count++
	}
	return count
}

// tapOfA returns the tap whose elements A's tile holds.
func (h halo) tapOfA() int { return slices.Index(h.firstRows, 0) }

// at returns where an operand for a tap lies along the axes that are in no mode.
func (h halo) at(tap int) map[int]int {
	if h.firstRows == nil {
		return nil
	}
	return map[int]int{h.tapAxis: tap}
}

// isStored returns the guard that a row of a tile, at a coordinate, is a pixel of the result and not in the halo.
func (h halo) isStored(at []index.Expr, row index.Expr, tileRows int) index.Guard {
	if h.firstRows == nil {
		return nil
	}
	return index.Below(at[h.pixelAxis], h.pixels).And(index.Below(row, tileRows-h.rows()))
}
