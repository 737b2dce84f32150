package tensor

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The figures are those of the worked examples in hipDNN's RFC 0014.
func TestRaggedRowsAndSizes(t *testing.T) {
	for i, c := range []struct {
		dims, strides, offsets, lengths []int
		rows                            [2]int
		elements                        int
	}{
		{[]int{2, 2, 4, 2}, []int{0, 2, 4, 1}, []int{0, 8, 20}, nil, [2]int{2, 3}, 20},
		{[]int{2, 4, 3, 8}, []int{0, 8, 96, 1}, []int{0, 192, 480}, nil, [2]int{2, 3}, 416},
		{[]int{2, 4, 5, 8}, []int{0, 8, 32, 1}, []int{0, 256, 512}, nil, [2]int{5, 5}, 416},
		{[]int{2, 2, 5, 2}, []int{0, 10, 2, 1}, []int{0, 4, 10}, nil, [2]int{2, 3}, 20},
		{[]int{2, 4, 3, 1}, []int{0, 5, 1, 1}, []int{0, 2, 5}, nil, [2]int{2, 3}, 20},
		{[]int{2, 4, 3, 1}, []int{0, 10, 1, 1}, []int{0, 2, 5}, nil, [2]int{2, 3}, 35},
		{[]int{2, 2, 3, 1}, []int{0, 7, 1, 1}, []int{0, 4, 7}, []int{2, 3}, [2]int{2, 3}, 14},
		{[]int{2, 1, 4, 2}, []int{0, 2, 2, 1}, []int{4, 8, 14}, nil, [2]int{2, 3}, 14},
		{[]int{2, 1, 4, 2}, []int{0, 2, 2, 1}, []int{10, 0, 0}, []int{2, 3}, [2]int{2, 3}, 14},
		{[]int{2, 2, 3, 2}, []int{0, 0, 2, 1}, []int{0, 4, 10}, nil, [2]int{2, 3}, 10},
		{[]int{2, 1, 4, 2}, []int{0, 2, 2, 1}, []int{0, 0, 6}, nil, [2]int{0, 3}, 6},
		{[]int{2, 1, 4, 2}, []int{0, 2, 2, 1}, []int{0, 4, 12}, []int{2, 3}, [2]int{2, 3}, 10},
		{[]int{2, 1, 4, 2}, []int{0, 2, 2, 1}, []int{6, 0, 0}, []int{0, 3}, [2]int{0, 3}, 6},
	} {
		r := Ragged{Desc: &Desc{Type: F32, Dims: c.dims, Strides: c.strides}, Offsets: From(I32, c.offsets, 3)}
		if c.lengths != nil {
			r.Lengths = []*Array{From(I32, c.lengths, 2)}
		}
		for batch, want := range c.rows {
			_, got := r.Rows(batch)
			assert.Equal(t, want, got, "example %d, batch %d", i, batch)
		}
		assert.Equal(t, 4*c.elements, r.Bytes(), "example %d", i)
	}
}
