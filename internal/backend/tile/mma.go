package tile

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// The sides of a GEMM. Each is also the axis of the accumulators that the operand spans: M for A, and N for B.
const (
	A = 0
	B = 1
)

// The axes of a fragment of either operand.
const (
	axisMN = 0
	axisK  = 1
)

// TiledMMA repeats a matrix instruction over a workgroup's tile, as CuTe's TiledMMA does. Neighbouring waves take
// neighbouring atoms, and further registers repeat that pattern, first along N and then along M.
type TiledMMA struct {
	Atom     *target.Atom
	K        int              // that one call of [Builder.MMA] covers
	Operands [2]layout.Layout // of the fragments: (m, k) and (n, k)
	C        layout.Layout    // of the accumulators: (m, n)
	// LiveColumns, unless it is 0, counts the first columns, which alone are computed. The waves must lie one above
	// another.
	LiveColumns int

	ldmatrix        bool
	transposingRead bool         // the LDS can transpose the operands as it is read
	swapped         *target.Atom // the real instruction, if Atom describes it with A and B swapped
}

// FragmentK returns the K of a tiled MMA. Without ldmatrix it spans enough atoms for a thread to read its part of each
// fragment's row as one whole vector.
func FragmentK(atom *target.Atom, chip *target.Chip) int {
	const cpuK = 16
	size := atom.TypeA.Size()
	switch {
	case chip.IsCPU():
		return cpuK
	case chip.LdMatrix && size == 2:
		return atom.K
	}
	kPerThread := 1 << len(layout.Moving(atom.A.Reg, axisK))
	return atom.K * max(VectorBytes/size/kPerThread, 1)
}

// NewTiledMMA lays out an M x N tile of accumulators for waves[0] x waves[1] waves.
func NewTiledMMA(chip *target.Chip, atom *target.Atom, shape, waves layout.Coord, k int) TiledMMA {
	m := tileAtom(chip, atom, shape, waves, k)
	// Scales belong to blocks of the instruction's own order. mma.sync wants the registers of doubles in that order
	// too, and moving them there takes longer than narrow reads do.
	if !m.ldmatrix && atom.Scaling == nil && (!chip.LdMatrix || atom.IsFMA() || atom.TypeA != tensor.F64) {
		m.packK(k)
	}
	return m
}

// NewRegisterMMA lays out one wave's tile, for fragments that come straight from global memory. Within each vectorK of
// its K, a thread's elements are neighbours. Its atom is [FlatAtom]'s.
func NewRegisterMMA(chip *target.Chip, atom *target.Atom, shape layout.Coord, vectorK, k int) TiledMMA {
	flat := FlatAtom(atom)
	m := tileAtom(chip, flat, shape, layout.Coord{1, 1}, k)
	if flat != atom {
		m.swapped = atom
	}
	m.packK(vectorK)
	return m
}

// FlatAtom swaps the operands of an atom that has more rows than columns, which wastes less on a few rows.
func FlatAtom(atom *target.Atom) *target.Atom {
	if atom.M > atom.N && atom.TypeA == atom.TypeB {
		return atom.Swapped()
	}
	return atom
}

