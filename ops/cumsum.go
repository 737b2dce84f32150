package ops

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// CumSum adds to each element those before it along an axis.
func CumSum(x *Tensor, axis int) *Tensor { return build(&CumSumOp{X: x, Axis: axis}) }

func (c *CumSumOp) infer() error {
	if err := checkAxis(&c.Axis, c.X); err != nil {
		return err
	}
	return c.Y.setDims(c.X.shape())
}

func (c *CumSumOp) lower(l *lowering) {
	l.write(c.Y, prefixSum{Func: l.Func, axis: c.Axis}.of(l.Cast(l.read(c.X), l.workType(c.X)), nil))
}

// prefixSum cuts an axis into blocks. An element's sum is that within its block, plus the prefix sum of the blocks'
// totals (Blelloch, "Prefix Sums and Their Applications", 1990). The order of the additions is fixed.
type prefixSum struct {
	*ir.Func
	axis int
}

const prefixBlock = 16

// of returns the prefix sums of x. Segments, unless it is nil, holds an ascending number for each place along the axis,
// and a sum then starts anew wherever that changes.
func (p prefixSum) of(x, segments *ir.Node) *ir.Node {
	length := x.Dims[p.axis]
	itself := func(i index.Expr) index.Expr { return i }
	// A small tensor takes longer blocks, if that saves the launches for their totals.
	const longestBlock, mostElements = 64, 4096
	if length.Most() <= prefixBlock || length.Most() <= longestBlock && x.Elements().Most() <= mostElements {
		return p.withinBlocks(x, segments, length, max(length.Most(), 1), itself)
	}
	blocks := length.CeilDiv(prefixBlock)
	blockEnd := func(block index.Expr) index.Expr { return block.Mul(prefixBlock).Plus(prefixBlock - 1) }
	var lastSegments *ir.Node
	if segments != nil {
		dims := []index.Dim{blocks}
		lastSegments = p.View(segments, dims, []index.Expr{blockEnd(ir.Coords(dims)[0])})
	}
	totals := p.of(p.withinBlocks(x, segments, blocks, prefixBlock, blockEnd), lastSegments)

	at := ir.Coords(x.Dims)
	place, previous := at[p.axis], at[p.axis].Div(prefixBlock).Plus(-1)
	before := p.View(totals, x.Dims, slices.Replace(at, p.axis, p.axis+1, previous))
	before = p.ifSameSegment(before, segments, place, blockEnd(previous))
	return p.Apply(ir.OpAdd, p.withinBlocks(x, segments, length, prefixBlock, itself), before)
}

// withinBlocks returns, for each of so many places along the axis, the sum from the start of its block up to it.
func (p prefixSum) withinBlocks(
	x, segments *ir.Node, count index.Dim, block int, place func(i index.Expr) index.Expr,
) *ir.Node {
	dims := slices.Replace(slices.Clone(x.Dims), p.axis, p.axis+1, count)
	loops := append(slices.Clone(dims), index.Const(min(block, x.Dims[p.axis].Most())))
	at := ir.Coords(loops)
	last, offset := place(at[p.axis]), at[len(dims)]
	term := last.Div(block).Mul(block).Add(offset)
	terms := p.Gather(x, loops, func(view *ir.Node) []index.Expr {
		view.Valid = index.AtMost(offset, last.Mod(block))
		return slices.Replace(at[:len(dims)], p.axis, p.axis+1, term)
	})
	return p.Reduce(ir.OpAdd, p.ifSameSegment(terms, segments, last, term), []int{len(dims)}, dims)
}

// ifSameSegment returns x where two places are in one segment, and zero elsewhere.
func (p prefixSum) ifSameSegment(x, segments *ir.Node, a, b index.Expr) *ir.Node {
	if segments == nil {
		return x
	}
	same := p.Apply(ir.OpEq, p.View(segments, x.Dims, []index.Expr{a}), p.View(segments, x.Dims, []index.Expr{b}))
	return p.Apply(ir.OpSelect, same, x, p.Const(x.Type, x.Dims, 0))
}
