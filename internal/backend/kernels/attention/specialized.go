package attention

import (
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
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
	order                 persistentOrder
	queries, keys, values *pipeline.Pipeline
	queryStages           int // one or two for each consumer
	staging               stagingArea
}

// workgroupRows returns the rows that share the tiles of K and V.
func workgroupRows(c tunable.Option) int {
	if c.Specialization == tunable.Unspecialized {
		return c.M
	}
	return consumers * c.M
}

func (f *flash) emitWarpSpecialized() {
	g, k := f.g, &specialized{flash: f, order: f.scores.choosePersistentOrder()}
	f.headDimSplit = index.Zero
	g.WarpSpecializedGrid(k.order.workgroups(), consumers, 0, func(index.Expr) {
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
	k.queryStages = k.countQueryStages()
	q := s.allocateResident(s.problem.qkGEMMs[0], k.queryStages)
	s.residents = []resident{q}
	specialize := func(b *pipeline.Buffer, stages, readers int) *pipeline.Pipeline {
		p := pipeline.New(g, stages, stages, pipeline.Buffers{b})
		p.Specialize(readers)
		return p
	}
	k.queries = specialize(q.buffer, k.queryStages, waves)
	k.keys = specialize(s.streams[0], s.config.Stages, consumers*waves)
	k.values = specialize(s.streams[1], s.config.Stages, consumers*waves)
	used := g.Kernel.SharedBytes
	k.staging = stagingArea{offset: used, bytes: g.Chip.SharedBytes - used, copies: consumers}
}

// countQueryStages lets the producer start on the next tile before this one ends, if that leaves room for staging the
// results.
func (k *specialized) countQueryStages() int {
	const barrierBytes = 1 << 10
	s := k.scores
	channels := 2*s.paddedHeadDim(s.problem.resident(s.problem.qkGEMMs[0]))*s.atom.TypeA.Size() +
		s.outputWidth(s.problem.anchors[0], s.config)*stagedBytes
	if k.g.Kernel.SharedBytes+workgroupRows(s.config)*channels+barrierBytes > k.g.Chip.SharedBytes {
		return consumers
	}
	return 2 * consumers
}

// rowTile is one of a workgroup's tiles of rows. The pipelines' steps count on from one to the next.
type rowTile struct {
	kvLoop
	firstQueryStep, firstStep index.Expr
}

// forEachTile moves to each of the workgroup's tiles in turn.
func (k *specialized) forEachTile(body func(t rowTile)) {
	queryStep, kvStep := k.newStepCounter("q_step", k.queryStages), k.newStepCounter("kv_step", k.scores.config.Stages)
	k.order.forEach(k.flash, func() {
		loop := k.planLoop()
		body(rowTile{loop, queryStep.advance(index.Const(consumers)), kvStep.advance(loop.steps)})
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
		queryStep := t.firstQueryStep.Add(consumer)
		s.residents[0].stage, k.staging.own = queryStep, consumer
		k.zeroAccumulators()
		k.queries.Wait(queryStep)
		g.If(index.AtMost(t.steps, index.Zero), func() { k.queries.Release(queryStep) })
		g.If(index.AtMost(index.One, t.steps), func() { k.mainloop(t, queryStep) })
		k.epilogue(k.staging)
	})
}

// mainloop needs at least one step. P stays in registers from each step to the next.
func (k *specialized) mainloop(t rowTile, queryStep index.Expr) {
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
	k.queries.Release(queryStep)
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
