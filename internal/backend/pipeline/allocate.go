package pipeline

import (
	"cmp"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/target"
)

// Config is what a kernel's schedule decides about a buffer.
type Config struct {
	Tile   layout.Coord // its rows need be no power of two
	Stages int
	WGMMA  bool // the tiles are read by wgmma, which fixes their swizzle
	NoTMA  bool
	// LiveColumns, unless it is 0, counts the first columns, beyond which nothing is read. TMA then leaves out panels.
	LiveColumns int
	// LiveRows, unless it is 0, counts the first rows, beyond which a tile may hold anything. TMA then leaves those
	// out, since it is several times as slow to fill a row with zeros as to copy one.
	LiveRows int
	// HaloRows says that neighbouring tiles overlap by so many rows, and that a read may run that far beyond its stage.
	// Another buffer must then follow this one.
	HaloRows int
	// TransposedCopy stores each tile twice, for GEMMs that sum along different axes of it.
	TransposedCopy bool
	// Written is the layout from which an exchange buffer is filled.
	Written layout.Layout
}

// Allocate places the stages in shared memory. Unless wgmma reads them, it searches for the swizzle with the fewest
// bank conflicts in the given reads and in its own writes.
func (b *Buffer) Allocate(config Config, reads ...Read) {
	shape := layout.Coord{num.CeilPow2(config.Tile[emit.Rows]), config.Tile[emit.Columns]}
	b.stages, b.wgmma, b.rows = config.Stages, config.WGMMA, config.Tile[emit.Rows]
	if b.Async && b.laneOrder && !b.suitsLaneOrder(shape) {
		b.Async = false
	}
	b.laneOrder = b.laneOrder && b.Async
	if config.TransposedCopy {
		b.transposed = &Buffer{Operand: b.Operand, g: b.g, sharedFast: otherAxis(b.sharedFast), stages: b.stages}
		b.transposed.Name += "_transposed"
	}
	b.spreadCopy(shape)
	if config.WGMMA {
		const swizzleAlignment = 1024 // the 128-byte swizzle repeats after eight rows
		b.Layout = b.wgmmaLayout(shape)
		b.useTMA(config)
		b.reserve(b.Layout.Shape.Area(), swizzleAlignment, config)
		return
	}
	written := b.copyLayout
	if b.Value == nil {
		written = config.Written
	}
	b.chooseSwizzle(shape, written, reads)
	if b.laneOrder {
		b.copyLayout = b.g.LaneOrderLayout(b.Layout, b.VectorWidth)
	}
	b.dropSpareRows()
	b.reserve(b.copyLayout.Shape().Area(), 1, config)
	if t := b.transposed; t != nil {
		own := slices.DeleteFunc(slices.Clone(reads), func(r Read) bool { return b.source(r) != t })
		t.chooseSwizzle(shape, written, own)
		t.reserve(shape.Area(), 1, config)
	}
}

// WGMMAStageBytes returns what [Buffer.Allocate] would take for each stage. Threads copy a power of two of rows.
func (b *Buffer) WGMMAStageBytes(config Config) int {
	shape := config.Tile
	if !num.IsPow2(shape[emit.Rows]) && b.findTMA(config) == nil {
		shape[emit.Rows] = num.CeilPow2(shape[emit.Rows])
	}
	return shape.Area() * b.Type.Size()
}

// findTMA returns nil unless TMA can copy the tiles in either of its modes. Only im2col can start at any pixel.
func (b *Buffer) findTMA(config Config) *tensorMap {
	if config.NoTMA {
		return nil
	}
	if config.HaloRows == 0 {
		if m := b.findTensorMap(config.Tile); m != nil {
			return m
		}
	}
	return b.findIm2col(config.Tile)
}

// useTMA leaves the copies to TMA, if it can make them.
func (b *Buffer) useTMA(config Config) {
	if config.LiveColumns > 0 && b.globalFast == emit.Columns {
		live := config
		live.Tile[emit.Columns] = num.RoundUp(config.LiveColumns*b.Type.Size(), narrowLineBytes) / b.Type.Size()
		if live.Tile[emit.Columns] < config.Tile[emit.Columns] && b.findTMA(live) != nil {
			config = live
		}
	}
	b.tma = b.findTMA(config)
	if b.tma == nil {
		return
	}
	if config.LiveRows > 0 && b.globalFast == emit.Columns && b.tma.im2col == nil {
		if m := b.findTensorMap(layout.Coord{config.LiveRows, config.Tile[emit.Columns]}); m != nil {
			b.tma, b.rows = m, config.LiveRows
		}
	}
	b.tma.param = b.g.TensorMapParam(emit.BufferName(b.tma.buffer), b.g.Params[b.tma.buffer], b.tma.descriptor)
	b.Layout = layout.TMASwizzle(config.Tile, b.sharedFast, b.Type.Size(), b.tma.descriptor.Box[0]*tmaElementBytes)
}

