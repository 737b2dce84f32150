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
	"hipdnn/tensor/index"
)

// atomicDQ is the fifth product of a backward pass in one kernel, as in FlashAttention-2. The kernel for dK and dV has
// dS already, so each step also multiplies that by the workgroup's keys, and adds the result to dQ in memory.
//
// The sum runs over the keys, which the waves have shared out. So dS passes through shared memory, and the waves share
// out dQ's channels instead. Each keeps its channels of all the keys in registers.
type atomicDQ struct {
	node, store *ir.Node
	mma         tile.TiledMMA
	keys        tile.Tile
	exchange    *pipeline.Buffer
}

// CanAddDQ reports whether the kernel that computes dK can also compute dQ, and add it to memory.
func CanAddDQ(dK, dQ *ir.Node, chip *target.Chip) bool {
	if dK.Op != ir.OpScoreMatMul || dQ.Op != ir.OpScoreMatMul || dK.Args[0] != dQ.Args[0] {
		return false
	}
	keysAsRows, queriesAsRows, keys := newProblem(dK), newProblem(dQ), valuesOf(dQ)
	isResident := func(qk *ir.Node) bool { return keysAsRows.resident(qk) == keys }
	return keysAsRows.residentArg == argKeys && queriesAsRows.residentArg == argQueries &&
		index.Product(num.Pick(dK.Args[0].Dims, dQ.Axes)) == keysAsRows.space.Size(rows) &&
		slices.ContainsFunc(keysAsRows.qkGEMMs, isResident) &&
		isAMDMatrixCore(chip, chip.AttentionAtom(keys.Type, dQ.Type))
}

// takeAtomicDQ removes dQ's anchor and its store from a generator's lists. It returns nil if the kernel has none.
func takeAtomicDQ(g *emit.Generator) *atomicDQ {
	at := slices.IndexFunc(g.Stores, func(store *ir.Node) bool { return store.Args[0].AddsAtomically() })
	if at < 0 {
		return nil
	}
	d := &atomicDQ{node: g.Stores[at].Args[0], store: g.Stores[at]}
	g.Stores = slices.Delete(g.Stores, at, at+1)
	g.Anchors = slices.DeleteFunc(g.Anchors, (*ir.Node).AddsAtomically)
	return d
}

// tiledMMA lays out one step's dQ. Waves for which there is no atom left repeat the work of others.
func (d *atomicDQ) tiledMMA(s *scores, c tunable.Option) tile.TiledMMA {
	shape, atom := layout.Coord{c.N, s.outputWidth(d.node, c)}, s.atom
	across := min(c.Waves, shape[columns]/atom.N)
	waves := layout.Coord{min(c.Waves/across, shape[rows]/atom.M), across}
	mma := tile.NewTiledMMA(s.g.Chip, atom, shape, waves, min(tile.FragmentK(atom, s.g.Chip), c.M))
	for _, l := range []*layout.Layout{&mma.C, &mma.Operands[tile.A], &mma.Operands[tile.B]} {
		l.Wave = slices.Concat(l.Wave, make([]layout.Coord, num.Log2(c.Waves/waves.Area())))
	}
	return mma
}

// usage counts the keys and the exchange buffer. The accumulators and fragments take the place of the scores.
func (d *atomicDQ) usage(s *scores, c tunable.Option) (registers, sharedBytes int) {
	size := s.atom.TypeA.Size()
	return d.tiledMMA(s, c).OperandUpTo(tile.B, c.M).Regs() * size / registerBytes, c.M * c.N * size
}

func (d *atomicDQ) read() pipeline.Read { return pipeline.Read{MMA: d.mma, Side: tile.A, KAxis: rows} }

// prepare allocates the exchange buffer, and loads the keys.
func (d *atomicDQ) prepare(f *flash) {
	g, s := f.g, f.scores
	g.Origin, d.mma = d.node.Origin, d.tiledMMA(s, s.config)
	d.exchange = pipeline.NewExchangeBuffer(g, "ds", s.atom, rows)
	config := s.bufferConfig(s.tile(), 1)
	config.Written = s.mma.C
	d.exchange.Allocate(config, d.read())

	keys, l := valuesOf(d.node), d.mma.OperandUpTo(tile.B, s.config.M)
	ev := g.NewEvaluator(l.Shape())
	place := layout.Point{tokenAxis: ev.Vars[emit.Columns], headAxis: ev.Vars[emit.Rows]}
	at, guard := s.locate(keys, rows, s.corner[rows], d.firstChannel(f))(place)
	term := ev.Bind(keys, at, guard)
	ev.Load(l, term.PlainLoad() != nil)
	d.keys = ev.MMAOperand("k_transposed", term, s.atom.TypeA, l)
}

func (d *atomicDQ) firstChannel(f *flash) index.Expr {
	return f.headDimSplit.Mul(f.scores.outputWidth(d.node, f.scores.config))
}

// publish writes a step's dS, already rounded, to shared memory. Rows beyond the last key may hold anything until here.
func (d *atomicDQ) publish(f *flash, dS tile.Tile) {
	g, s := f.g, f.scores
	if keys := s.space.Size(rows); !keys.MultipleOf(s.config.M) {
		whole := dS
		dS = g.Map("ds", s.atom.TypeA, whole.Layout, func(e tile.Element) *kernel.Value {
			return g.Where(index.Below(s.corner[rows].Add(e.Point[rows]), keys), tile.Read(whole.At(e)), 0)
		})
	}
	vars := tile.Vars(s.tile())
	g.Store(dS, d.exchange.Access(vars, vars, index.Const(0)))
}

// add multiplies the published dS by the keys, and adds that to the rows of dQ that a tile's queries have.
func (d *atomicDQ) add(f *flash, t scoreTile) {
	g, s, zero := f.g, f.scores, index.Const(0)
	g.Origin = d.node.Origin
	g.Barrier()
	g.Results[d.node] = g.Fill("dq", d.node.Type, d.mma.C, 0)
	blocks := s.config.M / d.mma.K
	g.Unrolled("k_block", blocks, func(block index.Expr) {
		dS := d.exchange.LoadFragment(d.read(), zero, layout.Point{block.Mul(d.mma.K), zero})
		g.MMA(d.mma, g.Results[d.node], [2]tile.Tile{dS, g.Slice("k_block", d.keys, block, blocks)})
	})
	s.interleave(blocks*d.exchange.ReadInstructions(d.read()), blocks*d.mma.Instructions())
	g.SchedBarrier()

	ev, kept := g.NewEvaluator(d.mma.C.Shape()), d.node.Kept()
	query, channel := t.number.Mul(s.config.N).Add(ev.Vars[emit.Rows]), d.firstChannel(f).Add(ev.Vars[emit.Columns])
	at, guard := s.space.Point(emit.Unused, query, s.corner[modeBatch], emit.Unused)
	point := ir.Reshaped(append(num.Pick(at, kept), channel), d.node.Remaining(), d.node.Dims)
	ev.Store(d.mma.C, []*ir.Node{d.store}, point, guard.And(index.Below(channel, d.node.LastDim())))
}
