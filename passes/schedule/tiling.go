package schedule

import (
	"fmt"
	"os"
	"slices"

	"hipdnn/internal/locality"
	"hipdnn/internal/num"
	"hipdnn/internal/tile"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/target"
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

func atomOf(n *ir.Node, chip *target.Chip) *target.Atom {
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
}

// chooseTiling starts from the largest tile that suits the chip, and shrinks it to the problem.
// Streamed says that every operand is copied asynchronously, and so needs no registers on the way. Products
// that share A share the tile's width too.
func chooseTiling(n *ir.Node, in space, chip *target.Chip, streamed bool, products int) tiling {
	atom := atomOf(n, chip)
	size := atom.Operand.Size()
	if chip.GroupWaves > 0 && size == 2 && in.size(groupM) > chip.GroupWaves*atom.M/2 && os.Getenv("NOGROUP") == "" {
		return groupTiling(n, in, chip, streamed, products)
	}
	t := tiling{shape: layout.Coord{largestTile, largestTile}, depth: 64 / size, stages: 2}
	waves := chip.MaxThreads / chip.WaveSize
	switch {
	case atom.Sum.Size() == 8 || waves == 1:
		t.shape, t.depth = layout.Coord{64, 64}, max(t.depth, 16)
	case streamed && atom.Name != "":
		t.depth, t.stages, waves = 128/size, 3, 4
	case streamed:
		t.stages = 3
	}
	if waves == 1 {
		t.depth = 64
	}

	t.shape[1] /= products
	least := layout.Coord{atom.M, max(atom.N, 16)}
	for side := range t.shape {
		t.shape[side] = num.Clamp(num.CeilPow2(in.size(side)), least[side], t.shape[side])
	}
	for num.Product(in.tiles(t.shape))*in.size(groupBatch) < chip.Units*3/4 && max(t.shape[0], t.shape[1]) > 64 {
		t.shape[slices.Index(t.shape[:], max(t.shape[0], t.shape[1]))] /= 2
	}

	// Give waves to the side on which each has more to do.
	t.waves = layout.Coord{1, 1}
	for ; waves > 1; waves /= 2 {
		room := func(side int) int { return t.shape[side] / t.waves[side] }
		side := 0
		if room(0) == least[0] || room(1)*products > room(0) {
			side = 1
		}
		if room(side) == least[side] {
			if side = 1 - side; room(side) == least[side] {
				break
			}
		}
		t.waves[side] *= 2
	}

	t.slice = sliceDepth(atom, chip)
	t.depth = num.Clamp(num.CeilPow2(in.size(groupK)), t.slice, t.depth)
	threads := t.waves[0] * t.waves[1] * chip.WaveSize
	for !streamed && threads > 1 && t.depth > t.slice && max(t.shape[0], t.shape[1])*t.depth > 16*threads {
		t.depth /= 2
	}
	if s := os.Getenv("FMA"); s != "" {
		fmt.Sscan(s, &t.shape[0], &t.shape[1], &t.depth, &t.waves[0], &t.waves[1], &t.stages, &t.slice)
	}
	t.stages = num.Clamp(chip.SharedBytes/((t.shape[0]+products*t.shape[1])*t.depth*size), 2, t.stages)
	return t
}

// groupTiling is chooseTiling for groups of waves. A wide tile reads least, but fills a compute unit, which then idles in the epilogue. Narrower ones
// share it, and so suit short sums.
func groupTiling(n *ir.Node, in space, chip *target.Chip, streamed bool, products int) tiling {
	const deep = 768
	atom := atomOf(n, chip)
	height := chip.GroupWaves * atom.M
	t := tiling{shape: layout.Coord{2 * height, largestTile}, depth: num.Clamp(num.CeilPow2(in.size(groupK)), atom.K, 64), slice: atom.K, stages: 3, groups: true}
	blocks := func() int { return num.Product(in.tiles(t.shape)) * in.size(groupBatch) }
	long := groupN // the copy engine cannot gather a window, so the long side goes to the other operand
	if isWindow(n.Args[groupN]) && products == 1 {
		long = groupM
	}
	if in.size(groupK) >= deep && in.size(long)*products > largestTile && blocks()*products >= 3*chip.Units/2 {
		t.shape[long], t.stages, t.lag = 2*largestTile, 4, 1
	}
	t.shape = layout.Coord{num.Clamp(num.CeilPow2(in.size(groupM)), height, t.shape[0]), num.Clamp(num.CeilPow2(in.size(groupN)), 16, t.shape[1]/products)}
	for blocks() < chip.Units*3/4 && max(t.shape[0], t.shape[1]) > height {
		t.shape[slices.Index(t.shape[:], max(t.shape[0], t.shape[1]))] /= 2
	}
	t.waves = layout.Coord{min(t.shape[0]/atom.M, 2*chip.GroupWaves), 1}
	if streamed && t.shape[1]*products < largestTile {
		t.waves[0] = chip.GroupWaves
	}
	if !streamed && t.lag > 0 { // the stage passes through registers
		t.depth = min(t.depth, 32)
	}
	if s := os.Getenv("GEMM"); s != "" {
		fmt.Sscan(s, &t.shape[0], &t.shape[1], &t.depth, &t.waves[0], &t.stages, &t.lag)
		t.shape[1] /= products
	}
	return t
}

// isWindow reports whether x is a view that shows elements several times, as a convolution's does.
func isWindow(x *ir.Node) bool { return x.Op == ir.OpView && x.Elements() >= 2*x.Args[0].Elements() }

// sliceDepth lets a thread read one whole vector of each row of fragments, if the atom leaves that open.
func sliceDepth(atom *target.Atom, chip *target.Chip) int {
	if size := atom.Operand.Size(); !chip.MatrixLoad || size != 2 {
		return atom.K * max(tile.VectorBytes/size>>len(layout.Moving(atom.A.Reg, 1)), 1)
	}
	return atom.K
}

// contractParts returns into how many parts K should be cut so that the workgroups fill the chip.
func contractParts(in space, chip *target.Chip) int {
	const leastDepth = 512
	blocks := num.Product(in.tiles(layout.Coord{largestTile, largestTile})) * in.size(groupBatch)
	if blocks >= chip.Units {
		return 1
	}
	if v := os.Getenv("PARTS"); v != "" {
		fmt.Sscan(v, &blocks)
		return blocks
	}
	return max(min(2*chip.Units/blocks, in.size(groupK)/leastDepth), 1)
}
