// Package dim computes with the dims of a graph, some of which may be known only at run time.
//
// Dims are ints. One that depends on run-time sizes is a handle: a very large number that stands for an expression,
// and that [ops.Graph.Dim] and this package give out. Two dims are the same at every size if their ints are equal. Go's
// own arithmetic on a handle gives an int that no graph accepts, so use these functions, which take plain lengths too:
//
//	past, seq := g.Dim("past", 0, 4096), g.Dim("seq", 1, 512)
//	mask := g.Input("mask", tensor.Bool, seq, dim.Sum(past, seq))
package dim

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"hipdnn/tensor/index"
)

// firstHandle lies beyond every length and stride, and a float64 still holds the handles exactly. They are spaced, so
// that adding a small number to one does not give another.
const firstHandle, spacing = 1 << 52, 1<<20 + 7

// Handles last as long as the process. There is one for each distinct expression.
var handles struct {
	sync.RWMutex
	exprs []index.Dim
	of    map[index.Dim]int
}

// Of returns the int that stands for an expression.
func Of(e index.Dim) int {
	if k, isConst := e.Constant(); isConst {
		return k
	}
	handles.Lock()
	defer handles.Unlock()
	if handles.of == nil {
		handles.of = map[index.Dim]int{}
	}
	if handles.of[e] == 0 {
		handles.of[e], handles.exprs = firstHandle+spacing*len(handles.exprs), append(handles.exprs, e)
	}
	return handles.of[e]
}

// Expr is the inverse of [Of].
func Expr(n int) index.Dim {
	if n >= firstHandle && (n-firstHandle)%spacing == 0 {
		handles.RLock()
		defer handles.RUnlock()
		if i := (n - firstHandle) / spacing; i < len(handles.exprs) {
			return handles.exprs[i]
		}
	}
	return index.Const(n)
}

// OfAll is [Of] for each expression.
func OfAll(exprs []index.Dim) []int {
	dims := make([]int, len(exprs))
	for i, e := range exprs {
		dims[i] = Of(e)
	}
	return dims
}

// Exprs is [Expr] for each dim.
func Exprs(dims []int) []index.Dim {
	exprs := make([]index.Dim, len(dims))
	for i, n := range dims {
		exprs[i] = Expr(n)
	}
	return exprs
}

// IsSymbolic reports whether any of some dims depends on a run-time size.
func IsSymbolic(dims ...int) bool {
	for _, n := range dims {
		if n >= firstHandle && !Expr(n).IsConst() {
			return true
		}
	}
	return false
}

// Sum adds some dims.
func Sum(dims ...int) int { return Of(index.Zero.Add(Exprs(dims)...)) }

// Difference returns a - b.
func Difference(a, b int) int { return Of(Expr(a).Sub(Expr(b))) }

// Product multiplies some dims.
func Product(dims ...int) int {
	if IsSymbolic(dims...) {
		return Of(index.Product(Exprs(dims)))
	}
	product := 1
	for _, n := range dims {
		product *= n
	}
	return product
}

// Quotient returns a / b rounded down, for b > 0.
func Quotient(a, b int) int { return Of(Expr(a).Over(Expr(b))) }

// Most returns the greatest value that a dim can have.
func Most(n int) int {
	if n < firstHandle {
		return n
	}
	return Expr(n).Most()
}

// Typical returns the value that heuristics take a dim to have.
func Typical(n int) int {
	if n < firstHandle {
		return n
	}
	return Expr(n).Typical()
}

// String spells a dim, as 64 or as past + seq.
func String(n int) string { return Expr(n).String() }

// Range is the values that a run-time size may take.
type Range struct {
	Name     string
	Min, Max int // both included
	Multiple int // of which every value is one, if it is above 1
}

// Check returns an error unless a value is in the range.
func (r Range) Check(value int) error {
	if value < r.Min || value > r.Max {
		return fmt.Errorf("%s is %d, outside its range of %d..%d", r.Name, value, r.Min, r.Max)
	}
	if r.Multiple > 1 && value%r.Multiple != 0 {
		return fmt.Errorf("%s is %d, but must be a multiple of %d within %d..%d", r.Name, value, r.Multiple, r.Min,
			r.Max)
	}
	return nil
}

// Sighting is an axis of an input that has a run-time size as its length.
type Sighting struct {
	Input        string
	Axis, Length int
}

// Agree returns the value that some inputs show, or an error if they differ or leave the range.
func (r Range) Agree(seen []Sighting) (int, error) {
	if len(seen) == 0 {
		return 0, fmt.Errorf("no input shows the value of %s, which runs over %d..%d", r.Name, r.Min, r.Max)
	}
	first := seen[0]
	for _, other := range seen[1:] {
		if other.Length != first.Length {
			return 0, fmt.Errorf(
				"%s, which runs over %d..%d, is %d on axis %d of input %q, but %d on axis %d of input %q",
				r.Name, r.Min, r.Max, first.Length, first.Axis, first.Input, other.Length, other.Axis, other.Input)
		}
	}
	if err := r.Check(first.Length); err != nil {
		return 0, fmt.Errorf("axis %d of input %q: %w", first.Axis, first.Input, err)
	}
	return first.Length, nil
}

// InOrder lists the value that a map has for each of some sizes.
func InOrder(ranges []Range, sizes map[string]int) (values []int) {
	for _, r := range ranges {
		values = append(values, sizes[r.Name])
	}
	return values
}

// Describe spells a value for each of some sizes, as batch=8 seq=77.
func Describe(ranges []Range, values []int) string {
	parts := make([]string, len(ranges))
	for i, r := range ranges {
		parts[i] = fmt.Sprintf("%s=%d", r.Name, values[i])
	}
	return strings.Join(parts, " ")
}

func (r Range) String() string { return fmt.Sprintf("%s=%d..%d", r.Name, r.Min, r.Max) }

var names = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,63}$`)

// IsName reports whether a run-time size may have a name: a letter, and up to 63 letters, digits or underscores.
func IsName(name string) bool { return names.MatchString(name) }
