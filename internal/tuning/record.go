// Package tuning keeps the schedules that timing has shown to be best.
package tuning

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"hipdnn/internal/atomicfile"
	"hipdnn/internal/limit"
	"hipdnn/internal/mapped"
)

const version = 1

// FileVariable names the environment's variable for the record's file.
const FileVariable = "HIPDNN_TUNING_FILE"

// record is the file: JSON that holds nothing of the machine that wrote it.
type record struct {
	Version int                          `json:"version"`
	Chips   map[string]map[string]string `json:"chips"` // for each problem, the option
}

// Path returns the file that is named, or else the one that the environment names, or else the user's own.
func Path(named string) string {
	if named == "" {
		named = os.Getenv(FileVariable)
	}
	if dir, err := os.UserConfigDir(); named == "" && err == nil {
		return filepath.Join(dir, "hipdnn", "tuning.json")
	}
	return named
}

func read(path string) (r record, err error) {
	data, err := mapped.Open(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return r, nil
	}
	if len(data) > limit.RecordBytes {
		err = fmt.Errorf("it has more than %d bytes", limit.RecordBytes)
	} else if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &r)
	}
	if err == nil && r.Version != version {
		err = fmt.Errorf("it has version %d, and this program reads version %d", r.Version, version)
	}
	if err != nil {
		return record{}, fmt.Errorf("the tuning record %s: %w", path, err)
	}
	return r, nil
}

// Load returns a chip's choices. A file that is missing or empty holds none.
func Load(path, chip string) (map[string]string, error) {
	r, err := read(path)
	return r.Chips[chip], err
}

// Save adds a choice to a file, which other processes may be adding to as well. One that cannot be read is first moved aside.
func Save(path, chip, problem, option string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) // without locks, a rival's choice may be lost, but never the file
	r, err := read(path)
	if info, statErr := os.Stat(path); err != nil && (statErr != nil || !info.Mode().IsRegular()) {
		return err
	} else if err != nil {
		if err := os.Rename(path, fmt.Sprintf("%s.%d.old", path, info.ModTime().Unix())); err != nil {
			return err
		}
	}
	if r.Version = version; r.Chips == nil {
		r.Chips = map[string]map[string]string{}
	}
	if r.Chips[chip] == nil {
		r.Chips[chip] = map[string]string{}
	}
	r.Chips[chip][problem] = option
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'), 0o666)
}
