// Package atomicfile writes files so that a reader, or a crash, finds the old contents or the new.
package atomicfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write replaces a file, or what a link points to. A device or pipe is written in place.
func Write(path string, data []byte, mode fs.FileMode) error {
	return Stream(path, bytes.NewReader(data), mode)
}

// Stream is [Write] for contents that are not in one piece.
func Stream(path string, contents io.WriterTo, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		f, err := os.OpenFile(path, os.O_WRONLY, mode)
		if err != nil {
			return err
		}
		_, err = contents.WriteTo(f)
		return errors.Join(err, f.Close())
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(mode), renameio.WithExistingPermissions())
	if err == nil {
		defer f.Cleanup() //nolint:errcheck // it matters only after an earlier error
		_, err = contents.WriteTo(f)
	}
	if err == nil {
		err = f.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
