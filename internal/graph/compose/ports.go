package compose

import (
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Input declares a tensor that the caller supplies. Without strides it is in row-major order.
func (b *Builder) Input(name string, k Kind, dims []int, strides ...int) *Value {
	x := &Value{Builder: b, Dims: dims, Kind: k}
	if CheckDims(dims) > 0 {
		x.T = b.Graph.Input(name, k.PortType(), Ranked(dims)...)
		if len(strides) > 0 {
			x.T.Strided(strides...)
		}
	}
	if held := k.Info().Held; x.Held() != held {
		x = x.Cast(held)
		x.Kind = k
	}
	return x
}

// Output gives v, which must have elements, a name and a buffer. Without strides that is in row-major order.
func (v *Value) Output(name string, strides ...int) *ops.Tensor {
	if v.Kind != Undefined && v.Kind.PortType() != v.Kind.Info().Held {
		v = v.Cast(v.Kind.PortType())
	} else if !v.T.Virtual {
		v = v.Cast(v.T.Type)
	}
	if len(strides) == 0 {
		strides = tensor.Packed(v.T.Dims)
	}
	v.T.Name, v.T.Virtual = name, false
	return v.T.Strided(strides...)
}
