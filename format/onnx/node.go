package onnx

import (
	"cmp"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// node is one use of an operator. An attribute that nothing reads is refused, since it may change the meaning.
type node struct {
	*builder
	*scope
	op, name           string
	inputs, results    []*value
	names              []string // of the results
	attributes, unread map[string]*attribute
}

// optional returns an input, or nil.
func (n *node) optional(i int) *value {
	if i < len(n.inputs) {
		return n.inputs[i]
	}
	return nil
}

func (n *node) in(i int) *value {
	need(n.optional(i) != nil, "it lacks its input %d", i)
	return n.inputs[i]
}

// all returns the inputs of an operator that takes any number.
func (n *node) all() []*value {
	for i := range max(len(n.inputs), 1) {
		n.in(i)
	}
	return n.inputs
}

func (n *node) wants(output int) bool { return output < len(n.names) && n.names[output] != "" }

// set gives an output its value.
func (n *node) set(output int, v *value) {
	if !n.wants(output) || v == nil {
		return
	}
	if v.kind == kindUndefined {
		v = v.result(n.in(0).kind)
	}
	n.results[output], n.fresh = v, nil
}

func (n *node) attribute(name string) *attribute {
	delete(n.unread, name)
	return cmp.Or(n.attributes[name], &attribute{})
}

func (n *node) has(name string) bool { return n.attributes[name] != nil }

func (n *node) ignore(names ...string) {
	for _, name := range names {
		n.attribute(name)
	}
}

func single[T any](n *node, name string, list []T, otherwise T) T {
	if !n.has(name) {
		return otherwise
	}
	need(len(list) == 1, "its attribute %s must be one %T", name, otherwise)
	return list[0]
}

func (n *node) integer(name string, otherwise int) int {
	return single(n, name, n.attribute(name).ints, otherwise)
}

func (n *node) flag(name string) bool { return n.integer(name, 0) != 0 }

func (n *node) real(name string, otherwise float64) float64 {
	return single(n, name, n.attribute(name).floats, otherwise)
}

// count reads an attribute that must be there, and positive.
func (n *node) count(name string) int {
	k := n.integer(name, 0)
	need(k > 0 && k <= maxList, "its attribute %s must be from 1 to %d, not %d", name, maxList, k)
	return k
}

// choice reads one of some words, of which the first is the default.
func (n *node) choice(name string, words ...string) string {
	word := single(n, name, n.attribute(name).texts, words[0])
	if !slices.Contains(words, word) {
		refuse(ops.ErrUnsupported, "the %s %q; there are %q", name, word, words)
	}
	return word
}

// list reads an attribute with a number for each of some axes.
func (n *node) list(name string, length, otherwise, least int) []int {
	list := slices.Clone(n.attribute(name).ints)
	if !n.has(name) {
		list = slices.Repeat([]int{otherwise}, length)
	}
	need(len(list) == length && !slices.ContainsFunc(list, func(k int) bool { return k < least || k > maxList }),
		"its attribute %s needs %d values from %d to %d, not %v", name, length, least, maxList, list)
	return list
}

// axes reads those that newer opsets take as an input, and older ones as an attribute. It is nil if there are none.
func (n *node) axes(input int) []int {
	if v := n.optional(input); v != nil {
		return v.ints()
	}
	return n.attribute("axes").ints
}

// axis reads an axis of the first input.
func (n *node) axis(otherwise int) int { return n.in(0).axis(n.integer("axis", otherwise)) }

// resolve turns axes that count from the end into those that count from the start.
func resolve(rank int, axes ...int) []int {
	out := make([]int, len(axes))
	for i, axis := range axes {
		need(axis >= -rank && axis < rank, "there is no axis %d among %d", axis, rank)
		out[i] = (axis + rank) % rank
		need(!slices.Contains(out[:i], out[i]), "the axis %d is named twice", axis)
	}
	return out
}

func (v *value) axis(axis int) int { return resolve(v.rank(), axis)[0] }

// axesOrAll resolves some axes of v, and takes none for all.
func (v *value) axesOrAll(axes []int) []int {
	if len(axes) == 0 {
		return num.Range(0, v.rank())
	}
	return resolve(v.rank(), axes...)
}

// needRank refuses a value with too few or too many axes.
func (v *value) needRank(least, most int) *value {
	need(v.rank() >= least && v.rank() <= most, "an input has the dims %v, but needs from %d to %d axes",
		v.dims, least, most)
	return v
}

func (v *value) ints() []int { return tensor.Values[int](v.known()) }

func (v *value) floats() []float64 { return tensor.Values[float64](v.known()) }

func (v *value) number() float64 {
	need(v.size() == 1, "an input has the dims %v, but must be one number", v.dims)
	return v.floats()[0]
}

// whole reads one integer, and limits it so that sums with it cannot overflow.
func (v *value) whole() int { return int(max(-maxSize, min(v.number(), maxSize))) }

// with returns a copy of dims with one changed.
func with(dims []int, axis, length int) []int {
	return slices.Replace(slices.Clone(dims), axis, axis+1, length)
}

func ones(count int) []int { return slices.Repeat([]int{1}, count) }
