package passes

import (
	"cmp"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/limit"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/passes/schedule"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// fuseHorizontally gives independent functions one launch, in which each has a range of the workgroups. Examples are
// the stride phases of a data gradient, the projections of Q, K and V, the two halves of attention's backward pass, and
// an optimiser's small tensors. Inductor calls the result a combo kernel.
func fuseHorizontally(m *ir.Module, chip *target.Chip) {
	u := horizontalFusion{chip: chip, signatures: map[*ir.Func]string{}, scheduled: map[string]*kernel.Kernel{}}
	var launches, postponed []*launch
	addPostponed := func() {
		for _, l := range postponed {
			launches = u.add(launches, l)
		}
		postponed = nil
	}
	for _, f := range m.Funcs {
		next := newLaunch(f)
		if len(postponed) == mostSubkernels || slices.ContainsFunc(postponed, next.dependsOn) {
			addPostponed()
		}
		if next.canWait() {
			postponed = append(postponed, next)
		} else {
			launches = u.add(launches, next)
		}
	}
	addPostponed()
	m.Funcs = nil
	for _, l := range launches {
		for i, f := range l.funcs[1:] {
			for _, n := range f.Nodes {
				l.funcs[0].Add(n).Subkernel = i + 1
			}
		}
		m.Funcs = append(m.Funcs, l.funcs[0])
	}
}

const mostSubkernels = 8

// add joins a launch to an earlier one if it can, and otherwise puts it last.
func (u horizontalFusion) add(launches []*launch, next *launch) []*launch {
	lookBack := 4 // launches; moving further would keep temporaries alive for long
	if !slices.ContainsFunc(next.accesses, func(n *ir.Node) bool { return n.Buffer.Role == ir.Temp }) {
		lookBack = 32
	}
	for _, earlier := range slices.Backward(launches[max(len(launches)-lookBack, 0):]) {
		if next.dependsOn(earlier) {
			break
		}
		if u.canShare(earlier, next) {
			earlier.join(next)
			return launches
		}
	}
	return append(launches, next)
}

// launch is some functions that run side by side, with their loads and stores.
type launch struct {
	funcs    []*ir.Func
	accesses []*ir.Node
}

func newLaunch(f *ir.Func) *launch {
	accesses := slices.DeleteFunc(slices.Clone(f.Nodes), func(n *ir.Node) bool { return n.Buffer == nil })
	return &launch{funcs: []*ir.Func{f}, accesses: accesses}
}

func (l *launch) join(other *launch) {
	l.funcs, l.accesses = append(l.funcs, other.funcs...), append(l.accesses, other.accesses...)
}

// canWait reports whether a launch only makes outputs of small temporaries, as the last step of a bias's gradient does.
// It costs little to keep those until there are more such launches.
func (l *launch) canWait() bool {
	const mostBytes = 2 << 20
	return subkernelKindOf(l.funcs[0]) == lightSubkernel && !l.funcs[0].IsVariant &&
		!slices.ContainsFunc(l.accesses, func(n *ir.Node) bool {
			if n.Op == ir.OpStore {
				return n.Buffer.Role != ir.Output
			}
			return n.Buffer.Role != ir.Temp || n.Buffer.Bytes() > mostBytes
		})
}

func (l *launch) dependsOn(earlier *launch) bool {
	return slices.ContainsFunc(l.accesses, func(a *ir.Node) bool {
		return slices.ContainsFunc(earlier.accesses, func(b *ir.Node) bool { return mustKeepOrder(a, b) })
	})
}

// mustKeepOrder reports whether two accesses may meet in memory, and one of them writes.
func mustKeepOrder(a, b *ir.Node) bool {
	memory := func(n *ir.Node) *ir.Buffer {
		root := n.Buffer.Root()
		return cmp.Or(root.Replaces, root.MayLieOn, root)
	}
	if memory(a) != memory(b) || a.Op == ir.OpLoad && b.Op == ir.OpLoad {
		return false
	}
	return !a.StoresOwnPart() || !b.StoresOwnPart() || a.Buffer.Root() != b.Buffer.Root()
}

type horizontalFusion struct {
	chip       *target.Chip
	signatures map[*ir.Func]string
	scheduled  map[string]*kernel.Kernel // by signature
}

// canShare reports whether one kernel can hold two launches, and slow neither.
func (u horizontalFusion) canShare(l, next *launch) bool {
	first, f := l.funcs[0], next.funcs[0]
	kind := subkernelKindOf(f)
	if kind == noSubkernel || kind != subkernelKindOf(first) || len(l.funcs) == mostSubkernels ||
		len(l.accesses)+len(next.accesses) > maxLoadedValues ||
		slices.ContainsFunc(l.funcs, func(other *ir.Func) bool { return !runAtSameSizes(f, other) }) {
		return false
	}
	own := u.schedule(f)
	sharedBytes, tensorMaps := own.SharedBytes, own.TensorMaps()
	for _, other := range l.funcs {
		k := u.schedule(other)
		sharedBytes, tensorMaps = max(sharedBytes, k.SharedBytes), tensorMaps+k.TensorMaps()
	}
	if tensorMaps > limit.TensorMaps {
		return false
	}
	all := slices.Concat(l.funcs, next.funcs)
	if slices.ContainsFunc(all, func(each *ir.Func) bool { return u.schedule(each).WarpGroups > 0 }) {
		readsAnother := func(other *ir.Func) bool { return sourceOfA(other) != sourceOfA(f) }
		return sourceOfA(f) != nil && !slices.ContainsFunc(l.funcs, readsAnother) && schedule.Shares(all, u.chip) != nil
	}
	takeFewRegisters := sharedBytes == 0 && !slices.ContainsFunc(all, computes)
	return !slices.ContainsFunc(all, func(each *ir.Func) bool {
		k := u.schedule(each)
		fits := k.Threads == own.Threads && k.MinWavesPerSIMD == own.MinWavesPerSIMD &&
			k.Cluster == 0 && k.Blocks.Most() <= u.chip.MaxBlocksOf(k.Threads)/mostSubkernels
		return !fits || !takeFewRegisters && waitsForData(each) && u.losesOccupancy(k, kind, sharedBytes)
	})
}

// sourceOfA returns the buffer that the A of a function's GEMMs shows, or nil.
func sourceOfA(f *ir.Func) *ir.Buffer {
	gemm := f.Nodes[slices.IndexFunc(f.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpContract })]
	if b := behindViews(gemm.Args[tile.A]).Buffer; b != nil {
		return b.Root()
	}
	return nil
}

