package gemm

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// An epilogue that loads no more than a row or a column, such as a bias, can run in the accumulators' own layout. What
// then passes through shared memory is its 16-bit results, which are half as many bytes.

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

// stageResults finishes one subtile, and stores it in chunks of a layout.
func (e *epilogue) stageResults(accumulators []tile.Tile, subtile index.Expr, l layout.Layout) {
	k, g, corner := e.gemm, e.gemm.g, e.corner(subtile)
	results, vars := e.results(accumulators, subtile), tile.Vars(e.subtile)
	g.Barrier()
	g.Store(results, e.access(0, vars, vars))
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
	at, guard := k.outputPoint(e.corner(subtile).Add(ev.Vars))
	value := ev.Bind(store.Args[0], at, guard)
	ev.Load(l, false)
	return ev.Map("results", value)
}
