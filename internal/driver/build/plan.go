package build

import (
	"slices"

	"hipdnn/codegen/hip"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/plan"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// Plan returns the plan without its code.
func (u *Unit) Plan() *plan.Plan {
	if u.constants == nil {
		Share(u)
	}
	f := newFormulas(u.Module)
	template := &plan.Plan{
		Name: u.Module.Name, Arch: u.Arch, WorkspaceBytes: f.workspace(u.Module), Constants: u.constants.data,
		FixedInputs: u.Module.FixedInputs,
	}
	places := u.placeBuffers(template, f)
	lastStores := lastStores(u.Module)
	for i, k := range u.Kernels {
		template.Launches = append(template.Launches, u.launch(k, u.Module.Funcs[i], places, f))
		template.Taps = append(template.Taps, taps(u.Module.Funcs[i], i, lastStores, places, f)...)
	}
	for pair := range overwrites(u.Module) {
		t := &template.Tensors[places[pair.output].Tensor]
		t.Overwrites = append(t.Overwrites, places[pair.input].Tensor)
		slices.Sort(t.Overwrites)
	}
	p := plan.FromTemplate(template, f.dims, f.steps)
	p.WorkspaceBytes = u.Module.WorkspaceBytes()
	u.noteShortcuts(p)
	return p
}

// placeBuffers adds the module's buffers to a plan's template, and returns the argument that stands for each.
func (u *Unit) placeBuffers(p *plan.Plan, f *formulas) map[*ir.Buffer]plan.Arg {
	places, zero := map[*ir.Buffer]plan.Arg{}, f.constant(0)
	for _, b := range u.Module.Buffers {
		switch {
		case b.RowsOf != nil:
			places[b] = plan.Arg{Tensor: places[b.RowsOf].Tensor, Offset: zero, Rows: true}
		case b.Role == ir.Temp:
			places[b] = plan.Arg{Tensor: plan.Workspace, Offset: f.offset(b)}
			if b.Check != nil {
				p.IndexChecks = append(p.IndexChecks, plan.IndexCheck{
					Node: b.Check.Node, Length: f.of(b.Check.Length), Offset: f.offset(b), IsStart: b.Check.IsStart,
				})
			}
		case b.Role == ir.Constant:
			places[b] = plan.Arg{Tensor: plan.Constants, Offset: f.constant(u.constants.offsets[b])}
			p.Weights = append(p.Weights, plan.Weight{UID: b.UID, Offset: u.constants.offsets[b]})
		default:
			places[b] = plan.Arg{Tensor: len(p.Tensors), Offset: zero}
			p.Tensors = append(p.Tensors, plan.Tensor{
				Desc: f.desc(b), Output: b.Role == ir.Output, ByValue: b.Role == ir.Scalar, Default: b.Default,
				Partial: b.Partial,
			})
			t := &p.Tensors[len(p.Tensors)-1]
			if b.Replaces != nil {
				t.Replaces = b.Replaces.Name
			}
			if b.Ragged != nil {
				t.Ragged, t.RaggedMultiplier = b.Ragged.Name, b.RaggedMultiplier
				for _, lengths := range b.RaggedLengths {
					t.RaggedLengths = append(t.RaggedLengths, lengths.Name)
				}
			}
		}
	}
	return places
}

// launch returns the template of a function's launch.
func (u *Unit) launch(k *kernel.Kernel, fused *ir.Func, places map[*ir.Buffer]plan.Arg, f *formulas) plan.Launch {
	l := plan.Launch{
		Kernel: k.Name, Blocks: f.where(fused.When, f.of(k.Blocks)), Threads: k.AllThreads(),
		SharedBytes: hip.DynamicShared(u.Chip, k), BytesMoved: f.constant(0), FLOPs: f.of(flops(fused)),
		Dependent: k.Dependent,
	}
	from, to := fused.Copies()
	l.Copy = from != nil
	movesNothing := l.Copy && to.Replaces == from
	counted := map[*ir.Buffer]bool{} // subkernels may each have a parameter for one buffer
	for _, m := range k.Params {
		arg := places[m.Buffer.Root()]
		if start := m.Buffer.Start; start != nil {
			arg.Offset = f.apply(plan.OpAdd, arg.Offset, f.of(*start))
		}
		if tma := m.TensorMap; tma != nil {
			arg.TensorMap = new(*tma)
			arg.TensorMap.Dims, arg.TensorMap.Strides = f.ofAll(dim.Exprs(tma.Dims)), f.ofAll(dim.Exprs(tma.Strides))
		} else if !arg.Rows && !movesNothing && !counted[m.Buffer] {
			l.BytesMoved, counted[m.Buffer] = f.apply(plan.OpAdd, l.BytesMoved, f.bytesMoved(m.Buffer, fused)), true
		}
		l.Args = append(l.Args, arg)
	}
	for _, size := range k.Sizes {
		arg := plan.Arg{Tensor: plan.Size, Offset: f.of(size.Dim)}
		if size.Divider {
			arg = plan.Arg{Tensor: plan.Divider, Offset: f.apply(plan.OpDivider, arg.Offset, arg.Offset)}
		}
		l.Args = append(l.Args, arg)
	}
	return l
}

// noteShortcuts records in a plan what verifying it must allow for.
func (u *Unit) noteShortcuts(p *plan.Plan) {
	p.RoundsStates = slices.ContainsFunc(u.Module.Funcs, func(f *ir.Func) bool {
		return slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpChunkedDeltaRule })
	})
	for _, k := range u.Distinct() {
		kernel.Walk(k.Body, func(slot *kernel.Stmt) {
			switch s := (*slot).(type) {
			case *kernel.MMA:
				p.TF32 = p.TF32 || s.Atom == u.Chip.TF32
				p.FlushesHalves = p.FlushesHalves || s.Atom.TypeA == tensor.F16 && u.Chip.FlushesHalves
				p.RoundsHalves = p.RoundsHalves || s.Atom.TypeA == tensor.BF16 && u.Chip.HalvesAs == tensor.BF16
			case *kernel.WGMMA:
				p.ShortensSums = p.ShortensSums || s.Atom.TypeA.Size() == 1 && s.Atom.TypeA.IsFloat()
			case *kernel.Copy:
				p.Atomics = p.Atomics || s.Atomic
			}
		})
	}
}

