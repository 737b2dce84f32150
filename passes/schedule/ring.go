package schedule

import (
	"cmp"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
)

// ring carries tiles of an operand from global memory, through its prologue, into stages in shared memory.
type ring struct {
	*generator
	value *ir.Node
	in    space
	name  string
	kind  tensor.Type // in shared memory

	fast, width int  // the contiguous axis in global memory, and the vector along it
	lines       int  // the contiguous axis in shared memory
	async       bool // whether it bypasses registers

	layout layout.Layout // in which threads fetch a stage
	place  layout.Shared
	memory *kernel.Memory
	stages int

	boxes   *boxes // if one thread copies whole stages
	signals *kernel.Memory
	members int // of a cluster, if they all need the same tiles
}

// locator returns the operand's coordinate for each place in a tile.
type locator func(layout.Point) ([]index.Expr, index.Guard)

// newRing takes tiles that span the first two groups of a space. The atom sums along the one numbered depth.
func (g *generator) newRing(name string, x *ir.Node, kind tensor.Type, in space, atom *target.Atom, depth int) *ring {
	r := &ring{generator: g, value: x, in: in, name: name, kind: kind, fast: 1}
	if g.near.Faster(x, in.groups[0], in.groups[1]) {
		r.fast = 0
	}
	var root *term
	probe := g.probe(in, func(s *sweep, at []index.Expr, guard index.Guard) { root = s.bind(x, at, guard) })
	r.width = probe.width(r.fast)

	const leastAsyncBytes = 4
	r.async = g.Chip.AsyncCopy && root.plain() != nil && x.Type == kind && r.width*kind.Size() >= leastAsyncBytes &&
		(kind.Size() > 1 || r.fast == depth) && // no instruction transposes bytes
		(atom.Name != "" || r.fast != depth) // multiply-adds want neighbours across K
	switch {
	case r.async, g.Chip.WaveSize == 1 && name == "a", g.Chip.LdMatrix && kind.Size() == 2, atom.Name != "" && atom.A.Regs() == 1:
		r.lines = r.fast // fragments can be read either way
	case atom.Name != "":
		r.lines = depth
	default:
		r.lines = 1 - depth
	}
	return r
}

// allocate lays out the stages for the given ways of reading them.
func (r *ring) allocate(shape layout.Coord, stages int, reads ...layout.Access) {
	size, threads := r.kind.Size(), r.Kernel.Threads
	r.width = min(r.width, shape[r.fast], tile.VectorBytes)
	if !r.async && threads > 1 { // every thread takes a share of the conversions
		r.width = min(r.width, max(shape[0]*shape[1]/threads, tile.VectorBytes/size))
	}
	patch := layout.Coord{1, 1}
	patch[r.fast] = r.width
	if r.lines != r.fast { // a thread turns its patch over in registers
		patch[r.lines] = min(max(shape[0]*shape[1]/threads/r.width, 1), tile.VectorBytes/size, shape[r.lines])
	}
	r.layout = r.blocked(shape, patch, r.fast, threads)
	if r.lines != r.fast && threads > 1 {
		r.layout = interleaved(r.layout, r.lines, tile.VectorBytes/size)
	}
	start := r.Kernel.SharedBytes
	if r.grouped {
		const patternBytes = 1024
		r.place, start = layout.TMASwizzle(shape, r.lines, size), num.RoundUp(start, patternBytes)
		if r.Chip.TMA && !r.piecemeal {
			r.boxes = r.findBoxes()
		}
	} else {
		if r.value != nil { // else it is never fetched
			reads = append(reads, tile.BankPattern(r.layout, r.lines, size))
		}
		r.place = layout.Swizzle(shape, r.lines, size, r.Chip.Banks, reads...)
	}
	r.stages, r.memory = stages, r.Shared(r.name, r.kind, stages*shape[0]*shape[1], start)
}

// interleaved renumbers threads so that, after four that read neighbouring vectors, come those that complete a unit of the stage's lines.
// Else their writes could reach only some of the banks.
func interleaved(l layout.Layout, lines, unit int) layout.Layout {
	all := slices.Concat(l.Lane, l.Wave)
	completes := func(c layout.Coord) bool { return c[lines] > 0 && c[lines] < unit }
	slices.SortStableFunc(all[2:], func(a, b layout.Coord) int { return cmp.Compare(num.Bit(completes(b)), num.Bit(completes(a))) })
	l.Lane, l.Wave = all[:len(l.Lane):len(l.Lane)], all[len(l.Lane):]
	return l
}

