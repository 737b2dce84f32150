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

// CheckSizes returns an [ErrSize] unless there is a size within its range for each of the plan's Dims.
func (p *Plan) CheckSizes(sizes []int) error {
	if len(sizes) != len(p.Dims) {
		return fmt.Errorf("%w: the plan takes %d, %v, but got %d", ErrSize, len(p.Dims), p.Dims, len(sizes))
	}
	for i, r := range p.Dims {
		if err := r.Check(sizes[i]); err != nil {
			return fmt.Errorf("%w: %w", ErrSize, err)
		}
	}
	return nil
}

// ValuesAt returns the plan's values, given a size for each of its Dims.
func (p *Plan) ValuesAt(sizes []int) ([]int, error) {
	e := p.NewEvaluator()
	return e.Values, e.Evaluate(sizes)
}

// Evaluator computes a plan's values again and again, without allocating.
type Evaluator struct {
	Values []int

	plan  *Plan
	steps []numberedStep // those that are no constants
}

type numberedStep struct {
	op           Op
	result, a, b int
}

// NewEvaluator returns an evaluator whose values hold only the constants yet.
func (p *Plan) NewEvaluator() *Evaluator {
	e := &Evaluator{Values: make([]int, len(p.Dims)+len(p.Steps)), plan: p}
	for i, s := range p.Steps {
		if s.Op == OpConst {
			e.Values[len(p.Dims)+i] = s.A
		} else {
			e.steps = append(e.steps, numberedStep{s.Op, len(p.Dims) + i, s.A, s.B})
		}
	}
	return e
}

// Evaluate sets the values, given a size for each of the plan's Dims.
func (e *Evaluator) Evaluate(sizes []int) error {
	if err := e.plan.CheckSizes(sizes); err != nil {
		return err
	}
	values := e.Values
	copy(values, sizes)
	for _, s := range e.steps {
		// Most steps are of these three kinds, and a call for each would take longer than they do.
		switch a, b := values[s.a], values[s.b]; s.op {
		case OpAdd:
			values[s.result] = a + b
		case OpMul:
			values[s.result] = a * b
		case OpMax:
			values[s.result] = max(a, b)
		default:
			values[s.result] = s.op.Apply(a, b)
		}
	}
	return nil
}
