package ops

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// asOperand rounds a gradient to the 16-bit type of a product's operands, so that the backward products take the same
// matrix instructions as the forward one.
func asOperand(dy *Tensor, operands ...*Tensor) *Tensor {
	narrow := operands[0].Type
	if dy.Type == narrow || !narrow.IsHalf() ||
		slices.ContainsFunc(operands, func(t *Tensor) bool { return t.Type != narrow }) {
		return dy
	}
	return Cast(dy, narrow)
}

func matrixTranspose(x *Tensor) *Tensor {
	last := len(x.Dims) - 1
	return Transpose(x, append(num.Range(0, last-1), last, last-1)...)
}

func (d *differentiator) matMul(op *MatMulOp, dy *Tensor) {
	a, b := op.A, op.B
	dy = asOperand(dy, a, b)
	d.pass(a, func() *Tensor { return sumBatches(MatMul(dy, matrixTranspose(b)), a.Dims) })
	d.pass(b, func() *Tensor {
		if dim.Product(b.Dims[:len(b.Dims)-2]...) != 1 {
			return sumBatches(MatMul(matrixTranspose(a), dy), b.Dims)
		}
		// One matrix serves every batch, so one product sums over all their rows.
		return reshapedTo(MatMul(matrixTranspose(asMatrix(a)), asMatrix(dy)), b.Dims...)
	})
}

// asMatrix merges all axes but the last.
func asMatrix(x *Tensor) *Tensor {
	last := len(x.Dims) - 1
	return reshapedTo(x, dim.Product(x.Dims[:last]...), x.Dims[last])
}

// sumBatches adds up each run of matrices that one of an operand with some dims has served.
func sumBatches(x *Tensor, dims []int) *Tensor {
	missing := len(x.Dims) - len(dims)
	for axis := range len(x.Dims) - 2 {
		own := 1
		if axis >= missing {
			own = dims[axis-missing]
		}
		if own != 1 && own != x.Dims[axis] {
			runs := Reshape(x, withLength(x.Dims, axis, own, dim.Quotient(x.Dims[axis], own))...)
			x = Reshape(Sum(runs, axis+1), withLength(x.Dims, axis, own)...)
		}
	}
	return sumTo(x, dims)
}

func (d *differentiator) groupedMatMul(op *GroupedMatMulOp, dy *Tensor) {
	tokens, experts := op.Token, op.Weight.Dims[0]
	dy = asOperand(dy, tokens, op.Weight)
	// Gather counts a negative index from the end, but here it is out of range.
	routes := func(places *Tensor, rows int) *Tensor {
		return Reshape(Where(Less(places, d.integer(0)), d.integer(rows), places), op.TokenIndex.Elements())
	}
	var sources *Tensor
	switch op.Mode {
	case RouteGather:
		sources = routes(op.TokenIndex, tokens.Dims[1])
		tokens = Gather(tokens, 1, sources)
	case RouteScatter:
		choices, topK := reshapedTo(op.TokenKs, op.TokenIndex.Dims...), d.integer(int(op.TopK))
		places := Add(Mul(Cast(op.TokenIndex, tensor.I64), topK), choices)
		dy = Gather(dy, 1, routes(Where(d.within(choices, 0, int(op.TopK)), places, d.integer(nowhere)), dy.Dims[1]))
	default:
	}
	d.pass(op.Token, func() *Tensor {
		routed := GroupedMatMul(dy, matrixTranspose(op.Weight), op.Offsets)
		if sources != nil {
			return d.undoGather(op.Token.Dims, 1, sources, routed)
		}
		return routed
	})
	d.pass(op.Weight, func() *Tensor {
		byGroup := Apply(&GroupedMatMulBackwardOp{
			DOutput: dy, Token: tokens, Offsets: op.Offsets, DWeight: WithDims(withLength(op.Weight.Dims, 0,
				op.Groups())...),
		}).DWeight
		return sumTo(Reshape(byGroup, withLength(op.Weight.Dims, 0, op.Groups()/experts, experts)...), op.Weight.Dims)
	})
}

// convolution serves all three passes, each of which is bilinear, and has the other two as its gradients.
func (d *differentiator) convolution(operation Operation, gradient *Tensor) {
	var image, filters, result *Tensor
	var p ConvParams
	gradient = asOperand(gradient, d.node.Inputs()...)
	switch op := operation.(type) {
	case *ConvOp:
		image, filters, result, p = op.X, op.W, gradient, op.ConvParams
	case *ConvDataGradOp:
		image, filters, result, p = gradient, op.W, op.DY, op.ConvParams
	case *ConvFilterGradOp:
		image, filters, result, p = op.X, gradient, op.DY, op.ConvParams
	}
	passUnlessGiven := func(x *Tensor, compute func() *Tensor) {
		if x != gradient {
			d.pass(x, compute)
		}
	}
	passUnlessGiven(image, func() *Tensor {
		return Apply(&ConvDataGradOp{DY: result, W: filters, DX: WithDims(image.Dims...), ConvParams: p}).DX
	})
	passUnlessGiven(filters, func() *Tensor {
		return Apply(&ConvFilterGradOp{X: image, DY: result, DW: WithDims(filters.Dims...), ConvParams: p}).DW
	})
	passUnlessGiven(result, func() *Tensor { return Conv(image, filters, p) })
}

