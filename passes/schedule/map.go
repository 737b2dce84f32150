package schedule

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
)

// probeShape is a tile large enough to show the widest vector along either axis.
var probeShape = layout.Coord{16, 16}

// anyTile returns the coordinates of a tile of probeShape that may lie anywhere.
func (s space) anyTile(vars layout.Point) ([]index.Expr, index.Guard) {
	tiles := s.tiles(probeShape)
	number := []index.Expr{index.Var("down", tiles[0]), index.Var("across", tiles[1])}
	if len(s.groups) > 2 {
		number = append(number, index.Var("batch", s.size(2)))
	}
	return s.within(vars, probeShape, number...)
}

// probe binds one tile of a space without emitting anything, to see how it would access memory.
func (g *generator) probe(in space, bind func(s *sweep, at []index.Expr, guard index.Guard)) *sweep {
	s := g.newSweep(probeShape)
	at, guard := in.anyTile(s.vars)
	bind(s, at, guard)
	return s
}

// mapKernel computes stores of equal dims element by element, in the order of the first.
//
// Where the main input runs along another axis, each thread takes a square patch, reads it by
// columns and writes it by rows. That transposes in registers, with whole vectors on both sides.
func (g *generator) mapKernel() {
	out, value := g.stores[0], g.stores[0].Args[0]
	order := g.near.Order(out, num.Range(0, len(out.Dims)))
	cut := 0
	if fastest := g.near.Order(value, order); g.near[value].Elements >= out.Elements() && g.near.Step(value, order) > 0 {
		cut = (slices.Index(order, fastest[len(order)-1]) + 1) % len(order)
	}
	in := space{out.Dims, [][]int{order[:cut], order[cut:]}}
	if axes := g.repeating(order); cut == 0 && len(axes) > 0 {
		g.repeatKernel(space{out.Dims, [][]int{axes, slices.DeleteFunc(order, func(axis int) bool { return slices.Contains(axes, axis) })}})
		return
	}
	probe := g.probe(in, func(s *sweep, at []index.Expr, guard index.Guard) { s.bindAll(g.stores, at, guard) })

	budget := probe.budget()
	patch := layout.Coord{1, min(probe.width(1), budget)}
	threads := g.threadsFor(num.CeilDiv(out.Elements(), patch[1]))
	shape := layout.Coord{1, patch[1] * threads}
	if cut > 0 {
		patch[0] = min(probe.width(0), budget/patch[1])
		across := num.Clamp(patch[0]*value.Type.Size(), 2, 8) // the narrower the reads, the more lanes must lie along them
		shape[1] = min(num.CeilPow2(in.size(1)), patch[1]*min(threads, across))
		patch[1] = min(patch[1], shape[1])
		shape[0] = patch[0] * threads / (shape[1] / patch[1])
	}

	// More elements for each thread put more loads in flight, as long as the chip stays full.
	grow, wanted := min(cut, 1)^1, min(16, budget)
	if threads == 1 {
		wanted = 256
	}
	for shape[0]*shape[1] < wanted*threads && num.Product(in.tiles(shape)) >= 16*g.Chip.ComputeUnits && shape[grow] < in.size(grow) {
		shape[grow] *= 2
	}

	tiles := in.tiles(shape)
	g.Kernel.Summary = fmt.Sprintf("Maps %d elements, %d for each thread.", out.Elements(), shape[0]*shape[1]/threads)
	g.Grid(num.Product(tiles), threads, func(block index.Expr) {
		s := g.newSweep(shape)
		at, guard := in.within(s.vars, shape, index.Unflatten(block, tiles)...)
		s.finish(g.blocked(shape, patch, 1, threads), g.stores, at, guard)
	})
}

const leastRepeats = 4

// repeating returns the slow axes along which costly arithmetic gives the same value again, as a rotary embedding's sines do for each head.
func (g *generator) repeating(order []int) []int {
	const costly = 32
	out, costs := g.stores[0], make([]int, len(order))
	s := g.newSweep(probeShape)
	coords := ir.Coords(out.Dims)
	s.bindAll(g.stores, coords, nil)
	for axis, v := range coords {
		for _, t := range s.unmoved(v) {
			costs[axis] += t.node.Op.Cost()
		}
	}
	axes := slices.DeleteFunc(slices.Clone(order[:len(order)-1]), func(axis int) bool { return costs[axis] < costly || out.Dims[axis] == 1 })
	if g.Chip.WaveSize == 1 || num.Product(num.Pick(out.Dims, axes)) < leastRepeats || out.Dims[order[len(order)-1]] < 16 || out.Elements() < 1<<13*g.Chip.ComputeUnits {
		return nil
	}
	return axes
}

// repeatKernel has each thread take the same columns of several rows, and compute what they share once.
func (g *generator) repeatKernel(in space) {
	probe := g.probe(in, func(s *sweep, at []index.Expr, guard index.Guard) { s.bindAll(g.stores, at, guard) })
	patch := layout.Coord{leastRepeats, min(probe.width(1), probe.budget(), 4)}
	threads := g.Chip.MaxThreads
	shape := layout.Coord{patch[0], min(patch[1]*threads, max(num.CeilPow2(in.size(1)), patch[1]))}
	shape[0] *= patch[1] * threads / shape[1]
	tiles := in.tiles(shape)
	g.Kernel.Summary = fmt.Sprintf("Maps %d elements, %d x %d for each thread.", g.stores[0].Elements(), patch[0], patch[1])
	g.Grid(num.Product(tiles), threads, func(block index.Expr) {
		s := g.newSweep(shape)
		at, guard := in.within(s.vars, shape, index.Unflatten(block, tiles)...)
		s.bindAll(g.stores, at, guard)
		s.load(g.blocked(shape, patch, 1, threads), false)
		s.hoist()
		s.each(s.writes, nil)
	})
}

// invertKernel writes each position of a table to the place that it names.
func (g *generator) invertKernel() {
	table, out := g.anchors[0].Args[0], g.stores[0]
	threads := g.threadsFor(table.Elements())
	g.Kernel.Summary = fmt.Sprintf("Inverts a table of %d indices.", table.Elements())
	g.Grid(num.CeilDiv(table.Elements(), threads), threads, func(block index.Expr) {
		position := block.Mul(threads).Add(g.Kernel.Thread)
		place := g.entry(table, position).Clamp(-1, out.Elements())
		g.If(index.Below(position, table.Elements()).And(index.Below(place, out.Elements())), func() {
			g.Assign(kernel.Ref{Mem: g.params[out.Buffer], Index: place}, g.Index(position))
		})
	})
}
