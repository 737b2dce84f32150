package ops

import (
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// MatMul returns the matrix product. Batch axes broadcast, aligned at the last.
func MatMul(a, b *Tensor) *Tensor {
	return build(&MatMulOp{A: a, B: b})
}

// padded returns the operands' dims with leading ones, so that their ranks are equal.
func (m *MatMulOp) padded() (a, b []index.Dim) {
	pad := func(dims []index.Dim) []index.Dim {
		return append(slices.Repeat(index.Dims(1), max(len(m.A.Dims), len(m.B.Dims))-len(dims)), dims...)
	}
	return pad(m.A.shape()), pad(m.B.shape())
}

func (m *MatMulOp) infer() error {
	if min(len(m.A.Dims), len(m.B.Dims)) < 2 {
		return fmt.Errorf("%w: both operands need at least 2 dims", ErrShape)
	}
	a, b := m.padded()
	batch := len(a) - 2
	if a[batch+1] != b[batch] {
		return fmt.Errorf("%w: inner dimensions %v and %v must be equal", ErrShape, a[batch+1], b[batch])
	}
	dims := make([]index.Dim, batch, batch+2)
	for axis := range dims {
		var divides bool
		_, dims[axis], divides = orderByDivision(a[axis], b[axis])
		if !divides {
			return fmt.Errorf("%w: of the batch dimensions %v and %v, one must divide the other",
				ErrShape, a[axis], b[axis])
		}
	}
	dims = append(dims, a[batch], b[batch+1])
	if err := m.C.setDims(dims); err != nil {
		return err
	}
	return checkWork(append(slices.Clone(dims), b[batch])...)
}

// orderByDivision puts first the one of two dims that divides the other, and reports whether either does.
func orderByDivision(a, b index.Dim) (divisor, multiple index.Dim, divides bool) {
	if _, divides := b.Divided(a); divides || a == b {
		return a, b, true
	}
	_, divides = a.Divided(b)
	return b, a, divides
}

// lower contracts over the loops batch..., m, n, k.
func (m *MatMulOp) lower(l *lowering) {
	x, y, sum := l.factors(m.A, m.B)
	a, b := m.padded()
	batch := len(a) - 2
	var loopsA, loopsB []index.Dim
	for axis := range batch {
		shared, _, _ := orderByDivision(a[axis], b[axis])
		if shared != index.One && a[axis] != b[axis] {
			loopsA, loopsB = append(loopsA, shared), append(loopsB, shared)
			a[axis], b[axis] = a[axis].Over(shared), b[axis].Over(shared)
		}
		loopsA, loopsB = append(loopsA, a[axis]), append(loopsB, b[axis])
	}
	rows, depth, columns, n := a[batch], b[batch], b[batch+1], len(loopsA)
	x = l.Reshape(x, append(loopsA, rows, index.One, depth))
	y = l.Reshape(y, slices.Concat(loopsB, []index.Dim{depth, columns}))
	loopsB = append(loopsB, index.One, columns, depth)
	at := ir.Coords(loopsB)
	y = l.View(y, loopsB, slices.Concat(at[:n], []index.Expr{at[n+2], at[n+1]}))
	l.write(m.C, l.Contract(sum, x, y, []int{n + 2}, m.C.shape()))
}
