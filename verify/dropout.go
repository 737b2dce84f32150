package verify

import (
	"math"

	"hipdnn/ops"
)

func hash(x uint32) uint32 {
	x = (x ^ x>>16) * 0x21f0aaad
	x = (x ^ x>>15) * 0x735a2d97
	return x ^ x>>15
}

// kept returns the function that says which of a query's weights dropout keeps.
func (h *head) kept(i int) func(j int) bounded {
	p := parameter(h.op.Dropout, 0)
	if mask := h.of(h.op.DropoutMask, 1); h.op.DropoutMask != nil || p == 0 {
		return func(j int) bounded { return mask(i, j) }
	}
	var words []uint32
	for _, x := range []*ops.Tensor{h.op.Seed, h.op.Offset} {
		v := h.of(x, 0)(0, 0).value
		high := math.Floor(v / (1 << 32))
		words = append(words, uint32(v-high*(1<<32))^1<<31, uint32(int32(min(high, math.MaxInt32))))
	}
	keys := [2]uint32{1, 2}
	for _, word := range append(words, uint32(h.batch), uint32(h.head), uint32(i)) {
		keys = [2]uint32{hash(keys[0] + word), hash(keys[1] + word)}
	}
	return func(j int) bounded {
		return bounded{value: truth(float64(hash(hash(keys[0]+uint32(j))^keys[1])>>8) >= p*(1<<24))}
	}
}

func (h *head) drops() bool { return parameter(h.op.Dropout, 0) > 0 || h.op.DropoutMask != nil }

// makeUp returns the factor on the weights that dropout keeps.
func (h *head) makeUp() bounded {
	if !h.drops() {
		return bounded{value: 1}
	} else if div := functions[ops.ModeDiv]; h.op.DropoutScale == nil && h.inverse != nil {
		return div.apply(h.a, bounded{value: 1}, h.in[h.inverse].at(0))
	}
	return h.of(h.op.DropoutScale, 1/(1-parameter(h.op.Dropout, 0)))(0, 0)
}

// dropoutMask returns a tensor like the scores, with 1 where a weight is kept.
func (t *attention) dropoutMask() *values {
	height, width := t.dims[2], t.dims[3]
	head := heads(t, func(h *head) *head { return h })
	row := remember(t.e, t.dims[0]*t.dims[1]*height, stepCost, func(i int) func(j int) bounded {
		return head(i / height).kept(i % height)
	})
	return &values{cost: stepCost, at: func(i int) bounded { return row(i / width)(i % width) }}
}
