package passes

import (
	"cmp"
	"slices"

	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// outliner turns regions into functions.
type outliner struct {
	fusion  *fusion
	module  *ir.Module
	strides locality.Table
	buffers map[*ir.Node]*ir.Buffer // of the materialised values
	// reshaped holds, for each of those buffers that is an output in another shape, the store that fills it.
	reshaped map[*ir.Buffer]*ir.Node
	// rounded holds the optional roundings that some user will see. A value has one rounding, so then all users do.
	rounded map[rounding]bool
}

// outline replaces the module's function by one for each region, with buffers for the materialised values.
func (u *fusion) outline(m *ir.Module) {
	whole := m.Funcs[0]
	o := &outliner{
		fusion: u, module: m, strides: u.analysis.Locality,
		buffers: map[*ir.Node]*ir.Buffer{}, reshaped: map[*ir.Buffer]*ir.Node{}, rounded: map[rounding]bool{},
	}
	for _, n := range whole.Nodes {
		if n.Op == ir.OpCast || n.Op == ir.OpMayRound && u.writer[n] != nil {
			o.rounded[roundingOf(n)] = true
		}
		if n.Op == ir.OpContract {
			o.mergeHeads(n.Args[0])
		}
	}
	m.Funcs = nil
	for _, r := range u.regions {
		c := &regionCopier{
			outliner: o, region: r, out: &ir.Func{Name: whole.Name, Choices: whole.Choices},
			copies: map[*ir.Node]*ir.Node{},
		}
		c.addStores()
		dropDead(c.out)
		if len(c.out.Nodes) > 0 {
			m.Funcs = append(m.Funcs, c.out)
		}
	}
	noteTaps(m)
}

// regionCopier builds the function of one region, backwards from its stores.
type regionCopier struct {
	outliner *outliner
	region   *region
	out      *ir.Func
	copies   map[*ir.Node]*ir.Node
}

// copyOf returns a node's value in the function, and first adds whatever that needs.
func (c *regionCopier) copyOf(n *ir.Node) *ir.Node {
	if c.copies[n] != nil {
		return c.copies[n]
	}
	var x *ir.Node
	switch writer := c.outliner.fusion.writer[n]; {
	case writer != nil && writer.order < c.region.order:
		x = c.load(n)
	case n.Op == ir.OpMaterialise: // its buffer has the layout that it asks for
		x = c.copyOf(n.Args[0])
	case n.Op == ir.OpMayRound && c.outliner.rounded[roundingOf(n)]:
		narrow := c.out.Cast(c.copyOf(n.Args[0]), n.Storage)
		x = c.out.Cast(narrow, n.Type)
		for _, cast := range []*ir.Node{narrow, x} {
			cast.Name, cast.Origin, cast.Holds = n.Name, n.Origin, n.Holds
		}
	default:
		x = c.out.Add(n.WithArgs(c.copyOf))
		x.Holds = n.Holds
		if n.Op == ir.OpContract { // a tile stays pinned only if the epilogue does reduce
			x.Tile = (*[2]int)(c.region.tile)
		}
	}
	c.copies[n] = x
	return x
}

// load reads a value that an earlier region has materialised.
func (c *regionCopier) load(n *ir.Node) *ir.Node {
	first := len(c.out.Nodes)
	x := c.out.Load(c.outliner.buffers[n])
	if store := c.outliner.reshaped[x.Buffer]; store != nil {
		x = c.out.View(x, store.Dims, coordinatesOf(store.Map[0], store.Buffer))
	}
	if n.Type.Bits() < 8 {
		x = c.out.Bitcast(x, n.Type)
	}
	x = c.out.Cast(x, n.Type)
	c.out.Attribute(first, n.Origin)
	return x
}

// addStores writes the region's outputs and materialised values. A value that is an output too needs no temporary.
func (c *regionCopier) addStores() {
	u, buffers := c.outliner.fusion, c.outliner.buffers
	stored := map[rounding]*ir.Buffer{}
	for _, store := range c.region.stores {
		c.copyOf(store)
		x := store.Args[0]
		if len(store.Map) > 0 && !storesReshaped(store, c.outliner.strides) || store.Buffer.Updated {
			continue
		}
		if len(store.Map) > 0 {
			c.outliner.reshaped[store.Buffer] = store
		}
		if store.Buffer.Ragged == nil {
			stored[roundingOf(x)] = store.Buffer
		}
		if u.writer[x] == c.region {
			buffers[x], store.Buffer.Reason = store.Buffer, u.reasons[x]
		}
	}
	for _, n := range c.region.materialised {
		if buffers[n] != nil {
			continue
		}
		key := roundingOf(n)
		if stored[key] == nil {
			stored[key] = c.storeTemporary(n)
		}
		buffers[n] = stored[key]
		buffers[n].Reason = cmp.Or(buffers[n].Reason, u.reasons[n])
	}
}

// storesReshaped reports whether a store fills an output that is a reshape or a transpose of its value, and can serve
// as that value's temporary. It must be contiguous along the axis that a temporary would be.
func storesReshaped(store *ir.Node, strides locality.Table) bool {
	x, b := store.Args[0], store.Buffer
	if !store.StoresOwnPart() || len(store.Valid) > 0 || store.HasTables() || b.Assembled || b.Ragged != nil ||
		b.Alignment < tile.VectorBytes || !b.Type.IsHalf() && b.Type != tensor.F32 || len(x.Dims) == 0 {
		return false
	}
	fastest := ir.Coords(x.Dims)[strides.FastestAxis(x)]
	return x.Elements() == index.Product(b.Dims) && locality.Stride(store.Map[0], fastest) == 1 &&
		index.Dot(ir.Coords(b.Dims), b.Strides) == index.Dot(ir.Coords(b.Dims), index.Packed(b.Dims, memoryOrder(b)...))
}

func memoryOrder(b *ir.Buffer) []int { return tensor.Order(index.Typicals(b.Strides)) }

// coordinatesOf returns those of the element at an offset in a buffer that has no gaps.
func coordinatesOf(offset index.Expr, b *ir.Buffer) []index.Expr {
	at, order := make([]index.Expr, len(b.Dims)), memoryOrder(b)
	for i, e := range index.Unflatten(offset, num.Pick(b.Dims, order)) {
		at[order[i]] = e
	}
	return at
}

// storeTemporary writes a value to a new buffer, which keeps the memory order of the data that the value comes from.
func (c *regionCopier) storeTemporary(n *ir.Node) *ir.Buffer {
	b := newTemporary(c.outliner.module, n, n.Type, c.outliner.strides[n].Strides)
	if n.Op == ir.OpMayRound {
		b.Type = n.Storage
	}
	x := c.copyOf(n)
	if n.Type.Bits() < 8 { // two threads cannot write halves of one byte
		b.Type, x = tensor.U8, c.out.Bitcast(x, tensor.U8)
	} else if widens(x) && x.Args[0].Type == b.Type {
		x = x.Args[0]
	}
	c.out.Store(b, x)
	c.out.Attribute(0, n.Origin)
	return b
}

// rounding identifies what a value's buffer would hold. A value that a GEMM reads in 16 bits, and a later sum as it
// is, then needs only one.
type rounding struct {
	of *ir.Node
	to tensor.Type
}

func roundingOf(n *ir.Node) rounding {
	if n.Op == ir.OpMayRound || n.Op == ir.OpCast {
		return rounding{of: n.Args[0], to: cmp.Or(n.Storage, n.Type)}
	}
	return rounding{of: n}
}

// mergeHeads takes a GEMM's A. If that is a view of attention's result, the result is stored in the order in which the
// view reads it, as long as each head's elements stay together. The output projection then finds plain rows.
func (o *outliner) mergeHeads(view *ir.Node) {
	if view.Op != ir.OpView {
		return
	}
	x := view.Args[0]
	if widens(x) {
		x = x.Args[0]
	}
	if r := o.fusion.writer[x]; r == nil || len(r.anchors) == 0 || r.anchors[0].Op != ir.OpAttention {
		return
	}
	firstUse := func(axis int) int { return slices.IndexFunc(ir.Coords(view.Dims), view.Map[axis].Uses) }
	order, headDim := num.Range(0, len(x.Dims)), len(x.Dims)-1
	slices.SortStableFunc(order, func(a, b int) int { return firstUse(a) - firstUse(b) })
	if order[headDim] == headDim {
		o.strides[x] = locality.Source{
			Strides:  tensor.Packed(index.Typicals(x.Dims), order...),
			Elements: x.Elements().Typical(),
		}
	}
}
