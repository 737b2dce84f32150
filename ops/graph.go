// Package ops builds, checks and lowers graphs of hipDNN operations.
//
// Functions such as [Add] and [MatMul] add a node to the graph of their arguments and infer its
// shape. A graph keeps the first error, with the line that caused it, so calls can nest:
//
//	g := ops.NewGraph("linear")
//	x := g.Input("x", tensor.F16, 128, 64)
//	w := g.Input("w", tensor.F16, 64, 256)
//	g.Output("y", ops.ReLU(ops.MatMul(x, w)))
//
// Results that are not outputs are virtual: they have no buffer, and are fused where possible.
package ops

//go:generate go run ../internal/graph/opgen -root ..

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"hipdnn/internal/graph/fields"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Every error about a graph wraps one of these.
var (
	ErrInvalid     = errors.New("invalid graph")
	ErrShape       = errors.New("shape mismatch")
	ErrUnsupported = errors.New("not supported")
)

// Graph is a set of operations on tensors. It is not safe to build one from several goroutines.
type Graph struct {
	Name string

	// The types of nodes, real tensors and virtual tensors that leave theirs unset.
	ComputeType, IOType, IntermediateType tensor.Type

	PreferredEngine *int64 // the id of the engine to use, if it takes the graph

	// FixedInputs names the inputs of a model whose defaults have become constants. A run that is given one fails.
	FixedInputs []string
	// AsWritten, unless it is nil, returns the model that this graph was optimised from. Verifying compares with both.
	AsWritten func() (*Graph, error)

	// OverrideShapes says that the tensors' dims are maxima, and that an engine's plan takes other dims and strides
	// with each call. Outside package engine the graph has the shapes that it declares.
	OverrideShapes bool

	Dims    []Dim // the run-time sizes
	Tensors []*Tensor
	Nodes   []*Node

	mayBeEmpty bool   // it comes from [Graph.At], so a dim may be 0
	declared   *Graph // see [Graph.Declared]
	err        error
	nextUID    int64
	depth      int // of custom operations within custom operations
}

// Tensor is a value in a graph. The dims and strides of a result may be left empty, to be inferred.
type Tensor struct {
	tensor.Desc
	Virtual  bool
	Constant *float64 // the value of a scalar that needs no buffer
	// ByValue says that the caller passes this scalar at each execution, with no buffer. Constant is then its default.
	ByValue bool
	Data    *tensor.Array // the elements of a constant that the program carries with it

	// See [Tensor.RaggedBy]. A multiplier of 0 is 1.
	Ragged           *Tensor
	RaggedMultiplier int
	lengths          []*Tensor

	Replaces *Tensor // see [Tensor.Replacing]

	isPort bool // whether or not a node uses it, as an input that gave [Graph.At] a size is
	graph  *Graph
}

// Node applies an operation.
type Node struct {
	Name        string
	ComputeType tensor.Type
	Op          Operation
}

// Operation is a pointer to one of this package's structs whose names end in Op.
type Operation interface {
	fmt.Stringer
	// infer checks the attributes and the inputs' dims, and sets or checks the outputs' dims.
	infer() error
	lower(l *lowering)
}

// Inputs returns the tensors that the node reads.
func (n *Node) Inputs() []*Tensor { return n.tensors(fields.In) }

// Outputs returns the tensors that the node writes.
func (n *Node) Outputs() []*Tensor { return n.tensors(fields.Out) }

func (n *Node) tensors(kind fields.Kind) []*Tensor {
	var found []*Tensor
	for f := range fields.OfKind(n.Op, kind) {
		for _, slot := range slots(f) {
			if *slot != nil {
				found = append(found, *slot)
			}
		}
	}
	return found
}

// slots returns where a field holds tensors.
func slots(f fields.Field) (places []**Tensor) {
	switch v := f.Value.Addr().Interface().(type) {
	case **Tensor:
		return append(places, v)
	case *[]*Tensor:
		for i := range *v {
			places = append(places, &(*v)[i])
		}
	}
	return places
}

// fixed reports whether the tensor's value is known when the graph is compiled.
func (t *Tensor) fixed() bool { return t.Data != nil || t.Constant != nil && (t.Virtual || !t.ByValue) }

// String gives the operation and its inputs, as in matmul(x f16[128,64], w f16[64,256]).
func (n *Node) String() string { return n.Op.String() + "(" + join(n.Inputs()) + ")" }

func join(tensors []*Tensor) string {
	texts := make([]string, len(tensors))
	for i, t := range tensors {
		texts[i] = t.String()
	}
	return strings.Join(texts, ", ")
}

