package passes

import (
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// factorScales takes out of a product of 8-bit operands the scales that are the same along K, as those of a tensor or
// of a row are. The matrix instruction then takes the bytes as they are, and the epilogue multiplies by the scales.
func factorScales(m *ir.Module, chip *target.Chip) {
	users, values := usersOf(m.Funcs[0]), map[*ir.Node]*ir.Node{}
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		values[old] = n
		if n.Op != ir.OpContract || n.Type != tensor.F32 {
			return f.Add(n)
		}
		a, b := findScaledBytes(old, tile.A, users), findScaledBytes(old, tile.B, users)
		if a == nil || b == nil || len(a.scales)+len(b.scales) == 0 ||
			!multipliesBytes(chip, a.node.Type, b.node.Type) {
			return f.Add(n)
		}
		for side, operand := range []*scaledBytes{a, b} {
			n.Args[side] = f.View(values[operand.node], n.Args[side].Dims, operand.at)
			n.Args[side].Valid = n.Args[side].Valid.And(operand.valid)
		}
		product := f.Add(n)
		for _, scale := range slices.Concat(a.scales, b.scales) {
			view := f.View(values[scale.node], n.Dims, atResult(old, scale))
			product = f.Apply(ir.OpMul, product, f.Cast(view, tensor.F32))
		}
		values[old] = product
		return product
	})
}

func multipliesBytes(chip *target.Chip, a, b tensor.Type) bool {
	return chip.AtomFor(a, b, tensor.F32).TypeA == a || chip.AtomFor(a, b, tensor.I32).TypeA == a
}

// placed is a node, as some views show it at the coordinates of a contraction's operand.
type placed struct {
	node  *ir.Node
	at    []index.Expr
	valid index.Guard
	dims  []index.Dim // of that operand
}

// scaledBytes is an operand that is 8-bit elements times some scales.
type scaledBytes struct {
	placed
	scales []placed
}

// findScaledBytes returns nil unless an operand is such, and the graph lets it go unrounded.
func findScaledBytes(n *ir.Node, side int, users map[*ir.Node][]*ir.Node) *scaledBytes {
	x := n.Args[side]
	s := &scaledBytes{placed: placed{node: x, at: ir.Coords(x.Dims), dims: x.Dims}}
	for s.node.Type.Bits() != 8 {
		x := s.node
		// Every user of a tensor that is rounded in memory must see the same values.
		mayBeRounded := x.Op == ir.OpMayRound && len(users[x]) == 1
		switch {
		case x.Op == ir.OpView && x.Value == 0 && !x.HasTables():
			s.follow()
		case widens(x), mayBeRounded, x.Op == ir.OpCast && x.Type.IsHalf() && x.Holds == nil:
			s.node = x.Args[0]
		case x.Op != ir.OpMul || !s.takeScale(n.Axes):
			return nil
		}
	}
	return s
}

// follow passes a view.
func (p *placed) follow() {
	at, valid := p.node.Follow(p.at)
	p.node, p.at, p.valid = p.node.Args[0], at, p.valid.And(valid)
}

// takeScale passes a multiplication, and reports whether one of its factors is the same along some axes.
func (s *scaledBytes) takeScale(axes []int) bool {
	for i, factor := range slices.Backward(s.node.Args) {
		scale := placed{node: factor, at: s.at, dims: s.dims}
		for scale.node.Op == ir.OpView && len(scale.node.Valid) == 0 && !scale.node.HasTables() || widens(scale.node) {
			if scale.node.Op == ir.OpView {
				scale.follow()
			} else {
				scale.node = scale.node.Args[0]
			}
		}
		if scale.node.Op == ir.OpConst {
			scale.at = slices.Repeat(index.Dims(0), len(scale.at))
		}
		varies := func(v index.Expr) bool {
			return slices.ContainsFunc(scale.at, func(e index.Expr) bool { return e.Uses(v) })
		}
		if !slices.ContainsFunc(num.Pick(ir.Coords(s.dims), axes), varies) {
			s.node, s.scales = s.node.Args[1-i], append(s.scales, scale)
			return true
		}
	}
	return false
}

// atResult returns where a scale lies for each element of a contraction's result.
func atResult(n *ir.Node, scale placed) (at []index.Expr) {
	kept, values := n.Kept(), map[index.Expr]index.Expr{}
	for i, e := range ir.Reshaped(ir.Coords(n.Dims), n.Dims, num.Pick(n.Loops(), kept)) {
		if scale.dims[kept[i]] != index.One {
			values[ir.Coords(scale.dims)[kept[i]]] = e
		}
	}
	for _, e := range scale.at {
		at = append(at, e.Subst(values))
	}
	return at
}
