package testkit

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/internal/graph/fields"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Fault makes a wrong tensor of a right one.
type Fault func(g *ops.Graph, x *ops.Tensor) *ops.Tensor

// Scaled multiplies every element.
func Scaled(factor float64) Fault {
	return func(g *ops.Graph, x *ops.Tensor) *ops.Tensor { return ops.Mul(x, g.Scalar(factor)) }
}

// InOneTile plants a fault only in the last 16 rows and columns of the last matrix.
func InOneTile(fault Fault) Fault {
	const side = 16
	return func(g *ops.Graph, x *ops.Tensor) *ops.Tensor {
		y := fault(g, x)
		for axis, length := range x.Dims {
			first := length - 1
			if axis >= len(x.Dims)-2 {
				first = length - side
			}
			y = ops.Where(ops.Less(ops.Index(x, axis), g.Scalar(float64(first))), x, y)
		}
		return y
	}
}

// Altered returns a copy of a finalized graph in which the tensor with a uid is wrong, as after a bug in the compiler.
func Altered(t testing.TB, right *ops.Graph, uid int64, fault Fault) *ops.Graph {
	t.Helper()
	g, err := right.Finalize()
	require.NoError(t, err)
	target := g.Tensors[slices.IndexFunc(g.Tensors, func(x *ops.Tensor) bool { return x.UID == uid })]
	unaltered := g.Input("", tensor.F32, target.Dims...)
	unaltered.Virtual = true
	if target.Type == tensor.F64 {
		unaltered.Type = target.Type
	}
	for _, n := range g.Nodes {
		for _, f := range fields.Of(n.Op) {
			if f.Kind == fields.Out && f.Value.Interface() == any(target) {
				f.Value.Set(reflect.ValueOf(unaltered))
			}
		}
	}
	wrong := fault(g, unaltered)
	g.Nodes = append(g.Nodes, &ops.Node{
		Op: &ops.PointwiseOp{Mode: ops.ModeMul, In0: wrong, In1: g.Scalar(1), Out: target},
	})
	return g
}
