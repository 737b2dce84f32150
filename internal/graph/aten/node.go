package aten

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// node is one use of an operator.
type node struct {
	*converter
	Node
	unread map[string]*Argument
}

// placement names the arguments that only say what PyTorch has inferred about the result.
var placement = []string{"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad"}

func (c *converter) apply(given Node) {
	n := &node{converter: c, Node: given, unread: maps.Clone(given.Arguments)}
	lower, known := operators[n.Operator]
	if !known {
		compose.Refuse(ops.ErrUnsupported, "this operator")
	}
	c.Seal()
	results, first := make([]*compose.Value, len(n.Results)), len(c.Graph.Nodes)
	if slices.ContainsFunc(n.Results, c.hasElements) {
		results = lower(n)
		n.ignore(placement...)
		maps.DeleteFunc(n.unread, func(_ string, a *Argument) bool { return a == nil })
		if len(n.unread) > 0 {
			compose.Refuse(ops.ErrUnsupported, "the arguments %q", slices.Sorted(maps.Keys(n.unread)))
		}
	}
	for i, name := range n.Results {
		switch {
		case name == "":
		case !c.hasElements(name):
			c.values[name] = c.Nothing(n.dims(i), n.kind(i))
		case i >= len(results) || results[i] == nil:
			compose.Refuse(ops.ErrUnsupported, "its result %d", i)
		case !slices.Equal(results[i].Dims, n.dims(i)):
			compose.Refuse(ops.ErrShape, "its result has the dims %v here, but %v in PyTorch",
				results[i].Dims, n.dims(i))
		default:
			c.values[name] = results[i].Result(n.kind(i))
		}
	}
	for _, added := range c.Graph.Nodes[first:] {
		added.Name = cmp.Or(added.Name, n.Name)
	}
}

func (c *converter) hasElements(name string) bool {
	return name != "" && !slices.Contains(c.lengths(c.described(name).Dims), 0)
}

// wants reports whether PyTorch gives a result, and that has elements.
func (n *node) wants(result int) bool {
	return result < len(n.Results) && n.hasElements(n.Results[result])
}

// dims returns those of a result.
func (n *node) dims(result int) []int { return n.lengths(n.described(n.Results[result]).Dims) }

// kind returns that of a result.
func (n *node) kind(result int) compose.Kind { return kindOf(n.described(n.Results[result]).Type) }

// fitted gives an optional value the dims of a result, which has as many elements.
func (n *node) fitted(result int, v *compose.Value) *compose.Value {
	if !n.wants(result) {
		return nil
	}
	return v.Result(n.kind(result)).Reshape(n.dims(result)...)
}

// results takes those of one operation, of which the optional ones may be nil.
func (n *node) results(tensors ...*ops.Tensor) []*compose.Value {
	all := make([]*compose.Value, len(tensors))
	for i, t := range tensors {
		if t != nil && n.wants(i) {
			all[i] = n.fitted(i, n.Shaped(t))
		}
	}
	return all
}

func (n *node) has(name string) bool { return n.Arguments[name] != nil }

func (n *node) ignore(names ...string) {
	for _, name := range names {
		delete(n.unread, name)
	}
}

func (n *node) argument(name string) *Argument {
	if !n.has(name) {
		compose.Refuse(ops.ErrUnsupported, "a form without the argument %s", name)
	}
	n.ignore(name)
	return n.Arguments[name]
}

func (n *node) tensorOf(a *Argument) *compose.Value {
	if a == nil || a.Tensor == "" {
		compose.Refuse(ops.ErrUnsupported, "a form that has no tensor where the usual one has")
	}
	return n.value(a.Tensor)
}

func (n *node) tensor(name string) *compose.Value { return n.tensorOf(n.argument(name)) }

// optional returns a tensor, or nil for None.
func (n *node) optional(name string) *compose.Value {
	if !n.has(name) {
		return nil
	}
	return n.tensor(name)
}

// held returns the tensor of an optional argument, or nil.
func (n *node) held(name string) *ops.Tensor {
	if !n.has(name) {
		return nil
	}
	return n.tensor(name).Tensor()
}

// ranked gives a scalar one axis, since PyTorch lets an operator name that.
func (n *node) ranked(name string) *compose.Value {
	x := n.tensor(name)
	return x.Reshape(compose.Ranked(x.Dims)...)
}

