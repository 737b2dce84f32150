package jit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"hipdnn/internal/atomicfile"
)

// An entry's file holds cacheMagic, the SHA-256 of the entry's name and code, and the code. Anything
// else counts as missing, and is replaced.
const cacheMagic = "hipdnn code v1\n\x00"

// entry is the name of a file in the cache.
type entry string

func newEntry(compiler, unit string) entry {
	sum := sha256.Sum256([]byte(cacheMagic + compiler + "\x00" + unit))
	return entry(hex.EncodeToString(sum[:]))
}

func (e entry) path() (string, error) {
	dir := os.Getenv("HIPDNN_CACHE_DIR")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", errors.Join(err, errors.New("set HIPDNN_CACHE_DIR"))
		}
		dir = filepath.Join(base, "hipdnn")
	}
	return filepath.Join(dir, "code", string(e)), nil
}

func (e entry) header(code []byte) []byte {
	h := sha256.New()
	h.Write([]byte(e))
	h.Write(code)
	return h.Sum([]byte(cacheMagic))
}

// read returns the code, or nil.
func (e entry) read() []byte {
	const size = len(cacheMagic) + sha256.Size
	path, err := e.path()
	if err != nil {
		return nil
	}
	data, err := os.ReadFile(path)
	if err != nil || len(data) <= size || !bytes.Equal(data[:size], e.header(data[size:])) {
		return nil
	}
	return data[size:]
}

func (e entry) write(code []byte) error {
	path, err := e.path()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, slices.Concat(e.header(code), code), 0o600)
}
