package passes

import (
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/ir"
	"hipdnn/target"
)

// extendEpilogues moves the elementwise work that follows a transpose or a reshape of an anchor's result before that
// view, where it joins the anchor's kernel:
//
//	transpose(y) + residual  becomes  transpose(y + inverse transpose(residual))
//
// Otherwise each user would compute the sum again, and in a network of such blocks, all the sums before it.
func extendEpilogues(m *ir.Module, chip *target.Chip) {
	f, changed := m.Funcs[0], false
	strides, users, waitsFor := locality.Of(f), usersOf(f), latestAnchors(f)
	// inAnchor holds the new nodes that an anchor's kernel computes, each with that anchor's position.
	inAnchor := map[*ir.Node]int{}
	rewrite(f, func(out *ir.Func, old, n *ir.Node) *ir.Node {
		if n.Op == ir.OpContract || n.Op == ir.OpReduce || n.Op == ir.OpAttention {
			inAnchor[n] = len(out.Nodes) + 1
		}
		if !n.Op.IsElementwise() || n.Op == ir.OpMaterialise {
			return out.Add(n)
		}
		latest := 0
		for i, arg := range n.Args {
			if anchorBehind(arg, inAnchor) > anchorBehind(n.Args[latest], inAnchor) {
				latest = i
			}
		}
		view := n.Args[latest]
		// Another user would need the view's argument in memory too, unless this node is only that value's rounding.
		staysBehind := func(user *ir.Node) bool {
			return user != old && user.Op != ir.OpStore && (!user.Op.IsElementwise() || waitsFor[user] != waitsFor[old])
		}
		addsAStore := n.Op != ir.OpCast && n.Op != ir.OpMayRound &&
			slices.ContainsFunc(users[old.Args[latest]], staysBehind)
		if view.Op != ir.OpView || inAnchor[view.Args[0]] == 0 || addsAStore ||
			!sharesFastestAxis(old, old.Args[latest], strides) || inverse(view) == nil {
			inAnchor[n] = inAnchor[view]
			return out.Add(n)
		}
		source, at := view.Args[0], inverse(view)
		before := out.Add(n.WithArgs(func(arg *ir.Node) *ir.Node {
			if arg == view {
				return source
			}
			return out.View(arg, source.Dims, at)
		}))
		before.Dims, inAnchor[before], changed = source.Dims, inAnchor[source], true
		after := out.View(before, view.Dims, view.Map)
		after.Name = n.Name
		return after
	})
	if changed {
		sinkViews(m, chip)
		simplify(m, chip)
	}
}

// anchorBehind returns the position of the anchor whose kernel computes a value, or what that is a view of, or else 0.
func anchorBehind(x *ir.Node, inAnchor map[*ir.Node]int) int {
	if x.Op == ir.OpView {
		x = x.Args[0]
	}
	return inAnchor[x]
}

// sharesFastestAxis reports whether all large arguments of a node are contiguous along the same axis as one of them.
func sharesFastestAxis(n, one *ir.Node, strides locality.Table) bool {
	return !slices.ContainsFunc(n.Args, func(arg *ir.Node) bool {
		return strides[arg].Elements >= n.Elements().Typical() && strides.FastestAxis(arg) != strides.FastestAxis(one)
	})
}
