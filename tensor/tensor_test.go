package tensor

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"
)

func TestEverySixteenBitValueRoundTrips(t *testing.T) {
	for _, kind := range []Type{F16, BF16} {
		for bits := range 1 << 16 {
			in, out := []byte{byte(bits), byte(bits >> 8)}, make([]byte, 2)
			v := kind.Decode(in)
			kind.Encode(out, v)
			if math.IsNaN(v) {
				require.True(t, math.IsNaN(kind.Decode(out)))
			} else {
				require.Equal(t, in, out, "%v %v", kind, v)
			}
		}
	}
}

func TestRoundingToHalfAgreesWithTheLibrary(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 100000 {
		v := float32(math.Ldexp(float64(r.IntN(1<<13)-1<<12), r.IntN(50)-40))
		require.Equal(t, float64(float16.Fromfloat32(v).Float32()), F16.Round(float64(v)), v)
	}
}

func TestScatterAndGather(t *testing.T) {
	d := Desc{Type: U8, Dims: []int{2, 1, 3}, Strides: []int{1, 99, 3}}
	buffer := []byte{9, 9, 9, 9, 9, 9, 9, 9}
	require.Len(t, buffer, d.Bytes())
	d.Scatter(buffer, []byte{1, 2, 3, 4, 5, 6})
	assert.Equal(t, []byte{1, 4, 9, 2, 5, 9, 3, 6}, buffer)
	assert.Equal(t, []int{1, 2, 3, 4, 5, 6}, Values[int](d.Gather(buffer)))
}

func TestOrderUndoesPacked(t *testing.T) {
	strides := Packed([]int{2, 3, 4, 5}, 0, 2, 3, 1)
	assert.Equal(t, []int{60, 1, 15, 3}, strides)
	assert.Equal(t, []int{0, 2, 3, 1}, Order(strides))
	assert.Equal(t, []int{1, 2, 0}, Order([]int{1, 0, 8}))
}

func TestALargeTensorIsTransposed(t *testing.T) {
	d := Desc{Type: I32, Dims: []int{1, 601, 500}, Strides: []int{7, 1, 601}}
	a, buffer := NewArray(I32, d.Dims...), NewArray(I32, 500, 601)
	for i := range a.Len() {
		a.Set(i, float64(i))
	}
	d.Scatter(buffer.Data, a.Data)
	assert.InDelta(t, 600*500+3, buffer.At(3*601+600), 0)
	assert.Equal(t, a, d.Gather(buffer.Data))
}
