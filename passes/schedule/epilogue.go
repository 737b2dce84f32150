package schedule

import (
	"math"
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
)

// epilogue finishes a contraction's sums. They pass through shared memory, one band at a time, so that threads can
// hold neighbours along whichever axis the output runs.
type epilogue struct {
	*contraction
	band    layout.Coord
	bands   int
	staging []*kernel.Memory
	place   layout.Shared
	own     index.Expr // where this team's share of the staging starts
}

// newEpilogue cuts the sums into bands until one fits in so many bytes, or there are the most. From an offset on, it takes shared memory for so many teams.
func (c *contraction) newEpilogue(room, most, offset, teams int) *epilogue {
	e, l := &epilogue{contraction: c, band: c.product.C.Shape(), bands: 1}, c.product.C
	bytes := func() int { return e.band[0] * e.band[1] * c.node.Type.Size() }
	for len(c.anchors)*bytes() > room && e.bands < most {
		l.Reg = l.Reg[:len(l.Reg)-1]
		e.bands, e.band = 2*e.bands, l.Shape()
	}
	for i, n := range c.anchors {
		c.Origin = n.Origin
		e.staging = append(e.staging, c.Shared("sum", n.Type, teams*e.band[0]*e.band[1], offset+i*teams*bytes()))
	}
	return e
}

func (e *epilogue) finish(sums []tile.Tile, team index.Expr) {
	size := e.node.Type.Size()
	l, fast := e.pieceLayout()
	e.place, e.own = layout.Swizzle(e.band, fast, size, e.Chip.Banks, tile.BankPattern(e.product.C, fast, size), tile.BankPattern(l, fast, size)), team.Mul(e.band[0]*e.band[1])

	e.Comment("Pass the sums through shared memory into the output's order, and finish them.")
	down := e.newFold(groupM)
	e.Unrolled("band", e.bands, func(band index.Expr) {
		e.Barrier()
		vars, corner := tile.Vars(e.band), e.cornerOf(band)
		for i, n := range e.anchors {
			e.Origin = n.Origin
			e.Store(e.Slice("band", sums[i], band, e.bands), tile.Access{Vars: vars, Mem: e.staging[i], Offset: e.own.Add(e.place.Offset(vars))})
		}
		e.Barrier()
		if len(e.stores) > 0 {
			e.pieces(l, corner, func(s *sweep, at []index.Expr, guard index.Guard) { s.finish(l, e.stores, at, guard) })
		}
		down.add(corner)
		across := e.newFold(groupN)
		across.add(corner)
		across.write(corner[0])
	})
	down.write(index.Const(0))
}

func (e *epilogue) cornerOf(band index.Expr) layout.Point {
	across := e.product.C.Shape()[1] / e.band[1]
	return layout.Point{band.Div(across).Mul(e.band[0]), band.Mod(across).Mul(e.band[1])}
}

// pieceLayout spreads over the threads what they finish in one go.
func (e *epilogue) pieceLayout() (l layout.Layout, fast int) {
	probe, corner := e.newSweep(e.band), e.cornerOf(index.Var("band", e.bands))
	at, guard := e.result(corner[0].Add(probe.vars[0]), corner[1].Add(probe.vars[1]))
	probe.bindAll(e.stores, at, guard)
	if fast = 1; len(e.stores) > 0 {
		if offset := probe.writes[0].access.Offset; num.CompareStrides(locality.Stride(offset, probe.vars[0]), locality.Stride(offset, probe.vars[1])) < 0 {
			fast = 0
		}
	}
	patch, piece, most := layout.Coord{1, 1}, e.band, 16
	if e.teams != alone { // with few waves, each must have more under way
		most = 32
	}
	patch[fast] = min(probe.width(fast), probe.budget(), piece[fast])
	for piece[0]*piece[1] > max(min(probe.budget(), most)*e.Kernel.Threads, piece[fast]) {
		piece[1-fast] /= 2
	}
	return e.blocked(piece, patch, fast, e.Kernel.Threads), fast
}

// result returns the coordinate in the product of a place in the tile.
func (c *contraction) result(down, across index.Expr) ([]index.Expr, index.Guard) {
	at, guard := c.point(map[int]index.Expr{groupM: down, groupN: across})
	return c.node.Result(at), guard
}

// pieces reads the band that starts at a place in the tile, as much at a time as a layout holds.
func (e *epilogue) pieces(l layout.Layout, corner layout.Point, use func(s *sweep, at []index.Expr, guard index.Guard)) {
	piece := l.Shape()
	counts := []int{e.band[0] / piece[0], e.band[1] / piece[1]}
	e.Loop("piece", num.Product(counts), func(number index.Expr) {
		s, origin := e.newSweep(piece), index.Unflatten(number, counts)
		place := layout.Point{origin[0].Mul(piece[0]).Add(s.vars[0]), origin[1].Mul(piece[1]).Add(s.vars[1])}
		for i, n := range e.anchors {
			e.Origin = n.Origin
			e.results[n] = e.Load("product", l, tile.Access{Vars: s.vars, Mem: e.staging[i], Offset: e.own.Add(e.place.Offset(place))})
		}
		at, guard := e.result(corner[0].Add(place[0]), corner[1].Add(place[1]))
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

func (f *fold) add(corner layout.Point) {
	if len(f.totals) == 0 {
		return
	}
	f.pieces(f.layout, corner, func(s *sweep, at []index.Expr, guard index.Guard) {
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
