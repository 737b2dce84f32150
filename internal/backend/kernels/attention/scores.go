package attention

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// The tiles of Q, K and V have tokens along their rows, and the head dimension along their columns.
const (
	tokenAxis = emit.Rows
	headAxis  = emit.Columns
)

// scores computes tiles of scores, which every attention kernel starts from: the QK GEMMs, and then the elementwise
// work on them, such as a scale, a bias and the mask.
type scores struct {
	g       *emit.Generator
	problem problem
	space   emit.Space
	config  tunable.Option
	atom    *target.Atom
	mma     tile.TiledMMA
	// qk is mma, unless Q and K have 8 bits. It then has their instruction, and the same accumulators.
	qk tile.TiledMMA

	streams  pipeline.Buffers // of K and V
	streamOf map[*ir.Node]*pipeline.Buffer
	// residents holds the Q of each QK GEMM, and residentBuffers the buffers of those that lie in shared memory.
	residents       []resident
	residentBuffers pipeline.Buffers

	pipe *pipeline.Pipeline
	dQ   *atomicDQ // nil unless the kernel for dK and dV computes it too

	corner [modeCount]index.Expr // of the workgroup's tile; the columns are given step by step
}

// resident is a QK GEMM's Q. With neither a buffer nor registers, it is read from global memory in every step.
type resident struct {
	value     *ir.Node
	buffer    *pipeline.Buffer
	stage     index.Expr // of the buffer
	registers tile.Tile
}

func newScores(g *emit.Generator) *scores {
	dQ := takeAtomicDQ(g)
	p, first := newProblem(g.Anchors...), g.Anchors[0]
	s := &scores{g: g, problem: p, space: p.space, dQ: dQ, streamOf: map[*ir.Node]*pipeline.Buffer{}}
	operand := first.Args[0]
	switch {
	case len(p.qkGEMMs) > 0 && p.qkGEMMs[0].Args[argQueries].Type.Size() > 1:
		operand = p.qkGEMMs[0].Args[argQueries]
	case !p.isBiasGradient():
		operand = valuesOf(first)
	}
	s.atom = g.Chip.AttentionAtom(operand.Type, first.Type)
	for _, n := range p.qkGEMMs {
		s.addStream("k", p.streamed(n), headAxis)
	}
	if !p.isBiasGradient() {
		for _, n := range p.anchors {
			s.addStream("v", valuesOf(n), tokenAxis)
		}
	}
	s.config = s.chooseConfig()
	s.mma = s.qkMMA(s.config)
	s.qk = s.mma
	if len(p.qkGEMMs) > 0 {
		s.qk = s.mma.WithAtom(g.Chip, s.atomFor(p.qkGEMMs[0].Args[argQueries]))
	}
	return s
}

// atomFor returns the instruction that takes an operand.
func (s *scores) atomFor(x *ir.Node) *target.Atom {
	if x.Type.Size() == 1 {
		return s.g.Chip.Atom(x.Type, tensor.F32)
	}
	return s.atom
}

func (s *scores) qkMMA(c tunable.Option) tile.TiledMMA {
	return tile.NewRowwiseMMA(s.g.Chip, s.atom, layout.Coord{c.M, c.N}, c.Waves, tile.FragmentK(s.atom, s.g.Chip))
}

// tile returns the shape of a tile of scores.
func (s *scores) tile() layout.Coord { return layout.Coord{s.config.M, s.config.N} }

func (s *scores) threads() int { return s.config.Waves * s.g.Chip.WaveSize }

// addStream gives an operand a buffer, unless it has one. In a backward pass, one tile of K serves two GEMMs.
func (s *scores) addStream(name string, x *ir.Node, kAxis int) {
	if s.streamOf[x] == nil {
		s.streamOf[x] = s.newBuffer(name, x, columns, kAxis)
		s.streams = append(s.streams, s.streamOf[x])
	}
}

// newBuffer takes an operand whose tokens follow the rows or the columns of the scores.
func (s *scores) newBuffer(name string, x *ir.Node, mode, kAxis int) *pipeline.Buffer {
	headDim := len(s.space.Dims)
	space := emit.Space{
		Dims: slices.Clone(x.Dims), Modes: [][]int{s.space.Modes[mode], {headDim}, s.space.Modes[modeBatch]},
	}
	for _, axis := range s.space.Modes[mode] { // its tiles span the whole mode, even where it is broadcast
		space.Dims[axis] = s.space.Dims[axis]
	}
	return pipeline.NewBuffer(s.g, pipeline.Operand{
		Name: name, Value: x, Type: s.atomFor(x).TypeA, Space: space, Atom: s.atomFor(x), KAxis: kAxis,
	})
}

