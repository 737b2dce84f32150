package gemm

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// gemv is the kernel for a few rows times a large matrix, as in decoding. Each element of B is used once, so its time
// is that of reading B, and shared memory would only add barriers.
//
// The waves of a workgroup share out K, and load their fragments straight from global memory. Each keeps four slots of
// fragments, and loads one again as soon as it has multiplied it, so that three are always in flight. The waves' sums
// meet in the epilogue.
type gemv struct {
	gemm  *gemm
	waves int
	slotK int // that one wave's slot covers
}

const (
	gemvSlots          = 4
	slotBytes          = 2048 // of the registers that one operand takes in a wave
	gemvWaves          = 4
	leastGEMVK         = 512
	leastGEMVSplitK    = 2048
	manyGEMVTilesPerCU = 8
)

// suitsGEMV reports whether one atom holds all the rows, and the fragments of both operands are runs of memory.
func (p Problem) suitsGEMV() bool {
	fewRows := p.M() <= p.atom.M && p.N() >= p.atom.N && p.K() >= leastGEMVK
	if !p.hasCostModel() || !fewRows || p.node.Tile != nil || p.atom.Scaling != nil {
		return false
	}
	b := p.node.Args[tile.B]
	for b.Op == ir.OpView {
		b = b.Args[0]
	}
	wholeVectors := func(side int) bool {
		access := p.Access(side)
		return access.VectorBytes == tile.VectorBytes && slices.Contains(p.KAxes(), access.FastestAxis)
	}
	// A prologue of B would wait for each load as soon as it is issued.
	return !b.Op.IsElementwise() && b.Type == p.atom.TypeB && wholeVectors(tile.A) && wholeVectors(tile.B)
}

// gemvSplitK splits K only if there are too few columns to give each compute unit a workgroup.
func (p Problem) gemvSplitK() int {
	tiles := p.tileCount(layout.Coord{p.atom.M, p.atom.N})
	return max(min(p.chip.ComputeUnits/tiles, p.K()/leastGEMVSplitK), 1)
}

func (k *gemm) emitGEMV(p Problem) {
	g, shape := k.g, layout.Coord{k.atom.M, k.atom.N}
	fragmentK := tile.FragmentK(k.atom, g.Chip)
	atomBytes := k.atom.A.Regs() * g.Chip.WaveSize * k.atom.TypeA.Size()
	v := &gemv{gemm: k, waves: gemvWaves, slotK: max(slotBytes/atomBytes*k.atom.K, fragmentK)}
	switch tiles := p.tileCount(shape); {
	case tiles >= manyGEMVTilesPerCU*g.Chip.ComputeUnits && len(k.nodes) == 1 && g.Chip.HasOptionalAGPRs():
		shape[modeN] *= 2 // which halves the reads of A
	case tiles < 2*g.Chip.ComputeUnits && p.K() >= 2*gemvSlots*v.slotK*g.Chip.MatrixWaves():
		v.waves = g.Chip.MatrixWaves()
	}
	for v.slotK > fragmentK && gemvSlots*v.slotK*v.waves > num.CeilPow2(p.K()) {
		v.slotK /= 2
	}
	k.config = config{tile: shape, tileK: gemvSlots * v.slotK * v.waves, fragmentK: fragmentK}
	k.mma = tile.NewTiledMMA(g.Chip, k.atom, shape, layout.Coord{1, 1}, fragmentK)
	if g.Chip.HasOptionalAGPRs() {
		g.Kernel.MinWavesPerSIMD = wantedWavesPerSIMD
	}
	g.Kernel.Summary = fmt.Sprintf(
		"GEMV of M=%v, N=%v, K=%v in a batch of %v, with tiles of %d x %d x %d over %d waves.",
		k.space.Size(modeM), k.space.Size(modeN), k.space.Size(modeK), k.space.Size(modeBatch).Mul(len(k.nodes)),
		shape[modeM], shape[modeN], k.config.tileK, v.waves)
	g.Grid(k.tileCount(), v.waves*g.Chip.WaveSize, func(block index.Expr) {
		k.moveToTile(block)
		accumulators := v.mainloop()
		for i := range accumulators {
			accumulators[i].Layout.Wave = layout.Run(modeM, shape[modeM], shape[modeM]*v.waves)
		}
		k.newEpilogue(stagingArea{copies: 1, partials: v.waves, mostSubtiles: 1}).run(accumulators, index.Const(0))
	})
}

func (v *gemv) mainloop() []tile.Tile {
	k, g := v.gemm, v.gemm.g
	accumulators := k.zeroAccumulators()
	g.Comment("Prologue: fill the slots.")
	var slots [gemvSlots][]tile.Tile
	for slot := range slots {
		slots[slot] = v.load(index.Const(0), slot)
		g.PinLoads() // in another order than the mainloop's, its first wait would have to cover more
	}
	g.Comment("Mainloop: multiply each slot, and load it again.")
	g.DynamicLoop("k_tile", k.nonzeroSteps(k.kSteps()).Plus(-1), func(step index.Expr) {
		for slot, fragments := range slots {
			g.PinLoads()
			v.multiply(accumulators, fragments)
			g.PinMMAs(k.mma, accumulators) // so that the loads can take the slot's own registers
			for i, next := range v.load(step.Plus(1), slot) {
				g.Move(fragments[i], next)
			}
		}
		g.PinLoads()
	})
	for _, fragments := range slots {
		v.multiply(accumulators, fragments)
	}
	return accumulators
}

// load reads each operand's fragments for one slot of a step.
func (v *gemv) load(step index.Expr, slot int) (fragments []tile.Tile) {
	k, g := v.gemm, v.gemm.g
	for _, o := range k.operands {
		l := k.mma.OperandUpTo(o.side, v.slotK)
		l.Wave = layout.Run(kAxis, gemvSlots*v.slotK, k.config.tileK)
		ev := g.NewEvaluator(l.Shape())
		at, guard := o.locate(step.Mul(k.config.tileK).Plus(slot * v.slotK))(ev.Vars)
		term := ev.Bind(o.buffer.Value, at, guard)
		ev.MarkMainloop()
		ev.Load(l, term.PlainLoad() != nil)
		load := term.PlainLoad()
		if load != nil && load.Node.Type == o.buffer.Type && slices.Equal(load.Tile.Layout.Reg, l.Reg) {
			load.Tile.Layout = l
			fragments = append(fragments, load.Tile)
		} else {
			fragments = append(fragments, ev.MMAOperand(o.buffer.Name+"_slot", term, o.buffer.Type, l))
		}
	}
	return fragments
}

func (v *gemv) multiply(accumulators, fragments []tile.Tile) {
	k, g := v.gemm, v.gemm.g
	blocks := v.slotK / k.mma.K
	g.Unrolled("k_block", blocks, func(block index.Expr) {
		a := g.Slice("a_fragment", fragments[0], block, blocks)
		for i, b := range fragments[1:] {
			g.MMA(k.mma, accumulators[i], [2]tile.Tile{a, g.Slice("b_fragment", b, block, blocks)})
		}
	})
}
