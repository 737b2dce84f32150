package compose

import (
	"hipdnn/ops"
)

// Times is NumPy's matmul.
func (v *Value) Times(b *Value) *Value {
	switch a := v.NeedRank(1, MaxRank); {
	case b.NeedRank(1, MaxRank).Rank() == 1:
		y := a.Times(b.Insert(1))
		return y.Drop(y.Rank() - 1)
	case a.Rank() == 1:
		y := a.Insert(0).Times(b)
		return y.Drop(y.Rank() - 2)
	}
	dims := append(Broadcast(v.Dims[:v.Rank()-2], b.Dims[:b.Rank()-2]), v.Dims[v.Rank()-2], b.Dims[b.Rank()-1])
	if (v.IsEmpty() || b.IsEmpty()) && v.Dims[v.Rank()-1] == b.Dims[b.Rank()-2] {
		return v.Operand(0).Expand(dims)
	}
	return v.made(ops.MatMul(v.Tensor(), b.Tensor()), dims, 0)
}

// Biased adds an optional bias to each channel.
func (v *Value) Biased(bias *Value) *Value {
	if bias == nil {
		return v
	}
	return v.Add(bias.Beside(v, 1))
}
