package emit

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// The axes of a tile, which are also the first two modes of a [Space].
const (
	Rows    = 0
	Columns = 1
)

// Batch is the third mode of the space of one operand, if it has one.
const Batch = 2

// Space is a kernel's iteration space. As in CuTe, its axes are gathered into modes, and each mode is flattened from
// its slowest axis to its fastest. A convolution's M mode, for example, holds the axes N, H and W of its output.
// Tiles span the first two modes.
type Space struct {
	Dims  []index.Dim
	Modes [][]int
	// Fixed gives the places along axes that are in no mode, where those are not 0.
	Fixed map[int]int
	// Unpadded gives the true lengths of axes whose Dims are rounded up.
	Unpadded []AxisLength
}

// AxisLength is the length of one axis.
type AxisLength struct {
	Axis   int
	Length index.Dim
}

// Size returns the number of positions in a mode.
func (s Space) Size(mode int) index.Dim { return index.Product(num.Pick(s.Dims, s.Modes[mode])) }

// Typical returns the space at the sizes that heuristics assume.
func (s Space) Typical() Space {
	s.Dims = index.Dims(index.Typicals(s.Dims)...)
	return s
}

// Unused is the position in a mode that does not matter, such as K in a GEMM's epilogue. Unlike 0, it is in range even
// where a run-time size makes the mode empty.
var Unused index.Expr

// Point maps a position in each mode to a coordinate, with the guard that all are in range.
func (s Space) Point(positions ...index.Expr) (at []index.Expr, guard index.Guard) {
	at = slices.Repeat([]index.Expr{index.Const(0)}, len(s.Dims))
	for axis, place := range s.Fixed {
		at[axis] = index.Const(place)
	}
	for mode, position := range positions {
		if position == Unused {
			continue
		}
		axes := s.Modes[mode]
		for i, e := range index.Unflatten(position, num.Pick(s.Dims, axes)) {
			at[axes[i]] = e
		}
		guard = guard.And(index.Below(position, s.Size(mode)))
	}
	for _, u := range s.Unpadded {
		guard = guard.And(index.Below(at[u.Axis], u.Length))
	}
	return at, guard
}

// Tiles returns how many tiles of a shape cover the rows, and how many the columns.
func (s Space) Tiles(shape layout.Coord) []index.Dim {
	return []index.Dim{s.Size(Rows).CeilDiv(shape[Rows]), s.Size(Columns).CeilDiv(shape[Columns])}
}

// TilePoint is [Space.Point] for a place within a tile. The numbers are the tile's along the rows and the columns, and
// then plain positions in any further modes.
func (s Space) TilePoint(place layout.Point, shape layout.Coord, numbers ...index.Expr) ([]index.Expr, index.Guard) {
	positions := slices.Clone(numbers)
	for axis, offset := range place {
		positions[axis] = numbers[axis].Mul(shape[axis]).Add(offset)
	}
	return s.Point(positions...)
}

// ProbeShape is a tile that is large enough to show the widest vector along either axis.
var ProbeShape = layout.Coord{16, 16}

// AnyTile is [Space.TilePoint] for a tile of [ProbeShape] that may lie anywhere.
func (s Space) AnyTile(place layout.Point) ([]index.Expr, index.Guard) {
	tiles := s.Tiles(ProbeShape)
	numbers := []index.Expr{index.Var("down", tiles[Rows]), index.Var("across", tiles[Columns])}
	if len(s.Modes) > Batch {
		numbers = append(numbers, index.Var("batch", s.Size(Batch)))
	}
	return s.TilePoint(place, ProbeShape, numbers...)
}
