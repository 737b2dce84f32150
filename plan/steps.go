package plan

import (
	"fmt"
	"math/bits"
)

// Op is what a [Step] computes.
type Op int

// The operations of steps. Plan files hold these numbers.
const (
	OpConst Op = iota // A itself, which is no position
	OpAdd
	OpMul
	OpDiv // rounds towards 0, and takes a divisor below 1 for 1
	OpMin
	OpMax
	// OpDivider gives the constants with which a kernel divides a number below 2^31 by A: a shift in the upper 32 bits,
	// and a multiplier in the lower. See Granlund and Montgomery, "Division by Invariant Integers using
	// Multiplication", 1994, section 4.
	OpDivider
)

var opNames = [...]string{"const", "add", "mul", "div", "min", "max", "divider"}

func (op Op) String() string { return opNames[op] }

// Step computes a value from two earlier ones. A plan's values are its run-time sizes, and then its steps' results.
type Step struct {
	Op   Op
	A, B int // positions among the values
}

// Apply returns the operation's result.
func (op Op) Apply(a, b int) int {
	switch op {
	case OpAdd:
		return a + b
	case OpMul:
		return a * b
	case OpDiv:
		return a / max(b, 1)
	case OpMin:
		return min(a, b)
	case OpMax:
		return max(a, b)
	case OpDivider:
		return divider(a)
	default:
		return a
	}
}

func divider(divisor int) int {
	const wordBits, beyondEveryDividend = 32, 1 << 31
	d := uint64(min(max(divisor, 1), beyondEveryDividend))
	shift := bits.Len64(d - 1)
	multiplier := (1<<shift-d)<<wordBits/d + 1
	return shift<<wordBits | int(multiplier)
}

// Evaluate fills in the plan's values, for which there must be room, given a size for each of its Dims. It does not
// allocate.
func (p *Plan) Evaluate(values, sizes []int) error {
	if len(sizes) != len(p.Dims) {
		return fmt.Errorf("%w: the plan takes %d, %v, but got %d", ErrSize, len(p.Dims), p.Dims, len(sizes))
	}
	for i, r := range p.Dims {
		if err := r.Check(sizes[i]); err != nil {
			return fmt.Errorf("%w: %w", ErrSize, err)
		}
	}
	p.runSteps(values, sizes)
	return nil
}

func (p *Plan) runSteps(values, sizes []int) {
	results := values[copy(values, sizes):]
	for i, s := range p.Steps {
		if s.Op == OpConst {
			results[i] = s.A
		} else {
			results[i] = s.Op.Apply(values[s.A], values[s.B])
		}
	}
}
