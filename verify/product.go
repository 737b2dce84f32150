package verify

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// gatherCost is that of putting an element into a factor, with the memory that it takes.
const gatherCost = 20

// factor is one side of a dot product, with the norms that bound its error.
type factor struct {
	values        []float64
	integers      []bounded // in place of the values, in integer arithmetic
	bounds        []float32 // as shares of their norm, unless all are zero
	norm, largest float64
	boundNorm     float64
	deviations    float64
}

// dots multiplies factors that are gathered from two tensors.
type dots struct {
	arithmetic
	shortcuts
	mayRound [2][]tensor.Type // to which a matrix instruction may round each side
	costs    [2]int           // of an element of each side
	bounds   bool             // whether they are wanted
}

func (e *evaluation) dots(a, b *ops.Tensor) dots {
	sides := [2]*values{e.tensors[a], e.tensors[b]}
	d := dots{arithmetic: e.arithmetic(a, b), shortcuts: e.method.shortcuts, bounds: e.method.errors != ignoreErrors}
	d.shortenSums = d.shortenSums && a.Type.Size() == 1 && b.Type.Size() == 1
	for side, v := range sides {
		d.costs[side] = v.cost + gatherCost
		if d.kind == tensor.F32 && v.coded {
			d.mayRound[side] = slices.Concat(v.narrow, sides[1-side].narrow)
		} else if d.kind == tensor.F32 {
			d.mayRound[side] = v.narrow
		}
	}
	return d
}

// asOperand widens an element's bound by what a matrix instruction may do to it.
func (d *dots) asOperand(given bounded, side int) bounded {
	b := given
	for _, t := range d.mayRound[side] {
		if given.bound > 0 || t.Round(given.value) != given.value {
			b.bound = max(b.bound, given.mayRound(t).bound)
		}
		if t == tensor.F16 && d.roundHalves {
			b.bound = max(b.bound, given.mayRound(t).mayRound(tensor.BF16).bound)
		}
		// A subnormal bfloat16 is a subnormal float too, and those are never promised.
		if size := math.Abs(b.value); size < t.MinNormal() && (d.flushHalves || t == tensor.BF16) {
			b.bound = max(b.bound, size)
		}
	}
	if d.tf32 && d.kind == tensor.F32 && !d.integer() {
		b = b.mayShorten()
	}
	return b
}

// gather returns a factor with n elements of one side.
func (d *dots) gather(side, n int, element func(k int) bounded) *factor {
	f := &factor{values: make([]float64, n), deviations: deviations}
	var bounds []float64
	for k := range n {
		b := element(k)
		if d.integer() {
			f.integers = append(f.integers, b)
		}
		f.values[k] = b.value
		if !d.bounds {
			continue
		}
		b = d.asOperand(b, side)
		f.norm, f.largest = f.norm+b.value*b.value, max(f.largest, math.Abs(b.value))
		if b.bound > 0 {
			if bounds == nil {
				bounds = make([]float64, n)
			}
			bounds[k], f.boundNorm = b.bound, f.boundNorm+b.bound*b.bound
		}
	}
	f.norm = rootOfSquares(f.norm, f.largest, n)
	if bounds != nil {
		f.boundNorm = rootOfSquares(f.boundNorm, slices.Max(bounds), n)
	}
	if f.boundNorm > 0 && finite(f.boundNorm) {
		f.bounds = make([]float32, n)
		for k, bound := range bounds {
			f.bounds[k] = float32(bound / f.boundNorm)
		}
	}
	return f
}

// rootOfSquares returns the root of a sum of n squares, or more if the squares may have underflowed.
func rootOfSquares(squares, largest float64, n int) float64 {
	const tiny = 1e-140
	if largest < tiny {
		return largest * math.Sqrt(float64(n))
	}
	return math.Sqrt(squares)
}

// mayShorten allows for keeping only ten bits of a float's fraction.
func (b bounded) mayShorten() bounded {
	const dropped = 1<<13 - 1
	short := float64(math.Float32frombits(math.Float32bits(float32(b.value)) &^ dropped))
	if b.bound > 0 || distance(short, b.value) > 0 {
		b.bound += distance((math.Abs(b.value)+b.bound)/(1<<10)+tensor.F32.MinNormal(), 0)
	}
	return b
}

func (d *dots) dot(a, b *factor) bounded {
	if d.integer() {
		return d.integerDot(a, b)
	}
	const run = 64 // terms between two looks at the partial sum
	var out bounded
	var farthest float64
	for from := 0; from < len(a.values); from += run {
		to := min(from+run, len(a.values))
		out.value += plainDot(a.values[from:to], b.values[from:to])
		farthest = max(farthest, math.Abs(out.value))
	}
	if !d.bounds {
		return out
	}
	out.bound = a.carries(b, out.value) + b.carries(a, out.value) + a.boundNorm*b.boundNorm
	_, largest := d.kind.Limits()
	magnitude := a.norm * b.norm // which no partial sum exceeds
	if math.IsNaN(out.bound) || magnitude > largest && finite(magnitude) {
		out.bound = math.Inf(1)
	}
	termsNorm := min(a.norm*b.largest, b.norm*a.largest) // or more
	if finite(farthest) {
		out.bound += d.truncations(len(a.values)) * d.epsilon * farthest
	}
	if d.shortenSums {
		out.bound += shortSumError(a, b, out.value)
	}
	return d.result(out, sumRoundings(len(a.values)), min(magnitude, farthest+partialSumSpread*termsNorm))
}

