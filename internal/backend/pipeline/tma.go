package pipeline

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// TMA copies a box of a tensor, and fills with zeros whatever lies outside the tensor. These are the limits of
// cuTensorMapEncodeTiled in the CUDA Driver API.
const (
	minTMARank   = 2
	maxTMARank   = 5
	maxBoxLength = 256
	maxTMAStride = 1 << 40
)

// narrowLineBytes are those of the panels of a tile that whole lines do not cover.
const narrowLineBytes = 64

// tmaElementBytes is the size of every tensor map's elements. Bytes go in pairs.
const tmaElementBytes = 2

// tensorMap is an operand as TMA sees it.
type tensorMap struct {
	buffer     *ir.Buffer
	descriptor *tensor.TMADescriptor
	param      *kernel.Memory // once it has been added to the kernel
	axes       []int          // of the operand's tensor, from the tensor map's fastest to its slowest
	merged     [][]int        // the buffer's own axes that make up each of those
	im2col     *im2col        // stands for those two in that mode
}

func isTMAStride(bytes index.Dim) bool {
	return bytes.Least() > 0 && bytes.MultipleOf(tile.VectorBytes) && bytes.Most() < maxTMAStride
}

// isTMASource reports whether a load reads a tensor by its own axes, from an address that a tensor map can hold.
func isTMASource(load *emit.Term) bool {
	return len(load.Node.Map) == 0 && load.Node.Buffer.Alignment >= tile.VectorBytes
}

// box is one panel of an arbitrary tile, followed through the operand's views to the tensor in memory. A panel has rows
// of up to 128 bytes: see [layout.Shared].
type box struct {
	load *emit.Term
	// These are the tensor's, and the box's place in it, after some axes have been merged.
	dims, strides []index.Dim
	at            []index.Expr
	merged        [][]int

	row, column index.Expr // the variables for a place in the panel
	rows        int
	offsets     []index.Expr // how far that place lies from the box's corner, along each axis of the tensor
}

// SuitsTMA reports whether TMA could copy tiles of a shape for wgmma.
func (b *Buffer) SuitsTMA(shape layout.Coord) bool { return b.findTensorMap(shape) != nil }

// findTensorMap returns nil unless index algebra shows that every panel of every tile is a box of the tensor, and that
// the operand is zero exactly where that box leaves the tensor.
func (b *Buffer) findTensorMap(shape layout.Coord) *tensorMap {
	panelWidth := b.wgmmaLayout(shape).Panel
	if shape[b.globalFast]%panelWidth != 0 && panelWidth*b.Type.Size() > narrowLineBytes {
		panelWidth /= 2
	}
	if !b.g.Chip.TMA || !b.Async || shape[otherAxis(b.globalFast)] > maxBoxLength ||
		shape[b.globalFast]%panelWidth != 0 {
		return nil
	}
	x := b.arbitraryBox(shape, panelWidth)
	if !isTMASource(x.load) {
		return nil
	}
	if m := x.tensorMap(b.Type.Size(), false); m != nil {
		return m
	}
	return x.tensorMap(b.Type.Size(), true)
}

func (x box) tensorMap(elementSize int, mergesAxes bool) *tensorMap {
	x.findAxes(mergesAxes)
	x.findOffsets()
	if !x.isZeroOnlyOutsideTensor() {
		return nil
	}
	axes := x.axes()
	descriptor := x.describe(axes, elementSize)
	if descriptor == nil {
		return nil
	}
	return &tensorMap{buffer: x.load.Node.Buffer, descriptor: descriptor, axes: axes, merged: x.merged}
}

func (b *Buffer) arbitraryBox(shape layout.Coord, panelWidth int) box {
	slow := otherAxis(b.globalFast)
	ev, tiles := b.g.NewEvaluator(shape), b.Space.Tiles(shape)
	x := box{row: ev.Vars[slow], column: index.Var("along", panelWidth), rows: shape[slow]}
	place := ev.Vars
	place[b.globalFast] = index.Var("panel", shape[b.globalFast]/panelWidth).Mul(panelWidth).Add(x.column)
	at, guard := b.Space.TilePoint(place, shape,
		index.Var("down", tiles[emit.Rows]), index.Var("across", tiles[emit.Columns]),
		index.Var("batch", b.Space.Size(emit.Batch)))
	x.load = ev.Bind(b.Value, at, guard).PlainLoad()
	return x
}

