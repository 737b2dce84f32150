package tile

import (
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// WGMMASource is one slice of an operand of [Builder.GroupDot]. In shared memory it is a corner of the tile at Base. In registers, where only A
// may be, Base is the first of the slice's.
type WGMMASource struct {
	Mem    *kernel.Memory
	Base   index.Expr
	Layout layout.Shared
	Corner layout.Point
	KAxis  int // the axis that is summed
}

// RegisterOperand returns the factor for a slice of a tile whose layout is [Product.Deep].
func (p TiledMMA) RegisterOperand(t Tile, slice index.Expr) WGMMASource {
	return WGMMASource{Mem: t.Regs, Base: slice.Mul(p.Operands[0].Regs())}
}

func (b *Builder) descriptor(f WGMMASource, skip index.Expr) kernel.WGMMAOperand {
	f.Corner[1-f.KAxis] = f.Corner[1-f.KAxis].Add(skip)
	line := f.Layout.Panel * f.Mem.Type.Size()
	return kernel.WGMMAOperand{
		Ref: b.ref(f.Mem, f.Base.Add(f.Layout.Unswizzled(f.Corner))), Transposed: f.Layout.Fast != f.KAxis,
		LineBytes: line, PanelBytes: line * f.Layout.Shape[1-f.Layout.Fast],
	}
}

// WGMMA is [Builder.Dot] by the chip's groups of waves, which must lie one above another. It only starts the product, and where adds fails it
// replaces the sums.
func (b *Builder) WGMMA(p TiledMMA, c Tile, operands [2]WGMMASource, adds index.Guard) {
	height, width := b.Chip.WarpGroupWaves*p.Atom.M, p.C.Shape()[1]
	group := b.Kernel.Thread.Div(b.Chip.WarpGroupWaves * b.Chip.WaveSize)
	b.Unrolled("m", p.AtomRows(), func(m index.Expr) {
		s := &kernel.WGMMA{Atom: p.Atom, N: width, B: b.descriptor(operands[1], index.Const(0)), Accumulate: adds}
		if a := operands[0]; a.Mem.Space == kernel.Register {
			s.A.Ref = kernel.Ref{Mem: a.Mem, Index: a.Base.Add(m.Mul(p.Atom.A.Regs()))}
		} else {
			s.A = b.descriptor(a, m.Mul(b.Waves()*p.Atom.M).Add(group.Mul(height)))
		}
		s.C = kernel.Ref{Mem: c.Regs, Index: m.Mul(p.C.Regs() / p.AtomRows())}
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

// ElectOne runs body in one thread of the workgroup.
func (b *Builder) ElectOne(body func()) { b.If(index.Below(b.Kernel.Thread, 1), body) }

// MBarriers makes signals that threads may wait for after the next barrier.
func (b *Builder) MBarriers(stem string, count, arrivals int) *kernel.Memory {
	signals := b.Shared(stem+"_signal", tensor.I64, count, b.Kernel.SharedBytes)
	b.If(index.Below(b.Kernel.WarpGroup.Add(b.Kernel.Thread), 1), func() {
		b.Unrolled("i", count, func(i index.Expr) {
			b.Emit(&kernel.MBarrierInit{MBarrier: kernel.Ref{Mem: signals, Index: i}, Count: arrivals})
		})
		b.Emit(&kernel.ProxyFence{})
	})
	return signals
}

// WarpSpecializedGrid runs body in each of count workgroups, which are some groups of waves and one more that loads for them.
func (b *Builder) WarpSpecializedGrid(count, workers, cluster int, body func(block index.Expr)) {
	k := b.Kernel
	k.WarpGroups, k.Cluster, k.WarpGroup = workers+1, cluster, index.Var("team", workers+1)
	b.Grid(count, b.Chip.WarpGroupWaves*b.Chip.WaveSize, body)
}

// WarpSpecialize ends the body of [Builder.Team]. The loader keeps so many registers for each thread.
func (b *Builder) WarpSpecialize(registers int, loader func(), worker func(team index.Expr)) {
	k := b.Kernel
	role := func(body func()) []kernel.Stmt {
		return b.nested(func() {
			b.depth[k.Thread], b.depth[k.Block] = len(b.scopes)-1, len(b.scopes)-1 // so that neither computes what only the other needs
			body()
		})
	}
	b.Emit(&kernel.WarpSpecialize{ProducerRegisters: registers, Producer: role(loader), Consumer: role(func() {
		team := b.variable("worker", 0, k.WarpGroups-2, len(b.scopes)-1)
		b.Emit(&kernel.Bind{Var: team, Expr: k.WarpGroup})
		worker(team)
	})})
}

// TensorMapParam adds a parameter through which bulk copies read another's buffer.
func (b *Builder) TensorMapParam(stem string, of *kernel.Memory, boxes *tensor.TensorMap) *kernel.Memory {
	m := *of
	m.Name, m.TensorMap = b.label(stem+"_boxes", 0), boxes
	b.Kernel.Params = append(b.Kernel.Params, &m)
	return &m
}