func (b *Buffer) wgmmaLayout(shape layout.Coord) layout.Shared {
	shape[emit.Rows] = num.CeilPow2(shape[emit.Rows])
	return layout.TMASwizzle(shape, b.sharedFast, b.Type.Size(), shape[b.sharedFast]*b.Type.Size())
}

func (b *Buffer) reserve(stageElements, alignment int, config Config) {
	b.stageElements = stageElements
	b.memory = b.g.Shared(b.Name, b.Type, b.stages*stageElements, num.RoundUp(b.g.Kernel.SharedBytes, alignment))
	b.memory.Len += config.HaloRows * config.Tile[emit.Columns]
}

func (b *Buffer) chooseSwizzle(shape layout.Coord, written layout.Layout, reads []Read) {
	write := tile.BankPattern(written, b.sharedFast, b.Type.Size())
	if b.laneOrder { // which has no conflicts
		write = layout.Access{Width: b.VectorWidth}
	}
	accesses := []layout.Access{write}
	for _, read := range reads {
		if b.source(read) == b {
			accesses = append(accesses, b.readPattern(read))
		}
	}
	b.Layout = layout.Swizzle(shape, b.sharedFast, b.Type.Size(), b.g.Chip.Banks, accesses...)
}

// dropSpareRows leaves out the rounds of a copy that lie wholly beyond a tile whose rows are no power of two.
func (b *Buffer) dropSpareRows() {
	l, round := &b.copyLayout, b.Layout.Shape[emit.Rows]
	if round == b.rows || b.sharedFast == emit.Rows {
		return
	}
	for len(l.Reg) > 0 && l.Reg[len(l.Reg)-1] == (layout.Coord{round / 2, 0}) {
		l.Reg, round = l.Reg[:len(l.Reg)-1], round/2
	}
	if repeat := num.CeilDiv(b.rows, round); repeat > 1 {
		l.Repeat, l.Step = repeat, layout.Coord{round, 0}
	}
}

// spreadCopy shares out the copying of one tile among the threads.
func (b *Buffer) spreadCopy(shape layout.Coord) {
	threads := b.g.Kernel.Threads
	perThread, wholeVector := shape.Area()/threads, tile.VectorBytes/b.Type.Size()
	b.VectorWidth = min(b.VectorWidth, shape[b.globalFast], tile.VectorBytes)
	if !b.Async && !b.g.Chip.IsCPU() {
		// A narrow type has more elements in a vector. Limit them, so that every thread shares in converting them.
		b.VectorWidth = min(b.VectorWidth, max(perThread, wholeVector))
	}
	transposes, slow := b.sharedFast != b.globalFast || b.transposed != nil, otherAxis(b.globalFast)
	smallShare := b.VectorWidth == wholeVector && perThread < 4*wholeVector
	if transposes && smallShare && b.g.Chip.Dialect == target.AMD && b.Type.Size() <= 2 {
		b.VectorWidth /= 2 // a squarer patch takes half as many stores to the LDS, and registers for their addresses
	}
	patch := layout.Coord{1, 1}
	patch[b.globalFast] = b.VectorWidth
	if transposes { // a thread loads several vectors, and transposes that patch in its registers
		patch[slow] = min(max(perThread/b.VectorWidth, 1), wholeVector, shape[slow])
	}
	b.copyLayout = b.g.Blocked(shape, patch, b.globalFast, threads)
	if transposes && !b.g.Chip.IsCPU() {
		b.copyLayout = interleaveForBanks(b.copyLayout, slow, wholeVector)
	}
}

// interleaveForBanks renumbers the threads of a transposing copy. Each four still load neighbouring vectors, so that
// the loads coalesce. Next come the threads whose patches complete a vector along the fast axis of shared memory.
// Otherwise a wave's stores would reach only some of the banks.
func interleaveForBanks(l layout.Layout, sharedFast, vectorElements int) layout.Layout {
	const coalescedBits = 2
	threadBits := slices.Concat(l.Lane, l.Wave)
	completesVector := func(c layout.Coord) bool { return c[sharedFast] > 0 && c[sharedFast] < vectorElements }
	slices.SortStableFunc(threadBits[coalescedBits:], func(a, b layout.Coord) int {
		return cmp.Compare(num.Bit(completesVector(b)), num.Bit(completesVector(a)))
	})
	lanes := len(l.Lane)
	l.Lane, l.Wave = slices.Clip(threadBits[:lanes]), threadBits[lanes:]
	return l
}
