// Package sorting emits the kernels that put rows of 64-bit keys in order: a bitonic sort of a row that fits in shared
// memory, and a merge of sorted runs for longer ones.
package sorting

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

const (
	// LongestRow is the most keys that one workgroup sorts. They take half of an AMD compute unit's LDS.
	LongestRow = 4096
	// groupKeys is how many keys a thread holds at least. It then does three steps of the network between two barriers.
	groupKeys = 8
	// cpuSpan is how many keys a CPU's workgroup takes at a time, so that its loops are worth vectorising.
	cpuSpan = 256
)

// ChunkLength returns the length of the chunks that a row is cut into, if only its least keys are wanted. If so many
// are wanted that dropping the rest of each chunk does not pay, it also reports that the chunks are to be merged.
func ChunkLength(length, wanted int, chip *target.Chip) (chunk int, merged bool) {
	const leastShrinkage = 4
	if wanted*leastShrinkage > LongestRow {
		return LongestRow, true
	}
	chunk = max(num.CeilPow2(wanted*leastShrinkage), cpuSpan)
	if chip.IsCPU() {
		return chunk, false
	}
	// A short chunk takes fewer steps for each key. On a GPU, a launch costs as much as sorting so many.
	const worthALaunch, wantedShrinkage = 1024, 16
	chunk = num.Clamp(num.CeilPow2(wanted*wantedShrinkage), worthALaunch, LongestRow)
	if length <= min(2*chunk, LongestRow) {
		return max(length, chunk), false
	}
	return chunk, false
}

// bitonic sorts some rows in shared memory by Batcher's network ("Sorting Networks and their Applications", 1968).
type bitonic struct {
	*emit.Generator
	height, width int // the rows of a workgroup, and their length with padding, which is a power of two
	threads       int
	keys          *kernel.Memory
}

// EmitSort emits the kernel for an [ir.OpSort] whose rows are no longer than [LongestRow].
func EmitSort(g *emit.Generator) {
	sort := g.Anchors[0]
	in, out := rowsOf(sort.Args[0]), rowsOf(sort)
	b := &bitonic{Generator: g, width: max(num.CeilPow2(in.Size(emit.Columns).Most()), 2)}
	b.threads = g.ThreadsFor(num.CeilDiv(in.Size(emit.Rows).Typical(), g.Chip.ComputeUnits) * b.width / groupKeys)
	b.height = max(max(b.threads*groupKeys, cpuSpan)/b.width, 1)
	g.Kernel.Summary = fmt.Sprintf("Bitonic sort of %v rows of %v keys, of which it keeps %v.",
		in.Size(emit.Rows), in.Size(emit.Columns), out.Size(emit.Columns))
	g.Grid(in.Size(emit.Rows).CeilDiv(b.height), b.threads, func(block index.Expr) {
		b.keys = g.Shared("keys", tensor.I64, padded(b.Chip, index.Const(b.height*b.width)).Int(), 0)
		b.forEachSpan(in, b.width, block, func(s span) {
			key := s.ev.Bind(sort.Args[0], s.at, s.guard)
			s.ev.Load(s.layout, false)
			s.ev.ForEach(nil, func(e *emit.Element) { g.Assign(s.key(e.At), e.Guarded(key, ir.LastKey)) })
		})
		g.Barrier()
		g.Origin = sort.Origin
		b.sortRows()
		b.forEachSpan(out, num.CeilPow2(out.Size(emit.Columns).Most()), block, func(s span) {
			g.Results[sort] = g.Map("sorted", tensor.I64, s.layout, func(e tile.Element) *kernel.Value {
				return tile.Read(s.key(e))
			})
			s.ev.Store(s.layout, g.Stores, s.at, s.guard)
		})
	})
}

// rowsOf returns the space whose columns are a value's last axis.
func rowsOf(n *ir.Node) emit.Space {
	last := len(n.Dims) - 1
	return emit.Space{Dims: n.Dims, Modes: [][]int{num.Range(0, last), {last}}}
}

// span is some of a workgroup's keys, as a tile of one row.
type span struct {
	ev     *emit.Evaluator
	layout layout.Layout
	at     []index.Expr
	guard  index.Guard
	key    func(e tile.Element) kernel.Ref // in shared memory
}

