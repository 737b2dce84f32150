package passes

import (
	"slices"

	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// repack copies the operands of a large GEMM into a better layout, if they would otherwise be read many times and
// element by element: an NCHW image, say, or a matrix with an odd pitch. Usually one axis of K becomes contiguous, and
// is padded with zeros.
func repack(m *ir.Module, chip *target.Chip) {
	const leastMultiplications = 1 << 26 // from which one more launch costs little
	analysis := schedule.Analyse(m.Funcs[0], chip)
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		if n.Op != ir.OpContract || chip.IsCPU() || len(n.BlockScales()) > 0 ||
			index.Product(n.Loops()).Typical() < leastMultiplications {
			return f.Add(n)
		}
		problem := analysis.GEMM(old)
		accesses := [2]gemm.OperandAccess{problem.Access(tile.A), problem.Access(tile.B)}
		for side, a := range accesses {
			if isSlowForTMA(n.Args[side], a, chip) {
				accesses[side].VectorBytes = 0
			}
		}
		if min(accesses[tile.A].VectorBytes, accesses[tile.B].VectorBytes) >= leastVectorBytes {
			return f.Add(n)
		}
		if side, found := hugeOddOperand(n, accesses); found {
			return withPaddedResult(f, n, side, accesses[side].FastestAxis)
		}
		axis := longestPlainKAxis(n)
		isDone := (axis < 0 || isPoorKAxis(n, axis, chip)) && repackAlongResult(f, n, accesses)
		if !isDone && axis >= 0 {
			repackAlongK(f, n, axis, accesses)
		}
		return f.Add(n)
	})
}

// isPoorKAxis reports whether an axis would make short vectors, need much padding, or keep TMA from gathering a B of
// windows, as the batch in a filter's gradient often does.
func isPoorKAxis(n *ir.Node, axis int, chip *target.Chip) bool {
	const mostWaste = 8
	length, size := n.Loops()[axis].Int(), n.Args[0].Type.Size()
	padded := paddedLength(length, size)
	return length*size < 2*tile.VectorBytes || repeatsElements(n.Args[tile.B]) &&
		(padded-length > length/mostWaste || chip.TMA && padded%pipeline.LeastIm2colChannels != 0)
}

// An operand is worth a copy if its vectors have fewer bytes than the first, and it is read as often as the second.
const leastVectorBytes, leastReads = 4, 3

// isSlowForTMA reports whether most of a matrix's lines lie across two cache lines, which halves TMA's rate, and so
// many tiles read it that a copy costs less.
func isSlowForTMA(x *ir.Node, a gemm.OperandAccess, chip *target.Chip) bool {
	const manyReads, mostStraddling, shortPitch = 32, 0.5, 1024
	return chip.TMA && x.Type.Size() == 2 && !repeatsElements(x) && a.Reads >= manyReads &&
		a.PitchBytes >= shortPitch && a.StraddlingShare() > mostStraddling
}

func repeatsElements(x *ir.Node) bool {
	source, _ := behind(x)
	return x.Elements().Typical() > source.Elements().Typical()
}

// hugeOddOperand finds a 16-bit operand that lies along an odd M or N and dwarfs the result, as the gradient of a
// language model's logits does in that of its weights. Another product has often padded it already.
func hugeOddOperand(n *ir.Node, accesses [2]gemm.OperandAccess) (side int, found bool) {
	const leastRatio = 8
	for side, a := range accesses {
		x, axis := n.Args[side], a.FastestAxis
		found = a.VectorBytes < leastVectorBytes && a.Reads >= leastReads && x.Type.Size() == 2 &&
			!repeatsElements(x) && accesses[1-side].VectorBytes == tile.VectorBytes && isOwnPlainAxis(n, side, axis) &&
			x.Elements().Typical() >= leastRatio*n.Elements().Typical()
		if found {
			return side, true
		}
	}
	return 0, false
}

