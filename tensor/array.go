package tensor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"golang.org/x/exp/constraints"

	"hipdnn/internal/base/num"
)

// Array is a tensor's data on the host, little-endian and in row-major order of its dims.
// An element narrower than a byte takes a whole one.
type Array struct {
	Type Type
	Dims []int
	Data []byte
}

// Number is a Go type that converts to and from elements.
type Number interface {
	constraints.Integer | constraints.Float
}

// NewArray returns an array of zeros.
func NewArray(t Type, dims ...int) *Array {
	return &Array{Type: t, Dims: slices.Clone(dims), Data: make([]byte, num.Product(dims)*t.Size())}
}

// From returns an array of values rounded to t. With no dims given, it has one axis.
func From[T Number](t Type, values []T, dims ...int) *Array {
	a, exact := NewArray(t, len(values)), isLong[T]()
	if len(dims) > 0 {
		a.Dims = slices.Clone(dims)
	}
	for i := range a.Len() {
		if exact && (t == I64 && (values[i] < 0 || int64(values[i]) >= 0) || t == U64 && values[i] >= 0) {
			a.SetInteger(i, int64(values[i]))
		} else {
			a.Set(i, float64(values[i]))
		}
	}
	return a
}

// Values returns an array's elements as Go numbers.
func Values[T Number](a *Array) []T {
	values, exact := make([]T, a.Len()), a.Type.IsLong() && isLong[T]()
	for i := range values {
		if exact {
			values[i] = T(a.Integer(i))
		} else {
			values[i] = T(a.At(i))
		}
	}
	return values
}

// isLong reports whether T has values that a float64 would round.
func isLong[T Number]() bool {
	kind := reflect.TypeFor[T]().Kind()
	return kind == reflect.Int64 || kind == reflect.Int || kind == reflect.Uint64 || kind == reflect.Uint
}

// Len returns the number of elements that Data holds.
func (a *Array) Len() int { return len(a.Data) / max(a.Type.Size(), 1) }

// At returns element i.
func (a *Array) At(i int) float64 { return a.Type.Decode(a.Data[i*a.Type.Size():]) }

// Set rounds v and stores it as element i.
func (a *Array) Set(i int, v float64) { a.Type.Encode(a.Data[i*a.Type.Size():], v) }

// Integer returns element i of an array of integers, exactly. Of a U64 it returns the bits.
func (a *Array) Integer(i int) int64 {
	if a.Type.IsLong() {
		return int64(binary.LittleEndian.Uint64(a.Data[8*i:]))
	}
	return int64(a.At(i))
}

// SetInteger is the inverse of [Array.Integer].
func (a *Array) SetInteger(i int, v int64) {
	if a.Type.IsLong() {
		binary.LittleEndian.PutUint64(a.Data[8*i:], uint64(v))
	} else {
		a.Set(i, float64(v))
	}
}

// ErrIndex is the error for data that indexes an axis beyond its ends, where a graph forbids that.
var ErrIndex = errors.New("index out of range")

// IndexError returns an [ErrIndex] that names the index, and the range that an axis of some length allows.
func IndexError(index int64, length int) error {
	return fmt.Errorf("%w: %d is not within [%d, %d]", ErrIndex, index, -length, length-1)
}

// Converted returns a copy with each element rounded to another type, by way of a float64.
func (a *Array) Converted(t Type) *Array {
	out := NewArray(t, a.Dims...)
	for i := range a.Len() {
		out.Set(i, a.At(i))
	}
	return out
}

// StartError returns an [ErrIndex] for an update that does not fit where it is to start. So many starts would do.
func StartError(start int64, starts int) error {
	return fmt.Errorf("%w: the update has no room from %d on; it can start within [0, %d]", ErrIndex, start, starts-1)
}

// Fits returns an error unless the array has the type and dims of d.
func (a *Array) Fits(d *Desc) error {
	want := Shape(d.Type, d.Dims)
	switch {
	case a == nil:
		return fmt.Errorf("no data is given; supply %s", want)
	case a.Type != d.Type || !slices.Equal(a.Dims, d.Dims):
		return fmt.Errorf("the data is %s, but the graph needs %s", Shape(a.Type, a.Dims), want)
	case len(a.Data) != d.Elements()*d.Type.Size():
		return fmt.Errorf("the data holds %d elements, but %s needs %d", a.Len(), want, d.Elements())
	}
	return nil
}
