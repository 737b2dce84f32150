package ops

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// Gather takes the slices of x along an axis that the indices name, as in looking up embeddings.
func Gather(x *Tensor, axis int, indices *Tensor) *Tensor {
	return typedLike(x, Apply(&GatherOp{X: x, Indices: indices, Axis: axis}).Y)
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

// checkIndexedAxis is [checkAxis] for one whose positions are data.
func checkIndexedAxis(axis *int, x *Tensor) error {
	if err := checkAxis(axis, x); err != nil {
		return err
	}
	if x.shape()[*axis].Most() > maxIndexed {
		return fmt.Errorf("%w: an indexed axis may have at most 2^30 elements", ErrUnsupported)
	}
	return nil
}

func (g *GatherOp) infer() error {
	if err := cmp.Or(checkIndexedAxis(&g.Axis, g.X), checkIndices(g.Indices)); err != nil {
		return err
	}
	return g.Y.setDims(slices.Concat(g.X.shape()[:g.Axis], g.Indices.shape(), g.X.shape()[g.Axis+1:]))
}

func (g *GatherOp) lower(l *lowering) {
	table, size, end := l.Table(l.read(g.Indices)), g.X.shape()[g.Axis], g.Axis+len(g.Indices.Dims)
	l.write(g.Y, l.Gather(l.read(g.X), g.Y.shape(), func(view *ir.Node) []index.Expr {
		at := ir.Coords(g.Y.shape())
		shifted := view.Lookup(table, index.Flatten(at[g.Axis:end], g.Indices.shape()), size.Mul(-1).Plus(-1),
			size).Add(size)
		view.Valid = index.Below(shifted, size.Mul(2))
		return slices.Replace(at, g.Axis, end, shifted.Rem(size))
	}))
}

// AsGather returns the operation that this is, once its indices have been checked.
func (s *IndexSelectOp) AsGather() *GatherOp { return (*GatherOp)(s) }

func (s *IndexSelectOp) infer() error { return s.AsGather().infer() }

func (s *IndexSelectOp) lower(l *lowering) {
	l.reportStrayIndex(indexRange{indices: s.Indices, length: s.X.shape()[s.Axis]})
	s.AsGather().lower(l)
}

// CheckIndex returns indices into an axis of some length, and has each run check that they are within it.
func CheckIndex(indices *Tensor, length int) *Tensor {
	return typedLike(indices, Apply(&CheckIndexOp{X: indices, Length: length}).Y)
}

func (c *CheckIndexOp) infer() error {
	if c.Length < 0 || dim.Most(c.Length) > maxIndexed {
		return fmt.Errorf("%w: the length %d must be from 0 to 2^30", ErrInvalid, c.Length)
	}
	return cmp.Or(checkIndices(c.X), c.Y.setDims(c.X.shape()))
}

func (c *CheckIndexOp) lower(l *lowering) {
	l.reportStrayIndex(indexRange{indices: c.X, length: dim.Expr(c.Length)})
	l.write(c.Y, l.read(c.X))
}

// indexRange says that some indices must lie in [-length, length), or if they are starts, in [0, length).
type indexRange struct {
	indices *Tensor
	length  index.Dim
	isStart bool
	// skipsNegative says that any negative index is valid, and stands for no place.
	skipsNegative bool
}

// reportStrayIndex leaves the greatest index that is out of range in the workspace, or else the least i64. The layers
// of a model share one check.
func (l *lowering) reportStrayIndex(r indexRange) {
	const least = -(1 << 62) // that is reported
	if l.checked[r] {
		return
	}
	l.checked[r] = true
	f, first := formula{l.Func, tensor.I64, r.indices.shape()}, r.length.Mul(-1)
	if r.isStart {
		first = index.Zero
	}
	x := l.Cast(l.read(r.indices), f.kind)
	if r.skipsNegative {
		x, first = l.Apply(ir.OpMax, x, f.num(nowhere)), index.Const(nowhere)
	}
	ifBelow := func(limit index.Dim, a, b *ir.Node) *ir.Node {
		return l.Apply(ir.OpSelect, l.Apply(ir.OpLt, x, f.size(limit)), a, b)
	}
	notBelow := ifBelow(r.length, f.num(math.MinInt64), x)
	outside := ifBelow(first, l.Apply(ir.OpMax, x, f.num(least)), notBelow)
	status := &ir.Buffer{
		Role: ir.Temp, Check: &ir.IndexCheck{Node: l.node.Name, Length: r.length, IsStart: r.isStart},
		Name: "stray index", Type: f.kind, Dims: index.Dims(1), Strides: index.Dims(0), Alignment: f.kind.Size(),
	}
	l.module.Buffers = append(l.module.Buffers, status)
	l.Store(status, l.Reduce(ir.OpMax, outside, num.Range(0, len(f.dims)), status.Dims))
}
