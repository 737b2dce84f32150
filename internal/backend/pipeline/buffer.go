package pipeline

import (
	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Operand describes what a [Buffer] holds.
type Operand struct {
	Name  string
	Value *ir.Node    // with any prologue
	Type  tensor.Type // in shared memory
	Space emit.Space  // whose first two modes the tiles span
	Atom  *target.Atom
	KAxis int // the axis of the tile that the atom sums along
	// Broadcast says that FMAs take one element of this operand at a time, and a vector of the other.
	Broadcast bool
}

// Buffer is an operand's circular buffer in shared memory. The tile of step s lies in stage s % stages.
type Buffer struct {
	Operand
	// Async says that the tiles can bypass registers, by an asynchronous copy or TMA.
	Async bool
	// VectorWidth counts the elements that a thread copies at once.
	VectorWidth int
	// CopyRegisters estimates those that each element of a tile takes while it is on its way, with its address.
	CopyRegisters float64
	// Layout places a tile within its stage.
	Layout layout.Shared
	// Multicast counts the workgroups of a cluster that all receive each TMA copy. It is 0 without multicast.
	Multicast int

	g          *emit.Generator
	globalFast int           // the tile's contiguous axis in global memory
	sharedFast int           // and in shared memory
	copyLayout layout.Layout // says which thread copies which element
	rows       int           // of a tile, which Layout rounds up to a power of two unless TMA copies it
	memory     *kernel.Memory
	// transposed, unless it is nil, holds each tile once more, contiguous along the other axis.
	transposed    *Buffer
	laneOrder     bool           // its asynchronous copies write in lane order
	full          *kernel.Memory // has an mbarrier for each stage, on which its TMA copies complete
	stages        int
	stageElements int
	wgmma         bool
	tma           *tensorMap // nil unless TMA copies the tiles
}

// NewBuffer decides how an operand's tiles travel. [Buffer.Allocate] must follow, once their shape is known.
func NewBuffer(g *emit.Generator, o Operand) *Buffer {
	b := &Buffer{Operand: o, g: g, globalFast: emit.Columns}
	if g.Locality.Faster(o.Value, o.Space.Modes[emit.Rows], o.Space.Modes[emit.Columns]) {
		b.globalFast = emit.Rows
	}
	probe, terms := g.Probe(o.Space, o.Value)
	b.VectorWidth = probe.VectorWidth(b.globalFast)
	b.Async = terms[0].PlainLoad() != nil && b.suitsAsyncCopy(terms[0].PlainLoad().Node.Buffer)
	b.sharedFast = b.chooseSharedFastAxis()
	b.CopyRegisters = b.copyRegisters(probe)
	return b
}

func (b *Buffer) copyRegisters(probe *emit.Evaluator) (registers float64) {
	const registerBytes = 4
	for _, load := range probe.Loads {
		if !load.Access.Offset.Uses(probe.Vars[b.globalFast]) { // one element serves a whole vector
			registers += 2 / float64(b.VectorWidth)
			continue
		}
		width := load.Access.Width(b.globalFast)
		perVector := 1 + len(load.Guard)/2 // for its address and its bounds
		if !b.Async {
			perVector += num.CeilDiv(width*load.Node.Type.Size(), registerBytes)
		}
		registers += float64(perVector) / float64(width)
	}
	if b.Value.Op != ir.OpLoad && b.Value.Op != ir.OpView { // a prologue's results
		registers += float64(b.Type.Size()) / registerBytes
	}
	return registers
}

// IsContiguousAlongK reports whether the operand lies so in global memory.
func (b *Buffer) IsContiguousAlongK() bool { return b.globalFast == b.KAxis }

// suitsAsyncCopy reports whether the tile can be used just as it lies in global memory.
func (b *Buffer) suitsAsyncCopy(source *ir.Buffer) bool {
	instruction, exists := b.g.Chip.AsyncCopyOf(b.VectorWidth * b.Type.Size())
	b.laneOrder = instruction.LaneOrder
	switch {
	case !exists, b.Value.Type != b.Type, b.Type.Bits() < 8:
		return false
	case b.laneOrder:
		return !b.Atom.IsFMA() && (b.IsContiguousAlongK() || b.readsEitherWay()) && source.Bytes() <= laneOrderSpan
	case b.Type.Size() == 1 && !b.IsContiguousAlongK():
		return false // ldmatrix cannot transpose bytes
	case b.Atom.IsFMA() && b.IsContiguousAlongK():
		return false // FMAs read vectors along M or N
	}
	return true
}

// laneOrderSpan is how far apart a direct load's addresses may lie, in bytes. It is half of what a descriptor spans.
const laneOrderSpan = 1 << 30

// suitsLaneOrder reports whether every wave that copies has a whole row of vectors, and all addresses fit a descriptor.
func (b *Buffer) suitsLaneOrder(shape layout.Coord) bool {
	ev, tiles := b.g.NewEvaluator(shape), b.Space.Tiles(shape)
	at, guard := b.Space.TilePoint(ev.Vars, shape, index.Var("down", tiles[emit.Rows]),
		index.Var("across", tiles[emit.Columns]), index.Var("batch", b.Space.Size(emit.Batch)))
	access := ev.Bind(b.Value, at, guard).PlainLoad().Access
	first, last := access.Offset.Range()
	return shape.Area() >= b.VectorWidth*b.g.Chip.WaveSize && shape[b.globalFast] >= b.VectorWidth &&
		(last-first)*b.Type.Size() <= laneOrderSpan
}

// readsEitherWay reports whether fragments cost the same to read along either axis of shared memory.
func (b *Buffer) readsEitherWay() bool {
	chip := b.g.Chip
	return chip.IsCPU() && b.Broadcast ||
		(chip.LdMatrix || chip.TransposingRead) && b.Type.Size() == 2 ||
		!b.Atom.IsFMA() && b.Atom.A.Regs() == 1
}

// WantsTransposedCopy reports whether a GEMM that sums along an axis of the tile would read it element by element.
func (b *Buffer) WantsTransposedCopy(kAxis int) bool {
	return !b.Async && !b.Atom.IsFMA() && !b.readsEitherWay() && b.sharedFast != kAxis
}

func (b *Buffer) chooseSharedFastAxis() int {
	switch {
	case b.Async, b.readsEitherWay():
		return b.globalFast
	case b.Atom.IsFMA():
		return otherAxis(b.KAxis)
	}
	return b.KAxis
}

func otherAxis(axis int) int { return 1 - axis }

// NewExchangeBuffer returns a buffer that is filled from registers, by a store to [Buffer.Access], and never from
// global memory. Attention uses one where the accumulators of one GEMM lie in other lanes than the next GEMM's A must.
// That GEMM sums along kAxis.
func NewExchangeBuffer(g *emit.Generator, name string, atom *target.Atom, kAxis int) *Buffer {
	fast := kAxis
	if atom.IsFMA() {
		fast = otherAxis(kAxis)
	}
	return &Buffer{
		Operand: Operand{Name: name, Type: atom.TypeA}, VectorWidth: 1, g: g, globalFast: fast, sharedFast: fast,
	}
}

// HasIdleThreads reports whether a tile has fewer vectors than there are threads, so that copying it takes a branch.
func (b *Buffer) HasIdleThreads() bool {
	return b.copyLayout.Replica(b.g.Kernel.Thread) != index.Const(0)
}

// UsesTMA reports whether TMA copies the tiles.
func (b *Buffer) UsesTMA() bool { return b.tma != nil }

// Locator returns the operand's coordinate for a place in a tile, and the guard outside which the operand is zero.
type Locator func(place layout.Point) ([]index.Expr, index.Guard)

// Fetch starts to load a tile into the stage of a step. If the tile passes through registers, it returns the function
// that stores it to shared memory. Work between the two hides the latency of the loads.
func (b *Buffer) Fetch(step index.Expr, locate Locator) (store func()) {
	if b.UsesTMA() {
		b.fetchByTMA(step, locate)
		return func() {}
	}
	ev := b.g.NewEvaluator(b.copyLayout.Shape())
	at, guard := locate(ev.Vars)
	term := ev.Bind(b.Value, at, guard.And(index.Below(ev.Vars[emit.Rows], b.rows)))
	ev.MarkMainloop()
	load, stage := term.PlainLoad(), b.Access(ev.Vars, ev.Vars, step)
	switch {
	case b.laneOrder:
		start := kernel.Ref{Mem: b.memory, Index: b.stageOffset(step)}
		b.g.CopyInLaneOrder(b.copyLayout, b.VectorWidth, start, load.Access)
		return func() {}
	case b.Async:
		b.g.CopyAsync(b.copyLayout, b.VectorWidth, stage, load.Access)
		return func() {}
	}
	ev.Load(b.copyLayout, load != nil)
	return func() {
		var values tile.Tile
		if load != nil && load.Node.Type == b.Type && load.Tile.Layout.Regs() == b.copyLayout.Regs() {
			values = load.Tile
		} else {
			storeLayout, _ := b.copyLayout.Along(b.sharedFast)
			values = ev.MMAOperand(b.Name+"_stage", term, b.Type, storeLayout)
		}
		b.g.Store(values, stage)
		if b.transposed != nil {
			b.g.Store(values, b.transposed.Access(ev.Vars, ev.Vars, step))
		}
	}
}

func (b *Buffer) stageOffset(step index.Expr) index.Expr {
	return step.Mod(b.stages).Mul(b.stageElements)
}

// Ref returns the element at a place in the stage of a step.
func (b *Buffer) Ref(place layout.Point, step index.Expr) kernel.Ref {
	return kernel.Ref{Mem: b.memory, Index: b.Access(place, place, step).Offset}
}

// Access returns the access to a place in the stage of a step. The place is written in vars.
func (b *Buffer) Access(vars, place layout.Point, step index.Expr) tile.Access {
	return tile.Access{Vars: vars, Mem: b.memory, Offset: b.stageOffset(step).Add(b.Layout.Offset(place))}
}
