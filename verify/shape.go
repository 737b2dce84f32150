package verify

import (
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// element returns the one at a coordinate, and whether there is one.
func (v *values) element(coordinate []int) (bounded, bool) {
	i := 0
	for axis, c := range coordinate {
		if c < 0 || c >= v.dims[axis] {
			return bounded{}, false
		}
		i = i*v.dims[axis] + c
	}
	return v.at(i), true
}

// gather stores y from a function of its coordinates, which may overwrite them.
func (e *evaluation) gather(y *ops.Tensor, element func(coordinate []int) bounded) {
	e.store(y, &values{dims: y.Dims, cost: stepCost + e.inputCost(), at: func(i int) bounded {
		return element(coordinate(i, y.Dims))
	}})
}

func (e *evaluation) checkIndex(op *ops.CheckIndexOp) {
	e.checkIndices(op.X, op.Length)
	e.store(op.Y, e.tensors[op.X].reshaped(op.Y.Dims))
}

// checkIndices notes the first that is surely outside an axis.
func (e *evaluation) checkIndices(indices *ops.Tensor, length int) {
	x := e.tensors[indices]
	for i := range x.size() {
		e.noteStray(x.at(i), -length, length, tensor.IndexError)
	}
}

func (e *evaluation) addDim(op *ops.AddDimOp) {
	x, a := e.tensors[op.X], e.arithmetic(op.X)
	e.store(op.Y, &values{dims: op.Y.Dims, cost: stepCost + e.inputCost(), at: func(i int) bounded {
		b := x.at(i)
		sum := a.wrap(b.integer() + int64(op.Value))
		sum.bound = b.bound
		return sum
	}})
}

// rearrange evaluates an operation that only moves elements, and reports whether the node is one.
func (e *evaluation) rearrange() bool {
	in := map[*ops.Tensor]*values{} // which outlives the node, since elements may be computed later
	for _, t := range e.node.Inputs() {
		in[t] = e.tensors[t]
	}
	switch op := e.node.Op.(type) {
	case *ops.ReshapeOp:
		e.store(op.Y, in[op.X].reshaped(op.Y.Dims))
	case *ops.TransposeOp:
		e.gather(op.Y, func(c []int) bounded {
			for i, v := range slices.Clone(c) {
				c[op.Axes[i]] = v
			}
			b, _ := in[op.X].element(c)
			return b
		})
	case *ops.SliceOp:
		e.gather(op.Y, func(c []int) bounded {
			c[op.Axis] = op.Start + c[op.Axis]*op.Step
			b, _ := in[op.X].element(c)
			return b
		})
	case *ops.PadOp:
		e.gather(op.Y, func(c []int) bounded {
			for axis := range c {
				c[axis] -= op.Before[axis]
			}
			if b, inside := in[op.X].element(c); inside {
				return b
			}
			return bounded{value: parameter(op.Value, 0)}
		})
	case *ops.ViewOp:
		e.gather(op.Y, func(c []int) bounded {
			place := slices.Clone(op.Start)
			for i, axis := range op.Axes {
				place[axis] += c[i] * op.Steps[i]
			}
			if b, inside := in[op.X].element(place); inside {
				return b
			}
			return bounded{value: parameter(op.Value, 0)}
		})
	case *ops.ConcatOp:
		e.gather(op.Y, func(c []int) bounded {
			b, inside := in[op.A].element(c)
			c[op.Axis] -= op.A.Dims[op.Axis]
			if !inside {
				b, _ = in[op.B].element(c)
			}
			return b
		})
	default:
		return false
	}
	return true
}

func (e *evaluation) take(op *ops.GatherOp) {
	x, indices := e.tensors[op.X], e.tensors[op.Indices]
	e.gather(op.Y, func(c []int) bounded {
		end, size := op.Axis+len(op.Indices.Dims), float64(op.X.Dims[op.Axis])
		named, _ := indices.element(c[op.Axis:end])
		if named.value < 0 {
			named.value += size
		}
		b, _ := x.element(slices.Replace(c, op.Axis, end, int(max(-1, min(named.value, size)))))
		if named.bound > 0 {
			b.bound = math.Inf(1)
		}
		return b
	})
}