// integerOf limits a constant so that sums with it cannot overflow, as the end of a slice would.
func (n *node) integerOf(a *Argument) int {
	if a == nil || a.Integer == "" {
		compose.Refuse(ops.ErrUnsupported, "a form that has no integer where the usual one has")
	}
	if k, err := strconv.Atoi(a.Integer); err == nil {
		return max(-compose.MaxSize, min(k, compose.MaxSize))
	}
	return n.length(a.Integer)
}

// size reads an integer that may depend on run-time sizes, or returns a default for None.
func (n *node) size(name string, otherwise int) int {
	if !n.has(name) {
		return otherwise
	}
	return n.integerOf(n.argument(name))
}

// sizes reads a list of such integers, or a single one. None is an empty list.
func (n *node) sizes(name string) (all []int) {
	if !n.has(name) {
		return nil
	} else if a := n.argument(name); a.List == nil {
		return []int{n.integerOf(a)}
	}
	for _, a := range n.argument(name).List {
		all = append(all, n.integerOf(a))
	}
	return all
}

func fixed(name string, integers ...int) []int {
	if dim.IsSymbolic(integers...) {
		compose.Refuse(ops.ErrUnsupported, "a run-time size as its %s", name)
	}
	return integers
}

// integer is [node.size] for a constant.
func (n *node) integer(name string, otherwise int) int {
	return fixed(name, n.size(name, otherwise))[0]
}

// integers is [node.sizes] for constants.
func (n *node) integers(name string) []int { return fixed(name, n.sizes(name)...) }

// perAxis reads a list with a constant for each of some axes, or one for them all.
func (n *node) perAxis(name string, count int) []int {
	list := n.integers(name)
	if len(list) == 1 {
		return slices.Repeat(list, count)
	}
	compose.Need(len(list) == count, "its %s needs %d values, not %v", name, count, list)
	return list
}

func (n *node) flag(name string) bool { return n.integer(name, 0) != 0 }

// axis reads the argument dim, for a tensor.
func (n *node) axis(x *compose.Value) int { return x.Axis(n.integer("dim", 0)) }

func (n *node) real(name string, otherwise float64) float64 {
	if !n.has(name) {
		return otherwise
	}
	a := n.argument(name)
	x, err := strconv.ParseFloat(cmp.Or(a.Real, a.Integer), 64)
	if err != nil {
		compose.Refuse(ops.ErrUnsupported, "anything but a constant as its %s", name)
	}
	return x
}

func (n *node) text(name string) string {
	if !n.has(name) {
		return ""
	}
	return n.argument(name).Text
}

// wide returns the type that arithmetic on a kind is done in.
func wide(k compose.Kind) tensor.Type {
	switch held := k.Info().Held; {
	case held.Size() == tensor.F64.Size():
		return held
	case held.IsFloat():
		return tensor.F32
	}
	return tensor.I32
}

// number returns a tensor, or one of Python's numbers as a value without axes that holds it exactly.
func (n *node) number(name string) *compose.Value {
	a := n.argument(name)
	if a.Tensor != "" {
		return n.tensorOf(a)
	} else if a.Real != "" {
		return n.Scalar(tensor.F64, n.real(name, 0))
	}
	if k, err := strconv.ParseInt(a.Integer, 10, 64); err == nil {
		return compose.Table(n.Builder, compose.Int64, []int64{k}).Loose()
	}
	return n.SizeScalar(tensor.I64, n.integerOf(a))
}

// operand reads a tensor or a number for arithmetic on a kind. As in PyTorch, a scalar is not rounded to 16 bits.
func (n *node) operand(name string, k compose.Kind) *compose.Value {
	t, a := wide(k), n.argument(name)
	if x, err := strconv.ParseFloat(cmp.Or(a.Real, a.Integer), 64); err == nil &&
		(t.IsFloat() || a.Real == "" && math.Abs(x) <= math.MaxInt32) {
		return n.Scalar(t, t.Round(x))
	}
	x := n.number(name)
	switch {
	case x.Kind == k && k != compose.Bool:
		return x
	case x.Rank() == 0 && t == tensor.F32:
		return x.To(compose.Float)
	case k == compose.Bool:
		return x.To(k).Cast(t)
	}
	return x.To(k)
}

// self reads the first operand, for arithmetic on the result's kind.
func (n *node) self() *compose.Value { return n.operand("self", n.kind(0)) }

func (n *node) other() *compose.Value { return n.operand("other", n.kind(0)) }
