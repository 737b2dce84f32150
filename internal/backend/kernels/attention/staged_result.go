package attention

import (
	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// From the accumulators' layout, each instruction would write only parts of sectors of memory. So a result of 16 bits
// passes through shared memory, and leaves in whole vectors.

const stagedBytes, stagedVector = 2, tile.VectorBytes / 2

// stagingArea is the shared memory that an epilogue may use.
type stagingArea struct {
	offset, bytes int
	copies        int        // one for each warp group that runs an epilogue of its own
	own           index.Expr // the number of this one's
}

// stagedParts returns in how many parts a store of a PV GEMM's result passes through an area. It returns 0 if that has
// no room, or the store does not write vectors of 16-bit elements along the channels.
func (f *flash) stagedParts(p *pvGEMM, store *ir.Node, area stagingArea) int {
	const mostParts = 2
	g, shape := f.g, p.accumulators.Layout.Shape()
	if store.Type.Size() != stagedBytes || f.scores.atom.IsFMA() {
		return 0
	}
	probe := g.NewEvaluator(shape)
	at, guard := f.resultPoint(p, probe.Vars)
	if probe.StoreAccess(store, at, guard).Width(columns) < stagedVector {
		return 0
	}
	for parts := 1; parts <= min(mostParts, f.resultChunks(p)); parts *= 2 {
		elements := shape.Area() / parts
		if area.copies*elements*stagedBytes <= area.bytes && elements >= stagedVector*g.Kernel.Threads {
			return parts
		}
	}
	return 0
}

// storeStaged writes a store of a PV GEMM's result through an area, in so many parts.
func (f *flash) storeStaged(p *pvGEMM, store *ir.Node, area stagingArea, parts int) {
	g, whole, chunks := f.g, p.accumulators.Layout, f.resultChunks(p)/parts
	written := whole.Part(parts)
	shape := written.Shape()
	vector := stagedVector
	if _, held := written.Along(columns); held == vector/2 { // whose writes would then meet each bank twice
		vector = held
	}
	read := g.Blocked(shape, layout.Coord{1, vector}, columns, g.Kernel.Threads)
	swizzle := layout.Swizzle(shape, columns, stagedBytes, g.Chip.Banks,
		tile.BankPattern(written, columns, stagedBytes), tile.BankPattern(read, columns, stagedBytes))
	memory := g.Shared("results", store.Type, area.copies*shape.Area(), area.offset)
	staged := func(ev *emit.Evaluator, place layout.Point) tile.Access {
		return tile.Access{Vars: ev.Vars, Mem: memory, Offset: area.own.Mul(shape.Area()).Add(swizzle.Offset(place))}
	}
	g.Unrolled("part", parts, func(part index.Expr) {
		corner := whole.At(part.Mul(written.Regs()), index.Zero)
		g.Barrier()
		g.Unrolled("chunk", chunks, func(chunk index.Expr) {
			l := f.takeChunk(p, part.Mul(chunks).Add(chunk))
			ev := g.NewEvaluator(l.Shape())
			place := written.At(chunk.Mul(l.Regs()), index.Zero).Add(ev.Vars)
			at, guard := f.resultPoint(p, corner.Add(place))
			value := ev.Bind(store.Args[0], at, guard)
			ev.Load(l, false)
			g.Store(ev.Map("results", value), staged(ev, place))
		})
		g.Barrier()
		ev := g.NewEvaluator(shape)
		at, guard := f.resultPoint(p, corner.Add(ev.Vars))
		g.Store(g.Load("results", read, staged(ev, ev.Vars)), ev.StoreAccess(store, at, guard))
	})
}
