package onnx

import (
	"encoding/binary"
	"os"
	"slices"
	"strconv"

	"hipdnn/internal/graph/compose"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"hipdnn/internal/base/num"
	"hipdnn/internal/base/onnxfield"
	"hipdnn/tensor"
)

// array returns a tensor's elements, in the file's own memory unless they must be widened.
func (t *tensorProto) array(folder folder) *tensor.Array {
	if t.data.Load() == nil {
		t.data.CompareAndSwap(nil, t.read(folder))
	}
	return t.data.Load()
}

func (t *tensorProto) read(folder folder) *tensor.Array {
	info, count := t.kind.Info(), compose.CheckDims(t.dims)
	size := num.CeilDiv(count*info.Bits, 8)
	data := find(t.message, onnxfield.TensorRawData).bytes
	if t.external != nil {
		data = t.outside(folder, size)
	} else if data == nil {
		data = t.listed(max(info.Bits/8, 1))
	}
	compose.Need(len(data) == size, "the tensor %q has %d bytes, but its type and its dims %v need %d",
		t.name, len(data), t.dims, size)
	if info.Bits == 8*info.Held.Size() {
		return &tensor.Array{Type: info.Held, Dims: compose.Ranked(t.dims), Data: slices.Clip(data)}
	}
	a, width := tensor.NewArray(info.Held, compose.Ranked(t.dims)...), info.Held.Size()
	for i := range count {
		var word [8]byte
		copy(word[:], data[i*info.Bits/8:])
		// Shifting an element to the top of a word and back drops its neighbours, and can extend its sign.
		top := binary.LittleEndian.Uint64(word[:]) >> (i * info.Bits % 8) << (64 - info.Bits)
		bits := top >> (64 - info.Bits)
		if !info.Unsigned && !info.Held.IsFloat() {
			bits = uint64(int64(top) >> (64 - info.Bits))
		}
		binary.LittleEndian.PutUint64(word[:], bits)
		copy(a.Data[i*width:], word[:width])
	}
	return a
}

// listed returns the low bytes of each number in a tensor's typed lists.
func (t *tensorProto) listed(width int) (data []byte) {
	wires := map[protowire.Number]protowire.Type{
		onnxfield.TensorFloatData:  protowire.Fixed32Type,
		onnxfield.TensorInt32Data:  protowire.VarintType,
		onnxfield.TensorInt64Data:  protowire.VarintType,
		onnxfield.TensorDoubleData: protowire.Fixed64Type,
		onnxfield.TensorUint64Data: protowire.VarintType,
	}
	for number, f := range fields(t.message) {
		if wire, holdsData := wires[number]; holdsData {
			f.each(wire, func(bits uint64) { data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+width] })
		}
	}
	return data
}

// outside returns external data. Neither its path nor a link may lead out of the folder.
func (t *tensorProto) outside(folder folder, size int) []byte {
	location := t.external["location"]
	check := func(err error) {
		compose.Need(err == nil, "the data of %q must be a file within the model's folder: %v", t.name, err)
	}
	compose.Need(folder.path != "",
		"the data of %q is in the file %q; give the model by its path, so that its folder is known",
		t.name, location)
	root, err := os.OpenRoot(folder.path)
	check(err)
	defer root.Close()
	f, err := root.OpenFile(location, os.O_RDONLY|unix.O_NONBLOCK, 0) // a pipe would block
	check(err)
	defer f.Close()
	info, err := f.Stat()
	check(err)
	compose.Need(info.Mode().IsRegular(), "the data of %q must be in an ordinary file, which %q is not", t.name,
		location)
	number := func(key string, otherwise int) int {
		if t.external[key] == "" {
			return otherwise
		}
		n, err := strconv.Atoi(t.external[key])
		compose.Need(err == nil && n >= 0, "the %s of %q is %q, not a count of bytes", key, t.name, t.external[key])
		return n
	}
	offset, length := number("offset", 0), number("length", size)
	data, err := folder.files.Read(f)
	check(err)
	compose.Need(offset <= len(data) && length <= len(data)-offset, "%q holds %d bytes, but %q needs %d from %d on",
		location, len(data), t.name, length, offset)
	return data[offset:][:length]
}
