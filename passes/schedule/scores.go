package schedule

import (
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
)

// The groups of the scores' axes are rows, columns, and then these.
const (
	batches = 2
	rounds  = 3 // that a sum of scores adds up
)

// scorer computes tiles of scores. Each product has a resident operand, with the tile's rows, and a streamed one, with its columns.
// Operands' tiles have the head along axis 1.
type scorer struct {
	*generator
	chainTiling
	in       space
	products []*ir.Node
	resident int // which argument of a product is
	atom     *target.Atom
	product  tile.TiledMMA
	rings    map[*ir.Node]*ring
	streams  rings // those of the streamed operands
	seated   rings // those of the resident operands
	corner   [4]index.Expr
}

// productsOf returns the products that some nodes' scores are computed from.
func productsOf(anchors ...*ir.Node) (products []*ir.Node) {
	seen := map[*ir.Node]bool{}
	var visit func(n *ir.Node)
	visit = func(n *ir.Node) {
		if seen[n] {
			return
		}
		if seen[n] = true; n.Op == ir.OpScores {
			products = append(products, n)
		} else if n.Op.IsElementwise() || n.Op == ir.OpView {
			for _, a := range n.Args {
				visit(a)
			}
		}
	}
	for _, n := range anchors {
		visit(n.Args[0])
	}
	return products
}

// scoreSpace takes as rows the axes along which every streamed operand is broadcast, such as the query heads that share their keys.
// Queries and keys are the slowest axes of their groups, so a mask is monotonic along both.
func scoreSpace(anchors ...*ir.Node) (in space, resident int) {
	first := anchors[0]
	in = space{first.Args[0].Dims, make([][]int, 4)}
	keys := len(in.dims) - 1
	if first.Op == ir.OpScoreSum {
		kept := first.Kept()
		return space{in.dims, [][]int{{keys - 1}, {keys}, kept[:len(kept)-2], first.Axes}}, 0
	}
	if first.Axes[0] != keys {
		resident = 1
	}
	var streamed []*ir.Node
	for _, n := range anchors {
		streamed = append(streamed, n.Args[1])
	}
	for _, n := range productsOf(anchors...) {
		streamed = append(streamed, n.Args[1-resident])
	}
	for axis := keys; axis >= 0; axis-- {
		switch {
		case slices.Contains(first.Axes, axis):
			in.groups[columns] = append(in.groups[columns], axis)
		case slices.ContainsFunc(streamed, func(x *ir.Node) bool { return x.Dims[axis] > 1 }):
			in.groups[batches] = slices.Insert(in.groups[batches], 0, axis)
		default:
			in.groups[rows] = append(in.groups[rows], axis)
		}
	}
	return in, resident
}

func (g *generator) newScorer() *scorer {
	c := &scorer{generator: g, products: productsOf(g.anchors...), rings: map[*ir.Node]*ring{}}
	c.in, c.resident = scoreSpace(g.anchors...)
	first := g.anchors[0]
	operand := first.Args[len(first.Args)/2]
	if len(c.products) > 0 {
		operand = c.products[0].Args[0]
	}
	c.atom = g.Chip.AttentionAtom(operand.Type, first.Type)
	for _, n := range c.products {
		c.stream("key", n.Args[1-c.resident], 1)
	}
	for _, n := range g.anchors {
		if n.Op != ir.OpScoreSum {
			c.stream("value", n.Args[1], 0)
		}
	}
	c.chooseTiling()
	g.grouped, g.piecemeal = c.groups, slices.ContainsFunc(c.streams, func(r *ring) bool { return !r.async })
	c.product = tile.NewRowwiseMMA(g.Chip, c.atom, c.shape, c.waves, sliceDepth(c.atom, g.Chip))
	return c
}

func (c *scorer) stream(name string, x *ir.Node, depth int) {
	if c.rings[x] == nil {
		c.rings[x] = c.ringOf(name, x, columns, depth)
		c.streams = append(c.streams, c.rings[x])
	}
}

func (c *scorer) ringOf(name string, x *ir.Node, group, depth int) *ring {
	in := space{x.Dims, [][]int{c.in.groups[group], {len(c.in.dims)}, c.in.groups[batches]}}
	for _, axis := range c.in.groups[group] { // the whole of the group, even where the operand is broadcast
		in.dims = slices.Replace(slices.Clone(in.dims), axis, axis+1, c.in.dims[axis])
	}
	return c.newRing(name, x, c.atom.TypeA, in, c.atom, depth)
}

func head(x *ir.Node) int { return x.Dims[len(x.Dims)-1] }

// padded returns the width of an operand's tiles.
func (c *scorer) padded(x *ir.Node) int {
	return max(num.CeilPow2(head(x)), sliceDepth(c.atom, c.Chip), c.atom.N, 16)
}

