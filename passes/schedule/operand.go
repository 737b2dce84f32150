package schedule

import (
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
)

// operand is one side of a contraction. Its tiles have M or N along axis 0 and K along axis 1.
type operand struct {
	*ring
	c      *contraction
	origin int
	side   int
}

func (c *contraction) newOperand(n *ir.Node, side int, atom *target.Atom) *operand {
	in := space{c.in.dims, [][]int{c.in.groups[side], c.in.groups[groupK], c.in.groups[groupBatch]}}
	return &operand{c.newRing("ab"[side:side+1], n.Args[side], [...]tensor.Type{atom.TypeA, atom.TypeB}[side], in, atom, 1), c, n.Origin, side}
}

func (o *operand) prepare(stages int) {
	o.Origin = o.origin
	o.allocate(layout.Coord{o.c.shape[o.side], o.c.depth}, stages, o.reads(o.c.product, o.side, 1))
}

// start begins to load a step of K, which is the ring's step with a number. The function that it returns completes the stage.
func (o *operand) start(number, step index.Expr) (complete func()) {
	return o.fetch(number, func(p layout.Point) ([]index.Expr, index.Guard) {
		return o.c.point(map[int]index.Expr{o.side: p[0], groupK: step.Mul(o.c.depth).Add(p[1])})
	})
}

// slice reads one slice of a step's stage.
func (o *operand) slice(step, slice index.Expr) tile.Tile {
	o.Origin = o.origin
	return o.fragment(o.c.product, o.side, 1, step, layout.Point{index.Const(0), slice.Mul(o.c.slice)})
}

// zeros returns the bounds outside which the operand is zero, along a position k in the whole sum.
func (o *operand) zeros(k index.Expr) (bounds index.Guard) {
	s := o.newSweep(o.place.Shape)
	at, guard := o.c.point(map[int]index.Expr{o.side: s.vars[0], groupK: k})
	for t := s.bind(o.value, at, guard); t.node.Op == ir.OpView && t.node.Value == 0; t = t.args[0] {
		bounds = bounds.And(t.valid)
	}
	return bounds
}
