// Package bundle reads and writes clang's offload bundles, plain and compressed: ROCm's fat binaries.
package bundle

import (
	"bytes"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"hipdnn/internal/base/container"
	"hipdnn/internal/base/num"
)

const (
	plainMagic      = "__CLANG_OFFLOAD_BUNDLE__"
	compressedMagic = "CCOB"
	page            = 4096
	methodZstd      = 1
)

var le = binary.LittleEndian

// ErrFormat is the error for a bundle that cannot be read or written.
var ErrFormat = errors.New("bad offload bundle")

// Entry is one code object.
type Entry struct {
	ID   string // such as hipv4-amdgcn-amd-amdhsa--gfx942:xnack-
	Code []byte
}

// Arch returns the target id at the end of the entry's ID, or "host".
func (e Entry) Arch() string {
	if strings.HasPrefix(e.ID, "host-") {
		return "host"
	}
	// The triple before it may lack its last part, and a generic target has dashes of its own.
	if _, after, found := strings.Cut(e.ID, "--"); found {
		return after
	}
	if start := strings.Index(e.ID, "-gfx"); start >= 0 {
		return e.ID[start+1:]
	}
	processor, _, _ := strings.Cut(e.ID, ":")
	return e.ID[strings.LastIndexByte(processor, '-')+1:]
}

// Is reports whether data starts as a bundle does.
func Is(data []byte) bool {
	return bytes.HasPrefix(data, []byte(plainMagic)) || bytes.HasPrefix(data, []byte(compressedMagic))
}

// Marshal returns a plain bundle, with each payload on a page of its own. Entries for one processor must
// all name the same features, so that no device fits two.
func Marshal(entries []Entry) ([]byte, error) {
	features := func(e Entry) string { return strings.NewReplacer("+", "", "-", "").Replace(e.Arch()) }
	end := len(plainMagic) + 8
	for i, e := range entries {
		end += 24 + len(e.ID)
		processor, _, _ := strings.Cut(e.Arch(), ":")
		for _, other := range entries[:i] {
			if p, _, _ := strings.Cut(other.Arch(), ":"); other.ID == e.ID ||
				p == processor && features(other) != features(e) {
				return nil, fmt.Errorf("%w: a device could fit both %s and %s; name the same features in each",
					ErrFormat, other.Arch(), e.Arch())
			}
		}
	}
	out, offsets := le.AppendUint64([]byte(plainMagic), uint64(len(entries))), make([]int, len(entries))
	for i, e := range entries {
		offsets[i] = num.RoundUp(end, page)
		end = offsets[i] + len(e.Code)
		for _, n := range []int{offsets[i], len(e.Code), len(e.ID)} {
			out = le.AppendUint64(out, uint64(n))
		}
		out = append(out, e.ID...)
	}
	out = append(out, make([]byte, end-len(out))...)
	for i, e := range entries {
		copy(out[offsets[i]:], e.Code)
	}
	return out, nil
}

// Compress wraps a plain bundle with zstd, in version 2 of the format, which clang 19 reads.
func Compress(plain []byte) ([]byte, error) {
	const header = 24
	data, sum := container.Zstd(plain), md5.Sum(plain)
	if max(len(plain), header+len(data)) > math.MaxUint32 {
		return nil, fmt.Errorf("%w: a compressed one holds at most 4 GiB", ErrFormat)
	}
	out := le.AppendUint16(le.AppendUint16([]byte(compressedMagic), 2), methodZstd)
	out = le.AppendUint32(le.AppendUint32(out, uint32(header+len(data))), uint32(len(plain)))
	return slices.Concat(out, sum[:8], data), nil
}

// Unmarshal reads one or more bundles with padding between them, as a .hip_fatbin section holds.
func Unmarshal(data []byte) (bundles [][]Entry, err error) {
	for rest := data; len(rest) > 0 || bundles == nil; rest = bytes.TrimLeft(rest, "\x00") {
		read := readPlain
		if bytes.HasPrefix(rest, []byte(compressedMagic)) {
			read = readCompressed
		}
		entries, size, err := read(rest)
		if err != nil {
			var ids []string
			for _, e := range slices.Concat(append(bundles, entries)...) {
				ids = append(ids, fmt.Sprintf("%.80q", e.ID))
			}
			return nil, fmt.Errorf("%w at byte %d of %d: %w; it names the entries %v",
				ErrFormat, len(data)-len(rest), len(data), err, ids[:min(len(ids), 20)])
		}
		bundles, rest = append(bundles, entries), rest[size:]
	}
	return bundles, nil
}

// readPlain also returns the bundle's size. With an error, it returns the entries that it could name.
func readPlain(data []byte) (entries []Entry, size int, err error) {
	size = len(plainMagic) + 8
	if !bytes.HasPrefix(data, []byte(plainMagic)) || len(data) < size {
		return nil, 0, fmt.Errorf("it starts with %q", data[:min(len(data), size)])
	}
	at, total := size, uint64(len(data))
	for count := le.Uint64(data[len(plainMagic):]); count > 0; count-- {
		if len(data)-at < 24 || le.Uint64(data[at+16:]) > uint64(len(data)-at-24) {
			return entries, 0, errors.New("its table of entries is truncated")
		}
		offset, length, id := le.Uint64(data[at:]), le.Uint64(data[at+8:]), data[at+24:][:le.Uint64(data[at+16:])]
		entries, at = append(entries, Entry{ID: string(id)}), at+24+len(id)
		if length > 0 && (offset > total || length > total-offset) {
			err = fmt.Errorf("it is truncated within the code of %.80q", id)
		} else if length > 0 {
			entries[len(entries)-1].Code, size = data[offset:][:length], max(size, int(offset+length))
		}
	}
	return entries, max(size, at), err
}

func readCompressed(data []byte) (entries []Entry, size int, err error) {
	const longestHeader = 32
	if len(data) < longestHeader {
		return nil, 0, errors.New("its header is truncated")
	}
	total, expanded, header := uint64(len(data)), uint64(le.Uint32(data[8:])), 20 // version 1 has no total size
	switch version := le.Uint16(data[4:]); version {
	case 1:
	case 2:
		total, expanded, header = expanded, uint64(le.Uint32(data[12:])), 24
	case 3:
		total, expanded, header = le.Uint64(data[8:]), le.Uint64(data[16:]), longestHeader
	default:
		return nil, 0, fmt.Errorf("it has compression version %d, and this program reads 1 to 3", version)
	}
	method := le.Uint16(data[6:])
	if total < uint64(header) || total > uint64(len(data)) || method > methodZstd {
		return nil, 0, fmt.Errorf("it is truncated or altered: it claims %d bytes, compressed by method %d",
			total, method)
	}
	plain, err := container.Expand(data[header:total], expanded, method == methodZstd)
	if err != nil {
		return nil, 0, err
	}
	entries, _, err = readPlain(plain)
	if sum := md5.Sum(plain); !bytes.Equal(sum[:8], data[header-8:header]) {
		err = errors.New("it is altered, as its hash shows")
	}
	return entries, int(total), err
}
