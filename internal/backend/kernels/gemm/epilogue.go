package gemm

import (
	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/tensor/index"
)

// epilogue applies the fused elementwise work to the accumulators, and stores the results.
//
// A matrix instruction leaves a thread's accumulators scattered over the tile. So they pass through shared memory, one
// subtile at a time, and are read back in a layout in which each thread holds neighbours along the output's contiguous
// axis. Residuals are then loaded, and results stored, as whole vectors.
type epilogue struct {
	gemm     *gemm
	subtile  layout.Coord
	subtiles int
	staging  []*kernel.Memory // for each GEMM
	swizzle  layout.Shared
	// partials counts the partial sums of each element, which lie in the staging area one after another.
	partials int
	base     index.Expr // where this warp group's copy of the staging area starts

	stagesResults bool // see [gemm.canStageResults]
}

// stagingArea is the shared memory that an epilogue may use.
type stagingArea struct {
	offset, bytes int
	copies        int // one for each warp group that runs an epilogue of its own
	partials      int // of each element, that different waves hold; 0 means 1
	mostSubtiles  int // into which the accumulators' layout can be cut
}

// newEpilogue halves the subtile until it fits the area, or cannot be cut further, and allocates it.
func (k *gemm) newEpilogue(area stagingArea) *epilogue {
	l, size := k.accumulatorLayout(), k.nodes[0].Type.Size()
	e := &epilogue{gemm: k, subtiles: max(l.Repeat, 1), partials: max(area.partials, 1)}
	l.Repeat, l.Step = 0, layout.Coord{}
	e.subtile, e.stagesResults = l.Shape(), e.partials == 1 && k.canStageResults()
	staged := k.nodes
	if e.stagesResults {
		staged, size = k.stores, k.stores[0].Type.Size()
	}
	for len(staged)*e.subtile.Area()*size > area.bytes && e.subtiles < area.mostSubtiles {
		l.Reg = l.Reg[:len(l.Reg)-1]
		e.subtile, e.subtiles = l.Shape(), 2*e.subtiles
	}
	elements := area.copies * e.partials * e.subtile.Area()
	for i, n := range staged {
		k.g.Origin = n.Origin
		e.staging = append(e.staging, k.g.Shared("epilogue", n.Type, elements, area.offset+i*elements*size))
	}
	return e
}

// run finishes the current output tile, in the copy of the staging area with a number.
func (e *epilogue) run(accumulators []tile.Tile, stagingCopy index.Expr) {
	k, g := e.gemm, e.gemm.g
	size := e.staging[0].Type.Size()
	l, fastAxis := e.outputLayout()
	e.swizzle = layout.Swizzle(e.subtile, fastAxis, size, g.Chip.Banks,
		tile.BankPattern(k.accumulatorLayout(), fastAxis, size), tile.BankPattern(l, fastAxis, size))
	e.base = stagingCopy.Mul(e.subtile.Area())

	g.Comment("Epilogue: pass the accumulators through shared memory into the output's layout.")
	// Subtiles lie one above another whenever there are reductions. So one over M spans them all, and one over N does
	// not.
	overM := e.newReduction(modeM)
	g.Unrolled("subtile", e.subtiles, func(subtile index.Expr) {
		g.If(k.isLive(e.corner(subtile)), func() { e.runSubtile(accumulators, subtile, l, overM) })
	})
	overM.store(index.Const(0))
}

func (e *epilogue) runSubtile(accumulators []tile.Tile, subtile index.Expr, l layout.Layout, overM *reduction) {
	k, g := e.gemm, e.gemm.g
	if e.stagesResults {
		e.stageResults(accumulators, subtile, l)
		return
	}
	g.Barrier()
	// The partial sums of a GEMV's waves count as further rows.
	vars, corner := tile.Vars(layout.Coord{e.partials * e.subtile[modeM], e.subtile[modeN]}), e.corner(subtile)
	for i, n := range k.nodes {
		g.Origin = n.Origin
		g.Store(g.Slice("subtile", accumulators[i], subtile, e.subtiles), e.access(i, vars, vars))
	}
	g.Barrier()
	if len(k.stores) > 0 {
		e.readBack(l, corner, func(ev *emit.Evaluator, at []index.Expr, guard index.Guard) {
			ev.Store(l, k.stores, at, guard)
		})
	}
	overM.add(corner)
	overN := e.newReduction(modeN)
	overN.add(corner)
	overN.store(corner[modeM])
}

