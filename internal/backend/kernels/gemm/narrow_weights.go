package gemm

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// wgmma can take its A from registers. So a GEMM with narrow weights computes its transpose, as Machete and CUTLASS's
// mixed-input GEMM do. The weights' codes reach shared memory as they are, and each consumer converts its rows of those
// on their way into its registers. The activations are the instruction's B.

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
		codesOf := func(ev *emit.Evaluator, _ *emit.Term) *emit.Term { return largestLoad(ev) }
		k.operands[1+i] = k.newByteOperand(n, tile.B, "codes", perByte, codesOf)
	}
}

// stepHalves is into how many parts a consumer cuts a step. It converts one while wgmma multiplies the other.
const stepHalves = 2

// weights is one B's half of a step, in a consumer's registers. What it needs beside its codes, such as scales, comes
// straight from global memory, a step ahead.
type weights struct {
	operand     *operand
	corner      layout.Point // in the step's tile
	ev          *emit.Evaluator
	term, codes *emit.Term
	converted   tile.Tile
}

// convertingMainloop is [specialized.mainloop] for narrow weights.
func (s *specialized) convertingMainloop(firstStep, firstRow, _ index.Expr) (accumulators []tile.Tile) {
	k, g, steps := s.gemm, s.gemm.g, s.gemm.kSteps().Int()
	anyTile := index.Var("any_k_tile", max(steps, 2))
	var halves [stepHalves][]weights
	for i, n := range k.nodes {
		g.Origin = n.Origin
		accumulators = append(accumulators, g.Declare("acc", n.Type, k.accumulatorLayout()))
		for half := range halves {
			w := k.newWeights(i, layout.Point{firstRow, index.Const(half * k.config.tileK / stepHalves)}, anyTile)
			w.ev.Substitute(anyTile, index.Zero)
			w.ev.Reload()
			halves[half] = append(halves[half], w)
		}
	}
	g.Loop("k_tile", steps, func(kTile index.Expr) {
		step := g.NameIndex("step", firstStep.Add(kTile))
		k.pipe.Wait(step)
		for half, all := range halves {
			for _, w := range all {
				w.ev.Substitute(anyTile, kTile)
				w.convert(step)
				w.ev.Substitute(anyTile, g.NameIndex("next_k_tile", kTile.Plus(1).Min(index.Const(steps-1))))
				w.ev.Reload()
			}
			k.multiplyConverted(all, step, accumulators, kTile.Plus(half))
			g.Emit(&kernel.WGMMAWait{Pending: 1, Registers: convertedOf(halves[1-half])})
			if half == 0 {
				s.releasePrevious(step, kTile)
			}
		}
	})
	g.Emit(&kernel.WGMMAWait{Registers: slices.Concat(convertedOf(halves[1]), tile.Registers(accumulators...))})
	k.pipe.Release(firstStep.Plus(steps - 1))
	return accumulators
}

func convertedOf(all []weights) (registers []*kernel.Memory) {
	for _, w := range all {
		registers = append(registers, w.converted.Regs)
	}
	return registers
}

func (k *gemm) newWeights(gemm int, corner layout.Point, kTile index.Expr) weights {
	l := k.mma.OperandUpTo(tile.A, k.config.tileK/stepHalves)
	w := weights{operand: k.operands[1+gemm], corner: corner, ev: k.g.NewEvaluator(l.Shape())}
	place := corner.Add(w.ev.Vars)
	at, guard := k.point(offsets{modeN: place[emit.Rows], modeK: kTile.Mul(k.config.tileK).Add(place[kAxis])})
	w.term = w.ev.Bind(k.nodes[gemm].Args[tile.B], at, guard)
	// A row beyond the matrix may hold anything, since its sums are not stored.
	w.term.Guard = slices.DeleteFunc(slices.Clone(guard), func(b index.Bound) bool {
		return !b.Expr.Uses(w.ev.Vars[kAxis])
	})
	w.codes = largestLoad(w.ev)
	w.ev.Loads = slices.DeleteFunc(w.ev.Loads, func(load *emit.Term) bool { return load == w.codes })
	w.ev.MarkMainloop()
	w.ev.Allocate(l)
	w.converted = k.g.Fill("weights", k.atom.TypeB, l, 0)
	return w
}

// convert makes wgmma's A from the codes in a step's stage.
func (w weights) convert(step index.Expr) {
	g, l, kind := w.operand.gemm.g, w.converted.Layout, w.converted.Regs.Type
	corner := layout.Point{w.corner[emit.Rows], w.corner[kAxis].Div(w.operand.kPerColumn)}
	w.codes.Tile = g.GatherPairs("codes", w.codes.Node.Type, l, func(place layout.Point) kernel.Ref {
		return w.operand.buffer.Ref(corner.Add(place), step)
	})
	g.CopyPairs(w.converted, w.ev.MMAOperand("converted", w.term, kind, l))
}

// multiplyConverted is [gemm.startWGMMA] for half a step, after so many others.
func (k *gemm) multiplyConverted(all []weights, step index.Expr, accumulators []tile.Tile, halvesDone index.Expr) {
	g := k.g
	g.Emit(&kernel.WGMMAFence{Registers: slices.Concat(convertedOf(all), tile.Registers(accumulators...))})
	g.LoopOverK(k.mma, k.config.tileK/stepHalves, func(kBlock index.Expr) {
		for i, w := range all {
			corner := layout.Point{index.Zero, w.corner[kAxis].Add(kBlock.Mul(k.mma.K))}
			sources := [2]tile.WGMMASource{
				k.mma.RegisterOperand(w.converted, kBlock), k.operands[0].buffer.WGMMASource(kAxis, step, corner),
			}
			g.WGMMA(k.mma, accumulators[i], sources, index.AtMost(index.One, halvesDone.Add(kBlock)))
		}
	})
	g.Emit(&kernel.WGMMACommit{})
}
