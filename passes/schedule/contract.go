package schedule

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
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
	product  tile.TiledMMA
	operands []*operand    // A, and then each B
	folds    [2][]*ir.Node // the stores of totals over a tile's rows, and over its columns
	corner   [4]index.Expr // of this workgroup's tile, in each group of axes
}

func (g *generator) contractKernel() {
	n := g.anchors[0]
	c := &contraction{generator: g, node: n, in: contractSpace(n, g.near)}
	c.takeFolds()
	atom := atomOf(n, g.Chip, g.choices)
	c.operands = []*operand{c.newOperand(n, groupM, atom)}
	for _, product := range g.anchors {
		c.operands = append(c.operands, c.newOperand(product, groupN, atom))
	}
	c.tiling = chooseTiling(n, c.in, g.Chip, g.choices, c.feed(), len(g.anchors))
	g.grouped = c.groups
	g.Kernel.Summary = fmt.Sprintf("Multiplies %d x %d by %d x %d, in a batch of %d, with tiles of %d x %d x %d in %d stages.",
		c.in.size(groupM), c.in.size(groupK), c.in.size(groupK), c.in.size(groupN), c.in.size(groupBatch)*len(g.anchors), c.shape[0], c.shape[1], c.depth, c.stages)

	if c.teams != alone {
		c.teamKernel(atom)
		return
	}
	c.product = tile.NewTiledMMA(g.Chip, atom, c.shape, c.waves, c.slice)
	g.GridByXCD(c.tileCount(), c.waves[0]*c.waves[1]*g.Chip.WaveSize, func(block index.Expr) {
		c.moveTo(block)
		sums := c.multiply()
		c.newEpilogue(max(c.Kernel.SharedBytes, c.Chip.SharedBytes/4), c.product.AtomRows(), 0, 1).finish(sums, index.Const(0))
	})
}

func (c *contraction) feed() feed {
	const passing = 5 // instructions that take a sum through shared memory and out
	f := feed{streamed: !slices.ContainsFunc(c.operands, func(o *operand) bool { return !o.async }), epilogue: passing}
	least := slices.MinFunc(c.operands, func(a, b *operand) int { return a.width - b.width })
	bytes := least.width * least.kind.Size()
	f.steady = f.streamed && len(c.folds[0])+len(c.folds[1]) == 0 && len(c.node.Args[0].Args) < 2 && 2*bytes >= tile.VectorBytes
	f.narrow = bytes < tile.VectorBytes
	s := c.newSweep(probeShape)
	for _, store := range c.stores {
		s.bind(store, ir.Coords(store.Dims), nil)
	}
	for n := range s.terms {
		if n.Op.IsElementwise() {
			f.epilogue += n.Op.Cost()
		}
		f.reads = f.reads || n.Op == ir.OpLoad && n.Elements() >= c.node.Elements()
	}
	return f
}

func (c *contraction) tileCount() int {
	return c.in.size(groupBatch) * num.Product(c.in.tiles(c.shape))
}

// moveTo turns to the tile with a number. Workgroups walk down a band of rows before they move across, so those that run together
// share operands in cache.
func (c *contraction) moveTo(number index.Expr) {
	tiles, band := c.in.tiles(c.shape), 8
	for tiles[0]%band != 0 || c.pairs && band%2 != 0 {
		band--
	}
	at := index.Unflatten(number, []int{c.in.size(groupBatch), tiles[0] / band, tiles[1], band})
	c.corner = [4]index.Expr{groupM: at[1].Mul(band).Add(at[3]).Mul(c.shape[0]), groupN: at[2].Mul(c.shape[1]), groupK: index.Const(0), groupBatch: at[0]}
}

