// Package pipeline moves tiles of GEMM operands from global memory into shared memory (LDS on AMD), some steps ahead
// of the matrix instructions that read them. CUTLASS calls this a multistage mainloop.
//
// A tile travels in one of three ways:
//
//   - Through registers. This works on every chip, and only this way can apply a prologue or transpose the tile.
//   - By cp.async, from sm_80 on. Each thread commits its copies, and later waits for them.
//   - By TMA, on sm_90. One thread starts the copy, which completes on an mbarrier.
package pipeline

import (
	"cmp"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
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
	// Async says that the tiles can bypass registers, by cp.async or TMA.
	Async bool
	// VectorWidth counts the elements that a thread copies at once.
	VectorWidth int
	// Layout places a tile within its stage.
	Layout layout.Shared
	// Full has an mbarrier for each stage, on which its TMA copies complete.
	Full *kernel.Memory
	// Multicast counts the workgroups of a cluster that all receive each TMA copy. It is 0 without multicast.
	Multicast int

	g          *emit.Generator
	globalFast int           // the tile's contiguous axis in global memory
	sharedFast int           // and in shared memory
	copyLayout layout.Layout // says which thread copies which element
	memory     *kernel.Memory
	stages     int
	wgmma      bool
	tma        *tensorMap // nil unless TMA copies the tiles
}

// NewBuffer decides how an operand's tiles travel. [Buffer.Allocate] must follow, once their shape is known.
func NewBuffer(g *emit.Generator, o Operand) *Buffer {
	b := &Buffer{Operand: o, g: g, globalFast: emit.Columns}
	if g.Locality.Faster(o.Value, o.Space.Modes[emit.Rows], o.Space.Modes[emit.Columns]) {
		b.globalFast = emit.Rows
	}
	probe, terms := g.Probe(o.Space, o.Value)
	b.VectorWidth = probe.VectorWidth(b.globalFast)
	b.Async = terms[0].PlainLoad() != nil && b.suitsAsyncCopy()
	b.sharedFast = b.chooseSharedFastAxis()
	return b
}

// suitsAsyncCopy reports whether the tile can be used just as it lies in global memory.
func (b *Buffer) suitsAsyncCopy() bool {
	const leastBytes = 4 // that cp.async moves
	kContiguous := b.globalFast == b.KAxis
	switch {
	case !b.g.Chip.AsyncCopy, b.Value.Type != b.Type, b.VectorWidth*b.Type.Size() < leastBytes:
		return false
	case b.Type.Size() == 1 && !kContiguous:
		return false // ldmatrix cannot transpose bytes
	case b.Atom.IsFMA() && kContiguous:
		return false // FMAs read vectors along M or N
	}
	return true
}

func (b *Buffer) chooseSharedFastAxis() int {
	chip := b.g.Chip
	readsEitherWay := chip.IsCPU() && b.Broadcast ||
		chip.LdMatrix && b.Type.Size() == 2 ||
		!b.Atom.IsFMA() && b.Atom.A.Regs() == 1
	switch {
	case b.Async, readsEitherWay:
		return b.globalFast
	case b.Atom.IsFMA():
		return otherAxis(b.KAxis)
	}
	return b.KAxis
}

func otherAxis(axis int) int { return 1 - axis }

// NewExchangeBuffer returns a buffer that is filled from registers, by a store to [Buffer.Access], and never from
// global memory. Attention uses one where the accumulators of one GEMM lie in other lanes than the next GEMM's A must.
func NewExchangeBuffer(g *emit.Generator, name string, atom *target.Atom) *Buffer {
	fast := emit.Columns
	if atom.IsFMA() {
		fast = emit.Rows
	}
	return &Buffer{
		Operand: Operand{Name: name, Type: atom.TypeA}, VectorWidth: 1, g: g, globalFast: fast, sharedFast: fast,
	}
}

// Config is what a kernel's schedule decides about a buffer.
type Config struct {
	Tile   layout.Coord
	Stages int
	WGMMA  bool // the tiles are read by wgmma, which fixes their swizzle
	NoTMA  bool
}

