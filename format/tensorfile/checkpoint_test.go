package tensorfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/tensor"
)

func saveFolder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func oneTensor(t *testing.T, name string, a *tensor.Array) string {
	data, err := Marshal(map[string]*tensor.Array{name: a})
	require.NoError(t, err)
	return string(data)
}

func TestACheckpointReadsItsShards(t *testing.T) {
	want := map[string]*tensor.Array{
		"a": tensor.From(tensor.BF16, []int{1, 2, 3, 4}, 2, 2), "b": tensor.From(tensor.I4, []int{-8, 7, 1}),
	}
	dir := saveFolder(t, map[string]string{
		shardIndex: `{"metadata": {}, "weight_map": {"a": "1", "b": "2"}}`,
		"1":        oneTensor(t, "a", want["a"]), "2": oneTensor(t, "b", want["b"]),
	})
	c, err := OpenCheckpoint(dir)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b"}, c.Names())
	for name, a := range want {
		got, err := c.Read(name)
		require.NoError(t, err)
		assert.Equal(t, a, got)
	}
	_, err = c.Read("c")
	assert.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, os.Truncate(filepath.Join(dir, "1"), 20))
	_, err = c.Read("a")
	assert.ErrorContains(t, err, `tensor "a": EOF`)
	require.NoError(t, c.Close())
	_, err = c.Read("b")
	assert.ErrorIs(t, err, fs.ErrClosed)
}

func TestABadCheckpointIsRefused(t *testing.T) {
	file := oneTensor(t, "a", tensor.NewArray(tensor.F32, 4))
	for want, files := range map[string]map[string]string{
		singleFile + ": no such file": {},
		"needs a place of its own":    {singleFile: file[:len(file)-1]},
		"end within the header":       {singleFile: ""},
		"has no weight_map":           {shardIndex: `{}`},
		"not within its folder":       {shardIndex: `{"weight_map": {"a": "../1"}}`},
		"2: no such file":             {shardIndex: `{"weight_map": {"a": "1", "b": "2"}}`, "1": file},
		"not a regular file":          {shardIndex: `{"weight_map": {"a": "."}}`},
		`both hold "a"`:               {shardIndex: `{"weight_map": {"a": "1", "b": "2"}}`, "1": file, "2": file},
	} {
		_, err := OpenCheckpoint(saveFolder(t, files))
		assert.ErrorContains(t, err, want)
	}
}
