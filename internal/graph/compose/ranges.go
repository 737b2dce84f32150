package compose

import (
	"maps"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
)

const (
	// A range reaches so many times beyond the size that it is chosen for, and at least to leastEnd.
	headroom, leastEnd = 8, 256
	// cacheEnd is the end for a size that starts at 0, as the length of a cache does.
	cacheEnd = 4096
	// coarseMultiple is tried for a size that cannot take every value, such as the side of an image that is halved and
	// doubled again.
	coarseMultiple = 32
)

// Widen returns a generous range for each of some sizes that no old range holds, as far as a model is valid throughout
// those. A size that allows none gets a range of its one value.
func Widen(old []ops.Dim, sizes map[string]int, valid func(ranges []ops.Dim) bool) []ops.Dim {
	var hopeful, narrow []ops.Dim
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		size := sizes[name]
		r := ops.Dim{Name: name, Min: min(size, 1), Max: max(num.CeilPow2(headroom*size), leastEnd)}
		if size == 0 {
			r.Max = max(r.Max, cacheEnd)
		}
		if i := slices.IndexFunc(old, func(r ops.Dim) bool { return r.Name == name }); i >= 0 {
			if old[i].Range().Check(size) == nil {
				continue
			}
			r.Min, r.Max = min(r.Min, old[i].Min), max(r.Max, old[i].Max)
		}
		hopeful, narrow = append(hopeful, around(r, size)), append(narrow, ops.Dim{Name: name, Min: size, Max: size})
	}
	if valid(hopeful) {
		return hopeful
	}
	for i, wanted := range hopeful {
		narrow[i] = widenOne(wanted, sizes[wanted.Name], func(r ops.Dim) bool {
			return valid(slices.Replace(slices.Clone(narrow), i, i+1, r))
		})
	}
	return narrow
}

// around gives a range schedules for its small sizes, for the one that has been seen, and for its large ones.
func around(r ops.Dim, size int) ops.Dim {
	r.Typical = []int{r.Min, size, max(size, r.Max/2)}
	return r
}

// widenOne gives one dimension as much of a range as the model allows. A table of positions may end it early, and
// filters without padding may raise its start.
func widenOne(wanted ops.Dim, size int, valid func(ops.Dim) bool) ops.Dim {
	for _, multiple := range slices.Compact([]int{1, num.GCD(size, coarseMultiple)}) {
		r := ops.Dim{Name: wanted.Name, Min: size, Max: size, Multiple: multiple}
		try := func(least, most int) bool {
			wider := r
			wider.Min, wider.Max = least, most
			holds := valid(around(wider, size))
			if holds {
				r = wider
			}
			return holds
		}
		for most := wanted.Max; most > size && !try(size, most); {
			most = max(most/2/multiple*multiple, size)
		}
		for least := num.RoundUp(wanted.Min, multiple); least < size && !try(least, r.Max); {
			least = max(2*least, multiple)
		}
		if r.Min < r.Max {
			return around(r, size)
		}
	}
	return ops.Dim{Name: wanted.Name, Min: size, Max: size}
}
