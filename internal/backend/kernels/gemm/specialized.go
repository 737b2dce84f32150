package gemm

import (
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/tensor/index"
)

const (
	usualConsumers = 2 // warp groups, beside the one producer
	clusterSize    = 2 // workgroups that share each multicast copy of B
	// consumersStagingBytes is the shared memory for the epilogues of all consumers.
	consumersStagingBytes = 32 << 10

	// A producer that computes addresses for cp.async needs more registers than one that only issues TMA.
	tmaProducerRegisters     = 40
	cpAsyncProducerRegisters = 88
)

// specialized is Hopper's warp-specialised persistent GEMM, as in CUTLASS's cooperative and ping-pong kernels.
//
// One workgroup stays on each compute unit, and loops over output tiles. Its producer warp group only loads, and two or
// three consumer warp groups only multiply and run epilogues. The steps count on from one tile to the next, so the
// producer loads the next tile during an epilogue.
type specialized struct {
	gemm          *gemm
	block, blocks index.Expr // this workgroup, and how many there are
	tiles         index.Expr // how many output tiles this workgroup computes
	// turn has an mbarrier for each ping-pong consumer, which orders their mainloops.
	turn *kernel.Memory
}

func (k *gemm) emitWarpSpecialized() {
	g, s := k.g, &specialized{gemm: k}
	consumerTile, consumers, cluster := k.config.tile, k.config.consumers, 0
	if k.config.specialization == tunable.Cooperative {
		consumerTile[k.config.wgmmaMode()] /= consumers
	}
	if k.config.multicast {
		cluster = clusterSize
	}
	k.layOut(consumerTile, layout.Coord{g.Chip.WarpGroupWaves, 1})
	if k.config.convertsWeights {
		k.stageCodes()
	}
	s.blocks = k.tileCount().Min(index.Const(g.Chip.ComputeUnits - g.Chip.ComputeUnits%max(cluster, 1)))
	g.WarpSpecializedGrid(s.blocks, consumers, cluster, func(block index.Expr) {
		s.block, s.tiles = block, k.tileCount().Plus(s.blocks.Most()-1).Sub(block).Div(s.blocks.Most())
		epilogue := s.allocate()
		registers := tmaProducerRegisters
		if s.usesCpAsync() {
			registers = cpAsyncProducerRegisters
		}
		g.WarpSpecialize(registers, s.produce, func(consumer index.Expr) { s.consume(epilogue, consumer) })
	})
}

// addStages fills the room that is left where TMA brings only the live rows of a tile, up to so many stages.
func (k *gemm) addStages(p Problem, most int) {
	c := &k.config
	if c.convertsWeights {
		return
	}
	stageBytes := 0
	for _, o := range k.operands {
		stageBytes += o.buffer.WGMMAStageBytes(o.bufferConfig(c.stages))
	}
	c.stages = max(c.stages, min(p.roomForStages()/stageBytes, most))
}

// usesCpAsync reports whether some operand is beyond TMA, as a convolution's im2col view is. All the producer's threads
// then copy it.
func (s *specialized) usesCpAsync() bool { return s.gemm.buffers().ThreadsCopy() }

func (s *specialized) pingPong() bool { return s.gemm.config.specialization == tunable.PingPong }

// allocate lays out shared memory: the stages, the epilogues' staging areas and the mbarriers.
func (s *specialized) allocate() *epilogue {
	k, g, consumers := s.gemm, s.gemm.g, s.gemm.config.consumers
	for _, o := range k.operands {
		o.allocate(k.config.stages)
		if o.buffer.UsesTMA() && o.side == tile.B {
			o.buffer.Multicast = g.Kernel.Cluster
		}
	}
	k.findShifts()
	e := k.newEpilogue(stagingArea{
		offset: g.Kernel.SharedBytes, bytes: consumersStagingBytes / consumers, copies: consumers,
		mostSubtiles: k.mma.C.Regs() / k.atom.C.Regs(),
	})

	readers := consumers * g.Chip.WarpGroupWaves
	if s.pingPong() {
		s.turn, readers = g.MBarriers("turn", consumers, g.Chip.WarpGroupWaves), g.Chip.WarpGroupWaves
	}
	k.pipe = pipeline.New(g, k.config.stages, k.config.stages, k.buffers())
	k.pipe.Specialize(readers)
	return e
}

// moveToTile turns to the workgroup's i-th output tile.
func (s *specialized) moveToTile(i index.Expr) {
	k, g := s.gemm, s.gemm.g
	// The minimum changes nothing at run time. It tells the index simplifier the number's range.
	number := i.Mul(s.blocks.Most()).Add(s.block).Min(k.tileCount().Plus(-1).Max(index.Zero))
	k.moveToTile(g.NameIndex("tile", number))
}