// access returns the access to a place in the staged subtile of one GEMM.
func (e *epilogue) access(gemm int, vars, place layout.Point) tile.Access {
	base, rows := e.base, e.subtile[modeM]
	if e.partials > 1 {
		base, place[modeM] = base.Add(place[modeM].Div(rows).Mul(e.subtile.Area())), place[modeM].Mod(rows)
	}
	return tile.Access{Vars: vars, Mem: e.staging[gemm], Offset: base.Add(e.swizzle.Offset(place))}
}

// corner returns where the subtile with a number starts in the tile.
func (e *epilogue) corner(subtile index.Expr) layout.Point {
	l := e.gemm.accumulatorLayout()
	return l.At(subtile.Mul(l.Regs()/e.subtiles), index.Zero)
}

// outputLayout spreads over the threads as much of a subtile as they finish at once, and says along which axis the
// output is contiguous.
func (e *epilogue) outputLayout() (l layout.Layout, fastAxis int) {
	// A warp-specialised kernel has few waves on a compute unit, so each must keep more loads in flight.
	const elementsInFlight, specializedElementsInFlight = 16, 32
	k, threads := e.gemm, e.gemm.g.Kernel.Threads
	probe := k.g.NewEvaluator(e.subtile)
	at, guard := k.outputPoint(e.corner(index.Var("subtile", e.subtiles)).Add(probe.Vars))
	probe.BindAll(k.stores, at, guard)

	fastAxis = modeN
	if len(k.stores) > 0 {
		offset := probe.Stores[0].Access.Offset
		if num.CompareStrides(locality.Stride(offset, probe.Vars[modeM]),
			locality.Stride(offset, probe.Vars[modeN])) < 0 {
			fastAxis = modeM
		}
	}
	perThread := min(probe.ElementsPerThread(), elementsInFlight)
	if k.config.specialization != tunable.Unspecialized {
		perThread = min(probe.ElementsPerThread(), specializedElementsInFlight)
	}
	vector, chunk := layout.Coord{1, 1}, e.subtile
	vector[fastAxis] = min(probe.VectorWidth(fastAxis), probe.ElementsPerThread(), chunk[fastAxis])
	if e.partials > 1 { // a GEMV's tile is so small that every element can have a thread
		vector[fastAxis] = min(vector[fastAxis], max(chunk.Area()/threads, 1))
	}
	for chunk.Area() > max(perThread*threads, chunk[fastAxis]) {
		chunk[otherMode(fastAxis)] /= 2
	}
	return k.g.Blocked(chunk, vector, fastAxis, threads), fastAxis
}

// forEachChunk loops over a subtile in chunks of one layout. It gives body the place in the subtile, in the variables
// of an evaluator.
func (e *epilogue) forEachChunk(l layout.Layout, body func(ev *emit.Evaluator, place layout.Point)) {
	g, chunk := e.gemm.g, l.Shape()
	counts := []int{e.subtile[modeM] / chunk[modeM], e.subtile[modeN] / chunk[modeN]}
	g.Loop("chunk", num.Product(counts), func(number index.Expr) {
		ev, position := g.NewEvaluator(chunk), index.Unflatten(number, counts)
		body(ev, layout.Point{position[modeM].Mul(chunk[modeM]), position[modeN].Mul(chunk[modeN])}.Add(ev.Vars))
	})
}

// readBack loops over the staged subtile that starts at a corner, in chunks of one layout. For each chunk it makes the
// accumulators the GEMMs' results, and calls use with their coordinate in the output.
func (e *epilogue) readBack(
	l layout.Layout, corner layout.Point, use func(ev *emit.Evaluator, at []index.Expr, guard index.Guard),
) {
	g := e.gemm.g
	e.forEachChunk(l, func(ev *emit.Evaluator, place layout.Point) {
		for i, n := range e.gemm.nodes {
			g.Origin = n.Origin
			sum := g.Load("gemm", l, e.access(i, ev.Vars, place))
			g.Unrolled("wave", e.partials-1, func(wave index.Expr) {
				below := layout.Point{wave.Plus(1).Mul(e.subtile[modeM]), index.Const(0)}
				partial := g.Load("partial", l, e.access(i, ev.Vars, place.Add(below)))
				g.Each(l, func(at tile.Element) { g.Accumulate(sum, at, ir.OpAdd, tile.Read(partial.At(at))) })
			})
			g.Results[n] = sum
		}
		at, guard := e.gemm.outputPoint(corner.Add(place))
		use(ev, at, guard)
	})
}

// leastStagingBytes is the shared memory that an epilogue may take, even if the mainloop has less.
func (p Problem) leastStagingBytes() int {
	const amdBytes = 16 << 10
	if p.hasCostModel() {
		return amdBytes
	}
	return p.chip.SharedBytes / 4
}
