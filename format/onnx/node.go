package onnx

import (
	"cmp"
	"slices"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
)

// node is one use of an operator. An attribute that nothing reads is refused, since it may change the meaning.
type node struct {
	*converter
	*scope
	op, name           string
	inputs, results    []*compose.Value
	names              []string // of the results
	attributes, unread map[string]*attribute
}

// optional returns an input, or nil.
func (n *node) optional(i int) *compose.Value {
	if i < len(n.inputs) {
		return n.inputs[i]
	}
	return nil
}

func (n *node) in(i int) *compose.Value {
	compose.Need(n.optional(i) != nil, "it lacks its input %d", i)
	return n.inputs[i]
}

// all returns the inputs of an operator that takes any number.
func (n *node) all() []*compose.Value {
	for i := range max(len(n.inputs), 1) {
		n.in(i)
	}
	return n.inputs
}

func (n *node) wants(output int) bool { return output < len(n.names) && n.names[output] != "" }

// set gives an output its value.
func (n *node) set(output int, v *compose.Value) {
	if !n.wants(output) || v == nil {
		return
	}
	if v.Kind == compose.Undefined {
		v = v.Result(n.in(0).Kind)
	}
	n.results[output] = v
	n.Seal()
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
	compose.Need(len(list) == 1, "its attribute %s must be one %T", name, otherwise)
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
	compose.Need(k > 0 && k <= compose.MaxList, "its attribute %s must be from 1 to %d, not %d", name, compose.MaxList,
		k)
	return k
}

// choice reads one of some words, of which the first is the default.
func (n *node) choice(name string, words ...string) string {
	word := single(n, name, n.attribute(name).texts, words[0])
	if !slices.Contains(words, word) {
		compose.Refuse(ops.ErrUnsupported, "the %s %q; there are %q", name, word, words)
	}
	return word
}

// list reads an attribute with a number for each of some axes.
func (n *node) list(name string, length, otherwise, least int) []int {
	list := slices.Clone(n.attribute(name).ints)
	if !n.has(name) {
		list = slices.Repeat([]int{otherwise}, length)
	}
	compose.Need(len(list) == length && !slices.ContainsFunc(list, func(k int) bool {
		return k < least || k > compose.MaxList
	}),
		"its attribute %s needs %d values from %d to %d, not %v", name, length, least, compose.MaxList, list)
	return list
}

// axes reads those that newer opsets take as an input, and older ones as an attribute. It is nil if there are none.
func (n *node) axes(input int) []int {
	if v := n.optional(input); v != nil {
		return v.Ints()
	}
	return n.attribute("axes").ints
}

// axis reads an axis of the first input.
func (n *node) axis(otherwise int) int { return n.in(0).Axis(n.integer("axis", otherwise)) }
