package format_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/format/kpack"
	"hipdnn/format/tensorfile"
	"hipdnn/internal/base/flatbuf"
	"hipdnn/internal/base/limit"
	"hipdnn/internal/base/mapped"
	"hipdnn/internal/driver/tuning"
	"hipdnn/internal/graph/graphfile"
)

// pastLimits returns, by what its error says, an attempt at each limit.
func pastLimits(t testing.TB) map[string]func() error {
	graph := func(parts ...string) func() error {
		data := []byte(strings.Join(parts, ""))
		return func() error { _, err := graphfile.Unmarshal(data); return err }
	}
	relu := func(tensor string) func() error {
		return graph(`{"io_data_type": "half", "tensors": [{"uid": 1, `, tensor, `}, {"uid": 2}],
			"nodes": [{"type": "Pointwise", "operation": "relu_fwd", "in_0_tensor_uid": 1, "out_0_tensor_uid": 2}]}`)
	}
	sparse := func(start string, size int64) string {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(start), 0o600))
		require.NoError(t, os.Truncate(path, size))
		return path
	}
	file := func(path string) func() error {
		return func() error { _, err := hipdnn.ReadGraph(path); return err }
	}
	tensors := func(data []byte) func() error {
		return func() error { _, err := tensorfile.Unmarshal(data); return err }
	}
	b := flatbuf.NewBuilder()
	b.Finish(b.Table(nil, nil, nil, nil, nil, slices.Repeat([]flatbuf.Offset{b.Table()}, limit.Nodes+1)))
	var bomb bytes.Buffer
	archive := zip.NewWriter(&bomb)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "x.npy", Method: zip.Deflate, UncompressedSize64: 1 << 40})
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	nested := append([]byte("KPAK\x01\x00\x00\x00\x10\x00\x00\x00\x00\x00\x00\x00"),
		bytes.Repeat([]byte{0x91}, 20<<20)...)
	record := sparse("{", limit.RecordBytes+1)
	return map[string]func() error{
		"has 2147483648 bytes, and a graph may have at most":    file(sparse("{", limit.GraphBytes+1)),
		"has 2147483649 bytes, and a graph may have at most":    file(sparse("\x10\x00\x00\x00", limit.GraphBytes+2)),
		"save its weights as external data":                     file(sparse("\x08\x08\x12", limit.GraphBytes+1)),
		"line 1, column 33: a graph may have at most 32 levels": graph(strings.Repeat("[", 1<<20)),
		"at most 131072 nodes": graph(`{"nodes": [`,
			strings.Repeat("{},", limit.Nodes), "{}]}"),
		"at most 524288 tensors": graph(`{"tensors": [`,
			strings.Repeat("{},", limit.Tensors), "{}]}"),
		"keys, values and brackets": graph(`{"name": [`,
			strings.Repeat("1,", limit.JSONTokens), "1]}"),
		"an object may have at most":         graph(`{"name": {`, keys(1<<20), `"": 0}}`),
		"a list of numbers may have at most": relu(`"dims": [` + strings.Repeat("1,", 8<<20) + "1]"),
		"it has 131073 nodes":                graph(string(b.FinishedBytes())),
		"at most 16 dims": relu(`"dims": [` + strings.Repeat("1,", limit.Rank) +
			"1]"),
		"2^40 elements":  relu(`"dims": [4294967296, 4294967296]`),
		"span more than": relu(`"dims": [3], "strides": [9223372036854775807]`),
		"its header has": tensors(
			append(binary.LittleEndian.AppendUint64(nil, limit.HeaderBytes+1), make([]byte, limit.HeaderBytes+1)...)),
		"would expand to more than": tensors(bomb.Bytes()),
		"which is not the size of": tensors(bytes.Replace(stored(t, "x.npy"),
			[]byte("(2, 3), }            "), []byte("(2, 3000000000000), }"), 1)),
		"nested more than 32 deep": func() error {
			_, err := kpack.Unmarshal(nested)
			return err
		},
		"it has more than 33554432 bytes": func() error {
			_, err := tuning.Load(record, "host")
			return err
		},
	}
}

func keys(n int) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, `"%d": 0,`, i)
	}
	return out.String()
}

func TestPastALimitTheRefusalCostsLittleMemory(t *testing.T) {
	for want, attempt := range pastLimits(t) {
		before := allocated()
		err := attempt()
		assert.Less(t, allocated()-before, uint64(16<<20), want)
		if assert.ErrorContains(t, err, want) {
			assert.Less(t, len(err.Error()), 1000)
		}
	}
}

func BenchmarkRefusals(b *testing.B) {
	for want, attempt := range pastLimits(b) {
		b.Run(want, func(b *testing.B) {
			for b.Loop() {
				require.Error(b, attempt())
			}
		})
	}
}

func TestAnEndlessStreamIsRefused(t *testing.T) {
	zeros, err := os.Open("/dev/zero")
	require.NoError(t, err)
	defer zeros.Close()
	const long = 40 << 20
	data, err := new(mapped.Files).Read(io.MultiReader(strings.NewReader("start"), io.LimitReader(zeros, long),
		strings.NewReader("end")))
	require.NoError(t, err)
	assert.Equal(t, "start\x00\x00end", string(data[:6])+string(data[long+4:]))
	before := allocated()
	_, err = new(mapped.Files).Read(zeros)
	assert.ErrorContains(t, err, "give a regular file")
	assert.Less(t, allocated()-before, uint64(200<<20))
}
