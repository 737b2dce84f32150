package tile

import (
	"cmp"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir/kernel"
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
	m := NewTiledMMA(chip, atom.Swapped(), shape, layout.Coord{waves, 1}, k)
	m.swapped = atom
	if !atom.IsFMA() && atom.PackedDot == nil {
		m.packN(m.chainK())
	}
	return m
}

// WithAtom returns a rowwise MMA with the same accumulators, for an instruction of the same M and N.
func (m TiledMMA) WithAtom(chip *target.Chip, atom *target.Atom) TiledMMA {
	if atom == cmp.Or(m.swapped, m.Atom) {
		return m
	}
	shape, waves, k := m.C.Shape(), layout.Coord{1 << len(m.C.Wave), 1}, FragmentK(atom, chip)
	if m.swapped == nil {
		return NewTiledMMA(chip, atom, shape, waves, k)
	}
	other := NewTiledMMA(chip, atom.Swapped(), shape, waves, k)
	other.swapped = atom
	other.packN(m.chainK())
	return other
}

// chainK returns the K of the GEMM that follows a rowwise MMA, if the accumulators chain in registers.
func (m TiledMMA) chainK() int {
	if m.swapped == nil {
		return max(m.Atom.K, m.Atom.N)
	}
	return min(m.K, m.C.Shape()[B])
}

// packN permutes the columns so that each thread's accumulators are neighbours, as far as the next GEMM's K. That GEMM
// then reads its B as whole vectors.
func (m *TiledMMA) packN(length int) {
	newStep, next := map[int]int{}, 1
	for _, c := range slices.Concat(m.C.Reg, m.C.Lane) {
		if c[B] != 0 && c[B] < length {
			newStep[c[B]] = next
			next *= 2
		}
	}
	renumber := func(l *layout.Layout, axis int) {
		l.Lane = slices.Clone(l.Lane)
		for _, bases := range [][]layout.Coord{l.Reg, l.Lane} {
			for i, c := range bases {
				bases[i][axis] = cmp.Or(newStep[c[axis]], c[axis])
			}
		}
	}
	renumber(&m.C, B)
	renumber(&m.Operands[B], axisMN)
}

// GathersHalfWaves reports whether a rowwise MMA's accumulators become an A by [Builder.GatherHalfWaves]. That is so on
// RDNA 3, where the halves of a wave share out a row's accumulators, but each must hold all of that row of A.
func (m TiledMMA) GathersHalfWaves() bool {
	lanes := m.Atom.A.Lane
	return m.swapped != nil && m.Atom.PackedDot == nil && !m.Atom.IsFMA() && lanes[len(lanes)-1] == layout.Coord{}
}

// GatherHalfWaves gives both halves of each wave all that either holds, of a tile in the layout of a rowwise MMA's
// accumulators.
func (b *Builder) GatherHalfWaves(stem string, m TiledMMA, t Tile) Tile {
	l, width, last := t.Layout, m.Atom.C.Regs(), len(t.Layout.Lane)-1
	l.Reg = slices.Insert(slices.Clone(l.Reg), num.Log2(width), l.Lane[last])
	l.Lane = append(slices.Clone(l.Lane[:last]), layout.Coord{})
	both := b.Declare(stem, t.Regs.Type, l)
	b.vectors(t.Layout, width, func(e Element) {
		dst := kernel.Ref{Mem: both.Regs, Index: e.reg.Mul(2)}
		b.Emit(&kernel.GatherHalfWaves{Dst: dst, Src: t.At(e), Width: width})
	})
	return both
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
	next := tileAtom(chip, atom, shape, waves, m.chainK())
	next.swapped = m.swapped
	// Permute k so that each lane's k are the columns that it holds already. The registers take the steps that are
	// left.
	newStep, unused := map[int]int{}, layout.Run(axisK, 1, next.K)
	for bit, c := range m.C.Lane {
		newStep[atom.A.Lane[bit][axisK]] = c[B]
		unused = slices.DeleteFunc(unused, func(u layout.Coord) bool { return u == c })
	}
	for i, bit := range layout.Moving(next.Operands[A].Reg, axisK) {
		newStep[next.Operands[A].Reg[bit][axisK]] = unused[i][axisK]
	}
	next.renumberK(newStep)
	return next
}

// OperandUpTo returns the layout of all of an operand's fragments along a K of some length. [Builder.Slice] cuts it
// into them.
func (m TiledMMA) OperandUpTo(side, k int) layout.Layout {
	l := m.Operands[side]
	l.Reg = slices.Concat(l.Reg, layout.Run(axisK, m.K, k))
	return l
}