func (x *box) findOffsets() {
	for _, e := range x.at {
		terms, _ := e.Terms()
		terms = slices.DeleteFunc(terms, func(t index.Term) bool {
			return !t.Atom.Uses(x.column) && !t.Atom.Uses(x.row)
		})
		x.offsets = append(x.offsets, index.Sum(terms, 0))
	}
}

// findAxes lists the tensor's. With merges, it joins those that follow each other in memory, and between which a tile's
// rows may wrap round, as those of a batch of images or sequences do.
func (x *box) findAxes(merges bool) {
	buffer := x.load.Node.Buffer
	for _, axis := range tensor.Order(index.Typicals(buffer.Strides)) {
		e, length, stride, last := x.load.At[axis], buffer.Dims[axis], buffer.Strides[axis], len(x.dims)-1
		if merges && last >= 0 && x.strides[last] == stride.Times(length) && e.Uses(x.row) && e.IsBelow(length) {
			x.dims[last], x.strides[last] = x.dims[last].Times(length), stride
			x.merged[last] = append(x.merged[last], axis)
		} else {
			x.dims, x.strides = append(x.dims, length), append(x.strides, stride)
			x.merged = append(x.merged, []int{axis})
		}
	}
	x.at = mergedPlace(x.load, x.merged)
}

func mergedPlace(load *emit.Term, merged [][]int) (at []index.Expr) {
	for _, axes := range merged {
		at = append(at, index.Flatten(num.Pick(load.At, axes), num.Pick(load.Node.Buffer.Dims, axes)))
	}
	return at
}

// isZeroOnlyOutsideTensor reports whether the load's guard asks for nothing but the tensor's own bounds.
func (x box) isZeroOnlyOutsideTensor() bool {
	var bounds index.Guard
	for axis, e := range x.at {
		bounds = bounds.And(index.Below(e, x.dims[axis]))
	}
	// A bound on the rows may be one on their slower axis, as where each token has a row for each of four heads.
	isImplied := func(b index.Bound) bool {
		for group := 1; group <= x.rows && b.Size.MultipleOf(group); group *= 2 {
			if len(bounds.And(index.Below(b.Expr.Div(group), b.Size.Div(group)))) == len(bounds) {
				return true
			}
		}
		return false
	}
	return !slices.ContainsFunc(x.load.Guard, func(b index.Bound) bool { return !isImplied(b) })
}

// axes orders the tensor's axes by how soon they advance, as first the column and then the row counts up. It leaves out
// an axis of length 1, unless the box may leave the tensor along it.
func (x box) axes() (axes []int) {
	for axis, e := range x.at {
		if x.dims[axis] != index.One || len(index.Below(e, 1)) > 0 {
			axes = append(axes, axis)
		}
	}
	slices.SortStableFunc(axes, func(a, b int) int {
		return cmp.Compare(x.firstRowWithOffset(a), x.firstRowWithOffset(b))
	})
	return axes
}

// firstRowWithOffset returns the first row in whose second column an axis has advanced.
func (x box) firstRowWithOffset(axis int) int {
	for row := range x.rows {
		offset := x.offsets[axis].Eval(func(v index.Expr) int {
			switch v {
			case x.column:
				return 1
			case x.row:
				return row
			}
			return 0
		})
		if offset != 0 {
			return row
		}
	}
	return math.MaxInt
}

