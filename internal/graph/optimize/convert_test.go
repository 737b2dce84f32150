package optimize

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/tensor"
)

func TestWeightsRoundAsTheirTypeDoes(t *testing.T) {
	values := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 65504}
	// Every other one is a tie in half precision.
	for bits := uint32(0); math.Float32frombits(bits) < 65504; bits += 3 << 12 {
		values = append(values, float64(math.Float32frombits(bits)), -float64(math.Float32frombits(bits+1)))
	}
	const rows = 131
	columns := len(values) / rows
	source := tensor.From(tensor.F32, values[:rows*columns], rows, columns)
	for _, kind := range []tensor.Type{tensor.F16, tensor.BF16, tensor.F32} {
		for _, order := range [][]int{{0, 1}, {1, 0}} {
			w := weights{source: source, dims: source.Dims, strides: tensor.Packed(source.Dims)}.transposed(order)
			got := tensor.NewArray(kind, w.dims...)
			require.NoError(t, w.write(got, 0))
			for i := range got.Len() {
				want := kind.Round(source.At(i/w.dims[1]*w.strides[0] + i%w.dims[1]*w.strides[1]))
				if x := got.At(i); math.Float64bits(x) != math.Float64bits(want) &&
					(!math.IsNaN(x) || !math.IsNaN(want)) {
					require.Failf(t, "wrong rounding", "element %d in %v, order %v: %v, not %v",
						i, kind, order, x, want)
				}
			}
		}
	}
}
