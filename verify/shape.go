package verify

import (
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// at returns the element at a coordinate, and whether there is one.
func (v *values) at(coordinate []int) (bounded, bool) {
	i := 0
	for axis, c := range coordinate {
		if c < 0 || c >= v.dims[axis] {
			return bounded{}, false
		}
		i = i*v.dims[axis] + c
	}
	return v.data[i], true
}

// gather stores y from a function of its coordinates, which may overwrite them.
func (e *evaluation) gather(y *ops.Tensor, element func(coordinate []int) bounded) {
	steps := tensor.Packed(y.Dims)
	e.store(y, e.fill(y.Dims, 32, func(i int) bounded {
		coordinate := make([]int, len(steps))
		for axis, step := range steps {
			coordinate[axis] = i / step % y.Dims[axis]
		}
		return element(coordinate)
	}))
}

// rearrange evaluates an operation that only moves elements, and reports whether the node is one.
func (e *evaluation) rearrange() bool {
	switch op := e.node.Op.(type) {
	case *ops.ReshapeOp:
		e.store(op.Y, &values{dims: op.Y.Dims, data: slices.Clone(e.tensors[op.X].data)})
	case *ops.TransposeOp:
		e.gather(op.Y, func(c []int) bounded {
			for i, v := range slices.Clone(c) {
				c[op.Axes[i]] = v
			}
			b, _ := e.tensors[op.X].at(c)
			return b
		})
	case *ops.SliceOp:
		e.gather(op.Y, func(c []int) bounded {
			c[op.Axis] = op.Start + c[op.Axis]*op.Step
			b, _ := e.tensors[op.X].at(c)
			return b
		})
	case *ops.PadOp:
		e.gather(op.Y, func(c []int) bounded {
			for axis := range c {
				c[axis] -= op.Before[axis]
			}
			if b, inside := e.tensors[op.X].at(c); inside {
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
			if b, inside := e.tensors[op.X].at(place); inside {
				return b
			}
			return bounded{value: parameter(op.Value, 0)}
		})
	case *ops.ConcatOp:
		e.gather(op.Y, func(c []int) bounded {
			b, inside := e.tensors[op.A].at(c)
			if c[op.Axis] -= op.A.Dims[op.Axis]; !inside {
				b, _ = e.tensors[op.B].at(c)
			}
			return b
		})
	case *ops.GatherOp:
		e.gather(op.Y, func(c []int) bounded {
			end, size := op.Axis+len(op.Indices.Dims), float64(op.X.Dims[op.Axis])
			named, _ := e.tensors[op.Indices].at(c[op.Axis:end])
			if named.value < 0 {
				named.value += size
			}
			b, _ := e.tensors[op.X].at(slices.Replace(c, op.Axis, end, int(max(-1, min(named.value, size)))))
			if named.slack > 0 {
				b.slack = math.Inf(1)
			}
			return b
		})
	default:
		return false
	}
	return true
}
