package gemm

import (
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
)

// mainloop runs the software-pipelined loop over K, in which every wave both loads and multiplies. It returns each
// GEMM's accumulators. With three stages it is:
//
//	load 0; load 1
//	for s in 0..steps-3 { wait for s; start to load s+2; multiply s; finish loading s+2 }
//	wait for all; multiply the last two
//
// One barrier in each step is enough. It shows that stage s is full, and that all waves are done with the stage that
// step s+2 overwrites.
func (k *gemm) mainloop() (accumulators []tile.Tile) {
	g, steps := k.g, k.kSteps()
	stepsAhead := min(k.config.stages-1-k.config.wgmmaInFlight, steps)
	for _, o := range k.operands {
		o.allocate(min(k.config.stages, steps))
	}
	pipe := k.pipeline()
	pipe.InitBarriers()
	for _, n := range k.nodes {
		g.Origin = n.Origin
		accumulators = append(accumulators, g.Fill("acc", n.Type, k.mma.C, 0))
	}

	g.Comment("Prologue: fill the first stages of the pipeline.")
	g.Loop("k_tile", stepsAhead, func(step index.Expr) { k.fetch(step)() })
	if steps > stepsAhead {
		g.Comment("Mainloop: multiply one stage while a later one is loaded.")
	}
	steadySteps := k.nonzeroSteps(steps).Plus(-stepsAhead).Max(index.Const(0))
	g.DynamicLoop("k_tile", steadySteps, func(step index.Expr) {
		pipe.Wait(stepsAhead - 1)
		if k.config.wgmma { // which is asynchronous, so it starts first
			k.multiply(step, accumulators)
			k.fetch(step.Plus(stepsAhead))()
			g.Emit(&kernel.WGMMAWait{Pending: k.config.wgmmaInFlight})
			return
		}
		finishFetch := k.fetch(step.Plus(stepsAhead))
		g.BetweenSchedBarriers(func() { k.multiply(step, accumulators) })
		finishFetch()
	})

	g.Comment("Drain the pipeline.")
	pipe.Wait(0)
	g.Loop("k_tile", stepsAhead, func(step index.Expr) { k.multiply(step.Add(steadySteps), accumulators) })
	if k.config.wgmma {
		g.Emit(&kernel.WGMMAWait{Registers: tile.Registers(accumulators...)})
	}
	return accumulators
}

// fetch starts to load a step's K tiles. The function that it returns stores those that pass through registers.
func (k *gemm) fetch(step index.Expr) (finish func()) {
	var pending []func()
	for _, o := range k.operands {
		pending = append(pending, o.fetch(step, step))
	}
	k.pipeline().Commit()
	return func() {
		for _, store := range pending {
			store()
		}
	}
}

// multiply adds the product of a step's K tiles to the accumulators. With wgmma it only starts to.
func (k *gemm) multiply(step index.Expr, accumulators []tile.Tile) {
	if k.config.wgmma {
		k.pipeline().WaitTMA(step)
		k.startWGMMA(step, index.Const(0), accumulators, index.Const(1))
		return
	}
	k.g.LoopOverK(k.mma, k.config.tileK, func(kBlock index.Expr) {
		a := k.operands[0].loadFragment(step, kBlock)
		for i, b := range k.operands[1:] {
			k.g.MMA(k.mma, accumulators[i], [2]tile.Tile{a, b.loadFragment(step, kBlock)})
		}
	})
}

// startWGMMA starts to multiply a step's K tiles, from a row of A on. Where stepsDone is 0, the first instruction
// overwrites the accumulators, so they need no zeroing.
func (k *gemm) startWGMMA(step, firstRow index.Expr, accumulators []tile.Tile, stepsDone index.Expr) {
	g := k.g
	g.Emit(&kernel.WGMMAFence{Registers: tile.Registers(accumulators...)})
	g.LoopOverK(k.mma, k.config.tileK, func(kBlock index.Expr) {
		firstK := kBlock.Mul(k.config.fragmentK)
		accumulate := index.AtMost(index.Const(1), stepsDone.Add(kBlock))
		a := k.operands[0].buffer.WGMMASource(kAxis, step, layout.Point{firstRow, firstK})
		for i, o := range k.operands[1:] {
			b := o.buffer.WGMMASource(kAxis, step, layout.Point{index.Const(0), firstK})
			g.WGMMA(k.mma, accumulators[i], [2]tile.WGMMASource{a, b}, accumulate)
		}
	})
	g.Emit(&kernel.WGMMACommit{})
}

// nonzeroSteps returns the number of steps after which every operand is zero. In the weight gradient of a grouped
// matmul, K is a group's rows, and a table gives their number at run time.
func (k *gemm) nonzeroSteps(steps int) index.Expr {
	count := index.Const(steps)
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
