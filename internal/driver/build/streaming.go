package build

import (
	"slices"

	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// streamedBuffers returns, for each function, the large buffers that it is the last to read, and reads once. Their
// loads are non-temporal, so that they push nothing out of the caches that is still of use, or has to be written back.
func streamedBuffers(m *ir.Module, chip *target.Chip) []map[*ir.Buffer]bool {
	all, laterReaders := make([]map[*ir.Buffer]bool, len(m.Funcs)), map[*ir.Buffer][]*ir.Func{}
	if !chip.StreamingLoads {
		return all
	}
	for i, f := range slices.Backward(m.Funcs) {
		all[i] = map[*ir.Buffer]bool{}
		repeated, written := repeatedlyRead(f), bytesMoved(f, ir.OpStore)
		runsToo := func(later *ir.Func) bool { return later != f && (!later.IsVariant || !f.IsVariant) }
		for _, n := range f.Nodes {
			if n.Op != ir.OpLoad {
				continue
			}
			b := n.Buffer
			all[i][b] = isWorthStreaming(b, written, chip) && !repeated[n] &&
				!slices.ContainsFunc(laterReaders[b.Root()], runsToo)
			laterReaders[b.Root()] = append(laterReaders[b.Root()], f)
		}
	}
	return all
}

// isWorthStreaming reports whether a buffer would crowd the cache, for a function that writes so many bytes. On an
// H100, the hint slows a kernel that writes about as much as it reads.
func isWorthStreaming(b *ir.Buffer, written int, chip *target.Chip) bool {
	const cacheShare, readsPerWrite = 32, 8
	least := chip.CacheBytes / cacheShare
	if b.Role == ir.Temp || b.Role == ir.Output { // it is in the cache, where the next temporary will overwrite it
		least = chip.CacheBytes
	}
	return b.Size().Typical() >= max(least, readsPerWrite*written)
}

// bytesMoved returns those of a function's loads or stores. Of a buffer that is only updated, it counts what changes.
func bytesMoved(f *ir.Func, op ir.Op) (bytes int) {
	for _, n := range f.Nodes {
		if n.Op == op {
			bytes += min(n.Elements().Typical()*n.Type.Bits()/8, n.Buffer.Size().Typical())
		}
	}
	return bytes
}

// repeatedlyRead returns the nodes of which a function's kernel may need an element at several times or places.
func repeatedlyRead(f *ir.Func) map[*ir.Node]bool {
	repeated := map[*ir.Node]bool{}
	for _, n := range slices.Backward(f.Nodes) {
		for i, arg := range n.Args {
			repeated[arg] = repeated[arg] || repeatsOperand(n, i) || repeated[n] && !n.Op.IsAnchor()
		}
	}
	return repeated
}

// repeatsOperand reports whether a node uses each element of an operand more often than one tile of its kernel can.
func repeatsOperand(n *ir.Node, operand int) bool {
	const gemmTileSide, attentionTileSide = 128, 64
	arg := n.Args[operand]
	usesIn := func(steps index.Dim) int { return steps.Typical() / max(arg.Elements().Typical(), 1) }
	switch {
	case n.Op == ir.OpView && operand == 0: // a little padding repeats nothing
		return 2*n.Elements().Typical() >= 3*arg.Elements().Typical()
	case n.Op == ir.OpContract:
		return usesIn(index.Product(n.Loops())) > gemmTileSide
	case n.Op == ir.OpScores:
		return usesIn(index.Product(n.Loops())) > attentionTileSide
	case n.Op.ConsumesScores() && operand == 1:
		return usesIn(n.Args[0].Elements().Times(arg.LastDim())) > attentionTileSide
	}
	return false
}
