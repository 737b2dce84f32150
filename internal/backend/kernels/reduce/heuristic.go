package reduce

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// maxAdjacentRows limits the rows that one workgroup reduces when it is the rows that are contiguous in memory, as in
// the column sums of a row-major matrix.
const maxAdjacentRows = 128

// spaceOf orders a reduction's axes as memory does, and says whether the rows or the columns are contiguous.
func spaceOf(n *ir.Node, strides locality.Table) (space emit.Space, fastAxis int) {
	x, kept := n.Args[0], n.Kept()
	space = emit.Space{Dims: x.Dims, Modes: [][]int{rows: strides.Order(x, kept), columns: strides.Order(x, n.Axes)}}
	if strides.Faster(x, n.Axes, kept) || space.Size(rows) == index.One {
		// Rows that share the largest operand, as in a small matrix product, go to one workgroup.
		slices.SortStableFunc(space.Modes[rows], func(a, b int) int {
			isBroadcast := func(axis int) int {
				return num.Bit(strides[x].Strides[axis] == 0 && x.Dims[axis] != index.One)
			}
			return isBroadcast(a) - isBroadcast(b)
		})
		return space, columns
	}
	return space, rows
}

// Splits returns among how many workgroups each row should be split. That fills the chip where there are few rows, and
// keeps one thread's sum short enough to be accurate.
func Splits(n *ir.Node, strides locality.Table, chip *target.Chip) int {
	const (
		leastElementsPerWorkgroup = 1 << 15
		mostTermsPerThread        = 1 << 13
		// With fewer workgroups for each compute unit than the first, splitting aims at the second.
		tooFewWorkgroups, wantedWorkgroups = 2, 8
	)
	space, fastAxis := spaceOf(n, strides)
	rowCount, length := space.Size(rows).Typical(), space.Size(columns).Typical()
	rowsPerWorkgroup := 1
	if fastAxis == rows {
		rowsPerWorkgroup = min(rowCount, maxAdjacentRows)
	}
	splits := length / (mostTermsPerThread * chip.MaxThreads)
	workgroups := num.CeilDiv(rowCount, rowsPerWorkgroup)
	if workgroups < tooFewWorkgroups*chip.ComputeUnits {
		toFillChip := wantedWorkgroups * chip.ComputeUnits / workgroups
		splits = max(splits, min(toFillChip, length*rowsPerWorkgroup/leastElementsPerWorkgroup))
	}
	return max(splits, 1)
}

// plannedSpace returns the sizes to lay a kernel out for. Those are the typical ones, but a kernel of several passes
// plans for its longest rows if they are short, so that it never reads one twice.
func plannedSpace(space emit.Space, severalPasses bool) emit.Space {
	const shortRow = 1024
	planned := space.Typical()
	if severalPasses && space.Size(columns).Most() <= shortRow {
		for _, axis := range space.Modes[columns] {
			planned.Dims[axis] = index.Const(space.Dims[axis].Most())
		}
	}
	return planned
}

const (
	elementsInFlight = 32 // that one thread loads in a step
	// A row may take so many registers of each thread, since reading it again costs more than fewer waves do.
	residentRegisters = 160
)

