package pipeline

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// In its im2col mode, TMA copies some channels of a run of pixels. The run steps along the rows of a bounding box, and
// on into the next row and the next image. An offset then moves every pixel to one tap of its window. These are the
// limits of cuTensorMapEncodeIm2col in the CUDA Driver API.
const (
	mostSpatialAxes = 3
	mostPixelStep   = 8
)

// cornerLimits bounds the corners of the bounding box, by the number of spatial axes. Offsets are below twice that.
var cornerLimits = [mostSpatialAxes + 1]int{1: 1 << 15, 2: 1 << 7, 3: 1 << 4}

// im2col is an operand whose panels TMA can gather in that mode, such as a convolution's image.
type im2col struct {
	load *emit.Term
	// These place an element: in the mode that a panel's rows span, in the other, and in the batch.
	pixel, panel, column, batch index.Expr
	panelWidth                  int

	descriptor      tensor.TMADescriptor
	coords, offsets []index.Expr // of a panel's copy, in terms of pixel, panel and batch
	bounds          index.Guard  // outside which TMA writes zeros
}

// findIm2col returns nil unless index algebra shows that TMA's im2col mode can copy every panel of every tile. It takes
// the widest panels that never straddle two taps.
func (b *Buffer) findIm2col(shape layout.Coord) *tensorMap {
	if !b.g.Chip.TMA || !b.Async || b.Type.Size() != tmaElementBytes || len(b.Space.Modes) <= emit.Batch ||
		shape[otherAxis(b.globalFast)] > maxBoxLength {
		return nil
	}
	for width := b.wgmmaLayout(shape).Panel; width >= LeastIm2colChannels; width /= 2 {
		if m := b.findIm2colOfPanels(shape, width); m != nil {
			return m
		}
	}
	return nil
}

// LeastIm2colChannels is the narrowest panel that TMA gathers. Threads copy narrower ones faster.
const LeastIm2colChannels = 32

func (b *Buffer) findIm2colOfPanels(shape layout.Coord, panelWidth int) *tensorMap {
	if shape[b.globalFast]%panelWidth != 0 {
		return nil
	}
	slow := otherAxis(b.globalFast)
	pixels, panels := b.Space.Size(slow), b.Space.Size(b.globalFast).RoundUp(shape[b.globalFast]).Div(panelWidth)
	x := im2col{
		pixel: index.Var("pixel", pixels), panel: index.Var("panel", panels), column: index.Var("along", panelWidth),
		batch: index.Var("batch", b.Space.Size(emit.Batch)), panelWidth: panelWidth,
	}
	positions := []index.Expr{emit.Batch: x.batch}
	positions[slow], positions[b.globalFast] = x.pixel, x.panel.Mul(panelWidth).Add(x.column)
	at, guard := b.Space.Point(positions...)
	x.load = b.g.NewEvaluator(shape).Bind(b.Value, at, guard).PlainLoad()
	if !isTMASource(x.load) {
		return nil
	}

	// Rows beyond the operand's may hold anything, unless they are summed.
	mayRunOn := slow != b.KAxis || pixels.MultipleOf(shape[slow])
	numbers := []index.Expr{x.pixel}
	if batch := b.Space.Modes[emit.Batch]; mayRunOn && len(batch) > 0 { // whose first axis may be that of split-K
		numbers = append(numbers, at[batch[0]].Times(pixels).Add(x.pixel))
	}
	for _, number := range numbers {
		found := x
		total, matches := found.match(number, shape[slow], slow == b.KAxis)
		if matches && (mayRunOn || total == pixels) {
			return &tensorMap{buffer: x.load.Node.Buffer, descriptor: &found.descriptor, im2col: &found}
		}
	}
	return nil
}

// match describes the tensor with the pixels numbered so, and returns how many its bounding boxes have in all.
func (x *im2col) match(number index.Expr, rows int, rowsAreSummed bool) (total index.Dim, matches bool) {
	buffer, axes := x.load.Node.Buffer, x.axes()
	// The slowest axis may choose among stacks of images. A run then goes on into the next stack, and not into zeros.
	stack, stacks := index.Zero, index.One
	if last := len(axes) - 1; last > 1 && !rowsAreSummed && x.isUniform(x.load.At[axes[last]]) &&
		buffer.Strides[axes[last]] == buffer.Strides[axes[last-1]].Times(buffer.Dims[axes[last-1]]) {
		stack, stacks, axes = x.load.At[axes[last]], buffer.Dims[axes[last]], axes[:last]
	}
	if len(axes) < 2 || !x.addChannels(axes[0]) {
		return total, false
	}
	slowest := axes[len(axes)-1]
	total, images, imageStride := index.One, index.One, buffer.Strides[slowest].Times(buffer.Dims[slowest])
	image := number
	for _, axis := range axes[1:] {
		if axis == slowest && len(x.offsets) > 0 && x.load.At[axis] == image {
			images, imageStride = buffer.Dims[axis], buffer.Strides[axis]
			break
		}
		places, isSpatial := x.addSpatialAxis(axis, image)
		if !isSpatial {
			return total, false
		}
		total, image = total.Times(places), image.Over(places)
	}
	total = total.Times(images)
	x.addAxis(stacks.Times(images), imageStride, stack.Times(images).Add(image))
	x.descriptor.Box = slices.Repeat([]int{1}, len(x.coords))
	x.descriptor.Box[0], x.descriptor.Box[1] = x.panelWidth, rows
	x.bounds = x.bounds.And(index.Below(stack, stacks))
	if stacks == index.One {
		x.bounds = x.bounds.And(index.Below(number, total))
	}
	return total, x.followGuard() && x.isWithinLimits()
}

