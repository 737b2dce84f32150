package onnx

import (
	"slices"

	"hipdnn/internal/graph/optimize"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// builder makes the graph of a model. It adds every node, and evaluates only what an operator must know.
type builder struct {
	model     *Model
	g         *ops.Graph
	examples  map[string]*tensor.Array
	outputs   map[*ops.Tensor]string
	evaluator optimize.SizeEvaluator
	varying   map[*ops.Tensor]bool // whether a result depends on an input
	noted     int                  // nodes that those two cover
	steps     int
	fresh     *ops.Tensor // the result that nothing reads yet
	where     string
}

// value is a tensor with ONNX's shape and type. It may have no axes, and if it has no elements, t is nil.
type value struct {
	*builder
	t    *ops.Tensor
	dims []int
	kind kind // 0 for an operator's intermediate results, which are as wide as they need to be
	data *tensor.Array
}

func newBuilder(m *Model, examples map[string]*tensor.Array) *builder {
	return &builder{
		model: m, g: ops.NewGraph(m.name), examples: examples,
		outputs: map[*ops.Tensor]string{}, varying: map[*ops.Tensor]bool{},
		evaluator: optimize.SizeEvaluator{
			Evaluator: &optimize.Evaluator{Writers: map[*ops.Tensor]*ops.Node{}}, Sized: map[*ops.Tensor]bool{},
		},
	}
}

func (b *builder) step() {
	b.steps++
	if b.steps > maxNodes {
		refuse(ops.ErrUnsupported, "with its loops and functions spelt out, the model has more than %d nodes", maxNodes)
	}
}

// made takes the result of a function of package ops.
func (b *builder) made(t *ops.Tensor, dims []int, k kind) *value {
	if err := b.g.Err(); err != nil {
		panic(refusal{unlocated(err)})
	}
	b.step()
	checkDims(dims)
	for ; b.noted < len(b.g.Nodes); b.noted++ {
		n := b.g.Nodes[b.noted]
		for _, out := range n.Outputs() {
			b.evaluator.Writers[out], b.varying[out] = n, slices.ContainsFunc(n.Inputs(), b.varies)
			b.evaluator.Sized[out] = len(b.g.Dims) > 0 && (n.UsesSizes() || slices.ContainsFunc(n.Inputs(), b.isSized))
			if out.Type == 0 {
				out.Type = tensor.F32
			}
		}
	}
	b.fresh = nil
	if t.Virtual {
		b.fresh = t
	}
	return &value{builder: b, t: t, dims: dims, kind: k}
}

// shaped is made for a result with at least one axis.
func (b *builder) shaped(t *ops.Tensor) *value { return b.made(t, t.Dims, 0) }

func (b *builder) varies(t *ops.Tensor) bool { return b.varying[t] || !t.Virtual && !optimize.Fixed(t) }

func (b *builder) nothing(dims []int, k kind) *value {
	checkDims(dims)
	return &value{builder: b, dims: dims, kind: k}
}

func (b *builder) constant(a *tensor.Array, dims []int, k kind) *value {
	if checkDims(dims) == 0 {
		return b.nothing(dims, k)
	}
	a = &tensor.Array{Type: a.Type, Dims: ranked(dims), Data: a.Data}
	v := b.made(optimize.Constant(b.g, a), dims, k)
	v.data = a
	return v
}

func (b *builder) stored(t *tensorProto) *value {
	v := b.constant(t.array(b.model.folder), t.dims, t.kind)
	if v.t != nil {
		v.t.Name = t.name
	}
	return v
}

func table[T tensor.Number](b *builder, k kind, values []T, dims ...int) *value {
	return b.constant(tensor.From(k.info().held, values), dims, k)
}

func (b *builder) scalar(t tensor.Type, x float64) *value {
	return b.constant(tensor.From(t, []float64{x}), nil, 0)
}

// iota returns the numbers below a length, along an axis that some of length 1 follow.
func (b *builder) iota(length, following int) *value {
	dims := append([]int{length}, ones(following)...)
	if length == 0 {
		return b.nothing(dims, 0)
	}
	return b.made(ops.Index(b.scalar(tensor.I32, 0).expand(dims).t, 0), dims, 0)
}

// along returns the coordinates of an axis, ready to broadcast with v.
func (v *value) along(axis int) *value { return v.iota(v.dims[axis], v.rank()-1-axis) }

func (v *value) rank() int   { return len(v.dims) }
func (v *value) size() int   { return dim.Product(v.dims...) }
func (v *value) empty() bool { return v.t == nil }

func (v *value) tensor() *ops.Tensor {
	if v.empty() {
		refuse(ops.ErrUnsupported, "an input without elements, of the dims %v", v.dims)
	}
	return v.t
}

// held returns the type of v's tensor.
func (v *value) held() tensor.Type {
	switch {
	case !v.empty():
		return v.t.Type
	case v.kind != kindUndefined:
		return v.kind.info().held
	}
	return tensor.F32
}

// fixed reports whether v follows from constants alone, and is small enough to compute.
func (v *value) fixed() bool {
	return v.empty() || !v.varies(v.t) && !v.isSized(v.t) && v.size() <= maxList
}

// known computes v, which must follow from constants, or from inputs that have examples.
func (v *value) known() *tensor.Array {
	if v.empty() {
		return tensor.NewArray(v.held(), 0)
	}
	if v.data == nil && v.isSized(v.t) {
		return v.knownAtEverySize()
	}
	if v.size() > maxList {
		refuse(ops.ErrUnsupported, "a list of more than %d numbers", maxList)
	}
	if v.data == nil {
		v.bind(v.t, map[*ops.Tensor]bool{})
		v.data = must(v.evaluator.Evaluate(v.t))
		v.t = v.constant(v.data, v.dims, v.kind).t
	}
	return v.data
}

// bind makes constants of the inputs that t depends on.
func (b *builder) bind(t *ops.Tensor, seen map[*ops.Tensor]bool) {
	if seen[t] || !b.varies(t) {
		return
	}
	seen[t] = true
	if t.Virtual {
		for _, x := range b.evaluator.Writers[t].Inputs() {
			b.bind(x, seen)
		}
		return
	}
	example := b.examples[t.Name]
	if example == nil || t.Type.IsFloat() && t.Elements() > 2*maxRank {
		refuse(ops.ErrUnsupported,
			"a shape or a branch depends on the data of the input %q; if that is always the same, give it with "+
				"--bind, or Options.Inputs in Go", t.Name)
	}
	need(example.Len() == t.Elements(), "the input %q needs %d values, not %d", t.Name, t.Elements(), example.Len())
	t.Data = tensor.From(t.Type, tensor.Values[float64](example), t.Dims...)
	if t.Type == example.Type {
		t.Data.Data = slices.Clone(example.Data)
	}
}