// computes reports whether a function does more than convert tensors, as mixed precision does with every weight.
func computes(f *ir.Func) bool {
	return slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool { return n.Buffer == nil && n.Op != ir.OpCast })
}

// waitsForData reports whether a function stores more than constants and indices, so that it has latency to hide.
func waitsForData(f *ir.Func) bool {
	return slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool {
		return n.Op == ir.OpStore && n.Args[0].Op != ir.OpConst && n.Args[0].Op != ir.OpIndex
	})
}

// losesOccupancy reports whether a subkernel may take more rounds than it would alone. The kernel has the most
// registers and shared memory that any subkernel needs. The registers of a GEMM or of attention go with its shared
// memory, but nothing is known of another's, which must therefore be small.
func (u horizontalFusion) losesOccupancy(k *kernel.Kernel, kind subkernelKind, sharedBytes int) bool {
	const surelyResident = 4 // workgroups on a compute unit
	resident := func(bytes int) int {
		return min(max(u.chip.Occupancy.SharedBytes/max(bytes, 1), 1), surelyResident)
	}
	oneRound := k.Blocks.Typical() <= resident(sharedBytes)*u.chip.ComputeUnits
	return !oneRound && (kind == lightSubkernel || resident(sharedBytes) < resident(k.SharedBytes))
}

func (u horizontalFusion) schedule(f *ir.Func) *kernel.Kernel {
	if u.signatures[f] == "" {
		u.signatures[f], _ = f.Signature()
	}
	signature := u.signatures[f]
	if u.scheduled[signature] == nil {
		u.scheduled[signature] = schedule.AsSubkernel(f, u.chip)
	}
	return u.scheduled[signature]
}

// runAtSameSizes reports whether two functions have one guard, and assume the same of each run-time size.
func runAtSameSizes(a, b *ir.Func) bool {
	symbols := a.Symbols()
	return a.IsVariant == b.IsVariant && slices.Equal(a.When, b.When) &&
		!slices.ContainsFunc(b.Symbols(), func(s index.Dim) bool {
			return slices.ContainsFunc(symbols, func(own index.Dim) bool { return own.Name() == s.Name() && own != s })
		})
}

// subkernelKind sorts functions by the resources that their kernels take. Only those of one kind share a launch.
type subkernelKind uint8

const (
	noSubkernel    subkernelKind = iota
	lightSubkernel               // pointwise, or of reductions
	gemmSubkernel
	attentionGradientSubkernel // of which one fills the last round of the other
)

func subkernelKindOf(f *ir.Func) subkernelKind {
	if from, _ := f.Copies(); from != nil { // which the runtime may leave out
		return noSubkernel
	}
	if slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpContract }) {
		return gemmSubkernel
	}
	if slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool { return n.Op == ir.OpScoreMatMul }) {
		return attentionGradientSubkernel
	}
	// A split view has pinned the workgroup's size.
	if slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool {
		return n.Op.IsAnchor() && n.Op != ir.OpReduce || n.IsSplitView()
	}) {
		return noSubkernel
	}
	return lightSubkernel
}