// multiply runs the K loop and returns the sums of each product.
func (c *contraction) multiply() (sums []tile.Tile) {
	steps := num.CeilDiv(c.in.size(groupK), c.depth)
	ahead := min(c.stages-1-c.lag, steps)
	var all rings
	for _, o := range c.operands {
		o.prepare(min(c.stages, steps))
		all = append(all, o.ring)
	}
	all.open()
	// fill starts to load a step, does something else meanwhile, and then completes the stage.
	fill := func(step index.Expr, meanwhile func()) {
		var pending []func()
		for _, o := range c.operands {
			pending = append(pending, o.start(step, step))
		}
		all.commit()
		meanwhile()
		for _, complete := range pending {
			complete()
		}
	}
	for _, n := range c.anchors {
		c.Origin = n.Origin
		sums = append(sums, c.Fill("sum", n.Type, c.product.C, 0))
	}

	c.Comment("Fill the first stages.")
	c.Loop("step", ahead, func(step index.Expr) { fill(step, func() {}) })
	if steps > ahead {
		c.Comment("Multiply one stage while another is filled. The barrier shows this stage complete, and an earlier one free.")
	}
	overlapped := c.liveSteps(steps).Plus(-ahead).Max(index.Const(0))
	c.DynamicLoop("step", overlapped, func(step index.Expr) {
		if all.gather(ahead - 1); !c.grouped {
			fill(step.Plus(ahead), func() { c.BetweenSchedBarriers(func() { c.consume(step, sums) }) })
			return
		}
		c.consume(step, sums)
		fill(step.Plus(ahead), func() {})
		c.Emit(&kernel.WGMMAWait{Pending: c.lag})
	})
	c.Comment("Multiply the stages that are left.")
	all.gather(0)
	c.Loop("step", ahead, func(step index.Expr) { c.consume(step.Add(overlapped), sums) })
	if c.grouped {
		c.Emit(&kernel.WGMMAWait{Registers: tile.Registers(sums...)})
	}
	return sums
}

// consume multiplies a step's stage, or with groups of waves, starts to.
func (c *contraction) consume(step index.Expr, sums []tile.Tile) {
	if !c.grouped {
		c.overSlices(c.product, c.depth, func(slice index.Expr) {
			a := c.operands[0].slice(step, slice)
			for i, b := range c.operands[1:] {
				c.MMA(c.product, sums[i], [2]tile.Tile{a, b.slice(step, slice)})
			}
		})
		return
	}
	for _, o := range c.operands {
		o.await(step)
	}
	c.launch(step, index.Const(0), sums, index.Const(1))
}

// launch starts to multiply a step's stage, from a row of A on. Where done is 0, that replaces the sums.
func (c *contraction) launch(step, top index.Expr, sums []tile.Tile, done index.Expr) {
	c.Emit(&kernel.WGMMAFence{Registers: tile.Registers(sums...)})
	c.overSlices(c.product, c.depth, func(slice index.Expr) {
		k := slice.Mul(c.slice)
		for i, b := range c.operands[1:] {
			factors := [2]tile.WGMMASource{c.operands[0].factor(1, step, layout.Point{top, k}), b.factor(1, step, layout.Point{index.Const(0), k})}
			c.WGMMA(c.product, sums[i], factors, index.AtMost(index.Const(1), done.Add(slice)))
		}
	})
	c.Emit(&kernel.WGMMACommit{})
}

// liveSteps returns after how many steps every operand is zero, which a table may say.
func (c *contraction) liveSteps(steps int) index.Expr {
	k, live := index.Var("position", c.in.size(groupK)), index.Const(steps)
	if len(c.node.Args[0].Args) < 2 {
		return live
	}
	for _, b := range c.operands[0].zeros(k) {
		unshared := func(o *operand) bool { return !slices.Contains(o.zeros(k), b) }
		if last := b.Expr.Add(k); b.Expr.Uses(k) && !last.Uses(k) && !slices.ContainsFunc(c.operands, unshared) {
			live = live.Min(last.Div(c.depth).Plus(1))
		}
	}
	return live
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

// overSlices runs body for each slice of a product up to a depth.
func (g *generator) overSlices(p tile.TiledMMA, depth int, body func(slice index.Expr)) {
	if p.Atom.Name == "" && (p.K > 1 || g.Chip.WaveSize == 1) { // unrolled, a compiler reads every deep slice first and runs out of registers
		g.Loop("slice", num.CeilDiv(depth, p.K), body)
	} else {
		g.Unrolled("slice", num.CeilDiv(depth, p.K), body)
	}
}
