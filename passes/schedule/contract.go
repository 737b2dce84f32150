package schedule

import (
	"fmt"
	"slices"

	"hipdnn/internal/locality"
	"hipdnn/internal/num"
	"hipdnn/internal/tile"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
)

// contraction is a matrix product in tiles. A ring of stages in shared memory feeds the matrix
// instructions, and is filled a few steps of K ahead of them.
//
// Several products of the same shape may share their A. Each then has its own B and its own sums.
type contraction struct {
	*generator
	tiling
	node     *ir.Node // the first product
	in       space
	product  tile.Product
	operands []*operand    // A, and then each B
	corner   [4]index.Expr // of this workgroup's tile, in each group of axes
}

func (g *generator) contractKernel() {
	n := g.anchors[0]
	c := &contraction{generator: g, node: n, in: contractSpace(n, g.near)}
	atom := g.Chip.Atom(n.Args[0].Type, n.Type)
	c.operands = []*operand{c.newOperand(n, groupM, atom)}
	for _, product := range g.anchors {
		c.operands = append(c.operands, c.newOperand(product, groupN, atom))
	}
	streamed := !slices.ContainsFunc(c.operands, func(o *operand) bool { return !o.async })
	c.tiling = chooseTiling(c.in, atom, g.Chip, streamed, len(g.anchors))
	c.product = tile.NewProduct(g.Chip, atom, c.shape, c.waves, c.slice)
	g.Kernel.Summary = fmt.Sprintf("Multiplies %d x %d by %d x %d, in a batch of %d, with tiles of %d x %d x %d in %d stages.",
		c.in.size(groupM), c.in.size(groupK), c.in.size(groupK), c.in.size(groupN), c.in.size(groupBatch)*len(g.anchors), c.shape[0], c.shape[1], c.depth, c.stages)

	tiles := c.in.tiles(c.shape)
	g.Grid(c.in.size(groupBatch)*num.Product(tiles), c.waves[0]*c.waves[1]*g.Chip.WaveSize, func(block index.Expr) {
		// Workgroups walk down a band of rows before they move across, so those that run together share operands in cache.
		band := 8
		for tiles[0]%band != 0 {
			band--
		}
		at := index.Unflatten(block, []int{c.in.size(groupBatch), tiles[0] / band, tiles[1], band})
		c.corner = [4]index.Expr{
			groupM: at[1].Mul(band).Add(at[3]).Mul(c.shape[0]), groupN: at[2].Mul(c.shape[1]), groupK: index.Const(0), groupBatch: at[0],
		}
		c.epilogue(c.multiply())
	})
}

// multiply runs the K loop and returns the sums of each product.
func (c *contraction) multiply() (sums []tile.Tile) {
	steps := num.CeilDiv(c.in.size(groupK), c.depth)
	ahead := min(c.stages-1, steps)
	async := false
	for _, o := range c.operands {
		o.allocate(min(c.stages, steps))
		async = async || o.async
	}
	ifAsync := func(s kernel.Stmt) {
		if async {
			c.Emit(s)
		}
	}
	// fill starts to load a step, does something else meanwhile, and then completes the stage.
	fill := func(step index.Expr, meanwhile func()) {
		var pending []func()
		for _, o := range c.operands {
			pending = append(pending, o.fetch(step))
		}
		ifAsync(&kernel.Commit{})
		meanwhile()
		for _, complete := range pending {
			complete()
		}
	}
	for _, n := range c.anchors {
		c.Origin = n.Origin
		sums = append(sums, c.Fill("sum", n.Type, c.product.C, 0))
	}
	overSlices := c.Unrolled
	if c.product.Atom.Name == "" { // unrolled, a compiler reads every slice first and runs out of registers
		overSlices = c.Loop
	}
	consume := func(step index.Expr) {
		overSlices("slice", c.depth/c.slice, func(slice index.Expr) {
			a := c.operands[0].fragment(step, slice)
			for i, b := range c.operands[1:] {
				c.Dot(c.product, sums[i], [2]tile.Tile{a, b.fragment(step, slice)})
			}
		})
	}

	c.Comment("Fill the first stages.")
	c.Loop("step", ahead, func(step index.Expr) { fill(step, func() {}) })
	if steps > ahead {
		c.Comment("Multiply one stage while another is filled. The barrier shows this stage complete, and the last one free.")
	}
	c.Loop("step", steps-ahead, func(step index.Expr) {
		ifAsync(&kernel.Wait{Pending: ahead - 1})
		c.Barrier()
		fill(step.Plus(ahead), func() { consume(step) })
	})
	c.Comment("Multiply the stages that are left.")
	ifAsync(&kernel.Wait{})
	c.Barrier()
	c.Loop("step", ahead, func(step index.Expr) { consume(step.Plus(steps - ahead)) })
	return sums
}

