package pipeline

import (
	"cmp"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// TMAOutput is a store whose tiles TMA copies from shared memory, while the threads go on with other work.
type TMAOutput struct {
	// Layout places a tile in shared memory.
	Layout layout.Shared

	g         *emit.Generator
	tensorMap *tensorMap
	store     *ir.Node
}

// NewTMAOutput returns nil unless every tile that a locator can stand for is a box of a store's tensor. The tiles are
// cut into panels of a width, along an axis.
func NewTMAOutput(
	g *emit.Generator, store *ir.Node, shape layout.Coord, fastAxis, panelWidth int, anyTile Locator,
) *TMAOutput {
	slow, size := otherAxis(fastAxis), store.Type.Size()
	x := box{row: tile.Vars(shape)[slow], column: index.Var("along", panelWidth), rows: shape[slow]}
	var place layout.Point
	place[slow], place[fastAxis] = x.row, index.Var("panel", shape[fastAxis]/panelWidth).Mul(panelWidth).Add(x.column)
	at, guard := anyTile(place)
	x.load = &emit.Term{Node: store, At: at, Guard: guard}
	if !g.Chip.TMA || !isTMASource(x.load) || store.Buffer.Ragged != nil || x.rows > maxBoxLength {
		return nil
	}
	m := cmp.Or(x.tensorMap(size, false), x.tensorMap(size, true))
	// TMA may write up to the end of the 16 bytes in which a row ends.
	if m == nil || !dim.Exprs(m.descriptor.Dims)[0].MultipleOf(tile.VectorBytes/tmaElementBytes) {
		return nil
	}
	m.param = g.TensorMapParam(emit.BufferName(m.buffer), g.Params[m.buffer], m.descriptor)
	return &TMAOutput{Layout: layout.TMASwizzle(shape, fastAxis, size, panelWidth*size), g: g, tensorMap: m, store: store}
}

// Start has one thread start to copy the panels of a tile that all have written to shared memory. It leaves out those
// for whose corner a guard fails.
func (o *TMAOutput) Start(staged kernel.Ref, locate Locator, isLive func(corner layout.Point) index.Guard) {
	g, fast := o.g, o.Layout.Fast
	g.Emit(&kernel.ProxyFence{})
	g.Barrier()
	g.ElectOne(func() {
		for first := 0; first < o.Layout.Shape[fast]; first += o.Layout.Panel {
			corner := layout.Point{index.Zero, index.Zero}
			corner[fast] = index.Const(first)
			at, _ := locate(corner)
			g.If(isLive(corner), func() {
				g.Emit(&kernel.TMAStore{
					Dst: o.tensorMap.param, Coords: o.tensorMap.coords(g, &emit.Term{Node: o.store, At: at}),
					Src: kernel.Ref{Mem: staged.Mem, Index: staged.Index.Add(o.Layout.Offset(corner))},
				})
			})
		}
	})
}

// Wait blocks the thread that starts the copies until they have read their tiles.
func (o *TMAOutput) Wait() { o.g.ElectOne(func() { o.g.Emit(&kernel.TMAStoreWait{}) }) }
