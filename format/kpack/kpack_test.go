package kpack

import (
	"bytes"
	"encoding/binary"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/test/testkit"
)

var sample = &Archive{Group: "blas", Family: "gfx94X", Entries: []Entry{
	{"lib/a.so#0", "gfx942", []byte("one")},
	{"lib/a.so#0", "gfx942:xnack-", bytes.Repeat([]byte("two"), 30000)},
	{"lib/a.so#1", "gfx942", []byte("three")},
}}

// unpack decodes as much MessagePack as an archive needs, from its specification. Like the rest of
// TestAnIndependentReaderDecodesIt, it shares no code or library with the package.
func unpack(t *testing.T, in *bytes.Buffer) any {
	number := func(size int) (n int) {
		for _, b := range in.Next(size) {
			n = n<<8 | int(b)
		}
		return n
	}
	switch tag := number(1); {
	case tag < 0x80:
		return tag
	case tag < 0x90:
		m := map[string]any{}
		for range tag - 0x80 {
			key := unpack(t, in).(string)
			m[key] = unpack(t, in)
		}
		return m
	case tag < 0xa0:
		items := make([]any, tag-0x90)
		for i := range items {
			items[i] = unpack(t, in)
		}
		return items
	case tag < 0xc0:
		return string(in.Next(tag - 0xa0))
	default:
		require.True(t, tag >= 0xcc && tag <= 0xcf, "tag %#x", tag)
		return number(1 << (tag - 0xcc))
	}
}

func TestAnIndependentReaderDecodesIt(t *testing.T) {
	for scheme, compressed := range map[string]bool{"none": false, "zstd-per-kernel": true} {
		t.Run(scheme, func(t *testing.T) {
			data, err := sample.Marshal(compressed)
			require.NoError(t, err)
			require.Equal(t, "KPAK\x01\x00\x00\x00", string(data[:8]))
			require.Equal(t, make([]byte, 48), data[16:64])
			rest := bytes.NewBuffer(data[binary.LittleEndian.Uint64(data[8:]):])
			toc := unpack(t, rest).(map[string]any)
			assert.Zero(t, rest.Len())
			assert.Subset(t, toc, map[string]any{
				"format_version": 1, "group_name": "blas", "gfx_arch_family": "gfx94X",
				"gfx_arches": []any{"gfx942", "gfx942:xnack-"}, "compression_scheme": scheme,
			})
			for _, e := range sample.Entries {
				entry := toc["toc"].(map[string]any)[e.Binary].(map[string]any)[e.Arch].(map[string]any)
				assert.Subset(t, entry, map[string]any{"type": "hsaco", "original_size": len(e.Code)})
				if !compressed {
					blob := toc["blobs"].([]any)[entry["ordinal"].(int)].(map[string]any)
					assert.Equal(t, e.Code, data[blob["offset"].(int):][:blob["size"].(int)])
					continue
				}
				frames := bytes.NewBuffer(data[toc["zstd_offset"].(int):][:toc["zstd_size"].(int)])
				require.EqualValues(t, len(sample.Entries), binary.LittleEndian.Uint32(frames.Next(4)))
				zstd := exec.CommandContext(t.Context(), testkit.Tool(t, "zstd"), "-d")
				for range entry["ordinal"].(int) + 1 {
					zstd.Stdin = bytes.NewReader(frames.Next(int(binary.LittleEndian.Uint32(frames.Next(4)))))
				}
				code, err := zstd.Output()
				require.NoError(t, err)
				assert.Equal(t, e.Code, code)
			}
		})
	}
}

func TestRoundTripAndDamage(t *testing.T) {
	for _, compressed := range []bool{false, true} {
		data, err := sample.Marshal(compressed)
		require.NoError(t, err)
		back, err := Unmarshal(data)
		require.NoError(t, err)
		assert.Equal(t, sample, back)
		for at := range data {
			if at > 200 && at < len(data)-500 {
				continue
			}
			_, err := Unmarshal(data[:at])
			require.ErrorIs(t, err, ErrFormat)
			for _, b := range []byte{0, 0x7f, 0xdd, 0xdf} {
				require.NotPanics(t, func() { _, _ = Unmarshal(slices.Replace(slices.Clone(data), at, at+1, b)) })
			}
		}
		_, err = Unmarshal(slices.Replace(data, 4, 5, 2))
		assert.ErrorContains(t, err, "format version 2")
	}
}
