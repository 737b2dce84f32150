// Package tensor describes tensors and holds their data on the host.
//
// Both the compiler and the runtime use it, so it imports neither.
package tensor

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/x448/float16"
)

// Type is an element type. Its values are hipDNN's numbers.
type Type uint8

// The element types. The zero Type is unset.
const (
	F32        Type = 1
	F16        Type = 2
	BF16       Type = 3
	F64        Type = 4
	U8         Type = 5
	I32        Type = 6
	I8         Type = 7
	F8E4M3     Type = 8 // OCP's, as are the next five
	F8E5M2     Type = 9
	F8E8M0     Type = 10 // a power of two
	F4E2M1     Type = 11
	F6E2M3     Type = 12
	F6E3M2     Type = 13
	I4         Type = 14
	I64        Type = 15
	Bool       Type = 16
	F8E4M3FNUZ Type = 17 // gfx942's, with no infinity and no negative zero
	F8E5M2FNUZ Type = 18

	// These are ours, for the inputs and outputs of models. A graph only converts them: see [Type.Widened].
	I16 Type = 128
	U16 Type = 129
	U32 Type = 130
	U64 Type = 131
)

type typeInfo struct {
	name      string
	bits      int
	precision int // significand bits, with the hidden one; 0 for integers
	minExp    int // exponent of the least normal value
	lo, hi    float64
}

var types = [256]typeInfo{
	F32:        {"f32", 32, 24, -126, -math.MaxFloat32, math.MaxFloat32},
	F16:        {"f16", 16, 11, -14, -65504, 65504},
	BF16:       {"bf16", 16, 8, -126, -0x1.fep127, 0x1.fep127},
	F64:        {"f64", 64, 53, -1022, -math.MaxFloat64, math.MaxFloat64},
	U8:         {"u8", 8, 0, 0, 0, math.MaxUint8},
	I32:        {"i32", 32, 0, 0, math.MinInt32, math.MaxInt32},
	I8:         {"i8", 8, 0, 0, math.MinInt8, math.MaxInt8},
	F8E4M3:     {"f8e4m3", 8, 4, -6, -448, 448},
	F8E5M2:     {"f8e5m2", 8, 3, -14, -57344, 57344},
	F8E8M0:     {"f8e8m0", 8, 1, -127, 0x1p-127, 0x1p127},
	F4E2M1:     {"f4e2m1", 4, 2, 0, -6, 6},
	F6E2M3:     {"f6e2m3", 6, 4, 0, -7.5, 7.5},
	F6E3M2:     {"f6e3m2", 6, 3, -2, -28, 28},
	I4:         {"i4", 4, 0, 0, -8, 7},
	I64:        {"i64", 64, 0, 0, math.MinInt64, math.MaxInt64},
	Bool:       {"bool", 8, 0, 0, 0, 1},
	F8E4M3FNUZ: {"f8e4m3fnuz", 8, 4, -7, -240, 240},
	F8E5M2FNUZ: {"f8e5m2fnuz", 8, 3, -15, -57344, 57344},
	I16:        {"i16", 16, 0, 0, math.MinInt16, math.MaxInt16},
	U16:        {"u16", 16, 0, 0, 0, math.MaxUint16},
	U32:        {"u32", 32, 0, 0, 0, math.MaxUint32},
	U64:        {"u64", 64, 0, 0, 0, math.MaxUint64},
}

// ParseType is the inverse of [Type.String].
func ParseType(name string) (Type, error) {
	for t := range types {
		if name != "" && types[t].name == name {
			return Type(t), nil
		}
	}
	return 0, fmt.Errorf("unknown element type %q", name)
}

func (t Type) String() string {
	if !t.Valid() {
		return fmt.Sprintf("type(%d)", uint8(t))
	}
	return types[t].name
}

// Valid reports whether t is one of the types above.
func (t Type) Valid() bool { return types[t].bits > 0 }

// Size returns the bytes that one element takes in an [Array].
func (t Type) Size() int { return (types[t].bits + 7) / 8 }

// Bits returns the bits that one element takes in a buffer.
func (t Type) Bits() int { return types[t].bits }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return types[t].precision > 0 }

// IsHalf reports whether t is one of the two 16-bit floats.
func (t Type) IsHalf() bool { return t == F16 || t == BF16 }

// IsLong reports whether t is a 64-bit integer, of which a float64 cannot hold every value.
func (t Type) IsLong() bool { return t == I64 || t == U64 }

// Widened returns the type that a graph converts t to and from, if it does not compute in t itself, and otherwise t.
// Between U64 and I64 the bits stay as they are.
func (t Type) Widened() Type {
	switch t {
	case I16, U16:
		return I32
	case U32, U64:
		return I64
	default:
		return t
	}
}

// Limits returns the least and greatest finite values.
func (t Type) Limits() (lo, hi float64) { return types[t].lo, types[t].hi }

