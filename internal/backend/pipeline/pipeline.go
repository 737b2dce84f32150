// Package pipeline moves tiles of GEMM operands from global memory into shared memory (LDS on AMD), some steps ahead
// of the matrix instructions that read them. CUTLASS calls this a multistage mainloop.
//
// A tile travels in one of four ways:
//
//   - Through registers. This works on every chip, and only this way can apply a prologue or transpose the tile.
//   - Directly to the LDS, on gfx950. Each wave later waits for its loads.
//   - By cp.async, from sm_80 on. Each thread commits its copies, and later waits for them.
//   - By TMA, on sm_90. One thread starts the copy, which completes on an mbarrier.
package pipeline

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/ir/kernel"
	"hipdnn/tensor/index"
)

// Buffers are filled in step.
type Buffers []*Buffer

// AllAsync reports whether no tile passes through registers.
func (all Buffers) AllAsync() bool {
	return !slices.ContainsFunc(all, func(b *Buffer) bool { return !b.Async })
}

// ThreadsCopy reports whether every thread starts asynchronous copies for some buffer, which TMA cannot fill.
func (all Buffers) ThreadsCopy() bool {
	return slices.ContainsFunc(all, func(b *Buffer) bool { return b.Async && !b.UsesTMA() })
}

// Pipeline hands the stages of some buffers back and forth between their writers and their readers, with the protocol
// of CUTLASS's pipeline classes:
//
//	producer:  Acquire an empty stage, Fetch a tile for it, and Commit that
//	consumer:  Wait for a full stage, read it, and Release it
//
// Where all waves play both parts, these become workgroup barriers and waits for a count of loads, and [Pipeline.Run]
// puts them in order. After [Pipeline.Specialize], they become mbarriers between a producer warp group and its
// consumers.
type Pipeline struct {
	g       *emit.Generator
	streams Buffers
	// residents are filled once, with the first step.
	residents Buffers
	stages    int
	lookahead int      // the steps by which fetching leads reading
	stores    []func() // of the fetched tiles that wait in registers

	full, empty *kernel.Memory // the mbarriers of a specialised pipeline
}

// New returns the pipeline of some allocated buffers. With a lookahead as large as the stages, the last tile waits in
// registers until a stage is free. With none, each tile is loaded when it is needed.
func New(g *emit.Generator, stages, lookahead int, streams Buffers, residents ...*Buffer) *Pipeline {
	return &Pipeline{g: g, streams: streams, residents: residents, stages: stages, lookahead: lookahead}
}

func (p *Pipeline) buffers() Buffers { return slices.Concat(p.streams, p.residents) }

// InitBarriers gives each TMA buffer its mbarriers. A workgroup barrier must come before the first wait on one.
func (p *Pipeline) InitBarriers() {
	for _, b := range p.buffers() {
		if b.UsesTMA() {
			b.full = p.g.MBarriers(b.Name, b.stages, 1)
		}
	}
}

// Acquire blocks until no wave reads the stage of a step any more.
func (p *Pipeline) Acquire(step index.Expr) {
	switch {
	case p.empty != nil:
		// Wait for the previous lap's readers. A fresh mbarrier passes that wait at once.
		p.g.Emit(&kernel.MBarrierWait{MBarrier: p.barrierOf(p.empty, step), Phase: p.lap(step).Plus(1).Mod(2)})
	case p.lookahead%p.stages == 0:
		p.g.Barrier() // for any other stage, that of the last Wait has shown it
	}
}

// Fetch starts to load a step's tiles. Where needed fails it may skip them.
func (p *Pipeline) Fetch(step index.Expr, needed index.Guard, locate func(b *Buffer) Locator) {
	if !p.streams.AllAsync() {
		needed = nil // registers must outlive this call, so they cannot be inside a branch
	}
	p.g.If(needed, func() {
		for _, b := range p.streams {
			p.stores = append(p.stores, b.Fetch(step, locate(b)))
		}
	})
	if p.full == nil && p.buffers().ThreadsCopy() {
		p.g.Emit(&kernel.AsyncCommit{})
	}
}

