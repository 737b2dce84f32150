package tile

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
)

// Product tiles a matrix instruction over a workgroup. Waves take neighbouring atoms, and registers
// repeat that pattern, so the last registers of C select bands of rows.
type Product struct {
	Atom     *target.Atom
	Depth    int              // the part of K that one Dot covers
	Operands [2]layout.Layout // (m, k) and (n, k)
	C        layout.Layout    // (m, n)

	matrixLoad bool
	turned     *target.Atom // the instruction, if Atom describes it with its operands swapped
}

// NewProduct lays out an M by N tile of sums for waves[0] by waves[1] waves.
func NewProduct(chip *target.Chip, atom *target.Atom, shape, waves layout.Coord, depth int) Product {
	p := spread(chip, atom, shape, waves, depth)
	if !p.matrixLoad {
		p.packDepth()
	}
	return p
}

func spread(chip *target.Chip, atom *target.Atom, shape, waves layout.Coord, depth int) Product {
	p := Product{Atom: atom, Depth: depth, matrixLoad: chip.MatrixLoad && atom.Operand.Size() == 2}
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

// packDepth renumbers k so that each thread's values are neighbours and can be read as one vector.
// Doing the same to both operands only reorders the sum.
func (p *Product) packDepth() {
	renamed := map[int]int{0: 0}
	for _, c := range slices.Concat(p.Operands[0].Reg, p.Operands[0].Lane) {
		if c[1] != 0 {
			renamed[c[1]] = 1 << (len(renamed) - 1)
		}
	}
	p.renameDepth(renamed)
}

func (p *Product) renameDepth(renamed map[int]int) {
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

// lines returns which line of shared memory each lane names in a matrix load, and for how many blocks.
func lines(fragment layout.Layout, fast int) (layout.Layout, int) {
	blocks := fragment.Reg[1:min(3, len(fragment.Reg))]
	lanes := make([]layout.Coord, len(fragment.Lane))
	copy(lanes, slices.Concat(layout.Run(1-fast, 1, 8), blocks))
	return layout.Layout{Reg: fragment.Reg[1+len(blocks):], Lane: lanes, Wave: fragment.Wave}, 1 << len(blocks)
}

// Pattern describes how a layout meets the banks of shared memory whose lines run along fast.
func Pattern(l layout.Layout, fast, elementSize int) layout.Access {
	_, run := l.Along(fast)
	return layout.Access{Lane: l.Lane, Width: min(run, VectorBytes/elementSize)}
}

// Reads describes how [Builder.Fragment] meets the banks.
func (p Product) Reads(side, fast int) layout.Access {
	if p.matrixLoad {
		l, _ := lines(p.Operands[side], fast)
		return layout.Access{Lane: l.Lane, Width: 8}
	}
	return Pattern(p.Operands[side], fast, p.Atom.Operand.Size())
}

// Fragment reads one operand from shared memory whose lines run along fast.
func (b *Builder) Fragment(stem string, p Product, side, fast int, a Access) Tile {
	l := p.Operands[side]
	if !p.matrixLoad {
		t := b.Load(stem, l, a)
		if p.Atom.Name == "" && b.Chip.WaveSize > 1 || slices.Equal(t.Layout.Reg, l.Reg) {
			return t
		}
		return b.Map(stem, t.Regs.Type, l, func(e Element) *kernel.Value { return Read(t.At(e)) })
	}
	t := b.Declare(stem, a.Mem.Type, l)
	named, count := lines(l, fast)
	b.Each(named, func(e Element) {
		src, _ := b.element(a, e)
		b.Emit(&kernel.LoadMatrix{Dst: kernel.Ref{Mem: t.Regs, Index: e.reg.Mul(2 * count)}, Src: src, Count: count, Transpose: fast == 0})
	})
	return t
}

// Dot adds the product of two fragments to c.
func (b *Builder) Dot(p Product, c Tile, operands [2]Tile) {
	atom, steps := p.Atom, p.Depth/p.Atom.K
	own := [2]int{atom.A.Regs(), atom.B.Regs()}
	across := p.Operands[1].Regs() / own[1] / steps
	if b.Chip.WaveSize == 1 {
		b.dotInBlocks(p, c, operands)
		return
	}
	b.Unrolled("k", steps, func(k index.Expr) {
		b.Unrolled("m", p.Bands(), func(m index.Expr) {
			b.Unrolled("n", across, func(n index.Expr) {
				// Register r of this atom's part of an operand.
				operand := func(side int, r index.Expr) kernel.Ref {
					first := [...]index.Expr{m, n}[side].Mul(steps).Add(k).Mul(own[side])
					return operands[side].At(Element{layout: p.Operands[side], reg: first.Add(r)})
				}
				sums := m.Mul(across).Add(n).Mul(atom.C.Regs())
				switch zero, first := index.Const(0), (kernel.Ref{Mem: c.Regs, Index: sums}); {
				case p.turned != nil:
					b.Emit(&kernel.MMA{Atom: p.turned, A: operand(1, zero), B: operand(0, zero), C: first})
					return
				case atom.Dot != nil:
					b.packedDots(atom, first, operand)
					return
				case atom.Name != "":
					b.Emit(&kernel.MMA{Atom: atom, A: operand(0, zero), B: operand(1, zero), C: first})
					return
				}
				b.Unrolled("i", own[0], func(i index.Expr) {
					b.Unrolled("j", own[1], func(j index.Expr) {
						product := Apply(ir.OpMul, atom.Sum, Read(operand(0, i)), Read(operand(1, j)))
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
			b.Emit(&kernel.MMA{Atom: atom.Dot, A: operand(0, i.Mul(atom.K)), B: operand(1, j.Mul(atom.K)), C: sum})
		})
	})
}

// dotInBlocks is Dot for a CPU core, whose tiles lie in its cache. Each block of sums stays in vector registers for the whole depth.
func (b *Builder) dotInBlocks(p Product, c Tile, operands [2]Tile) {
	block, across := *p.Atom, p.C.Shape()[1]/p.Atom.N
	block.K = p.Depth
	b.Loop("n", across, func(n index.Expr) {
		b.Loop("m", p.Bands(), func(m index.Expr) {
			b.Emit(&kernel.MMA{
				Atom: &block, C: kernel.Ref{Mem: c.Regs, Index: m.Mul(across).Add(n).Mul(block.M * block.N)},
				A: kernel.Ref{Mem: operands[0].Regs, Index: m.Mul(block.M * block.K)}, B: kernel.Ref{Mem: operands[1].Regs, Index: n.Mul(block.N * block.K)},
			})
		})
	})
}

// Bands returns into how many bands of rows [Builder.Slice] can cut the sums.
func (p Product) Bands() int {
	return p.Operands[0].Regs() / p.Atom.A.Regs() / (p.Depth / p.Atom.K)
}
