package onnx

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"hipdnn/internal/base/num"
	"hipdnn/internal/base/onnxfield"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// kind is one of ONNX's element types, by its number.
type kind int

// The values of onnx.proto's TensorProto.DataType.
const (
	kindUndefined kind = iota
	kindFloat
	kindUint8
	kindInt8
	kindUint16
	kindInt16
	kindInt32
	kindInt64
	kindString
	kindBool
	kindFloat16
	kindDouble
	kindUint32
	kindUint64
	kindComplex64
	kindComplex128
	kindBFloat16
	kindFloat8E4M3
	kindFloat8E4M3FNUZ
	kindFloat8E5M2
	kindFloat8E5M2FNUZ
	kindUint4
	kindInt4
	kindFloat4E2M1
	kindFloat8E8M0
	kindUint2
	kindInt2
)

type kindInfo struct {
	held     tensor.Type // a wider one, where hipDNN lacks it; a uint64 is held as its bits
	bits     int
	unsigned bool
}

var kinds = map[kind]kindInfo{
	kindFloat:          {held: tensor.F32, bits: 32},
	kindUint8:          {held: tensor.U8, bits: 8, unsigned: true},
	kindInt8:           {held: tensor.I8, bits: 8},
	kindUint16:         {held: tensor.I32, bits: 16, unsigned: true},
	kindInt16:          {held: tensor.I32, bits: 16},
	kindInt32:          {held: tensor.I32, bits: 32},
	kindInt64:          {held: tensor.I64, bits: 64},
	kindBool:           {held: tensor.Bool, bits: 8, unsigned: true},
	kindFloat16:        {held: tensor.F16, bits: 16},
	kindDouble:         {held: tensor.F64, bits: 64},
	kindUint32:         {held: tensor.I64, bits: 32, unsigned: true},
	kindUint64:         {held: tensor.I64, bits: 64, unsigned: true},
	kindBFloat16:       {held: tensor.BF16, bits: 16},
	kindFloat8E4M3:     {held: tensor.F8E4M3, bits: 8},
	kindFloat8E4M3FNUZ: {held: tensor.F8E4M3FNUZ, bits: 8},
	kindFloat8E5M2:     {held: tensor.F8E5M2, bits: 8},
	kindFloat8E5M2FNUZ: {held: tensor.F8E5M2FNUZ, bits: 8},
	kindUint4:          {held: tensor.U8, bits: 4, unsigned: true},
	kindInt4:           {held: tensor.I4, bits: 4},
	kindFloat4E2M1:     {held: tensor.F4E2M1, bits: 4},
	kindFloat8E8M0:     {held: tensor.F8E8M0, bits: 8},
	kindUint2:          {held: tensor.U8, bits: 2, unsigned: true},
	kindInt2:           {held: tensor.I8, bits: 2},
}

var unsupportedKinds = map[kind]string{
	kindUndefined:  "anything but a tensor",
	kindString:     "a tensor of strings",
	kindComplex64:  "a complex tensor",
	kindComplex128: "a complex tensor",
}

func (k kind) info() kindInfo {
	info, known := kinds[k]
	if !known {
		name := unsupportedKinds[k]
		if name == "" {
			name = fmt.Sprint("the element type ", int(k))
		}
		refuse(ops.ErrUnsupported, "%s", name)
	}
	return info
}

// portType returns the type in which a model takes and gives tensors of the kind.
func (k kind) portType() tensor.Type {
	switch k {
	case kindUint16:
		return tensor.U16
	case kindInt16:
		return tensor.I16
	case kindUint32:
		return tensor.U32
	case kindUint64:
		return tensor.U64
	}
	return k.info().held
}

// limits returns the range of an integer kind.
func (i kindInfo) limits() (lo, hi float64) {
	half := float64(uint64(1) << (i.bits - 1))
	if i.unsigned {
		return 0, 2*half - 1
	}
	return -half, half - 1
}

// checkDims returns the number of elements.
func checkDims(dims []int) int {
	room := maxSize
	for _, n := range dims {
		need(atMost(0, n), "the dims %v must not be negative", dims)
		room /= max(dim.Most(n), 1)
	}
	if len(dims) > maxRank || room == 0 {
		refuse(ops.ErrUnsupported, "a tensor may have at most %d dims and 2^40 elements, not %.100s",
			maxRank, fmt.Sprint(dim.Exprs(dims)))
	}
	return dim.Product(dims...)
}

// ranked gives a scalar the one axis that graphs need.
func ranked(dims []int) []int {
	if len(dims) == 0 {
		return []int{1}
	}
	return slices.Clone(dims)
}

// array returns a tensor's elements, in the file's own memory unless they must be widened.
func (t *tensorProto) array(folder folder) *tensor.Array {
	if t.data.Load() == nil {
		t.data.CompareAndSwap(nil, t.read(folder))
	}
	return t.data.Load()
}

func (t *tensorProto) read(folder folder) *tensor.Array {
	info, count := t.kind.info(), checkDims(t.dims)
	size := num.CeilDiv(count*info.bits, 8)
	data := find(t.message, onnxfield.TensorRawData).bytes
	if t.external != nil {
		data = t.outside(folder, size)
	} else if data == nil {
		data = t.listed(max(info.bits/8, 1))
	}
	need(len(data) == size, "the tensor %q has %d bytes, but its type and its dims %v need %d",
		t.name, len(data), t.dims, size)
	if info.bits == 8*info.held.Size() {
		return &tensor.Array{Type: info.held, Dims: ranked(t.dims), Data: slices.Clip(data)}
	}
	a, width := tensor.NewArray(info.held, ranked(t.dims)...), info.held.Size()
	for i := range count {
		var word [8]byte
		copy(word[:], data[i*info.bits/8:])
		// Shifting an element to the top of a word and back drops its neighbours, and can extend its sign.
		top := binary.LittleEndian.Uint64(word[:]) >> (i * info.bits % 8) << (64 - info.bits)
		bits := top >> (64 - info.bits)
		if !info.unsigned && !info.held.IsFloat() {
			bits = uint64(int64(top) >> (64 - info.bits))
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
		need(err == nil, "the data of %q must be a file within the model's folder: %v", t.name, err)
	}
	need(folder.path != "", "the data of %q is in the file %q; give the model by its path, so that its folder is known",
		t.name, location)
	root, err := os.OpenRoot(folder.path)
	check(err)
	defer root.Close()
	f, err := root.OpenFile(location, os.O_RDONLY|unix.O_NONBLOCK, 0) // a pipe would block
	check(err)
	defer f.Close()
	info, err := f.Stat()
	check(err)
	need(info.Mode().IsRegular(), "the data of %q must be in an ordinary file, which %q is not", t.name, location)
	number := func(key string, otherwise int) int {
		if t.external[key] == "" {
			return otherwise
		}
		n, err := strconv.Atoi(t.external[key])
		need(err == nil && n >= 0, "the %s of %q is %q, not a count of bytes", key, t.name, t.external[key])
		return n
	}
	offset, length := number("offset", 0), number("length", size)
	data, err := folder.files.Read(f)
	check(err)
	need(offset <= len(data) && length <= len(data)-offset, "%q holds %d bytes, but %q needs %d from %d on",
		location, len(data), t.name, length, offset)
	return data[offset:][:length]
}
