// Package emit holds what the kernel families share: a kernel's parameters, its iteration space, and the evaluation of
// fused prologues and epilogues over a tile.
package emit

import (
	"cmp"
	"maps"
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/ident"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// Generator builds the kernel for one fused function.
type Generator struct {
	*tile.Builder
	Nodes []*ir.Node
	// Anchors are the reductions, GEMMs or attention nodes, which decide how the work is spread over threads.
	Anchors  []*ir.Node
	Stores   []*ir.Node
	Params   map[*ir.Buffer]*kernel.Memory
	Choices  *tunable.Choices
	Locality locality.Table
	// WaveRegisters is what an AMD heuristic may plan with: [target.WaveRegisters], less [ir.Func.ReservedRegisters].
	WaveRegisters int
	// Results holds the register tile of each anchor that has been computed, from which an [Evaluator] reads it.
	Results map[*ir.Node]tile.Tile
	// FixedThreads, unless it is 0, is the size that the workgroup must have, because other functions share the kernel.
	// GEMMs choose their own in any case.
	FixedThreads int
	// HasShare says that the chip is a share of the compute units, beside other persistent subkernels.
	HasShare bool
	// Prologue, unless it is nil, emits the code that leaves a GEMV's A in shared memory.
	Prologue func()

	precisions map[*ir.Node]precision
}

// NewGenerator gives a kernel a parameter for each of a function's buffers, those that it loads first. Some buffers
// may have their place in shared memory instead.
func NewGenerator(b *tile.Builder, f *ir.Func, inShared map[*ir.Buffer]*kernel.Memory) *Generator {
	g := &Generator{
		Builder: b, Nodes: f.Nodes, Choices: f.Choices, Locality: locality.Of(f),
		Params: map[*ir.Buffer]*kernel.Memory{}, Results: map[*ir.Node]tile.Tile{},
		WaveRegisters: target.WaveRegisters - f.ReservedRegisters, precisions: map[*ir.Node]precision{},
	}
	maps.Copy(g.Params, inShared)
	var loads []*ir.Node
	for _, n := range f.Nodes {
		switch n.Op {
		case ir.OpReduce, ir.OpContract, ir.OpSort, ir.OpMerge, ir.OpDeltaRule, ir.OpChunkedDeltaRule,
			ir.OpUnitLowerInverse, ir.OpScoreMatMul, ir.OpAttention, ir.OpScoreSum:
			g.Anchors = append(g.Anchors, n)
		case ir.OpStore:
			g.Stores = append(g.Stores, n)
		case ir.OpLoad:
			loads = append(loads, n)
		}
	}
	for _, n := range slices.Concat(loads, g.Stores) {
		if g.Params[n.Buffer] != nil {
			continue
		}
		paramType := n.Type
		if n.Buffer.Role == ir.Scalar {
			paramType = paramType.Carrier()
		}
		g.Origin = n.Origin
		written := slices.ContainsFunc(g.Stores, func(store *ir.Node) bool { return store.Buffer == n.Buffer })
		g.Params[n.Buffer] = g.Param(BufferName(n.Buffer), n.Buffer, paramType, written)
	}
	return g
}

// BufferName returns the identifier from which a buffer's variables are named.
func BufferName(b *ir.Buffer) string { return ident.Stem(b.Name, b.Role.String()) }

// ReductionName returns the identifier from which a reduction's accumulators are named.
func ReductionName(n *ir.Node) string { return ident.Stem(n.Name, n.Combine.String()) }

// TableEntry returns what an index table holds at a row-major position. A position outside the table is clamped.
func (g *Generator) TableEntry(table *ir.Node, position index.Expr) index.Expr {
	if table.Op == ir.OpConst {
		return index.Const(int(table.Value))
	}
	if table.Buffer.Role == ir.Scalar {
		return g.Params[table.Buffer].Index()
	}
	at := index.Unflatten(position.Between(index.Zero, table.Elements().Plus(-1).Max(index.Zero)), table.Dims)
	return index.Lookup(g.Params[table.Buffer].Name, table.Address(at))
}

// Follow is [ir.Node.Follow], with lookups in the node's index tables turned into reads of the kernel's parameters.
func (g *Generator) Follow(n *ir.Node, at []index.Expr) ([]index.Expr, index.Guard) {
	source, valid := n.Follow(at)
	if !n.HasTables() {
		return source, valid
	}
	lookup := func(name string, position index.Expr) index.Expr {
		if table := n.Table(name); table != nil {
			return g.TableEntry(table, position)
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

// ThreadsFor returns the size of a workgroup that has so many items of parallel work.
func (g *Generator) ThreadsFor(items int) int {
	return cmp.Or(g.FixedThreads, num.Clamp(num.CeilPow2(items), g.Chip.WaveSize, g.Chip.MaxThreads))
}

// Blocked is [layout.Blocked] for a workgroup of so many threads.
func (g *Generator) Blocked(shape, perThread layout.Coord, fastAxis, threads int) layout.Layout {
	return layout.Blocked(shape, perThread, fastAxis, g.Chip.WaveSize, threads/g.Chip.WaveSize)
}

// LoopOverK runs body for each fragment of a tiled MMA along a K of some length.
func (g *Generator) LoopOverK(mma tile.TiledMMA, length int, body func(fragment index.Expr)) {
	count := num.CeilDiv(length, mma.K)
	// If deep fragments of FMAs were unrolled, the compiler would load them all first, and spill.
	if mma.Atom.IsFMA() && (mma.K > 1 || g.Chip.IsCPU()) {
		g.Loop("k_block", count, body)
	} else {
		g.Unrolled("k_block", count, body)
	}
}

// StorePartialReduction finishes one workgroup's share of a split reduction. It reduces each row of the accumulators
// across the threads, and stores the results as the split with a number. The coordinate is one of the value that is
// being reduced, before it was split.
func (ev *Evaluator) StorePartialReduction(
	store *ir.Node, accumulators tile.Tile, split index.Expr, at []index.Expr, guard index.Guard,
) {
	reduction := store.Args[0]
	splitView := reduction.Args[0]
	point := []index.Expr{split}
	for axis, e := range at {
		if !slices.Contains(splitView.Axes, axis) {
			point = append(point, e)
		}
	}
	point = append(point, index.Const(0))
	ev.g.Origin = reduction.Origin
	ev.g.Results[reduction] = ev.g.Reduce(ReductionName(reduction), accumulators, reduction.Combine)
	ev.Store(accumulators.Layout.Collapse(Columns), []*ir.Node{store}, reduction.Result(point), guard)
}