func (d *differentiator) resample(op *ResampleOp, dy *Tensor) error {
	if op.Mode == PoolMax {
		if err := d.save(&op.Index, tensor.I32); err != nil {
			return err
		}
	}
	d.accumulate(op.X, Apply(&ResampleBackwardOp{
		DY: dy, Index: op.Index, DX: WithDims(op.X.Dims...), ResampleParams: op.ResampleParams,
	}).DX)
	return nil
}

// wantedLike returns an optional result of a backward operation: the gradient of x, if that is needed.
func (d *differentiator) wantedLike(x *Tensor) *Tensor {
	if !d.varies[x] {
		return nil
	}
	return WithDims(x.Dims...)
}

// passEach takes pairs of an input and its gradient.
func (d *differentiator) passEach(pairs ...[2]*Tensor) {
	for _, pair := range pairs {
		d.pass(pair[0], func() *Tensor { return pair[1] })
	}
}

func (d *differentiator) attention(op *AttentionOp, dy *Tensor) error {
	if option := cmp.Or(op.PagesK, op.PagesV, op.BlockMask, op.CumulativeQ, op.CumulativeKV, op.DescaleQ, op.DescaleK,
		op.DescaleV, op.DescaleS, op.ScaleS, op.ScaleO); option != nil {
		return fmt.Errorf("%w: attention's gradient cannot take %v", ErrUnsupported, option)
	}
	if err := cmp.Or(d.refuse(op.Scale, op.DropoutMask, op.DropoutScale), d.save(&op.Stats, d.wide)); err != nil {
		return err
	}
	b := Apply(&AttentionBackwardOp{
		Q: op.Q, K: op.K, V: op.V, O: op.O, DO: asOperand(dy, op.Q, op.K, op.V), Stats: op.Stats, Scale: op.Scale,
		Bias: op.Bias, LengthsQ: op.LengthsQ, LengthsKV: op.LengthsKV, Seed: op.Seed, Offset: op.Offset,
		DropoutMask: op.DropoutMask, DropoutScale: op.DropoutScale, Sink: op.Sink,
		AttentionParams: op.AttentionParams, Diagonal: op.Diagonal,
		DBias: d.wantedLike(op.Bias), DSink: d.wantedLike(op.Sink),
	})
	d.passEach([2]*Tensor{op.Q, b.DQ}, [2]*Tensor{op.K, b.DK}, [2]*Tensor{op.V, b.DV}, [2]*Tensor{op.Bias, b.DBias},
		[2]*Tensor{op.Sink, b.DSink})
	return nil
}

func (d *differentiator) norm(operation Operation, dy *Tensor) error {
	like := func(x *Tensor) *Tensor { return WithDims(x.Dims...) }
	switch op := operation.(type) {
	case *LayerNormOp:
		err := errors.Join(d.refuse(op.Epsilon), d.save(&op.Mean, d.wide), d.save(&op.InvVariance, d.wide))
		b := Apply(&LayerNormBackwardOp{
			DY: dy, X: op.X, Scale: op.Scale, Mean: op.Mean, InvVariance: op.InvVariance,
			DScale: like(op.Scale), DBias: like(op.Bias), NormalizedDims: op.NormalizedDims,
		})
		d.passEach([2]*Tensor{op.X, b.DX}, [2]*Tensor{op.Scale, b.DScale}, [2]*Tensor{op.Bias, b.DBias})
		return err
	case *RMSNormOp:
		err := errors.Join(d.refuse(op.Epsilon), d.save(&op.InvRMS, d.wide))
		b := Apply(&RMSNormBackwardOp{
			DY: dy, X: op.X, Scale: op.Scale, InvRMS: op.InvRMS, DScale: like(op.Scale), DBias: d.wantedLike(op.Bias),
		})
		d.passEach([2]*Tensor{op.X, b.DX}, [2]*Tensor{op.Scale, b.DScale}, [2]*Tensor{op.Bias, b.DBias})
		return err
	case *BatchNormOp:
		err := errors.Join(d.refuse(op.Epsilon), d.save(&op.Mean, d.wide), d.save(&op.InvVariance, d.wide))
		b := Apply(&BatchNormBackwardOp{
			DY: dy, X: op.X, Scale: op.Scale, Mean: op.Mean, InvVariance: op.InvVariance,
			DScale: like(op.Scale), DBias: like(op.Bias),
		})
		d.passEach([2]*Tensor{op.X, b.DX}, [2]*Tensor{op.Scale, b.DScale}, [2]*Tensor{op.Bias, b.DBias})
		return err
	case *BatchNormInferenceOp:
		dInverse := d.frozenBatchNorm(op, dy)
		d.pass(op.InvVariance, dInverse)
	case *BatchNormVarianceOp:
		inverse := Rsqrt(Add(op.Variance, reshapedTo(op.Epsilon, 1)))
		dInverse := d.frozenBatchNorm(
			&BatchNormInferenceOp{X: op.X, Mean: op.Mean, InvVariance: inverse, Scale: op.Scale, Bias: op.Bias}, dy)
		d.pass(op.Variance, func() *Tensor {
			return Mul(Mul(dInverse(), d.constant(-0.5)), Mul(inverse, Mul(inverse, inverse)))
		})
		return d.refuse(op.Epsilon)
	}
	return nil
}

