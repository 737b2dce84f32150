package ops

import (
	"cmp"
	"fmt"
	"math"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Uniform returns random floats in [0, 1): those from an offset on of the stream that a seed names. Both are integers.
// For new numbers at the next run, advance the offset by as many as were drawn.
func Uniform(seed, offset *Tensor, dims ...int) *Tensor {
	return Apply(&UniformOp{Seed: seed, Offset: offset, Y: WithDims(dims...).As(tensor.F32)}).Y
}

func (u *UniformOp) infer() error {
	if err := cmp.Or(u.Y.checkGiven(), checkIndices(u.Seed, u.Offset)); err != nil {
		return err
	}
	switch {
	case u.Seed.count() != index.One || u.Offset.count() != index.One:
		return fmt.Errorf("%w: the seed and the offset must each be one integer", ErrShape)
	case u.Y.count().Most() > math.MaxInt32:
		return fmt.Errorf("%w: it draws fewer than 2^31 numbers at a time", ErrUnsupported)
	}
	return nil
}

// lower is SplitMix64 (Steele, Lea and Flood, "Fast Splittable Pseudorandom Number Generators", 2014), which can start
// anywhere in its stream. The seed is mixed too, so that the streams of nearby seeds are unrelated.
func (u *UniformOp) lower(l *lowering) {
	const goldenGamma, keptBits = 0x9e3779b97f4a7c15, 24
	f := formula{l.Func, tensor.I64, u.Y.shape()}
	scalar := func(t *Tensor) *ir.Node {
		return l.Broadcast(l.Reshape(l.Cast(l.read(t), f.kind), index.Dims(1)), f.dims)
	}
	number := l.Cast(l.Index(f.dims, index.Flatten(ir.Coords(f.dims), f.dims)), f.kind)
	steps := f.add(f.add(number, scalar(u.Offset)), f.num(1))
	bits := f.mix64(f.add(f.mix64(scalar(u.Seed)), f.mul(steps, f.bits64(goldenGamma))))
	kept := l.Cast(l.Apply(ir.OpShr, bits, f.num(64-keptBits)), tensor.I32)
	l.write(u.Y, formula{l.Func, tensor.F32, f.dims}.scale(l.Cast(kept, tensor.F32), 1.0/(1<<keptBits)))
}

// mix64 is SplitMix64's finaliser.
func (f formula) mix64(z *ir.Node) *ir.Node {
	fold := func(z *ir.Node, shift float64) *ir.Node {
		return f.Apply(ir.OpBitXor, z, f.Apply(ir.OpShr, z, f.num(shift)))
	}
	z = f.mul(fold(z, 30), f.bits64(0xbf58476d1ce4e5b9))
	z = f.mul(fold(z, 27), f.bits64(0x94d049bb133111eb))
	return fold(z, 31)
}

// bits64 builds a constant from its halves, since the IR's constants are doubles.
func (f formula) bits64(bits uint64) *ir.Node {
	const wordBits = 32
	high := f.Apply(ir.OpShl, f.num(float64(bits>>wordBits)), f.num(wordBits))
	return f.Apply(ir.OpBitOr, high, f.num(float64(uint32(bits))))
}
