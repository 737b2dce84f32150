package verify

import (
	"math"
	"slices"

	"hipdnn/internal/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// factor is one side of a dot product, with the norms that bound its error.
type factor struct {
	values        []float64
	norm, largest float64
	slack         float64 // the norm of the elements' slacks
}

// dots multiplies factors that are gathered from two tensors.
type dots struct {
	arithmetic
	mayRound [2][]tensor.Type // to which a matrix instruction may round each side
	shortcuts
}

func (e *evaluation) dots(a, b *ops.Tensor) dots {
	d := dots{arithmetic: e.arithmetic(a, b), shortcuts: e.shortcuts}
	if d.kind == tensor.F32 {
		sides := [2]*values{e.tensors[a], e.tensors[b]}
		for side, v := range sides {
			if d.mayRound[side] = v.narrow; v.coded {
				d.mayRound[side] = slices.Concat(v.narrow, sides[1-side].narrow)
			}
		}
	}
	return d
}

// gather fills a factor with n elements of one side.
func (d dots) gather(f *factor, side, n int, element func(k int) bounded) {
	*f = factor{values: slices.Grow(f.values[:0], n)[:n]}
	for k := range n {
		given := element(k)
		b := given
		for _, t := range d.mayRound[side] {
			if given.slack > 0 {
				b.slack = max(b.slack, given.mayRound(t).slack)
			}
			if t == tensor.F16 && d.roundHalves {
				b.slack = max(b.slack, given.mayRound(t).mayRound(tensor.BF16).slack)
			}
			// A subnormal bfloat16 is a subnormal float too, and those are never promised.
			if size := math.Abs(b.value); size < t.MinNormal() && (d.flushHalves || t == tensor.BF16) {
				b.slack = max(b.slack, size)
			}
		}
		if d.tf32 && d.kind == tensor.F32 && !d.integer {
			b = b.mayShorten()
		}
		f.values[k], f.largest = b.value, max(f.largest, math.Abs(b.value))
		f.norm, f.slack = f.norm+b.value*b.value, f.slack+b.slack*b.slack
	}
	f.norm, f.slack = math.Sqrt(f.norm), math.Sqrt(f.slack)
}

// mayShorten allows for keeping only ten bits of a float's fraction.
func (b bounded) mayShorten() bounded {
	const dropped = 1<<13 - 1
	if short := float64(math.Float32frombits(math.Float32bits(float32(b.value)) &^ dropped)); b.slack > 0 || distance(short, b.value) > 0 {
		b.slack += distance((math.Abs(b.value)+b.slack)/(1<<10)+tensor.F32.MinNormal(), 0)
	}
	return b
}

func (d dots) dot(a, b *factor) bounded {
	x, y := a.values, b.values[:len(a.values)]
	var out bounded
	if d.integer {
		var total int32
		for k, v := range x {
			total += int32(v) * int32(y[k])
		}
		if math.IsInf(a.slack+b.slack, 1) {
			return bounded{float64(total), math.Inf(1)}
		}
		return bounded{float64(total), a.slack*b.norm + b.slack*(a.norm+a.slack)}
	}
	var s0, s1, s2, s3 float64
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
	}
	for k, v := range x {
		s0 += v * y[k]
	}
	out.value = s0 + s1 + s2 + s3
	out.slack = a.carries(b, out.value) + b.carries(a, out.value) + a.slack*b.slack
	if _, largest := d.kind.Limits(); math.IsNaN(out.slack) || a.norm*b.norm > largest && !math.IsInf(a.norm*b.norm, 1) { // a part of the sum may overflow
		out.slack = math.Inf(1)
	}
	return d.result(out, sumRoundings(len(a.values)), a.norm*b.norm)
}

// carries bounds what the errors in f add to its product with another factor. Independent errors
// mostly cancel, and those that scale all of f alike scale the result; at worst all line up.
func (f *factor) carries(other *factor, product float64) float64 {
	const deviations = 6
	if f.slack == 0 {
		return 0
	}
	return f.slack * min(other.norm, deviations*other.largest+math.Abs(product)/max(f.norm, f.slack))
}

// multiply sets out(i, j) to the product of row i and column j, each of the given depth.
func (e *evaluation) multiply(d dots, rows, columns, depth int, row, column func(i int) func(k int) bounded, out func(i, j int) *bounded) {
	const together = 8 // rows that share each column while it is in cache
	right := make([]factor, columns)
	e.parallel(columns, depth, func(from, to int) {
		for j := from; j < to; j++ {
			d.gather(&right[j], 1, depth, column(j))
		}
	})
	e.parallel(num.CeilDiv(rows, together), together*columns*depth/8+1, func(from, to int) {
		var left [together]factor
		for first := from * together; first < min(to*together, rows); first += together {
			count := min(together, rows-first)
			for i := range count {
				d.gather(&left[i], 0, depth, row(first+i))
			}
			for j := range right {
				for i := range count {
					*out(first+i, j) = d.dot(&left[i], &right[j])
				}
			}
		}
	})
}

func (e *evaluation) matMul(op *ops.MatMulOp) *values {
	a, b, c := e.tensors[op.A], e.tensors[op.B], newValues(op.C.Dims)
	batch, depth := c.dims[:len(c.dims)-2], a.dims[len(a.dims)-1]
	rows, columns := c.dims[len(batch)], c.dims[len(batch)+1]
	// matrix returns the elements of an operand from its matrix for one of the result's.
	matrix := func(v *values, number int) []bounded {
		at, size := 0, num.Product(v.dims[len(v.dims)-2:])
		for back := 1; back <= len(v.dims)-2; back++ {
			own, all := v.dims[len(v.dims)-2-back], batch[len(batch)-back]
			at, size, number = at+number%all/(all/own)*size, size*own, number/all
		}
		return v.data[at:]
	}
	for number := range num.Product(batch) {
		x, y, z := matrix(a, number), matrix(b, number), matrix(c, number)
		d, early := e.dots(op.A, op.B), []tensor.Type(nil)
		if a.shares {
			early = d.mayRound[0]
		}
		e.multiply(d, rows, columns, depth,
			func(i int) func(int) bounded { return func(k int) bounded { return x[i*depth+k].mayRescale(early) } },
			func(j int) func(int) bounded { return func(k int) bounded { return y[k*columns+j] } },
			func(i, j int) *bounded { return &z[i*columns+j] })
	}
	return c
}
