package compose

import (
	"fmt"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// Kind is an element type of a model.
type Kind int

// The kinds have the numbers of onnx.proto's TensorProto.DataType.
const (
	Undefined Kind = iota
	Float
	Uint8
	Int8
	Uint16
	Int16
	Int32
	Int64
	String
	Bool
	Float16
	Double
	Uint32
	Uint64
	Complex64
	Complex128
	BFloat16
	Float8E4M3
	Float8E4M3FNUZ
	Float8E5M2
	Float8E5M2FNUZ
	Uint4
	Int4
	Float4E2M1
	Float8E8M0
	Uint2
	Int2
)

// KindInfo says how the elements of a kind are stored.
type KindInfo struct {
	Held     tensor.Type // a wider one, where hipDNN lacks it; a uint64 is held as its bits
	Bits     int
	Unsigned bool
}

var kinds = map[Kind]KindInfo{
	Float:          {Held: tensor.F32, Bits: 32},
	Uint8:          {Held: tensor.U8, Bits: 8, Unsigned: true},
	Int8:           {Held: tensor.I8, Bits: 8},
	Uint16:         {Held: tensor.I32, Bits: 16, Unsigned: true},
	Int16:          {Held: tensor.I32, Bits: 16},
	Int32:          {Held: tensor.I32, Bits: 32},
	Int64:          {Held: tensor.I64, Bits: 64},
	Bool:           {Held: tensor.Bool, Bits: 8, Unsigned: true},
	Float16:        {Held: tensor.F16, Bits: 16},
	Double:         {Held: tensor.F64, Bits: 64},
	Uint32:         {Held: tensor.I64, Bits: 32, Unsigned: true},
	Uint64:         {Held: tensor.I64, Bits: 64, Unsigned: true},
	BFloat16:       {Held: tensor.BF16, Bits: 16},
	Float8E4M3:     {Held: tensor.F8E4M3, Bits: 8},
	Float8E4M3FNUZ: {Held: tensor.F8E4M3FNUZ, Bits: 8},
	Float8E5M2:     {Held: tensor.F8E5M2, Bits: 8},
	Float8E5M2FNUZ: {Held: tensor.F8E5M2FNUZ, Bits: 8},
	Uint4:          {Held: tensor.U8, Bits: 4, Unsigned: true},
	Int4:           {Held: tensor.I4, Bits: 4},
	Float4E2M1:     {Held: tensor.F4E2M1, Bits: 4},
	Float8E8M0:     {Held: tensor.F8E8M0, Bits: 8},
	Uint2:          {Held: tensor.U8, Bits: 2, Unsigned: true},
	Int2:           {Held: tensor.I8, Bits: 2},
}

var unsupportedKinds = map[Kind]string{
	Undefined:  "anything but a tensor",
	String:     "a tensor of strings",
	Complex64:  "a complex tensor",
	Complex128: "a complex tensor",
}

// Info describes the kind, or refuses one that no tensor can hold.
func (k Kind) Info() KindInfo {
	info, known := kinds[k]
	if !known {
		name := unsupportedKinds[k]
		if name == "" {
			name = fmt.Sprint("the element type ", int(k))
		}
		Refuse(ops.ErrUnsupported, "%s", name)
	}
	return info
}

// PortType returns the type in which a model takes and gives tensors of the kind.
func (k Kind) PortType() tensor.Type {
	switch k {
	case Uint16:
		return tensor.U16
	case Int16:
		return tensor.I16
	case Uint32:
		return tensor.U32
	case Uint64:
		return tensor.U64
	}
	return k.Info().Held
}

// Limits returns the range of an integer kind.
func (i KindInfo) Limits() (lo, hi float64) {
	half := float64(uint64(1) << (i.Bits - 1))
	if i.Unsigned {
		return 0, 2*half - 1
	}
	return -half, half - 1
}
