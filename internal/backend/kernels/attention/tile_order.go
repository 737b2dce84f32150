package attention

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir/tunable"
	"hipdnn/tensor/index"
)

// Under a mask the tiles of rows differ in length. This file orders them so that the compute units finish together,
// while the tiles that run at the same time share their K and V in L2.

// orderedGrid returns the dims over which the tiles are numbered, if so many matrices of the batch take turns: the
// groups of those, the KV splits, the tiles of a matrix, and the matrices of a group.
func (s *scores) orderedGrid(c tunable.Option, interleaved index.Dim) []index.Dim {
	return []index.Dim{
		s.space.Size(modeBatch).Over(interleaved), index.Const(s.problem.kvSplits()), s.rowTiles(c), interleaved,
	}
}

func (s *scores) rowTiles(c tunable.Option) index.Dim {
	return s.space.Size(rows).CeilDiv(workgroupRows(c))
}

// moveInOrder turns to the tile with some digits in a [scores.orderedGrid]. Under a causal mask the last queries have
// most to do, so they start first.
func (f *flash) moveInOrder(grid []index.Dim, digits []index.Expr) {
	group, kvSplit, rowTile, member := digits[0], digits[1], digits[2], digits[3]
	if f.scores.problem.residentArg == argQueries {
		rowTile = grid[2].Plus(-1).Sub(rowTile)
	}
	f.moveTo(group.Times(grid[3]).Add(member), kvSplit, rowTile)
}

func (f *flash) moveTo(batch, kvSplit, rowTile index.Expr) {
	g, s := f.g, f.scores
	s.corner[rows] = g.NameIndex("row_tile", rowTile).Mul(workgroupRows(s.config))
	s.corner[modeBatch], s.corner[modeSummed], f.kvSplit = g.NameIndex("batch", batch), index.Zero, kvSplit
}

// cachedBatches returns how many matrices of the batch keep their K and V within half of L2.
func (s *scores) cachedBatches() int {
	streamedBytes := s.space.Size(columns).Mul(len(s.streams)).Times(s.g.Anchors[0].LastDim()).Mul(s.atom.TypeA.Size())
	return s.g.Chip.CacheBytes / 2 / streamedBytes.Typical()
}

// interleavedBatches returns how many matrices take turns, where each tile has a workgroup of its own.
func (s *scores) interleavedBatches() index.Dim {
	if len(s.maskBounds()) == 0 {
		return index.One
	}
	// With fewer workgroups than this between two long ones, the last long ones would run on alone.
	const leastRounds = 4
	chip, batch := s.g.Chip, s.space.Size(modeBatch).Typical()
	toFillXCD := min(leastRounds*chip.ComputeUnits/s.rowTiles(s.config).Typical(), batch) / max(chip.XCDs, 1)
	count := num.Clamp(max(s.cachedBatches(), toFillXCD), 1, batch)
	for !s.space.Size(modeBatch).MultipleOf(count) {
		count--
	}
	return index.Const(count)
}

// persistentOrder deals the tiles out to workgroups that each take many.
type persistentOrder interface {
	// forEach moves a kernel to each of its workgroup's tiles in turn.
	forEach(f *flash, body func())
	// deal calls take for every tile of a typical problem.
	deal(take func(workgroup, rowTile int))
	workgroups() index.Dim
}

// persistentGrid numbers the items of work that so many compute units share out.
type persistentGrid struct {
	grid         []index.Dim
	computeUnits int
}

func (p persistentGrid) workgroups() index.Dim {
	return index.Product(p.grid).Min(index.Const(p.computeUnits))
}

// inSnake deals the tiles of a [scores.orderedGrid] out round by round, and every other round backwards. A workgroup
// that had the longest tile of one round so has the shortest of the next.
type inSnake struct{ persistentGrid }

func (o inSnake) forEach(f *flash, body func()) {
	g, tiles := f.g, index.Product(o.grid)
	width, forwards := o.workgroups().Most(), g.Kernel.Block
	g.DynamicLoop("work", tiles.CeilDiv(width), func(round index.Expr) {
		place := either(round.Mod(2), forwards, index.Const(width-1).Sub(forwards), index.Const(width))
		number := g.NameIndex("tile", round.Mul(width).Add(place))
		g.If(index.Below(number, tiles), func() {
			f.moveInOrder(o.grid, index.Unflatten(within(number, tiles), o.grid))
			body()
		})
	})
}

func (o inSnake) deal(take func(workgroup, rowTile int)) {
	width, rowTiles, interleaved := o.workgroups().Most(), o.grid[2].Typical(), o.grid[3].Typical()
	for number := range index.Product(o.grid).Typical() {
		workgroup := number % width
		if number/width%2 == 1 {
			workgroup = width - 1 - workgroup
		}
		take(workgroup, rowTiles-1-number/interleaved%rowTiles)
	}
}

