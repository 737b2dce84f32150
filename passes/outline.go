package passes

import (
	"cmp"
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
)

// outline replaces the module's function by one for each group, with buffers for what crosses between them.
func (u *fusion) outline(m *ir.Module) {
	whole := m.Funcs[0]
	near, buffers := locality.Of(whole), map[*ir.Node]*ir.Buffer{}
	m.Funcs = nil
	rounded := u.roundedAnyway(whole)
	for _, n := range whole.Nodes {
		if n.Op == ir.OpContract {
			u.mergeHeads(n.Args[0], near)
		}
	}
	for _, g := range u.groups {
		f, copies := &ir.Func{Name: whole.Name, Choices: whole.Choices}, map[*ir.Node]*ir.Node{}
		var compute func(n *ir.Node) *ir.Node
		compute = func(n *ir.Node) *ir.Node {
			if copies[n] != nil {
				return copies[n]
			}
			switch w := u.writer[n]; {
			case w != nil && w.order < g.order:
				defer f.Attribute(len(f.Nodes), n.Origin)
				if copies[n] = f.Load(buffers[n]); n.Type.Bits() < 8 {
					copies[n] = f.Bitcast(copies[n], n.Type)
				}
				copies[n] = f.Cast(copies[n], n.Type)
			case n.Op == ir.OpMaterialise: // its buffer has the layout
				copies[n] = compute(n.Args[0])
			case n.Op == ir.OpMayRound && rounded[roundingOf(n)]:
				narrow := f.Cast(compute(n.Args[0]), n.Storage)
				copies[n] = f.Cast(narrow, n.Type)
				for _, step := range []*ir.Node{narrow, copies[n]} {
					step.Name, step.Origin, step.Holds = n.Name, n.Origin, n.Holds
				}
			default:
				copies[n] = f.Add(withArgs(n, compute))
				copies[n].Holds = n.Holds
			}
			return copies[n]
		}
		m.Buffers = append(m.Buffers, u.writeResults(g, f, compute, buffers, near)...)
		dropDead(f)
		m.Funcs = append(m.Funcs, f)
	}
	noteHoldings(m)
}

// roundedAnyway returns the optional roundings that some user will see. A value has one rounding, so then all do.
func (u *fusion) roundedAnyway(f *ir.Func) map[rounding]bool {
	rounded := map[rounding]bool{}
	for _, n := range f.Nodes {
		if n.Op == ir.OpCast || n.Op == ir.OpMayRound && u.writer[n] != nil {
			rounded[roundingOf(n)] = true
		}
	}
	return rounded
}

// writeResults adds a group's stores to its function, notes the buffer of each value that it writes, and returns the new ones.
func (u *fusion) writeResults(g *group, f *ir.Func, compute func(*ir.Node) *ir.Node, buffers map[*ir.Node]*ir.Buffer, near locality.Table) (added []*ir.Buffer) {
	stored := map[rounding]*ir.Buffer{}
	for _, n := range g.stores {
		if len(n.Map) == 0 && n.Buffer.Ragged == nil {
			stored[roundingOf(n.Args[0])] = n.Buffer
		}
		if compute(n); u.writer[n.Args[0]] == g && len(n.Map) == 0 {
			buffers[n.Args[0]], n.Buffer.Reason = n.Buffer, u.reasons[n.Args[0]] // later groups read the output itself
		}
	}
	for _, n := range g.spills {
		if same := stored[roundingOf(n)]; buffers[n] == nil && same != nil {
			buffers[n], same.Reason = same, cmp.Or(same.Reason, u.reasons[n])
		} else if buffers[n] == nil {
			buffers[n] = temporary(n, near)
			stored[roundingOf(n)] = buffers[n]
			buffers[n].Reason, added = u.reasons[n], append(added, buffers[n])
			x := compute(n)
			if n.Type.Bits() < 8 {
				x = f.Bitcast(x, tensor.U8)
			} else if widens(x) && x.Args[0].Type == buffers[n].Type {
				x = x.Args[0]
			}
			f.Store(buffers[n], x)
			f.Attribute(0, n.Origin)
		}
	}
	return added
}

// rounding is what a value's buffer holds. A value that a product reads in 16 bits, and a later sum as it is, needs only one.
type rounding struct {
	of *ir.Node
	to tensor.Type
}

func roundingOf(n *ir.Node) rounding {
	if n.Op == ir.OpMayRound || n.Op == ir.OpCast {
		return rounding{n.Args[0], cmp.Or(n.Storage, n.Type)}
	}
	return rounding{of: n}
}

// temporary returns a buffer for n, in the order of the data that n comes from.
func temporary(n *ir.Node, near locality.Table) *ir.Buffer {
	strides := tensor.Packed(n.Dims, tensor.Order(near[n].Strides)...)
	b := &ir.Buffer{Role: ir.Temp, Desc: tensor.Desc{Name: n.Name, Type: n.Type, Dims: n.Dims, Strides: strides, Alignment: tile.VectorBytes}}
	if n.Op == ir.OpMayRound {
		b.Type = n.Storage
	} else if n.Type.Bits() < 8 {
		b.Type = tensor.U8
	}
	return b
}

// mergeHeads stores attention's result in the order in which a product's operand reads it, if that keeps each head's elements together.
// A projection then finds plain rows.
func (u *fusion) mergeHeads(view *ir.Node, near locality.Table) {
	if view.Op != ir.OpView {
		return
	}
	x := view.Args[0]
	if widens(x) {
		x = x.Args[0]
	}
	if g := u.writer[x]; g == nil || len(g.anchors) == 0 || g.anchors[0].Op != ir.OpAttention {
		return
	}
	firstUse := func(axis int) int { return slices.IndexFunc(ir.Coords(view.Dims), view.Map[axis].Uses) }
	order := num.Range(0, len(x.Dims))
	slices.SortStableFunc(order, func(a, b int) int { return firstUse(a) - firstUse(b) })
	if order[len(order)-1] == len(order)-1 {
		near[x] = locality.Source{Strides: tensor.Packed(x.Dims, order...), Elements: x.Elements()}
	}
}
