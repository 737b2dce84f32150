package plan

import (
	"bytes"
	"errors"
	"hash/crc32"
	"slices"

	"hipdnn/internal/base/flatbuf"
)

const (
	version    = 8
	identifier = "HDNP"
)

// Errors that a caller can act on.
var (
	ErrFormat  = errors.New("bad plan file")
	ErrNoEntry = errors.New("no code for this device")
)

// File is a graph, compiled for one or more architectures. Several plans for one are a model at several sizes.
type File struct {
	Plans []*Plan
	Graph []byte // in hipDNN's JSON form
	// EarlierMeanings says that the graphs mean what they did in files before version 4, as the code does. In those,
	// attention without a scale takes 1/sqrt(D), amax_s is a probability, a ragged batch ends at the next offset,
	// a conversion to a virtual 16-bit float may be left out, and int64 is computed as double.
	EarlierMeanings bool
}

// Is reports whether data starts as a plan file does.
func Is(data []byte) bool { return flatbuf.HasIdentifier(data, identifier) }

// blocks lists blocks of bytes, each once, and numbers them from 1.
type blocks [][]byte

func (s *blocks) number(data []byte) int {
	at := slices.IndexFunc(*s, func(other []byte) bool { return bytes.Equal(other, data) })
	if at < 0 && len(data) > 0 {
		at, *s = len(*s), append(*s, data)
	}
	return at + 1
}

func (s blocks) at(number int) []byte {
	if number == 0 {
		return nil
	}
	return s[number-1]
}

// crc checks constants, for which SHA-256 would take most of a start.
func crc(data []byte) int { return int(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))) }
