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

	"hipdnn/ops"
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
func (b *builder) bindDims(inputs []valueInfo, o Options) map[string]int {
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
		need(!twice, "the dimension %q is given twice", name)
		r.Name = DimName(name)
		sizes[name] = b.g.Declare(r)
		if err := b.g.Err(); err != nil {
			panic(refusal{unlocated(err)})
		}
	}
	names, known := slices.Sorted(maps.Keys(named)), map[string]index.Expr{}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		need(named[name], "the model has no symbolic dimension %q; it has %q", name, names)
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
	need(len(unbound) == 0,
		"the dimensions %q are not bound; set --dim %s=N, or to a range such as 1..64; in Go, Options.Dims or Ranges",
		unbound, strings.Join(unbound, "=N --dim "))
	return sizes
}

// static returns the length of an axis that must not depend on run-time sizes.
func (v *value) static(axis int) int {
	if dim.IsSymbolic(v.dims[axis]) {
		refuse(ops.ErrUnsupported, "a range for axis %d of the dims %v here; give it one value", axis, v.dims)
	}
	return v.dims[axis]
}

// atMost reports whether a <= b at every size.
func atMost(a, b int) bool {
	if !dim.IsSymbolic(a, b) {
		return a <= b
	}
	return dim.Expr(b).Sub(dim.Expr(a)).IsNonNegative()
}

// spelling is a dim that prints as its expression, whatever the verb.
type spelling int

func (s spelling) Format(to fmt.State, _ rune) { fmt.Fprint(to, dim.String(int(s))) }

// spelt makes the run-time sizes among a message's arguments readable.
func spelt(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		switch v := arg.(type) {
		case int:
			if dim.IsSymbolic(v) {
				args[i] = spelling(v)
			}
		case []int:
			args[i] = dim.Exprs(v)
		case [][]int:
			lists := make([][]index.Dim, len(v))
			for j, list := range v {
				lists[j] = dim.Exprs(list)
			}
			args[i] = lists
		}
	}
	return args
}
