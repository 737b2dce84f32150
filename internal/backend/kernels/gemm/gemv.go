package gemm

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// gemv is the kernel for a few rows times a large matrix, as in decoding. Each element of B is used once, so its time
// is that of reading B, and passing B through shared memory would only add barriers.
//
// The waves of a workgroup share out K, and load their fragments straight from global memory. Each keeps a few slots of
// loads, and loads one again as soon as it has multiplied it, so that the others are always in flight. A slot holds
// what memory does. Narrow weights are converted only on their way into the matrix instruction. The waves' sums meet in
// the epilogue.
//
// A may also lie in shared memory, where a norm has left it: see [emit.Generator.Prologue].
type gemv struct {
	gemm   *gemm
	config gemvConfig
	step   index.Expr  // stands for any step in the slots' evaluators
	slots  [][]slotted // of each operand
}

// slotted is one operand's part of a slot.
type slotted struct {
	operand  *operand
	ev       *emit.Evaluator
	term     *emit.Term
	layout   layout.Layout
	inShared bool // so that it is read only when it is needed
}

func (k *gemm) emitGEMV(p Problem) {
	g, c := k.g, k.gemvConfig(p)
	v, shape := &gemv{gemm: k, config: c}, c.tile
	k.config = config{tile: shape, tileK: c.slots * c.slotK * c.waves}
	k.mma = tile.NewRegisterMMA(g.Chip, k.atom, shape, c.vectorK, c.slotK)
	if g.Chip.HasOptionalAGPRs() {
		g.Kernel.MinWavesPerSIMD = wantedWavesPerSIMD
	} else if !g.Chip.SchedBarrier { // a compiler that is given no aim delays the loads, to save registers
		g.Kernel.MinWavesPerSIMD = gemvWavesPerSIMD
	}
	g.Kernel.Summary = fmt.Sprintf(
		"GEMV of M=%v, N=%v, K=%v in a batch of %v, with tiles of %d x %d x %d over %d waves.",
		k.space.Size(modeM), k.space.Size(modeN), k.space.Size(modeK), k.space.Size(modeBatch).Mul(len(k.nodes)),
		shape[modeM], shape[modeN], k.config.tileK, c.waves)
	g.Grid(k.tileCount(), c.waves*g.Chip.WaveSize, func(block index.Expr) {
		k.moveToTile(block)
		accumulators := v.mainloop()
		for i := range accumulators {
			accumulators[i].Layout.Wave = layout.Run(modeM, shape[modeM], shape[modeM]*c.waves)
		}
		k.newEpilogue(stagingArea{copies: 1, partials: c.waves, mostSubtiles: 1}).run(accumulators, index.Const(0))
	})
}

func (v *gemv) mainloop() []tile.Tile {
	k, g := v.gemm, v.gemm.g
	v.step = index.Var("any_step", k.kSteps().Max(index.Const(2)))
	g.Comment("Prologue: fill the slots.")
	for slot := range v.config.slots {
		v.slots = append(v.slots, nil)
		for _, o := range k.operands {
			v.slots[slot] = append(v.slots[slot], v.allocate(o, slot))
		}
	}
	if g.Chip.DependentLaunch { // then the weights can be on their way before the kernel that writes A has ended
		v.fill(tile.B)
		v.fill(tile.A)
	} else {
		v.fill(tile.A, tile.B)
	}
	if g.Prologue != nil {
		g.Comment("Compute A into shared memory, while B is on its way.")
		g.Prologue()
	}

	accumulators, last := k.zeroAccumulators(), k.nonzeroSteps(k.kSteps()).Plus(-1).Max(index.Zero)
	g.Comment("Mainloop: multiply each slot, and load it again.")
	g.DynamicLoop("k_tile", last, func(step index.Expr) {
		for slot := range v.slots {
			g.PinLoads()
			v.multiply(accumulators, slot, step)
			g.PinMMAs(k.mma, accumulators) // so that the loads can take the slot's own registers
			v.load(slot, step.Plus(1), tile.A, tile.B)
		}
		g.PinLoads()
	})
	for slot := range v.slots {
		if v.firstK(slot, last).Least() < k.space.Size(modeK).Most() {
			v.multiply(accumulators, slot, last)
		}
	}
	return accumulators
}

func (v *gemv) firstK(slot int, step index.Expr) index.Expr {
	return step.Mul(v.gemm.config.tileK).Plus(slot * v.config.slotK * v.config.waves)
}

// allocate binds an operand's part of a slot, and declares the registers for its loads.
func (v *gemv) allocate(o *operand, slot int) slotted {
	k := v.gemm
	s := slotted{operand: o, layout: k.mma.Operands[o.side], inShared: o.side == tile.A && k.g.Prologue != nil}
	s.layout.Wave = layout.Run(kAxis, v.config.slotK, v.config.slotK*v.config.waves)
	s.ev = k.g.NewEvaluator(s.layout.Shape())
	place := s.ev.Vars
	if s.inShared { // the lanes beyond the last row read that one, which costs nothing
		place[emit.Rows] = place[emit.Rows].Min(k.space.Size(modeM).Plus(-1))
	}
	at, guard := o.locate(v.firstK(slot, v.step))(place)
	s.term = s.ev.Bind(o.buffer.Value, at, guard)
	if s.term.PlainLoad() == nil { // a row beyond the matrix may hold anything, since its sums are not stored
		s.term.Guard = slices.DeleteFunc(slices.Clone(guard), func(b index.Bound) bool {
			return !b.Expr.Uses(s.ev.Vars[kAxis])
		})
	}
	s.ev.MarkMainloop()
	s.ev.Allocate(s.layout)
	return s
}

// fill loads the operands on some sides into every slot.
func (v *gemv) fill(sides ...int) {
	for slot := range v.slots {
		v.load(slot, index.Const(0), sides...)
		v.gemm.g.PinLoads() // in another order than the mainloop's, its first wait would have to cover more
	}
}

func (v *gemv) load(slot int, step index.Expr, sides ...int) {
	for _, s := range v.slots[slot] {
		if !s.inShared && slices.Contains(sides, s.operand.side) {
			s.ev.Substitute(v.step, step)
			s.ev.Reload()
		}
	}
}

func (v *gemv) multiply(accumulators []tile.Tile, slot int, step index.Expr) {
	var fragments []tile.Tile
	for _, s := range v.slots[slot] {
		s.ev.Substitute(v.step, step)
		if s.inShared {
			s.ev.Reload()
		}
		fragments = append(fragments, s.fragments())
	}
	for i, b := range fragments[1:] {
		v.gemm.g.MMA(v.gemm.mma, accumulators[i], [2]tile.Tile{fragments[0], b})
	}
}

// fragments returns what has been loaded as the matrix instruction takes it.
func (s slotted) fragments() tile.Tile {
	b, load := s.operand.buffer, s.term.PlainLoad()
	if load != nil && load.Tile.Regs.Type == b.Type && load.Tile.Layout.Regs() == s.layout.Regs() {
		return s.operand.gemm.g.Reorder(load.Tile, s.layout)
	}
	return s.ev.MMAOperand(b.Name+"_fragments", s.term, b.Type, s.layout)
}
