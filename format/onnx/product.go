package onnx

import (
	"slices"
	"strings"

	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/compose"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

var products = map[string]operator{
	"MatMul":        {1, func(n *node) *compose.Value { return n.product(n.in(0), n.in(1), false, false) }},
	"Gemm":          {7, gemm},
	"Einsum":        {12, einsum},
	"Conv":          {1, conv},
	"ConvTranspose": {1, convTranspose},
}

// transposedIf swaps the last two axes of a matrix, or of a batch of them.
func transposedIf(swap bool, x *compose.Value) *compose.Value {
	if !swap || x.Rank() < 2 {
		return x
	}
	return x.Shift(x.Rank()-1, x.Rank()-2)
}

// product multiplies in integers if both operands have been dequantised, with scales that can wait for the sums.
func (n *node) product(a, b *compose.Value, transposeA, transposeB bool) *compose.Value {
	x, w := n.dequantized[a.T].transposedIf(transposeA), n.dequantized[b.T].transposedIf(transposeB)
	a, b = transposedIf(transposeA, a), transposedIf(transposeB, b)
	if min(a.Rank(), b.Rank()) < 2 || !x.variesOnlyAlong(a, -1) || !w.variesOnlyAlong(b, b.Rank()-1) ||
		dim.Most(a.Dims[a.Rank()-1]) > longestIntegerSum {
		return a.Times(b)
	}
	return x.times(w)
}

func gemm(n *node) *compose.Value {
	y := n.product(n.in(0).NeedRank(2, 2), n.in(1).NeedRank(2, 2), n.flag("transA"), n.flag("transB"))
	y, beta := y.Scaled(n.real("alpha", 1)), n.real("beta", 1)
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

// convParams checks a convolution's operands, and returns its geometry.
func (n *node) convParams(x, w *compose.Value) ops.ConvParams {
	g := n.sliding(x, n.filters(x, w))
	compose.Need(x.Dims[1] == w.Dims[1]*n.integer("group", 1), "the image %v and the filters %v do not make %d groups",
		x.Dims, w.Dims, n.integer("group", 1))
	return g.ConvParams
}

func conv(n *node) *compose.Value {
	x, w := n.in(0), n.in(1)
	p, image, filters := n.convParams(x, w), n.dequantized[x.T], n.dequantized[w.T]
	if image.variesOnlyAlong(x, -1) && filters.variesOnlyAlong(w, 0) &&
		dim.Product(w.Dims[1:]...) <= longestIntegerSum {
		sums := image.Conv(filters.Codes, p).Cast(tensor.F32)
		return sums.Mul(filters.scale.Beside(sums, 1).Mul(image.scale.Reshape())).Biased(n.optional(2))
	}
	return n.Shaped(ops.Conv(x.Tensor(), w.Tensor(), p)).Biased(n.optional(2))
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
