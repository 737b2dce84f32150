package passes

import (
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
)

// chooseByteAttention serves attention whose Q, K and V are 8-bit floats, which the lowering has widened. Q·Kᵀ goes
// back to the bytes where an instruction sums those exactly. What must stay wide is converted once beforehand, if many
// tiles read it. The weights keep their 16 bits, so that is V in any case.
func chooseByteAttention(m *ir.Module, chip *target.Chip) {
	const leastReads = 256 // of each key, by the queries
	whole := m.Funcs[0]
	isBackward := func(n *ir.Node) bool { return n.Op == ir.OpScoreMatMul || n.Op == ir.OpScoreSum }
	if chip.IsCPU() || !slices.ContainsFunc(whole.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpScores }) {
		return
	}
	strides, forwardOnly := locality.Of(whole), !slices.ContainsFunc(whole.Nodes, isBackward)
	rewrite(whole, func(f *ir.Func, old, n *ir.Node) *ir.Node {
		var scores int
		var operands []int
		switch {
		case n.Op == ir.OpScores && forwardOnly && multipliesAsBytes(old, strides, chip):
			for side, x := range n.Args {
				n.Args[side] = withSource(f, x, bytesBehind(x))
			}
		case n.Op == ir.OpScores:
			scores, operands = n.Elements().Typical(), []int{0, 1}
		case n.Op == ir.OpAttention:
			scores, operands = n.Args[0].Elements().Typical(), []int{1}
		}
		for _, side := range operands {
			x := n.Args[side]
			if bytes := bytesBehind(x); bytes != nil && !whole.IsFrugal() &&
				scores/leastReads >= bytes.Elements().Typical()/x.LastDim().Int() {
				source, _ := behind(old.Args[side])
				n.Args[side] = widened(f, withSource(f, x, bytes), strides.FastestAxis(source))
			}
		}
		return f.Add(n)
	})
}

// bytesBehind returns the 8-bit floats that an operand shows as bfloat16, or nil.
func bytesBehind(x *ir.Node) *ir.Node {
	source, _ := behind(x)
	if x.Type != tensor.BF16 || !widens(source) || !source.Args[0].Type.IsFloat() || source.Args[0].Type.Bits() != 8 {
		return nil
	}
	return source.Args[0]
}

// multipliesAsBytes leaves out wgmma, whose short sums the exponential would magnify.
func multipliesAsBytes(scores *ir.Node, strides locality.Table, chip *target.Chip) bool {
	const leastHead = 64
	q, k := bytesBehind(scores.Args[0]), bytesBehind(scores.Args[1])
	return q != nil && k != nil && q.Type == k.Type && chip.Atom(q.Type, tensor.F32).TypeA == q.Type &&
		chip.WarpGroupWaves == 0 && !slices.ContainsFunc(scores.Args, func(x *ir.Node) bool {
		return x.LastDim().Int() < leastHead || strides.FastestAxis(x) != len(x.Dims)-1
	})
}
