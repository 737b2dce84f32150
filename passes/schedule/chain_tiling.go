package schedule

import (
	"fmt"
	"os"
	"slices"

	"hipdnn/internal/num"
	"hipdnn/internal/tile"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
)

// chainTiling is the schedule of a kernel that computes scores.
type chainTiling struct {
	shape  layout.Coord // of a tile of scores
	waves  int          // one above another
	stages int
	slabs  int          // workgroups that share the width of the results, and each compute the scores again
	home   kernel.Space // of the resident operands
	groups bool         // whether groups of waves multiply
}

// chooseTiling takes the first tiling that fits, from the one that reads shared memory least.
func (c *scorer) chooseTiling() {
	if s := os.Getenv(fmt.Sprintf("TILING%d%d", len(c.products), len(c.anchors))); s != "" {
		t := &c.chainTiling
		t.slabs = 1
		fmt.Sscan(s, &t.shape[0], &t.shape[1], &t.waves, &t.stages, &t.home, &t.groups)
		return
	}
	height, least := num.CeilPow2(c.in.size(rows)), max(c.atom.N, sliceDepth(c.atom, c.Chip), 16)
	if c.atom.Name != "" {
		least = max(c.atom.K, 16)
	}
	if c.Chip.WaveSize == 1 {
		c.chainTiling = chainTiling{layout.Coord{num.Clamp(height, c.atom.M, 32), 2 * least}, 1, 1, 1, kernel.Shared, false}
		return
	}
	if c.Chip.GroupWaves > 0 && c.atom.Operand.Size() == 2 && height >= c.Chip.GroupWaves*c.atom.M && c.anchors[0].Op != ir.OpScoreSum {
		sizes := [][3]int{{1, 64, 1}, {1, 32, 1}} // bands of rows in a group, columns and groups
		if plenty := c.in.size(rows)*c.in.size(batches) >= 512*c.Chip.Units && height > 64; plenty && c.anchors[0].Op == ir.OpAttend && c.tileWords(1) == 0 {
			sizes = slices.Insert(sizes, 0, map[bool][3]int{true: {1, 128, 2}, false: {2, 64, 1}}[head(c.anchors[0]) <= 64])
		}
		for _, size := range sizes {
			waves := size[2] * c.Chip.GroupWaves
			shape := layout.Coord{size[0] * waves * c.atom.M, num.Clamp(num.CeilPow2(c.in.size(columns)), least, size[1])}
			if c.chainTiling = (chainTiling{shape, waves, 2, 1, kernel.Shared, true}); c.fits() {
				return
			}
		}
	}
	sizes := [][3]int{{2, 64, 4}, {2, 32, 4}, {1, 64, 4}, {1, 32, 8}, {1, 32, 4}, {1, 16, 8}, {1, 16, 4}} // bands of rows in a wave, columns and waves
	for slabs := 1; ; slabs *= 2 {
		for _, size := range sizes {
			waves := num.Clamp(height/c.atom.M, 1, min(size[2], c.Chip.MaxThreads/c.Chip.WaveSize))
			shape := layout.Coord{size[0] * waves * c.atom.M, num.Clamp(num.CeilPow2(c.in.size(columns)), least, size[1])}
			if size[0] > 1 && (shape[rows] > height || num.CeilDiv(c.in.size(rows), shape[rows])*c.in.size(batches) < c.Chip.Units) || waves == 1 && size[1] > 32 {
				continue
			}
			for _, home := range []kernel.Space{kernel.Register, kernel.Shared} {
				if c.chainTiling = (chainTiling{shape, waves, 2, slabs, home, false}); c.fits() {
					return
				}
			}
		}
		c.stages = 1
		for _, c.home = range []kernel.Space{kernel.Shared, kernel.Global} {
			if c.fits() || slabs == 16 && c.home == kernel.Global {
				return
			}
		}
	}
}

// slabWidth returns how many columns of an anchor's result a workgroup computes.
func (c *scorer) slabWidth(n *ir.Node) int { return max(c.padded(n.Args[1])/c.slabs, c.atom.N, 16) }

// fits estimates a thread's registers, and counts the shared memory.
func (c *scorer) fits() bool {
	size, threads := c.atom.Operand.Size(), c.waves*c.Chip.WaveSize
	p := tile.NewRowProduct(c.Chip, c.atom, c.shape, c.waves, sliceDepth(c.atom, c.Chip))
	words, shared := 0, 0
	for _, n := range c.anchors {
		width := c.shape[columns]
		if n.Op != ir.OpScoreSum {
			width = c.slabWidth(n)
		}
		if words += c.shape[rows] * width / threads; !p.Feeds() {
			shared += c.shape[rows] * c.shape[columns] * size
		}
	}
	for _, n := range c.products {
		words += p.C.Regs()
		if x := n.Args[c.resident]; c.home == kernel.Register {
			words += p.Deep(c.padded(x)).Regs() * size / 4
		} else if c.home == kernel.Shared {
			shared += c.shape[rows] * c.padded(x) * size
		}
	}
	for _, r := range c.streams {
		bytes := c.shape[columns] * c.padded(r.value) * size
		if shared += c.stages * bytes; !r.async && c.stages > 1 {
			words += bytes / 4 / threads
		}
	}
	words += c.tileWords(p.C.Regs())
	limit := map[int]int{32: 96, 64: 128}[c.Chip.WaveSize]
	if c.Chip.MatrixLoad && c.atom.Name != "" { // fragments take few registers, and few instructions to address
		limit = 192
	}
	return words <= limit && shared <= c.Chip.SharedBytes && (c.home != kernel.Register || c.atom.Name != "")
}

// tileWords returns the registers for some elements of each tensor that has one for every score, such as a bias.
func (c *scorer) tileWords(elements int) (words int) {
	for _, n := range c.nodes {
		if n.Op == ir.OpView && n.Args[0].Op == ir.OpLoad && slices.Equal(n.Dims, c.in.dims) && c.near.Step(n, c.in.groups[rows]) > 0 && c.near.Step(n, c.in.groups[columns]) > 0 {
			words += num.CeilDiv(elements*max(n.Type.Size(), 2), 4)
		}
	}
	return words
}

// chainParts returns into how many parts the columns should be cut so that the workgroups fill the chip.
func chainParts(n *ir.Node, chip *target.Chip) int {
	const leastColumns, height, thin = 256, 64, 32
	in, _ := scoreSpace(n)
	blocks, wanted := num.CeilDiv(in.size(rows), height)*in.size(batches), 2*chip.Units
	if in.size(rows) <= thin && chip.WaveSize > 1 { // such workgroups have few waves
		wanted *= 3
	}
	if v := os.Getenv("WANTED"); v != "" {
		fmt.Sscan(v, &wanted)
	}
	return max(min(wanted/blocks, in.size(columns)/leastColumns), 1)
}
