package passes

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/target"
)

// assignWorkspace gives each temporary the lowest offset that is free from the function that stores
// it to the last that loads it.
func assignWorkspace(m *ir.Module, _ *target.Chip) {
	const alignment = 256 // whole cache lines
	lastUse := map[*ir.Buffer]int{}
	for i, f := range m.Funcs {
		for _, n := range f.Nodes {
			lastUse[n.Buffer] = i
		}
	}
	for _, b := range m.Buffers {
		if b.Check != nil {
			lastUse[b] = len(m.Funcs)
		}
	}
	var live []*ir.Buffer // by offset
	for i, f := range m.Funcs {
		live = slices.DeleteFunc(live, func(b *ir.Buffer) bool { return lastUse[b] < i })
		for _, n := range f.Nodes {
			if n.Op != ir.OpStore || n.Buffer.Role != ir.Temp || slices.Contains(live, n.Buffer) {
				continue
			}
			offset, at := 0, 0
			for ; at < len(live) && offset+n.Buffer.Bytes() > live[at].Offset; at++ {
				offset = num.RoundUp(live[at].Offset+live[at].Bytes(), alignment)
			}
			n.Buffer.Offset, live = offset, slices.Insert(live, at, n.Buffer)
		}
	}
}
