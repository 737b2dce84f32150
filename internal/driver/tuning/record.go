// Package tuning keeps the schedules that timing has shown to be best.
package tuning

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	json "github.com/go-json-experiment/json/v1"

	"hipdnn/internal/base/atomicfile"
	"hipdnn/internal/base/limit"
	"hipdnn/internal/base/mapped"
	"hipdnn/ir/tunable"
)

const version = 2

// FileVariable names the environment's variable for the record's file.
const FileVariable = "HIPDNN_TUNING_FILE"

// record is the file: JSON that holds nothing of the machine that wrote it.
type record struct {
	Version int                `json:"version"`
	Chips   map[string][]entry `json:"chips"`
}

type entry struct {
	Problem tunable.Problem `json:"problem"`
	Option  tunable.Option  `json:"option"`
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

// read returns the record in a file, as the current version. A file that is missing or empty holds no entries.
func read(path string) (_ *record, err error) {
	r := &record{Version: version, Chips: map[string][]entry{}}
	var files mapped.Files
	defer func() { err = errors.Join(err, files.Close()) }()
	data, err := files.Open(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return r, nil
	}
	if err == nil {
		err = r.unmarshal(data)
	}
	if err != nil {
		return nil, fmt.Errorf("the tuning record %s: %w", path, err)
	}
	return r, nil
}

func (r *record) unmarshal(data []byte) error {
	if len(data) > limit.RecordBytes {
		return fmt.Errorf("it has more than %d bytes", limit.RecordBytes)
	}
	stored := struct {
		Version int             `json:"version"`
		Chips   json.RawMessage `json:"chips"`
	}{Chips: json.RawMessage("{}")}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &stored); err != nil {
		return err
	}
	var chips map[string][]entry
	var err error
	switch stored.Version {
	case 1:
		chips, err = convertVersion1(stored.Chips)
	case version:
		err = json.Unmarshal(stored.Chips, &chips)
	default:
		err = fmt.Errorf("it has version %d, and this program reads versions 1 to %d", stored.Version, version)
	}
	maps.Copy(r.Chips, chips)
	return err
}

// Load returns a chip's choices.
func Load(path, chip string) (map[tunable.Problem]tunable.Option, error) {
	r, err := read(path)
	if err != nil {
		return nil, err
	}
	picked := map[tunable.Problem]tunable.Option{}
	for _, e := range r.Chips[chip] {
		picked[e.Problem] = e.Option
	}
	return picked, nil
}

// Save adds a choice to a file, which other processes may be adding to as well.
func Save(path, chip string, problem tunable.Problem, option tunable.Option) error {
	return update(path, func(r *record) {
		others := slices.DeleteFunc(r.Chips[chip], func(e entry) bool { return e.Problem == problem })
		r.Chips[chip] = append(others, entry{Problem: problem, Option: option})
	})
}

// Create makes an empty record where there is no file.
func Create(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return update(path, func(*record) {})
}

// update changes a file under a lock. One that cannot be read is first moved aside.
func update(path string, change func(*record)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	// On a file system without locks, another process's choice may be lost, but never the file.
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX)
	r, err := read(path)
	if err != nil {
		info, statErr := os.Stat(path)
		if statErr != nil || !info.Mode().IsRegular() {
			return err
		}
		if err := os.Rename(path, fmt.Sprintf("%s.%d.old", path, info.ModTime().Unix())); err != nil {
			return err
		}
		r = &record{Version: version, Chips: map[string][]entry{}}
	}
	change(r)
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'), 0o666)
}