// Allocate places the stages in shared memory. Unless wgmma reads them, it searches for the swizzle with the fewest
// bank conflicts in the given accesses and in its own writes.
func (b *Buffer) Allocate(config Config, accesses ...layout.Access) {
	g, size := b.g, b.Type.Size()
	b.stages, b.wgmma = config.Stages, config.WGMMA
	b.spreadCopy(config.Tile)
	offset := g.Kernel.SharedBytes
	if config.WGMMA {
		const swizzleAlignment = 1024 // the 128-byte swizzle repeats after eight rows
		offset = num.RoundUp(offset, swizzleAlignment)
		b.Layout = layout.TMASwizzle(config.Tile, b.sharedFast, size)
		if g.Chip.TMA && !config.NoTMA {
			b.tma = b.findTensorMap()
		}
	} else {
		if b.Value != nil {
			accesses = append(accesses, tile.BankPattern(b.copyLayout, b.sharedFast, size))
		}
		b.Layout = layout.Swizzle(config.Tile, b.sharedFast, size, g.Chip.Banks, accesses...)
	}
	b.memory = g.Shared(b.Name, b.Type, b.stages*config.Tile.Area(), offset)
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
	patch := layout.Coord{1, 1}
	patch[b.globalFast] = b.VectorWidth
	transposes := b.sharedFast != b.globalFast
	if transposes { // a thread loads several vectors, and transposes that patch in its registers
		patch[b.sharedFast] = min(max(perThread/b.VectorWidth, 1), wholeVector, shape[b.sharedFast])
	}
	b.copyLayout = b.g.Blocked(shape, patch, b.globalFast, threads)
	if transposes && !b.g.Chip.IsCPU() {
		b.copyLayout = interleaveForBanks(b.copyLayout, b.sharedFast, wholeVector)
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

// UsesTMA reports whether TMA copies the tiles.
func (b *Buffer) UsesTMA() bool { return b.tma != nil }

// Locator returns the operand's coordinate for a place in a tile, and the guard outside which the operand is zero.
type Locator func(place layout.Point) ([]index.Expr, index.Guard)

// Fetch starts to load a tile into the stage of a step. If the tile passes through registers, the function that Fetch
// returns stores it to shared memory. Work between the two hides the latency of the loads.
func (b *Buffer) Fetch(step index.Expr, locate Locator) (finish func()) {
	if b.UsesTMA() {
		b.fetchByTMA(step, locate)
		return func() {}
	}
	ev := b.g.NewEvaluator(b.Layout.Shape)
	at, guard := locate(ev.Vars)
	term := ev.Bind(b.Value, at, guard)
	load, stage := term.PlainLoad(), b.Access(ev.Vars, ev.Vars, step)
	if b.Async {
		b.g.CopyAsync(b.copyLayout, b.VectorWidth, stage, load.Access)
		return func() {}
	}
	ev.Load(b.copyLayout, load != nil)
	return func() {
		if load != nil && load.Node.Type == b.Type && load.Tile.Layout.Regs() == b.copyLayout.Regs() {
			b.g.Store(load.Tile, stage)
			return
		}
		storeLayout, _ := b.copyLayout.Along(b.sharedFast)
		b.g.Store(ev.MMAOperand(b.Name+"_stage", term, b.Type, storeLayout), stage)
	}
}

func (b *Buffer) stageOffset(step index.Expr) index.Expr {
	return step.Mod(b.stages).Mul(b.memory.Len / b.stages)
}

// Access returns the access to a place in the stage of a step. The place is written in vars.
func (b *Buffer) Access(vars, place layout.Point, step index.Expr) tile.Access {
	return tile.Access{Vars: vars, Mem: b.memory, Offset: b.stageOffset(step).Add(b.Layout.Offset(place))}
}

// Read says how a GEMM reads a buffer: as its A or its B, and summing along which axis of the tile.
type Read struct {
	MMA   tile.TiledMMA
	Side  int // tile.A or tile.B
	KAxis int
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
	vars := tile.Vars(read.MMA.Operands[read.Side].Shape())
	place := layout.Point{corner[0].Add(vars[otherAxis(read.KAxis)]), corner[1].Add(vars[read.KAxis])}
	return b.g.LoadFragment(b.Name+"_fragment", read.MMA, read.Side, b.fragmentFastAxis(read),
		b.Access(vars, place, step))
}

// ReadPattern describes how [Buffer.LoadFragment] meets the banks.
func (b *Buffer) ReadPattern(read Read) layout.Access {
	pattern := read.MMA.ReadPattern(read.Side, b.fragmentFastAxis(read))
	if read.KAxis == emit.Rows {
		pattern.Lane = layout.Layout{Lane: pattern.Lane}.Transposed().Lane
	}
	return pattern
}

// WritePattern describes how storing a tile of some layout meets the banks.
func (b *Buffer) WritePattern(l layout.Layout) layout.Access {
	return tile.BankPattern(l, b.sharedFast, b.Type.Size())
}

// WGMMASource is [Buffer.LoadFragment] for wgmma, which reads shared memory itself.
func (b *Buffer) WGMMASource(kAxis int, step index.Expr, corner layout.Point) tile.WGMMASource {
	return tile.WGMMASource{Mem: b.memory, Base: b.stageOffset(step), Layout: b.Layout, Corner: corner, KAxis: kAxis}
}
