// Package tensorfile reads and writes named arrays, as safetensors and as NumPy's .npy and .npz files.
//
// The Go libraries for these formats lack their narrow floats, so this package has its own code.
package tensorfile

import (
	"errors"
	"fmt"
	"slices"

	"hipdnn/internal/base/limit"
	"hipdnn/tensor"
)

// ErrFormat is the error for a file that cannot be read.
var ErrFormat = errors.New("bad tensor file")

// Unmarshal returns the arrays in a file of any of the three kinds, which may share its memory. That of a .npy file has
// the empty name. An array of an element type that package tensor lacks has its Type unset.
func Unmarshal(data []byte) (arrays map[string]*tensor.Array, err error) {
	kind := "safetensors"
	switch {
	case isZip(data):
		kind = ".npz"
		arrays, err = readNPZ(data)
	case IsNumPy(data):
		kind, arrays = ".npy", map[string]*tensor.Array{}
		arrays[""], err = readNPY(data)
	default:
		arrays, err = readSafetensors(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: not a valid %s file: %w", ErrFormat, kind, err)
	}
	return arrays, nil
}

// named returns the type that has a name, or 0.
func named(names map[tensor.Type]string, name string) tensor.Type {
	for t, other := range names {
		if other == name {
			return t
		}
	}
	return 0
}

func dense(a *tensor.Array) *tensor.Desc {
	return &tensor.Desc{Type: a.Type, Dims: a.Dims, Strides: tensor.Packed(a.Dims)}
}

func storable(a *tensor.Array) bool { return a != nil && a.Type.Valid() && a.Fits(dense(a)) == nil }

// checkSize returns an error unless an array's data is as long as its elements are in a file.
func checkSize(a *tensor.Array) error {
	if len(a.Dims) > 4*limit.Rank { // which is NumPy's most
		return fmt.Errorf("it has %d dims, and a graph takes at most %d", len(a.Dims), limit.Rank)
	}
	fits := slices.Contains(a.Dims, 0) == (len(a.Data) == 0)
	for i, room := 0, 2*len(a.Data); fits && i < len(a.Dims); i++ {
		room /= max(a.Dims[i], 1)
		fits = a.Dims[i] >= 0 && (room > 0 || len(a.Data) == 0)
	}
	if !fits || dense(a).DenseBytes() != len(a.Data) {
		return fmt.Errorf("it has %d bytes, which is not the size of %s", len(a.Data), tensor.Shape(a.Type, a.Dims))
	}
	return nil
}
