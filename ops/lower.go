package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// Lower expands the graph and translates it to tensor IR. The module's first buffers are one for each of
// [Graph.Ports], in that order and named by its key.
func (g *Graph) Lower() (*ir.Module, error) {
	g, err := g.Expand()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(g.Tensors, func(t *Tensor) bool { return slices.Contains(t.shape(), index.Zero) }) {
		return nil, fmt.Errorf("%w: only a run-time size can make a tensor empty", ErrUnsupported)
	}
	l := &lowering{
		Func: &ir.Func{Name: g.Name}, buffers: map[*Tensor]*ir.Buffer{}, values: map[*Tensor]*ir.Node{},
		origins: map[*Tensor]tensor.Type{}, chains: findChains(g),
	}
	m := &ir.Module{Name: g.Name, Funcs: []*ir.Func{l.Func}, FixedInputs: g.FixedInputs}
	l.module, l.tables, l.capacities = m, map[*Tensor]*ir.Node{}, map[*Tensor]*ir.Node{}
	l.rounded, l.checked, m.Typical = g.MustRound(), map[indexRange]bool{}, map[string][]int{}
	for _, d := range g.Dims {
		s := d.Symbol()
		m.Symbols, m.Dims = append(m.Symbols, s), append(m.Dims, d.Range())
		for _, value := range d.Typical {
			m.Typical[s.Name()] = append(m.Typical[s.Name()], value/max(d.Multiple, 1))
		}
	}
	for _, p := range g.Ports() {
		b := l.declare(p.Tensor)
		b.Name = p.Key
		switch {
		case p.Output:
			b.Role, b.Partial = ir.Output, p.Partial
		case p.ByValue:
			b.Role, b.Default = ir.Scalar, p.Constant
		}
	}
	for _, p := range g.Ports() {
		l.buffers[p.Tensor].Replaces = l.buffers[p.Replaces]
		if p.Ragged != nil {
			b := l.buffers[p.Tensor]
			b.Ragged, b.RaggedMultiplier = l.buffers[p.Ragged], cmp.Or(p.RaggedMultiplier, 1)
			for _, lengths := range p.lengths {
				b.RaggedLengths = append(b.RaggedLengths, l.buffers[lengths])
			}
		}
	}
	positions := map[*Tensor]int{}
	for i, t := range g.Tensors {
		positions[t] = i + 1
	}
	for _, l.node = range g.Nodes {
		for _, t := range l.node.Inputs() {
			first := len(l.Nodes)
			if l.chains.unfinished[t] == nil {
				l.read(t)
			}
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
	module  *ir.Module
	node    *Node
	buffers map[*Tensor]*ir.Buffer
	values  map[*Tensor]*ir.Node
	tables  map[*Tensor]*ir.Node
	origins map[*Tensor]tensor.Type // see origin

	capacities map[*Tensor]*ir.Node // of ragged tensors
	rounded    map[*Tensor]bool     // see [Graph.MustRound]
	checked    map[indexRange]bool
	chains     chains
}

func (l *lowering) declare(t *Tensor) *ir.Buffer {
	b := &ir.Buffer{
		UID: t.UID, Name: t.Name, Type: t.Type, Dims: t.shape(), Strides: dim.Exprs(t.Strides),
		Alignment: max(t.Alignment, t.Type.Size()),
	}
	for axis, n := range b.Dims {
		if n == index.One && t.Ragged == nil { // such a stride may be anything, and says nothing about the layout
			b.Strides[axis] = index.Zero
		}
	}
	l.buffers[t], l.module.Buffers = b, append(l.module.Buffers, b)
	return b
}

func (l *lowering) read(t *Tensor) *ir.Node {
	switch {
	case l.values[t] != nil:
	case t.Data != nil:
		b := l.declare(t)
		b.Role, b.Alignment, b.Data = ir.Constant, ir.ConstantAlignment, t.Data
		l.values[t] = l.Load(b)
	case t.Ragged != nil:
		l.values[t] = l.readRagged(t)
	case t.fixed():
		l.values[t] = l.Const(t.Type, t.shape(), *t.Constant)
	default:
		l.values[t] = l.Load(l.buffers[t])
	}
	return l.values[t]
}

// write makes x the value of t. A virtual tensor of a 16-bit type keeps f32 precision while it stays in registers,
// unless it is among those that must be rounded.
func (l *lowering) write(t *Tensor, x *ir.Node) {
	x.Name = cmp.Or(x.Name, t.Name, l.node.Name)
	if t.Virtual && t.Type.IsHalf() && x.Type == tensor.F32 && !l.rounded[t] {
		x.Hold(&t.Desc)
		x = l.relax(x, t.Type)
	} else {
		x = l.Cast(x, t.Type)
	}
	x.Hold(&t.Desc)
	x.Name = cmp.Or(x.Name, t.Name, l.node.Name)
	l.values[t] = x
	switch {
	case t.Ragged != nil:
		l.values[t] = l.writeRagged(t, x)
	case !t.Virtual && t.Type.Bits() < 8:
		l.pack(l.buffers[t], x)
	case !t.Virtual:
		l.Store(l.buffers[t], x)
	case t.Type == tensor.F32 && t == l.node.Outputs()[0]: // statistics keep their precision
		l.origins[t] = l.inherited()
	}
}

func (l *lowering) relax(x *ir.Node, storage tensor.Type) *ir.Node {
	return l.Add(&ir.Node{Op: ir.OpMayRound, Type: x.Type, Dims: x.Dims, Args: []*ir.Node{x}, Storage: storage})
}

// origin returns the type to which a matrix instruction may round t: its own, or for a virtual f32,
// the 16-bit type of the inputs that it was computed from, or else either.
func (l *lowering) origin(t *Tensor) tensor.Type { return cmp.Or(l.origins[t], t.Type) }

// either is the origin of what was computed from floats of 8 bits or fewer, or dequantised: any 16-bit type serves.
const either tensor.Type = 0xff

// inherited returns the origin that the current node's largest floating-point inputs share, if it has 16 bits
// and no other input has the other 16-bit type.
func (l *lowering) inherited() tensor.Type {
	if _, ok := l.node.Op.(*DequantizeOp); ok && l.node.Inputs()[0].Type.Size() == 1 {
		return either
	}
	shared, most := tensor.F32, 0
	for _, x := range l.node.Inputs() {
		switch {
		case x.Constant != nil || x.ByValue || !x.Type.IsFloat():
		case x.count().Typical() > most:
			shared, most = l.origin(x), x.count().Typical()
		case x.count().Typical() == most && l.origin(x) != shared:
			shared = tensor.F32
		}
	}
	other := func(x *Tensor) bool { return l.origin(x).Size() == 2 && l.origin(x) != shared }
	if (shared == either || shared.IsSmallFloat()) && !slices.ContainsFunc(l.node.Inputs(), other) {
		return either
	}
	if shared.Size() != 2 || slices.ContainsFunc(l.node.Inputs(), other) {
		return tensor.F32
	}
	return shared
}

// floatType returns the type in which the current node does floating-point arithmetic on some inputs:
// its compute type, widened to f32 and to whatever holds its inputs and outputs exactly.
func (l *lowering) floatType(inputs ...*Tensor) tensor.Type {
	wide := func(t *Tensor) bool { return t.Type.Size() == 8 }
	if l.node.ComputeType.Size() == 8 || slices.ContainsFunc(l.node.Outputs(), wide) ||
		slices.ContainsFunc(inputs, wide) || anyOfType(tensor.I32, inputs) {
		return tensor.F64
	}
	return tensor.F32
}

// workType is floatType, or an integer type if the compute type and the inputs are all integers.
func (l *lowering) workType(inputs ...*Tensor) tensor.Type {
	switch {
	case l.node.ComputeType.IsFloat() || !allIntegers(inputs):
		return l.floatType(inputs...)
	case l.node.ComputeType == tensor.I64:
		return tensor.I64
	}
	return integerType(inputs)
}

// integerType returns the type that holds some integers.
func integerType(inputs []*Tensor) tensor.Type {
	if anyOfType(tensor.I64, inputs) {
		return tensor.I64
	}
	return tensor.I32
}

// widenedOperands gives the types that stand in for those which no matrix instruction takes.
var widenedOperands = map[tensor.Type]tensor.Type{
	tensor.I4: tensor.I8, tensor.Bool: tensor.I8, tensor.F8E8M0: tensor.F32,
}

// factors returns the operands of a contraction in the narrowest type that they may take, and the type of its sums.
func (l *lowering) factors(a, b *Tensor) (x, y *ir.Node, sum tensor.Type) {
	sum = l.workType(a, b)
	widened := func(t tensor.Type) tensor.Type {
		return cmp.Or(widenedOperands[t], t)
	}
	first, second := widened(l.origin(a)), widened(l.origin(b))
	wider, narrower, operand := first, second, sum
	if wider.Size() < narrower.Size() {
		wider, narrower = narrower, wider
	}
	switch {
	case sum.Size() == 8:
	case first.Bits() == 8 && second.Bits() == 8:
		return l.Cast(l.read(a), first), l.Cast(l.read(b), second), sum
	case sum == tensor.I32:
	case wider.Size() < 2: // either 16-bit type holds every such value
		operand = tensor.BF16
	case wider == narrower, wider.Size() == 2 && narrower.Size() < 2:
		operand = wider
	}
	return l.Cast(l.read(a), operand), l.Cast(l.read(b), operand), sum
}

// formula writes scalar operations on tensors of one type and shape.
type formula struct {
	*ir.Func
	kind tensor.Type
	dims []index.Dim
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
