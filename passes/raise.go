package passes

import (
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/target"
	"hipdnn/tensor"
)

// spelt is attention as a graph of primitives spells it: output = softmax(function(product)) x values.
type spelt struct {
	product, scores, peak, total, output *ir.Node
	function                             map[*ir.Node]bool // the nodes from the product to the scores
}

// raise finds such attention, and turns it into the operations that keep the scores out of memory.
func raise(m *ir.Module, chip *target.Chip) {
	f, users := m.Funcs[0], map[*ir.Node][]*ir.Node{}
	for _, n := range f.Nodes {
		for _, a := range n.Args {
			users[a] = append(users[a], n)
		}
	}
	found, taken := map[*ir.Node]*spelt{}, map[*ir.Node]bool{}
	for _, n := range f.Nodes {
		if s := match(n); s != nil && !taken[s.product] && s.private(users) {
			found[n], taken[n] = s, true
		}
	}
	if len(found) == 0 {
		return
	}
	now := map[*ir.Node]*ir.Node{}
	rewrite(f, func(out *ir.Func, old, n *ir.Node) *ir.Node {
		if now[old] = out.Add(n); found[old] != nil {
			now[old] = found[old].build(out, now)
		}
		return now[old]
	})
	simplify(m, chip)
}

// unrounded looks through the roundings that a compiler may leave out.
func unrounded(n *ir.Node) *ir.Node {
	for n.Op == ir.OpMayRound {
		n = n.Args[0]
	}
	return n
}

// rowResult returns what a view hands to each element of a row, or nil.
func rowResult(n *ir.Node) *ir.Node {
	if n.Op != ir.OpView || len(n.Valid) > 0 || !slices.Equal(n.Args[0].Dims, ir.RowDims(n.Dims)) || !slices.Equal(n.Map, ir.Broadcasted(ir.Coords(n.Dims), n.Args[0].Dims)) {
		return nil
	}
	return unrounded(n.Args[0])
}

func reducesRows(n *ir.Node, combine ir.Op, x *ir.Node) bool {
	return n != nil && n.Op == ir.OpReduce && n.Combine == combine && unrounded(n.Args[0]) == x && slices.Equal(n.Axes, []int{len(x.Dims) - 1})
}

// softmax matches exp(scores - peak) divided by its total, or multiplied by the reciprocal.
func (s *spelt) softmax(p *ir.Node) bool {
	if p.Op != ir.OpDiv && p.Op != ir.OpMul {
		return false
	}
	weights := unrounded(p.Args[0])
	if s.total = rowResult(p.Args[1]); p.Op == ir.OpMul {
		if s.total == nil || s.total.Op != ir.OpDiv || s.total.Args[0].Op != ir.OpConst || s.total.Args[0].Value != 1 {
			return false
		}
		s.total = unrounded(s.total.Args[1])
	}
	return reducesRows(s.total, ir.OpAdd, weights) && s.exponentials(weights)
}

// exponentials matches exp(scores - peak).
func (s *spelt) exponentials(weights *ir.Node) bool {
	if weights.Op != ir.OpExp || unrounded(weights.Args[0]).Op != ir.OpSub {
		return false
	}
	shifted := unrounded(weights.Args[0])
	s.scores, s.peak = unrounded(shifted.Args[0]), rowResult(shifted.Args[1])
	return reducesRows(s.peak, ir.OpMax, s.scores)
}

// isMatMul reports whether n sums in f32 over its last loop, and has rows that only A has before columns that only B has.
func isMatMul(n *ir.Node) bool {
	if n.Op != ir.OpContract || n.Type != tensor.F32 || n.Args[0].Type.Size() < 2 {
		return false
	}
	loops, k := n.Loops(), len(n.Args[0].Dims)-1
	return k >= 2 && len(n.Dims) >= 2 && slices.Equal(n.Axes, []int{k}) && n.Args[0].Dims[k-1] == 1 && n.Args[1].Dims[k-2] == 1 &&
		slices.Equal(n.Dims[len(n.Dims)-2:], loops[k-2:k])
}

func match(n *ir.Node) *spelt {
	if !isMatMul(n) || n.Args[0].Op != ir.OpView || n.Dims[len(n.Dims)-1] > ir.MaxHead {
		return nil
	}
	view, s := n.Args[0], &spelt{output: n, function: map[*ir.Node]bool{}}
	p := view.Args[0]
	if len(view.Valid) > 0 || view.Elements() != p.Elements() || !slices.Equal(ir.RowDims(p.Dims), ir.RowDims(n.Dims)) ||
		!slices.Equal(view.Map, ir.Reshaped(ir.Coords(view.Dims), view.Dims, p.Dims)) {
		return nil
	}
	if p.Op == ir.OpCast && p.Args[0].Type == tensor.F32 {
		p = p.Args[0]
	}
	if !s.softmax(unrounded(p)) || !s.findProduct() {
		return nil
	}
	return s
}

