package tile

import (
	"slices"

	"hipdnn/ir/layout"
	"hipdnn/target"
)

// NewRowwiseMMA is [NewProduct] with the waves one above another, and with each row of sums in the lanes that hold that row of A. Where an
// instruction has it the other way, as AMD's do, it computes the transpose.
func NewRowwiseMMA(chip *target.Chip, atom *target.Atom, shape layout.Coord, waves, depth int) TiledMMA {
	if slices.EqualFunc(atom.C.Lane, atom.A.Lane, func(c, a layout.Coord) bool { return c[0] == a[0] }) {
		return NewTiledMMA(chip, atom, shape, layout.Coord{waves, 1}, depth)
	}
	turned := *atom
	turned.M, turned.N, turned.A, turned.B, turned.C = atom.N, atom.M, atom.B, atom.A, atom.C.Transposed()
	p := NewTiledMMA(chip, &turned, shape, layout.Coord{waves, 1}, depth)
	p.swapped = atom
	return p
}

// ChainsInRegisters reports whether the sums of a row product lie in the lanes that need them as the A of another.
func (p TiledMMA) ChainsInRegisters() bool {
	return p.Atom.Name != "" && slices.EqualFunc(p.Atom.C.Lane, p.Atom.A.Lane, func(c, a layout.Coord) bool { return (c[1] == 0) == (a[1] == 0) })
}

// NextGEMM returns the product that multiplies a row product's sums by a matrix of the given width.
func (p TiledMMA) NextGEMM(chip *target.Chip, width int) TiledMMA {
	atom, shape, waves := p.Atom, layout.Coord{p.C.Shape()[0], width}, layout.Coord{1 << len(p.C.Wave), 1}
	next := NewTiledMMA(chip, atom, shape, waves, p.K)
	if p.ChainsInRegisters() { // k is renumbered to follow the sums' columns
		next = tileAtom(chip, atom, shape, waves, max(atom.K, atom.N))
		renamed, unused := map[int]int{0: 0}, layout.Run(1, 1, next.K)
		for bit, c := range atom.C.Lane {
			renamed[atom.A.Lane[bit][1]], unused = c[1], slices.DeleteFunc(unused, func(u layout.Coord) bool { return u == c })
		}
		for i, bit := range layout.Moving(next.Operands[0].Reg, 1) {
			renamed[next.Operands[0].Reg[bit][1]] = unused[i][1]
		}
		next.renumberK(renamed)
	}
	next.swapped = p.swapped
	return next
}

// OperandAUpTo returns the layout of all of A's fragments up to a depth, which [Builder.Slice] cuts into them.
func (p TiledMMA) OperandAUpTo(depth int) layout.Layout {
	l := p.Operands[0]
	l.Reg = slices.Concat(l.Reg, layout.Run(1, p.K, depth))
	return l
}
