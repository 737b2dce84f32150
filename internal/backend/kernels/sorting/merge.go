package sorting

import (
	"fmt"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// pair is two sorted runs, and how far one thread has got in merging them.
type pair struct {
	*emit.Generator
	// key reads from the first run or the second. Beyond its end there is padding.
	key     func(second bool, i index.Expr) *kernel.Value
	longest int // that a run may be, which is a power of two
	// taken is the register that counts the keys which have come from the first run.
	taken kernel.Ref
}

// EmitMerge emits the kernel for an [ir.OpMerge]. Each thread gives a few neighbouring keys of the result. It finds by
// bisection how many of those before them come from each run, and goes on from there (Green, McColl and Bader, "GPU
// Merge Path", 2012). On a GPU it does so in shared memory, to which the workgroup has copied its parts of the runs.
func EmitMerge(g *emit.Generator) {
	const gpuKeysPerThread = 8
	merge := g.Anchors[0]
	out := emit.Space{Dims: merge.Dims, Modes: [][]int{{0}, num.Range(1, len(merge.Dims))}}
	perThread := layout.Coord{1, gpuKeysPerThread}
	if g.Chip.IsCPU() {
		perThread[emit.Columns] = cpuSpan
	}
	threads := g.Chip.MaxThreads
	shape := layout.Coord{1, perThread.Area() * threads}
	tiles := out.Tiles(shape)
	g.Kernel.Summary = fmt.Sprintf("Merges runs of %d keys in pairs, in %v rows.", merge.Run, out.Size(emit.Rows))
	g.Grid(index.Product(tiles), threads, func(block index.Expr) {
		numbers, l := index.Unflatten(block, tiles), g.Blocked(shape, perThread, emit.Columns, threads)
		first := numbers[emit.Columns].Mul(shape.Area())
		given := g.NameIndex("given", first.Mod(2*merge.Run))
		g.Origin = merge.Origin
		pairStart := g.NameIndex("pair_start", first.Div(2*merge.Run).Mul(2*merge.Run))
		p := pairInMemory(g, merge, numbers[emit.Rows], pairStart)
		if threads > 1 {
			p, given = p.copyToShared(given, shape.Area()), g.Kernel.Thread.Mul(perThread.Area())
		}
		p.bisect(given)
		g.Results[merge] = g.Map("merged", tensor.I64, l, func(e tile.Element) *kernel.Value {
			return p.next(given.Add(e.Point[emit.Columns].Mod(perThread.Area())))
		})
		ev := g.NewEvaluator(shape)
		at, guard := out.TilePoint(ev.Vars, shape, numbers...)
		ev.Store(l, g.Stores, at, guard)
	})
}

// pairInMemory returns the two runs of a merge's argument that start at a position of a row.
func pairInMemory(g *emit.Generator, merge *ir.Node, row, start index.Expr) *pair {
	load := merge.Args[0]
	length := index.Product(load.Dims[1:])
	return &pair{Generator: g, longest: merge.Run, key: func(second bool, i index.Expr) *kernel.Value {
		position := start.Add(i).Plus(num.Bit(second) * merge.Run)
		safe := g.NameIndex("position", position.Between(index.Zero, length.Plus(-1).Max(index.Zero)))
		at := append([]index.Expr{row}, index.Unflatten(safe, load.Dims[1:])...)
		read := tile.Read(kernel.Ref{Mem: g.Params[load.Buffer], Index: load.Address(at)})
		return g.Let("key", g.Where(index.Below(i, merge.Run).And(index.Below(position, length)), read, ir.LastKey))
	}}
}

// copyToShared returns the parts of the runs that give so many keys, after some others.
func (p *pair) copyToShared(given index.Expr, count int) *pair {
	taken := p.searchTogether(given, count)
	fromFirst := p.NameIndex("from_first", taken[1].Sub(taken[0]).Clamp(0, count))
	starts := [2]index.Expr{taken[0], given.Sub(taken[0])}
	lengths := [2]index.Expr{fromFirst, index.Const(count).Sub(fromFirst)}
	shared := p.Shared("keys", tensor.I64, padded(p.Chip, index.Const(count)).Int(), p.Kernel.SharedBytes)
	place := func(i index.Expr) kernel.Ref { return kernel.Ref{Mem: shared, Index: padded(p.Chip, i)} }
	p.Unrolled("i", count/p.Kernel.Threads, func(round index.Expr) {
		i := round.Mul(p.Kernel.Threads).Add(p.Kernel.Thread)
		// Each run is read at its part's nearest end in place of anything beyond that, which costs no bandwidth.
		first := p.key(false, starts[0].Add(i.Min(fromFirst)))
		second := p.key(true, starts[1].Add(i.Sub(fromFirst).Max(index.Zero)))
		isInFirst := p.Predicate(index.AtMost(i.Plus(1), fromFirst))
		p.Assign(place(i), tile.Apply(ir.OpSelect, tensor.I64, isInFirst, first, second))
	})
	p.Barrier()
	return &pair{Generator: p.Generator, longest: count, key: func(second bool, i index.Expr) *kernel.Value {
		position := p.NameIndex("position", i.Add(fromFirst.Mul(num.Bit(second))).Clamp(0, count-1))
		inRun := index.AtMost(i.Plus(1), lengths[num.Bit(second)])
		return p.Let("key", p.Where(inRun, tile.Read(place(position)), ir.LastKey))
	}}
}

// searchTogether is [pair.bisect] by the whole workgroup, for the two ends of a span. In each round, every thread
// tries another count.
func (p *pair) searchTogether(given index.Expr, span int) (taken [2]index.Expr) {
	p.Comment("Find where the merge path enters this workgroup's span, and where it leaves.")
	threads := p.Kernel.Threads
	l := p.Blocked(layout.Coord{len(taken), threads}, layout.Coord{len(taken), 1}, emit.Columns, threads)
	taken = [2]index.Expr{index.Zero, index.Zero}
	for reach := p.longest; reach > 1; reach = num.CeilDiv(reach, threads) {
		step, holds := num.CeilDiv(reach, threads), p.Declare("holds", tensor.I32, l)
		for end := range taken {
			trial := taken[end].Add(p.Kernel.Thread.Plus(1).Mul(step))
			p.Assign(kernel.Ref{Mem: holds.Regs, Index: index.Const(end)},
				p.Cast(p.takesAtLeast(trial, given.Plus(end*span)), tensor.I32))
		}
		counts := p.Reduce("count", holds, ir.OpAdd)
		for end := range taken {
			count := p.IndexOf("count", tile.Read(kernel.Ref{Mem: counts.Regs, Index: index.Const(end)}), 0, reach/step)
			taken[end] = taken[end].Add(count.Mul(step))
		}
	}
	return taken
}

// takesAtLeast returns whether some number of so many least keys, or more, are in the first run.
func (p *pair) takesAtLeast(trial, given index.Expr) *kernel.Value {
	inOrder := tile.Apply(ir.OpLe, tensor.Bool, p.key(false, trial.Plus(-1)), p.key(true, given.Sub(trial)))
	return p.Where(index.AtMost(trial, given.Min(index.Const(p.longest))), inOrder, 0)
}

func (p *pair) advance(where *kernel.Value, keys int) {
	further := tile.Apply(ir.OpAdd, tensor.I32, tile.Read(p.taken), tile.Const(tensor.I32, float64(keys)))
	p.Assign(p.taken, tile.Apply(ir.OpSelect, tensor.I32, where, further, tile.Read(p.taken)))
}

// bisect finds, bit by bit, how many of so many least keys are in the first run.
func (p *pair) bisect(given index.Expr) {
	p.Comment("Find where the merge path crosses this thread's diagonal.")
	p.taken = kernel.Ref{Mem: p.Fill("taken", tensor.I32, layout.Layout{}, 0).Regs, Index: index.Zero}
	for step := p.longest; step > 0; step /= 2 {
		p.advance(p.takesAtLeast(p.IndexOf("taken", tile.Read(p.taken), 0, p.longest).Plus(step), given), step)
	}
}

// next returns the key that follows so many others.
func (p *pair) next(given index.Expr) *kernel.Value {
	taken := p.IndexOf("taken", tile.Read(p.taken), 0, 2*p.longest)
	x, y := p.key(false, taken), p.key(true, given.Sub(taken))
	p.advance(tile.Apply(ir.OpLe, tensor.Bool, x, y), 1)
	return tile.Apply(ir.OpMin, tensor.I64, x, y)
}
