package passes

import (
	"hipdnn/internal/locality"
	"hipdnn/internal/tile"
	"hipdnn/ir"
	"hipdnn/tensor"
)

// outline replaces the module's function by one for each group, with buffers for what crosses between them.
func (u *fusion) outline(m *ir.Module) {
	whole := m.Funcs[0]
	near, buffers := locality.Of(whole), map[*ir.Node]*ir.Buffer{}
	m.Funcs = nil
	for _, g := range u.groups {
		f, copies := &ir.Func{Name: whole.Name, Choices: whole.Choices}, map[*ir.Node]*ir.Node{}
		var compute func(n *ir.Node) *ir.Node
		compute = func(n *ir.Node) *ir.Node {
			if copies[n] != nil {
				return copies[n]
			}
			if w := u.writer[n]; w != nil && w.order < g.order {
				defer f.Attribute(len(f.Nodes), n.Origin)
				if copies[n] = f.Load(buffers[n]); n.Type.Bits() < 8 {
					copies[n] = f.Bitcast(copies[n], n.Type)
				}
				copies[n] = f.Cast(copies[n], n.Type)
			} else if n.Op == ir.OpStage { // its buffer has the layout
				copies[n] = compute(n.Args[0])
			} else {
				copies[n] = f.Add(withArgs(n, compute))
			}
			return copies[n]
		}
		for _, n := range g.stores {
			if compute(n); u.writer[n.Args[0]] == g && len(n.Map) == 0 {
				buffers[n.Args[0]], n.Buffer.Reason = n.Buffer, u.reasons[n.Args[0]] // later groups read the output itself
			}
		}
		for _, n := range g.spills {
			if buffers[n] == nil {
				buffers[n] = temporary(n, near)
				buffers[n].Reason, m.Buffers = u.reasons[n], append(m.Buffers, buffers[n])
				if x := compute(n); n.Type.Bits() < 8 {
					f.Store(buffers[n], f.Bitcast(x, tensor.U8))
				} else {
					f.Store(buffers[n], x)
				}
				f.Attribute(0, n.Origin)
			}
		}
		m.Funcs = append(m.Funcs, f)
	}
}

// temporary returns a buffer for n, in the order of the data that n comes from.
func temporary(n *ir.Node, near locality.Table) *ir.Buffer {
	strides := tensor.Packed(n.Dims, tensor.Order(near[n].Strides)...)
	b := &ir.Buffer{Role: ir.Temp, Desc: tensor.Desc{Name: n.Name, Type: n.Type, Dims: n.Dims, Strides: strides, Alignment: tile.VectorBytes}}
	if n.Op == ir.OpRelax {
		b.Type = n.Storage
	} else if n.Type.Bits() < 8 {
		b.Type = tensor.U8
	}
	return b
}
