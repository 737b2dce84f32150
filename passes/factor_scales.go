package passes

import (
	"slices"
	"sync"

	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// factorScales takes out of a product of 8-bit operands the scales that are the same along K, as those of a tensor or
// of a row are. The matrix instruction then takes the bytes as they are, and the epilogue multiplies by the scales.
// Scales of long blocks along K, as DeepSeek-V3 has, multiply the sum of each block: see [ir.Node.BlockScales].
func factorScales(m *ir.Module, chip *target.Chip) {
	users, values := usersOf(m.Funcs[0]), map[*ir.Node]*ir.Node{}
	rounded := sync.OnceValue(func() map[*ir.Node]bool { return roundedToHalves(m.Funcs[0]) })
	analysis := sync.OnceValue(func() schedule.Analysis { return schedule.Analyse(m.Funcs[0], chip) })
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		values[old] = n
		if n.Op != ir.OpContract || n.Type != tensor.F32 {
			return f.Add(n)
		}
		a, b := findScaledBytes(old, tile.A, users), findScaledBytes(old, tile.B, users)
		if a == nil || b == nil || !multipliesBytes(chip, a.node.Type, b.node.Type) {
			return f.Add(n)
		}
		blockScales := slices.Concat(a.blockScales, b.blockScales)
		if len(blockScales) > 0 {
			// See [chooseByteProducts] on wgmma's short sums.
			isExactEnough := chip.WarpGroupWaves == 0 || rounded()[old]
			if !isExactEnough || !a.suitsBlockScales(old, analysis()) || !b.suitsBlockScales(old, analysis()) {
				return f.Add(n)
			}
			n.Run = gemm.ScaledRun
		} else if len(a.scales)+len(b.scales) == 0 {
			return f.Add(n)
		}
		for _, scale := range blockScales {
			n.Args = append(n.Args, f.View(f.Cast(values[scale.node], tensor.F32), scale.dims, scale.at))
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
	scales, blockScales []placed
}

// suitsBlockScales reports whether the elements are floats that lie along K, in a product with more rows than a GEMV.
func (s *scaledBytes) suitsBlockScales(n *ir.Node, analysis schedule.Analysis) bool {
	const leastRows, leastColumns = 17, 64
	p, k := analysis.GEMM(n), ir.Coords(s.dims)[n.Axes[0]]
	strides := index.Dims(analysis.Locality[s.node].Strides...)
	return s.node.Type.IsFloat() && p.M() >= leastRows && p.N() >= leastColumns &&
		locality.Stride(index.Dot(s.at, strides), k) == 1 && s.dims[n.Axes[0]].MultipleOf(tile.VectorBytes)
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

// takeScale passes a multiplication, and reports whether one of its factors is the same along some axes, or
// within each long block of one.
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
		if len(axes) == 1 && scale.repeatsInBlocks(axes[0]) {
			s.node, s.blockScales = s.node.Args[1-i], append(s.blockScales, scale)
			return true
		}
	}
	return false
}

// repeatsInBlocks reports whether a value changes along an axis of fixed length only every [gemm.ScaledRun] elements.
func (p placed) repeatsInBlocks(axis int) bool {
	block, within := index.Var("block", p.dims[axis].CeilDiv(gemm.ScaledRun)), index.Var("within", gemm.ScaledRun)
	split := map[index.Expr]index.Expr{ir.Coords(p.dims)[axis]: block.Mul(gemm.ScaledRun).Add(within)}
	changesWithin := func(e index.Expr) bool { return e.Subst(split).Uses(within) }
	return p.dims[axis].IsConst() && !slices.ContainsFunc(p.at, changesWithin)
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
