// Package attention emits fused attention, forward and backward, as in FlashAttention-2 (Dao, 2023).
//
// A workgroup keeps a tile of Q, and streams tiles of K and V through shared memory. In each step the QK GEMM gives a
// tile of scores in registers, elementwise work turns those into P, and the PV GEMM adds P·V to the accumulators. The
// scores never reach memory.
//
// The backward pass is two kernels of the same form, so comments use the forward pass's names for all three:
//
//	kernel   resident  streamed  QK GEMMs       PV GEMMs
//	forward  Q         K, V      Q·Kᵀ           P·V, with the online softmax
//	dQ       Q, dO     K, V      Q·Kᵀ, dO·Vᵀ    dS·K
//	dK, dV   K, V      Q, dO     K·Qᵀ, V·dOᵀ    dSᵀ·Q, Pᵀ·dO
package attention

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
)

// flash is one kernel while it is being emitted.
type flash struct {
	g       *emit.Generator
	scores  *scores
	pvGEMMs []*pvGEMM
	softmax *onlineSoftmax // nil in a backward pass

	// With split-KV, as in Flash-Decoding, several workgroups share the columns, and a later kernel merges their
	// results.
	kvSplits     int
	kvSplit      index.Expr
	headDimSplit index.Expr
}

// pvGEMM computes one of the kernel's results.
type pvGEMM struct {
	node         *ir.Node
	mma          tile.TiledMMA
	accumulators tile.Tile
	values       *pipeline.Buffer
	// exchange, unless it is nil, takes P through shared memory, because its scores lie in other lanes than an A must.
	exchange *pipeline.Buffer
}

// Emit builds the kernel of a function whose anchors are ir.OpAttention or ir.OpScoreMatMul.
func Emit(g *emit.Generator) {
	s, first := newScores(g), g.Anchors[0]
	f := &flash{g: g, scores: s, kvSplits: first.Elements() / num.Product(first.Remaining())}
	g.Kernel.Summary = fmt.Sprintf(
		"Flash attention, %s, over %d x %d scores in a batch of %d and %d KV splits, with tiles of %d x %d in %d "+
			"stages.",
		passes[first.Op], s.space.Size(rows), s.space.Size(columns), s.space.Size(modeBatch), f.kvSplits,
		s.config.M, s.config.N, s.config.Stages)

	rowTiles, interleaved := s.space.Tiles(s.tile())[rows], f.interleavedBatches()
	grid := []int{s.space.Size(modeBatch) / interleaved, f.kvSplits, rowTiles, interleaved, s.config.HeadDimSplits}
	g.GridByXCD(num.Product(grid), s.threads(), func(block index.Expr) {
		digits := index.Unflatten(block, grid)
		outerBatch, rowTile, innerBatch := digits[0], digits[2], digits[3]
		f.kvSplit, f.headDimSplit = digits[1], digits[4]
		// Under a causal mask the last queries have most to do, so they start first.
		if s.problem.residentArg == argQueries {
			rowTile = index.Const(rowTiles - 1).Sub(rowTile)
		}
		s.corner[rows] = g.NameIndex("row_tile", rowTile).Mul(s.config.M)
		s.corner[modeBatch] = g.NameIndex("batch", outerBatch.Mul(interleaved).Add(innerBatch))
		s.corner[modeSummed] = index.Const(0)
		f.allocate()
		f.mainloop()
		f.epilogue()
	})
}

// interleavedBatches returns how many matrices of the batch are worked on together. Under a mask the row tiles differ
// in length, and the long ones of as many matrices start first as keep their K and V within half of L2.
func (f *flash) interleavedBatches() int {
	s := f.scores
	if len(s.maskBounds()) == 0 {
		return 1
	}
	streamedBytes := len(s.streams) * s.space.Size(columns) * f.g.Anchors[0].LastDim() * s.atom.TypeA.Size()
	count := num.Clamp(f.g.Chip.CacheBytes/2/streamedBytes, 1, s.space.Size(modeBatch))
	for s.space.Size(modeBatch)%count != 0 {
		count--
	}
	return count
}

func (p *pvGEMM) valuesRead() pipeline.Read {
	return pipeline.Read{MMA: p.mma, Side: tile.B, KAxis: tokenAxis}
}

func (p *pvGEMM) exchangeRead() pipeline.Read {
	return pipeline.Read{MMA: p.mma, Side: tile.A, KAxis: columns}
}

