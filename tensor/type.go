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
	F32  Type = 1
	F16  Type = 2
	BF16 Type = 3
	F64  Type = 4
	U8   Type = 5
	I32  Type = 6
	I8   Type = 7
	Bool Type = 16
)

type typeInfo struct {
	name      string
	size      int
	precision int // significand bits, with the hidden one; 0 for integers
	minExp    int // exponent of the least normal value
	lo, hi    float64
}

var types = [256]typeInfo{
	F32:  {"f32", 4, 24, -126, -math.MaxFloat32, math.MaxFloat32},
	F16:  {"f16", 2, 11, -14, -65504, 65504},
	BF16: {"bf16", 2, 8, -126, -0x1.fep127, 0x1.fep127},
	F64:  {"f64", 8, 53, -1022, -math.MaxFloat64, math.MaxFloat64},
	U8:   {"u8", 1, 0, 0, 0, math.MaxUint8},
	I32:  {"i32", 4, 0, 0, math.MinInt32, math.MaxInt32},
	I8:   {"i8", 1, 0, 0, math.MinInt8, math.MaxInt8},
	Bool: {"bool", 1, 0, 0, 0, 1},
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
func (t Type) Valid() bool { return types[t].size > 0 }

// Size returns the bytes in one element.
func (t Type) Size() int { return types[t].size }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return types[t].precision > 0 }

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
		return float64(int64(max(info.lo, min(v, info.hi))))
	}
	exponent := max(int(math.Float64bits(v)>>52&0x7ff)-1023, info.minExp)
	ulp := math.Float64frombits(uint64(1023+exponent+1-info.precision) << 52)
	if v = math.RoundToEven(v/ulp) * ulp; math.Abs(v) > info.hi {
		return math.Copysign(math.Inf(1), v)
	}
	return v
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
	case I32:
		binary.LittleEndian.PutUint32(b, uint32(int32(v)))
	default:
		b[0] = byte(int(v))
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
	default:
		return float64(b[0])
	}
}
