package ops

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/fields"
	"hipdnn/tensor"
)

// NewGraph returns an empty graph that computes in f32. Its outputs take the type of its first
// floating-point input, unless [Tensor.As] says otherwise.
func NewGraph(name string) *Graph {
	return &Graph{Name: name, ComputeType: tensor.F32, IntermediateType: tensor.F32}
}

// Err returns the first error in building the graph.
func (g *Graph) Err() error { return g.err }

// fail records an error at the first caller outside this package.
func (g *Graph) fail(err error) {
	if g.err != nil {
		return
	}
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	frame, more := frames.Next()
	for more && strings.HasPrefix(frame.Function, "hipdnn/ops.") {
		frame, more = frames.Next()
	}
	g.err = fmt.Errorf("%s:%d: %w", filepath.Base(frame.File), frame.Line, err)
}

func (g *Graph) add(t *Tensor) *Tensor {
	if g.nextUID == 0 { // the graph may have come from a file
		for _, old := range g.Tensors {
			g.nextUID = max(g.nextUID, old.UID)
		}
	}
	g.nextUID++
	t.UID, t.graph, g.Tensors = g.nextUID, g, append(g.Tensors, t)
	return t
}

// Input declares a tensor that the caller supplies, in row-major order.
func (g *Graph) Input(name string, t tensor.Type, dims ...int) *Tensor {
	x := g.add(&Tensor{Desc: tensor.Desc{Name: name, Type: t, Dims: slices.Clone(dims), Strides: tensor.Packed(dims)}})
	if err := x.check(); err != nil {
		g.fail(fmt.Errorf("input %v: %w", x, err))
	}
	if g.IOType == 0 && t.IsFloat() {
		g.IOType = t
	}
	return x
}

// Scalar returns a constant of the graph's compute type, which broadcasts to any shape.
func (g *Graph) Scalar(value float64) *Tensor {
	return g.add(&Tensor{Desc: tensor.Desc{Type: g.ComputeType, Dims: []int{1}}, Constant: &value})
}

// Param declares a scalar that the caller passes by value at each execution. It broadcasts to any shape.
func (g *Graph) Param(name string, t tensor.Type) *Tensor {
	return g.add(&Tensor{Desc: tensor.Desc{Name: name, Type: t, Dims: []int{1}}, ByValue: true})
}

// Const returns a constant, such as a layer's weights, that compiled programs carry with them. The array is not copied.
func (g *Graph) Const(name string, a *tensor.Array) *Tensor {
	if a == nil {
		a = &tensor.Array{}
	}
	x := g.add(&Tensor{Desc: tensor.Desc{Name: name, Type: a.Type, Dims: slices.Clone(a.Dims)}, Data: a})
	if err := x.finishInput(); err != nil {
		g.fail(err)
	}
	return x
}

// Output gives a result a name and a buffer. Unless it is given strides, it is laid out like the
// input that it comes from.
func (g *Graph) Output(name string, t *Tensor) *Tensor {
	if t == nil || t.graph != g {
		g.fail(fmt.Errorf("%w: output %q is not a tensor of this graph", ErrInvalid, name))
		return g.add(&Tensor{Virtual: true})
	}
	if !t.Virtual {
		t = Cast(t, t.Type)
	}
	if g.IOType == 0 {
		g.IOType = tensor.F32
	}
	t.Name, t.Virtual = name, false
	return t
}

// As sets the tensor's type.
func (t *Tensor) As(element tensor.Type) *Tensor {
	t.Type = element
	return t
}

// Named sets the tensor's name, which generated code and errors use.
func (t *Tensor) Named(name string) *Tensor {
	t.Name = name
	return t
}

// Strided sets the tensor's strides, in elements.
func (t *Tensor) Strided(strides ...int) *Tensor {
	t.Strides = slices.Clone(strides)
	return t
}

