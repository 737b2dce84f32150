package onnx

import (
	"cmp"
	"fmt"
	"go/token"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"hipdnn/internal/graph/compose"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

var notInNames = regexp.MustCompile(`[^A-Za-z0-9_]`)

// DimName returns what a graph calls a symbolic dimension of its model: x.0, for example, becomes x_0.
func DimName(name string) string {
	name = notInNames.ReplaceAllString(name, "_")
	if name == "" || !unicode.IsLetter(rune(name[0])) || token.IsKeyword(name) {
		return "dim_" + name
	}
	return name
}

// label returns the name of a symbolic dimension.
func (v valueInfo) label(axis int) string {
	return cmp.Or(v.dims[axis].name, fmt.Sprint(v.name, ".", axis))
}

// bindDims returns the length, or the run-time size, for each symbolic dimension of some inputs.
func (b *converter) bindDims(inputs []valueInfo, o Options) map[string]int {
	sizes, shown, named := map[string]int{}, map[string]int{}, map[string]bool{}
	for _, v := range inputs {
		for axis, d := range v.dims {
			if d.size >= 0 {
				continue
			}
			named[v.label(axis)] = true
			if example := o.Inputs[v.name]; example != nil && len(example.Dims) == len(v.dims) {
				shown[v.label(axis)] = example.Dims[axis]
			}
		}
	}
	maps.Copy(sizes, o.Dims)
	for _, r := range o.Ranges {
		name := r.Name
		_, twice := sizes[name]
		compose.Need(!twice, "the dimension %q is given twice", name)
		r.Name = DimName(name)
		sizes[name] = b.Graph.Declare(r)
		b.Check()
	}
	names, known := slices.Sorted(maps.Keys(named)), map[string]index.Expr{}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		compose.Need(named[name], "the model has no symbolic dimension %q; it has %q", name, names)
	}
	for _, name := range names {
		if length, found := sizes[name]; found {
			known[name] = dim.Expr(length)
		} else if length, found := shown[name]; found && token.IsIdentifier(name) {
			known[name] = index.Const(length)
		}
	}
	var unbound []string
	for _, name := range names {
		_, given := sizes[name]
		length, isShown := shown[name]
		switch derived, err := parseDerived(name, known); {
		case given:
		case err == nil && (!derived.IsConst() || !isShown) && notInNames.MatchString(name):
			sizes[name] = dim.Of(derived)
		case isShown:
			sizes[name] = length
		default:
			unbound = append(unbound, name)
		}
	}
	compose.Need(len(unbound) == 0,
		"the dimensions %q are not bound; set --dim %s=N, or to a range such as 1..64; in Go, Options.Dims or Ranges",
		unbound, strings.Join(unbound, "=N --dim "))
	return sizes
}
