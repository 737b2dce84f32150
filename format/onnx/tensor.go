package onnx

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"hipdnn/internal/base/mapped"
	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// kind is one of ONNX's element types, by its number.
type kind int

const (
	kindFloat  kind = 1
	kindUint8  kind = 2
	kindUint16 kind = 4
	kindInt16  kind = 5
	kindInt32  kind = 6
	kindInt64  kind = 7
	kindBool   kind = 9
	kindDouble kind = 11
	kindUint32 kind = 12
	kindUint64 kind = 13
)

type kindInfo struct {
	held     tensor.Type // a wider one, where hipDNN lacks it; a uint64 is held as its bits
	bits     int
	unsigned bool
}

var kinds = map[kind]kindInfo{
	1: {tensor.F32, 32, false}, 2: {tensor.U8, 8, true}, 3: {tensor.I8, 8, false}, 4: {tensor.I32, 16, true},
	5: {tensor.I32, 16, false},
	6: {tensor.I32, 32, false}, 7: {tensor.I64, 64, false}, 9: {tensor.Bool, 8, true}, 10: {tensor.F16, 16, false},
	11: {tensor.F64, 64, false},
	12: {tensor.I64, 32, true}, 13: {tensor.I64, 64, true}, 16: {tensor.BF16, 16, false},
	17: {tensor.F8E4M3, 8, false}, 18: {tensor.F8E4M3FNUZ, 8, false}, 19: {tensor.F8E5M2, 8, false},
	20: {tensor.F8E5M2FNUZ, 8, false},
	21: {tensor.U8, 4, true}, 22: {tensor.I4, 4, false}, 23: {tensor.F4E2M1, 4, false}, 24: {tensor.F8E8M0, 8, false},
	25: {tensor.U8, 2, true}, 26: {tensor.I8, 2, false},
}

// unsupportedKinds describes some values of onnx.proto's TensorProto.DataType.
var unsupportedKinds = map[kind]string{
	0: "anything but a tensor", 8: "a tensor of strings", 14: "a complex tensor", 15: "a complex tensor",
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
		need(n >= 0, "the dims %v must not be negative", dims)
		room /= max(n, 1)
	}
	if len(dims) > maxRank || room == 0 {
		refuse(ops.ErrUnsupported, "a tensor may have at most %d dims and 2^40 elements, not %.100s",
			maxRank, fmt.Sprint(dims))
	}
	return num.Product(dims)
}

// ranked gives a scalar the one axis that graphs need.
func ranked(dims []int) []int {
	if len(dims) == 0 {
		return []int{1}
	}
	return slices.Clone(dims)
}

// array returns a tensor's elements, in the file's own memory unless they must be widened.
func (t *tensorProto) array(folder string) *tensor.Array {
	if t.data.Load() == nil {
		t.data.CompareAndSwap(nil, t.read(folder))
	}
	return t.data.Load()
}

func (t *tensorProto) read(folder string) *tensor.Array {
	info, count := t.kind.info(), checkDims(t.dims)
	size := num.CeilDiv(count*info.bits, 8)
	data := find(t.message, 9).bytes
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
		4: protowire.Fixed32Type, 5: protowire.VarintType, 7: protowire.VarintType, 10: protowire.Fixed64Type,
		11: protowire.VarintType,
	}
	for number, f := range fields(t.message) {
		if wire, holdsData := wires[number]; holdsData {
			f.each(wire, func(bits uint64) { data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+width] })
		}
	}
	return data
}

// outside returns external data. Neither its path nor a link may lead out of the folder.
func (t *tensorProto) outside(folder string, size int) []byte {
	location := t.external["location"]
	check := func(err error) {
		need(err == nil, "the data of %q must be a file within the model's folder: %v", t.name, err)
	}
	need(folder != "", "the data of %q is in the file %q; give the model by its path, so that its folder is known",
		t.name, location)
	root, err := os.OpenRoot(folder)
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
	data, err := mapped.Read(f)
	check(err)
	need(offset <= len(data) && length <= len(data)-offset, "%q holds %d bytes, but %q needs %d from %d on",
		location, len(data), t.name, length, offset)
	return data[offset:][:length]
}