// Ordered lays the tensor out without gaps, with its axes from slowest to fastest as listed.
func (t *Tensor) Ordered(axes ...int) *Tensor {
	if slices.Equal(slices.Sorted(slices.Values(axes)), num.Range(0, len(t.Dims))) {
		return t.Strided(tensor.Packed(t.Dims, axes...)...)
	}
	graphOf(t).fail(fmt.Errorf("%w: the order %v must list each axis of %v once", ErrInvalid, axes, t))
	return t
}

// ChannelsLast lays the tensor out with axis 1 fastest, as in NHWC.
func (t *Tensor) ChannelsLast() *Tensor {
	return t.Ordered(slices.Concat([]int{0}, num.Range(2, len(t.Dims)), []int{1})...)
}

// graphOf returns the graph of the first tensor that has one. Without any, it returns a graph in
// which to record the error.
func graphOf(tensors ...*Tensor) *Graph {
	for _, t := range tensors {
		if t != nil && t.graph != nil {
			return t.graph
		}
	}
	return NewGraph("")
}

// Apply adds a node for an operation whose inputs and attributes are set, and returns it with its results.
// An optional result is computed only if its field points to a new [Tensor]:
//
//	norm := ops.Apply(&ops.LayerNormOp{X: x, Scale: s, Bias: b, Epsilon: g.Scalar(1e-5), Mean: &ops.Tensor{}})
//	g.Output("y", norm.Y)
//	g.Output("mean", norm.Mean)
//
// Any f64 input makes the results f64.
func Apply[T Operation](op T) T {
	apply(op)
	return op
}

// apply returns the node, which is in no graph if there is an error.
func apply(op Operation) *Node {
	n := &Node{Op: op}
	inputs := n.Inputs()
	g := graphOf(inputs...)
	if anyOfType(tensor.F64, inputs) {
		n.ComputeType = tensor.F64
	}
	for _, f := range fields.Of(op) {
		for _, slot := range slots(f) {
			switch t := *slot; {
			case t == nil && f.Optional:
			case f.Kind == fields.In && (t == nil || t.graph != g), f.Kind == fields.Out && t != nil && t.graph != nil:
				g.fail(fmt.Errorf("%w: %v: every argument must be a tensor of one graph, and every result new",
					ErrInvalid, op))
			case f.Kind == fields.Out:
				t = g.add(cmp.Or(t, &Tensor{}))
				t.Virtual, t.Type, *slot = true, cmp.Or(t.Type, resultType(n, f)), t
			}
		}
	}
	if g.err == nil {
		if err := n.infer(); err != nil {
			g.fail(fmt.Errorf("%v: %w", n, err))
		}
		g.Nodes = append(g.Nodes, n)
	}
	return n
}

// resultType returns the type of a result that has none, or 0 to leave that to the graph's defaults.
func resultType(n *Node, f fields.Field) tensor.Type {
	switch n.Op.(type) {
	case *AttentionOp, *GdnOp, *KdaOp:
		if f.Optional { // 16 bits would spoil a gradient or a state
			return cmp.Or(n.ComputeType, tensor.F32)
		}
	case *RoutingOp:
		return tensor.I32
	}
	if f.Name == "index" || f.Name == "indices" {
		return tensor.I32
	}
	return n.ComputeType
}

// build is apply for an operation with one result, which is computed as an integer if all its inputs are integers.
func build(op Operation) *Tensor {
	n := apply(op)
	out := n.Outputs()[0]
	if allIntegers(n.Inputs()) {
		n.ComputeType = tensor.I32
		if anyOfType(tensor.I64, n.Inputs()) {
			n.ComputeType = tensor.I64
		}
		out.Type = n.ComputeType
	}
	return out
}

func allIntegers(tensors []*Tensor) bool {
	return !slices.ContainsFunc(tensors, func(t *Tensor) bool { return !t.Type.Valid() || t.Type.IsFloat() })
}

func anyOfType(kind tensor.Type, tensors []*Tensor) bool {
	return slices.ContainsFunc(tensors, func(t *Tensor) bool { return t.Type == kind })
}
