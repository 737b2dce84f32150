package ops

import (
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/ir/index"
)

// MatMul returns the matrix product. Batch axes broadcast, aligned at the last.
func MatMul(a, b *Tensor) *Tensor {
	return build(&MatMulOp{A: a, B: b})
}

// padded returns the operands' dims with leading ones, so that their ranks are equal.
func (m *MatMulOp) padded() (a, b []int) {
	pad := func(dims []int) []int {
		return append(slices.Repeat([]int{1}, max(len(m.A.Dims), len(m.B.Dims))-len(dims)), dims...)
	}
	return pad(m.A.Dims), pad(m.B.Dims)
}

func (m *MatMulOp) infer() error {
	if min(len(m.A.Dims), len(m.B.Dims)) < 2 {
		return fmt.Errorf("%w: both operands need at least 2 dims", ErrShape)
	}
	a, b := m.padded()
	batch := len(a) - 2
	if a[batch+1] != b[batch] {
		return fmt.Errorf("%w: inner dimensions %d and %d must be equal", ErrShape, a[batch+1], b[batch])
	}
	dims := make([]int, batch, batch+2)
	for axis := range dims {
		dims[axis] = max(a[axis], b[axis])
		if dims[axis]%min(a[axis], b[axis]) != 0 {
			return fmt.Errorf("%w: of the batch dimensions %d and %d, one must divide the other",
				ErrShape, a[axis], b[axis])
		}
	}
	dims = append(dims, a[batch], b[batch+1])
	if err := m.C.setDims(dims); err != nil {
		return err
	}
	return checkWork(append(slices.Clone(dims), b[batch])...)
}

// lower contracts over the loops batch..., m, n, k.
func (m *MatMulOp) lower(l *lowering) {
	x, y, sum := l.factors(m.A, m.B)
	a, b := m.padded()
	batch := len(a) - 2
	var loopsA, loopsB []int
	for axis := range batch {
		shared := min(a[axis], b[axis])
		if shared > 1 && a[axis] != b[axis] {
			loopsA, loopsB = append(loopsA, shared), append(loopsB, shared)
			a[axis], b[axis] = a[axis]/shared, b[axis]/shared
		}
		loopsA, loopsB = append(loopsA, a[axis]), append(loopsB, b[axis])
	}
	rows, depth, columns, n := a[batch], b[batch], b[batch+1], len(loopsA)
	x = l.Reshape(x, append(loopsA, rows, 1, depth))
	y = l.Reshape(y, slices.Concat(loopsB, []int{depth, columns}))
	loopsB = append(loopsB, 1, columns, depth)
	at := ir.Coords(loopsB)
	y = l.View(y, loopsB, slices.Concat(at[:n], []index.Expr{at[n+2], at[n+1]}))
	l.write(m.C, l.Contract(sum, x, y, []int{n + 2}, m.C.Dims))
}
