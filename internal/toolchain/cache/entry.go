// Package cache keeps compiled code on disk. Processes share it without locks, and any part of it may be deleted at any
// time.
package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"hipdnn/internal/base/atomicfile"
	"hipdnn/internal/base/logging"
)

// An entry's file holds magic, the SHA-256 of the entry's name and code, and the code. Anything
// else counts as missing, and is replaced.
const magic = "hipdnn code v1\n\x00"

// Entry is the name of a file in the cache.
type Entry string

// For returns the entry for what a compiler makes of a text.
func For(compiler, text string) Entry {
	sum := sha256.Sum256([]byte(magic + compiler + "\x00" + text))
	return Entry(hex.EncodeToString(sum[:]))
}

func (e Entry) header(code []byte) []byte {
	h := sha256.New()
	h.Write([]byte(e))
	h.Write(code)
	return h.Sum([]byte(magic))
}

// trusted reports whether only this user, or root, can have written a file. The code in it is going to run.
func trusted(info os.FileInfo) bool {
	s, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode().IsRegular() && info.Mode()&0o022 == 0 && (s.Uid == 0 || int(s.Uid) == os.Geteuid())
}

// Read returns the code, or nil.
func (e Entry) Read() []byte {
	const size, largest = len(magic) + sha256.Size, 1 << 30
	dir, err := Folder()
	if err != nil {
		return nil
	}
	f, err := os.OpenFile(filepath.Join(dir, string(e)), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !trusted(info) || info.Size() <= int64(size) || info.Size() > largest {
		return nil
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil || !bytes.Equal(data[:size], e.header(data[size:])) {
		return nil
	}
	_ = os.Chtimes(f.Name(), time.Time{}, time.Now()) // which marks it as used, unless the cache is read-only
	return data[size:]
}

// Write stores the code, if the size limit has room for it.
func (e Entry) Write(code []byte) error {
	dir, err := Folder()
	if err != nil {
		return err
	}
	most, err := Limit()
	if err != nil {
		logging.Warn("cache", "%v", err)
	}
	data, path := slices.Concat(e.header(code), code), filepath.Join(dir, string(e))
	if int64(len(data)) > most {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if info, err := os.Lstat(path); err == nil && !trusted(info) {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	makeRoom(dir, int64(len(data)), most)
	return atomicfile.Write(path, data, 0o600)
}
