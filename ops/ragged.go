package ops

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/base/limit"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// RaggedBy says that batch b of the tensor starts at element offsets[b]*multiplier of its buffer. Its rows, along axis
// 2, are as many as attention's lengths say, or without those, the ones that lie before the next offset.
func (t *Tensor) RaggedBy(offsets *Tensor, multiplier int) *Tensor {
	t.Ragged, t.RaggedMultiplier = offsets, multiplier
	return t
}

// RaggedLengths returns the inputs that say how many rows each batch has, for a ragged tensor of a finalized graph.
func (t *Tensor) RaggedLengths() []*Tensor { return t.lengths }

// Layout returns how a tensor of a finalized graph lies in its buffer, given a function from each input to its data.
func (t *Tensor) Layout(data func(*Tensor) *tensor.Array) tensor.Ragged {
	r := tensor.Ragged{Desc: &t.Desc, Multiplier: t.RaggedMultiplier}
	if t.Ragged != nil {
		r.Offsets = data(t.Ragged)
	}
	for _, lengths := range t.lengths {
		r.Lengths = append(r.Lengths, data(lengths))
	}
	return r
}

func (t *Tensor) checkRagged(written map[*Tensor]bool) error {
	offsets := t.Ragged
	switch err := cmp.Or(t.check(), offsets.finishInput(), checkIndices(offsets)); {
	case err != nil:
		return err
	case t.Virtual || t.fixed() || t.ByValue || t.Type.Bits() < 8 || len(t.Dims) < 3 || written[offsets] ||
		offsets.fixed() || offsets.Ragged != nil:
		return fmt.Errorf(
			"%w: a ragged tensor needs a buffer, 3 or more dims and elements of whole bytes, and its offsets must "+
				"be an input", ErrUnsupported)
	case dim.IsSymbolic(slices.Concat(t.Dims[1:2], t.Dims[3:], t.Strides[1:])...):
		return fmt.Errorf(
			"%w: of a ragged tensor, only the batch, its stride and the most rows may depend on run-time sizes",
			ErrUnsupported)
	case offsets.count() != t.shape()[0].Plus(1) || t.RaggedMultiplier < 0 || t.RaggedMultiplier > maxIndexed:
		return fmt.Errorf("%w: it needs %v offsets, and a multiplier from 1 to 2^30", ErrShape, t.shape()[0].Plus(1))
	case t.Strides[2] < 1 || t.Strides[2] > limit.Span:
		return fmt.Errorf("%w: the rows of a ragged tensor, along axis 2, need a stride from 1 to 2^40, not %d",
			ErrInvalid, t.Strides[2])
	}
	return nil
}

// bindLengths gives each ragged tensor the lengths of the attention that it takes part in, or if it takes part in none,
// those of the tensors that have its offsets. Only an input can serve, since it decides how the caller's buffer is laid
// out.
func (g *Graph) bindLengths(written map[*Tensor]bool) {
	attended, byOffsets := map[*Tensor]bool{}, map[*Tensor][]*Tensor{}
	bind := func(lengths *Tensor, tensors ...*Tensor) {
		given := lengths != nil && !written[lengths] && !lengths.fixed() && !lengths.ByValue && lengths.Ragged == nil
		for _, t := range tensors {
			attended[t] = true
			if !given || t == nil || t.Ragged == nil || slices.Contains(t.lengths, lengths) {
				continue
			}
			t.lengths = append(t.lengths, lengths)
			if !slices.Contains(byOffsets[t.Ragged], lengths) {
				byOffsets[t.Ragged] = append(byOffsets[t.Ragged], lengths)
			}
		}
	}
	for _, n := range g.Nodes {
		switch op := n.Op.(type) {
		case *AttentionOp:
			queries, keys := op.GivenLengths()
			bind(queries, op.Q, op.O, op.Stats, op.Max, op.SumExp)
			bind(keys, op.K, op.V)
		case *AttentionBackwardOp:
			bind(op.LengthsQ, op.Q, op.O, op.Stats, op.DO, op.DQ)
			bind(op.LengthsKV, op.K, op.V, op.DK, op.DV)
		}
	}
	for _, t := range g.Tensors {
		if t.Ragged != nil && !attended[t] {
			t.lengths = byOffsets[t.Ragged]
		}
	}
}