func tileAtom(chip *target.Chip, atom *target.Atom, shape, waves layout.Coord, k int) TiledMMA {
	m := TiledMMA{Atom: atom, K: k, ldmatrix: chip.LdMatrix && atom.TypeA.Size() == 2}
	m.transposingRead = chip.TransposingRead && atom.TypeA.Size() == 2
	covered := layout.Coord{atom.M * waves[A], atom.N * waves[B]} // by one atom in every wave
	// A number of atoms along M that is no power of two is a repeat of the layouts.
	repeat, step := 0, layout.Coord{}
	if !num.IsPow2(shape[A]) {
		repeat, step[A], shape[A] = shape[A]/covered[A], covered[A], covered[A]
	}
	m.C = layout.Layout{
		Reg:    slices.Concat(atom.C.Reg, layout.Run(B, covered[B], shape[B]), layout.Run(A, covered[A], shape[A])),
		Lane:   atom.C.Lane,
		Wave:   slices.Concat(layout.Run(B, atom.N, covered[B]), layout.Run(A, atom.M, covered[A])),
		Repeat: repeat, Step: step,
	}
	for side, l := range [...]layout.Layout{A: atom.A, B: atom.B} {
		l.Reg = slices.Concat(l.Reg, layout.Run(axisK, atom.K, k), layout.Run(axisMN, covered[side], shape[side]))
		if chip.IsCPU() && side == A { // which is plain row-major
			l.Reg = slices.Concat(layout.Run(axisK, 1, k), layout.Run(axisMN, 1, shape[A]))
		}
		for _, c := range m.C.Wave {
			l.Wave = append(l.Wave, layout.Coord{axisMN: c[side]})
		}
		m.Operands[side] = l
	}
	m.Operands[A].Repeat, m.Operands[A].Step = repeat, step
	return m
}

// OfScales returns a block-scaled MMA with the layouts of its scales in place of its operands'.
func (m TiledMMA) OfScales() TiledMMA {
	for side := range m.Operands {
		l := &m.Operands[side]
		l.Reg, l.Lane = l.Reg[num.Log2(m.atomRegs(side)):], m.Atom.Scaling.Scales.Lane
	}
	return m
}

// packK permutes k within runs of a length, so that each thread's values are neighbours, and can be read as one vector.
// Doing the same to both operands only reorders the sum.
func (m *TiledMMA) packK(length int) {
	newStep, next := map[int]int{}, 1
	for _, c := range slices.Concat(m.Operands[A].Reg, m.Operands[A].Lane) {
		if c[axisK] >= length {
			newStep[c[axisK]] = c[axisK]
		} else if c[axisK] != 0 {
			newStep[c[axisK]] = next
			next *= 2
		}
	}
	m.renumberK(newStep)
}

// renumberK replaces each basis vector's step along K, in both operands.
func (m *TiledMMA) renumberK(newStep map[int]int) {
	for side := range m.Operands {
		l := &m.Operands[side]
		l.Lane = slices.Clone(l.Lane)
		for _, bases := range [][]layout.Coord{l.Reg, l.Lane} {
			for i := range bases {
				bases[i][axisK] = newStep[bases[i][axisK]]
			}
		}
	}
}

// AtomRows returns how many atoms each wave has along M. [Builder.Slice] can cut the accumulators into so many bands.
func (m TiledMMA) AtomRows() int { return m.atomsAlong(A) }

func (m TiledMMA) atomsAlong(side int) int {
	return m.Operands[side].Regs() / m.atomRegs(side) / (m.K / m.Atom.K)
}

// Instructions returns how many atoms one call of [Builder.MMA] runs in each wave.
func (m TiledMMA) Instructions() int { return m.atomsAlong(A) * m.atomsAlong(B) * m.K / m.Atom.K }

// atomRegs returns how many elements of one atom's operand a thread holds.
func (m TiledMMA) atomRegs(side int) int {
	if side == A {
		return m.Atom.A.Regs()
	}
	return m.Atom.B.Regs()
}

// ldmatrix reads up to four matrices of 8 x 8 16-bit elements, and gives each lane two elements of each. See
// "Warp-level matrix load instruction: ldmatrix" in the PTX ISA.
const ldmatrixSide, ldmatrixMostMatrices, ldmatrixRegsPerMatrix = 8, 4, 2

// ldmatrixRows returns the layout of the rows whose addresses the lanes give to ldmatrix, and how many matrices one
// instruction reads.
func ldmatrixRows(fragment layout.Layout, fastAxis int) (rows layout.Layout, matrices int) {
	// The first register bit steps within a matrix. The next two select the matrix, and so become lane bits.
	others := fragment.Reg[num.Log2(ldmatrixRegsPerMatrix):]
	selecting := others[:min(num.Log2(ldmatrixMostMatrices), len(others))]
	lanes := make([]layout.Coord, len(fragment.Lane))
	copy(lanes, slices.Concat(layout.Run(1-fastAxis, 1, ldmatrixSide), selecting))
	return layout.Layout{Reg: others[len(selecting):], Lane: lanes, Wave: fragment.Wave}, 1 << len(selecting)
}

