package passes

import (
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// attentionPattern is attention as a graph of primitives spells it: pv = softmax(f(qk)) · V.
type attentionPattern struct {
	qk, pv         *ir.Node // the two contractions
	scores         *ir.Node // f(qk)
	rowMax, rowSum *ir.Node
	fromQK         map[*ir.Node]bool // the nodes of f that depend on qk
}

// matchAttention finds such attention, and turns it into the operations that keep the scores out of memory.
func matchAttention(m *ir.Module, chip *target.Chip) {
	f, users := m.Funcs[0], map[*ir.Node][]*ir.Node{}
	for _, n := range f.Nodes {
		for _, arg := range n.Args {
			users[arg] = append(users[arg], n)
		}
	}
	found := map[*ir.Node]*attentionPattern{}
	for _, n := range f.Nodes {
		// One attention's result cannot also be the scores of the next.
		if p := matchPV(n); p != nil && found[p.qk] == nil && p.hasNoOtherUsers(users) {
			found[n] = p
		}
	}
	if len(found) == 0 {
		return
	}
	copies := map[*ir.Node]*ir.Node{}
	rewrite(f, func(out *ir.Func, old, n *ir.Node) *ir.Node {
		copies[old] = out.Add(n)
		if p := found[old]; p != nil {
			copies[old] = p.build(out, copies)
		}
		return copies[old]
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

// rowBroadcast returns what a view hands to each element of a row. For any other node it returns nil.
func rowBroadcast(n *ir.Node) *ir.Node {
	if n.Op != ir.OpView || len(n.Valid) > 0 {
		return nil
	}
	x := n.Args[0]
	if !slices.Equal(x.Dims, ir.RowDims(n.Dims)) || !slices.Equal(n.Map, ir.Broadcasted(ir.Coords(n.Dims), x.Dims)) {
		return nil
	}
	return unrounded(x)
}

// reducesRows reports whether n, which may be nil, reduces the last axis of x.
func reducesRows(n *ir.Node, combine ir.Op, x *ir.Node) bool {
	return n != nil && n.Op == ir.OpReduce && n.Combine == combine && unrounded(n.Args[0]) == x &&
		slices.Equal(n.Axes, []int{len(x.Dims) - 1})
}

// matchShiftedExp matches exp(scores - max(scores)), or returns nil.
func matchShiftedExp(n *ir.Node) (scores, rowMax *ir.Node) {
	if n.Op != ir.OpExp || unrounded(n.Args[0]).Op != ir.OpSub {
		return nil, nil
	}
	shifted := unrounded(n.Args[0])
	scores, rowMax = unrounded(shifted.Args[0]), rowBroadcast(shifted.Args[1])
	if !reducesRows(rowMax, ir.OpMax, scores) {
		return nil, nil
	}
	return scores, rowMax
}

// matchSoftmax matches such exponentials divided by their row sum, or multiplied by its reciprocal.
func (p *attentionPattern) matchSoftmax(n *ir.Node) bool {
	if n.Op != ir.OpDiv && n.Op != ir.OpMul {
		return false
	}
	exponentials := unrounded(n.Args[0])
	p.rowSum = rowBroadcast(n.Args[1])
	if n.Op == ir.OpMul {
		inverse := p.rowSum
		if inverse == nil || inverse.Op != ir.OpDiv || inverse.Args[0].Op != ir.OpConst || inverse.Args[0].Value != 1 {
			return false
		}
		p.rowSum = unrounded(inverse.Args[1])
	}
	p.scores, p.rowMax = matchShiftedExp(exponentials)
	return p.scores != nil && reducesRows(p.rowSum, ir.OpAdd, exponentials)
}

// isMatMul reports whether a node is a contraction of 16 bits or more in f32, with the loops [batch..., M, N, K].
func isMatMul(n *ir.Node) bool {
	if n.Op != ir.OpContract || n.Type != tensor.F32 || n.Args[0].Type.Size() < 2 {
		return false
	}
	loops := n.Loops()
	axisM, axisN, axisK := len(loops)-3, len(loops)-2, len(loops)-1
	return axisM >= 0 && len(n.Dims) >= 2 && slices.Equal(n.Axes, []int{axisK}) &&
		n.Args[tile.A].Dims[axisN] == index.One && n.Args[tile.B].Dims[axisM] == index.One &&
		slices.Equal(n.Dims[len(n.Dims)-2:], loops[axisM:axisK])
}

func isHeadDim(d index.Dim) bool { return d.IsConst() && d.Int() <= ir.MaxHead }

// matchPV returns the pattern that ends in a node, or nil.
func matchPV(n *ir.Node) *attentionPattern {
	if !isMatMul(n) || n.Args[tile.A].Op != ir.OpView || !isHeadDim(n.LastDim()) {
		return nil
	}
	view := n.Args[tile.A]
	probabilities := view.Args[0]
	isReshape := len(view.Valid) == 0 && view.Elements() == probabilities.Elements() &&
		slices.Equal(view.Map, ir.Reshaped(ir.Coords(view.Dims), view.Dims, probabilities.Dims))
	if !isReshape || !slices.Equal(ir.RowDims(probabilities.Dims), ir.RowDims(n.Dims)) {
		return nil
	}
	if probabilities.LastDim().Least() == 0 { // the sum over no keys is 0, where the fused kernel would divide 0 by 0
		return nil
	}
	if probabilities.Op == ir.OpCast && probabilities.Args[0].Type == tensor.F32 {
		probabilities = probabilities.Args[0]
	}
	p := &attentionPattern{pv: n, fromQK: map[*ir.Node]bool{}}
	if !p.matchSoftmax(unrounded(probabilities)) || !p.findQK() {
		return nil
	}
	return p
}

// findQK looks for the one GEMM that the scores follow from, by a short elementwise function.
func (p *attentionPattern) findQK() bool {
	const mostNodes = 48
	seen := map[*ir.Node]bool{}
	var visit func(n *ir.Node)
	visit = func(n *ir.Node) {
		if seen[n] || len(seen) > mostNodes {
			return
		}
		seen[n] = true
		if p.qk == nil && isMatMul(n) && isHeadDim(n.Loops()[n.Axes[0]]) {
			p.qk, p.fromQK[n] = n, true
		}
		if !n.Op.IsElementwise() || n.Op == ir.OpMaterialise {
			return
		}
		for _, arg := range n.Args {
			visit(arg)
			p.fromQK[n] = p.fromQK[n] || p.fromQK[arg]
		}
	}
	visit(p.scores)
	return p.fromQK[p.scores] && len(seen) <= mostNodes
}

// hasNoOtherUsers reports whether only the PV GEMM needs the scores or the probabilities. Otherwise they reach memory
// anyway.
func (p *attentionPattern) hasNoOtherUsers(users map[*ir.Node][]*ir.Node) bool {
	seen := map[*ir.Node]bool{p.pv: true}
	var escapes func(n *ir.Node) bool
	escapes = func(n *ir.Node) bool {
		if seen[n] {
			return false
		}
		seen[n] = true
		isOtherAnchor := n.Op.IsAnchor() && n != p.qk && n != p.rowMax && n != p.rowSum
		return n.Op == ir.OpStore || isOtherAnchor || slices.ContainsFunc(users[n], escapes)
	}
	return !escapes(p.qk)
}

// operand returns one side of a GEMM as attention takes it: with the scores' dims, 1 where it is broadcast, and then
// the head dimension. The keys are the N of the QK GEMM, and the K of the PV GEMM.
func (p *attentionPattern) operand(
	f *ir.Func, gemm *ir.Node, side int, operandType tensor.Type, keysAreK bool,
) *ir.Node {
	x, loops, rank := gemm.Args[side], gemm.Loops(), len(p.scores.Dims)
	axisN, axisK := len(loops)-2, len(loops)-1
	keyAxis, headAxis := axisN, axisK
	if keysAreK {
		keyAxis, headAxis = axisK, axisN
	}
	source := func(dims []index.Dim) []index.Expr {
		coords := ir.Coords(dims)
		point := make([]index.Expr, len(loops))
		copy(point, ir.Reshaped(coords[:rank-1], p.scores.Dims[:rank-1], loops[:axisN]))
		point[keyAxis], point[headAxis] = coords[rank-1], coords[rank]
		return ir.Broadcasted(point, x.Dims)
	}
	dims := append(slices.Clone(p.scores.Dims), loops[headAxis])
	unbroadcast := source(dims)
	for axis, v := range ir.Coords(dims)[:rank] {
		if !slices.ContainsFunc(unbroadcast, func(e index.Expr) bool { return e.Uses(v) }) {
			dims[axis] = index.One
		}
	}
	return f.Cast(f.View(x, dims, source(dims)), operandType)
}

// build adds the fused attention to a function that has copies of all the pattern's nodes.
func (p *attentionPattern) build(f *ir.Func, copies map[*ir.Node]*ir.Node) *ir.Node {
	qk, pv := copies[p.qk], copies[p.pv]
	operandType := qk.Args[tile.A].Type
	if operandType != pv.Args[tile.B].Type {
		operandType = tensor.F32
	}
	queries, keys := p.operand(f, qk, tile.A, operandType, false), p.operand(f, qk, tile.B, operandType, false)
	onScores := map[*ir.Node]*ir.Node{p.qk: f.Scores(queries, keys)}
	var rebuild func(n *ir.Node) *ir.Node
	rebuild = func(n *ir.Node) *ir.Node {
		if !p.fromQK[n] {
			return copies[n]
		}
		if onScores[n] == nil {
			onScores[n] = f.Add(n.WithArgs(rebuild))
		}
		return onScores[n]
	}
	scores := selectToMask(f, rebuild(p.scores))
	values := p.operand(f, pv, tile.B, operandType, true)
	attention := f.Attention(scores, values, f.Const(tensor.F32, p.scores.Dims, 1), pv.Dims)
	// The softmax of a wholly masked row is 0/0.
	attention.Value, attention.Name = math.NaN(), pv.Name
	return attention
}

// selectToMask takes a choice between scores and -Inf by comparing indices, as in a causal mask. It turns that into a
// view with a guard, from which the kernel can tell which tiles to skip.
func selectToMask(f *ir.Func, x *ir.Node) *ir.Node {
	if x.Op != ir.OpSelect {
		return x
	}
	condition, ifTrue, ifFalse := x.Args[0], x.Args[1], x.Args[2]
	isHidden := func(n *ir.Node) bool { return n.Op == ir.OpConst && math.IsInf(n.Value, -1) }
	comparesIndices := (condition.Op == ir.OpLt || condition.Op == ir.OpLe) &&
		condition.Args[0].Op == ir.OpIndex && condition.Args[1].Op == ir.OpIndex
	if !comparesIndices || !isHidden(ifTrue) && !isHidden(ifFalse) {
		return x
	}
	lesser, greater := condition.Args[0].Map[0], condition.Args[1].Map[0]
	if condition.Op == ir.OpLt {
		lesser = lesser.Plus(1)
	}
	scores, visible := ifTrue, index.AtMost(lesser, greater)
	if isHidden(ifTrue) {
		scores, visible = ifFalse, index.AtMost(greater.Plus(1), lesser)
	}
	mask := f.View(scores, x.Dims, ir.Coords(x.Dims))
	mask.Valid, mask.Value = visible, math.Inf(-1)
	return mask
}
