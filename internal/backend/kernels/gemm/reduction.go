package gemm

import (
	"math"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// reduction is an epilogue's reductions of its tile over M, or those over N, such as batch norm's statistics of a
// convolution. Each tile stores partial results, and a second kernel combines them.
//
// In the IR each is store(reduce(view(input))), where the view splits the mode at the tiles' edges.
type reduction struct {
	epilogue     *epilogue
	mode         int
	stores       []*ir.Node
	layout       layout.Layout
	accumulators []tile.Tile
}

func (e *epilogue) newReduction(mode int) *reduction {
	const elementsPerThread = 4
	g, fastAxis := e.gemm.g, e.swizzle.Fast
	vector, chunk := layout.Coord{1, 1}, e.subtile
	vector[fastAxis] = min(elementsPerThread, chunk[fastAxis])
	for chunk.Area() > elementsPerThread*g.Kernel.Threads && chunk[mode] > vector[mode] {
		chunk[mode] /= 2
	}
	r := &reduction{
		epilogue: e, mode: mode, stores: e.gemm.reductions[mode],
		layout: g.Blocked(chunk, vector, fastAxis, g.Kernel.Threads),
	}
	for _, store := range r.stores {
		n := store.Args[0]
		g.Origin = n.Origin
		r.accumulators = append(r.accumulators,
			g.Fill("partial", n.Type, r.layout.Without(mode, 1, math.MaxInt), n.Combine.Identity(n.Type)))
	}
	return r
}

// add accumulates the staged subtile that starts at a corner.
func (r *reduction) add(corner layout.Point) {
	if len(r.stores) == 0 {
		return
	}
	r.epilogue.readBack(r.layout, corner, func(ev *emit.Evaluator, at []index.Expr, guard index.Guard) {
		var inputs []*emit.Term
		for _, store := range r.stores {
			splitView := store.Args[0].Args[0]
			inputs = append(inputs, ev.Bind(splitView.Args[0], at, guard))
		}
		ev.Load(r.layout, false)
		ev.ForEach(nil, func(e *emit.Element) {
			for i, store := range r.stores {
				e.Reduce(r.accumulators[i], store.Args[0], inputs[i])
			}
		})
	})
}

// store writes the partial results, which start at an offset along the mode that is kept. The waves exchange
// theirs in the staging area, since a large tile's mainloop leaves no other shared memory.
func (r *reduction) store(offset index.Expr) {
	k, kept := r.epilogue.gemm, otherMode(r.mode)
	for i, store := range r.stores {
		ev, partials := k.g.NewEvaluator(layout.Coord{r.epilogue.subtile[kept], 1}), r.accumulators[i]
		at, guard := k.point(offsets{kept: offset.Add(ev.Vars[emit.Rows])})
		if r.mode == modeM { // a tile is reduced along its rows
			partials.Layout = partials.Layout.Transposed()
		}
		split := k.corner[r.mode].Div(k.config.tile[r.mode])
		k.g.ReuseShared(r.epilogue.staging[0].Offset, func() {
			ev.StorePartialReduction(store, partials, split, k.nodes[0].Result(at), guard)
		})
	}
}
