package graphjson

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
)

// lookUp finds a name in any case, or its number. Upstream adds the suffix _op and the word
// Attributes to some names in some places.
func lookUp(names []string, v any) (int, error) {
	plain := func(s string) string {
		return strings.TrimSuffix(strings.Replace(strings.ToLower(s), "attributes", "", 1), "_op")
	}
	if text, ok := v.(string); ok && text != "" {
		if n := slices.IndexFunc(names,
			func(name string) bool { return name != "" && plain(name) == plain(text) }); n >= 0 {
			return n, nil
		}
	} else if n, err := integer(v); err == nil && n >= 0 && n < int64(len(names)) && names[n] != "" {
		return int(n), nil
	}
	return 0, invalid("unknown value %s; choose from %s",
		show(v), strings.Join(
			strings.Fields(strings.Join(slices.DeleteFunc(slices.Clone(names), unset.MatchString), " ")), ", "))
}

var unset = regexp.MustCompile(`^(?i:unset|.*not_set)$|^NONE$`)

func show(v any) string {
	const longest = 60
	text, _ := json.Marshal(v) // it came from JSON
	if len(text) > longest {
		return strings.ToValidUTF8(string(text[:longest]), "") + "..."
	}
	return string(text)
}

func integer(v any) (int64, error) {
	text, _ := v.(json.Number)
	if n, err := text.Int64(); err == nil {
		return n, nil
	}
	if f, err := text.Float64(); err == nil && f == math.Trunc(f) && math.Abs(f) <= 1<<53 {
		return int64(f), nil
	}
	return 0, invalid("expected a whole number, not %s", show(v))
}

// float also takes the strings that stand for what JSON's numbers cannot hold.
func float(v any) (float64, error) {
	switch v := v.(type) {
	case json.Number:
		if f, err := v.Float64(); err == nil {
			return f, nil
		}
	case string:
		if f, err := strconv.ParseFloat(v, 64); err == nil && (math.IsNaN(f) || math.IsInf(f, 0)) {
			return f, nil
		}
	case bool:
		return float64(num.Bit(v)), nil
	}
	return 0, invalid("expected a number, not %s", show(v))
}

// ownTypes names those that hipDNN lacks.
var ownTypes = map[tensor.Type]string{
	tensor.I16: "ext.int16", tensor.U16: "ext.uint16", tensor.U32: "ext.uint32", tensor.U64: "ext.uint64",
}

// enumNames lists the names of an enum type of package ops by number.
func enumNames(t reflect.Type) []string {
	if t == reflect.TypeFor[tensor.Type]() {
		names := append(slices.Clone(dataTypes), make([]string, math.MaxUint8+1-len(dataTypes))...)
		for kind, name := range ownTypes {
			names[kind] = name
		}
		return names
	}
	names := make([]string, math.MaxUint8+1)
	for n := range names {
		names[n] = fmt.Sprint(reflect.ValueOf(n).Convert(t))
	}
	return names
}

func assign(dst reflect.Value, v any) error {
	switch dst.Kind() {
	case reflect.Pointer:
		dst.Set(reflect.New(dst.Type().Elem()))
		return assign(dst.Elem(), v)
	case reflect.Uint8:
		n, err := lookUp(enumNames(dst.Type()), v)
		dst.SetUint(uint64(n))
		return err
	case reflect.Int, reflect.Int32, reflect.Int64:
		n, err := integer(v)
		dst.SetInt(n)
		if dst.OverflowInt(n) {
			return invalid("%d does not fit in 32 bits", n)
		}
		return err
	case reflect.Float32, reflect.Float64:
		f, err := float(v)
		dst.SetFloat(f)
		return err
	case reflect.Slice:
		return assignList(dst, v)
	default:
		if reflect.TypeOf(v) != dst.Type() {
			return invalid("expected a %v, not %s", dst.Type(), show(v))
		}
		dst.Set(reflect.ValueOf(v))
		return nil
	}
}

func assignList(dst reflect.Value, v any) error {
	items, ok := v.([]any)
	if !ok {
		return invalid("expected an array, not %s", show(v))
	}
	dst.Set(reflect.MakeSlice(dst.Type(), len(items), len(items)))
	for i, item := range items {
		if dst.Type() != reflect.TypeFor[[]byte]() {
			if err := assign(dst.Index(i), item); err != nil {
				return err
			}
		} else if n, err := integer(item); err == nil && n == int64(byte(n)) {
			dst.Index(i).SetUint(uint64(n))
		} else {
			return invalid("expected a byte, not %s", show(item))
		}
	}
	return nil
}
