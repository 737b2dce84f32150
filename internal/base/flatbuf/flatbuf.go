// Package flatbuf reads and writes FlatBuffers tables by field number, with no generated code. Unlike the
// library that it is built on, it checks what it reads.
package flatbuf

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	flatbuffers "github.com/google/flatbuffers/go"
)

// Offset is an object that has been written.
type Offset = flatbuffers.UOffsetT

// Sizes in bytes.
const (
	intBytes, longBytes = flatbuffers.SizeInt32, flatbuffers.SizeInt64
	offsetBytes         = flatbuffers.SizeUOffsetT
	// A vtable has a slot for its own size, one for the table's, and then one for each field.
	slotBytes         = flatbuffers.SizeVOffsetT
	vtableHeaderBytes = flatbuffers.VtableMetadataFields * slotBytes
)

// maxReads is how many times a buffer's size may be read from it.
const maxReads = 16

// HasIdentifier reports whether a file identifier follows the offset of the root table.
func HasIdentifier(data []byte, identifier string) bool {
	return len(data) >= offsetBytes && bytes.HasPrefix(data[offsetBytes:], []byte(identifier))
}

// Builder writes a buffer, children before their parents.
type Builder struct{ *flatbuffers.Builder }

// NewBuilder returns an empty builder.
func NewBuilder() Builder { return Builder{flatbuffers.NewBuilder(0)} }

// Table writes a table whose fields are numbered from 0 in order. Each is an int or int64 (a long), an int32, a uint8,
// a float64, a bool, a string, a []byte, an []int, an []int32, an Offset, an []Offset of tables, or nil to leave it
// out. Scalars that are zero are left out too, unless they are given by pointer, as an *int, a *float32 or a *bool.
func (b Builder) Table(fields ...any) Offset {
	children := make([]Offset, len(fields))
	for i, field := range fields {
		switch v := field.(type) {
		case string:
			children[i] = b.CreateString(v)
		case []byte:
			children[i] = b.CreateByteVector(v)
		case Offset:
			children[i] = v
		case []Offset:
			children[i] = b.CreateVectorOfTables(v)
		case []int:
			b.StartVector(longBytes, len(v), longBytes)
			for _, n := range slices.Backward(v) {
				b.PrependInt64(int64(n))
			}
			children[i] = b.EndVector(len(v))
		case []int32:
			b.StartVector(intBytes, len(v), intBytes)
			for _, n := range slices.Backward(v) {
				b.PrependInt32(n)
			}
			children[i] = b.EndVector(len(v))
		}
	}
	b.StartObject(len(fields))
	for i, field := range fields {
		switch v := field.(type) {
		case int:
			b.PrependInt64Slot(i, int64(v), 0)
		case int64:
			b.PrependInt64Slot(i, v, 0)
		case int32:
			b.PrependInt32Slot(i, v, 0)
		case float64:
			b.PrependFloat64Slot(i, v, 0)
		case *int32:
			b.PrependInt32(*v)
			b.Slot(i)
		case bool:
			b.PrependBoolSlot(i, v, false)
		case uint8:
			b.PrependUint8Slot(i, v, 0)
		case *int:
			b.PrependInt64(int64(*v))
			b.Slot(i)
		case *float32:
			b.PrependFloat32(*v)
			b.Slot(i)
		case *bool:
			b.PrependBool(*v)
			b.Slot(i)
		default:
			b.PrependUOffsetTSlot(i, children[i], 0)
		}
	}
	return b.EndObject()
}

// Struct writes a struct of one scalar, from its bytes, for a union to point to.
func (b Builder) Struct(scalar []byte) Offset {
	b.Prep(len(scalar), len(scalar))
	for _, part := range slices.Backward(scalar) {
		b.PlaceByte(part)
	}
	return b.Offset()
}

// Map writes a table for each item.
func Map[T any](items []T, table func(T) Offset) []Offset {
	offsets := make([]Offset, len(items))
	for i, item := range items {
		offsets[i] = table(item)
	}
	return offsets
}

// Table is a table inside [Read]. A missing field reads as zero.
type Table struct {
	table flatbuffers.Table
	// budget counts down the bytes read, so that tables which share their contents cannot multiply a small file.
	budget *int
}

// Read calls use with the root table. Any offset that leads outside data ends the call with an error.
func Read(data []byte, use func(root Table)) (err error) {
	defer func() {
		if r := recover(); r != nil { // the library indexes the slice, so Go checks every access
			err = fmt.Errorf("its structure is damaged: %v", r)
		}
	}()
	data = slices.Clip(data)
	use(Table{flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}, new(maxReads * len(data))})
	return nil
}