// BankPattern describes how a layout meets the banks of shared memory that is contiguous along an axis.
func BankPattern(l layout.Layout, fastAxis, elementSize int) layout.Access {
	_, vector := l.Along(fastAxis)
	return layout.Access{Lane: l.Lane, Width: min(vector, VectorBytes/elementSize)}
}

// ReadPattern describes how [Builder.LoadFragment] meets the banks.
func (m TiledMMA) ReadPattern(side, fastAxis int) layout.Access {
	if m.ldmatrix {
		rows, _ := ldmatrixRows(m.Operands[side], fastAxis)
		return layout.Access{Lane: rows.Lane, Width: ldmatrixSide}
	}
	if m.transposingRead && fastAxis != axisK {
		return layout.Access{Lane: transposedRows(m.Operands[side]).Lane, Width: kernel.TransposedElements}
	}
	return BankPattern(m.Operands[side], fastAxis, m.Atom.TypeA.Size())
}

// LoadFragment reads one operand from shared memory that is contiguous along an axis of the fragment.
func (b *Builder) LoadFragment(stem string, m TiledMMA, side, fastAxis int, a Access) Tile {
	l := m.Operands[side]
	if m.transposingRead && fastAxis != axisK {
		return b.loadTransposed(stem, l, a)
	}
	if !m.ldmatrix {
		t := b.Load(stem, l, a)
		// The load may have reordered the registers for wider vectors. Only a GPU's FMAs take them in any order.
		if m.Atom.IsFMA() && !b.Chip.IsCPU() || slices.Equal(t.Layout.Reg, l.Reg) {
			return t
		}
		return b.Map(stem, t.Regs.Type, l, func(e Element) *kernel.Value { return Read(t.At(e)) })
	}
	t := b.Declare(stem, a.Mem.Type, l)
	rows, matrices := ldmatrixRows(l, fastAxis)
	b.Each(rows, func(e Element) {
		src, _ := b.element(a, e)
		dst := kernel.Ref{Mem: t.Regs, Index: e.reg.Mul(ldmatrixRegsPerMatrix * matrices)}
		b.Emit(&kernel.LoadMatrix{Dst: dst, Src: src, Count: matrices, Transpose: fastAxis != axisK})
	})
	return t
}

// atomOperands gives register r of one atom's part of a fragment.
type atomOperands func(side int, r index.Expr) kernel.Ref

// MMA adds the product of two fragments to the accumulators.
func (b *Builder) MMA(m TiledMMA, accumulators Tile, fragments [2]Tile) {
	if b.Chip.IsCPU() {
		b.mmaOnCPU(m, accumulators, fragments)
		return
	}
	b.MMAColumns(m, accumulators, fragments, 0, 1)
}

