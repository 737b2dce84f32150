package tile

import (
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// Factor is one slice of an operand of [Builder.GroupDot]. In shared memory it is a corner of the tile at Base. In registers, where only A
// may be, Base is the first of the slice's.
type Factor struct {
	Mem    *kernel.Memory
	Base   index.Expr
	Place  layout.Shared
	Corner layout.Point
	Depth  int // the axis that is summed
}

// Held returns the factor for a slice of a tile whose layout is [Product.Deep].
func (p Product) Held(t Tile, slice index.Expr) Factor {
	return Factor{Mem: t.Regs, Base: slice.Mul(p.Operands[0].Regs())}
}

func (b *Builder) matrix(f Factor, skip index.Expr) kernel.Matrix {
	f.Corner[1-f.Depth] = f.Corner[1-f.Depth].Add(skip)
	line := f.Place.Panel * f.Mem.Type.Size()
	return kernel.Matrix{
		Ref: b.ref(f.Mem, f.Base.Add(f.Place.Unswizzled(f.Corner))), Transposed: f.Place.Fast != f.Depth,
		LineBytes: line, PanelBytes: line * f.Place.Shape[1-f.Place.Fast],
	}
}

// GroupDot is [Builder.Dot] by the chip's groups of waves, which must lie one above another. It only starts the product, and where adds fails it
// replaces the sums.
func (b *Builder) GroupDot(p Product, c Tile, operands [2]Factor, adds index.Guard) {
	height, width := b.Chip.GroupWaves*p.Atom.M, p.C.Shape()[1]
	group := b.Kernel.Thread.Div(b.Chip.GroupWaves * b.Chip.WaveSize)
	b.Unrolled("m", p.Bands(), func(m index.Expr) {
		s := &kernel.GroupMMA{Atom: p.Atom, N: width, B: b.matrix(operands[1], index.Const(0)), Adds: adds}
		if a := operands[0]; a.Mem.Space == kernel.Register {
			s.A.Ref = kernel.Ref{Mem: a.Mem, Index: a.Base.Add(m.Mul(p.Atom.A.Regs()))}
		} else {
			s.A = b.matrix(a, m.Mul(b.Waves()*p.Atom.M).Add(group.Mul(height)))
		}
		s.C = kernel.Ref{Mem: c.Regs, Index: m.Mul(p.C.Regs() / p.Bands())}
		b.Emit(s)
	})
}

// Registers returns the arrays behind tiles.
func Registers(tiles ...Tile) (arrays []*kernel.Memory) {
	for _, t := range tiles {
		arrays = append(arrays, t.Regs)
	}
	return arrays
}

// Leader runs body in one thread of the workgroup.
func (b *Builder) Leader(body func()) { b.If(index.Below(b.Kernel.Thread, 1), body) }

// Signals makes signals that threads may wait for after the next barrier.
func (b *Builder) Signals(stem string, count, arrivals int) *kernel.Memory {
	signals := b.Shared(stem+"_signal", tensor.I64, count, b.Kernel.SharedBytes)
	b.If(index.Below(b.Kernel.Team.Add(b.Kernel.Thread), 1), func() {
		b.Unrolled("i", count, func(i index.Expr) { b.Emit(&kernel.Arm{Signal: kernel.Ref{Mem: signals, Index: i}, Count: arrivals}) })
		b.Emit(&kernel.Publish{})
	})
	return signals
}

// Team runs body in each of count workgroups, which are some groups of waves and one more that loads for them.
func (b *Builder) Team(count, workers, cluster int, body func(block index.Expr)) {
	k := b.Kernel
	k.Teams, k.Cluster, k.Team = workers+1, cluster, index.Var("team", workers+1)
	b.Grid(count, b.Chip.GroupWaves*b.Chip.WaveSize, body)
}

// Roles ends the body of [Builder.Team]. The loader keeps so many registers for each thread.
func (b *Builder) Roles(registers int, loader func(), worker func(team index.Expr)) {
	k := b.Kernel
	role := func(body func()) []kernel.Stmt {
		return b.nested(func() {
			b.depth[k.Thread], b.depth[k.Block] = len(b.scopes)-1, len(b.scopes)-1 // so that neither computes what only the other needs
			body()
		})
	}
	b.Emit(&kernel.Roles{Registers: registers, Loader: role(loader), Workers: role(func() {
		team := b.variable("worker", 0, k.Teams-2, len(b.scopes)-1)
		b.Emit(&kernel.Bind{Var: team, Expr: k.Team})
		worker(team)
	})})
}

// BoxParam adds a parameter through which bulk copies read another's buffer.
func (b *Builder) BoxParam(stem string, of *kernel.Memory, boxes *tensor.Boxes) *kernel.Memory {
	m := *of
	m.Name, m.Boxes = b.label(stem+"_boxes", 0), boxes
	b.Kernel.Params = append(b.Kernel.Params, &m)
	return &m
}
