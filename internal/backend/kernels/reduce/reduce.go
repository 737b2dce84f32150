// Package reduce emits the kernels that are built around reductions: sums, norms, softmax and pooling.
//
// A reduction is seen as a matrix with one row for each result, and reduces along the columns.
package reduce

import (
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

const (
	rows    = emit.Rows
	columns = emit.Columns
)

// rowKernel computes reductions over the same rows, with the elementwise work before, between and after them.
//
// A reduction that needs another's result, as a variance needs the mean, waits for the next pass over the row. A row
// that fits stays in registers between the passes. A longer one is read again.
type rowKernel struct {
	g      *emit.Generator
	space  emit.Space
	layout layout.Layout // of the tile that a workgroup reads in one step
	// members counts the workgroups that take turns with the steps along a row, and member is this one.
	members int
	member  index.Expr

	passes     [][]*ir.Node // the reductions and the stores of whole rows, by the pass that computes them
	rowResults []*ir.Node   // the stores that take one value for each row
	columnSums *columnSums
}

// Emit builds the kernel of a function whose anchors are reductions.
func Emit(g *emit.Generator) {
	k := &rowKernel{g: g, columnSums: separateColumnSums(g)}
	space, fastAxis := spaceOf(k.leadingAnchor(), g.Locality)
	k.space = space
	if k.columnSums.any() {
		fastAxis = columns
	} else if s := findStencil(g, space); s != nil {
		s.emit()
		return
	}
	k.sortIntoPasses()
	probe, _ := g.Probe(space, inputsOf(k.allWork())...)
	k.members = k.clusterSize(probe)
	share := shareOf(plannedSpace(space, len(k.passes) > 1), k.members)
	l, threads := chooseLayout(g, share, fastAxis, probe, len(k.passes) > 1)
	if len(k.passes) == 1 {
		g.Kernel.MinWavesPerSIMD = minWavesPerSIMD(g, probe)
	}
	l, rowTiles := k.columnSums.widen(l, space)
	k.layout = l
	g.Kernel.Summary = fmt.Sprintf("Reduces %v rows of %v elements, %d in each workgroup.",
		space.Size(rows), space.Size(columns), rowTiles*l.Shape()[rows])

	if k.members > 1 {
		k.formClusters(probe)
	}
	g.Grid(space.Tiles(l.Shape())[rows].CeilDiv(rowTiles).Mul(k.members), threads, func(block index.Expr) {
		block, k.member = block.Div(k.members), block.Mod(k.members)
		k.columnSums.start(l)
		g.Loop("row_tile", rowTiles, func(i index.Expr) {
			k.reduceRows(block.Mul(rowTiles).Add(i))
			if rowTiles > 1 {
				g.Barrier() // the next rows use the same shared memory
			}
		})
		k.columnSums.store(space, block)
		if k.members > 1 {
			g.Emit(&kernel.ClusterBarrier{})
		}
	})
}

// leadingAnchor returns the reduction whose order the threads follow: the one that reads most.
func (k *rowKernel) leadingAnchor() *ir.Node {
	g := k.g
	if k.columnSums.any() { // whose splits have been cut for the first
		return g.Anchors[0]
	}
	return slices.MaxFunc(g.Anchors, func(a, b *ir.Node) int {
		return g.Locality[a.Args[0]].Elements - g.Locality[b.Args[0]].Elements
	})
}

func (k *rowKernel) sortIntoPasses() {
	rowDims := k.g.Anchors[0].Args[0].Dims
	earliestPass := map[*ir.Node]int{}
	for _, n := range k.g.Nodes {
		for _, arg := range n.Args {
			earliestPass[n] = max(earliestPass[n], earliestPass[arg])
		}
		switch {
		case k.columnSums.owns(n):
		case n.Op == ir.OpStore && !slices.Equal(n.Dims, rowDims):
			k.rowResults = append(k.rowResults, n)
		case n.Op == ir.OpStore || n.Op == ir.OpReduce:
			pass := earliestPass[n]
			if pass == len(k.passes) {
				k.passes = append(k.passes, nil)
			}
			k.passes[pass] = append(k.passes[pass], n)
			earliestPass[n]++ // its users must wait for the next
		}
	}
}

func (k *rowKernel) allWork() []*ir.Node {
	return append(slices.Concat(k.passes...), k.columnSums.inputs...)
}

// inputsOf returns what must be evaluated for each element: a reduction's argument, and any other node itself.
func inputsOf(work []*ir.Node) []*ir.Node {
	inputs := slices.Clone(work)
	for i, n := range work {
		if n.Op == ir.OpReduce {
			inputs[i] = n.Args[0]
		}
	}
	return inputs
}

// loadedTile is one step's tile in registers, with a term for each node of some work.
type loadedTile struct {
	ev    *emit.Evaluator
	terms map[*ir.Node]*emit.Term
}

func (k *rowKernel) load(work []*ir.Node, rowTile, step index.Expr) loadedTile {
	shape := k.layout.Shape()
	t := loadedTile{ev: k.g.NewEvaluator(shape), terms: map[*ir.Node]*emit.Term{}}
	at, guard := k.space.TilePoint(t.ev.Vars, shape, rowTile, step.Mul(k.members).Add(k.member))
	for i, term := range t.ev.BindAll(inputsOf(work), at, guard) {
		t.terms[work[i]] = term
	}
	t.ev.Load(k.layout, false)
	return t
}

// reduceRows runs all the passes over one tile of rows.
func (k *rowKernel) reduceRows(rowTile index.Expr) {
	g, shape := k.g, k.layout.Shape()
	if k.space.Tiles(shape)[columns].Most() <= k.members {
		resident := k.load(k.allWork(), rowTile, index.Const(0))
		for _, pass := range k.passes {
			k.runPass(pass, func(index.Expr) loadedTile { return resident })
		}
		k.columnSums.add(resident)
	} else {
		for _, pass := range k.passes {
			k.runPass(pass, func(step index.Expr) loadedTile { return k.load(pass, rowTile, step) })
		}
	}
	if len(k.rowResults) > 0 {
		g.Comment("Write one value for each row.")
		ev := g.NewEvaluator(layout.Coord{shape[rows], 1})
		at, guard := k.space.Point(rowTile.Mul(shape[rows]).Add(ev.Vars[rows]))
		ev.Store(k.layout.Collapse(columns), k.rowResults, g.Anchors[0].Result(at),
			guard.And(index.Below(k.member, 1)))
	}
}

// runPass walks once along the rows. Each thread accumulates its own elements, and the threads' results are combined
// at the end.
func (k *rowKernel) runPass(work []*ir.Node, load func(step index.Expr) loadedTile) {
	const mostAccumulators = 8 // for each row, in one thread; several hide the latency of an addition
	g, width := k.g, k.layout.Shape()[columns]*k.members
	_, vector := k.layout.Along(columns)
	accumulatorLayout := k.layout.Without(columns, min(vector, mostAccumulators), math.MaxInt)
	reductions := slices.DeleteFunc(slices.Clone(work), func(n *ir.Node) bool { return n.Op != ir.OpReduce })
	newAccumulators := func(suffix string) (tiles []tile.Tile) {
		for _, n := range reductions {
			g.Origin = n.Origin
			tiles = append(tiles,
				g.Fill(emit.ReductionName(n)+suffix, n.Type, accumulatorLayout, n.Combine.Identity(n.Type)))
		}
		return tiles
	}
	accumulate := func(accumulators []tile.Tile, step index.Expr) {
		t := load(step)
		var stores []*emit.Term
		for _, n := range work {
			if n.Op == ir.OpStore {
				stores = append(stores, t.terms[n])
			}
		}
		t.ev.ForEach(stores, func(e *emit.Element) {
			for i, n := range reductions {
				e.Reduce(accumulators[i], n, t.terms[n])
			}
		})
	}

	// The steps that lie wholly inside the row come first, in a loop that needs no guards.
	totals := newAccumulators("_partial")
	wholeSteps, steps := k.space.Size(columns).Div(width), k.space.Size(columns).CeilDiv(width)
	if steps.Most() == 1 && !wholeSteps.IsConst() {
		wholeSteps, steps = index.Zero, index.One
	}
	blockSteps := summationBlock(wholeSteps.Most(), reductions)
	if blockSteps == 1 {
		g.DynamicLoop("step", wholeSteps, func(step index.Expr) { accumulate(totals, step) })
	} else {
		g.DynamicLoop("outer", wholeSteps.Div(blockSteps), func(outer index.Expr) {
			sums := newAccumulators("_inner")
			g.Loop("step", blockSteps, func(step index.Expr) { accumulate(sums, outer.Mul(blockSteps).Add(step)) })
			g.Each(accumulatorLayout, func(e tile.Element) {
				for i, n := range reductions {
					g.Accumulate(totals[i], e, n.Combine, tile.Read(sums[i].At(e)))
				}
			})
		})
	}
	done := wholeSteps.Div(blockSteps).Mul(blockSteps)
	g.DynamicLoop("step", steps.Sub(done).Min(index.Const(blockSteps)), func(step index.Expr) {
		accumulate(totals, step.Add(done))
	})
	var combines []ir.Op
	for i, n := range reductions {
		g.Origin = n.Origin
		totals[i], combines = g.Reduce(emit.ReductionName(n), totals[i], n.Combine), append(combines, n.Combine)
		g.Results[n] = totals[i]
	}
	if k.members > 1 && len(reductions) > 0 {
		g.ReduceAcrossCluster(totals, combines)
	}
}

// summationBlock returns how many steps are summed on their own before they join the total. The rounding errors of
// equal terms do not cancel, so one long sum loses accuracy in proportion to its length, and a blocked sum only to the
// square root of that (Higham, "Accuracy and Stability of Numerical Algorithms", chapter 4).
func summationBlock(steps int, reductions []*ir.Node) int {
	const shortEnough = 16
	sumsFloats := slices.ContainsFunc(reductions, func(n *ir.Node) bool {
		return n.Combine == ir.OpAdd && n.Type.IsFloat()
	})
	if steps <= shortEnough || !sumsFloats {
		return 1
	}
	return int(math.Sqrt(float64(steps)))
}
