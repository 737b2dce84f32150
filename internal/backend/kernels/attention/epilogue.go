package attention

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// epilogue computes the stores in the accumulators' layout, and writes them.
func (f *flash) epilogue(area stagingArea) {
	if f.softmax != nil {
		f.softmax.normalise(f.pvGEMMs[0].accumulators)
	}
	remaining := slices.Clone(f.g.Stores)
	for _, p := range f.pvGEMMs {
		var stores, others []*ir.Node
		for _, store := range remaining {
			if slices.Equal(store.Dims, p.node.Dims) {
				stores = append(stores, store)
			} else {
				others = append(others, store)
			}
		}
		if len(stores) > 0 {
			f.storeResult(p, stores, area)
		}
		remaining = others
	}
	if len(remaining) > 0 {
		f.storeRowStatistics(remaining)
	}
}

// storeResult writes the stores that have the dims of a PV GEMM's result.
func (f *flash) storeResult(p *pvGEMM, stores []*ir.Node, area stagingArea) {
	var direct []*ir.Node
	for _, store := range stores {
		if parts := f.stagedParts(p, store, area); parts > 0 {
			f.storeStaged(p, store, area, parts)
		} else {
			direct = append(direct, store)
		}
	}
	if len(direct) == 0 {
		return
	}
	f.g.Unrolled("chunk", f.resultChunks(p), func(chunk index.Expr) {
		l := f.takeChunk(p, chunk)
		ev := f.g.NewEvaluator(l.Shape())
		at, guard := f.resultPoint(p, p.accumulators.Layout.At(chunk.Mul(l.Regs()), index.Zero).Add(ev.Vars))
		ev.Store(l, direct, at, guard)
	})
}

// resultChunks returns into how many chunks the accumulators are cut, which limits the registers of whatever is fused
// into the epilogue.
func (f *flash) resultChunks(p *pvGEMM) int {
	const chunkRegisters = 16
	if f.g.Chip.IsCPU() || f.softmax != nil && f.softmax.statisticsReachOutput() { // those are not cut into chunks
		return 1
	}
	return max(p.accumulators.Layout.Regs()/chunkRegisters, 1)
}

// takeChunk makes one chunk the result of each PV GEMM with the dims of one, and returns its layout.
func (f *flash) takeChunk(p *pvGEMM, chunk index.Expr) layout.Layout {
	for _, other := range f.pvGEMMs {
		if slices.Equal(other.node.Dims, p.node.Dims) {
			f.g.Results[other.node] = f.g.Slice("chunk", other.accumulators, chunk, f.resultChunks(p))
		}
	}
	return f.g.Results[p.node].Layout
}

func (f *flash) resultPoint(p *pvGEMM, place layout.Point) ([]index.Expr, index.Guard) {
	channel := f.firstChannel(p).Add(place[columns])
	at, guard := f.outputPoint(p.node, p.node.Dims, place[rows], channel)
	return at, guard.And(index.Below(channel, p.node.LastDim()))
}

// storeRowStatistics writes the stores with one value for each row, such as the log-sum-exp.
func (f *flash) storeRowStatistics(stores []*ir.Node) {
	f.g.Comment("Write one value for each row.")
	ev := f.g.NewEvaluator(layout.Coord{f.scores.config.M, 1})
	at, guard := f.outputPoint(f.g.Anchors[0], stores[0].Dims, ev.Vars[rows], index.Const(0))
	onlyFirstSplit := index.Below(f.headDimSplit, 1)
	ev.Store(f.scores.mma.C.Collapse(columns), stores, at, guard.And(onlyFirstSplit))
}

// outputPoint returns the coordinate, in a result with some dims, of a row of the workgroup's tile and a channel. The
// result is a reshape of [KV splits, the anchor's kept axes..., channels].
func (f *flash) outputPoint(anchor *ir.Node, dims []index.Dim, row, channel index.Expr) ([]index.Expr, index.Guard) {
	at, guard := f.scores.point(row, emit.Unused)
	kept := anchor.Kept()
	point := slices.Concat([]index.Expr{f.kvSplit}, num.Pick(at, kept), []index.Expr{channel})
	pointDims := slices.Concat(index.Dims(f.kvSplits), num.Pick(f.scores.space.Dims, kept), dims[len(dims)-1:])
	return ir.Reshaped(point, pointDims, dims), guard
}
