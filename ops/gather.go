package ops

import (
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/ir/index"
)

// Gather takes the slices of x along an axis that the indices name, as in looking up embeddings.
func Gather(x *Tensor, axis int, indices *Tensor) *Tensor {
	op := Apply(&GatherOp{X: x, Indices: indices, Axis: axis})
	if x != nil {
		op.Y.Type = x.Type
	}
	return op.Y
}

// maxIndexed keeps looked-up indices within 32 bits.
const maxIndexed = 1 << 30

// checkIndices checks tensors whose elements are positions. A nil tensor passes.
func checkIndices(tensors ...*Tensor) error {
	for _, t := range tensors {
		if t != nil && t.Type.IsFloat() {
			return fmt.Errorf("%w: %v must hold integers", ErrInvalid, t)
		}
	}
	return nil
}

func (g *GatherOp) infer() error {
	if err := checkAxis(&g.Axis, g.X); err != nil {
		return err
	}
	if g.X.Dims[g.Axis] > maxIndexed {
		return fmt.Errorf("%w: an indexed axis may have at most 2^30 elements", ErrUnsupported)
	}
	if err := checkIndices(g.Indices); err != nil {
		return err
	}
	return g.Y.setDims(slices.Concat(g.X.Dims[:g.Axis], g.Indices.Dims, g.X.Dims[g.Axis+1:]))
}

func (g *GatherOp) lower(l *lowering) {
	table, size, end := l.Table(l.read(g.Indices)), g.X.Dims[g.Axis], g.Axis+len(g.Indices.Dims)
	l.write(g.Y, l.Gather(l.read(g.X), g.Y.Dims, func(view *ir.Node) []index.Expr {
		at := ir.Coords(g.Y.Dims)
		shifted := view.Lookup(table, index.Flatten(at[g.Axis:end], g.Indices.Dims), -size-1, size).Plus(size)
		view.Valid = index.Below(shifted, 2*size)
		return slices.Replace(at, g.Axis, end, shifted.Mod(size))
	}))
}
