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
//
// Where atomics are allowed, the last of these also computes dQ: see atomicDQ.
package attention

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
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
	s := newScores(g)
	first := g.Anchors[0]
	f := &flash{g: g, scores: s, kvSplits: s.problem.kvSplits()}
	g.Kernel.Summary = fmt.Sprintf(
		"Flash attention, %s, over %v x %v scores in a batch of %v and %d KV splits, with tiles of %d x %d in %d "+
			"stages%s.",
		passes[first.Op], s.space.Size(rows), s.space.Size(columns), s.space.Size(modeBatch), f.kvSplits,
		workgroupRows(s.config), s.config.N, s.config.Stages, s.config.Specialization.Describe())
	if s.config.Specialization != tunable.Unspecialized {
		f.emitWarpSpecialized()
		return
	}
	g.Kernel.MinWavesPerSIMD = s.minWavesPerSIMD()
	grid := append(s.orderedGrid(s.config, s.interleavedBatches()), index.Const(s.config.HeadDimSplits))
	g.GridByXCD(index.Product(grid), s.threads(), func(block index.Expr) {
		digits := index.Unflatten(block, grid)
		f.headDimSplit = digits[len(digits)-1]
		f.moveInOrder(grid, digits)
		f.allocate()
		f.zeroAccumulators()
		f.mainloop()
		f.epilogue(stagingArea{bytes: g.Kernel.SharedBytes, copies: 1, own: index.Zero}) // which was the mainloop's
	})
}

func (p *pvGEMM) valuesRead() pipeline.Read {
	return pipeline.Read{MMA: p.mma, Side: tile.B, KAxis: tokenAxis}
}

func (p *pvGEMM) exchangeRead() pipeline.Read {
	return pipeline.Read{MMA: p.mma, Side: tile.A, KAxis: columns}
}

// needsExchange reports whether P must pass through shared memory between the two GEMMs.
func needsExchange(qk tile.TiledMMA) bool { return !qk.ChainsInRegisters() && !qk.GathersHalfWaves() }

// allocate lays out shared memory.
func (f *flash) allocate() {
	g, s := f.g, f.scores
	reads := map[*pipeline.Buffer][]pipeline.Read{}
	for _, n := range g.Anchors {
		g.Origin = n.Origin
		p := &pvGEMM{node: n, mma: s.mma.NextGEMM(g.Chip, s.outputWidth(n, s.config)), values: s.streamOf[valuesOf(n)]}
		reads[p.values] = append(reads[p.values], p.valuesRead())
		if needsExchange(s.mma) {
			p.exchange = pipeline.NewExchangeBuffer(g, "p", s.atom, columns)
			config := s.bufferConfig(s.tile(), 1)
			config.Written = s.mma.C
			p.exchange.Allocate(config, p.exchangeRead())
		}
		f.pvGEMMs = append(f.pvGEMMs, p)
	}
	s.allocateStreams(reads)
	if s.dQ != nil {
		s.dQ.prepare(f)
	}
}

func (f *flash) zeroAccumulators() {
	for _, p := range f.pvGEMMs {
		f.g.Origin = p.node.Origin
		p.accumulators = f.g.Fill("acc", p.node.Type, p.mma.C, 0)
	}
	if f.scores.problem.isForward() {
		f.softmax = newOnlineSoftmax(f.g, f.scores.mma.C)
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
	last := f.scores.space.Tiles(f.scores.tile())[columns].Plus(-1).Max(index.Zero)
	return f.g.NameIndex("kv_tile", loop.first.Add(step.Mul(f.kvSplits)).Between(index.Zero, last))
}

// fetch starts to load a step's K and V.
func (f *flash) fetch(loop kvLoop, step index.Expr) {
	s, number := f.scores, f.kvTile(loop, step)
	needed := index.AtMost(step.Plus(1), loop.steps)
	if !s.config.WGMMA { // an mbarrier's phase counts every step, so with TMA no tile can be skipped
		visible, _ := s.blockMask(number)
		needed = needed.And(visible)
	}
	s.fetch(step, number, needed)
}

// mainloop runs over the tiles of K and V, and loads each while it works on an earlier one.
func (f *flash) mainloop() {
	g, s, tiles := f.g, f.scores, f.planLoop()
	s.loadResidents(s.usage(s.config).lookahead)
	loop := pipeline.Loop{
		Name:    "step",
		Fetch:   func(step index.Expr) { f.fetch(tiles, step) },
		Consume: func(step index.Expr, prefetch func()) { f.consume(tiles, step, prefetch) },
	}
	s.pipe.Prologue(loop)
	if slices.ContainsFunc(s.residentBuffers, (*pipeline.Buffer).UsesTMA) {
		g.Barrier() // so that every thread sees the initialised mbarriers
	}
	s.residentBuffers.WaitTMA(index.Const(0))
	s.pipe.Run(loop, tiles.steps)
	if slices.Concat(s.streams, s.residentBuffers).ThreadsCopy() { // no copy may outlive the workgroup
		g.Emit(&kernel.AsyncWait{})
	}
}

// consume is one step of the mainloop.
func (f *flash) consume(tiles kvLoop, step index.Expr, prefetch func()) {
	s := f.scores
	if !s.hasAMDMatrixCores() || s.hasBlockMask() {
		prefetch()
		f.g.PinLoads()
		prefetch = nil
	}
	s.streams.WaitTMA(step)
	number := f.kvTile(tiles, step)
	visible, _ := s.blockMask(number)
	f.g.If(visible, func() {
		f.step(scoreTile{
			step: step, number: number, needsMask: tiles.unmasked.excludes(number), prefetch: prefetch,
			waitAgain: func() { s.streams[:1].WaitTMA(step) },
		})
	})
	f.g.SchedBarrier()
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
		if s.dQ != nil {
			s.dQ.add(f, t)
		}
		return
	}
	p, rescale := f.probabilities(t)
	f.softmax.rescale(f.pvGEMMs[0].accumulators, rescale)
	f.multiplyPV(f.toOperands([]tile.Tile{p}), t.step)
}

