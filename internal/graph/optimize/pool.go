package optimize

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"hipdnn/internal/base/mapped"
	"hipdnn/internal/base/num"
	"hipdnn/tensor"
)

// weights are elements of an array, each times an optional factor.
type weights struct {
	source        *tensor.Array
	name          string
	start         int
	dims, strides []int
	factors       []float64
	steps         []int // through the factors
}

func (w weights) transposed(order []int) weights {
	w.dims, w.strides = num.Pick(w.dims, order), num.Pick(w.strides, order)
	if w.factors != nil {
		w.steps = num.Pick(w.steps, order)
	}
	return w
}

// Pool keeps the weights that were prepared for a model, so that its graphs share them. It may be used from several
// goroutines.
type Pool struct {
	mu     sync.Mutex
	arrays map[[sha256.Size]byte]*tensor.Array
	held   []*tensor.Array // the sources, whose addresses are in the keys
}

// join returns weights in row-major order and in one type, joined along their first axis.
func (p *Pool) join(t tensor.Type, parts []weights) (*tensor.Array, error) {
	first, dims, recipe := parts[0], slices.Clone(parts[0].dims), sha256.New()
	dims[0] = 0
	for _, w := range parts {
		dims[0] += w.dims[0]
		fmt.Fprintln(recipe, t, &w.source.Data[0], w.source.Type, w.start, w.dims, w.strides, w.factors, w.steps)
	}
	packed := func(axis int) bool { return dims[axis] == 1 || first.strides[axis] == num.Product(dims[axis+1:]) }
	if len(parts) == 1 && first.factors == nil && first.source.Type == t &&
		!slices.ContainsFunc(num.Range(0, len(dims)), func(axis int) bool { return !packed(axis) }) {
		return &tensor.Array{
			Type: t, Dims: dims, Data: first.source.Data[first.start*t.Size():][:num.Product(dims)*t.Size()],
		}, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	key := [sha256.Size]byte(recipe.Sum(nil))
	if p.arrays[key] != nil {
		return p.arrays[key], nil
	} else if p.arrays == nil {
		p.arrays = map[[sha256.Size]byte]*tensor.Array{}
	}
	defer mapped.Done(first.source.Data)
	a, at := tensor.NewArray(t, dims...), 0
	for _, w := range parts {
		if err := w.write(a, at); err != nil {
			return a, err
		}
		at, p.held = at+num.Product(w.dims), append(p.held, w.source)
	}
	p.arrays[key] = a
	return a, nil
}
