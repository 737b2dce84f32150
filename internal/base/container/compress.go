// Package container holds what bundles, archives and code objects share: compression and MessagePack.
package container

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// maxExpanded limits the size that a file may claim for compressed data.
const maxExpanded = 4 << 30

// Zstd returns one zstd frame.
func Zstd(data []byte) []byte {
	w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true),
		zstd.WithSingleSegment(true))
	if err != nil {
		panic(err) // the options are constants
	}
	defer w.Close()
	return w.EncodeAll(data, nil)
}

// Expand decompresses zstd, or else zlib, to exactly size bytes. It allocates only as the data grows.
func Expand(data []byte, size uint64, isZstd bool) ([]byte, error) {
	if size > maxExpanded {
		return nil, fmt.Errorf("it claims to expand to %d bytes, more than the limit of %d", size, maxExpanded)
	}
	open := zlib.NewReader
	if isZstd {
		open = func(r io.Reader) (io.ReadCloser, error) {
			d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(max(size, 1<<27)))
			if err != nil {
				return nil, err
			}
			return d.IOReadCloser(), nil
		}
	}
	r, err := open(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	out := bytes.NewBuffer(nil)
	if _, err := io.CopyN(out, r, int64(size)); err != nil {
		return nil, fmt.Errorf("it does not expand to the %d bytes that it claims: %w", size, err)
	}
	return out.Bytes(), nil
}
