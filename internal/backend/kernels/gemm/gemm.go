// Package gemm emits the kernels for contractions: matrix products, and convolutions as implicit GEMMs.
//
// A workgroup computes one M x N tile of the output. Its mainloop walks along K: a pipeline brings K tiles of A and B
// into shared memory some steps ahead, and the matrix instructions add their product to accumulators in registers. The
// epilogue then applies the fused elementwise work, and stores the results. CUTLASS's "Efficient GEMM in CUDA"
// describes this structure.
//
// Two GEMMs of one shape may share their A, as in a gated MLP. Each then has its own B and its own accumulators.
package gemm

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// gemm is one kernel while it is being emitted.
type gemm struct {
	g      *emit.Generator
	nodes  []*ir.Node // the contractions, which share A
	space  emit.Space
	atom   *target.Atom
	halo   halo
	config config
	mma    tile.TiledMMA
	pipe   *pipeline.Pipeline

	operands []*operand // A, and then each B: one for each GEMM, or with a halo for each tap
	stores   []*ir.Node
	// reductions holds the stores of the epilogue's partial reductions, by the mode that they reduce: M or N.
	reductions [2][]*ir.Node

	corner    [modeCount]index.Expr // of the current output tile, in each mode
	isOwnTile index.Guard           // see [gemm.tiles]
	// consumerRow is where in the tile the rows of a cooperative consumer start. Its corner includes that.
	consumerRow index.Expr
	// Along a mode with a step, tiles start at multiples of that, and store only from firstOwn on: see findShifts.
	shiftSteps [2]int
	firstOwn   [2]index.Expr
}

// Emit builds the kernel of a function whose first anchor is a contraction.
func Emit(g *emit.Generator) {
	k, p := newGEMM(g)
	traits := k.traits(p)
	r := p.request(traits)
	if !r.picked && p.SuitsGEMV() {
		k.emitGEMV(p)
		return
	}
	if !r.picked && len(p.otherForms(traits)) > 0 && p.model(traits) != nil {
		p, _ = p.fastestForm(traits, 1)
		r = p.modelledRequest(traits)
		k.takeOperands(p)
	}
	k.config = p.fitConfig(r, traits)
	if k.config.specialization != tunable.Unspecialized {
		k.addStages(p, r.option.Stages)
	}
	p.checkKnob(k.config, traits)
	c := k.config
	g.Kernel.MinWavesPerSIMD = p.minWavesPerSIMD(c, traits)
	g.Kernel.Summary = fmt.Sprintf(
		"GEMM of M=%v, N=%v, K=%v in a batch of %v, with tiles of %d x %d x %d in %d stages%s.",
		k.space.Size(modeM), k.space.Size(modeN), k.space.Size(modeK), k.space.Size(modeBatch).Mul(len(k.nodes)),
		c.tile[modeM], c.tile[modeN], c.tileK, c.stages, c.describeSpecialization())
	if k.halo.taps() > 1 {
		g.Kernel.Summary += fmt.Sprintf(" Each tile of the padded image serves %d taps.", k.halo.taps())
	}
	if c.specialization != tunable.Unspecialized {
		k.emitWarpSpecialized()
		return
	}
	k.layOut(c.tile, c.waves)
	g.GridByXCD(k.tileCount(), c.waves.Area()*g.Chip.WaveSize, func(block index.Expr) {
		k.moveToTile(block)
		accumulators := k.mainloop()
		// The epilogue reuses the mainloop's shared memory.
		staging := stagingArea{
			bytes: max(g.Kernel.SharedBytes, p.leastStagingBytes()), mostSubtiles: k.mma.AtomRows(), copies: 1,
		}
		k.newEpilogue(staging).run(accumulators, index.Const(0))
	})
}

// layOut spreads a tile's accumulators over some waves. It pads to a power of two the instruction's columns, of which
// wgmma may take any multiple of 8.
func (k *gemm) layOut(shape, waves layout.Coord) {
	rows, columns := shape[k.config.wgmmaMode()], shape[otherMode(k.config.wgmmaMode())]
	k.mma = tile.NewTiledMMA(k.g.Chip, k.atom, layout.Coord{rows, num.CeilPow2(columns)}, waves, k.config.fragmentK)
	if !num.IsPow2(columns) {
		k.mma.LiveColumns = columns
	}
}

