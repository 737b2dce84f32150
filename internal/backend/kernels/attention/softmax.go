package attention

import (
	"math"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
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

// update turns a tile of scores into unnormalised probabilities, in place. It returns the factor for each row by which
// the accumulators must be rescaled.
func (m *onlineSoftmax) update(scores tile.Tile) tile.Tile {
	g, perRow := m.g, m.rowMax.Layout
	g.Origin = m.node.Origin
	maxOp := m.maxOp()
	tileMax := g.Reduce("tile_max", scores, maxOp)
	// The shift is the new row max, or 0 while the whole row is masked, since -Inf - -Inf would be NaN.
	shift := g.Declare("shift", tensor.F32, perRow)
	rescale := g.Declare("rescale", tensor.F32, perRow)
	shiftedExp := func(x tile.Tile, e tile.Element) *kernel.Value {
		shifted := f32(ir.OpSub, tile.Read(x.At(e)), tile.Read(shift.At(e)))
		return f32(ir.OpExp2, f32(ir.OpMul, shifted, constant(m.scale*math.Log2E)))
	}
	g.Each(perRow, func(e tile.Element) {
		newMax := g.Let("new_max", f32(maxOp, tile.Read(m.rowMax.At(e)), tile.Read(tileMax.At(e))))
		g.Assign(shift.At(e), tile.Unless(f32(ir.OpEq, newMax, constant(math.Inf(-1))), 0, newMax))
		g.Assign(rescale.At(e), shiftedExp(m.rowMax, e))
		g.Assign(m.rowMax.At(e), newMax)
		g.Accumulate(m.rowSum, e, ir.OpMul, tile.Read(rescale.At(e)))
	})
	g.Each(scores.Layout, func(e tile.Element) {
		g.Assign(scores.At(e), shiftedExp(scores, e))
		g.Accumulate(m.rowSum, e, ir.OpAdd, tile.Read(scores.At(e)))
	})
	return rescale
}

func (m *onlineSoftmax) rescale(accumulators, factors tile.Tile) {
	m.ifMaxGrew(factors, func() {
		m.g.Each(accumulators.Layout, func(e tile.Element) {
			m.g.Accumulate(accumulators, e, ir.OpMul, tile.Read(factors.At(e)))
		})
	})
}

// ifMaxGrew runs body at least where some row of the wave has a factor other than 1. After the first few tiles that is
// rare, which FlashAttention-4 exploits too.
func (m *onlineSoftmax) ifMaxGrew(rescale tile.Tile, body func()) {
	if m.g.Chip.Dialect != target.AMD {
		body()
		return
	}
	var grew *kernel.Value
	for reg := range rescale.Layout.Regs() {
		differs := f32(ir.OpNe, tile.Read(kernel.Ref{Mem: rescale.Regs, Index: index.Const(reg)}), constant(1))
		if grew != nil {
			differs = tile.Apply(ir.OpOr, tensor.Bool, grew, differs)
		}
		grew = differs
	}
	m.g.IfAnyLane(grew, body)
}

// maxOp returns the operation for the row max. On AMD, one that propagates NaN takes four instructions. A NaN reaches
// the row sum through its exponential in any case, so that is needed only if some result has the row max without the
// row sum.
func (m *onlineSoftmax) maxOp() ir.Op {
	onMax, onSum := m.dependents(ir.OpRowMax), m.dependents(ir.OpRowSum)
	onMaxAlone := func(n *ir.Node) bool { return onMax[n] && !onSum[n] }
	if m.g.Chip.Dialect != target.AMD || slices.ContainsFunc(m.g.Stores, onMaxAlone) {
		return ir.OpMax
	}
	return ir.OpMaxNumber
}

// dependents returns the nodes that have one of some operations, and all that are computed from those.
func (m *onlineSoftmax) dependents(ops ...ir.Op) map[*ir.Node]bool {
	depends := map[*ir.Node]bool{}
	for _, n := range m.g.Nodes {
		depends[n] = slices.Contains(ops, n.Op) ||
			slices.ContainsFunc(n.Args, func(arg *ir.Node) bool { return depends[arg] })
	}
	return depends
}

func (m *onlineSoftmax) hasDropout() bool {
	factors := m.node.Args[2]
	return factors.Op != ir.OpConst || factors.Value != 1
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
	depends := m.dependents(ir.OpRowMax, ir.OpRowSum)
	return slices.ContainsFunc(m.g.Nodes, func(n *ir.Node) bool {
		return depends[n] && slices.Equal(n.Dims, m.node.Dims)
	})
}
