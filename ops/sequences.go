package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// sequences are packed one after another along the first axis of a recurrent layer's tensors. Each may carry a state
// from one run to the next. All tensors but the offsets may be nil.
type sequences struct {
	offsets        *Tensor
	initial, final *Tensor
	rows           *Tensor // of the states, which are then pools
}

func (s sequences) count() index.Dim { return s.offsets.count().Plus(-1) }

// finalPool returns the final states if they are a pool, or else nil.
func (s sequences) finalPool() *Tensor {
	if s.rows == nil {
		return nil
	}
	return s.final
}

// infer takes the number of tokens, and the dims of one sequence's state.
func (s sequences) infer(tokens index.Dim, state ...index.Dim) error {
	states := s.count()
	switch err := checkIndices(s.offsets, s.rows); {
	case err != nil:
		return err
	case len(s.offsets.Dims) != 1 || states.Least() < 0 || states == index.Zero && !s.offsets.mayBeEmpty():
		return fmt.Errorf("%w: cu_seqlens must have one axis, with an entry for each sequence and one more", ErrShape)
	case tokens.Most() > maxIndexed/2 || states.Most() > maxIndexed/2:
		return fmt.Errorf("%w: there may be at most 2^29 tokens and as many sequences", ErrUnsupported)
	case s.rows != nil && s.initial == nil:
		return fmt.Errorf("%w: state_indices needs initial_state", ErrInvalid)
	case s.rows != nil:
		if err := cmp.Or(needDims(s.rows, states), checkIndexedAxis(new(0), s.initial)); err != nil {
			return err
		}
		states = s.initial.shape()[0]
	}
	dims := slices.Insert(state, 0, states)
	if s.final == nil {
		return needDims(s.initial, dims...)
	}
	return cmp.Or(needDims(s.initial, dims...), s.final.setDims(dims))
}

// needDims checks those of an input. A nil tensor passes.
func needDims(t *Tensor, dims ...index.Dim) error {
	if t != nil && !slices.Equal(t.shape(), dims) {
		return fmt.Errorf("%w: %v must have dims %v", ErrShape, t, dims)
	}
	return nil
}

// span returns where a sequence starts among the tokens and its length, for use in a view.
func (s sequences) span(l *lowering, view *ir.Node, sequence, tokens index.Expr) (start, length index.Expr) {
	start = view.Lookup(l.table(s.offsets), sequence, index.Zero, tokens)
	end := view.Lookup(l.table(s.offsets), sequence.Plus(1), index.Zero, tokens)
	return start, end.Sub(start).Between(index.Zero, tokens)
}

// initialStates returns each sequence's. A row outside the pool gives zeros.
func (s sequences) initialStates(l *lowering, kind tensor.Type, state ...index.Dim) *ir.Node {
	switch {
	case s.initial == nil:
		return l.Const(kind, slices.Insert(state, 0, s.count()), 0)
	case s.rows == nil:
		return l.Cast(l.read(s.initial), kind)
	}
	return l.Cast(l.slicesAt(l.read(s.initial), 0, l.table(s.rows)), kind)
}

// writeFinalStates writes each sequence's, but none to a row outside the pool.
func (s sequences) writeFinalStates(l *lowering, states *ir.Node) {
	from, to := l.buffers[s.initial], l.buffers[s.final]
	if from != nil && to != nil && from.Role == ir.Input && from.Type == to.Type && from.Ragged == nil &&
		to.Ragged == nil && from.Type.Bits() >= 8 && slices.Equal(from.Strides, to.Strides) {
		to.MayLieOn = from
	}
	if s.rows == nil {
		l.write(s.final, states)
		return
	}
	pool, table := s.final.shape()[0], l.table(s.rows)
	l.overwrite(s.final.Replaces, s.final, states, func(store *ir.Node) []index.Expr {
		at := ir.Coords(states.Dims)
		at[0] = store.Lookup(table, at[0], index.Const(nowhere), pool.Plus(-1).Max(index.Zero))
		store.Valid = index.Below(at[0], pool)
		return at
	})
}
