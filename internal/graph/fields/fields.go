// Package fields lists the fields of an operation by their hipDNN names, from struct tags such as
//
//	X    *Tensor  `in:"x"`
//	Y    *Tensor  `out:"y"`
//	Beta *float32 `attr:"swish_beta,optional"`
package fields

import (
	"iter"
	"reflect"
	"strings"
	"sync"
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
	value := reflect.ValueOf(op).Elem()
	tagged := tagsOf(value.Type())
	all := make([]Field, len(tagged))
	for i, t := range tagged {
		all[i] = t.Field
		all[i].Value = value.FieldByIndex(t.path)
	}
	return all
}

// OfKind yields those of one kind, in order. It allocates nothing, since graphs are walked through it.
func OfKind(op any, kind Kind) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		value := reflect.ValueOf(op).Elem()
		for _, t := range tagsOf(value.Type()) {
			if t.Kind != kind {
				continue
			}
			t.Value = value.FieldByIndex(t.path)
			if !yield(t.Field) {
				return
			}
		}
	}
}

// tag is a field without its value.
type tag struct {
	Field
	path []int
}

// tags holds a []tag for each type. Parsing them anew would take most of the time that a large graph is worked on.
var tags sync.Map

func tagsOf(t reflect.Type) []tag {
	if known, found := tags.Load(t); found {
		all, _ := known.([]tag)
		return all
	}
	var all []tag
	for _, field := range reflect.VisibleFields(t) {
		for _, kind := range [...]Kind{In, Out, Attr} {
			if text, ok := field.Tag.Lookup(string(kind)); ok {
				name, optional := strings.CutSuffix(text, ",optional")
				all = append(all, tag{Field{Kind: kind, Name: name, Optional: optional}, field.Index})
			}
		}
	}
	tags.Store(t, all)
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
