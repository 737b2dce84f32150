package ops

import (
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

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

// groups returns each group's first row and its size. An offset counts as no more than any later one, and as within the
// rows.
func (l *lowering) groups(offsets *Tensor, groups, rows index.Dim) (start, count *ir.Node) {
	p := l.pairs(groups, index.Const(offsets.Elements()))
	given := p.of(l.Cast(l.Reshape(l.read(offsets), p.dims[1:]), p.kind))
	given = p.Apply(ir.OpMin, p.Apply(ir.OpMax, given, p.num(0)), p.size(rows))
	start = p.over(ir.OpMin, p.Apply(ir.OpLe, p.item, p.group), given, rows)
	return start, p.sub(p.over(ir.OpMin, p.Apply(ir.OpLt, p.item, p.group), given, rows), start)
}

// tiles cuts each group into tiles of rows. The rows before the first group, and those after the last, count as two
// more groups that are multiplied by nothing.
type tiles struct {
	count  index.Dim
	height int
	// These are tables, with an entry for each tile. One that is not needed starts at or beyond its end.
	group, start, end *ir.Node
	multiplies        *ir.Node // 1 or 0
}

// tiles numbers them so that no tile's entries need another's, and so one kernel finds them all. Group g has the tiles
// from g + start/height on, which leaves at most one unused. With fewer rows than that gives tiles, each row has one,
// and those in the middle of a tile stay unused.
func (l *lowering) tiles(offsets *Tensor, groups, rows index.Dim) tiles {
	t := tiles{height: num.Clamp(num.CeilPow2(rows.Typical()/groups.Int()), 16, 128)}
	bounds := index.Const(offsets.Elements() + 1) // the offsets, after a 0
	t.count = bounds.Add(rows.Div(t.height))
	oneForEachRow := rows.Typical() <= t.count.Typical()
	if oneForEachRow {
		t.count = rows
	}
	p, height := l.pairs(t.count, bounds), float64(t.height)
	given := l.Cast(l.Reshape(l.read(offsets), index.Dims(offsets.Elements())), p.kind)
	given = l.View(given, p.dims, []index.Expr{ir.Coords(p.dims)[1].Plus(-1)})
	given = p.Apply(ir.OpMin, p.Apply(ir.OpMax, given, p.num(0)), p.size(rows))

	reached := p.Apply(ir.OpMin, p.group, p.sub(p.item, p.div(given, p.num(height))))
	if oneForEachRow {
		reached = p.Apply(ir.OpSelect, p.Apply(ir.OpLe, given, p.item), p.group, p.num(0))
	}
	group := p.Reduce(ir.OpMax, reached, []int{1}, p.dims[:1])
	own := l.View(group, p.dims, ir.Coords(p.dims)[:1])
	groupStart := p.over(ir.OpMin, p.Apply(ir.OpLe, own, p.group), given, rows)
	end := p.over(ir.OpMin, p.Apply(ir.OpLt, own, p.group), given, rows)

	f := formula{l.Func, tensor.I32, p.dims[:1]}
	tile, start := l.Index(f.dims, ir.Coords(f.dims)[0]), groupStart
	if oneForEachRow {
		inTile := f.Apply(ir.OpBitAnd, f.sub(tile, groupStart), f.num(height-1))
		start = f.when(inTile, ir.OpEq, 0, tile, end)
	} else {
		firstTile := f.add(group, f.div(groupStart, f.num(height)))
		start = f.add(start, f.scale(f.sub(tile, firstTile), height))
	}
	group = f.sub(group, f.num(1))
	isGroup := f.Apply(ir.OpAnd, f.Apply(ir.OpLe, f.num(0), group), f.Apply(ir.OpLt, group, f.size(groups)))
	t.group, t.start, t.end = l.Table(group), l.Table(start), l.Table(end)
	t.multiplies = l.Table(f.Apply(ir.OpAnd, isGroup, f.Apply(ir.OpLt, start, end)))
	return t
}

// row returns the routed row at a place in a tile, for use in a view's or a store's map. It limits that node to the
// tile's own rows.
func (t tiles) row(n *ir.Node, tile, place index.Expr, rows index.Dim) index.Expr {
	row := n.Lookup(t.start, tile, index.Zero, rows).Add(place)
	n.Valid = n.Valid.And(index.AtMost(row.Plus(1), n.Lookup(t.end, tile, index.Zero, rows)))
	return row
}

// lower contracts over the loops tile, row, n, k, and stores each row of a tile to its place in the output.
func (m *GroupedMatMulOp) lower(l *lowering) {
	x, w, sum := l.factors(m.Token, m.Weight)
	rows, depth, columns := m.Output.shape()[1], w.Dims[1], w.Dims[2]
	output := l.bufferForParts(m.Output)
	output.Assembled, output.Updated = m.Mode != RouteScatter, m.Mode == RouteScatter
	var routes *scatterRoutes
	if m.Mode == RouteScatter {
		l.Store(output, l.Const(output.Type, output.Dims, 0))
		routes = m.scatterRoutes(l)
	}
	t, zero := l.tiles(m.Offsets, index.Const(m.Groups()), rows), index.Const(0)
	var indices *ir.Node
	if m.Mode == RouteGather {
		indices = l.Table(l.read(m.TokenIndex))
	}
	// A tile that multiplies nothing has a depth of 0, which ends its loop at once.
	type locator func(view *ir.Node, tile, across, k index.Expr) []index.Expr
	operand := func(source *ir.Node, dims []index.Dim, at locator) *ir.Node {
		return l.Gather(source, dims, func(view *ir.Node) []index.Expr {
			c := ir.Coords(dims)
			view.Valid = index.AtMost(c[3], view.Lookup(t.multiplies, c[0], zero, index.One).Times(depth).Plus(-1))
			return at(view, c[0], c[1].Add(c[2]), c[3])
		})
	}
	a := operand(x, []index.Dim{t.count, index.Const(t.height), index.One, depth},
		func(view *ir.Node, tile, across, k index.Expr) []index.Expr {
			row := t.row(view, tile, across, rows)
			if indices != nil {
				row = view.Lookup(indices, row, index.Const(-1), x.Dims[1])
			}
			return []index.Expr{zero, row, k}
		})
	b := operand(w, []index.Dim{t.count, index.One, columns, depth},
		func(view *ir.Node, tile, n, k index.Expr) []index.Expr {
			return []index.Expr{view.Lookup(t.group, tile, zero, index.Const(m.Groups()-1)).Rem(w.Dims[0]), k, n}
		})
	products := l.Contract(sum, a, b, []int{3}, []index.Dim{t.count, index.Const(t.height), columns})
	m.storeRows(l, t, routes, l.Cast(products, m.Output.Type), output)
	if output.Role == ir.Temp && output.Type == m.Output.Type {
		output.Holds, output.Exclusive = &m.Output.Desc, true
	}
	l.finish(m.Output, output)
}

// scatterRoutes says where routed rows go. Its tables have an entry for each row.
type scatterRoutes struct {
	tokens, ks *ir.Node
	topK       int
	rows       index.Dim
	// winners holds, for each row of the output that is written, the one routed row that may write it.
	winners *ir.Node
}

func (m *GroupedMatMulOp) scatterRoutes(l *lowering) *scatterRoutes {
	r := &scatterRoutes{
		tokens: l.Table(l.read(m.TokenIndex)), ks: l.Table(l.read(m.TokenKs)), topK: int(m.TopK),
		rows: m.Output.shape()[1],
	}
	b := &ir.Buffer{
		Role: ir.Temp, Name: "winners", Type: tensor.I32, Dims: []index.Dim{r.rows}, Strides: index.Dims(1),
		Alignment: defaultAlignment, Assembled: true,
	}
	l.module.Buffers = append(l.module.Buffers, b)

	// A row claims its place if it lies in some group. The indices of any other may hold anything.
	p, offsets := l.pairs(r.rows, index.Const(m.Groups())), l.Table(l.read(m.Offsets))
	row, group, claim := ir.Coords(p.dims)[0], ir.Coords(p.dims)[1], l.Store(b, p.item)
	offset := func(position index.Expr) index.Expr { return claim.Lookup(offsets, position, index.Zero, r.rows) }
	claim.Dims, claim.Valid = p.dims, index.AtMost(offset(group), row)
	if m.Groups() < m.Offsets.Elements() {
		claim.Valid = claim.Valid.And(index.AtMost(row.Plus(1), offset(index.Const(m.Groups()))))
	}
	// Of the groups that start by that row, only the last need make the claim.
	isLast := group.Plus(1).Div(m.Groups())
	claim.Valid = claim.Valid.And(index.AtMost(row.Plus(1), offset(group.Plus(1)).Add(isLast.Times(r.rows))))
	claim.Map = []index.Expr{r.target(claim, row)}
	r.winners = l.Table(l.Load(b))
	return r
}

// target returns the row of the output that a routed row names, for use in a store's map. It limits the store to the
// rows that name one.
func (r *scatterRoutes) target(store *ir.Node, row index.Expr) index.Expr {
	nowhere := index.Const(-1)
	token := store.Lookup(r.tokens, row, nowhere, r.rows.CeilDiv(r.topK))
	k := store.Lookup(r.ks, row, nowhere, index.Const(r.topK))
	target := token.Mul(r.topK).Add(k)
	store.Valid = store.Valid.And(index.Below(k, r.topK)).And(index.Below(target, r.rows))
	return target
}

func (m *GroupedMatMulOp) storeRows(l *lowering, t tiles, routes *scatterRoutes, products *ir.Node, output *ir.Buffer) {
	rows, at := m.Output.shape()[1], ir.Coords(products.Dims)
	store := l.Store(output, products)
	row := t.row(store, at[0], at[1], rows)
	if routes != nil {
		target := routes.target(store, row)
		multiplies := index.AtMost(index.One, store.Lookup(t.multiplies, at[0], index.Zero, index.One))
		wins := index.Below(store.Lookup(routes.winners, target, index.Zero, rows).Sub(row), 1)
		store.Valid = store.Valid.And(multiplies).And(wins)
		row = target
	}
	store.Dims, store.Valid = products.Dims, store.Valid.And(index.Below(row, rows))
	store.Map = []index.Expr{index.Dot([]index.Expr{index.Zero, row, at[2]}, output.Strides)}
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
