package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// This file chooses ranges for a model whose user has given none.

// OpenDims returns the value that some inputs give each symbolic dimension that neither the options bind, nor follows
// from others.
func (m *Model) OpenDims(o Options, inputs map[string]*tensor.Array) (map[string]int, error) {
	if m.graph == nil {
		return nil, errNoModel
	}
	sizes, shownBy, known := map[string]int{}, map[string]string{}, map[string]index.Expr{}
	declared, _ := m.inputs(o)
	for _, v := range declared {
		for axis, d := range v.dims {
			if d.size >= 0 {
				continue
			}
			name, given := v.label(axis), inputs[v.name]
			if given == nil || len(given.Dims) != len(v.dims) {
				return nil, fmt.Errorf("%w: input %q needs data with %d axes", ops.ErrShape, v.name, len(v.dims))
			} else if shownBy[name] != "" && sizes[name] != given.Dims[axis] {
				return nil, fmt.Errorf("%w: %s is %d in input %q, but %d in input %q",
					ops.ErrShape, name, sizes[name], shownBy[name], given.Dims[axis], v.name)
			}
			sizes[name], shownBy[name] = given.Dims[axis], v.name
			if !notInNames.MatchString(name) {
				known[name] = index.Const(sizes[name])
			}
		}
	}
	maps.DeleteFunc(sizes, func(name string, _ int) bool {
		_, err := parseDerived(name, known)
		return o.binds(name) || err == nil && notInNames.MatchString(name)
	})
	return sizes, nil
}

// parseDerived reads the name of a dimension as arithmetic on others.
func parseDerived(name string, known map[string]index.Expr) (index.Dim, error) {
	return index.ParseDim(strings.ReplaceAll(name, "//", "/"), known)
}

func (o Options) rangeOf(name string) (r ops.Dim, found bool) {
	if i := slices.IndexFunc(o.Ranges, func(r ops.Dim) bool { return r.Name == name }); i >= 0 {
		return o.Ranges[i], true
	}
	return r, false
}

func (o Options) binds(name string) bool {
	_, fixed := o.Dims[name]
	_, ranged := o.rangeOf(name)
	return fixed || ranged
}

// Takes reports whether a graph with these options serves some sizes.
func (o Options) Takes(sizes map[string]int) bool {
	for name, size := range sizes {
		r, ranged := o.rangeOf(name)
		if fixed, isFixed := o.Dims[name]; (!ranged || r.Range().Check(size) != nil) && (!isFixed || fixed != size) {
			return false
		}
	}
	return true
}

// Covers reports whether a graph with these options serves every size that one with some others does.
func (o Options) Covers(other Options) bool {
	for _, r := range other.Ranges {
		// Two neighbours show that every step between the ends is taken.
		for _, size := range []int{r.Min, min(r.Min+max(r.Multiple, 1), r.Max), r.Max} {
			if !o.Takes(map[string]int{r.Name: size}) {
				return false
			}
		}
	}
	return o.Takes(other.Dims)
}

// with returns a copy of the options in which a dimension has a range, or one value if that is all the range holds.
func (o Options) with(r ops.Dim) Options {
	dims := map[string]int{}
	maps.Copy(dims, o.Dims)
	delete(dims, r.Name)
	o.Dims = dims
	o.Ranges = slices.DeleteFunc(slices.Clone(o.Ranges), func(other ops.Dim) bool { return other.Name == r.Name })
	if r.Min == r.Max {
		o.Dims[r.Name] = r.Min
	} else {
		o.Ranges = append(o.Ranges, r)
	}
	return o
}

// Widen returns options that take some sizes of [Model.OpenDims], each within a generous range, as far as the model is
// valid throughout that. The ranges that the options have already grow, or stay.
func (m *Model) Widen(o Options, sizes map[string]int) Options {
	with := func(ranges []ops.Dim) Options {
		changed := o
		for _, r := range ranges {
			changed = changed.with(r)
		}
		return changed
	}
	return with(compose.Widen(o.Ranges, sizes, func(ranges []ops.Dim) bool { return m.converts(with(ranges)) }))
}

func (m *Model) converts(o Options) bool {
	o.guessesRanges = true
	g, err := m.convert(o)
	if err == nil {
		_, err = g.Finalize()
	}
	return err == nil
}
