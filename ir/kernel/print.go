package kernel

import (
	"fmt"
	"slices"
	"strings"

	"hipdnn/ir"
)

func (k *Kernel) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "kernel %s blocks=%v threads=%d\n", k.Name, k.Blocks, k.AllThreads())
	for _, m := range k.Signature() {
		fmt.Fprintf(&out, "  param %v\n", m)
	}
	for _, m := range k.Shared {
		fmt.Fprintf(&out, "  shared %v offset=%d\n", m, m.Offset)
	}
	printBody(&out, "  ", k.Body)
	return out.String()
}

func (m *Memory) String() string { return fmt.Sprintf("%s %v[%d]", m.Name, m.Type, m.Len) }

func (r Ref) String() string { return fmt.Sprintf("%s[%v]", r.Mem.Name, r.Index) }

func (v *Value) String() string {
	if v.Name != "" {
		return v.Name
	}
	return v.definition()
}

func (v *Value) definition() string {
	switch {
	case v.Op == ir.OpConst:
		return fmt.Sprint(v.Const)
	case v.Op == ir.OpLoad:
		return v.Ref.String()
	case v.Op == ir.OpIndex && len(v.Guard) > 0:
		return "(" + v.Guard.String() + ")"
	case v.Op == ir.OpIndex:
		return "(" + v.Ref.Index.String() + ")"
	case v.Op == ir.OpShuffleXor:
		return fmt.Sprintf("shuffle_xor(%v, %d)", v.Args[0], v.LaneMask)
	}
	args := make([]string, len(v.Args))
	for i, a := range v.Args {
		args[i] = a.String()
	}
	return fmt.Sprintf("%v.%v(%s)", v.Op, v.Type, strings.Join(args, ", "))
}

func (c *Copy) String() string {
	verb := "copy"
	if c.Atomic {
		verb = "atomic_add"
	}
	text := fmt.Sprintf("%s %d %v <- %v", verb, c.Width, c.Dst, c.Src)
	if c.HasBase() {
		text += fmt.Sprintf(" base %v", c.Base)
	}
	if len(c.Guard) > 0 {
		text += " if " + c.Guard.String()
	}
	return text
}

func printBody(out *strings.Builder, indent string, body []Stmt) {
	for _, s := range body {
		text, inner := describe(s)
		out.WriteString(indent + text + "\n")
		printBody(out, indent+"  ", inner)
		if specialize, ok := s.(*WarpSpecialize); ok {
			out.WriteString(indent + "consumer\n")
			printBody(out, indent+"  ", specialize.Consumer)
		}
	}
}

func describe(s Stmt) (text string, inner []Stmt) {
	switch s := s.(type) {
	case *Comment:
		return "# " + s.Text, nil
	case *Declare:
		return "registers " + s.Mem.String(), nil
	case *Bind:
		if s.Scalar {
			return fmt.Sprintf("scalar %v = %v", s.Var, s.Expr), nil
		}
		return fmt.Sprintf("%v = %v", s.Var, s.Expr), nil
	case *BindValue:
		return fmt.Sprintf("%v = %v", s.Var, s.Value), nil
	case *Let:
		return s.Value.Name + " = " + s.Value.definition(), nil
	case *Assign:
		return fmt.Sprintf("%v = %v", s.Dst, s.Value), nil
	case *Copy:
		return s.String(), nil
	case *AsyncCommit:
		return "async_commit", nil
	case *AsyncWait:
		return fmt.Sprintf("async_wait %d", s.Pending), nil
	case *Barrier:
		return "barrier", nil
	case *WarpSync:
		return "warp_sync", nil
	case *SchedBarrier:
		return fmt.Sprintf("sched_barrier pins_loads=%t results=%v", s.PinsLoads, s.Results), nil
	case *SchedGroup:
		return fmt.Sprintf("sched_group %#x count %d", s.Class, s.Count), nil
	case *SetPriority:
		return fmt.Sprintf("set_priority %d", s.Level), nil
	case *PhaseBarrier:
		return "phase_barrier", nil
	case *LoadTransposed:
		return fmt.Sprintf("load_transposed %v <- %v", s.Dst, s.Src), nil
	case *GatherHalfWaves:
		return fmt.Sprintf("gather_half_waves %d %v <- %v", s.Width, s.Dst, s.Src), nil
	case *IfAnyLane:
		return fmt.Sprintf("if any lane %v", s.Condition), s.Body
	case *LoadMatrix:
		return fmt.Sprintf("ldmatrix %d %v <- %v transpose=%t", s.Count, s.Dst, s.Src, s.Transpose), nil
	case *MMA:
		if len(s.Scales) > 0 {
			return fmt.Sprintf("%s %v += %v * %v scales %v", s.Atom.Name, s.C, s.A, s.B, s.Scales), nil
		}
		return fmt.Sprintf("%s %v += %v * %v", s.Atom.Name, s.C, s.A, s.B), nil
	case *WGMMA:
		return fmt.Sprintf("wgmma %d %v += %v * %v", s.N, s.C, s.A.Ref, s.B.Ref), nil
	case *WGMMAFence:
		return "wgmma_fence", nil
	case *WGMMACommit:
		return "wgmma_commit", nil
	case *WGMMAWait:
		return fmt.Sprintf("wgmma_wait %d", s.Pending), nil
	case *LaunchDependents:
		return "launch_dependents", nil
	case *GridDependencyWait:
		return "grid_dependency_wait", nil
	case *ProxyFence:
		return "proxy_fence", nil
	case *MBarrierInit:
		return fmt.Sprintf("mbarrier_init %v count %d", s.MBarrier, s.Count), nil
	case *MBarrierArrive:
		return fmt.Sprintf("mbarrier_arrive %v expect_tx %d after_copies=%t",
			s.MBarrier, s.ExpectBytes, s.AfterAsyncCopies), nil
	case *WarpSpecialize:
		return "producer", s.Producer
	case *TMALoad:
		place := slices.Concat(s.Coords, s.Offsets)
		return fmt.Sprintf("tma_load %v <- %s%v mbarrier %v", s.Dst, s.Src.Name, place, s.MBarrier), nil
	case *ClusterBarrier:
		return "cluster_barrier", nil
	case *ClusterLoad:
		return fmt.Sprintf("cluster_load %v <- %v rank %v", s.Dst, s.Src, s.Rank), nil
	case *MBarrierWait:
		return fmt.Sprintf("mbarrier_wait %v phase %v", s.MBarrier, s.Phase), nil
	case *For:
		if s.Unroll {
			return fmt.Sprintf("unroll %v < %v", s.Var, s.Steps()), s.Body
		}
		return fmt.Sprintf("for %v < %v", s.Var, s.Steps()), s.Body
	case *If:
		return "if " + s.Guard.String(), s.Body
	}
	panic(fmt.Sprintf("kernel: unknown statement %T", s))
}
