package pipeline

import (
	"slices"

	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
)

// Pipeline is some allocated buffers that are filled in step.
type Pipeline []*Buffer

// InitBarriers gives each TMA buffer its mbarriers. A workgroup barrier must come before the first wait on one.
func (p Pipeline) InitBarriers() {
	for _, b := range p {
		if b.UsesTMA() {
			b.Full = b.g.MBarriers(b.Name, b.stages, 1)
		}
	}
}

// AllAsync reports whether no tile passes through registers.
func (p Pipeline) AllAsync() bool {
	return !slices.ContainsFunc(p, func(b *Buffer) bool { return !b.Async })
}

// UsesCpAsync reports whether any buffer is filled by cp.async.
func (p Pipeline) UsesCpAsync() bool {
	return slices.ContainsFunc(p, func(b *Buffer) bool { return b.Async && !b.UsesTMA() })
}

// Commit ends the copies of one step.
func (p Pipeline) Commit() {
	if p.UsesCpAsync() {
		p[0].g.Emit(&kernel.AsyncCommit{})
	}
}

// Wait blocks until the workgroup's copies have landed, but for those of the latest few steps. It ends with a workgroup
// barrier, which also shows that every wave has finished reading the previous stage. TMA copies need [Pipeline.WaitTMA]
// besides.
func (p Pipeline) Wait(stepsInFlight int) {
	g := p[0].g
	if p.UsesCpAsync() {
		g.Emit(&kernel.AsyncWait{Pending: stepsInFlight})
	}
	writtenByThreads := slices.ContainsFunc(p, func(b *Buffer) bool { return !b.UsesTMA() })
	if p[0].wgmma && writtenByThreads {
		g.Emit(&kernel.ProxyFence{})
	}
	g.Barrier()
}

// WaitTMA blocks until the TMA copies of a step have landed.
func (p Pipeline) WaitTMA(step index.Expr) {
	for _, b := range p {
		if b.UsesTMA() {
			b.g.Emit(&kernel.MBarrierWait{MBarrier: b.FullBarrier(step), Phase: step.Div(b.stages).Mod(2)})
		}
	}
}

// FullBarrier returns the mbarrier of a step's stage.
func (b *Buffer) FullBarrier(step index.Expr) kernel.Ref {
	return kernel.Ref{Mem: b.Full, Index: step.Mod(b.stages)}
}
