package schedule

import (
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
	"hipdnn/tensor"
)

// The groups of a contraction's axes. The first two are also the sides, A and B.
const (
	groupM = iota
	groupN
	groupK
	groupBatch
)

// contractSpace sees a contraction as a batch of matrix products. An axis that only A has belongs to M,
// and one that only B has to N. Within a group, axes are in the order of memory.
func contractSpace(n *ir.Node, near locality.Table) space {
	a, b := n.Args[0], n.Args[1]
	groups := make([][]int, 4)
	for _, axis := range n.Kept() {
		group := groupBatch
		if a.Dims[axis] > b.Dims[axis] {
			group = groupM
		} else if a.Dims[axis] < b.Dims[axis] {
			group = groupN
		}
		groups[group] = append(groups[group], axis)
	}
	// K follows whichever operand is contiguous along it.
	leader := a
	if !near.Faster(a, n.Axes, groups[groupM]) && near.Faster(b, n.Axes, groups[groupN]) {
		leader = b
	}
	return space{n.Loops(), [][]int{
		near.Order(a, groups[groupM]), near.Order(b, groups[groupN]), near.Order(leader, n.Axes), groups[groupBatch],
	}}
}

func atomOf(n *ir.Node, chip *target.Chip, choices *tunable.Choices) *target.Atom {
	if choices != nil && choices.TF32 && chip.TF32 != nil && n.Type == tensor.F32 && n.Args[0].Type == tensor.F32 {
		return chip.TF32
	}
	return chip.AtomFor(n.Args[0].Type, n.Args[1].Type, n.Type)
}

const largestTile = 128

// tiling is the schedule of a contraction.
type tiling struct {
	shape  layout.Coord // M and N of a workgroup
	depth  int          // K of a stage
	slice  int          // K of the fragments that a wave holds at once
	waves  layout.Coord
	stages int
	groups bool // whether groups of waves multiply
	lag    int  // steps that they may still be working on when the next starts
	teams  teamwork
	pairs  bool // whether two workgroups, one above the other, share each copy of B
}

// feed says how a contraction's operands can come. It never changes the tile's shape, unless it is steady.
type feed struct {
	streamed bool // every operand is copied asynchronously, and so needs no registers on the way
	steady   bool // besides, all tiles take the same steps, and nothing is summed over one
	narrow   bool // some copies move less than a whole vector
	epilogue int  // what finishing one sum costs, about in instructions
	reads    bool // whether that loads as much as it stores
}

// chooseTiling takes the tiling that is picked or that suits the chip, and shrinks it to the problem.
// Products that share A share the tile's width too.
func chooseTiling(n *ir.Node, in space, chip *target.Chip, choices *tunable.Choices, f feed, products int) tiling {
	atom, streamed := atomOf(n, chip, choices), f.streamed
	size, height := atom.TypeA.Size(), chip.WarpGroupWaves*atom.M
	t := tiling{groups: height > 0 && size == 2 && in.size(groupM) > height/2, slice: sliceDepth(atom, chip)}
	w, picked := pickTile(n, in, chip, choices, t.groups, products)
	least := layout.Coord{atom.M, max(atom.N, 16)}
	switch {
	case !picked && t.groups:
		if w, picked = teamWish(in, windowsOf(n), chip, f, products); !picked {
			w = groupWish(n, in, chip, streamed, products)
		}
	case !picked:
		w = plainWish(atom, chip, streamed)
	}
	if t.groups {
		least[0] = height
	} else if atom.Name == "" && size == 4 && chip.WaveSize > 1 {
		t.slice = 1
	}
	t.shape = layout.Coord{w.m, w.n / products}
	for side := range t.shape {
		t.shape[side] = num.Clamp(num.CeilPow2(in.size(side)), least[side], t.shape[side])
	}
	for !picked && num.Product(in.tiles(t.shape))*in.size(groupBatch) < chip.ComputeUnits*3/4 && max(t.shape[0], t.shape[1]) > 64 {
		t.shape[slices.Index(t.shape[:], max(t.shape[0], t.shape[1]))] /= 2
	}

	if t.waves = spreadWaves(t.shape, least, w.waves, products); t.groups {
		t.waves = layout.Coord{min(t.shape[0]/atom.M, w.waves), 1}
	}
	t.depth = num.Clamp(num.CeilPow2(in.size(groupK)), max(t.slice, min(w.depth, 4)), w.depth)
	threads, stage := t.waves[0]*t.waves[1]*chip.WaveSize, func() int { return (t.shape[0] + products*t.shape[1]) * t.depth * size }
	staged := map[bool]int{false: 16, true: 32}[t.groups] // elements of an operand that a thread may hold on their way
	for t.depth > t.slice && (2*stage() > chip.SharedBytes || !picked && !streamed && threads > 1 && max(t.shape[0], t.shape[1])*t.depth > staged*threads) {
		t.depth /= 2
	}
	if room := chip.SharedBytes - workers*stagingRoom - 1<<10; f.steady && w.teams != alone && 3*stage() <= room {
		if f.narrow && t.depth == w.depth { // the loader keeps an address for each of its copies
			t.depth, w.stages = t.depth/2, 8
		}
		if t.teams, t.stages = w.teams, min(room/stage(), w.stages); t.shape[0] == height {
			t.teams = inTurn
		}
		t.pairs = w.pairs && in.tiles(t.shape)[0]%2 == 0
		return t
	}
	if chip.WaveSize == 1 {
		t.slice = t.depth
	}
	if !picked && t.groups && streamed && t.shape == (layout.Coord{height, height}) { // few workgroups, so each must keep more loads in flight
		w.stages = 6
	}
	if t.stages = num.Clamp(chip.SharedBytes/stage(), 2, w.stages); t.groups && t.stages > 3 {
		t.lag = 1
	}
	return t
}