// allocate declares the accumulators, and lays out shared memory.
func (f *flash) allocate() {
	g, s := f.g, f.scores
	patterns := map[*pipeline.Buffer][]layout.Access{}
	for _, n := range g.Anchors {
		g.Origin = n.Origin
		p := &pvGEMM{node: n, mma: s.mma.NextGEMM(g.Chip, s.outputWidth(n, s.config)), values: s.streamOf[valuesOf(n)]}
		p.accumulators = g.Fill("acc", n.Type, p.mma.C, 0)
		patterns[p.values] = append(patterns[p.values], p.values.ReadPattern(p.valuesRead()))
		if !s.mma.ChainsInRegisters() {
			p.exchange = pipeline.NewExchangeBuffer(g, "p", s.atom)
			p.exchange.Allocate(s.bufferConfig(s.tile(), 1),
				p.exchange.ReadPattern(p.exchangeRead()), p.exchange.WritePattern(s.mma.C))
		}
		f.pvGEMMs = append(f.pvGEMMs, p)
	}
	s.allocateStreams(patterns)
	if s.problem.isForward() {
		f.softmax = newOnlineSoftmax(g, s.mma.C)
	}
}

// kvLoop says which tiles along the columns a workgroup visits.
type kvLoop struct {
	first, steps index.Expr
	unmasked     tileRange
}

// planLoop leaves out the tiles that are wholly masked. The KV splits take the remaining tiles in turn.
func (f *flash) planLoop() kvLoop {
	g := f.g
	visible, unmasked := f.scores.tileRanges()
	steps := visible.end.Sub(visible.first).Max(index.Const(0))
	if f.kvSplits > 1 {
		steps = g.NameIndex("kv_tiles", steps).Plus(f.kvSplits - 1).Sub(f.kvSplit).Div(f.kvSplits)
	}
	return kvLoop{
		first: g.NameIndex("first_kv_tile", visible.first.Add(f.kvSplit)),
		steps: g.NameIndex("steps", steps),
		unmasked: tileRange{
			first: g.NameIndex("first_unmasked", unmasked.first), end: g.NameIndex("end_unmasked", unmasked.end),
		},
	}
}

// kvTile returns the number of a step's tile. Past the last step it stays in range.
func (f *flash) kvTile(loop kvLoop, step index.Expr) index.Expr {
	last := f.scores.space.Tiles(f.scores.tile())[columns] - 1
	return f.g.NameIndex("kv_tile", loop.first.Add(step.Mul(f.kvSplits)).Clamp(0, last))
}

// fetch starts to load a step's K and V. The function that it returns stores the tiles that pass through registers.
func (f *flash) fetch(loop kvLoop, step index.Expr) (finish func()) {
	s, number := f.scores, f.kvTile(loop, step)
	finish = func() {}
	if s.streams.AllAsync() {
		needed := index.AtMost(step.Plus(1), loop.steps)
		if !s.config.WGMMA { // an mbarrier's phase counts every step, so with TMA no tile can be skipped
			visible, _ := s.blockMask(number)
			needed = needed.And(visible)
		}
		f.g.If(needed, func() { s.fetch(step, number) })
	} else {
		finish = s.fetch(step, number) // its registers must outlive this call, so it cannot be inside a branch
	}
	s.pipeline().Commit()
	return finish
}

// mainloop runs over the tiles of K and V, and loads each while it works on an earlier one.
func (f *flash) mainloop() {
	g, s, loop := f.g, f.scores, f.planLoop()
	s.loadResidents()
	stepsAhead, pipe := s.config.Stages-1, s.pipeline()
	g.Loop("step", stepsAhead, func(step index.Expr) { f.fetch(loop, step)() })
	if slices.ContainsFunc(s.residentBuffers, (*pipeline.Buffer).UsesTMA) {
		g.Barrier() // so that every thread sees the initialised mbarriers
	}
	s.residentBuffers.WaitTMA(index.Const(0))

	g.DynamicLoop("step", loop.steps, func(step index.Expr) {
		finishFetch := func() {}
		if stepsAhead == 0 { // the only stage is loaded once every wave is done with it
			g.Barrier()
			f.fetch(loop, step)()
			pipe.Wait(0)
		} else {
			pipe.Wait(stepsAhead - 1)
			finishFetch = f.fetch(loop, step.Plus(stepsAhead))
		}
		s.streams.WaitTMA(step)
		number := f.kvTile(loop, step)
		visible, _ := s.blockMask(number)
		g.If(visible, func() {
			f.step(scoreTile{step: step, number: number, needsMask: loop.unmasked.excludes(number)})
		})
		finishFetch()
	})
	if pipe.UsesCpAsync() { // no copy may outlive the workgroup
		g.Emit(&kernel.AsyncWait{})
	}
}

