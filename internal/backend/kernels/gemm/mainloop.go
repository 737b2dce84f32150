package gemm

import (
	"slices"

	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// mainloop runs the software-pipelined loop over K, in which every wave both loads and multiplies. It returns each
// GEMM's accumulators.
func (k *gemm) mainloop() (accumulators []tile.Tile) {
	g, steps := k.g, k.kSteps()
	for _, o := range k.streams() {
		o.allocate(min(k.config.stages, steps.Most()))
	}
	lookahead := min(k.config.lookahead(g.Chip), steps.Most())
	k.pipe = pipeline.New(g, k.config.stages, lookahead, k.buffers())
	k.pipe.InitBarriers()
	accumulators = k.zeroAccumulators()
	loop := pipeline.Loop{
		Name:    "k_tile",
		Fetch:   func(step index.Expr) { k.fetch(step, step) },
		Consume: func(step index.Expr, prefetch func()) { k.consume(step, accumulators, prefetch) },
	}

	g.Comment("Prologue: fill the first stages of the pipeline.")
	k.pipe.Prologue(loop)
	if steps.Most() > lookahead {
		g.Comment("Mainloop: multiply one stage while a later one is loaded.")
	}
	steadySteps := k.nonzeroSteps(steps).Plus(-lookahead).Max(index.Const(0))
	switch isLong := steps.Most() > lookahead; {
	case k.config.reads == acrossSteps && isLong:
		k.runReadingAhead(k.nonzeroSteps(steps), lookahead, accumulators)
		return accumulators
	case k.config.pingPong && isLong:
		k.pipe.RunPingPong(loop, steadySteps, k.phases(accumulators))
	default:
		k.pipe.Run(loop, steadySteps)
	}

	g.Comment("Drain the pipeline.")
	k.pipe.WaitAll()
	k.drain(steadySteps, lookahead, accumulators)
	if k.config.wgmma {
		g.Emit(&kernel.WGMMAWait{Registers: tile.Registers(accumulators...)})
	}
	return accumulators
}

// drain multiplies the tiles that were fetched last. A K of run-time length may have fewer. Threads fill the others
// with zeros, but TMA copies whatever follows in the tensor, such as the next split of K. Those are only waited for.
func (k *gemm) drain(first index.Expr, fetched int, accumulators []tile.Tile) {
	count := index.Const(fetched)
	if slices.ContainsFunc(k.buffers(), (*pipeline.Buffer).UsesTMA) {
		count = count.Min(k.kSteps())
	}
	k.g.DynamicLoop("k_tile", count, func(step index.Expr) { k.multiply(step.Add(first), accumulators) })
	if count.Least() < fetched {
		k.g.Loop("k_tile", fetched, func(step index.Expr) { k.buffers().WaitTMA(step.Add(first)) })
	}
}

func (k *gemm) zeroAccumulators() (accumulators []tile.Tile) {
	for _, n := range k.nodes {
		k.g.Origin = n.Origin
		accumulators = append(accumulators, k.g.Fill("acc", n.Type, k.mma.C, 0))
	}
	return accumulators
}

// fetch starts to load the K tiles with a number into the stage of a step. The two differ in a persistent kernel, whose
// steps count on from one output tile to the next.
func (k *gemm) fetch(step, kTile index.Expr) {
	k.pipe.Fetch(step, nil, func(b *pipeline.Buffer) pipeline.Locator {
		return k.streams()[slices.Index(k.buffers(), b)].locate(kTile.Mul(k.config.tileK))
	})
}

// consume is one step of the mainloop.
func (k *gemm) consume(step index.Expr, accumulators []tile.Tile, prefetch func()) {
	if k.config.wgmma && !k.config.promotes { // which is asynchronous, so it starts first
		k.multiply(step, accumulators)
		prefetch()
		k.pipe.Commit(step)
		k.g.Emit(&kernel.WGMMAWait{Pending: k.config.wgmmaInFlight})
		return
	}
	if k.config.promotes && !k.config.wgmma {
		k.multiplyAndScale(step, accumulators, prefetch)
		return
	}
	prefetch()
	if k.g.Chip.Dialect == target.NVIDIA && !k.buffers().AllAsync() { // or ptxas may load only at the step's end
		k.g.Emit(&kernel.WarpSync{})
	}
	k.g.BetweenSchedBarriers(func() { k.multiply(step, accumulators) })
	k.pinMMAs(accumulators)
}

// pinMMAs keeps AMD's compiler from sinking the matrix instructions past a branch, in which the loads are waited for.
func (k *gemm) pinMMAs(accumulators []tile.Tile) {
	if k.g.Chip.SchedBarrier && !k.atom.IsFMA() && slices.ContainsFunc(k.buffers(), (*pipeline.Buffer).HasIdleThreads) {
		k.g.PinMMAs(k.mma, accumulators)
	}
}

// phases cuts a step for the ping-pong, with one phase for each K block of each tap.
func (k *gemm) phases(accumulators []tile.Tile) (phases []pipeline.Phase) {
	blocks := k.config.tileK / k.mma.K
	for phase := range blocks * k.halo.taps() {
		runs := 1
		if phase == blocks*k.halo.taps()-1 {
			runs = 2
		}
		phases = append(phases, func(step index.Expr) (multiply []func()) {
			fragments := k.loadFragments(step, phase/blocks, phase%blocks)
			for run := range runs {
				multiply = append(multiply, func() {
					for i, b := range fragments[1:] {
						k.g.MMAColumns(k.mma, accumulators[i], [2]tile.Tile{fragments[0], b}, run, runs)
					}
					k.pinMMAs(accumulators)
				})
			}
			return multiply
		})
	}
	return phases
}

// loadFragments reads one K block of a step into registers: A's, and then each B's for a tap.
func (k *gemm) loadFragments(step index.Expr, tap, block int) []tile.Tile {
	firstRow, operands := k.operandsOfTap(tap)
	fragments := []tile.Tile{k.operands[0].loadFragment(step, firstRow, index.Const(block))}
	for _, o := range operands {
		fragments = append(fragments, o.loadFragment(step, index.Zero, index.Const(block)))
	}
	return fragments
}

// multiply adds the product of a step's K tiles to the accumulators. With wgmma it only starts to.
func (k *gemm) multiply(step index.Expr, accumulators []tile.Tile) {
	if k.config.wgmma {
		k.buffers().WaitTMA(step)
	}
	switch {
	case k.config.wgmma && k.config.promotes:
		k.multiplyAndPromote(step, step, index.Zero, accumulators, func() {})
	case k.config.wgmma:
		k.startWGMMA(k.mma, step, index.Zero, k.halo.allTaps(), accumulators, index.One)
	case k.config.promotes:
		k.multiplyAndScale(step, accumulators, func() {})
	default:
		k.multiplyFragments(step, accumulators)
	}
}

// multiplyFragments is [gemm.multiply] for instructions that take both operands from registers.
func (k *gemm) multiplyFragments(step index.Expr, accumulators []tile.Tile) {
	for tap := range k.halo.taps() {
		firstRow, operands := k.operandsOfTap(tap)
		k.g.LoopOverK(k.mma, k.config.tileK, func(kBlock index.Expr) {
			a := k.operands[0].loadFragment(step, firstRow, kBlock)
			for i, b := range operands {
				k.g.MMA(k.mma, accumulators[i], [2]tile.Tile{a, b.loadFragment(step, index.Zero, kBlock)})
			}
			if k.config.reads == blockByBlock {
				k.g.SchedBarrier()
			}
		})
	}
	if k.config.reads == interleaved {
		reads, blocks := 0, k.halo.taps()*k.config.tileK/k.mma.K
		for _, o := range withScales(k.operands[:1+len(k.nodes)]) {
			reads += o.buffer.ReadInstructions(o.read())
		}
		k.g.Interleave(reads, blocks*reads, blocks*k.mma.Instructions()*len(k.nodes))
		k.g.SchedBarrier()
	}
}

// startWGMMA starts to multiply a step's K tiles for some taps, from a row of wgmma's A on. Where stepsDone is 0, the
// first instruction overwrites the accumulators, so they need no zeroing.
func (k *gemm) startWGMMA(
	mma tile.TiledMMA, step, firstRow index.Expr, taps []int, accumulators []tile.Tile, stepsDone index.Expr,
) {
	g, first := k.g, k.config.wgmmaMode() // the side that is wgmma's A
	g.Emit(&kernel.WGMMAFence{Registers: tile.Registers(accumulators...)})
	for tapsDone, tap := range taps {
		tapRow, operands := k.operandsOfTap(tap)
		g.LoopOverK(k.mma, k.config.tileK, func(kBlock index.Expr) {
			firstK := kBlock.Mul(k.config.fragmentK)
			accumulate := index.AtMost(index.One, stepsDone.Add(kBlock).Plus(tapsDone))
			rows := [2]index.Expr{tile.A: tapRow, tile.B: index.Zero}
			rows[first] = rows[first].Add(firstRow)
			for i, b := range operands {
				var sources [2]tile.WGMMASource
				for side, o := range []*operand{k.operands[0], b} {
					corner := layout.Point{rows[side], firstK}
					sources[num.Bit(side != first)] = o.buffer.WGMMASource(kAxis, step, corner)
				}
				g.WGMMA(mma, accumulators[i], sources, accumulate)
			}
		})
	}
	g.Emit(&kernel.WGMMACommit{})
}

// nonzeroSteps returns the number of steps after which every operand is zero. In the weight gradient of a grouped
// matmul, K is a group's rows, and a table gives their number at run time.
func (k *gemm) nonzeroSteps(steps index.Dim) index.Expr {
	count := steps
	if !k.nodes[0].Args[0].HasTables() {
		return count
	}
	position := index.Var("position", k.space.Size(modeK))
	for _, bound := range k.operands[0].nonzeroBounds(position) {
		// Look for a bound of the form 0 <= last - position, which all operands share.
		last := bound.Expr.Add(position)
		lacksBound := func(o *operand) bool { return !slices.Contains(o.nonzeroBounds(position), bound) }
		if bound.Expr.Uses(position) && !last.Uses(position) && !slices.ContainsFunc(k.operands, lacksBound) {
			count = count.Min(last.Div(k.config.tileK).Plus(1))
		}
	}
	return count
}
