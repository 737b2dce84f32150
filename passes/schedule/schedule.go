// Package schedule turns each fused function into a kernel.
//
// There is one short tile program for each family: map, reduce, contract, and the chain of two products that is attention. Heuristics choose
// their sizes from the shapes, the strides and what the chip can do.
package schedule

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/ident"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
)

// Kernels returns a kernel for each function of a fused module.
func Kernels(m *ir.Module, chip *target.Chip) []*kernel.Kernel {
	kernels := make([]*kernel.Kernel, len(m.Funcs))
	for i, f := range m.Funcs {
		g := newGenerator(f, fmt.Sprintf("%s_kernel%d", ident.Stem(f.Name, "graph"), i), chip)
		switch {
		case len(g.anchors) == 0:
			g.mapKernel()
		case g.anchors[0].Op == ir.OpInvert:
			g.invertKernel()
		case g.anchors[0].Op == ir.OpScoreSum:
			g.scoreSumKernel()
		case g.anchors[0].Op.ConsumesScores():
			g.chainKernel()
		case g.anchors[0].Op == ir.OpReduce:
			g.reduceKernel()
		default:
			g.contractKernel()
		}
		kernels[i] = g.Kernel
	}
	return kernels
}

// generator holds what every family needs to know about a function.
type generator struct {
	*tile.Builder
	nodes     []*ir.Node
	anchors   []*ir.Node // reductions, or contractions that share an operand
	stores    []*ir.Node
	params    map[*ir.Buffer]*kernel.Memory
	choices   *tunable.Choices
	near      locality.Table
	piecemeal bool                   // whether to do without bulk copies
	grouped   bool                   // whether groups of waves multiply, straight from shared memory
	results   map[*ir.Node]tile.Tile // of the anchors that have been computed
}

func newGenerator(f *ir.Func, name string, chip *target.Chip) *generator {
	g := &generator{
		Builder: tile.New(chip, name), nodes: f.Nodes, choices: f.Choices, near: locality.Of(f),
		params: map[*ir.Buffer]*kernel.Memory{}, results: map[*ir.Node]tile.Tile{},
	}
	var loads []*ir.Node
	for _, n := range f.Nodes {
		switch n.Op {
		case ir.OpReduce, ir.OpContract, ir.OpInvert, ir.OpScoreMatMul, ir.OpAttention, ir.OpScoreSum:
			g.anchors = append(g.anchors, n)
		case ir.OpStore:
			g.stores = append(g.stores, n)
		case ir.OpLoad:
			loads = append(loads, n)
		}
	}
	for _, n := range slices.Concat(loads, g.stores) {
		if g.params[n.Buffer] == nil {
			kind := n.Type
			if g.Origin = n.Origin; n.Buffer.Role == ir.Scalar {
				kind = kind.Carrier()
			}
			g.params[n.Buffer] = g.Param(bufferStem(n.Buffer), n.Buffer, kind, n.Op == ir.OpStore)
		}
	}
	return g
}

func bufferStem(b *ir.Buffer) string { return ident.Stem(b.Name, b.Role.String()) }

// entry returns what a table holds at a row-major position, or at the nearest that it has.
func (g *generator) entry(table *ir.Node, position index.Expr) index.Expr {
	if table.Op == ir.OpConst {
		return index.Const(int(table.Value))
	}
	if table.Buffer.Role == ir.Scalar {
		return g.params[table.Buffer].Index()
	}
	at := index.Unflatten(position.Clamp(0, table.Elements()-1), table.Dims)
	return index.Lookup(g.params[table.Buffer].Name, table.Address(at))
}

// follow is ir.Node.Follow with the node's tables replaced by the kernel's parameters.
func (g *generator) follow(n *ir.Node, at []index.Expr) ([]index.Expr, index.Guard) {
	source, valid := n.Follow(at)
	if len(n.Args) < 2 {
		return source, valid
	}
	lookup := func(name string, position index.Expr) index.Expr {
		if table := n.Table(name); table != nil {
			return g.entry(table, position)
		}
		return index.Lookup(name, position)
	}
	for axis, e := range source {
		source[axis] = e.Resolve(lookup)
	}
	var guard index.Guard
	for _, b := range valid {
		guard = guard.And(index.Below(b.Expr.Resolve(lookup), b.Size))
	}
	return source, guard
}

// space is a loop nest whose axes are gathered into groups, each flattened from slowest to fastest.
type space struct {
	dims   []int
	groups [][]int
}

func (s space) size(group int) int { return num.Product(num.Pick(s.dims, s.groups[group])) }

// point maps a position in each group to a coordinate, with the guard that all lie in range. Axes in
// no group are 0.
func (s space) point(flat ...index.Expr) (at []index.Expr, guard index.Guard) {
	at = slices.Repeat([]index.Expr{index.Const(0)}, len(s.dims))
	for group, position := range flat {
		axes := s.groups[group]
		for i, e := range index.Unflatten(position, num.Pick(s.dims, axes)) {
			at[axes[i]] = e
		}
		guard = guard.And(index.Below(position, s.size(group)))
	}
	return at, guard
}

// tiles returns how many tiles cover the first two groups.
func (s space) tiles(shape layout.Coord) []int {
	return []int{num.CeilDiv(s.size(0), shape[0]), num.CeilDiv(s.size(1), shape[1])}
}

// within returns the coordinates of the tile with the given number in each group. Tiles span the first two.
func (s space) within(vars layout.Point, shape layout.Coord, number ...index.Expr) ([]index.Expr, index.Guard) {
	flat := slices.Clone(number)
	for axis, v := range vars {
		flat[axis] = number[axis].Mul(shape[axis]).Add(v)
	}
	return s.point(flat...)
}

// threadsFor returns the size of a workgroup that has the given amount of parallel work.
func (g *generator) threadsFor(work int) int {
	return num.Clamp(num.CeilPow2(work), g.Chip.WaveSize, g.Chip.MaxThreads)
}

func (g *generator) blocked(shape, patch layout.Coord, fast, threads int) layout.Layout {
	return layout.Blocked(shape, patch, fast, g.Chip.WaveSize, threads/g.Chip.WaveSize)
}
