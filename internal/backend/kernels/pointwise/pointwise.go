// Package pointwise emits the kernels that have no reduction: elementwise arithmetic, copies and transposes.
package pointwise

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

const (
	rows    = emit.Rows
	columns = emit.Columns
)

// config is the schedule of a pointwise kernel.
type config struct {
	space     emit.Space
	tile      layout.Coord // of a workgroup
	perThread layout.Coord // the neighbouring elements that one thread takes
	threads   int
}

// Emit computes stores of equal dims element by element, in the memory order of the first.
func Emit(g *emit.Generator) {
	out := g.Stores[0]
	order := g.Locality.Order(out, num.Range(0, len(out.Dims)))
	rowAxes := transposedAxes(g, order)
	if rowAxes == 0 {
		if repeated := repeatedAxes(g, order); len(repeated) > 0 {
			emitHoisting(g, hoistingConfig(g, order, repeated))
			return
		}
	}
	c := chooseConfig(g, emit.Space{Dims: out.Dims, Modes: [][]int{order[:rowAxes], order[rowAxes:]}})
	if rowAxes > 0 && c.wastesSectors(g) {
		emitThroughShared(g, c.throughShared(g))
		return
	}
	if rowAxes > 0 {
		if lines, suits := c.inLines(g); suits {
			emitThroughShared(g, lines)
			return
		}
	}
	g.Kernel.Summary = fmt.Sprintf("Pointwise over %v elements, %d for each thread.",
		out.Elements(), c.tile.Area()/c.threads)
	c.forEachTile(g, func(ev *emit.Evaluator, l layout.Layout, at []index.Expr, guard index.Guard) {
		ev.Store(l, g.Stores, at, guard)
	})
}

func (c config) forEachTile(g *emit.Generator, body func(*emit.Evaluator, layout.Layout, []index.Expr, index.Guard)) {
	tiles := c.space.Tiles(c.tile)
	g.Grid(index.Product(tiles), c.threads, func(block index.Expr) {
		ev := g.NewEvaluator(c.tile)
		at, guard := c.space.TilePoint(ev.Vars, c.tile, index.Unflatten(block, tiles)...)
		body(ev, g.Blocked(c.tile, c.perThread, columns, c.threads), at, guard)
	})
}

// transposedAxes returns how many of the output's axes, from the slowest on, reach down to the axis along which the
// main input is contiguous. It is 0 if the input and the output are contiguous along the same axis.
func transposedAxes(g *emit.Generator, order []int) int {
	out, value := g.Stores[0], g.Stores[0].Args[0]
	isBroadcast := 2*g.Locality[value].Elements <= out.Elements().Typical() // and not only padded
	if isBroadcast || g.Locality.Step(value, order) == 0 {
		return 0
	}
	inputOrder := g.Locality.Order(value, order)
	return (slices.Index(order, inputOrder[len(order)-1]) + 1) % len(order)
}

// chooseConfig takes a space whose columns are contiguous in the output. If it has rows, those are contiguous in the
// input. Each thread then takes a patch, which it reads by columns and writes by rows. That transposes in registers,
// with whole vectors on both sides.
func chooseConfig(g *emit.Generator, space emit.Space) config {
	const (
		gpuElementsPerThread, cpuElementsPerThread = 16, 256
		leastTilesPerComputeUnit                   = 16
		leastLanesAcross, mostLanesAcross          = 2, 8
	)
	probe, _ := g.Probe(space, g.Stores...)
	budget := probe.ElementsPerThread()
	c := config{space: space, perThread: layout.Coord{1, min(probe.VectorWidth(columns), budget)}}
	c.threads = g.ThreadsFor(g.Stores[0].Elements().CeilDiv(c.perThread[columns]).Typical())
	c.tile = layout.Coord{1, c.perThread[columns] * c.threads}
	growingAxis := columns
	transposes := len(space.Modes[rows]) > 0
	if transposes {
		growingAxis = rows
		c.perThread[rows] = min(probe.VectorWidth(rows), budget/c.perThread[columns])
		// The narrower the loads, the more lanes must lie along them to coalesce, and the fewer lie across them.
		loadBytes := c.perThread[rows] * g.Stores[0].Args[0].Type.Size()
		lanesAcross := min(c.threads, num.Clamp(loadBytes, leastLanesAcross, mostLanesAcross))
		c.tile[columns] = min(num.CeilPow2(space.Size(columns).Typical()), c.perThread[columns]*lanesAcross)
		c.perThread[columns] = min(c.perThread[columns], c.tile[columns])
		c.tile[rows] = c.perThread[rows] * c.threads / (c.tile[columns] / c.perThread[columns])
	}

	// More elements for each thread put more loads in flight, as long as enough tiles are left to fill the chip.
	wanted := min(gpuElementsPerThread, budget)
	if g.Chip.IsCPU() {
		wanted = cpuElementsPerThread
	}
	for c.tile.Area() < wanted*c.threads && c.tile[growingAxis] < space.Size(growingAxis).Typical() &&
		index.Product(space.Tiles(c.tile)).Typical() >= leastTilesPerComputeUnit*g.Chip.ComputeUnits {
		c.tile[growingAxis] *= 2
	}
	return c
}
