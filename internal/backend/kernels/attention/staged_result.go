package attention

import (
	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
)

// stagedResult is a result's tile in shared memory. The accumulators' layout would write only part of a sector of
// memory with each instruction, and from here it leaves in whole vectors.
type stagedResult struct {
	g       *emit.Generator
	memory  *kernel.Memory
	swizzle layout.Shared
	read    layout.Layout
}

// newStaging reuses the mainloop's shared memory. It returns nil unless that has room, and one store writes vectors of
// 16-bit elements along the channels.
func (f *flash) newStaging(p *pvGEMM, stores []*ir.Node) *stagedResult {
	const size, vector = 2, tile.VectorBytes / 2
	g, shape := f.g, p.accumulators.Layout.Shape()
	if len(stores) > 1 || stores[0].Type.Size() != size || shape.Area()*size > g.Kernel.SharedBytes ||
		g.Kernel.WarpGroups > 0 || f.scores.atom.IsFMA() || shape.Area() < vector*g.Kernel.Threads {
		return nil
	}
	probe := g.NewEvaluator(shape)
	at, guard := f.resultPoint(p, probe.Vars)
	if probe.StoreAccess(stores[0], at, guard).Width(columns) < vector {
		return nil
	}
	s := &stagedResult{g: g, read: g.Blocked(shape, layout.Coord{1, vector}, columns, g.Kernel.Threads)}
	s.swizzle = layout.Swizzle(shape, columns, size, g.Chip.Banks,
		tile.BankPattern(p.accumulators.Layout, columns, size), tile.BankPattern(s.read, columns, size))
	g.Barrier()
	s.memory = g.Shared("results", stores[0].Type, shape.Area(), 0)
	return s
}

func (s *stagedResult) at(vars, place layout.Point) tile.Access {
	return tile.Access{Vars: vars, Mem: s.memory, Offset: s.swizzle.Offset(place)}
}

func (s *stagedResult) store(store *ir.Node, locate pipeline.Locator) {
	g := s.g
	g.Barrier()
	ev := g.NewEvaluator(s.swizzle.Shape)
	at, guard := locate(ev.Vars)
	g.Store(g.Load("results", s.read, s.at(ev.Vars, ev.Vars)), ev.StoreAccess(store, at, guard))
}
