package ops

import (
	"fmt"
	"slices"
)

// Replacing says that an output is the next value of an input, and gives it that input's type and layout. A session
// then keeps the two in one buffer. If the output comes from [Scatter], [ScatterAdd] or [UpdateSlice] on the input,
// only the elements that change are written.
func (t *Tensor) Replacing(input *Tensor) *Tensor {
	if input == nil || input.graph != t.graph {
		graphOf(t).fail(fmt.Errorf("%w: %v can only replace an input of its own graph", ErrInvalid, t))
		return t
	}
	t.Replaces, t.Type, t.Strides, t.Alignment = input, input.Type, slices.Clone(input.Strides), input.Alignment
	return t
}

// checkReplacements requires that each output which replaces an input can lie exactly on it.
func (g *Graph) checkReplacements(written map[*Tensor]bool) error {
	replacedBy := map[*Tensor]*Tensor{}
	for _, t := range g.Tensors {
		input := t.Replaces
		if input == nil {
			continue
		}
		if t.Virtual || !written[t] || written[input] || input.fixed() || input.ByValue {
			return fmt.Errorf("%w: %v cannot replace %v; only an output can replace an input that has a buffer",
				ErrInvalid, t, input)
		}
		if err := input.finishInput(); err != nil {
			return err
		}
		switch {
		case replacedBy[input] != nil:
			return fmt.Errorf("%w: %v and %v both replace %v", ErrInvalid, replacedBy[input], t, input)
		case t.Type != input.Type || !slices.Equal(t.Dims, input.Dims) || !slices.Equal(t.Strides, input.Strides) ||
			t.Alignment != input.Alignment:
			return fmt.Errorf("%w: %v needs the type, dims, strides and alignment of %v, which it replaces",
				ErrShape, t, input)
		case t.Type.Bits() < 8 || t.Ragged != nil || input.Ragged != nil:
			return fmt.Errorf("%w: %v cannot be replaced, since it is ragged or its elements share bytes",
				ErrUnsupported, input)
		}
		replacedBy[input] = t
	}
	return nil
}
