package kernel

import (
	"reflect"

	"hipdnn/target"
	"hipdnn/tensor/index"
)

// inspect finds the indices and the arrays in statements and values. It goes by reflection, so that it cannot miss a
// new field.
func inspect(part any, visitIndex func(index.Expr), visitArray func(*Memory)) {
	seen := map[*Value]bool{}
	var visit func(v reflect.Value)
	visit = func(v reflect.Value) {
		if !v.IsValid() || v.IsZero() {
			return
		}
		switch x := v.Interface().(type) {
		case index.Expr:
			visitIndex(x)
			return
		case *Memory:
			visitArray(x)
			return
		case *target.Atom:
			return
		case *Value:
			if seen[x] {
				return
			}
			seen[x] = true
		}
		switch v.Kind() {
		case reflect.Pointer, reflect.Interface:
			visit(v.Elem())
		case reflect.Slice, reflect.Array:
			for i := range v.Len() {
				visit(v.Index(i))
			}
		case reflect.Struct:
			for i := range v.NumField() {
				visit(v.Field(i))
			}
		}
	}
	visit(reflect.ValueOf(part))
}
