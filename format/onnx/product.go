package onnx

import (
	"slices"
	"strings"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

var products = map[string]operator{
	"MatMul": {1, func(n *node) *value { return n.in(0).times(n.in(1)) }},
	"Gemm":   {7, gemm},
	"Einsum": {12, einsum},
	"MatMulInteger": {10, func(n *node) *value {
		return n.in(0).minus(n.byRow(2)).times(n.in(1).minus(n.optional(3))).to(kindInt32)
	}},
	"QLinearMatMul": {10, func(n *node) *value {
		if n.in(7).kind != kindUint8 {
			refuse(ops.ErrUnsupported,
				"a result that is not uint8, since the standard's text saturates it and its tests wrap it; "+
					"quantise the model in the QDQ format")
		}
		sums := n.in(0).minus(n.byRow(2)).times(n.in(3).sub(n.in(5)))
		return n.quantize(sums.cast(tensor.F32).mul(n.byRow(1).mul(n.in(4)).div(n.byRow(6))), n.byRow(7), n.in(7).kind)
	}},
	"Conv":          {1, func(n *node) *value { return n.conv(n.in(0), n.in(1), n.optional(2)) }},
	"ConvTranspose": {1, convTranspose},
	"ConvInteger": {10, func(n *node) *value {
		w := n.in(1)
		if n.optional(3) != nil {
			w = w.sub(n.in(3).beside(w, 0))
		}
		return n.conv(n.in(0).minus(n.optional(2)), w, nil).to(kindInt32)
	}},
	"QLinearConv": {10, func(n *node) *value {
		sums := n.conv(n.in(0).sub(n.in(2)), n.in(3).sub(n.in(5).beside(n.in(3), 0)), n.optional(8))
		return n.quantize(sums.cast(tensor.F32).mul(n.in(1).mul(n.in(4).beside(sums, 1)).div(n.in(6))), n.in(7),
			n.in(7).kind)
	}},
}

// byRow returns an optional input that may have a value for each row of a matrix.
func (n *node) byRow(input int) *value {
	v := n.optional(input)
	if v != nil && v.rank() == 1 && v.size() > 1 {
		return v.insert(1)
	}
	return v
}

// times is NumPy's matmul.
func (v *value) times(b *value) *value {
	switch a := v.needRank(1, maxRank); {
	case b.needRank(1, maxRank).rank() == 1:
		y := a.times(b.insert(1))
		return y.drop(y.rank() - 1)
	case a.rank() == 1:
		y := a.insert(0).times(b)
		return y.drop(y.rank() - 2)
	}
	dims := append(broadcast(v.dims[:v.rank()-2], b.dims[:b.rank()-2]), v.dims[v.rank()-2], b.dims[b.rank()-1])
	if (v.empty() || b.empty()) && v.dims[v.rank()-1] == b.dims[b.rank()-2] {
		return v.operand(0).expand(dims)
	}
	return v.made(ops.MatMul(v.tensor(), b.tensor()), dims, 0)
}

func (v *value) scaled(factor float64) *value {
	if factor == 1 {
		return v
	}
	return v.float().mul(factor)
}

func gemm(n *node) *value {
	factor := func(input int, name string) *value { return n.in(input).needRank(2, 2).shift(num.Bit(n.flag(name)), 0) }
	y, beta := factor(0, "transA").times(factor(1, "transB")).scaled(n.real("alpha", 1)), n.real("beta", 1)
	if c := n.optional(2); c != nil && beta != 0 {
		need(slices.Equal(broadcast(y.dims, c.dims), y.dims), "the addend %v must broadcast to %v", c.dims, y.dims)
		return y.add(c.scaled(beta))
	}
	return y
}

// geometry is that of a window that slides over the spatial axes.
type geometry struct {
	ops.ConvParams
	taps []int
}

func (g *geometry) span(axis int) int { return (g.taps[axis]-1)*g.Dilation[axis] + 1 }

// share divides an axis's padding. The odd element goes last if upper is set.
func (g *geometry) share(axis, total int, upper bool) {
	g.PrePadding[axis] = num.FloorDiv(total+num.Bit(!upper), 2)
	g.PostPadding[axis] = total - g.PrePadding[axis]
}

func (n *node) geometry(taps []int) (g geometry, padding string) {
	count := len(taps)
	pads := n.list("pads", 2*count, 0, 0)
	return geometry{ops.ConvParams{
		PrePadding: pads[:count], PostPadding: pads[count:], Stride: n.list("strides", count, 1, 1),
		Dilation: n.list("dilations", count, 1, 1),
	}, taps}, n.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
}

// sliding reads the geometry of a convolution or a pool over an image.
func (n *node) sliding(image *value, taps []int) geometry {
	g, padding := n.geometry(taps)
	for i, size := range image.dims[2:] {
		if strings.HasPrefix(padding, "SAME") {
			reach := dim.Expr(size).RoundUp(g.Stride[i]).Plus(g.span(i) - g.Stride[i])
			total, isConst := reach.Sub(dim.Expr(size)).Max(index.Zero).Constant()
			if !isConst {
				refuse(ops.ErrUnsupported, "auto_pad for the length %d, which need not be a multiple of the stride, %d",
					size, g.Stride[i])
			}
			g.share(i, total, padding == "SAME_UPPER")
		}
	}
	return g
}

// filters checks a convolution's, and returns their spatial dims.
func (n *node) filters(x, w *value) []int {
	taps := w.needRank(x.needRank(3, 5).rank(), x.rank()).dims[2:]
	for axis := range w.dims {
		w.static(axis)
	}
	stated := n.attribute("kernel_shape").ints
	need(len(stated) == 0 || slices.Equal(stated, taps), "its kernel_shape %v is not that of its filters, %v",
		stated, taps)
	return taps
}

func (v *value) biased(bias *value) *value {
	if bias == nil {
		return v
	}
	return v.add(bias.beside(v, 1))
}

func (n *node) conv(x, w, bias *value) *value {
	g := n.sliding(x, n.filters(x, w))
	need(x.dims[1] == w.dims[1]*n.integer("group", 1), "the image %v and the filters %v do not make %d groups",
		x.dims, w.dims, n.integer("group", 1))
	return n.shaped(ops.Conv(x.tensor(), w.tensor(), g.ConvParams)).biased(bias)
}

func convTranspose(n *node) *value {
	x, w, groups := n.in(0), n.in(1), n.list("group", 1, 1, 1)[0]
	g, padding := n.geometry(n.filters(x, w))
	extra, wanted := n.list("output_padding", len(g.taps), 0, 0), n.attribute("output_shape").ints
	wanted = wanted[max(len(wanted)-len(g.taps), 0):]
	need(len(wanted) == 0 || len(wanted) == len(g.taps), "its output_shape needs %d lengths", len(g.taps))
	dims, computed, start := []int{x.dims[0], w.dims[1] * groups}, []int{x.dims[0], w.dims[1] * groups}, make([]int,
		x.rank())
	for i, size := range x.dims[2:] {
		reach := dim.Sum(dim.Product(size, g.Stride[i]), g.span(i)-g.Stride[i])
		if len(wanted) > 0 {
			x.static(2 + i)
			total := reach + extra[i] - wanted[i]
			g.share(i, max(total, 0), padding == "SAME_UPPER")
			g.PostPadding[i] += min(total, 0)
		} else if strings.HasPrefix(padding, "SAME") {
			g.share(i, g.span(i)-g.Stride[i]+extra[i], padding == "SAME_UPPER")
		}
		// The gradient covers all that an element reaches. The rest is zeros.
		dims = append(dims, dim.Sum(reach, extra[i]-g.PrePadding[i]-g.PostPadding[i]))
		start[2+i] = min(g.PrePadding[i], 0)
		beyond := num.Clamp(extra[i]-g.PostPadding[i], 0, g.Stride[i]-1)
		g.PrePadding[i], g.PostPadding[i] = max(g.PrePadding[i], 0), max(g.PostPadding[i]-extra[i], 0)
		computed = append(computed, dim.Sum(reach, beyond-g.PrePadding[i]-g.PostPadding[i]))
	}
	y := n.shaped(ops.Apply(&ops.ConvDataGradOp{
		DY: x.tensor(), W: w.tensor(), DX: ops.WithDims(computed...), ConvParams: g.ConvParams,
	}).DX)
	return y.window(start, dims, 0).biased(n.optional(2))
}
