package graphjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hipdnn/tensor"
)

// object is a JSON object whose getters keep the first error.
type object struct {
	path   string
	values map[string]any
	err    *error
}

// parse decodes one JSON object, which a byte-order mark may precede.
func parse(data []byte) (object, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return object{}, invalid("malformed text: %v", err)
	}
	var root any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err, offset := decoder.Decode(&root), len(data)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = int(syntax.Offset) - 1
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the text ends too soon")
	} else if rest := bytes.TrimSpace(data[decoder.InputOffset():]); len(rest) > 0 {
		err, offset = errors.New("more text follows the graph"), bytes.LastIndex(data, rest)
	}
	if err != nil {
		before := data[:max(offset, 0)]
		line, column := bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n')
		return object{}, invalid("malformed JSON at line %d, column %d: %v", line, column, err)
	}
	values, ok := root.(map[string]any)
	if !ok {
		return object{}, invalid("expected a JSON object with tensors and nodes")
	}
	return object{values: values, err: new(error)}, nil
}

func (o object) fail(key string, err error) {
	if *o.err == nil && err != nil {
		*o.err = fmt.Errorf("%s%s: %w", o.path, key, err)
	}
}

// get stores the value of a key, or of an older spelling, through a pointer. It reports whether there is one.
func (o object) get(into any, keys ...string) bool {
	for _, key := range keys {
		if v := o.values[key]; v != nil {
			o.fail(key, assign(reflect.ValueOf(into).Elem(), v))
			return true
		}
	}
	return false
}

// need is get for a key that must be there.
func (o object) need(into any, key string) {
	if !o.get(into, key) {
		o.fail(key, invalid("the key is missing"))
	}
}

// enum returns the position among names of a key's value, or 0 if there is none.
func (o object) enum(names []string, keys ...string) int {
	for _, key := range keys {
		if v := o.values[key]; v != nil {
			n, err := lookUp(names, v)
			o.fail(key, err)
			return n
		}
	}
	return 0
}

// objects returns the elements of an array of objects.
func (o object) objects(key string) []object {
	items, ok := o.values[key].([]any)
	if !ok {
		o.fail(key, invalid("expected an array"))
	}
	found := make([]object, len(items))
	for i, item := range items {
		found[i] = object{path: fmt.Sprintf("%s%s[%d].", o.path, key, i), err: o.err}
		if found[i].values, ok = item.(map[string]any); !ok {
			o.fail(fmt.Sprintf("%s[%d]", key, i), invalid("expected an object"))
		}
	}
	return found
}

// lookUp finds a name in any case, or its number. Upstream adds the suffix _op and the word
// Attributes to some names in some places.
func lookUp(names []string, v any) (int, error) {
	plain := func(s string) string {
		return strings.TrimSuffix(strings.Replace(strings.ToLower(s), "attributes", "", 1), "_op")
	}
	if text, ok := v.(string); ok && text != "" {
		if n := slices.IndexFunc(names, func(name string) bool { return name != "" && plain(name) == plain(text) }); n >= 0 {
			return n, nil
		}
	} else if n, err := integer(v); err == nil && n >= 0 && n < int64(len(names)) && names[n] != "" {
		return int(n), nil
	}
	return 0, invalid("unknown value %s; choose from %s", show(v), strings.Join(strings.Fields(strings.Join(slices.DeleteFunc(slices.Clone(names), unset.MatchString), " ")), ", "))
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
		return map[bool]float64{true: 1}[v], nil
	}
	return 0, invalid("expected a number, not %s", show(v))
}

// enumNames lists the names of an enum type of package ops by number.
func enumNames(t reflect.Type) []string {
	if t == reflect.TypeFor[tensor.Type]() {
		return dataTypes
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
		if dst.SetInt(n); dst.OverflowInt(n) {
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
