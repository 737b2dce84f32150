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
	return StreamAll([]File{{Path: path, Contents: contents}}, mode)
}

// File is one of several that belong together.
type File struct {
	Path     string
	Contents io.WriterTo
}

// StreamAll replaces no file until all the new ones are on the disk.
func StreamAll(files []File, mode fs.FileMode) error {
	var prepared []*renameio.PendingFile
	for _, file := range files {
		pending, err := file.prepare(mode)
		if pending != nil {
			defer pending.Cleanup() //nolint:errcheck // it matters only after an earlier error
			prepared = append(prepared, pending)
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", file.Path, err)
		}
	}
	for _, pending := range prepared {
		if err := pending.CloseAtomicallyReplace(); err != nil {
			return err
		}
	}
	return nil
}

// prepare writes the contents beside the file. It writes a device or pipe in place, and then returns no pending file.
func (f File) prepare(mode fs.FileMode) (*renameio.PendingFile, error) {
	if info, err := os.Stat(f.Path); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(f.Path, os.O_WRONLY, mode)
		if err != nil {
			return nil, err
		}
		_, err = f.Contents.WriteTo(device)
		return nil, errors.Join(err, device.Close())
	}
	if resolved, err := filepath.EvalSymlinks(f.Path); err == nil {
		f.Path = resolved
	}
	pending, err := renameio.NewPendingFile(f.Path,
		renameio.WithTempDir(filepath.Dir(f.Path)), renameio.WithPermissions(mode), renameio.WithExistingPermissions())
	if err != nil {
		return nil, err
	}
	if _, err := f.Contents.WriteTo(pending); err != nil {
		return pending, err
	}
	return pending, pending.Sync()
}
