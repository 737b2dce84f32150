package gemm

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// wgmma can take its A from registers. So a GEMM with narrow weights computes its transpose, as Machete and CUTLASS's
// mixed-input GEMM do. The weights' codes reach shared memory as they are, and each consumer converts its rows of those
// on their way into its registers. The activations are the instruction's B.

// convertingOptions lists the tile configs for that.
func (p Problem) convertingOptions(t traits) (all []tunable.Option) {
	for _, rows := range []int{32, 64, 96, 128, 160, 192, 224, 256} {
		if rows*t.gemms <= mostTileSide {
			all = append(all, tunable.Option{
				M: rows, N: t.gemms * consumers * p.wgmmaRows(), K: p.wgmmaK(), Waves: consumers * p.chip.WarpGroupWaves,
				Stages: mostStages, Specialization: tunable.Cooperative,
			})
		}
		if rows >= p.M() {
			break
		}
	}
	return all
}

// convertingConfig takes only the rows and the stages from an option.
func (p Problem) convertingConfig(o tunable.Option, t traits) config {
	const shortRows = 128 // beside which a step is long enough to read half a cache line of each row of codes
	c := config{
		tile:  layout.Coord{min(o.M, mostTileSide/t.gemms), consumers * p.wgmmaRows()},
		tileK: p.wgmmaK(), fragmentK: p.atom.K, waves: layout.Coord{p.chip.WarpGroupWaves, 1},
		wgmma: true, convertsWeights: true, specialization: tunable.Cooperative,
	}
	if c.tile[modeM]*t.gemms <= shortRows {
		c.tileK *= 2
	}
	stageBytes := num.CeilPow2(c.tile[modeM])*p.rowBytes(tile.A, c.tileK) + t.gemms*c.tile[modeN]*c.tileK*p.storedBits()/8
	c.stages = min(p.roomForStages()/stageBytes, o.Stages)
	return c
}

// largestLoad returns the codes, if an evaluator has bound narrow weights.
func largestLoad(ev *emit.Evaluator) *emit.Term {
	return slices.MaxFunc(ev.Loads, func(a, b *emit.Term) int {
		return a.Node.Elements().Typical() - b.Node.Elements().Typical()
	})
}

// canStageCodes reports whether whole vectors of A and of each B's codes can bypass registers.
func (k *gemm) canStageCodes() bool {
	a := k.operands[0].buffer
	return a.Async && a.VectorWidth*a.Type.Size() == tile.VectorBytes &&
		!slices.ContainsFunc(k.nodes, func(n *ir.Node) bool { return k.probeCodes(n) == nil })
}

// probeCodes returns the load of a contraction's codes, or nil unless that gives whole vectors along K.
func (k *gemm) probeCodes(n *ir.Node) *emit.Term {
	ev, _ := k.probeRun(n, tile.B, 2*tile.VectorBytes)
	if len(ev.Loads) == 0 {
		return nil
	}
	codes := largestLoad(ev)
	load, bits := codes.Node, codes.Node.Type.Bits()
	if len(ev.Terms[load]) > 1 || load.Type == tensor.Bool || bits != 4 && bits != 8 ||
		codes.Access.Width(kAxis)*bits < 8*tile.VectorBytes {
		return nil
	}
	return codes
}

// stageCodes replaces each B by the bytes of its codes.
func (k *gemm) stageCodes() {
	for i, n := range k.nodes {
		perByte := 8 / k.probeCodes(n).Node.Type.Bits()
		k.operands[1+i] = k.newByteOperand(n, tile.B, "codes", perByte, func(ev *emit.Evaluator, _ *emit.Term) *emit.Term {
			return largestLoad(ev)
		})
	}
}

// weights is one B in a consumer's registers. What it needs beside its codes, such as scales, comes straight from global
// memory, a step ahead.
type weights struct {
	operand     *operand
	ev          *emit.Evaluator
	term, codes *emit.Term
	layout      layout.Layout
}

