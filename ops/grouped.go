package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

const mostGroups = 1 << 16

func checkGroups(offsets *Tensor, matrices ...*Tensor) error {
	for _, t := range matrices {
		if len(t.Dims) != 3 || t.shape()[0] != index.One {
			return fmt.Errorf("%w: %v must have dims [1, rows, columns]", ErrShape, t)
		}
	}
	if err := needStatic("the number of groups", offsets.count()); err != nil {
		return err
	}
	if offsets.Elements() > mostGroups || matrices[0].shape()[1].Most() > maxIndexed/2 {
		return fmt.Errorf("%w: there may be at most 2^16 groups and 2^29 rows", ErrUnsupported)
	}
	return cmp.Or(checkIndices(offsets), fit(index.Dims(offsets.Elements(), 1, 1), offsets))
}

// Groups returns how many there are. If that is one less than the offsets, the last offset is where the last group
// ends.
func (m *GroupedMatMulOp) Groups() int {
	offsets := m.Offsets.Elements()
	if offsets%m.Weight.Dims[0] == 0 {
		return offsets
	}
	return offsets - 1
}

func (m *GroupedMatMulOp) infer() error {
	switch err := cmp.Or(checkGroups(m.Offsets, m.Token), checkIndices(m.TokenIndex, m.TokenKs)); {
	case err != nil:
		return err
	case len(m.Weight.Dims) != 3 || m.Weight.shape()[1] != m.Token.shape()[2]:
		return fmt.Errorf("%w: the weights must have dims [experts, %v, columns]", ErrShape, m.Token.shape()[2])
	case !m.Weight.IsStatic():
		return needStatic("the weights", dim.Exprs(slices.Concat(m.Weight.Dims, m.Weight.Strides))...)
	case m.Groups() == 0 || m.Groups()%m.Weight.Dims[0] != 0:
		return fmt.Errorf("%w: the %d experts must divide the %d offsets, or all but the last",
			ErrShape, m.Weight.Dims[0], m.Offsets.Elements())
	case m.Mode.String() == "":
		return fmt.Errorf("%w: there is no routing mode %d", ErrInvalid, m.Mode)
	case m.Mode != RouteNone && m.TokenIndex == nil:
		return fmt.Errorf("%w: mode %v needs token_index", ErrInvalid, m.Mode)
	case m.Mode == RouteScatter && (m.TokenKs == nil || m.TopK < 1 || int(m.TopK) > m.Weight.Dims[0]):
		return fmt.Errorf("%w: mode scatter needs token_ks, and top_k from 1 to the %d experts, not %d",
			ErrInvalid, m.Weight.Dims[0], m.TopK)
	}
	rows, routes := m.Token.shape()[1], []*Tensor{m.TokenIndex, m.TokenKs}[:m.Mode]
	if m.Mode == RouteGather {
		rows = m.TokenIndex.count()
	}
	return cmp.Or(
		fit([]index.Dim{index.One, rows, index.One},
			routes...), m.Output.setDims([]index.Dim{index.One, rows, m.Weight.shape()[2]}),
		checkGroups(m.Offsets, m.Output), checkWork(rows, m.Weight.shape()[1], m.Weight.shape()[2]),
	)
}

func (m *GroupedMatMulBackwardOp) infer() error {
	if err := checkGroups(m.Offsets, m.Token, m.DOutput); err != nil {
		return err
	}
	rows, dims := m.Token.shape()[1],
		[]index.Dim{index.Const(m.Offsets.Elements()), m.Token.shape()[2], m.DOutput.shape()[2]}
	if given := m.DWeight.shape(); len(given) > 0 && given[0] == dims[0].Plus(-1) &&
		given[0] != index.Zero { // the last offset is an end
		dims[0] = given[0]
	}
	return cmp.Or(m.DOutput.setDims([]index.Dim{index.One, rows, dims[2]}), m.DWeight.setDims(dims),
		checkWork(rows, dims[0], dims[1], dims[2]))
}

// pairs writes formulas over each item and each group, and folds them over the groups.
type pairs struct {
	formula
	item, group *ir.Node
}

func (l *lowering) pairs(items, groups index.Dim) pairs {
	dims := []index.Dim{items, groups}
	return pairs{
		formula{l.Func, tensor.I32, dims}, l.Index(dims, ir.Coords(dims)[0]), l.Index(dims, ir.Coords(dims)[1]),
	}
}

