package gemm

import (
	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// An operand's tiles have M or N along their rows, and K along this axis.
const kAxis = emit.Columns

// operand is the A or a B of a GEMM.
type operand struct {
	gemm   *gemm
	buffer *pipeline.Buffer
	side   int // tile.A or tile.B, which is also its own mode, M or N
	origin int // of its contraction, for dumps
	// kPerColumn is 1, unless a column of the buffer is a byte of two 4-bit elements, or the scale of a block.
	kPerColumn int
	scales     *operand // of a block-scaled operand
}

// operandSpace returns the modes that one operand spans.
func operandSpace(s emit.Space, side int) emit.Space {
	s.Modes = [][]int{s.Modes[side], s.Modes[modeK], s.Modes[modeBatch]}
	return s
}

func (k *gemm) newOperand(n *ir.Node, side, tap int) *operand {
	o := pipeline.Operand{
		Name: "a", Value: n.Args[side], Type: k.atom.TypeA, Space: operandSpace(k.space, side),
		Atom: k.atom, KAxis: kAxis, Broadcast: side == tile.A,
	}
	o.Space.Fixed = k.halo.at(tap)
	if side == tile.B {
		o.Name, o.Type = "b", k.atom.TypeB
	}
	if k.atom.Scaling != nil {
		return k.newScaledOperand(n, side, o.Name)
	}
	return &operand{gemm: k, buffer: pipeline.NewBuffer(k.g, o), side: side, origin: n.Origin, kPerColumn: 1}
}

func (o *operand) read() pipeline.Read {
	mma := o.gemm.mma
	if o.kPerColumn == target.ScaleBlock {
		mma = mma.OfScales()
	}
	return pipeline.Read{MMA: mma, Side: o.side, KAxis: kAxis}
}

func (o *operand) allocate(stages int) {
	o.gemm.g.Origin = o.origin
	o.buffer.Allocate(o.bufferConfig(stages), o.read())
}

func (o *operand) bufferConfig(stages int) pipeline.Config {
	c := o.gemm.config
	config := pipeline.Config{
		Tile: layout.Coord{c.tile[o.side], c.tileK / o.kPerColumn}, Stages: stages, WGMMA: c.wgmma,
	}
	if o.side == tile.A {
		config.HaloRows = o.gemm.halo.rows()
	}
	if most := o.gemm.space.Size(o.side).Most(); most < c.tile[o.side] && !o.gemm.reduces() {
		config.LiveRows = most
	}
	return config
}

// locate places the operand's tile at a position along K.
func (o *operand) locate(firstK index.Expr) pipeline.Locator {
	return func(place layout.Point) ([]index.Expr, index.Guard) {
		corner := o.gemm.corner
		return o.buffer.Space.Point(
			corner[o.side].Add(place[emit.Rows]), firstK.Div(o.kPerColumn).Add(place[kAxis]), corner[modeBatch])
	}
}

// loadFragment reads one block along K of a step's tile into registers, from a row on.
func (o *operand) loadFragment(step, firstRow, kBlock index.Expr) tile.Tile {
	o.gemm.g.Origin = o.origin
	corner := layout.Point{firstRow, kBlock.Mul(o.gemm.config.fragmentK / o.kPerColumn)}
	fragment := o.buffer.LoadFragment(o.read(), step, corner)
	if o.scales != nil {
		fragment.Scales = o.scales.loadFragment(step, firstRow, kBlock).Regs
	}
	return fragment
}

// nonzeroBounds returns the bounds outside which the operand is zero, in terms of a position along the whole of K.
func (o *operand) nonzeroBounds(position index.Expr) (bounds index.Guard) {
	ev := o.gemm.g.NewEvaluator(o.buffer.Layout.Shape)
	at, guard := o.gemm.point(offsets{o.side: ev.Vars[emit.Rows], modeK: position})
	for t := ev.Bind(o.buffer.Value, at, guard); t.Node.Op == ir.OpView && t.Node.Value == 0; t = t.Args[0] {
		bounds = bounds.And(t.Valid)
	}
	return bounds
}
