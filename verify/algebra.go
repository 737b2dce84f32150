package verify

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
)

// algebra writes an operation's definition over whole tensors of one rank, with the bound of every step.
type algebra struct {
	evaluation *evaluation
	arithmetic arithmetic
}

func (e *evaluation) algebra() algebra {
	a := e.arithmetic()
	a.integerBits = 0
	return algebra{e, a}
}

// in returns a tensor's values under other dims, or nil for a tensor that is absent.
func (a algebra) in(t *ops.Tensor, dims []int) *values {
	if t == nil {
		return nil
	}
	return a.evaluation.tensors[t].reshaped(dims)
}

// out stores v, unless the tensor is absent.
func (a algebra) out(t *ops.Tensor, v *values) {
	if t != nil {
		a.evaluation.store(t, v.reshaped(t.Dims))
	}
}

// number is a constant, which an implementation may round.
func (a algebra) number(v float64) *values {
	b := bounded{value: v}.mayRound(a.arithmetic.kind)
	return &values{dims: []int{1}, at: func(int) bounded { return b }}
}

// apply takes one or two operands, of which the smaller broadcasts to the larger.
func (a algebra) apply(mode ops.PointwiseMode, operands ...*values) *values {
	return a.applyFunction(functions[mode], operands...)
}

func (a algebra) applyFunction(f function, operands ...*values) *values {
	x, y := operands[0], a.number(0)
	if len(operands) > 1 {
		y = operands[1]
	}
	dims := x.dims
	if len(y.dims) > len(x.dims) || len(y.dims) == len(x.dims) && !broadcastsTo(y.dims, x.dims) {
		dims = y.dims
	}
	readX, readY := x.broadcast(dims), y.broadcast(dims)
	element := func(i int) bounded { return f.apply(a.arithmetic, readX(i), readY(i)) }
	return a.evaluation.fill(dims, stepCost+x.cost+y.cost, element)
}

func broadcastsTo(dims, larger []int) bool {
	return slices.EqualFunc(dims, larger, func(own, other int) bool { return own == other || own == 1 })
}

func (a algebra) add(x, y *values) *values { return a.apply(ops.ModeAdd, x, y) }
func (a algebra) sub(x, y *values) *values { return a.apply(ops.ModeSub, x, y) }
func (a algebra) mul(x, y *values) *values { return a.apply(ops.ModeMul, x, y) }

func (a algebra) sum(x *values, dims []int) *values {
	return a.evaluation.reduce(ops.ReduceAdd, a.arithmetic, x, dims)
}
func (a algebra) mean(x *values, dims []int) *values {
	return a.evaluation.reduce(ops.ReduceAvg, a.arithmetic, x, dims)
}

// keeping returns dims with length 1 for every axis outside [from, to).
func keeping(dims []int, from, to int) []int {
	kept := slices.Repeat([]int{1}, len(dims))
	copy(kept[from:], dims[from:to])
	return kept
}

// count returns how many elements of x each element of a tensor with the given dims stands for.
func (v *values) count(dims []int) float64 { return float64(v.size() / max(num.Product(dims), 1)) }