// of repeats a value of each group for every item.
func (p pairs) of(x *ir.Node) *ir.Node { return p.Broadcast(x, p.dims) }

// over folds x over the groups for which a condition holds.
func (p pairs) over(combine ir.Op, condition, x *ir.Node, otherwise index.Dim) *ir.Node {
	return p.Reduce(combine, p.Apply(ir.OpSelect, condition, x, p.size(otherwise)), []int{1}, p.dims[:1])
}

// within reports whether the item lies in a range of the group's.
func (p pairs) within(start, count *ir.Node) *ir.Node {
	return p.Apply(ir.OpAnd, p.Apply(ir.OpLe, p.of(start), p.item),
		p.Apply(ir.OpLt, p.item, p.add(p.of(start), p.of(count))))
}

// groups returns each group's first row and its size. An offset counts as no more than any later one, and as within the
// rows.
func (l *lowering) groups(offsets *Tensor, groups, rows index.Dim) (start, count *ir.Node) {
	p := l.pairs(groups, index.Const(offsets.Elements()))
	given := p.of(l.Cast(l.Reshape(l.read(offsets), p.dims[1:]), p.kind))
	given = p.Apply(ir.OpMin, p.Apply(ir.OpMax, given, p.num(0)), p.size(rows))
	start = p.over(ir.OpMin, p.Apply(ir.OpLe, p.item, p.group), given, rows)
	return start, p.sub(p.over(ir.OpMin, p.Apply(ir.OpLt, p.item, p.group), given, rows), start)
}

// tiles pads each group to whole tiles of rows. Its fields are tables.
type tiles struct {
	count             index.Dim
	height            int
	group, start, end *ir.Node // of each tile; one that is not needed ends at row 0
	slot              *ir.Node // where each row lies among the tiles' rows, or -1
}

func (l *lowering) tiles(offsets *Tensor, groups, rows index.Dim) tiles {
	t := tiles{height: num.Clamp(num.CeilPow2(rows.Typical()/groups.Int()), 16, 128)}
	t.count = rows.Min(rows.Add(groups.Mul(t.height - 1)).Div(t.height))
	start, size := l.groups(offsets, groups, rows)
	each, height := formula{l.Func, tensor.I32, start.Dims}, float64(t.height)
	needed := each.div(each.add(size, each.num(height-1)), each.num(height))
	p := l.pairs(groups, groups)
	first := p.over(ir.OpAdd, p.Apply(ir.OpLt, p.group, p.item), p.of(needed), index.Zero)

	p = l.pairs(t.count, groups)
	own := p.within(first, needed)
	t.group = l.Table(p.over(ir.OpMax, own, p.group, index.Zero))
	t.start = l.Table(p.over(ir.OpMax, own, p.add(p.of(start), p.scale(p.sub(p.item, p.of(first)), height)),
		index.Zero))
	t.end = l.Table(p.over(ir.OpMax, own, p.add(p.of(start), p.of(size)), index.Zero))
	p = l.pairs(rows, groups)
	t.slot = l.Table(p.over(ir.OpMax, p.within(start, size),
		p.add(p.scale(p.of(first), height), p.sub(p.item, p.of(start))), index.Const(-1)))
	return t
}

