// Package mapped reads large files without copying them.
package mapped

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// least is the size from which mapping is worth while.
const least = 1 << 20

type mapping struct {
	file os.FileInfo
	data []byte
}

// Mappings last as long as the process, since nothing tells who still holds their bytes. They cost only addresses.
var (
	mu       sync.Mutex
	mappings []mapping
)

// Open is [Read] for a path.
func Open(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Read(f)
}

// Read returns a file's contents, which must not be written to. The file may be replaced while they are in use, but not changed in place.
func Read(f *os.File) ([]byte, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() < least {
		return io.ReadAll(f)
	}
	mu.Lock()
	defer mu.Unlock()
	for _, m := range mappings {
		if os.SameFile(m.file, info) && m.file.Size() == info.Size() {
			return m.data, nil
		}
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", f.Name(), err)
	}
	mappings = append(mappings, mapping{info, data})
	return data, nil
}

// Trim gives the mapped pages back to the system. They are read again if they are needed.
func Trim() {
	mu.Lock()
	defer mu.Unlock()
	for _, m := range mappings {
		_ = unix.Madvise(m.data, unix.MADV_DONTNEED) // it is only advice
	}
}

// Done is [Trim] after some bytes were read, if those are many.
func Done(data []byte) {
	if len(data) >= least {
		Trim()
	}
}
