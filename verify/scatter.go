package verify

import (
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// noteStray notes an index that is surely outside [first, length), unless there has been one before.
func (e *evaluation) noteStray(index bounded, first, length int, describe func(int64, int) error) {
	if e.badIndex == nil && (index.value-index.bound >= float64(length) || index.value+index.bound < float64(first)) {
		e.badIndex = fmt.Errorf("node %q: %w", e.node.Name, describe(index.integer(), length))
	}
}

func isUncertain(b bounded) bool { return b.bound > 0 }

func (e *evaluation) scatter(op *ops.ScatterOp) {
	x, updates, indices := e.tensors[op.X], e.tensors[op.Updates], e.tensors[op.Indices].all()
	length, inner := op.X.Dims[op.Axis], num.Product(op.X.Dims[op.Axis+1:])
	sources := map[int][]int{} // the updates for each place, in order
	for i, index := range indices {
		e.noteStray(index, -length, length, tensor.IndexError)
		if index.value >= -float64(length) && index.value < float64(length) {
			place := (int(index.value) + length) % length
			sources[place] = append(sources[place], i)
		}
	}
	a, uncertain := e.arithmetic(op.X, op.Updates), slices.ContainsFunc(indices, isUncertain)
	if !op.X.Type.IsFloat() && !op.Updates.Type.IsFloat() { // integers are added as such, whatever the compute type
		a.integerBits = max(op.X.Type.Bits(), op.Updates.Type.Bits(), tensor.I32.Bits())
	}
	cost := stepCost + e.inputCost()*(1+len(indices)/max(length, 1))
	e.store(op.Y, &values{dims: op.Y.Dims, cost: cost, at: func(i int) bounded {
		terms := []bounded{x.at(i)}
		for _, source := range sources[i/inner%length] {
			terms = append(terms, updates.at((i/inner/length*len(indices)+source)*inner+i%inner))
		}
		switch {
		case uncertain:
			return within(terms[0].value, math.Inf(1))
		case op.Add && len(terms) > 1:
			return sum(a, terms)
		}
		return terms[len(terms)-1]
	}})
}

func (e *evaluation) updateSlice(op *ops.UpdateSliceOp) {
	x, update, starts := e.tensors[op.X], e.tensors[op.Update], e.tensors[op.Start].all()
	valid := max(op.X.Dims[op.Axis]-op.Update.Dims[op.Axis]+1, 0)
	for _, start := range starts {
		e.noteStray(start, 0, valid, tensor.StartError)
	}
	e.gather(op.Y, func(c []int) bounded {
		start := starts[c[0]%len(starts)]
		b, _ := x.element(c)
		if isUncertain(start) {
			return within(b.value, math.Inf(1))
		} else if start.value < 0 || start.value >= float64(valid) {
			return b
		}
		c[op.Axis] -= int(start.value)
		if updated, inside := update.element(c); inside {
			return updated
		}
		return b
	})
}

func (e *evaluation) pagedCacheStore(op *ops.PagedCacheStoreOp) {
	x, scale, before := e.tensors[op.X], e.tensors[op.Scale], e.contentsBefore(op.Cache)
	heads, pageSize, channels := op.Cache.Dims[1], op.Cache.Dims[2], op.Cache.Dims[3]
	tokens := map[int]int{} // by slot
	for token, slot := range e.tensors[op.Slots].all() {
		e.noteStray(slot, math.MinInt, op.Cache.Dims[0]*pageSize, tensor.IndexError)
		tokens[int(max(slot.value, -1))] = token
	}
	a, multiply, perBatch := e.algebra().arithmetic, functions[ops.ModeMul], num.Product(op.Slots.Dims[1:])
	cache := &values{dims: op.Cache.Dims, cost: stepCost + e.inputCost(), at: func(i int) bounded {
		c := coordinate(i, op.Cache.Dims)
		token, isWritten := tokens[c[0]*pageSize+c[2]]
		if !isWritten {
			return before(i)
		}
		b := x.at(((token/perBatch*heads+c[1])*perBatch+token%perBatch)*channels + c[3])
		if scale != nil {
			return multiply.apply(a, b, scale.at(0))
		}
		return b
	}}
	e.store(op.Cache, e.uncheckedIfUnsure(cache, op.Slots))
}
