package compose

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// A length that depends on data, such as the number of boxes that a detector keeps, is a count. While a model is read,
// a count is a run-time size like any other, so every operator takes it. In the end each axis with a count is padded
// to the most that it can have, and the operations that would mix the padding with the elements are rewritten.

// Count returns the length that a single integer of the data gives, which lies from 0 to most.
func (b *Builder) Count(count *Value, most int) int {
	if most == 0 {
		return 0
	}
	d := ops.Dim{Name: fmt.Sprint("count_of_data_", len(b.counts)), Max: most}
	length := b.Graph.Declare(d)
	b.Check()
	b.counts[d.Symbol()] = count.Reshape().Cast(tensor.I32)
	return length
}

// HasCounts reports whether any length depends on data.
func (b *Builder) HasCounts() bool { return len(b.counts) > 0 }

// Positions lists where a list is not zero, in ascending order.
func (v *Value) Positions() *Value {
	if v.IsEmpty() {
		return v.Nothing([]int{0}, Int32)
	}
	hits := v.Differs(0).Cast(tensor.I32)
	_, order := hits.Sorted(0, v.Dims[0], true)
	return order.Slice(0, 0, v.Count(hits.Sum(0), dim.Most(v.Dims[0])), 1)
}

func (b *Builder) isCounted(dims ...int) bool {
	return slices.ContainsFunc(dims, func(n int) bool {
		return slices.ContainsFunc(dim.Expr(n).Symbols(nil), func(symbol index.Dim) bool {
			return b.counts[symbol] != nil
		})
	})
}

// padder takes the counts out of a graph.
type padder struct {
	*Builder
	live    map[*ops.Tensor][]int // the dims before padding
	lengths map[index.Dim]*Value
}

// PadCounts ends the use of counts. It returns some results, padded with zeros, and for each that has a count, the
// list of its true dims.
func (b *Builder) PadCounts(results []*Value) (padded, shapes []*Value) {
	padded, shapes = slices.Clone(results), make([]*Value, len(results))
	if !b.HasCounts() {
		return padded, shapes
	}
	p := &padder{Builder: b, live: map[*ops.Tensor][]int{}, lengths: map[index.Dim]*Value{}}
	for _, t := range b.Graph.Tensors {
		p.live[t], t.Dims = t.Dims, p.padded(t.Dims)
	}
	for _, n := range slices.Clone(b.Graph.Nodes) {
		p.rewrite(n)
	}
	for i, v := range results {
		if v.IsEmpty() || !b.isCounted(v.Dims...) {
			continue
		}
		padded[i] = p.masked(v.T, 0, num.Range(0, v.Rank())...).Cast(v.Held())
		padded[i].Kind = v.Kind
		lengths := make([]*Value, v.Rank())
		for axis, n := range v.Dims {
			lengths[axis] = p.length(dim.Expr(n))
		}
		shapes[i] = Stack(0, lengths...).To(Int64)
	}
	return padded, shapes
}

func (p *padder) padded(dims []int) []int {
	dims = slices.Clone(dims)
	for axis, n := range dims {
		if p.isCounted(n) {
			dims[axis] = max(dim.Most(n), 1)
		}
	}
	return dims
}

// length computes a size on the device.
func (p *padder) length(e index.Dim) *Value {
	if !p.isCounted(dim.Of(e)) {
		return p.SizeScalar(tensor.I32, dim.Of(e))
	} else if p.lengths[e] != nil {
		return p.lengths[e]
	}
	x, y := e.Operands()
	switch e.Kind() {
	case index.KindSymbol:
		p.lengths[e] = p.counts[e]
	case index.KindGroup:
		p.lengths[e] = p.length(x)
	case index.KindMin:
		p.lengths[e] = p.length(x).AtMost(p.length(y))
	case index.KindMax:
		p.lengths[e] = p.length(x).AtLeast(p.length(y))
	case index.KindProduct:
		p.lengths[e] = p.length(x).Mul(p.length(y))
	case index.KindDiv, index.KindQuotient:
		p.lengths[e] = p.length(x).Div(p.length(y).AtLeast(1))
	case index.KindMod, index.KindRemainder:
		p.lengths[e] = IntegerRemainder(p.length(x), p.length(y).AtLeast(1), false)
	default:
		terms, constant := e.Terms()
		total := p.Scalar(tensor.I32, float64(constant))
		for _, term := range terms {
			total = total.Add(p.length(term.Atom).Mul(term.Weight))
		}
		p.lengths[e] = total
	}
	return p.lengths[e]
}

func (p *padder) value(t *ops.Tensor) *Value { return &Value{Builder: p.Builder, T: t, Dims: t.Dims} }

// extent returns the true length of an axis.
func (p *padder) extent(t *ops.Tensor, axis int) *Value { return p.length(dim.Expr(p.live[t][axis])) }

// masked fills the padding along some axes.
func (p *padder) masked(t *ops.Tensor, filler float64, axes ...int) *Value {
	v := p.value(t)
	for _, axis := range axes {
		if p.isCounted(p.live[t][axis]) {
			v = v.Where(v.Along(axis).Less(p.extent(t, axis)), filler)
			v.T.Type = t.Type
		}
	}
	return v
}
