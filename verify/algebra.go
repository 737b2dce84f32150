package verify

import (
	"slices"

	"hipdnn/internal/num"
	"hipdnn/ops"
)

// algebra writes an operation's definition over whole tensors of one rank, with the bound of every step.
type algebra struct {
	*evaluation
	arithmetic arithmetic
}

func (e *evaluation) algebra() algebra {
	a := e.arithmetic()
	a.integer = false
	return algebra{e, a}
}

// in returns a tensor's values under other dims, or nil for a tensor that is absent.
func (a algebra) in(t *ops.Tensor, dims []int) *values {
	if t == nil {
		return nil
	}
	return &values{dims: dims, data: a.tensors[t].data}
}

// out stores a copy of v, unless the tensor is absent.
func (a algebra) out(t *ops.Tensor, v *values) {
	if t != nil {
		a.store(t, &values{dims: t.Dims, data: slices.Clone(v.data)})
	}
}

// number is a constant, which an implementation may round.
func (a algebra) number(v float64) *values {
	return &values{dims: []int{1}, data: []bounded{bounded{value: v}.mayRound(a.arithmetic.kind)}}
}

// fill makes a tensor element by element.
func (e *evaluation) fill(dims []int, cost int, element func(i int) bounded) *values {
	out := newValues(dims)
	e.parallel(len(out.data), cost, func(from, to int) {
		for i := from; i < to; i++ {
			out.data[i] = element(i)
		}
	})
	return out
}

// apply takes one or two operands, of which the smaller broadcasts to the larger.
func (a algebra) apply(mode ops.PointwiseMode, operands ...*values) *values {
	f, x, y := functions[mode], operands[0], a.number(0)
	if len(operands) > 1 {
		y = operands[1]
	}
	dims := x.dims
	if len(y.data) > len(x.data) || len(y.dims) > len(x.dims) {
		dims = y.dims
	}
	readX, readY := x.broadcast(dims), y.broadcast(dims)
	return a.fill(dims, 16, func(i int) bounded { return f.apply(a.arithmetic, readX(i), readY(i)) })
}

func (a algebra) add(x, y *values) *values { return a.apply(ops.ModeAdd, x, y) }
func (a algebra) sub(x, y *values) *values { return a.apply(ops.ModeSub, x, y) }
func (a algebra) mul(x, y *values) *values { return a.apply(ops.ModeMul, x, y) }

func (a algebra) sum(x *values, dims []int) *values {
	return a.reduce(ops.ReduceAdd, a.arithmetic, x, dims)
}
func (a algebra) mean(x *values, dims []int) *values {
	return a.reduce(ops.ReduceAvg, a.arithmetic, x, dims)
}

// keeping returns dims with length 1 for every axis outside [from, to).
func keeping(dims []int, from, to int) []int {
	kept := slices.Repeat([]int{1}, len(dims))
	copy(kept[from:], dims[from:to])
	return kept
}

// count returns how many elements of x each element of a tensor with the given dims stands for.
func (v *values) count(dims []int) float64 { return float64(len(v.data) / num.Product(dims)) }
