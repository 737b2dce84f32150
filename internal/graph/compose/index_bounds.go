package compose

import (
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// With run-time sizes, a model's positions are computed in kernels, where fixed ones are constants. Checking such
// indices takes a launch each, so this file proves most of them valid beforehand.

// interval holds every element of an integer tensor, at each size at which that has any.
type interval struct{ least, most index.Dim }

func (a interval) union(b interval) interval {
	return interval{a.least.Min(b.least), a.most.Max(b.most)}
}

// enclosing returns the interval of some numbers, if they fit in 32 bits.
func enclosing(values ...float64) (r interval, fits bool) {
	least, most := slices.Min(values), slices.Max(values)
	if least <= math.MinInt32 || most >= math.MaxInt32 {
		return r, false
	}
	return interval{index.Const(int(least)), index.Const(int(most))}, true
}

// AlwaysWithin reports whether some indices are known to lie from 0 to below a length.
func (v *Value) AlwaysWithin(length int) bool {
	const deepest = 12 // nodes to look back through; each may have two operands
	r, known := v.bounds(v.T, deepest)
	return known && r.least.IsNonNegative() && dim.Expr(length).Sub(r.most).Plus(-1).IsNonNegative()
}

// bounds returns an interval that fits in 32 bits, so that no step on the way has wrapped.
func (b *Builder) bounds(t *ops.Tensor, depth int) (r interval, known bool) {
	switch writer := b.evaluator.Writers[t]; {
	case t.Type != tensor.I32 && t.Type != tensor.I64 || depth == 0:
	case t.Constant != nil:
		return enclosing(*t.Constant)
	case t.Data != nil && t.Data.Len() <= MaxList:
		return enclosing(tensor.Values[float64](t.Data)...)
	case writer != nil:
		r, known = b.resultBounds(writer.Op, depth-1)
		return r, known && !r.least.Wide() && !r.most.Wide()
	}
	return r, false
}

func (b *Builder) resultBounds(operation ops.Operation, depth int) (r interval, known bool) {
	orZero := func(t *ops.Tensor) (interval, bool) {
		r, known := b.bounds(t, depth)
		if !known {
			return r, false
		}
		return r.union(interval{index.Zero, index.Zero}), true
	}
	switch op := operation.(type) {
	case *ops.ReshapeOp:
		return b.bounds(op.X, depth)
	case *ops.TransposeOp:
		return b.bounds(op.X, depth)
	case *ops.GatherOp:
		return orZero(op.X)
	case *ops.ViewOp:
		if op.Value == nil {
			return orZero(op.X)
		}
	case *ops.PointwiseOp:
		return b.pointwiseBounds(op, depth)
	}
	return r, false
}

func (b *Builder) pointwiseBounds(op *ops.PointwiseOp, depth int) (r interval, known bool) {
	switch op.Mode {
	case ops.ModeGenIndex:
		return interval{index.Zero, dim.Expr(op.Out.Dims[*op.Axis]).Plus(-1)}, true
	case ops.ModeIdentity:
		return b.bounds(op.In0, depth)
	case ops.ModeAdd, ops.ModeMul:
	default:
		return r, false
	}
	x, xKnown := b.bounds(op.In0, depth)
	y, yKnown := b.bounds(op.In1, depth)
	if !xKnown || !yKnown {
		return r, false
	} else if op.Mode == ops.ModeAdd {
		return interval{x.least.Add(y.least), x.most.Add(y.most)}, true
	}
	factor, isConst := y.least.Constant()
	return interval{x.least.Mul(factor), x.most.Mul(factor)}, isConst && factor >= 0 && y.most == y.least
}