// lower contracts over the loops tile, row, n, k, and then takes each row of the output from its tile.
func (m *GroupedMatMulOp) lower(l *lowering) {
	x, w, sum := l.factors(m.Token, m.Weight)
	rows, depth, columns := m.Output.shape()[1], w.Dims[1], w.Dims[2]
	t, zero := l.tiles(m.Offsets, index.Const(m.Groups()), rows), index.Const(0)
	var indices *ir.Node
	if m.Mode == RouteGather {
		indices = l.Table(l.read(m.TokenIndex))
	}
	// A tile that is not needed has a depth of 0, which ends its loop at once.
	type locator func(view *ir.Node, tile, across, k index.Expr) []index.Expr
	operand := func(source *ir.Node, dims []index.Dim, at locator) *ir.Node {
		return l.Gather(source, dims, func(view *ir.Node) []index.Expr {
			c := ir.Coords(dims)
			view.Valid = index.AtMost(c[3], view.Lookup(t.end, c[0], index.Zero, index.One).Times(depth).Plus(-1))
			return at(view, c[0], c[1].Add(c[2]), c[3])
		})
	}
	a := operand(x, []index.Dim{t.count, index.Const(t.height), index.One, depth},
		func(view *ir.Node, tile, across, k index.Expr) []index.Expr {
			row := view.Lookup(t.start, tile, index.Zero, rows.Plus(-1)).Add(across)
			view.Valid = view.Valid.And(index.AtMost(row.Plus(1), view.Lookup(t.end, tile, index.Zero, rows)))
			if indices != nil {
				row = view.Lookup(indices, row, index.Const(-1), x.Dims[1])
			}
			return []index.Expr{zero, row, k}
		})
	b := operand(w, []index.Dim{t.count, index.One, columns, depth},
		func(view *ir.Node, tile, n, k index.Expr) []index.Expr {
			return []index.Expr{view.Lookup(t.group, tile, index.Zero, index.Const(m.Groups()-1)).Rem(w.Dims[0]), k, n}
		})
	padded := l.Contract(sum, a, b, []int{3}, []index.Dim{t.count.Mul(t.height), columns})
	if m.Output.Type.Size() == 2 {
		padded = l.Cast(padded, m.Output.Type)
	}
	source := m.sources(l, t.slot)
	l.write(m.Output, l.Gather(padded, m.Output.shape(), func(view *ir.Node) []index.Expr {
		c := ir.Coords(m.Output.shape())
		return []index.Expr{view.Lookup(t.slot, source(view, c[1]), index.Const(-1), padded.Dims[0].Plus(-1)), c[2]}
	}))
}

// sources returns a function from a row of the output to the routed row that it comes from. A routed row with no
// slot lies in no group, and its indices may hold anything.
func (m *GroupedMatMulOp) sources(l *lowering, slots *ir.Node) func(view *ir.Node, row index.Expr) index.Expr {
	if m.Mode != RouteScatter {
		return func(_ *ir.Node, row index.Expr) index.Expr { return row }
	}
	rows := m.Output.shape()[1]
	f := formula{l.Func, tensor.F64, []index.Dim{rows}} // in which nothing wraps
	in := func(t *Tensor) *ir.Node { return l.Cast(l.Reshape(l.read(t), f.dims), f.kind) }
	token, k, nowhere := in(m.TokenIndex), in(m.TokenKs), f.num(-1)
	place := f.when(k, ir.OpLt, float64(m.TopK), f.add(f.scale(token, float64(m.TopK)), k), nowhere)
	place = f.when(l.Cast(l.View(slots, f.dims, ir.Coords(f.dims)), f.kind), ir.OpLt, 0, nowhere, place)
	target := l.Table(f.when(k, ir.OpLt, 0, nowhere, place))
	inverse := l.Add(&ir.Node{Op: ir.OpInvert, Type: tensor.I32, Dims: f.dims, Args: []*ir.Node{target}})
	return func(view *ir.Node, row index.Expr) index.Expr {
		source := view.Lookup(inverse, row, index.Zero, rows.Plus(-1))
		view.Valid = index.Below(view.Lookup(target, source, index.Const(-1), rows).Add(row.Mul(-1)), 1)
		return source
	}
}

// lower contracts over the loops group, k, n, row.
func (m *GroupedMatMulBackwardOp) lower(l *lowering) {
	x, dy, sum := l.factors(m.Token, m.DOutput)
	rows, dims := x.Dims[1], m.DWeight.shape()
	start, count := l.groups(m.Offsets, dims[0], rows)
	start, count = l.Table(start), l.Table(count)
	operand := func(source *ir.Node, loops ...index.Dim) *ir.Node {
		return l.Gather(source, loops, func(view *ir.Node) []index.Expr {
			c := ir.Coords(loops)
			view.Valid = index.AtMost(c[3].Plus(1), view.Lookup(count, c[0], index.Zero, rows))
			return []index.Expr{index.Const(0), view.Lookup(start, c[0], index.Zero, rows).Add(c[3]), c[1].Add(c[2])}
		})
	}
	l.write(m.DWeight,
		l.Contract(sum, operand(x, dims[0], dims[1], index.One, rows), operand(dy, dims[0], index.One, dims[2], rows),
			[]int{3}, dims))
}
