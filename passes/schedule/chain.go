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

// chain is flash attention, forward and backward. A workgroup walks along its rows of scores, tile by tile, and multiplies
// each tile's weights by the values before it goes on to the next.
type chain struct {
	*scorer
	links      []*link
	parts      int
	part, slab index.Expr
	softmax    *softmax // of an attention
}

// link is one of the products that take weights.
type link struct {
	node    *ir.Node
	product tile.TiledMMA
	sums    tile.Tile
	weights *ring // where the weights change lanes, if they must
}

func (g *generator) chainKernel() {
	c, first := &chain{scorer: g.newScorer()}, g.anchors[0]
	c.parts = first.Elements() / num.Product(first.Remaining())
	g.Kernel.Summary = fmt.Sprintf("Weighs values by %d x %d scores, in a batch of %d and %d parts, with tiles of %d x %d in %d stages.",
		c.in.size(rows), c.in.size(columns), c.in.size(batches), c.parts, c.shape[rows], c.shape[columns], c.stages)

	// Under a causal mask the last queries have most to do, so they start first, in as many matrices at a time as stay in cache.
	tiles, together := c.in.tiles(c.shape)[rows], 1
	if len(c.bounds()) > 0 {
		together = num.Clamp(g.Chip.CacheBytes/2/(len(c.streams)*c.in.size(columns)*head(first)*c.atom.TypeA.Size()), 1, c.in.size(batches))
	}
	for c.in.size(batches)%together != 0 {
		together--
	}
	counts := []int{c.in.size(batches) / together, c.parts, tiles, together, c.slabs}
	g.GridByXCD(num.Product(counts), c.waves*g.Chip.WaveSize, func(block index.Expr) {
		at := index.Unflatten(block, counts)
		if c.resident == 0 {
			at[2] = at[2].Mul(-1).Plus(tiles - 1)
		}
		c.corner = [4]index.Expr{rows: c.NameIndex("first_row", at[2]).Mul(c.shape[rows]), batches: c.NameIndex("batch", at[0].Mul(together).Add(at[3])), rounds: index.Const(0)}
		c.part, c.slab = at[1], at[4]
		c.prepare()
		c.walk()
		c.finish()
	})
}

func (c *chain) prepare() {
	reads := map[*ring][]layout.Access{}
	for _, n := range c.anchors {
		c.Origin = n.Origin
		l, values := &link{node: n, product: c.product.NextGEMM(c.Chip, c.slabWidth(n))}, c.rings[n.Args[1]]
		l.sums, reads[values] = c.Fill("sum", n.Type, l.product.C, 0), append(reads[values], values.reads(l.product, 1, 0))
		if c.links = append(c.links, l); !c.product.ChainsInRegisters() {
			l.weights = &ring{generator: c.generator, name: "weight", kind: c.atom.TypeA, width: 1, lines: min(len(c.atom.Name), 1)}
			l.weights.fast = l.weights.lines
			l.weights.allocate(c.shape, 1, l.weights.reads(l.product, 0, 1), tile.BankPattern(c.product.C, l.weights.lines, c.atom.TypeA.Size()))
		}
	}
	if c.allocate(reads); c.anchors[0].Op == ir.OpAttention {
		c.softmax = c.newSoftmax()
	}
}

// walk runs over the tiles that are not wholly masked, and loads each while it works on an earlier one.
func (c *chain) walk() {
	some, all := c.spans()
	zero, last := index.Const(0), c.in.tiles(c.shape)[columns]-1
	count := some.end.Add(some.first.Mul(-1)).Max(zero)
	if c.parts > 1 {
		stride := c.NameIndex("tiles", count)
		count = stride.Plus(c.parts - 1).Add(c.part.Mul(-1)).Div(c.parts) // the parts take turns
	}
	first, count := c.NameIndex("first_tile", some.first.Add(c.part)), c.NameIndex("steps", count)
	all = span{c.NameIndex("first_whole", all.first), c.NameIndex("end_whole", all.end)}
	numberOf := func(step index.Expr) index.Expr {
		return c.NameIndex("tile", first.Add(step.Mul(c.parts)).Clamp(0, last))
	}

	ahead, seats := c.stages-1, c.settle()
	async, filled := !slices.ContainsFunc(c.streams, func(r *ring) bool { return !r.async }), slices.Concat(c.streams, c.seated)
	fill := func(step index.Expr) (complete func()) {
		number, wanted := numberOf(step), index.AtMost(step.Plus(1), count)
		if needed, _ := c.uniform(number); !c.grouped { // a signal's phases count every step
			wanted = wanted.And(needed)
		}
		if complete = func() {}; async {
			c.If(wanted, func() { c.fetchAll(step, number) })
		} else {
			complete = c.fetchAll(step, number)
		}
		filled.commit()
		return complete
	}
	c.Loop("step", ahead, func(step index.Expr) { fill(step)() })
	if slices.ContainsFunc(c.seated, func(r *ring) bool { return r.boxes != nil }) {
		c.Barrier()
	}
	for _, r := range c.seated {
		r.await(zero)
	}
	c.DynamicLoop("step", count, func(step index.Expr) {
		if ahead == 0 {
			c.Barrier()
			fill(step)()
		}
		if filled.gather(max(ahead-1, 0)); ahead > 0 {
			defer fill(step.Plus(ahead))()
		}
		for _, r := range c.streams {
			r.await(step)
		}
		number := numberOf(step)
		needed, _ := c.uniform(number)
		c.If(needed, func() {
			c.consume(seats, step, number, index.AtMost(number.Add(all.first.Mul(-1)).Min(all.end.Add(number.Mul(-1)).Plus(-1)), index.Const(-1)))
		})
	})
	if filled.counted() { // no copy may outlive the workgroup
		c.Emit(&kernel.AsyncWait{})
	}
}

