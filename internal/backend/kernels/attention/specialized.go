package attention

import (
	"slices"

	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

const (
	consumers = 2 // warp groups, beside the one producer
	// A producer that computes the addresses of Q needs more registers than one that only issues TMA.
	tmaProducerRegisters, cpAsyncProducerRegisters = 24, 40
)

// specialized is the forward pass of FlashAttention-3 (Shah and others, 2024), on Hopper.
//
// One workgroup stays on each compute unit, and loops over tiles of rows. A producer warp group brings Q, K and V by
// TMA. Two consumer warp groups each take a tile config's rows, and share K and V. A consumer starts the QK GEMM of one
// step together with the PV GEMM of the step before, and computes the softmax while the second runs.
type specialized struct {
	*flash
	queries, keys, values *pipeline.Pipeline // the first has a stage for each consumer
}

// canSpecialize requires that TMA can bring K and V, that Q bypasses registers too, and that the work of a tile does
// not depend on the data.
func (s *scores) canSpecialize(c tunable.Option) bool {
	_, mask := ir.Mask(s.problem.anchors[0].Args[0], s.problem.maskedValue())
	if !s.problem.isForward() || len(s.problem.qkGEMMs) != 1 || len(s.streams) != 2 ||
		mask != nil && mask.HasTables() {
		return false
	}
	q := s.newBuffer("q", s.problem.resident(s.problem.qkGEMMs[0]), rows, headAxis)
	lacksTMA := func(b *pipeline.Buffer) bool { return !b.SuitsTMA(layout.Coord{c.N, s.paddedHeadDim(b.Value)}) }
	return q.Async && !slices.ContainsFunc(s.streams, lacksTMA)
}

// workgroupRows returns the rows that share the tiles of K and V.
func workgroupRows(c tunable.Option) int {
	if c.Specialization == tunable.Unspecialized {
		return c.M
	}
	return consumers * c.M
}

// tilesPerItem returns how many tiles of rows make one item of a persistent workgroup's work. Under a causal mask the
// tiles differ in length, but the first with the last is as long as the second with the last but one.
func (s *scores) tilesPerItem() int {
	if len(s.maskBounds()) > 0 {
		return 2
	}
	return 1
}

// itemGrid returns the dims over which the items are numbered: the batch, the KV splits, and the items of a matrix.
func (s *scores) itemGrid(c tunable.Option) []index.Dim {
	rowsPerItem := workgroupRows(c) * s.tilesPerItem()
	rowTiles := s.space.Size(rows).CeilDiv(rowsPerItem)
	return []index.Dim{s.space.Size(modeBatch), index.Const(s.problem.kvSplits()), rowTiles}
}

func (f *flash) emitWarpSpecialized() {
	g, k := f.g, &specialized{flash: f}
	f.headDimSplit = index.Zero
	blocks := index.Product(f.scores.itemGrid(f.scores.config)).Min(index.Const(g.Chip.ComputeUnits))
	g.WarpSpecializedGrid(blocks, consumers, 0, func(index.Expr) {
		k.allocate()
		registers := tmaProducerRegisters
		if k.threadsCopyQ() {
			registers = cpAsyncProducerRegisters
		}
		g.WarpSpecialize(registers, k.produce, k.consume)
	})
}

// threadsCopyQ reports whether a tile of Q is no box, as when seven heads share their keys.
func (k *specialized) threadsCopyQ() bool { return !k.scores.residents[0].buffer.UsesTMA() }

func (k *specialized) allocate() {
	g, s, waves := k.g, k.scores, k.g.Chip.WarpGroupWaves
	k.flash.allocate()
	q := s.allocateResident(s.problem.qkGEMMs[0], consumers)
	s.residents = []resident{q}
	specialize := func(b *pipeline.Buffer, stages, readers int) *pipeline.Pipeline {
		p := pipeline.New(g, stages, stages, pipeline.Buffers{b})
		p.Specialize(readers)
		return p
	}
	k.queries = specialize(q.buffer, consumers, waves)
	k.keys = specialize(s.streams[0], s.config.Stages, consumers*waves)
	k.values = specialize(s.streams[1], s.config.Stages, consumers*waves)
}

// rowTile is one of a workgroup's tiles of rows. The pipelines' steps count on from one to the next.
type rowTile struct {
	kvLoop
	firstQueryStep, firstStep index.Expr
}

// forEachTile moves to each of the workgroup's tiles in turn.
func (k *specialized) forEachTile(body func(t rowTile)) {
	g, s := k.g, k.scores
	grid, blocks, perItem := s.itemGrid(s.config), g.Kernel.Blocks.Most(), s.tilesPerItem()
	items, rowTiles := index.Product(grid), s.space.Size(rows).CeilDiv(workgroupRows(s.config))
	queryStep, kvStep := k.newStepCounter("q_step", consumers), k.newStepCounter("kv_step", s.config.Stages)
	g.DynamicLoop("work", items.Plus(blocks-1).Sub(g.Kernel.Block).Div(blocks).Mul(perItem), func(i index.Expr) {
		// The minimum changes nothing at run time. It tells the index simplifier the number's range.
		item := g.NameIndex("item", i.Div(perItem).Mul(blocks).Add(g.Kernel.Block).Min(items.Plus(-1).Max(index.Zero)))
		digits, isSecond := index.Unflatten(item, grid), i.Mod(perItem)
		batch, fromEnd := digits[0], digits[2]
		g.If(index.Below(fromEnd.Mul(perItem).Add(isSecond), rowTiles), func() {
			// Whichever of the pair is not meant becomes negative.
			last := rowTiles.Plus(-1).Max(index.Zero)
			long := last.Sub(fromEnd).Sub(isSecond.Times(rowTiles))
			short := fromEnd.Add(isSecond.Plus(-1).Times(rowTiles))
			number := long.Max(short).Between(index.Zero, last)
			s.corner[rows] = g.NameIndex("row_tile", number).Mul(workgroupRows(s.config))
			s.corner[modeBatch], s.corner[modeSummed], k.kvSplit = g.NameIndex("batch", batch), index.Zero, digits[1]
			loop := k.planLoop()
			body(rowTile{loop, queryStep.advance(index.Const(consumers)), kvStep.advance(loop.steps)})
		})
	})
}

// stepCounter counts a pipeline's steps, modulo the two laps after which its mbarriers' phases repeat.
type stepCounter struct {
	g      *tile.Builder
	name   string
	count  kernel.Ref
	period int
}

func (k *specialized) newStepCounter(name string, stages int) stepCounter {
	count := kernel.Ref{Mem: k.g.Fill(name, tensor.I32, layout.Layout{}, 0).Regs, Index: index.Zero}
	return stepCounter{g: k.g.Builder, name: name, count: count, period: 2 * stages}
}

// advance returns the count, and then adds some steps to it.
func (c stepCounter) advance(steps index.Expr) index.Expr {
	first := c.g.IndexOf("first_"+c.name, tile.Read(c.count), 0, c.period-1)
	c.g.Assign(c.count, c.g.Index(first.Add(steps).Mod(c.period)))
	return first
}

func (k *specialized) produce() {
	g, s := k.g, k.scores
	fill := func(p *pipeline.Pipeline, step index.Expr, mode int, firstToken index.Expr) {
		p.Acquire(step)
		p.Fetch(step, nil, func(b *pipeline.Buffer) pipeline.Locator {
			return s.locate(b.Value, mode, firstToken, index.Zero)
		})
		p.Commit(step)
	}
	activeThreads := g.Chip.WaveSize
	if k.threadsCopyQ() {
		activeThreads = g.Kernel.Threads
	}
	g.Comment("Producer: fill each stage as soon as it is empty.")
	g.If(index.Below(g.Kernel.Thread, activeThreads), func() {
		k.forEachTile(func(t rowTile) {
			g.Loop("consumer", consumers, func(consumer index.Expr) {
				fill(k.queries, t.firstQueryStep.Add(consumer), rows, s.corner[rows].Add(consumer.Mul(s.config.M)))
			})
			g.DynamicLoop("step", t.steps, func(step index.Expr) {
				firstToken := k.kvTile(t.kvLoop, step).Mul(s.config.N)
				fill(k.keys, t.firstStep.Add(step), columns, firstToken)
				fill(k.values, t.firstStep.Add(step), columns, firstToken)
			})
		})
	})
	if k.threadsCopyQ() { // no copy may outlive its thread
		g.Emit(&kernel.AsyncCommit{})
		g.Emit(&kernel.AsyncWait{})
	}
}

func (k *specialized) consume(consumer index.Expr) {
	g, s := k.g, k.scores
	k.forEachTile(func(t rowTile) {
		s.corner[rows] = s.corner[rows].Add(consumer.Mul(s.config.M))
		s.residents[0].stage = consumer
		k.zeroAccumulators()
		k.queries.Wait(t.firstQueryStep.Add(consumer))
		g.If(index.AtMost(t.steps, index.Zero), func() { k.queries.Release(consumer) })
		g.If(index.AtMost(index.One, t.steps), func() { k.mainloop(t, consumer) })
		k.epilogue()
	})
}

// mainloop needs at least one step. P stays in registers from each step to the next.
func (k *specialized) mainloop(t rowTile, consumer index.Expr) {
	g, accumulators := k.g, k.pvGEMMs[0].accumulators
	scores, _ := k.softmaxStep(t, index.Zero, nil)
	p := k.toOperands([]tile.Tile{scores})
	startPV := func(step index.Expr) {
		k.values.Wait(t.firstStep.Add(step))
		k.startPV(p, t.firstStep.Add(step))
	}
	finishPV := func(step index.Expr) {
		g.Emit(&kernel.WGMMAWait{Registers: tile.Registers(accumulators, p[0])})
		k.values.Release(t.firstStep.Add(step))
	}
	last := g.NameIndex("last_step", t.steps.Plus(-1).Max(index.Zero))
	g.DynamicLoop("step", last, func(previous index.Expr) {
		scores, rescale := k.softmaxStep(t, previous.Plus(1), func() { startPV(previous) })
		// Neither of these waits. They keep the compiler from moving the softmax to after the wait for the PV GEMM.
		g.Emit(&kernel.WGMMAWait{Pending: 1, Registers: tile.Registers(scores)})
		k.values.Wait(t.firstStep.Add(previous))
		finishPV(previous)
		k.softmax.rescale(accumulators, rescale)
		g.Each(p[0].Layout, func(e tile.Element) { g.Assign(p[0].At(e), k.round(tile.Read(scores.At(e)))) })
	})
	k.queries.Release(consumer)
	startPV(last)
	finishPV(last)
}

// softmaxStep is [flash.probabilities] for a step of a tile. If startPV is not nil, that follows the QK GEMM at once.
func (k *specialized) softmaxStep(t rowTile, step index.Expr, startPV func()) (p, rescale tile.Tile) {
	g, number, kvStep := k.g, k.kvTile(t.kvLoop, step), t.firstStep.Add(step)
	k.keys.Wait(kvStep)
	waitForQK := func(accumulators []tile.Tile) {
		wait := &kernel.WGMMAWait{Registers: tile.Registers(accumulators...)}
		if startPV != nil {
			startPV()
			wait.Pending = 1
		}
		g.Emit(wait)
		k.keys.Release(kvStep)
	}
	return k.probabilities(scoreTile{
		step: kvStep, number: number, needsMask: t.unmasked.excludes(number), waitForQK: waitForQK,
	})
}

// leastSpecializedFill is the share of the compute units that must have work.
const leastSpecializedFill = 0.5

// gainsBySpecializing reports whether a tile of rows has work enough. With small heads or few steps, several plain
// workgroups on a compute unit are faster.
func gainsBySpecializing(headDim, length int) bool {
	const leastWork = 32 * 1024
	return headDim > smallHeadDim && headDim*length >= leastWork
}

// specializedConfigs returns the warp-specialised tile configs that are worth trying, the best first.
func (s *scores) specializedConfigs() (all []tunable.Option) {
	if !s.canUseWGMMA() {
		return nil
	}
	headDim, length := s.streams[0].Value.LastDim().Int(), s.space.Size(columns).Typical()/s.problem.kvSplits()
	if !gainsBySpecializing(headDim, length) {
		return nil
	}
	waves := s.g.Chip.WarpGroupWaves
	if s.space.Size(rows).Typical() <= waves*s.atom.M { // the second consumer would have no rows
		return nil
	}
	for _, width := range []int{128, 64} {
		c := tunable.Option{
			M: waves * s.atom.M, N: width, Waves: waves, Stages: 2, HeadDimSplits: 1,
			Q: tunable.InSharedMemory, WGMMA: true, Specialization: tunable.Cooperative,
		}
		if s.g.Chip.Fill(index.Product(s.itemGrid(c)).Typical()) >= leastSpecializedFill && s.canSpecialize(c) {
			all = append(all, c)
		}
	}
	return all
}
