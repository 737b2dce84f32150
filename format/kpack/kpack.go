// Package kpack reads and writes ROCm's kpack archives, which keep device code outside a host binary.
package kpack

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"hipdnn/internal/base/container"
)

const (
	magic      = "KPAK"
	version    = 1
	dataOffset = 64
	plain      = "none"
	zstdEach   = "zstd-per-kernel"
)

var le = binary.LittleEndian

// ErrFormat is the error for an archive that cannot be read.
var ErrFormat = errors.New("bad kpack archive")

// Archive holds code objects for one family of chips.
type Archive struct {
	Group, Family string
	Entries       []Entry
}

// Entry is one code object.
type Entry struct {
	Binary string // the host binary's name, then # and the number of its bundle
	Arch   string
	Code   []byte
}

type contents struct {
	Version    int                      `msgpack:"format_version"`
	Group      string                   `msgpack:"group_name"`
	Family     string                   `msgpack:"gfx_arch_family"`
	Archs      []string                 `msgpack:"gfx_arches"`
	Binaries   sorted[sorted[location]] `msgpack:"toc"`
	Scheme     string                   `msgpack:"compression_scheme"`
	Blobs      []blob                   `msgpack:"blobs,omitempty"`
	ZstdOffset uint64                   `msgpack:"zstd_offset,omitempty"`
	ZstdSize   uint64                   `msgpack:"zstd_size,omitempty"`
}

type location struct {
	Type    string `msgpack:"type"`
	Ordinal uint64 `msgpack:"ordinal"`
	Size    uint64 `msgpack:"original_size"`
}

type blob struct {
	Offset uint64 `msgpack:"offset"`
	Size   uint64 `msgpack:"size"`
}

// sorted is a map that is written in the order of its keys.
type sorted[V any] map[string]V

func (m sorted[V]) EncodeMsgpack(e *msgpack.Encoder) error {
	err := e.EncodeMapLen(len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		err = cmp.Or(err, e.EncodeMulti(key, m[key]))
	}
	return err
}

// Is reports whether data starts as an archive does.
func Is(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// Marshal returns the archive's bytes, with each code object compressed or not.
func (a *Archive) Marshal(compressed bool) ([]byte, error) {
	toc := contents{
		Version: version, Group: a.Group, Family: a.Family, Binaries: sorted[sorted[location]]{}, Scheme: plain,
	}
	out := make([]byte, dataOffset)
	if compressed {
		out = le.AppendUint32(out, uint32(len(a.Entries)))
	}
	for i, e := range a.Entries {
		if toc.Binaries[e.Binary] == nil {
			toc.Binaries[e.Binary] = sorted[location]{}
		}
		if _, taken := toc.Binaries[e.Binary][e.Arch]; taken {
			return nil, fmt.Errorf("%w: %s has two entries for %s", ErrFormat, e.Binary, e.Arch)
		}
		toc.Binaries[e.Binary][e.Arch] = location{"hsaco", uint64(i), uint64(len(e.Code))}
		toc.Archs = append(toc.Archs, e.Arch)
		if compressed {
			frame := container.Zstd(e.Code)
			out = append(le.AppendUint32(out, uint32(len(frame))), frame...)
			toc.Scheme, toc.ZstdOffset, toc.ZstdSize = zstdEach, dataOffset, uint64(len(out)-dataOffset)
		} else {
			toc.Blobs, out = append(toc.Blobs, blob{uint64(len(out)), uint64(len(e.Code))}), append(out, e.Code...)
		}
	}
	toc.Archs = slices.Compact(slices.Sorted(slices.Values(toc.Archs)))
	copy(out, le.AppendUint64(le.AppendUint32([]byte(magic), version), uint64(len(out))))
	file := bytes.NewBuffer(out)
	encoder := msgpack.NewEncoder(file)
	encoder.UseCompactInts(true)
	err := encoder.Encode(toc)
	return file.Bytes(), err
}

// Unmarshal reads an archive. Its entries are in order of binary and then architecture.
func Unmarshal(data []byte) (*Archive, error) {
	toc, err := readContents(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrFormat, err)
	}
	a := &Archive{Group: toc.Group, Family: toc.Family}
	stored, err := toc.stored(data)
	expanded := map[uint64][]byte{} // since many entries may name one object
	for _, name := range slices.Sorted(maps.Keys(toc.Binaries)) {
		for _, arch := range slices.Sorted(maps.Keys(toc.Binaries[name])) {
			at, e := toc.Binaries[name][arch], Entry{Binary: name, Arch: arch}
			switch {
			case err != nil:
			case at.Ordinal >= uint64(len(stored)):
				err = fmt.Errorf("it has no code object number %d", at.Ordinal)
			case expanded[at.Ordinal] != nil && uint64(len(expanded[at.Ordinal])) == at.Size:
				e.Code = expanded[at.Ordinal]
			case toc.Scheme == zstdEach:
				e.Code, err = container.Expand(stored[at.Ordinal], at.Size, true)
				expanded[at.Ordinal] = e.Code
			default:
				e.Code = stored[at.Ordinal]
			}
			a.Entries = append(a.Entries, e)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w; it names code for %.40q", ErrFormat, err, toc.Archs)
	}
	return a, nil
}

func readContents(data []byte) (toc contents, err error) {
	if !Is(data) || len(data) < 16 {
		return toc, fmt.Errorf("it starts with %q", data[:min(len(data), 16)])
	}
	if found := le.Uint32(data[4:]); found != version {
		return toc, fmt.Errorf("it has format version %d, and this program reads version %d", found, version)
	}
	start := le.Uint64(data[8:])
	if start >= uint64(len(data)) {
		return toc, fmt.Errorf("it is truncated: it has %d bytes, and its table of contents should start at %d",
			len(data), start)
	}
	if err = container.UnmarshalMsgpack(data[start:], &toc); err != nil {
		return toc, fmt.Errorf("its table of contents is truncated or altered: %w", err)
	}
	return toc, nil
}

// stored returns each code object's bytes as they lie in the file.
func (toc *contents) stored(data []byte) (objects [][]byte, err error) {
	cut := func(from []byte, offset, size uint64) []byte {
		if offset > uint64(len(from)) || size > uint64(len(from))-offset {
			err = errors.New("its data is truncated or altered")
			return make([]byte, 4)
		}
		return from[offset:][:size]
	}
	switch toc.Scheme {
	case plain, "":
		for _, b := range toc.Blobs {
			objects = append(objects, cut(data, b.Offset, b.Size))
		}
	case zstdEach:
		frames, at := cut(data, toc.ZstdOffset, toc.ZstdSize), uint64(4)
		for count := le.Uint32(cut(frames, 0, 4)); count > 0 && err == nil; count-- {
			size := uint64(le.Uint32(cut(frames, at, 4)))
			objects, at = append(objects, cut(frames, at+4, size)), at+4+size
		}
	default:
		err = fmt.Errorf("its compression scheme is %.40q", toc.Scheme)
	}
	return objects, err
}

// Marker is what a host binary holds in its .rocm_kpack_ref section when its code lies in archives.
type Marker struct {
	Binary      string   `msgpack:"kernel_name"`
	SearchPaths []string `msgpack:"kpack_search_paths"` // relative to the binary, with @GFXARCH@ for the chip
}
