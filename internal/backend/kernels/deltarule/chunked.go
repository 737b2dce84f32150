package deltarule

import (
	"fmt"
	"slices"
	"sync"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// ChunkTokens is the length of a chunk. With keys of 128 channels, two stages then fit in an AMD compute unit's LDS.
const ChunkTokens = 32

// ChunkedKeySize returns the width to which the chunked form pads keys, or 0 if a chip cannot run it on those.
func ChunkedKeySize(chip *target.Chip, operand tensor.Type, keySize int) int {
	const longestKey = 256
	atom, padded := chip.AttentionAtom(operand, tensor.F32), max(num.CeilPow2(keySize), ChunkTokens)
	if atom.TypeA != operand || atom.IsFMA() || atom.PackedDot != nil || padded > longestKey {
		return 0
	}
	if isShortOfRegisters(chip) && padded == longestKey {
		return 0
	}
	if m := firstMMA(chip, atom, 1); m.K > ChunkTokens || !m.ChainsInRegisters() && !m.GathersHalfWaves() {
		return 0
	}
	return padded
}

// firstMMA is one from which those of the chunked form chain.
func firstMMA(chip *target.Chip, atom *target.Atom, waves int) tile.TiledMMA {
	return tile.NewRowwiseMMA(chip, atom, layout.Coord{waves * atom.M, ChunkTokens}, waves, tile.FragmentK(atom, chip))
}

// chunked is the scan that takes a chunk at a time. Each wave has rows of the state to itself, and everything is
// transposed so that the accumulators of each GEMM are the A of the next, as in flash attention.
type chunked struct {
	*scan
	// mma has a column for each token of a chunk, or for each of as many keys. So it takes the state in blocks.
	mma        tile.TiledMMA
	streams    map[int]stream // by the node's argument
	pipe       *pipeline.Pipeline
	firstChunk index.Expr
}

// stream is the B of one GEMM. If that sums over the columns, their blocks lie one below another in shared memory. Each
// then has the same swizzle, so that one set of addresses serves all.
type stream struct {
	*pipeline.Buffer
	read pipeline.Read
}

func isStacked(b *pipeline.Buffer) bool { return b.KAxis == emit.Columns }

// corner returns where a block of columns starts in the tile.
func (s stream) corner(block int) layout.Point {
	if isStacked(s.Buffer) {
		return layout.Point{index.Const(block * ChunkTokens), index.Zero}
	}
	return layout.Point{index.Zero, index.Const(block * ChunkTokens)}
}

// EmitChunked emits the kernel for an [ir.OpChunkedDeltaRule].
func EmitChunked(g *emit.Generator) {
	c := &chunked{scan: newScan(g), streams: map[int]stream{}}
	keys, dims := c.node.Args[ir.DeltaKey], c.stateDims()
	atom := g.Chip.AttentionAtom(keys.Type, tensor.F32)
	waves := c.waves(atom)
	// The first MMA permutes its columns. The second does not, so the third takes accumulators like its own.
	c.mma = firstMMA(g.Chip, atom, waves).NextGEMM(g.Chip, ChunkTokens).NextGEMM(g.Chip, ChunkTokens)
	state := c.mma.C
	state.Reg = slices.Concat(state.Reg, layout.Run(emit.Columns, ChunkTokens, keys.LastDim().Int()))
	g.Kernel.Summary = fmt.Sprintf("Gated delta rule over %v tokens of %v sequences in chunks of %d, with %v states "+
		"of %v x %v each. A workgroup holds %d rows of one.",
		c.node.Dims[0], dims[0], ChunkTokens, dims[1], dims[2], dims[3], waves*atom.M)
	c.run(state, waves*g.Chip.WaveSize, c.walk)
}

// waves returns how many a workgroup has. Fewer spread a sequence over more compute units, but leave each thread more
// of a chunk to copy, which on AMD passes through its registers.
func (c *chunked) waves(atom *target.Atom) int {
	const most = 4
	if c.Chip.Dialect == target.AMD {
		return c.Chip.MaxThreads / c.Chip.WaveSize
	}
	if index.Product(c.stateDims()[:3]).Typical() >= most*atom.M*c.Chip.ComputeUnits {
		return most
	}
	return most / 2
}

// allocate sets up the pipeline of the five matrices that each chunk brings.
func (c *chunked) allocate() {
	const mostStages = 3
	var buffers pipeline.Buffers
	var reads []pipeline.Read
	stageBytes := 0
	add := func(name string, argument, kAxis int) {
		x := c.node.Args[argument]
		b := pipeline.NewBuffer(c.Generator, pipeline.Operand{
			Name: name, Value: x, Type: x.Type, Atom: c.mma.Atom, KAxis: kAxis,
			Space: emit.Space{Dims: x.Dims, Modes: [][]int{emit.Rows: {2}, emit.Columns: {3}, emit.Batch: {0, 1}}},
		})
		c.streams[argument] = stream{b, pipeline.Read{MMA: c.mma, Side: tile.B, KAxis: kAxis}}
		buffers, reads = append(buffers, b), append(reads, c.streams[argument].read)
		stageBytes += ChunkTokens * x.LastDim().Int() * x.Type.Size()
	}
	add("keys", ir.DeltaKey, emit.Columns)
	add("queries", ir.DeltaQuery, emit.Columns)
	add("solver", ir.DeltaSolver, emit.Columns)
	add("scores", ir.DeltaScores, emit.Columns)
	add("lasting_keys", ir.DeltaLastingKey, emit.Rows)
	stages := min(c.Chip.SharedBytes/stageBytes, mostStages)
	lookahead := stages - 1
	// Registers hold one step, and a wave on AMD can wait only for all of its loads to the LDS.
	if !buffers.AllAsync() || c.Chip.Dialect == target.AMD {
		stages, lookahead = min(stages, 2), 1
	}
	for i, b := range buffers {
		c.Origin = b.Value.Origin
		shape := layout.Coord{ChunkTokens, b.Value.LastDim().Int()}
		if isStacked(b) {
			shape = layout.Coord{shape[emit.Columns], ChunkTokens}
		}
		b.Allocate(pipeline.Config{Tile: shape, Stages: stages}, reads[i])
	}
	c.pipe = pipeline.New(c.Generator, stages, lookahead, buffers)
}

// chunk returns the number of a step's, among those of all sequences. Past the last step it stays in range.
func (c *chunked) chunk(step index.Expr) index.Expr {
	last := c.node.Args[ir.DeltaKey].Dims[0].Plus(-1).Max(index.Zero)
	return c.NameIndex("chunk", c.firstChunk.Add(step).Between(index.Zero, last))
}

func (c *chunked) walk() {
	c.allocate()
	chunks := c.node.Args[ir.DeltaKey].Dims[0]
	first := c.TableEntry(c.node.Args[ir.DeltaFirstChunks], c.sequence).Between(index.Zero, chunks)
	c.firstChunk = c.NameIndex("first_chunk", first)
	steps := c.NameIndex("steps", c.length.CeilDiv(ChunkTokens))
	loop := pipeline.Loop{Name: "step", Consume: c.step, Fetch: func(step index.Expr) {
		chunk := c.chunk(step)
		c.pipe.Fetch(step, index.AtMost(step.Plus(1), steps), func(*pipeline.Buffer) pipeline.Locator {
			return func(p layout.Point) ([]index.Expr, index.Guard) {
				block, token := p[emit.Rows].Div(ChunkTokens), p[emit.Rows].Mod(ChunkTokens)
				column := block.Mul(ChunkTokens).Add(p[emit.Columns])
				return []index.Expr{chunk, c.head, token, column}, index.Below(chunk, chunks)
			}
		})
	}}
	c.pipe.Prologue(loop)
	c.pipe.Run(loop, steps)
	c.pipe.WaitAll() // no copy may outlive the workgroup

	before, after := c.margins()
	c.DynamicLoop("margin", before.Add(after).Min(c.node.Dims[0]).CeilDiv(ChunkTokens), func(step index.Expr) {
		c.store(c.node, c.Fill("zeros", c.node.Type, c.mma.C, 0), func(p layout.Point) ([]index.Expr, index.Guard) {
			place := step.Mul(ChunkTokens).Add(p[emit.Columns])
			isAfter := place.Plus(1).Sub(before).Between(index.Zero, index.One)
			token := place.Add(c.end.Sub(before).Max(index.Zero).Min(isAfter.Mul(c.node.Dims[0].Most())))
			return c.inValues(token, p), index.AtMost(place.Plus(1), before.Add(after))
		})
	})
}

func (c *chunked) inValues(token index.Expr, p layout.Point) []index.Expr {
	return []index.Expr{token, c.head, c.firstRow.Add(p[emit.Rows])}
}

// isShortOfRegisters holds on RDNA, where the state takes a quarter of them, and operands more than elsewhere. Only
// the matrices are then loaded before they are needed.
func isShortOfRegisters(chip *target.Chip) bool {
	const narrowWave = 32
	return chip.Dialect == target.AMD && chip.WaveSize == narrowWave
}

// loadEarly is [scan.startLoad], if there are registers for it.
func (c *chunked) loadEarly(name string, argument int, l layout.Layout, locate locator) func() tile.Tile {
	if isShortOfRegisters(c.Chip) {
		return func() tile.Tile { return c.load(name, c.node.Args[argument], l, locate) }
	}
	return c.startLoad(name, c.node.Args[argument], l, locate)
}

// startDecays returns what gives a chunk's decay for each block of the state.
func (c *chunked) startDecays(chunk index.Expr, blocks int) (decays []func() tile.Tile) {
	l := c.mma.C.Collapse(emit.Rows)
	start := func(l layout.Layout, firstKey int) func() tile.Tile {
		return c.loadEarly("decay", ir.DeltaDecay, l, func(p layout.Point) ([]index.Expr, index.Guard) {
			return []index.Expr{chunk, c.head, p[emit.Columns].Plus(firstKey)}, nil
		})
	}
	if c.node.Args[ir.DeltaDecay].LastDim() == index.One {
		return slices.Repeat([]func() tile.Tile{sync.OnceValue(start(l.Collapse(emit.Columns), 0))}, blocks)
	}
	for block := range blocks {
		decays = append(decays, start(l, block*ChunkTokens))
	}
	return decays
}

// step takes in one chunk.
func (c *chunked) step(step index.Expr, prefetch func()) {
	position, blocks := step.Mul(ChunkTokens), c.state.Layout.Shape()[emit.Columns]/ChunkTokens
	isReal := func(p layout.Point) index.Guard { return index.AtMost(position.Add(p[emit.Columns]).Plus(1), c.length) }
	// The padding reads the last token again, which takes no branch.
	nearest := func(p layout.Point) ([]index.Expr, index.Guard) {
		last := c.node.Dims[0].Plus(-1).Max(index.Zero)
		return c.inValues(c.start.Add(position, p[emit.Columns]).Min(last), p), nil
	}
	c.storeCheckpoints(position)
	values, decays := c.loadEarly("values", ir.DeltaValue, c.mma.C, nearest), c.startDecays(c.chunk(step), blocks)
	prefetch()
	c.PinLoads()

	c.Origin = c.node.Origin
	zeros := func(name string) tile.Tile { return c.Fill(name, c.node.Type, c.mma.C, 0) }
	recalled, output := zeros("recalled"), zeros("output")
	for block := range blocks {
		state := c.operand("rounded_state", c.Slice("state_block", c.state, index.Const(block), blocks))
		c.multiply(recalled, state, ir.DeltaKey, step, block)
		c.multiply(output, state, ir.DeltaQuery, step, block)
	}
	misses, deltas := values(), zeros("deltas")
	c.Each(misses.Layout, func(e tile.Element) {
		miss := tile.Apply(ir.OpSub, c.node.Type, tile.Read(misses.At(e)), tile.Read(recalled.At(e)))
		c.Assign(misses.At(e), c.Where(isReal(e.Point), miss, 0))
	})
	c.multiply(deltas, c.operand("rounded_misses", misses), ir.DeltaSolver, step, 0)
	rounded := c.operand("rounded_deltas", deltas)
	c.multiply(output, rounded, ir.DeltaScores, step, 0)

	for block := range blocks {
		decay, state := decays[block](), c.Slice("state_block", c.state, index.Const(block), blocks)
		c.Origin = c.node.Origin
		c.Each(state.Layout, func(e tile.Element) { c.Accumulate(state, e, ir.OpMul, tile.Read(decay.At(e))) })
		c.multiply(state, rounded, ir.DeltaLastingKey, step, block)
		c.PutSlice(c.state, index.Const(block), state)
	}
	c.store(c.node, output, func(p layout.Point) ([]index.Expr, index.Guard) {
		return c.inValues(c.start.Add(position, p[emit.Columns]), p), isReal(p)
	})
}

// operand rounds some accumulators, and lays them out as the A of the next MMA.
func (c *chunked) operand(name string, sums tile.Tile) tile.Tile {
	kind, l := c.mma.Atom.TypeA, c.mma.OperandUpTo(tile.A, ChunkTokens)
	round := func(e tile.Element) *kernel.Value { return c.Cast(tile.Read(sums.At(e)), kind) }
	if c.mma.ChainsInRegisters() {
		return c.Map(name, kind, l, round)
	}
	both := c.GatherHalfWaves(name+"_gathered", c.mma, c.Map(name, kind, sums.Layout, round))
	return c.Map(name, kind, l, func(e tile.Element) *kernel.Value { return tile.Read(both.At(e)) })
}

// multiply adds to some accumulators the product of an operand and a block of the columns of one of a step's matrices.
func (c *chunked) multiply(sums, a tile.Tile, argument int, step index.Expr, block int) {
	b, fragments := c.streams[argument], ChunkTokens/c.mma.K
	c.Unrolled("k_block", fragments, func(k index.Expr) {
		corner := b.corner(block)
		corner[b.read.KAxis] = corner[b.read.KAxis].Add(k.Mul(c.mma.K))
		c.MMA(c.mma, sums, [2]tile.Tile{c.Slice("a_block", a, k, fragments), b.LoadFragment(b.read, step, corner)})
	})
	if isShortOfRegisters(c.Chip) {
		c.PinMMAs(c.mma, []tile.Tile{sums})
	}
}
