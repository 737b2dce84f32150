package pipeline

import (
	"hipdnn/ir/kernel"
	"hipdnn/tensor/index"
)

// Specialize gives each stage two mbarriers: the consumers wait until it is full, and the producer until it is empty.
// So many waves read a stage in each workgroup of the cluster.
func (p *Pipeline) Specialize(readers int) {
	g, fullArrivals := p.g, 0
	for _, b := range p.streams {
		if b.UsesTMA() {
			fullArrivals++
		}
	}
	if p.streams.ThreadsCopy() {
		fullArrivals += g.Kernel.Threads
	}
	p.full = g.MBarriers("full", p.stages, fullArrivals)
	p.empty = g.MBarriers("empty", p.stages, readers*max(g.Kernel.Cluster, 1))
	for _, b := range p.streams {
		b.full = p.full
	}
}

func (p *Pipeline) barrierOf(barriers *kernel.Memory, step index.Expr) kernel.Ref {
	return kernel.Ref{Mem: barriers, Index: step.Mod(p.stages)}
}

// lap returns how often the pipeline has wrapped around before a step. Its parity is the mbarriers' phase.
func (p *Pipeline) lap(step index.Expr) index.Expr { return step.Div(p.stages) }

// Release tells the cluster's producers that this wave has read a step's stage. Lane i tells workgroup i. Without
// specialisation there is nothing to tell, since the next barrier shows it.
func (p *Pipeline) Release(step index.Expr) {
	g := p.g
	if p.empty == nil {
		return
	}
	arrive := &kernel.MBarrierArrive{MBarrier: p.barrierOf(p.empty, step)}
	if g.Kernel.Cluster > 0 {
		arrive.ClusterRank = g.Lane()
	}
	g.If(index.Below(g.Lane(), max(g.Kernel.Cluster, 1)), func() { g.Emit(arrive) })
}
