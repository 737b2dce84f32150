package ir

import (
	"errors"
	"slices"

	"hipdnn/tensor/index"
)

// An [OpDeltaRule] walks over the tokens of each sequence, with a state S of V × K for each head:
//
//	S = S·diag(decay)
//	S = S + beta·(v - S·k)·kᵀ
//	o = S·q
//
// It gives o, which is zero for a token outside every sequence. If its Value is not 0, q and k are first divided by the
// root of that plus their sum of squares. See Yang et al., "Gated Delta Networks", 2025.
//
// An [OpFinalState] of it gives S after each sequence. An [OpCheckpoints] gives S before every Run-th token of each,
// from the row on that its second argument, a table, holds for the sequence. Its other rows may hold anything.

// The arguments of an [OpDeltaRule].
const (
	DeltaQuery   = iota // [T, heads, K]
	DeltaKey            // [T, heads, K]
	DeltaValue          // [T, heads, V]
	DeltaDecay          // [T, heads, 1 or K]
	DeltaBeta           // [T, heads, 1]
	DeltaInitial        // [N, heads, V, K]
	DeltaOffsets        // a table of where each sequence starts, and of where the last ends
	deltaArgs
)

func (n *Node) verifyDeltaRule() error {
	state := n.Args[DeltaInitial].Dims
	if len(n.Dims) != 3 || len(state) != 4 || !slices.Equal(state[1:3], n.Dims[1:]) || !index.AllConst(state[1:]...) {
		return errors.New("gives [T, heads, V] from a state of [N, heads, V, K], with constant heads, V and K")
	}
	channels := map[int][]index.Dim{
		DeltaQuery: {state[3]}, DeltaKey: {state[3]}, DeltaValue: {state[2]}, DeltaDecay: {index.One, state[3]},
		DeltaBeta: {index.One},
	}
	for i, x := range n.Args[:DeltaInitial] {
		if len(x.Dims) != 3 || !slices.Equal(x.Dims[:2], n.Dims[:2]) || !slices.Contains(channels[i], x.LastDim()) {
			return errors.New("an argument does not fit the state")
		}
	}
	differs := func(x *Node) bool { return x.Type != n.Type }
	if !computable(n.Type) || !n.Type.IsFloat() || slices.ContainsFunc(n.Args[:DeltaOffsets], differs) ||
		!n.Args[DeltaOffsets].isTable() {
		return errors.New("takes f32 or f64, and a table of offsets")
	}
	return nil
}

func (n *Node) verifyStates() error {
	scan := n.Args[0]
	if scan.Op != OpDeltaRule || scan.Type != n.Type {
		return errors.New("takes a delta rule of its type")
	}
	switch state := scan.Args[DeltaInitial].Dims; {
	case len(n.Dims) != len(state) || !slices.Equal(n.Dims[1:], state[1:]),
		n.Op == OpFinalState && n.Dims[0] != state[0]:
		return errors.New("needs the dims of the state")
	case n.Op == OpCheckpoints && (n.Run < 1 || !n.Args[1].isTable()):
		return errors.New("needs a positive run, and a table")
	}
	return nil
}

// stateInPlace returns the buffers of a delta rule's initial and final states, if the function reads the one for
// nothing else and the other may lie on it. Each thread then writes just the elements that it has read.
func (f *Func) stateInPlace() (initial, final *Buffer) {
	at := slices.IndexFunc(f.Nodes, func(n *Node) bool { return n.Op == OpDeltaRule })
	if at < 0 {
		return nil, nil
	}
	uses := map[*Node]int{}
	for _, n := range f.Nodes {
		for _, arg := range n.Args {
			uses[arg]++
		}
	}
	x := f.Nodes[at].Args[DeltaInitial]
	for uses[x] == 1 && (x.Op == OpCast || x.Op == OpView) {
		x = x.Args[0]
	}
	if x.Op != OpLoad || uses[x] != 1 || len(f.Accesses(OpLoad, x.Buffer.Root())) != 1 {
		return nil, nil
	}
	for _, store := range f.Nodes {
		if store.Op == OpStore && store.Buffer.Root().MayLieOn == x.Buffer.Root() {
			return x.Buffer, store.Buffer
		}
	}
	return nil, nil
}
