// Package deltarule emits the kernels of gated delta attention. The rows of a head's state do not depend on each other,
// so a workgroup keeps some of them in registers from the first token of a sequence to the last. It takes in one token
// at a time, or a chunk of them on the matrix cores.
package deltarule

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// scan is what both forms share: one workgroup's part of a state, and the loads and stores around it.
type scan struct {
	*emit.Generator
	node *ir.Node
	// stores holds those that follow from the scan's output, its final state or its checkpoints, by that node.
	stores map[*ir.Node][]*ir.Node

	sequence, head     index.Expr
	firstRow           index.Expr
	start, end, length index.Expr // of the sequence, in tokens
	state              tile.Tile  // values by keys
}

func newScan(g *emit.Generator) *scan {
	s := &scan{Generator: g, node: g.Anchors[0], stores: map[*ir.Node][]*ir.Node{}}
	follows := map[*ir.Node]*ir.Node{}
	for _, n := range g.Nodes {
		if at := slices.IndexFunc(n.Args, func(arg *ir.Node) bool { return follows[arg] != nil }); at >= 0 {
			follows[n] = follows[n.Args[at]]
		}
		if n.Op.IsAnchor() {
			follows[n] = n
		} else if n.Op == ir.OpStore {
			s.stores[follows[n]] = append(s.stores[follows[n]], n)
		}
	}
	return s
}

// stateDims returns [sequences, heads, V, K].
func (s *scan) stateDims() []index.Dim { return s.node.Args[ir.DeltaInitial].Dims }

// run gives each workgroup its rows of the initial state in a layout, walks over its sequence, and stores the final
// state. There is a first sequence even if there is none, so that every token's output is written.
func (s *scan) run(l layout.Layout, threads int, walk func()) {
	dims, rows, tokens := s.stateDims(), l.Shape()[emit.Rows], s.node.Dims[0]
	grid := []index.Dim{dims[0].Max(index.One), dims[1], dims[2].CeilDiv(rows)}
	offset := func(name string, position index.Expr) index.Expr {
		return s.NameIndex(name, s.TableEntry(s.node.Args[ir.DeltaOffsets], position).Between(index.Zero, tokens))
	}
	s.Grid(index.Product(grid), threads, func(block index.Expr) {
		at := index.Unflatten(block, grid)
		s.sequence, s.head, s.firstRow = s.NameIndex("sequence", at[0]), s.NameIndex("head", at[1]), at[2].Mul(rows)
		s.start, s.end = offset("start", s.sequence), offset("end", s.sequence.Plus(1))
		s.length = s.NameIndex("length", s.end.Sub(s.start).Max(index.Zero))
		s.state = s.load("state", s.node.Args[ir.DeltaInitial], l, s.inState(s.sequence))
		walk()
		s.storeState(ir.OpFinalState, func(*ir.Node) index.Expr { return s.sequence })
	})
}

// margins returns how many tokens lie before the first sequence and after the last, if the workgroup's is that one. It
// writes their zeros too.
func (s *scan) margins() (before, after index.Expr) {
	tokens, last := s.node.Dims[0], s.stateDims()[0].Max(index.One).Plus(-1)
	ifZero := func(e, count index.Expr) index.Expr {
		return count.Sub(e.Between(index.Zero, index.One).Mul(tokens.Most())).Between(index.Zero, tokens)
	}
	return s.NameIndex("before", ifZero(s.sequence, s.start)),
		s.NameIndex("after", ifZero(last.Sub(s.sequence), tokens.Sub(s.end)))
}

// locator returns the coordinate of a point of the workgroup's tile, and any condition beyond the tensor's own bounds.
type locator func(p layout.Point) ([]index.Expr, index.Guard)

// inState locates the tile in one of some states.
func (s *scan) inState(row index.Expr) locator {
	return func(p layout.Point) ([]index.Expr, index.Guard) {
		return []index.Expr{row, s.head, s.firstRow.Add(p[emit.Rows]), p[emit.Columns]}, nil
	}
}

// evaluator returns one for a layout, and where its tile lies in a value.
func (s *scan) evaluator(x *ir.Node, l layout.Layout, locate locator) (*emit.Evaluator, []index.Expr, index.Guard) {
	ev := s.NewEvaluator(l.Shape())
	at, guard := locate(ev.Vars)
	for axis, e := range at {
		guard = guard.And(index.Below(e, x.Dims[axis]))
	}
	return ev, at, guard
}

// startLoad reads what a value is computed from. The function that it returns computes it, with zeros outside it.
func (s *scan) startLoad(name string, x *ir.Node, l layout.Layout, locate locator) func() tile.Tile {
	ev, at, guard := s.evaluator(x, l, locate)
	term := ev.Bind(x, at, guard)
	ev.Load(l, false)
	return func() tile.Tile {
		loaded := s.Declare(name, x.Type, l)
		ev.ForEach(nil, func(e *emit.Element) { s.Assign(loaded.At(e.At), e.Guarded(term, 0)) })
		return loaded
	}
}

func (s *scan) load(name string, x *ir.Node, l layout.Layout, locate locator) tile.Tile {
	return s.startLoad(name, x, l, locate)()
}

// store runs the epilogue of one of the scan's results.
func (s *scan) store(result *ir.Node, values tile.Tile, locate locator) {
	s.Results[result] = values
	ev, at, guard := s.evaluator(result, values.Layout, locate)
	ev.Store(values.Layout, s.stores[result], at, guard)
}

// storeState hands the state to each node of a kind, as one of its rows.
func (s *scan) storeState(op ir.Op, row func(result *ir.Node) index.Expr) {
	for _, result := range s.Nodes {
		if result.Op == op {
			at := s.NameIndex("state_row", row(result))
			s.If(index.Below(at, result.Dims[0]), func() { s.store(result, s.state, s.inState(at)) })
		}
	}
}

// storeCheckpoints keeps the state as it is before a position of the sequence, if that is wanted.
func (s *scan) storeCheckpoints(position index.Expr) {
	s.storeState(ir.OpCheckpoints, func(checkpoints *ir.Node) index.Expr {
		rows := checkpoints.Dims[0]
		first := s.TableEntry(checkpoints.Args[1], s.sequence).Between(index.Zero, rows)
		isBetween := position.Mod(checkpoints.Run).Min(index.One) // which makes the row negative
		return first.Add(position.Div(checkpoints.Run)).Min(rows).Sub(isBetween.Mul(rows.Most() + 1))
	})
}
