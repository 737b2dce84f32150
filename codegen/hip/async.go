package hip

import (
	"fmt"
	"strings"

	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
)

// async prints the statements that hand work to Hopper's copy engine and its warp-group instructions.
func (p *printer) async(s kernel.Stmt) {
	pin := func(arrays []*kernel.Memory) {
		for _, m := range arrays {
			p.line("pin(%s);", m.Name)
		}
	}
	switch s := s.(type) {
	case *kernel.WGMMA:
		p.groups = append(p.groups, s)
		p.line("%s<%t, %t>(&%s, %s, %s, %s);", groupName(s), s.A.Transposed, s.B.Transposed, ref(s.C), matrix(s.A), matrix(s.B), guard(s.Accumulate))
	case *kernel.WGMMAFence:
		pin(s.Registers)
		p.line("group_fence();")
	case *kernel.WGMMACommit:
		p.line("group_commit();")
	case *kernel.WGMMAWait:
		p.line("group_wait<%d>();", s.Pending)
		pin(s.Registers)
	case *kernel.ProxyFence:
		p.line("publish();")
	case *kernel.MBarrierInit:
		p.line("arm(&%s, %d);", ref(s.MBarrier), s.Count)
	case *kernel.MBarrierArrive:
		p.arrive(s)
	case *kernel.WarpSpecialize:
		p.roles(s)
	case *kernel.TMALoad:
		at := make([]string, len(s.Coords))
		for i, e := range s.Coords {
			at[i] = expr(e)
		}
		p.line("copy_box<%d, %d>(&%s, &%s, &%s, %s);", len(at), max(s.Multicast, 1), ref(s.Dst), s.Src.Name, ref(s.MBarrier), strings.Join(at, ", "))
	case *kernel.MBarrierWait:
		p.line("await(&%s, %s);", ref(s.MBarrier), expr(s.Phase))
	default:
		panic(fmt.Sprintf("hip: unknown statement %T", s))
	}
}

func (p *printer) arrive(s *kernel.MBarrierArrive) {
	switch {
	case s.ExpectBytes > 0:
		p.line("expect(&%s, %d);", ref(s.MBarrier), s.ExpectBytes)
	case s.AfterAsyncCopies:
		p.line("arrive_after_copies(&%s);", ref(s.MBarrier))
	case s.ClusterRank != index.Expr{}:
		p.line("arrive_in_member(&%s, %s);", ref(s.MBarrier), expr(s.ClusterRank))
	default:
		p.line("arrive(&%s);", ref(s.MBarrier))
	}
}

func (p *printer) roles(s *kernel.WarpSpecialize) {
	k, r := p.current, p.chip.Occupancy
	each := r.Registers / k.WarpGroups / r.Granule * r.Granule
	p.line("%s();", map[bool]string{false: "__syncthreads", true: "cluster_barrier"}[k.Cluster > 0])
	p.line("if (%v == %d) {", k.WarpGroup, k.WarpGroups-1)
	p.indent++
	p.line("release_registers<%d>();", s.ProducerRegisters)
	p.body(s.Producer)
	p.indent--
	p.line("} else {")
	p.indent++
	p.line("claim_registers<%d>();", (each*k.WarpGroups-s.ProducerRegisters)/(k.WarpGroups-1)/r.Granule*r.Granule)
	p.body(s.Consumer)
	p.indent--
	p.line("}")
}

func matrix(m kernel.WGMMAOperand) string {
	if m.Mem.Space == kernel.Register {
		return "&" + ref(m.Ref)
	}
	return fmt.Sprintf("describe<%d, %d>(%s, %s)", m.LineBytes, m.PanelBytes, m.Mem.Name, expr(m.Index))
}

func groupName(s *kernel.WGMMA) string {
	return fmt.Sprintf("group_mma_%d_%v_%s", s.N, s.Atom.TypeA, map[bool]string{false: "shared", true: "registers"}[s.A.Mem.Space == kernel.Register])
}

// groupPart wraps the instruction that a statement needs.
func groupPart(s *kernel.WGMMA) part {
	kind, sums := s.Atom.TypeA, s.N/2
	var list, outputs []string
	for i := range sums {
		list, outputs = append(list, fmt.Sprintf("%%%d", i)), append(outputs, fmt.Sprintf(`"+f"(c[%d])`, i))
	}
	param, setup, a, turns, inputs := "u64 a", "", fmt.Sprintf("%%%d", sums+4), fmt.Sprintf("%%%d, %%%d", sums+2, sums+3), `"l"(a)`
	if s.A.Mem.Space == kernel.Register {
		param, setup, turns = fmt.Sprintf("const %v* a", kind), "  u32 x[4];\n  __builtin_memcpy(x, a, sizeof x);\n", fmt.Sprintf("%%%d", sums+3)
		a, inputs = fmt.Sprintf("{%%%d, %%%d, %%%d, %%%d}", sums+4, sums+5, sums+6, sums+7), `"r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3])`
	}
	head := fmt.Sprintf("\ntemplate <bool TurnA, bool TurnB> __device__ inline void %s(f32* c, %s, u64 b, bool adds) {\n", groupName(s), param)
	return part{
		name: groupName(s), portable: head + fmt.Sprintf("  group_mma<%d, %v, TurnA, TurnB>(c, a, b, adds);\n}\n", s.N, kind),
		nvrtc: head + setup + fmt.Sprintf("  asm volatile(\"{.reg .pred p; setp.ne.b32 p, %%%d, 0;\"\n", sums+1) +
			fmt.Sprintf("      \"wgmma.mma_async.sync.aligned.m64n%dk16.f32.%v.%[2]v {%s}, %s, %%%d, p, 1, 1, %s;}\"\n", s.N, kind, strings.Join(list, ", "), a, sums, turns) +
			fmt.Sprintf("      : %s\n      : \"l\"(b), \"r\"(i32(adds)), \"n\"(i32(TurnA)), \"n\"(i32(TurnB)), %s);\n}\n", strings.Join(outputs, ", "), inputs),
	}
}
