package graphjson_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/graphjson"
	"hipdnn/ops"
)

const withDims = `{"compute_data_type": "float", "io_data_type": "float",
	"ext.dims": [{"name": "n", "min": 8, "max": 64, "multiple": 8}],
	"tensors": [
		{"uid": 1, "dims": ["n", 2], "strides": [1, STRIDE]},
		{"uid": 2, "dims": ["n", 2], "strides": [2, 1]}],
	"nodes": [{"type": "PointwiseAttributes", "operation": "abs", "in_0_tensor_uid": 1, "out_0_tensor_uid": 2}]}`

func readWithStride(stride string) (*ops.Graph, error) {
	return graphjson.Unmarshal([]byte(strings.Replace(withDims, "STRIDE", stride, 1)))
}

func TestSizesAreExpressions(t *testing.T) {
	g, err := readWithStride(`"maximum(n + n/8, 20)"`)
	require.NoError(t, err)
	text, err := graphjson.Marshal(g)
	require.NoError(t, err)
	g, err = graphjson.Unmarshal(text)
	require.NoError(t, err)
	for n, stride := range map[int]int{16: 20, 32: 36} {
		sized, err := g.At(map[string]int{"n": n})
		require.NoError(t, err)
		assert.Equal(t, []int{1, stride}, sized.Tensors[0].Strides)
	}

	for _, stride := range []string{`"m"`, `"n / 0"`, `"n[2]"`, `"n ^ 1"`, `"9223372036854775807 * n"`, `"n +"`} {
		_, err := readWithStride(stride)
		assert.ErrorContains(t, err, "is no size", stride)
	}
	_, err = readWithStride(fmt.Sprint(g.Dims[0].Handle()))
	assert.ErrorContains(t, err, "too large for a size")
}
