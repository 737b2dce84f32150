package testkit

import (
	"fmt"

	"pgregory.net/rapid"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// DecodingGraphs draws the layers of a language model for a few tokens, with sums long enough for the GEMV family.
func DecodingGraphs() *rapid.Generator[*ops.Graph] {
	return rapid.Custom(func(t *rapid.T) *ops.Graph {
		r := &random{T: t, g: ops.NewGraph("decoding"), mostElements: smallElements}
		r.kind = pick(r, tensor.F16, tensor.BF16, tensor.BF16, pick(r, tensor.F16, tensor.F32))
		r.g.IOType = r.kind
		x := r.plain(pick(r, r.kind, tensor.F32), pick(r, 1, 1, 1, 2, 3, 4, 7, 8, 13, 16), r.longSum())
		r.values = []*ops.Tensor{x}
		for layer := range pick(r, 1, 1, 2) {
			y := pick(r, r.gatedProjection, r.rotaryProjection, r.joinedProjections, r.residualProjection)(r.normed(x))
			if layer == 0 && r.oneIn(2) {
				x = ops.Add(x, r.project(y.As(r.kind), x.Dims[1]))
				y = x
			}
			r.values = append(r.values, r.g.Output(fmt.Sprint("y", layer), y))
		}
		if r.oneIn(3) {
			r.replaceInputs()
		}
		return r.g
	})
}

func (r *random) longSum() int { return pick(r, 512, 520, 640, 1024, 1056, 1536, 2048, 2304, 4224) }

// plain returns a row-major input.
func (r *random) plain(kind tensor.Type, dims ...int) *ops.Tensor {
	return r.g.Input(fmt.Sprint("x", len(r.g.Tensors)), kind, dims...)
}

func (r *random) normed(x *ops.Tensor) *ops.Tensor {
	const epsilon = 1e-5
	switch width := x.Dims[1]; r.between(0, 3) {
	case 0:
		return ops.Cast(x, r.kind)
	case 1:
		return ops.LayerNorm(x, r.plain(r.kind, width), r.plain(r.kind, width), epsilon).As(r.kind)
	default:
		return ops.RMSNorm(x, r.plain(r.kind, width), epsilon).As(r.kind)
	}
}

// project is a linear layer, whose weights may be narrow.
func (r *random) project(x *ops.Tensor, columns int) *ops.Tensor {
	y := ops.MatMul(x, ops.Transpose(r.weights(columns, x.Dims[1]), 1, 0))
	if r.oneIn(3) {
		return ops.Add(y, r.plain(r.kind, columns))
	}
	return y
}

func (r *random) weights(rows, length int) *ops.Tensor {
	if r.oneIn(2) {
		return r.plain(r.kind, rows, length)
	}
	kind := pick(r, tensor.I4, tensor.I4, tensor.I8, tensor.U8, tensor.F4E2M1, pick(r, RareTypes[:7]...))
	codes, block := r.plain(kind, rows, length), pick(r, 16, 32, 32, 128, length)
	if r.oneIn(6) {
		return codes
	}
	scales := r.plain(pick(r, r.kind, r.kind, tensor.F32, tensor.F8E8M0), rows, num.CeilDiv(length, block))
	if kind.IsFloat() || length%block != 0 || r.oneIn(2) {
		return ops.Dequantize(codes, scales, int32(block)).As(r.kind)
	}
	blocks := ops.Reshape(codes, rows, -1, block)
	centred := ops.Sub(blocks, r.plain(kind, rows, length/block, 1))
	return ops.Reshape(ops.Mul(centred, ops.Reshape(scales, rows, -1, 1)).As(r.kind), rows, length)
}

func (r *random) residualProjection(x *ops.Tensor) *ops.Tensor {
	y := r.project(x, pick(r, 16, 40, 100, 512))
	return ops.Add(y, r.plain(r.kind, y.Dims...))
}

// gatedProjection takes the gate and its values from two matrices, or from the halves of one.
func (r *random) gatedProjection(x *ops.Tensor) *ops.Tensor {
	width := pick(r, 16, 24, 72, 256)
	if r.oneIn(2) {
		return ops.Mul(ops.Swish(r.project(x, width)), r.project(x, width))
	}
	both := r.project(x, 2*width)
	return ops.Mul(ops.Swish(ops.Slice(both, 1, 0, width)), ops.Slice(both, 1, width, 2*width))
}

func (r *random) joinedProjections(x *ops.Tensor) *ops.Tensor {
	var parts []*ops.Tensor
	for range r.between(2, 4) {
		parts = append(parts, r.project(x, pick(r, 16, 24, 33, 64)))
	}
	first := ops.Concat(1, parts[0], parts[1])
	if r.oneIn(2) {
		r.g.Output(fmt.Sprint("first", len(r.g.Tensors)), ops.Tanh(first))
	}
	return ops.Concat(1, first, parts[2:]...)
}

// rotaryProjection writes keys and values to caches, and returns the queries or what attention makes of them.
func (r *random) rotaryProjection(x *ops.Tensor) *ops.Tensor {
	const slots = 40
	tokens, size, keyHeads := x.Dims[0], pick(r, 16, 32, 64), pick(r, 1, 2)
	heads := keyHeads * pick(r, 1, 2, 3)
	all := ops.Reshape(r.project(x, (heads+2*keyHeads)*size), tokens, -1, size)
	angles, places := r.plain(tensor.F32, tokens, 1, size), r.plain(tensor.I32, tokens)
	remember := func(rows *ops.Tensor) *ops.Tensor {
		cache := r.plain(r.kind, slots, keyHeads, size)
		next := r.g.Output("next_"+cache.Name, ops.Scatter(cache, 0, places, rows)).Replacing(cache)
		return ops.Transpose(ops.Reshape(next, 1, slots, keyHeads, size), 0, 2, 1, 3)
	}
	q := ops.Slice(all, 1, 0, heads)
	if !r.oneIn(4) {
		q = ops.Rope(q, angles)
	}
	k := remember(ops.Rope(ops.Slice(all, 1, heads, heads+keyHeads), angles))
	v := remember(ops.Slice(all, 1, heads+keyHeads, heads+2*keyHeads))
	if r.oneIn(2) {
		q = ops.Transpose(ops.Reshape(q.As(r.kind), 1, tokens, heads, size), 0, 2, 1, 3)
		q = ops.Transpose(ops.Attention(q, k, v, ops.AttentionParams{}), 0, 2, 1, 3)
	}
	return ops.Reshape(q, tokens, -1)
}
