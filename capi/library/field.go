package main

/*
#include <hipdnn_go/backend.h>
*/
import "C"

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"

	"hipdnn/internal/abi/cabi"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// The attributes of tensors and operations are fields of Go structs. A field's type says how C passes it.

type attributeType = C.hipdnnBackendAttributeType_t

var attributeTypes = map[reflect.Type]attributeType{
	reflect.TypeFor[bool]():               C.HIPDNN_TYPE_BOOLEAN,
	reflect.TypeFor[byte]():               C.HIPDNN_TYPE_CHAR,
	reflect.TypeFor[int32]():              C.HIPDNN_TYPE_INT32,
	reflect.TypeFor[int]():                C.HIPDNN_TYPE_INT64,
	reflect.TypeFor[int64]():              C.HIPDNN_TYPE_INT64,
	reflect.TypeFor[float32]():            C.HIPDNN_TYPE_FLOAT,
	reflect.TypeFor[*ops.Tensor]():        C.HIPDNN_TYPE_BACKEND_DESCRIPTOR,
	reflect.TypeFor[tensor.Type]():        C.HIPDNN_TYPE_DATA_TYPE,
	reflect.TypeFor[ops.NormPhase]():      C.HIPDNN_TYPE_NORM_FWD_PHASE,
	reflect.TypeFor[ops.ConvMode]():       C.HIPDNN_TYPE_CONVOLUTION_MODE,
	reflect.TypeFor[ops.PointwiseMode]():  C.HIPDNN_TYPE_POINTWISE_MODE,
	reflect.TypeFor[ops.Diagonal]():       C.HIPDNN_TYPE_DIAGONAL_ALIGNMENT_EXT,
	reflect.TypeFor[ops.Implementation](): C.HIPDNN_TYPE_ATTENTION_IMPLEMENTATION_EXT,
	reflect.TypeFor[ops.ReductionMode]():  C.HIPDNN_TYPE_REDUCTION_OPERATOR_TYPE,
	reflect.TypeFor[ops.ResampleMode]():   C.HIPDNN_TYPE_RESAMPLE_MODE,
	reflect.TypeFor[ops.PaddingMode]():    C.HIPDNN_TYPE_PADDING_MODE,
	reflect.TypeFor[ops.Routing]():        C.HIPDNN_TYPE_MOE_GROUPED_MATMUL_MODE,
	reflect.TypeFor[ops.ConvActivation](): C.HIPDNN_TYPE_CAUSAL_CONV1D_ACTIVATION_EXT,
}

// renumbered holds, in C's order, the enums whose numbers there are not those of hipDNN's files.
var renumbered = map[attributeType][]any{
	C.HIPDNN_TYPE_CONVOLUTION_MODE: {ops.Convolution, ops.CrossCorrelation},
	C.HIPDNN_TYPE_DATA_TYPE: {
		tensor.F32, tensor.F64, tensor.F16, tensor.I8, tensor.I32, tensor.U8, tensor.BF16, tensor.F8E4M3, tensor.F8E5M2,
		tensor.F8E8M0, tensor.F4E2M1, tensor.I4, tensor.F6E2M3, tensor.F6E3M2, tensor.I64, tensor.Bool,
	},
}

// fieldAttribute returns the attribute that a settable field is. One that is a nil pointer has no elements.
func fieldAttribute(owner kind, field reflect.Value) attribute {
	if field.Kind() == reflect.String {
		return textAttribute(owner, field)
	}
	item := field.Type()
	if _, isItem := attributeTypes[item]; !isItem {
		item = item.Elem()
	}
	isList := field.Kind() == reflect.Slice
	return attribute{
		owner: owner, kind: attributeTypes[item], list: isList,
		set: func(_ *descriptor, from elements) error {
			items, err := readItems(item, from)
			switch {
			case err != nil:
			case isList:
				field.Set(items)
			case field.Type() == item:
				field.Set(items.Index(0))
			default:
				field.Set(items.Index(0).Addr())
			}
			return err
		},
		get: func(_ *descriptor, to elements) (int, error) {
			items := reflect.Zero(reflect.SliceOf(item))
			switch {
			case isList:
				items = field
			case field.Kind() == reflect.Pointer && field.IsNil():
			case field.Type() == item:
				items = reflect.Append(items, field)
			default:
				items = reflect.Append(items, field.Elem())
			}
			return writeItems(items, to), nil
		},
	}
}

// textAttribute is set with or without the NUL, and got with it.
func textAttribute(owner kind, field reflect.Value) attribute {
	return attribute{
		owner: owner, kind: C.HIPDNN_TYPE_CHAR, list: true,
		set: func(_ *descriptor, from elements) error {
			text, _, _ := bytes.Cut(view[byte](from), []byte{0})
			field.SetString(string(text))
			return nil
		},
		get: func(_ *descriptor, to elements) (int, error) {
			cabi.CopyText(to.first, to.count, field.String())
			return field.Len() + 1, nil
		},
	}
}

func isEnum(t reflect.Type) bool { return t.Kind() == reflect.Uint8 && t != reflect.TypeFor[byte]() }

// readItems copies the caller's elements into a new slice.
func readItems(item reflect.Type, from elements) (reflect.Value, error) {
	items := reflect.MakeSlice(reflect.SliceOf(item), from.count, from.count)
	for i := range from.count {
		switch to := items.Index(i); {
		case item.Kind() == reflect.Pointer:
			d, err := ready(view[uintptr](from)[i], tensorKind)
			if err != nil {
				return items, err
			}
			to.Set(reflect.ValueOf(d.tensor))
		case item.Kind() == reflect.Bool:
			to.SetBool(view[byte](from)[i] != 0)
		case isEnum(item):
			if number := view[uint32](from)[i]; !setEnum(to, number) {
				return items, badParam("%d is no value of the type %d", number, attributeTypes[item])
			}
		default:
			to.Set(reflect.SliceAt(item, from.first, from.count).Index(i))
		}
	}
	return items, nil
}

// setEnum reports whether the enum has a value with that number in C.
func setEnum(to reflect.Value, number uint32) bool {
	values := renumbered[attributeTypes[to.Type()]]
	switch {
	case int(number) < len(values):
		to.Set(reflect.ValueOf(values[number]))
	case values != nil || number > math.MaxUint8:
		return false
	default:
		to.SetUint(uint64(number))
	}
	return fmt.Sprint(to) != ""
}

// writeItems writes as many as there is room for, and returns how many there are. An enum that is unset counts as none.
func writeItems(items reflect.Value, to elements) int {
	item := items.Type().Elem()
	values := renumbered[attributeTypes[item]]
	if values != nil && items.Len() > 0 && !slices.Contains(values, items.Index(0).Interface()) {
		return 0
	}
	for i := range min(items.Len(), to.count) {
		switch from := items.Index(i); {
		case item.Kind() == reflect.Pointer:
			d := &descriptor{kind: tensorKind}
			d.tensor, _ = reflect.TypeAssert[*ops.Tensor](from)
			d.finalized.Store(true)
			cabi.Add(descriptors, d, &view[uintptr](to)[i])
		case values != nil:
			view[uint32](to)[i] = uint32(slices.Index(values, from.Interface()))
		case isEnum(item):
			view[uint32](to)[i] = uint32(from.Uint())
		default:
			reflect.SliceAt(item, to.first, to.count).Index(i).Set(from)
		}
	}
	return items.Len()
}
