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

// Wave returns the wave's number within its workgroup, in a scalar register.
func (b *Builder) Wave() index.Expr {
	if b.Waves() == 1 {
		return index.Const(0)
	}
	if b.wave == (index.Expr{}) {
		b.wave = b.variable("wave", 0, b.Waves()-1, 0)
		bind := &kernel.Bind{Var: b.wave, Expr: b.Kernel.Thread.Div(b.Chip.WaveSize), Scalar: true}
		b.scopes[0].body = append(b.scopes[0].body, bind)
	}
	return b.wave
}

// isScalar reports whether scalar instructions can compute an index once for a whole unrolled loop. They might also
// read a table, but the compiler does not promise to.
func (b *Builder) isScalar(e index.Expr) bool {
	scalar := true
	e.Vars(func(v index.Expr) { scalar = scalar && !b.perLane[v] })
	e.Tables(func(string) { scalar = false })
	return scalar
}

// laneTerms returns the sum of an index's terms that are not scalar.
func (b *Builder) laneTerms(e index.Expr) index.Expr {
	terms, _ := e.Terms()
	return index.Sum(slices.DeleteFunc(terms, func(t index.Term) bool { return b.isScalar(t.Atom) }), 0)
}

// read returns the copy of some elements from an offset of an access on, without its destination.
//
// In a mainloop on AMD, the offset's scalar terms go to the buffer descriptor. What is left for each lane then stays
// the same from step to step, so no vector instruction computes addresses.
func (b *Builder) read(a Access, offset index.Expr, width int) *kernel.Copy {
	if a.InMainloop {
		own := b.laneTerms(offset)
		least, _ := own.Range()
		own = own.Plus(-least)
		if kernel.FitsBufferLoad(b.Chip, a.Mem, own, width) {
			c := &kernel.Copy{Base: b.hoist(offset.Sub(own), "base"), Width: width}
			// The immediate becomes the scalar offset, which the range check may ignore.
			if len(a.Guard) == 0 {
				c.Src = b.splitRef(a.Mem, own)
			} else {
				c.Src = b.ref(a.Mem, own)
			}
			if c.Src.Index.Least() >= 0 { // which hoisting a quotient by a run-time size can leave unproven
				return c
			}
		}
	}
	if a.Mem.Space == kernel.Shared {
		return &kernel.Copy{Src: b.splitRef(a.Mem, offset), Width: width}
	}
	return &kernel.Copy{Src: b.ref(a.Mem, offset), Width: width}
}

// loadGuard returns the guard of one load. In a mainloop on AMD, a bound at a run-time size has its scalar terms moved
// to the side of the size, so that each lane only compares a number that stays the same from step to step.
func (b *Builder) loadGuard(a Access, guard index.Guard) index.Guard {
	hoisted, inAMDMainloop := make(index.Guard, 0, len(guard)), a.InMainloop && b.Chip.Dialect == target.AMD
	for _, bound := range guard {
		terms, _ := bound.Expr.Terms()
		lane := index.Sum(slices.DeleteFunc(terms, func(t index.Term) bool { return !b.differsByThread(t.Atom) }), 0)
		scalar := bound.Expr.Sub(lane)
		if !inAMDMainloop || bound.Size.IsConst() || bound.Expr.Wide() || lane.Least() < 0 || scalar.Least() < 0 {
			// In such a mainloop, naming a division costs vector instructions.
			hoisted = append(hoisted, b.hoistBound(bound, len(hoisted) > 0 && !inAMDMainloop))
			continue
		}
		room := b.hoist(bound.Size.Sub(scalar), "room").Max(index.Zero)
		hoisted = append(hoisted, index.Bound{Expr: b.hoist(lane, "position"), Size: room})
	}
	return hoisted
}

func (b *Builder) differsByThread(e index.Expr) (differs bool) {
	e.Vars(func(v index.Expr) { differs = differs || b.perLane[v] && !b.unrolled[v] })
	return differs
}

