package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

func (r *RopeOp) segment() (offset, length int) {
	size := r.X.Dims[len(r.X.Dims)-1]
	length = cmp.Or(r.Length, size)
	return *cmp.Or(r.Offset, new(size-length)), length
}

func (r *RopeOp) infer() error {
	last := len(r.X.Dims) - 1
	if err := needStatic("the last axis", r.X.shape()[last]); err != nil {
		return err
	}
	offset, length := r.segment()
	if length < 0 || length%2 != 0 || offset < 0 || offset > r.X.Dims[last]-length {
		return fmt.Errorf("%w: the segment, of %d elements from %d, must be even and lie within the last axis",
			ErrShape, length, offset)
	}
	if want := append(slices.Clone(r.X.shape()[:last]), index.Const(length)); !broadcasts(r.Freqs, want) ||
		len(r.Freqs.Dims) > len(want) || r.Freqs.shape()[len(r.Freqs.Dims)-1] != index.Const(length) {
		return fmt.Errorf("%w: the angles must broadcast to %v, and have its last dim", ErrShape, want)
	}
	return r.Y.setDims(r.X.shape())
}

func (r *RopeOp) lower(l *lowering) {
	f := formula{l.Func, l.floatType(r.X, r.Freqs), r.X.shape()}
	offset, length := r.segment()
	x, freqs, coords := l.Cast(l.read(r.X), f.kind), l.Cast(l.read(r.Freqs), f.kind), ir.Coords(f.dims)
	last := len(coords) - 1
	within := coords[last].Plus(-offset)
	along := func(x *ir.Node, e index.Expr) *ir.Node {
		at := ir.Broadcasted(coords[len(coords)-len(x.Dims):], x.Dims)
		at[len(at)-1] = e
		return l.View(x, f.dims, at)
	}
	below := func(e index.Expr, limit int) *ir.Node {
		return l.Apply(ir.OpLt, l.Index(f.dims, e), l.Const(tensor.I32, f.dims, float64(limit)))
	}
	angle, partner := along(freqs, within), along(x, within.Plus(length/2).Mod(length).Plus(offset))
	partner = l.Apply(ir.OpSelect, below(within, length/2), l.Apply(ir.OpNeg, partner), partner)
	y := f.add(f.mul(x, l.Apply(ir.OpCos, angle)), f.mul(partner, l.Apply(ir.OpSin, angle)))
	if length < f.dims[last].Int() {
		y = l.Apply(ir.OpSelect, below(within.Rem(f.dims[last]), length), y, x)
	}
	l.write(r.Y, f.scale(y, float64(*r.Scale)))
}
