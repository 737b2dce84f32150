// Package mapped reads large files without copying them.
package mapped

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"hipdnn/internal/base/limit"

	"golang.org/x/sys/unix"
)

// least is the size from which mapping is worth while.
const least = 1 << 20

// Files is some files that stay mapped until it is closed. Its zero value is ready for use, from several goroutines.
type Files struct{ mappings []mapping }

type mapping struct {
	file os.FileInfo
	data []byte
}

// The lock guards every [Files], and the set of those that hold a mapping.
var (
	mu    sync.Mutex
	inUse = map[*Files]bool{}
)

// Open is [Files.Read] for a path.
func (files *Files) Open(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return files.Read(f)
}

// Read returns all that r has left, which must not be written to. A file may be replaced while it is in use, but not
// changed in place.
func (files *Files) Read(r io.Reader) ([]byte, error) {
	if f, isFile := r.(*os.File); isFile {
		info, err := f.Stat()
		if at, _ := f.Seek(0, io.SeekCurrent); err == nil && at == 0 && info.Mode().IsRegular() &&
			info.Size() >= least {
			return files.add(f, info)
		}
	}
	const inMemory = 32 << 20
	start, err := io.ReadAll(io.LimitReader(r, inMemory))
	if err != nil || len(start) < inMemory {
		return start, err
	}
	return files.spool(io.MultiReader(bytes.NewReader(start), r))
}

// spool passes a long stream through a temporary file, so that an endless one does not use up the memory.
func (files *Files) spool(r io.Reader) ([]byte, error) {
	f, err := os.CreateTemp("", "hipdnn-")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	_ = os.Remove(f.Name()) // it lives on without a name
	if n, err := io.Copy(f, io.LimitReader(r, limit.PipeBytes+1)); err != nil {
		return nil, err
	} else if n > limit.PipeBytes {
		return nil, fmt.Errorf("a pipe or device may deliver at most %d bytes; give a regular file", limit.PipeBytes)
	}
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	return files.add(f, info)
}

func (files *Files) add(f *os.File, info os.FileInfo) ([]byte, error) {
	mu.Lock()
	defer mu.Unlock()
	for _, m := range files.mappings {
		if os.SameFile(m.file, info) && m.file.Size() == info.Size() {
			return m.data, nil
		}
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", f.Name(), err)
	}
	files.mappings, inUse[files] = append(files.mappings, mapping{info, data}), true
	return data, nil
}

// Close unmaps the files. To touch their bytes afterwards ends the process.
func (files *Files) Close() (err error) {
	mu.Lock()
	defer mu.Unlock()
	for _, m := range files.mappings {
		err = errors.Join(err, unix.Munmap(m.data))
	}
	files.mappings = nil
	delete(inUse, files)
	return err
}

// Trim gives all mapped pages back to the system. They are read again if they are needed.
func Trim() {
	mu.Lock()
	defer mu.Unlock()
	for files := range inUse {
		for _, m := range files.mappings {
			_ = unix.Madvise(m.data, unix.MADV_DONTNEED) // it is only advice
		}
	}
}

// Done is [Trim] after some bytes were read, if those are many.
func Done(data []byte) {
	if len(data) >= least {
		Trim()
	}
}
