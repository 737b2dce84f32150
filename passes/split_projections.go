package passes

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// splitProjections lets work that reads slices of a GEMV's result become its epilogue, by slicing the weights instead.
// A merged projection of Q, K and V so becomes three GEMVs, which horizontal fusion gives one launch again.
//
// A rotary embedding reads two columns for each result, one from each half of a head. Its halves are computed apart, by
// two GEMVs that share a kernel:
//
//	low, high = x·W[first halves], x·W[second halves]
//	y[first halves], y[second halves] = low·cos - high·sin, high·cos + low·sin
//
// An LSTM's cell reads four, one for each gate. If the product is small, they become reductions over the same rows, so
// that a step is one launch.
func splitProjections(m *ir.Module, chip *target.Chip) {
	f := m.Funcs[0]
	analysis, users := schedule.Analyse(f, chip), usersOf(f)
	splitOf := map[*ir.Node]*projection{} // by each value and store that it takes over
	for _, n := range f.Nodes {
		if n.Op != ir.OpContract || !index.AllConst(n.Loops()...) {
			continue
		}
		problem := analysis.GEMM(n)
		isGEMV, isSmall := problem.SuitsGEMV(), problem.SuitsReductions()
		if !isGEMV && !isSmall {
			continue
		}
		p := &projection{gemv: n, users: users, follows: map[*ir.Node]bool{}, pieces: map[*ir.Node][]piece{}}
		isTaken := func(exit *ir.Node) bool { return splitOf[exit] != nil }
		if !p.findExits() || slices.ContainsFunc(p.exits, isTaken) {
			continue
		}
		p.asReductions = isSmall && !p.cutIntoPieces(maxGEMMs)
		if p.asReductions && p.cutIntoPieces(mostGates) || isGEMV && p.cutIntoPieces(maxGEMMs) {
			for _, exit := range p.exits {
				splitOf[exit] = p
			}
		}
	}
	if len(splitOf) == 0 {
		return
	}
	values := map[*ir.Node]*ir.Node{}
	rewrite(f, func(out *ir.Func, old, n *ir.Node) *ir.Node {
		b := pieceBuilder{projection: splitOf[old], module: m, out: out, values: values}
		switch {
		case b.projection == nil:
			out.Add(n)
		case old.Op == ir.OpStore:
			n = b.stores(old, n)
		default:
			n = b.value(old, analysis.Locality[old].Strides)
		}
		values[old] = n
		return n
	})
	simplify(m, chip)
}

const mostGates = 4

// projection is a GEMV, with the elementwise work and the views that follow from it.
type projection struct {
	gemv    *ir.Node
	users   map[*ir.Node][]*ir.Node
	follows map[*ir.Node]bool
	// exits are where that work ends: the stores, and the values that other kernels read.
	exits  []*ir.Node
	pieces map[*ir.Node][]piece // of each exit
	// asReductions says that the pieces of the product are computed without the matrix cores.
	asReductions bool
}

// piece is a part of a value: for each coordinate of some dims, the value's own.
type piece struct {
	dims []index.Dim
	at   []index.Expr
}

func (p piece) equal(other piece) bool {
	return slices.Equal(p.dims, other.dims) && slices.Equal(p.at, other.at)
}

// findExits reports whether the GEMV's result is used only through views, and something is computed or stored from
// those.
func (p *projection) findExits() (gains bool) {
	const mostNodes = 96
	behindView := map[*ir.Node]bool{}
	p.follows[p.gemv] = true
	for pending := []*ir.Node{p.gemv}; len(pending) > 0; pending = pending[1:] {
		n := pending[0]
		for _, user := range p.users[n] {
			isView := user.Op == ir.OpView && !user.HasTables() && !user.IsSplitView()
			switch {
			case isView || user.Op.IsElementwise() && user.Op != ir.OpMaterialise:
				if !p.follows[user] {
					p.follows[user], behindView[user] = true, isView || behindView[n]
					pending = append(pending, user)
				}
			case !behindView[n] || len(p.follows) > mostNodes || !canEndAt(n, user):
				return false
			case user.Op == ir.OpStore:
				p.exits, gains = append(p.exits, user), true
			case behindView[behindViews(n)]:
				exit := behindViews(n)
				p.exits, gains = union(p.exits, []*ir.Node{exit}), gains || behindRounding(exit).Op != ir.OpView
			default:
				p.exits = union(p.exits, []*ir.Node{n})
			}
		}
	}
	return gains
}

func behindRounding(x *ir.Node) *ir.Node {
	for x.Op == ir.OpCast || x.Op == ir.OpMayRound {
		x = x.Args[0]
	}
	return x
}

