package ir

import (
	"errors"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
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
// If it has a Storage, it may round its operands and what it reads of the state to that type.
//
// An [OpChunkedDeltaRule] does the same for a chunk of tokens at a time. With a column for each token in V, Δ and O:
//
//	Δ = (V - S·Keyᵀ)·Solverᵀ
//	O = S·Queryᵀ + Δ·Scoresᵀ
//	S = S·diag(decay) + Δ·LastingKey
//
// Key and Query are decayed from the start of the chunk, and LastingKey to its end. Scores holds each query's product
// with the keys up to its own. If A holds beta times each key's product with those before it, Solver is
// (I + A)⁻¹·diag(beta). An [OpUnitLowerInverse] gives that inverse from the part of A below the diagonal.
//
// An [OpFinalState] of either scan gives S after each sequence. An [OpCheckpoints] gives S before every Run-th token of
// each, from the row on that its second argument, a table, holds for the sequence. Its other rows may hold anything.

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

// Those of an [OpChunkedDeltaRule] are the same, but that the decay is each chunk's and the matrices have the dims
// [chunks, heads, the tokens of a chunk, channels or tokens].
const (
	DeltaSolver      = DeltaBeta
	DeltaLastingKey  = deltaArgs
	DeltaScores      = deltaArgs + 1
	DeltaFirstChunks = deltaArgs + 2 // a table with each sequence's
	chunkedDeltaArgs = deltaArgs + 3
)

// IsDeltaRule reports whether op is either form of the scan.
func (op Op) IsDeltaRule() bool { return op == OpDeltaRule || op == OpChunkedDeltaRule }

func (n *Node) verifyChunkedDeltaRule() error {
	keys := n.Args[DeltaKey]
	for _, argument := range []int{DeltaQuery, DeltaKey, DeltaLastingKey, DeltaSolver, DeltaScores} {
		x := n.Args[argument]
		if !x.Type.IsHalf() || x.Type != keys.Type || len(x.Dims) != 4 || len(keys.Dims) != 4 ||
			!slices.Equal(x.Dims[:3], keys.Dims[:3]) {
			return errors.New("takes matrices of one 16-bit type, for the same chunks")
		}
	}
	if len(n.Args[DeltaInitial].Dims) != 4 || !slices.Equal(n.Dims, n.Args[DeltaValue].Dims) ||
		!n.Args[DeltaOffsets].isTable() || !n.Args[DeltaFirstChunks].isTable() {
		return errors.New("gives the dims of its values, from a state and two tables")
	}
	return nil
}

func (n *Node) verifyUnitLowerInverse() error {
	x, last := n.Args[0], len(n.Dims)-1
	if n.Type != tensor.F32 || x.Type != n.Type || !slices.Equal(x.Dims, n.Dims) || last < 1 ||
		n.Dims[last-1] != n.Dims[last] || !n.Dims[last].IsConst() || !num.IsPow2(n.Dims[last].Int()) {
		return errors.New("takes and gives square matrices of f32, whose side is a power of two")
	}
	return nil
}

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
	if !scan.Op.IsDeltaRule() || scan.Type != n.Type {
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
	at := slices.IndexFunc(f.Nodes, func(n *Node) bool { return n.Op.IsDeltaRule() })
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
