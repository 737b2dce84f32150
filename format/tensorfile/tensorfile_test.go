package tensorfile

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/tensor"
)

func TestRoundTripAndDamage(t *testing.T) {
	arrays := map[string]*tensor.Array{}
	for kind := range dtypes {
		arrays[`a "`+kind.String()] = tensor.From(kind, []int{1, 0, 1, 1, 0, 0}, 2, 3)
	}
	data, err := Marshal(arrays)
	require.NoError(t, err)
	back, err := Unmarshal(data)
	require.NoError(t, err)
	assert.Equal(t, arrays, back)

	for cut := range data {
		_, err := Unmarshal(data[:cut])
		require.ErrorIs(t, err, ErrFormat)
		require.NotPanics(t, func() { _, _ = Unmarshal(slices.Replace(slices.Clone(data), cut, cut+1, '9')) })
	}
}
