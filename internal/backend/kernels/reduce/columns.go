package reduce

import (
	"math"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// columnSums is the reductions down the columns in a kernel that reduces along the rows. Layer norm's backward pass has
// both: dx needs sums along each row, and dscale and dbias are sums over all rows. A workgroup loops over its rows,
// and stores one partial sum for each column. A second kernel adds those up.
//
// In the IR each is store(reduce(view(input))), where the view splits the rows among the workgroups.
type columnSums struct {
	g            *emit.Generator
	stores       []*ir.Node
	inputs       []*ir.Node
	accumulators []tile.Tile
}

// RowsForColumnSums returns how many of a reduction's rows one workgroup should take if it also sums down the columns.
// It returns 0 if that would not work well, as where a row does not fit in registers.
func RowsForColumnSums(n *ir.Node, strides locality.Table, chip *target.Chip) int {
	const mostPerThread, leastLength, leastRows, workgroupsPerComputeUnit = 32, 64, 32, 4
	space, fastAxis := spaceOf(n, strides)
	length, isConst := space.Size(columns).Constant()
	if !isConst || fastAxis != columns || length > mostPerThread*chip.MaxThreads ||
		length < leastLength || Splits(n, strides, chip) > 1 {
		return 0
	}
	return max(num.CeilPow2(space.Size(rows).Div(workgroupsPerComputeUnit*chip.ComputeUnits).Typical()), leastRows)
}

// separateColumnSums takes the column sums out of a generator's anchors.
func separateColumnSums(g *emit.Generator) *columnSums {
	c := &columnSums{g: g}
	first := slices.IndexFunc(g.Anchors, func(n *ir.Node) bool { return !n.Args[0].IsSplitView() })
	if first < 0 {
		return c
	}
	rowDims := g.Anchors[first].Args[0].Dims
	isColumnSum := func(n *ir.Node) bool { return n.Op == ir.OpReduce && !slices.Equal(n.Args[0].Dims, rowDims) }
	g.Anchors = slices.DeleteFunc(slices.Clone(g.Anchors), isColumnSum)
	for _, store := range g.Stores {
		if reduction := store.Args[0]; isColumnSum(reduction) {
			splitView := reduction.Args[0]
			c.stores, c.inputs = append(c.stores, store), append(c.inputs, splitView.Args[0])
		}
	}
	return c
}

func (c *columnSums) any() bool { return len(c.stores) > 0 }

// owns reports whether a node is one of the column sums, or the store of one.
func (c *columnSums) owns(n *ir.Node) bool {
	return slices.ContainsFunc(c.stores, func(store *ir.Node) bool { return n == store || n == store.Args[0] })
}

// widen makes a layout hold whole rows, and returns it with the number of its tiles that one workgroup takes. The split
// view's last axis says how many rows those are.
func (c *columnSums) widen(l layout.Layout, space emit.Space) (wide layout.Layout, rowTiles int) {
	if !c.any() {
		return l, 1
	}
	l.Repeat = num.CeilDiv(space.Size(columns).Int(), l.Step[columns])
	splitView := c.stores[0].Args[0].Args[0]
	return l, splitView.LastDim().Int() / l.Shape()[rows]
}

func (c *columnSums) start(l layout.Layout) {
	oneRow := l.Without(rows, 1, math.MaxInt)
	for _, store := range c.stores {
		n := store.Args[0]
		c.g.Origin = n.Origin
		c.accumulators = append(c.accumulators, c.g.Fill("column_sum", n.Type, oneRow, n.Combine.Identity(n.Type)))
	}
}

func (c *columnSums) add(t loadedTile) {
	if !c.any() {
		return
	}
	t.ev.ForEach(nil, func(e *emit.Element) {
		for i, store := range c.stores {
			e.Reduce(c.accumulators[i], store.Args[0], t.terms[c.inputs[i]])
		}
	})
}

// store writes the workgroup's partial sums, as the split with a number.
func (c *columnSums) store(space emit.Space, split index.Expr) {
	for i, store := range c.stores {
		sums := c.accumulators[i]
		sums.Layout = sums.Layout.Transposed()
		ev := c.g.NewEvaluator(layout.Coord{sums.Layout.Shape()[rows], 1})
		at, guard := space.Point(emit.Unused, ev.Vars[rows])
		c.g.ReuseShared(0, func() { ev.StorePartialReduction(store, sums, split, at, guard) })
	}
}
