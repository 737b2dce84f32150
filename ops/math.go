package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
)

func (m *MathOp) String() string { return cmp.Or(m.Function.String(), "math") }

// Math applies a function of one argument, or with b, of two.
func Math(f Function, a, b *Tensor) *Tensor {
	op := &MathOp{Function: f, A: a, B: b}
	if b != nil {
		return build(op)
	}
	return Apply(op).Y
}

func (m *MathOp) infer() error {
	inputs := slices.DeleteFunc([]*Tensor{m.A, m.B}, func(t *Tensor) bool { return t == nil })
	switch bitwise := m.Function >= FuncBitAnd; {
	case m.Function.String() == "":
		return fmt.Errorf("%w: there is no function %d", ErrInvalid, m.Function)
	case bitwise != (m.B != nil):
		return fmt.Errorf("%w: the functions of bits take a and b, and the others only a", ErrInvalid)
	case bitwise && !allIntegers(inputs):
		return fmt.Errorf("%w: it takes integers", ErrInvalid)
	}
	dims := commonDims(inputs)
	if !broadcasts(m.A, dims) || m.B != nil && !broadcasts(m.B, dims) {
		return fmt.Errorf("%w: counted from the last, each pair of dims must be equal, or one of them 1", ErrShape)
	}
	return m.Y.setDims(dims)
}

func (m *MathOp) lower(l *lowering) {
	op := [...]ir.Op{
		FuncCos: ir.OpCos, FuncRound: ir.OpRint, FuncExpm1: ir.OpExpm1, FuncLog1p: ir.OpLog1p, FuncBitAnd: ir.OpBitAnd,
		FuncBitOr: ir.OpBitOr, FuncBitXor: ir.OpBitXor,
		FuncShiftLeft: ir.OpShl, FuncShiftRight: ir.OpShr,
	}[m.Function]
	if m.B == nil {
		l.write(m.Y, l.Apply(op, l.Cast(l.read(m.A), l.floatType(m.A))))
		return
	}
	kind := integerType([]*Tensor{m.A, m.B})
	word := func(t *Tensor) *ir.Node { return l.Cast(l.Broadcast(l.read(t), m.Y.shape()), kind) }
	a, b := word(m.A), word(m.B)
	if op == ir.OpShl || op == ir.OpShr {
		b = l.Apply(ir.OpBitAnd, b, l.Const(kind, b.Dims, float64(kind.Bits()-1)))
	}
	l.write(m.Y, l.Apply(op, a, b))
}

func (b *BitcastOp) infer() error {
	from, to := b.X.Type, b.Y.Type
	if from.Bits() != to.Bits() || from.Bits() < 8 || to == tensor.Bool {
		return fmt.Errorf("%w: the types %v and %v need the same number of whole bytes, and the second is no boolean",
			ErrInvalid, from, to)
	}
	if to == tensor.F8E5M2 {
		return fmt.Errorf("%w: a result of the type %v, since no other operation gives its infinities", ErrUnsupported,
			to)
	}
	return b.Y.setDims(b.X.shape())
}

func (b *BitcastOp) lower(l *lowering) {
	l.write(b.Y, l.Bitcast(l.Cast(l.read(b.X), b.X.Type), b.Y.Type))
}
