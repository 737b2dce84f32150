// Package compose builds operators out of those of package ops, for the front ends that read models. Its values have
// what frameworks' tensors have and hipDNN's lack: no axes, no elements, and integers that wrap.
//
// Its functions report a fault by a panic, which a front end turns into an error with [Catch].
package compose

import (
	"slices"

	"hipdnn/internal/graph/optimize"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// Builder makes the graph of a model. It adds every node, and evaluates only what an operator must know.
type Builder struct {
	Graph     *ops.Graph
	examples  map[string]*tensor.Array
	evaluator optimize.SizeEvaluator
	varying   map[*ops.Tensor]bool // whether a result depends on an input
	noted     int                  // nodes that those two cover
	steps     int
	fresh     *ops.Tensor // the result that nothing reads yet

	seed   *Value
	draws  int                  // counts the operators that have used the seed
	counts map[index.Dim]*Value // the lengths that depend on data, by their symbols
}

// Value is a tensor with a framework's shape and type. It may have no axes, and if it has no elements, T is nil.
type Value struct {
	*Builder
	T    *ops.Tensor
	Dims []int
	Kind Kind // 0 for an operator's intermediate results, which are as wide as they need to be
	data *tensor.Array
}

// NewBuilder starts a graph. An input that decides a shape becomes a constant, if there is an example of it.
func NewBuilder(name string, examples map[string]*tensor.Array) *Builder {
	return &Builder{
		Graph: ops.NewGraph(name), examples: examples, varying: map[*ops.Tensor]bool{},
		counts: map[index.Dim]*Value{},
		evaluator: optimize.SizeEvaluator{
			Evaluator: &optimize.Evaluator{Writers: map[*ops.Tensor]*ops.Node{}}, Sized: map[*ops.Tensor]bool{},
		},
	}
}

// Check stops at the graph's first error.
func (b *Builder) Check() {
	if err := b.Graph.Err(); err != nil {
		panic(refusal{unlocated(err)})
	}
}

// Seal keeps the last result from being rounded in place, since more than one operator may read it.
func (b *Builder) Seal() { b.fresh = nil }

// Writer returns the node that has made v.
func (v *Value) Writer() *ops.Node { return v.evaluator.Writers[v.T] }

// Step counts work, and refuses a model that spells out into too much.
func (b *Builder) Step() {
	b.steps++
	if b.steps > MaxNodes {
		Refuse(ops.ErrUnsupported, "with its loops and functions spelt out, the model has more than %d nodes", MaxNodes)
	}
}

// made takes the result of a function of package ops.
func (b *Builder) made(t *ops.Tensor, dims []int, k Kind) *Value {
	b.Check()
	b.Step()
	CheckDims(dims)
	for ; b.noted < len(b.Graph.Nodes); b.noted++ {
		n := b.Graph.Nodes[b.noted]
		for _, out := range n.Outputs() {
			b.evaluator.Writers[out], b.varying[out] = n, slices.ContainsFunc(n.Inputs(), b.Varies)
			b.evaluator.Sized[out] = len(b.Graph.Dims) > 0 &&
				(n.UsesSizes() || slices.ContainsFunc(n.Inputs(), b.IsSized))
			if out.Type == 0 {
				out.Type = tensor.F32
			}
		}
	}
	b.fresh = nil
	if t.Virtual {
		b.fresh = t
	}
	return &Value{Builder: b, T: t, Dims: dims, Kind: k}
}

// Shaped is [Builder.Made] for a result with at least one axis.
func (b *Builder) Shaped(t *ops.Tensor) *Value { return b.made(t, t.Dims, 0) }

// Varies reports whether t depends on an input.
func (b *Builder) Varies(t *ops.Tensor) bool { return b.varying[t] || !t.Virtual && !optimize.Fixed(t) }

// Nothing returns a value without elements.
func (b *Builder) Nothing(dims []int, k Kind) *Value {
	CheckDims(dims)
	return &Value{Builder: b, Dims: dims, Kind: k}
}

// Constant returns an array as a value.
func (b *Builder) Constant(a *tensor.Array, dims []int, k Kind) *Value {
	if CheckDims(dims) == 0 {
		return b.Nothing(dims, k)
	}
	a = &tensor.Array{Type: a.Type, Dims: Ranked(dims), Data: a.Data}
	v := b.made(optimize.Constant(b.Graph, a), dims, k)
	v.data = a
	return v
}

// Table returns some numbers as a constant.
func Table[T tensor.Number](b *Builder, k Kind, values []T, dims ...int) *Value {
	return b.Constant(tensor.From(k.Info().Held, values), dims, k)
}

// Scalar returns a number as a value without axes.
func (b *Builder) Scalar(t tensor.Type, x float64) *Value {
	return b.Constant(tensor.From(t, []float64{x}), nil, 0)
}

// Iota returns the numbers below a length, along an axis that some of length 1 follow.
func (b *Builder) Iota(length, following int) *Value {
	dims := append([]int{length}, Ones(following)...)
	if length == 0 {
		return b.Nothing(dims, 0)
	}
	return b.made(ops.Index(b.Scalar(tensor.I32, 0).Expand(dims).T, 0), dims, 0)
}

// Along returns the coordinates of an axis, ready to broadcast with v.
func (v *Value) Along(axis int) *Value { return v.Iota(v.Dims[axis], v.Rank()-1-axis) }

// Rank counts the axes.
func (v *Value) Rank() int { return len(v.Dims) }

// Size counts the elements.
func (v *Value) Size() int { return dim.Product(v.Dims...) }

// IsEmpty reports whether there is no element.
func (v *Value) IsEmpty() bool { return v.T == nil }

// Tensor returns T, and refuses a value that has none.
func (v *Value) Tensor() *ops.Tensor {
	if v.IsEmpty() {
		Refuse(ops.ErrUnsupported, "an input without elements, of the dims %v", v.Dims)
	}
	return v.T
}

// Held returns the type of v's tensor.
func (v *Value) Held() tensor.Type {
	switch {
	case !v.IsEmpty():
		return v.T.Type
	case v.Kind != Undefined:
		return v.Kind.Info().Held
	}
	return tensor.F32
}