// describe returns the tensor map with some axes, or nil if TMA cannot copy the box through one.
func (x box) describe(axes []int, elementSize int) *tensor.TMADescriptor {
	if len(axes) < minTMARank || len(axes) > maxTMARank {
		return nil
	}
	m := &tensor.TMADescriptor{} // whose dims and strides may be symbolic
	// TMA writes the box row-major. So flattening all axes but the fastest must give the row of the panel.
	flatRow, rows := index.Const(0), 1
	for i, axis := range axes {
		first, last := x.offsets[axis].Range()
		stride := x.strides[axis].Mul(elementSize)
		if first < 0 || x.at[axis].Wide() || x.dims[axis].Least() == 0 {
			return nil
		}
		if i > 0 {
			if !isTMAStride(stride) {
				return nil
			}
			flatRow = flatRow.Add(x.offsets[axis].Mul(rows))
			rows *= last + 1
		}
		m.Dims, m.Strides = append(m.Dims, dim.Of(x.dims[axis])), append(m.Strides, dim.Of(stride))
		m.Box = append(m.Box, last+1)
	}
	fastest := axes[0]
	contiguous := x.offsets[fastest] == x.column && m.Strides[0] == elementSize
	aligned := x.at[fastest].Sub(x.column).MultipleOf(tile.VectorBytes / elementSize)
	perElement := tmaElementBytes / elementSize
	if !contiguous || !aligned || flatRow != x.row || rows != x.rows || !x.dims[fastest].MultipleOf(perElement) {
		return nil
	}
	m.Dims[0], m.Strides[0], m.Box[0] = dim.Of(x.dims[fastest].Div(perElement)), tmaElementBytes, m.Box[0]/perElement
	return m
}

// TMAMayStartEvery reports whether TMA copies the tiles, and could from any row that is a multiple of a step.
func (b *Buffer) TMAMayStartEvery(step int) bool {
	switch {
	case !b.UsesTMA():
		return false
	case b.tma.im2col != nil:
		return b.globalFast == emit.Columns
	case b.globalFast == emit.Rows:
		return b.tma.descriptor.Dims[0] == dim.Of(b.Space.Size(emit.Rows)) && step*b.Type.Size() >= tile.VectorBytes
	}
	// The rows must run along one axis of the tensor map, and over all of it.
	d := b.tma.descriptor
	return d.Box[1] == b.rows && d.Dims[1] == dim.Of(b.Space.Size(emit.Rows))
}

// fetchByTMA has one thread start the copies of a step's tile, one for each panel. With multicast, the workgroups of
// the cluster take turns to issue them, but each expects the bytes on its own mbarrier.
func (b *Buffer) fetchByTMA(step index.Expr, locate Locator) {
	g, shape := b.g, layout.Coord{b.rows, b.Layout.Shape[emit.Columns]}
	g.ElectOne(func() {
		g.Emit(&kernel.MBarrierArrive{MBarrier: b.fullBarrier(step), ExpectBytes: shape.Area() * b.Type.Size()})
		ownTurn := index.Below(step.Add(g.Kernel.Block).Mod(max(b.Multicast, 1)), 1)
		g.If(ownTurn, func() {
			for column := 0; column < shape[b.globalFast]; column += b.Layout.Panel {
				corner := layout.Point{index.Const(0), index.Const(0)}
				corner[b.globalFast] = index.Const(column)
				b.loadPanel(step, corner, locate)
			}
		})
	})
}

func (b *Buffer) loadPanel(step index.Expr, corner layout.Point, locate Locator) {
	at, guard := locate(corner)
	load := &kernel.TMALoad{
		Dst: b.Ref(corner, step),
		Src: b.tma.param, MBarrier: b.fullBarrier(step), Multicast: b.Multicast,
	}
	if b.tma.im2col != nil {
		b.placeIm2col(load, at)
		b.g.Emit(load)
		return
	}
	source := b.g.NewEvaluator(b.Layout.Shape).Bind(b.Value, at, guard).PlainLoad()
	coords := num.Pick(mergedPlace(source, b.tma.merged), b.tma.axes)
	coords[0] = coords[0].Div(tmaElementBytes / b.Type.Size())
	for _, e := range coords {
		load.Coords = append(load.Coords, b.g.NameIndex("tma_coord", e))
	}
	b.g.Emit(load)
}
