package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Dequantize returns x times the scale of each block. A block has the given extents along the last axes.
func Dequantize(x, scale *Tensor, blockSize ...int32) *Tensor {
	return Apply(&DequantizeOp{X: x, Scale: scale, BlockSize: slices.Clone(blockSize)}).Y
}

// Quantize returns x in a narrow type, with a scale for each block along the last axis.
func Quantize(x *Tensor, blockSize int32, element, scaleType tensor.Type) (y, scale *Tensor) {
	op := Apply(&QuantizeOp{X: x, Y: new(Tensor).As(element), Scale: new(Tensor).As(scaleType), BlockSize: blockSize})
	return op.Y, op.Scale
}

// block returns a block's extent along every axis.
func (d *DequantizeOp) block() []int {
	extents := slices.Repeat([]int{1}, len(d.X.Dims)-len(d.BlockSize))
	for _, n := range d.BlockSize {
		extents = append(extents, int(n))
	}
	return extents
}

func (d *DequantizeOp) infer() error {
	if len(d.BlockSize) == 0 || len(d.BlockSize) > len(d.X.Dims) || slices.Min(d.BlockSize) < 1 {
		return fmt.Errorf("%w: block_size %v needs from 1 to %d positive values",
			ErrInvalid, d.BlockSize, len(d.X.Dims))
	}
	blocks := d.X.shape()
	for axis, extent := range d.block() {
		blocks[axis] = blocks[axis].CeilDiv(extent)
	}
	return cmp.Or(d.Scale.setDims(blocks), d.Y.setDims(d.X.shape()))
}

func (d *DequantizeOp) lower(l *lowering) {
	kind, at := l.floatType(d.X, d.Scale), ir.Coords(d.X.shape())
	scale := l.Cast(l.read(d.Scale), kind)
	if d.Negative {
		scale = l.Apply(ir.OpExp2, l.Apply(ir.OpNeg, scale))
	}
	for axis, extent := range d.block() {
		at[axis] = at[axis].Div(extent)
	}
	l.write(d.Y, l.Apply(ir.OpMul, l.Cast(l.read(d.X), kind), l.View(scale, d.X.shape(), at)))
}

func (q *QuantizeOp) infer() error {
	axis := *cmp.Or(q.Axis, new(-1))
	switch err := checkAxis(&axis, q.X); {
	case err != nil:
		return err
	case q.BlockSize < 1:
		return fmt.Errorf("%w: block_size %d must be positive", ErrInvalid, q.BlockSize)
	case q.Scale.Type != 0 && !q.Scale.Type.IsFloat(), q.Y.Type == tensor.Bool, q.Y.Type == tensor.F8E8M0:
		return fmt.Errorf(
			"%w: the scale needs a floating-point type, and the elements one that holds zero and more than one",
			ErrInvalid)
	}
	q.Axis = &axis
	blocks := slices.Replace(slices.Clone(q.X.shape()), axis, axis+1, q.X.shape()[axis].CeilDiv(int(q.BlockSize)))
	return cmp.Or(q.Y.setDims(q.X.shape()), q.Scale.setDims(blocks))
}

func (q *QuantizeOp) lower(l *lowering) {
	axis, kind := *q.Axis, l.floatType(q.X)
	length := min(int(q.BlockSize), q.X.shape()[axis].Most())
	blocks := formula{l.Func, kind, slices.Insert(slices.Clone(q.Scale.shape()), axis+1, index.One)}
	each := formula{l.Func, kind, slices.Insert(slices.Clone(q.Scale.shape()), axis+1, index.Const(length))}
	at := ir.Coords(each.dims)
	x := l.View(l.Cast(l.read(q.X), kind), each.dims,
		slices.Replace(at, axis, axis+2, at[axis].Mul(length).Add(at[axis+1])))

	_, largest := q.Y.Type.Limits()
	scale := blocks.roundUp(blocks.div(each.reduce(ir.OpMax, l.Apply(ir.OpAbs, x), blocks.dims), blocks.num(largest)),
		q.Scale.Type)
	divisor := l.Broadcast(l.Cast(scale, kind), each.dims)
	y := each.when(divisor, ir.OpEq, 0, each.num(0), each.div(x, divisor))
	if !q.Y.Type.IsFloat() {
		y = l.Apply(ir.OpRint, y)
	} else if !q.Y.Type.IsSmallFloat() { // the others saturate
		y = l.Apply(ir.OpMin, l.Apply(ir.OpMax, y, each.num(-largest)), each.num(largest))
	}
	at = ir.Coords(q.Y.shape())
	l.write(q.Y, l.View(l.Cast(y, q.Y.Type), q.Y.shape(),
		slices.Replace(at, axis, axis+1, index.Unflatten(at[axis], each.dims[axis:axis+2])...)))
	l.write(q.Scale, l.Reshape(scale, q.Scale.shape()))
}

// roundUp converts x, which is not negative, to the least value of a type that is no smaller, or to its largest.
func (f formula) roundUp(x *ir.Node, t tensor.Type) *ir.Node {
	_, largest := t.Limits()
	x = f.Apply(ir.OpMin, x, f.num(largest))
	if t == f.kind {
		return x
	}
	near := f.Cast(f.Cast(x, t), f.kind)
	// Adding between a half and one and a half of the last place rounds to the next value. F8E8M0 rounds down.
	step := 1.25 * t.Epsilon()
	if t == tensor.F8E8M0 {
		step = 1
	}
	next := f.Apply(ir.OpMax, f.scale(near, 1+step), f.add(near, f.num(2*t.Epsilon()*t.MinNormal())))
	return f.Cast(f.Apply(ir.OpSelect, f.Apply(ir.OpLt, near, x), next, near), t)
}
