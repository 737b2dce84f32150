package onnx

import (
	"slices"
	"strings"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// term is a value with a label for each axis. The axes of an ellipsis get the lowest runes, counted from the last.
type term struct {
	operand *compose.Value
	labels  []rune
}

func spell(text string, broadcast int) (labels []rune) {
	before, after, found := strings.Cut(text, "...")
	compose.Need(!strings.ContainsFunc(before+after, func(r rune) bool {
		return r|32 < 'a' || r|32 > 'z'
	}), "%q is not a list of letters", text)
	for i := broadcast; found && i > 0; i-- {
		labels = append(labels, rune(i))
	}
	return slices.Concat([]rune(before), labels, []rune(after))
}

func einsum(n *node) *compose.Value {
	equation := strings.ReplaceAll(single(n, "equation", n.attribute("equation").texts, ""), " ", "")
	left, right, explicit := strings.Cut(equation, "->")
	texts, widest := strings.Split(left, ","), 0
	compose.Need(len(texts) == len(n.all()), "the equation %q needs %d inputs", equation, len(texts))
	terms := make([]term, len(texts))
	for i, text := range texts {
		hidden := n.in(i).Rank() - len(spell(text, 0))
		terms[i], widest = term{n.in(i), spell(text, hidden)}, max(widest, hidden)
		compose.Need(len(terms[i].labels) == n.in(i).Rank(), "%q does not fit the dims %v", text, n.in(i).Dims)
	}
	if !explicit {
		right = "..." + string(slices.DeleteFunc(slices.Sorted(slices.Values([]rune(left))), func(r rune) bool {
			return r < 'A' || strings.Count(left, string(r)) > 1
		}))
	}
	result, total := spell(right, widest), terms[0].diagonal()
	for i, next := range terms[1:] {
		needed := slices.Clone(result)
		for _, later := range terms[i+2:] {
			needed = append(needed, later.labels...)
		}
		total = total.contract(next.diagonal(), needed)
	}
	compose.Need(len(those(result, total.labels, true)) == len(result), "the result %q has a label that no input has",
		right)
	return total.keep(result).arranged(result).operand
}

// those returns the labels that are among some others, or that are not.
func those(labels, among []rune, present bool) []rune {
	return slices.DeleteFunc(slices.Clone(labels), func(r rune) bool { return slices.Contains(among, r) != present })
}

func (t term) axes(labels []rune) (axes []int) {
	for _, r := range labels {
		axes = append(axes, slices.Index(t.labels, r))
	}
	return axes
}

func (t term) arranged(labels []rune) term {
	return term{t.operand.Transpose(t.axes(labels)...), labels}
}

// diagonal leaves one axis for each label.
func (t term) diagonal() term {
	var labels []rune
	var dims, steps []int
	for axis, step := range tensor.Packed(t.operand.Dims) {
		if at := slices.Index(labels, t.labels[axis]); at >= 0 {
			compose.Need(dims[at] == t.operand.Dims[axis], "the axes of one label differ in %v", t.operand.Dims)
			steps[at] = dim.Sum(steps[at], step)
		} else {
			labels = append(labels, t.labels[axis])
			dims = append(dims, t.operand.Dims[axis])
			steps = append(steps, step)
		}
	}
	if len(labels) == len(t.labels) {
		return t
	}
	for axis := 1; axis < t.operand.Rank(); axis++ { // which the steps follow from
		t.operand.Static(axis)
	}
	return term{t.operand.Reshape(t.operand.Size()).View(dims, make([]int, len(dims)), steps, nil, 0), labels}
}

// keep sums over all other labels.
func (t term) keep(labels []rune) term {
	axes := t.axes(those(t.labels, labels, false))
	if len(axes) == 0 {
		return t
	}
	return term{t.operand.Sum(axes...).Drop(axes...), those(t.labels, labels, true)}
}

// contract multiplies two terms as a batch of matrices.
func (t term) contract(u term, needed []rune) term {
	t, u = t.keep(slices.Concat(needed, u.labels)), u.keep(slices.Concat(needed, t.labels))
	shared := those(t.labels, u.labels, true)
	rows := those(t.labels, u.labels, false)
	columns := those(u.labels, t.labels, false)
	batch, summed := those(shared, needed, true), those(shared, needed, false)
	lengths := func(x term, labels []rune) []int { return num.Pick(x.operand.Dims, x.axes(labels)) }
	depth, first := compose.Broadcast(lengths(t, summed), lengths(u, summed)), len(batch)
	a := t.arranged(slices.Concat(batch, rows, summed)).operand.Expand(depth).Merge(first, first+len(rows))
	b := u.arranged(slices.Concat(batch, columns, summed)).operand.Expand(depth).Merge(first, first+len(columns))
	y := a.Merge(first+1, a.Rank()).Times(b.Merge(first+1, b.Rank()).Shift(first, first+1))
	return term{
		y.Reshape(slices.Concat(y.Dims[:first], lengths(t, rows), lengths(u, columns))...),
		slices.Concat(batch, rows, columns),
	}
}
