package pipeline

import (
	"hipdnn/ir/kernel"
	"hipdnn/tensor/index"
)

// A Phase reads fragments from the LDS, and returns the matrix instructions that follow, in one or more runs.
type Phase func(step index.Expr) (multiply []func())

// RunPingPong is [Pipeline.Run] for AMD's workgroups with two waves on each SIMD, and a lookahead of 1. It follows the
// eight-wave ping-pong of Hu et al., "HipKittens", 2025.
//
// A step alternates between moving data and multiplying, with a barrier after each. The second half of the waves runs
// one barrier behind the first, so on each SIMD one wave multiplies, at a raised priority, while the other moves data:
//
//	first half:   fetch, read | multiply    | read     | multiply | commit   | multiply |
//	second half:              | fetch, read | multiply | read     | multiply | commit   | multiply
//
// The last phase must give two runs, between which the next tile is committed. By then both halves have read all of the
// current tile, and both will have committed before either reads the next. So one stage is enough.
func (p *Pipeline) RunPingPong(loop Loop, steps index.Expr, phases []Phase) {
	g := p.g
	barrier := func() { g.BetweenSchedBarriers(func() { g.Emit(&kernel.PhaseBarrier{}) }) }
	half := g.Wave().Div(g.Waves() / 2)

	p.WaitAll()
	g.If(index.Below(half.Plus(-1), 1), barrier)
	g.DynamicLoop(loop.Name, steps, func(step index.Expr) {
		loop.Fetch(step.Plus(1))
		for _, phase := range phases {
			for i, multiply := range phase(step) {
				if i > 0 {
					p.Commit(step.Plus(1))
					if p.streams.ThreadsCopy() {
						g.Emit(&kernel.AsyncWait{})
					}
				}
				barrier()
				g.Emit(&kernel.SetPriority{Level: 1})
				multiply()
				g.Emit(&kernel.SetPriority{})
				barrier()
			}
		}
	})
	g.If(index.Below(half, 1), barrier)
}