// isOwnPlainAxis reports whether an axis has a fixed length, is one operand's alone, and is a whole one behind it.
func isOwnPlainAxis(n *ir.Node, side, axis int) bool {
	return axis >= 0 && !slices.Contains(n.Axes, axis) && n.Args[1-side].Dims[axis] == index.One &&
		n.Args[side].Dims[axis].IsConst() && sourceAxis(n.Args[side], axis) >= 0
}

// withPaddedResult pads an operand's own axis, and so the result, of which it returns the part that was asked for.
func withPaddedResult(f *ir.Func, n *ir.Node, side, axis int) *ir.Node {
	x, dims, kept := n.Args[side], n.Dims, num.Pick(n.Loops(), n.Kept())
	n.Args[side] = repacked(f, x, axis, index.Const(paddedLength(x.Dims[axis].Int(), x.Type.Size())))
	n.Dims = num.Pick(n.Loops(), n.Kept())
	return f.View(f.Add(n), dims, ir.Reshaped(ir.Coords(dims), dims, kept))
}

// repackAlongResult makes an axis of M or N contiguous, as the channels of a small batch of images in a filter's
// gradient. It reports whether every operand that needs it has one of whole vectors.
func repackAlongResult(f *ir.Func, n *ir.Node, accesses [2]gemm.OperandAccess) bool {
	axes := [2]int{-1, -1}
	for side, x := range n.Args {
		if accesses[side].VectorBytes == tile.VectorBytes {
			continue
		}
		axes[side] = slices.IndexFunc(num.Range(0, len(x.Dims)), func(axis int) bool {
			// The first axis of an image is its batch, along which no window has neighbours.
			return isOwnPlainAxis(n, side, axis) && sourceAxis(x, axis) > 0 &&
				x.Dims[axis].MultipleOf(tile.VectorBytes/x.Type.Size())
		})
		if axes[side] < 0 || x.Type.Size() != 2 || accesses[side].Reads < leastReads-1 {
			return false
		}
	}
	for side, axis := range axes {
		if x := n.Args[side]; axis >= 0 {
			n.Args[side] = repacked(f, x, axis, x.Dims[axis])
		}
	}
	return true
}

// paddedLength rounds up to whole vectors, or where that costs little, to whole cache lines.
func paddedLength(length, elementSize int) int {
	const cacheLineBytes, mostWaste = 128, 8
	padded := num.RoundUp(length, min(num.CeilPow2(length), tile.VectorBytes/elementSize))
	if wholeLines := num.RoundUp(padded, cacheLineBytes/elementSize); wholeLines-padded <= padded/mostWaste {
		return wholeLines
	}
	return padded
}

// isWorthACopy asks for fewer reads where a sum runs along a long axis, since a mainloop that loads single elements
// waits for them in every step. With a small operand, no other workgroups hide that.
func isWorthACopy(x *ir.Node, a gemm.OperandAccess, length int) bool {
	const longAxis, smallOperand = 448, 1 << 22
	return a.Reads >= leastReads || length >= longAxis && a.FastestAxis >= 0 && a.VectorBytes < leastVectorBytes &&
		(a.Reads > 1 || x.Elements().Typical() <= smallOperand)
}

func repackAlongK(f *ir.Func, n *ir.Node, axis int, accesses [2]gemm.OperandAccess) {
	length, size := n.Loops()[axis].Int(), n.Args[0].Type.Size()
	padded := paddedLength(length, size)
	var copied [2]bool
	for side, a := range accesses {
		contiguousAlongOtherK := a.FastestAxis != axis && slices.Contains(n.Axes, a.FastestAxis)
		needsPadding := a.FastestAxis == axis && length%min(num.CeilPow2(length), tile.VectorBytes/size) != 0
		copied[side] = a.VectorBytes < leastVectorBytes || contiguousAlongOtherK || needsPadding
		if copied[side] && !isWorthACopy(n.Args[side], a, length) {
			return
		}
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
