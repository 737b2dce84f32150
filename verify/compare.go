package verify

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// sharpness is the relative error that a check must be able to find, or else it does not count.
const sharpness = 0.02

// comparison holds one tensor of a program against the reference's bounds.
type comparison struct {
	tensor *ops.Tensor
	got    *tensor.Array
	want   *values
	launch int

	mu sync.Mutex
	tally
}

// tally counts the elements that have been compared.
type tally struct {
	compared, wrong, unbounded int
	pinned                     int // those in which an error of the sharpness would show
	firstWrong                 int
	worst                      float64 // error, as a share of its bound
	notFinite                  bool
	kept                       []element // some, or all if they are few
}

// element is the reference's value at a position.
type element struct {
	at   int
	want bounded
}

// mostKept limits the elements from which statistics are taken.
const mostKept = 1 << 18

// expected allows for a tensor that lies in memory in another type than its own.
func (k *comparison) expected(i int) bounded {
	if k.got.Type != k.tensor.Type && k.got.Type.IsFloat() {
		return k.want.at(i).mayRound(k.got.Type)
	}
	return k.want.at(i)
}

// visit compares some elements, and keeps one in so many. It may be called from several goroutines.
func (k *comparison) visit(count, keepEvery int, position func(n int) int) {
	var t tally
	for n := range count {
		i := position(n)
		want, got := k.expected(i), elementOf(k.got, i)
		switch off := want.off(got); {
		case math.IsInf(want.bound, 1):
			t.unbounded++
		case !(off <= want.bound):
			if t.wrong == 0 || i < t.firstWrong {
				t.firstWrong = i
			}
			t.wrong++
		case off > 0:
			t.worst = max(t.worst, off/want.bound)
		}
		// A wrong value has its own rounding too.
		if finite(want.value) && 1.25*want.bound < sharpness*math.Abs(want.value) {
			t.pinned++
		}
		t.notFinite = t.notFinite || math.IsNaN(got.value) || math.IsInf(got.value, 1)
		if keepEvery == 1 || hash(uint32(i))%uint32(keepEvery) == 0 {
			t.kept = append(t.kept, element{i, want})
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.wrong > 0 && (k.wrong == 0 || t.firstWrong < k.firstWrong) {
		k.firstWrong = t.firstWrong
	}
	k.compared += count
	k.wrong += t.wrong
	k.unbounded += t.unbounded
	k.pinned += t.pinned
	k.worst, k.notFinite, k.kept = max(k.worst, t.worst), k.notFinite || t.notFinite, append(k.kept, t.kept...)
}

func (k *comparison) describeFirst() string {
	want, got := k.expected(k.firstWrong), elementOf(k.got, k.firstWrong)
	show := func(b bounded) any {
		if b.rest != 0 && k.got.Type == tensor.I64 {
			return b.integer()
		}
		return b.value
	}
	return fmt.Sprintf("%d of %d elements are wrong; the first, at %v, is %v instead of %v ± %.3g",
		k.wrong, k.compared, coordinate(k.firstWrong, k.tensor.Dims), show(got), show(want), want.bound)
}

// sharp reports whether the bounds say enough: they would show an error of the sharpness, and most are small beside a
// typical element. A tensor of zeros, as where terms cancel, only needs small bounds.
func (k *comparison) sharp() bool {
	const wide, small, noise = 5 * sharpness, 1e-2, 1e-3
	var sizes []float64
	for _, e := range k.kept {
		if finite(e.want.value) && e.want.value != 0 {
			sizes = append(sizes, math.Abs(e.want.value))
		}
	}
	typical, informative, narrow, zeros := quantile(sizes, 0.75), 0, 0, 0
	for _, e := range k.kept {
		size, bound := math.Abs(e.want.value), e.want.bound
		if size <= noise*bound && bound <= small {
			zeros++
		}
		if bound > 0 || size > 0 && finite(size) {
			informative++
			if finite(size) && bound <= wide*max(size, typical) {
				narrow++
			}
		}
	}
	if k.pinned == 0 {
		return zeros > 0 && !slices.ContainsFunc(k.kept, func(e element) bool {
			return e.want.bound > small ||
				finite(e.want.value) && math.Abs(e.want.value) > max(noise*e.want.bound, tensor.F32.MinNormal())
		})
	}
	return 2*narrow >= informative && 10*k.unbounded <= k.compared
}

// quantile sorts some values, and returns the one that a share of them lie below, or 0 if there is none.
func quantile(all []float64, share float64) float64 {
	if len(all) == 0 {
		return 0
	}
	slices.Sort(all)
	return all[min(int(share*float64(len(all))), len(all)-1)]
}
