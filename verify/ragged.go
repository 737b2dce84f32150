package verify

import (
	"math/rand/v2"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// fillRagged makes the offsets of a graph's ragged tensors, once their lengths have been drawn.
func fillRagged(g *ops.Graph, arrays map[*ops.Tensor]*tensor.Array, seed uint64) {
	var order []*ops.Tensor
	sharers := map[*ops.Tensor][]*ops.Tensor{}
	for _, p := range g.Ports() {
		if p.Ragged != nil {
			if sharers[p.Ragged] == nil {
				order = append(order, p.Ragged)
			}
			sharers[p.Ragged] = append(sharers[p.Ragged], p.Tensor)
		}
	}
	// All lengths are cut to fit before any is used, since two sets of offsets may have the same.
	for _, offsets := range order {
		indices{arrays: arrays}.fitLengths(sharers[offsets])
	}
	for _, offsets := range order {
		indices{arrays, rand.New(rand.NewPCG(seed, uint64(offsets.UID)))}.place(offsets, sharers[offsets])
	}
}

// room returns how many rows each of some tensors can have in all, within the buffer that its dims give.
func room(tensors []*ops.Tensor) int {
	rows := tensors[0].PackedRows()
	for _, t := range tensors {
		rows = min(rows, t.PackedRows(), t.RowsIn(t.Bytes()))
	}
	return rows
}

func (x indices) lengthOf(lengths *ops.Tensor, batch int, of *ops.Tensor) int {
	return tensor.Length(x.arrays[lengths].At, lengths.Elements(), batch, of.Dims[0], of.Dims[2])
}

// longest returns the greatest length that any of some tensors has in a batch.
func (x indices) longest(tensors []*ops.Tensor, batch int) (rows int) {
	for _, t := range tensors {
		for _, lengths := range t.RaggedLengths() {
			rows = max(rows, x.lengthOf(lengths, batch, t))
		}
	}
	return rows
}

// fitLengths shortens the batches, all alike, if they would not fit one after another.
func (x indices) fitLengths(tensors []*ops.Tensor) {
	batches, total := tensors[0].Dims[0], 0
	for batch := range batches {
		total += x.longest(tensors, batch)
	}
	if total <= room(tensors) {
		return
	}
	done := map[*ops.Tensor]bool{}
	for _, t := range tensors {
		for _, lengths := range t.RaggedLengths() {
			if done[lengths] {
				continue
			}
			done[lengths] = true
			shortened := make([]int, batches)
			for batch := range shortened {
				shortened[batch] = x.lengthOf(lengths, batch, t) * room(tensors) / total
			}
			x.setLengths(lengths, batches, func(batch int) int { return shortened[batch] })
		}
	}
}

// place fills the offsets that some tensors share. If all have lengths, the batches lie in another order than their
// own. Otherwise the offsets rise, and so give the lengths.
func (x indices) place(offsets *ops.Tensor, tensors []*ops.Tensor) {
	t, batches := tensors[0], tensors[0].Dims[0]
	if slices.Contains(t.RaggedLengths(), offsets) { // running sums that are the offsets too
		return
	}
	measured := !slices.ContainsFunc(tensors, func(t *ops.Tensor) bool { return len(t.RaggedLengths()) == 0 })
	unmeasured := !slices.ContainsFunc(tensors, func(t *ops.Tensor) bool { return len(t.RaggedLengths()) > 0 })
	first := 0
	if measured {
		first = x.IntN(batches)
	}
	starts, next := make([]int, batches+1), 0
	for i := range batches {
		batch := (first + i) % batches
		rows := x.longest(tensors, batch)
		if unmeasured {
			rows = x.length(batch, t.Dims[2])
		}
		starts[batch], next = next, min(next+rows, room(tensors))
	}
	starts[batches] = next
	x.set(offsets, func(i int) int { return starts[i] * t.Strides[2] / max(t.RaggedMultiplier, 1) })
}