// step adds one tile's share to the accumulators.
func (f *flash) step(t scoreTile) {
	g, s := f.g, f.scores
	if f.softmax == nil {
		var functions []*ir.Node
		for _, n := range g.Anchors {
			unmasked, _ := ir.Mask(n.Args[0], s.problem.maskedValue())
			functions = append(functions, unmasked)
		}
		f.multiplyPV(f.toOperands(s.compute(functions, nil, t).tiles), t.step)
		return
	}
	dropout := g.Anchors[0].Args[2] // a factor for each probability, after the row sums have been taken
	computed := s.compute([]*ir.Node{f.softmax.input}, []*ir.Node{dropout}, t)
	p := computed.tiles[0]
	f.softmax.update(p, f.pvGEMMs[0].accumulators)
	if dropout.Op != ir.OpConst || dropout.Value != 1 {
		computed.ev.ForEach(nil, func(e *emit.Element) { g.Accumulate(p, e.At, ir.OpMul, e.Value(computed.later[0])) })
	}
	f.multiplyPV(f.toOperands(computed.tiles), t.step)
}

// toOperands rounds each P to the matrix instruction's type. It stays in registers, or goes to its exchange buffer.
func (f *flash) toOperands(tiles []tile.Tile) (operands []tile.Tile) {
	g, s := f.g, f.scores
	for i, p := range f.pvGEMMs {
		l := s.mma.C
		if p.exchange == nil {
			l = p.mma.OperandAUpTo(s.config.N)
		}
		g.Origin = p.node.Origin
		rounded := g.Map("p", s.atom.TypeA, l, func(e tile.Element) *kernel.Value {
			return g.Cast(tile.Read(tiles[i].At(e)), s.atom.TypeA)
		})
		if p.exchange != nil {
			vars := tile.Vars(s.tile())
			g.Store(rounded, p.exchange.Access(vars, vars, index.Const(0)))
		}
		operands = append(operands, rounded)
	}
	if !s.mma.ChainsInRegisters() {
		g.Barrier()
	}
	return operands
}

// multiplyPV runs the PV GEMMs on a step's stage.
func (f *flash) multiplyPV(operands []tile.Tile, step index.Expr) {
	g, s, zero := f.g, f.scores, index.Const(0)
	var accumulators []tile.Tile
	for _, p := range f.pvGEMMs {
		accumulators = append(accumulators, p.accumulators)
	}
	if s.config.WGMMA {
		g.Emit(&kernel.WGMMAFence{Registers: tile.Registers(slices.Concat(operands, accumulators)...)})
	}
	for i, p := range f.pvGEMMs {
		g.Origin = p.node.Origin
		// One result may be narrower than the other. Its spare splits then compute the first columns again, and store
		// nothing.
		firstChannel := f.firstChannel(p).Mod(s.paddedHeadDim(p.values.Value))
		s.loopOverK(p.mma, s.config.N, p.exchange == nil, func(kBlock index.Expr) {
			firstToken := kBlock.Mul(p.mma.K)
			corner := layout.Point{firstToken, firstChannel}
			if s.config.WGMMA {
				a := p.mma.RegisterOperand(operands[i], kBlock)
				g.WGMMA(p.mma, p.accumulators, [2]tile.WGMMASource{a, p.values.WGMMASource(tokenAxis, step, corner)},
					nil)
				return
			}
			var a tile.Tile
			if p.exchange == nil {
				a = g.Slice("p_block", operands[i], kBlock, s.config.N/p.mma.K)
			} else {
				a = p.exchange.LoadFragment(p.exchangeRead(), zero, layout.Point{zero, firstToken})
			}
			g.MMA(p.mma, p.accumulators, [2]tile.Tile{a, p.values.LoadFragment(p.valuesRead(), step, corner)})
		})
	}
	s.waitForWGMMA(accumulators)
}

// firstChannel returns where the workgroup's share of a result starts along the head dimension.
func (f *flash) firstChannel(p *pvGEMM) index.Expr {
	return f.headDimSplit.Mul(f.scores.outputWidth(p.node, f.scores.config))
}
