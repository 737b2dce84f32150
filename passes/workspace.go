package passes

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/target"
)

// WorkspaceGranule is what the offset of each temporary is a multiple of: whole cache lines.
const WorkspaceGranule = 256

// assignWorkspace gives each temporary the lowest offset that is free from the function that stores
// it to the last that loads it.
func assignWorkspace(m *ir.Module, _ *target.Chip) {
	lastUse := map[*ir.Buffer]int{}
	for i, f := range m.Funcs {
		for _, n := range f.Nodes {
			if n.Buffer != nil {
				lastUse[n.Buffer.Root()] = i
			}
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
			if n.Op != ir.OpStore || n.Buffer.Role != ir.Temp || slices.Contains(live, n.Buffer.Root()) {
				continue
			}
			b, offset, at := n.Buffer.Root(), 0, 0
			for ; at < len(live) && offset+b.Bytes() > live[at].Offset; at++ {
				offset = num.RoundUp(live[at].Offset+live[at].Bytes(), WorkspaceGranule)
			}
			if len(m.Symbols) > 0 { // at smaller sizes the buffers keep this order, and close up
				b.Below = slices.Clone(live[:at])
				for _, above := range live[at:] {
					above.Below = append(above.Below, b)
				}
			}
			b.Offset, live = offset, slices.Insert(live, at, b)
		}
	}
}
