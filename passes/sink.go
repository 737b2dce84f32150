package passes

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/target"
)

// sink makes a store do the reshaping and transposing that lie between it and a reduction or contraction, whose
// kernel can then write the output itself.
func sink(m *ir.Module, _ *target.Chip) {
	anchored := map[*ir.Node]bool{}
	rewrite(m.Funcs[0], func(f *ir.Func, _, n *ir.Node) *ir.Node {
		anchored[n] = n.Op.IsAnchor() || slices.ContainsFunc(n.Args, func(a *ir.Node) bool { return anchored[a] })
		if n.Op != ir.OpStore || !anchored[n] || len(n.Args) > 1 || len(n.Valid) > 0 {
			return f.Add(n)
		}
		var unary []*ir.Node
		source, sunk := n.Args[0], 0
		for x := source; ; x = x.Args[0] {
			if at := inverse(x); at != nil {
				n.Map, n.Dims = []index.Expr{n.Address(at)}, x.Args[0].Dims
				source, sunk = x.Args[0], len(unary)
			} else if x.Op == ir.OpCast || x.Op == ir.OpMayRound {
				unary = append(unary, x)
			} else {
				break
			}
		}
		for _, step := range slices.Backward(unary[:sunk]) {
			source = f.Add(withArgs(step, func(*ir.Node) *ir.Node { return source }))
			source.Dims = n.Dims
		}
		n.Args[0] = source
		return f.Add(n)
	})
}

// inverse returns where a view that reshapes or transposes puts each element of its argument, or else nil.
func inverse(n *ir.Node) []index.Expr {
	if n.Op != ir.OpView || len(n.Valid) > 0 || n.Elements() != n.Args[0].Elements() {
		return nil
	}
	from, own := n.Args[0].Dims, ir.Coords(n.Dims)
	if slices.Equal(n.Map, ir.Reshaped(own, n.Dims, from)) {
		return ir.Reshaped(ir.Coords(from), from, n.Dims)
	}
	axes := make([]int, len(own))
	for axis, v := range own {
		if axes[axis] = slices.Index(n.Map, v); axes[axis] < 0 || from[axes[axis]] != n.Dims[axis] {
			return nil
		}
	}
	return num.Pick(ir.Coords(from), axes)
}
