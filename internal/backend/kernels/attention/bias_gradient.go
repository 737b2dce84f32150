package attention

import (
	"fmt"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor/index"
)

// EmitBiasGradient builds the kernel of a function whose anchor is an ir.OpScoreSum. Each workgroup takes one tile of a
// function of the scores, and sums it over the axes along which the bias is broadcast.
func EmitBiasGradient(g *emit.Generator) {
	s, n, zero := newScores(g), g.Anchors[0], index.Const(0)
	g.Kernel.Summary = fmt.Sprintf("Sums %v matrices of %v x %v scores, in a batch of %v.",
		s.space.Size(modeSummed), s.space.Size(rows), s.space.Size(columns), s.space.Size(modeBatch))
	g.Kernel.MinWavesPerSIMD = s.minWavesPerSIMD()
	grid := append([]index.Dim{s.space.Size(modeBatch)}, s.space.Tiles(s.tile())...)
	g.Grid(index.Product(grid), s.threads(), func(block index.Expr) {
		digits := index.Unflatten(block, grid)
		batch, rowTile, kvTile := digits[0], digits[1], digits[2]
		s.corner[rows], s.corner[modeBatch] = rowTile.Mul(s.config.M), batch
		s.allocateStreams(nil)
		sum := g.Fill("acc", n.Type, s.mma.C, 0)
		function, _ := ir.Mask(n.Args[0], 0)
		g.DynamicLoop("matrix", s.space.Size(modeSummed), func(matrix index.Expr) {
			s.corner[modeSummed] = matrix
			g.Barrier()
			s.loadResidents(0)
			s.fetch(zero, kvTile, nil)
			s.pipe.Commit(zero)
			s.pipe.Wait(zero)
			term := s.compute([]*ir.Node{function}, nil, scoreTile{step: zero, number: kvTile}).tiles[0]
			g.Each(s.mma.C, func(e tile.Element) { g.Accumulate(sum, e, ir.OpAdd, tile.Read(term.At(e))) })
		})

		g.Results[n], s.corner[modeSummed] = sum, emit.Unused
		ev := g.NewEvaluator(s.tile())
		at, guard := s.point(ev.Vars[rows], kvTile.Mul(s.config.N).Add(ev.Vars[columns]))
		ev.Store(s.mma.C, g.Stores, ir.Reshaped(num.Pick(at, n.Kept()), n.Remaining(), n.Dims), guard)
	})
}
