package verify

import (
	"math"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// bounded is an exact value, and how far from it a computed one may lie.
type bounded struct {
	value, bound float64
	// rest is what must be added to the value, if that is a 64-bit integer with too many digits for a float64.
	rest int64
}

func within(value, bound float64) bounded { return bounded{value: value, bound: bound} }

func fromInteger(n int64) bounded {
	b := bounded{value: float64(n)}
	b.rest = n - b.integer()
	return b
}

// integer returns the low 64 bits of a value that is a whole number.
func (b bounded) integer() int64 {
	if b.value >= 1<<63 {
		return int64(b.value-(1<<64)) + b.rest
	}
	return int64(b.value) + b.rest
}

// elementOf returns element i of an array, exactly.
func elementOf(a *tensor.Array, i int) bounded {
	b := bounded{value: a.At(i)}
	if a.Type.IsLong() {
		b.rest = a.Integer(i) - b.integer()
	}
	return b
}

// put rounds the value and stores it as element i of an array.
func (b bounded) put(a *tensor.Array, i int) {
	if a.Type.IsLong() {
		a.SetInteger(i, b.converted(a.Type).integer())
	} else {
		a.Set(i, b.value)
	}
}

// off returns how far a computed value lies from b.
func (b bounded) off(got bounded) float64 {
	if b.rest != got.rest && distance(b.value, got.value) < 1<<53 {
		return math.Abs(float64(b.integer() - got.integer()))
	}
	return distance(b.value, got.value)
}

// converted returns the value alone, in a type.
func (b bounded) converted(t tensor.Type) bounded {
	lo, hi := t.Limits()
	switch {
	case !t.IsLong():
		return bounded{value: t.Round(b.value)}
	case b.value > hi || b.value == hi && b.rest >= 0: // the limit as a float is one too many
		return bounded{value: hi, rest: -1}
	case b.value < lo:
		return bounded{value: lo}
	}
	return bounded{value: t.Round(b.value), rest: b.rest}
}

// rounded converts b to a type. Conversions keep order, so the ends of the range give the new ends.
func (b bounded) rounded(t tensor.Type) bounded {
	out := b.converted(t)
	if t.IsFloat() && b.rest != 0 { // it has been rounded once already
		b.bound += 2 * math.Abs(b.value) * tensor.F64.Epsilon()
	}
	if b.bound > 0 {
		out.bound = max(distance(t.Round(b.value-b.bound), out.value), distance(t.Round(b.value+b.bound), out.value))
		switch {
		case t == tensor.Bool && b.mayBe(0):
			out.bound = 1
		case math.IsInf(b.bound, 1):
			out.bound = b.bound
		case out == bounded{} && t.IsFloat() && b.mayBe(0): // its sign is uncertain, which a division would show
			out.bound = math.SmallestNonzeroFloat64
		case t.IsLong() && math.Abs(b.value) >= 1<<53:
			out.bound = max(out.bound, b.bound)
		}
	}
	return out
}

// mayRound allows for a conversion that the compiler is free to leave out.
func (b bounded) mayRound(t tensor.Type) bounded {
	r := b.rounded(t)
	return within(b.value, max(b.bound, distance(r.value, b.value)+r.bound))
}

// distance is |a-b|, where equal infinities and two NaNs do not differ, and a NaN differs without limit from the rest.
func distance(a, b float64) float64 {
	switch d := math.Abs(a - b); {
	case !math.IsNaN(d):
		return d
	case a == b || math.IsNaN(a) && math.IsNaN(b):
		return 0
	}
	return math.Inf(1)
}

func finite(v float64) bool { return v-v == 0 }

// arithmetic describes the type in which a node computes.
type arithmetic struct {
	integerBits int // 32 or 64 if it computes in integers, which wrap
	kind        tensor.Type
	epsilon     float64
}

func (a arithmetic) integer() bool { return a.integerBits > 0 }

// wrap reduces an integer to the type's bits.
func (a arithmetic) wrap(n int64) bounded {
	if a.integerBits == 32 {
		return bounded{value: float64(int32(n))}
	}
	return fromInteger(n)
}

// arithmetic returns the least that the node promises for some inputs. The 16-bit compute types are computed as f32.
func (e *evaluation) arithmetic(inputs ...*ops.Tensor) arithmetic {
	integer, wide := !e.node.ComputeType.IsFloat(), e.node.ComputeType.Size() == 8
	for _, t := range inputs {
		integer, wide = integer && !t.Type.IsFloat(), wide || t.Type == tensor.I64
	}
	a := arithmetic{kind: tensor.F32}
	if integer {
		a.integerBits = 32
	}
	if wide {
		a.kind, a.integerBits = tensor.F64, 2*a.integerBits
	}
	a.epsilon = a.kind.Epsilon()
	return a
}

// result adds to a value's bound the given number of roundings of a magnitude, and allows for underflow and overflow.
func (a arithmetic) result(b bounded, roundings, magnitude float64) bounded {
	if roundings == 0 || !finite(b.value) {
		return b
	}
	added := roundings * (a.epsilon*magnitude + a.kind.MinNormal())
	_, largest := a.kind.Limits()
	switch {
	case math.Abs(b.value)+b.bound+added <= largest:
		b.bound += added
	case roundings == 1 && a.kind == tensor.F32:
		// One rounding is the correct one. So a mask of the lowest float absorbs the scores that are added to it.
		b = b.mayRound(a.kind)
	default:
		b.bound = math.Inf(1)
	}
	return b
}

// sumRoundings returns how many roundings of its largest partial sum cover a sum of n terms in any order.
// The errors of the n additions mostly cancel, so they grow as the square root.
func sumRoundings(n int) float64 { return 4 + 2*math.Sqrt(float64(n)) }
