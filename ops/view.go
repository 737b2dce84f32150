package ops

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/limit"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

func (v *ViewOp) infer() error {
	if err := v.Y.checkGiven(); err != nil {
		return err
	}
	rank := len(v.X.Dims)
	if len(v.Start) == 0 {
		v.Start = make([]int, rank)
	}
	if len(v.Start) != rank || len(v.Axes) != len(v.Y.Dims) || len(v.Steps) != len(v.Axes) || slices.Min(v.Axes) < 0 ||
		slices.Max(v.Axes) >= rank {
		return fmt.Errorf(
			"%w: it needs a start for each axis of the input, and for each of %v, a step and an axis of the input",
			ErrShape, v.Y.shape())
	}
	far := slices.ContainsFunc(dim.Exprs(v.Start), func(d index.Dim) bool {
		return d.Least() < -limit.Span || d.Most() > limit.Span
	})
	for i, step := range v.Steps {
		most := limit.Span / max(v.Y.shape()[i].Most(), 1)
		far = far || step != num.Clamp(step, -most, most)
	}
	if far {
		return fmt.Errorf("%w: the start %v and the steps %v must stay within 2^40 elements",
			ErrShape, v.Start, v.Steps)
	}
	return nil
}

func (v *ViewOp) lower(l *lowering) {
	at := dim.Exprs(v.Start)
	for i, e := range ir.Coords(v.Y.shape()) {
		at[v.Axes[i]] = at[v.Axes[i]].Add(e.Mul(v.Steps[i]))
	}
	y := l.moved(v.X, v.Y, at)
	y.Value = y.Type.Round(or(v.Value, 0))
	l.write(v.Y, y)
}

func (m *MaterialiseOp) infer() error { return m.Y.setDims(m.X.shape()) }

func (m *MaterialiseOp) lower(l *lowering) {
	l.write(m.Y, l.Apply(ir.OpMaterialise, l.Cast(l.read(m.X), m.Y.Type)))
}