// bufferConfig allows TMA only if no streamed tile passes through registers. Such tiles are also fetched past the last
// step, and a TMA copy that nobody waits for would outlive its workgroup.
func (s *scores) bufferConfig(shape layout.Coord, stages int) pipeline.Config {
	return pipeline.Config{Tile: shape, Stages: stages, WGMMA: s.config.WGMMA, NoTMA: !s.streams.AllAsync()}
}

// paddedHeadDim returns the width of an operand's tiles.
func (s *scores) paddedHeadDim(x *ir.Node) int {
	return max(num.CeilPow2(x.LastDim().Int()), tile.FragmentK(s.atomFor(x), s.g.Chip), s.atom.N, leastTileSide)
}

// point returns a coordinate of the scores, from a row within the workgroup's tile and an absolute column.
func (s *scores) point(row, column index.Expr) ([]index.Expr, index.Guard) {
	return s.space.Point(s.corner[rows].Add(row), column, s.corner[modeBatch], s.corner[modeSummed])
}

// locate places an operand's tile at a position among the rows or the columns, and along the head dimension.
func (s *scores) locate(x *ir.Node, mode int, firstToken, firstChannel index.Expr) pipeline.Locator {
	return func(place layout.Point) ([]index.Expr, index.Guard) {
		positions := []index.Expr{emit.Unused, emit.Unused, s.corner[modeBatch], s.corner[modeSummed]}
		positions[mode] = firstToken.Add(place[tokenAxis])
		at, guard := s.space.Point(positions...)
		channel := firstChannel.Add(place[headAxis])
		return ir.Broadcasted(append(at, channel), x.Dims), guard.And(index.Below(channel, x.LastDim()))
	}
}

// qkRead says how the QK GEMMs read a resident or a streamed tile.
func (s *scores) qkRead(side int) pipeline.Read {
	return pipeline.Read{MMA: s.qk, Side: side, KAxis: headAxis}
}

// allocateStreams lays out the streamed operands, given how the PV GEMMs read them.
func (s *scores) allocateStreams(pvReads map[*pipeline.Buffer][]pipeline.Read) {
	for _, b := range s.streams {
		reads := pvReads[b]
		if slices.ContainsFunc(s.problem.qkGEMMs, func(n *ir.Node) bool { return s.problem.streamed(n) == b.Value }) {
			reads = append(reads, s.qkRead(tile.B))
		}
		config := s.bufferConfig(layout.Coord{s.config.N, s.paddedHeadDim(b.Value)}, s.stages())
		config.LiveColumns = b.Value.LastDim().Int()
		config.TransposedCopy = s.wantsTransposedCopy(b) && s.usage(s.config).transposedCopies
		s.g.Origin = b.Value.Origin
		b.Allocate(config, reads...)
	}
}

// stages returns those of the streams. A single step needs only one, if nothing is fetched past it.
func (s *scores) stages() int {
	isSpecialized := s.config.Specialization != tunable.Unspecialized
	if s.space.Tiles(s.tile())[columns].Most() == 1 && s.streams.AllAsync() && !isSpecialized {
		return 1
	}
	return s.config.Stages
}

// wantsTransposedCopy reports whether a stream is also the V of a PV GEMM, which would read it element by element.
func (s *scores) wantsTransposedCopy(b *pipeline.Buffer) bool {
	isValues := func(n *ir.Node) bool { return !s.problem.isBiasGradient() && valuesOf(n) == b.Value }
	return s.hasAMDMatrixCores() && slices.ContainsFunc(s.problem.anchors, isValues) && b.WantsTransposedCopy(tokenAxis)
}

// loadResidents starts to bring each Q to where it stays, and sets up the pipeline with a lookahead.
func (s *scores) loadResidents(lookahead int) {
	zero := index.Const(0)
	for _, n := range s.problem.qkGEMMs {
		q := resident{value: s.problem.resident(n)}
		s.g.Origin = q.value.Origin
		switch s.config.Q {
		case tunable.InRegisters:
			q.registers = s.loadFromGlobal(q.value, s.qk.OperandUpTo(tile.A, s.paddedHeadDim(q.value)), zero)
		case tunable.InSharedMemory:
			q = s.allocateResident(n, 1)
			s.residentBuffers = append(s.residentBuffers, q.buffer)
		}
		s.residents = append(s.residents, q)
	}
	s.g.PinLoads() // or the mainloop would have waits for them, which would also wait for its own loads
	s.pipe = pipeline.New(s.g, s.config.Stages, lookahead, s.streams, s.residentBuffers...)
	s.pipe.InitBarriers()
	for _, b := range s.residentBuffers {
		b.Fetch(zero, s.locate(b.Value, rows, s.corner[rows], zero))()
	}
}

