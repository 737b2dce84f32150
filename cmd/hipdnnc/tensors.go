package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hipdnn/format/tensorfile"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
)

// tensors is what some tensor files hold.
type tensors struct {
	arrays map[string]*tensor.Array
	numPy  map[string]bool // by name
	lone   *tensor.Array   // the only one, if it has no name but its file's
}

// splitSource takes apart NAME=FILE, unless that is a file's own name.
func splitSource(source string) (name, path string) {
	name, path, named := strings.Cut(source, "=")
	if _, err := os.Stat(source); err == nil || !named {
		return "", source
	}
	return name, path
}

// readTensors reads sources of the form FILE or NAME=FILE. Without a name, the array of a .npy file has the file's.
func readTensors(c *cobra.Command, sources ...string) (*tensors, error) {
	all := &tensors{arrays: map[string]*tensor.Array{}, numPy: map[string]bool{}}
	for _, source := range sources {
		given, path := splitSource(source)
		data, err := readFile(c, path)
		if err != nil {
			return nil, err
		}
		arrays, err := tensorfile.Unmarshal(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		} else if given != "" && len(arrays) != 1 {
			return nil, badUsage("%s holds %d tensors, and NAME=FILE takes a file of one", path, len(arrays))
		}
		for _, key := range slices.Sorted(maps.Keys(arrays)) {
			a, name := arrays[key], cmp.Or(given, key, baseName(path))
			if all.arrays[name] != nil {
				return nil, badUsage("%s: an earlier file holds tensor %q too", path, name)
			} else if len(a.Dims) == 0 {
				a.Dims = []int{1}
			}
			all.arrays[name], all.numPy[name] = a, tensorfile.IsNumPy(data)
			if len(sources) == 1 && len(arrays) == 1 && given+key == "" {
				all.lone = a
			}
		}
	}
	return all, nil
}

// inputs returns the arrays that a graph takes.
func (t *tensors) inputs(g *ops.Graph) (map[string]*tensor.Array, error) {
	if err := plan.RefuseFixed(g.FixedInputs, t.arrays); err != nil {
		return nil, err
	}
	ports := slices.DeleteFunc(g.Ports(), func(p ops.Port) bool {
		return p.Output || p.Constant != nil && t.arrays[p.Key] == nil
	})
	if len(g.Dims) > 0 {
		shown := t.arrays
		if len(ports) == 1 && t.lone != nil {
			shown = map[string]*tensor.Array{ports[0].Key: t.lone}
		}
		sized, err := g.For(shown)
		if err != nil {
			return nil, err
		}
		return t.inputs(sized)
	}
	inputs := map[string]*tensor.Array{}
	for _, p := range ports {
		a, numPy := t.arrays[p.Key], t.numPy[p.Key]
		if len(ports) == 1 && t.lone != nil {
			a, numPy = t.lone, true
		}
		var err error
		if numPy && a.Type != p.Type && a.Type == tensorfile.NumPyType(p.Type) {
			a, err = narrowed(a, p.Type)
		}
		if err == nil {
			err = a.Fits(&p.Desc)
		}
		inputs[p.Key] = a
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", p.Key, err)
		}
	}
	return inputs, nil
}

// narrowed converts an array to a type that has all of its values.
func narrowed(a *tensor.Array, to tensor.Type) (*tensor.Array, error) {
	narrow := tensor.NewArray(to, a.Dims...)
	for i := range a.Len() {
		v := a.At(i)
		narrow.Set(i, v)
		if narrow.At(i) != v && (!math.IsNaN(v) || !math.IsNaN(narrow.At(i))) {
			return nil, fmt.Errorf(
				"the data is %v, and its element %d, %v, is no value of the graph's %v; round it first",
				a.Type, i, v, to)
		}
	}
	return narrow, nil
}

// tensorWriter returns what makes the kind of file that a path's extension asks for.
func tensorWriter(path string, g *ops.Graph) (func(map[string]*tensor.Array) ([]byte, error), error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".npz":
		return tensorfile.MarshalNPZ, nil
	case ".npy":
		outputs := slices.DeleteFunc(g.Ports(), func(p ops.Port) bool { return !p.Output })
		if len(outputs) != 1 {
			return nil, badUsage(
				"a .npy file holds one tensor, and the graph has %d outputs; write .npz or .safetensors", len(outputs))
		}
		return func(arrays map[string]*tensor.Array) ([]byte, error) {
			return tensorfile.MarshalNPY(arrays[outputs[0].Key])
		}, nil
	}
	return tensorfile.Marshal, nil
}
