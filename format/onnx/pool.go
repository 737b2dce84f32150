package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor/dim"
)

var pools = map[string]operator{
	"GlobalAveragePool": unary(1, func(x *compose.Value) *compose.Value { return x.Mean(compose.Spatial(x)...) }),
	"GlobalMaxPool":     unary(1, func(x *compose.Value) *compose.Value { return x.Maximum(compose.Spatial(x)...) }),
	"GlobalLpPool": {2, func(n *node) *compose.Value {
		return n.in(0).Norm(n.integer("p", 2), compose.Spatial(n.in(0))...)
	}},
	"MaxPool": {1, maxPool},
	"AveragePool": {1, func(n *node) *compose.Value {
		return n.pool(n.in(0)).Average(n.in(0), n.flag("count_include_pad"))
	}},
	"LpPool": {2, func(n *node) *compose.Value {
		p := n.pool(n.in(0))
		return p.Windows(n.in(0), 0).Norm(n.integer("p", 2), p.Within...).Drop(p.Within...)
	}},
	"MaxUnpool": {9, func(n *node) *compose.Value {
		x := n.in(0)
		g, _ := n.geometry(n.list("kernel_shape", len(compose.Spatial(x)), 0, 1))
		dims := slices.Clone(x.Dims)
		for i := range g.Taps {
			dims[2+i] = dim.Sum(dim.Product(dims[2+i], g.Stride[i]),
				g.Taps[i]-g.Stride[i]-g.PrePadding[i]-g.PostPadding[i])
		}
		y := n.scatterRows(x.Operand(0).Expand([]int{compose.CheckDims(dims)}),
			n.checked(n.in(1), compose.CheckDims(dims)), x, "none")
		y = y.Reshape(dims...)
		if n.optional(2) != nil {
			return y.Window(make([]int, x.Rank()), n.in(2).Reshape(x.Rank()).Lengths(), 0)
		}
		return y
	}},
	"LRN": {1, func(n *node) *compose.Value {
		x, size, rank := n.in(0).NeedRank(2, compose.MaxRank-1), n.count("size"), n.in(0).Rank()
		near := x.View(append(slices.Clone(x.Dims), size), append(num.Range(0, rank), 1), compose.Ones(rank+1),
			compose.With(make([]int, rank), 1, -(size-1)/2), 0)
		return x.Mul(near.Square().Sum(rank).Drop(rank).Mul(n.real("alpha", 1e-4) / float64(size)).
			Add(n.real("bias", 1)).Log().Mul(-n.real("beta", 0.75)).Exp())
	}},
	"Col2Im": {18, func(n *node) *compose.Value { // the gradient of a convolution whose filters each pick one tap
		x, image := n.in(0).NeedRank(3, 3), n.in(1).Lengths()
		g, _ := n.geometry(n.in(2).Reshape(len(image)).Ints())
		taps := max(compose.CheckDims(g.Taps), 1)
		channels, places := x.Static(1)/taps, make([]int, len(image))
		for i, size := range image {
			places[i] = dim.Quotient(dim.Sum(size, g.PrePadding[i]+g.PostPadding[i]-g.Span(i)+g.Stride[i]), g.Stride[i])
		}
		dy := x.Split(2, places...).Split(1, channels, taps).Merge(0, 2)
		w := n.Iota(taps, 1).Equal(n.Iota(taps, 0)).Cast(x.Held()).Split(1, append([]int{1}, g.Taps...)...)
		op := &ops.ConvDataGradOp{
			DY: dy.Tensor(), W: w.T, DX: ops.WithDims(append([]int{dy.Dims[0], 1}, image...)...),
			ConvParams: g.ConvParams,
		}
		return n.Shaped(ops.Apply(op).DX).Drop(1).Split(0, x.Dims[0], channels)
	}},
}

func (n *node) pool(x *compose.Value) compose.Pool {
	return compose.NewPool(x, n.sliding(x, n.list("kernel_shape", len(compose.Spatial(x)), 0, 1)), n.flag("ceil_mode"))
}

func maxPool(n *node) *compose.Value {
	x, p, byColumns := n.in(0), n.pool(n.in(0)), n.flag("storage_order")
	if !n.wants(1) {
		return p.Maximum(x)
	}
	compose.Need(dim.Most(x.Size()) < 1<<31, "indices need an image of fewer than 2^31 elements")
	order := compose.Spatial(x)
	if byColumns {
		slices.Reverse(order)
	}
	order = append([]int{0, 1}, order...)
	numbers := n.Iota(x.Size(), 0).Reshape(num.Pick(x.Dims, order)...).Transpose(order...)
	n.set(1, p.ArgMax(x, numbers).To(compose.Int64))
	return p.Taken(x, -compose.Infinity).Maximum(x.Rank()).Drop(x.Rank())
}
