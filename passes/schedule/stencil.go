package schedule

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/ident"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/layout"
)

// stencil is a short reduction whose neighbouring results read mostly the same elements, as a depthwise convolution's do. Each thread
// takes a run of results along one axis, and reads once what they share while the window slides along that.
type stencil struct {
	*generator
	node        *ir.Node
	slide, taps int // the axes of the run and of the window along it
	run         int
	in          space // the other results, and the other taps
}

// newStencil returns nil unless a run saves many of the loads.
func (g *generator) newStencil(in space) (best *stencil) {
	const run, longestWindow, mostTaps, leastResults = 4, 11, 128, 1 << 16
	n := g.anchors[0]
	whole := func(store *ir.Node) bool { return store.Elements() != n.Elements() }
	if len(g.anchors) > 1 || in.size(columns) > mostTaps || in.size(rows) < leastResults || slices.ContainsFunc(g.stores, whole) {
		return nil
	}
	least, kept := 0.6, in.groups[rows]
	for _, slide := range kept[:len(kept)-1] {
		for _, taps := range in.groups[columns] {
			if in.dims[slide] < run || in.dims[taps] < 2 || in.dims[taps] > longestWindow {
				continue
			}
			without := func(group, axis int) []int {
				return slices.DeleteFunc(slices.Clone(in.groups[group]), func(a int) bool { return a == axis })
			}
			s := &stencil{g, n, slide, taps, 1, space{in.dims, [][]int{without(rows, slide), without(columns, taps)}}}
			one, _ := s.window(probeShape, ir.Coords(in.dims), nil)
			s.run = run
			all, _ := s.window(probeShape, ir.Coords(in.dims), nil)
			if share := float64(len(all.loads)) / float64(run*len(one.loads)); share < least && len(one.loads) <= 2*in.dims[taps]+4 {
				best, least = s, share
			}
		}
	}
	return best
}

// window binds each tap of each result in the run that starts at a coordinate.
func (c *stencil) window(shape layout.Coord, at []index.Expr, guard index.Guard) (s *sweep, terms [][]*term) {
	s, terms = c.newSweep(shape), make([][]*term, c.run)
	for i := range terms {
		for tap := range c.in.dims[c.taps] {
			place := c.along(at, i)
			place[c.taps] = index.Const(tap)
			terms[i] = append(terms[i], s.bind(c.node.Args[0], place, guard))
		}
	}
	return s, terms
}

func (c *stencil) along(at []index.Expr, distance int) []index.Expr {
	return slices.Replace(slices.Clone(at), c.slide, c.slide+1, at[c.slide].Plus(distance))
}

func (c *stencil) kernel() {
	probe := c.probe(c.in, func(s *sweep, at []index.Expr, guard index.Guard) { s.bind(c.node.Args[0], at, guard) })
	width, length := min(probe.width(rows), 32/c.node.Type.Size(), 1<<num.Log2(32/c.in.dims[c.taps])), c.in.dims[c.slide]
	threads := c.Chip.MaxThreads
	shape, runs := layout.Coord{width * threads, 1}, num.CeilDiv(length, c.run)
	l := c.blocked(shape, layout.Coord{width, 1}, rows, threads)

	// The runs are numbered where their axis lies in memory.
	in := space{slices.Replace(slices.Clone(c.in.dims), c.slide, c.slide+1, runs), [][]int{c.near.Order(c.node.Args[0], c.node.Kept()), c.in.groups[columns]}}
	c.Kernel.Summary = fmt.Sprintf("Slides a window of %d elements over %d results, %d x %d for each thread.", c.node.Args[0].Elements()/c.node.Elements(), c.node.Elements(), c.run, width)
	c.GridByXCD(in.tiles(shape)[rows], threads, func(block index.Expr) {
		locate := func(tap index.Expr) ([]index.Expr, index.Guard) {
			at, guard := in.within(tile.Vars(shape), shape, block, tap)
			at[c.slide] = at[c.slide].Mul(c.run).Min(index.Const(length - c.run)) // the last run may repeat some results
			return at, guard
		}
		var sums []tile.Tile
		for range c.run {
			c.Origin = c.node.Origin
			sums = append(sums, c.Fill(ident.Stem(c.node.Name, c.node.Combine.String()), c.node.Type, l, c.node.Combine.Identity(c.node.Type)))
		}
		c.Loop("tap", in.size(columns), func(tap index.Expr) {
			at, guard := locate(tap)
			s, terms := c.window(shape, at, guard)
			s.load(l, true)
			s.each(nil, func(e *element) {
				for i, taps := range terms {
					for _, t := range taps {
						c.Accumulate(sums[i], e.Element, c.node.Combine, e.value(t))
					}
				}
			})
		})
		at, guard := locate(index.Const(0))
		for i, sum := range sums {
			c.results[c.node] = sum
			c.newSweep(shape).finish(l, c.stores, c.node.Result(c.along(at, i)), guard)
		}
	})
}
