package ops

import (
	"cmp"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// An update of a tensor is a copy of it in memory, and a store over that copy. Where the result is only reshaped or
// updated again, the whole chain shares one buffer, that of its last tensor. So a cache that is flattened, written
// twice and given its dims back is still updated in place.

// chains knows the tensors that are versions of one buffer.
type chains struct {
	next map[*Tensor]*Tensor // the version that alone follows from a virtual tensor
	// unfinished holds the buffers of the versions that have been stored, but that nothing may load.
	unfinished map[*Tensor]*ir.Buffer
}

func findChains(g *Graph) chains {
	c, reads := chains{next: map[*Tensor]*Tensor{}, unfinished: map[*Tensor]*ir.Buffer{}}, map[*Tensor]int{}
	for _, n := range g.Nodes {
		for _, t := range n.Inputs() {
			reads[t]++
		}
	}
	for _, n := range g.Nodes {
		switch op := n.Op.(type) {
		case *ReshapeOp, *UpdateSliceOp:
		case *ScatterOp:
			if op.Add { // which reads what is there
				continue
			}
		default:
			continue
		}
		if x, y := n.Inputs()[0], n.Outputs()[0]; x.Virtual && reads[x] == 1 && x.Type == y.Type {
			c.next[x] = y
		}
	}
	return c
}

// last follows the chain from a tensor for as long as one layout can serve it all, and cuts it there.
func (c chains) last(t *Tensor) *Tensor {
	last, reshaped := t, false
	for ; c.next[t] != nil; t = c.next[t] {
		next := c.next[t]
		reshaped = reshaped || !slices.Equal(next.Dims, t.Dims)
		if !reshaped || slices.Equal(next.Strides, tensor.Packed(next.Dims)) {
			last = next
		}
	}
	delete(c.next, last)
	return last
}

// PartialOutputs returns the results of which the node writes only some elements. In an output, the others keep what
// its buffer held, or if it replaces an input, what that holds. In a virtual tensor they are zeros.
func (n *Node) PartialOutputs() []*Tensor {
	var partial []*Tensor
	switch op := n.Op.(type) {
	case *PagedCacheStoreOp:
		partial = []*Tensor{op.Cache}
	case *GdnOp:
		partial = []*Tensor{op.sequences().finalPool(), op.Checkpoints}
	case *KdaOp:
		partial = []*Tensor{op.sequences().finalPool(), op.Checkpoints}
	case *CausalConvOp:
		partial = []*Tensor{op.sequences().finalPool()}
	}
	return slices.DeleteFunc(partial, func(t *Tensor) bool { return t == nil })
}

// overwrite makes y the tensor x with some updates stored over it. A function gives the coordinate of each, and may
// call the store's [ir.Node.Lookup] and set its Valid. No two updates may have one place. If x is nil, it is what y
// held before: see [Node.PartialOutputs].
func (l *lowering) overwrite(x, y *Tensor, updates *ir.Node, place func(store *ir.Node) []index.Expr) {
	b := l.chains.unfinished[x]
	if b == nil {
		b = l.bufferForParts(l.chains.last(y))
		b.Updated = true
		switch {
		case x != nil:
			l.Store(b, l.Cast(l.Reshape(l.read(x), b.Dims), y.Type))
		case b != l.buffers[y]:
			l.Store(b, l.Const(b.Type, b.Dims, 0))
		}
	}
	strides := b.Strides
	if !slices.Equal(b.Dims, y.shape()) {
		strides = index.Packed(y.shape())
	}
	updates = l.Cast(l.Cast(updates, y.Type), b.Type)
	store := &ir.Node{Op: ir.OpStore, Type: b.Type, Dims: updates.Dims, Args: []*ir.Node{updates}, Buffer: b}
	store.Map = []index.Expr{index.Dot(place(store), strides)}
	l.Add(store)
	l.handOn(y, b)
}

// bufferForParts returns a tensor's own, if that can be stored to element by element, or else a temporary.
func (l *lowering) bufferForParts(t *Tensor) *ir.Buffer {
	b := l.buffers[t]
	if t.Virtual || t.Ragged != nil || t.Type.Bits() < 8 {
		b = &ir.Buffer{
			Role: ir.Temp, Name: cmp.Or(t.Name,
				l.node.Name), Type: t.Type, Dims: t.shape(), Alignment: defaultAlignment,
			Strides: index.Packed(t.shape(), tensor.Order(t.Strides)...),
		}
		if t.Type.Bits() < 8 { // two threads cannot write halves of one byte
			b.Type = tensor.F32
		}
		l.module.Buffers = append(l.module.Buffers, b)
	}
	return b
}

// handOn notes that a buffer now holds a version of a chain.
func (l *lowering) handOn(t *Tensor, b *ir.Buffer) {
	if l.chains.next[t] != nil {
		l.chains.unfinished[t] = b
	} else {
		l.finish(t, b)
	}
}

// finish makes what a buffer holds the value of a tensor.
func (l *lowering) finish(t *Tensor, b *ir.Buffer) {
	if b == l.buffers[t] {
		l.values[t] = l.Load(b)
	} else {
		l.write(t, l.Load(b))
	}
}
