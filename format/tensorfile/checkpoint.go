package tensorfile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"hipdnn/tensor"
)

// These are the names in a folder that Hugging Face's libraries have saved.
const singleFile, shardIndex = "model.safetensors", "model.safetensors.index.json"

// Checkpoint is one or more safetensors files, from which tensors are read when they are asked for. Nothing is mapped
// or kept in memory. It may be read from several goroutines, and must be closed.
type Checkpoint struct {
	files  []*os.File
	shards map[string]shard // by the name of a tensor
}

type shard struct {
	*header
	file *os.File
}

// OpenCheckpoint reads the headers of a safetensors file, of the shards that an index in JSON lists, or of those in a
// folder with a model.safetensors or a model.safetensors.index.json.
func OpenCheckpoint(path string) (*Checkpoint, error) {
	paths, err := shardPaths(path)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{shards: map[string]shard{}}
	for _, path := range paths {
		if err := c.add(path); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

func shardPaths(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		paths, err := shardPaths(filepath.Join(path, shardIndex))
		if errors.Is(err, fs.ErrNotExist) {
			return []string{filepath.Join(path, singleFile)}, nil
		}
		return paths, err
	}
	if !strings.HasSuffix(path, ".json") {
		return []string{path}, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrFormat, path, err)
	} else if len(index.Files) == 0 {
		return nil, fmt.Errorf("%w: %s has no weight_map", ErrFormat, path)
	}
	paths := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	for i, name := range paths {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%w: %s lists %q, which is not within its folder", ErrFormat, path, name)
		}
		paths[i] = filepath.Join(filepath.Dir(path), name)
	}
	return paths, nil
}

func (c *Checkpoint) add(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%w: %s is not a regular file", ErrFormat, path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	c.files = append(c.files, file)
	h, err := readHeader(file, int(info.Size()))
	if err != nil {
		return fmt.Errorf("%w: %s: %w", ErrFormat, path, err)
	}
	for name := range h.entries {
		if c.Has(name) {
			return fmt.Errorf("%w: %s and %s both hold %q", ErrFormat, c.shards[name].file.Name(), path, name)
		}
		c.shards[name] = shard{h, file}
	}
	return nil
}

// Names lists the tensors, in alphabetical order.
func (c *Checkpoint) Names() []string { return slices.Sorted(maps.Keys(c.shards)) }

// Has reports whether there is a tensor of some name.
func (c *Checkpoint) Has(name string) bool { return c.shards[name].file != nil }

// Read returns a tensor, in memory of its own.
func (c *Checkpoint) Read(name string) (*tensor.Array, error) {
	if !c.Has(name) {
		return nil, fmt.Errorf("%w: the checkpoint has no tensor %q", fs.ErrNotExist, name)
	}
	s := c.shards[name]
	start, end := s.place(name)
	data := make([]byte, end-start)
	if _, err := s.file.ReadAt(data, int64(start)); err != nil {
		return nil, fmt.Errorf("%s: tensor %q: %w", s.file.Name(), name, err)
	}
	a, err := s.array(name, data)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrFormat, s.file.Name(), err)
	} else if a.Type == 0 {
		return nil, fmt.Errorf("%w: %s: tensor %q has the unknown type %q",
			ErrFormat, s.file.Name(), name, s.entries[name].Dtype)
	}
	return a, nil
}

// Close closes the files. Closing it again does nothing.
func (c *Checkpoint) Close() (err error) {
	for _, file := range c.files {
		err = errors.Join(err, file.Close())
	}
	c.files = nil
	return err
}
