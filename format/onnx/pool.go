package onnx

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

func spatial(x *value) []int { return num.Range(2, x.needRank(3, maxRank/2).rank()) }

var pools = map[string]operator{
	"GlobalAveragePool": unary(1, func(x *value) *value { return x.mean(spatial(x)...) }),
	"GlobalMaxPool":     unary(1, func(x *value) *value { return x.maximum(spatial(x)...) }),
	"GlobalLpPool":      {2, func(n *node) *value { return n.in(0).norm(n.integer("p", 2), spatial(n.in(0))...) }},
	"MaxPool":           {1, maxPool},
	"AveragePool": {1, func(n *node) *value {
		x, p := n.in(0), n.pool()
		counted := x.operand(1).expand(append([]int{1, 1}, x.dims[2:]...))
		sums := p.windows(x, 0).sum(p.within...).drop(p.within...)
		if n.flag("count_include_pad") {
			for i := range p.taps {
				counted = x.operand(1).expand(with(counted.dims, 2+i,
					dim.Sum(x.dims[2+i], p.PrePadding[i], p.PostPadding[i])))
			}
			p.PrePadding = make([]int, len(p.taps))
		}
		return sums.div(p.windows(counted, 0).sum(p.within...).drop(p.within...))
	}},
	"LpPool": {2, func(n *node) *value {
		p := n.pool()
		return p.windows(n.in(0), 0).norm(n.integer("p", 2), p.within...).drop(p.within...)
	}},
	"MaxUnpool": {9, func(n *node) *value {
		x := n.in(0)
		g, _ := n.geometry(n.list("kernel_shape", len(spatial(x)), 0, 1))
		dims := slices.Clone(x.dims)
		for i := range g.taps {
			dims[2+i] = dim.Sum(dim.Product(dims[2+i], g.Stride[i]),
				g.taps[i]-g.Stride[i]-g.PrePadding[i]-g.PostPadding[i])
		}
		y := n.scatterRows(x.operand(0).expand([]int{checkDims(dims)}), n.checked(n.in(1), checkDims(dims)), x, "none")
		y = y.reshape(dims...)
		if n.optional(2) != nil {
			return y.window(make([]int, x.rank()), n.in(2).reshape(x.rank()).lengths(), 0)
		}
		return y
	}},
	"LRN": {1, func(n *node) *value {
		x, size, rank := n.in(0).needRank(2, maxRank-1), n.count("size"), n.in(0).rank()
		near := x.view(append(slices.Clone(x.dims), size), append(num.Range(0, rank), 1), ones(rank+1),
			with(make([]int, rank), 1, -(size-1)/2), 0)
		return x.mul(near.square().sum(rank).drop(rank).mul(n.real("alpha", 1e-4) / float64(size)).
			add(n.real("bias", 1)).log().mul(-n.real("beta", 0.75)).exp())
	}},
	"Col2Im": {18, func(n *node) *value { // the gradient of a convolution whose filters each pick one tap
		x, image := n.in(0).needRank(3, 3), n.in(1).lengths()
		g, _ := n.geometry(n.in(2).reshape(len(image)).ints())
		taps := max(checkDims(g.taps), 1)
		channels, places := x.static(1)/taps, make([]int, len(image))
		for i, size := range image {
			places[i] = dim.Quotient(dim.Sum(size, g.PrePadding[i]+g.PostPadding[i]-g.span(i)+g.Stride[i]), g.Stride[i])
		}
		dy := x.split(2, places...).split(1, channels, taps).merge(0, 2)
		w := n.iota(taps, 1).equal(n.iota(taps, 0)).cast(x.held()).split(1, append([]int{1}, g.taps...)...)
		op := &ops.ConvDataGradOp{
			DY: dy.tensor(), W: w.t, DX: ops.WithDims(append([]int{dy.dims[0], 1}, image...)...),
			ConvParams: g.ConvParams,
		}
		return n.shaped(ops.Apply(op).DX).drop(1).split(0, x.dims[0], channels)
	}},
}