// table returns a tensor as a table of indices.
func (l *lowering) table(t *Tensor) *ir.Node {
	if l.tables[t] == nil {
		l.tables[t] = l.Table(l.read(t))
	}
	return l.tables[t]
}

// length is [tensor.Length], for use in a view or a store.
func (l *lowering) length(n *ir.Node, lengths *Tensor, batch index.Expr, batches, most index.Dim) index.Expr {
	if lengths.count() == batches {
		return n.Lookup(l.table(lengths), batch, index.Zero, most)
	}
	sum := func(batch index.Expr) index.Expr {
		return n.Lookup(l.table(lengths), batch, index.Zero, index.Const(math.MaxInt32))
	}
	return sum(batch.Plus(1)).Add(sum(batch).Mul(-1)).Between(index.Zero, most)
}

// capacity returns how many rows the buffer of a ragged tensor holds. The runtime passes that to each kernel.
func (l *lowering) capacity(n *ir.Node, t *Tensor) index.Expr {
	if l.capacities[t] == nil {
		rows := &ir.Buffer{
			Role: ir.Scalar, RowsOf: l.buffers[t], Name: l.buffers[t].Name + " rows",
			Type: tensor.I32, Dims: index.Dims(1), Strides: index.Dims(0), Alignment: tensor.I32.Size(),
		}
		l.module.Buffers = append(l.module.Buffers, rows)
		l.capacities[t] = l.Load(rows)
	}
	return n.Lookup(l.capacities[t], index.Const(0), index.Zero, index.Const(t.MostRows()))
}

// raggedRows is [tensor.Ragged.Rows], for use in a view or a store.
func (l *lowering) raggedRows(n *ir.Node, t *Tensor, batch index.Expr) (first, count index.Expr) {
	multiplier, stride, capacity := cmp.Or(t.RaggedMultiplier, 1), t.Strides[2], l.capacity(n, t)
	row := func(batch index.Expr) index.Expr {
		most := min(t.MostRows()*stride/multiplier+1, math.MaxInt32-1)
		return n.Lookup(l.table(t.Ragged), batch, index.Zero,
			index.Const(most)).Mul(multiplier).Div(stride).Min(capacity)
	}
	first = row(batch)
	if len(t.lengths) == 0 {
		return first, row(batch.Plus(1)).Add(first.Mul(-1)).Between(index.Zero, t.shape()[2])
	}
	count = index.Const(0)
	for _, lengths := range t.lengths {
		count = count.Max(l.length(n, lengths, batch, t.shape()[0], t.shape()[2]))
	}
	return first, count.Min(capacity.Add(first.Mul(-1)).Max(index.Const(0)))
}

// address makes a view or a store follow a ragged tensor's offsets.
func (l *lowering) address(n *ir.Node, t *Tensor) *ir.Node {
	at := ir.Coords(t.shape())
	first, count := l.raggedRows(n, t, at[0])
	n.Valid = index.AtMost(at[2].Plus(1), count)
	at[0], at[2] = index.Const(0), at[2].Add(first)
	n.Map = []index.Expr{index.Dot(at, dim.Exprs(t.Strides))}
	return l.Add(n)
}

func (l *lowering) readRagged(t *Tensor) *ir.Node {
	whole := l.Load(l.buffers[t])
	whole.Dims = index.Dims(l.buffers[t].Bytes() / t.Type.Size())
	whole.Map = ir.Coords(whole.Dims)
	return l.address(&ir.Node{Op: ir.OpView, Type: t.Type, Dims: t.shape(), Args: []*ir.Node{whole}}, t)
}

// writeRagged also returns what later nodes read: x, with zeros in the rows that the buffer lacks.
func (l *lowering) writeRagged(t *Tensor, x *ir.Node) *ir.Node {
	l.address(&ir.Node{Op: ir.OpStore, Type: t.Type, Dims: t.shape(), Args: []*ir.Node{x}, Buffer: l.buffers[t]}, t)
	view := l.address(&ir.Node{Op: ir.OpView, Type: t.Type, Dims: t.shape(), Args: []*ir.Node{x}}, t)
	view.Map = ir.Coords(t.shape())
	return view
}
