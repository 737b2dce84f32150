package ops

import (
	"cmp"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
)

// Lower finalizes the graph and translates it to tensor IR. The module has a buffer for each of
// [Graph.Ports], in that order and named by its key.
func (g *Graph) Lower() (*ir.Module, error) {
	g, err := g.Finalize()
	if err != nil {
		return nil, err
	}
	l := &lowering{Func: &ir.Func{Name: g.Name}, buffers: map[*Tensor]*ir.Buffer{}, values: map[*Tensor]*ir.Node{}, origins: map[*Tensor]tensor.Type{}}
	m := &ir.Module{Name: g.Name, Funcs: []*ir.Func{l.Func}}
	for _, p := range g.Ports() {
		b := &ir.Buffer{Desc: p.Desc}
		b.Name, b.Alignment, b.Strides = p.Key, max(p.Alignment, p.Type.Size()), slices.Clone(p.Strides)
		for axis, n := range b.Dims {
			if n == 1 { // such a stride may be anything, and says nothing about the layout
				b.Strides[axis] = 0
			}
		}
		if p.Output {
			b.Role = ir.Output
		}
		l.buffers[p.Tensor], m.Buffers = b, append(m.Buffers, b)
	}
	positions := map[*Tensor]int{}
	for i, t := range g.Tensors {
		positions[t] = i + 1
	}
	for _, l.node = range g.Nodes {
		for _, t := range l.node.Inputs() {
			first := len(l.Nodes)
			l.read(t)
			l.Attribute(first, positions[t])
		}
		first := len(l.Nodes)
		l.node.Op.lower(l)
		l.Attribute(first, positions[l.node.Outputs()[0]])
	}
	return m, nil
}

type lowering struct {
	*ir.Func
	node    *Node
	buffers map[*Tensor]*ir.Buffer
	values  map[*Tensor]*ir.Node
	origins map[*Tensor]tensor.Type // see origin
}

func (l *lowering) read(t *Tensor) *ir.Node {
	switch {
	case l.values[t] != nil:
	case t.Constant != nil:
		l.values[t] = l.Const(t.Type, t.Dims, *t.Constant)
	default:
		l.values[t] = l.Load(l.buffers[t])
	}
	return l.values[t]
}

// write makes x the value of t. A virtual tensor of a 16-bit type keeps f32 precision while it stays in registers.
func (l *lowering) write(t *Tensor, x *ir.Node) {
	x.Name = cmp.Or(x.Name, t.Name, l.node.Name)
	if t.Virtual && t.Type.Size() == 2 && x.Type == tensor.F32 {
		x = l.relax(x, t.Type)
	} else {
		x = l.Cast(x, t.Type)
	}
	x.Name = cmp.Or(x.Name, t.Name, l.node.Name)
	l.values[t] = x
	if !t.Virtual {
		l.Store(l.buffers[t], x)
	} else if t.Type == tensor.F32 && t == l.node.Outputs()[0] { // statistics keep their precision
		l.origins[t] = l.inherited()
	}
}

func (l *lowering) relax(x *ir.Node, storage tensor.Type) *ir.Node {
	return l.Add(&ir.Node{Op: ir.OpRelax, Type: x.Type, Dims: x.Dims, Args: []*ir.Node{x}, Storage: storage})
}

// origin returns the type to which a matrix instruction may round t: its own, or for a virtual f32,
// the 16-bit type of the inputs that it was computed from.
func (l *lowering) origin(t *Tensor) tensor.Type { return cmp.Or(l.origins[t], t.Type) }

// inherited returns the origin that the current node's largest floating-point inputs share, if it has 16 bits
// and no other input has the other 16-bit type.
func (l *lowering) inherited() tensor.Type {
	shared, most := tensor.F32, 0
	for _, x := range l.node.Inputs() {
		switch {
		case x.Constant != nil || !x.Type.IsFloat():
		case x.Elements() > most:
			shared, most = l.origin(x), x.Elements()
		case x.Elements() == most && l.origin(x) != shared:
			shared = tensor.F32
		}
	}
	other := func(x *Tensor) bool { return l.origin(x).Size() == 2 && l.origin(x) != shared }
	if shared.Size() != 2 || slices.ContainsFunc(l.node.Inputs(), other) {
		return tensor.F32
	}
	return shared
}

// floatType returns the type in which the current node does floating-point arithmetic on some inputs:
// its compute type, widened to f32 and to whatever holds its inputs and outputs exactly.
func (l *lowering) floatType(inputs ...*Tensor) tensor.Type {
	wide := func(t *Tensor) bool { return t.Type == tensor.F64 }
	if l.node.ComputeType == tensor.F64 || slices.ContainsFunc(l.node.Outputs(), wide) ||
		slices.ContainsFunc(inputs, func(t *Tensor) bool { return wide(t) || t.Type == tensor.I32 }) {
		return tensor.F64
	}
	return tensor.F32
}

// workType is floatType, or i32 if the compute type and the inputs are all integers.
func (l *lowering) workType(inputs ...*Tensor) tensor.Type {
	if !l.node.ComputeType.IsFloat() && allIntegers(inputs) {
		return tensor.I32
	}
	return l.floatType(inputs...)
}

// factors returns the operands of a contraction in the narrowest type that they may take, and the type of its sums.
func (l *lowering) factors(a, b *Tensor) (x, y *ir.Node, sum tensor.Type) {
	sum = l.workType(a, b)
	wider, narrower, operand := l.origin(a), l.origin(b), sum
	if wider.Size() < narrower.Size() {
		wider, narrower = narrower, wider
	}
	switch {
	case sum != tensor.F32:
	case wider.Size() == 1: // either 16-bit type holds every 8-bit integer
		operand = tensor.BF16
	case wider == narrower, wider.Size() == 2 && narrower.Size() == 1:
		operand = wider
	}
	return l.Cast(l.read(a), operand), l.Cast(l.read(b), operand), sum
}

// formula writes scalar operations on tensors of one type and shape.
type formula struct {
	*ir.Func
	kind tensor.Type
	dims []int
}

func (f formula) num(v float64) *ir.Node     { return f.Const(f.kind, f.dims, v) }
func (f formula) add(a, b *ir.Node) *ir.Node { return f.Apply(ir.OpAdd, a, b) }
func (f formula) sub(a, b *ir.Node) *ir.Node { return f.Apply(ir.OpSub, a, b) }
func (f formula) mul(a, b *ir.Node) *ir.Node { return f.Apply(ir.OpMul, a, b) }
func (f formula) div(a, b *ir.Node) *ir.Node { return f.Apply(ir.OpDiv, a, b) }

func (f formula) scale(a *ir.Node, k float64) *ir.Node { return f.mul(a, f.num(k)) }

// when returns a where x compares with k as op says, and otherwise b.
func (f formula) when(x *ir.Node, op ir.Op, k float64, a, b *ir.Node) *ir.Node {
	return f.Apply(ir.OpSelect, f.Apply(op, x, f.num(k)), a, b)
}
