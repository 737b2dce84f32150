package gemm

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/tensor/index"
)

// An epilogue that loads no more than a row or a column, such as a bias, can run in the accumulators' own layout. What
// then passes through shared memory is its 16-bit results, which are half as many bytes. TMA can store them from there.

// canStageResults reports whether the epilogue is such.
func (k *gemm) canStageResults() bool {
	// Without wgmma a thread has few registers to spare, and a subtile is all of its accumulators.
	const mostCost = 16
	if len(k.stores) != 1 || k.reduces() || k.g.Chip.IsCPU() || k.atom.IsFMA() || k.stores[0].Type.Size() != 2 {
		return false
	}
	row, column := index.Var("m", k.space.Size(modeM)), index.Var("n", k.space.Size(modeN))
	at, guard := k.space.Point(row, column, emit.Unused, index.Var("batch", k.space.Size(modeBatch)))
	probe := k.g.NewEvaluator(k.config.tile)
	probe.Bind(k.stores[0], k.nodes[0].Result(at), guard)
	isMatrix := func(load *emit.Term) bool { return load.Access.Offset.Uses(row) && load.Access.Offset.Uses(column) }
	return !slices.ContainsFunc(probe.Loads, isMatrix) && (k.config.wgmma || costOf(probe) <= mostCost)
}

// useTMA leaves the stores to TMA, if the subtiles are boxes of the output.
func (e *epilogue) useTMA(fastAxis int) {
	const widestPanel, narrowestPanel = 64, 32
	k := e.gemm
	width, slowAxis := num.GCD(min(e.subtile[fastAxis], widestPanel), k.config.tile[fastAxis]), otherMode(fastAxis)
	cutsRows := k.config.tile[slowAxis]%e.subtile[slowAxis] != 0
	if k.config.specialization == tunable.Unspecialized || width < narrowestPanel || cutsRows {
		return
	}
	e.tma = pipeline.NewTMAOutput(k.g, k.stores[0], e.subtile, fastAxis, width, e.locate(index.Var("subtile", e.subtiles)))
	if e.tma != nil {
		e.swizzle = e.tma.Layout
	}
}

// locate places a subtile in the output. A tile that has moved back from the edge then stores its neighbour's part too,
// with the same values.
func (e *epilogue) locate(subtile index.Expr) pipeline.Locator {
	return func(place layout.Point) ([]index.Expr, index.Guard) {
		place = e.corner(subtile).Add(place)
		at, guard := e.gemm.point(offsets{modeM: place[modeM], modeN: place[modeN]})
		return e.gemm.nodes[0].Result(at), guard
	}
}

// stageResults finishes one subtile. Without TMA, the threads store it in chunks of a layout.
func (e *epilogue) stageResults(accumulators []tile.Tile, subtile index.Expr, l layout.Layout) {
	k, g, corner := e.gemm, e.gemm.g, e.corner(subtile)
	results, vars := e.results(accumulators, subtile), tile.Vars(e.subtile)
	e.finish()
	g.Barrier()
	g.Store(results, e.access(0, vars, vars))
	if e.tma != nil {
		e.tma.Start(kernel.Ref{Mem: e.staging[0], Index: e.base}, e.locate(subtile), func(panel layout.Point) index.Guard {
			return k.isLive(corner.Add(panel))
		})
		return
	}
	g.Barrier()
	e.forEachChunk(l, func(ev *emit.Evaluator, place layout.Point) {
		at, guard := k.outputPoint(corner.Add(place))
		g.Store(g.Load("results", l, e.access(0, ev.Vars, place)), ev.StoreAccess(k.stores[0], at, guard))
	})
}

// results computes a subtile of the store's value, in the accumulators' layout.
func (e *epilogue) results(accumulators []tile.Tile, subtile index.Expr) tile.Tile {
	k, g := e.gemm, e.gemm.g
	for i, n := range k.nodes {
		g.Origin = n.Origin
		g.Results[n] = g.Slice("subtile", accumulators[i], subtile, e.subtiles)
	}
	ev, l, store := g.NewEvaluator(e.subtile), g.Results[k.nodes[0]].Layout, k.stores[0]
	at, guard := e.locate(subtile)(ev.Vars)
	value := ev.Bind(store.Args[0], at, guard)
	ev.Load(l, false)
	results := g.Declare("results", store.Type, l)
	ev.ForEach(nil, func(element *emit.Element) { g.Assign(results.At(element.At), element.Value(value)) })
	return results
}

// finish waits until TMA has read what has been staged. A workgroup must do so before it ends.
func (e *epilogue) finish() {
	if e.tma != nil {
		e.tma.Wait()
	}
}
