package gemm

import (
	"hipdnn/internal/backend/tile"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// After a step's barrier, the matrix cores idle until its first fragments have been read. On AMD a ping-pong hides
// that. On NVIDIA's chips, as in CUTLASS's multistage mainloop, each K block's fragments are read before the block
// before it is multiplied, so the barrier lies before a step's last block.

// suitsReadingAhead reports whether a step has two K blocks, and a thread the registers for both.
func (p Problem) suitsReadingAhead(c config, t traits) bool {
	for side := range t.copyRegisters {
		if !p.isIm2col(side) { // the addresses of its copies differ by constants
			t.copyRegisters[side] = 0
		}
	}
	return p.chip.Dialect == target.NVIDIA && !c.wgmma && !c.promotes && !p.atom.IsFMA() && t.async &&
		p.halo.taps() == 1 && c.tileK >= 2*c.fragmentK && p.readOrder(c, t) == interleaved
}

// runReadingAhead runs all steps in that order. The last ones fetch the last tile again, and so need no loop of their
// own.
func (k *gemm) runReadingAhead(steps index.Expr, lookahead int, accumulators []tile.Tile) {
	g, blocks := k.g, k.config.tileK/k.mma.K
	read := func(step index.Expr, block int) []tile.Tile { return k.loadFragments(step, 0, block) } // it has one tap
	multiply := func(fragments []tile.Tile) {
		for i, b := range fragments[1:] {
			g.MMA(k.mma, accumulators[i], [2]tile.Tile{fragments[0], b})
		}
	}
	lastTile := k.kSteps().Plus(-1).Max(index.Zero)
	k.pipe.Wait(index.Zero)
	carried := read(index.Zero, 0)
	g.DynamicLoop("k_tile", steps, func(step index.Expr) {
		fragments := carried
		for block := 1; block < blocks; block++ {
			next := read(step, block)
			multiply(fragments)
			fragments = next
			if ahead := step.Plus(lookahead); block == 1 {
				k.fetch(ahead, ahead.Min(lastTile))
			}
		}
		k.pipe.Wait(step.Plus(1))
		next := read(step.Plus(1), 0)
		multiply(fragments)
		for i, to := range carried {
			g.Each(to.Layout, func(e tile.Element) { g.Assign(to.At(e), tile.Read(next[i].At(e))) })
		}
	})
	k.pipe.WaitOwnCopies()
}
