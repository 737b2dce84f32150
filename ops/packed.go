package ops

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// This file writes outputs whose elements are narrower than a byte. No two threads may share a byte.

// runs sorts a tensor's axes from slowest to fastest, and cuts off those that form a run of neighbours.
func runs(dims, strides []index.Dim) (outer, inner []int) {
	order := slices.DeleteFunc(tensor.Order(index.Typicals(strides)), func(axis int) bool {
		return dims[axis] == index.One
	})
	cut := len(order)
	for length := index.One; cut > 0 && strides[order[cut-1]] == length; cut-- {
		length = length.Times(dims[order[cut-1]])
	}
	return order[:cut], order[cut:]
}

func (t *Tensor) checkPacking() error {
	strides := dim.Exprs(t.Strides)
	outer, _ := runs(t.shape(), strides)
	if slices.ContainsFunc(outer, func(axis int) bool { return !strides[axis].Mul(t.Type.Bits()).MultipleOf(8) }) &&
		t.Elements() != 0 {
		return fmt.Errorf(
			"%w: in an output of %d-bit elements, what follows a gap must start a byte, but the strides are %v",
			ErrUnsupported, t.Type.Bits(), strides)
	}
	return nil
}

// pack stores each byte from the two elements that it overlaps. Bits that no element fills are zero.
func (l *lowering) pack(b *ir.Buffer, x *ir.Node) {
	outer, inner := runs(b.Dims, b.Strides)
	bits, run := b.Type.Bits(), num.Pick(b.Dims, inner)
	dims := append(num.Pick(b.Dims, outer), index.Product(run).Mul(bits).CeilDiv(8))
	coords, codes, f := ir.Coords(dims), l.Bitcast(x, tensor.U8), formula{l.Func, tensor.I32, dims}
	firstBit := coords[len(outer)].Mul(8)
	code := func(next int) *ir.Node {
		position, at := firstBit.Div(bits).Plus(next), slices.Repeat([]index.Expr{index.Const(0)}, len(b.Dims))
		for i, e := range slices.Concat(coords[:len(outer)], index.Unflatten(position, run)) {
			at[slices.Concat(outer, inner)[i]] = e
		}
		view := l.View(codes, dims, at)
		view.Valid = index.Below(position, index.Product(run))
		return l.Apply(ir.OpShl, l.Apply(ir.OpBitAnd, l.Cast(view, f.kind), f.num(float64(int(1)<<bits-1))),
			f.num(float64(next*bits)))
	}
	window := l.Apply(ir.OpShr, l.Apply(ir.OpBitOr, code(0), code(1)), l.Index(dims, firstBit.Mod(bits)))
	address := index.Dot(coords[:len(outer)], num.Pick(b.Strides, outer)).Mul(bits).Add(firstBit).Div(8)
	value := l.Cast(l.Apply(ir.OpBitAnd, window, f.num(0xff)), tensor.U8)
	l.Add(&ir.Node{
		Op: ir.OpStore, Type: tensor.U8, Dims: dims, Args: []*ir.Node{value}, Buffer: b, Map: []index.Expr{address},
	})
}
