// Package deltarule emits the kernels of gated delta attention. The rows of a head's state do not depend on each other,
// so a workgroup keeps some of them in registers from the first token of a sequence to the last.
package deltarule

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// scan is one workgroup's part of an [ir.OpDeltaRule].
type scan struct {
	*emit.Generator
	node *ir.Node
	// stores holds those that follow from the scan's output, its final state or its checkpoints, by that node.
	stores map[*ir.Node][]*ir.Node

	shape          layout.Coord // of the workgroup's part of the state: values by keys
	sequence, head index.Expr
	firstRow       index.Expr
	start, length  index.Expr // of the sequence, in tokens
	state          tile.Tile
}

// Emit emits the kernel for an [ir.OpDeltaRule], which takes one token at a time.
func Emit(g *emit.Generator) {
	s := &scan{Generator: g, node: g.Anchors[0], stores: storesByResult(g)}
	dims := s.node.Args[ir.DeltaInitial].Dims
	l, threads := s.stateLayout(dims[2].Int(), dims[3].Int())
	s.shape = l.Shape()
	grid := []index.Dim{dims[0].Max(index.One), dims[1], dims[2].CeilDiv(s.shape[emit.Rows])}
	g.Kernel.Summary = fmt.Sprintf("Gated delta rule over %v tokens of %v sequences, with %v states of %v×%v each. "+
		"A workgroup holds %d rows of one.", s.node.Dims[0], dims[0], dims[1], dims[2], dims[3], s.shape[emit.Rows])
	g.Grid(index.Product(grid), threads, func(block index.Expr) {
		at := index.Unflatten(block, grid)
		s.sequence, s.head = g.NameIndex("sequence", at[0]), g.NameIndex("head", at[1])
		s.firstRow = at[2].Mul(s.shape[emit.Rows])
		s.state = s.load("state", ir.DeltaInitial, l, s.inState(s.sequence))
		s.walk(grid[0])
		s.storeState(ir.OpFinalState, func(*ir.Node) index.Expr { return s.sequence })
	})
}

func storesByResult(g *emit.Generator) map[*ir.Node][]*ir.Node {
	stores, follows := map[*ir.Node][]*ir.Node{}, map[*ir.Node]*ir.Node{}
	for _, n := range g.Nodes {
		if at := slices.IndexFunc(n.Args, func(arg *ir.Node) bool { return follows[arg] != nil }); at >= 0 {
			follows[n] = follows[n.Args[at]]
		}
		if n.Op.IsAnchor() {
			follows[n] = n
		} else if n.Op == ir.OpStore {
			stores[follows[n]] = append(stores[follows[n]], n)
		}
	}
	return stores
}

// stateLayout gives each row to a few lanes of one wave, so that its two dot products take few shuffles and no barrier.
func (s *scan) stateLayout(rows, columns int) (l layout.Layout, threads int) {
	const perLane, vector = 16, 4
	width := num.CeilPow2(columns)
	lanes, patch := num.Clamp(width/perLane, 1, s.Chip.WaveSize), min(vector, width)
	threads = s.ThreadsFor(rows * lanes)
	l = s.Blocked(layout.Coord{threads / lanes, lanes * patch}, layout.Coord{1, patch}, emit.Columns, threads)
	l.Reg = append(l.Reg, layout.Run(emit.Columns, lanes*patch, width)...)
	return l, threads
}

// walk goes over the sequence's tokens. The first and the last sequence also write the zeros of any tokens beyond them.
func (s *scan) walk(sequences index.Dim) {
	tokens := s.node.Dims[0]
	offset := func(name string, position index.Expr) index.Expr {
		return s.NameIndex(name, s.TableEntry(s.node.Args[ir.DeltaOffsets], position).Between(index.Zero, tokens))
	}
	s.start = offset("start", s.sequence)
	end := offset("end", s.sequence.Plus(1))
	s.length = s.NameIndex("length", end.Sub(s.start).Max(index.Zero))
	unlessZero := func(e index.Expr) index.Expr { return e.Between(index.Zero, index.One).Mul(tokens.Most()) }
	from := s.NameIndex("from", s.start.Min(unlessZero(s.sequence)))
	to := end.Max(tokens.Sub(unlessZero(sequences.Plus(-1).Sub(s.sequence))))
	s.DynamicLoop("step", to.Sub(from).Between(index.Zero, tokens), func(step index.Expr) {
		token := s.NameIndex("token", from.Add(step).Min(tokens.Plus(-1).Max(index.Zero)))
		position := token.Sub(s.start)
		output := s.Fill("output", s.node.Type, s.state.Layout.Collapse(emit.Columns), 0)
		s.If(index.AtMost(index.Zero, position).And(index.AtMost(position.Plus(1), s.length)), func() {
			s.storeState(ir.OpCheckpoints, func(checkpoints *ir.Node) index.Expr {
				return s.checkpointRow(checkpoints, position.Max(index.Zero))
			})
			s.step(token, output)
		})
		s.Results[s.node] = output
		s.store(s.node, output.Layout, s.inToken(token, emit.Rows))
	})
}

// checkpointRow returns where the state before a position of the sequence is kept, or a negative number if it is not.
func (s *scan) checkpointRow(checkpoints *ir.Node, position index.Expr) index.Expr {
	rows := checkpoints.Dims[0]
	first := s.TableEntry(checkpoints.Args[1], s.sequence).Between(index.Zero, rows)
	isBetween := position.Mod(checkpoints.Run).Min(index.One)
	return first.Add(position.Div(checkpoints.Run)).Min(rows).Sub(isBetween.Mul(rows.Most() + 1))
}