// MMAColumns is [Builder.MMA] for one of some equal parts of each wave's atoms along N.
func (b *Builder) MMAColumns(m TiledMMA, accumulators Tile, fragments [2]Tile, part, parts int) {
	atomsK, atomsN := m.K/m.Atom.K, m.atomsAlong(B)
	first, end := part*atomsN/parts, (part+1)*atomsN/parts
	if m.LiveColumns > 0 {
		end = min(end, m.LiveColumns/m.Atom.N)
	}
	emit := func(k, row, n index.Expr) {
		column := n.Plus(first)
		position := [...]index.Expr{A: row, B: column}
		operand := func(side int, r index.Expr) kernel.Ref {
			start := position[side].Mul(atomsK).Add(k).Mul(m.atomRegs(side))
			return fragments[side].At(Element{layout: m.Operands[side], reg: start.Add(r)})
		}
		firstSum := row.Mul(atomsN).Add(column).Mul(m.Atom.C.Regs())
		if m.Atom.Scaling == nil {
			b.atom(m, accumulators, firstSum, operand)
			return
		}
		b.Emit(&kernel.MMA{
			Atom: m.Atom, A: operand(A, index.Const(0)), B: operand(B, index.Const(0)),
			C:      kernel.Ref{Mem: accumulators.Regs, Index: firstSum},
			Scales: []kernel.Ref{{Mem: fragments[A].Scales, Index: row}, {Mem: fragments[B].Scales, Index: column}},
		})
	}
	if m.swapped != nil { // A stays in registers, so finish with each piece of B as it arrives
		b.Unrolled("n", end-first, func(n index.Expr) {
			b.Unrolled("k", atomsK, func(k index.Expr) {
				b.Unrolled("m", m.atomsAlong(A), func(row index.Expr) { emit(k, row, n) })
			})
		})
		return
	}
	b.Unrolled("k", atomsK, func(k index.Expr) {
		b.Unrolled("m", m.atomsAlong(A), func(row index.Expr) {
			b.Unrolled("n", end-first, func(n index.Expr) { emit(k, row, n) })
		})
	})
}

// atom emits one atom, whose accumulators start at a register.
func (b *Builder) atom(m TiledMMA, accumulators Tile, first index.Expr, operand atomOperands) {
	atom, zero := m.Atom, index.Const(0)
	c := kernel.Ref{Mem: accumulators.Regs, Index: first}
	switch {
	case m.swapped != nil:
		b.Emit(&kernel.MMA{Atom: m.swapped, A: operand(B, zero), B: operand(A, zero), C: c})
	case atom.PackedDot != nil:
		b.packedDots(atom, c, operand)
	case !atom.IsFMA():
		b.Emit(&kernel.MMA{Atom: atom, A: operand(A, zero), B: operand(B, zero), C: c})
	default:
		b.Unrolled("i", atom.A.Regs(), func(i index.Expr) {
			b.Unrolled("j", atom.B.Regs(), func(j index.Expr) {
				product := Apply(ir.OpMul, atom.Accumulator, Read(operand(A, i)), Read(operand(B, j)))
				b.Accumulate(accumulators, Element{layout: m.C, reg: first.Add(i.Mul(atom.B.Regs()), j)}, ir.OpAdd,
					product)
			})
		})
	}
}

// packedDots emits an atom as one dot-product instruction for each of a thread's accumulators.
func (b *Builder) packedDots(atom *target.Atom, first kernel.Ref, operand atomOperands) {
	height, width := atom.A.Regs()/atom.K, atom.B.Regs()/atom.K
	b.Unrolled("i", height, func(i index.Expr) {
		b.Unrolled("j", width, func(j index.Expr) {
			c := kernel.Ref{Mem: first.Mem, Index: first.Index.Add(i.Mul(width), j)}
			b.Emit(&kernel.MMA{Atom: atom.PackedDot, A: operand(A, i.Mul(atom.K)), B: operand(B, j.Mul(atom.K)), C: c})
		})
	})
}

// mmaOnCPU is [Builder.MMA] for a CPU core, whose fragments lie in its cache. As in a BLAS microkernel, each block of
// accumulators stays in vector registers for the whole of K.
func (b *Builder) mmaOnCPU(m TiledMMA, accumulators Tile, fragments [2]Tile) {
	block, blocksN := *m.Atom, m.C.Shape()[B]/m.Atom.N
	block.K = m.K
	b.Loop("n", blocksN, func(column index.Expr) {
		b.Loop("m", m.AtomRows(), func(row index.Expr) {
			b.Emit(&kernel.MMA{
				Atom: &block,
				A:    kernel.Ref{Mem: fragments[A].Regs, Index: row.Mul(block.M * block.K)},
				B:    kernel.Ref{Mem: fragments[B].Regs, Index: column.Mul(block.N * block.K)},
				C:    kernel.Ref{Mem: accumulators.Regs, Index: row.Mul(blocksN).Add(column).Mul(block.M * block.N)},
			})
		})
	})
}
