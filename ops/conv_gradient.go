package ops

import (
	"cmp"
	"math/big"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// WithDims returns a result for [Apply] whose dims do not follow from the inputs.
func WithDims(dims ...int) *Tensor { return &Tensor{Desc: tensor.Desc{Dims: slices.Clone(dims)}} }

func (p *ConvParams) checkGradient(x, w, dy, given *Tensor) error {
	if err := given.checkGiven(); err != nil {
		return err
	}
	dims, err := p.outputDims(x.shape(), w.shape())
	return cmp.Or(err, dy.setDims(dims))
}

func (c *ConvDataGradOp) infer() error   { return c.checkGradient(c.DX, c.W, c.DY, c.DX) }
func (c *ConvFilterGradOp) infer() error { return c.checkGradient(c.X, c.DW, c.DY, c.DW) }

// lower contracts over the loops group, k, c, tap..., n, position....
func (c *ConvFilterGradOp) lower(l *lowering) {
	dy, x, sum := l.factors(c.DY, c.X)
	channels, taps := c.DW.shape()[1], c.DW.shape()[2:]
	groups, first, summed := x.Dims[1].Over(channels), 3+len(taps), slices.Concat(dy.Dims[:1], dy.Dims[2:])
	filters := dy.Dims[1].Over(groups)

	tapsY, tapsX := slices.Repeat(index.Dims(1), len(taps)), taps
	shiftsGradient := c.shiftsGradient(filters, channels)
	if shiftsGradient {
		tapsY, tapsX, summed = tapsX, tapsY, slices.Concat(x.Dims[:1], x.Dims[2:])
	}
	loopsY := slices.Concat([]index.Dim{groups, filters, index.One}, tapsY, summed)
	loopsX := slices.Concat([]index.Dim{groups, index.One, channels}, tapsX, summed)
	inY, inX := ir.Coords(loopsY), ir.Coords(loopsX)
	atY := slices.Concat([]index.Expr{inY[first], inY[0].Times(filters).Add(inY[1])}, inY[first+1:])
	atX := slices.Concat([]index.Expr{inX[first], inX[0].Times(channels).Add(inX[2])}, inX[first+1:])
	for i, size := range taps {
		if shiftsGradient {
			atY[2+i] = atY[2+i].Sub(c.under(i, index.Zero, c.turned(inY[3+i], size)))
		} else {
			atX[2+i] = c.under(i, atX[2+i], c.turned(inX[3+i], size))
		}
	}
	l.write(c.DW,
		l.Contract(sum, l.View(dy, loopsY, atY), l.View(x, loopsX, atX), num.Range(first, len(loopsX)), c.DW.shape()))
}

// shiftsGradient reports whether the taps should move the gradient, and not the image. What they move is read once for
// each, so it had better be the one with far fewer channels. That needs a stride of 1.
func (c *ConvFilterGradOp) shiftsGradient(filters, channels index.Dim) bool {
	const leastRatio = 4
	return slices.Max(c.Stride) == 1 && leastRatio*filters.Typical() <= channels.Typical() &&
		slices.Equal(c.X.shape()[2:], c.DY.shape()[2:])
}

// phases is one axis of a data gradient, for a run of phases that have the same number of taps.
//
// Only every period-th tap of a strided filter reaches a given element. With tap = phase + period*j, the element at
//
//	u*stride + phase*dilation - padding
//
// gets the sum over j of dy[u - j*back] * w[tap]. That is a dense contraction in which phases lie beside channels.
type phases struct {
	period, back   int
	first, count   int // the phases
	taps           int
	start          int
	length         index.Dim  // the values of u that reach the image
	element        index.Expr // for each position in the image, (u - start)*count + phase - first
	reachesElement index.Guard
}

// phases returns up to two runs for spatial axis i.
func (c *ConvDataGradOp) phases(i int) (runs []phases) {
	stride, dilation, pad, taps := c.Stride[i], c.Dilation[i], c.PrePadding[i], c.W.shape()[2+i].Int()
	common := num.GCD(stride, dilation)
	period, back := stride/common, dilation/common
	inverse := new(big.Int).ModInverse(big.NewInt(int64(back)), big.NewInt(int64(period)))
	padded := ir.Coords(c.DX.shape())[2+i].Plus(pad)
	phase := padded.Div(common).Mul(int(inverse.Int64())).Mod(period)
	u := padded.Div(stride)
	if dilation > 1 {
		u = padded.Add(phase.Mul(-dilation)).Div(stride)
	}
	for _, p := range []phases{
		{count: taps % period, taps: taps/period + 1},
		{first: taps % period, count: period - taps%period, taps: taps / period},
	} {
		p.period, p.back = period, back
		p.start = -num.FloorDiv((p.first+p.count-1)*dilation-pad, stride)
		p.length = c.DX.shape()[2+i].Plus(pad - 1 - p.first*dilation).Div(stride).Plus(1 - p.start).Max(index.Zero)
		p.element = u.Plus(-p.start).Mul(p.count).Add(phase.Plus(-p.first))
		if p.count > 0 && p.taps > 0 && p.length.Most() > 0 {
			p.reachesElement = index.Below(padded.Mod(common), 1).And(index.Below(phase.Plus(-p.first), p.count))
			runs = append(runs, p)
		}
	}
	return runs
}

// lower makes one contraction for each combination of runs, and interleaves their results. So no
// product with a zero between strided elements is ever formed.
func (c *ConvDataGradOp) lower(l *lowering) {
	dy, w, sum := l.factors(c.DY, c.W)
	combinations := [][]phases{nil}
	for i := range c.Stride {
		var longer [][]phases
		for _, run := range c.phases(i) {
			for _, before := range combinations {
				longer = append(longer, append(slices.Clip(before), run))
			}
		}
		combinations = longer
	}
	dx, direct := l.Const(sum, c.DX.shape(), 0), c.covered()
	for n, runs := range combinations {
		part, at := c.contract(l, dy, w, sum, runs), ir.Coords(c.DX.shape())
		if direct {
			c.scatter(l, part, runs)
		}
		// Each element comes from one part, so that can be rounded already.
		if c.DX.Type.Size() == 2 && sum == tensor.F32 {
			part = l.relax(part, c.DX.Type)
		}
		var valid index.Guard
		for i, run := range runs {
			at[2+i], valid = run.element, valid.And(run.reachesElement)
		}
		view := l.View(part, c.DX.shape(), at)
		view.Valid = valid
		if n == 0 {
			dx = view
		} else {
			dx = l.Apply(ir.OpAdd, dx, view)
		}
	}
	if direct {
		l.values[c.DX] = l.Cast(dx, c.DX.Type)
	} else {
		l.write(c.DX, dx)
	}
}

// covered reports whether DX is a plain output of a strided convolution, and each of its elements lies in some part.
func (c *ConvDataGradOp) covered() bool {
	for i, stride := range c.Stride {
		if num.GCD(stride, c.Dilation[i]) > 1 || c.W.shape()[2+i].Int() < stride {
			return false
		}
	}
	return slices.Max(c.Stride) > 1 && !c.DX.Virtual && c.DX.Ragged == nil && c.DX.Type.Bits() >= 8
}

// scatter stores a part straight to its places in DX.
func (c *ConvDataGradOp) scatter(l *lowering, part *ir.Node, runs []phases) {
	store := &ir.Node{
		Op: ir.OpStore, Type: c.DX.Type, Dims: part.Dims, Args: []*ir.Node{l.Cast(part, c.DX.Type)},
		Buffer: l.buffers[c.DX],
	}
	at := ir.Coords(part.Dims)
	for i, run := range runs {
		at[2+i] = c.under(i, at[2+i].Div(run.count).Plus(run.start), at[2+i].Mod(run.count).Plus(run.first))
		store.Valid = store.Valid.And(index.Below(at[2+i], c.DX.shape()[2+i]))
	}
	store.Map = []index.Expr{index.Dot(at, store.Buffer.Strides)}
	l.Add(store)
}

// contract runs over the loops n, group, c, (u, phase)..., k, j....
func (c *ConvDataGradOp) contract(l *lowering, dy, w *ir.Node, sum tensor.Type, runs []phases) *ir.Node {
	channels := w.Dims[1]
	groups := c.DX.shape()[1].Over(channels)
	filters, first := w.Dims[0].Over(groups), 3+2*len(runs)
	loopsY := []index.Dim{dy.Dims[0], groups, index.One}
	loopsW := []index.Dim{index.One, groups, channels}
	summed := []index.Dim{filters}
	dims := slices.Clone(c.DX.shape()[:2])
	for _, run := range runs {
		loopsY, loopsW = append(loopsY, run.length, index.One), append(loopsW, index.One, index.Const(run.count))
		summed, dims = append(summed, index.Const(run.taps)), append(dims, run.length.Mul(run.count))
	}
	loopsY, loopsW = append(loopsY, summed...), append(loopsW, summed...)
	inY, inW := ir.Coords(loopsY), ir.Coords(loopsW)
	filter := inY[1].Times(filters).Add(inY[first])
	atY, atW := []index.Expr{inY[0], filter}, []index.Expr{filter, inW[2]}
	for i, run := range runs {
		j := inY[first+1+i]
		atY = append(atY, inY[3+2*i].Plus(run.start).Add(j.Mul(-run.back)))
		atW = append(atW, c.turned(inW[4+2*i].Plus(run.first).Add(j.Mul(run.period)), w.Dims[2+i]))
	}
	return l.Contract(sum, l.View(dy, loopsY, atY), l.View(w, loopsW, atW), num.Range(first, len(loopsY)), dims)
}
