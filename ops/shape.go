package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/internal/base/limit"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// The operations in this file move elements without changing them. They are not hipDNN's.

// move is apply for an operation whose result keeps the type of its inputs, if they agree.
func move(op Operation) *Tensor {
	n := apply(op)
	out, inputs := n.Outputs()[0], n.Inputs()
	if len(inputs) > 0 && inputs[0].Type == inputs[len(inputs)-1].Type {
		out.Type = inputs[0].Type
	}
	return out
}

// Reshape gives x other dims, in row-major order. One of them may be -1, for whatever is left.
func Reshape(x *Tensor, dims ...int) *Tensor {
	y := WithDims(dims...)
	if i := slices.Index(dims, -1); i >= 0 && x != nil {
		if others := slices.Delete(slices.Clone(dims), i, i+1); len(others) == 0 || slices.Min(others) > 0 {
			y.Dims[i] = max(dim.Quotient(x.Elements(), dim.Product(others...)), 1)
		}
	}
	return move(&ReshapeOp{X: x, Y: y})
}

// Transpose makes axis axes[i] of x the result's axis i.
func Transpose(x *Tensor, axes ...int) *Tensor {
	return move(&TransposeOp{X: x, Axes: slices.Clone(axes)})
}

// Slice takes the elements from start up to end along an axis. A negative axis counts from the last.
func Slice(x *Tensor, axis, start, end int) *Tensor {
	return move(&SliceOp{X: x, Axis: axis, Start: start, End: end})
}

// Pad adds zeros before and after each axis.
func Pad(x *Tensor, before, after []int) *Tensor {
	return move(&PadOp{X: x, Before: slices.Clone(before), After: slices.Clone(after)})
}

// Concat joins tensors along an axis. A negative axis counts from the last.
func Concat(axis int, first *Tensor, rest ...*Tensor) *Tensor {
	if half := len(rest) / 2; len(rest) > 0 {
		return move(&ConcatOp{
			A: Concat(axis, first, rest[:half]...), B: Concat(axis, rest[half], rest[half+1:]...), Axis: axis,
		})
	}
	return first
}

// checkAxis also turns a negative axis into a positive one.
func checkAxis(axis *int, x *Tensor) error {
	rank := len(x.Dims)
	if *axis < -rank || *axis >= rank {
		return fmt.Errorf("%w: there is no axis %d", ErrShape, *axis)
	}
	*axis = (*axis + rank) % rank
	return nil
}

func (r *ReshapeOp) infer() error {
	if err := r.Y.checkGiven(); err != nil || r.Y.count().Equal(r.X.count()) {
		return err
	}
	return fmt.Errorf("%w: the dims %v hold %v elements, not %v", ErrShape, r.Y.shape(), r.Y.count(), r.X.count())
}

func (t *TransposeOp) infer() error {
	if !slices.Equal(slices.Sorted(slices.Values(t.Axes)), num.Range(0, len(t.X.Dims))) {
		return fmt.Errorf("%w: %v must list each axis once", ErrShape, t.Axes)
	}
	return t.Y.setDims(num.Pick(t.X.shape(), t.Axes))
}

func (s *SliceOp) infer() error {
	if err := checkAxis(&s.Axis, s.X); err != nil {
		return err
	}
	size, step := s.X.shape()[s.Axis], num.Clamp(cmp.Or(s.Step, 1), -limit.Span, limit.Span)
	start, end := dim.Expr(s.Start), dim.Expr(s.End)
	// The elements lie from first up to, but not including, last.
	first, last := start, end
	if step < 0 {
		first, last = end.Plus(1), start.Plus(1)
	}
	within := first.IsNonNegative() && size.Sub(last).IsNonNegative() && last.Sub(first).IsNonNegative()
	if !within || first == last && !s.X.mayBeEmpty() {
		return fmt.Errorf("%w: the elements from %v to %v in steps of %d must be at least one, and lie within %v",
			ErrShape, start, end, step, size)
	}
	s.Step = step
	return s.Y.setDims(slices.Replace(s.X.shape(), s.Axis, s.Axis+1, last.Sub(first).CeilDiv(num.Abs(step))))
}

