package gemm

import (
	"maps"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// This file serves GEMMs of MXFP8 and MXFP4 operands with a block-scaled matrix instruction. Such an operand's prologue
// multiplies each element by its block's power of two. The instruction does that itself, so the elements and the scales
// travel as they are, as two matrices of bytes.

// mxLoads are the two loads behind an MX operand.
type mxLoads struct{ elements, scales *emit.Term }

// skipExact returns the term behind those that change no MX value: views that pad with zeros, and conversions to types
// with a float's range.
func skipExact(t *emit.Term) *emit.Term {
	for {
		n := t.Node
		movesOnly := n.Op == ir.OpView && n.Value == 0 && !n.HasTables()
		converts := n.Op == ir.OpCast && (n.Type == tensor.BF16 || n.Type == tensor.F32) || n.Op == ir.OpMayRound
		if !movesOnly && !converts {
			return t
		}
		t = t.Args[0]
	}
}

// findMXLoads returns the loads of a term that is a tensor in memory times another of E8M0 scales, and whether it is.
func findMXLoads(t *emit.Term) (mxLoads, bool) {
	product := skipExact(t)
	if product.Node.Op != ir.OpMul {
		return mxLoads{}, false
	}
	loads := mxLoads{elements: skipExact(product.Args[0]), scales: skipExact(product.Args[1])}
	inMemory := loads.elements.PlainLoad() == loads.elements && loads.scales.PlainLoad() == loads.scales
	return loads, inMemory && loads.scales.Node.Type == tensor.F8E8M0
}

// probeMX is [findMXLoads] for one side of a contraction. It also requires that each block of K has one scale, and that
// 4-bit elements share their bytes with their neighbours along K.
func (k *gemm) probeMX(n *ir.Node, side int) (mxLoads, bool) {
	space, shape := operandSpace(k.space, side), layout.Coord{1, target.ScaleBlock}
	ev, tiles := k.g.NewEvaluator(shape), space.Tiles(shape)
	at, guard := space.TilePoint(ev.Vars, shape, index.Var("down", tiles[emit.Rows]),
		index.Var("across", tiles[kAxis]), index.Var("batch", space.Size(emit.Batch)))
	loads, found := findMXLoads(ev.Bind(n.Args[side], at, guard))
	if !found {
		return loads, false
	}
	wholeBytes := loads.elements.Access.Width(kAxis)*loads.elements.Node.Type.Bits() >= 8
	return loads, wholeBytes && loads.scales.Access.RepeatsAlong(kAxis, target.ScaleBlock)
}

// findScaledAtom returns the block-scaled instruction that serves all the kernel's GEMMs, or nil.
func (k *gemm) findScaledAtom() (atom *target.Atom) {
	first := k.nodes[0]
	if len(k.g.Chip.ScaledAtoms) == 0 || first.Type != tensor.F32 || first.Tile != nil {
		return nil
	}
	// The parameters will become bytes, so the epilogue must not read them too.
	epilogue := k.g.NewEvaluator(emit.ProbeShape)
	for _, store := range k.stores {
		epilogue.Bind(store, ir.Coords(store.Dims), nil)
	}
	for _, n := range k.nodes {
		a, isA := k.probeMX(n, tile.A)
		b, isB := k.probeMX(n, tile.B)
		if !isA || !isB {
			return nil
		}
		buffers := []*ir.Buffer{
			a.elements.Node.Buffer, a.scales.Node.Buffer, b.elements.Node.Buffer, b.scales.Node.Buffer,
		}
		isOperand := func(t *emit.Term) bool { return slices.Contains(buffers, t.Node.Buffer) }
		own := k.g.Chip.ScaledAtom(a.elements.Node.Type, b.elements.Node.Type)
		if own == nil || atom != nil && own != atom || slices.ContainsFunc(epilogue.Loads, isOperand) {
			return nil
		}
		atom = own
	}
	return atom
}

// newScaledOperand returns the operand of a contraction's elements, which holds that of their scales.
func (k *gemm) newScaledOperand(n *ir.Node, side int, name string) *operand {
	perByte := 8 / k.atom.Scaling.Elements[side].Bits()
	o := k.newByteOperand(n, side, name, perByte, func(loads mxLoads) *emit.Term { return loads.elements })
	o.scales = k.newByteOperand(n, side, name+"_scales", target.ScaleBlock,
		func(loads mxLoads) *emit.Term { return loads.scales })
	return o
}

// newByteOperand shows one of an MX operand's loads as bytes, with one column for so many positions along K.
func (k *gemm) newByteOperand(
	n *ir.Node, side int, name string, kPerColumn int, pick func(mxLoads) *emit.Term,
) *operand {
	g, space := k.g, operandSpace(k.space, side)
	dims := []index.Dim{space.Size(emit.Rows), space.Size(kAxis).CeilDiv(kPerColumn), space.Size(emit.Batch)}
	coords := ir.Coords(dims)
	at, guard := space.Point(coords[emit.Rows], coords[kAxis].Mul(kPerColumn), coords[emit.Batch])
	loads, _ := findMXLoads(g.NewEvaluator(emit.ProbeShape).Bind(n.Args[side], at, guard))
	load := pick(loads)

	source, f := load.Node.Buffer, &ir.Func{}
	bytes := &ir.Buffer{
		Role: source.Role, Name: source.Name, Type: tensor.U8, Dims: []index.Dim{source.Size()}, Strides: index.Dims(1),
		Alignment: source.Alignment,
	}
	param := g.Params[source]
	param.Type, param.Len, g.Params[bytes] = tensor.U8, source.Bytes(), param
	view := f.View(f.Load(bytes), dims, []index.Expr{load.Access.Offset.Div(8 / load.Node.Type.Bits())})
	view.Valid = load.Access.Guard
	maps.Copy(g.Locality, locality.Of(f))

	buffer := pipeline.NewBuffer(g, pipeline.Operand{
		Name: name, Value: view, Type: tensor.U8, Space: emit.Space{Dims: dims, Modes: [][]int{{0}, {1}, {2}}},
		Atom: k.atom, KAxis: kAxis,
	})
	return &operand{gemm: k, buffer: buffer, side: side, origin: n.Origin, kPerColumn: kPerColumn}
}
