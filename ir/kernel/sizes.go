package kernel

import (
	"reflect"
	"slices"

	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Size is a parameter that the host computes from the run-time sizes.
type Size struct {
	Dim index.Dim
	// Divider says that it is not the dim's value, but the constants that turn a division by it into a multiplication:
	// see [plan.OpDivider].
	Divider bool
}

// Param returns the parameter as printers declare it.
func (s Size) Param() *Memory {
	if s.Divider {
		return &Memory{Name: s.Dim.DividerParameter(), Space: Argument, Type: tensor.I64, Len: 1}
	}
	return &Memory{Name: s.Dim.Parameter(), Space: Argument, Type: tensor.I32, Len: 1}
}

// Signature returns all the kernel's parameters, in order.
func (k *Kernel) Signature() []*Memory {
	all := slices.Clip(k.Params)
	for _, s := range k.Sizes {
		all = append(all, s.Param())
	}
	return all
}

// FindSizes sets Sizes to those that the body's indices use.
func (k *Kernel) FindSizes() {
	note := func(part index.Expr) {
		size := Size{Dim: part}
		if part.UsesDivider() {
			_, size.Dim = part.Operands()
			size.Divider = true
		}
		if (size.Divider || part.Kind() == index.KindSymbol) && !slices.Contains(k.Sizes, size) {
			k.Sizes = append(k.Sizes, size)
		}
	}
	visitIndices(reflect.ValueOf(k.Body), map[*Value]bool{}, func(e index.Expr) { e.Walk(note) })
}

// visitIndices finds the indices in statements and values. It goes by reflection, so that it cannot miss a new field.
func visitIndices(v reflect.Value, seen map[*Value]bool, visit func(index.Expr)) {
	if !v.IsValid() || v.IsZero() {
		return
	}
	switch x := v.Interface().(type) {
	case index.Expr:
		visit(x)
		return
	case *Memory, *target.Atom:
		return
	case *Value:
		if seen[x] {
			return
		}
		seen[x] = true
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		visitIndices(v.Elem(), seen, visit)
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			visitIndices(v.Index(i), seen, visit)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			visitIndices(v.Field(i), seen, visit)
		}
	}
}
