// Package locality works out which axes of a value are close together in memory, so that threads
// can follow them and the workspace can keep them so.
package locality

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Source describes the largest tensor that a value is computed from, at its typical size.
type Source struct {
	Strides  []int // of one step along each of the value's axes; 0 where it does not move
	Elements int
}

// Table holds the source of each node.
type Table map[*ir.Node]Source

// Of returns the table for a function.
func Of(f *ir.Func) Table {
	t := make(Table, len(f.Nodes))
	for _, n := range f.Nodes {
		t[n] = t.source(n)
	}
	return t
}

// Order sorts some axes of a node from slowest to fastest.
func (t Table) Order(n *ir.Node, axes []int) []int {
	return num.Pick(axes, tensor.Order(num.Pick(t[n].Strides, axes)))
}

// FastestAxis returns the last of all a node's axes in their [Table.Order]. The node must have one.
func (t Table) FastestAxis(n *ir.Node) int {
	order := t.Order(n, num.Range(0, len(n.Dims)))
	return order[len(order)-1]
}

// Step returns the least stride among some axes of a node, or 0 if none moves.
func (t Table) Step(n *ir.Node, axes []int) int {
	if order := t.Order(n, axes); len(order) > 0 {
		return t[n].Strides[order[len(order)-1]]
	}
	return 0
}

// Faster reports whether the axes a hold a strictly smaller stride than the axes b.
func (t Table) Faster(n *ir.Node, a, b []int) bool {
	return num.CompareStrides(t.Step(n, a), t.Step(n, b)) < 0
}

func (t Table) source(n *ir.Node) Source {
	switch n.Op {
	case ir.OpLoad, ir.OpStore:
		return Source{steps(n.Dims, []index.Expr{n.Address(ir.Coords(n.Dims))}, []int{1}), n.Elements().Typical()}
	case ir.OpView:
		from := t[n.Args[0]]
		return Source{steps(n.Dims, n.Map, from.Strides), from.Elements}
	case ir.OpReduce, ir.OpContract:
		return t.reduced(n)
	case ir.OpScores, ir.OpScoreMatMul, ir.OpAttention, ir.OpRowMax, ir.OpRowSum, ir.OpScoreSum,
		ir.OpSort, ir.OpMerge, ir.OpDeltaRule, ir.OpChunkedDeltaRule, ir.OpUnitLowerInverse,
		ir.OpFinalState, ir.OpCheckpoints:
		return Source{steps(n.Dims, ir.Coords(n.Dims), packed(n.Dims)), n.Elements().Typical()}
	case ir.OpMaterialise:
		if len(n.Axes) == 0 {
			return Source{steps(n.Dims, ir.Coords(n.Dims), packed(n.Dims)), n.Elements().Typical()}
		}
		others := slices.Delete(num.Range(0, len(n.Dims)), n.Axes[0], n.Axes[0]+1)
		return Source{
			steps(n.Dims, ir.Coords(n.Dims), packed(n.Dims, append(t.Order(n.Args[0], others), n.Axes[0])...)),
			n.Elements().Typical(),
		}
	}
	best := Source{Strides: make([]int, len(n.Dims))}
	for _, a := range n.Args {
		if t[a].Elements > best.Elements {
			best = t[a]
		}
	}
	return best
}

// reduced orders a result like the first argument, with any axes that only the second has innermost.
func (t Table) reduced(n *ir.Node) Source {
	a, b, kept, loops := n.Args[0], n.Args[n.Op.Arity()-1], n.Kept(), n.Loops()
	own := slices.DeleteFunc(slices.Clone(kept), func(axis int) bool { return a.Dims[axis] != loops[axis] })
	other := slices.DeleteFunc(slices.Clone(kept), func(axis int) bool { return a.Dims[axis] == loops[axis] })
	strides := packed(loops, slices.Concat(n.Axes, t.Order(a, own), t.Order(b, other))...)
	at := ir.Reshaped(ir.Coords(n.Dims), n.Dims, num.Pick(loops, kept))
	elements := n.Elements().Typical()
	for _, axis := range kept { // what is reduced from a broadcast repeats too, and has no order along that axis
		if n.Op == ir.OpReduce && t[a].Strides[axis] == 0 {
			elements = max(elements/max(loops[axis].Typical(), 1), 1)
		}
	}
	return Source{steps(n.Dims, at, num.Pick(strides, kept)), elements}
}

func steps(dims []index.Dim, at []index.Expr, strides []int) []int {
	address, out := index.Dot(at, strides), make([]int, len(dims))
	for axis, v := range ir.Coords(dims) {
		out[axis] = Stride(address, v)
	}
	return out
}

// Stride measures how far an address moves when a variable goes from 0 to 1.
func Stride(address, moved index.Expr) int {
	at := func(value int) int {
		return address.Eval(func(v index.Expr) int {
			if v == moved {
				return value
			}
			return 0
		})
	}
	return num.Abs(at(1) - at(0))
}

func packed(dims []index.Dim, order ...int) []int {
	return tensor.Packed(index.Typicals(dims), order...)
}
