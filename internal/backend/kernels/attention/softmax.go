package attention

import (
	"math"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// onlineSoftmax computes the softmax of rows that arrive tile by tile (Milakov and Gimelshein, "Online normalizer
// calculation for softmax", 2018). It takes exponentials relative to the row max so far, and whenever that grows, it
// rescales the row sum and the accumulators.
type onlineSoftmax struct {
	g    *emit.Generator
	node *ir.Node
	// input is the scores before the mask and before a constant scale. That scale joins the factor log2(e) of exp2.
	input  *ir.Node
	scale  float64
	layout layout.Layout // of a tile of scores

	rowMax tile.Tile
	rowSum tile.Tile // over the columns that one thread holds; the lanes' sums are combined only at the end
}

func newOnlineSoftmax(g *emit.Generator, scoreLayout layout.Layout) *onlineSoftmax {
	const leastScale, mostScale = 0x1p-64, 0x1p64 // far from overflowing a float, and positive, so the max is the same
	m := &onlineSoftmax{g: g, node: g.Anchors[0], scale: 1, layout: scoreLayout}
	m.input, _ = ir.Mask(m.node.Args[0], math.Inf(-1))
	for m.input.Op == ir.OpMul && m.input.Args[1].Op == ir.OpConst {
		scale := m.scale * m.input.Args[1].Value
		inRange := scale > leastScale && scale < mostScale
		if !inRange {
			break
		}
		m.input, m.scale = m.input.Args[0], scale
	}
	perRow := scoreLayout.Collapse(columns)
	m.rowMax = g.Fill("row_max", tensor.F32, perRow, math.Inf(-1))
	m.rowSum = g.Fill("row_sum", tensor.F32, perRow, 0)
	return m
}

func f32(op ir.Op, args ...*kernel.Value) *kernel.Value {
	return tile.Apply(op, op.ResultType(tensor.F32), args...)
}

func constant(v float64) *kernel.Value { return tile.Const(tensor.F32, tensor.F32.Round(v)) }

// update turns a tile of scores into unnormalised probabilities, in place.
func (m *onlineSoftmax) update(scores, accumulators tile.Tile) {
	g, perRow := m.g, m.rowMax.Layout
	g.Origin = m.node.Origin
	tileMax := g.Reduce("tile_max", scores, ir.OpMax)
	// The shift is the new row max, or 0 while the whole row is masked, since -Inf - -Inf would be NaN.
	shift := g.Declare("shift", tensor.F32, perRow)
	rescale := g.Declare("rescale", tensor.F32, perRow)
	shiftedExp := func(x tile.Tile, e tile.Element) *kernel.Value {
		shifted := f32(ir.OpSub, tile.Read(x.At(e)), tile.Read(shift.At(e)))
		return f32(ir.OpExp2, f32(ir.OpMul, shifted, constant(m.scale*math.Log2E)))
	}
	g.Each(perRow, func(e tile.Element) {
		newMax := g.Let("new_max", f32(ir.OpMax, tile.Read(m.rowMax.At(e)), tile.Read(tileMax.At(e))))
		g.Assign(shift.At(e), tile.Unless(f32(ir.OpEq, newMax, constant(math.Inf(-1))), 0, newMax))
		g.Assign(rescale.At(e), shiftedExp(m.rowMax, e))
		g.Assign(m.rowMax.At(e), newMax)
		g.Accumulate(m.rowSum, e, ir.OpMul, tile.Read(rescale.At(e)))
	})
	g.Each(scores.Layout, func(e tile.Element) {
		g.Assign(scores.At(e), shiftedExp(scores, e))
		g.Accumulate(m.rowSum, e, ir.OpAdd, tile.Read(scores.At(e)))
	})
	g.Each(accumulators.Layout, func(e tile.Element) {
		g.Accumulate(accumulators, e, ir.OpMul, tile.Read(rescale.At(e)))
	})
}

// normalise divides the accumulators by the row sums, and hands the rows' statistics to the nodes that ask for them.
func (m *onlineSoftmax) normalise(accumulators tile.Tile) {
	g := m.g
	g.Origin = m.node.Origin
	laneSums := m.rowSum
	laneSums.Layout.Lane = m.layout.Lane // the lanes of a row hold different sums
	rowSum := g.Reduce("row_sum", laneSums, ir.OpAdd)
	inverse := g.Map("inverse_sum", tensor.F32, rowSum.Layout, func(e tile.Element) *kernel.Value {
		g.Accumulate(m.rowMax, e, ir.OpMul, constant(m.scale))
		return f32(ir.OpDiv, constant(1), tile.Read(rowSum.At(e)))
	})
	g.Each(accumulators.Layout, func(e tile.Element) {
		allMasked := f32(ir.OpEq, tile.Read(rowSum.At(e)), constant(0))
		normalised := f32(ir.OpMul, tile.Read(accumulators.At(e)), tile.Read(inverse.At(e)))
		g.Assign(accumulators.At(e), tile.Unless(allMasked, m.node.Value, normalised))
	})
	for _, n := range g.Nodes {
		switch n.Op {
		case ir.OpRowMax:
			g.Results[n] = m.rowMax
		case ir.OpRowSum:
			g.Results[n] = rowSum
		}
	}
}

// statisticsReachOutput reports whether the row max or the row sum takes part in a value with the output's dims, as
// with an attention sink.
func (m *onlineSoftmax) statisticsReachOutput() bool {
	depends := map[*ir.Node]bool{}
	for _, n := range m.g.Nodes {
		depends[n] = n.Op == ir.OpRowMax || n.Op == ir.OpRowSum ||
			slices.ContainsFunc(n.Args, func(arg *ir.Node) bool { return depends[arg] })
		if depends[n] && slices.Equal(n.Dims, m.node.Dims) {
			return true
		}
	}
	return false
}
