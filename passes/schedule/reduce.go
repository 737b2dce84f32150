package schedule

import (
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/ident"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/layout"
	"hipdnn/target"
)

// A reduction is seen as rows, one for each result, whose elements lie along the columns of a tile.
const (
	rows    = 0
	columns = 1
)

// maxSideBySide limits the rows that a workgroup reduces when it is they that are contiguous.
const maxSideBySide = 128

// reduceSpace orders a reduction's axes as memory does, and says which group is the contiguous one.
func reduceSpace(n *ir.Node, near locality.Table) (in space, fast int) {
	x, kept := n.Args[0], n.Kept()
	in = space{x.Dims, [][]int{near.Order(x, kept), near.Order(x, n.Axes)}}
	if near.Faster(x, n.Axes, kept) || in.size(rows) == 1 {
		return in, columns
	}
	return in, rows
}

// reduceParts returns into how many parts each row should be cut, to fill the chip and to keep any
// one thread's sum short enough to be accurate.
func reduceParts(n *ir.Node, near locality.Table, chip *target.Chip) int {
	const leastWork, longestChain = 1 << 15, 1 << 13
	in, fast := reduceSpace(n, near)
	together := 1
	if fast == rows {
		together = min(in.size(rows), maxSideBySide)
	}
	parts := in.size(columns) / (longestChain * chip.MaxThreads)
	if blocks := num.CeilDiv(in.size(rows), together); blocks < 2*chip.ComputeUnits {
		parts = max(parts, min(8*chip.ComputeUnits/blocks, in.size(columns)*together/leastWork))
	}
	return max(parts, 1)
}

// reduceKernel computes reductions over the same rows, with what comes before, between and after them.
//
// A reduction that needs another's result waits for the next pass over the row. Rows that fit stay
// in registers between passes; longer ones are read again.
func (g *generator) reduceKernel() {
	cross, first := g.takeCross(), g.anchors[0]
	in, fast := reduceSpace(first, g.near)
	if len(cross.stores) > 0 {
		fast = columns
	} else if s := g.newStencil(in); s != nil {
		s.kernel()
		return
	}
	passes, results := g.reducePasses(cross)
	all := slices.Concat(append(slices.Clip(passes), cross.values)...)
	probe := g.probe(in, func(s *sweep, at []index.Expr, guard index.Guard) { s.bindPass(all, at, guard) })
	l, threads := g.reduceLayout(in, fast, probe, len(passes) > 1)
	l, turns := cross.widen(l, in)
	shape := l.Shape()
	tiles := in.tiles(shape)
	g.Kernel.Summary = fmt.Sprintf("Reduces %d rows of %d elements, %d in each workgroup.", in.size(rows), in.size(columns), turns*shape[rows])

	reduceRows := func(block index.Expr) {
		start := func(work []*ir.Node, step index.Expr) *sweep {
			s := g.newSweep(shape)
			at, guard := in.within(s.vars, shape, block, step)
			s.bindPass(work, at, guard)
			s.load(l, false)
			return s
		}
		_, run := l.Along(columns)
		var resident *sweep
		if tiles[columns] == 1 {
			resident = start(all, index.Const(0))
		}
		for _, pass := range passes {
			g.reducePass(pass, l.Without(columns, min(run, 8), math.MaxInt), tiles[columns], in.size(columns)/shape[columns], func(step index.Expr) *sweep {
				if resident != nil {
					return resident
				}
				return start(pass, step)
			})
		}
		if cross.add(resident); len(results) > 0 {
			g.Comment("Write one value for each row.")
			s := g.newSweep(layout.Coord{shape[rows], 1})
			at, guard := in.point(block.Mul(shape[rows]).Add(s.vars[rows]))
			s.finish(l.Collapse(columns), results, first.Result(at), guard)
		}
	}
	g.Grid(num.CeilDiv(tiles[rows], turns), threads, func(block index.Expr) {
		cross.start(l)
		g.Loop("turn", turns, func(turn index.Expr) {
			if reduceRows(block.Mul(turns).Add(turn)); turns > 1 {
				g.Barrier()
			}
		})
		cross.write(in, block)
	})
}

// reducePasses sorts the reductions, and the stores of whole rows, by the pass in which they can run.
// It also returns the stores that take one value for each row.
func (g *generator) reducePasses(cross *cross) (passes [][]*ir.Node, results []*ir.Node) {
	ready := map[*ir.Node]int{}
	for _, n := range g.nodes {
		for _, a := range n.Args {
			ready[n] = max(ready[n], ready[a])
		}
		switch {
		case slices.ContainsFunc(cross.stores, func(store *ir.Node) bool { return n == store || n == store.Args[0] }):
		case n.Op == ir.OpStore && !slices.Equal(n.Dims, g.anchors[0].Args[0].Dims):
			results = append(results, n)
		case n.Op == ir.OpStore || n.Op == ir.OpReduce:
			if ready[n] == len(passes) {
				passes = append(passes, nil)
			}
			passes[ready[n]] = append(passes[ready[n]], n)
			ready[n]++
		}
	}
	return passes, results
}

// bindPass binds the stores of a pass, and the arguments of its reductions.
func (s *sweep) bindPass(work []*ir.Node, at []index.Expr, guard index.Guard) {
	s.roots = map[*ir.Node]*term{}
	for _, n := range work {
		if n.Op == ir.OpReduce {
			s.roots[n] = s.bind(n.Args[0], at, guard)
		} else {
			s.roots[n] = s.bind(n, at, guard)
		}
	}
}