// frozenBatchNorm passes on every gradient of a batch norm with given statistics, but returns that of the inverse
// variance.
func (d *differentiator) frozenBatchNorm(op *BatchNormInferenceOp, dy *Tensor) (dInverse func() *Tensor) {
	channels := dim.OfAll(perChannel(op.X).statistics)
	beside := func(t *Tensor) *Tensor { return reshapedTo(t, channels...) }
	gain := Mul(beside(op.Scale), beside(op.InvVariance))
	dGain := func() *Tensor { return sumTo(Mul(dy, Sub(op.X, beside(op.Mean))), channels) }
	d.pass(op.X, func() *Tensor { return Mul(dy, gain) })
	d.pass(op.Bias, func() *Tensor { return reshapedTo(sumTo(dy, channels), op.Bias.Dims...) })
	d.pass(op.Mean, func() *Tensor { return reshapedTo(negated(Mul(sumTo(dy, channels), gain)), op.Mean.Dims...) })
	d.pass(op.Scale, func() *Tensor { return reshapedTo(Mul(dGain(), beside(op.InvVariance)), op.Scale.Dims...) })
	return func() *Tensor { return reshapedTo(Mul(dGain(), beside(op.Scale)), op.InvVariance.Dims...) }
}

func (d *differentiator) rope(op *RopeOp, dy *Tensor) {
	offset, length := op.segment()
	half, size := length/2, op.X.Dims[len(op.X.Dims)-1]
	// turned returns (-b, a) for the halves (a, b). Its transpose is its negative.
	turned := func(x *Tensor) *Tensor { return Concat(-1, negated(Slice(x, -1, half, length)), Slice(x, -1, 0, half)) }
	dy = Mul(dy, d.constant(float64(*op.Scale)))
	segment, sines, cosines := Slice(dy, -1, offset, offset+length), Pointwise(ModeSin, op.Freqs),
		Math(FuncCos, op.Freqs, nil)
	d.pass(op.X, func() *Tensor {
		dx := Sub(Mul(segment, cosines), turned(Mul(segment, sines)))
		if offset > 0 {
			dx = Concat(-1, Slice(dy, -1, 0, offset), dx)
		}
		if offset+length < size {
			dx = Concat(-1, dx, Slice(dy, -1, offset+length, size))
		}
		return dx
	})
	d.passBroadcast(op.Freqs, func() *Tensor {
		x := Slice(op.X, -1, offset, offset+length)
		return Mul(segment, Sub(Mul(turned(x), cosines), Mul(x, sines)))
	})
}

func (d *differentiator) dequantize(op *DequantizeOp, dy *Tensor) {
	scaled := func(x *Tensor) *Tensor {
		return Apply(&DequantizeOp{X: x, Scale: op.Scale, BlockSize: op.BlockSize, Negative: op.Negative}).Y
	}
	d.pass(op.X, func() *Tensor { return scaled(dy) })
	d.pass(op.Scale, func() *Tensor {
		terms := Mul(dy, op.X)
		if op.Negative {
			terms = Mul(scaled(terms), d.constant(-math.Ln2))
		}
		for axis, extent := range op.block() {
			if extent == 1 {
				continue
			}
			blocks := Apply(&ViewOp{
				X: terms, Y: WithDims(withLength(terms.Dims, axis, op.Scale.Dims[axis], extent)...),
				Axes:  slices.Insert(num.Range(0, len(terms.Dims)), axis, axis),
				Steps: slices.Insert(slices.Repeat([]int{1}, len(terms.Dims)), axis, extent),
			}).Y
			terms = Reshape(Sum(blocks, axis+1), withLength(terms.Dims, axis, op.Scale.Dims[axis])...)
		}
		return terms
	})
}