// point returns a coordinate of the contraction, at the given distances from the workgroup's corner.
// It leaves out the group with no distance.
func (c *contraction) point(distance map[int]index.Expr) ([]index.Expr, index.Guard) {
	flat := []index.Expr{index.Const(0), index.Const(0), index.Const(0), c.corner[groupBatch]}
	for group, d := range distance {
		flat[group] = c.corner[group].Add(d)
	}
	return c.in.point(flat...)
}

// epilogue passes the sums through shared memory, so that threads hold neighbours along whichever
// axis the output runs, and then computes and writes the stores.
func (c *contraction) epilogue(sums []tile.Tile) {
	size, threads := c.node.Type.Size(), c.Kernel.Threads
	bands, shape := 1, c.shape
	for len(sums)*shape[0]*shape[1]*size > max(c.Kernel.SharedBytes, c.Chip.SharedBytes/4) && bands < c.product.Bands() {
		bands, shape[0] = bands*2, shape[0]/2
	}
	bind := func(s *sweep, down, across index.Expr) ([]index.Expr, index.Guard) {
		at, guard := c.point(map[int]index.Expr{groupM: down.Add(s.vars[0]), groupN: across.Add(s.vars[1])})
		return c.node.Result(at), guard
	}

	// A piece is what the threads finish in one go.
	probe := c.newSweep(shape)
	at, guard := bind(probe, index.Var("band", bands).Mul(shape[0]), index.Const(0))
	probe.bindAll(c.stores, at, guard)
	fast := 1
	if offset := probe.writes[0].access.Offset; uint(locality.Stride(offset, probe.vars[0])-1) < uint(locality.Stride(offset, probe.vars[1])-1) {
		fast = 0
	}
	patch, piece := layout.Coord{1, 1}, shape
	patch[fast] = min(probe.width(fast), probe.budget(), shape[fast])
	for piece[0]*piece[1] > max(min(probe.budget(), 16)*threads, shape[fast]) {
		piece[1-fast] /= 2
	}
	pieces := []int{shape[0] / piece[0], shape[1] / piece[1]}
	l := c.blocked(piece, patch, fast, threads)
	place := layout.Swizzle(shape, fast, size, c.Chip.Banks, tile.Pattern(c.product.C, fast, size), tile.Pattern(l, fast, size))
	var staging []*kernel.Memory
	for i, n := range c.anchors {
		c.Origin = n.Origin
		staging = append(staging, c.Shared("sum", n.Type, shape[0]*shape[1], i*shape[0]*shape[1]*size))
	}

	c.Comment("Pass the sums through shared memory into the output's order, and finish them.")
	c.Unrolled("band", bands, func(band index.Expr) {
		c.Barrier()
		vars := tile.Vars(shape)
		for i, n := range c.anchors {
			c.Origin = n.Origin
			c.Store(c.Slice("band", sums[i], band, bands), tile.Access{Vars: vars, Mem: staging[i], Offset: place.Offset(vars)})
		}
		c.Barrier()
		c.Loop("piece", num.Product(pieces), func(number index.Expr) {
			s, origin := c.newSweep(piece), index.Unflatten(number, pieces)
			down, across := origin[0].Mul(piece[0]), origin[1].Mul(piece[1])
			offset := place.Offset(layout.Point{down.Add(s.vars[0]), across.Add(s.vars[1])})
			for i, n := range c.anchors {
				c.Origin = n.Origin
				c.results[n] = c.Load("product", l, tile.Access{Vars: s.vars, Mem: staging[i], Offset: offset})
			}
			at, guard := bind(s, band.Mul(shape[0]).Add(down), across)
			s.finish(l, c.stores, at, guard)
		})
	})
}
