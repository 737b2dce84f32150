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

	"hipdnn/internal/base/onnxfield"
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
		field := onnxfield.DimValue
		if symbolic {
			field = onnxfield.DimParam
		}
		shape = append(shape, message(onnxfield.ShapeDim, message(field, d))...)
	}
	described := message(onnxfield.TypeTensor, message(onnxfield.TypeElement, onnxTypes[t], onnxfield.TypeShape, shape))
	return g.with(onnxfield.GraphInput, message(onnxfield.ValueName, name, onnxfield.ValueType, described))
}

// Output names a result.
func (g ONNX) Output(name string) ONNX {
	return g.with(onnxfield.GraphOutput, message(onnxfield.ValueName, name))
}

// Const adds an initializer.
func (g ONNX) Const(name string, a *tensor.Array) ONNX {
	return g.with(onnxfield.GraphInitializer, message(
		onnxfield.TensorDims, a.Dims,
		onnxfield.TensorDataType, onnxTypes[a.Type],
		onnxfield.TensorName, name,
		onnxfield.TensorRawData, a.Data,
	))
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
	return g.with(onnxfield.GraphInitializer, message(
		onnxfield.TensorDims, dims,
		onnxfield.TensorDataType, onnxTypes[tensor.F32],
		onnxfield.TensorName, name,
		onnxfield.TensorExternalData, message(onnxfield.EntryKey, "location", onnxfield.EntryValue, location),
		onnxfield.TensorExternalData, message(onnxfield.EntryKey, "offset", onnxfield.EntryValue, offset),
		onnxfield.TensorDataLocation, onnxfield.IsExternal,
	))
}

// Node adds a line such as "y = Add a b", with pairs of an attribute's name and value.
func (g ONNX) Node(line string, attributes ...any) ONNX {
	left, right, _ := strings.Cut(line, "=")
	node := message(onnxfield.NodeOpType, strings.Fields(right)[0])
	for _, name := range strings.Fields(right)[1:] {
		node = append(node, message(onnxfield.NodeInput, name)...)
	}
	for name := range strings.FieldsSeq(left) {
		node = append(node, message(onnxfield.NodeOutput, name)...)
	}
	for pair := range slices.Chunk(attributes, 2) {
		number := onnxfield.AttributeInts
		switch v := pair[1].(type) {
		case float64:
			number = onnxfield.AttributeFloat
		case string:
			number = onnxfield.AttributeString
		case ONNX:
			number, pair[1] = onnxfield.AttributeGraph, []byte(v)
		}
		attribute := message(onnxfield.AttributeName, pair[0], number, pair[1])
		node = append(node, message(onnxfield.NodeAttribute, attribute)...)
	}
	return g.with(onnxfield.GraphNode, node)
}

// Nodes adds lines without attributes, separated by semicolons.
func (g ONNX) Nodes(lines string) ONNX {
	for line := range strings.SplitSeq(lines, ";") {
		g = g.Node(line)
	}
	return g
}

// Model returns the bytes of a model at opset 24.
func (g ONNX) Model() []byte {
	const irVersion, opset = 8, 24
	return message(
		onnxfield.ModelIRVersion, irVersion,
		onnxfield.ModelGraph, []byte(g),
		onnxfield.ModelOpsetImport, message(onnxfield.OpsetVersion, opset),
	)
}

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
