package verify

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
)

// Every operation is defined element by element. A small graph is evaluated eagerly, one tensor after another. In a
// large one an element is computed only when a sample needs it, and remembered if it was expensive.
//
// Costs are in units of about a nanosecond. They decide how much is sampled, and never a result.
const (
	readCost     = 8  // of an element that is stored
	stepCost     = 50 // of one pointwise operation with its bound
	rememberCost = 400
)

// values is a tensor, with its elements numbered in row-major order.
type values struct {
	dims []int
	at   func(i int) bounded
	cost int // of one call of at, besides what is computed once and remembered
	traits
}

// traits are what the operations before a tensor mean for those after it.
type traits struct {
	// narrow holds the 16-bit types of the tensors that it was computed from. One has less precision, the other less
	// range.
	narrow []tensor.Type
	coded  bool // it comes from floats of 8 bits or fewer, or was dequantised
	// shares says that it holds quotients, such as a softmax, which attention may round before it divides.
	shares bool
	// jumps says that it follows from a choice, such as an argmax, which the least error may tip, or from a tangent,
	// which that may carry across a pole.
	jumps bool
	// depth counts the matrix products in a row since the last tensor that was read from memory.
	depth int
}

func (v *values) size() int { return num.Product(v.dims) }

// reshaped returns the same elements under other dims.
func (v *values) reshaped(dims []int) *values { return &values{dims: dims, at: v.at, cost: v.cost} }

// all returns every element of a tensor that is small.
func (v *values) all() []bounded {
	all := make([]bounded, v.size())
	for i := range all {
		all[i] = v.at(i)
	}
	return all
}

// broadcast returns a function that reads v for each element of a tensor with larger dims.
func (v *values) broadcast(dims []int) func(i int) bounded {
	if slices.Equal(v.dims, dims) {
		return v.at
	}
	own, strides := tensor.Packed(v.dims), make([]int, len(dims))
	for back := 1; back <= min(len(dims), len(own)); back++ {
		if v.dims[len(own)-back] > 1 {
			strides[len(dims)-back] = own[len(own)-back]
		}
	}
	return func(i int) bounded { return v.at(position(i, dims, strides)) }
}

func (t *traits) derivesFrom(types ...tensor.Type) {
	for _, kind := range types {
		if kind.IsSmallFloat() {
			t.coded, kind = true, tensor.BF16
		}
		if kind.IsHalf() && !slices.Contains(t.narrow, kind) {
			t.narrow = append(t.narrow, kind)
		}
	}
}

// fill makes a tensor from a function of the given cost for each element.
func (e *evaluation) fill(dims []int, cost int, element func(i int) bounded) *values {
	const small = 1 << 16 // elements, which a broadcast is likely to read many times
	size := num.Product(dims)
	switch {
	case e.eager:
		data := make([]bounded, size)
		e.parallel(size, cost, func(from, to int) {
			for i := from; i < to; i++ {
				data[i] = element(i)
			}
		})
		return &values{dims: dims, cost: readCost, at: func(i int) bounded { return data[i] }}
	case cost >= rememberCost || size <= small:
		return &values{dims: dims, cost: 2 * readCost, at: remember(e, size, cost, element)}
	}
	return &values{dims: dims, cost: cost, at: element}
}

// remember returns a function that calls compute at most once for each number below a count. It takes memory only for
// the neighbourhoods that are asked for, and may be called from several goroutines.
func remember[T any](e *evaluation, count, cost int, compute func(i int) T) func(i int) T {
	const pageItems = 16
	type page [pageItems]struct {
		once sync.Once
		item T
	}
	pages := make([]atomic.Pointer[page], num.CeilDiv(count, pageItems))
	return func(i int) T {
		slot := &pages[i/pageItems]
		if slot.Load() == nil {
			slot.CompareAndSwap(nil, &page{})
		}
		entry := &slot.Load()[i%pageItems]
		entry.once.Do(func() {
			e.spend(cost)
			entry.item = compute(i)
		})
		return entry.item
	}
}

// table is [remember], but an eager evaluation computes every item at once.
func table[T any](e *evaluation, count, cost int, compute func(i int) T) func(i int) T {
	item := remember(e, count, cost, compute)
	if e.eager {
		e.parallel(count, cost, func(from, to int) {
			for i := from; i < to; i++ {
				item(i)
			}
		})
	}
	return item
}

// spend counts work towards the budget of a sampled check.
func (e *evaluation) spend(cost int) {
	if e.method.spent != nil {
		e.method.spent.Add(int64(cost))
	}
}

// parallel calls work on ranges that cover 0 to n, of about the given cost for each item. It stops with the context.
func (e *evaluation) parallel(n, cost int, work func(from, to int)) {
	const chunkCost = 1 << 18
	step := num.CeilDiv(chunkCost, max(cost, 1))
	if n <= step {
		work(0, n)
		return
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for from := 0; from < n && e.ctx.Err() == nil; from += step {
		group.Go(func() error {
			work(from, min(from+step, n))
			return nil
		})
	}
	_ = group.Wait() // the work cannot fail
}

// offsets returns the row-major positions, under some strides, of every coordinate within dims.
func offsets(dims, strides []int) []int {
	all := []int{0}
	for axis, n := range dims {
		next := make([]int, 0, len(all)*n)
		for _, base := range all {
			for i := range n {
				next = append(next, base+i*strides[axis])
			}
		}
		all = next
	}
	return all
}

// position returns the address, under some strides, of the coordinate with row-major number i.
func position(i int, dims, strides []int) (at int) {
	for axis := len(dims) - 1; axis > 0; axis-- {
		at, i = at+i%dims[axis]*strides[axis], i/dims[axis]
	}
	return at + i*strides[0]
}

// coordinate returns the one with row-major number i.
func coordinate(i int, dims []int) []int {
	c := make([]int, len(dims))
	for axis, n := range slices.Backward(dims) {
		c[axis], i = i%n, i/n
	}
	return c
}
