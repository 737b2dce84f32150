package schedule

import (
	"hipdnn/internal/tile"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
)

// operand carries one side of a contraction from global memory, through its prologue and its ring
// of stages, into fragments. Its tiles have M or N along axis 0 and K along axis 1.
type operand struct {
	c    *contraction
	node *ir.Node // the product that it belongs to
	side int
	name string
	kind tensor.Type // in shared memory

	fast, width int  // the contiguous axis in global memory, and the vector along it
	lines       int  // the contiguous axis in shared memory
	async       bool // whether it bypasses registers

	layout layout.Layout // in which threads fetch a stage
	place  layout.Shared
	ring   *kernel.Memory
	stages int
}

func (c *contraction) newOperand(n *ir.Node, side int, atom *target.Atom) *operand {
	x, groups := n.Args[side], c.in.groups
	o := &operand{c: c, node: n, side: side, name: "ab"[side : side+1], kind: [...]tensor.Type{atom.Operand, atom.Second}[side], fast: 1}
	if c.near.Faster(x, groups[side], groups[groupK]) {
		o.fast = 0
	}
	var root *term
	in := space{c.in.dims, [][]int{groups[side], groups[groupK], groups[groupBatch]}}
	probe := c.probe(in, func(s *sweep, at []index.Expr, guard index.Guard) { root = s.bind(x, at, guard) })
	o.width = probe.width(o.fast)

	const leastAsyncBytes = 4
	o.async = c.Chip.AsyncCopy && root.plain() != nil && x.Type == o.kind && o.width*x.Type.Size() >= leastAsyncBytes &&
		(o.kind.Size() > 1 || o.fast == 1) // no instruction transposes bytes
	switch {
	case o.async, c.Chip.MatrixLoad && atom.Operand.Size() == 2, atom.Name != "" && atom.A.Regs() == 1:
		o.lines = o.fast // fragments can be read either way
	case atom.Name != "":
		o.lines = 1
	}
	return o
}

// allocate lays out the ring.
func (o *operand) allocate(stages int) {
	c, kind := o.c, o.kind
	shape, threads := layout.Coord{c.shape[o.side], c.depth}, c.Kernel.Threads
	o.width = min(o.width, shape[o.fast], tile.VectorBytes)
	if !o.async && threads > 1 { // every thread takes a share of the conversions
		o.width = min(o.width, max(shape[0]*shape[1]/threads, tile.VectorBytes/kind.Size()))
	}
	patch := layout.Coord{1, 1}
	patch[o.fast] = o.width
	if o.lines != o.fast { // a thread turns its patch over in registers
		patch[o.lines] = min(max(shape[0]*shape[1]/threads/o.width, 1), tile.VectorBytes/kind.Size(), shape[o.lines])
	}
	o.layout = c.blocked(shape, patch, o.fast, threads)
	writes := tile.Pattern(o.layout, o.lines, kind.Size())
	o.place = layout.Swizzle(shape, o.lines, kind.Size(), c.Chip.Banks, writes, c.product.Reads(o.side, o.lines))
	c.Origin = o.node.Origin
	o.stages, o.ring = stages, c.Shared(o.name, kind, stages*shape[0]*shape[1], c.Kernel.SharedBytes)
}

// stage returns the access to a step's stage, from a given k on.
func (o *operand) stage(vars layout.Point, step, k index.Expr) tile.Access {
	within := o.place.Offset(layout.Point{vars[0], k.Add(vars[1])})
	return tile.Access{Vars: vars, Mem: o.ring, Offset: step.Mod(o.stages).Mul(o.ring.Len / o.stages).Add(within)}
}

// fetch starts to load a step of K. The function that it returns completes the stage.
func (o *operand) fetch(step index.Expr) (complete func()) {
	c, kind := o.c, o.ring.Type
	s := c.newSweep(o.place.Shape)
	at, guard := c.point(map[int]index.Expr{o.side: s.vars[0], groupK: step.Mul(c.depth).Add(s.vars[1])})
	root, stage := s.bind(o.node.Args[o.side], at, guard), o.stage(s.vars, step, index.Const(0))
	plain := root.plain()
	if o.async {
		c.Prefetch(o.layout, o.width, stage, plain.access)
		return func() {}
	}
	s.load(o.layout, plain != nil)
	return func() {
		if plain != nil && plain.node.Type == kind && plain.tile.Layout.Regs() == o.layout.Regs() {
			c.Store(plain.tile, stage)
			return
		}
		along, _ := o.layout.Along(o.lines)
		c.Store(c.Map(o.name+"_stage", kind, along, func(at tile.Element) *kernel.Value {
			var v *kernel.Value
			if e := s.element(at); plain != nil {
				v = e.value(plain)
			} else {
				v = e.guarded(root, 0)
			}
			return c.Cast(v, kind)
		}), stage)
	}
}

// fragment reads one slice of a step's stage.
func (o *operand) fragment(step, slice index.Expr) tile.Tile {
	c := o.c
	vars := tile.Vars(layout.Coord{c.shape[o.side], c.slice})
	c.Origin = o.node.Origin
	return c.Fragment(o.name+"_fragment", c.product, o.side, o.lines, o.stage(vars, step, slice.Mul(c.slice)))
}

// zeros returns the bounds outside which the operand is zero, along a position k in the whole sum.
func (o *operand) zeros(k index.Expr) (bounds index.Guard) {
	s := o.c.newSweep(o.place.Shape)
	at, guard := o.c.point(map[int]index.Expr{o.side: s.vars[0], groupK: k})
	for t := s.bind(o.node.Args[o.side], at, guard); t.node.Op == ir.OpView && t.node.Value == 0; t = t.args[0] {
		bounds = bounds.And(t.valid)
	}
	return bounds
}
