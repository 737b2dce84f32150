package schedule

import (
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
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

var residences = []tunable.Residence{
	kernel.Global: tunable.InGlobalMemory, kernel.Shared: tunable.InSharedMemory, kernel.Register: tunable.InRegisters,
}

var attentionPasses = map[ir.Op]string{
	ir.OpAttention: tunable.Forward, ir.OpScoreMatMul: tunable.Backward, ir.OpScoreSum: tunable.BiasGradient,
}

func (t chainTiling) option() tunable.Option {
	return tunable.Option{
		M: t.shape[rows], N: t.shape[columns], Waves: t.waves, Stages: t.stages,
		HeadDimSplits: t.slabs, Q: residences[t.home], WGMMA: t.groups,
	}
}

func chainTilingOf(o tunable.Option) chainTiling {
	return chainTiling{
		shape: layout.Coord{o.M, o.N}, waves: o.Waves, stages: o.Stages,
		slabs: o.HeadDimSplits, home: kernel.Space(slices.Index(residences, o.Q)), groups: o.WGMMA,
	}
}

// chooseTiling takes the one that is picked, or else the first that fits.
func (c *scorer) chooseTiling() {
	const mostOptions = 12
	var fitting []tunable.Option
	for _, c.chainTiling = range c.tilings() {
		if c.fits(c.registerBudget()) && !slices.Contains(fitting, c.option()) {
			fitting = append(fitting, c.option())
		}
		if len(fitting) > 0 && c.choices == nil || len(fitting) > mostOptions {
			break
		}
	}
	if len(fitting) == 0 { // the last is the smallest
		fitting = append(fitting, c.option())
	}
	option, picked := c.choices.Pick(c.problem(), fitting[1:], c.legal)
	if !picked {
		option = fitting[0]
	}
	c.chainTiling = chainTilingOf(option)
}

func (c *scorer) problem() tunable.Problem {
	p := tunable.Problem{
		Kind: tunable.AttentionTile, Pass: attentionPasses[c.anchors[0].Op], A: c.atom.TypeA.String(),
		GEMMs: len(c.products), Outputs: len(c.anchors),
		Batch: c.in.size(batches), M: c.in.size(rows), N: c.in.size(columns),
		MaskBounds: len(c.bounds()), ScoreTensors: c.tileWords(1), KeysAsRows: c.resident == 1, Version1Nodes: len(c.nodes),
	}
	if len(c.streams) > 0 {
		p.HeadDim, p.ValueHeadDim = head(c.streams[0].value), head(c.streams[len(c.streams)-1].value)
	}
	return p
}

// legal reports whether the kernel can be built with an option.
func (c *scorer) legal(o tunable.Option) bool {
	const mostColumns, mostStages, mostSplits, mostRegisters = 128, 3, 16, 256
	least := max(c.atom.K, 16)
	if c.atom.Name == "" {
		least = max(c.atom.N, least)
	}
	if c.Chip.WaveSize == 1 || !slices.Contains(residences, o.Q) || chainTilingOf(o).option() != o ||
		!powerOfTwoIn(o.Waves, 1, c.Chip.MaxThreads/c.Chip.WaveSize) ||
		!powerOfTwoIn(o.M, o.Waves*c.atom.M, 2*o.Waves*c.atom.M) || !powerOfTwoIn(o.N, least, mostColumns) ||
		!powerOfTwoIn(o.HeadDimSplits, 1, mostSplits) || o.Stages < 1 || o.Stages > mostStages {
		return false
	}
	if o.WGMMA && (c.Chip.WarpGroupWaves == 0 || o.Waves < c.Chip.WarpGroupWaves || c.atom.TypeA.Size() != 2 ||
		c.anchors[0].Op == ir.OpScoreSum || o.Q != tunable.InSharedMemory || o.Stages < 2 || o.HeadDimSplits > 1) {
		return false
	}
	c.chainTiling = chainTilingOf(o)
	return c.fits(mostRegisters)
}

// tilings lists them from the one that reads shared memory least.
func (c *scorer) tilings() (all []chainTiling) {
	height, least := num.CeilPow2(c.in.size(rows)), max(c.atom.K, 16)
	if c.atom.Name == "" {
		least = max(c.atom.N, least)
	}
	if c.Chip.WaveSize == 1 {
		return []chainTiling{{layout.Coord{num.Clamp(height, c.atom.M, 32), 2 * max(least, 32)}, 1, 1, 1, kernel.Shared, false}}
	}
	// A size is the bands of rows in a wave, the columns, and the waves.
	add := func(size [3]int, stages, slabs int, groups bool, homes ...kernel.Space) {
		waves := num.Clamp(height/c.atom.M, 1, min(size[2], c.Chip.MaxThreads/c.Chip.WaveSize))
		shape := layout.Coord{size[0] * waves * c.atom.M, num.Clamp(num.CeilPow2(c.in.size(columns)), least, size[1])}
		if size[0] > 1 && (shape[rows] > height || num.CeilDiv(c.in.size(rows), shape[rows])*c.in.size(batches) < c.Chip.ComputeUnits) || waves == 1 && size[1] > 32 {
			return
		}
		for _, home := range homes {
			all = append(all, chainTiling{shape, waves, stages, slabs, home, groups})
		}
	}
	if group := c.Chip.WarpGroupWaves; group > 0 && c.atom.TypeA.Size() == 2 && height >= group*c.atom.M && c.anchors[0].Op != ir.OpScoreSum {
		sizes := [][3]int{{1, 64, group}, {1, 32, group}, {1, 128, 2 * group}, {2, 64, group}, {1, 64, 2 * group}, {1, 128, group}}
		if c.in.size(rows)*c.in.size(batches) >= 512*c.Chip.ComputeUnits && c.anchors[0].Op == ir.OpAttention && c.tileWords(1) == 0 {
			sizes = slices.Insert(sizes, 0, sizes[map[bool]int{true: 2, false: 3}[head(c.anchors[0]) <= 64]])
		}
		if length := c.in.size(columns); length > 64 && length <= 128 {
			sizes = slices.Insert(sizes, 0, [3]int{1, 128, 2 * group})
		}
		for _, size := range sizes { // never in registers: NVRTC 13.0 may overwrite those of an A that a loop keeps
			add(size, 2, 1, true, kernel.Shared)
		}
	}
	for slabs := 1; slabs <= 16; slabs *= 2 {
		for _, size := range [][3]int{{2, 64, 4}, {2, 32, 4}, {1, 64, 4}, {1, 32, 8}, {1, 32, 4}, {1, 16, 8}, {1, 16, 4}} {
			add(size, 2, slabs, false, kernel.Register, kernel.Shared)
		}
		add([3]int{1, 16, 4}, 1, slabs, false, kernel.Shared, kernel.Global)
	}
	return all
}

// slabWidth returns how many columns of an anchor's result a workgroup computes.
func (c *scorer) slabWidth(n *ir.Node) int { return max(c.padded(n.Args[1])/c.slabs, c.atom.N, 16) }

// fits estimates the registers that a thread's tiles take, and counts the shared memory.
func (c *scorer) fits(limit int) bool {
	size, threads := c.atom.TypeA.Size(), c.waves*c.Chip.WaveSize
	p := tile.NewRowwiseMMA(c.Chip, c.atom, c.shape, c.waves, sliceDepth(c.atom, c.Chip))
	words, shared := 0, 0
	for _, n := range c.anchors {
		width := c.shape[columns]
		if n.Op != ir.OpScoreSum {
			width = c.slabWidth(n)
		}
		if words += c.shape[rows] * width / threads; !p.ChainsInRegisters() {
			shared += c.shape[rows] * c.shape[columns] * size
		}
	}
	for _, n := range c.products {
		words += p.C.Regs()
		if x := n.Args[c.resident]; c.home == kernel.Register {
			words += p.OperandAUpTo(c.padded(x)).Regs() * size / 4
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
	return words <= limit && shared <= c.Chip.SharedBytes && (c.home != kernel.Register || c.atom.Name != "" && !c.duplicates())
}

// registerBudget returns how many registers the heuristic gives to a thread's tiles.
func (c *scorer) registerBudget() int {
	limit := map[int]int{32: 96, 64: 128}[c.Chip.WaveSize]
	if c.Chip.LdMatrix && c.atom.Name != "" { // fragments take few registers, and few instructions to address
		limit = 192
	}
	if c.waves == 1 && c.atom.Name == "" && c.Chip.Dialect == target.AMD { // a lone wave also holds each tile on its way in
		limit /= 2
	}
	return limit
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
func chainParts(n *ir.Node, chip *target.Chip, choices *tunable.Choices) int {
	const leastColumns, height, thin = 256, 64, 32
	in, _ := scoreSpace(n)
	blocks, wanted := num.CeilDiv(in.size(rows), height)*in.size(batches), 2*chip.ComputeUnits
	if in.size(rows) <= thin && chip.WaveSize > 1 { // such workgroups have few waves
		wanted *= 2
	}
	if blocks >= wanted {
		return 1
	}
	problem := tunable.Problem{
		Kind: tunable.AttentionSplit, Pass: attentionPasses[n.Op], Batch: in.size(batches), M: in.size(rows), N: in.size(columns),
	}
	return pickParts(choices, problem, max(min(wanted/blocks, in.size(columns)/leastColumns), 1), 4*in.size(columns)/leastColumns, in.size(columns))
}