// Epsilon returns the largest relative error of rounding a normal value to t, or 0 for integers.
func (t Type) Epsilon() float64 {
	if !t.IsFloat() {
		return 0
	}
	return math.Float64frombits(uint64(1023-types[t].precision) << 52)
}

// MinNormal returns the least positive normal value of a floating-point type.
func (t Type) MinNormal() float64 { return math.Float64frombits(uint64(1023+types[t].minExp) << 52) }

// Round converts v to t. Floats round to nearest even. Integers truncate and saturate, and take
// NaN as 0. A boolean is true for anything but zero.
//
// Floats of 8 bits or fewer saturate too, and those without a NaN take it as 0. F8E8M0 rounds to f32 and then down.
func (t Type) Round(v float64) float64 {
	info := &types[t]
	switch {
	case t == F64:
		return v
	case t == F32:
		return float64(float32(v))
	case t == Bool:
		if v != 0 {
			return 1
		}
		return 0
	case !t.IsFloat():
		if math.IsNaN(v) {
			return 0
		}
		return math.Trunc(max(info.lo, min(v, info.hi))) + 0 // which has no sign
	case t.IsSmallFloat():
		return t.roundSmall(v)
	}
	v = info.nearest(v)
	if math.Abs(v) > info.hi {
		return math.Copysign(math.Inf(1), v)
	}
	return v
}

// nearest rounds to the type's precision, as if its range had no end.
func (info *typeInfo) nearest(v float64) float64 {
	exponent := max(int(math.Float64bits(v)>>52&0x7ff)-1023, info.minExp)
	ulp := math.Float64frombits(uint64(1023+exponent+1-info.precision) << 52)
	return math.RoundToEven(v/ulp) * ulp
}

// Encode rounds v and stores it, little-endian, at the start of b.
func (t Type) Encode(b []byte, v float64) {
	v = t.Round(v)
	switch t {
	case F64:
		binary.LittleEndian.PutUint64(b, math.Float64bits(v))
	case F32:
		binary.LittleEndian.PutUint32(b, math.Float32bits(float32(v)))
	case F16:
		binary.LittleEndian.PutUint16(b, float16.Fromfloat32(float32(v)).Bits())
	case BF16:
		binary.LittleEndian.PutUint16(b, uint16(math.Float32bits(float32(v))>>16))
	case I16, U16:
		binary.LittleEndian.PutUint16(b, uint16(int32(v)))
	case I32, U32:
		binary.LittleEndian.PutUint32(b, uint32(int64(v)))
	case U64:
		binary.LittleEndian.PutUint64(b, math.MaxUint64)
		if v < math.MaxUint64 {
			binary.LittleEndian.PutUint64(b, uint64(v))
		}
	case I64:
		binary.LittleEndian.PutUint64(b, math.MaxInt64)
		if v < math.MaxInt64 {
			binary.LittleEndian.PutUint64(b, uint64(int64(v)))
		}
	case U8, I8, I4, Bool:
		b[0] = byte(int(v))
	default:
		b[0] = t.encodeSmall(v)
	}
}

// Decode returns the element at the start of b.
func (t Type) Decode(b []byte) float64 {
	switch t {
	case F64:
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	case F32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	case F16:
		return float64(float16.Frombits(binary.LittleEndian.Uint16(b)).Float32())
	case BF16:
		return float64(math.Float32frombits(uint32(binary.LittleEndian.Uint16(b)) << 16))
	case I32:
		return float64(int32(binary.LittleEndian.Uint32(b)))
	case I8:
		return float64(int8(b[0]))
	case Bool:
		return float64(min(b[0], 1))
	case I4:
		return float64(int8(b[0]<<4) >> 4)
	case I64:
		return float64(int64(binary.LittleEndian.Uint64(b)))
	case U8:
		return float64(b[0])
	case I16:
		return float64(int16(binary.LittleEndian.Uint16(b)))
	case U16:
		return float64(binary.LittleEndian.Uint16(b))
	case U32:
		return float64(binary.LittleEndian.Uint32(b))
	case U64:
		return float64(binary.LittleEndian.Uint64(b))
	default:
		return t.decodeSmall(b[0])
	}
}

// Carrier returns the type in which a kernel takes a scalar by value: F32, I32, or I64 for the bits of any 64-bit type.
func (t Type) Carrier() Type {
	switch {
	case t.Size() == 8:
		return I64
	case t.IsFloat():
		return F32
	}
	return I32
}

// Carry returns the bits in which a kernel takes v by value.
func (t Type) Carry(v float64) uint64 {
	var bits [8]byte
	if t.Size() == 8 {
		t.Encode(bits[:], v)
	} else {
		t.Carrier().Encode(bits[:], t.Round(v))
	}
	return binary.LittleEndian.Uint64(bits[:])
}
