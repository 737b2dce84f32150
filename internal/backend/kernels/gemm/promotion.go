package gemm

import (
	"cmp"
	"maps"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// wgmma rounds its sums toward zero, and for 8-bit floats keeps only 14 bits of them. Where that would show, each K
// tile is summed from zero, and then added to the accumulators by ordinary additions. The DeepSeek-V3 report calls this
// promotion. A contraction asks for it with [ir.Node.Run]. On every chip, that addition also applies block scales.

// ScaledRun is the shortest block whose scales are applied so.
const ScaledRun = 128

// PromotedRun returns the terms of a K tile, for operands of a type.
func PromotedRun(operand tensor.Type) int { return wgmmaLineBytes / operand.Size() }

func (p Problem) promotes() bool { return p.node.Run > 0 && p.usesWGMMA() || p.hasBlockScales() }

func (p Problem) hasBlockScales() bool { return len(p.node.BlockScales()) > 0 }

// promotion adds the sums of one K tile to one GEMM's accumulators.
type promotion struct {
	g      *emit.Generator
	ev     *emit.Evaluator
	scales []*emit.Term
}

// newPromotions starts to load each GEMM's block scales, for a K tile and for the rows of a layout from one on.
func (k *gemm) newPromotions(l layout.Layout, kTile, firstRow index.Expr) (all []promotion) {
	for _, n := range k.nodes {
		p := promotion{g: k.g, ev: k.g.NewEvaluator(l.Shape())}
		place := offsets{
			modeM: firstRow.Add(p.ev.Vars[modeM]), modeN: p.ev.Vars[modeN], modeK: kTile.Mul(k.config.tileK),
		}
		for _, scale := range n.BlockScales() {
			own := maps.Clone(place)
			for _, mode := range []int{modeM, modeN} {
				if index.Product(num.Pick(scale.Dims, k.space.Modes[mode])) == index.One {
					delete(own, mode)
				}
			}
			at, guard := k.point(own)
			p.scales = append(p.scales, p.ev.Bind(scale, ir.Broadcasted(at, scale.Dims), guard))
		}
		p.ev.MarkMainloop()
		p.ev.Load(l, false)
		all = append(all, p)
	}
	return all
}

// add takes so many registers of the sums, whose accumulators start at a register.
func (p promotion) add(accumulators tile.Tile, first int, sums tile.Tile, registers int) {
	kind := sums.Regs.Type
	p.ev.ForEach(nil, func(e *emit.Element) {
		from := sums.At(e.At)
		p.g.If(index.Below(from.Index, registers), func() {
			factors := []*kernel.Value{}
			for _, scale := range p.scales {
				factors = append(factors, e.Value(scale))
			}
			// The product of the scales comes first, since many elements share it.
			factors = append(factors, tile.Read(from))
			term := factors[0]
			for _, factor := range factors[1:] {
				term = tile.Apply(ir.OpMul, kind, term, factor)
			}
			total := kernel.Ref{Mem: accumulators.Regs, Index: from.Index.Plus(first)}
			p.g.Assign(total, tile.Apply(ir.OpAdd, kind, tile.Read(total), term))
		})
	})
}

// mostPromotedColumns leaves registers for one more row of atoms.
const mostPromotedColumns = 128

// multiplyAndPromote adds the product of a step's K tiles to the accumulators, from a row of A on, and waits for it.
// Another warp group has the tensor cores while this one adds. It calls release once the stage has been read.
func (k *gemm) multiplyAndPromote(step, kTile, firstRow index.Expr, accumulators []tile.Tile, release func()) {
	g, rows := k.g, k.mma.AtomRows()
	shape := k.mma.C.Shape()
	shape[modeM] /= rows
	oneRow := tile.NewTiledMMA(g.Chip, k.atom, shape, [2]int{g.Waves(), 1}, k.config.fragmentK)
	oneRow.LiveColumns = k.mma.LiveColumns
	for run := range rows * k.halo.taps() {
		row, tap := run%rows, run/rows
		promotions := k.newPromotions(oneRow.C, kTile, firstRow.Plus(row*shape[modeM]))
		var sums []tile.Tile
		for _, n := range k.nodes {
			sums = append(sums, g.Declare("sum", n.Type, oneRow.C))
		}
		k.startWGMMA(oneRow, step, firstRow.Plus(row*shape[modeM]), []int{tap}, sums, index.Const(0))
		g.Emit(&kernel.WGMMAWait{Registers: tile.Registers(sums...)})
		if run == rows*k.halo.taps()-1 {
			release()
		}
		live := oneRow.C.Regs() * cmp.Or(oneRow.LiveColumns, shape[modeN]) / shape[modeN]
		for i, p := range promotions {
			p.add(accumulators[i], row*oneRow.C.Regs(), sums[i], live)
		}
	}
}

// multiplyAndScale is [gemm.multiplyAndPromote] without wgmma. Loads return in order, so prefetch follows the scales'.
func (k *gemm) multiplyAndScale(step index.Expr, accumulators []tile.Tile, prefetch func()) {
	promotions := k.newPromotions(k.mma.C, step, index.Zero)
	prefetch()
	sums := k.zeroAccumulators()
	k.g.BetweenSchedBarriers(func() { k.multiplyFragments(step, sums) })
	for i, p := range promotions {
		p.add(accumulators[i], 0, sums[i], k.mma.C.Regs())
	}
}

// SuitsByteWGMMA reports whether wgmma has these 8-bit operands, they lie in whole vectors along K, and B is too
// large for the time of a launch to hide its reading.
func (p Problem) SuitsByteWGMMA() bool {
	return min(p.N(), p.K()) >= 2*baseTile && !p.SuitsGEMV() && p.atom.TypeA.IsFloat() &&
		p.atom.TypeA == p.node.Args[tile.A].Type && p.atom.TypeB == p.node.Args[tile.B].Type &&
		p.liesAlongK(tile.A) && p.liesAlongK(tile.B)
}
