package pipeline

import (
	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// Read says how a GEMM reads a buffer: as its A or its B, and summing along which axis of the tile.
type Read struct {
	MMA   tile.TiledMMA
	Side  int // tile.A or tile.B
	KAxis int
}

// source returns the copy of the tiles that serves a read.
func (b *Buffer) source(read Read) *Buffer {
	if b.transposed != nil && b.transposed.sharedFast == read.KAxis {
		return b.transposed
	}
	return b
}

// fragmentFastAxis returns the axis of a fragment, which is (m or n, k), that is contiguous in shared memory.
func (b *Buffer) fragmentFastAxis(read Read) int {
	if b.sharedFast == read.KAxis {
		return emit.Columns
	}
	return emit.Rows
}

// LoadFragment reads into registers the fragment that starts at a corner of a step's tile.
func (b *Buffer) LoadFragment(read Read, step index.Expr, corner layout.Point) tile.Tile {
	b = b.source(read)
	vars := tile.Vars(read.MMA.Operands[read.Side].Shape())
	place := layout.Point{corner[0].Add(vars[otherAxis(read.KAxis)]), corner[1].Add(vars[read.KAxis])}
	return b.g.LoadFragment(b.Name+"_fragment", read.MMA, read.Side, b.fragmentFastAxis(read),
		b.Access(vars, place, step))
}

// readPattern describes how [Buffer.LoadFragment] meets the banks.
func (b *Buffer) readPattern(read Read) layout.Access {
	pattern := read.MMA.ReadPattern(read.Side, b.fragmentFastAxis(read))
	if read.KAxis == emit.Rows {
		pattern.Lane = layout.Layout{Lane: pattern.Lane}.Transposed().Lane
	}
	return pattern
}

// WGMMASource is [Buffer.LoadFragment] for wgmma, which reads shared memory itself.
func (b *Buffer) WGMMASource(kAxis int, step index.Expr, corner layout.Point) tile.WGMMASource {
	return tile.WGMMASource{Mem: b.memory, Base: b.stageOffset(step), Layout: b.Layout, Corner: corner, KAxis: kAxis}
}

// ReadInstructions returns how many instructions [Buffer.LoadFragment] takes.
func (b *Buffer) ReadInstructions(read Read) int {
	return read.MMA.Operands[read.Side].Regs() / b.source(read).readPattern(read).Width
}