// String gives the tensor's name, or else its uid, and its shape.
func (t *Tensor) String() string {
	name := t.Name
	if quoted := strconv.Quote(name); name == "" {
		name = "#" + strconv.FormatInt(t.UID, 10)
	} else if len(quoted) != len(name)+2 {
		name = quoted
	}
	shape := tensor.Shape(t.Type, t.Dims)
	if t.Type == 0 {
		shape = shape[strings.IndexByte(shape, '['):]
	}
	return name + " " + shape
}

// String lists the graph, a line for each tensor that no node writes and for each node.
func (g *Graph) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "graph %q\n", g.Name)
	written := g.written()
	for _, t := range g.Tensors {
		switch {
		case t.Data != nil:
			fmt.Fprintf(&out, "  const %v\n", t)
		case t.ByValue && !t.fixed():
			fmt.Fprintf(&out, "  scalar %v\n", t)
		case t.Constant != nil:
			fmt.Fprintf(&out, "  const %v = %v\n", t, *t.Constant)
		case !t.Virtual:
			role := "input"
			if written[t] {
				role = "output"
			}
			fmt.Fprintf(&out, "  %s %v strides=%v\n", role, t, dim.Exprs(t.Strides))
		}
	}
	for _, n := range g.Nodes {
		fmt.Fprintf(&out, "  %s = %v", join(n.Outputs()), n)
		for f := range fields.OfKind(n.Op, fields.Attr) {
			if f.Optional && !f.Value.IsZero() && (f.Value.Kind() != reflect.Slice || f.Value.Len() > 0) {
				fmt.Fprintf(&out, " %s=%v", f.Name, reflect.Indirect(f.Value))
			}
		}
		out.WriteByte('\n')
	}
	return out.String()
}

// HasGradients reports whether the graph belongs to a backward pass, as far as its operations show.
func (g *Graph) HasGradients() bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool {
		switch op := n.Op.(type) {
		case *ConvDataGradOp, *ConvFilterGradOp, *AttentionBackwardOp, *GroupedMatMulBackwardOp,
			*BatchNormBackwardOp, *LayerNormBackwardOp, *RMSNormBackwardOp, *ResampleBackwardOp:
			return true
		case *PointwiseOp:
			return strings.HasSuffix(op.Mode.String(), "_bwd")
		}
		return false
	})
}

func (g *Graph) written() map[*Tensor]bool {
	written := map[*Tensor]bool{}
	for _, n := range g.Nodes {
		for _, t := range n.Outputs() {
			written[t] = true
		}
	}
	return written
}

// Port is a tensor that the caller supplies or receives.
type Port struct {
	*Tensor
	// Key names the tensor in files and maps: it is the name, or the decimal uid where the name is
	// empty or not unique. An output that only copies an input may share its name.
	Key    string
	Output bool
	// Partial says that a run writes only some of an output's elements, and leaves the others as its buffer has them.
	Partial bool
}

// Ports returns the tensors that need buffers or are passed by value, in the order of Tensors.
func (g *Graph) Ports() []Port {
	written, used := g.written(), map[*Tensor]bool{}
	echoes := map[*Tensor]bool{} // outputs that are copies of an input, under its name
	partial := map[*Tensor]bool{}
	for _, n := range g.Nodes {
		for _, t := range n.PartialOutputs() {
			partial[t] = t.Replaces == nil
		}
		if op, ok := n.Op.(*PointwiseOp); ok && op.Mode == ModeIdentity && op.In0 != nil && op.Out != nil {
			echoes[op.Out] = !op.Out.Virtual && op.Out.Name == op.In0.Name && !written[op.In0]
		}
		for _, t := range slices.Concat(n.Inputs(), n.Outputs()) {
			used[t], used[t.Ragged], used[t.Replaces] = true, true, true
		}
	}
	for _, t := range g.readForShapes(written, used) {
		used[t] = true
	}
	var ports []Port
	named, uses := map[string][]int{}, map[string]int{}
	for _, t := range g.Tensors {
		if !echoes[t] {
			uses[t.Name]++
		}
		if !t.Virtual && !t.fixed() && (used[t] || written[t] || t.isPort) {
			named[t.Name] = append(named[t.Name], len(ports))
			ports = append(ports, Port{Tensor: t, Key: t.Name, Output: written[t], Partial: partial[t]})
		}
	}
	// A uid that becomes a key also displaces a name that spells the same number.
	var displace func(name string)
	displace = func(name string) {
		holders := named[name]
		delete(named, name)
		for _, i := range holders {
			ports[i].Key = strconv.FormatInt(ports[i].UID, 10)
			displace(ports[i].Key)
		}
	}
	for _, p := range slices.Clone(ports) {
		if p.Name == "" || uses[p.Name] > 1 {
			displace(p.Name)
		}
	}
	return ports
}
