package ops

import (
	"cmp"
	"fmt"

	"hipdnn/ir"
	"hipdnn/tensor/index"
)

func (c *CausalConvOp) sequences() sequences {
	return sequences{offsets: c.Offsets, initial: c.Initial, final: c.Final, rows: c.StateRows}
}

func (c *CausalConvOp) infer() error {
	switch {
	case c.Activation.String() == "":
		return fmt.Errorf("%w: there is no activation %d", ErrInvalid, c.Activation)
	case len(c.X.Dims) != 2 || len(c.Weight.Dims) != 2:
		return fmt.Errorf("%w: x must have dims [tokens, channels], and weight [channels, width]", ErrShape)
	case c.Weight.shape()[1] == index.One && (c.Initial != nil || c.Final != nil):
		return fmt.Errorf("%w: a filter of width 1 has no state", ErrShape)
	}
	tokens, channels, width := c.X.shape()[0], c.X.shape()[1], c.Weight.shape()[1]
	return cmp.Or(
		needStatic("the filter's width", width), checkIndexedAxis(new(1), c.Weight),
		needDims(c.Weight, channels, width), needDims(c.Bias, channels),
		c.sequences().infer(tokens, channels, width.Plus(-1)),
		checkWork(tokens, channels, width), c.Y.setDims(c.X.shape()),
	)
}

// placeInSequence returns, for use in a view, a sequence and a place within its state followed by its tokens.
type placeInSequence func(view *ir.Node, at []index.Expr) (sequence, place index.Expr)

func (c *CausalConvOp) lower(l *lowering) {
	f, s := formula{l.Func, l.floatType(c.X, c.Weight), c.X.shape()}, c.sequences()
	tokens, channels, width := f.dims[0], f.dims[1], c.Weight.shape()[1]
	x := l.Cast(l.read(c.X), f.kind)
	var initial *ir.Node
	if c.Initial != nil { // it is read before any of it can be replaced
		initial = l.Apply(ir.OpMaterialise, s.initialStates(l, f.kind))
	}
	// history has the channels as its second axis.
	history := func(dims []index.Dim, locate placeInSequence) *ir.Node {
		at := ir.Coords(dims)
		own := l.Gather(x, dims, func(view *ir.Node) []index.Expr {
			sequence, place := locate(view, at)
			start, _ := s.span(l, view, sequence, tokens)
			token := place.Plus(1 - width.Int())
			view.Valid = index.AtMost(index.Zero, token)
			return []index.Expr{start.Add(token), at[1]}
		})
		if initial == nil {
			return own
		}
		return l.Apply(ir.OpAdd, own, l.Gather(initial, dims, func(view *ir.Node) []index.Expr {
			sequence, place := locate(view, at)
			return []index.Expr{sequence, at[1], place}
		}))
	}

	owners, taps := c.owners(l), []index.Dim{tokens, channels, width}
	windows := history(taps, func(view *ir.Node, at []index.Expr) (sequence, place index.Expr) {
		sequence = view.Lookup(owners, at[0], index.Zero, s.count())
		start, _ := s.span(l, view, sequence, tokens)
		return sequence, at[0].Sub(start).Add(at[2])
	})
	weights := l.Broadcast(l.Cast(l.read(c.Weight), f.kind), taps)
	y := l.Reduce(ir.OpAdd, l.Apply(ir.OpMul, windows, weights), []int{2}, f.dims)
	if c.Bias != nil {
		y = f.add(y, l.Broadcast(l.Cast(l.read(c.Bias), f.kind), f.dims))
	}
	if c.Activation == ConvSiLU {
		y = call{formula: f}.gate(y, y, 1)
	}
	each := formula{l.Func, owners.Type, f.dims}
	owner := l.View(owners, f.dims, ir.Coords(f.dims)[:1])
	l.write(c.Y, l.Apply(ir.OpSelect, l.Apply(ir.OpLt, owner, each.size(s.count())), y, f.num(0)))

	if c.Final != nil {
		states := []index.Dim{s.count(), channels, width.Plus(-1)}
		s.writeFinalStates(l, history(states, func(view *ir.Node, at []index.Expr) (sequence, place index.Expr) {
			_, length := s.span(l, view, at[0], tokens)
			return at[0], length.Add(at[2])
		}))
	}
}

// owners returns a table of each token's sequence. A token outside them all gets their number.
func (c *CausalConvOp) owners(l *lowering) *ir.Node {
	offsets := l.table(c.Offsets)
	p := l.pairs(c.X.shape()[0], offsets.Dims[0])
	last := p.over(ir.OpMax, p.Apply(ir.OpLe, p.of(offsets), p.item), p.group, index.Const(nowhere))
	f := formula{l.Func, p.kind, last.Dims}
	return l.Table(f.when(last, ir.OpLt, 0, f.size(c.sequences().count()), last))
}
