package deltarule

import (
	"fmt"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// recurrent is the scan that takes one token at a time.
type recurrent struct{ *scan }

// Emit emits the kernel for an [ir.OpDeltaRule].
func Emit(g *emit.Generator) {
	r := recurrent{newScan(g)}
	dims := r.stateDims()
	l, threads := r.stateLayout(dims[2].Int(), dims[3].Int())
	g.Kernel.Summary = fmt.Sprintf("Gated delta rule over %v tokens of %v sequences, with %v states of %v x %v each. "+
		"A workgroup holds %d rows of one.", r.node.Dims[0], dims[0], dims[1], dims[2], dims[3], l.Shape()[emit.Rows])
	r.run(l, threads, r.walk)
}

// stateLayout gives each row to a few lanes of one wave, so that its two dot products take few shuffles and no barrier.
func (r recurrent) stateLayout(rows, columns int) (l layout.Layout, threads int) {
	const perLane, vector = 16, 4
	width := num.CeilPow2(columns)
	lanes, patch := num.Clamp(width/perLane, 1, r.Chip.WaveSize), min(vector, width)
	threads = r.ThreadsFor(rows * lanes)
	l = r.Blocked(layout.Coord{threads / lanes, lanes * patch}, layout.Coord{1, patch}, emit.Columns, threads)
	l.Reg = append(l.Reg, layout.Run(emit.Columns, lanes*patch, width)...)
	return l, threads
}

func (r recurrent) walk() {
	tokens := r.node.Dims[0]
	before, after := r.margins()
	r.DynamicLoop("step", before.Add(r.length, after).Min(tokens), func(step index.Expr) {
		position := step.Sub(before)
		last := tokens.Plus(-1).Max(index.Zero)
		token := r.NameIndex("token", r.start.Add(position).Between(index.Zero, last))
		output := r.Fill("output", r.node.Type, r.state.Layout.Collapse(emit.Columns), 0)
		r.If(index.AtMost(index.Zero, position).And(index.AtMost(position.Plus(1), r.length)), func() {
			r.storeCheckpoints(position.Max(index.Zero))
			r.step(token, output)
		})
		r.store(r.node, output, r.inValue(token))
	})
}

// inValue locates a token's vector along the rows of the state, and inKey one along its columns.
func (r recurrent) inValue(token index.Expr) locator {
	return func(p layout.Point) ([]index.Expr, index.Guard) {
		return []index.Expr{token, r.head, r.firstRow.Add(p[emit.Rows])}, nil
	}
}

func (r recurrent) inKey(token index.Expr) locator {
	return func(p layout.Point) ([]index.Expr, index.Guard) {
		return []index.Expr{token, r.head, p[emit.Columns]}, nil
	}
}

// step takes in one token.
func (r recurrent) step(token index.Expr, output tile.Tile) {
	kind, args, whole := r.node.Type, r.node.Args, r.state.Layout
	keys, values := whole.Collapse(emit.Rows), whole.Collapse(emit.Columns)
	scalar, gates := keys.Collapse(emit.Columns), keys
	if args[ir.DeltaDecay].LastDim() == index.One {
		gates = scalar
	}
	query := r.load("query", args[ir.DeltaQuery], keys, r.inKey(token))
	key := r.load("key", args[ir.DeltaKey], keys, r.inKey(token))
	value := r.load("value", args[ir.DeltaValue], values, r.inValue(token))
	decay := r.load("decay", args[ir.DeltaDecay], gates, r.inKey(token))
	beta := r.load("beta", args[ir.DeltaBeta], scalar, r.inKey(token))
	r.Origin = r.node.Origin
	if r.node.Value != 0 {
		r.normalise(query)
		r.normalise(key)
	}
	r.Each(whole, func(e tile.Element) { r.Accumulate(r.state, e, ir.OpMul, tile.Read(decay.At(e))) })
	recalled := r.dot("recalled", r.state, key)
	delta := r.Map("delta", kind, values, func(e tile.Element) *kernel.Value {
		miss := tile.Apply(ir.OpSub, kind, tile.Read(value.At(e)), tile.Read(recalled.At(e)))
		return tile.Apply(ir.OpMul, kind, tile.Read(beta.At(e)), miss)
	})
	r.Each(whole, func(e tile.Element) {
		isReal := index.Below(e.Point[emit.Columns], args[ir.DeltaKey].LastDim()) // the padding stays zero
		r.Accumulate(r.state, e, ir.OpAdd, r.Where(isReal, product(delta, key, e), 0))
	})
	read := r.dot("read", r.state, query)
	r.Each(values, func(e tile.Element) { r.Assign(output.At(e), tile.Read(read.At(e))) })
}

func product(a, b tile.Tile, e tile.Element) *kernel.Value {
	return tile.Apply(ir.OpMul, a.Regs.Type, tile.Read(a.At(e)), tile.Read(b.At(e)))
}

// dot returns the product of each row of a tile with a vector.
func (r recurrent) dot(name string, rows, vector tile.Tile) tile.Tile {
	sums := r.Fill(name, r.node.Type, rows.Layout.Without(emit.Columns, 1, rows.Layout.Shape()[emit.Columns]), 0)
	r.Each(rows.Layout, func(e tile.Element) { r.Accumulate(sums, e, ir.OpAdd, product(rows, vector, e)) })
	return r.Reduce(name, sums, ir.OpAdd)
}

func (r recurrent) normalise(vector tile.Tile) {
	kind, squares := r.node.Type, r.dot("squares", vector, vector)
	r.Each(squares.Layout, func(e tile.Element) {
		sum := tile.Apply(ir.OpAdd, kind, tile.Read(squares.At(e)), tile.Const(kind, r.node.Value))
		r.Assign(squares.At(e), tile.Apply(ir.OpRsqrt, kind, sum))
	})
	r.Each(vector.Layout, func(e tile.Element) { r.Accumulate(vector, e, ir.OpMul, tile.Read(squares.At(e))) })
}
