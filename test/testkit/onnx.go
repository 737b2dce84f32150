package testkit

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"hipdnn/tensor"
)

// ONNX is the message of an ONNX graph. Each method returns it with one more field.
type ONNX []byte

// message encodes pairs of a field's number and its value.
func message(pairs ...any) (data []byte) {
	for pair := range slices.Chunk(pairs, 2) {
		n, _ := pair[0].(int)
		switch number := protowire.Number(n); v := pair[1].(type) {
		case int:
			data = protowire.AppendVarint(protowire.AppendTag(data, number, protowire.VarintType), uint64(v))
		case float64:
			data = protowire.AppendFixed32(protowire.AppendTag(data, number, protowire.Fixed32Type),
				math.Float32bits(float32(v)))
		case string:
			data = protowire.AppendString(protowire.AppendTag(data, number, protowire.BytesType), v)
		case []byte:
			data = protowire.AppendBytes(protowire.AppendTag(data, number, protowire.BytesType), v)
		case []int:
			for _, item := range v {
				data = append(data, message(n, item)...)
			}
		}
	}
	return data
}

var onnxTypes = map[tensor.Type]int{
	tensor.F32: 1, tensor.I32: 6, tensor.I64: 7, tensor.Bool: 9, tensor.F16: 10,
	tensor.U16: 4, tensor.I16: 5, tensor.F64: 11, tensor.U32: 12, tensor.U64: 13,
}

func (g ONNX) with(number int, field []byte) ONNX { return slices.Concat(g, message(number, field)) }

// Input takes a number or a name for each dimension.
func (g ONNX) Input(name string, t tensor.Type, dims ...any) ONNX {
	shape := []byte{}
	for _, d := range dims {
		_, symbolic := d.(string)
		field := 1
		if symbolic {
			field = 2
		}
		shape = append(shape, message(1, message(field, d))...)
	}
	return g.with(11, message(1, name, 2, message(1, message(1, onnxTypes[t], 2, shape))))
}

// Output names a result.
func (g ONNX) Output(name string) ONNX { return g.with(12, message(1, name)) }

// Const adds an initializer.
func (g ONNX) Const(name string, a *tensor.Array) ONNX {
	return g.with(5, message(1, a.Dims, 2, onnxTypes[a.Type], 8, name, 9, a.Data))
}

// Number adds a float without axes.
func (g ONNX) Number(name string, x float64) ONNX {
	return g.Const(name, &tensor.Array{Type: tensor.F32, Data: tensor.From(tensor.F32, []float64{x}).Data})
}

// Weights adds floats from 0.5 to 1.5 times a factor, of either sign if that is negative.
func (g ONNX) Weights(name string, factor float64, dims ...int) ONNX {
	a, random := tensor.NewArray(tensor.F32, dims...), rand.New(rand.NewPCG(uint64(len(g)), 1))
	for i := range a.Len() {
		a.Set(i, (random.Float64()+0.5)*factor)
		if factor < 0 && random.IntN(2) == 0 {
			a.Set(i, -a.At(i))
		}
	}
	return g.Const(name, a)
}

// External adds floats that lie in another file.
func (g ONNX) External(name, location, offset string, dims ...int) ONNX {
	return g.with(5, message(1, dims, 2, 1, 8, name, 13, message(1, "location", 2, location), 13,
		message(1, "offset", 2, offset), 14, 1))
}

// Node adds a line such as "y = Add a b", with pairs of an attribute's name and value.
func (g ONNX) Node(line string, attributes ...any) ONNX {
	left, right, _ := strings.Cut(line, "=")
	node := message(4, strings.Fields(right)[0])
	for i, names := range [][]string{strings.Fields(right)[1:], strings.Fields(left)} {
		for _, name := range names {
			node = append(node, message(1+i, name)...)
		}
	}
	for pair := range slices.Chunk(attributes, 2) {
		number := 8
		switch v := pair[1].(type) {
		case float64:
			number = 2
		case string:
			number = 4
		case ONNX:
			number, pair[1] = 6, []byte(v)
		}
		node = append(node, message(5, message(1, pair[0], number, pair[1]))...)
	}
	return g.with(1, node)
}

// Nodes adds lines without attributes, separated by semicolons.
func (g ONNX) Nodes(lines string) ONNX {
	for line := range strings.SplitSeq(lines, ";") {
		g = g.Node(line)
	}
	return g
}

// Model returns the bytes of a model at opset 18.
func (g ONNX) Model() []byte { return message(1, 8, 7, []byte(g), 8, message(2, 18)) }

// Save writes the model into a new folder, and returns its path.
func (g ONNX) Save(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "net.onnx")
	require.NoError(t, os.WriteFile(path, g.Model(), 0o600))
	return path
}

// Doubler is a model of eight layers whose output y is its input x, of the dims batch and 2, times 256.
func Doubler() ONNX {
	g := ONNX{}.Input("x", tensor.F32, "batch", 2).Const("swap", tensor.From(tensor.F32, []int{0, 2, 2, 0}, 2, 2)).
		Output("y")
	x := "x"
	for _, next := range strings.Fields("a b c d e f g y") {
		g, x = g.Node(next+" = MatMul "+x+" swap"), next
	}
	return g
}