// point returns a coordinate of the scores, from a row of the workgroup's and a column.
func (c *scorer) point(row, column index.Expr) ([]index.Expr, index.Guard) {
	return c.in.point(c.corner[rows].Add(row), column, c.corner[batches], c.corner[rounds])
}

// locate places an operand's tile at a position among the rows or the columns.
func (c *scorer) locate(x *ir.Node, group int, first, depth index.Expr) locator {
	return func(p layout.Point) ([]index.Expr, index.Guard) {
		flat := []index.Expr{index.Const(0), index.Const(0), c.corner[batches], c.corner[rounds]}
		flat[group] = first.Add(p[0])
		at, guard := c.in.point(flat...)
		d := depth.Add(p[1])
		return ir.Broadcasted(append(at, d), x.Dims), guard.And(index.Below(d, head(x)))
	}
}

// allocate lays out the streamed operands. Further gives the other ways in which they are read.
func (c *scorer) allocate(further map[*ring][]layout.Access) {
	for _, r := range c.streams {
		reads := further[r]
		if slices.ContainsFunc(c.products, func(n *ir.Node) bool { return n.Args[1-c.resident] == r.value }) {
			reads = append(reads, r.reads(c.product, 1, 1))
		}
		c.Origin = r.value.Origin
		r.allocate(layout.Coord{c.shape[columns], c.padded(r.value)}, c.stages, reads...)
	}
}

// fromGlobal reads fragments of a resident operand straight from global memory.
func (c *scorer) fromGlobal(x *ir.Node, l layout.Layout, depth index.Expr) tile.Tile {
	s := c.newSweep(l.Shape())
	at, guard := c.locate(x, rows, c.corner[rows], depth)(s.vars)
	root := s.bind(x, at, guard)
	s.load(l, root.plain() != nil)
	return s.operand("query_fragment", root, c.atom.TypeA, l)
}

// seat is where a product's resident operand stays: in a ring of one stage, in registers, or with neither, in global memory.
type seat struct {
	value *ir.Node
	ring  *ring
	held  tile.Tile
}

// settle starts to bring the resident operands to their seats.
func (c *scorer) settle() (seats []seat) {
	zero, all := index.Const(0), c.streams
	for _, n := range c.products {
		s := seat{value: n.Args[c.resident]}
		if c.Origin = s.value.Origin; c.home == kernel.Register {
			s.held = c.fromGlobal(s.value, c.product.OperandAUpTo(c.padded(s.value)), zero)
		} else if c.home == kernel.Shared {
			s.ring = c.ringOf("query", s.value, rows, 1)
			s.ring.allocate(layout.Coord{c.shape[rows], c.padded(s.value)}, 1, s.ring.reads(c.product, 0, 1))
			all = append(slices.Clip(all), s.ring)
		}
		seats = append(seats, s)
	}
	all.open()
	for _, r := range all[len(c.streams):] {
		r.fetch(zero, c.locate(r.value, rows, c.corner[rows], zero))()
	}
	c.seated = all[len(c.streams):]
	return seats
}

// multiply computes each product's tile from a step's stage.
func (c *scorer) multiply(seats []seat, step index.Expr) {
	zero, p, sums := index.Const(0), c.product, make([]tile.Tile, len(c.products))
	for i, n := range c.products {
		if c.Origin = n.Origin; c.grouped {
			sums[i] = c.Declare("score", n.Type, p.C)
		} else {
			sums[i] = c.Fill("score", n.Type, p.C, 0)
		}
		c.results[n] = sums[i]
	}
	if c.grouped {
		c.Emit(&kernel.WGMMAFence{})
	}
	for i, n := range c.products {
		own, streamed := seats[i], c.rings[n.Args[1-c.resident]]
		c.Origin = n.Origin
		c.oneByOne(p, head(own.value), c.home == kernel.Register, func(slice index.Expr) {
			corner, first := layout.Point{zero, slice.Mul(p.K)}, index.AtMost(index.Const(1), slice)
			if c.grouped {
				c.WGMMA(p, sums[i], [2]tile.WGMMASource{own.ring.factor(1, zero, corner), streamed.factor(1, step, corner)}, first)
			} else {
				c.MMA(p, sums[i], [2]tile.Tile{c.fragmentOf(own, slice), streamed.fragment(p, 1, 1, step, corner)})
			}
		})
	}
	c.complete(sums...)
}

// oneByOne is overSlices, but unless an operand is held in registers, it keeps a compiler from reading every slice first where a wave has few lanes to share them.
func (c *scorer) oneByOne(p tile.TiledMMA, depth int, held bool, body func(slice index.Expr)) {
	if !held && c.Chip.WaveSize == 32 && !c.Chip.LdMatrix {
		c.Loop("slice", num.CeilDiv(depth, p.K), body)
	} else {
		c.overSlices(p, depth, body)
	}
}