// rings are those that are filled in step.
type rings []*ring

// open readies allocated rings for their first fetch. A barrier must come before the first await.
func (all rings) open() {
	for _, r := range all {
		if r.boxes != nil {
			r.signals = r.MBarriers(r.name, r.stages, 1)
		}
	}
}

// counted reports whether any ring is filled by copies that each thread commits and waits for.
func (all rings) counted() bool {
	return slices.ContainsFunc(all, func(r *ring) bool { return r.async && r.boxes == nil })
}

func (all rings) commit() {
	if all.counted() {
		all[0].Emit(&kernel.AsyncCommit{})
	}
}

// gather waits for all of a thread's copies but those of some steps, and then for the workgroup.
func (all rings) gather(pending int) {
	if all.counted() {
		all[0].Emit(&kernel.AsyncWait{Pending: pending})
	}
	if all[0].grouped && slices.ContainsFunc(all, func(r *ring) bool { return r.boxes == nil }) {
		all[0].Emit(&kernel.ProxyFence{})
	}
	all[0].Barrier()
}

// await waits for a step's bulk copies, if the ring has those.
func (r *ring) await(step index.Expr) {
	if r.boxes != nil {
		r.Emit(&kernel.MBarrierWait{MBarrier: r.signal(step), Phase: step.Div(r.stages).Mod(2)})
	}
}

func (r *ring) signal(step index.Expr) kernel.Ref {
	return kernel.Ref{Mem: r.signals, Index: step.Mod(r.stages)}
}

// factor is fragment for a group of waves.
func (r *ring) factor(depth int, step index.Expr, corner layout.Point) tile.WGMMASource {
	return tile.WGMMASource{Mem: r.memory, Base: step.Mod(r.stages).Mul(r.memory.Len / r.stages), Layout: r.place, Corner: corner, KAxis: depth}
}

// stage returns the access to a place in a step's stage.
func (r *ring) stage(vars, place layout.Point, step index.Expr) tile.Access {
	return tile.Access{Vars: vars, Mem: r.memory, Offset: step.Mod(r.stages).Mul(r.memory.Len / r.stages).Add(r.place.Offset(place))}
}

// fetch starts to load a step's tile. The function that it returns completes the stage.
func (r *ring) fetch(step index.Expr, locate locator) (complete func()) {
	if r.boxes != nil {
		r.copyBoxes(step, locate)
		return func() {}
	}
	s := r.newSweep(r.place.Shape)
	at, guard := locate(s.vars)
	root, stage := s.bind(r.value, at, guard), r.stage(s.vars, s.vars, step)
	plain := root.plain()
	if r.async {
		r.CopyAsync(r.layout, r.width, stage, plain.access)
		return func() {}
	}
	s.load(r.layout, plain != nil)
	return func() {
		if plain != nil && plain.node.Type == r.kind && plain.tile.Layout.Regs() == r.layout.Regs() {
			r.Store(plain.tile, stage)
			return
		}
		along, _ := r.layout.Along(r.lines)
		r.Store(s.operand(r.name+"_stage", root, r.kind, along), stage)
	}
}

// operand returns a loaded term as a tile of a matrix instruction's type, with zeros outside its guard.
func (s *sweep) operand(name string, root *term, kind tensor.Type, l layout.Layout) tile.Tile {
	return s.Map(name, kind, l, func(at tile.Element) *kernel.Value {
		if plain := root.plain(); plain != nil {
			return s.Cast(s.element(at).value(plain), kind)
		}
		return s.Cast(s.element(at).guarded(root, 0), kind)
	})
}

// fragment reads one side of a product from a step's stage, starting at a place. The product sums along the stage's axis depth.
func (r *ring) fragment(p tile.TiledMMA, side, depth int, step index.Expr, corner layout.Point) tile.Tile {
	vars := tile.Vars(p.Operands[side].Shape())
	place := layout.Point{corner[0].Add(vars[1-depth]), corner[1].Add(vars[depth])}
	return r.LoadFragment(r.name+"_fragment", p, side, r.lines^depth^1, r.stage(vars, place, step))
}

// reads describes how fragment meets the banks.
func (r *ring) reads(p tile.TiledMMA, side, depth int) layout.Access {
	a := p.ReadPattern(side, r.lines^depth^1)
	if depth == 0 {
		a.Lane = layout.Layout{Lane: a.Lane}.Transposed().Lane
	}
	return a
}
