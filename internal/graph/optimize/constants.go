package optimize

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/fields"
	"hipdnn/internal/graph/interpret"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Limits on what is computed while a model is read, in elements and multiplications.
const (
	mostForNode  = 1 << 22
	mostForModel = 1 << 27
)

// Fixed reports whether t is a constant.
func Fixed(t *ops.Tensor) bool { return t.Data != nil || t.Constant != nil }

// Constant adds an array to a graph. A single number needs no memory.
func Constant(g *ops.Graph, a *tensor.Array) *ops.Tensor {
	if a.Len() != 1 || a.Type.IsSmallFloat() || a.Type.Widened() != a.Type ||
		!(math.Abs(a.At(0)) < 1<<53) && a.Type == tensor.I64 {
		return g.Const("", a)
	}
	t := g.Scalar(a.At(0)).As(a.Type)
	t.Dims = slices.Clone(a.Dims)
	return t
}

// Evaluator computes tensors that follow from constants. It rounds each node's results to their types, as the
// program that wrote the model did, since a shape may depend on that.
type Evaluator struct {
	Writers map[*ops.Tensor]*ops.Node
	known   map[*ops.Tensor]*tensor.Array
	spent   int
}

// Evaluate returns the elements of t.
func (v *Evaluator) Evaluate(t *ops.Tensor) (*tensor.Array, error) {
	switch {
	case t.Data != nil:
		return t.Data, nil
	case t.Constant != nil:
		return tensor.From(t.Type, []float64{*t.Constant}, t.Dims...), nil
	case v.known[t] != nil:
		return v.known[t], nil
	case v.known == nil:
		v.known = map[*ops.Tensor]*tensor.Array{}
	}
	n := v.Writers[t]
	v.spent += work(n)
	if work(n) > 4*mostForNode || v.spent > mostForModel {
		return nil, fmt.Errorf("%w: a shape or a branch depends on too much arithmetic, such as %v",
			ops.ErrUnsupported, n)
	}
	alone, err := v.isolate(n)
	if err != nil {
		return nil, err
	}
	results, err := interpret.Run(alone)
	for i, out := range n.Outputs() {
		v.known[out] = results[strconv.Itoa(i)]
	}
	return v.known[t], err
}

// isolate returns a graph of one node, whose inputs are constants and whose outputs are named by their positions.
func (v *Evaluator) isolate(n *ops.Node) (*ops.Graph, error) {
	op := reflect.New(reflect.TypeOf(n.Op).Elem())
	op.Elem().Set(reflect.ValueOf(n.Op).Elem())
	own := &ops.Node{Name: n.Name, ComputeType: n.ComputeType}
	own.Op, _ = reflect.TypeAssert[ops.Operation](op)
	g := &ops.Graph{Nodes: []*ops.Node{own}}
	add := func(t *ops.Tensor, name string, a *tensor.Array) *ops.Tensor {
		d := tensor.Desc{
			UID: int64(len(g.Tensors)), Name: name, Type: cmp.Or(t.Type, tensor.F32), Dims: t.Dims,
			Strides: tensor.Packed(t.Dims),
		}
		g.Tensors = append(g.Tensors, &ops.Tensor{Desc: d, Data: a})
		return g.Tensors[d.UID]
	}
	for _, slot := range slots(own.Op, fields.In) {
		a, err := v.Evaluate(*slot)
		if err != nil {
			return nil, err
		}
		*slot = add(*slot, "", a)
	}
	for i, slot := range slots(own.Op, fields.Out) {
		*slot = add(*slot, strconv.Itoa(i), nil)
	}
	return g, nil
}

// work estimates what a node costs the interpreter.
func work(n *ops.Node) (most int) {
	if !interpret.Takes(n.Op) || n.UsesSizes() {
		return mostForModel
	}
	for _, t := range slices.Concat(n.Inputs(), n.Outputs()) {
		most = max(most, t.Elements())
	}
	switch op := n.Op.(type) {
	case *ops.MatMulOp:
		return max(most, op.C.Elements()*op.A.Dims[len(op.A.Dims)-1]/4)
	case *ops.ConvOp:
		return max(most, op.Y.Elements()*num.Product(op.W.Dims[1:]))
	case *ops.ConvDataGradOp:
		return max(most, op.DY.Elements()*num.Product(op.W.Dims[1:]))
	case *ops.ResampleOp:
		return max(most, min(op.Y.Elements(), mostForModel)*num.Product(op.Window))
	}
	return most
}