// reducePass makes one pass over the rows, in steps of which the first ones are whole and need no guards.
// Each thread keeps partial results in the given layout.
func (g *generator) reducePass(work []*ir.Node, partial layout.Layout, steps, whole int, start func(step index.Expr) *sweep) {
	reductions := slices.DeleteFunc(slices.Clone(work), func(n *ir.Node) bool { return n.Op != ir.OpReduce })
	stem := func(n *ir.Node) string { return ident.Stem(n.Name, n.Combine.String()) }
	fresh := func(suffix string) (sums []tile.Tile) {
		for _, n := range reductions {
			g.Origin = n.Origin
			sums = append(sums, g.Fill(stem(n)+suffix, n.Type, partial, n.Combine.Identity(n.Type)))
		}
		return sums
	}
	sweepInto := func(sums []tile.Tile, step index.Expr) {
		s := start(step)
		var stores []*term
		for _, n := range work {
			if n.Op == ir.OpStore {
				stores = append(stores, s.roots[n])
			}
		}
		s.each(stores, func(e *element) {
			for i, n := range reductions {
				g.Accumulate(sums[i], e.Element, n.Combine, e.guarded(s.roots[n], n.Combine.Identity(n.Type)))
			}
		})
	}

	totals := fresh("_partial")
	stretch := stretchOf(whole, reductions)
	if stretch == 1 {
		g.Loop("step", whole, func(step index.Expr) { sweepInto(totals, step) })
	} else {
		g.Loop("stretch", whole/stretch, func(outer index.Expr) {
			sums := fresh("_stretch")
			g.Loop("step", stretch, func(step index.Expr) { sweepInto(sums, outer.Mul(stretch).Add(step)) })
			g.Each(partial, func(e tile.Element) {
				for i, n := range reductions {
					g.Accumulate(totals[i], e, n.Combine, tile.Read(sums[i].At(e)))
				}
			})
		})
	}
	done := whole - whole%stretch
	g.Loop("step", steps-done, func(step index.Expr) { sweepInto(totals, step.Plus(done)) })
	for i, n := range reductions {
		g.Origin = n.Origin
		g.results[n] = g.Reduce(stem(n), totals[i], n.Combine)
	}
}

// stretchOf returns how many steps to add up apart, before they join the total. The rounding errors of equal terms do not cancel, so
// one long sum would lose accuracy in proportion to its length, and a sum of sums only to the square root.
func stretchOf(steps int, reductions []*ir.Node) int {
	const shortEnough = 16
	if steps <= shortEnough || !slices.ContainsFunc(reductions, func(n *ir.Node) bool { return n.Combine == ir.OpAdd && n.Type.IsFloat() }) {
		return 1
	}
	return int(math.Sqrt(float64(steps)))
}

// reduceLayout spreads rows over a workgroup. If keep is set, it tries harder to hold them whole.
func (g *generator) reduceLayout(in space, fast int, probe *sweep, keep bool) (l layout.Layout, threads int) {
	budget, height, length := probe.budget(), in.size(rows), in.size(columns)
	patch := layout.Coord{1, 1}
	patch[fast] = min(probe.width(fast), budget, 8, num.CeilPow2(in.size(fast)))
	vectors := layout.Coord{num.CeilDiv(height, patch[rows]), num.CeilDiv(length, patch[columns])}
	depth := max(min(budget, 32)/patch[fast], 1) // vectors that a thread loads at once
	threads = g.threadsFor(vectors[rows] * num.CeilDiv(vectors[columns], depth))
	if threads == 1 { // a CPU core, whose vectors need no alignment
		patch[fast] = min(num.CeilPow2(in.size(fast)), [...]int{rows: 64, columns: 8}[fast])
		vectors[fast] = num.CeilDiv(in.size(fast), patch[fast])
	}

	// along counts the threads that share a row.
	along := min(num.CeilPow2(num.CeilDiv(vectors[columns], depth)), threads)
	if fast == columns {
		along = max(along, min(num.CeilPow2(vectors[columns]), 8, threads))
	} else {
		side := min(num.CeilPow2(vectors[rows]), maxSideBySide/patch[rows], g.Chip.WaveSize)
		if plenty := vectors[rows] / threads / g.Chip.ComputeUnits; plenty >= 4 && !keep {
			side = threads
		}
		// With few rows, narrower tiles spread them over more workgroups.
		for side*patch[rows] > 8 && side > 1 && vectors[rows] < side*g.Chip.ComputeUnits/2 && threads/side < vectors[columns] {
			side /= 2
		}
		along = max(min(along, threads/side), threads/max(num.CeilPow2(vectors[rows]), side))
	}

	shape := layout.Coord{patch[rows] * threads / along, patch[columns] * along}
	l = g.blocked(shape, patch, fast, threads)
	repeats := num.CeilDiv(length, shape[columns])
	if limit := max(budget/patch[fast], 1); !keep || repeats > limit {
		repeats = num.CeilDiv(repeats, num.CeilDiv(repeats, depth))
	}
	l.Repeat, l.Step = repeats, layout.Coord{0, shape[columns]}
	return l, threads
}