// probabilities returns a forward pass's P for one tile, and the factors by which the accumulators must be rescaled.
func (f *flash) probabilities(t scoreTile) (p, rescale tile.Tile) {
	g := f.g
	dropout := g.Anchors[0].Args[2] // a factor for each probability, after the row sums have been taken
	computed := f.scores.compute([]*ir.Node{f.softmax.input}, []*ir.Node{dropout}, t)
	p = computed.tiles[0]
	rescale = f.softmax.update(p)
	if f.softmax.hasDropout() {
		computed.ev.ForEach(nil, func(e *emit.Element) { g.Accumulate(p, e.At, ir.OpMul, e.Value(computed.later[0])) })
	}
	return p, rescale
}

// toOperands rounds each P to the matrix instruction's type. It stays in registers, or goes to its exchange buffer.
func (f *flash) toOperands(tiles []tile.Tile) (operands []tile.Tile) {
	g, s := f.g, f.scores
	for i, p := range f.pvGEMMs {
		g.Origin = p.node.Origin
		l := s.mma.C
		if s.mma.ChainsInRegisters() {
			l = p.mma.OperandUpTo(tile.A, s.config.N)
		}
		rounded := g.Map("p", s.atom.TypeA, l, func(e tile.Element) *kernel.Value {
			return f.round(tile.Read(tiles[i].At(e)))
		})
		if s.dQ != nil && p.node.Args[0] == s.dQ.node.Args[0] {
			s.dQ.publish(f, rounded)
		}
		if s.mma.GathersHalfWaves() {
			both := g.GatherHalfWaves("p_gathered", s.mma, rounded)
			rounded = g.Map("p", s.atom.TypeA, p.mma.OperandUpTo(tile.A, s.config.N),
				func(e tile.Element) *kernel.Value { return tile.Read(both.At(e)) })
		}
		if p.exchange != nil {
			vars := tile.Vars(s.tile())
			g.Store(rounded, p.exchange.Access(vars, vars, index.Const(0)))
		}
		operands = append(operands, rounded)
	}
	if needsExchange(s.mma) {
		g.Barrier()
	}
	return operands
}

// round converts one element of P. In a forward pass, a NaN reaches the output through the row sum in any case.
func (f *flash) round(x *kernel.Value) *kernel.Value {
	s := f.scores
	if s.hasAMDMatrixCores() && s.atom.TypeA == tensor.BF16 && x.Type == tensor.F32 && !f.g.Chip.ConvertsBF16 {
		return f.g.RoundHalfAway(x, f.softmax == nil || f.softmax.hasDropout())
	}
	return f.g.Cast(x, s.atom.TypeA)
}

// multiplyPV runs the PV GEMMs on a step's stage.
func (f *flash) multiplyPV(operands []tile.Tile, step index.Expr) {
	f.startPV(operands, step)
	if f.scores.config.WGMMA {
		f.g.Emit(&kernel.WGMMAWait{Registers: tile.Registers(f.accumulators()...)})
	}
}

func (f *flash) accumulators() (all []tile.Tile) {
	for _, p := range f.pvGEMMs {
		all = append(all, p.accumulators)
	}
	return all
}

// startPV is [flash.multiplyPV], but does not wait for wgmma.
func (f *flash) startPV(operands []tile.Tile, step index.Expr) {
	g, s, zero := f.g, f.scores, index.Const(0)
	if s.config.WGMMA {
		g.Emit(&kernel.WGMMAFence{Registers: tile.Registers(slices.Concat(operands, f.accumulators())...)})
	}
	reads, mmas := 0, 0
	for i, p := range f.pvGEMMs {
		g.Origin = p.node.Origin
		width, live := p.mma.C.Shape()[columns], f.liveChannels(p)
		reads += s.config.N / p.mma.K * p.values.ReadInstructions(p.valuesRead()) * live / width
		mmas += s.config.N / p.mma.K * p.mma.Instructions() * live / width
		p.mma.LiveColumns = live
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
	s.interleave(reads, mmas)
	if s.config.WGMMA {
		g.Emit(&kernel.WGMMACommit{})
	}
}

// liveChannels returns how many of a PV GEMM's columns must be computed. Its tile is padded to a power of two, and for
// a head of 80, 96 or 192, the atoms that hold only padding are left out. The compiler then drops their reads too.
func (f *flash) liveChannels(p *pvGEMM) int {
	width, step := p.mma.C.Shape()[columns], p.mma.Atom.N
	if f.scores.config.WGMMA {
		step = p.values.Layout.Panel
	}
	if f.scores.config.HeadDimSplits > 1 || f.g.Chip.IsCPU() {
		return width
	}
	return min(num.RoundUp(p.node.LastDim().Int(), step), width)
}

// firstChannel returns where the workgroup's share of a result starts along the head dimension.
func (f *flash) firstChannel(p *pvGEMM) index.Expr {
	return f.headDimSplit.Mul(f.scores.outputWidth(p.node, f.scores.config))
}
