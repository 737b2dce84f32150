package tile

import (
	"slices"

	"hipdnn/ir/layout"
	"hipdnn/target"
)

// Attention runs two GEMMs back to back: the accumulators of Q·Kᵀ become the A of P·V. This file lays both out so that
// P stays in the same registers.

// NewRowwiseMMA is [NewTiledMMA] with the waves one above another, and with each row of the accumulators in the lanes
// that hold that row of A. AMD's instructions give those lanes a column. There it computes Cᵀ = Bᵀ·Aᵀ instead.
func NewRowwiseMMA(chip *target.Chip, atom *target.Atom, shape layout.Coord, waves, k int) TiledMMA {
	sameRow := func(c, a layout.Coord) bool { return c[axisMN] == a[axisMN] }
	if slices.EqualFunc(atom.C.Lane, atom.A.Lane, sameRow) {
		return NewTiledMMA(chip, atom, shape, layout.Coord{waves, 1}, k)
	}
	transposed := *atom
	transposed.M, transposed.N = atom.N, atom.M
	transposed.A, transposed.B, transposed.C = atom.B, atom.A, atom.C.Transposed()
	m := NewTiledMMA(chip, &transposed, shape, layout.Coord{waves, 1}, k)
	m.swapped = atom
	return m
}

// ChainsInRegisters reports whether a rowwise MMA's accumulators lie in the lanes that need them as the A of the next.
// That holds if the same lane bits step along N in the one and along K in the other.
func (m TiledMMA) ChainsInRegisters() bool {
	stepAlike := func(c, a layout.Coord) bool { return (c[B] == 0) == (a[axisK] == 0) }
	return !m.Atom.IsFMA() && slices.EqualFunc(m.Atom.C.Lane, m.Atom.A.Lane, stepAlike)
}

// NextGEMM returns the MMA that multiplies a rowwise MMA's accumulators by a matrix with n columns.
func (m TiledMMA) NextGEMM(chip *target.Chip, n int) TiledMMA {
	atom, shape, waves := m.Atom, layout.Coord{m.C.Shape()[A], n}, layout.Coord{1 << len(m.C.Wave), 1}
	if !m.ChainsInRegisters() {
		next := NewTiledMMA(chip, atom, shape, waves, m.K)
		next.swapped = m.swapped
		return next
	}
	next := tileAtom(chip, atom, shape, waves, max(atom.K, atom.N))
	next.swapped = m.swapped
	// Permute k so that each lane's k are the columns that it holds already. The registers take the steps that are
	// left.
	newStep, unused := map[int]int{}, layout.Run(axisK, 1, next.K)
	for bit, c := range atom.C.Lane {
		newStep[atom.A.Lane[bit][axisK]] = c[B]
		unused = slices.DeleteFunc(unused, func(u layout.Coord) bool { return u == c })
	}
	for i, bit := range layout.Moving(next.Operands[A].Reg, axisK) {
		newStep[next.Operands[A].Reg[bit][axisK]] = unused[i][axisK]
	}
	next.renumberK(newStep)
	return next
}

// OperandAUpTo returns the layout of all of A's fragments along a K of some length. [Builder.Slice] cuts it into them.
func (m TiledMMA) OperandAUpTo(k int) layout.Layout {
	l := m.Operands[A]
	l.Reg = slices.Concat(l.Reg, layout.Run(axisK, m.K, k))
	return l
}