// LaneOrderLayout returns the layout in which the threads, one after another, hold the vectors of a tile as shared
// memory has them. A load that writes in lane order must fill the tile so, which puts the swizzle into its global
// addresses.
func (b *Builder) LaneOrderLayout(shared layout.Shared, width int) layout.Layout {
	var bases []layout.Coord
	for offset := 1; offset < shared.Shape.Area(); offset *= 2 {
		bases = append(bases, shared.CoordAt(offset))
	}
	vector, rest := bases[:num.Log2(width)], bases[num.Log2(width):]
	take := func(count int) []layout.Coord {
		taken := make([]layout.Coord, num.Log2(count))
		rest = rest[copy(taken, rest):]
		return taken
	}
	l := layout.Layout{Lane: take(b.Chip.WaveSize), Wave: take(b.Waves())}
	l.Reg = slices.Concat(vector, rest)
	return l
}

// CopyInLaneOrder is [Builder.CopyAsync] for a [Builder.LaneOrderLayout], to the tile that starts at a place.
func (b *Builder) CopyInLaneOrder(l layout.Layout, width int, shared kernel.Ref, global Access) {
	wave := b.Wave()
	b.If(index.Below(l.Replica(wave.Mul(b.Chip.WaveSize)), 1), func() {
		b.vectors(l, width, func(e Element) {
			at := e.Bindings(global.Vars)
			c := b.read(global, global.Offset.Subst(at), width)
			c.Dst = b.ref(shared.Mem, shared.Index.Add(e.reg.Mul(b.Kernel.Threads), wave.Mul(b.Chip.WaveSize*width)))
			c.Guard = b.loadGuard(global, global.Guard.Subst(at))
			b.Emit(c)
		})
	})
}

// transposedRows returns the layout of the addresses that the lanes give to [kernel.LoadTransposed], to read a fragment
// whose M or N is contiguous.
func transposedRows(fragment layout.Layout) layout.Layout {
	const bits = 2 // of four elements
	rows := fragment
	rows.Reg = fragment.Reg[bits:]
	rows.Lane = slices.Concat(fragment.Lane[bits:2*bits], fragment.Reg[:bits], fragment.Lane[2*bits:])
	return rows
}

func (b *Builder) loadTransposed(stem string, l layout.Layout, a Access) Tile {
	t := b.Declare(stem, a.Mem.Type, l)
	b.Each(transposedRows(l), func(e Element) {
		src, _ := b.element(a, e)
		dst := kernel.Ref{Mem: t.Regs, Index: e.reg.Mul(kernel.TransposedElements)}
		b.Emit(&kernel.LoadTransposed{Dst: dst, Src: src})
	})
	return t
}

// SchedBarrier keeps the compiler from moving instructions across this place, on a chip that needs to be told.
func (b *Builder) SchedBarrier() {
	if b.Chip.SchedBarrier {
		b.Emit(&kernel.SchedBarrier{})
	}
}

// PinLoads is [Builder.SchedBarrier], and also keeps the loads before it from moving to a later basic block.
func (b *Builder) PinLoads() {
	if b.Chip.SchedBarrier {
		b.Emit(&kernel.SchedBarrier{PinsLoads: true})
	}
}

// PinMMAs is [Builder.PinLoads], and also keeps the matrix instructions before it from following later loads.
func (b *Builder) PinMMAs(m TiledMMA, accumulators []Tile) {
	if !b.Chip.SchedBarrier {
		return
	}
	barrier := &kernel.SchedBarrier{PinsLoads: true}
	for _, t := range accumulators {
		for first := 0; first < t.Regs.Len; first += m.Atom.C.Regs() {
			barrier.Results = append(barrier.Results, kernel.Ref{Mem: t.Regs, Index: index.Const(first)})
		}
	}
	b.Emit(barrier)
}

// PinResult is [Builder.PinLoads], and also keeps the arithmetic that leads to a register's value before it.
func (b *Builder) PinResult(result kernel.Ref) {
	if b.Chip.SchedBarrier {
		b.Emit(&kernel.SchedBarrier{PinsLoads: true, Results: []kernel.Ref{result}})
	}
}

// BetweenSchedBarriers runs body, and keeps the compiler from moving instructions into or out of it. Loads that were
// issued before then have all of its time to arrive in.
func (b *Builder) BetweenSchedBarriers(body func()) {
	b.SchedBarrier()
	body()
	b.SchedBarrier()
}

