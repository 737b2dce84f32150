package schedule

import (
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/tensor"
)

// softmax takes weights relative to the greatest score so far, and rescales the sums whenever that grows.
type softmax struct {
	*chain
	node   *ir.Node
	scores *ir.Node // without the mask, and without a constant factor, which joins the exponential's own
	scale  float64
	peak   tile.Tile
	total  tile.Tile // over the columns that a thread holds
}

func (c *chain) newSoftmax() *softmax {
	m := &softmax{chain: c, node: c.anchors[0], scale: 1}
	m.scores, _ = ir.Mask(m.node.Args[0], math.Inf(-1))
	for x := m.scores; x.Op == ir.OpMul && x.Args[1].Op == ir.OpConst; x = m.scores {
		scale := m.scale * x.Args[1].Value
		if !(scale > 0x1p-64 && scale < 0x1p64) {
			break
		}
		m.scores, m.scale = x.Args[0], scale
	}
	each := c.product.C.Collapse(columns)
	m.peak, m.total = c.Fill("peak", tensor.F32, each, math.Inf(-1)), c.Fill("total", tensor.F32, each, 0)
	return m
}

func f32(op ir.Op, args ...*kernel.Value) *kernel.Value {
	return tile.Apply(op, op.ResultType(tensor.F32), args...)
}

func float(v float64) *kernel.Value { return tile.Const(tensor.F32, tensor.F32.Round(v)) }

// weigh turns a tile's scores into weights.
func (m *softmax) weigh(scores, sums tile.Tile) {
	m.Origin = m.node.Origin
	each, greatest := m.peak.Layout, m.Reduce("greatest", scores, ir.OpMax)
	base, shrink := m.Declare("base", tensor.F32, each), m.Declare("shrink", tensor.F32, each)
	power := func(x tile.Tile, e tile.Element) *kernel.Value {
		return f32(ir.OpExp2, f32(ir.OpMul, f32(ir.OpSub, tile.Read(x.At(e)), tile.Read(base.At(e))), float(m.scale*math.Log2E)))
	}
	m.Each(each, func(e tile.Element) {
		peak := m.Let("peak", f32(ir.OpMax, tile.Read(m.peak.At(e)), tile.Read(greatest.At(e))))
		m.Assign(base.At(e), tile.Unless(f32(ir.OpEq, peak, float(math.Inf(-1))), 0, peak))
		m.Assign(shrink.At(e), power(m.peak, e))
		m.Assign(m.peak.At(e), peak)
		m.Accumulate(m.total, e, ir.OpMul, tile.Read(shrink.At(e)))
	})
	m.Each(scores.Layout, func(e tile.Element) {
		m.Assign(scores.At(e), power(scores, e))
		m.Accumulate(m.total, e, ir.OpAdd, tile.Read(scores.At(e)))
	})
	m.Each(sums.Layout, func(e tile.Element) { m.Accumulate(sums, e, ir.OpMul, tile.Read(shrink.At(e))) })
}

// finish normalises the sums, and gives the rows' statistics to the nodes that ask for them.
func (m *softmax) finish(sums tile.Tile) {
	m.Origin = m.node.Origin
	spread := m.total
	spread.Layout.Lane = m.product.C.Lane
	total := m.Reduce("total", spread, ir.OpAdd)
	inverse := m.Map("inverse", tensor.F32, total.Layout, func(e tile.Element) *kernel.Value {
		m.Accumulate(m.peak, e, ir.OpMul, float(m.scale))
		return f32(ir.OpDiv, float(1), tile.Read(total.At(e)))
	})
	m.Each(sums.Layout, func(e tile.Element) {
		empty := f32(ir.OpEq, tile.Read(total.At(e)), float(0))
		m.Assign(sums.At(e), tile.Unless(empty, m.node.Value, f32(ir.OpMul, tile.Read(sums.At(e)), tile.Read(inverse.At(e)))))
	})
	for _, n := range m.nodes {
		if t, ok := map[ir.Op]tile.Tile{ir.OpRowMax: m.peak, ir.OpRowSum: total}[n.Op]; ok {
			m.results[n] = t
		}
	}
}

// broadcast reports whether the rows' statistics take part in results of the attention's own dims.
func (m *softmax) broadcast() bool {
	follows := map[*ir.Node]bool{}
	return slices.ContainsFunc(m.nodes, func(n *ir.Node) bool {
		follows[n] = n.Op == ir.OpRowMax || n.Op == ir.OpRowSum || slices.ContainsFunc(n.Args, func(a *ir.Node) bool { return follows[a] })
		return follows[n] && slices.Equal(n.Dims, m.node.Dims)
	})
}
