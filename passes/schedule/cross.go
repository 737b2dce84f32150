package schedule

import (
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

// cross is the reductions down the columns in a kernel that reduces rows. A workgroup takes its rows in turns, and leaves one part of each.
type cross struct {
	*generator
	stores []*ir.Node
	values []*ir.Node // that they reduce
	totals []tile.Tile
}

// crossRows returns how many of a reduction's rows a workgroup should take for that, or 0 if its registers cannot hold a row.
func crossRows(n *ir.Node, near locality.Table, chip *target.Chip) int {
	const mostForEachThread, leastRows = 32, 32
	in, fast := reduceSpace(n, near)
	if fast != columns || in.size(columns) > mostForEachThread*chip.MaxThreads || in.size(columns) < 8*chip.WaveSize || reduceParts(n, near, chip) > 1 {
		return 0
	}
	return max(num.CeilPow2(in.size(rows)/(4*chip.ComputeUnits)), leastRows)
}

// takeCross sets them apart from the kernel's own.
func (g *generator) takeCross() *cross {
	c, all := &cross{generator: g}, g.anchors
	own := func(n *ir.Node) bool { return n.Args[0].Op != ir.OpView || len(n.Args[0].Axes) == 0 }
	first := slices.IndexFunc(all, own)
	if first < 0 {
		return c
	}
	across := func(n *ir.Node) bool {
		return n.Op == ir.OpReduce && !slices.Equal(n.Args[0].Dims, all[first].Args[0].Dims)
	}
	g.anchors = slices.DeleteFunc(slices.Clone(all), across)
	for _, n := range g.stores {
		if across(n.Args[0]) {
			c.stores, c.values = append(c.stores, n), append(c.values, n.Args[0].Args[0].Args[0])
		}
	}
	return c
}

// widen makes a layout hold whole rows, and returns it with the turns that a workgroup takes.
func (c *cross) widen(l layout.Layout, in space) (layout.Layout, int) {
	if len(c.stores) == 0 {
		return l, 1
	}
	l.Repeat = num.CeilDiv(in.size(columns), l.Step[columns])
	return l, head(c.stores[0].Args[0].Args[0]) / l.Shape()[rows]
}

func (c *cross) start(l layout.Layout) {
	for _, store := range c.stores {
		n := store.Args[0]
		c.Origin = n.Origin
		c.totals = append(c.totals, c.Fill("total", n.Type, l.Without(rows, 1, math.MaxInt), n.Combine.Identity(n.Type)))
	}
}

func (c *cross) add(s *sweep) {
	if len(c.stores) == 0 {
		return
	}
	s.each(nil, func(e *element) {
		for i, store := range c.stores {
			n := store.Args[0]
			c.Accumulate(c.totals[i], e.Element, n.Combine, e.guarded(s.roots[c.values[i]], n.Combine.Identity(n.Type)))
		}
	})
}

func (c *cross) write(in space, part index.Expr) {
	for i, store := range c.stores {
		totals := c.totals[i]
		totals.Layout = totals.Layout.Transposed()
		s := c.newSweep(layout.Coord{totals.Layout.Shape()[0], 1})
		at, guard := in.point(index.Const(0), s.vars[0])
		s.writePart(store, totals, part, at, guard)
	}
}

// writePart reduces each row of totals across the threads, and stores the results as one part. The coordinate is in the value that was cut into parts.
func (s *sweep) writePart(store *ir.Node, totals tile.Tile, part index.Expr, at []index.Expr, guard index.Guard) {
	n, point := store.Args[0], []index.Expr{part}
	for axis, e := range at {
		if !slices.Contains(n.Args[0].Axes, axis) {
			point = append(point, e)
		}
	}
	s.Origin = n.Origin
	s.results[n] = s.Reduce(ident.Stem(n.Name, n.Combine.String()), totals, n.Combine)
	s.finish(totals.Layout.Collapse(1), []*ir.Node{store}, n.Result(append(point, index.Const(0))), guard)
}