// norm returns the p-norm over some axes.
func (v *value) norm(p int, axes ...int) *value {
	need(p > 0, "its p must be positive")
	switch p {
	case 1:
		return v.reduce(ops.ReduceNorm1, axes...)
	case 2:
		return v.reduce(ops.ReduceNorm2, axes...)
	}
	return power(power(v.abs(), v.operand(p)).sum(axes...), v.operand(1/float64(p)))
}

type pool struct {
	geometry
	places []int // the result's spatial dims
	within []int // the axes of taps in windows
}

func (n *node) pool() pool {
	x := n.in(0)
	count, ceil := len(spatial(x)), n.flag("ceil_mode")
	p := pool{geometry: n.sliding(x, n.list("kernel_shape", count, 0, 1)), within: num.Range(x.rank(), x.rank()+count)}
	for i, size := range x.dims[2:] {
		starts := dim.Expr(size).Plus(p.PrePadding[i])
		room := starts.Plus(p.PostPadding[i] - p.span(i))
		places := room.Plus(p.Stride[i]).Div(p.Stride[i])
		if ceil { // no window starts in the padding at the end
			places = places.Max(room.Plus(p.Stride[i]).CeilDiv(p.Stride[i]).Min(starts.CeilDiv(p.Stride[i])))
		}
		need(places.Least() > 0, "its window %v is larger than the padded image %v", p.taps, x.dims)
		p.places = append(p.places, dim.Of(places))
	}
	return p
}

// windows gives each place of the result its taps, as further axes.
func (p *pool) windows(x *value, outside float64) *value {
	start := []int{0, 0}
	for _, before := range p.PrePadding {
		start = append(start, -before)
	}
	return x.view(slices.Concat(x.dims[:2], p.places, p.taps), append(num.Range(0, x.rank()), spatial(x)...),
		slices.Concat(ones(2), p.Stride, p.Dilation), start, outside)
}

func maxPool(n *node) *value {
	x, p, byColumns := n.in(0), n.pool(), n.flag("storage_order")
	overhangVaries := n.flag("ceil_mode") && dim.IsSymbolic(x.dims[2:]...)
	if !n.wants(1) && slices.Max(p.Dilation) == 1 && x.rank() <= 5 && !overhangVaries {
		for i, size := range x.dims[2:] {
			if !dim.IsSymbolic(size) {
				p.PostPadding[i] = max((p.places[i]-1)*p.Stride[i]+p.taps[i]-size-p.PrePadding[i], 0)
			}
		}
		return n.shaped(ops.Pool(x.tensor(), ops.ResampleParams{
			PrePadding: p.PrePadding, PostPadding: p.PostPadding, Stride: p.Stride, Window: p.taps, Mode: ops.PoolMax,
			Padding: ops.PadNegInf,
		}))
	}
	taps := p.windows(x, -infinity).merge(x.rank(), 2*x.rank()-2)
	maximum := taps.maximum(x.rank())
	if n.wants(1) {
		need(dim.Most(x.size()) < 1<<31, "indices need an image of fewer than 2^31 elements")
		order := spatial(x)
		if byColumns {
			slices.Reverse(order)
		}
		order = append([]int{0, 1}, order...)
		numbers := p.windows(n.iota(x.size(), 0).reshape(num.Pick(x.dims, order)...).transpose(order...),
			-1).merge(x.rank(), 2*x.rank()-2)
		first := taps.equal(maximum).or(taps.isNaN()).and(numbers.more(-1)).cast(tensor.I32).locate(ops.ReduceMax,
			x.rank(), false)
		n.set(1, numbers.where(numbers.along(x.rank()).equal(first), -1).maximum(x.rank()).drop(x.rank()).to(kindInt64))
	}
	return maximum.drop(x.rank())
}
