package hip

import (
	"fmt"
	"slices"
	"strings"

	"hipdnn/ir/kernel"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// hopperStmt prints wgmma, TMA, mbarriers and warp specialisation, as calls of the prelude's wrappers around their PTX.
func (p *printer) hopperStmt(s kernel.Stmt) {
	switch s := s.(type) {
	case *kernel.WGMMA:
		p.wgmmas = append(p.wgmmas, s)
		p.line("%s<%t, %t>(&%s, %s, %s, %s);", wgmmaName(s), s.A.Transposed, s.B.Transposed,
			ref(s.C), wgmmaOperand(s.A), wgmmaOperand(s.B), guard(s.Accumulate))
	case *kernel.WGMMAFence:
		p.fenceRegisters(s.Registers)
		p.line("wgmma_fence();")
	case *kernel.WGMMACommit:
		p.line("wgmma_commit();")
	case *kernel.WGMMAWait:
		p.line("wgmma_wait<%d>();", s.Pending)
		p.fenceRegisters(s.Registers)
	case *kernel.LaunchDependents:
		p.line("launch_dependents();")
	case *kernel.GridDependencyWait:
		p.line("grid_dependency_wait();")
	case *kernel.ProxyFence:
		p.line("fence_proxy_async();")
	case *kernel.MBarrierInit:
		p.line("mbarrier_init(&%s, %d);", ref(s.MBarrier), s.Count)
	case *kernel.MBarrierArrive:
		p.arrive(s)
	case *kernel.MBarrierWait:
		p.line("mbarrier_wait(&%s, %s);", ref(s.MBarrier), expr(s.Phase))
	case *kernel.WarpSpecialize:
		p.warpSpecialize(s)
	case *kernel.ClusterBarrier:
		p.line("cluster_barrier();")
	case *kernel.ClusterLoad:
		p.line("%s = *in_cluster(&%s, %s);", ref(s.Dst), ref(s.Src), expr(s.Rank))
	case *kernel.TMALoad:
		p.tmaLoad(s)
	default:
		panic(fmt.Sprintf("hip: unknown statement %T", s))
	}
}

func (p *printer) tmaLoad(s *kernel.TMALoad) {
	var place []string
	for _, e := range slices.Concat(s.Coords, s.Offsets) {
		place = append(place, expr(e))
	}
	function := fmt.Sprintf("tma_load<%d, %d, %t>", len(s.Coords), max(s.Multicast, 1), s.Src.Streamed)
	if len(s.Offsets) > 0 {
		function = fmt.Sprintf("tma_load_im2col<%d, %d>", len(s.Coords), max(s.Multicast, 1))
	}
	p.line("%s(&%s, &%s, &%s, %s);", function, ref(s.Dst), s.Src.Name, ref(s.MBarrier), strings.Join(place, ", "))
}

func (p *printer) fenceRegisters(arrays []*kernel.Memory) {
	for _, m := range arrays {
		p.line("fence_registers(%s);", m.Name)
	}
}

func (p *printer) arrive(s *kernel.MBarrierArrive) {
	switch {
	case s.ExpectBytes > 0:
		p.line("mbarrier_arrive_expect_tx(&%s, %d);", ref(s.MBarrier), s.ExpectBytes)
	case s.AfterAsyncCopies:
		p.line("cp_async_mbarrier_arrive(&%s);", ref(s.MBarrier))
	case s.ClusterRank != index.Expr{}:
		p.line("mbarrier_arrive_cluster(&%s, %s);", ref(s.MBarrier), expr(s.ClusterRank))
	default:
		p.line("mbarrier_arrive(&%s);", ref(s.MBarrier))
	}
}

func (p *printer) warpSpecialize(s *kernel.WarpSpecialize) {
	k, file := p.current, p.chip.Occupancy
	roundDown := func(registers int) int { return registers / file.Granule * file.Granule }
	// The launch gives each warp group an equal share. The consumers then take what the producer gives up.
	total, consumers := roundDown(file.Registers/k.WarpGroups)*k.WarpGroups, k.WarpGroups-1
	if k.Cluster > 0 {
		p.line("cluster_barrier();")
	} else {
		p.line("__syncthreads();")
	}
	p.line("if (%v == %d) { // the producer", k.WarpGroup, consumers)
	p.indent++
	p.line("setmaxnreg_dec<%d>();", s.ProducerRegisters)
	p.body(s.Producer)
	p.indent--
	p.line("} else { // a consumer")
	p.indent++
	p.line("setmaxnreg_inc<%d>();", roundDown((total-s.ProducerRegisters)/consumers))
	p.body(s.Consumer)
	p.indent--
	p.line("}")
}

func wgmmaOperand(m kernel.WGMMAOperand) string {
	if m.Mem.Space == kernel.Register {
		return "&" + ref(m.Ref)
	}
	return fmt.Sprintf("matrix_descriptor<%d, %d>(%s, %s)", m.LineBytes, m.PanelBytes, m.Mem.Name, expr(m.Index))
}

// wgmmaName follows CUTLASS in calling the instruction rs if A is in registers, and ss if both are in shared memory.
func wgmmaName(s *kernel.WGMMA) string {
	sources := "ss"
	if s.A.Mem.Space == kernel.Register {
		sources = "rs"
	}
	types := s.Atom.TypeA.String()
	if s.Atom.TypeA.Size() == 1 {
		types += "_" + s.Atom.TypeB.String()
	}
	return fmt.Sprintf("wgmma_m64n%dk%d_%s_%s", s.N, s.Atom.K, types, sources)
}

// wgmmaPart wraps the instruction that a statement needs. See "wgmma.mma_async" in the PTX ISA.
func wgmmaPart(s *kernel.WGMMA) part {
	var asm asmOperands
	atom, constraint := s.Atom, "+f"
	if !atom.Accumulator.IsFloat() {
		constraint = "+r"
	}
	accumulators, outputs := asm.array(constraint, "c", s.N/2)
	b, accumulate, transposeA, transposeB := asm.next(), asm.next(), asm.next(), asm.next()
	var paramA, setup, a, inputA, transposes string
	if s.A.Mem.Space == kernel.Register { // which cannot be transposed
		const words = 4
		paramA, transposes = fmt.Sprintf("const %v* a", s.Atom.TypeA), transposeB
		setup = fmt.Sprintf("  u32 x[%d];\n  __builtin_memcpy(x, a, sizeof x);\n", words)
		a, inputA = asm.array("r", "x", words)
	} else {
		paramA, transposes = "u64 a", transposeA+", "+transposeB
		a, inputA = asm.next(), `"l"(a)`
	}
	head := fmt.Sprintf("\ntemplate <bool TransposeA, bool TransposeB>\n"+
		"__device__ inline void %s(%v* c, %s, u64 b, bool accumulate) {\n", wgmmaName(s), atom.Accumulator, paramA)
	types, modifiers := fmt.Sprintf("f32.%v.%v", atom.TypeA, atom.TypeB), ", 1, 1, "+transposes
	if !atom.Accumulator.IsFloat() { // whose operands can be neither negated nor transposed
		types, modifiers = "s32."+ptxBytes[atom.TypeA]+"."+ptxBytes[atom.TypeB], ""
	} else if atom.TypeA.Size() == 1 {
		types, modifiers = "f32."+ptxBytes[atom.TypeA]+"."+ptxBytes[atom.TypeB], ", 1, 1"
	}
	body := fmt.Sprintf(`  asm volatile("{.reg .pred p; setp.ne.b32 p, %s, 0;"
      "wgmma.mma_async.sync.aligned.m64n%dk%d.%s %s, %s, %s, p%s;}"
      : %s
      : "l"(b), "r"(i32(accumulate)), "n"(i32(TransposeA)), "n"(i32(TransposeB)), %s);
`, accumulate, s.N, atom.K, types, accumulators, a, b, modifiers, outputs, inputA)
	emulated := fmt.Sprintf("  wgmma<%d, %v, %v, TransposeA, TransposeB>(c, a, b, accumulate);\n",
		s.N, emulatedType(atom.TypeA), emulatedType(atom.TypeB))
	return part{name: wgmmaName(s), portable: head + emulated + "}\n", nvrtc: head + setup + body + "}\n"}
}

var ptxBytes = map[tensor.Type]string{tensor.I8: "s8", tensor.U8: "u8", tensor.F8E4M3: "e4m3", tensor.F8E5M2: "e5m2"}

// emulatedType names an operand's type for the emulator, to which the kernels' 8-bit floats would be plain bytes.
func emulatedType(t tensor.Type) string {
	if t.IsSmallFloat() {
		return "host::" + ptxBytes[t]
	}
	return t.String()
}