// duplicates reports whether several lanes hold each element of an operand.
func (c *scorer) duplicates() bool {
	return c.atom.Name != "" && c.atom.A.Regs()*c.Chip.WaveSize > c.atom.M*c.atom.K
}

// complete waits for the products that groups of waves have started.
func (c *scorer) complete(sums ...tile.Tile) {
	if c.grouped {
		c.Emit(&kernel.WGMMACommit{})
		c.Emit(&kernel.WGMMAWait{Registers: tile.Registers(sums...)})
	}
}

func (c *scorer) fragmentOf(s seat, slice index.Expr) tile.Tile {
	switch k := slice.Mul(c.product.K); c.home {
	case kernel.Register:
		return c.Slice("query_slice", s.held, slice, c.padded(s.value)/c.product.K)
	case kernel.Shared:
		return s.ring.fragment(c.product, 0, 1, index.Const(0), layout.Point{index.Const(0), k})
	default:
		return c.fromGlobal(s.value, c.product.Operands[0], k)
	}
}

// fetchAll starts to load the tile with a number into a step's stage. The function that it returns completes that.
func (c *scorer) fetchAll(step, number index.Expr) func() {
	var pending []func()
	for _, r := range c.streams {
		pending = append(pending, r.fetch(step, c.locate(r.value, columns, number.Mul(c.shape[columns]), index.Const(0))))
	}
	return func() {
		for _, complete := range pending {
			complete()
		}
	}
}

// outside returns what an anchor's scores are where they are masked.
func outside(anchor *ir.Node) float64 {
	if anchor.Op == ir.OpAttention {
		return math.Inf(-1)
	}
	return 0
}

// score computes values of the tile with a number, which is in a step's stage, and masks them unless it is wholly visible.
// It returns them with the sweep, in which it has also bound the later nodes.
func (c *scorer) score(values, later []*ir.Node, seats []seat, step, number index.Expr, partly index.Guard) ([]tile.Tile, *sweep) {
	s, l := c.newSweep(c.shape), c.product.C
	column := number.Mul(c.shape[columns]).Add(s.vars[columns])
	at, guard := c.point(s.vars[rows], column)
	s.bindPass(slices.Concat(values, later), at, guard)
	s.load(l, false)
	c.multiply(seats, step)
	var tiles []tile.Tile
	for _, n := range values {
		tiles = append(tiles, c.Declare("weight", n.Type, l))
	}
	s.each(nil, func(e *element) {
		for i, n := range values {
			c.Assign(tiles[i].At(e.Element), e.value(s.roots[n]))
		}
	})
	if visible := c.visible(c.bounds(), at).And(index.Below(column, c.in.size(columns))); len(visible) > 0 {
		c.If(partly, func() {
			c.Each(l, func(e tile.Element) {
				for _, t := range tiles {
					c.Assign(t.At(e), c.Where(visible.Subst(e.Bindings(s.vars)), tile.Read(t.At(e)), outside(c.anchors[0])))
				}
			})
		})
	}
	return tiles, s
}

// scoreSumKernel gives each workgroup one tile of a function of scores, which it adds up over the rounds.
func (g *generator) scoreSumKernel() {
	c, n := g.newScorer(), g.anchors[0]
	tiles, zero := c.in.tiles(c.shape), index.Const(0)
	g.Kernel.Summary = fmt.Sprintf("Adds up %d matrices of %d x %d scores, in a batch of %d.", c.in.size(rounds), c.in.size(rows), c.in.size(columns), c.in.size(batches))
	g.Grid(c.in.size(batches)*num.Product(tiles), c.waves*g.Chip.WaveSize, func(block index.Expr) {
		place := index.Unflatten(block, append([]int{c.in.size(batches)}, tiles...))
		c.corner = [4]index.Expr{rows: place[1].Mul(c.shape[rows]), batches: place[0]}
		c.allocate(nil)
		c.results[n] = c.Fill("sum", n.Type, c.product.C, 0)
		value, _ := ir.Mask(n.Args[0], 0)
		c.Loop("round", c.in.size(rounds), func(round index.Expr) {
			c.corner[rounds] = round
			c.Barrier()
			seats := c.settle()
			c.fetchAll(zero, place[2])()
			all := slices.Concat(c.streams, c.seated)
			all.commit()
			all.gather(0)
			values, _ := c.score([]*ir.Node{value}, nil, seats, zero, place[2], nil)
			c.Each(c.product.C, func(e tile.Element) { c.Accumulate(c.results[n], e, ir.OpAdd, tile.Read(values[0].At(e))) })
		})
		s := c.newSweep(c.shape)
		c.corner[rounds] = zero
		at, guard := c.point(s.vars[rows], place[2].Mul(c.shape[columns]).Add(s.vars[columns]))
		s.finish(c.product.C, c.stores, ir.Reshaped(num.Pick(at, n.Kept()), n.Remaining(), n.Dims), guard)
	})
}
