package graphjson

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"github.com/agnivade/levenshtein"

	"hipdnn/internal/base/logging"
	"hipdnn/ops"
	"hipdnn/tensor/index"
)

// file is what the objects of a text share.
type file struct {
	text text
	err  error // the first

	symbols map[string]index.Expr // the run-time sizes

	incomplete *object // the one that lacks a key, if that is the error
}

// object is a JSON object whose getters keep the first error, and note the keys that they know.
type object struct {
	*file
	path     []any // of keys and positions
	values   map[string]any
	sections map[string]string // of the keys that stand in one
	known    []string
}

// parse decodes one JSON object, which a byte-order mark may precede.
func parse(data []byte) (*object, error) {
	text, err := decodeText(data)
	if err == nil {
		err = text.check()
	}
	if err != nil {
		return nil, err
	}
	root := &object{file: &file{text: text}}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&root.values) != nil || root.values == nil {
		return nil, invalid("expected a JSON object with tensors and nodes")
	}
	return root, nil
}

func (o *object) pathOf(key string) []any {
	if section, moved := o.sections[key]; moved {
		return append(slices.Clip(o.path), section, key)
	}
	return append(slices.Clip(o.path), key)
}

func (o *object) fail(key string, err error) {
	if err != nil {
		o.failAt(o.pathOf(key), err)
	}
}

func (f *file) failAt(path []any, err error) {
	if f.err == nil {
		f.err = fmt.Errorf("%s: %w", f.text.describe(path), err)
	}
}

// value returns what a key holds, or nil.
func (o *object) value(key string) any {
	o.known = append(o.known, key)
	return o.values[key]
}

// get stores the value of a key, or of an older spelling, through a pointer. It reports whether there is one.
func (o *object) get(into any, keys ...string) bool {
	to, given := reflect.ValueOf(into).Elem(), ""
	for _, key := range keys {
		v := o.value(key)
		if v == nil {
			continue
		}
		before := to.Interface()
		v, err := o.resolveSizes(v, to.Type())
		o.fail(key, err)
		o.fail(key, assign(to, v))
		if given != "" && before != to.Interface() {
			o.fail(key, invalid("%s, which means the same, is %s; keep one", given, show(o.values[given])))
		}
		given = key
	}
	return given != ""
}

// need is get for a key that must be there.
func (o *object) need(into any, key string) {
	if !o.get(into, key) && o.err == nil {
		o.incomplete = o
		o.fail(key, invalid("the key is missing"))
	}
}

// objects returns the elements of an array of objects.
func (o *object) objects(key string) []*object {
	items, ok := o.value(key).([]any)
	if !ok {
		o.fail(key, invalid("expected an array"))
	}
	found := make([]*object, len(items))
	for i, item := range items {
		found[i] = &object{file: o.file, path: append(o.pathOf(key), i)}
		if found[i].values, ok = item.(map[string]any); !ok {
			o.failAt(found[i].path, invalid("expected an object"))
			return nil
		}
	}
	return found
}

// flatten moves the keys of some inner objects up.
func (o *object) flatten(sections ...string) {
	o.sections = map[string]string{}
	for _, section := range sections {
		inner, ok := o.value(section).(map[string]any)
		if !ok && o.values[section] != nil {
			o.fail(section, invalid("expected an object"))
		}
		for _, key := range slices.Sorted(maps.Keys(inner)) {
			if old, v := o.values[key], inner[key]; old == nil {
				o.values[key], o.sections[key] = v, section
			} else if v != nil && !reflect.DeepEqual(old, v) {
				o.failAt(append(o.pathOf(section), key),
					invalid("the node also gives this field as %s; keep one", show(old)))
			}
		}
	}
}

// unknown returns the keys that are set although nothing asked for them, but for those that have no effect here.
func (o *object) unknown(harmless ...string) (keys []string) {
	for key, v := range o.values {
		list, isList := v.([]any)
		set := v != nil && v != false && (!isList || len(list) > 0)
		if set && !slices.Contains(o.known, key) && !slices.Contains(harmless, key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (o *object) nearest(key string) string {
	const longest = 100
	typed := strings.ToLower(key[:min(len(key), longest)])
	return slices.MinFunc(o.known, func(a, b string) int { return distance(typed, a) - distance(typed, b) })
}

// refuseRest fails on an unknown key of a node or a tensor, since the result may depend on it.
func (o *object) refuseRest(harmless ...string) {
	if keys := o.unknown(harmless...); keys != nil && (o.err == nil || o.incomplete == o) {
		o.err, o.incomplete = nil, nil // a misspelt key explains a missing one
		o.fail(keys[0],
			fmt.Errorf("%w: the key is unknown; the nearest known one is %q", ops.ErrUnsupported, o.nearest(keys[0])))
	}
}

// warnOfRest names the first few of the graph's own unknown keys.
func (o *object) warnOfRest(harmless ...string) {
	const most = 10
	keys := o.unknown(harmless...)
	for _, key := range keys[:min(len(keys), most)] {
		logging.Warn("graph", "%s: the unknown key %s is ignored; the nearest known one is %q",
			o.text.find(o.pathOf(key)), show(key), o.nearest(key))
	}
}

// distance counts edits, where leaving out the suffix of a tensor's key is none.
func distance(typed, known string) int {
	stem, _, _ := strings.Cut(known, "_tensor_uid")
	return min(levenshtein.ComputeDistance(typed, known), levenshtein.ComputeDistance(typed, stem))
}
