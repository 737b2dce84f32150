package pointwise

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// A rotary embedding takes the same sines and cosines for every head. In such a kernel each thread takes the same
// columns of several rows, and computes what they share once.
const rowsPerThread = 4

// repeatedAxes returns the outer axes along which costly arithmetic repeats itself, if hoisting it is worth while.
func repeatedAxes(g *emit.Generator, order []int) []int {
	const (
		leastCost                   = 32 // in instructions
		leastInnerLength            = 16
		leastElementsPerComputeUnit = 1 << 13
	)
	out, innermost := g.Stores[0], len(order)-1
	if g.Chip.IsCPU() || out.Dims[order[innermost]].Typical() < leastInnerLength ||
		out.Elements().Typical() < leastElementsPerComputeUnit*g.Chip.ComputeUnits {
		return nil
	}
	ev, coords := g.NewEvaluator(emit.ProbeShape), ir.Coords(out.Dims)
	ev.BindAll(g.Stores, coords, nil)
	var axes []int
	for _, axis := range order[:innermost] {
		cost := 0
		for _, t := range ev.Invariant(coords[axis]) {
			cost += t.Node.Op.Cost()
		}
		if cost >= leastCost && out.Dims[axis] != index.One {
			axes = append(axes, axis)
		}
	}
	if index.Product(num.Pick(out.Dims, axes)).Typical() < rowsPerThread {
		return nil
	}
	return axes
}

// hoistingConfig takes the repeated axes as the rows.
func hoistingConfig(g *emit.Generator, order, repeated []int) config {
	const widestVector = 4
	others := slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return slices.Contains(repeated, axis) })
	c := config{space: emit.Space{Dims: g.Stores[0].Dims, Modes: [][]int{repeated, others}}, threads: g.Chip.MaxThreads}
	probe, _ := g.Probe(c.space, g.Stores...)
	width := min(probe.VectorWidth(columns), probe.ElementsPerThread(), widestVector)
	c.perThread = layout.Coord{rowsPerThread, width}
	c.tile[columns] = min(width*c.threads, max(num.CeilPow2(c.space.Size(columns).Typical()), width))
	c.tile[rows] = rowsPerThread * (width * c.threads / c.tile[columns])
	return c
}

func emitHoisting(g *emit.Generator, c config) {
	g.Kernel.Summary = fmt.Sprintf("Pointwise over %v elements, %d x %d for each thread.",
		g.Stores[0].Elements(), c.perThread[rows], c.perThread[columns])
	c.forEachTile(g, func(ev *emit.Evaluator, l layout.Layout, at []index.Expr, guard index.Guard) {
		ev.BindAll(g.Stores, at, guard)
		ev.Load(l, false)
		ev.HoistRowInvariants()
		ev.ForEach(ev.Stores, nil)
	})
}
