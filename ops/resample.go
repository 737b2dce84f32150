package ops

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// outputDims checks the geometry, fills in its defaults, and returns the dims of a pooled image.
func (p *ResampleParams) outputDims(image []index.Dim, indices *Tensor) ([]index.Dim, error) {
	switch {
	case p.Mode.String() == "" || p.Padding.String() == "":
		return nil, fmt.Errorf("%w: there is no resample mode %d with padding mode %d", ErrInvalid, p.Mode, p.Padding)
	case len(p.Window) == 0 || len(p.Window) != len(image)-2 || slices.Min(p.Window) < 1 ||
		exceeds(math.MaxInt32, p.Window...):
		return nil, fmt.Errorf("%w: the window %v needs a positive length for each spatial axis of %v",
			ErrShape, p.Window, image)
	case indices != nil && (p.Mode != PoolMax || exceeds(math.MaxInt32, index.Mosts(image[2:])...)):
		return nil, fmt.Errorf("%w: only a maximum over fewer than 2^31 positions has an index", ErrInvalid)
	}
	c := ConvParams{PrePadding: p.PrePadding, PostPadding: p.PostPadding, Stride: p.Stride}
	dims, err := c.outputDims(image, slices.Concat([]index.Dim{image[1], index.One}, index.Dims(p.Window...)))
	p.PrePadding, p.PostPadding, p.Stride = c.PrePadding, c.PostPadding, c.Stride
	if err == nil && indices != nil {
		err = indices.setDims(dims)
	}
	return dims, err
}

func (r *ResampleOp) infer() error {
	dims, err := r.outputDims(r.X.shape(), r.Index)
	if err != nil {
		return err
	}
	return r.Y.setDims(dims)
}

func (r *ResampleBackwardOp) infer() error {
	if r.Mode == PoolMax && r.Index == nil {
		return fmt.Errorf("%w: the gradient of a maximum needs the index from the forward pass", ErrInvalid)
	}
	if err := r.DX.checkGiven(); err != nil {
		return err
	}
	dims, err := r.outputDims(r.DX.shape(), r.Index)
	return cmp.Or(err, r.DY.setDims(dims))
}

// divisors returns what each average divides by.
func (p *ResampleParams) divisors(f formula, image []index.Dim) *ir.Node {
	if p.Mode == PoolAveragePadded {
		return f.num(float64(num.Product(p.Window)))
	}
	whole := formula{f.Func, tensor.I32, f.dims}
	count := whole.num(1)
	for i, size := range image[2:] {
		start := ir.Coords(f.dims)[2+i].Mul(p.Stride[i]).Plus(-p.PrePadding[i])
		before, after := f.Index(f.dims, start.Mul(-1)), f.Index(f.dims, start.Plus(p.Window[i]).Sub(size))
		outside := whole.add(f.Apply(ir.OpMax, before, whole.num(0)), f.Apply(ir.OpMax, after, whole.num(0)))
		count = whole.mul(count, f.Apply(ir.OpMax, whole.sub(whole.num(float64(p.Window[i])), outside), whole.num(1)))
	}
	return f.Cast(count, f.kind)
}

// positions numbers the places of an image's spatial axes.
func positions(f *ir.Func, dims, image []index.Dim) *ir.Node {
	return f.Index(dims, index.Flatten(ir.Coords(dims)[2:len(image)], image[2:]))
}

func (r *ResampleOp) lower(l *lowering) {
	rank, loops := len(r.X.Dims), slices.Concat(r.Y.shape(), index.Dims(r.Window...))
	coords, taps, kind := ir.Coords(loops), num.Range(rank, len(loops)), l.floatType(r.X)
	at := slices.Clone(coords[:rank])
	for i := range r.Window {
		at[2+i] = at[2+i].Mul(r.Stride[i]).Add(coords[rank+i]).Plus(-r.PrePadding[i])
	}
	windows := func(x *ir.Node, padding float64) *ir.Node {
		view := l.View(x, loops, at)
		view.Value = padding
		return view
	}
	pool := func(op ir.Op, x *ir.Node) *ir.Node { return l.Reduce(op, x, taps, r.Y.shape()) }
	x := l.Cast(l.read(r.X), kind)
	if r.Mode != PoolMax {
		l.write(r.Y,
			l.Apply(ir.OpDiv, pool(ir.OpAdd, windows(x, 0)), r.divisors(formula{l.Func, kind, r.Y.shape()}, x.Dims)))
		return
	}
	padding := 0.0
	if r.Padding == PadNegInf {
		padding = math.Inf(-1)
	}
	x = windows(x, padding)
	greatest := pool(ir.OpMax, x)
	l.write(r.Y, greatest)
	if r.Index == nil {
		return
	}

	// The first tap that holds the maximum, or a NaN, is found, and then its position.
	whole := formula{l.Func, tensor.I32, loops}
	spread := func(x *ir.Node) *ir.Node { return l.View(x, loops, coords[:rank]) }
	tap := l.Index(loops, index.Flatten(coords[rank:], r.Window))
	place := windows(positions(l.Func, r.X.shape(), r.X.shape()), -1)
	hit := l.Apply(ir.OpOr, l.Apply(ir.OpEq, x, spread(greatest)), l.Apply(ir.OpNe, x, x))
	if r.Padding == PadNegInf {
		hit = l.Apply(ir.OpAnd, hit, l.Apply(ir.OpLe, whole.num(0), place))
	}
	first := pool(ir.OpMin, l.Apply(ir.OpSelect, hit, tap, whole.num(math.MaxInt32)))
	l.write(r.Index, pool(ir.OpMax, l.Apply(ir.OpSelect, l.Apply(ir.OpEq, tap, spread(first)), place, whole.num(-1))))
}

// lower gathers, for each element of the image, the few windows that hold it.
func (r *ResampleBackwardOp) lower(l *lowering) {
	rank, loops := len(r.DX.Dims), slices.Clone(r.DX.shape())
	for i, size := range r.Window {
		loops = append(loops, index.Const(num.CeilDiv(size, r.Stride[i])))
	}
	coords, kind := ir.Coords(loops), l.floatType(r.DY)
	at := slices.Clone(coords[:rank])
	var covers index.Guard
	for i, stride := range r.Stride {
		padded, back := coords[2+i].Plus(r.PrePadding[i]), coords[rank+i]
		at[2+i] = padded.Div(stride).Add(back.Mul(-1))
		covers = covers.And(index.Below(padded.Mod(stride).Add(back.Mul(stride)), r.Window[i]))
	}
	windows := func(x *ir.Node) *ir.Node {
		view := l.View(x, loops, at)
		view.Valid = view.Valid.And(covers)
		return view
	}
	shares := l.Cast(l.read(r.DY), kind)
	if r.Mode == PoolMax {
		chosen := l.Apply(ir.OpEq, l.Cast(windows(l.read(r.Index)), tensor.I32), positions(l.Func, loops, r.DX.shape()))
		shares = l.Apply(ir.OpSelect, chosen, windows(shares), l.Const(kind, loops, 0))
	} else {
		shares = windows(l.Apply(ir.OpDiv, shares, r.divisors(formula{l.Func, kind, r.DY.shape()}, r.DX.shape())))
	}
	l.write(r.DX, l.Reduce(ir.OpAdd, shares, num.Range(rank, len(loops)), r.DX.shape()))
}
