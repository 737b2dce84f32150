package tile

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
)

// TiledMMA tiles a matrix instruction over a workgroup. Waves take neighbouring atoms, and registers
// repeat that pattern, so the last registers of C select bands of rows.
type TiledMMA struct {
	Atom     *target.Atom
	K        int              // the part of K that one Dot covers
	Operands [2]layout.Layout // (m, k) and (n, k)
	C        layout.Layout    // (m, n)

	ldmatrix bool
	swapped  *target.Atom // the instruction, if Atom describes it with its operands swapped
}

// NewTiledMMA lays out an M by N tile of sums for waves[0] by waves[1] waves.
func NewTiledMMA(chip *target.Chip, atom *target.Atom, shape, waves layout.Coord, depth int) TiledMMA {
	p := tileAtom(chip, atom, shape, waves, depth)
	if !p.ldmatrix {
		p.packK()
	}
	return p
}

func tileAtom(chip *target.Chip, atom *target.Atom, shape, waves layout.Coord, depth int) TiledMMA {
	p := TiledMMA{Atom: atom, K: depth, ldmatrix: chip.LdMatrix && atom.TypeA.Size() == 2}
	size := layout.Coord{atom.M, atom.N}
	covered := layout.Coord{size[0] * waves[0], size[1] * waves[1]}
	p.C = layout.Layout{
		Reg:  slices.Concat(atom.C.Reg, layout.Run(1, covered[1], shape[1]), layout.Run(0, covered[0], shape[0])),
		Lane: atom.C.Lane,
		Wave: slices.Concat(layout.Run(1, size[1], covered[1]), layout.Run(0, size[0], covered[0])),
	}
	for side, l := range [...]layout.Layout{atom.A, atom.B} {
		l.Reg = slices.Concat(l.Reg, layout.Run(1, atom.K, depth), layout.Run(0, covered[side], shape[side]))
		if chip.WaveSize == 1 && side == 0 {
			l.Reg = slices.Concat(layout.Run(1, 1, depth), layout.Run(0, 1, shape[0]))
		}
		for _, c := range p.C.Wave {
			l.Wave = append(l.Wave, layout.Coord{c[side], 0})
		}
		p.Operands[side] = l
	}
	return p
}

// packK renumbers k so that each thread's values are neighbours and can be read as one vector.
// Doing the same to both operands only reorders the sum.
func (p *TiledMMA) packK() {
	renamed := map[int]int{0: 0}
	for _, c := range slices.Concat(p.Operands[0].Reg, p.Operands[0].Lane) {
		if c[1] != 0 {
			renamed[c[1]] = 1 << (len(renamed) - 1)
		}
	}
	p.renumberK(renamed)
}

func (p *TiledMMA) renumberK(renamed map[int]int) {
	for side := range p.Operands {
		l := &p.Operands[side]
		l.Lane = slices.Clone(l.Lane)
		for _, bases := range [][]layout.Coord{l.Reg, l.Lane} {
			for i := range bases {
				bases[i][1] = renamed[bases[i][1]]
			}
		}
	}
}

// ldmatrixRows returns which line of shared memory each lane names in a matrix load, and for how many blocks.
func ldmatrixRows(fragment layout.Layout, fast int) (layout.Layout, int) {
	blocks := fragment.Reg[1:min(3, len(fragment.Reg))]
	lanes := make([]layout.Coord, len(fragment.Lane))
	copy(lanes, slices.Concat(layout.Run(1-fast, 1, 8), blocks))
	return layout.Layout{Reg: fragment.Reg[1+len(blocks):], Lane: lanes, Wave: fragment.Wave}, 1 << len(blocks)
}

// BankPattern describes how a layout meets the banks of shared memory whose lines run along fast.
func BankPattern(l layout.Layout, fast, elementSize int) layout.Access {
	_, run := l.Along(fast)
	return layout.Access{Lane: l.Lane, Width: min(run, VectorBytes/elementSize)}
}

// ReadPattern describes how [Builder.Fragment] meets the banks.
func (p TiledMMA) ReadPattern(side, fast int) layout.Access {
	if p.ldmatrix {
		l, _ := ldmatrixRows(p.Operands[side], fast)
		return layout.Access{Lane: l.Lane, Width: 8}
	}
	return BankPattern(p.Operands[side], fast, p.Atom.TypeA.Size())
}

