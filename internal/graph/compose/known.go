package compose

import (
	"slices"

	"hipdnn/internal/graph/optimize"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// IsFixed reports whether v follows from constants alone, and is small enough to compute.
func (v *Value) IsFixed() bool {
	return v.IsEmpty() || !v.Varies(v.T) && !v.IsSized(v.T) && v.Size() <= MaxList
}

// Known computes v, which must follow from constants, or from inputs that have examples.
func (v *Value) Known() *tensor.Array {
	if v.IsEmpty() {
		return tensor.NewArray(v.Held(), 0)
	}
	if v.data == nil && v.IsSized(v.T) {
		return v.knownAtEverySize()
	}
	if v.Size() > MaxList {
		Refuse(ops.ErrUnsupported, "a list of more than %d numbers", MaxList)
	}
	if v.data == nil {
		v.bind(v.T, map[*ops.Tensor]bool{})
		v.data = must(v.evaluator.Evaluate(v.T))
		v.T = v.Constant(v.data, v.Dims, v.Kind).T
	}
	return v.data
}

// bind makes constants of the inputs that t depends on.
func (b *Builder) bind(t *ops.Tensor, seen map[*ops.Tensor]bool) {
	if seen[t] || !b.Varies(t) {
		return
	}
	seen[t] = true
	if t.Virtual {
		for _, x := range b.evaluator.Writers[t].Inputs() {
			b.bind(x, seen)
		}
		return
	}
	example := b.examples[t.Name]
	if !b.canBind(t, map[*ops.Tensor]bool{}) {
		Refuse(ops.ErrUnsupported,
			"a shape or a branch depends on the data of the input %q; if that is always the same, give it with "+
				"--bind, or Options.Inputs in Go", t.Name)
	}
	Need(example.Len() == t.Elements(), "the input %q needs %d values, not %d", t.Name, t.Elements(), example.Len())
	t.Data = tensor.From(t.Type, tensor.Values[float64](example), t.Dims...)
	if t.Type == example.Type {
		t.Data.Data = slices.Clone(example.Data)
	}
}

// Ints is [Value.Known] as integers.
func (v *Value) Ints() []int { return tensor.Values[int](v.Known()) }

// Floats is [Value.Known] as doubles.
func (v *Value) Floats() []float64 { return tensor.Values[float64](v.Known()) }

// Number is [Value.Known] for a single number.
func (v *Value) Number() float64 {
	Need(v.Size() == 1, "an input has the dims %v, but must be one number", v.Dims)
	return v.Floats()[0]
}

// Whole reads one integer, and limits it so that sums with it cannot overflow.
func (v *Value) Whole() int { return int(max(-MaxSize, min(v.Number(), MaxSize))) }

// CanBeKnown reports whether [Value.Known] would succeed, as far as the inputs and the ranges of sizes go.
func (v *Value) CanBeKnown() bool {
	switch {
	case v.IsEmpty() || v.data != nil:
		return true
	case !v.canBind(v.T, map[*ops.Tensor]bool{}):
		return false
	case !v.IsSized(v.T):
		return true
	}
	v.bind(v.T, map[*ops.Tensor]bool{})
	elements := v.evaluator.Sizes(v.T)
	return elements != nil && !slices.Contains(elements, optimize.Unknown) && index.AllConst(elements...)
}

// canBind reports whether every input that t depends on has an example, and is not mere data.
func (b *Builder) canBind(t *ops.Tensor, seen map[*ops.Tensor]bool) bool {
	if seen[t] || !b.Varies(t) {
		return true
	}
	seen[t] = true
	if !t.Virtual {
		return b.examples[t.Name] != nil && (!t.Type.IsFloat() || t.Elements() <= 2*MaxRank)
	}
	return !slices.ContainsFunc(b.evaluator.Writers[t].Inputs(), func(x *ops.Tensor) bool {
		return !b.canBind(x, seen)
	})
}

// Stored returns the elements of a constant of any size, or nil if v is computed.
func (v *Value) Stored() *tensor.Array { return v.data }

// IsAll reports whether v is known to hold nothing but one number.
func (v *Value) IsAll(x float64) bool {
	return v.IsFixed() && !slices.ContainsFunc(v.Floats(), func(element float64) bool { return element != x })
}