// allocateResident gives the Q of a QK GEMM a buffer in shared memory.
func (s *scores) allocateResident(qk *ir.Node, stages int) resident {
	q := resident{value: s.problem.resident(qk), stage: index.Zero}
	q.buffer = s.newBuffer("q", q.value, rows, headAxis)
	q.buffer.Allocate(s.bufferConfig(layout.Coord{s.config.M, s.paddedHeadDim(q.value)}, stages), s.qkRead(tile.A))
	return q
}

// loadFromGlobal reads fragments of Q straight from global memory.
func (s *scores) loadFromGlobal(x *ir.Node, l layout.Layout, firstChannel index.Expr) tile.Tile {
	ev := s.g.NewEvaluator(l.Shape())
	at, guard := s.locate(x, rows, s.corner[rows], firstChannel)(ev.Vars)
	term := ev.Bind(x, at, guard)
	ev.Load(l, term.PlainLoad() != nil)
	return ev.MMAOperand("q_fragment", term, s.atomFor(x).TypeA, l)
}

// residentFragment returns one block of Q along the head dimension.
func (s *scores) residentFragment(q resident, kBlock index.Expr) tile.Tile {
	zero, firstChannel := index.Const(0), kBlock.Mul(s.qk.K)
	switch s.config.Q {
	case tunable.InRegisters:
		return s.g.Slice("q_block", q.registers, kBlock, s.paddedHeadDim(q.value)/s.qk.K)
	case tunable.InSharedMemory:
		return q.buffer.LoadFragment(s.qkRead(tile.A), zero, layout.Point{zero, firstChannel})
	}
	return s.loadFromGlobal(q.value, s.qk.Operands[tile.A], firstChannel)
}

// fetch starts to load the K and V tiles with a number into a step's stage, at least where they are needed.
func (s *scores) fetch(step, kvTile index.Expr, needed index.Guard) {
	s.pipe.Fetch(step, needed, func(b *pipeline.Buffer) pipeline.Locator {
		return s.locate(b.Value, columns, kvTile.Mul(s.config.N), index.Const(0))
	})
}

// multiplyQK runs the QK GEMMs on a tile's stage, for the terms of an evaluator.
func (s *scores) multiplyQK(t scoreTile, ev *emit.Evaluator) {
	g, step, zero := s.g, t.step, index.Const(0)
	accumulators := make([]tile.Tile, len(s.problem.qkGEMMs))
	for i, n := range s.problem.qkGEMMs {
		g.Origin = n.Origin
		if s.config.WGMMA { // whose first instruction overwrites them
			accumulators[i] = g.Declare("qk", n.Type, s.qk.C)
		} else {
			accumulators[i] = g.Fill("qk", n.Type, s.qk.C, 0)
		}
		g.Results[n] = accumulators[i]
	}
	if s.config.WGMMA {
		g.Emit(&kernel.WGMMAFence{})
	}
	for i, n := range s.problem.qkGEMMs {
		q, k := s.residents[i], s.streamOf[s.problem.streamed(n)]
		g.Origin = n.Origin
		s.loopOverK(s.qk, q.value.LastDim().Int(), s.config.Q == tunable.InRegisters, func(kBlock index.Expr) {
			corner := layout.Point{zero, kBlock.Mul(s.qk.K)}
			if s.config.WGMMA {
				sources := [2]tile.WGMMASource{
					q.buffer.WGMMASource(headAxis, q.stage, corner), k.WGMMASource(headAxis, step, corner),
				}
				g.WGMMA(s.qk, accumulators[i], sources, index.AtMost(index.Const(1), kBlock))
				return
			}
			a := s.residentFragment(q, kBlock)
			g.MMA(s.qk, accumulators[i], [2]tile.Tile{a, k.LoadFragment(s.qkRead(tile.B), step, corner)})
		})
		if s.config.WGMMA {
			g.Emit(&kernel.WGMMACommit{})
		}
	}
	reads, mmas := 0, 0
	for i, n := range s.problem.qkGEMMs {
		blocks := num.CeilDiv(s.residents[i].value.LastDim().Int(), s.qk.K)
		reads += blocks * s.streamOf[s.problem.streamed(n)].ReadInstructions(s.qkRead(tile.B))
		mmas += blocks * s.qk.Instructions()
	}
	s.interleave(reads, mmas)
	if !s.config.WGMMA {
		return
	}
	if t.waitForQK != nil {
		t.waitForQK(accumulators)
		return
	}
	last := len(accumulators) - 1
	if last > 0 { // a backward pass computes P while dO·Vᵀ runs
		g.Emit(&kernel.WGMMAWait{Pending: 1, Registers: tile.Registers(accumulators[:last]...)})
		early := ev.HoistBefore(s.problem.qkGEMMs[last])
		g.Emit(&kernel.WGMMAWait{Pending: 1, Registers: tile.Registers(early...)})
		t.waitAgain()
	}
	g.Emit(&kernel.WGMMAWait{Registers: tile.Registers(accumulators[max(last, 0):]...)})
}

