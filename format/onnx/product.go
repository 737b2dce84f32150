package onnx

import (
	"slices"
	"strings"

	"hipdnn/internal/graph/compose"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

var products = map[string]operator{
	"MatMul": {1, func(n *node) *compose.Value { return n.in(0).Times(n.in(1)) }},
	"Gemm":   {7, gemm},
	"Einsum": {12, einsum},
	"MatMulInteger": {10, func(n *node) *compose.Value {
		return n.in(0).Minus(n.byRow(2)).Times(n.in(1).Minus(n.optional(3))).To(compose.Int32)
	}},
	"QLinearMatMul": {10, func(n *node) *compose.Value {
		if n.in(7).Kind != compose.Uint8 {
			compose.Refuse(ops.ErrUnsupported,
				"a result that is not uint8, since the standard's text saturates it and its tests wrap it; "+
					"quantise the model in the QDQ format")
		}
		sums := n.in(0).Minus(n.byRow(2)).Times(n.in(3).Sub(n.in(5)))
		return n.quantize(sums.Cast(tensor.F32).Mul(n.byRow(1).Mul(n.in(4)).Div(n.byRow(6))), n.byRow(7), n.in(7).Kind)
	}},
	"Conv":          {1, func(n *node) *compose.Value { return n.conv(n.in(0), n.in(1), n.optional(2)) }},
	"ConvTranspose": {1, convTranspose},
	"ConvInteger": {10, func(n *node) *compose.Value {
		w := n.in(1)
		if n.optional(3) != nil {
			w = w.Sub(n.in(3).Beside(w, 0))
		}
		return n.conv(n.in(0).Minus(n.optional(2)), w, nil).To(compose.Int32)
	}},
	"QLinearConv": {10, func(n *node) *compose.Value {
		sums := n.conv(n.in(0).Sub(n.in(2)), n.in(3).Sub(n.in(5).Beside(n.in(3), 0)), n.optional(8))
		return n.quantize(sums.Cast(tensor.F32).Mul(n.in(1).Mul(n.in(4).Beside(sums, 1)).Div(n.in(6))), n.in(7),
			n.in(7).Kind)
	}},
}

// byRow returns an optional input that may have a value for each row of a matrix.
func (n *node) byRow(input int) *compose.Value {
	v := n.optional(input)
	if v != nil && v.Rank() == 1 && v.Size() > 1 {
		return v.Insert(1)
	}
	return v
}

func gemm(n *node) *compose.Value {
	factor := func(input int, name string) *compose.Value {
		return n.in(input).NeedRank(2, 2).Shift(num.Bit(n.flag(name)), 0)
	}
	y, beta := factor(0, "transA").Times(factor(1, "transB")).Scaled(n.real("alpha", 1)), n.real("beta", 1)
	if c := n.optional(2); c != nil && beta != 0 {
		compose.Need(slices.Equal(compose.Broadcast(y.Dims, c.Dims), y.Dims), "the addend %v must broadcast to %v",
			c.Dims, y.Dims)
		return y.Add(c.Scaled(beta))
	}
	return y
}

func (n *node) geometry(taps []int) (g compose.Geometry, padding string) {
	count := len(taps)
	pads := n.list("pads", 2*count, 0, 0)
	return compose.Geometry{ConvParams: ops.ConvParams{
		PrePadding: pads[:count], PostPadding: pads[count:], Stride: n.list("strides", count, 1, 1),
		Dilation: n.list("dilations", count, 1, 1),
	}, Taps: taps}, n.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
}

// sliding reads the geometry of a convolution or a pool over an image.
func (n *node) sliding(image *compose.Value, taps []int) compose.Geometry {
	g, padding := n.geometry(taps)
	for i, size := range image.Dims[2:] {
		if strings.HasPrefix(padding, "SAME") {
			reach := dim.Expr(size).RoundUp(g.Stride[i]).Plus(g.Span(i) - g.Stride[i])
			total, isConst := reach.Sub(dim.Expr(size)).Max(index.Zero).Constant()
			if !isConst {
				compose.Refuse(ops.ErrUnsupported,
					"auto_pad for the length %d, which need not be a multiple of the stride, %d",
					size, g.Stride[i])
			}
			g.Share(i, total, padding == "SAME_UPPER")
		}
	}
	return g
}

// filters checks a convolution's, and returns their spatial dims.
func (n *node) filters(x, w *compose.Value) []int {
	taps := w.NeedRank(x.NeedRank(3, 5).Rank(), x.Rank()).Dims[2:]
	for axis := range w.Dims {
		w.Static(axis)
	}
	stated := n.attribute("kernel_shape").ints
	compose.Need(len(stated) == 0 || slices.Equal(stated, taps), "its kernel_shape %v is not that of its filters, %v",
		stated, taps)
	return taps
}

func (n *node) conv(x, w, bias *compose.Value) *compose.Value {
	g := n.sliding(x, n.filters(x, w))
	compose.Need(x.Dims[1] == w.Dims[1]*n.integer("group", 1), "the image %v and the filters %v do not make %d groups",
		x.Dims, w.Dims, n.integer("group", 1))
	return n.Shaped(ops.Conv(x.Tensor(), w.Tensor(), g.ConvParams)).Biased(bias)
}

func convTranspose(n *node) *compose.Value {
	x, w, groups := n.in(0), n.in(1), n.list("group", 1, 1, 1)[0]
	g, padding := n.geometry(n.filters(x, w))
	extra, wanted := n.list("output_padding", len(g.Taps), 0, 0), n.attribute("output_shape").ints
	wanted = wanted[max(len(wanted)-len(g.Taps), 0):]
	compose.Need(len(wanted) == 0 || len(wanted) == len(g.Taps), "its output_shape needs %d lengths", len(g.Taps))
	dims, computed, start := []int{x.Dims[0], w.Dims[1] * groups}, []int{x.Dims[0], w.Dims[1] * groups}, make([]int,
		x.Rank())
	for i, size := range x.Dims[2:] {
		reach := dim.Sum(dim.Product(size, g.Stride[i]), g.Span(i)-g.Stride[i])
		if len(wanted) > 0 {
			x.Static(2 + i)
			total := reach + extra[i] - wanted[i]
			g.Share(i, max(total, 0), padding == "SAME_UPPER")
			g.PostPadding[i] += min(total, 0)
		} else if strings.HasPrefix(padding, "SAME") {
			g.Share(i, g.Span(i)-g.Stride[i]+extra[i], padding == "SAME_UPPER")
		}
		// The gradient covers all that an element reaches. The rest is zeros.
		dims = append(dims, dim.Sum(reach, extra[i]-g.PrePadding[i]-g.PostPadding[i]))
		start[2+i] = min(g.PrePadding[i], 0)
		beyond := num.Clamp(extra[i]-g.PostPadding[i], 0, g.Stride[i]-1)
		g.PrePadding[i], g.PostPadding[i] = max(g.PrePadding[i], 0), max(g.PostPadding[i]-extra[i], 0)
		computed = append(computed, dim.Sum(reach, beyond-g.PrePadding[i]-g.PostPadding[i]))
	}
	y := n.Shaped(ops.Apply(&ops.ConvDataGradOp{
		DY: x.Tensor(), W: w.Tensor(), DX: ops.WithDims(computed...), ConvParams: g.ConvParams,
	}).DX)
	return y.Window(start, dims, 0).Biased(n.optional(2))
}