func (p *PadOp) infer() error {
	dims, both := p.X.shape(), dim.Exprs(slices.Concat(p.Before, p.After))
	outOfRange := func(d index.Dim) bool { return !d.IsNonNegative() || d.Most() > limit.Span }
	if len(p.Before) != len(dims) || len(p.After) != len(dims) || slices.ContainsFunc(both, outOfRange) {
		return fmt.Errorf("%w: the paddings %v and %v need a length from 0 to 2^40 for each axis",
			ErrShape, dim.Exprs(p.Before), dim.Exprs(p.After))
	}
	for axis := range dims {
		dims[axis] = dims[axis].Add(both[axis], both[len(dims)+axis])
	}
	return p.Y.setDims(dims)
}

func (c *ConcatOp) infer() error {
	if err := checkAxis(&c.Axis, c.A); err != nil {
		return err
	}
	dims := slices.Clone(c.B.shape())
	if len(dims) != len(c.A.Dims) ||
		!slices.Equal(slices.Replace(dims, c.Axis, c.Axis+1, c.A.shape()[c.Axis]), c.A.shape()) {
		return fmt.Errorf("%w: the dims must be equal but for axis %d", ErrShape, c.Axis)
	}
	dims[c.Axis] = dims[c.Axis].Add(c.B.shape()[c.Axis])
	return c.Y.setDims(dims)
}

func (r *ReshapeOp) lower(l *lowering) {
	if b := l.chains.unfinished[r.X]; b != nil {
		l.handOn(r.Y, b)
	} else {
		l.write(r.Y, l.Reshape(l.read(r.X), r.Y.shape()))
	}
}

func (t *TransposeOp) lower(l *lowering) {
	at := make([]index.Expr, len(t.Axes))
	for i, e := range ir.Coords(t.Y.shape()) {
		at[t.Axes[i]] = e
	}
	l.write(t.Y, l.View(l.read(t.X), t.Y.shape(), at))
}

func (s *SliceOp) lower(l *lowering) {
	at := ir.Coords(s.Y.shape())
	at[s.Axis] = at[s.Axis].Mul(s.Step).Add(dim.Expr(s.Start))
	l.write(s.Y, l.View(l.read(s.X), s.Y.shape(), at))
}

// moved returns a view of x with the dims of y, in the type of y or more precisely.
func (l *lowering) moved(x, y *Tensor, at []index.Expr) *ir.Node {
	kind := y.Type
	if slices.ContainsFunc(l.node.Inputs(), func(t *Tensor) bool { return l.read(t).Type != kind }) {
		kind = l.floatType(l.node.Inputs()...)
	}
	return l.View(l.Cast(l.read(x), kind), y.shape(), at)
}

// placed returns x inside the dims of y.
func (l *lowering) placed(x, y *Tensor, before []index.Dim) *ir.Node {
	at := ir.Coords(y.shape())
	for axis := range at {
		at[axis] = at[axis].Sub(before[axis])
	}
	return l.moved(x, y, at)
}

func (p *PadOp) lower(l *lowering) {
	y := l.placed(p.X, p.Y, dim.Exprs(p.Before))
	y.Value = y.Type.Round(or(p.Value, 0))
	l.write(p.Y, y)
}

func (c *ConcatOp) lower(l *lowering) {
	dims, before, cut := c.Y.shape(), slices.Repeat(index.Dims(0), len(c.Y.Dims)), c.A.shape()[c.Axis]
	a := l.placed(c.A, c.Y, before)
	before[c.Axis] = cut
	side := ir.Coords(dims)[c.Axis].Sub(cut).Plus(1) // which is below 1 in A
	if length, isConst := cut.Constant(); isConst {
		side = ir.Coords(dims)[c.Axis].Div(length)
	}
	inA := l.Apply(ir.OpLt, l.Index(dims, side), l.Const(tensor.I32, dims, 1))
	y := l.Apply(ir.OpSelect, inA, a, l.placed(c.B, c.Y, before))
	y.Axes, y.Storage = []int{c.Axis}, c.Y.Type
	l.write(c.Y, y)
}
