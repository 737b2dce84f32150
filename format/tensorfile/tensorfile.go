// Package tensorfile reads and writes named arrays in the safetensors format.
package tensorfile

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/nlpodyssey/safetensors"

	"hipdnn/tensor"
)

// ErrFormat is the error for a file that cannot be read.
var ErrFormat = errors.New("not a valid safetensors file")

var dtypes = map[tensor.Type]safetensors.DType{
	tensor.F32: safetensors.F32, tensor.F16: safetensors.F16, tensor.BF16: safetensors.BF16, tensor.F64: safetensors.F64,
	tensor.U8: safetensors.U8, tensor.I8: safetensors.I8, tensor.I32: safetensors.I32, tensor.Bool: safetensors.BOOL,
}

// Unmarshal returns the arrays in a file, which share its memory. An array of an element type that
// package tensor lacks has its Type unset.
func Unmarshal(data []byte) (arrays map[string]*tensor.Array, err error) {
	defer func() {
		if r := recover(); r != nil { // the library trusts some of the header
			arrays, err = nil, fmt.Errorf("%w: %v", ErrFormat, r)
		}
	}()
	file, err := safetensors.Deserialize(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrFormat, err)
	}
	arrays = map[string]*tensor.Array{}
	for _, named := range file.Tensors() {
		a := &tensor.Array{Data: named.TensorView.Data()}
		for t, dtype := range dtypes {
			if dtype == named.TensorView.DType() {
				a.Type = t
			}
		}
		for _, n := range named.TensorView.Shape() {
			a.Dims = append(a.Dims, int(min(n, math.MaxInt64)))
		}
		arrays[named.Name] = a
	}
	return arrays, nil
}

// Marshal returns a file that holds the arrays.
func Marshal(arrays map[string]*tensor.Array) ([]byte, error) {
	views := map[string]safetensors.TensorView{}
	for name, a := range arrays {
		if name == "__metadata__" || a == nil || !a.Type.Valid() {
			return nil, fmt.Errorf("tensor %q cannot be stored: it needs a type, and a name that safetensors does not reserve", name)
		}
		shape := make([]uint64, len(a.Dims))
		for i, n := range a.Dims {
			shape[i] = uint64(n)
		}
		view, err := safetensors.NewTensorView(dtypes[a.Type], shape, a.Data)
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		views[name] = view
	}
	var out bytes.Buffer
	err := safetensors.SerializeToWriter(views, nil, &out)
	return out.Bytes(), err
}
