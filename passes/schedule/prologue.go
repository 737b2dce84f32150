package schedule

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// GEMVWorkgroups returns how many a fused function's kernel has if that is a GEMV, and otherwise 0.
func GEMVWorkgroups(f *ir.Func, chip *target.Chip) int {
	g := newGenerator(tile.New(chip, "gemv"), f)
	if len(g.Anchors) == 0 || g.Anchors[0].Op != ir.OpContract {
		return 0
	}
	return gemm.GEMVWorkgroups(g)
}

// newGenerator prepares a fused function's kernel. A value that such a function still materialises lies in shared
// memory, and every workgroup computes all of it for itself.
func newGenerator(b *tile.Builder, f *ir.Func) *emit.Generator {
	at := slices.IndexFunc(f.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpMaterialise })
	if at < 0 {
		return emit.NewGenerator(b, f, nil)
	}
	staged := f.Nodes[at]
	buffer := stagingBuffer(staged)
	b.Origin = staged.Origin
	inShared := map[*ir.Buffer]*kernel.Memory{
		buffer: b.Shared(emit.BufferName(buffer), buffer.Type, buffer.Bytes()/buffer.Type.Size(), 0),
	}

	prologue, rest := *f, *f
	prologue.Nodes, rest.Nodes = slices.Clone(f.Nodes[:at]), nil
	prologue.Store(buffer, staged.Args[0]).Origin = staged.Origin
	copies := map[*ir.Node]*ir.Node{staged: rest.Load(buffer)}
	for _, n := range f.Nodes[at+1:] {
		copies[n] = rest.Add(n.WithArgs(func(arg *ir.Node) *ir.Node { return copies[arg] }))
	}
	g := emit.NewGenerator(b, &rest, inShared)
	g.Prologue = func() {
		inner := emit.NewGenerator(b, &prologue, inShared)
		inner.FixedThreads = b.Kernel.Threads
		b.Inline(func() { emitFamily(inner) })
	}
	return g
}

// stagingBuffer pads each row by one vector, which moves the rows to different banks.
func stagingBuffer(n *ir.Node) *ir.Buffer {
	padded, last := slices.Clone(n.Dims), len(n.Dims)-1
	padded[last] = padded[last].Plus(tile.VectorBytes / n.Type.Size())
	return &ir.Buffer{
		Role: ir.Temp, Name: n.Name, Type: n.Type, Dims: n.Dims, Strides: index.Packed(padded),
		Alignment: tile.VectorBytes,
	}
}
