package gemm

import (
	"maps"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// probeRun binds one side of a contraction over any aligned run along K.
func (k *gemm) probeRun(n *ir.Node, side, length int) (*emit.Evaluator, *emit.Term) {
	space, shape := operandSpace(k.space, side), layout.Coord{1, length}
	ev, tiles := k.g.NewEvaluator(shape), space.Tiles(shape)
	at, guard := space.TilePoint(ev.Vars, shape, index.Var("down", tiles[emit.Rows]),
		index.Var("across", tiles[kAxis]), index.Var("batch", space.Size(emit.Batch)))
	return ev, ev.Bind(n.Args[side], at, guard)
}

// newByteOperand shows one of the loads behind an operand as bytes, with one column for so many positions along K.
func (k *gemm) newByteOperand(
	n *ir.Node, side int, name string, kPerColumn int, pick func(ev *emit.Evaluator, operand *emit.Term) *emit.Term,
) *operand {
	g, space := k.g, operandSpace(k.space, side)
	dims := []index.Dim{space.Size(emit.Rows), space.Size(kAxis).CeilDiv(kPerColumn), space.Size(emit.Batch)}
	coords := ir.Coords(dims)
	at, guard := space.Point(coords[emit.Rows], coords[kAxis].Mul(kPerColumn), coords[emit.Batch])
	ev := g.NewEvaluator(emit.ProbeShape)
	load := pick(ev, ev.Bind(n.Args[side], at, guard))
	bytes, place := asBytes(load)
	g.Params[bytes] = g.Param(emit.BufferName(bytes)+"_bytes", load.Node.Buffer, tensor.U8, false)
	f := &ir.Func{}
	view := f.View(f.Load(bytes), dims, place)
	view.Valid = view.Valid.And(load.Guard)
	maps.Copy(g.Locality, locality.Of(f))
	buffer := pipeline.NewBuffer(g, pipeline.Operand{
		Name: name, Value: view, Type: tensor.U8, Space: emit.Space{Dims: dims, Modes: [][]int{{0}, {1}, {2}}},
		Atom: k.atom, KAxis: kAxis,
	})
	return &operand{gemm: k, buffer: buffer, side: side, origin: n.Origin, kPerColumn: kPerColumn}
}

// asBytes returns a load's buffer as one of bytes, and the load's place in that. It keeps the axes if each row is whole
// bytes, since TMA needs them.
func asBytes(load *emit.Term) (bytes *ir.Buffer, at []index.Expr) {
	source, perByte := load.Node.Buffer, 8/load.Node.Type.Bits()
	bytes = &ir.Buffer{Role: source.Role, Name: source.Name, Type: tensor.U8, Alignment: source.Alignment}
	keepsAxes := len(load.Node.Map) == 0 && source.Ragged == nil
	for axis, stride := range source.Strides {
		length, place := source.Dims[axis], load.At[axis]
		if stride == index.One && length != index.One {
			keepsAxes = keepsAxes && length.MultipleOf(perByte)
			length, place = length.Div(perByte), place.Div(perByte)
		} else {
			keepsAxes, stride = keepsAxes && (stride.MultipleOf(perByte) || length == index.One), stride.Div(perByte)
		}
		bytes.Dims, bytes.Strides, at = append(bytes.Dims, length), append(bytes.Strides, stride), append(at, place)
	}
	if !keepsAxes {
		bytes.Dims, bytes.Strides = []index.Dim{source.Size()}, index.Dims(1)
		at = []index.Expr{load.Access.Offset.Div(perByte)}
	}
	return bytes, at
}
