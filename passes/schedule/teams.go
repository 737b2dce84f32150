package schedule

import (
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/target"
)

// teamwork says how a workgroup's two groups of waves share its tiles, while a third loads for them.
type teamwork int

const (
	alone    teamwork = iota // there is no loader, and a workgroup has one tile
	together                 // each takes half of every tile's rows
	inTurn                   // each takes every other tile, and finishes it while the other multiplies
)

const (
	workers     = 2
	stagingRoom = 16 << 10 // bytes for each worker's epilogue
)

// relay is a contraction whose workgroups stay on their compute units, and walk over the tiles. The ring's steps count on from tile to tile,
// so the loader is never held up by an epilogue.
type relay struct {
	*contraction
	steps              int // in a tile
	rounds             index.Expr
	full, empty, turns *kernel.Memory
	counted            bool
}

func (c *contraction) teamKernel(atom *target.Atom) {
	r, own, cluster := &relay{contraction: c, steps: num.CeilDiv(c.in.size(groupK), c.depth)}, c.shape, 0
	if c.teams == together {
		own[0] /= workers
	}
	if c.pairs {
		cluster = 2
	}
	c.product = tile.NewTiledMMA(c.Chip, atom, own, layout.Coord{c.Chip.WarpGroupWaves, 1}, c.slice)
	blocks := min(c.tileCount(), c.Chip.ComputeUnits&^1)
	c.WarpSpecializedGrid(blocks, workers, cluster, func(block index.Expr) {
		r.rounds = block.Mul(-1).Plus(c.tileCount() + blocks - 1).Div(blocks)
		e := r.prepare()
		c.WarpSpecialize(map[bool]int{false: 40, true: 88}[r.counted], r.load, func(team index.Expr) { r.work(e, team) })
	})
}

func (r *relay) prepare() *epilogue {
	arrivals, readers := 0, r.Chip.WarpGroupWaves*max(r.Kernel.Cluster, 1)
	for _, o := range r.operands {
		if o.prepare(r.stages); o.boxes == nil {
			r.counted = true
		} else if arrivals++; o.side == groupN {
			o.members = r.Kernel.Cluster
		}
	}
	if r.counted {
		arrivals += r.Kernel.Threads
	}
	e := r.newEpilogue(stagingRoom, r.product.C.Regs()/r.product.Atom.C.Regs(), r.Kernel.SharedBytes, workers)
	if r.teams == together {
		readers *= workers
	} else {
		r.turns = r.MBarriers("turn", workers, r.Chip.WarpGroupWaves)
	}
	r.full, r.empty = r.MBarriers("full", r.stages, arrivals), r.MBarriers("empty", r.stages, readers)
	for _, o := range r.operands {
		o.signals = r.full
	}
	return e
}

// enter turns to the workgroup's tile in a round.
func (r *relay) enter(round index.Expr) {
	r.moveTo(r.NameIndex("tile", round.Mul(r.Kernel.Blocks).Add(r.Kernel.Block).Min(index.Const(r.tileCount()-1))))
}

// awaitStage waits for a stage's signal to have ended its phase for the step with a number, or that many laps before.
func (r *relay) awaitStage(signals *kernel.Memory, number index.Expr, laps int) {
	r.Emit(&kernel.MBarrierWait{MBarrier: kernel.Ref{Mem: signals, Index: number.Mod(r.stages)}, Phase: number.Div(r.stages).Plus(laps).Mod(2)})
}

func (r *relay) load() {
	needed := map[bool]int{false: r.Chip.WaveSize, true: r.Kernel.Threads}[r.counted]
	r.Comment("Fill each stage as soon as it is empty.")
	r.If(index.Below(r.Kernel.Thread, needed), func() {
		r.DynamicLoop("round", r.rounds, func(round index.Expr) {
			r.enter(round)
			r.Loop("step", r.steps, func(step index.Expr) {
				number := r.NameIndex("number", round.Mul(r.steps).Add(step))
				r.awaitStage(r.empty, number, 1)
				for _, o := range r.operands {
					o.start(number, step)
				}
				if r.counted {
					r.Emit(&kernel.MBarrierArrive{MBarrier: r.operands[0].signal(number), AfterAsyncCopies: true})
				}
			})
		})
		if r.counted || r.pairs {
			r.Comment("Stay until the copies have landed, and nobody will signal any more.")
			r.Loop("step", r.stages, func(step index.Expr) { r.awaitStage(r.empty, r.rounds.Mul(r.steps).Add(step), 1) })
		}
	})
}

func (r *relay) work(e *epilogue, team index.Expr) {
	count, top := r.rounds, team.Mul(r.product.C.Shape()[0])
	if r.teams == inTurn {
		count, top = count.Add(team.Mul(-1)).Plus(workers-1).Div(workers), index.Const(0)
	}
	r.DynamicLoop("round", count, func(round index.Expr) {
		if r.teams == inTurn {
			r.Emit(&kernel.MBarrierWait{MBarrier: kernel.Ref{Mem: r.turns, Index: team}, Phase: round.Add(team).Plus(1).Mod(2)})
			round = round.Mul(workers).Add(team)
		}
		sums := r.multiply(r.NameIndex("first", round.Mul(r.steps)), top, team)
		r.enter(round)
		r.corner[groupM] = r.corner[groupM].Add(top)
		e.finish(sums, team)
	})
}

// multiply takes a tile's steps from the one with a number on.
func (r *relay) multiply(first, top, team index.Expr) (sums []tile.Tile) {
	for _, n := range r.anchors {
		r.Origin = n.Origin
		sums = append(sums, r.Declare("sum", n.Type, r.product.C))
	}
	r.Loop("step", r.steps, func(step index.Expr) {
		number := r.NameIndex("number", first.Add(step))
		if r.awaitStage(r.full, number, 0); r.counted {
			r.Emit(&kernel.ProxyFence{})
		}
		r.launch(number, top, sums, step)
		r.Emit(&kernel.WGMMAWait{Pending: 1})
		r.If(index.AtMost(index.Const(1), step), func() { r.release(number.Plus(r.stages - 1)) })
	})
	if r.teams == inTurn {
		r.If(index.Below(r.lane(), 1), func() {
			r.Emit(&kernel.MBarrierArrive{MBarrier: kernel.Ref{Mem: r.turns, Index: team.Plus(1).Mod(workers)}})
		})
	}
	r.Emit(&kernel.WGMMAWait{Registers: tile.Registers(sums...)})
	r.release(first.Plus(r.steps - 1))
	return sums
}

func (r *relay) lane() index.Expr { return r.Kernel.Thread.Mod(r.Chip.WaveSize) }

// release tells the cluster's loaders that this wave has read a step's stage.
func (r *relay) release(number index.Expr) {
	s := &kernel.MBarrierArrive{MBarrier: kernel.Ref{Mem: r.empty, Index: number.Mod(r.stages)}}
	if r.pairs {
		s.ClusterRank = r.lane()
	}
	r.If(index.Below(r.lane(), max(r.Kernel.Cluster, 1)), func() { r.Emit(s) })
}