// Commit hands a step's stage to the consumers. It stores the tiles that pass through registers.
func (p *Pipeline) Commit(step index.Expr) {
	for _, store := range p.stores {
		store()
	}
	p.stores = nil
	if p.full != nil && p.streams.ThreadsCopy() {
		p.g.Emit(&kernel.MBarrierArrive{MBarrier: p.barrierOf(p.full, step), AfterAsyncCopies: true})
	}
}

// Wait blocks until the stage of a step is full. Without specialisation it ends with a workgroup barrier, and TMA
// copies need [Buffers.WaitTMA] besides.
func (p *Pipeline) Wait(step index.Expr) {
	if p.full == nil {
		p.waitForAllBut(max(p.lookahead-1, 0))
		return
	}
	p.g.Emit(&kernel.MBarrierWait{MBarrier: p.barrierOf(p.full, step), Phase: p.lap(step).Mod(2)})
	if slices.ContainsFunc(p.streams, func(b *Buffer) bool { return !b.UsesTMA() }) {
		p.g.Emit(&kernel.ProxyFence{})
	}
}

// WaitAll is [Pipeline.Wait] for every step that has been committed.
func (p *Pipeline) WaitAll() { p.waitForAllBut(0) }

// WaitOwnCopies blocks until those of this thread have landed. The next barrier then frees the stages for another use.
func (p *Pipeline) WaitOwnCopies() { p.waitOwnForAllBut(0) }

func (p *Pipeline) waitOwnForAllBut(steps int) {
	if p.buffers().ThreadsCopy() {
		p.g.Emit(&kernel.AsyncWait{Pending: steps})
	}
}

func (p *Pipeline) waitForAllBut(steps int) {
	p.waitOwnForAllBut(steps)
	if slices.ContainsFunc(p.buffers(), func(b *Buffer) bool { return b.wgmma && !b.UsesTMA() }) {
		p.g.Emit(&kernel.ProxyFence{})
	}
	p.g.Barrier()
}

// WaitTMA blocks until the TMA copies of a step have landed.
func (all Buffers) WaitTMA(step index.Expr) {
	for _, b := range all {
		if b.UsesTMA() {
			b.g.Emit(&kernel.MBarrierWait{MBarrier: b.fullBarrier(step), Phase: step.Div(b.stages).Mod(2)})
		}
	}
}

func (b *Buffer) fullBarrier(step index.Expr) kernel.Ref {
	return kernel.Ref{Mem: b.full, Index: step.Mod(b.stages)}
}

// Loop is the work of a mainloop in which every wave both loads and multiplies.
type Loop struct {
	Name string // of its variable
	// Fetch calls [Pipeline.Fetch] for a step.
	Fetch func(step index.Expr)
	// Consume reads a step's stage. It calls prefetch once, at the point where a later step's loads are best started.
	Consume func(step index.Expr, prefetch func())
}

// Prologue fills the stages of the first steps.
func (p *Pipeline) Prologue(loop Loop) {
	p.g.Loop(loop.Name, p.lookahead, func(step index.Expr) {
		loop.Fetch(step)
		p.Commit(step)
	})
}

// Run consumes so many steps after the [Pipeline.Prologue], and fetches as many. With a lookahead of 2 it is:
//
//	for s := range steps { wait for s; fetch s+2; consume s; commit s+2 }
//
// With more stages than that, one barrier in each step is enough. It shows that stage s is full, and that all waves are
// done with the stage that step s+2 overwrites.
func (p *Pipeline) Run(loop Loop, steps index.Expr) {
	p.g.DynamicLoop(loop.Name, steps, func(step index.Expr) {
		ahead := step.Plus(p.lookahead)
		if p.lookahead == 0 {
			p.Acquire(step)
			loop.Fetch(step)
			p.Commit(step)
			p.Wait(step)
			loop.Consume(step, func() {})
			return
		}
		p.Wait(step)
		loop.Consume(step, func() { loop.Fetch(ahead) })
		p.Acquire(ahead)
		p.Commit(ahead)
	})
}
