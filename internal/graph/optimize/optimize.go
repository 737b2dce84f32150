// Package optimize rewrites the graph of a whole model: it folds constants, raises what frameworks spell in
// primitives, and prepares those weights that are constants.
package optimize

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"hipdnn/internal/graph/fields"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Run rewrites g, in which every tensor must have its type, and returns it finalized. A precision of 16 bits
// becomes the type of the weights and of what follows from them.
func Run(g *ops.Graph, precision tensor.Type, pool *Pool) (*ops.Graph, error) {
	e := newEditor(g)
	e.pool = pool
	if precision.IsHalf() {
		e.precision = precision
	}
	for _, pass := range []func(){
		e.foldConstants, e.delayBroadcasts, e.raiseActivations, e.raiseNorms, e.raiseAttention,
		e.findFloats, e.foldBatchNorms, e.foldLoneBatchNorms,
		e.findFloats, e.prepareWeights, e.orderRows, e.findFloats, e.narrow,
	} {
		pass()
		if err := cmp.Or(e.err, g.Err()); err != nil {
			return nil, err
		}
		e.tidy()
	}
	return e.finish()
}

// Prune is [Run] without any rewrite. It only drops what no output needs.
func Prune(g *ops.Graph) (*ops.Graph, error) { return newEditor(g).finish() }

func newEditor(g *ops.Graph) *editor {
	e := &editor{g: g, standIns: map[*ops.Tensor]*ops.Tensor{}}
	for _, t := range g.Tensors {
		if !t.Virtual && !Fixed(t) {
			e.ports = append(e.ports, t)
		}
	}
	e.tidy()
	return e
}

func (e *editor) finish() (*ops.Graph, error) {
	g := e.g
	names := map[string]bool{}
	for _, t := range e.ports {
		names[t.Name] = true
	}
	for _, t := range g.Tensors {
		if names[t.Name] && (t.Virtual || Fixed(t)) { // a port is found by its name only if that is unique
			t.Name = ""
		}
	}
	return g.Finalize()
}

// editor changes a graph. A pass adds nodes with package ops and names stand-ins; tidy then drops what they displace.
type editor struct {
	g         *ops.Graph
	ports     []*ops.Tensor
	precision tensor.Type // or 0
	floats    floats
	pool      *Pool
	err       error

	standIns map[*ops.Tensor]*ops.Tensor
	// These two are as the last tidy left them.
	writers map[*ops.Tensor]*ops.Node
	readers map[*ops.Tensor][]*ops.Node
}

// replace makes whatever reads old read a new tensor instead.
func (e *editor) replace(old, with *ops.Tensor) {
	if with.Virtual && e.writers[with] == nil {
		with.Type = old.Type
	}
	if !old.Virtual && !Fixed(old) {
		with = ops.Cast(with, old.Type)
		with.Name, with.Strides, with.Virtual, old.Virtual = old.Name, old.Strides, false, true
		with.Replaces, old.Replaces = old.Replaces, nil
		e.ports[slices.Index(e.ports, old)] = with
	}
	with.Name, e.standIns[old] = cmp.Or(with.Name, old.Name), with
}

// current returns the tensor that stands for t by now.
func (e *editor) current(t *ops.Tensor) *ops.Tensor {
	for e.standIns[t] != nil {
		t = e.standIns[t]
	}
	return t
}

// tidy keeps what the outputs need, each node after those that it reads.
func (e *editor) tidy() {
	all := map[*ops.Tensor]*ops.Node{}
	for _, n := range e.g.Nodes {
		for _, t := range n.Outputs() {
			all[t] = n
		}
	}
	e.writers, e.readers = map[*ops.Tensor]*ops.Node{}, map[*ops.Tensor][]*ops.Node{}
	e.g.Nodes, e.g.Tensors = nil, slices.Clone(e.ports)
	var visit func(t *ops.Tensor)
	visit = func(t *ops.Tensor) {
		n := all[t]
		if n == nil || e.writers[t] != nil {
			return
		}
		for _, slot := range slots(n.Op, fields.In) {
			x := e.current(*slot)
			*slot = x
			if Fixed(x) && e.readers[x] == nil {
				e.g.Tensors = append(e.g.Tensors, x)
			}
			if !slices.Contains(e.readers[x][max(len(e.readers[x])-1, 0):], n) {
				e.readers[x] = append(e.readers[x], n)
			}
			visit(x)
		}
		for _, out := range n.Outputs() {
			e.writers[out], out.Type = n, cmp.Or(out.Type, tensor.F32)
			if out.Virtual {
				e.g.Tensors = append(e.g.Tensors, out)
			}
		}
		e.g.Nodes = append(e.g.Nodes, n)
	}
	for _, t := range e.ports {
		visit(t)
	}
	clear(e.standIns)
}

func (e *editor) fail(kind error, format string, args ...any) {
	e.err = cmp.Or(e.err, fmt.Errorf("%w: "+format, append([]any{kind}, args...)...))
}

// slots returns the places in an operation that hold tensors. Models have no operation with a list of them.
func slots(op ops.Operation, kind fields.Kind) (places []**ops.Tensor) {
	for f := range fields.OfKind(op, kind) {
		if slot, ok := reflect.TypeAssert[**ops.Tensor](f.Value.Addr()); ok && *slot != nil {
			places = append(places, slot)
		}
	}
	return places
}

// written returns the operation that writes t, if it is a T.
func written[T ops.Operation](e *editor, t *ops.Tensor) (op T) {
	if n := e.writers[t]; n != nil {
		op, _ = n.Op.(T)
	}
	return op
}

// onlyReader returns the operation that alone needs t, if there is one and it is a T.
func onlyReader[T ops.Operation](e *editor, t *ops.Tensor) (op T) {
	if t.Virtual && len(e.readers[t]) == 1 {
		op, _ = e.readers[t][0].Op.(T)
	}
	return op
}

// applied returns the arguments of the pointwise function that gives t, or nils if it is another.
func (e *editor) applied(mode ops.PointwiseMode, t *ops.Tensor) (a, b *ops.Tensor) {
	if op := written[*ops.PointwiseOp](e, t); op != nil && op.Mode == mode {
		return op.In0, op.In1
	}
	return nil, nil
}

// partner returns the argument of a sum or product that is not x.
func partner(op *ops.PointwiseOp, x *ops.Tensor) *ops.Tensor {
	if op.In0 == x {
		return op.In1
	}
	return op.In0
}
