// Package fields lists the fields of an operation by their hipDNN names, from struct tags such as
//
//	X    *Tensor  `in:"x"`
//	Y    *Tensor  `out:"y"`
//	Beta *float32 `attr:"swish_beta,optional"`
package fields

import (
	"reflect"
	"strings"
)

// Kind is the key of a field's tag.
type Kind string

// The kinds of field.
const (
	In   Kind = "in"
	Out  Kind = "out"
	Attr Kind = "attr"
)

// Field is one tagged field of an operation.
type Field struct {
	Kind     Kind
	Name     string
	Optional bool
	Value    reflect.Value // settable
}

// Of returns the fields of the struct that op points to, in order.
func Of(op any) []Field {
	var all []Field
	for field, value := range reflect.ValueOf(op).Elem().Fields() {
		if field.Anonymous {
			all = append(all, Of(value.Addr().Interface())...)
		}
		for _, kind := range [...]Kind{In, Out, Attr} {
			if tag, ok := field.Tag.Lookup(string(kind)); ok {
				name, optional := strings.CutSuffix(tag, ",optional")
				all = append(all, Field{kind, name, optional, value})
			}
		}
	}
	return all
}

// Add sets the field to an item, or appends that if the field is a list.
func (f Field) Add(item any) {
	if f.Value.Kind() == reflect.Slice {
		f.Value.Set(reflect.Append(f.Value, reflect.ValueOf(item)))
	} else {
		f.Value.Set(reflect.ValueOf(item))
	}
}