func (s *specialized) produce() {
	k, g := s.gemm, s.gemm.g
	activeThreads := g.Chip.WaveSize
	if s.usesCpAsync() {
		activeThreads = g.Kernel.Threads
	}
	g.Comment("Producer: fill each stage as soon as it is empty.")
	g.If(index.Below(g.Kernel.Thread, activeThreads), func() {
		g.DynamicLoop("work", s.tiles, func(i index.Expr) {
			s.moveToTile(i)
			firstStep := i.Mul(k.kSteps().Int())
			g.Loop("k_tile", k.kSteps().Int(), func(kTile index.Expr) {
				step := g.NameIndex("step", firstStep.Add(kTile))
				k.pipe.Acquire(step)
				k.fetch(step, kTile)
				k.pipe.Commit(step)
			})
		})
		if s.usesCpAsync() || k.config.multicast {
			g.Comment("Producer tail: stay until every copy has landed, and no other workgroup will arrive here.")
			g.Loop("stage", k.config.stages, func(stage index.Expr) {
				k.pipe.Acquire(s.tiles.Mul(k.kSteps().Int()).Add(stage))
			})
		}
	})
}

// consume runs one consumer. Cooperative consumers each take a part of every tile. Ping-pong consumers each take every
// other tile.
func (s *specialized) consume(e *epilogue, consumer index.Expr) {
	k, g, consumers := s.gemm, s.gemm.g, s.gemm.config.consumers
	tiles, firstRow := s.tiles, consumer.Mul(k.mma.C.Shape()[tile.A])
	if s.pingPong() {
		tiles, firstRow = s.tiles.Sub(consumer).Plus(consumers-1).Div(consumers), index.Const(0)
	}
	g.DynamicLoop("work", tiles, func(i index.Expr) {
		if s.pingPong() {
			// The parity lets consumer 0 start at once, and makes consumer 1 wait for it.
			g.Emit(&kernel.MBarrierWait{
				MBarrier: kernel.Ref{Mem: s.turn, Index: consumer}, Phase: i.Add(consumer).Plus(1).Mod(2),
			})
			i = i.Mul(consumers).Add(consumer)
		}
		mainloop := s.mainloop
		s.moveToTile(i)
		if k.config.promotes {
			mainloop = s.promotingMainloop
		} else if k.config.convertsWeights {
			mainloop = s.convertingMainloop
		}
		accumulators := mainloop(g.NameIndex("first_step", i.Mul(k.kSteps().Int())), firstRow, consumer)
		k.corner[k.config.wgmmaMode()] = k.corner[k.config.wgmmaMode()].Add(firstRow)
		k.consumerRow = firstRow
		e.run(accumulators, consumer)
	})
}

// mainloop multiplies one output tile. One wgmma batch stays in flight, so each step releases the previous step's
// stage.
func (s *specialized) mainloop(firstStep, firstRow, consumer index.Expr) (accumulators []tile.Tile) {
	k, g := s.gemm, s.gemm.g
	for _, n := range k.nodes {
		g.Origin = n.Origin
		accumulators = append(accumulators, g.Declare("acc", n.Type, k.accumulatorLayout()))
	}
	g.Loop("k_tile", k.kSteps().Int(), func(kTile index.Expr) {
		step := g.NameIndex("step", firstStep.Add(kTile))
		k.pipe.Wait(step)
		k.startWGMMA(k.mma, step, firstRow, k.halo.allTaps(), accumulators, kTile)
		g.Emit(&kernel.WGMMAWait{Pending: 1})
		s.releasePrevious(step, kTile)
	})
	s.passTurn(consumer)
	g.Emit(&kernel.WGMMAWait{Registers: tile.Registers(accumulators...)})
	k.pipe.Release(firstStep.Plus(k.kSteps().Int() - 1))
	return accumulators
}

func (s *specialized) releasePrevious(step, kTile index.Expr) {
	k := s.gemm
	previous := step.Plus(k.config.stages - 1) // in the stage of step - 1, and never negative
	k.g.If(index.AtMost(index.One, kTile), func() { k.pipe.Release(previous) })
}

// promotingMainloop is [specialized.mainloop] with each step's sums promoted.
func (s *specialized) promotingMainloop(firstStep, firstRow, consumer index.Expr) []tile.Tile {
	k, g := s.gemm, s.gemm.g
	accumulators := k.zeroAccumulators()
	g.Loop("k_tile", k.kSteps().Int(), func(kTile index.Expr) {
		step := g.NameIndex("step", firstStep.Add(kTile))
		k.pipe.Wait(step)
		k.multiplyAndPromote(step, kTile, firstRow, accumulators, func() { k.pipe.Release(step) })
	})
	s.passTurn(consumer)
	return accumulators
}

// passTurn lets the other ping-pong consumer start its mainloop.
func (s *specialized) passTurn(consumer index.Expr) {
	if g := s.gemm.g; s.pingPong() {
		other := kernel.Ref{Mem: s.turn, Index: consumer.Plus(1).Mod(usualConsumers)}
		g.If(index.Below(g.Lane(), 1), func() { g.Emit(&kernel.MBarrierArrive{MBarrier: other}) })
	}
}
