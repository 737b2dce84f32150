// Package format_test holds what is asked of every format: stored files open, damaged ones do no harm, and limits hold.
package format_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/tensorfile"
	"hipdnn/internal/graph/graphfile"
	"hipdnn/internal/toolchain/codeobject"
	"hipdnn/plan"
	"hipdnn/tensor"
	"hipdnn/verify"
)

// The files in testdata stand for what users have stored, so they are never regenerated. A new version gets a new file.
func stored(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return data
}

func TestStoredGraphsAndTensorsGiveTheirResult(t *testing.T) {
	file, err := plan.Unmarshal(stored(t, "gfx942.plan"))
	require.NoError(t, err)
	for i, graph := range [][]byte{stored(t, "graph.json"), stored(t, "graph.bin"), file.Graph} {
		g, err := graphfile.Unmarshal(graph)
		require.NoError(t, err)
		// Other programs wrote these. The .npy file is big-endian and in Fortran's order.
		arrays, err := tensorfile.Unmarshal(stored(t, []string{"x.safetensors", "x.npz", "x.npy"}[i]))
		require.NoError(t, err)
		require.Len(t, arrays, 1)
		for _, x := range arrays {
			outputs, err := verify.Reference(t.Context(), g, map[string]*tensor.Array{"x": x})
			require.NoError(t, err)
			assert.Equal(t, tensor.From(tensor.F16, []int{0, 0, 0, 1, 2, 3}, 2, 3), outputs["y"])
		}
	}
}

func TestStoredContainersHoldThePlansCode(t *testing.T) {
	file, err := plan.Unmarshal(stored(t, "gfx942.plan"))
	require.NoError(t, err)
	for _, name := range []string{"plain.fatbin", "compressed.fatbin", "version1.kpack"} {
		objects, err := codeobject.Unpack(stored(t, name))
		require.NoError(t, err)
		require.Len(t, objects, 1)
		assert.Equal(t, file.Plans[0].Code, objects[0].Code, name)
	}
}