func slot(field int) flatbuffers.VOffsetT {
	return flatbuffers.VOffsetT(vtableHeaderBytes + slotBytes*field)
}

func (t Table) spend(bytes int) {
	*t.budget -= bytes
	if *t.budget < 0 {
		panic(errors.New("a list is longer than the file"))
	}
}

// vector returns where a vector's elements start, and how many there are.
func (t Table) vector(field, elementSize int) (start Offset, length int) {
	at := Offset(t.table.Offset(slot(field)))
	if at == 0 {
		return 0, 0
	}
	length = t.table.VectorLen(at)
	t.spend(length * elementSize)
	return t.table.Vector(at), length
}

// Has reports whether a field is present.
func (t Table) Has(field int) bool { return t.table.Offset(slot(field)) != 0 }

// FirstSet returns the first field, from a number on, that is present, or -1. It passes over one that is written out as
// false. A wider zero does count, since it may be the uid of a tensor.
func (t Table) FirstSet(from int) int {
	vtable := Offset(flatbuffers.SOffsetT(t.table.Pos) - t.table.GetSOffsetT(t.table.Pos))
	count := (int(t.table.GetVOffsetT(vtable)) - vtableHeaderBytes) / slotBytes
	tableBytes := t.table.GetVOffsetT(vtable + slotBytes)
	for field := from; field < count; field++ {
		t.spend(slotBytes)
		start, end := t.table.Offset(slot(field)), tableBytes
		if start == 0 {
			continue
		}
		t.spend(count)
		for other := range count {
			if next := t.table.Offset(slot(other)); next > start {
				end = min(end, next)
			}
		}
		if end-start >= intBytes || t.Byte(field) != 0 {
			return field
		}
	}
	return -1
}

// Len returns the length that a vector claims.
func (t Table) Len(field int) int {
	_, length := t.vector(field, 0)
	return length
}

// Table reads a table that must be present.
func (t Table) Table(field int) Table {
	at := Offset(t.table.Offset(slot(field)))
	if at == 0 {
		panic(errors.New("a table is missing"))
	}
	t.table.Pos = t.table.Indirect(t.table.Pos + at)
	return t
}

// Struct reads the bytes of a struct that a union points to.
func (t Table) Struct(field, size int) []byte { return t.table.Bytes[t.Table(field).table.Pos:][:size] }

// Byte reads a byte.
func (t Table) Byte(field int) uint8 { return t.table.GetUint8Slot(slot(field), 0) }

// Float reads a float.
func (t Table) Float(field int) float32 { return t.table.GetFloat32Slot(slot(field), 0) }

// Double reads a double.
func (t Table) Double(field int) float64 { return t.table.GetFloat64Slot(slot(field), 0) }

// Strings reads a vector of strings.
func (t Table) Strings(field int) (texts []string) {
	start, length := t.vector(field, offsetBytes)
	for i := range Offset(length) {
		texts = append(texts, t.table.String(start+offsetBytes*i))
		t.spend(len(texts[i]))
		texts[i] = strings.Clone(texts[i])
	}
	return texts
}

// Int reads a long.
func (t Table) Int(field int) int { return int(t.table.GetInt64Slot(slot(field), 0)) }

// Int32 reads an int.
func (t Table) Int32(field int) int32 { return t.table.GetInt32Slot(slot(field), 0) }

// Int32s reads a vector of ints.
func (t Table) Int32s(field int) (values []int32) {
	start, length := t.vector(field, intBytes)
	for i := range Offset(length) {
		values = append(values, t.table.GetInt32(start+intBytes*i))
	}
	return values
}

// Bool reads a bool.
func (t Table) Bool(field int) bool { return t.table.GetBoolSlot(slot(field), false) }

// Bytes reads a vector of bytes, which shares the buffer's memory.
func (t Table) Bytes(field int) []byte {
	start, length := t.vector(field, 1)
	return t.table.Bytes[start:][:length:length]
}

// String reads a string.
func (t Table) String(field int) string { return string(t.Bytes(field)) }

// Ints reads a vector of longs.
func (t Table) Ints(field int) (values []int) {
	start, length := t.vector(field, longBytes)
	for i := range Offset(length) {
		values = append(values, int(t.table.GetInt64(start+longBytes*i)))
	}
	return values
}

// Tables reads a vector of tables.
func Tables[T any](t Table, field int, read func(Table) T) (items []T) {
	start, length := t.vector(field, offsetBytes)
	for i := range Offset(length) {
		items = append(items,
			read(Table{
				flatbuffers.Table{Bytes: t.table.Bytes, Pos: t.table.Indirect(start + offsetBytes*i)}, t.budget,
			}))
	}
	return items
}