// findProduct looks for the one product that the scores follow from by a short function.
func (s *spelt) findProduct() bool {
	const longest = 48
	seen := map[*ir.Node]bool{}
	var visit func(n *ir.Node) bool
	visit = func(n *ir.Node) bool {
		if seen[n] || len(seen) > longest {
			return s.function[n]
		}
		if seen[n] = true; s.product == nil && isMatMul(n) && n.Loops()[n.Axes[0]] <= ir.MaxHead {
			s.product, s.function[n] = n, true
		}
		for i := 0; n.Op.IsElementwise() && n.Op != ir.OpMaterialise && i < len(n.Args); i++ {
			s.function[n] = visit(n.Args[i]) || s.function[n]
		}
		return s.function[n]
	}
	return visit(s.scores) && len(seen) <= longest
}

// private reports whether nothing but the output needs the scores or the weights. Otherwise they reach memory anyway.
func (s *spelt) private(users map[*ir.Node][]*ir.Node) bool {
	seen := map[*ir.Node]bool{s.output: true}
	var leads func(n *ir.Node) bool
	leads = func(n *ir.Node) bool {
		if seen[n] {
			return true
		}
		seen[n] = true
		return n.Op != ir.OpStore && (!n.Op.IsAnchor() || n == s.product || n == s.peak || n == s.total) &&
			!slices.ContainsFunc(users[n], func(user *ir.Node) bool { return !leads(user) })
	}
	return leads(s.product)
}

// operand returns one side of a matrix product over the scores' dims and a head. The keys are its N for 0, and its K for 1.
func (s *spelt) operand(f *ir.Func, n *ir.Node, side int, kind tensor.Type, keys int) *ir.Node {
	x, loops, rank := n.Args[side], n.Loops(), len(s.scores.Dims)
	k := len(loops) - 1
	at := func(dims []int) []index.Expr {
		c := ir.Coords(dims)
		point := append(ir.Reshaped(c[:rank-1], s.scores.Dims[:rank-1], loops[:k-1]), c[rank], c[rank])
		point[k-1+keys] = c[rank-1]
		return ir.Broadcasted(point, x.Dims)
	}
	dims := append(slices.Clone(s.scores.Dims), loops[k-keys])
	whole := at(dims)
	for axis, v := range ir.Coords(dims)[:rank] {
		if !slices.ContainsFunc(whole, func(e index.Expr) bool { return e.Uses(v) }) {
			dims[axis] = 1
		}
	}
	return f.Cast(f.View(x, dims, at(dims)), kind)
}

func (s *spelt) build(f *ir.Func, now map[*ir.Node]*ir.Node) *ir.Node {
	product, output := now[s.product], now[s.output]
	kind := product.Args[0].Type
	if kind != output.Args[1].Type {
		kind = tensor.F32
	}
	copies := map[*ir.Node]*ir.Node{s.product: f.Scores(s.operand(f, product, 0, kind, 0), s.operand(f, product, 1, kind, 0))}
	var again func(n *ir.Node) *ir.Node
	again = func(n *ir.Node) *ir.Node {
		if !s.function[n] {
			return now[n]
		} else if copies[n] == nil {
			copies[n] = f.Add(withArgs(n, again))
		}
		return copies[n]
	}
	attention := f.Attention(asMask(f, again(s.scores)), s.operand(f, output, 1, kind, 1), f.Const(tensor.F32, s.scores.Dims, 1), output.Dims)
	attention.Value, attention.Name = math.NaN(), output.Name
	return attention
}

// asMask turns a choice between scores and -Inf by comparing indices, as in a causal mask, into a view that lets tiles be skipped.
func asMask(f *ir.Func, x *ir.Node) *ir.Node {
	if x.Op != ir.OpSelect {
		return x
	}
	test := x.Args[0]
	hidden := slices.IndexFunc(x.Args[1:], func(a *ir.Node) bool { return a.Op == ir.OpConst && math.IsInf(a.Value, -1) })
	if hidden < 0 || test.Op != ir.OpLt && test.Op != ir.OpLe || test.Args[0].Op != ir.OpIndex || test.Args[1].Op != ir.OpIndex {
		return x
	}
	lesser, greater := test.Args[0].Map[0].Plus(map[ir.Op]int{ir.OpLt: 1}[test.Op]), test.Args[1].Map[0]
	if hidden == 0 {
		lesser, greater = greater.Plus(1), lesser
	}
	mask := f.View(x.Args[2-hidden], x.Dims, ir.Coords(x.Dims))
	mask.Valid, mask.Value = index.AtMost(lesser, greater), math.Inf(-1)
	return mask
}