// foldConstants computes what follows from constants alone. Weights that would only be moved or widened stay as they
// are.
func (e *editor) foldConstants() {
	const leastWeight = 64 << 10
	weight := map[*ops.Tensor]int{} // for whatever can be folded, the bytes of the largest constant behind it
	spent := 0
	for _, t := range e.g.Tensors {
		if Fixed(t) {
			weight[t] = t.DenseBytes()
		}
	}
	varies := func(t *ops.Tensor) bool { return weight[t] == 0 }
	for _, n := range e.g.Nodes {
		if slices.ContainsFunc(n.Inputs(), varies) || n.Outputs()[0].Type.Widened() != n.Outputs()[0].Type ||
			work(n) > mostForNode || spent+work(n) > mostForModel {
			continue
		}
		spent += work(n)
		for _, out := range n.Outputs() {
			for _, t := range n.Inputs() {
				weight[out] = max(weight[out], weight[t])
			}
		}
	}
	v, settled := &Evaluator{Writers: e.writers}, map[*ops.Tensor]bool{}
	var settle func(t *ops.Tensor)
	settle = func(t *ops.Tensor) {
		if settled[t] || e.err != nil {
			return
		}
		n := e.writers[t]
		settled[t] = true
		if t.Data != nil && t.Type == tensor.Bool { // a mask that the exporter has folded
			e.replace(t, e.compact(t.Data))
		}
		if n == nil {
			return
		} else if varies(t) || weight[t] >= leastWeight && (moves(n) || t.DenseBytes() > weight[t]) {
			for _, x := range n.Inputs() {
				settle(x)
			}
			return
		}
		var a *tensor.Array
		a, e.err = v.Evaluate(t)
		if e.err == nil {
			e.replace(t, e.compact(a))
		}
	}
	for _, t := range e.ports {
		settle(t)
	}
}

// moves reports whether a node only rearranges one tensor.
func moves(n *ops.Node) bool {
	switch n.Op.(type) {
	case *ops.ReshapeOp, *ops.TransposeOp, *ops.ViewOp:
		return true
	}
	return false
}

// compact adds a constant that stores one slice of each axis along which it does not change.
func (e *editor) compact(a *tensor.Array) *ops.Tensor {
	small := a
	for axis, length := range a.Dims {
		block := num.Product(a.Dims[axis+1:]) * a.Type.Size()
		var kept []byte
		uniform := length > 1
		for at := 0; uniform && at < len(small.Data); at += block * length {
			run := small.Data[at:][:block*length]
			kept, uniform = append(kept, run[:block]...), slices.Equal(run[block:], run[:len(run)-block])
		}
		if uniform {
			small = &tensor.Array{
				Type: a.Type, Dims: slices.Replace(slices.Clone(small.Dims), axis, axis+1, 1), Data: kept,
			}
		}
	}
	return spread(Constant(e.g, small), a.Dims)
}

// spread broadcasts t.
func spread(t *ops.Tensor, dims []int) *ops.Tensor {
	if slices.Equal(t.Dims, dims) {
		return t
	}
	return ops.Apply(&ops.PointwiseOp{Mode: ops.ModeIdentity, In0: t, Out: ops.WithDims(dims...).As(t.Type)}).Out
}

// bare looks through broadcasts, and conversions that lose nothing.
func (e *editor) bare(t *ops.Tensor) *ops.Tensor {
	for {
		x, _ := e.applied(ops.ModeIdentity, t)
		if x == nil || x.Type != t.Type && (!x.Type.IsHalf() || t.Type != tensor.F32) {
			return t
		}
		t = x
	}
}

// number returns the value of a tensor whose elements are one constant, and otherwise NaN.
func (e *editor) number(t *ops.Tensor) float64 {
	if t == nil || e.bare(t).Constant == nil {
		return math.NaN()
	}
	return *e.bare(t).Constant
}