// loopOverK is [emit.Generator.LoopOverK], but keeps the loop rolled on RDNA. There a fragment takes many registers,
// and unrolled, the compiler would load all fragments first. An A in registers can only be indexed by an unrolled loop.
func (s *scores) loopOverK(mma tile.TiledMMA, length int, aInRegisters bool, body func(kBlock index.Expr)) {
	const narrowWave = 32
	if !aInRegisters && s.g.Chip.WaveSize == narrowWave && !s.g.Chip.LdMatrix {
		s.g.Loop("k_block", num.CeilDiv(length, mma.K), body)
	} else {
		s.g.LoopOverK(mma, length, body)
	}
}

// scoreTile names one tile of scores.
type scoreTile struct {
	step   index.Expr // of the pipeline, whose stage holds the tile's K and V
	number index.Expr // along the columns
	// needsMask holds unless all the tile's scores are known to be visible.
	needsMask index.Guard
	// prefetch, unless it is nil, starts a later step's loads. They follow this step's own, since loads return in
	// order.
	prefetch func()
	// waitForQK, unless it is nil, takes the place of the wait for the QK GEMMs' wgmma. It may start other work first.
	waitForQK func(accumulators []tile.Tile)
	// waitAgain repeats the wait for the step's stage, which has passed. The compiler moves no work across that.
	waitAgain func()
}

// computedScores holds functions of one tile of scores.
type computedScores struct {
	tiles []tile.Tile
	// ev has also loaded what the later nodes need, and later holds their terms.
	ev    *emit.Evaluator
	later []*emit.Term
}

// compute evaluates and masks some functions of a tile of scores. All loads, those for the later nodes too, are issued
// before the QK GEMMs, which hide their latency.
func (s *scores) compute(functions, later []*ir.Node, t scoreTile) computedScores {
	g, l, ev := s.g, s.mma.C, s.g.NewEvaluator(s.tile())
	column := t.number.Mul(s.config.N).Add(ev.Vars[columns])
	at, guard := s.point(ev.Vars[rows], column)
	terms := ev.BindAll(functions, at, guard)
	out := computedScores{ev: ev, later: ev.BindAll(later, at, guard)}
	for _, load := range ev.Loads { // the compiler may hoist the others out of the loop
		load.Access.InMainloop = load.Access.Offset.Uses(ev.Vars[columns])
	}
	ev.Load(l, false)
	if t.prefetch != nil {
		t.prefetch()
	}
	g.PinLoads()
	s.multiplyQK(t, ev)
	g.SchedBarrier()
	for _, n := range functions {
		out.tiles = append(out.tiles, g.Declare("scores", n.Type, l))
	}
	ev.ForEach(nil, func(e *emit.Element) {
		for i, term := range terms {
			g.Assign(out.tiles[i].At(e.At), e.Value(term))
		}
	})

	visible := s.visible(s.maskBounds(), at).And(index.Below(column, s.space.Size(columns)))
	if s.hasAMDMatrixCores() {
		visible = s.mergedMask(at, ev.Vars[columns], t.number.Mul(s.config.N))
	}
	if len(visible) == 0 {
		return out
	}
	g.If(t.needsMask, func() {
		g.Each(l, func(e tile.Element) {
			for _, x := range out.tiles {
				g.Assign(x.At(e),
					g.Where(visible.Subst(e.Bindings(ev.Vars)), tile.Read(x.At(e)), s.problem.maskedValue()))
			}
		})
	})
	return out
}