// accumulatorLayout says where in the output tile each accumulator lies.
func (k *gemm) accumulatorLayout() layout.Layout {
	if k.config.transposed {
		return k.mma.C.Transposed()
	}
	return k.mma.C
}

// isLive returns the guard that a place in the tile is not one that [gemm.layOut] has added.
func (k *gemm) isLive(place layout.Point) index.Guard {
	if k.mma.LiveColumns == 0 {
		return nil
	}
	return index.Below(place[otherMode(k.config.wgmmaMode())], k.mma.LiveColumns)
}

func newGEMM(g *emit.Generator) (*gemm, Problem) {
	first := g.Anchors[0]
	p := NewProblem(first, g.Locality, g.Chip, g.Choices)
	p.waveRegisters = g.WaveRegisters
	k := &gemm{g: g, space: p.space, atom: p.atom, consumerRow: index.Zero}
	k.nodes = slices.DeleteFunc(slices.Clone(g.Anchors), func(n *ir.Node) bool { return n.Op != ir.OpContract })
	for _, store := range g.Stores {
		if value := store.Args[0]; value.Op == ir.OpReduce {
			mode := p.reducedMode(value.Args[0].Axes)
			k.reductions[mode] = append(k.reductions[mode], store)
		} else {
			k.stores = append(k.stores, store)
		}
	}
	if atom := k.findScaledAtom(); atom != nil {
		k.atom, p.atom = atom, atom
	}
	k.takeOperands(p)
	return k, p
}

// takeOperands describes A and each B, in a problem's space.
func (k *gemm) takeOperands(p Problem) {
	k.space, k.halo = p.space, p.halo
	k.operands = []*operand{k.newOperand(k.nodes[0], tile.A, k.halo.tapOfA())}
	for tap := range k.halo.taps() {
		for _, n := range k.nodes {
			k.operands = append(k.operands, k.newOperand(n, tile.B, tap))
		}
	}
}

// operandsOfTap returns the row of A's tile at which a tap starts, and the B of each GEMM for it.
func (k *gemm) operandsOfTap(tap int) (firstRow index.Expr, b []*operand) {
	firstRow = index.Zero
	if k.halo.taps() > 1 {
		firstRow = index.Const(k.halo.firstRows[tap])
	}
	return firstRow, k.operands[1+tap*len(k.nodes):][:len(k.nodes)]
}

// reduces reports whether the epilogue does.
func (k *gemm) reduces() bool { return len(k.reductions[modeM])+len(k.reductions[modeN]) > 0 }

// streams returns all that passes through shared memory: the operands, and then any scales.
func (k *gemm) streams() []*operand { return withScales(k.operands) }

func withScales(operands []*operand) []*operand {
	all := slices.Clone(operands)
	for _, o := range operands {
		if o.scales != nil {
			all = append(all, o.scales)
		}
	}
	return all
}

func (k *gemm) buffers() (all pipeline.Buffers) {
	for _, o := range k.streams() {
		all = append(all, o.buffer)
	}
	return all
}

func (k *gemm) kSteps() index.Dim { return k.space.Size(modeK).CeilDiv(k.config.tileK) }

// offsets gives distances from the current tile's corner, by mode.
type offsets map[int]index.Expr

// point returns a coordinate of the contraction's loops. A mode without an offset is at 0, but for the batch.
func (k *gemm) point(from offsets) ([]index.Expr, index.Guard) {
	positions := []index.Expr{modeM: emit.Unused, modeN: emit.Unused, modeK: emit.Unused,
		modeBatch: k.corner[modeBatch]}
	for mode, distance := range from {
		positions[mode] = k.corner[mode].Add(distance)
	}
	return k.space.Point(positions...)
}

// outputPoint returns the coordinate in the contraction's result of a place in the current tile.
func (k *gemm) outputPoint(place layout.Point) ([]index.Expr, index.Guard) {
	at, guard := k.point(offsets{modeM: place[modeM], modeN: place[modeN]})
	guard = guard.And(k.isLive(place)).And(k.isOwnTile)
	guard = guard.And(k.halo.isStored(at, k.consumerRow.Add(place[modeM]), k.config.tile[modeM]))
	for mode, step := range k.shiftSteps {
		if step > 0 {
			guard = guard.And(index.AtMost(k.firstOwn[mode].Div(step), k.corner[mode].Add(place[mode]).Div(step)))
		}
	}
	return k.nodes[0].Result(at), guard
}
