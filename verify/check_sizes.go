//go:build cgo

package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor/dim"
)

// checkSizes is [CheckSeed] for a program with run-time sizes. A size that cannot be checked, such as the largest of a
// generous range, is an error only if it runs a kernel that has not passed at another.
func checkSizes(ctx context.Context, g *ops.Graph, e *runtime.Executable, seed uint64) (total Report, err error) {
	type doubt struct {
		kernels []string
		err     error
	}
	var doubts []doubt
	p, passed := e.Plan(), map[string]bool{}
	for _, sizes := range sizesToTry(p) {
		report, err := CheckAt(ctx, g, e, sizes, seed)
		if errors.Is(err, ErrUnchecked) {
			doubts = append(doubts, doubt{kernelsAt(p, sizes), err})
			continue
		} else if err != nil {
			return total, err
		}
		for _, kernel := range kernelsAt(p, sizes) {
			passed[kernel] = true
		}
		total.add(report)
	}
	total.UncheckedSizes = len(doubts)
	for _, d := range doubts {
		if slices.ContainsFunc(d.kernels, func(kernel string) bool { return !passed[kernel] }) {
			return total, d.err
		}
	}
	return total, nil
}

// CheckAt is [CheckSeed] at one value, by name, of each run-time size.
func CheckAt(
	ctx context.Context, g *ops.Graph, e *runtime.Executable, sizes map[string]int, seed uint64,
) (Report, error) {
	g, err := atSizes(g, sizes)
	if err != nil {
		return Report{}, err
	}
	ranges := e.Plan().Dims
	if e, err = e.At(dim.InOrder(ranges, sizes)...); err != nil {
		return Report{}, err
	}
	report, err := CheckSeed(ctx, g, e, seed)
	if err != nil && len(ranges) > 0 {
		err = fmt.Errorf("at %s: %w", dim.Describe(ranges, dim.InOrder(ranges, sizes)), err)
	}
	return report, err
}

func (r *Report) add(other Report) {
	r.Sizes++
	r.Elements += other.Elements
	r.Open += other.Open
	r.Together += other.Together
	r.Inner += other.Inner
	r.Sampled = r.Sampled || other.Sampled
	r.Worst = max(r.Worst, other.Worst)
}
