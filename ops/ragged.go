package ops

import (
	"cmp"
	"fmt"

	"hipdnn/ir"
	"hipdnn/ir/index"
)

// RaggedBy says that batch b of the tensor starts at element offsets[b]*multiplier of its buffer, and has the rows, along
// axis 2, that lie before the next. The strides must have those rows slowest, as in B, S, H, D.
func (t *Tensor) RaggedBy(offsets *Tensor, multiplier int) *Tensor {
	t.Ragged, t.RaggedMultiplier = offsets, multiplier
	return t
}

func (t *Tensor) checkRagged(written map[*Tensor]bool) error {
	offsets := t.Ragged
	switch err := cmp.Or(t.check(), offsets.finishInput(), checkIndices(offsets)); {
	case err != nil:
		return err
	case t.Virtual || t.fixed() || t.ByValue || t.Type.Bits() < 8 || len(t.Dims) < 3 || written[offsets] || offsets.fixed() || offsets.Ragged != nil:
		return fmt.Errorf("%w: a ragged tensor needs a buffer, 3 or more dims and elements of whole bytes, and its offsets must be an input", ErrUnsupported)
	case offsets.Elements() != t.Dims[0]+1 || t.RaggedMultiplier < 0 || t.RaggedMultiplier > maxIndexed:
		return fmt.Errorf("%w: it needs %d offsets, and a multiplier from 1 to 2^30", ErrShape, t.Dims[0]+1)
	case t.RowCapacity() == 0:
		return fmt.Errorf("%w: the rows of a ragged tensor, along axis 2, must not interleave, but its strides are %v", ErrUnsupported, t.Strides)
	}
	return nil
}

// table returns a tensor as a table of indices.
func (l *lowering) table(t *Tensor) *ir.Node {
	if l.tables[t] == nil {
		l.tables[t] = l.Table(l.read(t))
	}
	return l.tables[t]
}

// raggedRows returns the first row of a batch in the buffer, and how many it has, for use in a view or a store.
func (l *lowering) raggedRows(n *ir.Node, t *Tensor, batch index.Expr) (first, count index.Expr) {
	multiplier, stride := cmp.Or(t.RaggedMultiplier, 1), t.Strides[2]
	row := func(batch index.Expr) index.Expr {
		most := min(t.RowCapacity()*stride/multiplier+1, 1<<31-2)
		return n.Lookup(l.table(t.Ragged), batch, 0, most).Mul(multiplier).Div(stride).Min(index.Const(t.RowCapacity()))
	}
	first = row(batch)
	return first, row(batch.Plus(1)).Add(first.Mul(-1)).Clamp(0, t.Dims[2])
}

// address makes a view or a store follow a ragged tensor's offsets.
func (l *lowering) address(n *ir.Node, t *Tensor) *ir.Node {
	at := ir.Coords(t.Dims)
	first, count := l.raggedRows(n, t, at[0])
	n.Valid = index.AtMost(at[2].Plus(1), count)
	at[0], at[2] = index.Const(0), at[2].Add(first)
	n.Map = []index.Expr{index.Dot(at, t.Strides)}
	return l.Add(n)
}

func (l *lowering) readRagged(t *Tensor) *ir.Node {
	whole := l.Load(l.buffers[t])
	whole.Dims = []int{t.Bytes() / t.Type.Size()}
	whole.Map = ir.Coords(whole.Dims)
	return l.address(&ir.Node{Op: ir.OpView, Type: t.Type, Dims: t.Dims, Args: []*ir.Node{whole}}, t)
}

// writeRagged also returns what later nodes read: x, with zeros in the rows that the buffer lacks.
func (l *lowering) writeRagged(t *Tensor, x *ir.Node) *ir.Node {
	l.address(&ir.Node{Op: ir.OpStore, Type: t.Type, Dims: t.Dims, Args: []*ir.Node{x}, Buffer: l.buffers[t]}, t)
	view := l.address(&ir.Node{Op: ir.OpView, Type: t.Type, Dims: t.Dims, Args: []*ir.Node{x}}, t)
	view.Map = ir.Coords(t.Dims)
	return view
}