// axes returns the tensor's from the fastest to the slowest, but for those of length 1 that no element leaves.
func (x *im2col) axes() []int {
	axes := tensor.Order(index.Typicals(x.load.Node.Buffer.Strides))
	slices.Reverse(axes)
	return slices.DeleteFunc(axes, func(axis int) bool {
		return x.load.Node.Buffer.Dims[axis] == index.One && x.load.At[axis] == index.Zero
	})
}

func (x *im2col) addAxis(length, stride index.Dim, coord index.Expr) {
	d := &x.descriptor
	d.Dims, d.Strides = append(d.Dims, dim.Of(length)), append(d.Strides, dim.Of(stride.Mul(tmaElementBytes)))
	x.coords = append(x.coords, coord)
}

// isUniform reports whether an expression is the same throughout a panel.
func (x *im2col) isUniform(e index.Expr) bool { return !e.Uses(x.pixel) && !e.Uses(x.column) }

func (x *im2col) addChannels(axis int) bool {
	buffer, first := x.load.Node.Buffer, x.load.At[axis].Sub(x.column)
	x.addAxis(buffer.Dims[axis], index.One, first)
	x.bounds = x.bounds.And(index.Below(x.load.At[axis], buffer.Dims[axis]))
	return buffer.Strides[axis] == index.One && x.isUniform(first) && first.Least() >= 0 &&
		first.MultipleOf(tile.VectorBytes/tmaElementBytes)
}

// addSpatialAxis looks for the bounding box in which an axis takes the lowest digit of a number. It returns how many
// places the box has along that axis.
func (x *im2col) addSpatialAxis(axis int, number index.Expr) (places index.Dim, found bool) {
	buffer, at, step := x.load.Node.Buffer, x.load.At[axis], 0
	terms, _ := at.Terms()
	for _, t := range terms {
		if t.Atom.Uses(x.pixel) {
			step = num.GCD(step, num.Abs(t.Weight))
		}
	}
	if step == 0 || step > mostPixelStep {
		return places, false
	}
	// The box is longer than the axis by its padding, and shorter by its window: try 0, -1, 1, -2 and so on.
	for try := range 2 * cornerLimits[2] {
		excess := (try + 1) / 2 * (1 - try%2*2)
		places = buffer.Dims[axis].Plus(excess).CeilDiv(step)
		if places.Least() < 1 {
			continue
		}
		start := number.Rem(places).Mul(step)
		if shift := at.Sub(start); x.isUniform(shift) {
			d, lower := &x.descriptor, shift.Least()
			d.Lower, d.Upper, d.Steps = append(d.Lower, lower), append(d.Upper, lower+excess), append(d.Steps, step)
			x.addAxis(buffer.Dims[axis], buffer.Strides[axis], start.Plus(lower))
			x.offsets = append(x.offsets, shift.Plus(-lower))
			x.bounds = x.bounds.And(index.Below(at, buffer.Dims[axis]))
			return places, true
		}
	}
	return places, false
}

// followGuard reports whether TMA can write zeros wherever the load's guard fails. A panel that lies wholly beyond a
// bound is moved beyond the last channel.
func (x *im2col) followGuard() bool {
	channels := dim.Exprs(x.descriptor.Dims)[0]
	for _, b := range x.load.Guard {
		switch {
		case slices.Contains(x.bounds, b):
		case x.isUniform(b.Expr) && b.Expr.Least() >= 0 && b.Size.Least() > 0:
			x.coords[0] = x.coords[0].Add(b.Expr.Over(b.Size).Times(channels.RoundUp(x.panelWidth)))
		default:
			return false
		}
	}
	return true
}

func (x *im2col) isWithinLimits() bool {
	d := x.descriptor
	if len(x.offsets) > mostSpatialAxes || slices.ContainsFunc(x.coords, index.Expr.Wide) {
		return false
	}
	limit := cornerLimits[len(x.offsets)]
	corners := slices.Concat(d.Lower, d.Upper)
	return -limit <= slices.Min(corners) && slices.Max(corners) < limit &&
		!slices.ContainsFunc(x.offsets, func(e index.Expr) bool { return e.Most() >= 2*limit }) &&
		!slices.ContainsFunc(dim.Exprs(d.Dims), func(n index.Dim) bool { return n.Least() == 0 }) &&
		!slices.ContainsFunc(dim.Exprs(d.Strides[1:]), func(s index.Dim) bool { return !isTMAStride(s) })
}

// placeIm2col gives a load the coordinates and offsets of the panel that starts at a coordinate of the operand.
func (b *Buffer) placeIm2col(load *kernel.TMALoad, at []index.Expr) {
	x := b.tma.im2col
	position := func(mode int) index.Expr {
		axes := b.Space.Modes[mode]
		return index.Flatten(num.Pick(at, axes), num.Pick(b.Space.Dims, axes))
	}
	values := map[index.Expr]index.Expr{
		x.pixel: position(otherAxis(b.globalFast)), x.panel: position(b.globalFast).Div(x.panelWidth),
		x.batch: position(emit.Batch),
	}
	for _, e := range x.coords {
		load.Coords = append(load.Coords, b.g.NameIndex("tma_coord", e.Subst(values)))
	}
	for _, e := range x.offsets {
		load.Offsets = append(load.Offsets, b.g.NameIndex("tma_offset", e.Subst(values)))
	}
}
