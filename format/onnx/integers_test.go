package onnx_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/exp/constraints"

	"hipdnn/format/onnx"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// checkIntegers holds a model's operators against Go's own, on every pair of some values that reach the type's ends.
func checkIntegers[T constraints.Integer](t *testing.T, kind tensor.Type, extra ...T) {
	values := slices.Concat(extra, []T{1, 2, 7, ^T(0), ^T(0) - 1, T(1) << (kind.Bits() - 1), T(1)<<(kind.Bits()-1) - 1})
	signed := ^T(0) < 0
	var xs, ys []T
	for _, x := range values {
		for _, y := range values {
			xs, ys = append(xs, x), append(ys, y)
		}
	}
	operators := map[string]func(x, y T) T{
		"Add": func(x, y T) T { return x + y }, "Sub": func(x, y T) T { return x - y },
		"Mul": func(x, y T) T { return x * y },
		"Div": func(x, y T) T { return x / y }, "Max": func(x, y T) T { return max(x, y) },
		"BitwiseXor": func(x, y T) T { return x ^ y },
		"Mod": func(x, y T) T {
			if rest := x % y; rest != 0 && (rest < 0) != (y < 0) {
				return rest + y
			}
			return x % y
		},
	}
	model := testkit.ONNX{}.Input("x", kind, len(xs)).Input("y", kind,
		len(xs)).Nodes("less = Less x y; chosen = Where less x y").
		Node("real = Cast x", "to", 11).Output("chosen").Output("real")
	if !signed {
		operators["BitShift"] = func(x, y T) T { return x >> y }
	}
	for name := range operators {
		if name == "BitShift" {
			model = model.Node("BitShift = BitShift x y", "direction", "RIGHT").Output(name)
		} else {
			model = model.Node(fmt.Sprintf("%s = %[1]s x y", name)).Output(name)
		}
	}
	operators["chosen"] = func(x, y T) T { return min(x, y) }
	g := mustGraph(t, model, onnx.Options{})
	for _, device := range []string{"reference", testkit.Devices()[0], "host:gfx942"} {
		got := run(t, g, device, arrays{"x": tensor.From(kind, xs), "y": tensor.From(kind, ys)})
		for name, operator := range operators {
			want := make([]T, len(xs))
			for i := range want {
				want[i] = operator(xs[i], ys[i])
			}
			assert.Equal(t, kind, got[name].Type)
			assert.Equal(t, want, tensor.Values[T](got[name]), "%s of %v on %s", name, kind, device)
		}
		for i, x := range xs {
			assert.InDelta(t, float64(x), got["real"].At(i), 0)
		}
	}
}

func TestIntegersComputeAsTheirOwnTypes(t *testing.T) {
	t.Parallel()
	checkIntegers[int16](t, tensor.I16, 20000, -30000)
	checkIntegers[uint16](t, tensor.U16, 40000)
	checkIntegers[int32](t, tensor.I32, -77777)
	checkIntegers[uint32](t, tensor.U32, 3000000000)
	checkIntegers[int64](t, tensor.I64, 1700000000123456789, -2654435761)
	checkIntegers[uint64](t, tensor.U64, 17000000001234567890, 1000)
}

func TestWholePowersAreExact(t *testing.T) {
	power := func(kind tensor.Type, x, y []float64) *tensor.Array {
		model := testkit.ONNX{}.Input("x", kind, len(x)).Input("y", kind, len(x)).Node("z = Pow x y").Output("z")
		return run(t, mustGraph(t, model, onnx.Options{}), "host", arrays{
			"x": tensor.From(kind, x), "y": tensor.From(kind, y),
		})["z"]
	}
	assert.Equal(t, []int64{4052555153018976267, -8, 0, -1, 1},
		tensor.Values[int64](power(tensor.I64, []float64{3, -2, 5, -1, 0}, []float64{39, 3, -1, 1001, 0})))
	for _, kind := range []tensor.Type{tensor.F32, tensor.F64} {
		assert.Equal(t, []float64{32768, 1e7, -243, 0.125, math.Inf(1)},
			tensor.Values[float64](power(kind, []float64{2, 10, -3, 2, 0}, []float64{15, 7, 5, -3, -1})))
	}
}
