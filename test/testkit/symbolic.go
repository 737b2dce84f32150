package testkit

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/fields"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Symbolic returns a graph like g in which some lengths of the inputs, chosen by a seed, are run-time sizes. Each
// reaches a little beyond the old length, and as far down as the graph allows. It returns nil if g allows none.
func Symbolic(g *ops.Graph, seed uint64) *ops.Graph {
	const mostDims, beyond = 3, 3
	g, err := g.Expand()
	if err != nil {
		return nil
	}
	random := rand.New(rand.NewPCG(seed, 0))
	var lengths []int
	for _, p := range g.Ports() {
		if !p.Output {
			lengths = append(lengths, p.Dims...)
		}
	}
	lengths = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(lengths))), func(n int) bool {
		return n < 2
	})
	random.Shuffle(len(lengths), func(i, j int) { lengths[i], lengths[j] = lengths[j], lengths[i] })
	var found *ops.Graph
	chosen, wanted := map[int]ops.Dim{}, 1+random.IntN(mostDims)
	for _, length := range lengths {
		d := ops.Dim{Name: fmt.Sprint("n", len(chosen)), Multiple: num.GCD(length, []int{1, 1, 8}[random.IntN(3)])}
		d.Max = length + d.Multiple*random.IntN(beyond+1)
		for _, least := range []int{0, 1, length / 2, length}[random.IntN(2):] {
			d.Min = num.RoundUp(least, d.Multiple)
			chosen[length] = d
			if symbolic := WithDims(g, chosen); symbolic != nil && len(symbolic.Dims) == len(chosen) {
				found = symbolic
				break
			}
			delete(chosen, length)
		}
		if len(chosen) == wanted {
			break
		}
	}
	return found
}

// WithDims builds a finalized graph again, with a run-time size wherever an input has one of some lengths. It returns
// nil if the result is not valid.
func WithDims(g *ops.Graph, dims map[int]ops.Dim) *ops.Graph {
	out := ops.NewGraph(g.Name)
	out.ComputeType = g.ComputeType
	r := rebuild{graph: out, handles: map[int]int{}, tensors: map[*ops.Tensor]*ops.Tensor{}}
	for _, length := range slices.Sorted(maps.Keys(dims)) {
		r.handles[length] = out.Declare(dims[length])
	}
	for _, n := range g.Nodes {
		if !r.node(n) {
			return nil
		}
	}
	out, err := out.Finalize()
	if err != nil {
		return nil
	}
	return out
}

type rebuild struct {
	graph   *ops.Graph
	handles map[int]int // by the length that each replaces
	tensors map[*ops.Tensor]*ops.Tensor
}

func (r *rebuild) dims(old []int) []int {
	dims := slices.Clone(old)
	for axis, n := range dims {
		dims[axis] = cmp.Or(r.handles[n], n)
	}
	return dims
}

// arrange keeps the order of a tensor's axes, and a gap after each row if it has any.
func arrange(t, old *ops.Tensor) {
	if t.IsStatic() && slices.Equal(t.Dims, old.Dims) {
		t.Strides = old.Strides
	} else if order, padded := tensor.Order(old.Strides), slices.Clone(t.Dims); len(order) == len(padded) {
		if fastest := order[len(order)-1]; old.Bytes() > old.DenseBytes() && old.Type.Bits() >= 8 {
			padded[fastest] = dim.Sum(padded[fastest], 8)
		}
		t.Strides = tensor.Packed(padded, order...)
	}
	t.Alignment = old.Alignment
}

func (r *rebuild) input(old *ops.Tensor) *ops.Tensor {
	if r.tensors[old] != nil {
		return r.tensors[old]
	}
	t := r.graph.Input(old.Name, old.Type, old.Dims...)
	t.Data, t.Constant, t.ByValue, t.Virtual = old.Data, old.Constant, old.ByValue, old.Virtual
	if t.Data == nil && t.Constant == nil {
		t.Dims = r.dims(old.Dims)
	}
	arrange(t, old)
	r.tensors[old] = t
	return t
}

func (r *rebuild) node(n *ops.Node) bool {
	copied := reflect.New(reflect.TypeOf(n.Op).Elem())
	copied.Elem().Set(reflect.ValueOf(n.Op).Elem())
	op, _ := reflect.TypeAssert[ops.Operation](copied)
	for _, f := range fields.Of(op) {
		switch old, isTensor := reflect.TypeAssert[*ops.Tensor](f.Value); {
		case f.Kind == fields.Attr || f.Value.IsZero():
		case !isTensor || old.Ragged != nil:
			return false
		case f.Kind == fields.In:
			f.Value.Set(reflect.ValueOf(r.input(old)))
		default:
			r.tensors[old] = new(ops.Tensor).As(old.Type)
			f.Value.Set(reflect.ValueOf(r.tensors[old]))
		}
	}
	r.giveDims(op, n.Outputs()[0].Dims, n.Inputs()[0].Dims)
	ops.Apply(op)
	if r.graph.Err() != nil {
		return false
	}
	r.graph.Nodes[len(r.graph.Nodes)-1].ComputeType = n.ComputeType
	for _, old := range n.Outputs() {
		if !old.Virtual {
			arrange(r.graph.Output(old.Name, r.tensors[old]), old)
		}
		if old.Replaces != nil {
			r.tensors[old].Replacing(r.input(old.Replaces))
		}
	}
	return true
}

// giveDims sets the dims of those results that do not follow from the inputs.
func (r *rebuild) giveDims(operation ops.Operation, result, input []int) {
	switch op := operation.(type) {
	case *ops.ReshapeOp:
		op.Y.Dims = r.dims(result)
		for axis := range result {
			dims := r.dims(result)
			dims[axis] = 1
			whole, divides := dim.Expr(op.X.Elements()).Divided(dim.Expr(dim.Product(dims...)))
			if divides && op.Y.Elements() != op.X.Elements() {
				op.Y.Dims = slices.Replace(dims, axis, axis+1, dim.Of(whole))
			}
		}
	case *ops.SliceOp:
		if op.Axis >= 0 && op.End == input[op.Axis] {
			op.End = op.X.Dims[op.Axis]
		}
	case *ops.ReductionOp:
		op.Out.Dims = slices.Clone(op.In.Dims)
		for axis, n := range result {
			if n == 1 {
				op.Out.Dims[axis] = 1
			}
		}
	case *ops.SortOp:
		if op.Count == input[op.Axis] {
			op.Count = op.X.Dims[op.Axis]
		}
	case *ops.UniformOp:
		op.Y.Dims = r.dims(result)
	case *ops.ViewOp:
		op.Y.Dims = r.dims(result)
	case *ops.ConvDataGradOp:
		op.DX.Dims = r.dims(result)
	case *ops.ConvFilterGradOp:
		op.DW.Dims = result
	case *ops.ResampleBackwardOp:
		op.DX.Dims = r.dims(result)
	}
}