func lastStores(m *ir.Module) map[*ir.Buffer]*ir.Node {
	last := map[*ir.Buffer]*ir.Node{}
	for _, f := range m.Funcs {
		for _, n := range f.Nodes {
			if n.Op == ir.OpStore {
				last[n.Buffer.Root()] = n
			}
		}
	}
	return last
}

// taps lists the graph's tensors that a launch leaves in memory. One that is stored in steps is complete after the
// last.
func taps(
	fused *ir.Func, launch int, lastStores map[*ir.Buffer]*ir.Node, places map[*ir.Buffer]plan.Arg, f *formulas,
) (all []plan.Tap) {
	for _, n := range fused.Nodes {
		if b := n.Buffer; n.Op == ir.OpStore && b.Holds != nil && (!b.IsStoredInSteps() || lastStores[b.Root()] == n) {
			place := places[b.Root()]
			all = append(all, plan.Tap{
				Desc:   tensor.Desc{UID: b.Holds.UID, Type: b.Type, Dims: f.ofAll(b.Dims), Strides: f.ofAll(b.Strides)},
				Launch: launch, Tensor: place.Tensor, Offset: place.Offset, Exclusive: b.Exclusive,
			})
		}
	}
	return all
}

// flops counts the arithmetic of a function, with each library function as one operation.
func flops(f *ir.Func) index.Dim {
	total := index.Zero
	for _, n := range f.Nodes {
		switch {
		case n.Op == ir.OpContract || n.Op == ir.OpScores:
			total = total.Add(index.Product(n.Loops()).Mul(2))
		case n.Op == ir.OpScoreMatMul || n.Op == ir.OpAttention:
			total = total.Add(n.Args[0].Elements().Times(n.Dims[len(n.Dims)-1]).Mul(2))
		case n.Op.IsDeltaRule():
			const perStateElement = 7 // a decay, and three multiply-adds
			total = total.Add(n.Elements().Times(n.Args[ir.DeltaKey].LastDim()).Mul(perStateElement))
		case n.Op == ir.OpReduce:
			total = total.Add(n.Args[0].Elements())
		case n.Op.IsElementwise() && n.Op != ir.OpCast && n.Op != ir.OpMayRound:
			total = total.Add(n.Elements())
		}
	}
	return total
}
