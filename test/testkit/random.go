package testkit

import (
	"cmp"
	"flag"
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Types lists the common element types.
var Types = []tensor.Type{
	tensor.F32, tensor.F16, tensor.BF16, tensor.F64, tensor.I32, tensor.I8, tensor.U8, tensor.Bool,
}

// RareTypes lists the rest.
var RareTypes = []tensor.Type{
	tensor.F8E4M3, tensor.F8E5M2, tensor.F8E4M3FNUZ, tensor.F8E5M2FNUZ, tensor.F4E2M1, tensor.F6E2M3, tensor.F6E3M2,
	tensor.I4, tensor.F8E8M0, tensor.I64,
}

// DrawByDefault makes a package's random cases few and always the same. For a longer search, pass -rapid.checks=2000
// -rapid.seed=0.
func DrawByDefault(cases int) {
	for name, value := range map[string]string{
		"rapid.seed": "1", "rapid.checks": fmt.Sprint(cases), "rapid.nofailfile": "true",
	} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// Graphs generates valid graphs with odd sizes, strides and types.
func Graphs() *rapid.Generator[*ops.Graph] {
	return rapid.Custom(func(t *rapid.T) *ops.Graph {
		r := newRandom(t)
		r.build(r.anyOperation)
		return r.g
	})
}

// LargeGraphs is [Graphs] at the sizes of real models, which get other schedules, and take too long to run on a CPU.
func LargeGraphs() *rapid.Generator[*ops.Graph] {
	return rapid.Custom(func(t *rapid.T) *ops.Graph {
		r := newRandomUpTo(t, largeElements)
		r.build(r.anyOperation)
		return r.g
	})
}

func newRandom(t *rapid.T) *random { return newRandomUpTo(t, smallElements) }

func newRandomUpTo(t *rapid.T, mostElements int) *random {
	r := &random{T: t, g: ops.NewGraph("random"), mostElements: mostElements}
	r.kind = pick(r, tensor.F16, tensor.BF16, tensor.F32, tensor.F16, tensor.BF16, tensor.F32, tensor.F64,
		tensor.I8, pick(r, RareTypes[:8]...))
	r.values = []*ops.Tensor{r.input(r.dims(r.between(1, 5), r.mostElements))}
	return r
}

// build adds some operations, each mostly on the result of the one before, and chooses the outputs.
func (r *random) build(operation func(x *ops.Tensor) *ops.Tensor) {
	for range r.between(1, 7) {
		x := r.values[len(r.values)-1]
		if r.oneIn(4) {
			x = pick(r, r.values...)
		}
		y := operation(x)
		if r.oneIn(5) {
			y.As(r.someType())
		}
		r.values = append(r.values, y)
	}
	for i, y := range r.values[1:] {
		if i == len(r.values)-2 || r.oneIn(4) {
			y = r.arrange(r.g.Output(fmt.Sprint("y", i), y))
			if cmp.Or(y.Type, r.g.IOType).Bits() < 8 { // whose gaps must be whole bytes
				y.Ordered(tensor.Order(y.Strides)...)
			}
		}
	}
}

func (r *random) anyOperation(x *ops.Tensor) *ops.Tensor {
	return pick(r, r.pointwise, r.matMul, r.reduce, r.conv, r.pointwise, r.batchNorm, r.rowNorm, r.pool,
		r.convGradient, r.rearrange,
		pick(r, r.blockScale, r.grouped),
		pick(r, r.gather, r.chain, r.custom, r.statistics, r.spelt, pick(r, r.spelt, r.attention)))(x)
}

// The limits on the elements of a tensor, for graphs that are run and for those that are only scheduled.
const smallElements, largeElements = 40000, 40000 << 10

type random struct {
	*rapid.T
	g      *ops.Graph
	kind   tensor.Type
	values []*ops.Tensor

	mostElements int
}

// between draws evenly. Rapid's own integers lean toward the ends of their range.
func (r *random) between(lo, hi int) int {
	return lo + int(rapid.Uint64().Draw(r.T, "n")*0x9e3779b97f4a7c15>>33)%(hi-lo+1)
}

func (r *random) oneIn(n int) bool { return r.between(0, n-1) == n-1 }

func pick[T any](r *random, items ...T) T { return items[r.between(0, len(items)-1)] }

func (r *random) size(limit int) int {
	sizes := []int{
		1, 2, 3, 4, 5, 7, 8, 8, 12, 16, 16, 24, 32, 33, 40, 64, 72, 127, 128, 200, 256, 1000, 1024, 4100, 20000,
	}
	if r.mostElements == largeElements {
		sizes = []int{1, 3, 14, 32, 56, 64, 96, 128, 197, 256, 320, 512, 768, 1000, 1024, 3072, 4096, 16384, 50257}
	}
	return pick(r, slices.DeleteFunc(sizes, func(n int) bool { return n > max(limit, 1) })...)
}

func (r *random) dims(rank, limit int) []int {
	dims := make([]int, rank)
	for _, axis := range r.order(rank) {
		dims[axis] = r.size(limit)
		limit /= dims[axis]
	}
	return dims
}

func (r *random) order(rank int) []int {
	return rapid.Permutation(num.Range(0, rank)).Draw(r.T, "order")
}

func (r *random) someType() tensor.Type {
	if r.oneIn(3) {
		return r.anyType()
	}
	return r.kind
}

func (r *random) input(dims []int) *ops.Tensor {
	kind := r.kind
	if r.oneIn(8) {
		kind = r.anyType()
	}
	return r.inputOf(kind, dims...)
}

func (r *random) anyType() tensor.Type { return pick(r, pick(r, Types, Types, RareTypes)...) }

func (r *random) inputOf(kind tensor.Type, dims ...int) *ops.Tensor {
	return r.arrange(r.g.Input(fmt.Sprint("x", len(r.g.Tensors)), kind, dims...))
}

// arrange gives a tensor any order, and sometimes gaps or a weak alignment.
func (r *random) arrange(t *ops.Tensor) *ops.Tensor {
	order, padded := num.Range(0, len(t.Dims)), slices.Clone(t.Dims)
	if r.oneIn(2) {
		order = r.order(len(order))
	}
	if r.oneIn(5) {
		padded[r.between(0, len(padded)-1)] += pick(r, 1, 3, 8)
	}
	if r.oneIn(10) {
		t.Alignment = pick(r, 1, 4, 8, 64)
	}
	return t.Strided(tensor.Packed(padded, order...)...)
}

// partner returns something that broadcasts to x: an earlier value if there is one, or a new input.
func (r *random) partner(x *ops.Tensor) *ops.Tensor {
	earlier := slices.DeleteFunc(slices.Clone(r.values), func(y *ops.Tensor) bool {
		return y == x || !slices.EqualFunc(x.Dims, y.Dims, func(a, b int) bool { return a == b || min(a, b) == 1 }) ||
			!slices.EqualFunc(x.Dims, y.Dims, func(a, b int) bool { return a >= b }) &&
				!slices.EqualFunc(x.Dims, y.Dims, func(a, b int) bool { return a <= b })
	})
	switch {
	case len(earlier) > 0 && !r.oneIn(3):
		return pick(r, earlier...)
	case r.oneIn(6):
		return r.g.Scalar(pick(r, 0.5, 1, 2, -3))
	case r.oneIn(12):
		param := r.g.Param(fmt.Sprint("p", len(r.g.Tensors)), r.anyType())
		param.Constant = pick(r, nil, new(1.0))
		return param
	}
	dims := slices.Clone(x.Dims)
	for axis := range dims {
		if r.oneIn(3) {
			dims[axis] = 1
		}
	}
	return r.input(dims)
}

func (r *random) pointwise(x *ops.Tensor) *ops.Tensor {
	mode := ops.PointwiseMode(r.between(int(ops.ModeAbs), int(ops.ModeTanh)))
	if r.oneIn(2) {
		mode = pick(r, ops.ModeAdd, ops.ModeMul, ops.ModeSub, ops.ModeReLU)
	}
	if r.oneIn(16) {
		return ops.Math(pick(r, ops.FuncCos, ops.FuncRound, ops.FuncExpm1, ops.FuncLog1p), x, nil)
	}
	if mode == ops.ModeGenIndex {
		return ops.Index(x, r.between(0, len(x.Dims)-1))
	}
	args := []*ops.Tensor{x}
	if mode.Arity() > 1 {
		args = append(args, r.partner(x))
	}
	if mode.Arity() > 2 {
		args = append(args, r.like(x))
	}
	return ops.Pointwise(mode, args...)
}

func (r *random) reduce(x *ops.Tensor) *ops.Tensor {
	mode := ops.ReductionMode(r.between(int(ops.ReduceAdd), int(ops.ReduceMulNoZeros)))
	y := ops.Reduce(mode, x, r.order(len(x.Dims))[:r.between(1, max(len(x.Dims)-1, 1))]...)
	if r.oneIn(2) {
		r.values = append(r.values, y)
		return ops.Sub(x, y)
	}
	return y
}

func (r *random) matMul(x *ops.Tensor) *ops.Tensor {
	rank := len(x.Dims)
	if rank < 2 {
		return r.pointwise(x)
	}
	dims, side := slices.Clone(x.Dims), r.between(0, 1) // side 0: x is on the left
	for axis, n := range dims[:rank-2] {
		dims[axis] = pick(r, n, 1, n/num.GCD(n, 2))
	}
	depth := x.Dims[rank-1-side]
	dims[rank-2+side], dims[rank-1-side] = depth,
		r.size(min(r.mostElements/(x.Elements()/depth), 8*r.mostElements/depth/num.Product(dims[:rank-2])))
	if side == 0 && r.oneIn(4) {
		return ops.Mul(ops.MatMul(x, r.input(dims)), ops.MatMul(x, r.input(dims)))
	} else if side == 0 {
		return ops.MatMul(x, r.input(dims))
	}
	return ops.MatMul(r.input(dims), x)
}

func (r *random) conv(x *ops.Tensor) *ops.Tensor {
	if len(x.Dims) < 3 || len(x.Dims) > 5 {
		return r.matMul(x)
	}
	groups := num.GCD(x.Dims[1], pick(r, 1, 1, 1, 2, 4, x.Dims[1]))
	p, taps, positions := ops.ConvParams{Mode: pick(r, ops.CrossCorrelation, ops.Convolution)}, []int{}, x.Dims[0]
	for _, size := range x.Dims[2:] {
		pre, post, stride, dilation := r.between(0, 2), r.between(0, 2), pick(r, 1, 1, 2, 3, 4), pick(r, 1, 1, 2, 3)
		p.PrePadding, p.PostPadding = append(p.PrePadding, pre), append(p.PostPadding, post)
		p.Stride, p.Dilation = append(p.Stride, stride), append(p.Dilation, dilation)
		taps = append(taps, min(r.between(1, 4), (size+pre+post-1)/dilation+1))
		positions *= num.CeilDiv(size+pre+post, stride)
	}
	filters := groups * r.size(min(r.mostElements/positions, 8*r.mostElements/x.Dims[1]/num.Product(taps))/groups)
	if positions*filters > 4*r.mostElements {
		return r.reduce(x)
	}
	return ops.Conv(x, r.input(slices.Concat([]int{filters, x.Dims[1] / groups}, taps)), p)
}