// truncations returns how many roundings of the partial sum a matrix instruction may add, all in one direction.
// NVIDIA's round toward zero once for each 16 terms (Fasi et al., "Numerical behavior of NVIDIA tensor cores", 2021),
// which shows when the terms have one sign. Far longer sums are split.
func (d *dots) truncations(terms int) float64 {
	const termsEach, longest = 16, 1 << 14
	if len(d.mayRound[0])+len(d.mayRound[1]) == 0 && !d.tf32 {
		return 0
	}
	return 2 * float64(min(terms, longest)/termsEach)
}

// shortSumError is for Hopper's product of 8-bit floats, which cuts each term off 13 bits below the sum of its run so
// far. Terms of both signs give errors that grow as a random walk does, and terms of one sign lose a share of the sum.
func shortSumError(a, b *factor, sum float64) float64 {
	const run, lastPlace = 128, 0x1p-13
	walk := a.norm*b.norm/math.Sqrt(float64(max(len(a.values), 1))) + a.largest*b.largest
	return lastPlace * (2*math.Sqrt(run)*walk + run/4*math.Abs(sum))
}

func plainDot(x, y []float64) float64 {
	var s0, s1, s2, s3 float64
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
	}
	for k, v := range x {
		s0 += v * y[k]
	}
	return s0 + s1 + s2 + s3
}

func (d *dots) integerDot(a, b *factor) bounded {
	var total int64
	for k, x := range a.integers {
		total += x.integer() * b.integers[k].integer()
	}
	out := d.wrap(total)
	out.bound = a.boundNorm*b.norm + b.boundNorm*(a.norm+a.boundNorm)
	if math.IsNaN(out.bound) {
		out.bound = math.Inf(1)
	}
	return out
}

// A sum of independent errors stays within so many times the norm of their bounds, but once in 10^11. An error that is
// spread over its range, as that of rounding an unknown value is, has less than half the deviation of one at its ends.
const deviations, spreadDeviations = 7, 3.5

// carries bounds what the errors in f add to its product with another factor. At worst they all line up. Otherwise they
// are of three kinds: those that scale all of f alike, those that shift it alike, and independent ones.
func (f *factor) carries(other *factor, product float64) float64 {
	if f.bounds == nil {
		return f.boundNorm
	}
	var shifted, squares float64
	for k, share := range f.bounds {
		term := float64(share) * other.values[k]
		shifted, squares = shifted+term, squares+term*term
	}
	scaled := math.Abs(product) / max(f.norm, f.boundNorm)
	return f.boundNorm * min(other.norm,
		max(scaled, math.Abs(shifted))+f.deviations*rootOfSquares(squares, other.largest, len(f.bounds)))
}

// lines gives the elements of each row or column of a matrix.
type lines func(i int) func(k int) bounded

// matrix reads the element in a row and a column.
type matrix func(row, column int) bounded

// factors remembers a side's lines as they are gathered.
func (e *evaluation) factors(d *dots, side, count, depth int, line lines) func(i int) *factor {
	return remember(e, count, depth*d.costs[side], func(i int) *factor { return d.gather(side, depth, line(i)) })
}

// dotCost is that of one element of a product.
func dotCost(depth int) int { return stepCost + depth }

// multiply returns the products of some rows and columns, each of the given depth.
func (e *evaluation) multiply(d dots, eager bool, rows, columns, depth int, row, column lines) matrix {
	right := e.factors(&d, 1, columns, depth, column)
	if !eager {
		left := e.factors(&d, 0, rows, depth, row)
		return func(i, j int) bounded { return d.dot(left(i), right(j)) }
	}
	const together = 8 // rows that share each column while it is in cache
	e.parallel(columns, depth*gatherCost, func(from, to int) {
		for j := from; j < to; j++ {
			right(j)
		}
	})
	out := make([]bounded, rows*columns)
	e.parallel(num.CeilDiv(rows, together), together*columns*dotCost(depth), func(from, to int) {
		for first := from * together; first < min(to*together, rows); first += together {
			var left []*factor
			for i := first; i < min(first+together, rows); i++ {
				left = append(left, d.gather(0, depth, row(i)))
			}
			for j := range columns {
				other := right(j)
				for i, own := range left {
					out[(first+i)*columns+j] = d.dot(own, other)
				}
			}
		}
	})
	return func(i, j int) bounded { return out[i*columns+j] }
}

func (e *evaluation) matMul(op *ops.MatMulOp) *values {
	a, b, dims, eager := e.tensors[op.A], e.tensors[op.B], op.C.Dims, e.eager
	batch, depth := dims[:len(dims)-2], a.dims[len(a.dims)-1]
	rows, columns := dims[len(batch)], dims[len(batch)+1]
	// start returns where an operand's matrix for one of the result's begins.
	start := func(v *values, number int) int {
		at, size := 0, num.Product(v.dims[len(v.dims)-2:])
		for back := 1; back <= len(v.dims)-2; back++ {
			own, all := v.dims[len(v.dims)-2-back], batch[len(batch)-back]
			at, size, number = at+number%all/(all/own)*size, size*own, number/all
		}
		return at
	}
	d, early := e.dots(op.A, op.B), []tensor.Type(nil)
	if a.shares {
		early = d.mayRound[0]
	}
	products := table(e, num.Product(batch), rows+columns, func(number int) matrix {
		x, y := start(a, number), start(b, number)
		return e.multiply(d, eager, rows, columns, depth,
			func(i int) func(int) bounded {
				return func(k int) bounded { return a.at(x + i*depth + k).mayRescale(early) }
			},
			func(j int) func(int) bounded { return func(k int) bounded { return b.at(y + k*columns + j) } })
	})
	return &values{dims: dims, cost: dotCost(depth), at: func(i int) bounded {
		return products(i/columns/rows)(i/columns%rows, i%columns)
	}}
}