// LoadFragment reads one operand from shared memory whose lines run along fast.
func (b *Builder) LoadFragment(stem string, p TiledMMA, side, fast int, a Access) Tile {
	l := p.Operands[side]
	if !p.ldmatrix {
		t := b.Load(stem, l, a)
		if p.Atom.Name == "" && b.Chip.WaveSize > 1 || slices.Equal(t.Layout.Reg, l.Reg) {
			return t
		}
		return b.Map(stem, t.Regs.Type, l, func(e Element) *kernel.Value { return Read(t.At(e)) })
	}
	t := b.Declare(stem, a.Mem.Type, l)
	named, count := ldmatrixRows(l, fast)
	b.Each(named, func(e Element) {
		src, _ := b.element(a, e)
		b.Emit(&kernel.LoadMatrix{Dst: kernel.Ref{Mem: t.Regs, Index: e.reg.Mul(2 * count)}, Src: src, Count: count, Transpose: fast == 0})
	})
	return t
}

// MMA adds the product of two fragments to c.
func (b *Builder) MMA(p TiledMMA, c Tile, operands [2]Tile) {
	atom, steps := p.Atom, p.K/p.Atom.K
	own := [2]int{atom.A.Regs(), atom.B.Regs()}
	across := p.Operands[1].Regs() / own[1] / steps
	if b.Chip.WaveSize == 1 {
		b.mmaOnCPU(p, c, operands)
		return
	}
	b.Unrolled("k", steps, func(k index.Expr) {
		b.Unrolled("m", p.AtomRows(), func(m index.Expr) {
			b.Unrolled("n", across, func(n index.Expr) {
				// Register r of this atom's part of an operand.
				operand := func(side int, r index.Expr) kernel.Ref {
					first := [...]index.Expr{m, n}[side].Mul(steps).Add(k).Mul(own[side])
					return operands[side].At(Element{layout: p.Operands[side], reg: first.Add(r)})
				}
				sums := m.Mul(across).Add(n).Mul(atom.C.Regs())
				switch zero, first := index.Const(0), (kernel.Ref{Mem: c.Regs, Index: sums}); {
				case p.swapped != nil:
					b.Emit(&kernel.MMA{Atom: p.swapped, A: operand(1, zero), B: operand(0, zero), C: first})
					return
				case atom.PackedDot != nil:
					b.packedDots(atom, first, operand)
					return
				case atom.Name != "":
					b.Emit(&kernel.MMA{Atom: atom, A: operand(0, zero), B: operand(1, zero), C: first})
					return
				}
				b.Unrolled("i", own[0], func(i index.Expr) {
					b.Unrolled("j", own[1], func(j index.Expr) {
						product := Apply(ir.OpMul, atom.Accumulator, Read(operand(0, i)), Read(operand(1, j)))
						b.Accumulate(c, Element{layout: p.C, reg: sums.Add(i.Mul(own[1]), j)}, ir.OpAdd, product)
					})
				})
			})
		})
	})
}

// packedDots does one atom with an instruction for each of a thread's sums.
func (b *Builder) packedDots(atom *target.Atom, sums kernel.Ref, operand func(side int, r index.Expr) kernel.Ref) {
	height, width := atom.A.Regs()/atom.K, atom.B.Regs()/atom.K
	b.Unrolled("i", height, func(i index.Expr) {
		b.Unrolled("j", width, func(j index.Expr) {
			sum := kernel.Ref{Mem: sums.Mem, Index: sums.Index.Add(i.Mul(width), j)}
			b.Emit(&kernel.MMA{Atom: atom.PackedDot, A: operand(0, i.Mul(atom.K)), B: operand(1, j.Mul(atom.K)), C: sum})
		})
	})
}

// mmaOnCPU is Dot for a CPU core, whose tiles lie in its cache. Each block of sums stays in vector registers for the whole depth.
func (b *Builder) mmaOnCPU(p TiledMMA, c Tile, operands [2]Tile) {
	block, across := *p.Atom, p.C.Shape()[1]/p.Atom.N
	block.K = p.K
	b.Loop("n", across, func(n index.Expr) {
		b.Loop("m", p.AtomRows(), func(m index.Expr) {
			b.Emit(&kernel.MMA{
				Atom: &block, C: kernel.Ref{Mem: c.Regs, Index: m.Mul(across).Add(n).Mul(block.M * block.N)},
				A: kernel.Ref{Mem: operands[0].Regs, Index: m.Mul(block.M * block.K)}, B: kernel.Ref{Mem: operands[1].Regs, Index: n.Mul(block.N * block.K)},
			})
		})
	})
}

// AtomRows returns into how many bands of rows [Builder.Slice] can cut the sums.
func (p TiledMMA) AtomRows() int {
	return p.Operands[0].Regs() / p.Atom.A.Regs() / (p.K / p.Atom.K)
}
