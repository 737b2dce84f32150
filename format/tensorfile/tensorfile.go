// Package tensorfile reads and writes named arrays in the safetensors format: the length of a JSON header, the header, and the data.
//
// The Go libraries for the format lack its types of 8 bits and fewer, so this package has its own code.
package tensorfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hipdnn/tensor"
)

// ErrFormat is the error for a file that cannot be read.
var ErrFormat = errors.New("not a valid safetensors file")

// The format has no 4-bit integer, so I4 is our own name.
var dtypes = map[tensor.Type]string{
	tensor.F32: "F32", tensor.F16: "F16", tensor.BF16: "BF16", tensor.F64: "F64",
	tensor.U8: "U8", tensor.I8: "I8", tensor.I32: "I32", tensor.I64: "I64", tensor.Bool: "BOOL", tensor.I4: "I4",
	tensor.F8E4M3: "F8_E4M3", tensor.F8E5M2: "F8_E5M2", tensor.F8E8M0: "F8_E8M0", tensor.F8E4M3FNUZ: "F8_E4M3FNUZ", tensor.F8E5M2FNUZ: "F8_E5M2FNUZ",
	tensor.F4E2M1: "F4", tensor.F6E2M3: "F6_E2M3", tensor.F6E3M2: "F6_E3M2",
}

const metadata = "__metadata__"

type entry struct {
	Dtype   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets []int  `json:"data_offsets"`
}

func dense(a *tensor.Array) *tensor.Desc {
	return &tensor.Desc{Type: a.Type, Dims: a.Dims, Strides: tensor.Packed(a.Dims)}
}

// holds reports whether an array's elements take the given number of bytes in a file.
func holds(a *tensor.Array, bytes int) bool {
	if slices.Contains(a.Dims, 0) {
		return bytes == 0
	}
	room := 2 * bytes
	for _, n := range a.Dims {
		if room /= n; n < 0 || room == 0 {
			return false
		}
	}
	return dense(a).DenseBytes() == bytes
}

// Unmarshal returns the arrays in a file, which may share its memory. An array of an element type that
// package tensor lacks has its Type unset.
func Unmarshal(data []byte) (map[string]*tensor.Array, error) {
	if len(data) < 8 || binary.LittleEndian.Uint64(data) > uint64(len(data)-8) {
		return nil, fmt.Errorf("%w: its %d bytes end within the header", ErrFormat, len(data))
	}
	end := 8 + binary.LittleEndian.Uint64(data)
	var header map[string]json.RawMessage
	if err := json.Unmarshal(data[8:end], &header); err != nil {
		return nil, fmt.Errorf("%w: the header: %w", ErrFormat, err)
	}
	delete(header, metadata)
	arrays, body, room := map[string]*tensor.Array{}, data[end:], len(data[end:])
	for _, name := range slices.Sorted(maps.Keys(header)) {
		var e entry
		if err := json.Unmarshal(header[name], &e); err != nil {
			return nil, fmt.Errorf("%w: tensor %q: %w", ErrFormat, name, err)
		}
		if len(e.Offsets) != 2 || e.Offsets[0] < 0 || e.Offsets[0] > e.Offsets[1] || e.Offsets[1] > len(body) || e.Offsets[1]-e.Offsets[0] > room {
			return nil, fmt.Errorf("%w: tensor %q needs a place of its own within the %d bytes of data, not %v", ErrFormat, name, len(body), e.Offsets)
		}
		a := &tensor.Array{Dims: e.Shape, Data: body[e.Offsets[0]:e.Offsets[1]]}
		for t, dtype := range dtypes {
			if dtype == e.Dtype {
				a.Type = t
			}
		}
		switch room -= len(a.Data); {
		case a.Type == 0:
		case !holds(a, len(a.Data)):
			return nil, fmt.Errorf("%w: tensor %q has %d bytes, which is not the size of %s", ErrFormat, name, len(a.Data), tensor.Shape(a.Type, a.Dims))
		case a.Type.Bits() < 8 && len(a.Data) > 0:
			a = dense(a).Gather(a.Data)
		}
		arrays[name] = a
	}
	return arrays, nil
}

// Marshal returns a file that holds the arrays.
func Marshal(arrays map[string]*tensor.Array) ([]byte, error) {
	for name, a := range arrays {
		if name == metadata || a == nil || !a.Type.Valid() || a.Fits(dense(a)) != nil {
			return nil, fmt.Errorf("tensor %q cannot be stored: it needs a type, data for its dims, and a name that safetensors does not reserve", name)
		}
	}
	names := slices.Sorted(maps.Keys(arrays))
	slices.SortStableFunc(names, func(a, b string) int { return arrays[b].Type.Size() - arrays[a].Type.Size() }) // which aligns each
	header, parts, end := map[string]entry{}, [][]byte{nil}, 0
	for _, name := range names {
		a := arrays[name]
		data := a.Data
		if a.Type.Bits() < 8 {
			data = make([]byte, dense(a).DenseBytes())
			dense(a).Scatter(data, a.Data)
		}
		header[name] = entry{dtypes[a.Type], append([]int{}, a.Dims...), []int{end, end + len(data)}}
		parts, end = append(parts, data), end+len(data)
	}
	text, err := json.Marshal(header)
	text = append(text, strings.Repeat(" ", -len(text)&7)...)
	parts[0] = append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	return slices.Concat(parts...), err
}
