package tensorfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"hipdnn/internal/base/limit"
	"hipdnn/tensor"
)

// The format has no 4-bit integer. I4 is our own name, which the metadata and files from earlier releases use.
var dtypes = map[tensor.Type]string{
	tensor.F32: "F32", tensor.F16: "F16", tensor.BF16: "BF16", tensor.F64: "F64",
	tensor.U8: "U8", tensor.I8: "I8", tensor.I32: "I32", tensor.I64: "I64", tensor.Bool: "BOOL", tensor.I4: "I4",
	tensor.I16: "I16", tensor.U16: "U16", tensor.U32: "U32", tensor.U64: "U64",
	tensor.F8E4M3: "F8_E4M3", tensor.F8E5M2: "F8_E5M2", tensor.F8E8M0: "F8_E8M0", tensor.F8E4M3FNUZ: "F8_E4M3FNUZ",
	tensor.F8E5M2FNUZ: "F8_E5M2FNUZ",
	tensor.F4E2M1:     "F4", tensor.F6E2M3: "F6_E2M3", tensor.F6E3M2: "F6_E3M2",
}

const (
	metadata = "__metadata__"
	// In the metadata, this and a tensor's name give the type that the tensor had before it was widened.
	narrowTypeKey = "hipdnn_go.dtype."
)

// storedType returns the type in which other readers of the format accept an array. They know no 4-bit integer, and
// refuse floats that end inside a byte.
func storedType(a *tensor.Array) tensor.Type {
	switch {
	case a.Type == tensor.I4:
		return tensor.I8
	case a.Len()*a.Type.Bits()%8 != 0:
		return tensor.F32
	}
	return a.Type
}

// narrowed undoes the widening of an array, unless another program has since given it values that do not fit.
func narrowed(a *tensor.Array, dtype string) *tensor.Array {
	t := named(dtypes, dtype)
	if t == 0 || t.Bits() >= 8 {
		return a
	}
	if narrow := a.Converted(t); slices.Equal(narrow.Converted(a.Type).Data, a.Data) {
		return narrow
	}
	return a
}

type entry struct {
	Dtype   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets []int  `json:"data_offsets"`
}

// header says where in a safetensors file each tensor lies.
type header struct {
	entries   map[string]entry
	notes     map[string]string
	dataStart int
}

// readHeader reads the length of a JSON header, and then that, from a file of some size.
func readHeader(file io.ReaderAt, size int) (*header, error) {
	var length [8]byte
	if _, err := file.ReadAt(length[:], 0); err != nil ||
		binary.LittleEndian.Uint64(length[:]) > uint64(size-len(length)) {
		return nil, fmt.Errorf("its %d bytes end within the header", size)
	}
	textBytes := int(binary.LittleEndian.Uint64(length[:]))
	if textBytes > limit.HeaderBytes {
		return nil, fmt.Errorf("its header has %d bytes, and may have at most %d", textBytes, limit.HeaderBytes)
	}
	var values map[string]jsontext.Value
	text := io.NewSectionReader(file, int64(len(length)), int64(textBytes))
	if err := json.UnmarshalRead(text, &values); err != nil { // which refuses a name that is given twice
		return nil, fmt.Errorf("the header: %w", err)
	}
	h := &header{entries: map[string]entry{}, dataStart: len(length) + textBytes}
	_ = json.Unmarshal(values[metadata], &h.notes) // most files have none, and other programs' notes do not matter
	delete(values, metadata)
	dataBytes := size - h.dataStart
	room := dataBytes
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var e entry
		if err := json.Unmarshal(values[name], &e); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		if len(e.Offsets) != 2 || e.Offsets[0] < 0 || e.Offsets[0] > e.Offsets[1] || e.Offsets[1] > dataBytes ||
			e.Offsets[1]-e.Offsets[0] > room {
			return nil, fmt.Errorf("tensor %q needs a place of its own within the %d bytes of data, not %.60s",
				name, dataBytes, fmt.Sprint(e.Offsets))
		}
		h.entries[name], room = e, room-(e.Offsets[1]-e.Offsets[0])
	}
	return h, nil
}

// place returns where in the file a tensor's bytes start and end.
func (h *header) place(name string) (start, end int) {
	offsets := h.entries[name].Offsets
	return h.dataStart + offsets[0], h.dataStart + offsets[1]
}

// array returns a tensor, given its bytes.
func (h *header) array(name string, data []byte) (*tensor.Array, error) {
	e := h.entries[name]
	a := &tensor.Array{Type: named(dtypes, e.Dtype), Dims: slices.Clone(e.Shape), Data: data}
	if a.Type == 0 {
		return a, nil
	}
	if err := checkSize(a); err != nil {
		return nil, fmt.Errorf("tensor %q: %w", name, err)
	}
	if a.Type.Bits() < 8 && len(a.Data) > 0 {
		a = dense(a).Gather(a.Data)
	}
	return narrowed(a, h.notes[narrowTypeKey+name]), nil
}

func readSafetensors(data []byte) (map[string]*tensor.Array, error) {
	h, err := readHeader(bytes.NewReader(data), len(data))
	if err != nil {
		return nil, err
	}
	arrays := map[string]*tensor.Array{}
	for _, name := range slices.Sorted(maps.Keys(h.entries)) {
		start, end := h.place(name)
		if arrays[name], err = h.array(name, data[start:end]); err != nil {
			return nil, err
		}
	}
	return arrays, nil
}

// Marshal returns a safetensors file that holds the arrays.
func Marshal(arrays map[string]*tensor.Array) ([]byte, error) {
	arrays, notes := maps.Clone(arrays), map[string]string{}
	for name, a := range arrays {
		if name == metadata || !storable(a) {
			return nil, fmt.Errorf(
				"tensor %q cannot be stored: it needs a type, data for its dims, and a name that safetensors does "+
					"not reserve", name)
		}
		if wide := storedType(a); wide != a.Type {
			arrays[name], notes[narrowTypeKey+name] = a.Converted(wide), dtypes[a.Type]
		}
	}
	names := slices.Sorted(maps.Keys(arrays))
	// Putting the widest types first keeps every array aligned.
	slices.SortStableFunc(names, func(a, b string) int { return arrays[b].Type.Size() - arrays[a].Type.Size() })
	header, parts, end := map[string]any{}, [][]byte{nil}, 0
	if len(notes) > 0 {
		header[metadata] = notes
	}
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
	text, err := json.Marshal(header, json.Deterministic(true))
	text = append(text, strings.Repeat(" ", -len(text)&7)...)
	parts[0] = append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	return slices.Concat(parts...), err
}
