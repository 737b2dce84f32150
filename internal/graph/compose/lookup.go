package compose

import (
	"hipdnn/tensor"
)

// Position resolves indices that count from the end of an axis. Those out of range stay so.
func (v *Value) Position(length int) *Value {
	k := v.Cast(tensor.I32)
	return k.Unless(k.Less(0), k.Add(length))
}

// Pick takes one element for each index, whose other coordinates are the index's own.
func (v *Value) Pick(axis int, indices *Value) *Value {
	return v.Reshape(v.Size()).Gather(0, v.FlatPlaces(axis, indices))
}

// FlatPlaces returns the row-major position in v of each element that [Value.Pick] would take. That of an index out
// of range is out of range too.
func (v *Value) FlatPlaces(axis int, indices *Value) *Value {
	indices.NeedRank(v.Rank(), v.Rank())
	at, steps := indices.Position(v.Dims[axis]), tensor.Packed(v.Dims)
	flat := at.Mul(steps[axis])
	for _, other := range Others(v.Rank(), axis) {
		Need(AtMost(indices.Dims[other], v.Dims[other]), "the indices' dims %v reach beyond the data's, %v",
			indices.Dims, v.Dims)
		flat = flat.Add(indices.Along(other).Mul(steps[other]))
	}
	return flat.Where(at.Within(v.Dims[axis]), v.Size())
}
