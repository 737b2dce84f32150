package onnx

import (
	"cmp"
	"slices"
	"strings"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/tensor"
)

// A sequence exists only while the model is read, so its length and its positions must follow from constants and
// shapes. An optional is its value, or else the one that stands for a missing one.
var sequences = map[string]operator{
	"SequenceEmpty": {11, func(n *node) *compose.Value {
		n.ignore("dtype")
		return n.sequence(nil)
	}},
	"SequenceConstruct": {11, func(n *node) *compose.Value { return n.sequence(n.all()) }},
	"SequenceLength":    {11, func(n *node) *compose.Value { return n.ShapeList([]int{len(n.items())}).Reshape() }},
	"SequenceAt":        {11, func(n *node) *compose.Value { return n.items()[n.position(1, len(n.items())-1)] }},
	"SequenceInsert": {11, func(n *node) *compose.Value {
		return n.sequence(slices.Insert(n.items(), n.position(2, len(n.items())), n.in(1)))
	}},
	"SequenceErase": {11, func(n *node) *compose.Value {
		at := n.position(1, len(n.items())-1)
		return n.sequence(slices.Delete(n.items(), at, at+1))
	}},
	"ConcatFromSequence": {11, func(n *node) *compose.Value {
		parts := n.items()
		compose.Need(len(parts) > 0, "the sequence is empty")
		if n.flag("new_axis") {
			return compose.Stack(compose.Resolve(parts[0].Rank()+1, n.integer("axis", 0))[0], parts...)
		}
		return compose.Concat(parts[0].Axis(n.integer("axis", 0)), parts...)
	}},
	"SplitToSequence": {11, splitToSequence}, "SequenceMap": {17, mapSequence},

	"Optional": {15, func(n *node) *compose.Value {
		n.ignore("type")
		if n.missing == nil {
			n.missing = n.sequence(nil)
		}
		return cmp.Or(n.optional(0), n.missing)
	}},
	"OptionalHasElement": {15, func(n *node) *compose.Value {
		return compose.Table(n.Builder, compose.Bool, []int{num.Bit(n.optional(0) != nil && n.in(0) != n.missing)})
	}},
	"OptionalGetElement": {15, func(n *node) *compose.Value {
		compose.Need(n.in(0) != n.missing, "the optional has no element")
		return n.in(0)
	}},
}

func takesSequences(op string) bool {
	return strings.Contains(op, "Sequence") && op != "ReverseSequence" || strings.HasPrefix(op, "Optional") ||
		op == "Identity" || op == "Loop"
}

func (b *converter) isSequence(v *compose.Value) bool {
	_, is := b.sequences[v]
	return is
}

// sequence returns a value that stands for some others.
func (n *node) sequence(items []*compose.Value) *compose.Value {
	compose.CheckList(len(items))
	compose.Need(!slices.ContainsFunc(items, n.isSequence), "a sequence holds only tensors")
	v := n.Nothing([]int{0}, compose.Float)
	n.sequences[v] = items
	return v
}

// items returns a copy of those of the first input.
func (n *node) items() []*compose.Value {
	compose.Need(n.isSequence(n.in(0)) && n.in(0) != n.missing, "its first input must be a sequence")
	return slices.Clone(n.sequences[n.in(0)])
}

// position reads one in the first input's sequence, which is by default the last that is allowed.
func (n *node) position(input, last int) int {
	at, length := last, len(n.items())
	if n.optional(input) != nil {
		at = n.in(input).Whole()
		at += length * num.Bit(at < 0)
	}
	compose.Need(at >= 0 && at <= last, "a sequence of %d has no such position", length)
	return at
}

func splitToSequence(n *node) *compose.Value {
	x, axis, given := n.in(0), n.axis(0), n.optional(1)
	drops := n.integer("keepdims", 1) == 0 && given == nil
	var lengths []int
	if given != nil && given.Rank() > 0 {
		lengths = given.Lengths()
	} else {
		each := cmp.Or(given, n.Scalar(tensor.I32, 1)).Whole()
		compose.Need(each > 0, "its parts need a positive length")
		compose.CheckList(x.Static(axis) / each)
		for start := 0; start < x.Dims[axis]; start += each {
			lengths = append(lengths, min(each, x.Dims[axis]-start))
		}
	}
	parts := x.Parts(axis, lengths...)
	for i, part := range parts {
		if drops {
			parts[i] = part.Drop(axis)
		}
	}
	return n.sequence(parts)
}

func mapSequence(n *node) *compose.Value {
	n.ignore("body")
	results := make([][]*compose.Value, len(n.names))
	for at := range n.items() {
		inputs := slices.Clone(n.all())
		for i, v := range inputs {
			if n.isSequence(v) {
				compose.Need(len(n.sequences[v]) == len(n.sequences[n.in(0)]), "its sequences need one length")
				inputs[i] = n.sequences[v][at]
			}
		}
		outputs := n.enter("body", inputs...)
		compose.Need(len(outputs) == len(results), "its body needs %d outputs", len(results))
		for i, v := range outputs {
			results[i] = append(results[i], v)
		}
	}
	for i, items := range results {
		n.set(i, n.sequence(items))
	}
	return nil
}