// consume adds one tile to the sums.
func (c *chain) consume(seats []seat, step, number index.Expr, partly index.Guard) {
	var values, factors []*ir.Node
	for _, n := range c.anchors {
		x, _ := ir.Mask(n.Args[0], outside(n))
		values, factors = append(values, x), n.Args[2:]
	}
	if c.softmax != nil {
		values[0] = c.softmax.scores
	}
	weights, s := c.score(values, factors, seats, step, number, partly)
	if c.softmax != nil {
		c.softmax.weigh(weights[0], c.links[0].sums)
		if factor := factors[0]; factor.Op != ir.OpConst || factor.Value != 1 {
			s.each(nil, func(e *element) { c.Accumulate(weights[0], e.Element, ir.OpMul, e.value(s.roots[factor])) })
		}
	}
	c.round(weights)
	c.weigh(weights, step)
}

// round replaces weights by operands of the links' products.
func (c *chain) round(weights []tile.Tile) {
	vars := tile.Vars(c.shape)
	for i, l := range c.links {
		arranged, wide := c.product.C, weights[i]
		if c.Origin = l.node.Origin; l.weights == nil {
			arranged = l.product.OperandAUpTo(c.shape[columns])
		}
		weights[i] = c.Map("rounded", c.atom.TypeA, arranged, func(e tile.Element) *kernel.Value { return c.Cast(tile.Read(wide.At(e)), c.atom.TypeA) })
		if l.weights != nil {
			c.Store(weights[i], l.weights.stage(vars, vars, index.Const(0)))
		}
	}
	if !c.product.ChainsInRegisters() {
		c.Barrier()
	}
}

// weigh multiplies the weights by the values in a step's stage.
func (c *chain) weigh(weights []tile.Tile, step index.Expr) {
	var sums []tile.Tile
	for _, l := range c.links {
		sums = append(sums, l.sums)
	}
	if c.grouped {
		c.Emit(&kernel.WGMMAFence{Registers: tile.Registers(slices.Concat(weights, sums)...)})
	}
	for i, l := range c.links {
		c.Origin = l.node.Origin
		zero, p, values := index.Const(0), l.product, c.rings[l.node.Args[1]]
		c.oneByOne(p, c.shape[columns], l.weights == nil, func(slice index.Expr) {
			corner := layout.Point{slice.Mul(p.K), c.slab.Mul(c.slabWidth(l.node)).Mod(c.padded(values.value))}
			switch {
			case c.grouped:
				c.WGMMA(p, l.sums, [2]tile.WGMMASource{p.RegisterOperand(weights[i], slice), values.factor(0, step, corner)}, nil)
			case l.weights == nil:
				c.MMA(p, l.sums, [2]tile.Tile{c.Slice("weight_slice", weights[i], slice, c.shape[columns]/p.K), values.fragment(p, 1, 0, step, corner)})
			default:
				c.MMA(p, l.sums, [2]tile.Tile{l.weights.fragment(p, 0, 1, zero, layout.Point{zero, corner[0]}), values.fragment(p, 1, 0, step, corner)})
			}
		})
	}
	c.complete(sums...)
}

// finish computes and writes the stores from the registers that hold the sums, a few of those at a time.
func (c *chain) finish() {
	const piece = 16
	result := func(n *ir.Node, dims []int, row, column index.Expr) ([]index.Expr, index.Guard) {
		at, guard := c.point(row, index.Const(0))
		from := slices.Concat([]int{c.parts}, num.Pick(c.in.dims, n.Kept()), dims[len(dims)-1:])
		return ir.Reshaped(slices.Concat([]index.Expr{c.part}, num.Pick(at, n.Kept()), []index.Expr{column}), from, dims), guard
	}
	if c.softmax != nil {
		c.softmax.finish(c.links[0].sums)
	}
	rest := slices.Clone(c.stores)
	for _, l := range c.links {
		like := func(n *ir.Node) bool { return slices.Equal(n.Dims, l.node.Dims) }
		stores, pieces := slices.DeleteFunc(slices.Clone(rest), func(n *ir.Node) bool { return !like(n) }), max(l.sums.Layout.Regs()/piece, 1)
		if rest = slices.DeleteFunc(rest, like); len(stores) == 0 {
			continue
		}
		if c.Chip.WaveSize == 1 || c.softmax != nil && c.softmax.broadcast() {
			pieces = 1
		}
		c.Unrolled("piece", pieces, func(number index.Expr) {
			for _, other := range c.links {
				if like(other.node) {
					c.results[other.node] = c.Slice("piece", other.sums, number, pieces)
				}
			}
			arranged := c.results[l.node].Layout
			s, corner := c.newSweep(arranged.Shape()), l.sums.Layout.At(number.Mul(arranged.Regs()), index.Const(0))
			column := c.slab.Mul(c.slabWidth(l.node)).Add(corner[1], s.vars[1])
			at, guard := result(l.node, l.node.Dims, corner[0].Add(s.vars[0]), column)
			s.finish(arranged, stores, at, guard.And(index.Below(column, head(l.node))))
		})
	}
	if len(rest) > 0 {
		c.Comment("Write one value for each row.")
		s := c.newSweep(layout.Coord{c.shape[rows], 1})
		at, guard := result(c.anchors[0], rest[0].Dims, s.vars[rows], index.Const(0))
		s.finish(c.product.C.Collapse(columns), rest, at, guard.And(index.Below(c.slab, 1)))
	}
}
