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
		r := runs{Generator: g, merge: merge, row: numbers[emit.Rows], start: pairStart}
		p := r.inMemory()
		if threads > 1 {
			p, given = r.copyToShared(given, shape.Area()), g.Kernel.Thread.Mul(perThread.Area())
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

// runs is two neighbouring runs of a merge's argument, in memory.
type runs struct {
	*emit.Generator
	merge      *ir.Node
	row, start index.Expr
}

// key reads at an offset from the start, where a guard holds. Elsewhere, and beyond the row, there is padding.
func (r runs) key(offset index.Expr, guard index.Guard) *kernel.Value {
	load := r.merge.Args[0]
	length, position := index.Product(load.Dims[1:]), r.start.Add(offset)
	safe := r.NameIndex("position", position.Between(index.Zero, length.Plus(-1).Max(index.Zero)))
	at := append([]index.Expr{r.row}, index.Unflatten(safe, load.Dims[1:])...)
	read := tile.Read(kernel.Ref{Mem: r.Params[load.Buffer], Index: load.Address(at)})
	return r.Let("key", r.Where(guard.And(index.Below(position, length)), read, ir.LastKey))
}

func (r runs) inMemory() *pair {
	run := r.merge.Run
	return &pair{Generator: r.Generator, longest: run, key: func(second bool, i index.Expr) *kernel.Value {
		return r.key(i.Plus(num.Bit(second)*run), index.Below(i, run))
	}}
}

// copyToShared returns the parts of the runs that give so many keys, after some others. A key of padding lies before,
// between and after the parts, so that reading them needs no guard.
func (r runs) copyToShared(given index.Expr, count int) *pair {
	const paddings = 3
	taken := r.inMemory().searchTogether(given, count)
	fromFirst := r.within("from_first", taken[1].Sub(taken[0]), count)
	gap := r.within("gap", given.Sub(taken[0]).Plus(r.merge.Run).Sub(taken[1]), 2*r.merge.Run)
	shared := r.Shared("keys", tensor.I64, padded(r.Chip, index.Const(count+paddings)).Int(), r.Kernel.SharedBytes)
	slot := func(i index.Expr) kernel.Ref { return kernel.Ref{Mem: shared, Index: padded(r.Chip, i)} }
	r.Unrolled("i", count/r.Kernel.Threads, func(round index.Expr) {
		i := round.Mul(r.Kernel.Threads).Add(r.Kernel.Thread)
		isSecond := r.IndexOf("is_second", r.Cast(r.Predicate(index.AtMost(fromFirst, i)), tensor.I32), 0, 1)
		skipped := r.IndexOf("skipped", r.Where(index.AtMost(fromFirst, i), r.Index(gap), 0), 0, 2*r.merge.Run)
		r.Assign(slot(i.Add(isSecond).Plus(1)), r.key(taken[0].Add(i, skipped), nil))
	})
	ends := [2]index.Expr{fromFirst.Plus(1), index.Const(count + paddings - 1)}
	r.If(index.Below(r.Kernel.Thread, 1), func() {
		for _, i := range []index.Expr{index.Zero, ends[0], ends[1]} {
			r.Assign(slot(i), tile.Const(tensor.I64, ir.LastKey))
		}
	})
	r.Barrier()
	return &pair{Generator: r.Generator, longest: count, key: func(second bool, i index.Expr) *kernel.Value {
		position := i.Plus(1).Min(ends[0])
		if second {
			position = ends[0].Add(i).Plus(1).Min(ends[1])
		}
		return r.Let("key", tile.Read(slot(r.within("position", position, ends[1].Int()))))
	}}
}

// within names an index that the algorithm keeps between 0 and a limit.
func (r runs) within(stem string, e index.Expr, most int) index.Expr {
	return r.IndexOf(stem, r.Index(e), 0, most)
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
			before := given.Plus(end * span)
			isPossible := index.AtMost(trial, before.Min(index.Const(p.longest)))
			p.Assign(kernel.Ref{Mem: holds.Regs, Index: index.Const(end)},
				p.Cast(p.Where(isPossible, p.takesAtLeast(trial, before), 0), tensor.I32))
		}
		counts := p.Reduce("count", holds, ir.OpAdd)
		for end := range taken {
			count := p.IndexOf("count", tile.Read(kernel.Ref{Mem: counts.Regs, Index: index.Const(end)}), 0, reach/step)
			taken[end] = taken[end].Add(count.Mul(step))
		}
	}
	return taken
}

// takesAtLeast returns whether some number of so many least keys, or more, are in the first run. The number must be
// neither more than those, nor than a run holds.
func (p *pair) takesAtLeast(trial, given index.Expr) *kernel.Value {
	return tile.Apply(ir.OpLe, tensor.Bool, p.key(false, trial.Plus(-1)), p.key(true, given.Sub(trial)))
}

// takeWhere sets the count of keys from the first run, if a condition holds.
func (p *pair) takeWhere(holds *kernel.Value, count index.Expr) {
	p.Assign(p.taken, tile.Apply(ir.OpSelect, tensor.I32, holds, p.Index(count), tile.Read(p.taken)))
}

// bisect finds how many of so many least keys are in the first run.
func (p *pair) bisect(given index.Expr) {
	p.Comment("Find where the merge path crosses this thread's diagonal.")
	p.taken = kernel.Ref{Mem: p.Fill("taken", tensor.I32, layout.Layout{}, 0).Regs, Index: index.Zero}
	most := given.Min(index.Const(p.longest))
	for step := p.longest; step > 0; step /= 2 {
		trial := p.NameIndex("trial", p.IndexOf("taken", tile.Read(p.taken), 0, p.longest).Plus(step).Min(most))
		p.takeWhere(p.takesAtLeast(trial, given), trial)
	}
}

// next returns the key that follows so many others.
func (p *pair) next(given index.Expr) *kernel.Value {
	taken := p.IndexOf("taken", tile.Read(p.taken), 0, 2*p.longest)
	x, y := p.key(false, taken), p.key(true, given.Sub(taken))
	inOrder := p.Let("in_order", tile.Apply(ir.OpLe, tensor.Bool, x, y))
	p.takeWhere(inOrder, taken.Plus(1))
	return tile.Apply(ir.OpSelect, tensor.I64, inOrder, x, y)
}
