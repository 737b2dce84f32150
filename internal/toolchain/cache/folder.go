package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// Folder returns where the entries lie. It may not exist yet.
func Folder() (string, error) {
	dir := os.Getenv("HIPDNN_CACHE_DIR")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set HIPDNN_CACHE_DIR", err)
		}
		dir = filepath.Join(base, "hipdnn")
	}
	return filepath.Join(dir, "code"), nil
}

// Limit returns the most bytes that the entries may take. With an error, it returns the default.
func Limit() (int64, error) {
	const usual = 1 << 30
	text := strings.TrimSpace(os.Getenv("HIPDNN_CACHE_SIZE"))
	if text == "" {
		return usual, nil
	}
	size, err := humanize.ParseBytes(text)
	if err != nil {
		return usual, fmt.Errorf("HIPDNN_CACHE_SIZE is %q; give a size such as 500MB, or 0 to keep nothing", text)
	}
	return int64(min(size, math.MaxInt64)), nil
}

// ours matches entries, and the files that they are while they are written. Nothing else is ever deleted.
var ours = regexp.MustCompile(`^([0-9a-f]{64}|\.[0-9a-f]{64}\d+)$`)

func list(dir string) (files []fs.FileInfo, bytes int64, err error) {
	names, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	}
	for _, name := range names {
		// Another process may have deleted it.
		if info, err := name.Info(); err == nil && !info.IsDir() && ours.MatchString(name.Name()) {
			files, bytes = append(files, info), bytes+info.Size()
		}
	}
	return files, bytes, err
}

// Usage returns the number of files in a [Folder], and their size.
func Usage(dir string) (entries int, bytes int64, err error) {
	files, bytes, err := list(dir)
	return len(files), bytes, err
}

// Clear empties a [Folder].
func Clear(dir string) error {
	files, _, err := list(dir)
	for _, f := range files {
		if failure := os.Remove(filepath.Join(dir, f.Name())); err == nil && !errors.Is(failure, fs.ErrNotExist) {
			err = failure
		}
	}
	return err
}

// allowance is how much this process may write to a folder before it lists it again.
var allowance struct {
	sync.Mutex
	dir         string
	most, bytes int64
}

// makeRoom deletes the entries that were used longest ago, until some more bytes fit. It also deletes what killed
// writers left.
func makeRoom(dir string, bytes, most int64) {
	const share, abandoned = 16, time.Hour
	a := &allowance
	a.Lock()
	defer a.Unlock()
	a.bytes -= bytes
	if a.bytes >= 0 && a.dir == dir && a.most == most {
		return
	}
	a.dir, a.most, a.bytes = dir, most, min(most/share, most-bytes)
	files, total, _ := list(dir) // the write will fail too, and tell why
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, f := range files {
		spare := total > most-bytes-a.bytes
		if f.Name()[0] == '.' {
			spare = time.Since(f.ModTime()) > abandoned
		}
		if spare && os.Remove(filepath.Join(dir, f.Name())) == nil {
			total -= f.Size()
		}
	}
}
