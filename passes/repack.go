package passes

import (
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/passes/schedule"
	"hipdnn/target"
)

// worthRepacking is the number of multiplications from which an extra launch costs little.
const worthRepacking = 1 << 28

// repack copies the operands of a large contraction into a better layout, if they would otherwise be read
// many times and element by element: an NCHW image, say, or a matrix with an odd pitch. One axis of the sum
// becomes the fastest, and is padded with zeros to whole vectors, or where that costs little, to whole cache lines.
func repack(m *ir.Module, chip *target.Chip) {
	const leastReads, leastBytes, lineBytes = 3, 4, 128
	shapes := schedule.Shapes(m.Funcs[0], chip)
	rewrite(m.Funcs[0], func(f *ir.Func, old, n *ir.Node) *ir.Node {
		s := shapes[old]
		if n.Op != ir.OpContract || chip.WaveSize == 1 || num.Product(n.Loops()) < worthRepacking ||
			min(s.Operands[0].VectorBytes, s.Operands[1].VectorBytes) >= leastBytes {
			return f.Add(n)
		}
		loops, axis := n.Loops(), -1
		for _, a := range n.Axes {
			if sourceAxis(n.Args[0], a) >= 0 && sourceAxis(n.Args[1], a) >= 0 && (axis < 0 || loops[a] > loops[axis]) {
				axis = a
			}
		}
		if axis < 0 {
			return f.Add(n)
		}
		length := num.RoundUp(loops[axis], min(num.CeilPow2(loops[axis]), tile.VectorBytes/n.Args[0].Type.Size()))
		var copies [2]bool
		for side, o := range s.Operands {
			copies[side] = o.VectorBytes < leastBytes || o.Fastest != axis && slices.Contains(n.Axes, o.Fastest) || o.Fastest == axis && length > loops[axis]
			if copies[side] && o.Reads < leastReads {
				return f.Add(n)
			}
		}
		if lines := num.RoundUp(length, lineBytes/n.Args[0].Type.Size()); copies[0] && copies[1] && 8*lines <= 9*length {
			length = lines
		}
		for side, x := range n.Args {
			if copies[side] {
				n.Args[side] = staged(f, x, axis, length)
			} else {
				n.Args[side] = lengthened(f, x, axis, length)
			}
		}
		return f.Add(n)
	})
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
	if found < 0 || len(others) != 1 || source.Dims[found] != x.Dims[axis] || x.Dims[axis] == 1 || x.Valid.Uses(v) {
		return -1
	}
	return found
}

// lengthened pads an axis with zeros.
func lengthened(f *ir.Func, x *ir.Node, axis, length int) *ir.Node {
	dims := slices.Replace(slices.Clone(x.Dims), axis, axis+1, length)
	return f.View(x, dims, ir.Coords(dims))
}

// staged returns x with one axis padded, read from a copy of its source in which that axis is the fastest.
func staged(f *ir.Func, x *ir.Node, axis, length int) *ir.Node {
	source, at := behind(x)
	fast, dims := sourceAxis(x, axis), slices.Replace(slices.Clone(x.Dims), axis, axis+1, length)
	stage := f.Apply(ir.OpMaterialise, lengthened(f, source, fast, length))
	stage.Axes, stage.Name = []int{fast}, source.Name
	view := f.View(stage, dims, slices.Replace(slices.Clone(at), fast, fast+1, ir.Coords(dims)[axis]))
	if view.Valid, view.Value = x.Valid, x.Value; x.Op == ir.OpView {
		view.Args = append(view.Args, x.Args[1:]...)
	}
	return view
}
