package bundle

import (
	"bytes"
	"compress/zlib"
	"crypto/md5"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/test/testkit"
)

var entries = []Entry{
	{ID: "host-x86_64-unknown-linux-gnu-"},
	{"hipv4-amdgcn-amd-amdhsa--gfx1100", []byte("one")},
	{"hipv4-amdgcn-amd-amdhsa--gfx942:xnack-", bytes.Repeat([]byte("two\x00"), 2000)},
}

func both(t *testing.T) (plain, compressed []byte) {
	t.Helper()
	plain, err := Marshal(entries)
	require.NoError(t, err)
	compressed, err = Compress(plain)
	require.NoError(t, err)
	return plain, compressed
}

func TestClangAgrees(t *testing.T) {
	bundler, dir := testkit.Tool(t, "clang-offload-bundler-19"), t.TempDir()
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return data
	}
	var ids []string
	for _, e := range entries {
		ids = append(ids, e.ID)
	}
	// On its command line, clang 19 misreads the dash that ends the host's id, and adds that itself.
	common := []string{"--type=o", "--targets=" + strings.Replace(strings.Join(ids, ","), "-,", ",", 1)}
	plain, compressed := both(t)
	for flag, ours := range map[string][]byte{"--compress=false": plain, "--compress": compressed} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "ours"), ours, 0o600))
		assert.ElementsMatch(t, ids, strings.Fields(testkit.Run(t, dir, bundler, "--list", "--type=o", "--input=ours")))
		testkit.Run(t, dir, bundler,
			append(common, "--unbundle", "--input=ours", "--output=0", "--output=1", "--output=2")...)
		assert.Equal(t, [][]byte{{}, entries[1].Code, entries[2].Code}, [][]byte{read("0"), read("1"), read("2")})

		testkit.Run(t, dir, bundler, append(common, flag, "--input=0", "--input=1", "--input=2", "--output=theirs")...)
		theirs, err := Unmarshal(read("theirs"))
		require.NoError(t, err)
		assert.Equal(t, [][]Entry{entries}, theirs)
		assert.Equal(t, ours[:4], read("theirs")[:4])
	}
}

func TestASectionMixesVersionsAndPadding(t *testing.T) {
	plain, compressed := both(t)
	var deflated bytes.Buffer
	w := zlib.NewWriter(&deflated)
	_, err := w.Write(plain)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	sum := md5.Sum(plain)
	third := le.AppendUint64(le.AppendUint64([]byte("CCOB\x03\x00\x00\x00"), uint64(32+deflated.Len())),
		uint64(len(plain)))
	first := le.AppendUint32([]byte("CCOB\x01\x00\x00\x00"), uint32(len(plain)))
	padding := make([]byte, 100)
	bundles, err := Unmarshal(slices.Concat(compressed, padding, plain, third, sum[:8], deflated.Bytes(), padding,
		first, sum[:8], deflated.Bytes()))
	require.NoError(t, err)
	assert.Equal(t, [][]Entry{entries, entries, entries, entries}, bundles)
}

func TestDamageIsRefused(t *testing.T) {
	plain, compressed := both(t)
	for _, data := range [][]byte{plain, compressed} {
		for at := range min(len(data), 400) {
			_, err := Unmarshal(data[:at])
			require.ErrorIs(t, err, ErrFormat)
			require.NotPanics(t, func() { _, _ = Unmarshal(slices.Replace(slices.Clone(data), at, at+1, 0xff)) })
		}
	}
	_, err := Unmarshal(plain[:len(plain)-1])
	assert.ErrorContains(t, err, "gfx1100")
	_, err = Unmarshal(slices.Replace(slices.Clone(compressed), 4, 5, 9))
	assert.ErrorContains(t, err, "compression version 9")
	_, err = Unmarshal(slices.Replace(slices.Clone(compressed), 16, 17, ^compressed[16]))
	assert.ErrorContains(t, err, "as its hash shows")
	_, err = Marshal(append(entries, Entry{ID: "hipv4-amdgcn-amd-amdhsa--gfx942"}))
	assert.ErrorContains(t, err, "a device could fit both")
}

func TestArch(t *testing.T) {
	for id, want := range map[string]string{
		"hipv4-amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-": "gfx942:sramecc+:xnack-",
		"hip-amdgcn-amd-amdhsa-gfx90a:xnack-":             "gfx90a:xnack-",
		"hipv4-amdgcn-amd-amdhsa--gfx11-generic":          "gfx11-generic", "host-x86_64-unknown-linux--": "host",
	} {
		assert.Equal(t, want, Entry{ID: id}.Arch())
	}
}

func TestArchKeepsTheDashesOfAGenericTarget(t *testing.T) {
	for _, id := range []string{
		"hipv4-amdgcn-amd-amdhsa--gfx9-4-generic:xnack-", "hip-amdgcn-amd-amdhsa-gfx9-4-generic:xnack-",
	} {
		assert.Equal(t, "gfx9-4-generic:xnack-", Entry{ID: id}.Arch())
	}
}
