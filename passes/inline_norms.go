package passes

import (
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/passes/schedule"
	"hipdnn/target"
)

// inlineNorms makes a norm of a few rows the prologue of the GEMVs that read it. Every workgroup then computes the norm
// again, into shared memory, while its first weights are on their way. That takes less time than a launch.
func inlineNorms(m *ir.Module, chip *target.Chip) {
	readers := map[*ir.Buffer][]*ir.Func{}
	for _, f := range m.Funcs {
		for _, n := range f.Nodes {
			if n.Op == ir.OpLoad {
				readers[n.Buffer] = append(readers[n.Buffer], f)
			}
		}
	}
	inlined := map[*ir.Buffer]bool{}
	m.Funcs = slices.DeleteFunc(m.Funcs, func(norm *ir.Func) bool {
		result := resultOfSmallNorm(norm)
		if result == nil || !isCheapToRepeat(norm, readers[result], chip) {
			return false
		}
		for _, gemv := range readers[result] {
			inline(norm, gemv)
		}
		inlined[result] = true
		return true
	})
	m.Buffers = slices.DeleteFunc(m.Buffers, func(b *ir.Buffer) bool { return inlined[b] })
}

// resultOfSmallNorm returns the temporary of a function that only reduces rows and stores those, if they are few.
func resultOfSmallNorm(f *ir.Func) *ir.Buffer {
	const mostRows, mostBytes = 4, 32 << 10
	store := f.Nodes[len(f.Nodes)-1]
	b := store.Buffer
	if b.Role != ir.Temp || len(store.Map) > 0 || b.IsStoredInSteps() || b.Check != nil || len(f.Symbols()) > 0 ||
		b.Bytes() > mostBytes || b.Elements().Int() > mostRows*store.LastDim().Int() || !b.Desc().IsRowMajor() {
		return nil
	}
	reduces := false
	for _, n := range f.Nodes[:len(f.Nodes)-1] {
		if n.Op == ir.OpStore || n.IsSplitView() || n.Op.IsAnchor() && n.Op != ir.OpReduce {
			return nil
		}
		reduces = reduces || n.Op == ir.OpReduce
	}
	if !reduces {
		return nil
	}
	return b
}

// isCheapToRepeat reports whether all readers of a norm are GEMVs with few enough workgroups.
func isCheapToRepeat(norm *ir.Func, readers []*ir.Func, chip *target.Chip) bool {
	const (
		mostRounds = 2 // in which one workgroup does the whole norm
		// L2 gives each compute unit about so many bytes in the time of a launch.
		launchBytes = 128 << 10
	)
	result, workgroups := norm.Nodes[len(norm.Nodes)-1].Buffer, 0
	for _, f := range readers {
		if !readsOnlyAsA(f, result) || len(f.Symbols()) > 0 {
			return false
		}
		own := schedule.GEMVWorkgroups(f, chip)
		if own == 0 {
			return false
		}
		workgroups += own
	}
	extraBytes := -result.Bytes() // which each workgroup would read anyway
	for _, n := range norm.Nodes {
		if n.Op == ir.OpLoad { // of which a gather reads only a part
			extraBytes += min(n.Elements().Int(), mostReadFor(norm)) * n.Type.Size()
		}
	}
	return workgroups > 0 && workgroups*extraBytes <= chip.ComputeUnits*launchBytes &&
		schedule.AsSubkernel(norm, chip).Blocks.Int() <= mostRounds
}

// mostReadFor returns the number of elements that a function reduces.
func mostReadFor(f *ir.Func) int {
	first := slices.IndexFunc(f.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpReduce })
	return f.Nodes[first].Args[0].Elements().Int()
}

// readsOnlyAsA reports whether the A of a function's GEMMs is a plain view of a buffer, which nothing else there reads.
func readsOnlyAsA(f *ir.Func, b *ir.Buffer) bool {
	shows := map[*ir.Node]bool{}
	for _, n := range f.Nodes {
		if n.Op == ir.OpContract {
			if !shows[n.Args[tile.A]] || shows[n.Args[tile.B]] {
				return false
			}
			continue
		}
		usesIt := slices.ContainsFunc(n.Args, func(arg *ir.Node) bool { return shows[arg] })
		if usesIt && (n.Op != ir.OpView || n.HasTables()) {
			return false
		}
		shows[n] = usesIt || n.Op == ir.OpLoad && n.Buffer == b
	}
	return true
}

// inline puts a copy of a function before the nodes of another, in place of the loads of its result.
func inline(producer, consumer *ir.Func) {
	store, out, copies := producer.Nodes[len(producer.Nodes)-1], &ir.Func{}, map[*ir.Node]*ir.Node{}
	add := func(n *ir.Node) { copies[n] = out.Add(n.WithArgs(func(a *ir.Node) *ir.Node { return copies[a] })) }
	for _, n := range producer.Nodes[:len(producer.Nodes)-1] {
		add(n)
	}
	staged := out.Apply(ir.OpMaterialise, copies[store.Args[0]])
	staged.Name, staged.Origin = store.Buffer.Name, store.Origin
	for _, n := range consumer.Nodes {
		if n.Op == ir.OpLoad && n.Buffer == store.Buffer {
			copies[n] = staged
		} else {
			add(n)
		}
	}
	consumer.Nodes = out.Nodes
}
