package graphjson

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"hipdnn/ops"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// dimsKey is ours. It declares the run-time sizes, after which a dim, a stride or a position may be a string such as
// "past + seq".
const dimsKey = "ext.dims"

func writeDims(dims []ops.Dim) (all []any) {
	for _, d := range dims {
		out := map[string]any{"name": d.Name, "min": d.Min, "max": d.Max}
		if d.Multiple > 1 {
			out["multiple"] = d.Multiple
		}
		if len(d.Typical) > 0 {
			out["typical"] = d.Typical
		}
		all = append(all, out)
	}
	return all
}

// spellSizes replaces, throughout a tree, each int that stands for a run-time size by its expression.
func spellSizes(tree any, dims []ops.Dim) any {
	switch v := tree.(type) {
	case map[string]any:
		for key, item := range v {
			v[key] = spellSizes(item, dims)
		}
	case []any:
		for i, item := range v {
			v[i] = spellSizes(item, dims)
		}
	case []int:
		items := make([]any, len(v))
		for i, n := range v {
			items[i] = spellSizes(n, dims)
		}
		return items
	case int:
		if dim.IsSymbolic(v) {
			return spell(v, dims)
		}
	}
	return tree
}

func spell(n int, dims []ops.Dim) string {
	declared := map[index.Dim]index.Dim{}
	for _, d := range dims {
		if n == d.Handle() {
			return d.Name
		} else if d.Multiple > 1 {
			declared[d.Symbol()] = index.Symbol(d.Name, d.Min, d.Max, d.Max).Div(d.Multiple)
		}
	}
	return dim.Expr(n).Resize(declared).String()
}

// declareDims reads the run-time sizes, so that expressions can name them.
func (o *object) declareDims(g *ops.Graph) {
	if o.value(dimsKey) == nil {
		return
	}
	symbols := map[string]index.Expr{}
	for _, entry := range o.objects(dimsKey) {
		var d ops.Dim
		entry.need(&d.Name, "name")
		entry.need(&d.Min, "min")
		entry.need(&d.Max, "max")
		entry.get(&d.Multiple, "multiple")
		entry.get(&d.Typical, "typical")
		entry.refuseRest()
		symbols[d.Name] = dim.Expr(g.Declare(d))
		if err := g.Err(); err != nil {
			o.failAt(entry.path, errors.Unwrap(err))
		}
	}
	o.symbols = symbols
}

// resolveSizes replaces each expression, where an int or a list of them is expected, by the int that stands for it.
func (f *file) resolveSizes(v any, expected reflect.Type) (any, error) {
	if f.symbols == nil {
		return v, nil
	}
	if text, isText := v.(string); isText && expected == reflect.TypeFor[int]() {
		e, err := index.ParseDim(text, f.symbols)
		if err != nil {
			return v, invalid("%s is no size; use numbers, the names in %s, +, -, *, /, %%, minimum and maximum",
				show(text), dimsKey)
		}
		return json.Number(fmt.Sprint(dim.Of(e))), nil
	}
	if n, err := integer(v); err == nil && expected == reflect.TypeFor[int]() && dim.IsSymbolic(int(n)) {
		return v, invalid("%d is too large for a size", n)
	}
	items, isList := v.([]any)
	if !isList || expected != reflect.TypeFor[[]int]() {
		return v, nil
	}
	items = slices.Clone(items)
	for i, item := range items {
		var err error
		if items[i], err = f.resolveSizes(item, expected.Elem()); err != nil {
			return v, err
		}
	}
	return items, nil
}
