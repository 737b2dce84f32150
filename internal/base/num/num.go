// Package num holds the integer arithmetic that shapes and tiles share.
package num

import (
	"cmp"
	"math/bits"

	"golang.org/x/exp/constraints"
)

// CeilDiv returns a/b rounded up, for a >= 0 and b > 0.
func CeilDiv[T constraints.Integer](a, b T) T { return (a + b - 1) / b }

// FloorDiv returns a/b rounded toward minus infinity, for b > 0.
func FloorDiv[T constraints.Signed](a, b T) T {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// RoundUp returns the least multiple of step that is at least a.
func RoundUp[T constraints.Integer](a, step T) T { return CeilDiv(a, step) * step }

// GCD returns the greatest common divisor. GCD(0, b) is |b|.
func GCD[T constraints.Signed](a, b T) T {
	for b != 0 {
		a, b = b, a%b
	}
	return Abs(a)
}

// Abs returns the magnitude of a.
func Abs[T constraints.Signed](a T) T { return max(a, -a) }

// Product multiplies its arguments. The empty product is 1.
func Product[T constraints.Integer](factors []T) T {
	p := T(1)
	for _, f := range factors {
		p *= f
	}
	return p
}

// IsPow2 reports whether n is a power of two.
func IsPow2(n int) bool { return n > 0 && n&(n-1) == 0 }

// IsPow2In reports whether n is a power of two in [lo, hi].
func IsPow2In(n, lo, hi int) bool { return IsPow2(n) && lo <= n && n <= hi }

// Log2 returns the position of the highest set bit of n > 0.
func Log2(n int) int { return bits.Len(uint(n)) - 1 }

// CeilPow2 returns the least power of two that is at least n.
func CeilPow2(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

// FloorPow2 returns the greatest power of two that is at most n > 0.
func FloorPow2(n int) int { return 1 << Log2(n) }

// Clamp limits v to [lo, hi]. Where they conflict, lo wins.
func Clamp(v, lo, hi int) int { return max(lo, min(v, hi)) }

// Pick returns the items at the given positions.
func Pick[T any](items []T, positions []int) []T {
	picked := make([]T, len(positions))
	for i, p := range positions {
		picked[i] = items[p]
	}
	return picked
}

// Range returns lo, lo+1, ..., hi-1.
func Range(lo, hi int) []int {
	r := make([]int, 0, max(hi-lo, 0))
	for i := lo; i < hi; i++ {
		r = append(r, i)
	}
	return r
}

// CompareStrides orders strides from fastest to slowest. One of 0 counts as slowest.
func CompareStrides(a, b int) int { return cmp.Compare(uint(a-1), uint(b-1)) }

// Bit returns 1 for true and 0 for false.
func Bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