// forEachSpan goes through the first columns of a workgroup's rows, with a few keys for each thread at a time.
func (b *bitonic) forEachSpan(space emit.Space, columns int, block index.Expr, body func(s span)) {
	const keysPerThread = 4
	shape := layout.Coord{1, min(b.height*columns, max(b.threads*keysPerThread, cpuSpan))}
	b.Loop("span", b.height*columns/shape.Area(), func(number index.Expr) {
		place := func(offset index.Expr) (row, column index.Expr) {
			position := number.Mul(shape.Area()).Add(offset)
			return position.Div(columns), position.Mod(columns)
		}
		s := span{ev: b.NewEvaluator(shape), layout: b.Blocked(shape, layout.Coord{1, 1}, emit.Columns, b.threads)}
		row, column := place(s.ev.Vars[emit.Columns])
		s.at, s.guard = space.Point(block.Mul(b.height).Add(row), column)
		s.key = func(e tile.Element) kernel.Ref {
			row, column := place(e.Point[emit.Columns])
			return b.key(row.Mul(b.width).Add(column))
		}
		body(s)
	})
}

// padded leaves a gap after each round of the banks, so that threads which are a power of two apart use different ones.
func padded(chip *target.Chip, position index.Expr) index.Expr {
	const keysPerRound = 16
	if chip.IsCPU() {
		return position
	}
	return position.Add(position.Div(keysPerRound))
}

func (b *bitonic) key(position index.Expr) kernel.Ref {
	return kernel.Ref{Mem: b.keys, Index: padded(b.Chip, position)}
}

// sortRows makes runs of twice the length again and again. Every other run descends, so that each pair is bitonic.
func (b *bitonic) sortRows() {
	group := groupKeys
	if !b.Chip.IsCPU() && b.width >= 2*groupKeys*b.threads { // which leaves no thread idle
		group *= 2
	}
	first := min(group, b.width)
	b.Comment("Each thread sorts some neighbours.")
	b.pass(first, first, first, b.sortRegisters)
	for run := 2 * first; run <= b.width; run *= 2 {
		b.Comment(fmt.Sprintf("Merge into runs of %d.", run))
		for reach := run; reach > 1; reach /= group {
			b.pass(run, reach, min(group, reach), b.mergeRegisters)
		}
	}
}

// pass has each thread order groups of keys that are spread evenly over an aligned reach of a run. It always makes them
// ascend, and writes them backwards where the run descends.
func (b *bitonic) pass(run, reach, count int, order func(keys []*kernel.Value)) {
	stride := reach / count
	b.Loop("group", b.height*b.width/count/b.threads, func(step index.Expr) {
		group := step.Mul(b.threads).Add(b.Kernel.Thread)
		first := b.NameIndex("first", group.Div(stride).Mul(reach).Add(group.Mod(stride)))
		descends := b.NameIndex("descends", group.Div(run/count).Mod(min(2, b.width/run)))
		keys := make([]*kernel.Value, count)
		for i := range keys {
			keys[i] = b.Let("key", tile.Read(b.key(first.Plus(i*stride))))
		}
		order(keys)
		for i, key := range keys {
			place := descends.Mul(count - 1 - 2*i).Plus(i)
			b.Assign(b.key(first.Add(place.Mul(stride))), key)
		}
	})
	b.Barrier()
}

func (b *bitonic) compareAndSwap(keys []*kernel.Value, low, high int) {
	x, y := keys[low], keys[high]
	inOrder := b.Let("in_order", tile.Apply(ir.OpLe, tensor.Bool, x, y))
	keys[low] = b.Let("key", tile.Apply(ir.OpSelect, tensor.I64, inOrder, x, y))
	keys[high] = b.Let("key", tile.Apply(ir.OpSelect, tensor.I64, inOrder, y, x))
}

// mergeRegisters sorts a bitonic sequence.
func (b *bitonic) mergeRegisters(keys []*kernel.Value) {
	half := len(keys) / 2
	if half == 0 {
		return
	}
	for i := range half {
		b.compareAndSwap(keys, i, i+half)
	}
	b.mergeRegisters(keys[:half])
	b.mergeRegisters(keys[half:])
}

// sortRegisters sorts any sequence.
func (b *bitonic) sortRegisters(keys []*kernel.Value) {
	half := len(keys) / 2
	if half == 0 {
		return
	}
	b.sortRegisters(keys[:half])
	b.sortRegisters(keys[half:])
	slices.Reverse(keys[half:])
	b.mergeRegisters(keys)
}
