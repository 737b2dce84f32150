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
	config config
	mma    tile.TiledMMA
	pipe   *pipeline.Pipeline

	operands []*operand // A, and then each B
	stores   []*ir.Node
	// reductions holds the stores of the epilogue's partial reductions, by the mode that they reduce: M or N.
	reductions [2][]*ir.Node

	corner [modeCount]index.Expr // of the current output tile, in each mode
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
	k.config = p.fitConfig(r, traits)
	p.checkKnob(k.config, traits)
	c := k.config
	g.Kernel.MinWavesPerSIMD = p.minWavesPerSIMD(c, traits)
	g.Kernel.Summary = fmt.Sprintf(
		"GEMM of M=%v, N=%v, K=%v in a batch of %v, with tiles of %d x %d x %d in %d stages%s.",
		k.space.Size(modeM), k.space.Size(modeN), k.space.Size(modeK), k.space.Size(modeBatch).Mul(len(k.nodes)),
		c.tile[modeM], c.tile[modeN], c.tileK, c.stages, c.describeSpecialization())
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
	if k.config.convertsWeights {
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
	k := &gemm{g: g, space: p.space, atom: p.atom}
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
	k.operands = []*operand{k.newOperand(first, tile.A)}
	for _, n := range k.nodes {
		k.operands = append(k.operands, k.newOperand(n, tile.B))
	}
	return k, p
}

// stagingCost counts the instructions that take an accumulator through shared memory and out.
const stagingCost = 5

// reduces reports whether the epilogue does.
func (k *gemm) reduces() bool { return len(k.reductions[modeM])+len(k.reductions[modeN]) > 0 }

// traits sums up the operands and the epilogue for the heuristics.
func (k *gemm) traits(p Problem) traits {
	narrowest := slices.MinFunc(k.operands, func(a, b *operand) int {
		return a.buffer.VectorWidth - b.buffer.VectorWidth
	})
	copyBytes := narrowest.buffer.VectorWidth * narrowest.buffer.Type.Size()
	t := traits{
		gemms: len(k.nodes), async: k.buffers().AllAsync(), narrowCopies: copyBytes < tile.VectorBytes,
		epilogueCost: stagingCost, hasShare: k.g.HasShare,
	}
	for _, o := range k.operands {
		t.copyRegisters[o.side] = max(t.copyRegisters[o.side], o.buffer.CopyRegisters/float64(o.kPerColumn))
		t.anyAsync = t.anyAsync || o.buffer.Async
	}
	a := k.operands[0]
	t.powerOfTwoM = !a.buffer.IsContiguousAlongK() || a.scales != nil && !a.scales.buffer.IsContiguousAlongK()
	reduces := k.reduces()
	t.powerOfTwoN = reduces
	t.converts = p.ConvertsWeightsOnce() && !reduces && k.canStageCodes()
	t.narrowCopies = t.narrowCopies && !t.converts
	t.canSpecialize = p.hasFixedSteps() && !reduces && (t.converts || t.async && copyBytes >= tile.VectorBytes/2)

	// Warp specialisation gains a GEMM with so few tiles less than a shared launch does.
	fewTiles := p.tileCount(layout.Coord{baseTile / 2, baseTile / 2}) <= p.chip.ComputeUnits
	t.isSmallSubkernel = k.g.FixedThreads > 0 && fewTiles && t.async && !t.hasShare

	ev := k.g.NewEvaluator(emit.ProbeShape)
	for _, store := range k.stores {
		ev.Bind(store, ir.Coords(store.Dims), nil)
	}
	t.epilogueCost += costOf(ev)
	for n := range ev.Terms {
		if n.Op == ir.OpLoad && n.Elements().Typical() >= k.nodes[0].Elements().Typical() {
			t.epilogueLoadsResidual = true
		}
	}
	return t
}

// costOf counts the instructions that an evaluator's terms take for one element.
func costOf(ev *emit.Evaluator) (cost int) {
	for n := range ev.Terms {
		if n.Op.IsElementwise() {
			cost += n.Op.Cost()
		}
	}
	return cost
}

// streams returns all that passes through shared memory: the operands, and then any scales.
func (k *gemm) streams() []*operand {
	all := slices.Clone(k.operands)
	for _, o := range k.operands {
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

func (k *gemm) tileCount() index.Dim {
	return k.space.Size(modeBatch).Times(index.Product(k.space.Tiles(k.config.tile)))
}

func (k *gemm) kSteps() index.Dim { return k.space.Size(modeK).CeilDiv(k.config.tileK) }

// moveToTile makes the output tile with a number the current one. The numbers run down a band of up to eight tiles
// before they move across, so workgroups that run at the same time share operands in L2. CUTLASS calls this threadblock
// swizzling, and Triton's matmul tutorial GROUP_SIZE_M.
func (k *gemm) moveToTile(number index.Expr) {
	tiles, down, across := k.space.Tiles(k.config.tile), modeM, modeN
	band := k.band(tiles[modeM])
	poorlyCut := !k.config.wgmma && band < tallestBand/2 && tiles[modeN].Typical() > tallestBand
	if (poorlyCut || !tiles[modeM].IsConst() && !k.config.multicast) && k.band(tiles[modeN]) > band {
		down, across, band = modeN, modeM, k.band(tiles[modeN]) // the rows have no good divisor
	}
	digits := index.Unflatten(number,
		[]index.Dim{k.space.Size(modeBatch), tiles[down].Div(band), tiles[across], index.Const(band)})
	batch, bandNumber, column, rowInBand := digits[0], digits[1], digits[2], digits[3]
	k.corner[down] = bandNumber.Mul(band).Add(rowInBand).Mul(k.config.tile[down])
	k.corner[across] = column.Mul(k.config.tile[across])
	k.corner[modeK], k.corner[modeBatch] = index.Const(0), batch
	for mode, step := range k.shiftSteps {
		if step > 0 {
			last := k.space.Size(mode).Plus(-k.config.tile[mode]).Max(index.Zero)
			k.firstOwn[mode] = k.corner[mode]
			k.corner[mode] = k.g.NameIndex("corner", k.corner[mode].Div(step).Min(last.Div(step))).Mul(step)
		}
	}
}

// findShifts decides along which modes the last tile moves back to end at the edge. It then repeats a part of its
// neighbour's work, but TMA is slower to fill rows with zeros than to copy them.
func (k *gemm) findShifts() {
	const widestVector = 16
	for mode := range k.shiftSteps {
		size, step := k.space.Size(mode), widestVector
		if size.MultipleOf(k.config.tile[mode]) || size.Most() < k.config.tile[mode] || k.reduces() {
			continue
		}
		for !size.MultipleOf(step) {
			step /= 2
		}
		isFixed := func(o *operand) bool { return o.side == mode && !o.buffer.TMAMayStartEvery(step) }
		if !slices.ContainsFunc(k.operands, isFixed) {
			k.shiftSteps[mode] = step
		}
	}
}

// band returns the most tiles, of so many along one mode, into bands of which they can be cut.
func (k *gemm) band(tiles index.Dim) int {
	band := tallestBand
	// The workgroups of a cluster must lie one above the other.
	for !tiles.MultipleOf(band) || k.config.multicast && band%clusterSize != 0 {
		band--
	}
	return band
}

const tallestBand = 8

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
	guard = guard.And(k.isLive(place))
	for mode, step := range k.shiftSteps {
		if step > 0 {
			guard = guard.And(index.AtMost(k.firstOwn[mode].Div(step), k.corner[mode].Add(place[mode]).Div(step)))
		}
	}
	return k.nodes[0].Result(at), guard
}
