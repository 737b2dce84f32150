package tile

import (
	"cmp"

	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// WGMMASource is one K block of an operand of [Builder.WGMMA]. In shared memory it starts at a corner of the tile that
// lies at Base. In registers, where only A may be, Base is its first register.
type WGMMASource struct {
	Mem    *kernel.Memory
	Base   index.Expr
	Layout layout.Shared
	Corner layout.Point
	KAxis  int // of the tile
}

// RegisterOperand returns the source for one K block of a tile whose layout is [TiledMMA.OperandUpTo].
func (m TiledMMA) RegisterOperand(t Tile, kBlock index.Expr) WGMMASource {
	return WGMMASource{Mem: t.Regs, Base: kBlock.Mul(m.Operands[A].Regs())}
}

// descriptor describes a source in shared memory, from an offset along M or N on.
func (b *Builder) descriptor(s WGMMASource, offset index.Expr) kernel.WGMMAOperand {
	s.Corner[1-s.KAxis] = s.Corner[1-s.KAxis].Add(offset)
	lineBytes := s.Layout.Panel * s.Mem.Type.Size()
	return kernel.WGMMAOperand{
		Ref:        b.ref(s.Mem, s.Base.Add(s.Layout.Unswizzled(s.Corner))),
		Transposed: s.Layout.Fast != s.KAxis,
		LineBytes:  lineBytes,
		PanelBytes: lineBytes * s.Layout.Shape[1-s.Layout.Fast],
	}
}

// WGMMA is [Builder.MMA] by warp groups, which must lie one above another. It only starts the product. Where accumulate
// fails, the product overwrites the accumulators.
func (b *Builder) WGMMA(m TiledMMA, accumulators Tile, sources [2]WGMMASource, accumulate index.Guard) {
	warpGroup := b.Kernel.Thread.Div(b.Chip.WarpGroupWaves * b.Chip.WaveSize)
	warpGroupRows, workgroupRows := b.Chip.WarpGroupWaves*m.Atom.M, b.Waves()*m.Atom.M
	b.Unrolled("m", m.AtomRows(), func(row index.Expr) {
		s := &kernel.WGMMA{Atom: m.Atom, N: cmp.Or(m.LiveColumns, m.C.Shape()[B]), Accumulate: accumulate}
		s.B = b.descriptor(sources[B], index.Const(0))
		if a := sources[A]; a.Mem.Space == kernel.Register {
			s.A.Ref = kernel.Ref{Mem: a.Mem, Index: a.Base.Add(row.Mul(m.Atom.A.Regs()))}
		} else {
			s.A = b.descriptor(a, row.Mul(workgroupRows).Add(warpGroup.Mul(warpGroupRows)))
		}
		s.C = kernel.Ref{Mem: accumulators.Regs, Index: row.Mul(m.C.Regs() / m.AtomRows())}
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

// ElectOne runs body in one thread of the workgroup, or in a warp-specialised kernel, of the warp group.
func (b *Builder) ElectOne(body func()) { b.If(index.Below(b.Kernel.Thread, 1), body) }

// MBarriers makes some mbarriers, whose phases each complete after so many arrivals. Threads may use them after the
// next workgroup barrier.
func (b *Builder) MBarriers(stem string, count, arrivals int) *kernel.Memory {
	barriers := b.Shared(stem+"_mbarrier", tensor.I64, count, b.Kernel.SharedBytes)
	isFirstThread := index.Below(b.Kernel.WarpGroup.Add(b.Kernel.Thread), 1)
	b.If(isFirstThread, func() {
		b.Unrolled("i", count, func(i index.Expr) {
			b.Emit(&kernel.MBarrierInit{MBarrier: kernel.Ref{Mem: barriers, Index: i}, Count: arrivals})
		})
		b.Emit(&kernel.ProxyFence{})
	})
	return barriers
}

// WarpSpecializedGrid is [Builder.Grid] for workgroups of some consumer warp groups and one producer, in clusters of a
// size, or with 0, in none. Its body must end with [Builder.WarpSpecialize].
func (b *Builder) WarpSpecializedGrid(count index.Dim, consumers, cluster int, body func(block index.Expr)) {
	k := b.Kernel
	if k.WarpGroups == 0 { // or an earlier subkernel has named it
		k.WarpGroup = b.variable("warp_group", 0, consumers, 0)
	}
	k.WarpGroups, k.Cluster = consumers+1, cluster
	b.Grid(count, b.Chip.WarpGroupWaves*b.Chip.WaveSize, func(block index.Expr) {
		b.block = block
		body(block)
	})
}

// WarpSpecialize gives the warp groups their roles. The producer keeps so many registers for each thread.
func (b *Builder) WarpSpecialize(producerRegisters int, producer func(), consumer func(number index.Expr)) {
	k := b.Kernel
	role := func(body func()) []kernel.Stmt {
		return b.nested(func() {
			// Hoist no index out of a role, or the other role would compute it too, and keep it in a register.
			b.depth[k.Thread], b.depth[b.block] = b.innermost(), b.innermost()
			body()
		})
	}
	s := &kernel.WarpSpecialize{ProducerRegisters: producerRegisters}
	s.Producer = role(producer)
	s.Consumer = role(func() { consumer(b.bindInRange("consumer", k.WarpGroup, index.Const(k.WarpGroups-1))) })
	b.Emit(s)
}

// TensorMapParam adds a parameter through which TMA reads the buffer of another.
func (b *Builder) TensorMapParam(stem string, of *kernel.Memory, tensorMap *tensor.TMADescriptor) *kernel.Memory {
	param := *of
	param.Name, param.TensorMap = b.label(stem+"_tensor_map", 0), tensorMap
	b.Kernel.Params = append(b.Kernel.Params, &param)
	return &param
}

// ReduceAcrossCluster combines the results of [Builder.Reduce] among a cluster's workgroups, in the order of their
// ranks. A [kernel.ClusterBarrier] must follow before any of them ends.
func (b *Builder) ReduceAcrossCluster(results []Tile, ops []ir.Op) {
	var places []Access
	for _, t := range results {
		vars := Vars(t.Layout.Shape())
		shared := b.Shared("cluster", t.Regs.Type, t.Layout.Shape().Area(), b.Kernel.SharedBytes)
		places = append(places, Access{Vars: vars, Mem: shared, Offset: vars[0]})
		b.Store(t, places[len(places)-1])
	}
	b.Emit(&kernel.ClusterBarrier{})
	for i, t := range results {
		b.Each(t.Layout, func(e Element) {
			own, _ := b.element(places[i], e)
			partial := kernel.Ref{Mem: b.registers("member", t.Regs.Type, 1), Index: index.Zero}
			b.Emit(&kernel.ClusterLoad{Dst: t.At(e), Src: own, Rank: index.Zero})
			b.Unrolled("rank", b.Kernel.Cluster-1, func(rank index.Expr) {
				b.Emit(&kernel.ClusterLoad{Dst: partial, Src: own, Rank: rank.Plus(1)})
				b.Accumulate(t, e, ops[i], Read(partial))
			})
		})
	}
}

// RoundInPairs is [Builder.Map] for floats that are rounded to 16 bits, two with each instruction. If single
// conversions read the accumulators of wgmma, ptxas 13.0 may serialise the whole mainloop.
func (b *Builder) RoundInPairs(stem string, to tensor.Type, l layout.Layout, value func(e Element) *kernel.Value) Tile {
	out := b.Declare(stem, to, l)
	b.vectors(l, 2, func(low Element) {
		high := Element{l, low.reg.Plus(1), l.At(low.reg.Plus(1), b.Kernel.Thread)}
		both := Apply(ir.OpPackHalves, tensor.I32, value(low), value(high))
		both.Halves = to
		b.Assign(out.At(low), both)
	})
	return out
}
