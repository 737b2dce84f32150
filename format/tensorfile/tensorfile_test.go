package tensorfile

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/tensor"
	"hipdnn/test/testkit"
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

func TestTheSafetensorsLibraryReadsWhatWeWrite(t *testing.T) {
	arrays := map[string]*tensor.Array{
		"i4": tensor.From(tensor.I4, []int{-8, 7}), "f4": tensor.From(tensor.F4E2M1, []float64{-6, 0.5, 3}),
		"f6": tensor.From(tensor.F6E2M3, []float64{0.125, 7.5}), "whole f4": tensor.From(tensor.F4E2M1, []int{1, 2}),
	}
	data, err := Marshal(arrays)
	require.NoError(t, err)
	back, err := Unmarshal(data)
	require.NoError(t, err)
	assert.Equal(t, arrays, back)

	path := filepath.Join(t.TempDir(), "narrow.safetensors")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	const script = `import sys, safetensors
with safetensors.safe_open(sys.argv[1], "np") as f: print([f.get_tensor(n).tolist() for n in ("i4", "f4", "f6")])`
	said := testkit.Run(t, ".", testkit.Python(t, "safetensors", "numpy"), "-c", script, path)
	assert.Equal(t, "[[-8, 7], [-6.0, 0.5, 3.0], [0.125, 7.5]]\n", said)
}

func TestPackedTensorsOfEarlierReleasesOpen(t *testing.T) {
	header := `{"i4":{"dtype":"I4","shape":[3],"data_offsets":[0,2]},` +
		`"f4":{"dtype":"F4","shape":[1],"data_offsets":[2,3]}}`
	arrays, err := Unmarshal(slices.Concat([]byte{byte(len(header)), 0, 0, 0, 0, 0, 0, 0}, []byte(header),
		[]byte{0x78, 0x0f, 0x07}))
	require.NoError(t, err)
	assert.Equal(t, map[string]*tensor.Array{
		"i4": tensor.From(tensor.I4, []int{-8, 7, -1}), "f4": tensor.From(tensor.F4E2M1, []int{6}),
	}, arrays)
}
