package verify

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// ErrMismatch is the error for a program that disagrees with the reference, or writes where it must not.
var ErrMismatch = errors.New("verification failed")

// Report describes a check that passed.
type Report struct {
	Elements int     // compared
	Open     int     // of those, how many could hold anything, because they follow an overflow or a pole
	Together int     // of those compared, how many lie so deep in a model that their errors are judged as a whole
	Worst    float64 // the largest error, as a share of its bound
}

func (r *Report) compare(p ops.Port, got *tensor.Array, want *values) error {
	var mu sync.Mutex
	wrong, first := 0, len(want.data)
	(&evaluation{ctx: context.Background()}).parallel(len(want.data), 1, func(from, to int) {
		var part Report
		var bad []int
		for i, b := range want.data[from:to] {
			switch off := distance(got.At(from+i), b.value); {
			case math.IsInf(b.slack, 1):
				part.Open++
			case !(off <= b.slack):
				bad = append(bad, from+i)
			case off > 0:
				part.Worst = max(part.Worst, off/b.slack)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		r.Open, r.Worst, wrong, first = r.Open+part.Open, max(r.Worst, part.Worst), wrong+len(bad), slices.Min(append(bad, first))
	})
	if r.Elements += len(want.data); wrong == 0 {
		return nil
	}
	at := tensor.Packed(p.Dims)
	for axis, n := range p.Dims {
		at[axis] = first / at[axis] % n
	}
	return fmt.Errorf("%w: %v: %d of %d elements are wrong; the first, at %v, is %v instead of %v ± %.3g",
		ErrMismatch, p.Tensor, wrong, len(want.data), at, got.At(first), want.data[first].value, want.data[first].slack)
}
