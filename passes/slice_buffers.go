package passes

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// sliceBuffers serves the rounds of a loop, each of which reads its own slice of one temporary. It moves the slice's
// position from the function into the address that it is given, so that the rounds are equal and share a kernel.
func sliceBuffers(m *ir.Module, _ *target.Chip) {
	const leastReaders = 8
	readers := map[*ir.Buffer]int{}
	for _, f := range m.Funcs {
		for _, n := range f.Nodes {
			if n.Op == ir.OpLoad && n.Buffer.Role == ir.Temp && n.Buffer.Type.Bits() >= 8 {
				readers[n.Buffer.Root()]++
			}
		}
	}
	for _, f := range m.Funcs {
		for _, load := range f.Nodes {
			if load.Op == ir.OpLoad && len(load.Map) == 0 && readers[load.Buffer.Root()] >= leastReaders {
				sliceLoad(f, load)
			}
		}
	}
}

// sliceLoad narrows each axis of a load's buffer along which all its users read one place.
func sliceLoad(f *ir.Func, load *ir.Node) {
	var views []*ir.Node
	for _, n := range f.Nodes {
		if !slices.Contains(n.Args, load) {
			continue
		} else if n.Op != ir.OpView || slices.Contains(n.Args[1:], load) {
			return
		}
		views = append(views, n)
	}
	whole := load.Buffer
	if len(views) == 0 || len(f.Accesses(ir.OpStore, whole.Root())) > 0 {
		return
	}
	slice, start := *whole, index.Zero
	slice.Original, slice.Dims, slice.Start = whole.Root(), slices.Clone(whole.Dims), &start
	for axis, place := range views[0].Map {
		at, isConst := place.Constant()
		if !isConst || at < 0 || at >= whole.Dims[axis].Least() || whole.Dims[axis] == index.One ||
			slices.ContainsFunc(views, func(v *ir.Node) bool { return v.Map[axis] != place }) {
			continue
		}
		step := whole.Strides[axis].Mul(whole.Type.Size())
		for !step.MultipleOf(slice.Alignment) {
			slice.Alignment /= 2
		}
		start, slice.Dims[axis] = start.Add(step.Mul(at)), index.One
		for _, v := range views {
			v.Map = slices.Replace(slices.Clone(v.Map), axis, axis+1, index.Zero)
		}
		load.Buffer, load.Dims = &slice, slice.Dims
	}
}