func plainWish(atom *target.Atom, chip *target.Chip, streamed bool) wish {
	size, waves := atom.TypeA.Size(), chip.MaxThreads/chip.WaveSize
	w := wish{m: largestTile, n: largestTile, depth: 64 / size, waves: waves, stages: 2}
	switch {
	case waves == 1:
		return wish{m: 128, n: 128, depth: 256 / max(size, 4), waves: 1, stages: 2}
	case atom.Accumulator.Size() == 8:
		w.m, w.n, w.depth = 64, 64, 16
	case atom.Name == "":
		w.depth = 8
	case streamed:
		w.depth, w.stages, w.waves = 128/size, 3, 4
	}
	return w
}

// groupWish is for groups of waves. A wide tile reads least, but fills a compute unit, which then idles in the epilogue. Narrower ones
// share it, and so suit short sums.
func groupWish(n *ir.Node, in space, chip *target.Chip, streamed bool, products int) wish {
	const deep = 768
	w, blocks := wish{m: largestTile, n: largestTile, depth: 64, waves: 2 * chip.WarpGroupWaves, stages: 3}, num.Product(in.tiles(layout.Coord{largestTile, largestTile}))*in.size(groupBatch)
	long, side := groupN, &w.n // the copy engine cannot gather a window, so the long side goes to the other operand
	if windowsOf(n)[groupN] && products == 1 {
		long, side = groupM, &w.m
	}
	switch {
	case in.size(groupK) >= deep && in.size(long)*products > largestTile && blocks*products >= 3*chip.ComputeUnits/2:
		*side, w.stages = 2*largestTile, 4
	case streamed && in.size(groupN)*products <= largestTile/2:
		w.waves = chip.WarpGroupWaves
	}
	return w
}

// spreadWaves gives waves to the side on which each has more to do.
func spreadWaves(shape, least layout.Coord, count, products int) layout.Coord {
	waves := layout.Coord{1, 1}
	for ; count > 1; count /= 2 {
		room := func(side int) int { return shape[side] / waves[side] }
		side := 0
		if room(0) == least[0] || room(1)*products*least[0] > room(0)*least[1] {
			side = 1
		}
		if room(side) == least[side] {
			if side = 1 - side; room(side) == least[side] {
				break
			}
		}
		waves[side] *= 2
	}
	return waves
}

// windowsOf says which operands are views that show elements several times, as a convolution's image is.
func windowsOf(n *ir.Node) (windows [2]bool) {
	for side, x := range n.Args {
		windows[side] = x.Op == ir.OpView && x.Elements() >= 2*x.Args[0].Elements()
	}
	return windows
}

// sliceDepth lets a thread read one whole vector of each row of fragments, if the atom leaves that open.
func sliceDepth(atom *target.Atom, chip *target.Chip) int {
	if chip.WaveSize == 1 {
		return 16
	}
	if size := atom.TypeA.Size(); !chip.LdMatrix || size != 2 {
		return atom.K * max(tile.VectorBytes/size>>len(layout.Moving(atom.A.Reg, 1)), 1)
	}
	return atom.K
}

// contractParts returns into how many parts K should be cut so that the workgroups fill the chip.
func contractParts(n *ir.Node, in space, chip *target.Chip, choices *tunable.Choices) int {
	const leastDepth = 512
	blocks, parts := num.Product(in.tiles(layout.Coord{largestTile, largestTile}))*in.size(groupBatch), 1
	switch {
	case blocks >= 2*chip.ComputeUnits:
		return 1
	case chip.WarpGroupWaves > 0 && n.Args[0].Type.Size() == 2 && blocks >= chip.ComputeUnits/4 && min(in.size(groupM), in.size(groupN)) > largestTile/2:
		parts = teamParts(blocks, in.size(groupK), chip)
	case blocks < chip.ComputeUnits:
		parts = max(min(2*chip.ComputeUnits/blocks, in.size(groupK)/leastDepth), 1)
	}
	return pickParts(choices, problemOf(tunable.GEMMSplit, n, in), parts, 4*in.size(groupK)/leastDepth, in.size(groupK))
}