// Interleave orders so many LDS reads and matrix instructions, which are all since the last scheduling barrier. Some
// reads go ahead, and the others follow evenly among the matrix instructions. That hides their latency, and bounds the
// registers that fragments take.
func (b *Builder) Interleave(readsAhead, reads, mmas int) {
	if !b.Chip.SchedBarrier || reads <= readsAhead {
		return
	}
	rounds := min(reads-readsAhead, mmas*(reads-readsAhead)/reads)
	if rounds == 0 {
		return
	}
	each := max(mmas/reads, 1)
	b.Emit(&kernel.SchedGroup{Class: kernel.SharedReads, Count: readsAhead})
	b.Unrolled("i", rounds, func(index.Expr) {
		b.Emit(&kernel.SchedGroup{Class: kernel.MatrixInstructions, Count: each})
		b.Emit(&kernel.SchedGroup{Class: kernel.SharedReads, Count: num.CeilDiv(reads-readsAhead, rounds)})
	})
	b.Emit(&kernel.SchedGroup{Class: kernel.MatrixInstructions, Count: mmas - rounds*each})
}

// comparisons spells a guard whose bounds can fail only below 0 as comparisons with constants. That saves AMD's
// compiler an addition for each copy of an unrolled loop. For any other guard it returns nil.
func (b *Builder) comparisons(guard index.Guard) (all *kernel.Value) {
	canExceed := func(bound index.Bound) bool {
		_, most := bound.Expr.Range()
		return most >= bound.Size.Least() || bound.Expr.Wide()
	}
	if b.Chip.Dialect != target.AMD || slices.ContainsFunc(guard, canExceed) {
		return nil
	}
	for _, bound := range guard {
		variable, immediate := b.splitUnrolled(bound.Expr)
		least := &kernel.Value{Op: ir.OpIndex, Type: tensor.I32, Ref: kernel.Ref{Index: immediate.Mul(-1)}}
		holds := Apply(ir.OpLe, tensor.Bool, least, b.Index(variable))
		if all != nil {
			holds = Apply(ir.OpAnd, tensor.Bool, all, holds)
		}
		all = holds
	}
	return all
}

// IfAnyLane runs body in the whole wave if a condition holds in any of its lanes.
func (b *Builder) IfAnyLane(condition *kernel.Value, body func()) {
	b.Emit(&kernel.IfAnyLane{Condition: condition, Body: b.nested(body)})
}

// RoundHalfAway rounds a float to bfloat16 in fewer instructions than a cast takes without the hardware's help: it adds
// half a unit in the last place, and truncates. Unless keepNaN is set, some NaNs become 0.
func (b *Builder) RoundHalfAway(x *kernel.Value, keepNaN bool) *kernel.Value {
	const halfUnit = 1 << 15
	if !keepNaN {
		return Apply(ir.OpHighHalf, tensor.BF16, Bits(ir.OpAdd, word(x), halfUnit))
	}
	binade := Apply(ir.OpBitcast, tensor.F32, Bits(ir.OpBitAnd, word(x), signBit|exponentMask))
	half := Apply(ir.OpMul, tensor.F32, binade, Const(tensor.F32, tensor.BF16.Epsilon()))
	return Apply(ir.OpHighHalf, tensor.BF16, Apply(ir.OpAdd, tensor.F32, x, half))
}

// TruncateToBF16 converts a float that bfloat16 holds exactly.
func (b *Builder) TruncateToBF16(x *kernel.Value) *kernel.Value {
	return Apply(ir.OpHighHalf, tensor.BF16, x)
}

// RoundNumberToBF16 rounds a float to the nearest even, as a cast does. A NaN stays one only if its low half is zero.
func (b *Builder) RoundNumberToBF16(x *kernel.Value) *kernel.Value {
	const halfWord, almostHalf = 16, 1<<15 - 1
	bits := b.Let("unrounded", word(x))
	odd := Bits(ir.OpBitAnd, Bits(ir.OpShr, bits, halfWord), 1)
	return Apply(ir.OpHighHalf, tensor.BF16, Apply(ir.OpAdd, tensor.I32, Bits(ir.OpAdd, bits, almostHalf), odd))
}