// step takes in one token.
func (s *scan) step(token index.Expr, output tile.Tile) {
	kind, whole := s.node.Type, s.state.Layout
	keys, values := whole.Collapse(emit.Rows), whole.Collapse(emit.Columns)
	gates := keys
	if s.node.Args[ir.DeltaDecay].LastDim() == index.One {
		gates = keys.Collapse(emit.Columns)
	}
	query := s.load("query", ir.DeltaQuery, keys, s.inToken(token, emit.Columns))
	key := s.load("key", ir.DeltaKey, keys, s.inToken(token, emit.Columns))
	value := s.load("value", ir.DeltaValue, values, s.inToken(token, emit.Rows))
	decay := s.load("decay", ir.DeltaDecay, gates, s.inToken(token, emit.Columns))
	beta := s.load("beta", ir.DeltaBeta, keys.Collapse(emit.Columns), s.inToken(token, emit.Columns))
	s.Origin = s.node.Origin
	if s.node.Value != 0 {
		s.normalise(query)
		s.normalise(key)
	}
	times := func(a, b tile.Tile, e tile.Element) *kernel.Value {
		return tile.Apply(ir.OpMul, kind, tile.Read(a.At(e)), tile.Read(b.At(e)))
	}
	s.Each(whole, func(e tile.Element) { s.Assign(s.state.At(e), times(s.state, decay, e)) })
	recalled := s.dot("recalled", s.state, key)
	delta := s.Map("delta", kind, values, func(e tile.Element) *kernel.Value {
		miss := tile.Apply(ir.OpSub, kind, tile.Read(value.At(e)), tile.Read(recalled.At(e)))
		return tile.Apply(ir.OpMul, kind, tile.Read(beta.At(e)), miss)
	})
	s.Each(whole, func(e tile.Element) {
		isReal := index.Below(e.Point[emit.Columns], s.node.Args[ir.DeltaKey].LastDim()) // padding stays zero
		s.Accumulate(s.state, e, ir.OpAdd, s.Where(isReal, times(delta, key, e), 0))
	})
	read := s.dot("read", s.state, query)
	s.Each(values, func(e tile.Element) { s.Assign(output.At(e), tile.Read(read.At(e))) })
}

// dot returns the product of each row of a tile with a vector.
func (s *scan) dot(name string, rows, vector tile.Tile) tile.Tile {
	kind := s.node.Type
	sums := s.Fill(name, kind, rows.Layout.Without(emit.Columns, 1, s.shape[emit.Columns]), 0)
	s.Each(rows.Layout, func(e tile.Element) {
		s.Accumulate(sums, e, ir.OpAdd, tile.Apply(ir.OpMul, kind, tile.Read(rows.At(e)), tile.Read(vector.At(e))))
	})
	return s.Reduce(name, sums, ir.OpAdd)
}

func (s *scan) normalise(vector tile.Tile) {
	kind, squares := s.node.Type, s.dot("squares", vector, vector)
	s.Each(squares.Layout, func(e tile.Element) {
		sum := tile.Apply(ir.OpAdd, kind, tile.Read(squares.At(e)), tile.Const(kind, s.node.Value))
		s.Assign(squares.At(e), tile.Apply(ir.OpRsqrt, kind, sum))
	})
	s.Each(vector.Layout, func(e tile.Element) { s.Accumulate(vector, e, ir.OpMul, tile.Read(squares.At(e))) })
}

// locator returns the coordinate in some dims of a point of the workgroup's tile.
type locator func(p layout.Point, dims []index.Dim) []index.Expr

// inState locates the tile in one of some states.
func (s *scan) inState(row index.Expr) locator {
	return func(p layout.Point, _ []index.Dim) []index.Expr {
		return []index.Expr{row, s.head, s.firstRow.Add(p[emit.Rows]), p[emit.Columns]}
	}
}

// inToken locates a token's vector, which lies along an axis of the tile, or its scalar.
func (s *scan) inToken(token index.Expr, axis int) locator {
	return func(p layout.Point, dims []index.Dim) []index.Expr {
		channel := p[axis]
		if axis == emit.Rows {
			channel = channel.Add(s.firstRow)
		} else if dims[2] == index.One && s.shape[emit.Columns] > 1 {
			channel = index.Zero
		}
		return []index.Expr{token, s.head, channel}
	}
}

func inBounds(at []index.Expr, dims []index.Dim) (guard index.Guard) {
	for axis, e := range at {
		guard = guard.And(index.Below(e, dims[axis]))
	}
	return guard
}

// load computes one of the scan's arguments, with zeros outside it.
func (s *scan) load(name string, argument int, l layout.Layout, locate locator) tile.Tile {
	x, ev := s.node.Args[argument], s.NewEvaluator(s.shape)
	at := locate(ev.Vars, x.Dims)
	term := ev.Bind(x, at, inBounds(at, x.Dims))
	ev.Load(l, false)
	loaded := s.Declare(name, x.Type, l)
	ev.ForEach(nil, func(e *emit.Element) { s.Assign(loaded.At(e.At), e.Guarded(term, 0)) })
	return loaded
}

// store runs the epilogue of one of the scan's results.
func (s *scan) store(result *ir.Node, l layout.Layout, locate locator) {
	ev := s.NewEvaluator(s.shape)
	at := locate(ev.Vars, result.Dims)
	ev.Store(l, s.stores[result], at, inBounds(at, result.Dims))
}

// storeState hands the state to each node of a kind, as one of its rows.
func (s *scan) storeState(op ir.Op, row func(result *ir.Node) index.Expr) {
	for _, result := range s.Nodes {
		if result.Op != op {
			continue
		}
		s.Results[result] = s.state
		at := s.NameIndex("state_row", row(result))
		s.If(index.Below(at, result.Dims[0]), func() { s.store(result, s.state.Layout, s.inState(at)) })
	}
}