// inPairs gives a workgroup two tiles of one matrix at a time. Under a causal mask, the first with the last is as long
// as the second with the last but one.
type inPairs struct {
	persistentGrid // over the batch, the KV splits, and the pairs of a matrix
	rowTiles       index.Dim
}

func (o inPairs) forEach(f *flash, body func()) {
	g, pairs, width := f.g, index.Product(o.grid), o.workgroups().Most()
	g.DynamicLoop("work", pairs.Sub(g.Kernel.Block).CeilDiv(width).Mul(2), func(i index.Expr) {
		number := g.NameIndex("pair", within(i.Div(2).Mul(width).Add(g.Kernel.Block), pairs))
		digits, isSecond := index.Unflatten(number, o.grid), i.Mod(2)
		batch, kvSplit, fromEnd := digits[0], digits[1], digits[2]
		g.If(index.Below(fromEnd.Mul(2).Add(isSecond), o.rowTiles), func() {
			f.moveTo(batch, kvSplit, either(isSecond, o.rowTiles.Plus(-1).Sub(fromEnd), fromEnd, o.rowTiles))
			body()
		})
	})
}

func (o inPairs) deal(take func(workgroup, rowTile int)) {
	width, rowTiles, perMatrix := o.workgroups().Most(), o.rowTiles.Typical(), o.grid[2].Typical()
	for number := range index.Product(o.grid).Typical() {
		short, long := number%perMatrix, rowTiles-1-number%perMatrix
		take(number%width, long)
		if short < long {
			take(number%width, short)
		}
	}
}

// within changes nothing at run time. It tells the index simplifier that a number is below a count.
func within(number index.Expr, count index.Dim) index.Expr {
	return number.Between(index.Zero, count.Plus(-1).Max(index.Zero))
}

// either returns the first of two numbers below a count where a bit is 0, and else the second.
func either(bit, first, second index.Expr, count index.Dim) index.Expr {
	// Whichever is not meant becomes negative.
	return within(first.Sub(bit.Times(count)).Max(second.Add(bit.Plus(-1).Times(count))), count)
}

// choosePersistentOrder takes the order whose busiest workgroup has least to do.
func (s *scores) choosePersistentOrder() persistentOrder {
	const (
		plentyOfRounds = 64 // after which the last one does not matter
		// So many workgroups that read one matrix's K and V at the same time need no cache beyond that moment.
		enoughReaders = 16
	)
	units, batch, rowTiles := s.g.Chip.ComputeUnits, s.space.Size(modeBatch), s.rowTiles(s.config)
	plain := inSnake{persistentGrid{s.orderedGrid(s.config, index.One), units}}
	if len(s.maskBounds()) == 0 {
		return plain
	}
	pairs := persistentGrid{[]index.Dim{batch, plain.grid[1], rowTiles.CeilDiv(2)}, units}
	var best persistentOrder = inPairs{pairs, rowTiles}
	if index.Product(plain.grid).Typical() >= plentyOfRounds*units {
		return best
	}
	steps := s.tileSteps(s.config)
	least := busiest(best, steps)
	for count := 1; count <= min(batch.Typical(), max(s.cachedBatches(), units/enoughReaders)); count++ {
		interleaved := index.Const(count)
		if count == batch.Typical() {
			interleaved = batch
		} else if !batch.MultipleOf(count) {
			continue
		}
		snake := inSnake{persistentGrid{s.orderedGrid(s.config, interleaved), units}}
		if cost := busiest(snake, steps); cost < least {
			best, least = snake, cost
		}
	}
	return best
}

// tileSteps returns the steps of each tile of rows in a typical matrix.
func (s *scores) tileSteps(c tunable.Option) (all []int) {
	rowTile := index.Var("row_tile", s.rowTiles(c))
	probe := *s
	probe.config = c
	probe.corner = [modeCount]index.Expr{rows: rowTile.Mul(workgroupRows(c)), modeBatch: index.Zero}
	visible, _ := probe.tileRanges()
	steps := visible.end.Sub(visible.first).Max(index.Zero).CeilDiv(s.problem.kvSplits())
	for number := range s.rowTiles(c).Typical() {
		all = append(all, steps.Eval(func(index.Expr) int { return number }))
	}
	return all
}

// busiest returns the time of the workgroup with most to do, in steps.
func busiest(order persistentOrder, steps []int) int {
	const setUpSteps = 1 // that take as long as a tile's prologue and epilogue
	totals := make([]int, order.workgroups().Most())
	order.deal(func(workgroup, rowTile int) { totals[workgroup] += steps[rowTile] + setUpSteps })
	return slices.Max(totals)
}
