package attention

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// epilogue computes and writes the stores straight from the accumulators' layout.
func (f *flash) epilogue() {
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
			f.storeResult(p, stores)
		}
		remaining = others
	}
	if len(remaining) > 0 {
		f.storeRowStatistics(remaining)
	}
}

// storeResult writes the stores that have the dims of a PV GEMM's result. It takes a few accumulators at a time, which
// limits the registers of whatever is fused there.
func (f *flash) storeResult(p *pvGEMM, stores []*ir.Node) {
	const chunkRegisters = 16
	g := f.g
	chunks := max(p.accumulators.Layout.Regs()/chunkRegisters, 1)
	if g.Chip.IsCPU() || f.softmax != nil && f.softmax.statisticsReachOutput() { // those are not cut into chunks
		chunks = 1
	}
	staging := f.newStaging(p, stores)
	g.Unrolled("chunk", chunks, func(chunk index.Expr) {
		for _, other := range f.pvGEMMs {
			if slices.Equal(other.node.Dims, p.node.Dims) {
				g.Results[other.node] = g.Slice("chunk", other.accumulators, chunk, chunks)
			}
		}
		l := g.Results[p.node].Layout
		ev := g.NewEvaluator(l.Shape())
		place := p.accumulators.Layout.At(chunk.Mul(l.Regs()), index.Const(0)).Add(ev.Vars)
		at, guard := f.resultPoint(p, place)
		if staging == nil {
			ev.Store(l, stores, at, guard)
			return
		}
		value := ev.Bind(stores[0].Args[0], at, guard)
		ev.Load(l, false)
		g.Store(ev.Map("results", value), staging.at(ev.Vars, place))
	})
	if staging != nil {
		staging.store(stores[0], func(place layout.Point) ([]index.Expr, index.Guard) {
			return f.resultPoint(p, place)
		})
	}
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
