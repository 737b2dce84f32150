package passes

import (
	"slices"

	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// repack copies the operands of a large GEMM into a better layout, if they would otherwise be read many times and
// element by element: an NCHW image, say, or a matrix with an odd pitch. One axis of K becomes contiguous. It is padded
// with zeros to whole vectors, or where that costs little, to whole cache lines.
func repack(m *ir.Module, chip *target.Chip) {
	const leastMultiplications = 1 << 28 // from which one more launch costs little
	analysis := schedule.Analyse(m.Funcs[0], chip)
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if n.Op == ir.OpContract && !chip.IsCPU() && index.Product(n.Loops()).Typical() >= leastMultiplications {
			problem := analysis.GEMM(old)
			repackOperands(f, n, [2]gemm.OperandAccess{problem.Access(tile.A), problem.Access(tile.B)})
		}
		return f.Add(n)
	})
}

func repackOperands(f *ir.Func, n *ir.Node, accesses [2]gemm.OperandAccess) {
	const leastReads, leastVectorBytes, cacheLineBytes = 3, 4, 128
	axis := longestPlainKAxis(n)
	if axis < 0 || min(accesses[tile.A].VectorBytes, accesses[tile.B].VectorBytes) >= leastVectorBytes {
		return
	}
	length, size := n.Loops()[axis].Int(), n.Args[0].Type.Size()
	padded := num.RoundUp(length, min(num.CeilPow2(length), tile.VectorBytes/size))
	var copied [2]bool
	for side, a := range accesses {
		contiguousAlongOtherK := a.FastestAxis != axis && slices.Contains(n.Axes, a.FastestAxis)
		needsPadding := a.FastestAxis == axis && padded > length
		copied[side] = a.VectorBytes < leastVectorBytes || contiguousAlongOtherK || needsPadding
		if copied[side] && a.Reads < leastReads {
			return
		}
	}
	wholeLines := num.RoundUp(padded, cacheLineBytes/size)
	if copied[tile.A] && copied[tile.B] && wholeLines-padded <= padded/8 {
		padded = wholeLines
	}
	for side, x := range n.Args {
		if copied[side] {
			n.Args[side] = repacked(f, x, axis, index.Const(padded))
		} else {
			n.Args[side] = zeroPadded(f, x, axis, index.Const(padded))
		}
	}
}

// findRepacks returns the nodes in which [repack] pads a value, or makes another of its axes contiguous.
func findRepacks(f *ir.Func, strides locality.Table) map[*ir.Node]bool {
	repacks := map[*ir.Node]bool{}
	for _, n := range f.Nodes {
		if n.Op != ir.OpMaterialise || len(n.Axes) == 0 {
			continue
		}
		x := n.Args[0]
		repacks[n] = strides.FastestAxis(x) != n.Axes[0]
		repacks[x] = repacks[x] || x.Op == ir.OpView && len(x.Valid) > 0
	}
	return repacks
}

// longestPlainKAxis returns the longest summed axis that is one whole axis behind both operands, or -1.
func longestPlainKAxis(n *ir.Node) int {
	loops, longest := n.Loops(), -1
	for _, axis := range n.Axes {
		isPlain := loops[axis].IsConst() && sourceAxis(n.Args[tile.A], axis) >= 0 &&
			sourceAxis(n.Args[tile.B], axis) >= 0
		if isPlain && (longest < 0 || loops[axis].Int() > loops[longest].Int()) {
			longest = axis
		}
	}
	return longest
}

// behind returns what a view reads, and where. Any other node stands for itself.
func behind(x *ir.Node) (*ir.Node, []index.Expr) {
	if x.Op == ir.OpView {
		return x.Args[0], x.Map
	}
	return x, ir.Coords(x.Dims)
}

// sourceAxis returns the axis behind x that an axis of x runs through, whole and on its own, or -1.
func sourceAxis(x *ir.Node, axis int) int {
	source, at := behind(x)
	v := ir.Coords(x.Dims)[axis]
	found := slices.Index(at, v)
	others := slices.DeleteFunc(slices.Clone(at), func(e index.Expr) bool { return !e.Uses(v) })
	if found < 0 || len(others) != 1 || source.Dims[found] != x.Dims[axis] || x.Dims[axis] == index.One ||
		x.Valid.Uses(v) {
		return -1
	}
	return found
}

// zeroPadded lengthens an axis with zeros.
func zeroPadded(f *ir.Func, x *ir.Node, axis int, length index.Dim) *ir.Node {
	dims := slices.Clone(x.Dims)
	dims[axis] = length
	return f.View(x, dims, ir.Coords(dims))
}

// repacked is [zeroPadded], but reads a copy of x's source in which that axis is contiguous.
func repacked(f *ir.Func, x *ir.Node, axis int, length index.Dim) *ir.Node {
	source, _ := behind(x)
	contiguous := sourceAxis(x, axis)
	packed := f.Apply(ir.OpMaterialise, zeroPadded(f, source, contiguous, length))
	packed.Axes, packed.Name = []int{contiguous}, source.Name
	return readFrom(f, x, packed, axis, length)
}

// readFrom returns x as a view of another source, in which the axis behind one of x has a new length.
func readFrom(f *ir.Func, x, source *ir.Node, axis int, length index.Dim) *ir.Node {
	_, at := behind(x)
	dims, at := slices.Clone(x.Dims), slices.Clone(at)
	dims[axis] = length
	at[sourceAxis(x, axis)] = ir.Coords(dims)[axis]
	view := f.View(source, dims, at)
	view.Valid, view.Value = x.Valid, x.Value
	if x.Op == ir.OpView {
		view.Args = append(view.Args, x.Args[1:]...) // its index tables
	}
	return view
}
