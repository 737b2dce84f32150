package schedule

import (
	"math"
	"slices"

	"hipdnn/internal/locality"
	"hipdnn/internal/num"
	"hipdnn/internal/tile"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
)

// epilogue finishes a contraction's sums. They pass through shared memory, one band of rows at a time, so that threads can
// hold neighbours along whichever axis the output runs.
type epilogue struct {
	*contraction
	band    layout.Coord
	place   layout.Shared
	staging []*kernel.Memory
}

func (c *contraction) finish(sums []tile.Tile) {
	e, size, bands := &epilogue{contraction: c, band: c.shape}, c.node.Type.Size(), 1
	for len(sums)*e.band[0]*e.band[1]*size > max(c.Kernel.SharedBytes, c.Chip.SharedBytes/4) && bands < c.product.Bands() {
		bands, e.band[0] = bands*2, e.band[0]/2
	}
	l, fast := e.pieceLayout(bands)
	e.place = layout.Swizzle(e.band, fast, size, c.Chip.Banks, tile.Pattern(c.product.C, fast, size), tile.Pattern(l, fast, size))
	for i, n := range c.anchors {
		c.Origin = n.Origin
		e.staging = append(e.staging, c.Shared("sum", n.Type, e.band[0]*e.band[1], i*e.band[0]*e.band[1]*size))
	}

	c.Comment("Pass the sums through shared memory into the output's order, and finish them.")
	down := e.newFold(groupM)
	c.Unrolled("band", bands, func(band index.Expr) {
		c.Barrier()
		vars, top := tile.Vars(e.band), band.Mul(e.band[0])
		for i, n := range c.anchors {
			c.Origin = n.Origin
			c.Store(c.Slice("band", sums[i], band, bands), tile.Access{Vars: vars, Mem: e.staging[i], Offset: e.place.Offset(vars)})
		}
		c.Barrier()
		if len(c.stores) > 0 {
			e.pieces(l, top, func(s *sweep, at []index.Expr, guard index.Guard) { s.finish(l, c.stores, at, guard) })
		}
		down.add(top)
		across := e.newFold(groupN)
		across.add(top)
		across.write(top)
	})
	down.write(index.Const(0))
}

// pieceLayout spreads over the threads what they finish in one go.
func (e *epilogue) pieceLayout(bands int) (l layout.Layout, fast int) {
	probe := e.newSweep(e.band)
	at, guard := e.result(index.Var("band", bands).Mul(e.band[0]).Add(probe.vars[0]), probe.vars[1])
	probe.bindAll(e.stores, at, guard)
	if fast = 1; len(e.stores) > 0 {
		if offset := probe.writes[0].access.Offset; num.CompareStrides(locality.Stride(offset, probe.vars[0]), locality.Stride(offset, probe.vars[1])) < 0 {
			fast = 0
		}
	}
	patch, piece := layout.Coord{1, 1}, e.band
	patch[fast] = min(probe.width(fast), probe.budget(), piece[fast])
	for piece[0]*piece[1] > max(min(probe.budget(), 16)*e.Kernel.Threads, piece[fast]) {
		piece[1-fast] /= 2
	}
	return e.blocked(piece, patch, fast, e.Kernel.Threads), fast
}

// result returns the coordinate in the product of a place in the tile.
func (c *contraction) result(down, across index.Expr) ([]index.Expr, index.Guard) {
	at, guard := c.point(map[int]index.Expr{groupM: down, groupN: across})
	return c.node.Result(at), guard
}

