package build

import (
	"slices"

	"hipdnn/codegen/hip"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/plan"
	"hipdnn/tensor"
)

// Plan returns the plan without its code.
func (u *Unit) Plan() *plan.Plan {
	if u.constants == nil {
		Share(u)
	}
	p := &plan.Plan{
		Name: u.Module.Name, Arch: u.Arch, WorkspaceBytes: u.Module.WorkspaceBytes(), Constants: u.constants.data,
	}
	p.FixedInputs = u.Module.FixedInputs
	args := map[*ir.Buffer]plan.Arg{}
	for _, b := range u.Module.Buffers {
		switch {
		case b.RowsOf != nil:
			args[b] = plan.Arg{Tensor: args[b.RowsOf].Tensor, Rows: true}
		case b.Role == ir.Temp:
			args[b] = plan.Arg{Tensor: plan.Workspace, Offset: b.Offset}
			if b.Check != nil {
				p.IndexChecks = append(p.IndexChecks, plan.IndexCheck{
					Node: b.Check.Node, Length: b.Check.Length, Offset: b.Offset,
				})
			}
		case b.Role == ir.Constant:
			args[b] = plan.Arg{Tensor: plan.Constants, Offset: u.constants.offsets[b]}
			p.Weights = append(p.Weights, plan.Weight{UID: b.UID, Offset: args[b].Offset})
		default:
			args[b] = plan.Arg{Tensor: len(p.Tensors)}
			p.Tensors = append(p.Tensors, plan.Tensor{
				Desc: b.Desc, Output: b.Role == ir.Output, ByValue: b.Role == ir.Scalar, Default: b.Default,
			})
			if t := &p.Tensors[len(p.Tensors)-1]; b.Ragged != nil {
				t.Ragged, t.RaggedMultiplier = b.Ragged.Name, b.RaggedMultiplier
				for _, lengths := range b.RaggedLengths {
					t.RaggedLengths = append(t.RaggedLengths, lengths.Name)
				}
			}
		}
	}
	for i, k := range u.Kernels {
		l := plan.Launch{
			FLOPs: flops(u.Module.Funcs[i]), Kernel: k.Name, Blocks: k.Blocks, Threads: k.AllThreads(),
			SharedBytes: hip.DynamicShared(u.Chip, k),
		}
		for _, m := range k.Params {
			arg := args[m.Buffer]
			arg.TensorMap = m.TensorMap
			if m.TensorMap == nil && !arg.Rows {
				l.BytesMoved += min(m.Buffer.Bytes(), m.Buffer.DenseBytes())
			}
			l.Args = append(l.Args, arg)
		}
		for in, out := range overwritable(u.Module.Funcs[i]) {
			t := &p.Tensors[args[out].Tensor]
			t.Overwrites = append(t.Overwrites, args[in].Tensor)
			slices.Sort(t.Overwrites)
		}
		p.Launches, p.Taps = append(p.Launches, l), append(p.Taps, taps(u.Module.Funcs[i], i, args)...)
	}
	for _, k := range u.Distinct() {
		kernel.Walk(k.Body, func(slot *kernel.Stmt) {
			switch s := (*slot).(type) {
			case *kernel.MMA:
				p.TF32 = p.TF32 || s.Atom == u.Chip.TF32
				p.FlushesHalves = p.FlushesHalves || s.Atom.TypeA == tensor.F16 && u.Chip.FlushesHalves
				p.RoundsHalves = p.RoundsHalves || s.Atom.TypeA == tensor.BF16 && u.Chip.HalvesAs == tensor.BF16
			case *kernel.Copy:
				p.Atomics = p.Atomics || s.Atomic
			}
		})
	}
	return p
}

// taps lists the graph's tensors that a launch leaves in memory.
func taps(f *ir.Func, launch int, places map[*ir.Buffer]plan.Arg) (all []plan.Tap) {
	for _, n := range f.Nodes {
		if b := n.Buffer; n.Op == ir.OpStore && b.Holds != nil {
			all = append(all, plan.Tap{
				Desc:   tensor.Desc{UID: b.Holds.UID, Type: b.Type, Dims: b.Dims, Strides: b.Strides},
				Launch: launch, Tensor: places[b].Tensor, Offset: places[b].Offset, Exclusive: b.Exclusive,
			})
		}
	}
	return all
}

// flops counts the arithmetic of a function, with each library function as one operation.
func flops(f *ir.Func) (total int) {
	for _, n := range f.Nodes {
		switch {
		case n.Op == ir.OpContract:
			total += 2 * num.Product(n.Loops())
		case n.Op == ir.OpScores:
			total += 2 * num.Product(n.Loops())
		case n.Op == ir.OpScoreMatMul || n.Op == ir.OpAttention:
			total += 2 * n.Args[0].Elements() * n.Dims[len(n.Dims)-1]
		case n.Op == ir.OpReduce:
			total += n.Args[0].Elements()
		case n.Op.IsElementwise() && n.Op != ir.OpCast && n.Op != ir.OpMayRound:
			total += n.Elements()
		}
	}
	return total
}
