package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// sinkViews moves into a store the reshapes and transposes that lie between it and an anchor, by inverting their index
// maps. The anchor's kernel can then write the output itself, as when a projection's result is split into heads.
func sinkViews(m *ir.Module, _ *target.Chip) {
	followsAnchor := map[*ir.Node]bool{}
	rewrite(m.Funcs[0], func(f *ir.Func, _, n *ir.Node) *ir.Node {
		followsAnchor[n] = n.Op.IsAnchor() || slices.ContainsFunc(n.Args, func(a *ir.Node) bool {
			return followsAnchor[a]
		})
		if n.Op != ir.OpStore || !followsAnchor[n.Args[0]] || n.Buffer.Ragged != nil {
			return f.Add(n)
		}
		// Casts between the views are applied again, to what lies behind the last view.
		var casts []*ir.Node
		source, castsPassed := n.Args[0], 0
		for x := source; ; x = x.Args[0] {
			if at := inverse(x); at != nil {
				_, valid := n.Follow(at)
				n.Map, n.Valid, n.Dims = []index.Expr{n.Address(at)}, valid, x.Args[0].Dims
				source, castsPassed = x.Args[0], len(casts)
			} else if x.Op == ir.OpCast || x.Op == ir.OpMayRound {
				casts = append(casts, x)
			} else {
				break
			}
		}
		for _, cast := range slices.Backward(casts[:castsPassed]) {
			source = f.Add(cast.WithArgs(func(*ir.Node) *ir.Node { return source }))
			source.Dims = n.Dims
		}
		n.Args[0] = source
		return f.Add(n)
	})
}