// canEndAt reports whether a user takes a value that it could also read from memory, and not as scores or as a table.
func canEndAt(n, user *ir.Node) bool {
	switch user.Op {
	case ir.OpStore:
		return !slices.Contains(user.Args[1:], n)
	case ir.OpAttention, ir.OpScoreMatMul, ir.OpScoreSum:
		return slices.Index(user.Args, n) == 1
	}
	return true
}

// cutIntoPieces reports whether each exit, or each half of it, can be the epilogue of up to so many products of its
// own, without any column being computed twice.
func (p *projection) cutIntoPieces(mostProducts int) bool {
	var all []piece
	for _, exit := range p.exits {
		if exit.Op == ir.OpStore && (exit.Buffer.Updated && len(exit.Map) == 0 || exit.Buffer.Ragged != nil) {
			return false
		}
		whole := piece{exit.Dims, ir.Coords(exit.Dims)}
		p.pieces[exit] = []piece{whole}
		read, possible := p.readBy(exit, whole)
		needsHalves := !possible || len(read) > 1 && mostProducts == maxGEMMs
		if needsHalves && exit.LastDim().MultipleOf(2) && exit.Type.Bits() >= 8 {
			p.pieces[exit] = halves(exit.Dims)
			read, possible = p.readBy(exit, p.pieces[exit]...)
		}
		if !possible || len(read) > mostProducts {
			return false
		}
		all = withPieces(all, read)
	}
	computed := 0
	for _, each := range all {
		computed += index.Product(each.dims).Int()
		if !p.isSeparable(each) {
			return false
		}
	}
	return computed <= p.gemv.Elements().Int()
}

func halves(dims []index.Dim) []piece {
	last := len(dims) - 1
	half := slices.Replace(slices.Clone(dims), last, last+1, dims[last].Div(2))
	second := ir.Coords(half)
	second[last] = second[last].Add(half[last])
	return []piece{{half, ir.Coords(half)}, {half, second}}
}

func withPieces(known, more []piece) []piece {
	for _, each := range more {
		if !slices.ContainsFunc(known, each.equal) {
			known = append(known, each)
		}
	}
	return known
}

// readBy returns the pieces of the GEMV's result that some pieces of an exit are computed from. It reports whether each
// is read whole, and not only where some guard holds.
func (p *projection) readBy(exit *ir.Node, pieces ...piece) (read []piece, possible bool) {
	seen := map[*ir.Node][]piece{}
	var visit func(n *ir.Node, part piece) bool
	visit = func(n *ir.Node, part piece) bool {
		if !p.follows[n] || slices.ContainsFunc(seen[n], part.equal) {
			return true
		}
		seen[n] = append(seen[n], part)
		if n.Op != ir.OpView {
			return n == p.gemv || !slices.ContainsFunc(n.Args, func(arg *ir.Node) bool { return !visit(arg, part) })
		}
		at, valid := n.Follow(part.at)
		return neverHolds(valid) || len(valid) == 0 && visit(n.Args[0], piece{part.dims, at})
	}
	if exit.Op == ir.OpStore {
		exit = exit.Args[0]
	}
	fails := func(part piece) bool { return !visit(exit, part) }
	possible = index.AllConst(exit.Dims...) && !slices.ContainsFunc(pieces, fails)
	return seen[p.gemv], possible
}

func neverHolds(g index.Guard) bool {
	return slices.ContainsFunc(g, func(b index.Bound) bool {
		return b.Expr.Most() < 0 || b.Expr.Least() >= b.Size.Most()
	})
}

// operandOf returns the dims and the map of the view of an operand that gives a piece of the GEMV's result. Its axes
// are the piece's, and then those of K.
func (p *projection) operandOf(part piece, x *ir.Node) (dims []index.Dim, at []index.Expr) {
	loops, kept := p.gemv.Loops(), p.gemv.Kept()
	dims = slices.Concat(part.dims, num.Pick(loops, p.gemv.Axes))
	coords, point := ir.Coords(dims), make([]index.Expr, len(loops))
	for i, e := range ir.Reshaped(part.at, p.gemv.Dims, num.Pick(loops, kept)) {
		point[kept[i]] = e
	}
	for i, axis := range p.gemv.Axes {
		point[axis] = coords[len(part.dims)+i]
	}
	at = ir.Broadcasted(point, x.Dims)
	for axis, v := range coords[:len(part.dims)] {
		if !slices.ContainsFunc(at, func(e index.Expr) bool { return e.Uses(v) }) {
			dims[axis] = index.One
		}
	}
	return dims, at
}

// isSeparable reports whether each axis of a piece runs along the rows or along the columns, and not along both.
func (p *projection) isSeparable(part piece) bool {
	a, _ := p.operandOf(part, p.gemv.Args[0])
	b, _ := p.operandOf(part, p.gemv.Args[1])
	for axis, length := range part.dims {
		if a[axis].Times(b[axis]) != length {
			return false
		}
	}
	return true
}
