package hip

import (
	"fmt"

	"hipdnn/ir/kernel"
)

func (p *printer) amdStmt(s kernel.Stmt) {
	switch s := s.(type) {
	case *kernel.SchedBarrier:
		for _, result := range s.Results {
			p.line("finish(%s);", ref(result))
		}
		if s.PinsLoads {
			p.line(`asm volatile("" ::: "memory");`)
		}
		p.line("__builtin_amdgcn_sched_barrier(0);")
	case *kernel.SchedGroup:
		p.line("__builtin_amdgcn_sched_group_barrier(%#x, %d, 0);", s.Class, s.Count)
	case *kernel.SetPriority:
		p.line("__builtin_amdgcn_s_setprio(%d);", s.Level)
	case *kernel.PhaseBarrier:
		p.line("phase_barrier<%#x>();", kernel.WaitForShared)
	case *kernel.LoadTransposed:
		p.line("load_transposed(&%s, &%s);", ref(s.Dst), ref(s.Src))
	case *kernel.GatherHalfWaves:
		p.line("gather_half_waves<%d>(&%s, &%s);", s.Width, ref(s.Dst), ref(s.Src))
	case *kernel.IfAnyLane:
		p.block(fmt.Sprintf("if (__builtin_amdgcn_ballot_w%d(%s))", p.chip.WaveSize, value(s.Condition)), s.Body)
	default:
		panic(fmt.Sprintf("hip: AMD chips have no %T", s))
	}
}

func (p *printer) bufferLoad(c *kernel.Copy) {
	name := "buffer_load"
	if c.Async() {
		name = "buffer_load_to_lds"
	}
	base, bytes := c.Descriptor()
	lane, scalar, immediate := c.Src.Split()
	p.line("%s<%d>(&%s, buffer_descriptor<%#x>(%s, %s, %d), %s, %s, %s);", name, c.Width, ref(c.Dst),
		p.chip.BufferFormat, c.Src.Mem.Name, expr(base), bytes, expr(lane), expr(scalar.Add(immediate)), guard(c.Guard))
}
