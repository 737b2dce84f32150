package gemm

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
)

// traits is what the heuristics know of a fused kernel's operands and epilogue.
type traits struct {
	gemms int // that share A, and so share the tile's width
	// async says that every operand bypasses registers on its way to shared memory.
	async, anyAsync bool
	// converts says that A does, and that each B is narrow weights, which the consumer warp groups could convert.
	converts bool
	// copyRegisters is [pipeline.Buffer.CopyRegisters] of A and of B.
	copyRegisters [2]float64
	// powerOfTwoM is needed where M is contiguous in A, and where the epilogue reduces.
	powerOfTwoM bool
	powerOfTwoN bool // is needed where the epilogue reduces
	// canSpecialize says besides that all tiles take the same number of steps, and that the epilogue does not reduce.
	canSpecialize bool
	// isSmallSubkernel says that the kernel should be one warp group, so that it fits beside any other such.
	isSmallSubkernel bool
	isSubkernel      bool // of any size
	// hasShare says that it must be warp-specialised, and in no cluster: see [ShareComputeUnits].
	hasShare     bool
	narrowCopies bool // some copies move less than a whole vector

	epilogueCost          int // in instructions, for one accumulator
	epilogueLoadsResidual bool
}

// stagingCost counts the instructions that take an accumulator through shared memory and out.
const stagingCost = 5

// plainTraits guesses a kernel's traits before fusion.
func (p Problem) plainTraits() traits {
	const registerBytes, addressRegisters = 4, 2
	t := traits{gemms: 1}
	if p.usesWGMMA() { // the operands of a large GEMM are made plain, if they are not
		a, b := p.Access(tile.A), p.Access(tile.B)
		t.epilogueCost = stagingCost
		t.async = min(a.VectorBytes, b.VectorBytes) >= tile.VectorBytes/2 && !p.hasNarrowWeights()
		t.converts = p.ConvertsWeightsOnce()
		t.canSpecialize = p.hasFixedSteps()
	}
	for side := 0; side < len(t.copyRegisters) && p.hasCostModel(); side++ {
		access, size := p.Access(side), p.node.Args[side].Type.Size()
		perVector := addressRegisters + num.CeilDiv(access.VectorBytes, registerBytes)
		t.copyRegisters[side] = float64(perVector*size) / float64(access.VectorBytes)
		if side == tile.A {
			t.powerOfTwoM = !slices.Contains(p.KAxes(), access.FastestAxis)
		}
	}
	return t
}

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
	t.isSubkernel = k.g.FixedThreads > 0
	t.isSmallSubkernel = t.isSubkernel && fewTiles && t.async && !t.hasShare

	ev := k.g.NewEvaluator(emit.ProbeShape)
	for _, store := range k.stores {
		ev.Bind(store, ir.Coords(store.Dims), nil)
	}
	t.epilogueCost += costOf(ev) + k.narrowStoreCost()
	for n := range ev.Terms {
		if n.Op == ir.OpLoad && n.Elements().Typical() >= k.nodes[0].Elements().Typical() {
			t.epilogueLoadsResidual = true
		}
	}
	return t
}

// narrowStoreCost counts the instructions, for one accumulator, of storing a result whose rows allow no vectors.
func (k *gemm) narrowStoreCost() int {
	const perStore = 12 // with its address and its guard, and with the time that it holds up the next
	if len(k.stores) == 0 {
		return 0
	}
	ev := k.g.NewEvaluator(emit.ProbeShape)
	results := emit.Space{Dims: k.space.Dims, Modes: num.Pick(k.space.Modes, []int{modeM, modeN, modeBatch})}
	at, guard := results.AnyTile(ev.Vars)
	access := ev.StoreAccess(k.stores[0], k.nodes[0].Result(at), guard)
	width := max(access.Width(modeM), access.Width(modeN))
	if width*k.stores[0].Type.Size() >= tile.VectorBytes/2 {
		return 0
	}
	return perStore / width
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