// chooseLayout spreads rows over a workgroup. If the kernel makes several passes, it tries harder to keep whole rows in
// registers.
func chooseLayout(
	g *emit.Generator, space emit.Space, fastAxis int, probe *emit.Evaluator, severalPasses bool,
) (l layout.Layout, threads int) {
	const (
		widestVector = 8
		// A CPU's vectors need no alignment, so these widths serve every tensor.
		cpuAdjacentRows, cpuAdjacentColumns = 64, 8
	)
	budget := probe.ElementsPerThread()
	vector := layout.Coord{1, 1}
	vector[fastAxis] = min(probe.VectorWidth(fastAxis), budget, widestVector,
		num.CeilPow2(space.Size(fastAxis).Typical()))
	vectorsInFlight := max(min(budget, elementsInFlight)/vector[fastAxis], 1)
	// A small reduction takes as long as one thread does, so it is spread over as many as there are.
	elements, rowLength := space.Size(rows).Times(space.Size(columns)).Typical(), space.Size(columns).Typical()
	if !g.Chip.IsCPU() && elements <= g.Chip.ComputeUnits*g.Chip.MaxThreads*widestVector &&
		rowLength <= g.Chip.MaxThreads*vector[fastAxis] {
		vectorsInFlight = max(widestVector/2/vector[fastAxis], 1)
	}
	if g.Chip.IsCPU() {
		widths := layout.Coord{rows: cpuAdjacentRows, columns: cpuAdjacentColumns}
		vector[fastAxis] = min(num.CeilPow2(space.Size(fastAxis).Typical()), widths[fastAxis])
	}
	vectors := layout.Coord(index.Typicals(space.Tiles(vector)))
	threadsForOneStep := num.CeilDiv(vectors[columns], vectorsInFlight)
	threads = g.ThreadsFor(vectors[rows] * threadsForOneStep)
	if severalPasses && fastAxis == columns && wantsLargeWorkgroup(g, space, probe) {
		threads *= 2
		threadsForOneStep = threads
	}

	threadsPerRow := min(num.CeilPow2(threadsForOneStep), threads)
	if fastAxis == columns {
		const leastCoalesced = 8
		threadsPerRow = max(threadsPerRow, min(num.CeilPow2(vectors[columns]), leastCoalesced, threads))
	} else {
		adjacent := threadsAlongRows(g.Chip, vectors, vector[rows], threads, severalPasses)
		// Threads that find no row of their own help along the columns.
		spare := threads / max(num.CeilPow2(vectors[rows]), adjacent)
		threadsPerRow = max(min(threadsPerRow, threads/adjacent), spare)
	}

	shape := layout.Coord{vector[rows] * threads / threadsPerRow, vector[columns] * threadsPerRow}
	l = g.Blocked(shape, vector, fastAxis, threads)
	repeats := num.CeilDiv(space.Size(columns).Typical(), shape[columns])
	rowFits := repeats <= max(probe.ElementsWithin(residentRegisters)/vector[fastAxis], 1)
	if !severalPasses || !rowFits {
		steps := num.CeilDiv(repeats, vectorsInFlight)
		repeats = num.CeilDiv(repeats, steps)
	}
	l.Repeat, l.Step = repeats, layout.Coord{0, shape[columns]}
	return l, threads
}

// wantsLargeWorkgroup reports whether many long rows should each have twice the usual threads. Their registers then
// hold a row that would be read twice, or whose share would leave a compute unit few waves.
func wantsLargeWorkgroup(g *emit.Generator, space emit.Space, probe *emit.Evaluator) bool {
	const usualMost, registersInLarge = 64, 128 // elements and registers of a thread
	perThread := num.CeilDiv(space.Size(columns).Typical(), g.Chip.MaxThreads)
	return !g.Chip.IsCPU() && g.FixedThreads == 0 && space.Size(rows).Typical() >= 2*g.Chip.ComputeUnits &&
		perThread > min(usualMost, probe.ElementsWithin(residentRegisters)) &&
		perThread <= 2*min(usualMost, probe.ElementsWithin(registersInLarge))
}

// threadsAlongRows returns how many neighbouring threads take neighbouring rows, where the rows are contiguous.
func threadsAlongRows(chip *target.Chip, vectors layout.Coord, rowsPerThread, threads int, severalPasses bool) int {
	const plentyOfWorkgroups, leastAdjacentRows = 4, 8
	adjacent := min(num.CeilPow2(vectors[rows]), maxAdjacentRows/rowsPerThread, chip.WaveSize)
	if vectors[rows]/threads/chip.ComputeUnits >= plentyOfWorkgroups && !severalPasses {
		adjacent = threads
	}
	// With few rows, narrower tiles spread them over more workgroups.
	for adjacent > 1 && adjacent*rowsPerThread > leastAdjacentRows &&
		vectors[rows] < adjacent*chip.ComputeUnits/2 && threads/adjacent < vectors[columns] {
		adjacent /= 2
	}
	return adjacent
}

// minWavesPerSIMD returns [kernel.Kernel.MinWavesPerSIMD] for a kernel of one pass. NVIDIA's compiler, given no aim,
// takes so many registers for a step's loads that too few waves are left to keep the memory busy.
func minWavesPerSIMD(g *emit.Generator, probe *emit.Evaluator) int {
	const waves, leastElementsPerThread = 4, 8
	if g.Chip.IsCPU() || g.Chip.SchedBarrier || g.FixedThreads > 0 ||
		probe.ElementsPerThread() < leastElementsPerThread {
		return 0
	}
	return waves
}