// convertingMainloop is [specialized.mainloop] for narrow weights. While one consumer converts, the other multiplies.
func (s *specialized) convertingMainloop(firstStep, firstRow, _ index.Expr) (accumulators []tile.Tile) {
	k, g, steps := s.gemm, s.gemm.g, s.gemm.kSteps().Int()
	anyTile := index.Var("any_k_tile", max(steps, 2))
	var all []weights
	for i, n := range k.nodes {
		g.Origin = n.Origin
		accumulators = append(accumulators, g.Declare("acc", n.Type, k.accumulatorLayout()))
		all = append(all, k.newWeights(i, firstRow, anyTile))
	}
	loadScales := func(kTile index.Expr) {
		for _, w := range all {
			w.ev.Substitute(anyTile, kTile)
			w.ev.Reload()
		}
	}
	loadScales(index.Zero)
	g.Loop("k_tile", steps, func(kTile index.Expr) {
		step := g.NameIndex("step", firstStep.Add(kTile))
		k.pipe.Wait(step)
		var converted []tile.Tile
		for _, w := range all {
			w.ev.Substitute(anyTile, kTile)
			converted = append(converted, w.convert(step, firstRow))
		}
		g.Emit(&kernel.WGMMAFence{Registers: tile.Registers(slices.Concat(converted, accumulators)...)})
		g.LoopOverK(k.mma, k.config.tileK, func(kBlock index.Expr) {
			activations := k.operands[0].buffer.WGMMASource(kAxis, step, layout.Point{index.Zero, kBlock.Mul(k.mma.K)})
			for i, sums := range accumulators {
				g.WGMMA(k.mma, sums, [2]tile.WGMMASource{k.mma.RegisterOperand(converted[i], kBlock), activations},
					index.AtMost(index.One, kTile.Add(kBlock)))
			}
		})
		g.Emit(&kernel.WGMMACommit{})
		loadScales(g.NameIndex("next_k_tile", kTile.Plus(1).Min(index.Const(steps-1))))
		g.Emit(&kernel.WGMMAWait{Registers: tile.Registers(slices.Concat(converted, accumulators)...)})
		k.pipe.Release(step)
	})
	return accumulators
}

func (k *gemm) newWeights(gemm int, firstRow, kTile index.Expr) weights {
	w := weights{operand: k.operands[1+gemm], layout: k.mma.OperandUpTo(tile.A, k.config.tileK)}
	w.ev = k.g.NewEvaluator(w.layout.Shape())
	at, guard := k.point(offsets{
		modeN: firstRow.Add(w.ev.Vars[emit.Rows]), modeK: kTile.Mul(k.config.tileK).Add(w.ev.Vars[kAxis]),
	})
	w.term = w.ev.Bind(k.nodes[gemm].Args[tile.B], at, guard)
	// A row beyond the matrix may hold anything, since its sums are not stored.
	w.term.Guard = slices.DeleteFunc(slices.Clone(guard), func(b index.Bound) bool { return !b.Expr.Uses(w.ev.Vars[kAxis]) })
	w.codes = largestLoad(w.ev)
	w.ev.Loads = slices.DeleteFunc(w.ev.Loads, func(load *emit.Term) bool { return load == w.codes })
	w.ev.MarkMainloop()
	w.ev.Allocate(w.layout)
	return w
}

// convert returns a consumer's rows of a step's weights, as wgmma's A.
func (w weights) convert(step, firstRow index.Expr) tile.Tile {
	k, b := w.operand.gemm, w.operand.buffer
	w.codes.Tile = k.g.GatherPairs("codes", w.codes.Node.Type, w.layout, func(place layout.Point) kernel.Ref {
		place[emit.Rows] = place[emit.Rows].Add(firstRow)
		return b.Ref(place, step)
	})
	return w.ev.MMAOperand("weights", w.term, k.atom.TypeB, w.layout)
}
