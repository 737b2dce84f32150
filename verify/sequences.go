package verify

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
)

// packedSequences says which tokens belong to each sequence of a recurrent layer, and which state.
type packedSequences struct {
	edges   []int // where each starts, and then where the last ends
	rows    []int // of each in the pools of states, or -1
	initial *values
}

// sequences reads the offsets, and the states' rows unless those are nil.
func (e *evaluation) sequences(tokens int, offsets, rows, initial *ops.Tensor) packedSequences {
	s := packedSequences{rows: num.Range(0, offsets.Elements()-1), initial: e.tensors[initial]}
	for _, offset := range e.tensors[offsets].all() {
		s.edges = append(s.edges, int(max(0, min(offset.value, float64(tokens)))))
	}
	if !slices.IsSorted(s.edges) {
		if e.badIndex == nil {
			e.badIndex = fmt.Errorf("node %q: %w: the offsets in %v must not fall",
				e.node.Name, ops.ErrInvalid, offsets)
		}
		slices.Sort(s.edges)
	}
	for i := 0; rows != nil && i < len(s.rows); i++ {
		s.rows[i] = -1
		if row := e.tensors[rows].at(i).value; row >= 0 && row < float64(initial.Dims[0]) {
			s.rows[i] = int(row)
		}
	}
	return s
}

// owner returns a token's sequence, and whether it has one.
func (s packedSequences) owner(token int) (sequence int, exists bool) {
	after, _ := slices.BinarySearch(s.edges, token+1)
	return after - 1, after > 0 && after < len(s.edges)
}

// initialState returns an element of a sequence's, given how many one state has.
func (s packedSequences) initialState(sequence, element, size int) bounded {
	if s.initial == nil || s.rows[sequence] < 0 {
		return bounded{}
	}
	return s.initial.at(s.rows[sequence]*size + element)
}

// finalStates lays the sequences' states out in a tensor. Its other rows stay as they were.
func (s packedSequences) finalStates(e *evaluation, t *ops.Tensor, state func(sequence, element int) bounded) *values {
	size, before, writers := num.Product(t.Dims[1:]), e.contentsBefore(t), map[int]int{}
	for sequence, row := range s.rows {
		writers[row] = sequence
	}
	return &values{dims: t.Dims, cost: stepCost, at: func(i int) bounded {
		if sequence, isWritten := writers[i/size]; isWritten {
			return state(sequence, i%size)
		}
		return before(i)
	}}
}

func (e *evaluation) causalConv(op *ops.CausalConvOp) {
	s, a := e.sequences(op.X.Dims[0], op.Offsets, op.StateRows, op.Initial), e.algebra().arithmetic
	x, weights, bias := e.tensors[op.X], e.tensors[op.Weight], e.tensors[op.Bias]
	channels, width := op.X.Dims[1], op.Weight.Dims[1]
	// history returns a place of a sequence's state followed by its tokens.
	history := func(sequence, channel, place int) bounded {
		if place < width-1 {
			return s.initialState(sequence, channel*(width-1)+place, channels*(width-1))
		}
		return x.at((s.edges[sequence]+place-(width-1))*channels + channel)
	}
	multiply, silu := functions[ops.ModeMul], define(&ops.PointwiseOp{Mode: ops.ModeSwish})
	y := &values{dims: op.Y.Dims, cost: width * (stepCost + e.inputCost()), at: func(i int) bounded {
		token, channel := i/channels, i%channels
		sequence, exists := s.owner(token)
		if !exists {
			return bounded{}
		}
		total := runningSum{arithmetic: a}
		for tap := range width {
			input := history(sequence, channel, token-s.edges[sequence]+tap)
			total.add(multiply.apply(a, weights.at(channel*width+tap), input))
		}
		if bias != nil {
			total.add(bias.at(channel))
		}
		if op.Activation == ops.ConvSiLU {
			return silu.apply(a, total.value(), bounded{})
		}
		return total.value()
	}}
	e.store(op.Y, e.uncheckedIfUnsure(y, op.Offsets, op.StateRows))
	if op.Final != nil {
		final := s.finalStates(e, op.Final, func(sequence, element int) bounded {
			length := s.edges[sequence+1] - s.edges[sequence]
			return history(sequence, element/(width-1), length+element%(width-1))
		})
		e.store(op.Final, e.uncheckedIfUnsure(final, op.Offsets, op.StateRows))
	}
}
