package gemm

import (
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/tensor"
)

// IsFasterInPlanes reports whether a product of floats takes longer than it does to copy each operand to planes of
// bfloat16, and to multiply so many pairs of those.
func (p Problem) IsFasterInPlanes(products int) bool {
	const (
		copiedBytes = 13 // for each element: it is read and its planes are written, below the memory's peak rate
		leastSide   = 16
	)
	chip, a, b := p.chip, p.node.Args[tile.A], p.node.Args[tile.B]
	padsWithZeros := func(x *ir.Node) bool { return x.Op != ir.OpView || x.Value == 0 && !x.HasTables() }
	if a.Type != tensor.F32 || b.Type != tensor.F32 || p.node.Type != tensor.F32 || p.atom == chip.TF32 ||
		chip.HalfFLOPs < 2*products*floatFLOPs || !padsWithZeros(a) || !padsWithZeros(b) ||
		min(p.M(), p.N()) < leastSide {
		return false
	}
	elements := 0
	for _, x := range p.node.Args {
		if x.Op == ir.OpView {
			x = x.Args[0]
		}
		elements += x.Elements().Typical()
	}
	inPlanes, t := p.inPlanes(products), p.plainTraits()
	planeTraits := traits{
		gemms: 1, async: true, anyAsync: true, canSpecialize: p.hasFixedSteps(), epilogueCost: stagingCost,
	}
	if p.model(t) == nil || inPlanes.model(planeTraits) == nil {
		return false
	}
	_, plain := p.fastestForm(t, p.mostSplits())
	_, split := inPlanes.fastestForm(planeTraits, inPlanes.mostSplits())
	return 2*launchCycles+p.memoryCycles(float64(elements*copiedBytes))+split.cycles < plain.cycles
}

// inPlanes returns, for the cost models, a problem like the one that the planes will pose.
func (p Problem) inPlanes(products int) Problem {
	node := *p.node
	node.Run = PromotedRun(tensor.BF16)
	p.node, p.atom = &node, p.chip.AtomFor(tensor.BF16, tensor.BF16, tensor.F32)
	p.typical[modeK] *= products
	for side, x := range node.Args {
		p.gathered[side] = p.im2col[side] && !p.suitsIm2colTMA(x)
	}
	return p
}