// pieces reads the band that starts at a row of the tile, as much at a time as a layout holds.
func (e *epilogue) pieces(l layout.Layout, top index.Expr, use func(s *sweep, at []index.Expr, guard index.Guard)) {
	piece := l.Shape()
	counts := []int{e.band[0] / piece[0], e.band[1] / piece[1]}
	e.Loop("piece", num.Product(counts), func(number index.Expr) {
		s, origin := e.newSweep(piece), index.Unflatten(number, counts)
		place := layout.Point{origin[0].Mul(piece[0]).Add(s.vars[0]), origin[1].Mul(piece[1]).Add(s.vars[1])}
		for i, n := range e.anchors {
			e.Origin = n.Origin
			e.results[n] = e.Load("product", l, tile.Access{Vars: s.vars, Mem: e.staging[i], Offset: e.place.Offset(place)})
		}
		at, guard := e.result(top.Add(place[0]), place[1])
		use(s, at, guard)
	})
}

// takeFolds sets apart the reductions that follow the product, and their stores.
func (c *contraction) takeFolds() {
	c.anchors = slices.DeleteFunc(c.anchors, func(n *ir.Node) bool { return n.Op == ir.OpReduce })
	c.stores = slices.DeleteFunc(c.stores, func(n *ir.Node) bool {
		if total := n.Args[0]; total.Op == ir.OpReduce {
			side := foldedSide(c.node, c.in, total.Args[0].Axes)
			c.folds[side] = append(c.folds[side], n)
			return true
		}
		return false
	})
}

// foldedSide returns whether some axes of a product are exactly its M or its N, or else -1.
func foldedSide(n *ir.Node, in space, axes []int) int {
	flat := []index.Expr{index.Var("m", in.size(groupM)), index.Var("n", in.size(groupN)), index.Const(0), index.Var("batch", in.size(groupBatch))}
	point, _ := in.point(flat...)
	return slices.IndexFunc(flat[:2], func(v index.Expr) bool {
		for axis, e := range n.Result(point) {
			if n.Dims[axis] > 1 && e.Uses(v) != slices.Contains(axes, axis) {
				return false
			}
		}
		return num.Product(num.Pick(n.Dims, axes)) == in.size(slices.Index(flat, v))
	})
}

// fold reduces a tile along one side.
type fold struct {
	*epilogue
	side   int
	layout layout.Layout
	totals []tile.Tile
}

func (e *epilogue) newFold(side int) *fold {
	f, patch, piece := &fold{epilogue: e, side: side}, layout.Coord{1, 1}, e.band
	patch[e.place.Fast] = min(4, piece[e.place.Fast])
	for piece[0]*piece[1] > 4*e.Kernel.Threads && piece[side] > patch[side] {
		piece[side] /= 2
	}
	f.layout = e.blocked(piece, patch, e.place.Fast, e.Kernel.Threads)
	for _, store := range e.folds[side] {
		n := store.Args[0]
		e.Origin = n.Origin
		f.totals = append(f.totals, e.Fill("total", n.Type, f.layout.Without(side, 1, math.MaxInt), n.Combine.Identity(n.Type)))
	}
	return f
}

func (f *fold) add(top index.Expr) {
	if len(f.totals) == 0 {
		return
	}
	f.pieces(f.layout, top, func(s *sweep, at []index.Expr, guard index.Guard) {
		var roots []*term
		for _, store := range f.folds[f.side] {
			roots = append(roots, s.bind(store.Args[0].Args[0].Args[0], at, guard))
		}
		s.load(f.layout, false)
		s.each(nil, func(e *element) {
			for i, store := range f.folds[f.side] {
				n := store.Args[0]
				f.Accumulate(f.totals[i], e.Element, n.Combine, e.guarded(roots[i], n.Combine.Identity(n.Type)))
			}
		})
	})
}

// write stores the totals as the part that has the tile's number.
func (f *fold) write(top index.Expr) {
	for i, store := range f.folds[f.side] {
		s, totals := f.newSweep(layout.Coord{f.band[1-f.side], 1}), f.totals[i]
		at, guard := f.point(map[int]index.Expr{1 - f.side: top.Add(s.vars[0])})
		if f.side == groupM {
			totals.Layout = totals.Layout.Transposed()
		}
		s.writePart(store, totals, f.corner[f.side].Div(f.shape[f.side]), f.node.Result(at), guard)
	}
}
