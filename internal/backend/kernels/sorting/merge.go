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

// pair is two neighbouring runs of a row in memory, and how far one thread has got in merging them.
type pair struct {
	*emit.Generator
	load       *ir.Node
	row, start index.Expr
	run        int
	// taken is the register that counts the keys which have come from the first run.
	taken kernel.Ref
}

// EmitMerge emits the kernel for an [ir.OpMerge]. Each thread gives a few neighbouring keys of the result. It finds by
// bisection how many of those before them come from each run, and goes on from there (Green, McColl and Bader, "GPU
// Merge Path", 2012).
func EmitMerge(g *emit.Generator) {
	const gpuKeysPerThread = 4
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
		first := numbers[emit.Columns].Mul(shape.Area()).Add(g.Kernel.Thread.Mul(perThread.Area()))
		given := g.NameIndex("given", first.Mod(2*merge.Run))
		g.Origin = merge.Origin
		p := pair{
			Generator: g, load: merge.Args[0], run: merge.Run, row: numbers[emit.Rows],
			start: g.NameIndex("pair_start", first.Div(2*merge.Run).Mul(2*merge.Run)),
			taken: kernel.Ref{Mem: g.Fill("taken", tensor.I32, layout.Layout{}, 0).Regs, Index: index.Const(0)},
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

// key reads from the first run or the second. Beyond its end, or the row's, there is padding.
func (p pair) key(second bool, i index.Expr) *kernel.Value {
	length := index.Product(p.load.Dims[1:])
	position := p.start.Add(i).Plus(num.Bit(second) * p.run)
	safe := p.NameIndex("position", position.Between(index.Zero, length.Plus(-1).Max(index.Zero)))
	at := append([]index.Expr{p.row}, index.Unflatten(safe, p.load.Dims[1:])...)
	read := tile.Read(kernel.Ref{Mem: p.Params[p.load.Buffer], Index: p.load.Address(at)})
	return p.Let("key", p.Where(index.Below(i, p.run).And(index.Below(position, length)), read, ir.LastKey))
}

func (p pair) advance(where *kernel.Value, keys int) {
	further := tile.Apply(ir.OpAdd, tensor.I32, tile.Read(p.taken), tile.Const(tensor.I32, float64(keys)))
	p.Assign(p.taken, tile.Apply(ir.OpSelect, tensor.I32, where, further, tile.Read(p.taken)))
}

// bisect finds, bit by bit, how many of so many least keys are in the first run.
func (p pair) bisect(given index.Expr) {
	p.Comment("Find where the merge path crosses this thread's diagonal.")
	for step := p.run; step > 0; step /= 2 {
		trial := p.IndexOf("taken", tile.Read(p.taken), 0, p.run).Plus(step)
		inOrder := tile.Apply(ir.OpLe, tensor.Bool, p.key(false, trial.Plus(-1)), p.key(true, given.Sub(trial)))
		possible := index.AtMost(trial, given.Min(index.Const(p.run)))
		p.advance(p.Where(possible, inOrder, 0), step)
	}
}

// next returns the key that follows so many others.
func (p pair) next(given index.Expr) *kernel.Value {
	taken := p.IndexOf("taken", tile.Read(p.taken), 0, 2*p.run)
	x, y := p.key(false, taken), p.key(true, given.Sub(taken))
	p.advance(tile.Apply(ir.OpLe, tensor.Bool, x, y), 1)
	return tile.Apply(ir.OpMin, tensor.I64, x, y)
}
